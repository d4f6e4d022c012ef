"""What the program for one call of an op depends on: its form, which leaves out the numbers.

Sizes but 0 and 1, strides, offsets and scalars become the program's arguments. So a new size has a
known form, and compiles nothing.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor


@dataclass(eq=False)
class Leaf:
    """An argument that may change while a launch stays: a tensor, a float, or a number's bytes."""

    place: int
    value: Any


@dataclass
class Whole:
    """An integer argument that is a size or a value, and no setting like a dimension's number."""

    value: int


@dataclass
class Target:
    """Where a result goes."""

    like: Tensor
    """What the op gives."""
    into: Leaf | None = None
    """None for a new tensor."""


@dataclass
class Work:
    name: str
    """The op, for messages and profiles."""
    lowering: Callable[[Any, Any, Any], Any]
    """From a spec for each target, the arguments and the options, to an array for each."""
    arguments: Sequence[Any]
    options: dict[str, Any]
    targets: Sequence[Target | None]
    is_pointwise: bool = False
    needs_floats: bool = False
    """Whether other floats need another launch. They do for any op that is not pointwise."""
    reduces_all: bool = False
    """Whether it combines all elements of one tensor, in any order."""
    draws: Sequence[Leaf] = ()
    """The key of a random op."""
    returned: Sequence[int] | None = None
    """Which targets the call gives. By default, all."""


class Variable(NamedTuple):
    place: int
    """Among the call's numbers."""
    kind: str
    """The type in which it is passed."""


Dim = int | Variable


class TensorForm(NamedTuple):
    leaf: int
    dtype: torch.dtype
    shape: tuple[Dim, ...]
    strides: tuple[Dim, ...] | None
    """None if it is dense from its storage's start in the `order`, and 1 along the others."""
    order: tuple[int, ...]
    has_offset: bool = False
    is_written: bool = False


class NumberForm(NamedTuple):
    """A scalar that each call reads from a leaf."""

    leaf: int
    dtype: torch.dtype
    place: int | None = None
    """Of a float, among the call's numbers."""
    is_tensor: bool = False


class ResultForm(NamedTuple):
    dtype: torch.dtype
    shape: tuple[Dim, ...]
    order: tuple[int, ...]
    into: TensorForm | None


class Form(NamedTuple):
    name: str
    lowering: Callable[[Any, Any, Any], Any]
    arguments: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]
    results: tuple[ResultForm | None, ...]
    draws: tuple[NumberForm, ...]
    needs_f64: bool


class Setting(NamedTuple):
    """Python takes 1, 1.0 and True for one key."""

    kind: type
    value: Any


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The dimensions that take up memory, from the outermost."""
    moving = (dim for dim, size in enumerate(shape) if size != 1 and strides[dim])
    return tuple(sorted(moving, key=lambda dim: -strides[dim]))


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """But for the dimensions along which it repeats."""
    step = 1
    for dim in reversed(memory_order(shape, strides)):
        if strides[dim] != step:
            return False
        step *= shape[dim]
    return True


def leaves_in(tree: Any) -> list[Leaf]:
    if isinstance(tree, list | tuple):
        return [leaf for each in tree for leaf in leaves_in(each)]
    return [tree] if isinstance(tree, Leaf) else []


def _broadcast_strides(x: Tensor, shape: Sequence[int]) -> list[int]:
    own = [0 if size == 1 else stride for size, stride in zip(x.shape, x.stride(), strict=True)]
    return [0] * (len(shape) - x.ndim) + own


def _merged(lead: Tensor, tensors: Sequence[Tensor]) -> tuple[list[int], list[list[int]]]:
    """The fewest loops over `lead` in its memory's order, and each tensor's strides in them."""
    strides = [_broadcast_strides(x, lead.shape) for x in tensors]
    sizes: list[int] = []
    loops: list[list[int]] = []
    for dim in memory_order(lead.shape, lead.stride()):
        size, steps = lead.shape[dim], [each[dim] for each in strides]
        if loops and loops[-1] == [step * size for step in steps]:
            size *= sizes.pop()
            loops.pop()
        sizes.append(size)
        loops.append(steps)
    if not loops:
        # One element is a row like any other.
        return [1], [[1] for _ in tensors]
    return sizes, [list(each) for each in zip(*loops, strict=True)]


@dataclass
class _Describer:
    work: Work
    is_static: bool
    numbers: list[Any] = field(default_factory=list)
    tensors: dict[Leaf, TensorForm | NumberForm] = field(default_factory=dict)

    def __post_init__(self) -> None:
        work = self.work
        self.targets = [each for each in work.targets if each]
        self.written = [each.into for each in self.targets if each.into]
        given = leaves_in([*work.arguments, *work.options.values(), *self.written])
        self.leaves = [each for each in dict.fromkeys(given) if isinstance(each.value, Tensor)]
        everything = [*(each.value for each in self.leaves), *(each.like for each in self.targets)]
        wide = [x for x in everything if x.dtype in (torch.float64, torch.complex128)]
        self.needs_f64 = any(x.ndim for x in wide)
        has_floats = any(x.is_floating_point() or x.is_complex() for x in everything)
        self.real = torch.float32 if has_floats and not wide else torch.float64
        self.is_all_real = work.is_pointwise and all(x.is_floating_point() for x in everything)

    def variable(self, number: int) -> Dim:
        if self.is_static:
            return number
        self.numbers.append(number)
        kind = "i32" if -(2**31) <= number < 2**31 else "i64"
        return Variable(len(self.numbers) - 1, kind)

    def dim(self, number: int) -> Dim:
        return number if number in (0, 1) else self.variable(number)

    def tensor(
        self, leaf: Leaf, sizes: Sequence[int], strides: Sequence[int], shape: Sequence[Dim]
    ) -> TensorForm | NumberForm:
        x, is_written = leaf.value, leaf in self.written
        if x.is_cpu and x.numel():
            return NumberForm(leaf.place, x.dtype, is_tensor=True)
        order, has_offset = memory_order(sizes, strides), x.storage_offset() != 0
        # A kernel may round the end of a dense array up.
        may_spill = is_written and x.nbytes != x.untyped_storage().nbytes()
        if not x.numel() or (is_dense(sizes, strides) and not has_offset and not may_spill):
            return TensorForm(leaf.place, x.dtype, tuple(shape), None, order, False, is_written)
        steps = tuple(self.dim(strides[dim]) if dim in order else 0 for dim in range(len(sizes)))
        return TensorForm(leaf.place, x.dtype, tuple(shape), steps, order, has_offset, is_written)

    def result(self, target: Target, shape: Sequence[Dim], order: Sequence[int]) -> ResultForm:
        into = self.tensors[target.into] if target.into else None
        assert not isinstance(into, NumberForm)
        return ResultForm(target.like.dtype, tuple(shape), tuple(order), into)

    def as_given(self) -> list[ResultForm]:
        for leaf in self.leaves:
            sizes, strides = leaf.value.shape, leaf.value.stride()
            if self.work.reduces_all and leaf.value.numel() > 1 and 0 not in strides:
                sizes, [strides] = _merged(leaf.value, [leaf.value])
            self.tensors[leaf] = self.tensor(leaf, sizes, strides, [*map(self.dim, sizes)])
        likes = [each.like for each in self.targets]
        return [
            self.result(target, [*map(self.dim, x.shape)], memory_order(x.shape, x.stride()))
            for target, x in zip(self.targets, likes, strict=True)
        ]

    def as_loops(self) -> list[ResultForm]:
        """Tensors of any rank then share a few kernels."""
        lead = self.written[0].value if self.written else self.targets[0].like
        news = [each.like for each in self.targets if not each.into]
        sizes, strides = _merged(lead, [*(leaf.value for leaf in self.leaves), *news])
        shape = [*map(self.variable, sizes)]
        # Without dimensions, a tensor counts for less in the type of a result.
        keeps_rank = lead.ndim > 0 or len({each.value.dtype for each in self.leaves}) > 1
        for leaf, steps in zip(self.leaves, strides, strict=False):
            if keeps_rank and leaf.value.ndim == 0 and leaf not in self.written:
                self.tensors[leaf] = self.tensor(leaf, [], [], [])
            else:
                own = [size if step else 1 for size, step in zip(shape, steps, strict=True)]
                # A single element's loop has a size like any other.
                spans = [max(size, 2) if len(sizes) == 1 else size for size in sizes]
                self.tensors[leaf] = self.tensor(leaf, spans, steps, own)
        orders = iter(memory_order([2] * len(sizes), each) for each in strides[len(self.leaves) :])
        return [self.result(x, shape, () if x.into else next(orders)) for x in self.targets]

    def argument(self, x: Any) -> Any:
        if isinstance(x, list | tuple):
            return tuple(map(self.argument, x))
        if isinstance(x, Whole):
            return self.whole(x.value)
        if not isinstance(x, Leaf):
            return Setting(type(x), x)
        if not isinstance(x.value, float):
            return self.tensors[x]
        if self.is_static:
            return Setting(float, x.value)
        self.numbers.append(x.value)
        return NumberForm(x.place, self.real, len(self.numbers) - 1)

    def whole(self, number: int) -> Any:
        if self.is_static or abs(number) >= 2**63:
            return Setting(int, number)
        if not self.is_all_real:
            return self.variable(number) if self.work.is_pointwise else self.dim(number)
        # As a float, it needs no conversion in the kernel.
        kind, codes = ("f32", "fi") if self.real == torch.float32 else ("f64", "dq")
        self.numbers.append(struct.unpack(codes[1], struct.pack(codes[0], number))[0])
        return Variable(len(self.numbers) - 1, kind)


def describe(work: Work, is_static: bool = False) -> tuple[Form, list[Any]]:
    """The form, and the numbers that it leaves out. A static form leaves out none."""
    describer = _Describer(work, is_static)
    results = iter(describer.as_loops() if work.is_pointwise else describer.as_given())
    form = Form(
        work.name,
        work.lowering,
        describer.argument(work.arguments),
        tuple((name, describer.argument(x)) for name, x in work.options.items()),
        tuple(next(results) if each else None for each in work.targets),
        tuple(NumberForm(each.place, torch.uint64) for each in work.draws),
        describer.needs_f64,
    )
    return form, describer.numbers
