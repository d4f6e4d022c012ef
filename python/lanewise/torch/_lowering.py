"""From the nodes of a graph to the ops of a function.

An op that is no primitive is decomposed, on its fake tensors, until all that is left is. The graph
itself stays as PyTorch traced it, and so remains the authority on types, strides and sharing.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import TorchDispatchMode

from .._ir import shapes
from .._ir.arrays import Array, from_bytes
from .._ir.builder import Unsupported, current
from .._ir.control import assert_that
from .._ir.elements import BOOL, F64, I64
from .._ir.indices import Size, as_index, named, same
from .._ir.memory import Dense, Memory, Strided
from .._ir.scalars import Scalar
from . import _primitives  # noqa: F401  It fills the table.
from ._decompositions import decomposition_of
from ._graphs import (
    REMARKS,
    attribute_of,
    depends_on_data,
    is_launch,
    is_number,
    location_of,
    shares_storage,
    value_of,
)
from ._held import Held, whole_storage
from ._layouts import bytes_of, inverse
from ._primitives.table import Spec, conformed, element_of, lower, lowering_of
from ._primitives.views import read_strided, write_strided
from ._symbols import Symbols, expression_of, hint_of
from ._tensors import Passing
from ._triton import lower_launch

aten = torch.ops.aten


def _fake(x: Any) -> Any:
    return x.fake if isinstance(x, Held) else x


def _mapped(tree: Any, function: Callable[[Any], Any]) -> Any:
    """In plain lists, which decompositions may change."""
    if isinstance(tree, dict):
        return {name: _mapped(each, function) for name, each in tree.items()}
    if isinstance(tree, list | tuple):
        items = [_mapped(each, function) for each in tree]
        return tuple(items) if isinstance(tree, tuple) else items
    return function(tree)


def constant_of(tensor: Tensor) -> Array:
    with unset_fake_temporarily(), torch.utils._python_dispatch._disable_current_modes():
        data = bytes(bytes_of(tensor.cpu()).tolist())
    return from_bytes(tensor.shape, element_of(tensor.dtype), data)


def scalar_argument(number: Any) -> Size | Scalar:
    """A new argument for a symbolic number, or for a sympy expression."""
    expression = expression_of(number)
    is_condition = expression.is_Relational or expression.is_Boolean
    element = BOOL if is_condition else I64 if expression.is_integer else F64
    scalar = Scalar(current().argument(element.name), element)
    return as_index(scalar) if element is I64 else scalar


class Lowerer:
    """Writes into the current function."""

    def __init__(self, symbols: Symbols, fake_mode: Any) -> None:
        self.symbols, self.fake_mode = symbols, fake_mode
        current().specialize = lambda size: symbols.specialize(fake_mode.shape_env, size)
        self.values: dict[Node, Any] = {}
        """A `Held` for a tensor, a list for several, and for a number, PyTorch's own."""
        self.memories: dict[Node, Memory] = {}
        self._active: list[Any] = []

    def add_arguments(self, passings: Mapping[Node, Passing | None]) -> None:
        """For each node, a number or a tensor."""
        sizes, finishers = [], []
        for node, passing in passings.items():
            fake = self.values[node] = value_of(node)
            if passing is None:
                sizes.append((fake, scalar_argument(fake), f"'{node.name}'"))
                continue
            element, shape = element_of(fake.dtype), [fake.shape[dim] for dim in passing.order]
            if passing.is_strided:
                offset = named(current().argument("index"))
                argument: Dense | Strided = Strided(element, offset, passing.is_written)
            else:
                static, usual = [*map(_static_or_none, shape)], [*map(_usual, shape)]
                argument = Dense(static, element, passing.is_written, usual)
                sizes += [
                    (size, argument.size(place), f"dimension {dim} of '{node.name}'")
                    for place, (dim, size) in enumerate(zip(passing.order, shape, strict=True))
                    if _static_or_none(size) is None
                ]
            finishers.append((node, passing.order, argument))
        self._match(sizes)
        for node, order, argument in finishers:
            fake = value_of(node)
            shape, strides = ([each[dim] for dim in order] for each in (fake.shape, fake.stride()))
            if isinstance(argument, Dense):
                memory = argument.memory(self.shape_of(shape))
            else:
                memory = argument.memory(self.shape_of(shape), self.shape_of(strides))
            self.memories[node] = memory
            self.values[node] = Held(fake, shapes.permute(memory.array, inverse(order)))

    def _match(self, sizes: Sequence[tuple[Any, Any, str]]) -> None:
        """Gives the symbols their values, and asserts what follows for the other sizes."""
        # Bare symbols first, so that none is solved for needlessly.
        for number, given, _ in sorted(
            sizes, key=lambda each: not expression_of(each[0]).is_Symbol
        ):
            self.symbols.learn(expression_of(number), given)
        for number, given, what in sizes:
            if isinstance(number, torch.SymInt):
                agrees = same(given, self.symbols.value_of(number))
                assert_that(agrees, f"{what} disagrees with the other sizes: it must be {number}")

    def shape_of(self, shape: Sequence[Any]) -> tuple[Size, ...]:
        return tuple(map(self.symbols.value_of, shape))

    def operand(self, node: Node) -> Any:
        if node not in self.values and node.op == "get_attr":
            if not isinstance(constant := attribute_of(node), Tensor):
                raise Unsupported("it takes a function")
            self.values[node] = Held(node.meta.get("val", constant), constant_of(constant))
        return value_of(node) if is_number(node) else self.values[node]

    def lower_node(self, node: Node) -> None:
        current().location = location_of(node)
        arguments, options = map_arg((node.args, node.kwargs), self.operand)
        if node.target is operator.getitem:
            self.values[node] = arguments[0][arguments[1]]
        elif is_launch(node):
            self.values[node] = lower_launch(options, value_of(node), self.symbols)
        elif depends_on_data(node):
            self.values[node] = self._read_back(node.target, arguments, options, value_of(node))
        else:
            self.values[node] = self.apply(node.target, arguments, options, lambda: value_of(node))

    def _read_back(self, op: Any, arguments: Any, options: Any, fake: Any) -> Any:
        """For an op that defines a symbol."""
        if op is aten._local_scalar_dense.default:
            x = arguments[0].array
            number = x.at([0] * x.rank)
            symbol = expression_of(fake).free_symbols.pop()
            self.symbols.learn(
                symbol, as_index(number) if x.element.is_integral else number.to(F64)
            )
            return fake
        if not lowering_of(op) or not isinstance(fake, Tensor) or shares_storage(op):
            raise Unsupported("the size of its result depends on its values")
        array = lower(op, None, *_mapped((arguments, options), self._lowered))
        for number, size in zip(fake.shape, array.shape, strict=True):
            self.symbols.learn(expression_of(number), size)
        return Held(fake, array.to(element_of(fake.dtype)))

    def _lowered(self, x: Any) -> Any:
        return x.array if isinstance(x, Held) else self.symbols.value_of(x)

    def _spec_of(self, fake: Any) -> Any:
        if isinstance(fake, list | tuple):
            return [self._spec_of(each) for each in fake]
        if not isinstance(fake, Tensor):
            return None
        if fake.layout != torch.strided:
            raise Unsupported("its result is not a dense tensor")
        return Spec(self.shape_of(fake.shape), element_of(fake.dtype))

    def apply(self, op: Any, arguments: Any, options: Any, fake_result: Callable[[], Any]) -> Any:
        if not isinstance(op, torch._ops.OpOverload):
            raise Unsupported("it is no ATen op")
        if op.overloadpacket in (aten.as_strided, aten.as_strided_scatter):
            fake = fake_result()
            return self._held(op, arguments, fake, self._through_storage(fake, *arguments))
        decomposition = None if op in self._active else decomposition_of(op)
        if lowering_of(op):
            fake = fake_result()
            try:
                lowered = _mapped((arguments, options), self._lowered)
                return self._held(op, arguments, fake, lower(op, self._spec_of(fake), *lowered))
            except Unsupported:
                if not decomposition:
                    raise
        if not decomposition:
            raise Unsupported(f"{op} has no lowering" if self._active else "it has no lowering")
        self._active.append(op)
        try:
            result = _Decomposer(self).run(decomposition, arguments, options)
        finally:
            self._active.pop()
        # Inside a decomposition, the tensors that it made are as good as any.
        return result if self._active else self._conformed(op, arguments, fake_result(), result)

    def _conformed(self, op: Any, arguments: Any, fake: Any, result: Any) -> Any:
        arrays = _mapped(result, lambda x: x.array if isinstance(x, Held) else None)
        return self._held(op, arguments, fake, conformed(arrays, self._spec_of(fake)))

    def _held(self, op: Any, arguments: Any, fake: Any, array: Any) -> Any:
        if isinstance(fake, list | tuple):
            return [self._held(op, arguments, *pair) for pair in zip(fake, array, strict=True)]
        if not isinstance(fake, Tensor):
            return fake
        if not shares_storage(op):
            return Held(fake, array)
        base = arguments[0].base or arguments[0]
        base.has_views = True
        return Held(fake, array, base)

    def _through_storage(self, result: Tensor, x: Held, *rest: Any) -> Array:
        """`as_strided`, or with a tensor for its second argument, `as_strided_scatter`."""
        storage = whole_storage(x)
        if isinstance(rest[0], Held):
            strides, offset = rest[2], rest[3] if len(rest) > 3 else None
            offset = x.fake.storage_offset() if offset is None else offset
            first = self.symbols.value_of(offset)
            storage = write_strided(storage, rest[0].array, self.shape_of(strides), first)
        first = self.symbols.value_of(result.storage_offset())
        return read_strided(
            storage, self.shape_of(result.shape), self.shape_of(result.stride()), first
        )


def _static_or_none(size: Any) -> Any:
    expression = expression_of(size)
    return int(expression) if expression.is_Integer else None


def _usual(size: Any) -> int:
    """A power of two, so that similar examples find one program in the cache."""
    hint = hint_of(size)
    return 1 << (hint - 1).bit_length() if hint else 0


class _Decomposer(TorchDispatchMode):  # type: ignore[misc]  # The checker has no PyTorch.
    """Runs a decomposition on fake tensors, and lowers each op that it calls."""

    def __init__(self, lowerer: Lowerer) -> None:
        super().__init__()
        self._lowerer = lowerer
        self._held: dict[int, Held] = {}
        self._given: set[int] = set()

    def _remember(self, x: Any) -> Any:
        if isinstance(x, Held):
            self._held[id(x.fake)] = x
        return _fake(x)

    def _recall(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if id(x) not in self._held:
            constant = x.constant if isinstance(x, FakeTensor) else x
            if constant is None:
                raise Unsupported("its decomposition makes a tensor behind the dispatcher's back")
            self._held[id(x)] = Held(x, constant_of(constant))
        return self._held[id(x)]

    def run(self, decomposition: Callable[..., Any], arguments: Any, options: Any) -> Any:
        arguments, options = _mapped((arguments, options), self._remember)
        self._given = set(self._held)
        try:
            with self._lowerer.fake_mode, enable_python_dispatcher(), torch.no_grad(), self:
                with torch._C._DisableAutocast():
                    result = decomposition(*arguments, **options)
        except (AssertionError, RuntimeError) as error:
            raise Unsupported(f"its decomposition fails: {error!s:.200}") from error
        if result is NotImplemented:
            raise Unsupported("it has no lowering for these arguments")
        return _mapped(result, self._recall)

    def __torch_dispatch__(
        self, op: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        if op.namespace == "prim" or op in REMARKS or not _gives_tensors(op):
            return op(*arguments, **options)
        if op._schema.is_mutable:
            return self._in_place(op, arguments, options)
        given, named = _mapped((arguments, options), self._recall)
        result = self._lowerer.apply(op, given, named, lambda: op(*arguments, **options))
        return _mapped(result, self._remember)

    def _in_place(self, op: Any, arguments: Any, options: Any) -> Tensor:
        """Only a decomposition's own tensors may change, and only while nothing shares them."""
        name, target = op.overloadpacket.__name__, self._recall(arguments[0])
        packet = getattr(aten, name.removesuffix("_"), None) if name.endswith("_") else None
        if not packet or target.base or target.has_views or id(target.fake) in self._given:
            raise Unsupported(f"its decomposition changes a tensor by {op}")
        with self:
            changed = self._recall(packet(*arguments, **options))
        op(*arguments, **options)
        self._remember(Held(target.fake, changed.array.to(target.array.element)))
        return target.fake


def _gives_tensors(op: Any) -> bool:
    """Or nothing, as an assertion does. Other ops ask about shapes, which fake tensors know."""
    returns = op._schema.returns
    if op is aten._local_scalar_dense.default:
        raise Unsupported("its decomposition reads a value")
    return not returns or any("Tensor" in str(each.type) for each in returns)
