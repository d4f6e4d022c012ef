"""An index out of range never ends the process, and `--check` says where it is."""

import harness
import numpy as np
import pytest
from launches import WORKGROUP, launch

M, T, V = "memref<8xf32>", "tensor<8xf32>", "vector<4xf32>"
ARGUMENTS = f"%m: {M}, %i: index"
PRELUDE = f"""%z = arith.constant 0 : index %one = arith.constant 1.0 : f32
%ones = arith.constant dense<1.0> : {V} %all = arith.constant dense<true> : vector<4xi1>
%far = vector.broadcast %i : index to vector<4xindex>
"""
KEEP, KEEP_ALL = f"memref.store %x, %m[%z] : {M}", f"vector.store %x, %m[%z] : {M}, {V}"
INSIDE = "{in_bounds = [true]}"
TENSOR = f"%t = bufferization.to_tensor %m restrict : {M} to {T}"
PART = "memref<4xf32, strided<[1], offset: ?>>"

ACCESSES = {
    "memref.load": f"%x = memref.load %m[%i] : {M} {KEEP}",
    "memref.store": f"memref.store %one, %m[%i] : {M}",
    "memref.atomic_rmw": f"%x = memref.atomic_rmw addf %one, %m[%i] : (f32, {M}) -> f32",
    "memref.subview": f"""%s = memref.subview %m[%i] [4] [1] : {M} to {PART}
        linalg.fill ins(%one : f32) outs(%s : {PART})""",
    "affine.load": f"%x = affine.load %m[symbol(%i)] : {M} {KEEP}",
    "vector.load": f"%x = vector.load %m[%i] : {M}, {V} {KEEP_ALL}",
    "vector.store": f"vector.store %ones, %m[%i] : {M}, {V}",
    "vector.maskedstore": f"vector.maskedstore %m[%i], %all, %ones : {M}, vector<4xi1>, {V}",
    "vector.transfer_read": f"""%x = vector.transfer_read %m[%i], %one {INSIDE}
        : {M}, {V} {KEEP_ALL}""",
    "vector.gather": f"""%x = vector.gather %m[%z] [%far], %all, %ones
        : {M}, vector<4xindex>, vector<4xi1>, {V} into {V} {KEEP_ALL}""",
    "tensor.extract": f"{TENSOR} %x = tensor.extract %t[%i] : {T} {KEEP}",
    "tensor.extract_slice": f"""{TENSOR} %s = tensor.extract_slice %t[%i] [4] [1]
        : {T} to tensor<4xf32>
        %x = tensor.extract %s[%z] : tensor<4xf32> {KEEP}""",
}


def through(space):
    """Stores to an array at %i, and loads from it there."""
    array = f"memref<8xf32{space}>"
    return f"""%a = memref.alloca() : {array}
    memref.store %one, %a[%z] : {array}
    memref.store %one, %a[%i] : {array}
    %old = memref.atomic_rmw addf %one, %a[%i] : (f32, {array}) -> f32
    vector.store %ones, %a[%i] : {array}, {V}
    %j = arith.addi %i, %i : index
    %x = vector.load %a[%j] : {array}, {V} {KEEP_ALL}"""


def function(body):
    return f"func.func @main({ARGUMENTS}) {{\n{PRELUDE}{body}\nreturn }}"


PROGRAMS = {
    "buffer": launch(
        ARGUMENTS,
        PRELUDE + "\n".join(ACCESSES[op] for op in ("memref.store", "vector.store", "vector.load")),
        8,
    ),
    "atomic": launch(ARGUMENTS, PRELUDE + ACCESSES["memref.atomic_rmw"], 8),
    "workgroup": launch(ARGUMENTS, PRELUDE + through(f", {WORKGROUP}"), 8),
    "private": launch(ARGUMENTS, PRELUDE + through(""), 8),
    "scratch": function(through("")),
    "position": function(
        f"""%w = vector.transfer_read %m[%z], %one : {M}, vector<40000xf32>
        %u = vector.insert %one, %w[%i] : f32 into vector<40000xf32>
        %j = arith.addi %i, %i : index
        %x = vector.extract %u[%j] : f32 from vector<40000xf32> {KEEP}"""
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_process_survives(tmp_path, name):
    for device in (harness.DEFAULT, harness.DEBIAN):
        harness.lanewise("compile", "-", "-o", tmp_path, stdin=PROGRAMS[name], device=device)
        for index in (123456789, -50000000):
            out = harness.run(tmp_path, np.ones(8, np.float32), str(index), device=device)
            assert out.args[0].shape == (8,)


@pytest.mark.parametrize("op", ACCESSES)
def test_check_names_the_access(op):
    inputs = np.ones(8, np.float32), "100000000"
    message = harness.refusal(function(ACCESSES[op]), *inputs, flags=["--check"])
    assert "<stdin>:5:" in message and f"'{op}' is out of range" in message
    assert "100000000" in message


def test_check_counts_each_element_that_a_thread_reaches():
    body = f"{PRELUDE}%at = arith.addi %t, %i : index\nvector.store %ones, %m[%at] : {M}, {V}"
    source, ones = launch(ARGUMENTS, body, 2), np.ones(8, np.float32)
    harness.run(source, ones, "3", flags=["--check"])
    message = harness.refusal(source, ones, "4", flags=["--check"])
    assert "index 8 of dimension 0, whose size is 8" in message


def test_accesses_known_to_be_in_range_are_not_clamped():
    source = (harness.ROOT / "examples" / "tiled_matmul.mlir").read_text()
    text = harness.compile_for(source, "baseline", ["--schedule", "staging=on"]).text
    assert "Workgroup" in text and "UMin" not in text
