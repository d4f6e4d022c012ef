"""Each part of Triton's language, against PyTorch on the CPU."""

import math

import lanewise
import pytest
import torch
import torch_lanewise  # noqa: F401
import triton
import triton.language as tl
from answers import assert_same
from triton.language.extra import libdevice
from triton.tools.tensor_descriptor import TensorDescriptor


def launch(kernel, *arguments, grid=(1,), **options):
    """Gives the tensors as the kernel leaves them."""
    moved = [x.to("lanewise") if torch.is_tensor(x) else x for x in arguments]
    kernel[grid](*moved, **options)
    return [x.cpu() for x in moved if torch.is_tensor(x)]


@triton.jit
def _map(x, y, function: tl.constexpr, SIZE: tl.constexpr):
    at = tl.arange(0, SIZE)
    tl.store(y + at, function(tl.load(x + at)))


@triton.jit
def _dot(a, b, c, BATCH: tl.constexpr, PRECISION: tl.constexpr):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    if BATCH:
        at = tl.arange(0, BATCH)[:, None, None] * 1024 + at
    kind: tl.constexpr = c.dtype.element_ty
    total = tl.dot(tl.load(a + at), tl.load(b + at), tl.load(c + at), PRECISION, out_dtype=kind)
    tl.store(c + at, total)


@pytest.mark.parametrize(
    "factor, total, precision, batch",
    [
        *(("float32", "float32", each, 0) for each in ("ieee", "tf32", "tf32x3")),
        *((each, "float32", None, 0) for each in ("bfloat16", "float8_e4m3fn", "float8_e5m2")),
        ("float16", "float16", None, 0),
        ("float16", "float32", None, 2),
        ("float64", "float64", None, 0),
        ("int8", "int32", None, 2),
    ],
)
def test_dot(factor, total, precision, batch):
    a, b, c = torch.randint(-4, 5, (3, batch or 1, 32, 32)).float()
    factors = (each.to(getattr(torch, factor)) for each in (a, b))
    got = launch(_dot, *factors, c.to(getattr(torch, total)), batch, precision)[2]
    assert torch.equal(got.float(), a @ b + c)


@triton.jit
def _scaled_dot(a, a_scales, b, b_scales, c):
    rows, groups = tl.arange(0, 16)[:, None], tl.arange(0, 2)
    left = tl.load(a + rows * 32 + tl.arange(0, 32))
    right = tl.load(b + tl.arange(0, 64)[:, None] * 16 + rows.T)
    first, second = tl.load(a_scales + rows * 2 + groups), tl.load(b_scales + rows * 2 + groups)
    tl.store(c + rows * 16 + rows.T, tl.dot_scaled(left, first, "e2m1", right, second, "e4m3"))


def test_dot_of_scaled_four_bit_floats():
    packed, b = torch.randint(256, (16, 32), dtype=torch.uint8), torch.randint(-4, 5, (64, 16))
    scales = torch.randint(125, 130, (2, 16, 2), dtype=torch.uint8)
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    a = torch.cat([sizes, -sizes])[torch.stack([packed & 15, packed >> 4], 2).flatten(1).long()]
    factors = (2 ** (scales.float() - 127)).repeat_interleave(32, 2)
    c = torch.empty(16, 16)
    got = launch(_scaled_dot, packed, scales[0], b.to(torch.float8_e4m3fn), scales[1], c)[4]
    assert_same(got, (a * factors[0]) @ (b * factors[1].T))


@triton.jit
def _round(x, y, MODE: tl.constexpr):
    at = tl.arange(0, 8)
    tl.store(y + at, tl.load(x + at).to(y.dtype.element_ty, fp_downcast_rounding=MODE))


@pytest.mark.parametrize(
    "dtype, mode, wanted",
    [
        (torch.float8_e4m3fn, "rtne", [1.25, -1.125, 448, -448, 0, 448, math.nan, 2**-9]),
        (torch.float8_e5m2, "rtne", [1.25, -1, 57344, -512, 0, 57344, math.nan, 2**-9]),
        (torch.float8_e5m2, "rtz", [1, -1, 57344, -448, 0, 57344, math.nan, 2**-9]),
        (torch.bfloat16, "rtz", [1.1953125, -1.09375, 999424, -500, 0, math.inf, math.nan, 2**-9]),
    ],
)
def test_narrow_floats_round_and_saturate(dtype, mode, wanted):
    x = torch.tensor([1.2, -1.1, 1e6, -501, 0, math.inf, math.nan, 2**-9])
    assert_same(
        launch(_round, x, torch.empty(8, dtype=dtype), mode)[1].float(), torch.tensor(wanted)
    )


@triton.jit
def _call(x, y, NAME: tl.constexpr, IS_OWN: tl.constexpr, TAKES_TWO: tl.constexpr):
    at = tl.arange(0, 16)
    function: tl.constexpr = getattr(tl.math if IS_OWN else libdevice, NAME)
    a = tl.load(x + at)
    tl.store(y + at, function(a, tl.load(x + 15 - at)) if TAKES_TWO else function(a))


SAMPLES = [-math.inf, -30, -2.5, -1, -0.3, 0, 1e-4, 0.5, 0.9, 1, 1.5, 2, 7, 80, math.inf, math.nan]
SAME_NAME = """floor ceil trunc sqrt rsqrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos
    atan sinh cosh tanh asinh acosh atanh erf erfc erfinv lgamma abs isnan isinf signbit atan2 pow
    fmod hypot copysign nextafter""".split()
OTHER_NAME = {
    "rint": torch.round,
    "normcdf": torch.special.ndtr,
    "exp10": lambda x: 10**x,
    "saturatef": lambda x: x.nan_to_num().clamp(0, 1),
    "sinpi": lambda x: (x.double() * math.pi).sin(),
    "cospi": lambda x: (x.double() * math.pi).cos(),
    "logb": lambda x: x.abs().log2().floor(),
    "finitef": torch.isfinite,
    "fast_expf": torch.exp,
    "div_rn": torch.div,
}
OF_TWO = "atan2 pow fmod hypot copysign nextafter div_rn".split()


@pytest.mark.parametrize("name", [*SAME_NAME, *OTHER_NAME])
def test_libdevice(name):
    x = torch.tensor(SAMPLES)
    wanted = (OTHER_NAME.get(name) or getattr(torch, name))(*[x, x.flip(0)][: 1 + (name in OF_TWO)])
    assert_same(launch(_call, x, x * 0, name, False, name in OF_TWO)[1], wanted.float())


@pytest.mark.parametrize("name", "exp exp2 log log2 sin cos erf sqrt rsqrt floor ceil".split())
def test_math(name):
    x = torch.tensor(SAMPLES)
    assert_same(launch(_call, x, x * 0, name, True, False)[1], getattr(torch, name)(x))


@triton.jit
def _bits(x):
    first = libdevice.popc(x) + 64 * libdevice.clz(x) + 4096 * libdevice.ffs(x)
    return first ^ libdevice.brev(x) ^ tl.umulhi(x, x) ^ libdevice.mulhi(x, x + 1)


def test_functions_of_bits():
    numbers = [0, 1, 6, 1 << 20, 0x12345678, (1 << 31) - 2, -1, -77]

    def wanted(n):
        bits, whole = f"{n % 2**32:032b}", n % 2**32
        first = bits.count("1") + 64 * (32 - whole.bit_length()) + 4096 * (n & -n).bit_length()
        return (first ^ int(bits[::-1], 2) ^ whole**2 >> 32 ^ n * (n + 1) >> 32) % 2**32

    x = torch.tensor(numbers, dtype=torch.int32)
    assert (launch(_map, x, x, _bits, 8)[1].long() % 2**32).tolist() == [*map(wanted, numbers)]


@triton.jit
def _random(whole, uniform, normal, seed):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(whole + at, tl.randint(0, at))
    tl.store(uniform + at, tl.rand(seed, at))
    tl.store(normal + at, tl.randn(seed + 1, at))


def test_random_numbers():
    empty = torch.empty(8192)
    whole, uniform, normal = launch(_random, empty.int(), empty, empty, 1 << 40, grid=(8,))
    # Random123's known answer for Philox with a counter and a key of zeros.
    assert whole[0] == 0x6627E8D5
    moments = torch.stack([uniform.mean(), uniform.var(), normal.mean(), normal.var()])
    assert_same(moments, torch.tensor([0.5, 1 / 12, 0, 1]), 0.04)


@triton.jit
def _merge(mean, square, count, other_mean, other_square, other_count):
    gap, total = other_mean - mean, count + other_count
    share = other_count / total
    return mean + gap * share, square + other_square + gap * gap * count * share, total


@triton.jit
def _common_divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


@triton.jit
def _collatz(x):
    if x % 2 == 0:
        return x // 2
    return 3 * x + 1


@triton.jit
def _swap(a, b):
    return b, a


@triton.jit
def _combine(x, variances, divisors, running, stepped, swapped):
    rows = tl.arange(0, 4)
    at = rows[:, None] * 32 + tl.arange(0, 32)
    whole = tl.load(x + at)
    real = whole.to(tl.float32)
    _, square, count = tl.reduce((real, real * 0, real * 0 + 1), 1, _merge)
    tl.store(variances + rows, square / count)
    tl.store(divisors + rows, tl.reduce(whole, 1, _common_divisor))
    tl.store(running + at, tl.associative_scan(whole, 0, _common_divisor, reverse=True))
    tl.store(stepped + at, tl.map_elementwise(_collatz, whole))
    tl.store(swapped + at, tl.map_elementwise(_swap, whole, pack=2)[0])


def test_combiners_with_several_operands_loops_and_branches():
    x = torch.randint(1, 30, (4, 32), dtype=torch.int32) * torch.tensor([[2], [6], [3], [9]]).int()
    _, *got = launch(_combine, x, torch.empty(4), x[:, 0].clone(), x, x, x)
    running = [math.gcd(*column[i:]) for i in range(4) for column in x.T.tolist()]
    assert_same(got[0], x.float().var(1, correction=0))
    assert got[1].tolist() == [math.gcd(*row) for row in x.tolist()]
    assert got[2].flatten().tolist() == running
    assert torch.equal(got[3], torch.where(x % 2 == 0, x // 2, 3 * x + 1))
    assert torch.equal(got[4].view(-1, 2).flip(1), x.view(-1, 2))


@triton.jit
def _sorted(x):
    return tl.sort(x)


@triton.jit
def _normalized(x):
    return tl.softmax(x)


@triton.jit
def _largest_twice(x):
    top = tl.topk(x, x.numel // 2)
    return tl.cat(top, top, can_reorder=True)


@pytest.mark.parametrize(
    "function, wanted, size",
    [
        (_sorted, lambda x: x.sort().values, 512),
        (_largest_twice, lambda x: x.topk(32).values.repeat(2), 64),
        (_normalized, lambda x: x.softmax(0), 1),
        (_normalized, lambda x: x.softmax(0), 1 << 17),
    ],
)
def test_blocks_of_any_size(function, wanted, size):
    x = torch.randn(size)
    assert_same(launch(_map, x, x, function, size)[1], wanted(x))


@triton.jit
def _update(totals, values, places, NAME: tl.constexpr):
    at = tl.program_id(0) * 16 + tl.arange(0, 16)
    getattr(tl, NAME)(totals + tl.load(places + at), tl.load(values + at), at < 60)


@pytest.mark.parametrize(
    "name, dtype",
    [
        *(
            ("add", each)
            for each in ("float32", "float16", "bfloat16", "float64", "int32", "int64")
        ),
        *((name, each) for name in ("max", "min") for each in ("float32", "int64")),
    ],
)
def test_atomics(name, dtype):
    values, places = torch.randint(-9, 9, (64,)).to(getattr(torch, dtype)), torch.randint(7, (64,))
    totals, how = values[:7].clone(), {"add": "sum", "max": "amax", "min": "amin"}[name]
    got = launch(_update, totals, values, places, f"atomic_{name}", grid=(4,))[0]
    assert torch.equal(got, totals.scatter_reduce(0, places[:60], values[:60], how))


@triton.jit
def _take_turns(lock, tickets, total, order):
    at = tl.arange(0, 64)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + at)
    tl.atomic_xchg(lock, 0)
    tl.store(order + tl.atomic_add(tickets, 1, sem="relaxed"), tl.program_id(0))


def test_a_lock_orders_plain_accesses():
    one, many = torch.zeros(1, dtype=torch.int32), torch.zeros(64, dtype=torch.int32)
    with lanewise.triton.recording() as launches:
        *_, total, order = launch(_take_turns, one, one, many, many, grid=(64,))
    assert torch.equal(total, 64 * torch.arange(64)) and sorted(order.tolist()) == [*range(64)]
    assert "device_fence" in launches[0].source


@triton.jit
def _signal(flags, seen):
    at = tl.arange(0, 4)
    tl.atomic_store(flags + at, at + 1, at < 3)
    tl.atomic_poll(flags + 1, 2)
    tl.store(seen + at, tl.atomic_load(flags + at) + tl.load(flags + at, at > 0, 9, volatile=True))


def test_atomic_loads_stores_and_polls():
    flags = torch.zeros(4, dtype=torch.int32)
    assert launch(_signal, flags, flags)[1].tolist() == [10, 4, 6, 0]


@triton.jit
def _copy_tiles(source, goal, sums):
    row, column = tl.program_id(0) * 16 - 4, tl.program_id(1) * 16
    tile = source.load([row, column])
    goal.store([row, column], tile * 2)
    sums.atomic_add([0, column], tile)


def test_descriptors_from_the_host():
    x = torch.randint(9, (25, 20)).float()
    tensors = [each.to("lanewise") for each in (x, x * 0, torch.zeros(16, 20))]
    _copy_tiles[2, 2](*(TensorDescriptor.from_tensor(each, [16, 16]) for each in tensors))
    assert torch.equal(tensors[1].cpu(), 2 * x)
    padded = torch.nn.functional.pad(x, (0, 0, 4, 3))
    assert torch.equal(tensors[2].cpu(), padded[:16] + padded[16:])


@triton.jit
def _retype(x, flags, halves, pair, scale: tl.float64, small: tl.float16, is_on):
    at = tl.arange(0, 8)
    words = x.to(tl.pointer_type(tl.int16))
    tl.store(halves + at, tl.load(words + 2 * at + 1))
    tl.store(flags + at, ~tl.load(flags + at) & is_on)
    tl.store(pair[0] + at * pair[1], scale + small)


def test_casts_of_pointers_and_all_kinds_of_argument():
    x, flags = torch.randn(8), torch.rand(8) < 0.5
    wide = torch.zeros(16, dtype=torch.float64, device="lanewise")
    _, inverted, halves = launch(_retype, x, flags, x.short(), (wide, 2), 0.1, 0.5, True)
    assert torch.equal(inverted, ~flags) and torch.equal(halves, x.view(torch.int16)[1::2])
    assert wide.tolist() == [0.6, 0] * 8


@triton.jit
def _wrap(table, y, seed):
    at = tl.arange(0, 8)
    tl.store(
        y + at, tl.where(seed + at < 0, 100, 0) + tl.load(table + (at * 1103515245 + seed) % 8)
    )


def test_integers_wrap():
    table, at = torch.arange(16, device="lanewise"), torch.arange(8, dtype=torch.int32)
    seed = (1 << 31) - 4
    wanted = 100 * (at + seed < 0) + 8 + (at * 1103515245 + seed).fmod(8)
    assert torch.equal(launch(_wrap, table[8:], at, seed)[1], wanted)
