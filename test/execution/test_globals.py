"""Weights from safetensors, several functions in one folder, and arrays past the binding limit."""

import json
import struct

import harness
import numpy as np
import pytest
from harness import lanewise
from numpy.testing import assert_array_equal

A, B, C = (np.arange(4, dtype=np.float32) * 10**i for i in range(3))
T = "tensor<4xf32>"
WEIGHTED = f"""
memref.global "private" constant @a : memref<4xf32>
ml_program.global private @"layer.0.b"(#ml_program.extern : {T}) : {T}
func.func @main() -> {T} {{
  %buffer = memref.get_global @a : memref<4xf32>
  %a = bufferization.to_tensor %buffer restrict : memref<4xf32> to {T}
  %b = ml_program.global_load_const @"layer.0.b" : {T}
  %c = arith.constant dense_resource<c> : {T}
  %ab = arith.addf %a, %b : {T}
  %sum = arith.addf %ab, %c : {T}
  return %sum : {T}
}}"""
WEIGHTS = {"a": A, "layer.0.b": B, "c": C}


def save_safetensors(path, arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        ends = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": ends}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return str(path)


def test_each_kind_of_weight(tmp_path, device):
    file = save_safetensors(tmp_path / "w.safetensors", WEIGHTS)
    out = harness.run(WEIGHTED, device=device, flags=["--weights", file, "--check"])
    assert_array_equal(out.results[0], A + B + C)


def test_a_sharded_checkpoint_for_a_folder_without_weights(tmp_path):
    save_safetensors(tmp_path / "one", {"a": A, "c": C})
    save_safetensors(tmp_path / "two", {"layer.0.b": B})
    shards = {"a": "one", "c": "one", "layer.0.b": "two"}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    folder = tmp_path / "compiled"
    lanewise("compile", "-", "-o", folder, "--external-weights", stdin=WEIGHTED)
    assert "has no value" in lanewise("run", folder, status=1).stderr
    assert_array_equal(harness.run(folder, flags=["--weights", tmp_path]).results[0], A + B + C)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"a": A, "c": C}, "<stdin>:3:1: error: 'layer.0.b' has no value, and is none of"),
        (WEIGHTS | {"c": C[:3]}, "'c' is 4xf32 in the program, but 3xf32 in the weights"),
        (WEIGHTS | {"a": A.astype(np.int32)}, "'a' is 4xf32 in the program, but 4xi32"),
    ],
)
def test_weights_that_do_not_fit(tmp_path, weights, message):
    file = save_safetensors(tmp_path / "w.safetensors", weights)
    assert message in harness.refusal(WEIGHTED, flags=["--weights", file])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "c.data_offsets[1] must be at most 47"),
        (lambda data: data[:20], "has no safetensors header"),
        (lambda data: b"", "has no safetensors header"),
        (lambda data: b"PK\3\4" + data, "as torch.save writes"),
        (lambda data: data.replace(b"[4]", b"[5]"), "offsets that do not fit its shape"),
    ],
)
def test_a_damaged_file(tmp_path, spoil, message):
    file = tmp_path / "w.safetensors"
    save_safetensors(file, WEIGHTS)
    file.write_bytes(spoil(file.read_bytes()))
    assert message in harness.refusal(WEIGHTED, flags=["--weights", str(file)])


def test_functions_share_kernels_and_constants(tmp_path):
    def function(name, op):
        return f"""func.func @{name}(%x: {T}) -> {T} {{
          %w = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : {T}
          %y = arith.{op} %x, %w : {T}
          return %y : {T}
        }}"""

    source = function("add", "addf") + function("times", "mulf") + function("plus", "addf")
    entries = [flag for name in ("times", "add", "plus") for flag in ("--entry", name)]
    lanewise("compile", "-", "-o", tmp_path, *entries, stdin=source)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert (manifest["format"], len(manifest["kernels"])) == (2, 2)
    assert (tmp_path / "data.bin").stat().st_size == 16
    assert_array_equal(harness.run(tmp_path, A).results[0], A * (A + 1))
    assert_array_equal(harness.run(tmp_path, A, flags=["--entry", "plus"]).results[0], 2 * A + 1)
    assert "give one --entry" in lanewise("run", tmp_path, *entries, status=1).stderr


def test_globals_of_nested_modules_stay_apart():
    def module(name, number):
        return f"""module @{name} {{
          ml_program.global public @g({number} : i32) : i32
        }}"""

    source = f"""{module("one", 1)} {module("two", 20)}
    func.func @main() -> i32 {{
      %a = ml_program.global_load_const @one::@g : i32
      %b = ml_program.global_load_const @two::@g : i32
      %sum = arith.addi %a, %b : i32
      return %sum : i32
    }}"""
    assert harness.run(source).results[0] == 21


def test_a_global_of_dynamic_type_keeps_its_shape():
    source = """
    ml_program.global private mutable @g(sparse<[[1]], [7]> : tensor<3xi32>) : tensor<?xi32>
    func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
      %old = ml_program.global_load @g : tensor<?xi32>
      ml_program.global_store @g = %x : tensor<?xi32>
      return %old : tensor<?xi32>
    }"""
    assert harness.run(source, "3xi32=1").results[0].tolist() == [0, 7, 0]
    assert "keeps the shape of its initial value" in harness.refusal(source, "4xi32=1")


@pytest.mark.parametrize(
    ("value", "message"),
    [("1", "cannot donate argument 1"), ("other:0", "named 'other'"), ("x", "position, like 0")],
)
def test_a_donation_that_names_no_tensor(value, message):
    source = f"func.func @main(%x: {T}, %n: i32) -> {T} {{ return %x : {T} }}"
    assert message in harness.refusal(source, A, "1", flags=["--donate", value])


@pytest.mark.parametrize("rows", ["?", "36000"])
@pytest.mark.parametrize("lavapipe", [harness.DEFAULT, harness.DEBIAN], ids=["default", "debian"])
def test_arrays_past_the_binding_limit(rows, lavapipe):
    """The argument and a temporary take 147 MB each, and lavapipe binds 128 MiB."""
    big = f"tensor<{rows}x1024xf32>"
    source = f"""
    func.func @main(%x: {big}, %row: tensor<1x1024xf32>, %at: index) -> tensor<2x1024xf32> {{
      %y = tensor.insert_slice %row into %x[35999, 0] [1, 1024] [1, 1]
        : tensor<1x1024xf32> into {big}
      %end = tensor.extract_slice %y[%at, 0] [2, 1024] [1, 1] : {big} to tensor<2x1024xf32>
      return %end : tensor<2x1024xf32>
    }}"""
    row = np.arange(1024, dtype=np.float32)[None]
    out = harness.run(source, "36000x1024xf32=3", row, "35998", device=lavapipe)
    assert_array_equal(out.results[0], [np.full(1024, 3), row[0]])


def test_a_whole_checkpoint_wins_over_the_index_of_an_older_one(tmp_path):
    save_safetensors(tmp_path / "old", {name: 0 * each for name, each in WEIGHTS.items()})
    index = {"weight_map": dict.fromkeys(WEIGHTS, "old")}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    save_safetensors(tmp_path / "model.safetensors", WEIGHTS)
    assert_array_equal(harness.run(WEIGHTED, flags=["--weights", tmp_path]).results[0], A + B + C)


def test_a_folder_that_holds_its_weights_refuses_others(tmp_path):
    file, folder = save_safetensors(tmp_path / "w.safetensors", WEIGHTS), tmp_path / "compiled"
    lanewise("compile", "-", "-o", folder, "--weights", file, stdin=WEIGHTED)
    said = lanewise("run", folder, "--weights", file, status=1).stderr
    assert "holds all its weights" in said and "--external-weights" in said
