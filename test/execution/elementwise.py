"""Runs many elementwise ops in one kernel, on values that travel as raw bits.

A `Case` is a few lines of MLIR that make `%r` from `%a`, `%b` and `%c`. In them `$f32` is an
`f32` or a vector of them, and `@(1.5)` a constant of that shape.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import harness
import numpy as np
import pytest
from number_formats import COUNT, FLOATS, Float, signed, width_of

THREADS = 32
SETUPS = {
    "native-x4": (harness.LANES8, 4),
    "debian-x1": (harness.DEBIAN, 1),
    "baseline-x3": (harness.BASELINE, 3),
}
"""A device and a vector width, for each way that types are held."""
on_each_setup = pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)


@dataclass
class Case:
    text: str
    operands: list[tuple[str, list[int]]]
    result: str
    wrong: Callable[[list[int]], Sequence[int]]
    """The positions at which the result's bits are not acceptable."""


def exactly(expected: Sequence[int | None], result: str) -> Callable[[list[int]], list[int]]:
    """None stands for poison, and a NaN for any NaN."""
    mask = 2 ** width_of(result) - 1

    def canonical(bits: int) -> int:
        is_nan = result in FLOATS and bits & mask >> 1 > FLOATS[result].infinity
        return mask if is_nan else bits & mask

    return lambda got: [
        i
        for i, want in enumerate(expected)
        if want is not None and canonical(int(want)) != canonical(got[i])
    ]


def floats_on(device):
    return [name for name in FLOATS if name != "f64" or device.target != "baseline"]


def integer_case(text, operands, result, function, is_signed=False):
    """`function` takes Python integers, and gives None for poison."""
    columns = [
        [signed(n, width_of(name)) if is_signed else n for n in bits] for name, bits in operands
    ]
    expected = [function(*row) for row in zip(*columns, strict=True)]
    return Case(text, operands, result, exactly(expected, result))


def float_case(text, operands, result, function, mode="to_nearest_even"):
    """`function` takes floats. A float result is rounded once; denormals are left out."""
    columns = [FLOATS[name].decode(bits) for name, bits in operands]
    with np.errstate(all="ignore"):
        expected = [function(*row) for row in zip(*columns, strict=True)]
    skip = np.any([FLOATS[n].flushable(c) for (n, _), c in zip(operands, columns, strict=True)], 0)
    if kind := FLOATS.get(result):
        # The least normal number may be a denormal rounded up, which a device flushes first.
        skip |= kind.flushable(np.array([float(x or 0) * (1 - 2.0**-52) for x in expected]))
        expected = [None if x is None else kind.encode(x, mode) for x in expected]
    expected = [None if left else x for left, x in zip(skip, expected, strict=True)]
    return Case(text, operands, result, exactly(expected, result))


def errors_in_ulps(kind: Float, got: list[int], expected: np.ndarray) -> np.ndarray:
    """Infinity counts as the number after the largest, and a denormal result may be zero."""
    wide = np.longdouble
    top = wide(2) ** (kind.bias + 1)
    with np.errstate(all="ignore"):
        have = np.clip(kind.decode(got).astype(wide), -top, top)
        want = np.clip(np.asarray(expected, wide), -top, top)
        exponent = np.frexp(np.maximum(abs(want), kind.least_normal))[1] - 1
        error = abs(have - want) / np.ldexp(wide(1), exponent - kind.fraction)
        error[kind.flushable(want) & (have == 0)] = 0
        special = (want == 0) | np.isinf(expected)
        error[special & ((have != want) | (np.signbit(have) != np.signbit(want)))] = np.inf
        error[np.isnan(want) != np.isnan(have)] = np.inf
        error[np.isnan(want) & np.isnan(have)] = 0
    return error


def within(
    ulps: float, text: str, operands: list[tuple[str, list[int]]], function: Callable
) -> Case:
    """`function` takes arrays of long doubles. The result has the first operand's type."""
    kind = FLOATS[operands[0][0]]
    arguments = [
        FLOATS[name].decode(bits) if name in FLOATS else [signed(n, width_of(name)) for n in bits]
        for name, bits in operands
    ]
    with np.errstate(all="ignore"):
        arguments = [np.array(argument, np.longdouble) for argument in arguments]
        expected = function(*arguments)
        normal = ~np.any([kind.flushable(argument) for argument in arguments], axis=0)

    def wrong(got: list[int]) -> Sequence[int]:
        return np.flatnonzero((errors_in_ulps(kind, got, expected) > ulps) & normal)

    return Case(text, operands, kind.name, wrong)


def _from_bits(value: str, name: str) -> list[str]:
    if name == "index":
        return [f"%{value} = arith.index_cast %{value}_raw : $i64 to $index"]
    integer = f"i{width_of(name)}"
    cut = "bitcast" if integer == "i64" else "trunci"
    return [
        f"%{value}_bits = arith.{cut} %{value}_raw : $i64 to ${integer}",
        f"%{value} = arith.bitcast %{value}_bits : ${integer} to ${name}",
    ]


def _to_bits(name: str) -> list[str]:
    if name == "index":
        return ["%r_raw = arith.index_cast %r : $index to $i64"]
    integer = f"i{width_of(name)}"
    extend = "bitcast" if integer == "i64" else "extui"
    return [
        f"%r_bits = arith.bitcast %r : ${name} to ${integer}",
        f"%r_raw = arith.{extend} %r_bits : ${integer} to $i64",
    ]


def program(cases: Sequence[Case], width: int) -> tuple[str, np.ndarray]:
    """The source, and its first argument. The second takes a row for each case."""
    rows = list(dict.fromkeys(tuple(bits) for case in cases for _, bits in case.operands))
    inputs, outputs = (f"memref<{len(some)}x{COUNT}xi64>" for some in (rows, cases))
    dialect, suffix = ("vector", ", $i64") if width > 1 else ("memref", "")
    body = ""
    for i, case in enumerate(cases):
        lines = []
        for value, (name, bits) in zip("abc", case.operands, strict=False):
            lines += [
                f"%{value}_row = arith.constant {rows.index(tuple(bits))} : index",
                f"%{value}_raw = {dialect}.load %In[%{value}_row, %At] : {inputs}{suffix}",
                *_from_bits(value, name),
            ]
        lines += [case.text, *_to_bits(case.result), f"%r_row = arith.constant {i} : index"]
        lines += [f"{dialect}.store %r_raw, %Out[%r_row, %At] : {outputs}{suffix}\n"]
        body += re.sub(r"%[a-z]\w*", rf"\g<0>_{i}", "\n".join(lines))
    body = re.sub(r"\$(\w+)", rf"vector<{width}x\1>" if width > 1 else r"\1", body)
    body = re.sub(r"@\((.*?)\)", r"dense<\1>" if width > 1 else r"\1", body)
    source = f"""
      func.func @main(%In: {inputs}, %Out: {outputs}) {{
        %One = arith.constant 1 : index
        %Width = arith.constant {width} : index
        %Threads = arith.constant {THREADS} : index
        %Blocks = arith.constant {COUNT // width // THREADS} : index
        gpu.launch blocks(%Bx, %By, %Bz) in (%Gx = %Blocks, %Gy = %One, %Gz = %One)
                   threads(%Tx, %Ty, %Tz) in (%Sx = %Threads, %Sy = %One, %Sz = %One) {{
          %First = arith.muli %Bx, %Threads : index
          %Thread = arith.addi %First, %Tx : index
          %At = arith.muli %Thread, %Width : index
          {body}
          gpu.terminator
        }}
        return
      }}"""
    return source, np.array(rows, np.uint64).view(np.int64)


def check(
    cases: Sequence[Case], device: harness.Device, width: int, flags: Sequence[str] = ()
) -> None:
    source, inputs = program(cases, width)
    outputs = np.zeros((len(cases), COUNT), np.int64)
    outputs = harness.run(source, inputs, outputs, device=device, flags=flags).args[1]
    failures = []
    for case, got in zip(cases, outputs.view(np.uint64).tolist(), strict=True):
        wrong = case.wrong(got)
        for i in wrong[:3]:
            given = ", ".join(hex(bits[i]) for _, bits in case.operands)
            failures.append(f"{case.text}: {given} gave {got[i]:#x} (1 of {len(wrong)})")
    assert not failures, "\n".join(failures)
