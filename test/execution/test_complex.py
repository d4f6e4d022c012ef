"""Complex numbers, against numpy in a wider type."""

import harness
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

c64 = np.complex64


def draw(*shape, dtype=c64):
    random = np.random.default_rng(shape)
    return (random.normal(0, 2, shape) + 1j * random.normal(0, 2, shape)).astype(dtype)


# The text after the op's name, its result's type, and its answer.
OPS = {
    "abs": ("%z : !c", "!f", lambda z, w: abs(z)),
    "angle": ("%z : !c", "!f", lambda z, w: np.angle(z)),
    "re": ("%z : !c", "!f", lambda z, w: z.real),
    "im": ("%z : !c", "!f", lambda z, w: z.imag),
    "create": ("%im, %re : !c", "!c", lambda z, w: z.imag + 1j * z.real),
    "eq": ("%z, %w : !c", "i1", np.equal),
    "neq": ("%z, %w : !c", "i1", np.not_equal),
    "add": ("%z, %w : !c", "!c", np.add),
    "sub": ("%z, %w : !c", "!c", np.subtract),
    "mul": ("%z, %w : !c", "!c", np.multiply),
    "div": ("%z, %w : !c", "!c", np.divide),
    "pow": ("%z, %w : !c", "!c", np.power),
    "powi": ("%z, %power : !c, i32", "!c", lambda z, w: z**-3),
    "atan2": ("%z, %w : !c", "!c", lambda y, x: -1j * np.log((x + 1j * y) / (x**2 + y**2) ** 0.5)),
    "neg": ("%z : !c", "!c", lambda z, w: -z),
    "conj": ("%z : !c", "!c", lambda z, w: z.conj()),
    "sign": ("%z : !c", "!c", lambda z, w: z / abs(z)),
    "rsqrt": ("%z : !c", "!c", lambda z, w: 1 / np.sqrt(z)),
    **{
        name: ("%z : !c", "!c", lambda z, w, name=name: getattr(np, name)(z))
        for name in "sqrt exp expm1 log log1p sin cos tan tanh".split()
    },
}


def apply(names, z, w, **options):
    outs = [f"tensor<{len(z)}x{OPS[name][1]}>" for name in names]
    array, types = f"tensor<{len(z)}x!c>", ", ".join(outs)
    empties = "\n".join(f"%e{i} = tensor.empty() : {out}" for i, out in enumerate(outs))
    numbered = {prefix: ", ".join(f"%{prefix}{i}" for i in range(len(outs))) for prefix in "er"}
    source = f"""!f = f{8 * z.real.itemsize}
    !c = complex<!f>
    func.func @main(%x: {array}, %y: {array}) -> ({types}) {{
      %power = arith.constant -3 : i32
      {empties}
      {numbered["r"]} = linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (2 + len(outs)))}]}}
          ins(%x, %y : {array}, {array}) outs({numbered["e"]} : {types}) {{
      ^bb0(%z: !c, %w: !c, {", ".join(f"%old_{name}: {OPS[name][1]}" for name in names)}):
        {" ".join(f"%{name} = complex.{name} {OPS[name][0]}" for name in names)}
        linalg.yield {", ".join(f"%{name}" for name in names)}
            : {", ".join(OPS[name][1] for name in names)}
      }} -> ({types})
      return {numbered["r"]} : {types}
    }}"""
    return harness.run(source, z, w, **options).results


@pytest.mark.parametrize("dtype", [c64, np.complex128])
@pytest.mark.parametrize("names", np.array_split(list(OPS), [7, 14, 20]), ids="-".join)
def test_each_op(names, dtype):
    z, w = draw(2, 203, dtype=dtype)
    w[7] = z[7]
    for name, result in zip(names, apply(names, z, w), strict=True):
        wanted = OPS[name][2](z.astype(np.clongdouble), w.astype(np.clongdouble))
        units = 64 if name in ("pow", "atan2") else 8
        assert_allclose(result, wanted, rtol=units * np.finfo(dtype).eps, err_msg=name)


def test_nothing_overflows_on_the_way():
    z = c64([2e38 + 2e38j, 1e-30 - 1e-30j, -1e30 + 1j, -4, 3e-20j])
    w = c64([1e38 - 3e38j, 1e-30j, 1e30, 2j, 1e-25 + 1e-25j])
    names = ["abs", "div", "sqrt", "sign", "log", "tanh"]
    for name, result in zip(names, apply(names, z, w), strict=True):
        assert_allclose(result, OPS[name][2](z.astype(complex), w), rtol=1e-6, err_msg=name)


def test_a_product_of_transposed_and_sliced_matrices(device):
    source = """!c = complex<f32>
    func.func @main(%a: tensor<?x21x!c>, %b: tensor<19x30x!c>, %c: tensor<?x19x!c>)
        -> tensor<?x19x!c> {
      %part = tensor.extract_slice %b[0, 4] [19, 21] [1, 1] : tensor<19x30x!c> to tensor<19x21x!c>
      %e = tensor.empty() : tensor<21x19x!c>
      %t = linalg.transpose ins(%part : tensor<19x21x!c>) outs(%e : tensor<21x19x!c>)
          permutation = [1, 0]
      %r = linalg.matmul ins(%a, %t : tensor<?x21x!c>, tensor<21x19x!c>)
          outs(%c : tensor<?x19x!c>) -> tensor<?x19x!c>
      return %r : tensor<?x19x!c>
    }"""
    a, b, c = draw(13, 21), draw(19, 30), draw(13, 19)
    [result] = harness.run(source, a, b, c, device=device, flags=["--check"]).results
    assert_allclose(result, c + a @ b[:, 4:25].T, atol=1e-4)


def test_scalars_constants_memrefs_and_loops():
    source = """!c = complex<f32>
    func.func @main(%m: memref<3x!c>, %z: !c) -> (!c, i64) {
      %table = arith.constant dense<[(1.0, 2.0), (0.0, -1.0), (3.0, 0.5)]> : tensor<3x!c>
      %start = complex.constant [2.0 : f32, -1.0 : f32] : !c
      %r = affine.for %i = 0 to 3 iter_args(%product = %start) -> !c {
        %old = memref.load %m[%i] : memref<3x!c>
        %factor = tensor.extract %table[%i] : tensor<3x!c>
        %new = complex.add %old, %product : !c
        memref.store %new, %m[%i] : memref<3x!c>
        %next = complex.mul %product, %factor : !c
        affine.yield %next : !c
      }
      %bits = complex.bitcast %z : !c to i64
      return %r, %bits : !c, i64
    }"""
    m, z = c64([1, 2j, 3 - 1j]), np.array(1.5 - 2j, c64)
    products = np.cumprod(c64([2 - 1j, 1 + 2j, -1j, 3 + 0.5j]))
    out = harness.run(source, m, z, flags=["--check"])
    assert_array_equal(out.args[0], m + products[:3])
    assert out.results == [products[3], z.view(np.int64)]
