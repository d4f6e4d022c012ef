"""Builds functions on tensors from numpy arrays, and checks them against numpy's answers."""

import harness
import numpy as np
from numpy.testing import assert_allclose

rng = np.random.default_rng(11)
ELEMENTS = {"bool": "i1", "int8": "i8", "int32": "i32", "int64": "i64", "float32": "f32"}


def draw(*shape, dtype=np.float32):
    return rng.integers(-4, 5, shape).astype(dtype)


def type_of(array, dynamic=False):
    sizes = "".join("?x" if dynamic else f"{size}x" for size in array.shape)
    return f"tensor<{sizes}{ELEMENTS[array.dtype.name]}>"


class Function:
    """Many ops in one function, since starting a run costs more than an op."""

    def __init__(self, dynamic=False):
        self.dynamic = dynamic
        self.inputs, self.lines, self.expected = [], [], []

    def type(self, array):
        return type_of(array, self.dynamic) if array.ndim else ELEMENTS[array.dtype.name]

    def operands(self, *arrays):
        """New arguments, as `ins` and `outs` list them."""
        names = [f"%in{len(self.inputs) + i}" for i in range(len(arrays))]
        self.inputs += arrays
        return f"{', '.join(names)} : {', '.join(map(self.type, arrays))}"

    def add(self, op, inputs, start, expected, suffix=None):
        """A `linalg` op, whose output begins as `start`."""
        ins = f"ins({self.operands(*inputs)})"
        suffix = f"-> {self.type(start)}" if suffix is None else suffix
        self.lines.append(f"%r{len(self.lines)} = {op} {ins} outs({self.operands(start)}) {suffix}")
        self.expected.append(expected.astype(start.dtype))

    def check(self, **options):
        arguments = ", ".join(f"%in{i}: {self.type(x)}" for i, x in enumerate(self.inputs))
        names = ", ".join(f"%r{i}" for i in range(len(self.lines)))
        types = ", ".join(map(self.type, self.expected))
        body = "\n".join(self.lines)
        source = (
            f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {names} : {types} }}"
        )
        results = harness.run(source, *self.inputs, **options).results
        for line, result, expected in zip(self.lines, results, self.expected, strict=True):
            assert result.shape == expected.shape, line
            assert_allclose(result, expected, rtol=1e-5, atol=1e-6, err_msg=line)
