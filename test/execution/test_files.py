"""Files that users bring: written by an earlier Lanewise, damaged, or meant for another tool."""

import json
import pickle
import shutil
import signal
import subprocess
import time

import harness
import numpy as np
import pytest
from harness import lanewise

FORMATS = sorted((harness.ROOT / "test" / "fixtures").glob("format*"))
X = np.arange(8, dtype=np.float32).reshape(2, 4)
ANSWER = (X + np.arange(1, 5)) * 8


@pytest.fixture
def files(tmp_path):
    """A copy of the newest fixtures."""
    return shutil.copytree(FORMATS[-1], tmp_path / "files")


def reading(files, name):
    """The message of the command that reads the file, which must refuse it."""
    if name.startswith("compiled/"):
        command = ["run", files / "compiled", "--input", "2x4xf32", "--input", "3"]
    else:
        flags = ["--target", files / "profile.json", "--tuning", files / "tuning.json"]
        command = ["compile", files / "product.mlir", *flags, "-o", files / "out"]
    message = lanewise(*command, status=1).stderr
    assert str(files / name) in message and "crashed" not in message
    return message


@pytest.mark.parametrize("old", FORMATS, ids=lambda folder: folder.name)
def test_an_old_folder_runs(old, device):
    np.testing.assert_array_equal(
        harness.run(old / "compiled", X, "3", device=device).results[0], ANSWER
    )


@pytest.mark.parametrize("old", FORMATS, ids=lambda folder: folder.name)
def test_an_old_profile_and_tuning_compile(old, tmp_path):
    command = ["compile", old / "product.mlir", "--target", old / "profile.json", "-o"]
    lanewise(*command, tmp_path / "plain", device=None)
    lanewise(*command, tmp_path / "tuned", "--tuning", old / "tuning.json", device=None)
    plain, tuned = ((tmp_path / name / "manifest.json").read_text() for name in ("plain", "tuned"))
    assert plain != tuned
    a = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7
    got = harness.run(tmp_path / "tuned", a, a, a, device=harness.DEBIAN).results[0]
    np.testing.assert_array_equal(got, a @ a + a)


@pytest.mark.parametrize("name", ["compiled/manifest.json", "profile.json", "tuning.json"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "not valid JSON"),
        (lambda data: data.replace(b'"format": 1', b'"format": 7'), "has format 7"),
        (lambda data: b'{"format": 1}', "must be an object with"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=["cut", "newer", "other", "utf16"],
)
def test_damaged_json(files, name, damage, cause):
    (files / name).write_bytes(damage((files / name).read_bytes()))
    assert cause in reading(files, name)


@pytest.mark.parametrize("name", ["compiled/kernel0.spv", "compiled/data.bin"])
def test_one_changed_bit(files, name):
    data = bytearray((files / name).read_bytes())
    data[len(data) // 2] ^= 4
    (files / name).write_bytes(data)
    assert "is damaged" in reading(files, name)


def test_another_kernel_in_its_place(files):
    manifest = json.loads((files / "compiled/manifest.json").read_text())
    manifest["kernels"][1] |= {key: manifest["kernels"][0][key] for key in ("file", "crc32")}
    (files / "compiled/manifest.json").write_text(json.dumps(manifest))
    assert "uses 3 bindings, but manifest.json lists 2" in reading(files, "compiled/kernel0.spv")


def function(op):
    return f"func.func @main(%x: tensor<4xf32>) {{\n  %y = {op}\n  return\n}}".encode()


@pytest.mark.parametrize(
    ("contents", "tool"),
    [
        (function("stablehlo.abs %x : tensor<4xf32>"), "stablehlo-opt"),
        (function('"mhlo.abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>'), "stablehlo-opt"),
        (function("tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>"), "--tosa-to-linalg"),
        (function('"onnx.Abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>'), "torch-mlir-import-onnx"),
        (function('"tf.Abs"(%x) : (tensor<4xf32>) -> tensor<4xf32>'), "iree-import-tf"),
        (b"func.func private @f(!torch.vtensor<[4],f32>)", "torch-mlir-opt"),
        (b"\x08\x0a\x12\x07pytorch", "torch-mlir-import-onnx"),
        (b"\x1c\0\0\0TFL3", "tosa-converter-for-tflite"),
        (b"PK\3\4archive/data.pkl", "export_and_import"),
        (pickle.dumps({"weight": [1.0]}), "export_and_import"),
        (b"HloModule jit_f, entry_computation_layout={}", "stablehlo-opt"),
    ],
)
def test_an_export_is_told_its_converter(tmp_path, contents, tool):
    (tmp_path / "model").write_bytes(contents)
    flags = ["--target", "baseline", "-o", tmp_path / "out"]
    assert tool in lanewise("compile", tmp_path / "model", *flags, device=None, status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_compile_that_is_stopped_while_it_writes(files, number):
    """The constant is large enough that the signal meets the draft."""
    values = np.arange(1 << 22, dtype=np.int32)
    kind = f"tensor<{values.size}xi32>"
    (files / "large.mlir").write_text(f"""func.func @main() -> {kind} {{
      %c = arith.constant dense<"0x{values.tobytes().hex()}"> : {kind}
      return %c : {kind}
    }}""")
    folder = files / "compiled"
    command = ["compile", files / "large.mlir", "--target", "baseline", "-o", folder]
    with subprocess.Popen([harness.BIN / "lanewise", *command]) as process:
        while process.poll() is None and not (folder / ".lanewise-partial").exists():
            time.sleep(0.001)
        process.send_signal(number)
    if number == signal.SIGKILL:
        lanewise(*command)
    assert not list(folder.glob(".*"))
    np.testing.assert_array_equal(harness.run(folder).results[0], values)
