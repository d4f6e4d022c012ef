"""Each function of one operand, on evenly spaced bit patterns from the whole range."""

import harness
import numpy as np
import pytest
from number_formats import FLOATS
from test_math import UNARY, documented_bound


def worst_error(x, got, exact):
    """In units in the last place. Denormals may flush, and are left out."""
    limits = np.finfo(x.dtype)
    rounded = exact.astype(x.dtype)
    normal = (np.abs(x) >= limits.tiny) & ~(np.abs(exact) < limits.tiny)
    plain = normal & np.isfinite(rounded)
    np.testing.assert_array_equal(got[normal & ~plain], rounded[normal & ~plain])
    unit = np.ldexp(np.longdouble(limits.eps), np.frexp(exact[plain])[1] - 1)
    return float(np.max(np.abs(got[plain] - exact[plain]) / unit))


@pytest.mark.parametrize("name", ["f32", "f64"])
@pytest.mark.parametrize("ops", np.array_split(list(UNARY), 4), ids=lambda ops: ops[0])
def test_sweep(name, ops, request):
    kind = FLOATS[name]
    count = 1 << (21 if request.config.getoption("--exhaustive") else 14)
    # An odd step, so that the low bits vary too.
    step = np.uint64(int(2**kind.width / count * 0.9999) | 1)
    bits = np.arange(count, dtype=np.uint64) * step
    x = bits.astype(f"u{kind.width // 8}").view(f"f{kind.width // 8}")
    tensor = f"tensor<{count}x{name}>"
    types, results = ", ".join([tensor] * len(ops)), [f"%r{i}" for i in range(len(ops))]
    body = "\n".join(f"{r} = {op} %x : {tensor}" for r, op in zip(results, ops, strict=True))
    source = f"""func.func @main(%x: {tensor}) -> ({types}) {{
      {body}
      return {", ".join(results)} : {types}
    }}"""
    for op, got in zip(ops, harness.run(source, x).results, strict=True):
        with np.errstate(all="ignore"):
            error = worst_error(x, got, UNARY[op][0](x.astype(np.longdouble)))
        print(f"{op} {name}: {error:.2f}")
        assert error <= documented_bound(op, kind), op
