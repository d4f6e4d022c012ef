"""Spells thread programs, for the tests of threads and of memory."""

import numpy as np

WORKGROUP = "#gpu.address_space<workgroup>"
DTYPES = {
    "i1": np.bool_,
    "i4": np.int8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "index": np.int64,
    "f16": np.float16,
    "bf16": np.float32,
    "f32": np.float32,
    "f64": np.float64,
}


def launch(arguments, body, threads, blocks=1, memory=""):
    """`main`, as one launch. The body sees %tx, %bx and so on, %c0 to %c8, and %t, the
    thread's number in the whole grid if that has one axis."""
    sizes = (*np.atleast_1d(threads), 1, 1)[:3]
    grid = (*np.atleast_1d(blocks), 1, 1)[:3]
    constants = {f"c{n}": n for n in range(9)}
    constants |= {f"n{axis}": n for axis, n in zip("xyz", sizes, strict=True)}
    constants |= {f"m{axis}": n for axis, n in zip("xyz", grid, strict=True)}
    return f"""
func.func @main({arguments}) {{
  {" ".join(f"%{name} = arith.constant {n} : index" for name, n in constants.items())}
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %mx, %gy = %my, %gz = %mz)
             threads(%tx, %ty, %tz) in (%sx = %nx, %sy = %ny, %sz = %nz) {memory} {{
    %t = affine.apply affine_map<(b, z, y, x) ->
        (((b * {sizes[2]} + z) * {sizes[1]} + y) * {sizes[0]} + x)>(%bx, %tz, %ty, %tx)
    {body}
    gpu.terminator
  }}
  return
}}"""


def draw(element, *shape, seed=0):
    """Small integers, which every type holds and every order of summing keeps exact."""
    low, high = (0, 2) if element == "i1" else (-4, 5)
    return np.random.default_rng(seed).integers(low, high, shape).astype(DTYPES[element])


def lanes_of(device):
    return 1 if device.target == "baseline" else device.lanes
