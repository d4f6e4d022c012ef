"""The command line, with good input and with bad."""

import json
import os
import resource
import signal
import subprocess

import harness
import numpy as np
import pytest
from harness import lanewise

SCALE = """
func.func @main(%x: tensor<2x2xf32>, %by: f32) -> tensor<2x2xf32> {
  %y = linalg.map ins(%x : tensor<2x2xf32>) outs(%x : tensor<2x2xf32>) (%in: f32, %out: f32) {
    %scaled = arith.mulf %in, %by : f32
    linalg.yield %scaled : f32
  }
  return %y : tensor<2x2xf32>
}
"""
INPUTS = ["--input", "2x2xf32=1 2 3 4", "--input", "-1.5"]
PRINTED = "result0: 2x2xf32=-1.5 -3 -4.5 -6\n"
STAGES = ["import", "tile", "outline", "distribute", "legalize", "emit"]


@pytest.fixture
def program(tmp_path):
    path = tmp_path / "a 'program' $HOME;.mlir"
    path.write_text(SCALE)
    return path


def compile_into(folder, source=SCALE, status=0):
    flags = ["--target", "baseline", "-o", folder]
    lanewise("compile", "-", *flags, stdin=source, device=None, status=status)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_file_standard_input_and_a_folder(program, tmp_path):
    assert lanewise("run", program, *INPUTS).stdout == PRINTED
    joined = ["--input=2x2xf32=[1,2][3,4]", "--input=-1.5"]
    assert lanewise("run", *joined, "-", stdin=SCALE).stdout == PRINTED
    compile_into(tmp_path / "deep" / "out")
    assert lanewise("run", *INPUTS, tmp_path / "deep" / "out").stdout == PRINTED


@pytest.mark.parametrize("text", [SCALE.replace("\n", "\r\n"), "\ufeff" + SCALE])
def test_files_from_windows(text):
    assert lanewise("run", "-", *INPUTS, stdin=text).stdout == PRINTED


def test_entry():
    two = SCALE.replace("@main", "@times") + SCALE.replace("@main", "@plus").replace("mulf", "addf")
    assert lanewise("run", "-", *INPUTS, "--entry", "times", stdin=two).stdout == PRINTED
    assert "--entry" in lanewise("run", "-", *INPUTS, stdin=two, status=1).stderr


def test_check_and_bench_draw_inputs(program):
    assert "check passed" in lanewise("run", program, "--check").stdout
    timed = json.loads(lanewise("bench", program, "--json").stdout)
    assert timed["median_ms"] > 0 and timed["submits"] == 1
    assert [kernel["dispatches"] for kernel in timed["kernels"]] == [1]


def test_a_saved_profile_compiles_as_the_device_does(program, tmp_path):
    profile = tmp_path / "device.json"
    profile.write_text(lanewise("devices", "--json").stdout)
    lanewise("compile", program, "-o", tmp_path / "native")
    lanewise("compile", program, "-o", tmp_path / "saved", "--target", profile, device=None)
    native, saved = (
        (tmp_path / name / "manifest.json").read_text() for name in ("native", "saved")
    )
    assert native == saved


def test_run_checks_that_the_device_can_run_another_profile():
    source = (harness.ROOT / "examples" / "matmul_bias_relu.mlir").read_text()
    source = source.replace("256x384xf32", "256x384xf16").replace("384x500xf32", "384x500xf16")
    error = lanewise("run", "-", "--target", "nvidia", stdin=source, status=1).stderr
    assert "matrices of 16x" in error and "--target native" in error


def test_compiling_again_keeps_the_users_files_and_no_stale_kernel(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    first = compile_into(tmp_path)
    assert compile_into(tmp_path) == first
    assert compile_into(tmp_path, "not MLIR", status=1) == first
    renamed = compile_into(tmp_path, SCALE.replace("@main", "@other"))
    kernels = [kernel["file"] for kernel in json.loads(renamed["manifest.json"])["kernels"]]
    assert sorted(renamed) == sorted(["manifest.json", "notes.txt", *kernels])


@pytest.mark.parametrize("stage", STAGES[:-1])
def test_compile_to(program, tmp_path, stage):
    flags = ["--target", "nvidia", "--compile-to", stage, "-o", tmp_path]
    text = lanewise("compile", program, *flags, device=None).stdout
    assert "arith.mulf" in text
    assert ("gpu.func" in text) == (STAGES.index(stage) >= STAGES.index("outline"))
    assert (tmp_path / f"{stage}.mlir").read_text() == text


def test_compile_to_plan_prints_the_manifest(program):
    flags = ["--target", "nvidia", "--compile-to", "plan"]
    manifest = json.loads(lanewise("compile", program, *flags, device=None).stdout)
    assert any(step["step"] == "dispatch" for step in manifest["plan"])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "@main(tensor<2x2xf32>, f32) needs 2 inputs, but got 0"),
        ([np.zeros((2, 3), np.float32), "1"], "argument 0 needs tensor<2x2xf32>, but got 2x3xf32"),
        ([np.zeros((2, 2)), "1"], "got 2x2xf64 (float64); in numpy, convert it with"),
        (["2x2xf32=0", "2xf32=0"], "argument 1 needs f32, but got 2xf32"),
        (["2x2xf32=0", "1,5"], "argument 1 needs f32: '1,5' is not"),
        (["missing.npy", "1"], "missing.npy: No such file"),
    ],
)
def test_wrong_inputs(inputs, message):
    assert message in harness.refusal(SCALE, *inputs)


def test_a_refusal_has_its_location():
    source = "func.func @main(%n: i128) -> f32 {\n  %r = arith.sitofp %n : i128 to f32\n"
    assert "<stdin>:" in harness.refusal(source + "  return %r : f32\n}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a command"),
        (["fly"], "fly"),
        (["run"], "PROGRAM is required; see `lanewise run --help`"),
        (["run", "missing.mlir"], "cannot read missing.mlir"),
        (["run", harness.ROOT / "examples"], "has no manifest.json"),
        (["run", harness.ROOT / "examples", "--check"], "--check needs the MLIR file"),
        (["bench", harness.ROOT, "--schedule", "staging=on"], "--schedule needs the MLIR file"),
        (["run", "-", "--bogus"], "--bogus"),
        (["run", "-", "--vscale", "0"], "--vscale"),
        (["run", "-", "--target", "voodoo"], "unknown target 'voodoo'"),
        (["run", "-", "--schedule", "speed=11"], "speed"),
        (["run", "-", *INPUTS, "--output-dir", "/dev/null/out"], "cannot make the folder"),
        (["compile", "-"], "give -o DIR"),
        (["compile", "-", "--compile-to", "moon"], "legalize"),
    ],
)
def test_wrong_command_lines(arguments, message):
    assert message in lanewise(*arguments, stdin=SCALE, status=1).stderr


def test_help_and_version():
    assert "compile" in lanewise("--help", device=None).stdout
    assert "--schedule" in lanewise("run", "--help", device=None).stdout
    assert lanewise("--version", device=None).stdout.startswith("lanewise 0.")


def start(*arguments, **settings):
    command = [harness.BIN / "lanewise", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **settings)


def ending(process):
    message = process.communicate(timeout=harness.TIMEOUT_SECONDS)[1]
    assert process.returncode == 1
    return message


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    assert "cannot write to standard output" in ending(start("--help", stdout=writer))
    os.close(writer)


def test_a_full_disk_leaves_the_old_program(program, tmp_path):
    folder = tmp_path / "out"
    before = compile_into(folder, SCALE.replace("mulf", "addf"))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    process = start("compile", program, "--target", "baseline", "-o", folder, preexec_fn=limit)
    assert "cannot write" in ending(process)
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("number", "message"), [(signal.SIGTERM, "interrupted"), (signal.SIGSEGV, "crashed")]
)
def test_a_signal_becomes_status_1(tmp_path, number, message):
    fifo = tmp_path / "program.mlir"
    os.mkfifo(fifo)
    process = start("run", fifo)
    # This returns once the command has opened the other end.
    with fifo.open("w"):
        process.send_signal(number)
        assert message in ending(process)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [("@main", "private @main"), ("@main", "@main"), ("@other", "private @main")],
)
def test_a_nested_function_does_not_displace_the_entry(outer, inner):
    def giving(name, number):
        return f"func.func {name}() -> i32 {{ %c = arith.constant {number} : i32 return %c : i32 }}"

    source = f"{giving(outer, 1)} module @library {{ {giving(inner, 2)} }}"
    assert harness.run(source).results[0] == 1
