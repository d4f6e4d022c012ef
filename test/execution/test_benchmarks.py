"""The benchmark's programs and its verdicts, at sizes too small to time."""

import sys

import harness
import numpy as np
import pytest

sys.path.append(str(harness.ROOT / "benchmarks"))

import contenders
import report
import workloads
from processes import Failure
from speed import Row, Timing


@pytest.mark.parametrize(
    "make",
    [
        lambda: workloads.matmul(5, 6, 7, "i8", dynamic=True),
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
        contenders.check(np.array(wrong), np.array([1.0, 2.0]))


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
