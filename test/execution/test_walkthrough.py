"""The IR that docs/architecture.md shows is what the compiler prints."""

import re

import harness
import pytest

if harness.AT_HAND:
    pytest.skip("the bundle has no manual", allow_module_level=True)

DOCS = harness.ROOT / "docs"
EXCERPTS = re.findall(
    r"^```\w+ (\w+) ([\w-]+)\n(.*?)^```", (DOCS / "architecture.md").read_text(), re.S | re.M
)


def pattern_of(line, names):
    """A name that `names` has stands for that value, and any other for a new one."""
    pieces, new = [], set()
    for piece in re.split(r"( ?\.\.\. ?|%\w+)", line.strip()):
        name = piece[1:]
        if piece.strip() == "...":
            pieces.append(".*")
        elif not piece.startswith("%"):
            pieces.append(re.escape(piece))
        elif name in names:
            pieces.append(re.escape(names[name]) + r"\b")
        else:
            pieces.append(f"(?P={name})" if name in new else rf"(?P<{name}>%[\w-]+)")
            new.add(name)
    return "".join(pieces)


def shows(excerpt, lines, names):
    """Whether some of `lines` match those of the excerpt, in order."""
    if not excerpt:
        return True
    pattern = re.compile(pattern_of(excerpt[0], names))
    return any(
        shows(excerpt[1:], lines[number + 1 :], names | match.groupdict())
        for number, line in enumerate(lines)
        if (match := pattern.fullmatch(line.strip()))
    )


def test_a_stale_excerpt_is_noticed():
    lines = ["%0 = load %arg0", "%1 = neg %0", "store %1"]
    assert shows(["%a = load ...", "%b = neg %a", "store %b"], lines, {})
    assert not shows(["%a = load ...", "store %a"], lines, {})
    assert not shows(["store ...", "%a = load ..."], lines, {})


@pytest.mark.parametrize(
    ("program", "step", "excerpt"), EXCERPTS, ids=[f"{a}-{b}" for a, b, _ in EXCERPTS]
)
def test_excerpts_are_current(program, step, excerpt):
    file = DOCS / "walkthrough" / f"{program}.mlir"
    flags = "--target", "nvidia-ampere", "--compile-to", step
    printed = harness.lanewise("compile", file, *flags, device=None).stdout
    assert shows(excerpt.splitlines(), printed.splitlines(), {}), printed
