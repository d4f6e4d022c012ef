"""`lanewise explain`, and its page in a real browser."""

import html
import json
import re
import shutil
import subprocess

import harness
import pytest

TILED = (harness.ROOT / "examples" / "tiled_matmul.mlir").read_text()
ANY_SQUARE = """func.func @main(%a: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %b = linalg.matmul ins(%a, %a : tensor<?x?xf32>, tensor<?x?xf32>)
                     outs(%a : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %b : tensor<?x?xf32>
}"""
BROWSER = shutil.which("chromium-headless-shell")

# These run after the page's own script, as a user's clicks would, and leave `seen`.
PRELUDE = """
const texts = (query) => [...document.querySelectorAll(query)].map((each) => each.textContent);
const shown = (id) => document.getElementById(id).checkVisibility();
const after = (action) => new Promise((done) => {
  addEventListener("hashchange", done, {once: true});
  action();
});
const click = (query) => after(() =>
  document.querySelector(query).dispatchEvent(new MouseEvent("click", {bubbles: true})));
"""
RANKING_PROBE = """
const boxes = (query) => [...document.querySelectorAll(query)].map((each) =>
  ({tip: each.textContent, ...each.getBoundingClientRect().toJSON()}));
const seen = {
  first: [shown("overview"), shown("detail")], headline: texts("#headline")[0],
  bars: boxes("#timeline rect"), dots: boxes("#roofline circle"), roofs: boxes("#roofline .roof"),
};
await click("#ranking tbody tr");
seen.second = [shown("overview"), shown("detail")];
seen.slowest = texts("#summary dd");
await after(() => { location.hash = ""; });
await click("#timeline rect");
seen.earliest = texts("#summary dd");
seen.injected = document.querySelectorAll("img").length;
"""
KERNEL_PROBE = """
await click("#ranking tbody tr");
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
"""
needs_browser = pytest.mark.skipif(
    not BROWSER, reason="needs chromium-headless-shell, from scripts/test"
)


def browse(page, probe):
    report = """document.body.replaceChildren(Object.assign(document.createElement("output"),
      {textContent: JSON.stringify(seen)}));"""
    page.write_text(f'{page.read_text()}<script type="module">{PRELUDE}{probe}{report}</script>')
    command = [BROWSER, "--no-sandbox", "--disable-gpu", "--window-size=1400,900"]
    command += ["--virtual-time-budget=10000", f"--user-data-dir={page.parent / 'profile'}"]
    command += ["--dump-dom", page.as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=harness.TIMEOUT_SECONDS)
    found = re.search("<output>(.*)</output>", done.stdout, re.S)
    assert found, done.stderr
    return json.loads(html.unescape(found[1]))


def model():
    """A tiny addition, two products that share a kernel, and a large addition."""
    x, w, tiny = "tensor<4096x1024xf32>", "tensor<1024x1024xf32>", "tensor<?xf32>"
    return f"""func.func @main(%t: {tiny}, %x: {x}, %y: {x}, %w: {w}) -> ({tiny}, {x}, {x}) {{
      %u = arith.addf %t, %t : {tiny} loc("tiny")
      %a = linalg.matmul ins(%x, %w : {x}, {w}) outs(%y : {x}) -> {x} loc("first <img>")
      %b = linalg.matmul ins(%a, %w : {x}, {w}) outs(%y : {x}) -> {x} loc("second")
      %c = linalg.add ins(%x, %y : {x}, {x}) outs(%y : {x}) -> {x} loc("sum")
      return %u, %b, %c : {tiny}, {x}, {x}
    }}"""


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
    assert "rows of 70 elements are not a multiple of 16 bytes; pad them to 72" in explain(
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


def test_the_text_opens_with_the_slowest_kernel():
    headline, headings, first, *rest = explain(model(), "nvidia").splitlines()
    assert "estimated, not measured" in headline and "estimated" in headings
    assert "product 4096x1024x1024" in first and first.endswith("first <img> and 1 other")
    assert re.search(r"\d+% of lane FLOP/s", first)
    assert "memory bandwidth" in rest[0] and rest[0].endswith("sum")
    assert re.search("(dispatch latency|too few workgroups) .* tiny$", rest[1])
    assert rest[3].startswith(f"kernel {first.split()[0]}")


@pytest.mark.parametrize("target", ["nvidia-ampere", "mali", "lavapipe"])
def test_the_ranking_counts_work_as_one_would_by_hand(target):
    report = json.loads(explain(model(), target, "--json"))
    product, addition, _ = report["ranking"]
    elements = 4096 * 1024
    assert product["dispatches"] == 2 and not report["measured"]
    assert product["flops"] == pytest.approx(2 * 2 * elements * 1024, rel=0.01)
    assert product["bytes"] == pytest.approx(2 * 4 * (3 * elements + 1024 * 1024), rel=0.01)
    assert (addition["flops"], addition["bytes"]) == (elements, 3 * 4 * elements)
    assert all(0 < row["share_of_limit"] <= 1 for row in report["ranking"])
    assert report["total_ms"] == pytest.approx(sum(row["ms"] for row in report["ranking"]))


def test_an_estimate_that_stops_early_says_so():
    text = explain(ANY_SQUARE, "nvidia", "--input", "3x5xf32")
    assert re.search("only the start of the call: .* sizes that disagree", text.splitlines()[0])


def test_measured_times_are_of_the_kernels_that_the_inputs_run():
    source, inputs = ANY_SQUARE, ["--input", "5x5xf32=1", "--json"]
    report = json.loads(harness.lanewise("explain", "-", "--measure", *inputs, stdin=source).stdout)
    bench = json.loads(harness.lanewise("bench", "-", "--runs", 1, *inputs, stdin=source).stdout)
    ran = {kernel["name"] for kernel in bench["kernels"] if kernel["dispatches"]}
    assert {report["kernels"][row["kernel"]]["name"] for row in report["ranking"]} == ran
    assert report["measured"] and report["total_ms"] > 0 and len(ran) < len(report["kernels"])


@needs_browser
def test_one_click_leads_to_the_slowest_kernel(tmp_path):
    page = tmp_path / "page.html"
    report = json.loads(explain(model(), "nvidia", "--json", "--html", page))
    seen = browse(page, RANKING_PROBE)

    assert (seen["first"], seen["second"]) == ([True, False], [False, True])
    assert "estimated" in seen["headline"] and seen["injected"] == 0
    assert "product 4096x1024x1024 f32 f32" in seen["slowest"] and "tiny" in seen["earliest"]
    tiny, first, second, addition = seen["bars"]
    assert "first <img>" in first["tip"] and "second" in second["tip"]
    assert tiny["x"] < first["x"] < second["x"] < addition["x"]
    times = [row["ms"] for row in report["ranking"]]
    assert 2 * first["width"] / addition["width"] == pytest.approx(times[0] / times[1], rel=0.05)
    product, addition, _ = seen["dots"]
    assert product["x"] > addition["x"] and product["y"] < addition["y"]
    assert product["y"] + product["height"] / 2 > min(roof["y"] for roof in seen["roofs"])


@needs_browser
def test_the_page_in_a_browser(tmp_path):
    markup = "</script><img src=x onerror='window.injected=1'><!--"
    source = f"// {markup}\n" + TILED.replace("@main", f'@"{markup}"')
    file, page = tmp_path / "<img src=y>.mlir", tmp_path / "page.html"
    file.write_text(source)
    harness.lanewise("explain", file, "--target", "lavapipe", "--html", page, device=None)
    seen = browse(page, KERNEL_PROBE)

    assert (seen["injected"], seen["fetched"]) == (0, 0)
    assert markup in seen["title"] and file.name in seen["title"]
    assert seen["source"] == source.splitlines()
    assert "vector.contract" in seen["stages"]["outline"]
    assert "arith.mulf" in seen["stages"]["distribute"]
    assert seen["colours"] > 8
    assert re.fullmatch(r"\[0, \d+\] is in subgroup \d+, lane \d+, register \d+", seen["pointed"])
