"""Scans, sorts, top-k, scatters and attention in torch-mlir's dialect, against numpy.

Each also runs with `--check`, which holds the reference interpreter to the same answers.
"""

import harness
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

f16, f32, i32, i64 = np.float16, np.float32, np.int32, np.int64
ELEMENTS = {"bool": "i1", "int32": "i32", "int64": "i64", "float16": "f16", "float32": "f32"}
both_ways = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def draw(*shape, dtype=f32, most=4):
    """Small whole numbers: sums are exact, and ties are many."""
    return np.random.default_rng(shape).integers(-most, most + 1, shape).astype(dtype)


def element(array):
    return ELEMENTS[array.dtype.name]


class Call:
    """A function of one op, whose arguments are the op's operands."""

    def __init__(self, head, ins, outs, body="", dynamic=False, kind="tensor"):
        self.arrays, self.kind = [*ins, *outs], kind
        # The number of a scatter's index columns is part of the op.
        fixed = {(1, 1)} if head.startswith("scatter") else set()
        types = []
        for i, x in enumerate(self.arrays):
            sizes = ["?" if dynamic and (i, d) not in fixed else n for d, n in enumerate(x.shape)]
            types.append(f"{kind}<{''.join(f'{size}x' for size in sizes)}{element(x)}>")

        def listed(word, numbers):
            names = ", ".join(f"%x{i}" for i in numbers)
            return f"{word}({names} : {', '.join(types[i] for i in numbers)})" if numbers else ""

        self.outs = range(len(ins), len(types))
        op = f"tm_tensor.{head} {listed('ins', range(len(ins)))} {listed('outs', self.outs)} {body}"
        start = f"func.func @main({', '.join(f'%x{i}: {t}' for i, t in enumerate(types))})"
        results, names = ", ".join(types[len(ins) :]), ", ".join(f"%r{i}" for i in self.outs)
        self.source = (
            f"{start} -> ({results}) {{\n{names} = {op} -> {results}\nreturn {names} : {results} }}"
            if kind == "tensor"
            else f"{start} {{\n{op}\nreturn }}"
        )

    def run(self, **options):
        out = harness.run(self.source, *self.arrays, flags=["--check"], **options)
        return out.results if self.kind == "tensor" else [out.args[i] for i in self.outs]


def combining(array, text):
    """`text` makes `%c` of `%a` and `%b`, whose type is `T`."""
    region = f"{{ ^bb0(%a: T, %b: T): {text}\n tm_tensor.yield %c : T }}"
    return region.replace("T", element(array))


def scan(x, axis, text, inclusive=True, start=0, **more):
    head = f"scan dimension({axis}) inclusive({str(inclusive).lower()})"
    first = np.full(np.delete(x.shape, axis), start, x.dtype)
    return Call(head, [x], [np.zeros_like(x), first], combining(x, text), **more)


ADD = "%c = arith.addf %a, %b : T"


@both_ways
@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 50), 1), ((70_001,), 0), ((5, 131, 37), 1), ((9001, 3), 0)]
)
def test_cumulative_sums(shape, axis, dynamic):
    x = draw(*shape)
    totals, last = scan(x, axis, ADD, dynamic=dynamic).run()
    assert_array_equal(totals, x.cumsum(axis))
    assert_array_equal(last, x.sum(axis))


def test_a_scan_on_each_device(device):
    x = draw(2, 20_011, dtype=i64) << 33
    assert_array_equal(scan(x, 1, "%c = arith.addi %a, %b : T").run(device=device)[0], x.cumsum(1))


def test_an_exclusive_scan_starts_from_the_accumulator():
    x = draw(4, 77)
    totals, last = scan(x, 1, ADD, inclusive=False, start=5, kind="memref").run()
    assert_array_equal(totals, x.cumsum(1) - x + 5)
    assert_array_equal(last, totals[:, -1])


def test_a_running_maximum_keeps_a_nan():
    x = draw(3, 300, most=1000)
    x[1, 170] = np.nan
    totals, _ = scan(x, 1, "%c = arith.maximumf %a, %b : T").run()
    assert_array_equal(totals, np.maximum.accumulate(x, 1))


def test_a_sum_of_halves_rounds_once():
    x = np.ones(5000, f16)
    assert_array_equal(scan(x, 0, ADD).run()[0], x.cumsum(dtype=f32).astype(f16))


def test_a_scan_that_is_not_associative_runs_in_order():
    x = draw(3, 700, dtype=i32)
    totals, _ = scan(x, 1, "%c = arith.subi %a, %b : T").run()
    assert_array_equal(totals, np.subtract.accumulate(x, 1))


def positions(x, axis):
    return np.indices(x.shape)[axis]


def sort(x, axis, test, **more):
    body = f"""{{ ^bb0(%a: {element(x)}, %b: {element(x)}, %i: i64, %j: i64):
      %c = arith.{test}, %a, %b : {element(x)}
      tm_tensor.yield %c : i1 }}"""
    return Call(f"sort dimension({axis})", [], [x, positions(x, axis)], body, **more)


def with_nans(x):
    x.flat[::17], x.flat[5::29], x.flat[3::31] = np.nan, np.inf, -np.inf
    return x


def descending(x, axis):
    """Stable, with NaN first."""
    return np.lexsort((-np.nan_to_num(x.astype(np.float64)), ~np.isnan(x)), axis)


@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 50), 1), ((37, 5, 3), 0), ((2, 9001), 1), ((300, 1), 1)]
)
def test_a_sort_is_stable_and_puts_nan_last(shape, axis):
    x = with_nans(draw(*shape, most=20))
    values, order = sort(x, axis, "cmpf ole").run()
    assert_array_equal(order, np.argsort(x, axis, kind="stable"))
    assert_array_equal(values, np.sort(x, axis))


def test_one_sort_serves_every_length(tmp_path):
    source = sort(draw(1, 1), 1, "cmpf oge", dynamic=True).source
    harness.lanewise("compile", "-", "-o", tmp_path / "sort", stdin=source)
    for shape in [(0, 4), (3, 0), (2, 1), (70, 13), (2, 4097), (1, 20_001)]:
        x = with_nans(draw(*shape, most=300))
        _, order = harness.run(tmp_path / "sort", x, positions(x, 1)).results
        assert_array_equal(order, descending(x, 1))


def test_a_sort_on_each_device(device):
    x = draw(5003, dtype=i32, most=2000)
    _, order = sort(x, 0, "cmpi ult", kind="memref").run(device=device)
    assert_array_equal(order, np.argsort(x.view(np.uint32), kind="stable"))


def test_a_sort_by_two_keys():
    major, minor = draw(2, 333, dtype=i32), draw(2, 333, most=50)
    body = """{ ^bb0(%a: i32, %b: i32, %x: f32, %y: f32):
      %same = arith.cmpi eq, %a, %b : i32
      %first = arith.cmpi slt, %a, %b : i32
      %second = arith.cmpf ogt, %x, %y : f32
      %c = arith.select %same, %second, %first : i1
      tm_tensor.yield %c : i1 }"""
    order = np.lexsort((-minor, major))
    results = Call("sort dimension(1)", [], [major, minor], body).run()
    for result, key in zip(results, (major, minor), strict=True):
        assert_array_equal(result, np.take_along_axis(key, order, 1))


def sliced_sort(x, count):
    """A top-k as torch-mlir spells it."""
    source = sort(x, 1, "cmpf oge").source
    rows, columns = x.shape
    head, _, _ = source.rpartition("return")
    whole, part = f"tensor<{rows}x{columns}x", f"tensor<{rows}x{count}x"
    head = head.replace(f"({whole}f32>, {whole}i64>) {{", f"({part}f32>, {part}i64>) {{", 1)
    return f"""{head}
      %v = tensor.extract_slice %r0[0, 0] [{rows}, {count}] [1, 1] : {whole}f32> to {part}f32>
      %i = tensor.extract_slice %r1[0, 0] [{rows}, {count}] [1, 1] : {whole}i64> to {part}i64>
      return %v, %i : {part}f32>, {part}i64> }}"""


@pytest.mark.parametrize(
    ("shape", "count"), [((1, 49_152), 50), ((33, 8), 2), ((2, 10_007), 3000), ((3, 1001), 1)]
)
def test_the_start_of_a_sort(shape, count):
    x = draw(*shape, most=3000)
    x[0, 5] = np.nan
    values, order = harness.run(sliced_sort(x, count), x, positions(x, 1)).results
    assert_array_equal(order, descending(x, 1)[:, :count])
    assert_array_equal(values, np.take_along_axis(x, order, 1))


@both_ways
def test_top_k(dynamic):
    x = draw(1500, 3, most=100)
    outs = [np.full((7, 3), -np.inf, f32), np.zeros((7, 3), i32)]
    body = """{ ^bb0(%a: f32, %b: f32):
      %c = arith.cmpf ogt, %a, %b : f32
      tm_tensor.yield %c : i1 }"""
    values, order = Call("topk dimension(0)", [x], outs, body, dynamic).run()
    assert_array_equal(order, descending(x, 0)[:7])
    assert_array_equal(values, np.take_along_axis(x, order, 0))


def scatter(updates, indices, into, text, unique=False, **more):
    dims = ", ".join(map(str, range(indices.shape[1])))
    head = f"scatter {{dimension_map = array<i64: {dims}>}} unique_indices({str(unique).lower()})"
    return Call(head, [updates, indices], [into], combining(into, text), **more)


SCATTERS = {
    "sum": (f32, ADD, lambda old, new: old + new),
    "atomic": (i32, "%c = arith.maxsi %a, %b : T", np.maximum),
    "last": (f32, "%c = arith.negf %a : T", lambda old, new: -new),
    "ordered": (i32, "%c = arith.subi %a, %b : T", lambda old, new: new - old),
}


@both_ways
@pytest.mark.parametrize("kind", SCATTERS)
def test_a_scatter_applies_repeated_indices_in_order(kind, dynamic):
    dtype, text, apply = SCATTERS[kind]
    updates, into = draw(3001, 5, dtype=dtype), draw(11, 7, 5, dtype=dtype)
    # Most go to one place.
    indices = (draw(3001, 2, dtype=i64, most=6)).clip(0)
    indices[500:2000] = 3
    wanted = into.copy()
    for (i, j), update in zip(indices, updates, strict=True):
        wanted[i, j] = apply(wanted[i, j], update)
    assert_array_equal(scatter(updates, indices, into, text, dynamic=dynamic).run()[0], wanted)


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_a_scatter_of_unique_rows(kind):
    updates, indices, into = draw(3, 1, 33, dtype=f16), i32([[4], [0], [2]]), draw(6, 33, dtype=f16)
    wanted = into.copy()
    wanted[indices] += updates
    assert_array_equal(scatter(updates, indices, into, ADD, True, kind=kind).run()[0], wanted)


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("index", [-1, 6, 2**32])
def test_an_index_out_of_range_fails_the_call(index, unique):
    call = scatter(draw(2), i64([[1], [index]]), draw(6), ADD, unique)
    assert "out of range" in harness.refusal(call.source, *call.arrays)


def test_sizes_that_disagree_fail_the_call():
    call = sort(draw(2, 5), 1, "cmpf ole", dynamic=True)
    assert "disagree" in harness.refusal(call.source, draw(2, 5), draw(2, 6, dtype=i64))


@pytest.mark.parametrize(
    ("dtype", "mask_type", "dynamic"), [(f32, None, False), (f32, bool, True), (f16, f16, False)]
)
def test_attention(dtype, mask_type, dynamic):
    q, k, v = (draw(2, *shape, dtype=dtype) / 4 for shape in [(19, 24), (45, 24), (45, 10)])
    scores = q.astype(float) @ k.swapaxes(1, 2) / np.sqrt(24)
    masks = []
    if mask_type is bool:
        masks = [draw(2, 19, 45) > 0]
        masks[0][1, 3] = False
        scores[~masks[0]] = -np.inf
    elif mask_type:
        masks = [draw(2, 19, 45, dtype=mask_type)]
        scores += masks[0]
    powers = np.exp(scores)
    wanted = powers / powers.sum(2, keepdims=True).clip(1e-30) @ v
    call = Call("attention", [q, k, v, *masks], [np.zeros((2, 19, 10), dtype)], dynamic=dynamic)
    assert_allclose(call.run()[0], wanted, atol=8 * np.finfo(dtype).eps)


def test_each_profile_gets_valid_kernels(profile):
    x = np.zeros((2, 30_000), f32)
    for source in (
        scan(x, 1, ADD).source,
        sliced_sort(x, 50),
        scatter(x[0], np.zeros((30_000, 1), i64), x[1], ADD).source,
    ):
        assert harness.compile_for(source, profile).kernels
