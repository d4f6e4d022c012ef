"""The runtime, on plans written by hand."""

import json
import os
import subprocess

import harness
import numpy as np
import pytest
from handmade import SIZE, add, allocate, copy, step, write_folder

X = np.arange(5, dtype=np.int32)
CHAIN = [allocate(1), add(0, 1, 10), add(1, 0, -3)]


@pytest.fixture(params=[[], ["--no-unified-memory"]], ids=["unified", "staged"])
def memory(request):
    return request.param


def repeat(count, body):
    more = step("set", variable="i", value=["add", "i", 1])
    loop = step("loop", before=[], condition=["lt", "i", count], body=[*body, more])
    return [step("set", variable="i", value=0), loop]


def bench(folder, value="5xi32=0", *flags):
    done = harness.lanewise("bench", folder, "--input", value, "--json", "--runs", 3, *flags)
    return json.loads(done.stdout)


def failure(folder, value="5xi32=0", device=harness.DEFAULT):
    return harness.lanewise("run", folder, "--input", value, status=1, device=device).stderr


def test_chain(tmp_path, device, memory):
    result = {"kind": "tensor", "element": "i32", "shape": [["sub", SIZE, 1]], "buffer": 1}
    folder = write_folder(tmp_path, CHAIN, results=[result])
    out = harness.run(folder, X, device=device, flags=memory)
    np.testing.assert_array_equal(out.results[0], X[:-1] + 10)
    np.testing.assert_array_equal(out.args[0], X + 7)


def test_the_layer_reports_a_missing_barrier(tmp_path):
    folder = write_folder(tmp_path, CHAIN, kernel={"bindings": ["read", "read"]})
    with pytest.raises(AssertionError, match=r"AFTER.WRITE"):
        harness.run(folder, X)


def test_empty_arrays(tmp_path, memory):
    out = harness.run(write_folder(tmp_path, [*CHAIN, copy(1, 0)]), X[:0], flags=memory)
    assert out.args[0].shape == (0,)


def test_constants_copies_and_writes(tmp_path, memory):
    plan = [copy(4, 0, words=2, to_offset=4), step("write", buffer=0, offset=16, value=-2)]
    out = harness.run(write_folder(tmp_path, plan), X, flags=memory)
    assert out.args[0].tolist() == [0, 7, 9, 3, -2]


def test_loop_on_data(tmp_path, memory):
    read = step("read", variable="last", buffer=0, offset=16, bytes=4)
    folder = write_folder(
        tmp_path, [step("loop", before=[read], condition=["lt", "last", 24], body=CHAIN)]
    )
    np.testing.assert_array_equal(harness.run(folder, X, flags=memory).args[0], X + 21)
    timed = bench(folder, "5xi32=4", *memory)
    # Through staging buffers, the first read is a submission of its own.
    assert (timed["submits"], timed["kernels"][0]["dispatches"]) == (4 if memory else 3, 6)


@pytest.mark.parametrize(("first", "want"), [(0xFF, 7), (0x7F, 0x7F)])
def test_condition_on_a_signed_byte(tmp_path, first, want):
    branches = {"then": [copy(4, 0, words=1)], "else": []}
    plan = [
        step("read", variable="byte", buffer=0, offset=0, bytes=1),
        step("if", condition=["lt", "byte", 0], **branches),
    ]
    assert harness.run(write_folder(tmp_path, plan), f"1xi32={first}").args[0].tolist() == [want]


def test_barriers_only_where_dispatches_conflict(tmp_path):
    plan = [*map(allocate, (1, 2, 3)), add(0, 1, 1), add(0, 2, 2), add(0, 3, 3), add(2, 0, 4)]
    timed = bench(write_folder(tmp_path, plan))
    assert (timed["submits"], timed["barriers"], timed["runs"]) == (1, 1, 3)
    assert timed["median_ms"] >= timed["min_ms"] > 0
    (kernel,) = timed["kernels"]
    assert (kernel["name"], kernel["dispatches"]) == ("add", 4)
    assert kernel["device_ms"] > 0


def test_a_loop_is_one_submit_and_reuses_its_temporary(tmp_path):
    timed = bench(write_folder(tmp_path, repeat(600, CHAIN)))
    assert (timed["submits"], timed["allocations"]) == (1, 2)
    assert timed["kernels"][0]["dispatches"] == 1200


def test_a_temporary_that_grows_in_a_loop(tmp_path, memory):
    body = [allocate(1, "i"), add(0, 1, 1, words="i"), copy(1, 0, words="i")]
    folder = write_folder(tmp_path, repeat(100, body))
    out = harness.run(folder, "100xi32=0", flags=memory)
    np.testing.assert_array_equal(out.args[0], np.arange(99, -1, -1))
    assert bench(folder, "100xi32=0", *memory)["allocations"] < 10


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ([step("assert", condition=["eq", SIZE, 4], message="four, please")], "four, please"),
        ([step("assert", condition=0, message="{1} {0} {2}", values=[SIZE, -1])], "-1 5 {2}"),
        ([add(0, 1, 0)], "buffer 1 before it is allocated"),
        ([allocate(1, 1 << 29)], "in one buffer; split it"),
        ([allocate(1, -1)], "negative size"),
        ([allocate(1), add(0, 1, 0, words=1 << 20)], "1048576 workgroups along one axis"),
        ([copy(4, 0, words=1, to_offset=32)], "out of range"),
        ([copy(0, 0, words=2, to_offset=4)], "overlapping"),
        ([step("read", variable="x", buffer=0, offset=-4, bytes=4)], "out of range"),
        ([step("write", buffer=0, offset=2, value=0)], "no multiple of 4"),
    ],
)
def test_faults_in_a_plan(tmp_path, plan, message):
    assert message in failure(write_folder(tmp_path, plan))


def test_a_long_call_is_cut_into_submissions(tmp_path, memory):
    folder = write_folder(tmp_path, repeat(5, CHAIN), kernel={"instructions": 1 << 32})
    assert bench(folder, "5xi32=0", *memory)["submits"] == 4
    np.testing.assert_array_equal(harness.run(folder, X, flags=memory).args[0], X + 35)


def test_a_barrier_outlasts_an_empty_dispatch_and_a_branch_not_taken(tmp_path):
    skipped = step("if", condition=0, then=[add(1, 0, 0)], **{"else": []})
    plan = [allocate(1), allocate(2), add(0, 1, 1), add(1, 2, 0, words=0), add(1, 0, 2)]
    plan += [add(0, 1, 3), skipped, add(1, 2, 4), copy(2, 0)]
    np.testing.assert_array_equal(harness.run(write_folder(tmp_path, plan), X).args[0], X + 10)


def test_a_scalar_reaches_push_constants_grids_and_writes(tmp_path, device, memory):
    arguments = [
        {"kind": "memref", "element": "i32", "shape": [-1], "buffer": 0},
        {"kind": "scalar", "element": "i32", "shape": []},
    ]
    plan = [step("set", variable="n", value=["add", "arg1", 1]), allocate(1), add(0, 1, "n")]
    plan += [add(1, 0, 100, words="n"), step("write", buffer=0, offset=16, value="arg1")]
    folder = write_folder(tmp_path, plan, arguments=arguments)
    out = harness.run(folder, X, "2", device=device, flags=memory)
    assert out.args[0].tolist() == [103, 104, 105, 3, 2]


def test_checks_at_the_end_share_the_submission(tmp_path, memory):
    checks = [
        step("read", variable="last", buffer=0, offset=16, bytes=4),
        step("assert", condition=["eq", "last", 7], message="got {0}", values=["last"]),
    ]
    folder = write_folder(tmp_path, [*CHAIN, *checks])
    assert bench(folder, "5xi32=0", *memory)["submits"] == 1
    assert "got 8" in failure(folder, "5xi32=1")


def test_names_all_that_the_device_lacks(tmp_path):
    shape = {"m": 16, "n": 16, "k": 16, "input": "f16", "accumulator": "f32"}
    kernel = {"subgroup_size": 32, "workgroup_bytes": 1 << 20}
    message = failure(write_folder(tmp_path, [], kernel=kernel, matrices=[shape]))
    for need in ("subgroups of 32", "1048576 bytes of workgroup memory", "16x16x16 f16 into f32"):
        assert need in message


def test_debians_lavapipe_runs_no_unguarded_loops(tmp_path):
    folder = write_folder(tmp_path, [], safe_under_loop_limit=False)
    assert "65,535 iterations" in failure(folder, device=harness.DEBIAN)


def test_a_first_call_on_a_terminal(tmp_path, device):
    """There each kernel is first dispatched with no workgroups, to show the driver's progress."""
    terminal, stderr = os.openpty()
    command = [harness.BIN / "lanewise", "run", write_folder(tmp_path, CHAIN), "--input", "2xi32=1"]
    printed = subprocess.check_output(command, env=harness.environment(device), stderr=stderr)
    os.close(terminal)
    os.close(stderr)
    assert printed == b"arg0: 2xi32=8 8\n"
