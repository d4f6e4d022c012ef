"""One step of an LSTM or a GRU after its two products, as PyTorch runs it on accelerators.

A step leaves a workspace for its gradient, whose contents are the back end's own choice.
"""

from collections.abc import Callable, Sequence

from ..._ir.arrays import Array, compute, reduce_axes
from ..._ir.indices import Size, Sizes, same
from ..._ir.scalars import Scalar, call, constant, where
from .layers import sigmoid
from .table import Specs, primitive


def _part(x: Array | None, bias: Array | None, number: int, at: Sizes, width: Size) -> Scalar:
    """Of the gates that lie side by side in a row."""
    assert x
    column = number * width + at[1]
    value = x.at([at[0], column]).to(x.element.wide)
    return value + bias.at([column]).to(value.element) if bias else value


def _side_by_side(shape: Sizes, count: int, parts: Callable[[Sizes], Sequence[Scalar]]) -> Array:
    """Rows, parts and columns. Each element computes all parts, which are cheap, and keeps one."""

    def element(at: Sizes) -> Scalar:
        chosen, *others = parts([at[0], at[2]])
        for number, each in enumerate(others, 1):
            chosen = where(same(at[1], number), each, chosen)
        return chosen

    return compute([shape[0], count, shape[1]], element)


@primitive("_thnn_fused_lstm_cell")
def lstm(
    outs: Specs, given: Array, hidden: Array, old: Array, bias: Array | None, other: Array | None
) -> list[Array]:
    shape, width = old.shape, old.shape[1]

    def gate(at: Sizes) -> Scalar:
        place = [at[0], at[1] * width + at[2]]
        total = _part(given, bias, 0, place, 0) + _part(hidden, other, 0, place, 0)
        return where(same(at[1], 2), call("tanh", total), sigmoid(total))

    gates = compute([shape[0], 4, width], gate)

    def cell(at: Sizes) -> Scalar:
        admits, keeps, new = (gates.at([at[0], k, at[1]]) for k in range(3))
        return keeps * old.at(at).to(keeps.element) + admits * new

    cells = compute(shape, cell)
    shown = compute(shape, lambda at: gates.at([at[0], 3, at[1]]) * call("tanh", cells.at(at)))
    return [shown, cells, gates]


@primitive("_thnn_fused_lstm_cell_backward_impl")
def lstm_backward(
    outs: Specs,
    of_shown: Array | None,
    of_cell: Array | None,
    old: Array,
    cell: Array,
    gates: Array,
    has_bias: bool,
) -> list[Array]:
    shape, wide = old.shape, old.element.wide

    def slopes(at: Sizes) -> list[Scalar]:
        admits, keeps, new, shows = (_part(gates, None, k, at, shape[1]) for k in range(4))
        seen, later = (x.at(at).to(wide) if x else constant(0, wide) for x in (of_shown, of_cell))
        squashed = call("tanh", cell.at(at).to(wide))
        total = seen * shows * (1 - squashed * squashed) + later
        return [
            total * new * (1 - admits) * admits,
            total * old.at(at).to(wide) * (1 - keeps) * keeps,
            total * admits * (1 - new * new),
            seen * squashed * (1 - shows) * shows,
            total * keeps,
        ]

    of_gates = _side_by_side(shape, 4, lambda at: slopes(at)[:4])
    return [of_gates, compute(shape, lambda at: slopes(at)[4]), reduce_axes("add", [0], of_gates)]


@primitive("_thnn_fused_gru_cell")
def gru(
    outs: Specs, given: Array, hidden: Array, old: Array, bias: Array | None, other: Array | None
) -> list[Array]:
    def parts(at: Sizes) -> list[Scalar]:
        of_input, of_state = (
            [_part(x, added, k, at, old.shape[1]) for k in range(3)]
            for x, added in ((given, bias), (hidden, other))
        )
        resets, keeps = (sigmoid(of_input[k] + of_state[k]) for k in range(2))
        new = call("tanh", of_input[2] + resets * of_state[2])
        return [resets, keeps, new, old.at(at).to(new.element), of_state[2]]

    def state(at: Sizes) -> Scalar:
        _, keeps, new, before, _ = parts(at)
        return new + keeps * (before - new)

    return [compute(old.shape, state), _side_by_side(old.shape, 5, parts)]


@primitive("_thnn_fused_gru_cell_backward")
def gru_backward(outs: Specs, gradient: Array, saved: Array, has_bias: bool) -> list[Array]:
    shape = gradient.shape

    def slopes(at: Sizes, of_state: bool) -> list[Scalar]:
        resets, keeps, new, old, gated = (_part(saved, None, k, at, shape[1]) for k in range(5))
        total = gradient.at(at).to(new.element)
        of_new = total * (1 - keeps) * (1 - new * new)
        return [
            of_new * gated * (1 - resets) * resets,
            total * (old - new) * (1 - keeps) * keeps,
            of_new * resets if of_state else of_new,
        ]

    both = [_side_by_side(shape, 3, lambda at: slopes(at, False))]
    both += [_side_by_side(shape, 3, lambda at: slopes(at, True))]
    of_old = compute(
        shape, lambda at: _part(saved, None, 1, at, shape[1]) * gradient.widened().at(at)
    )
    return [*both, of_old, *(reduce_axes("add", [0], each) for each in both)]
