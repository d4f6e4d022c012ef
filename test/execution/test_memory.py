"""How kernels reach memory: narrow elements, atomics, and the limits on arguments and loops."""

import re

import harness
import numpy as np
import pytest
from launches import DTYPES, WORKGROUP, draw, launch
from numpy.testing import assert_array_equal

STRIDED = "memref<{}xi32, strided<[1], offset: ?>>"
ATOMICS = {
    "addi": np.add,
    "muli": np.multiply,
    "mins": np.minimum,
    "maxs": np.maximum,
    "minu": np.minimum,
    "maxu": np.maximum,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "addf": np.add,
    "mulf": np.multiply,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
}


@pytest.mark.parametrize("element", ["i1", "i4", "i8", "i16", "f16", "bf16"])
def test_narrow_stores_keep_their_neighbours(device, element):
    """Neighbours belong to different subgroups and workgroups, and every third is left alone."""
    array, shared = f"memref<192x{element}>", f"memref<64x{element}, {WORKGROUP}>"
    body = f"""
      %x = memref.load %in[%t] : {array}
      %mine = affine.apply affine_map<(t) -> (t * 17 mod 64)>(%tx)
      memref.store %x, %shared[%mine] : {shared}
      gpu.barrier
      %y = memref.load %shared[%tx] : {shared}
      %to = affine.apply affine_map<(b, t) -> (t * 3 + b)>(%bx, %tx)
      memref.store %y, %out[%to] : {array}"""
    program = launch(f"%in: {array}, %out: {array}", body, 64, 2, f"workgroup(%shared: {shared})")
    x, before = draw(element, 192), draw(element, 192, seed=1)
    expected = before.reshape(64, 3).copy()
    expected[np.arange(64) * 17 % 64, :2] = x[:128].reshape(2, 64).T
    assert_array_equal(harness.run(program, x, before, device=device).args[1], expected.ravel())


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "index"])
def test_accesses_that_overlap_keep_their_order(device, element):
    """Random masked and plain moves within one row, which combining must not reorder."""
    rng, array = np.random.default_rng(1), f"memref<5x32x{element}>"
    x = draw(element, 5, 32)
    expected, body = x.copy(), "%limit = arith.addi %t, %c1 : index"
    for n in range(24):
        length = int(rng.choice([1, 2, 3, 4, 8]))
        grain = int(rng.choice([1, length]))
        source, to = rng.integers(0, (32 - length) // grain + 1, 2) * grain
        vector, mask = f"vector<{length}x{element}>", f"vector<{length}xi1>"
        body += f"""
          %from{n} = arith.constant {source} : index
          %to{n} = arith.constant {to} : index
          %mask{n} = vector.create_mask %limit : {mask}
          %zero{n} = arith.constant dense<{"0.0" if element[0] == "f" else "0"}> : {vector}"""
        load_masked, store_masked = rng.random(2) < 0.3
        body += (
            f"""\n%v{n} = vector.maskedload %a[%t, %from{n}], %mask{n}, %zero{n}
                : {array}, {mask}, {vector} into {vector}"""
            if load_masked
            else f"\n%v{n} = vector.load %a[%t, %from{n}] : {array}, {vector}"
        )
        body += (
            f"\nvector.maskedstore %a[%t, %to{n}], %mask{n}, %v{n} : {array}, {mask}, {vector}"
            if store_masked
            else f"\nvector.store %v{n}, %a[%t, %to{n}] : {array}, {vector}"
        )
        live = np.arange(length) <= np.arange(5)[:, None]
        moved = np.where(live | (not load_masked), expected[:, source : source + length], 0)
        np.copyto(expected[:, to : to + length], moved, where=live | (not store_masked))
    out = harness.run(launch(f"%a: {array}", body, 5), x, device=device)
    assert_array_equal(out.args[0], expected)


def test_views_of_bytes_share_one_array(device):
    raw = f"memref<160xi8, {WORKGROUP}>"
    words, halves = f"memref<8x4xi32, {WORKGROUP}>", f"memref<63xi16, {WORKGROUP}>"
    body = f"""
      %start = arith.constant 32 : index
      %later = arith.constant 34 : index
      %words = memref.view %raw[%start][] : {raw} to {words}
      %halves = memref.view %raw[%later][] : {raw} to {halves}
      %row = vector.load %in[%t, %c0] : memref<8x4xi32>, vector<4xi32>
      vector.store %row, %words[%t, %c0] : {words}, vector<4xi32>
      gpu.barrier
      %at = affine.apply affine_map<(t) -> (t * 7)>(%t)
      %half = memref.load %halves[%at] : {halves}
      memref.store %half, %out[%t] : memref<8xi16>"""
    arguments = "%in: memref<8x4xi32>, %out: memref<8xi16>"
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (8, 4), np.int32)
    program = launch(arguments, body, 8, memory=f"workgroup(%raw: {raw})")
    out = harness.run(program, x, np.zeros(8, np.int16), device=device)
    assert_array_equal(out.args[1], x.view(np.int16).ravel()[1::7][:8])


def atomics_program(element, kinds, through_workgroup):
    """Kind N folds 24 values into the three elements of row N."""
    table = f"memref<{len(kinds)}x3x{element}>"
    shared = table.replace(">", f", {WORKGROUP}>") if through_workgroup else table
    body = f"""%x = memref.load %in[%t] : memref<24x{element}>
      %column = arith.remui %t, %c3 : index"""
    for n, kind in enumerate(kinds):
        body += f"""
          %row{n} = arith.constant {n} : index
          %old{n} = memref.atomic_rmw {kind} %x, %to[%row{n}, %column]
              : ({element}, {shared}) -> {element}"""
    if not through_workgroup:
        return launch(f"%in: memref<24x{element}>, %to: {table}", body, 12, 2)
    body = f"""%first = arith.cmpi eq, %t, %c0 : index
      scf.if %first {{ memref.copy %out, %to : {table} to {shared} }}
      gpu.barrier
      {body}
      gpu.barrier
      scf.if %first {{ memref.copy %to, %out : {shared} to {table} }}"""
    arguments = f"%in: memref<24x{element}>, %out: {table}"
    return launch(arguments, body, 24, memory=f"workgroup(%to: {shared})")


@pytest.mark.parametrize("through_workgroup", [False, True], ids=["buffer", "workgroup"])
@pytest.mark.parametrize("element", ["i8", "i32", "i64", "f16", "f32", "f64"])
def test_atomics_of_every_kind(device, element, through_workgroup):
    kinds = [kind for kind in ATOMICS if kind.endswith("f") == element.startswith("f")]
    program = atomics_program(element, kinds, through_workgroup)
    x = np.random.default_rng(0).choice([-2, -1, 1, 2], 24).astype(DTYPES[element])
    expected = draw(element, len(kinds), 3, seed=1)
    if element.endswith("64") and device.target == "baseline":
        message = harness.refusal(program, x, expected, device=device)
        assert "64-bit atomics" in message or "f64" in message
        return
    out = harness.run(program, x, expected, device=device)
    for row, kind in zip(expected, kinds, strict=True):
        view = f"u{x.itemsize}" if kind.endswith("u") else x.dtype
        ATOMICS[kind].at(row.view(view), np.arange(24) % 3, x.view(view))
    assert_array_equal(out.args[1], expected)


@pytest.mark.parametrize("element", ["i8", "i32"])
def test_atomics_give_the_old_value(device, element):
    counters, tickets = f"memref<3x{element}>", f"memref<3x40x{element}>"
    body = f"""
      %one = arith.constant 1 : {element}
      %mine = arith.index_cast %t : index to {element}
      %a = memref.atomic_rmw addi %one, %count[%c0] : ({element}, {counters}) -> {element}
      %b = memref.generic_atomic_rmw %count[%c1] : {counters} {{
      ^bb0(%now: {element}):
        %next = arith.addi %now, %one : {element}
        memref.atomic_yield %next : {element}
      }}
      %c = memref.atomic_rmw assign %mine, %count[%c2] : ({element}, {counters}) -> {element}
      memref.store %a, %out[%c0, %t] : {tickets}
      memref.store %b, %out[%c1, %t] : {tickets}
      memref.store %c, %out[%c2, %t] : {tickets}"""
    program = launch(f"%count: {counters}, %out: {tickets}", body, 20, 2)
    start = np.array([0, 0, 40], DTYPES[element])
    out = harness.run(program, start, draw(element, 3, 40), device=device)
    for seen, last in zip(out.args[1], out.args[0], strict=True):
        assert sorted([*seen, last]) == list(range(41))


def test_more_buffers_than_bindings():
    elements = ["i8", "i32", "i16", "i64", "i8", "i32", "i16"]
    types = [f"memref<{'?' if n % 2 else 9 + n}x{e}>" for n, e in enumerate(elements)]
    body = "%sum0 = arith.constant 0 : i8"
    for n, (element, array) in enumerate(zip(elements, types, strict=True)):
        body += f"""
          %x{n} = memref.load %a{n}[%t] : {array}
          %wide{n} = arith.index_cast %x{n} : {element} to index
          %low{n} = arith.index_cast %wide{n} : index to i8
          %sum{n + 1} = arith.addi %sum{n}, %low{n} : i8"""
        if n % 3:
            body += f"""
              %back{n} = arith.index_cast %sum{n + 1} : i8 to index
              %y{n} = arith.index_cast %back{n} : index to {element}
              memref.store %y{n}, %a{n}[%t] : {array}"""
    program = launch(", ".join(f"%a{n}: {array}" for n, array in enumerate(types)), body, 9)
    inputs = [draw(element, 9 + n, seed=n) for n, element in enumerate(elements)]
    out = harness.run(program, *inputs, device=harness.BASELINE)
    sums = np.cumsum([x[:9] for x in inputs], axis=0)
    for n, x in enumerate(inputs):
        assert_array_equal(out.args[n], np.concatenate([sums[n], x[9:]]) if n % 3 else x)
    assert harness.compile_for(program, "baseline").text.count("Binding 4") == 0


def test_buffers_behind_chains_of_views_are_packed():
    array = "memref<12xi32>"
    body = "%sum0 = arith.constant 0 : i32"
    for n in range(5):
        body += f"""
          %rest{n} = memref.subview %a{n}[%t] [8] [1] : {array} to {STRIDED.format(8)}
          %own{n} = memref.subview %rest{n}[%t] [2] [1] : {STRIDED.format(8)} to {STRIDED.format(2)}
          %x{n} = memref.load %own{n}[%c1] : {STRIDED.format(2)}
          %sum{n + 1} = arith.addi %sum{n}, %x{n} : i32"""
    body += f"\nmemref.store %sum5, %a5[%t] : {array}"
    program = launch(", ".join(f"%a{n}: {array}" for n in range(6)), body, 4)
    x = draw("i32", 6, 12)
    out = harness.run(program, *x, device=harness.BASELINE)
    assert_array_equal(out.args[5][:4], x[:5, 1:8:2].sum(0))


def test_more_scalars_than_push_constants():
    count = 40
    arguments = ", ".join(f"%s{n}: i64" for n in range(count))
    values = ", ".join(f"%s{n}" for n in range(count))
    body = f"""%all = vector.from_elements {values} : vector<{count}xi64>
      vector.store %all, %out[%c0] : memref<{count}xi64>, vector<{count}xi64>"""
    program = launch(f"%out: memref<{count}xi64>, {arguments}", body, 1)
    scalars = (np.arange(count) - 7) * (2**35 + 3)
    out = harness.run(program, 0 * scalars, *map(str, scalars), device=harness.BASELINE)
    assert_array_equal(out.args[0], scalars)


def test_an_assertion_in_a_kernel_names_its_line(device):
    body = """%x = memref.load %a[%t] : memref<24xi32>
      %zero = arith.constant 0 : i32
      %nine = arith.constant 9 : i32
      %natural = arith.cmpi sge, %x, %zero : i32
      %digit = arith.cmpi sle, %x, %nine : i32
      cf.assert %natural, "too small"
      cf.assert %digit, "too large"
      %y = arith.subi %nine, %x : i32
      memref.store %y, %a[%t] : memref<24xi32>"""
    program, x = launch("%a: memref<24xi32>", body, 8, 3), np.arange(24, dtype=np.int32) % 10
    assert_array_equal(harness.run(program, x, device=device).args[0], 9 - x)
    x[17] = 10
    line = program[: program.index("too large")].count("\n") + 1
    assert re.search(rf":{line}:\d+: too large", harness.refusal(program, x, device=device))


@pytest.mark.parametrize("trips", [60_000, 70_000])
def test_a_loop_is_never_cut_short_unnoticed(device, trips):
    body = """%x = memref.load %a[%t] : memref<4xi32>
      %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> i32 {
        %term = arith.index_cast %i : index to i32
        %next = arith.xori %sum, %term : i32
        %more = arith.addi %next, %x : i32
        scf.yield %more : i32
      }
      memref.store %y, %a[%t] : memref<4xi32>"""
    program, x = launch("%a: memref<4xi32>, %n: index", body, 4), np.arange(4, dtype=np.int32)
    if trips > 65_535 and device.prefix != harness.CONDA:
        assert "65,535 iterations" in harness.refusal(program, x, str(trips), device=device)
        return
    expected = x
    for i in range(trips):
        expected = (expected ^ np.int32(i)) + x
    assert_array_equal(harness.run(program, x, str(trips), device=device).args[0], expected)


@pytest.mark.parametrize("blocks", [(70_001, 1), (1, 70_001)])
def test_grids_past_65535(device, blocks):
    body = """%block = affine.apply affine_map<(x, y) -> (x + y)>(%bx, %by)
      %count = arith.muli %gx, %gy : index
      %rest = arith.subi %count, %block : index
      %value = arith.index_cast %rest : index to i32
      %old = memref.atomic_rmw addi %value, %a[%block] : (i32, memref<70001xi32>) -> i32"""
    program = launch("%a: memref<70001xi32>", body, 1, blocks)
    out = harness.run(program, np.zeros(70_001, np.int32), device=device)
    assert_array_equal(out.args[0], 70_001 - np.arange(70_001))


@pytest.mark.parametrize("element, size", [("i8", 1), ("f16", 2), ("f32", 4), ("i64", 8)])
def test_aligned_transfers_move_128_bits_at_a_time(profile, element, size):
    array, vector = f"memref<16x32x{element}>", f"vector<2x32x{element}>"
    body = f"""%pad = ub.poison : {element}
      %row = arith.muli %t, %c2 : index
      %x = vector.transfer_read %a[%row, %c0], %pad : {array}, {vector}
      %y = arith.add{element[0]} %x, %x : {vector}
      vector.transfer_write %y, %b[%row, %c0] : {vector}, {array}"""
    text = harness.compile_for(launch(f"%a: {array}, %b: {array}", body, 8), profile).text
    words = re.findall(r"OpAccessChain %_ptr_StorageBuffer_(\w+)", text)
    assert words == ["v2ulong" if profile == "lavapipe" else "v4uint"] * (2 * 64 * size // 16)


def test_too_much_workgroup_memory_is_refused():
    huge = f"memref<4000000000x4000000xf32, {WORKGROUP}>"
    body = f"""%x = memref.load %huge[%t, %t] : {huge}
      memref.store %x, %a[%t] : memref<4xf32>"""
    program = launch("%a: memref<4xf32>", body, 4, memory=f"workgroup(%huge: {huge})")
    message = harness.refusal(program, draw("f32", 4), device=harness.BASELINE)
    assert "64000000000000000 bytes of workgroup memory" in message and "16384" in message
