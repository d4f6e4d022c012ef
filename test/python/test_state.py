"""Functions that share state, donated arguments, and failures that arrive with the results."""

import json
from pathlib import Path

import lanewise
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sources import ACCUMULATE, CHECKED, DOUBLE, STATE, identity

X = np.arange(8, dtype=np.float32)
ROW = np.ones(4, np.float32)

COUNTERS = """
memref.global "private" @calls : memref<i32> = dense<5>
ml_program.global private mutable @sum(10 : i32) : i32
ml_program.global private mutable @last : tensor<i32>
func.func @main(%step: tensor<i32>) -> (i32, i32, tensor<i32>) {
  %one = arith.constant 1 : i32
  %calls = memref.get_global @calls : memref<i32>
  %before = memref.load %calls[] : memref<i32>
  %after = arith.addi %before, %one : i32
  memref.store %after, %calls[] : memref<i32>
  %add = tensor.extract %step[] : tensor<i32>
  %positive = arith.cmpi sge, %add, %one : i32
  cf.assert %positive, "no step"
  %old = ml_program.global_load @sum : i32
  %new = arith.addi %old, %add : i32
  ml_program.global_store @sum = %new : i32
  %last = ml_program.global_load @last : tensor<i32>
  ml_program.global_store @last = %step : tensor<i32>
  return %after, %new, %last : i32, i32, tensor<i32>
}"""

SET_ROW = """
func.func @main(%all: tensor<?x4xf32>, %row: tensor<4xf32>, %at: index) -> tensor<?x4xf32> {
  %new = tensor.insert_slice %row into %all[%at, 0] [1, 4] [1, 1]
    : tensor<4xf32> into tensor<?x4xf32>
  return %new : tensor<?x4xf32>
}"""


@pytest.mark.parametrize("saved", [False, True])
def test_functions_share_state(tmp_path, saved):
    model = lanewise.compile(STATE, entry=["put", "total"])
    if saved:
        model["put"](ROW, 0)
        model.save(tmp_path)
        model = lanewise.load(tmp_path)
    assert model.functions == ["put", "total"]
    assert_array_equal(model["put"](ROW, 3), 0 * ROW)
    assert_array_equal(model(2 * ROW, 3), [1, 2, 2, 3])
    model["put"](ROW, 7, on_device=True)
    assert model["total"]() == 16 + 8
    model.reset()
    assert model["total"]() == 0
    with pytest.raises(lanewise.Error, match="holds @put, @total, not @get"):
        model["get"]


def test_each_kind_of_global_lasts_and_each_program_has_its_own():
    first, second = lanewise.compile(COUNTERS), lanewise.compile(COUNTERS)
    assert [first(3), first(4), second(1)] == [(6, 13, 0), (7, 17, 3), (6, 11, 0)]
    first.reset()
    assert first(2) == (6, 12, 0)


def test_weights_from_arrays_now_or_when_loading(tmp_path):
    source = STATE.replace("(dense<[1.0, 2.0, 2.0, 3.0]> : tensor<4xf32>)", "(#ml_program.extern)")
    source = source.replace("extern)", "extern : tensor<4xf32>)")
    weights = {"scale": X[::2], "unused": X}
    lanewise.compile(source, entry=["put", "total"], external_weights=True).save(tmp_path)
    with pytest.raises(lanewise.Error, match="'scale' has no value"):
        lanewise.load(tmp_path)
    for model in (
        lanewise.load(tmp_path, weights=weights),
        lanewise.compile(source, entry=["put", "total"], weights=weights),
    ):
        model(ROW, 0)
        assert model["total"]() == 12


def test_a_donated_array_passes_to_the_result():
    set_row = lanewise.compile(SET_ROW, donate=0)
    host = np.zeros((5, 4), np.float32)
    first = cache = set_row(host, ROW, 0, on_device=True)
    other = set_row(host, 9 * ROW, 1, on_device=True)
    for at in range(1, 4):
        cache = set_row(cache, (at + 1) * ROW, at, on_device=True)
    assert_array_equal(set_row(host, ROW, 4)[:, 0], [0, 0, 0, 0, 1])
    assert_array_equal(cache.numpy()[:, 0], [1, 2, 3, 4, 0])
    assert_array_equal(other.numpy()[:, 0], [0, 9, 0, 0, 0])
    assert not host.any()
    for use in (first.numpy, lambda: set_row(first, ROW, 0)):
        with pytest.raises(lanewise.Error, match="was donated"):
            use()


def test_a_donated_array_may_not_be_given_twice():
    add = DOUBLE.replace("%x: tensor<8xf32>", "%x: tensor<8xf32>, %z: tensor<8xf32>")
    x = lanewise.to_device(X)
    with pytest.raises(lanewise.Error, match="overlap"):
        lanewise.compile(add, donate="main:0")(x, x)
    assert_array_equal(x, X)


def test_a_donated_argument_that_is_returned_twice():
    kind = "tensor<8xf32>"
    source = f"func.func @main(%x: {kind}) -> ({kind}, {kind}) {{ return %x, %x : {kind}, {kind} }}"
    a, b = lanewise.compile(source, donate=0)(lanewise.to_device(X), on_device=True)
    assert_array_equal(lanewise.compile(DOUBLE, donate=[0])(a), 2 * X)
    assert_array_equal(b, X)


def test_a_failure_reaches_what_depends_on_the_call_and_nothing_else():
    checked, double = lanewise.compile(CHECKED), lanewise.compile(DOUBLE)
    bad = checked(X - 1, on_device=True)
    worse = double(bad, on_device=True)
    good = checked(X, on_device=True)
    assert_array_equal(good, 2 * X)
    for use in (worse.numpy, bad.numpy, bad.numpy, lambda: double(bad), lambda: checked(X - 1)):
        with pytest.raises(lanewise.Error, match=r"<string>:7:3: negative"):
            use()
    lanewise.synchronize()
    assert_array_equal(double(checked(X, on_device=True)), 4 * X)


def test_a_failure_whose_results_are_dropped():
    counters = lanewise.compile(COUNTERS)
    counters(0, on_device=True)
    with pytest.raises(lanewise.Error, match="no step"):
        counters(1)
    assert counters(1)[0] == 8
    lanewise.compile(CHECKED)(X - 1, on_device=True)
    with pytest.raises(lanewise.Error, match="negative"):
        lanewise.synchronize()
    lanewise.synchronize()


def test_an_array_outlives_its_program_and_a_call_its_arguments():
    accumulate = lanewise.compile(ACCUMULATE)
    total = lanewise.to_device(np.zeros((300, 300), np.float32))
    for i in range(20):
        accumulate(lanewise.to_device(np.full((300, 300), i, np.float32)), total)
    del accumulate
    assert (lanewise.compile(identity("tensor<?x?xf32>"))(total) == 190).all()


def test_a_stored_folder_of_format_2():
    folder = Path(__file__).parents[1] / "fixtures" / "manifest2" / "compiled"
    model = lanewise.load(folder, weights={"scale": np.int32([2, 3])})
    assert model["add"]([1, 10]).tolist() == [2, 30]
    assert model["total"]().tolist() == [102, 230]


def test_a_cache_is_updated_in_place(tmp_path):
    """A donated argument is its own result, and neither it nor a global is copied."""
    put = STATE.replace("extract_slice %old", "extract_slice %new")
    for source, options in [(SET_ROW, {"donate": 0}), (put, {"entry": "put"})]:
        lanewise.compile(source, **options).save(tmp_path)
        manifest = json.loads((tmp_path / "manifest.json").read_text())
        sizes = [step["bytes"] for step in manifest["plan"] if step["step"] == "allocate"]
        assert all(isinstance(size, int) and size <= ROW.nbytes for size in sizes)
