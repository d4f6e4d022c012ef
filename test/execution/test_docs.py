"""Runs the code in the README and the tutorials, and follows the manual's links."""

import os
import re
import subprocess
import sys

import harness
import pytest

DOCS = harness.ROOT / "docs"
PAGES = [harness.ROOT / "README.md", DOCS / "python.md", *sorted(DOCS.glob("tutorials/*.md"))]
# These build or test the whole project, so a script runs them instead.
RUN_BY = {
    "scripts/demo": ".ci/run",
    "scripts/test": ".ci/run",
    "pip install": "scripts/test-install",
}


def without_scripts(commands):
    for command, script in RUN_BY.items():
        commands, found = re.subn(f"(?m)^{command}.*", "", commands)
        assert not found or command in (harness.ROOT / script).read_text()
    return commands


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_block_does_what_the_page_says(page, tmp_path, request):
    python = sys.executable
    if "import torch" in page.read_text():
        if not request.config.getoption("--pytorch"):
            pytest.skip("needs scripts/test --pytorch")
        python = harness.PYTORCH / "bin" / "python"
    if harness.AT_HAND or not harness.HAS_MODULE:
        pytest.skip("needs a whole build, with the Python module")
    for folder in ("build", "examples", "scripts"):
        (tmp_path / folder).symlink_to(harness.ROOT / folder)
    environment = harness.environment(harness.DEFAULT) | harness.WITH_MODULE
    environment["PATH"] = f"{harness.BIN}:{os.environ['PATH']}"
    printed = None
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "mlir":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "text":
            pattern = ".*".join(map(re.escape, re.split(r"\n?\.\.\.\n?", text)))
            assert re.fullmatch(pattern, printed, re.S), printed
        else:
            # Triton reads a kernel's file, and a later block may import one that has a name.
            file = text.split()[1] if re.match(r"# \w+\.py\n", text) else "block.py"
            (tmp_path / file).write_text(text)
            shell = ["bash", "-ec", without_scripts(text)]
            command = {"sh": shell, "python": [python, file]}[language]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            printed = done.stdout
            assert done.returncode == 0, text + done.stderr
            assert not harness.LAYER_MESSAGE.search(printed + done.stderr)


def anchors(page):
    headings = re.findall("(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.skipif(harness.AT_HAND, reason="the bundle has no manual")
def test_links_lead_somewhere():
    for page in [*harness.ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )
