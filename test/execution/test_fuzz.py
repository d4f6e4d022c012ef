"""A few seeds of the fuzzer, and the faults that its simulator must notice."""

import json
import subprocess

import harness
import numpy as np
import pytest
from fuzz import trial, worker
from launches import WORKGROUP, draw, launch

CONTROL_BARRIER = 224
PRODUCT = """
func.func @main(%a: tensor<32x48xf32>, %b: tensor<48x32xf32>, %c: tensor<32x32xf32>)
    -> tensor<32x32xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<32x48xf32>, tensor<48x32xf32>)
                     outs(%c : tensor<32x32xf32>) -> tensor<32x32xf32>
  return %d : tensor<32x32xf32>
}"""
ENDLESS = """
func.func @main(%m: memref<4xi32>) {
  affine.for %i = 0 to 2000000000 {
    %x = affine.load %m[%i mod 4] : memref<4xi32>
    %y = arith.addi %x, %x : i32
    affine.store %y, %m[0] : memref<4xi32>
  }
  return
}"""


SEEDS = range(40)


@pytest.mark.parametrize("family", trial.FAMILIES)
def test_random_programs(family):
    with trial.Fuzzer(on_device=0.1, validated=1) as fuzzer:
        for seed in SEEDS:
            if found := fuzzer.trial(family, seed):
                pytest.fail(fuzzer.reduce(family, seed, *found))
        assert fuzzer.counts["simulated"] >= 0.9 * len(SEEDS)


@pytest.mark.parametrize("family", trial.FAMILIES)
def test_programs_stay_valid_when_steps_are_cut(tmp_path, family):
    sources = [
        trial.generate(family, seed, frozenset(range(seed % 5, 200, 3))).source() for seed in SEEDS
    ]
    command = [harness.BIN / "lanewise-opt", "--split-input-file", "-o", tmp_path / "parsed.mlir"]
    subprocess.run(command, input="// -----\n".join(sources), text=True, check=True)


def broken_compiler(folder, action):
    """Does `action` to the source before it compiles."""
    tool = folder / "broken"
    tool.write_text(f'#!/bin/sh\n{action}\nexec "{harness.BIN}/lanewise" "$@"\n')
    tool.chmod(0o755)
    return tool


@pytest.mark.parametrize(
    ("action", "kind"),
    [
        ('sed -i s/arith.subi/arith.addi/ "$2"', "wrong value"),
        ('grep -q arith.subi "$2" && kill -SEGV $$', "compiler: crashed"),
    ],
    ids=["wrong-value", "crash"],
)
def test_a_fault_is_found_and_reduced(tmp_path, action, kind):
    with trial.Fuzzer(broken_compiler(tmp_path, action), on_device=0) as fuzzer:
        sizes = {seed: trial.generate("tiles", seed).source().count("\n") for seed in range(200)}
        trials = ((seed, fuzzer.trial("tiles", seed)) for seed in sizes if sizes[seed] > 80)
        seed, (setup, failure) = next(each for each in trials if each[1])
        assert failure.kind == kind
        reduced = fuzzer.reduce("tiles", seed, setup, failure)
    assert "arith.subi" in reduced and reduced.count("\n") < 0.6 * sizes[seed]
    harness.compile_for(reduced, setup.target)


def test_a_worker_starts_again_after_it_is_ended():
    with trial.Fuzzer(on_device=0) as fuzzer:
        assert not fuzzer.trial("tiles", 0)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(worker, "CPU_SECONDS", 1)
            with pytest.raises(worker.Failure, match="too slow"):
                how = {"target": "mali", "schedule": "", "lanes": 16, "tolerances": {}}
                fuzzer.workers[None].run(source=ENDLESS, calls=[["4xi32=1"]], **how)
        assert not fuzzer.trial("tiles", 1)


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


@pytest.mark.parametrize("target", ["lavapipe", "amd-rdna2"])
@pytest.mark.parametrize(("most", "rows"), [(0, 0), (1, 0), (1, 2)])
def test_a_sum_over_no_rows_reads_nothing(tmp_path, target, most, rows):
    source = f"""func.func @main(%x: tensor<?x?xf32>) -> tensor<?xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %most = arith.constant {most} : index
      %all = tensor.dim %x, %c0 : tensor<?x?xf32>
      %n = tensor.dim %x, %c1 : tensor<?x?xf32>
      %m = arith.minui %all, %most : index
      %rows = tensor.extract_slice %x[0, 0] [%m, %n] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
      %zero = arith.constant 0.0 : f32
      %zeros = tensor.splat %zero[%m] : tensor<?xf32>
      %sum = linalg.reduce {{arith.addf}} ins(%rows : tensor<?x?xf32>) outs(%zeros : tensor<?xf32>)
          dimensions = [1]
      return %sum : tensor<?xf32>
    }}"""
    compile_to(tmp_path, source, "--target", target)
    x = np.ones((rows, 5000), np.float32)
    assert simulate(tmp_path, x) == ""
    np.testing.assert_array_equal(np.load(tmp_path / "result0.npy"), x[:most].sum(1))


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
