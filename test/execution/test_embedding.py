"""The programs of examples/embedding, and the installed package."""

import subprocess

import harness
import numpy as np
import pytest
from handmade import SIZE, add, allocate, copy, step, write_folder

SOURCES = harness.ROOT / "examples" / "embedding"
PROGRAMS = harness.ROOT / "build" / "examples" / "embedding" / "bin"
RUNTIME = harness.ROOT / "build" / "lib" / "libLanewiseRuntime.so"
PRODUCT = (SOURCES / "product.mlir").read_text()
ANSWER = "58 64 139 154\n"


def call(*command, status=0, device=harness.DEFAULT, **options):
    """What a program prints under the validation layer."""
    done = subprocess.run(
        list(map(str, command)),
        env=harness.environment(device),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=harness.TIMEOUT_SECONDS,
        **options,
    )
    assert not harness.LAYER_MESSAGE.search(done.stdout), done.stdout[:4000]
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def product(tmp_path):
    call(PROGRAMS / "compile", "baseline", tmp_path / "product", input=PRODUCT, device=None)
    return tmp_path / "product"


def test_the_c_api(product):
    assert call(PROGRAMS / "run", product) == ANSWER


def test_the_c_api_keeps_the_first_failure(tmp_path, product):
    assert "manifest.json" in call(PROGRAMS / "run", tmp_path / "missing", status=1)
    assert "no Vulkan" in call(PROGRAMS / "run", product, status=1, device=None)
    refused = PRODUCT.replace("%b: tensor<3x2", "%b: tensor<4x2")
    message = call(PROGRAMS / "compile", "native", product, input=refused, status=1)
    assert message.startswith("<stdin>:7:")


@pytest.mark.parametrize("lavapipe", [harness.DEFAULT, harness.DEBIAN], ids=["default", "debian"])
def test_an_engine_records_a_product(product, lavapipe):
    assert call(PROGRAMS / "engine", product, device=lavapipe) == ANSWER + "116 128 278 308\n"


def test_recordings_and_adopted_devices():
    call(harness.ROOT / "build" / "unittests" / "InteropTests")


def test_another_compiler():
    assert "58 64" in call(PROGRAMS / "own_compiler", SOURCES / "product.mlir")


def plain_vulkan(folder, *arguments):
    def spell(i, value):
        if not isinstance(value, np.ndarray):
            return value
        value.tofile(folder / f"in{i}.bin")
        return f"in{i}.bin:" + "x".join(map(str, value.shape))

    call(PROGRAMS / "plain_vulkan", folder, *map(spell, range(9), arguments), cwd=folder)


def test_plain_vulkan_runs_a_compiled_folder(tmp_path):
    source = """
    func.func @main(%a: tensor<?x2xf32>, %c: tensor<?x3xf32>, %steps: index) -> tensor<?x3xf32> {
      %b = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %sum = scf.for %i = %c0 to %steps step %c1 iter_args(%so_far = %c) -> tensor<?x3xf32> {
        %more = linalg.matmul ins(%a, %b : tensor<?x2xf32>, tensor<2x3xf32>)
                              outs(%so_far : tensor<?x3xf32>) -> tensor<?x3xf32>
        scf.yield %more : tensor<?x3xf32>
      }
      return %sum : tensor<?x3xf32>
    }"""
    harness.lanewise("compile", "-", "-o", tmp_path, stdin=source)
    a, c = np.arange(142, dtype=np.float32).reshape(71, 2), np.ones((71, 3), np.float32)
    plain_vulkan(tmp_path, a, c, 3)
    result = np.fromfile(tmp_path / "result0.bin", np.float32).reshape(71, 3)
    np.testing.assert_array_equal(result, c + 3 * a @ np.arange(1, 7).reshape(2, 3))


def test_plain_vulkan_runs_functions_that_share_a_large_state(tmp_path):
    """The global takes more than lavapipe binds."""
    kind = "memref<40000000xi32>"
    source = f"""
    memref.global "private" @all : {kind} = dense<0>
    func.func @add(%at: index, %x: i32) {{
      %all = memref.get_global @all : {kind}
      memref.atomic_rmw addi %x, %all[%at] : (i32, {kind}) -> i32
      return
    }}
    func.func @get(%at: index) -> i32 {{
      %all = memref.get_global @all : {kind}
      %x = memref.load %all[%at] : {kind}
      return %x : i32
    }}"""
    entries = ["--entry", "add", "--entry", "get"]
    harness.lanewise("compile", "-", "-o", tmp_path, *entries, stdin=source)
    last = 39_999_999
    plain_vulkan(tmp_path, last, 5, "@add", last, 7, "@get", last)
    assert np.fromfile(tmp_path / "result0.bin", np.int32).tolist() == [12]


def test_plain_vulkan_takes_every_step(tmp_path):
    read = step("read", variable="last", buffer=0, offset=16, bytes=4)
    body = [allocate(1), add(0, 1, 10), add(1, 0, ["floordiv", -5, 2])]
    plan = [
        step("assert", condition=["eq", SIZE, 5], message="five, please"),
        step("loop", before=[read], condition=["lt", "last", 24], body=body),
        step("set", variable="odd", value=["rem", "last", 2]),
        step("if", condition="odd", then=[copy(4, 0, words=2)], **{"else": []}),
        step("write", buffer=0, offset=8, value=["select", "odd", -2, 2]),
    ]
    plain_vulkan(write_folder(tmp_path, plan), np.arange(5, dtype=np.int32))
    assert np.fromfile(tmp_path / "arg0.bin", np.int32).tolist() == [7, 9, -2, 24, 25]


def test_the_runtime_is_small():
    if "libclang_rt.asan" in call("ldd", RUNTIME, device=None):
        pytest.skip("the library is instrumented")
    assert RUNTIME.stat().st_size < 1_000_000


def test_the_runtime_has_no_llvm():
    needed = call("ldd", RUNTIME, device=None)
    assert "libLLVM" not in needed and "libMLIR" not in needed
    for name in (RUNTIME, RUNTIME.with_name("libLanewiseCompiler.so")):
        exports = call("nm", "--dynamic", "--defined-only", name, device=None).splitlines()
        assert exports and all("lanewise" in symbol for symbol in exports)


def test_configuring_without_mlir_says_what_to_install(tmp_path):
    hidden = "-DCMAKE_IGNORE_PATH=/usr/lib/llvm-22/lib/cmake/mlir"
    message = call("cmake", "-S", harness.ROOT, "-B", tmp_path, hidden, status=1, device=None)
    assert "apt install libmlir-22-dev" in message
