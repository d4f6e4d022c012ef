"""The benchmark's programs and its verdicts, at sizes too small to time."""

import json
import sys
from dataclasses import replace
from functools import partial

import harness
import numpy as np
import pytest

sys.path.append(str(harness.ROOT / "benchmarks"))

import main
import report
import workloads
from contenders import Lanewise
from exported import draws, sketch, store
from gpu import aims, ceilings, results
from problem import Problem, check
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
        lambda: workloads.scan(100),
        lambda: workloads.sort(100),
        lambda: workloads.top_k(100, 5),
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


@pytest.fixture
def lavapipe(monkeypatch):
    for name, value in harness.LANES8.environment().items():
        monkeypatch.setenv(name, value)


def attend(q, k, v, causal):
    scores = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]))
    weights = np.tril(scores) if causal else scores
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    "name, element, shapes, function, lacking",
    [
        ("product_f16", "f16", [(64, 48), (48, 96)], np.matmul, ""),
        ("product_f32", "f32", [(128, 48), (48, 192)], np.matmul, ""),
        ("attention", "f16", [(2, 64, 16)] * 3, partial(attend, causal=False), ""),
        (
            "attention_causal",
            "f16",
            [(2, 64, 16)] * 3,
            partial(attend, causal=True),
            "cooperative_matrix2",
        ),
        ("linear_1_row", "f16", [(1, 104), (24, 104), (24,)], lambda x, w, b: x @ w.T + b, ""),
    ],
)
def test_a_hand_written_kernel_is_right(
    name, element, shapes, function, lacking, lavapipe, tmp_path
):
    inputs = draws.arrays([draws.Draw(element, shape) for shape in shapes])
    problem = Problem("", inputs, function(*map(np.float64, inputs)), "")
    device = Lanewise(harness.BIN / "lanewise", "").profile
    device["features"] = [each for each in device["features"] if each != lacking]
    *_, smallest = ceilings.tiles_that_fit(name, device, problem).values()
    folder = smallest.folder(problem, tmp_path)
    kernel = folder / "kernel.spv"
    harness.tool("spirv-val", "--target-env", harness.vulkan_version_of(kernel), kernel)
    got = harness.run(folder, *inputs, device=harness.LANES8).results[0]
    np.testing.assert_allclose(got, problem.answer, rtol=2e-3, atol=2e-3)


def test_one_command_gives_the_table_and_outlives_a_wrong_answer(lavapipe, monkeypatch, tmp_path):
    # In place of the exports, which need PyTorch.
    right = workloads.softmax(4, 32)
    problems = {"small_softmax_f32": right, "small_sum_all": replace(right, answer=-right.answer)}
    monkeypatch.setattr(store, "problem", problems.__getitem__)
    monkeypatch.setattr(store, "export_missing", list)
    flags = ["--gpu", "--no-pytorch", "--no-iree", f"--output-dir={tmp_path}"]
    monkeypatch.setattr(sys, "argv", ["run", "sum_all", "softmax_f32", *flags])
    with pytest.raises(SystemExit, match="1"):
        main.main()
    saved, page = json.loads((tmp_path / "gpu.json").read_text()), (tmp_path / "gpu.md").read_text()
    assert saved["ceilings"]["copy"]["ms"] > 0 and saved["rows"]["softmax_f32"]["ms"] > 0
    assert "1 of 2 workloads are right" in page and "`sum_all` fails in Lanewise: wrong" in page
    assert "say nothing about a GPU" in page and "does not apply" in page


def test_an_aim_is_met_only_by_all_of_its_workloads():
    def verdict(**times):
        run = results.Results("", on_gpu=True, pytorch_on_gpu=True)
        run.ceilings["attention"] = results.Ceiling("attention", work=1, ms=1)
        for name, ms in times.items():
            run.rows[name] = results.Row(name, work=1, ms=ms, ceiling="attention")
        return next(aims.verdicts(run))[2:]

    both = {"attention": 1, "attention_written": 1.1}
    assert verdict(**both, attention_causal=1) == ["91%", "met"]
    assert verdict(**both, attention_causal=2) == ["50%", "missed by `attention_causal`"]
    assert verdict(**both, attention_causal=None) == ["91%", "open: 2 of 3 have a figure"]
