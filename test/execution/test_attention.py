"""Attention, however it is spelled, is one kernel that never stores its scores."""

import harness
import numpy as np
import pytest
from exports import DEVICES, Export

f16, f32 = np.float16, np.float32
everywhere = pytest.mark.parametrize("target", DEVICES)


def safe_softmax(scores):
    """As in `scaled_dot_product_attention`: a row that is all masked gives zeros."""
    masked = scores.to(np.float64).compare("oeq", np.equal, -np.inf)
    empty = masked.reduce("andi", True, np.all)
    return empty.where(scores.like(0.0), scores.softmax())


def band(e, queries, keys, before=None, offset=0):
    """True for the keys up to each query, but for those `before` or more before it."""
    distance = e.arange(keys).reshape(1, keys) - e.arange(queries).reshape(queries, 1)
    kept = distance.compare("sle", np.less_equal, offset)
    return kept & distance.compare("sgt", np.greater, offset - before) if before else kept


def additive(mask):
    return mask.where(mask.export.splat(np.array(0, f32)), -np.inf)


def exported(q, k, v, mask=None):
    scale = q.shape[-1] ** -0.25
    scores = (q.to(f32) * scale) @ (k.to(f32).flipped() * scale)
    return (safe_softmax(scores + mask if mask else scores) @ v.to(f32)).to(q.value.dtype)


def heads(e, batch, tokens, count, depth, dtype):
    return e.input(batch, tokens, count * depth, dtype=dtype).reshape(batch, tokens, count, depth)


def split_heads(dtype, dynamic=()):
    e = Export(dynamic)
    q, k, v = (heads(e, 3, tokens, 2, 16, dtype).permute(0, 2, 1, 3) for tokens in (37, 43, 43))
    return e.returning(exported(q, k, v).permute(0, 2, 1, 3).reshape(3, 37, 32))


def grouped(dtype, queries, keys, group, dynamic=()):
    e = Export(dynamic)
    q = e.input(2, 2 * group, queries, 32, dtype=dtype)

    def repeated():
        own = e.input(2, 2, keys, 32, dtype=dtype).reshape(2, 2, 1, keys, 32)
        return own.expand(2, 2, group, keys, 32).reshape(2, 2 * group, keys, 32)

    return e.returning(exported(q, repeated(), repeated()))


def spelled(weigh, dtype=f32, dynamic=(), queries=19, keys=71):
    e = Export(dynamic)
    q, k, v = (e.input(2, tokens, 16, dtype=dtype) for tokens in (queries, keys, keys))
    return e.returning(weigh(e, q @ k.flipped(), v).to(dtype))


def dividing_last(e, s, v):
    powers = (s - s.max()).exp()
    return (powers @ v) / powers.sum()


def by_reciprocal(e, s, v):
    powers = ((s - s.max()) * 0.25).exp()
    return (powers * powers.sum().reciprocal()) @ v


def in_base_two(e, s, v):
    powers = (s * 1.5 - s.max() * 1.5).math("exp2", np.exp2)
    return (powers / powers.sum()) @ v


def capped_with_bias(e, s, v):
    capped = (s / 5.0).math("tanh", np.tanh) * 5.0
    return ((capped + e.input(19, 71)) * 0.5).softmax() @ v


def with_a_sink(e, s, v):
    sink = e.input(2, 1, 1)
    shift = s.max().binary(sink, "maximum", np.maximum)
    powers = (s - shift).exp()
    return (powers / (powers.sum() + (sink - shift).exp())) @ v


def rows_all_masked(softmax):
    def weigh(e, s, v):
        mask = np.where(e.rng.random((19, 71)) < 0.5, 0, -np.inf).astype(f32)
        mask[[0, 7]] = -np.inf
        mask[3, :-1] = -np.inf
        return softmax(s + e.given(mask)) @ v

    return weigh


def guarded_by_total(s):
    powers = (s - s.max()).exp()
    total = powers.sum()
    return total.compare("ogt", np.greater, 0.0).where(powers / total, 0.0)


def in_half_precision(e, s, v):
    return (s.to(f16) / 4.0).to(f32).softmax().to(f16) @ v


FUSED = {
    "split_heads": lambda: split_heads(f16),
    "split_heads_dynamic": lambda: split_heads(f32, dynamic=(3, 37, 43)),
    "grouped": lambda: grouped(f16, 21, 50, 3),
    "dividing_last": lambda: spelled(dividing_last),
    "reciprocal": lambda: spelled(by_reciprocal, dynamic=(71,)),
    "base_two": lambda: spelled(in_base_two),
    "cap_and_bias": lambda: spelled(capped_with_bias),
    "sink": lambda: spelled(with_a_sink),
    "empty_rows_are_nan": lambda: spelled(rows_all_masked(lambda s: s.softmax())),
    "empty_rows_are_zero": lambda: spelled(rows_all_masked(safe_softmax), dynamic=(19, 71)),
    "guard_on_the_total": lambda: spelled(rows_all_masked(guarded_by_total)),
    "half_precision": lambda: spelled(in_half_precision, f16),
}


@everywhere
@pytest.mark.parametrize("name", FUSED)
def test_spellings(name, target):
    FUSED[name]().check(target)


@pytest.mark.parametrize("name", FUSED)
def test_each_is_one_kernel(name):
    program = FUSED[name]()
    plan = program.plan(flags=["--schedule", "split=1"])
    assert plan.dispatches == 1
    assert plan.on_matrices == (program.inputs[0].element == "f16")
    assert "float64" not in plan.manifest["features"]


@everywhere
@pytest.mark.parametrize("queries, group, dynamic", [(1, 4, ()), (1, 1, (1103,)), (3, 2, (3,))])
def test_a_few_queries_split_the_keys(queries, group, dynamic, target):
    program = grouped(f16, queries, 1103, group, dynamic)
    program.check(target)
    if queries == 1:
        assert program.plan().dispatches == 2


@everywhere
def test_keys_that_are_too_few_to_split(target):
    spelled(dividing_last, queries=1, keys=5).check(target, ["--schedule", "split=8"])


def causal(before=None, offset=0, poison=None, dynamic=(), selects=False):
    e = Export(dynamic)
    q, k, v = (e.input(1, tokens, 16, dtype=f16) for tokens in (151, 151 + offset, 151 + offset))
    if poison:
        {"k": k, "v": v}[poison[0]].value[0, -2, 5] = poison[1]
    mask = band(e, 151, 151 + offset, before, offset)
    if selects:
        weights = mask.where(q @ k.flipped(), -np.inf).softmax()
        return e.returning((weights @ v.to(f32)).to(f16))
    return e.returning(exported(q, k, v, additive(mask)))


MASKS = {
    "causal": {},
    "dynamic": {"dynamic": (151,), "selects": True},
    "window": {"before": 20},
    "after_a_cache": {"offset": 130},
    "nan_in_a_masked_value": {"poison": ("v", np.nan)},
    "infinity_in_a_masked_key": {"poison": ("k", np.inf)},
    "nan_in_a_key_that_is_selected_away": {"poison": ("k", np.nan), "selects": True},
}


@everywhere
@pytest.mark.parametrize("name", MASKS)
def test_skipped_tiles_change_no_result(name, target):
    with np.errstate(all="ignore"):
        causal(**MASKS[name]).check(target, ["--schedule", "items=16"])


def test_a_causal_mask_ends_the_loop_over_the_keys():
    def loop_ends(program):
        flags = "--target", "mali", "--compile-to", "tile"
        text = harness.lanewise("compile", "-", *flags, stdin=program.source).stdout
        return [line.split(" to ")[1] for line in text.splitlines() if ":3 = scf.for" in line]

    assert loop_ends(spelled(dividing_last, queries=151, keys=151))[0].startswith("%c")
    assert not loop_ends(causal())[0].startswith("%c")


def returns_weights(e, s, v):
    weights = s.softmax()
    e.extra = weights
    return weights @ v


def squares_weights(e, s, v):
    weights = s.softmax()
    return (weights * weights) @ v


def adds_to_weights(e, s, v):
    return (s.softmax() + 0.5) @ v


def falls_with_the_score(e, s, v):
    powers = ((s.max() - s) * 0.1).exp()
    return (powers / powers.sum()) @ v


NEAR_MISSES = {
    returns_weights: "needed elsewhere",
    squares_weights: "not an exponential",
    adds_to_weights: "not an exponential",
    falls_with_the_score: "not an exponential",
}


@pytest.mark.parametrize("weigh", NEAR_MISSES)
def test_a_near_miss_is_right_and_explained(weigh):
    program = spelled(weigh)
    if hasattr(program, "extra"):
        program.returning(*program.results, program.extra)
    program.check("native")
    assert program.plan().dispatches > 1
    report = harness.lanewise("explain", "-", "--target", "nvidia", stdin=program.source).stdout
    assert NEAR_MISSES[weigh] in " ".join(report.split())


def test_a_reciprocal_of_zero_still_fails_the_call():
    def zero_total(e, s, v):
        powers = (s - (s.max() + 1000.0)).exp()
        return (powers * powers.sum().reciprocal()) @ v

    with np.errstate(all="ignore"):
        program = spelled(zero_total)
    assert "zero element" in harness.refusal(program.source, *(x.value for x in program.inputs))
