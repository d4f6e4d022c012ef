"""Scans, sorts and scatters, as ops of `tm_tensor`."""

from collections.abc import Callable, Sequence

from .arrays import Array, compute, operands, undefined
from .builder import current, listed
from .elements import I32, Element
from .indices import Size, Sizes, pick, product, same, scalar_of
from .scalars import Scalar
from .shapes import reshape

Combine = Callable[[Scalar, Scalar], Scalar]


def _op(
    head: str,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    arguments: Sequence[Element],
    body: Callable[..., Scalar],
) -> list[Array]:
    function = current()
    head = f"tm_tensor.{head}{operands('ins', inputs)}{operands('outs', outputs)} {{"
    scalars = [Scalar(function.fresh(), element) for element in arguments]
    with function.block() as block:
        function.terminate("tm_tensor.yield", [body(*scalars).typed()])
    names = function.values(
        len(outputs),
        head,
        f"^body({listed([f'{x}: {x.element}' for x in scalars])}):",
        *block.indented(),
        f"}} -> {listed([x.type for x in outputs])}",
    )
    return [Array(x.shape, x.element, name) for x, name in zip(outputs, names, strict=True)]


def scan(x: Array, dim: int, combine: Combine) -> Array:
    """The running totals. `combine` takes the total so far and an element."""
    if x.is_empty or x.shape[dim] == 1:
        return x
    last = undefined([*x.shape[:dim], *x.shape[dim + 1 :]], x.element)
    outputs = [undefined(x.shape, x.element), last]
    return _op(f"scan dimension({dim}) inclusive(true)", [x], outputs, [x.element] * 2, combine)[0]


def sort(x: Array, dim: int, descending: bool, positions: Array) -> list[Array]:
    """Both arrays in the order of `x`. It is stable, and NaN is the greatest float."""
    if x.is_empty or x.shape[dim] == 1:
        return [x, positions]
    elements = [x.element, x.element, positions.element, positions.element]
    return _op(
        f"sort dimension({dim})",
        [],
        [x, positions],
        elements,
        lambda a, b, *_: a >= b if descending else a <= b,
    )


def scatter(
    x: Array,
    dims: Sequence[int],
    entries: Sizes,
    place: Callable[[Sizes], Sizes],
    update: Callable[[Sizes, Sizes], Scalar],
    combine: Combine,
    unique: bool = False,
) -> Array:
    """Combines updates into `x`, in the row-major order of the `entries`.

    An entry has a `place` along `dims`, which must be in range, and an `update` for each position
    along the other dimensions. `combine` takes the old element and the update.
    """
    others = [size for dim, size in enumerate(x.shape) if dim not in dims]
    if x.is_empty or 0 in entries:
        return x

    def column(at: Sizes) -> Scalar:
        chosen, *rest = place(at[:-1])
        for number, coordinate in enumerate(rest, 1):
            chosen = pick(same(at[-1], number), coordinate, chosen)
        return scalar_of(chosen).to(I32)

    count, rank = product(entries), len(entries)
    indices = reshape(compute([*entries, len(dims)], column), [count, len(dims)])
    window: list[Size] = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    updates = compute([*entries, *others], lambda at: update(at[:rank], at[rank:]))
    head = (
        f"scatter {{dimension_map = array<i64: {listed(dims)}>}} "
        f"unique_indices({'true' if unique else 'false'})"
    )
    inputs = [reshape(updates, [count, *window]), indices]
    return _op(head, inputs, [x], [x.element] * 2, lambda new, old: combine(old, new))[0]
