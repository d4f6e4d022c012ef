"""Thread programs against numpy, and against the reference of `--check`."""

import harness
import numpy as np
import pytest
from launches import DTYPES, WORKGROUP, draw, lanes_of, launch
from numpy.testing import assert_array_equal

CHECK = ["--check"]
KINDS = {
    "i32": {
        "add": np.add,
        "mul": np.multiply,
        "minsi": np.minimum,
        "maxsi": np.maximum,
        "minui": lambda a, b: np.where(a.view(np.uint32) < b.view(np.uint32), a, b),
        "maxui": lambda a, b: np.where(a.view(np.uint32) < b.view(np.uint32), b, a),
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    },
    "f32": {
        "add": np.add,
        "minnumf": np.fmin,
        "maxnumf": np.fmax,
        "minimumf": np.minimum,
        "maximumf": np.maximum,
    },
    "i64": {"add": np.add},
    "i8": {"mul": np.multiply},
    "f16": {"add": np.add},
}


def reduced(function, groups):
    """Each row's reduction, repeated along the row."""
    total = groups[:, :1].copy()
    for column in groups.T[1:]:
        total = function(total, column[:, None].copy())
    return np.broadcast_to(total, groups.shape)


def run_rows(element, lines, x, device, threads, blocks=1):
    """Each thread loads %x; line N computes %yN from it, which fills row N of the result."""
    source, out = f"memref<{len(x)}x{element}>", f"memref<{len(lines)}x{len(x)}x{element}>"
    body = f"%x = memref.load %in[%t] : {source}"
    for n, line in enumerate(lines):
        body += f"""
          {line.replace("%y", f"%y{n}")}
          %row{n} = arith.constant {n} : index
          memref.store %y{n}, %out[%row{n}, %t] : {out}"""
    program = launch(f"%in: {source}, %out: {out}", body, threads, blocks)
    zeros = np.zeros((len(lines), len(x)), x.dtype)
    return harness.run(program, x, zeros, device=device, flags=CHECK).args[1]


def test_staged_product(device):
    tile = f"memref<8x8xf32, {WORKGROUP}>"
    body = f"""
      %row = affine.apply affine_map<(b, t) -> (b * 8 + t)>(%by, %ty)
      %col = affine.apply affine_map<(b, t) -> (b * 8 + t)>(%bx, %tx)
      %end = arith.constant 40 : index
      %zero = arith.constant 0.0 : f32
      %sum = scf.for %k0 = %c0 to %end step %c8 iter_args(%outer = %zero) -> f32 {{
        %ak = arith.addi %k0, %tx : index
        %bk = arith.addi %k0, %ty : index
        %av = memref.load %a[%row, %ak] : memref<16x40xf32>
        %bv = memref.load %b[%bk, %col] : memref<40x24xf32>
        memref.store %av, %left[%ty, %tx] : {tile}
        memref.store %bv, %right[%ty, %tx] : {tile}
        gpu.barrier
        %next = scf.for %k = %c0 to %c8 step %c1 iter_args(%inner = %outer) -> f32 {{
          %l = memref.load %left[%ty, %k] : {tile}
          %r = memref.load %right[%k, %tx] : {tile}
          %more = math.fma %l, %r, %inner : f32
          scf.yield %more : f32
        }}
        gpu.barrier
        scf.yield %next : f32
      }}
      memref.store %sum, %c[%row, %col] : memref<16x24xf32>"""
    arguments = "%a: memref<16x40xf32>, %b: memref<40x24xf32>, %c: memref<16x24xf32>"
    program = launch(arguments, body, (8, 8), (3, 2), f"workgroup(%left: {tile}, %right: {tile})")
    a, b = draw("f32", 16, 40), draw("f32", 40, 24, seed=1)
    out = harness.run(program, a, b, draw("f32", 16, 24), device=device, flags=CHECK)
    assert_array_equal(out.args[2], a @ b)


def test_shuffle_reduction_at_any_subgroup_size(device):
    line = """
      %size = gpu.subgroup_size : index
      %width = arith.index_cast %size : index to i32
      %one = arith.constant 1 : i32
      %y, %last = scf.while (%sum = %x, %bit = %one) : (f32, i32) -> (f32, i32) {
        %more = arith.cmpi slt, %bit, %width : i32
        scf.condition(%more) %sum, %bit : f32, i32
      } do {
      ^bb0(%sum: f32, %bit: i32):
        %other, %valid = gpu.shuffle xor %sum, %bit, %width : f32
        %both = arith.addf %sum, %other : f32
        %twice = arith.addi %bit, %bit : i32
        scf.yield %both, %twice : f32, i32
      }"""
    x = draw("f32", 96)
    out = run_rows("f32", [line], x, device, (4, 4, 2), 3)
    assert_array_equal(out[0], reduced(np.add, x.reshape(-1, lanes_of(device))).ravel())


@pytest.mark.parametrize("element", ["i8", "f16", "bf16", "i64", "f64"])
def test_shuffle_modes(element):
    width = harness.DEFAULT.lanes
    lane = np.arange(24) % width
    sources = {"xor": lane ^ 3, "up": lane - 3, "down": lane + 3, "idx": lane * 0 + 3}
    lines = [
        f"""%y_by = arith.constant 3 : i32
            %y_width = arith.constant {width} : i32
            %y_got, %y_valid = gpu.shuffle {mode} %x, %y_by, %y_width : {element}
            %y = arith.select %y_valid, %y_got, %x : {element}"""
        for mode in sources
    ]
    lines += [
        f"%y, %y_valid = gpu.rotate %x, 3, {width} : {element}",
        f"""%y_lane = arith.constant 5 : i32
            %y = gpu.subgroup_broadcast %x, specific_lane %y_lane : {element}""",
    ]
    x = (np.arange(24) * (2**33 + 1 if element.endswith("64") else 1)).astype(DTYPES[element])
    out = run_rows(element, lines, x, harness.DEFAULT, 24)
    for row, source in zip(out, [*sources.values(), (lane + 3) % width, lane * 0 + 5], strict=True):
        source = np.where((source >= 0) & (source < width), source, lane)
        assert_array_equal(row, x[np.arange(24) - lane + source])


@pytest.mark.parametrize("element", KINDS)
@pytest.mark.parametrize("threads", [32, 21])
def test_reductions_of_every_kind(device, element, threads):
    kinds, types = KINDS[element], f"({element}) -> {element}"
    lines = [f"%y = gpu.all_reduce {kind} %x uniform {{}} : {types}" for kind in kinds]
    lines += [f"%y = gpu.subgroup_reduce {kind} %x : {types}" for kind in kinds]
    x = draw(element, 2 * threads)
    if element == "f32":
        x[3] = np.nan
    out = run_rows(element, lines, x, device, threads, 2)
    blocks, lanes = x.reshape(2, threads), lanes_of(device)
    for n, function in enumerate(kinds.values()):
        assert_array_equal(out[n], reduced(function, blocks).ravel())
        parts = [reduced(function, blocks[:, i : i + lanes]) for i in range(0, threads, lanes)]
        assert_array_equal(out[len(kinds) + n], np.hstack(parts).ravel())


def test_all_reduce_with_a_body(device):
    line = """%y = gpu.all_reduce %x uniform {
      ^bb0(%a: i32, %b: i32):
        %one = arith.constant 1 : i32
        %sum = arith.addi %a, %b : i32
        %more = arith.addi %sum, %one : i32
        gpu.yield %more : i32
      } : (i32) -> i32"""
    x = draw("i32", 60)
    assert_array_equal(run_rows("i32", [line], x, device, (5, 4, 3))[0], x.sum() + 59)


def test_clusters_and_vectors():
    lines = [
        "%y = gpu.subgroup_reduce add %x cluster(size = 4) : (f32) -> f32",
        "%y = gpu.subgroup_reduce add %x cluster(size = 2, stride = 4) : (f32) -> f32",
        """%y_square = arith.mulf %x, %x : f32
           %y_in = vector.from_elements %x, %x, %x, %x, %y_square : vector<5xf32>
           %y_out = gpu.subgroup_reduce add %y_in : (vector<5xf32>) -> vector<5xf32>
           %y = vector.extract %y_out[4] : f32 from vector<5xf32>""",
    ]
    x = draw("f32", 16)
    out = run_rows("f32", lines, x, harness.DEFAULT, 16)
    assert_array_equal(out[0], reduced(np.add, x.reshape(-1, 4)).ravel())
    assert_array_equal(out[1], x + x[np.arange(16) ^ 4])
    assert_array_equal(out[2], reduced(np.add, (x * x).reshape(-1, 8)).ravel())


def test_collectives_see_only_the_lanes_that_run_them(device):
    def if_positive(op):
        return f"""%y_zero = arith.constant 0 : i32
          %y_runs = arith.cmpi sgt, %x, %y_zero : i32
          %y = scf.if %y_runs -> i32 {{
            %y_got = {op}
            scf.yield %y_got : i32
          }} else {{
            scf.yield %y_zero : i32
          }}"""

    lines = [
        if_positive("gpu.subgroup_reduce add %x : (i32) -> i32"),
        if_positive("gpu.subgroup_broadcast %x, first_active_lane : i32"),
    ]
    x = draw("i32", 48)
    out = run_rows("i32", lines, x, device, 48)
    groups = np.maximum(x, 0).reshape(-1, lanes_of(device))
    first = np.take_along_axis(groups, (groups > 0).argmax(1)[:, None], 1)
    assert_array_equal(out[0], (groups.sum(1, keepdims=True) * (groups > 0)).ravel())
    assert_array_equal(out[1], (first * (groups > 0)).ravel())


def test_a_wider_subgroup_is_refused():
    body = """%x = memref.load %a[%t] : memref<32xi32>
      %width = arith.constant 32 : i32
      %y, %valid = gpu.shuffle idx %x, %x, %width : i32
      memref.store %y, %a[%t] : memref<32xi32>"""
    message = harness.refusal(launch("%a: memref<32xi32>", body, 32), draw("i32", 32))
    assert "subgroup of 32 lanes" in message and "have 8" in message


def test_atomic_histogram(device):
    bins = f"memref<16xi32, {WORKGROUP}>"
    body = f"""
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %count = arith.constant 16 : index
      %owner = arith.cmpi ult, %tx, %count : index
      scf.if %owner {{ memref.store %zero, %local[%tx] : {bins} }}
      gpu.barrier
      %value = memref.load %in[%t] : memref<320xi8>
      %bin = arith.index_cast %value : i8 to index
      %old = memref.atomic_rmw addi %one, %local[%bin] : (i32, {bins}) -> i32
      gpu.barrier
      scf.if %owner {{
        %mine = memref.load %local[%tx] : {bins}
        %before = memref.atomic_rmw addi %mine, %out[%tx] : (i32, memref<16xi32>) -> i32
      }}"""
    arguments = "%in: memref<320xi8>, %out: memref<16xi32>"
    program = launch(arguments, body, 64, 5, f"workgroup(%local: {bins})")
    x = np.random.default_rng(0).integers(0, 16, 320, np.int8)
    out = harness.run(program, x, np.zeros(16, np.int32), device=device, flags=CHECK)
    assert_array_equal(out.args[1], np.bincount(x, minlength=16))


@pytest.mark.parametrize("element", ["f32", "i8", "i64"])
def test_launch_func_with_private_memory(device, element):
    table = f"memref<6x7x{element}>"
    own = f"memref<7x{element}, #gpu.address_space<private>>"
    program = f"""
      module attributes {{gpu.container_module}} {{
        gpu.module @mine {{
          gpu.func @rotate(%rows: {table}, %by: index) private(%own: {own}) kernel {{
            %c0 = arith.constant 0 : index
            %c1 = arith.constant 1 : index
            %c7 = arith.constant 7 : index
            %row = gpu.global_id x
            scf.for %i = %c0 to %c7 step %c1 {{
              %value = memref.load %rows[%row, %i] : {table}
              %to = affine.apply affine_map<(i, r, b) -> ((i + r + b) mod 7)>(%i, %row, %by)
              memref.store %value, %own[%to] : {own}
            }}
            %all = vector.load %own[%c0] : {own}, vector<7x{element}>
            vector.store %all, %rows[%row, %c0] : {table}, vector<7x{element}>
            gpu.return
          }}
        }}
        func.func @main(%rows: {table}, %by: index) {{
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          %c3 = arith.constant 3 : index
          gpu.launch_func @mine::@rotate blocks in (%c2, %c1, %c1) threads in (%c3, %c1, %c1)
              args(%rows : {table}, %by : index)
          return
        }}
      }}"""
    x = draw(element, 6, 7)
    out = harness.run(program, x, "2", device=device, flags=CHECK)
    assert_array_equal(out.args[0], [np.roll(row, n + 2) for n, row in enumerate(x)])


@pytest.mark.parametrize("threads", [8, 5])
def test_lanes_leave_a_loop_at_different_times(device, threads):
    """One carried value moves into another, and a lane that loaded zeros would never leave."""
    array, row = f"memref<{threads}x3xi32>", "vector<3xi32>"
    body = f"""%x = vector.load %a[%t, %c0] : {array}, {row}
      %limit = arith.constant 90 : i32
      %r:2 = scf.while (%p = %x, %q = %x) : ({row}, {row}) -> ({row}, {row}) {{
        %first = vector.extract %q[0] : i32 from {row}
        %more = arith.cmpi slt, %first, %limit : i32
        scf.condition(%more) %p, %q : {row}, {row}
      }} do {{
      ^bb0(%p: {row}, %q: {row}):
        %sum = arith.addi %p, %x : {row}
        scf.yield %q, %sum : {row}, {row}
      }}
      %s:2 = scf.for %i = %c0 to %t step %c1 iter_args(%p = %r#0, %q = %x) -> ({row}, {row}) {{
        %sum = arith.addi %p, %x : {row}
        scf.yield %q, %sum : {row}, {row}
      }}
      vector.store %s#0, %a[%t, %c0] : {array}, {row}"""
    x = np.arange(1, 3 * threads + 1, dtype=np.int32).reshape(-1, 3)
    out = harness.run(launch(f"%a: {array}", body, threads), x, device=device)
    for t, own in enumerate(x):
        p = q = own
        while q[0] < 90:
            p, q = q, p + own
        q = own
        for _ in range(t):
            p, q = q, p + own
        assert_array_equal(out.args[0][t], p)


def test_a_kernel_asks_for_its_place_and_for_dynamic_workgroup_memory(device):
    bytes_, words = f"memref<?xi8, {WORKGROUP}>", f"memref<32xindex, {WORKGROUP}>"
    questions = ["gpu.block_id x", "gpu.block_dim x", "gpu.grid_dim x", "gpu.lane_id"]
    questions.append("gpu.num_subgroups : index")
    answers = "\n".join(
        f"""%a{i} = {question} %i{i} = arith.constant {i} : index
        memref.store %a{i}, %out[%b, %t, %i{i}] : !out"""
        for i, question in enumerate(questions)
    )
    source = f"""!out = memref<3x32x6xindex>
    module attributes {{gpu.container_module}} {{
    gpu.module @kernels {{ gpu.func @ask(%out: !out) kernel {{
      %c0 = arith.constant 0 : index
      %c5 = arith.constant 5 : index
      %c31 = arith.constant 31 : index
      %t = gpu.thread_id x
      %b = gpu.block_id x
      {answers}
      %room = gpu.dynamic_shared_memory : {bytes_}
      %shared = memref.view %room[%c0][] : {bytes_} to {words}
      memref.store %t, %shared[%t] : {words}
      gpu.barrier
      %mirror = arith.subi %c31, %t : index
      %other = memref.load %shared[%mirror] : {words}
      memref.store %other, %out[%b, %t, %c5] : !out
      gpu.return
    }} }}
    func.func @main(%out: !out) {{
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c32 = arith.constant 32 : index
      %size = arith.constant 256 : i32
      gpu.launch_func @kernels::@ask blocks in (%c3, %c1, %c1) threads in (%c32, %c1, %c1)
          dynamic_shared_memory_size %size args(%out : !out)
      func.return
    }} }}"""
    block, thread = np.indices((3, 32))
    lanes = lanes_of(device)
    wanted = np.broadcast_arrays(block, 32, 3, thread % lanes, 32 // lanes, 31 - thread)
    out = harness.run(source, np.zeros((3, 32, 6), np.int64), device=device)
    assert_array_equal(out.args[0], np.stack(wanted, -1))
