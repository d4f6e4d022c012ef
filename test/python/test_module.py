"""The module as users call it. test/execution/test_python.py runs this under validation."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import lanewise
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sources import ACCUMULATE, DOUBLE, PRODUCT, fill, identity

X = np.arange(8, dtype=np.float32)


def numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


class Foreign:
    """Another library's array, which offers DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture(scope="module")
def product():
    return lanewise.compile(PRODUCT)


@pytest.fixture(scope="module")
def double():
    return lanewise.compile(DOUBLE)


@pytest.fixture(scope="module")
def accumulate():
    return lanewise.compile(ACCUMULATE)


def test_shapes_may_change_between_calls(product):
    for m, n, k in [(3, 4, 5), (3, 4, 5), (40, 33, 17), (3, 4, 5), (0, 4, 5), (2, 2, 0)]:
        a, b, c = numbers(m, k), numbers(k, n), numbers(m, n)
        assert_array_equal(product(a, b, c), a @ b + c, strict=True)
        assert_array_equal(c, numbers(m, n))


def test_a_repeated_call_sees_new_values_and_keeps_old_results(double):
    results = [double(X + i, on_device=i % 3 == 0) for i in range(9)]
    for i, result in enumerate(results):
        assert_array_equal(result, 2 * (X + i))


def test_a_repeated_call_follows_its_data():
    program = lanewise.compile("""
    func.func @main(%n: tensor<index>, %x: f32) -> tensor<?xf32> {
      %size = tensor.extract %n[] : tensor<index>
      %filled = tensor.splat %x[%size] : tensor<?xf32>
      return %filled : tensor<?xf32>
    }""")
    for size, value in [(3, 1), (2, 1), (2, 5)]:
        assert program(size, value).tolist() == [value] * size


def packed_field(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "stepped": lambda a: a.repeat(3, axis=1)[:, ::3],
    "big-endian": lambda a: a.astype(">f4"),
    "unaligned": packed_field,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_strides(product, accumulate, layout):
    a, b = numbers(5, 5), numbers(5, 6)
    row = np.broadcast_to(np.float32(2), (5, 6))
    assert_array_equal(product(layout(a), layout(b), row), a @ b + 2)
    changed = layout(b)
    assert accumulate(row.copy(), changed) is None
    assert_array_equal(changed, b + 2)


def test_a_view_changes_in_place_and_its_neighbours_stay(accumulate):
    whole = numbers(4, 6)
    want = whole.copy()
    want[:, 1::2] += want[:, ::2]
    accumulate(whole[:, ::2], whole[:, 1::2])
    assert_array_equal(whole, want)


def test_dlpack(double, accumulate):
    assert_array_equal(double(Foreign(X[::-1])), 2 * X[::-1])
    assert_array_equal(np.from_dlpack(double(X, on_device=True)), 2 * X)
    changed = numbers(3, 2)
    accumulate(np.ones((2, 3), np.float32), Foreign(changed.T))
    assert_array_equal(changed, numbers(3, 2) + 1)


def test_arrays_stay_on_the_device(double, accumulate):
    x = first = lanewise.to_device(X)
    for _ in range(5):
        x = double(x, on_device=True)
    assert (x.shape, x.dtype, x.element) == ((8,), np.float32, "f32")
    assert_array_equal(x.numpy(), 32 * X)
    assert_array_equal(first, X)
    total, step = lanewise.to_device(numbers(2, 3)), lanewise.to_device(numbers(2, 3))
    for _ in range(3):
        accumulate(step, total)
    assert_array_equal(total, 4 * numbers(2, 3))


def test_each_result_has_memory_of_its_own(accumulate):
    program = lanewise.compile("""
    func.func @main(%x: tensor<1x2xf32>) -> (tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>) {
      %y = arith.negf %x : tensor<1x2xf32>
      return %x, %y, %y : tensor<1x2xf32>, tensor<1x2xf32>, tensor<1x2xf32>
    }""")
    x = lanewise.to_device(np.float32([[1, 2]]))
    same, negated, again = program(x, on_device=True)
    accumulate(x, same)
    accumulate(x, negated)
    assert [a.numpy().tolist() for a in (x, same, negated, again)] == [
        [[1, 2]],
        [[2, 4]],
        [[0, 0]],
        [[-1, -2]],
    ]


@pytest.mark.parametrize(
    ("element", "dtype", "value"),
    [
        ("i1", bool, True),
        ("i5", np.int8, -9),
        ("index", np.int64, 1 << 40),
        ("i32", np.int32, -7),
        ("f16", np.float16, 0.5),
        ("bf16", np.float32, -1.5),
        ("f64", np.float64, 0.1),
    ],
)
def test_element_types(element, dtype, value):
    want = np.full(3, value, dtype)
    memref = np.zeros(3, dtype)
    lanewise.compile(fill(element))(value, memref)
    assert_array_equal(memref, want)
    same = lanewise.compile(identity(f"tensor<3x{element}>"))
    for given in (want, [value] * 3, lanewise.to_device(want, element)):
        assert_array_equal(same(given), want, strict=True)


def test_a_scalar_result_is_a_0_d_array():
    result = lanewise.compile(identity("i32"))(np.int64(7))
    assert (result.shape, result.dtype, result) == ((), np.int32, 7)


def test_every_form_of_source(tmp_path):
    text = tmp_path / "a program.mlir"
    text.write_text(DOUBLE)
    bytecode = subprocess.check_output(["mlir-opt-22", "--emit-bytecode", text])
    for source in (text, str(text), DOUBLE.encode(), bytecode):
        assert_array_equal(lanewise.compile(source, target="baseline")(X), 2 * X)


def test_options():
    two = DOUBLE.replace("@main", "@double") + identity("vector<[4]xf32>")
    assert_array_equal(lanewise.compile(two, entry="double", fast_math=True)(X), 2 * X)
    assert_array_equal(lanewise.compile(two, vscale=2, device=0)(X), X)
    assert "llvmpipe" in lanewise.devices()[0]


def test_compiles_and_saves_with_no_driver(tmp_path):
    script = f"import lanewise; lanewise.compile({DOUBLE!r}, 'baseline').save({str(tmp_path)!r})"
    hidden = os.environ | {"VK_DRIVER_FILES": os.devnull}
    subprocess.run([sys.executable, "-c", script], env=hidden, check=True)
    assert_array_equal(lanewise.load(tmp_path)(X), 2 * X)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (DOUBLE.replace("addf", "addi"), {}, r"(?s)<string>:3:8: error: .*%y = arith.addi"),
        (b"func.func @\xff", {}, "<bytes>:1:"),
        ("missing.mlir", {}, "cannot read missing.mlir: No such file"),
        (DOUBLE, {"target": "voodoo"}, "voodoo"),
        (DOUBLE, {"schedule": "colour=red"}, "colour"),
        (DOUBLE, {"tuning": "missing.json"}, "missing.json"),
        (DOUBLE, {"device": "voodoo"}, "no device is 'voodoo'"),
    ],
)
def test_refused_sources(source, options, message):
    with pytest.raises(lanewise.Error, match=message):
        lanewise.compile(source, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs 1 input, but got 0"),
        ([X[:7]], "argument 0 needs tensor<8xf32>, but got 7xf32"),
        ([X.astype(np.float64)], r'convert it with .astype\("float32"\)'),
        ([X.astype(np.complex64)], "but got 8xcomplex<f32>"),
        ([None], "has the dtype object"),
    ],
)
def test_refused_arguments(double, arguments, message):
    with pytest.raises(lanewise.Error, match=message):
        double(*arguments)
    assert_array_equal(double(X), 2 * X)


@pytest.mark.parametrize("value", [1.5, 300, float("nan")])
def test_a_number_that_does_not_fit(value):
    with pytest.raises(lanewise.Error, match="needs int8, which cannot hold"):
        lanewise.compile(identity("i8"))(value)


def test_refused_memrefs(accumulate):
    a = numbers(4, 4)
    on_device = lanewise.to_device(a)
    for arguments, message in [
        ((a[:3], a[1:]), "overlap"),
        ((a, a.T), "overlap"),
        ((on_device, on_device), "overlap"),
        ((a, np.broadcast_to(a[0].copy(), (4, 4))), "read-only"),
        ((a, a.tolist()), "pass a numpy array"),
    ]:
        with pytest.raises(lanewise.Error, match=message):
            accumulate(*arguments)
    assert_array_equal(a, numbers(4, 4))


def test_a_missing_folder(tmp_path):
    with pytest.raises(lanewise.Error, match="manifest"):
        lanewise.load(tmp_path)


def test_threads_compile_and_share_programs(double):
    def work(seed):
        own = lanewise.compile(ACCUMULATE)
        total = np.zeros((seed, 3), np.float32)
        for i in range(50):
            own(np.ones_like(total), total)
            assert_array_equal(double(X + seed * i), 2 * (X + seed * i))
        return total.min(), total.max()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(work, [1, 2, 3])) == [(50, 50)] * 3


@pytest.mark.parametrize("action", ["compile", "call"])
def test_the_gil_is_released(product, action):
    """With no switches by time, this thread goes on only once the other lets go or ends."""
    a = numbers(256, 256)
    product(a, a, a)
    act = {
        "compile": lambda: lanewise.compile(PRODUCT, "nvidia"),
        "call": lambda: product(a, a, a, on_device=True),
    }[action]
    went_on = []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(lambda: any(act() and went_on for _ in range(500)))
            went_on.append(True)
            assert other.result()
    finally:
        sys.setswitchinterval(interval)


def test_a_forked_child_is_refused_and_can_end():
    script = f"""
import lanewise, os, sys
double = lanewise.compile({DOUBLE!r})
fresh = lanewise.compile({DOUBLE!r})
x = double([1] * 8, on_device=True)
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0 and double(x)[0] == 4
    sys.exit()
uses = x.numpy, lanewise.devices, lambda: double(x), lambda: fresh(x), lambda: lanewise.to_device(1)
for use in uses:
    try:
        use()
        sys.exit(1)
    except lanewise.Error as error:
        assert "spawn" in str(error)
"""
    # The validation layer's own exit handler hangs in a child.
    no_layer = os.environ | {"VK_INSTANCE_LAYERS": ""}
    subprocess.run([sys.executable, "-c", script], env=no_layer, check=True, timeout=60)
