"""An index out of range fails the call with its location, and never ends the process."""

from dataclasses import replace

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
        command = "compile", "-", "-o", tmp_path, "--no-checks"
        harness.lanewise(*command, stdin=PROGRAMS[name], device=device)
        for index in (123456789, -50000000):
            out = harness.run(tmp_path, np.ones(8, np.float32), str(index), device=device)
            assert out.args[0].shape == (8,)


@pytest.mark.parametrize("op", ACCESSES)
def test_the_call_fails_at_the_first_index_outside(op):
    source = function(ACCESSES[op])
    several = op.startswith("vector") and op != "vector.gather"
    last = 4 if several or op in ("memref.subview", "tensor.extract_slice") else 7
    ones = np.ones(8, np.float32)
    harness.run(source, ones, str(last))
    for index in (last + 1, -1, 2**32, 2**63 - 1):
        message = harness.refusal(source, ones, str(index))
        assert "<stdin>:5:" in message and "out of range" in message


LOOK_UP = """
func.func @main(%table: tensor<?x8xf32>, %ids: tensor<70xi32>) -> tensor<70x8xf32> {
  %rows = tensor.generate {
  ^bb0(%i: index, %j: index):
    %id = tensor.extract %ids[%i] : tensor<70xi32>
    %row = arith.index_cast %id : i32 to index
    %x = tensor.extract %table[%row, %j] : tensor<?x8xf32>
    tensor.yield %x : f32
  } : tensor<70x8xf32>
  %doubled = arith.addf %rows, %rows : tensor<70x8xf32>
  return %doubled : tensor<70x8xf32>
}"""


@pytest.mark.parametrize("target", ["native", "nvidia"])
def test_an_index_from_data_fails_the_call(target):
    on = {"device": replace(harness.DEFAULT, target=target), "flags": ["--emulate"]}
    table, ids = np.arange(40, dtype=np.float32).reshape(5, 8), np.arange(70, dtype=np.int32) % 5
    out = harness.run(LOOK_UP, table, ids, **on)
    np.testing.assert_array_equal(out.results[0], 2 * table[ids])
    for wrong in (5, -1):
        ids[69] = wrong
        message = harness.refusal(LOOK_UP, table, ids, **on)
        assert "<stdin>:7:" in message and "'tensor.extract' has an index that is out" in message


SOME_BAGS = """
func.func @main(%table: tensor<50xf32>, %ids: tensor<9x70xi32>) -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<9xf32>
  %bags = linalg.reduce ins(%ids : tensor<9x70xi32>) outs(%zeros : tensor<9xf32>) dimensions = [1]
    (%id: i32, %sum: f32) {
      %row = arith.index_cast %id : i32 to index
      %x = tensor.extract %table[%row] : tensor<50xf32>
      %next = arith.addf %sum, %x : f32
      linalg.yield %next : f32
    }
  %some = tensor.extract_slice %bags[2] [4] [1] : tensor<9xf32> to tensor<4xf32>
  %negated = arith.negf %some : tensor<4xf32>
  return %negated : tensor<4xf32>
}"""


def test_a_sum_that_is_read_in_part_runs_once_and_checks_all():
    table, ids = np.arange(50, dtype=np.float32), np.arange(630, dtype=np.int32).reshape(9, 70) % 50
    out = harness.run(SOME_BAGS, table, ids)
    np.testing.assert_array_equal(out.results[0], -table[ids].sum(1)[2:6])
    ids[8, 69] = 50
    assert "out of range" in harness.refusal(SOME_BAGS, table, ids)
    fused = harness.lanewise("compile", "-", "--compile-to", "fuse", stdin=SOME_BAGS).stdout
    assert fused.count("lanewise.reduction") == 1


@pytest.mark.parametrize("mask", ["%box", "%lanes"])
def test_lanes_that_are_masked_off_may_be_outside(mask):
    source = f"""
    func.func @main(%m: memref<?xf32>, %i: index, %n: index) {{
      %ones = arith.constant dense<1.0> : {V}
      %box = vector.create_mask %n : vector<4xi1>
      %steps = vector.step : vector<4xindex>
      %ends = vector.broadcast %n : index to vector<4xindex>
      %lanes = arith.cmpi slt, %steps, %ends : vector<4xindex>
      vector.maskedstore %m[%i], {mask}, %ones : memref<?xf32>, vector<4xi1>, {V}
      return
    }}"""
    zeros = np.zeros(6, np.float32)
    assert harness.run(source, zeros, "4", "2").args[0].tolist() == [0, 0, 0, 0, 1, 1]
    assert not harness.run(source, zeros, "99", "0").args[0].any()
    assert "out of range" in harness.refusal(source, zeros, "4", "3")


def test_what_loops_and_branches_bound_needs_no_check():
    source = """
    func.func @main(%a: memref<?xf32>, %i: index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      %one = arith.constant 1.0 : f32
      %n = memref.dim %a, %c0 : memref<?xf32>
      scf.forall (%first) = (0) to (%n) step (32) {
        %count = affine.min affine_map<(i)[n] -> (32, n - i)>(%first)[%n]
        %part = memref.subview %a[%first] [%count] [1] : memref<?xf32> to !part
        linalg.fill ins(%one : f32) outs(%part : !part)
      }
      %inside = arith.cmpi ult, %i, %n : index
      scf.if %inside {
        memref.store %one, %a[%i] : memref<?xf32>
      }
      return
    }""".replace("!part", "memref<?xf32, strided<[1], offset: ?>>")
    assert "out of range" not in str(harness.compile_for(source, "nvidia").manifest)


@pytest.mark.parametrize("op", ACCESSES)
def test_check_names_the_access(op):
    inputs = np.ones(8, np.float32), "100000000"
    message = harness.refusal(function(ACCESSES[op]), *inputs, flags=["--check", "--no-checks"])
    assert "<stdin>:5:" in message and f"'{op}' is out of range" in message
    assert "100000000" in message


def test_check_counts_each_element_that_a_thread_reaches():
    body = f"{PRELUDE}%at = arith.addi %t, %i : index\nvector.store %ones, %m[%at] : {M}, {V}"
    source, ones = launch(ARGUMENTS, body, 2), np.ones(8, np.float32)
    harness.run(source, ones, "3", flags=["--check", "--no-checks"])
    message = harness.refusal(source, ones, "4", flags=["--check", "--no-checks"])
    assert "index 8 of dimension 0, whose size is 8" in message


def test_accesses_known_to_be_in_range_are_not_clamped():
    source = (harness.ROOT / "examples" / "tiled_matmul.mlir").read_text()
    text = harness.compile_for(source, "baseline", ["--schedule", "staging=on"]).text
    assert "Workgroup" in text and "UMin" not in text
