"""A few seeds of the fuzzer, and the faults that its simulator must notice."""

import json
import subprocess

import harness
import numpy as np
import pytest
from fuzz import trial
from launches import WORKGROUP, draw, launch

CONTROL_BARRIER = 224
PRODUCT = """
func.func @main(%a: tensor<32x48xf32>, %b: tensor<48x32xf32>, %c: tensor<32x32xf32>)
    -> tensor<32x32xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<32x48xf32>, tensor<48x32xf32>)
                     outs(%c : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %d : tensor<32x32xf32>
}"""


@pytest.mark.parametrize("level", trial.LEVELS)
@pytest.mark.parametrize("batch", range(3))
def test_random_programs(level, batch):
    fuzzer = trial.Fuzzer(simulated=2)
    seeds = range(batch * trial.BATCH, (batch + 1) * trial.BATCH)
    for failure in fuzzer.batch(level, seeds):
        pytest.fail(fuzzer.reduce(level, *failure))
    assert fuzzer.counts["passed"] >= len(seeds) // 2


def test_a_failure_is_reduced():
    class FailsOnTransposes(trial.Fuzzer):
        def check(self, program, setup, expected=None):
            if "vector.transpose" in program.source():
                raise trial.Failure("wrong value", "")

    sources = ((seed, trial.generate("tiles", seed).source()) for seed in range(100))
    seed = next(s for s, text in sources if "vector.transpose" in text and text.count("\n") > 80)
    failure = trial.Failure("wrong value", "")
    reduced = FailsOnTransposes().reduce("tiles", seed, trial.Setup("mali", ""), failure)
    assert "vector.transpose" in reduced and reduced.count("\n") < 35
    harness.compile_for(reduced, "mali")


def compile_to(folder, source, *flags):
    harness.lanewise("compile", "-", "-o", folder, *flags, device=None, stdin=source)
    return folder


def simulate(folder, *inputs):
    """The simulator's complaint, if any. Outputs go to the folder."""
    values = harness.input_flags(inputs, folder)[1::2]
    command = [harness.BIN / "lanewise-cpu", folder, folder, *values]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(done.stderr)
    return done.stderr


def without_each_barrier(folder):
    """Takes one barrier after another out of the folder's only kernel."""
    manifest = json.loads((folder / "manifest.json").read_text())
    [kernel] = manifest["kernels"]
    del kernel["crc32"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    words, at = np.fromfile(folder / kernel["file"], np.uint32), 5
    while at < len(words):
        length, opcode = divmod(int(words[at]), 1 << 16)
        if opcode == CONTROL_BARRIER:
            np.delete(words, range(at, at + length)).tofile(folder / kernel["file"])
            yield
        at += length


@pytest.mark.parametrize(
    ("target", "element"), [("baseline", "f32"), ("lavapipe", "f32"), ("nvidia", "f16")]
)
def test_a_staged_product_needs_its_barriers(tmp_path, target, element):
    flags = ["--target", target, "--schedule", "staging=on,tile=32x32x16"]
    compile_to(tmp_path, PRODUCT.replace("f32", element), *flags)
    a, b, c = draw(element, 32, 48), draw(element, 48, 32), draw(element, 32, 32)
    assert simulate(tmp_path, a, b, c) == ""
    np.testing.assert_array_equal(np.load(tmp_path / "result0.npy"), a @ b + c)
    noticed = ["race in" in simulate(tmp_path, a, b, c) for _ in without_each_barrier(tmp_path)]
    # One barrier keeps reads after the step's writes, and one before the next step's.
    assert sum(noticed) >= 2, noticed


@pytest.mark.parametrize(
    ("body", "blocks", "complaint"),
    [
        # A device that runs lanes in step gives this the intended answer.
        (
            f"""%s = memref.alloc() : memref<4xi32, {WORKGROUP}>
            memref.store %x, %s[%t] : memref<4xi32, {WORKGROUP}>
            %y = memref.load %s[%c0] : memref<4xi32, {WORKGROUP}>
            memref.store %y, %m[%t] : memref<8xi32>""",
            1,
            "reads byte 0 of a workgroup array",
        ),
        ("gpu.barrier memref.store %x, %m[%tx] : memref<8xi32>", 2, "race in"),
        ("%u = arith.cmpi ult, %t, %c2 : index scf.if %u { gpu.barrier }", 1, "only some lanes"),
        (
            "%i = arith.addi %t, %c5 : index memref.store %x, %m[%i] : memref<8xi32>",
            1,
            "thread 3 of workgroup 0 reaches byte 32",
        ),
    ],
    ids=["one-subgroup", "two-workgroups", "divergent-barrier", "past-the-end"],
)
def test_faults_of_thread_programs(tmp_path, body, blocks, complaint):
    body = f"%x = memref.load %m[%t] : memref<8xi32>\n{body}"
    compile_to(tmp_path, launch("%m: memref<8xi32>", body, 4, blocks), "--target", "nvidia")
    assert complaint in simulate(tmp_path, np.arange(8, dtype=np.int32))
