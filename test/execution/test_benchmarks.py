"""The benchmark's programs and its verdicts, at sizes too small to time."""

import sys

import harness
import numpy as np
import pytest

sys.path.append(str(harness.ROOT / "benchmarks"))

import report
import workloads
from exported import draws, sketch
from problem import check
from processes import Failure
from speed import Row, Timing


@pytest.mark.parametrize(
    "make",
    [
        lambda: workloads.matmul(5, 6, 7, "i8", dynamic=True),
        lambda: workloads.one_row(9, dynamic=True),
        lambda: workloads.epilogue(16),
        lambda: workloads.convolution("conv_2d_nchw_fchw", "nchw,fcyx->nfhw", h=5, c=2, f=3, y=3),
        lambda: workloads.layer_norm(3, 20),
        lambda: workloads.attention(2, 6, 4),
    ],
)
def test_a_program_gives_its_reference(make):
    problem = make()
    got = harness.run(problem.source, *problem.inputs).results[0]
    np.testing.assert_allclose(got, problem.answer, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("wrong", [[1, 2.01], [1, np.nan], [1, 2, 2]])
def test_a_wrong_answer_fails(wrong):
    with pytest.raises(Failure, match="wrong"):
        check(np.array(wrong), np.array([1.0, 2.0]))


def test_inputs_are_the_same_everywhere():
    assert draws.Draw("i8", (4,)).array(seed=0).tolist() == [2, 89, 107, 35]
    assert draws.Draw("bf16", (2,), mean=1).array(seed=1).tolist() == [2.25, 0.9296875]


@pytest.mark.parametrize("fault", ["tile", "swap", "scale", "nan"])
def test_a_sketch_takes_rounding_and_finds_a_fault(fault):
    answer = draws.Draw("f32", (1024, 1024)).array(seed=0)
    kept = sketch.Sketch(answer.shape, answer.nbytes, sketch.bucket_sums(answer), tolerance=0.01)
    result = answer.astype(np.float16)
    check(result, kept)
    if fault == "tile":
        result[-16:, -16:] = 0
    elif fault == "swap":
        result[[3, 900]] = result[[900, 3]]
    elif fault == "scale":
        result *= 1.02
    else:
        result[500, 7] = np.nan
    with pytest.raises(Failure, match="wrong answer"):
        check(result, kept)


def test_another_build_is_compared_where_both_ran():
    def row(name, **times):
        timings = {who: Timing(ms, 10 * ms**2, "") for who, ms in times.items()}
        return Row(name, "", False, 0, 1, timings)

    rows = [
        row("won", lanewise=1, other=8),
        row("lost", lanewise=2, other=1),
        row("new", lanewise=1),
    ]
    text = report.comparison(rows, "old")
    assert "takes 0.500 times as long, and compiling 0.250" in text and "slower: `lost`." in text


def test_a_loss_is_named_and_a_failure_is_in_no_mean():
    def row(name, failures, **times):
        timings = {who: Timing(ms, None, "") for who, ms in times.items()}
        return Row(name, "", False, 0, 1, timings, failures)

    rows = [
        row("won", {}, lanewise=1, iree=8),
        row("lost", {}, lanewise=2, iree=1),
        row("alone", {"iree": "crashed"}, lanewise=1),
    ]
    assert report.means(rows) == {"run": pytest.approx(2)}
    assert "loses `lost`" in report.summary(rows) and "iree: crashed" in report.summary(rows)
