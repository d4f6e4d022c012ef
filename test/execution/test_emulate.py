"""`run --emulate`: GPU profiles on lavapipe, whose subgroups and matrices are others."""

import dataclasses

import harness
import numpy as np
import pytest
from launches import WORKGROUP, draw, launch
from numpy.testing import assert_array_equal
from test_thread_matrices import matrix, product

LANES = {"nvidia": 32, "amd-rdna3": 32, "intel-xe2": 16, "mali": 16, "adreno": 64}


def emulate(source, *inputs, profile, on=harness.DEFAULT, flags=()):
    device = dataclasses.replace(on, target=profile)
    return harness.run(source, *inputs, device=device, flags=["--emulate", *flags])


def per_thread(lines, x, profile, threads, on=harness.DEFAULT):
    """Each thread loads %x, and stores the %y that `lines` compute from it."""
    array = f"memref<{len(x)}xi32>"
    body = f"""
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %x = memref.load %a[%t] : {array}
      {lines}
      memref.store %y, %a[%t] : {array}"""
    source = launch(f"%a: {array}", body, threads, len(x) // np.prod(threads))
    return emulate(source, x, profile=profile, on=on).args[0]


def subgroups(x, threads, lanes):
    """Views of `x`, one for each subgroup."""
    return [
        block[i : i + lanes] for block in x.reshape(-1, threads) for i in range(0, threads, lanes)
    ]


def test_without_the_flag_the_device_refuses_and_names_it():
    source = (harness.ROOT / "examples/tiled_matmul.mlir").read_text()
    device = dataclasses.replace(harness.DEFAULT, target="nvidia")
    message = harness.refusal(source, device=device, flags=["--check"])
    assert "subgroups of 32" in message and "--emulate" in message


@pytest.mark.parametrize(
    "profile, on",
    [
        ("nvidia", harness.DEBIAN),
        ("adreno", harness.DEFAULT),
        ("mali", harness.LANES4),
        ("mali", harness.LANES16),
        ("lavapipe", harness.LANES16),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_lanes_are_the_profiles(profile, on):
    lanes = LANES.get(profile, 8)
    lines = f"""
      %size = gpu.subgroup_size : index
      %width = arith.index_cast %size : index to i32
      %far = arith.constant {lanes - 3} : i32
      %swapped, %v = gpu.shuffle xor %x, %far, %width : i32
      %rotated, %w = gpu.rotate %swapped, 5, {lanes} : i32
      %sum = gpu.subgroup_reduce add %x : (i32) -> i32
      %y = arith.subi %rotated, %sum : i32"""
    x = np.random.default_rng(0).integers(0, 1000, 256, np.int32)
    rows = x.reshape(-1, lanes)
    wanted = np.roll(rows[:, np.arange(lanes) ^ (lanes - 3)], -5, 1) - rows.sum(1, keepdims=True)
    assert_array_equal(per_thread(lines, x, profile, (16, 4, 2), on), wanted.ravel())


@pytest.mark.parametrize("profile, threads", [("nvidia", 64), ("adreno", 100)])
def test_only_the_lanes_in_a_branch_take_part(profile, threads):
    lines = """
      %positive = arith.cmpi sgt, %x, %zero : i32
      %y = scf.if %positive -> i32 {
        %sum = gpu.subgroup_reduce add %x : (i32) -> i32
        scf.yield %sum : i32
      } else {
        %first = gpu.subgroup_broadcast %x, first_active_lane : i32
        scf.yield %first : i32
      }"""
    x = draw("i32", 2 * threads)
    wanted = x.copy()
    for own in subgroups(wanted, threads, LANES[profile]):
        own[:] = np.where(own > 0, own[own > 0].sum(), own[np.argmax(own <= 0)])
    assert_array_equal(per_thread(lines, x, profile, threads), wanted)


LOOPS = {
    "for": """
      %y = scf.for %i = %zero to %x step %one iter_args(%total = %zero) -> i32 : i32 {
        %count = gpu.subgroup_reduce add %one : (i32) -> i32
        %more = arith.addi %total, %count : i32
        scf.yield %more : i32
      }""",
    "while": """
      %left, %y = scf.while (%n = %x, %total = %zero) : (i32, i32) -> (i32, i32) {
        %go = arith.cmpi sgt, %n, %zero : i32
        scf.condition(%go) %n, %total : i32, i32
      } do {
      ^bb0(%n: i32, %total: i32):
        %count = gpu.subgroup_reduce add %one : (i32) -> i32
        %more = arith.addi %total, %count : i32
        %fewer = arith.subi %n, %one : i32
        scf.yield %fewer, %more : i32, i32
      }""",
    "switch": """
      %case = arith.index_cast %x : i32 to index
      %y = scf.index_switch %case -> i32
      case 1 {
        %count = gpu.subgroup_reduce add %one : (i32) -> i32
        scf.yield %count : i32
      }
      default {
        scf.yield %zero : i32
      }""",
}


@pytest.mark.parametrize("form", LOOPS)
def test_lanes_part_and_meet_again(form):
    x = draw("i32", 64)
    x[32:] //= 2
    rows = x.reshape(2, 32)
    rounds = [rows == 1] if form == "switch" else [rows > trip for trip in range(4)]
    wanted = sum(present * present.sum(1, keepdims=True) for present in rounds)
    assert_array_equal(per_thread(LOOPS[form], x, "nvidia", 64), wanted.ravel())


def test_workgroup_memory_beyond_the_devices():
    size = 10240
    tile, array = f"memref<{size}xi32, {WORKGROUP}>", f"memref<3x{size}xi32>"
    body = f"""
      %end = arith.constant {size} : index
      scf.for %i = %tx to %end step %sx {{
        %x = memref.load %a[%bx, %i] : {array}
        memref.store %x, %tile[%i] : {tile}
      }}
      gpu.barrier
      scf.for %i = %tx to %end step %sx {{
        %mirror = affine.apply affine_map<(i) -> ({size - 1} - i)>(%i)
        %x = memref.load %tile[%mirror] : {tile}
        memref.store %x, %a[%bx, %i] : {array}
      }}"""
    x = np.arange(3 * size, dtype=np.int32).reshape(3, size)
    source = launch(f"%a: {array}", body, 64, 3, f"workgroup(%tile: {tile})")
    assert_array_equal(emulate(source, x, profile="nvidia").args[0], x[:, ::-1])


@pytest.mark.parametrize("on", [harness.LANES8, harness.DEBIAN], ids=lambda on: on.name)
def test_a_thread_programs_matrices(on):
    a, b, bias = draw("f16", 32, 32), draw("f16", 16, 32, seed=1), draw("f32", 16, seed=2)
    source = product(16, 16, 16, "f16", "f32", 32)
    out = emulate(source, a, b, bias, draw("f32", 32, 16), profile="nvidia", on=on)
    assert_array_equal(out.args[3], np.maximum(a.astype(np.float32) @ b.T + bias, 1))


def test_a_lane_holds_the_profiles_share_of_a_matrix():
    tile = matrix(16, 16, "f32", "C")
    body = f"""
      %in = gpu.subgroup_mma_load_matrix %a[%c0, %c0] {{leadDimension = 16 : index}}
          : memref<16x16xf32> -> {tile}
      %out = scf.for %i = %c0 to %c8 step %c1 iter_args(%m = %in) -> {tile} {{
        %x = gpu.subgroup_mma_extract_thread_local %m[%i] : {tile} -> f32
        %y = arith.mulf %x, %x : f32
        %next = gpu.subgroup_mma_insert_thread_local %y, %m[%i] : f32, {tile} -> {tile}
        scf.yield %next : {tile}
      }}
      gpu.subgroup_mma_store_matrix %out, %a[%c0, %c0] {{leadDimension = 16 : index, transpose}}
          : {tile}, memref<16x16xf32>"""
    x = draw("f32", 16, 16)
    out = emulate(launch("%a: memref<16x16xf32>", body, 32), x, profile="nvidia")
    assert_array_equal(out.args[0], (x * x).T)


@pytest.mark.parametrize(
    "profile, element, total",
    [
        ("nvidia", "f16", "f32"),
        ("amd-rdna3", "i8", "i32"),
        ("intel-xe2", "f16", "f16"),
        ("adreno", "f32", "f32"),
    ],
)
def test_a_profiles_product(profile, element, total):
    a, b, c = f"tensor<40x48x{element}>", f"tensor<48x56x{element}>", f"tensor<40x56x{total}>"
    source = f"""
      func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
        %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
        return %r : {c}
      }}"""
    a, b, c = draw(element, 40, 48), draw(element, 48, 56, seed=1), draw(total, 40, 56, seed=2)
    out = emulate(source, a, b, c, profile=profile)
    assert_array_equal(out.results[0], a.astype(np.float64) @ b + c)


@pytest.mark.parametrize("profile", ["nvidia", "mali", "adreno"])
def test_a_profiles_reduction(profile):
    source = """
      func.func @main(%a: tensor<6x700xf32>, %start: tensor<6xf32>) -> tensor<6xf32> {
        %r = linalg.reduce { arith.addf } ins(%a : tensor<6x700xf32>) outs(%start : tensor<6xf32>)
            dimensions = [1]
        return %r : tensor<6xf32>
      }"""
    a, start = draw("f32", 6, 700), draw("f32", 6, seed=1)
    assert_array_equal(emulate(source, a, start, profile=profile).results[0], a.sum(1) + start)


def test_a_profile_without_f64_borrows_the_devices_and_says_so(tmp_path):
    source = """
      func.func @main(%x: tensor<5xf64>) -> tensor<5xf64> {
        %y = math.exp %x : tensor<5xf64>
        %z = math.floor %y : tensor<5xf64>
        return %z : tensor<5xf64>
      }"""
    x = np.array([-1, 0.5, 3, 20, 25])
    command = ["run", "-", "--target", "mali", "--emulate", "--output-dir", str(tmp_path)]
    done = harness.lanewise(*command, *harness.input_flags([x], tmp_path), stdin=source)
    assert "'mali' has no f64" in done.stderr
    assert_array_equal(np.load(tmp_path / "result0.npy"), np.floor(np.exp(x)))
