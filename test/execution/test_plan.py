"""What the host computes between kernels: integers of any width, loops and constants."""

import harness
import numpy as np
import pytest
from launches import DTYPES
from numpy.testing import assert_array_equal

# Each takes the operands as signed, then as unsigned.
OPS = {
    "addi": lambda a, b, ua, ub: a + b,
    "subi": lambda a, b, ua, ub: a - b,
    "muli": lambda a, b, ua, ub: a * b,
    "xori": lambda a, b, ua, ub: a ^ b,
    "divsi": lambda a, b, ua, ub: abs(a) // abs(b) * (1 if a * b > 0 else -1),
    "remsi": lambda a, b, ua, ub: abs(a) % abs(b) * (1 if a > 0 else -1),
    "floordivsi": lambda a, b, ua, ub: a // b,
    "ceildivsi": lambda a, b, ua, ub: -(-a // b),
    "divui": lambda a, b, ua, ub: ua // ub,
    "remui": lambda a, b, ua, ub: ua % ub,
    "ceildivui": lambda a, b, ua, ub: -(-ua // ub),
    "minsi": lambda a, b, ua, ub: min(a, b),
    "minui": lambda a, b, ua, ub: min(ua, ub),
    "maxui": lambda a, b, ua, ub: max(ua, ub),
}
SHIFTS = {
    "shli": lambda a, b, ua, ub: a << 3,
    "shrsi": lambda a, b, ua, ub: a >> 3,
    "shrui": lambda a, b, ua, ub: ua >> 3,
}


def signed(value, width):
    return (value + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


@pytest.mark.parametrize("width", [8, 13, 32, 64])
@pytest.mark.parametrize("x, b", [(2**62 + 2**30 + 2**11 + 77, 7), (-45, -6), (21, -128)])
def test_integers_wrap_at_their_width(width, x, b):
    """The left operand is a product that overflows. Each result is asserted on the host."""
    t, x = f"i{width}", signed(x, width)
    a = signed(3 * x, width)
    body = f"%three = arith.constant 3 : {t}\n%a = arith.muli %x, %three : {t}"
    for name, function in (OPS | SHIFTS).items():
        expected = signed(function(a, b, a % 2**width, b % 2**width), width)
        body += f"""
          %{name} = arith.{name} %a, {"%b" if name in OPS else "%three"} : {t}
          %{name}_is = arith.constant {expected} : {t}
          %{name}_low = arith.cmpi sle, %{name}, %{name}_is : {t}
          %{name}_high = arith.cmpi uge, %{name}, %{name}_is : {t}
          %{name}_same = arith.cmpi eq, %{name}, %{name}_is : {t}
          cf.assert %{name}_low, "{name}: sle"
          cf.assert %{name}_high, "{name}: uge"
          cf.assert %{name}_same, "{name}: eq" """
    program = f"func.func @main(%x: {t}, %b: {t}) {{ {body}\n return }}"
    harness.run(program, str(x), str(b))
    assert "addi" in harness.refusal(program, str(x), str(b + 1))


def test_loop_variables_change_together():
    program = """
      func.func @main(%out: memref<9xi32>, %n: index) {
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero, %b = %one) -> (i32, i32) {
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                     threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
            memref.store %a, %out[%i] : memref<9xi32>
            gpu.terminator
          }
          %sum = arith.addi %a, %b : i32
          scf.yield %b, %sum : i32, i32
        }
        return
      }"""
    out = harness.run(program, np.full(9, -1, np.int32), "8")
    assert_array_equal(out.args[0], [0, 1, 1, 2, 3, 5, 8, 13, -1])


@pytest.mark.parametrize("kind", ["constant", ""], ids=["constant", "mutable"])
@pytest.mark.parametrize(
    "element, value, expected",
    [
        ("i1", "dense<[true, false, true]>", [True, False, True]),
        ("i4", "dense<[-8, 7, -1]>", [-8, 7, -1]),
        ("index", "dense<-5000000000>", [-5_000_000_000] * 3),
        ("bf16", "dense<[1.5, -2.0, 256.0]>", [1.5, -2, 256]),
        ("i16", "dense_resource<blob>", [1, -1, 0x1234]),
    ],
)
def test_globals_hold_their_values(kind, element, value, expected):
    array = f"memref<3x{element}>"
    program = f"""
      memref.global "private" {kind} @table : {array} = {value}
      func.func @main(%out: {array}) {{
        %table = memref.get_global @table : {array}
        memref.copy %table, %out : {array} to {array}
        return
      }}
      {{-# dialect_resources: {{builtin: {{blob: "0x020000000100FFFF3412"}}}} #-}}"""
    assert_array_equal(harness.run(program, np.zeros(3, DTYPES[element])).args[0], expected)
