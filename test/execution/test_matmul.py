"""Matrix products against numpy: each shape, type, form of input, device and schedule."""

import functools
import itertools
from dataclasses import dataclass

import harness
import numpy as np
import pytest

SHAPES = ["1x1x1", "7x13x5", "96x200x33", "257x129x511", "512x512x512"]
TYPES = ["f32-f32", "f16-f32", "f16-f16", "i8-i32"]
FORMS = ["tensors", "memrefs", "tiles"]
DTYPES = {"f32": np.float32, "f16": np.float16, "i8": np.int8, "i32": np.int32}
CONTRACT = """{indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
    affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}"""


def zero(element):
    return "0.0" if "f" in element else "0"


@dataclass
class Product:
    m: int
    n: int
    k: int
    narrow: str
    wide: str

    @classmethod
    def parse(cls, shape, types):
        return cls(*map(int, shape.split("x")), *types.split("-"))

    def types(self, kind):
        return (
            f"{kind}<{self.m}x{self.k}x{self.narrow}>",
            f"{kind}<{self.k}x{self.n}x{self.narrow}>",
            f"{kind}<{self.m}x{self.n}x{self.wide}>",
        )

    def on_tensors(self):
        a, b, c = self.types("tensor")
        return f"""func.func @main(%a: {a}, %b: {b}) -> {c} {{
          %zero = arith.constant {zero(self.wide)} : {self.wide}
          %empty = tensor.empty() : {c}
          %zeros = linalg.fill ins(%zero : {self.wide}) outs(%empty : {c}) -> {c}
          %c = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
          return %c : {c}
        }}"""

    def on_memrefs(self):
        a, b, c = self.types("memref")
        return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) {{
          linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
          return
        }}"""

    def on_tiles(self):
        a, b, c = self.types("memref")
        left, right, tile = Product(32, 32, 32, self.narrow, self.wide).types("vector")
        return f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) {{
          %start = arith.constant 0 : index
          %step = arith.constant 32 : index
          %end = arith.constant {self.k} : index
          %pad = arith.constant {zero(self.narrow)} : {self.narrow}
          %wide_pad = arith.constant {zero(self.wide)} : {self.wide}
          scf.forall (%i, %j) = (0, 0) to ({self.m}, {self.n}) step (32, 32) {{
            %old = vector.transfer_read %c[%i, %j], %wide_pad : {c}, {tile}
            %new = scf.for %k = %start to %end step %step iter_args(%sum = %old) -> {tile} {{
              %l = vector.transfer_read %a[%i, %k], %pad : {a}, {left}
              %r = vector.transfer_read %b[%k, %j], %pad : {b}, {right}
              %next = vector.contract {CONTRACT} %l, %r, %sum : {left}, {right} into {tile}
              scf.yield %next : {tile}
            }}
            vector.transfer_write %new, %c[%i, %j] : {tile}, {c}
          }}
          return
        }}"""

    def operands(self):
        """Integers small enough that every partial sum is exact, in any order."""
        low, high = {"i32": (-128, 127), "f32": (-30, 30), "f16": (-1, 1)}[self.wide]
        draw = functools.partial(np.random.default_rng(0).integers, low, high, endpoint=True)
        return (
            draw((self.m, self.k)).astype(DTYPES[self.narrow]),
            draw((self.k, self.n)).astype(DTYPES[self.narrow]),
            draw((self.m, self.n)).astype(DTYPES[self.wide]),
        )

    def check(self, form, device, schedule):
        a, b, c = self.operands()
        want = a.astype(np.float64) @ b.astype(np.float64)
        source = getattr(self, f"on_{form}")()
        run = functools.partial(harness.run, device=device, flags=["--schedule", schedule])
        if form == "tensors":
            got = run(source, a, b).results[0]
        else:
            got, want = run(source, a, b, c).args[2], want + c
        np.testing.assert_array_equal(got, want.astype(c.dtype), strict=True)


def all_pairs(rows):
    """A few of `rows`, among which every two values that occur together still do."""
    pairs = {row: set(itertools.combinations(enumerate(row), 2)) for row in rows}
    missing = set().union(*pairs.values())
    while missing:
        best = max(rows, key=lambda row: len(pairs[row] & missing))
        missing -= pairs[best]
        yield best


def pytest_generate_tests(metafunc):
    devices = {device.name: device for device in harness.DEVICES}
    axes = {
        "test_in_lanes": [SHAPES, TYPES, FORMS, ["on", "off"], list(devices)],
        "test_in_matrices": [SHAPES, TYPES[1:], FORMS, ["on", "off"], [harness.LANES8.name]],
    }.get(metafunc.function.__name__)
    if axes:
        rows = list(itertools.product(*axes))
        rows = rows if metafunc.config.getoption("exhaustive") else list(all_pairs(rows))
        cases = [(Product.parse(*row[:2]), *row[2:4], devices[row[4]]) for row in rows]
        ids = ["-".join(row) for row in rows]
        metafunc.parametrize(("product", "form", "staging", "on"), cases, ids=ids)


def test_in_lanes(product, form, staging, on):
    product.check(form, on, f"staging={staging},matrices=off")


def test_in_matrices(product, form, staging, on):
    product.check(form, on, f"staging={staging},matrices=on")


@pytest.mark.parametrize("types", TYPES[1:])
@pytest.mark.parametrize("matrices", ["on", "off"])
@pytest.mark.parametrize("staging", ["on", "off"])
def test_the_schedule_is_obeyed(types, matrices, staging):
    source = Product.parse("128x128x128", types).on_tensors()
    flags = ["--schedule", f"staging={staging},matrices={matrices}"]
    compiled = harness.compile_for(source, "lavapipe", flags)
    assert ("OpCooperativeMatrixMulAddKHR" in compiled.text) == (matrices == "on")
    assert any(k["workgroup_bytes"] for k in compiled.manifest["kernels"]) == (staging == "on")


@pytest.mark.parametrize("target", ["nvidia", "amd-rdna3", "intel-xe2"])
@pytest.mark.parametrize("shape", ["512x512x512", "257x129x511", "96x200x33"])
@pytest.mark.parametrize("types", ["f16-f32", "f16-f16"])
def test_gpus_get_staged_matrices(target, shape, types):
    (kernel,) = harness.compile_for(Product.parse(shape, types).on_tensors(), target).kernels
    assert "OpCooperativeMatrixMulAddKHR" in kernel
    assert "OpTypePointer Workgroup" in kernel


@pytest.mark.parametrize("types", TYPES)
def test_every_profile_gets_one_valid_kernel(profile, types):
    source = Product.parse("257x129x511", types).on_tensors()
    assert len(harness.compile_for(source, profile, ["--schedule", "split=1"]).kernels) == 1


def test_a_schedule_that_the_target_cannot_meet():
    source = Product.parse("64x64x64", "f16-f32").on_tensors()
    flags = ["--schedule", "matrices=on"]
    assert "matrices" in harness.refusal(source, device=harness.BASELINE, flags=flags)


@pytest.mark.parametrize("staging", ["on", "off"])
@pytest.mark.parametrize("shape", ["1x1x5000", "2x2x5000", "1x3000x70", "3000x1x70"])
def test_a_thin_product_always_gets_a_tile_that_fits(profile, shape, staging):
    source = Product.parse(shape, "f32-f32").on_tensors()
    compiled = harness.compile_for(source, profile, ["--schedule", f"staging={staging},split=1"])
    assert len(compiled.kernels) == 1
