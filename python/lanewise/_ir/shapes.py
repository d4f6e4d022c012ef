"""Ops that only move elements."""

import operator
from collections.abc import Iterator, Sequence

from .arrays import Array, full, mixed, tensor_type, undefined
from .builder import current, listed
from .control import only_if
from .indices import Size, Sizes, agree, all_of, less, product, replaced, require, shapes_agree
from .scalars import Operand, Scalar, convert


def permute(x: Array, order: Sequence[int]) -> Array:
    order = list(order)
    if order == sorted(order):
        return x
    shape = [x.shape[dim] for dim in order]
    return x.moved(shape, lambda at: [at[order.index(dim)] for dim in range(x.rank)])


def move_axis(x: Array, source: int, destination: int) -> Array:
    order = [dim for dim in range(x.rank) if dim != source % x.rank]
    order.insert(destination % x.rank, source % x.rank)
    return permute(x, order)


def broadcast(x: Array, shape: Sizes) -> Array:
    if tuple(shape) == x.shape:
        return x

    def origin(at: Sizes) -> Sizes:
        own = at[len(at) - x.rank :]
        return [0 if size == 1 else each for each, size in zip(own, x.shape, strict=True)]

    return x.moved(shape, origin)


def narrow(x: Array, dim: int, first: Size, count: Size, step: Size = 1) -> Array:
    if (first, count, step) == (0, x.shape[dim], 1):
        return x
    shape = replaced(x.shape, dim, count)
    return x.moved(shape, lambda at: replaced(at, dim, first + at[dim] * step))


def head(x: Array, shape: Sizes) -> Array:
    """The start of each dimension, as a slice. A sort that is only read so selects instead."""
    zeros, ones = mixed([0] * x.rank), mixed([1] * x.rank)
    kind = tensor_type(shape, x.element)
    text = f"tensor.extract_slice {x}{zeros} {mixed(shape)} {ones} : {x.type} to {kind}"
    return Array(shape, x.element, current().pure(text))


def overwrite(x: Array, part: Array, dim: int, first: Size, step: Size = 1) -> Array:
    """`x` with `part` for a slice of it, in place where nothing else reads `x`."""
    if part.is_empty:
        return x
    offsets, strides = replaced([0] * x.rank, dim, first), replaced([1] * x.rank, dim, step)
    where = f"{mixed(offsets)} {mixed(part.shape)} {mixed(strides)}"
    text = f"tensor.insert_slice {part} into {x}{where} : {part.type} into {x.type}"
    return Array(x.shape, x.element, current().pure(text))


def concatenate(parts: Sequence[Array], dim: int) -> Array:
    kept = [part for part in parts if part.shape[dim] != 0] or parts[:1]
    if len(kept) == 1:
        return kept[0]
    length = sum((part.shape[dim] for part in kept[1:]), kept[0].shape[dim])
    whole = undefined(replaced(kept[0].shape, dim, length), kept[0].element)
    first: Size = 0
    for part in kept:
        whole = overwrite(whole, part, dim, first)
        first += part.shape[dim]
    return whole


def pad(x: Array, before: Sizes, shape: Sizes, value: Operand) -> Array:
    """`x` from the place `before` in an array of `shape`. What sticks out is cropped."""
    if x.is_empty:
        return full(shape, value, x.element)

    def may_exceed(amount: Size) -> bool:
        return not isinstance(amount, int) or amount > 0

    def read(at: Sizes) -> Scalar:
        place = [each - low for each, low in zip(at, before, strict=True)]
        tests = []
        for each, low, size, whole in zip(place, before, x.shape, shape, strict=True):
            tests += [less(-1, each)] if may_exceed(low) else []
            tests += [less(each, size)] if may_exceed(whole - low - size) else []
        return only_if(all_of(tests), lambda: x.at(place), convert(value, x.element))

    return Array(shape, x.element, read)


def _groups(old: Sizes, new: Sizes) -> Iterator[tuple[range, range]]:
    """Runs of the two shapes that hold equally many elements, as short as their sizes show."""
    i = j = 0
    for end in range(1, len(old)):
        count = product(old[:end])
        match = next((k for k in range(j + 1, len(new)) if agree(product(new[:k]), count)), None)
        if match:
            yield range(i, end), range(j, match)
            i, j = end, match
    yield range(i, len(old)), range(j, len(new))


def _with_units(x: Array, shape: Sizes) -> Array:
    """For a shape that differs from that of `x` in dimensions of 1 alone."""
    if shapes_agree(shape, x.shape):
        return x

    def origin(at: Sizes) -> Sizes:
        others = (each for each, size in zip(at, shape, strict=True) if size != 1)
        return [0 if size == 1 else next(others) for size in x.shape]

    return x.moved(shape, origin)


def _regrouped(x: Array, new: Sizes) -> Array:
    """Merges dimensions and then splits them, which is free for a tensor and fuses well."""
    groups = list(_groups(x.shape, new))
    merged = [product(x.shape[dim] for dim in old) for old, _ in groups]
    name, kind = x.typed()

    def cast(shape: Sizes) -> None:
        nonlocal name, kind
        if (wanted := tensor_type(shape, x.element)) != kind:
            name, kind = current().pure(f"tensor.cast {name} : {kind} to {wanted}"), wanted

    if len(merged) < x.rank:
        to = tensor_type(merged, x.element)
        how = listed([list(old) for old, _ in groups])
        name, kind = current().pure(f"tensor.collapse_shape {name} [{how}] : {kind} into {to}"), to
    cast([product(new[dim] for dim in parts) for _, parts in groups])
    if len(merged) < len(new):
        how, to = listed([list(parts) for _, parts in groups]), tensor_type(new, x.element)
        text = f"tensor.expand_shape {name} [{how}] output_shape {mixed(new)} : {kind} into {to}"
        name = current().pure(text)
    return Array(new, x.element, name)


def reshape(x: Array, shape: Sizes) -> Array:
    if tuple(shape) == x.shape:
        return x
    if x.is_empty or 0 in shape or x.uniform is not None:
        return full(shape, 0 if x.uniform is None else x.uniform, x.element)
    require(operator.eq, product(x.shape), product(shape))
    source = x.reshaped_from
    old, new = ([size for size in sizes if size != 1] for sizes in (source.shape, shape))
    if not old or not new:
        result = source.moved(shape, lambda _: [0] * source.rank)
    elif len(old) == len(new) == 1 or shapes_agree(old, new):
        result = _with_units(source, shape)
    else:
        # A tensor's dimensions of 1 merge for nothing, and leaving them out would copy it.
        whole = source if source.is_tensor else _with_units(source, old)
        result = _with_units(_regrouped(whole, new), shape)
    if result is not source:
        result.reshaped_from = source
    return result


def flatten(x: Array) -> Array:
    return reshape(x, [product(x.shape)])
