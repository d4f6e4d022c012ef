"""The three standalone passes: stock MLIR runs their output, and numpy has the answers."""

import re

import harness
import pytest
import stock_mlir
import test_control
import test_rearrange
import test_reductions
import test_transfers
import test_views
from vector_programs import Case

OPT = [harness.BIN / "lanewise-opt"]
PLUGIN = ["mlir-opt-22", f"--load-pass-plugin={harness.ROOT / 'build/lib/LanewisePlugin.so'}"]
VECTOR_SHAPE = re.compile(r"vector<((?:\d+x)*)\w+>")
TRANSFER = re.compile(r"^.*vector\.transfer_(?:read|write) .*$", re.M)
SCALAR_VIEWS = [test_views.scalars, test_views.atomics]
VIEWS = [test_views.reads, test_views.writes, test_views.rows]
TRANSFERS = [*test_transfers.TRANSFERS, test_views.reads, test_views.writes]
MODULES = [test_rearrange, test_transfers, test_views, test_reductions, test_control]


def each(generators):
    return pytest.mark.parametrize("generator", generators, ids=lambda g: g.__name__)


def shapes_in(text):
    return [[int(n) for n in sizes.split("x")[:-1]] for sizes in VECTOR_SHAPE.findall(text)]


def signature(module):
    return re.search(r"func\.func @main.*", module)[0]


def transform(generator, pipeline, seed=0, tool=OPT):
    """Gives the pass's output, which must keep the signature and the answers."""
    case = Case.generate(generator, f"{pipeline} {seed}", rounds=4, for_stock=True)
    source = case.first.source
    module = stock_mlir.pipe(
        [*tool, f"--pass-pipeline=builtin.module({pipeline})"], source
    ).decode()
    assert signature(module) == signature(stock_mlir.pipe(["mlir-opt-22"], source).decode())
    case.check(stock_mlir.run(module, case.first, case.inputs))
    return module


@each(SCALAR_VIEWS)
@pytest.mark.parametrize("seed", range(2))
def test_scalar_accesses_leave_no_subview(generator, seed):
    assert "memref.subview" not in transform(generator, "lanewise-fold-views", seed)


@each(VIEWS)
@pytest.mark.parametrize("seed", range(3))
def test_folded_vector_accesses_keep_their_meaning(generator, seed):
    transform(generator, "lanewise-fold-views", seed)


@each(TRANSFERS)
@pytest.mark.parametrize(
    ("strategy", "rank"), [("auto", 1), ("loops", 1), ("unroll", 1), ("loops", 2), ("auto", 0)]
)
def test_lowered_transfers_are_contiguous(generator, strategy, rank):
    pipeline = f"lanewise-lower-transfers{{strategy={strategy} target-rank={rank}}}"
    module = transform(generator, pipeline)
    for transfer in TRANSFER.findall(module):
        assert all(len(shape) <= rank for shape in shapes_in(transfer)), transfer
        assert "permutation_map" not in transfer
        assert set(re.findall(r"(\?|\d+)\](?:, offset: \S+)?>>", transfer)) <= {"1"}, transfer
    assert strategy != "unroll" or "scf.for" not in module


def test_transfers_on_memrefs_of_vectors():
    module = transform(test_transfers.memref_of_vectors, "lanewise-lower-transfers")
    assert not any("xvector<" in transfer for transfer in TRANSFER.findall(module))


@each([generator for module in MODULES for generator in module.GENERATORS])
def test_legalized_vectors_are_native(generator):
    module = transform(generator, "lanewise-legalize-vectors")
    # A signature keeps its vectors.
    if generator is not test_control.call:
        assert all(shape in ([2], [3], [4]) for shape in shapes_in(module)), module
    assert not re.search(r"vector\.(shape_cast|contract|transfer)", module)


@pytest.mark.parametrize("name", ["fold-views", "lower-transfers", "legalize-vectors"])
def test_the_plugin_gives_what_the_tool_gives(name):
    outputs = [transform(test_views.reads, f"lanewise-{name}", tool=t) for t in (OPT, PLUGIN)]
    assert outputs[0] == outputs[1]
