"""Assertions that run in kernels: on whole vectors, and in kernels that several ops share."""

import harness
import numpy as np
import pytest

ALL_POSITIVE = """func.func @main(%x: memref<5x203xf32>) {
  %c0 = arith.constant 0 : index
  %true = arith.constant true
  %zeros = arith.constant dense<0.0> : vector<5x203xf32>
  scf.forall (%w) in (1) {
    %v = vector.load %x[%c0, %c0] : memref<5x203xf32>, vector<5x203xf32>
    %positive = arith.cmpf ogt, %v, %zeros : vector<5x203xf32>
    %all = vector.multi_reduction <and>, %positive, %true [0, 1] : vector<5x203xi1> to i1
    cf.assert %all, "not positive"
    vector.store %zeros, %x[%c0, %c0] : memref<5x203xf32>, vector<5x203xf32>
  }
  return
}"""


def failure_of(source, inputs, folder):
    flags = harness.input_flags(inputs, folder)
    return harness.lanewise("run", "-", *flags, stdin=source, status=1).stderr


def test_threads_assert_their_own_elements(tmp_path):
    x = np.ones((5, 203), np.float32)
    assert not harness.run(ALL_POSITIVE, x).args[0].any()
    x[4, 202] = 0
    assert "not positive" in failure_of(ALL_POSITIVE, [x], tmp_path)
    compiled = harness.compile_for(ALL_POSITIVE, "nvidia")
    assert "OpGroupNonUniform" not in compiled.text
    assert compiled.manifest["kernels"][0]["workgroup_bytes"] == 0


def layers(names):
    """Each layer asserts that its own argument is not zero, and then clears it."""
    body = "\n".join(
        f"""scf.parallel (%i) = (%c0) to (%c64) step (%c1) {{
          %v = memref.load %{name}[%i] : memref<64xi32>
          %fine = arith.cmpi {"ne" if name != "b" else "sgt"}, %v, %zero : i32
          cf.assert %fine, "zero" loc("{name}.py":7:0)
          memref.store %zero, %{name}[%i] : memref<64xi32>
        }}"""
        for name in names
    )
    return f"""func.func @main({", ".join(f"%{name}: memref<64xi32>" for name in names)}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c64 = arith.constant 64 : index
      %zero = arith.constant 0 : i32
      {body}
      return
    }}"""


@pytest.mark.parametrize("broken", ["a", "c", "bcd", "cd", "d"])
def test_a_shared_kernel_names_the_first_op_that_fails(broken, tmp_path):
    source = layers("abcd")
    assert len(harness.compile_for(source, "nvidia").kernels) == 2
    inputs = [np.full(64, name not in broken, np.int32) for name in "abcd"]
    assert f"{broken[0]}.py:7" in failure_of(source, inputs, tmp_path)


def test_independent_kernels_stand_side_by_side_and_report_apart():
    """Each argument has two layers, and the program finishes one before it starts the next."""
    program = layers("abc")
    start, end = program.index("scf.parallel"), program.rindex("return")
    each = ["scf.parallel" + text for text in program[start:end].split("scf.parallel")[1:]]
    twice = program[:start] + "".join(text * 2 for text in each) + program[end:]
    manifest = harness.compile_for(twice, "nvidia").manifest
    bound = [step["buffers"] for step in manifest["plan"] if step["step"] == "dispatch"]
    arguments = [argument["buffer"] for argument in manifest["arguments"]]
    assert [buffers[0] for buffers in bound] == arguments * 2
    assert len({buffers[-1] for buffers in bound[:3]}) == 3
