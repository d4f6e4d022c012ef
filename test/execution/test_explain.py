"""`lanewise explain`, and its page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import harness
import pytest

TILED = (harness.ROOT / "examples" / "tiled_matmul.mlir").read_text()
BROWSER = shutil.which("chromium-headless-shell")

# Runs after the page's own script, as a user's clicks would.
PROBE = """<script>
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent);
const rows = [...document.querySelectorAll("#source div")];
rows.find((row) => row.textContent.includes("vector.contract")).click();
const stages = {};
for (const name of texts("#stages button")) {
  [...document.querySelectorAll("#stages button")].find((b) => b.textContent === name).click();
  stages[name] = texts("#ir .chosen").join(" ");
}
const canvas = document.querySelector("figure.chosen canvas");
const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
const box = canvas.getBoundingClientRect();
canvas.dispatchEvent(new MouseEvent("mousemove", {clientX: box.right - 2, clientY: box.top + 2}));
const seen = {
  title: document.title, source: texts("#source div"), stages,
  colours: new Set(new Uint32Array(pixels.buffer)).size,
  pointed: canvas.previousSibling.textContent,
  injected: document.querySelectorAll("img").length + (window.injected ?? 0),
  fetched: performance.getEntriesByType("resource").length,
};
document.body.replaceChildren(Object.assign(document.createElement("output"),
  {textContent: JSON.stringify(seen)}));
</script>"""


def explain(source, target, *flags):
    command = ["explain", "-", "--target", target, *flags]
    return harness.lanewise(*command, stdin=source, device=None).stdout


def test_the_report_agrees_with_what_compile_writes():
    [kernel] = json.loads(explain(TILED, "nvidia", "--json"))["kernels"]
    manifest = harness.compile_for(TILED, "nvidia").manifest
    for key in ("workgroup_size", "subgroup_size", "workgroup_bytes"):
        assert kernel[key] == manifest["kernels"][0][key]
    assert kernel["grid"] == manifest["plan"][-1]["workgroups"]
    assert "vector.contract" in kernel["ops"] and "staging=on" in kernel["schedule"]


def test_narrow_accesses_come_with_a_remedy():
    assert "rows of 70 elements are no multiple of 16 bytes; pad them to 72" in explain(
        TILED, "mali"
    )


def test_a_tile_that_misses_the_matrices_is_told_what_to_change():
    source = TILED.replace("f32", "f16").replace("16x32x", "12x32x").replace("32x16x", "32x12x")
    assert "K is 12; this device's matrices need a multiple of 16" in explain(source, "amd-rdna3")


def test_a_fused_kernel_names_all_its_ops():
    source = (harness.ROOT / "examples" / "matmul_bias_relu.mlir").read_text()
    [kernel] = json.loads(explain(source, "nvidia", "--json"))["kernels"]
    assert kernel["ops"] == ["linalg.fill", "linalg.matmul", "linalg.generic"]
    assert kernel["problem"] == "product 256x500x384 f32 f32"


@pytest.mark.skipif(not BROWSER, reason="needs chromium-headless-shell, from scripts/test")
def test_the_page_in_a_browser(tmp_path):
    markup = "</script><img src=x onerror='window.injected=1'><!--"
    source = f"// {markup}\n" + TILED.replace("@main", f'@"{markup}"')
    file, page = tmp_path / "<img src=y>.mlir", tmp_path / "page.html"
    file.write_text(source)
    harness.lanewise("explain", file, "--target", "lavapipe", "--html", page, device=None)
    page.write_text(page.read_text() + PROBE)
    command = [BROWSER, "--no-sandbox", "--disable-gpu", "--window-size=1400,900"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=harness.TIMEOUT_SECONDS)
    found = re.search("<output>(.*)</output>", done.stdout, re.S)
    assert found, done.stderr
    seen = json.loads(html.unescape(found[1]))

    assert (seen["injected"], seen["fetched"]) == (0, 0)
    assert markup in seen["title"] and file.name in seen["title"]
    assert seen["source"] == source.splitlines()
    assert "vector.contract" in seen["stages"]["outline"]
    assert "arith.mulf" in seen["stages"]["distribute"]
    assert seen["colours"] > 8
    assert re.fullmatch(r"\[0, \d+\] is in subgroup \d+, lane \d+, register \d+", seen["pointed"])
