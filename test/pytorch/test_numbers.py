"""What single elements mean: promotion, Python's numbers, NaN, and each type's edges."""

from math import inf, nan

import lanewise
import pytest
import torch
from answers import agrees, fast

pytestmark = pytest.mark.usefixtures("each_way")
F = torch.nn.functional
f16, bf16, u8 = torch.float16, torch.bfloat16, torch.uint8
EDGES = [nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 7.25, 300.0, -300.0]


def t(values, dtype=None):
    return torch.tensor(values, dtype=dtype)


KNOWN = {
    "nan is not finite": (torch.isfinite, t([nan, 2, -inf]), [False, True, False]),
    "nan differs from itself": (lambda x: x != x, t([nan, 2]), [True, False]),
    "clamps keep nan": (lambda x: x.clamp(0, 1).maximum(x * 0).isnan(), t([nan, 5]), [True, False]),
    "a number compares as the tensor's type": (lambda x: x == 0.3, t([0.3, 0.4]), [True, False]),
    "an integer meets a fraction as a float": (lambda x: x <= 1.5, t([1, 2]), [True, False]),
    "a reciprocal of zero": (lambda x: 1 / x, t([0.0, -0.0]), [inf, -inf]),
    "a division by the number zero": (lambda x: x / 0, t([3.0, -3.0]), [inf, -inf]),
    "a long roll": (lambda x: x.roll(-11), t([0, 1, 2, 3]), [3, 0, 1, 2]),
    "squares of halves": (lambda x: F.normalize(x, dim=0), t([0.0, 500], f16), [0, 1]),
    "a factor past f16": (lambda x: x * 2.0**17, t([0.25], f16), [32768]),
    "exact quotients": (lambda x: x // -10, t([2**62 + 1]), [-(2**62 + 1) // 10]),
    "an exact remainder": (lambda x: x.fmod(3), t([2.0**40]), [1]),
    "a quotient below a whole number": (lambda x: x // 0.1, t([1.0]), [9]),
    "bytes wrap before they widen": (lambda x: -x + 0.5, t([1], u8), [255.5]),
    "bools add as a union": (lambda x: x + x, t([True, False]), [True, False]),
    "a wide shift": (lambda x: torch.cat([x << 40, x >> 40]), t([-8], torch.int32), [0, -1]),
    "the first nan is the extreme": (lambda x: x.argmin(0, True), t([1, nan, -9, nan]), [1]),
    "long narrow sums": (lambda x: x.sum(0, True), torch.ones(2048, dtype=bf16), [2048]),
    "a cast rounds": (lambda x: x.bfloat16().float() + 1, t([257.0]), [257]),
    "a bias before the rounding": (
        lambda x: F.linear(x, x[None], -x * 250),
        t([256], f16),
        [1536],
    ),
    "large running logarithms": (lambda x: x.logcumsumexp(0), t([-500.0, 500.0]), [-500, 500]),
    "running logarithms round once": (
        lambda x: x.logcumsumexp(0)[-1:],
        t([10000.0] + [9992.0] * 20),
        [10000 + 7 / 1024],
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_values(name):
    function, x, wanted = KNOWN[name]
    assert function(x).tolist() == wanted
    assert fast(function)(x).tolist() == wanted


UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh digamma erf erfc erfinv exp exp2 expm1
    floor frac i0 isfinite isinf isnan lgamma log log10 log1p log2 logical_not nan_to_num neg
    reciprocal relu round rsqrt sigmoid sign signbit sin sinh sqrt tan tanh trunc""".split()
BINARY = """add atan2 copysign div eq floor_divide fmax fmin fmod ge gt hypot le logaddexp
    logical_xor lt maximum minimum mul ne nextafter pow remainder sub xlogy""".split()
WHOLE = """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor div
    floor_divide fmod gcd ge lt maximum minimum mul pow remainder sub""".split()


def each_of(names):
    return lambda *inputs: {name: getattr(torch, name)(*inputs) for name in names}


def pairs(values, dtype):
    return torch.cartesian_prod(*[t(values, dtype)] * 2).T.contiguous().unbind()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_functions_at_the_edges(dtype):
    agrees(each_of(UNARY), t(EDGES, dtype), tolerance=1e-5 if dtype == torch.float32 else 1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_running_logarithms_at_the_edges(dtype):
    agrees(
        lambda a, b: torch.stack(torch.broadcast_tensors(a, b, b)).logcumsumexp(0),
        *pairs(EDGES, dtype),
    )


@pytest.mark.parametrize("dtype", [torch.float32, f16])
def test_pairs_at_the_edges(dtype):
    agrees(each_of(BINARY), *pairs(EDGES, dtype))


@pytest.mark.parametrize("dtype", [u8, torch.int8, torch.int64])
def test_integers_at_the_edges(dtype):
    limits = torch.iinfo(dtype)
    agrees(
        each_of(WHOLE), *pairs([limits.min + 1, limits.max, limits.max // 2 + 1, 1, 3, 7], dtype)
    )


def test_integer_division_needs_no_f64():
    a, b = t([2**53 + 1, -(2**40) - 1, 7]), t([3, 2**20, -2])
    agrees(each_of(["floor_divide", "remainder", "fmod"]), a, b, options={"target": "baseline"})


def test_an_integer_division_by_zero_raises():
    with pytest.raises(lanewise.Error, match="ZeroDivisionError"):
        fast(torch.remainder)(t([4, 5]), t([2, 0]))


def test_promotion():
    def function(*tensors):
        numbers = True, 3, 2.5
        others = [*tensors, *(x[1] for x in tensors), *numbers]
        return [(x * y, x < y) for x in tensors for y in others]

    kinds = torch.bool, u8, torch.int32, bf16, torch.float32
    agrees(function, *(t([0, 200.5, 3]).to(dtype) for dtype in kinds))


def test_constants_fold_as_they_run():
    def function(x):
        zeros = torch.zeros(3, device=x.device)
        whole = torch.tensor([-9, 9, 2**55 + 1], device=x.device)
        return zeros / x, x * zeros, whole // 4 + x.isnan(), (zeros - 3.5).round() + x

    agrees(function, t([0.0, inf, nan]))


@pytest.mark.parametrize("dtype", [torch.float32, bf16, u8, torch.bool])
def test_reductions_and_scans(dtype):
    def function(x):
        names = "sum prod amax amin any all cumsum cummax cummin max min".split()
        return {name: [getattr(x, name)(dim) for dim in (0, 1)] for name in names}

    x = torch.randint(3, (4, 70)).to(dtype)
    x[:, 8:] = 1
    if dtype.is_floating_point:
        x[1, 3] = x[1, 66] = x[2, 3] = nan
    agrees(function, x)


def test_tensors_without_elements_or_dimensions():
    def function(empty, one):
        of_empty = empty.sum(0), empty.mean(0), empty.T @ empty, empty.softmax(1), empty.sort(0)
        return of_empty, one.var(0, correction=0), one.min(-1), one.cumsum(0), one.log_softmax(0)

    agrees(function, torch.empty(0, 4), t(1.5))


def test_complex_arithmetic():
    def function(z, w):
        plain = z + w, z * w.conj(), z / w, z**2, z**w, z.abs(), z.angle(), z.sgn(), z.imag
        return plain, z.exp(), z.log(), z.sqrt(), z.tanh(), z.cosh(), z @ w.mH, z.mean(), z.var()

    agrees(function, *torch.randn(2, 3, 4, dtype=torch.complex64).unbind())
