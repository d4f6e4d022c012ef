"""`lanewise devices`, and the choice of a device."""

import json

import harness
import pytest


def described(device):
    profile = json.loads(harness.lanewise("devices", "--json", device=device).stdout)
    assert profile["format"] == 1
    (only,) = profile["devices"]
    return only


@pytest.mark.parametrize(
    ("device", "quirks"),
    [
        (harness.LANES4, []),
        (harness.LANES8, []),
        (harness.LANES16, ["broken_matrices"]),
        (harness.DEBIAN, ["loop_limit"]),
    ],
    ids=["lanes4", "lanes8", "lanes16", "debian"],
)
def test_lavapipes(device, quirks):
    found = described(device)
    assert found["subgroup_size"] == device.lanes
    slow = ["slow_compiler", "slow_multiply_adds"]
    slow += ["broken_int64"] * (device.lanes == 16)
    slow += ["broken_zero_division"]
    assert found["quirks"] == ["slow_matrices", *quirks, "broken_rounding", *slow]
    assert found["hardware"]["lanes_per_load"] == 1
    assert ("cooperative_matrix2" in found["features"]) == device.has_matrices
    assert ("cooperative_matrix" in found["features"]) == device.has_matrices
    shapes = {(m["m"], m["n"], m["k"], m["input"], m["accumulator"]) for m in found["matrices"]}
    pairs = [("f16", "f16"), ("f16", "f32"), ("i8", "i32"), ("ui8", "i32")]
    assert shapes == {(8, 8, 8, *pair) for pair in pairs if device.has_matrices}


def test_lavapipes_broken_subgroups_of_32_go_unused():
    found = described(harness.Device("lanes32", harness.CONDA, lanes=32))
    assert found["subgroup_size"] == 1 and "subgroups" not in found["features"]


@pytest.mark.parametrize("selector", ["0", "LLVMpipe", "lavapipe"])
def test_choice_by_index_or_name(selector):
    assert "0: llvmpipe" in harness.lanewise("devices", "--device", selector).stdout


@pytest.mark.parametrize("selector", ["1", "8", "radeon"])
def test_an_unknown_device_lists_the_known(selector):
    assert "0: llvmpipe" in harness.lanewise("devices", "--device", selector, status=1).stderr


def test_no_driver_says_what_to_install():
    assert "mesa-vulkan-drivers" in harness.lanewise("devices", device=None, status=1).stderr


def test_apples_kernels_ask_for_no_subgroup_size():
    source = """func.func @main(%x: tensor<64x512xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
      %sums = linalg.reduce { arith.addf } ins(%x : tensor<64x512xf32>) outs(%y : tensor<64xf32>)
        dimensions = [1]
      return %sums : tensor<64xf32>
    }"""
    manifest = harness.compile_for(source, "apple").manifest
    assert "subgroups" not in manifest["features"]
    assert {kernel["subgroup_size"] for kernel in manifest["kernels"]} == {0}


def test_intels_kernels_need_no_atomics_of_64_bits():
    source = """func.func @main(%v: tensor<9xi64>, %at: tensor<9x1xi32>, %x: tensor<4xi64>)
        -> tensor<4xi64> {
      %y = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
          ins(%v, %at : tensor<9xi64>, tensor<9x1xi32>) outs(%x : tensor<4xi64>) {
      ^bb0(%new: i64, %old: i64):
        %sum = arith.addi %new, %old : i64
        tm_tensor.yield %sum : i64
      } -> tensor<4xi64>
      return %y : tensor<4xi64>
    }"""
    assert "int64_atomics" in harness.compile_for(source, "nvidia").manifest["features"]
    assert "int64_atomics" not in harness.compile_for(source, "intel-xe2").manifest["features"]
