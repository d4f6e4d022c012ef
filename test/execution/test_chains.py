"""Seeded chains of ops on tiles that span several subgroups, so that layouts meet and convert."""

import harness
import numpy as np
import pytest
from numpy.testing import assert_array_equal

MOST_ELEMENTS = 6000


def type_of(array):
    return f"vector<{'x'.join(map(str, array.shape))}xi{array.itemsize * 8}>"


class Chain:
    """Each step appends ops, and gives the numpy value of their result."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.rng.choice([np.int8, np.int32, np.int32, np.int64])
        self.inputs, self.lines = [], []
        sizes = [2, 3, 4, 5, 8, 12, 16, 32, 33, 64]
        shape = self.rng.choice(sizes, 2)
        self.name, self.value = self.argument((*shape, int(self.rng.choice([1, 2]))))

    def argument(self, shape):
        self.inputs.append(self.rng.integers(-9, 10, shape).astype(self.dtype))
        return f"%in{len(self.inputs) - 1}", self.inputs[-1]

    def emit(self, text, value, results=""):
        """`text` has {x} and {t} for the operand and its type, and {r} for the result's type."""
        value = np.asarray(value).astype(self.dtype)
        name = f"%v{len(self.lines)}"
        filled = text.format(x=self.name, t=type_of(self.value), r=type_of(value))
        self.lines.append(f"{name}{results} = {filled}")
        self.name, self.value = name + ("#0" if results else ""), value

    def axis(self):
        return int(self.rng.integers(self.value.ndim))

    def reshape(self):
        shape, rest = [], self.value.size
        for _ in range(self.rng.integers(1, 3)):
            shape.append(int(self.rng.choice([d for d in range(1, rest + 1) if rest % d == 0])))
            rest //= shape[-1]
        self.emit("vector.shape_cast {x} : {t} to {r}", self.value.reshape(*shape, rest))

    def transpose(self):
        order = self.rng.permutation(self.value.ndim).tolist()
        self.emit(f"vector.transpose {{x}}, {order} : {{t}} to {{r}}", self.value.transpose(order))

    def add(self):
        name, other = self.argument(self.value.shape)
        self.emit(f"arith.addi {{x}}, {name} : {{t}}", self.value + other)

    def insert(self):
        sizes = [int(self.rng.integers(1, size + 1)) for size in self.value.shape]
        at = [
            int(self.rng.integers(n - size + 1))
            for n, size in zip(self.value.shape, sizes, strict=True)
        ]
        (name, part), whole = self.argument(sizes), self.value.copy()
        whole[tuple(slice(i, i + size) for i, size in zip(at, sizes, strict=True))] = part
        places = f"{{{{offsets = {at}, strides = {[1] * len(at)}}}}}"
        types = f"{type_of(part)} into {{t}}"
        self.emit(f"vector.insert_strided_slice {name}, {{x}} {places} : {types}", whole)

    def shuffle(self):
        name, other = self.argument(self.value.shape)
        rows = self.rng.integers(2 * len(other), size=len(other)).tolist()
        both = np.concatenate([self.value, other])
        self.emit(f"vector.shuffle {{x}}, {name} {rows} : {{t}}, {{t}}", both[rows])

    def interleave(self):
        if 2 * self.value.size <= MOST_ELEMENTS:
            self.emit("vector.interleave {x}, {x} : {t} -> {r}", self.value.repeat(2, -1))

    def scan(self):
        axis = self.axis()
        name, start = self.argument(self.value.sum(axis).shape)
        sums = self.value.cumsum(axis) - self.value + np.expand_dims(start, axis)
        how = f"{{{{inclusive = false, reduction_dim = {axis} : i64}}}}"
        self.emit(f"vector.scan <add>, {{x}}, {name} {how} : {{t}}, {type_of(start)}", sums, ":2")

    def subtract_sums(self):
        axis, before, value = self.axis(), self.name, self.value
        name, start = self.argument(value.sum(axis).shape)
        reduce = f"vector.multi_reduction <add>, {{x}}, {name} [{axis}] : {{t}} to {{r}}"
        self.emit(reduce, value.sum(axis) + start)
        self.emit("vector.shape_cast {x} : {t} to {r}", np.expand_dims(self.value, axis))
        self.emit("vector.broadcast {x} : {t} to {r}", np.broadcast_to(self.value, value.shape))
        self.emit(f"arith.subi {before}, {{x}} : {{t}}", value - self.value)

    def multiply(self):
        if self.value.ndim != 2 or self.value.shape[1] > 70:
            return
        (right, b), (start, c) = (
            self.argument(self.value.shape[1:] * 2),
            self.argument(self.value.shape),
        )
        maps = ", ".join(f"affine_map<(m, n, k) -> ({dims})>" for dims in ("m, k", "n, k", "m, n"))
        kinds = '["parallel", "parallel", "reduction"]'
        how = f"{{{{indexing_maps = [{maps}], iterator_types = {kinds}}}}}"
        text = f"vector.contract {how} {{x}}, {right}, {start} : {{t}}, {type_of(b)} into {{r}}"
        self.emit(text, self.value @ b.T + c)

    def source(self):
        arguments = ", ".join(f"%in{i}: {type_of(x)}" for i, x in enumerate(self.inputs))
        result = type_of(self.value)
        body = "\n".join([*self.lines, f"return {self.name} : {result}"])
        return f"func.func @main({arguments}) -> {result} {{\n{body}\n}}"


STEPS = (
    "reshape reshape transpose add insert shuffle interleave scan subtract_sums multiply".split()
)


@pytest.mark.parametrize("seed", range(30))
def test_chain(seed):
    chain = Chain(seed)
    for step in chain.rng.choice(STEPS, 6):
        getattr(chain, step)()
    device = harness.DEVICES[seed % len(harness.DEVICES)]
    out = harness.run(chain.source(), *chain.inputs, device=device)
    assert_array_equal(out.results[0], chain.value)
