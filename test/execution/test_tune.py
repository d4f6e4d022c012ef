"""`lanewise tune`, and the file that it writes. No test depends on which schedule wins."""

import json

import harness
import numpy as np
from arrays import draw
from harness import lanewise
from test_explain import ANY_SQUARE

PRODUCT = harness.ROOT / "test" / "fixtures" / "format1" / "product.mlir"


def schedule_under(*flags):
    [kernel] = json.loads(lanewise("explain", PRODUCT, "--json", *flags).stdout)["kernels"]
    return kernel["schedule"]


def with_schedule(file, schedule):
    lanewise("tune", PRODUCT, "--budget", 0, "-o", file)
    entry = {"problem": "product 64x64x64 f32 f32", "schedule": schedule}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"schedules": [entry]}))
    return file


def test_a_search_shows_its_progress_and_its_file_keeps_the_answer(tmp_path):
    file = tmp_path / "tuning.json"
    done = lanewise("tune", PRODUCT, "--budget", 4, "-o", file)
    assert "product 64x64x64 f32 f32" in done.stdout and "another answer" not in done.stderr
    assert done.stderr.count(" of 4 s] product") == int(done.stdout.split("tried ")[1].split()[0])
    a, b, c = draw(3, 64, 64)
    out = harness.run(PRODUCT.read_text(), a, b, c, flags=["--tuning", str(file)])
    np.testing.assert_array_equal(out.results[0], a @ b + c)


def test_the_slowest_kernel_is_tuned_first(tmp_path):
    small, large = "tensor<8x8xf32>", "tensor<384x384xf32>"
    source = f"""func.func @main(%a: {small}, %b: {large}) -> ({small}, {large}) {{
      %c = linalg.add ins(%a, %a : {small}, {small}) outs(%a : {small}) -> {small}
      %d = linalg.matmul ins(%b, %b : {large}, {large}) outs(%b : {large}) -> {large}
      return %c, %d : {small}, {large}
    }}"""
    done = lanewise("tune", "-", "--budget", 6, "-o", tmp_path / "tuning.json", stdin=source)
    assert done.stdout.startswith("product 384x384x384")
    assert all("product" in line for line in done.stderr.splitlines()[:2])


def test_kernels_for_other_sizes_are_not_tuned(tmp_path):
    source, inputs = tmp_path / "square.mlir", ["--input", "5x5xf32=1"]
    source.write_text(ANY_SQUARE)
    kernels = json.loads(lanewise("explain", source, "--json").stdout)["kernels"]
    assert len({kernel["problem"] for kernel in kernels}) > 1
    done = lanewise("tune", source, *inputs, "--budget", 0, "-o", tmp_path / "tuning.json")
    assert "the budget did not reach 1 of 1 problems" in done.stdout


def test_the_file_overrides_the_default_and_the_flag_the_file(tmp_path):
    file = with_schedule(tmp_path / "tuning.json", "tile=16x8x2,staging=on")
    assert "tile=16x8x2" in schedule_under("--tuning", file) != schedule_under()
    both = schedule_under("--tuning", file, "--schedule", "tile=8x8x8")
    assert "tile=8x8x8" in both and "staging=on" in both


def test_a_key_names_one_kernel_and_a_problem_all_of_its_kind(tmp_path):
    square = "tensor<64x64xf32>"
    plain = f"""func.func @main(%a: {square}, %b: {square}, %c: {square}) -> {square} {{
      %d = linalg.matmul ins(%a, %b : {square}, {square}) outs(%c : {square}) -> {square}
      return %d : {square}
    }}"""
    maps = ", ".join(f"affine_map<(m, n, k) -> ({at})>" for at in ("m, k", "n, k", "m, n"))
    transposed = plain.replace("matmul", f"matmul indexing_maps = [{maps}]")
    file = with_schedule(tmp_path / "tuning.json", "tile=16x8x2")

    def kernel_of(source):
        done = lanewise("explain", "-", "--json", "--tuning", file, stdin=source)
        return json.loads(done.stdout)["kernels"][0]

    saved = json.loads(file.read_text())
    saved["schedules"].append({"problem": kernel_of(plain)["key"], "schedule": "tile=8x8x8"})
    file.write_text(json.dumps(saved))
    assert "tile=8x8x8" in kernel_of(plain)["schedule"]
    assert "tile=16x8x2" in kernel_of(transposed)["schedule"]


def test_a_second_search_keeps_what_the_file_holds(tmp_path):
    file = with_schedule(tmp_path / "tuning.json", "tile=16x8x2")
    lanewise("tune", harness.ROOT / "examples/embedding/product.mlir", "--budget", 0, "-o", file)
    assert "tile=16x8x2" in schedule_under("--tuning", file)


def test_a_file_for_another_target_is_refused(tmp_path):
    file = with_schedule(tmp_path / "tuning.json", "tile=16x8x2")
    message = lanewise("explain", PRODUCT, "--tuning", file, "--target", "mali", status=1).stderr
    assert str(file) in message and "'mali'" in message


def test_the_source_is_not_taken_for_the_output(tmp_path):
    source = tmp_path / "product.mlir"
    source.write_text(PRODUCT.read_text())
    message = lanewise("tune", source, "-o", source, status=1).stderr
    assert "is the input" in message and "delete" not in message
    assert source.read_text() == PRODUCT.read_text()
    # Standard input hides where the source lies.
    message = lanewise("tune", "-", "-o", source, stdin=source.read_text(), status=1).stderr
    assert "tune into a new one" in message and "delete" not in message
    assert source.read_text() == PRODUCT.read_text()
