"""What real drivers have got wrong, or may assume, and kernels therefore keep clear of."""

import re

import harness
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def mapped(inputs, result, lines, size="?"):
    """A map of %a (and %b) whose `lines` compute %r. It may use %old, the result's element."""
    arrays = [f"memref<{size}x{element}>" for element in [*inputs, result]]
    names = "ab"[: len(inputs)]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(arrays))
    arguments = ", ".join(f"%{n}s: {array}" for n, array in zip(names + "r", arrays, strict=True))
    scalars = ", ".join(f"%{n}: {element}" for n, element in zip(names, inputs, strict=True))
    return f"""func.func @main({arguments}) {{
      linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(f"%{n}s" for n in names)} : {", ".join(arrays[:-1])})
          outs(%rs : {arrays[-1]}) {{
      ^bb0({scalars}, %old: {result}):
        {lines}
        linalg.yield %r : {result}
      }}
      return
    }}"""


DIVIDE_AND_UPDATE = mapped(
    ["i32", "i32"], "i32", "%q = arith.divsi %a, %b : i32\n%r = arith.addi %q, %old : i32"
)


def results_of(opcode, text):
    return set(re.findall(rf"(%\w+) = {opcode} ", text))


def test_a_buffer_that_is_written_is_never_read_at_a_selected_address():
    text = harness.compile_for(DIVIDE_AND_UPDATE, "nvidia").text
    constant = set(re.findall(r"OpDecorate (%\w+) NonWritable", text))
    chains = re.findall(r"OpAccessChain \S+ (%\w+) \S+ (%\w+)", text)
    selected = {buffer for buffer, at in chains if at in results_of("OpSelect", text)}
    assert selected and selected <= constant


def test_lanes_past_an_edge_divide_by_no_zero(device):
    text = harness.compile_for(DIVIDE_AND_UPDATE, "nvidia").text
    divisors = set(re.findall(r"OpSDiv \S+ \S+ (%\w+)", text))
    assert divisors and divisors <= results_of("OpSelect", text)
    a, b = np.arange(-60, 71, dtype=np.int32), np.arange(131, dtype=np.int32) % 7 + 1
    out = harness.run(DIVIDE_AND_UPDATE, a, b, a, device=device)
    assert_array_equal(out.args[2], np.trunc(a / b) + a)


def test_without_float_controls_nan_is_found_by_its_bits():
    lines = "%one = arith.constant 1.0 : f32\n%m = arith.maximumf %a, %one : f32"
    source = mapped(["f32", "f32"], "f32", lines + "\n%r = arith.minimumf %m, %b : f32", 4)
    assert "OpIsNan" not in harness.compile_for(source, "baseline").text
    a, b = np.float32([np.nan, 0, 3, np.inf]), np.float32([2, np.nan, 2, np.inf])
    out = harness.run(source, a, b, a, device=harness.BASELINE)
    assert_array_equal(out.args[2], np.minimum(np.maximum(a, 1), b))


@pytest.mark.parametrize("element", ["f32", "f16"])
def test_without_float_controls_infinity_less_itself_is_nan(element):
    type = f"tensor<4x{element}>"
    source = f"""func.func @main(%x: {type}) -> {type} {{
      %r = arith.subf %x, %x : {type}
      return %r : {type}
    }}"""
    x = np.array([np.inf, -3, np.nan, -np.inf], element.replace("f", "float"))
    out = harness.run(source, x, device=harness.BASELINE)
    assert_array_equal(out.results[0], [np.nan, 0, np.nan, np.nan])


@pytest.mark.parametrize(
    ("line", "instruction", "is_exact"),
    [
        ("%r = arith.divf %a, %b : f32", "OpFDiv", True),
        ("%r = math.fma %a, %b, %a : f32", "OpExtInst .* Fma", True),
        ("%r = math.fma %a, %b, %a fastmath<contract> : f32", "OpExtInst .* Fma", False),
    ],
)
def test_only_the_contract_flag_lets_a_driver_rearrange(line, instruction, is_exact):
    source = f"""func.func @main(%a: f32, %b: f32) -> f32 {{
      {line}
      return %r : f32
    }}"""
    [kernel] = harness.compile_for(source, "nvidia").kernels
    result = re.search(rf"(%\w+) = {instruction}", kernel)[1]
    assert (f"OpDecorate {result} NoContraction" in kernel) == is_exact


def test_matrix_arithmetic_rounds_after_each_op():
    matrix = '!gpu.mma_matrix<16x16xf32, "COp">'
    source = f"""func.func @main(%x: memref<16x16xf32>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%t, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {{
        %m = gpu.subgroup_mma_load_matrix %x[%c0, %c0] {{leadDimension = 16 : index}}
            : memref<16x16xf32> -> {matrix}
        %square = gpu.subgroup_mma_elementwise mulf %m, %m : ({matrix}, {matrix}) -> {matrix}
        %sum = gpu.subgroup_mma_elementwise addf %square, %m : ({matrix}, {matrix}) -> {matrix}
        gpu.subgroup_mma_store_matrix %sum, %x[%c0, %c0] {{leadDimension = 16 : index}}
            : {matrix}, memref<16x16xf32>
        gpu.terminator
      }}
      return
    }}"""
    [kernel] = harness.compile_for(source, "nvidia").kernels
    results = re.findall(r"(%\w+) = OpF(?:Mul|Add)", kernel)
    assert results and all(f"OpDecorate {each} NoContraction" in kernel for each in results)


def test_no_float_is_converted_to_more_than_a_word():
    source = mapped(["f32"], "i64", "%r = arith.fptoui %a : f32 to i64", 4)
    text = harness.compile_for(source, "nvidia").text
    assert set(re.findall(r"OpConvertFToU (\S+)", text)) <= {"%uint", "%v4uint"}
    a = np.float32([0x1360 << 32, 5.5, 2.0**63, (1 << 33) + 1024])
    out = harness.run(source, a, np.zeros(4, np.int64))
    assert_array_equal(out.args[1].view(np.uint64), a.astype(np.uint64))


LONG_SUMS = {
    "reduction": """
      %x = vector.transfer_read %a[%c0], %zero : memref<4096xT>, vector<4096xT>
      %sum = vector.reduction <add>, %x : vector<4096xT> into T""",
    "carried": """
      %c4 = arith.constant 4 : index
      %end = arith.constant 4096 : index
      %sum = scf.for %i = %c0 to %end step %c4 iter_args(%total = %zero) -> T {
        %x = vector.transfer_read %a[%i], %zero : memref<4096xT>, vector<4xT>
        %next = vector.contract {iterator_types = ["reduction"], indexing_maps = [
            affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]}
            %x, %x, %total : vector<4xT>, vector<4xT> into T
        scf.yield %next : T
      }""",
}


@pytest.mark.parametrize("element", ["f16", "bf16"])
@pytest.mark.parametrize("form", LONG_SUMS)
def test_a_narrow_sum_rounds_once(form, element):
    source = f"""func.func @main(%a: memref<4096xT>) -> T {{
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0.0 : T
      {LONG_SUMS[form]}
      return %sum : T
    }}""".replace("T", element)
    # Each later term is under half a unit of a narrow total.
    x = np.full(4096, 2.0**-3, np.float16 if element == "f16" else np.float32)
    x[0] = 32 if form == "carried" else 1024
    wanted = 1088 if form == "carried" else 1536
    assert harness.run(source, x).results[0] == wanted


def test_64_bit_integers_at_16_lanes():
    lines = "%seven = arith.constant 7 : i64\n %r = arith.floordivsi %a, %seven : i64"
    x = np.arange(-40, 40) << 30
    got = harness.run(mapped(["i64"], "i64", lines), x, x, device=harness.LANES16).args[1]
    assert_array_equal(got, x // 7)


@pytest.mark.parametrize(
    ("op", "right"),
    [
        ("math.copysign %a, %b", np.copysign),
        ("arith.divf %a, %b", np.divide),
        ("arith.remf %a, %b", np.fmod),
        ("math.atan2 %a, %b", np.arctan2),
        ("math.powf %a, %b", np.power),
        ("math.log %a", lambda a, _: np.log(a)),
        ("math.sin %a", lambda a, _: np.sin(a)),
        ("math.trunc %a", lambda a, _: np.trunc(a)),
    ],
)
def test_f64_formulas_at_16_lanes(op, right):
    a, b = np.linspace(0.3, 40, 50), np.linspace(-3.1, 3.1, 50)
    source = mapped(["f64", "f64"], "f64", f"%r = {op} : f64")
    got = harness.run(source, a, b, a, device=harness.LANES16).args[2]
    assert_allclose(got, right(a, b), rtol=1e-12)


def test_f64_narrows_to_bf16_at_16_lanes():
    lines = "%narrow = arith.truncf %a : f64 to bf16\n%r = arith.extf %narrow : bf16 to f64"
    x = np.array([255, 257, 259, -2.5, 1 + 2**-8 + 2**-40])
    got = harness.run(mapped(["f64"], "f64", lines), x, x, device=harness.LANES16).args[1]
    assert_array_equal(got, [255, 256, 260, -2.5, 1 + 2**-7])


@pytest.mark.parametrize(
    ("whole", "x", "real", "then", "result", "right"),
    [
        ("i32", 2**26 + 1, "f32", "fptosi", "i32", 2**26),
        ("i32", 2**26 + 1, "f32", "fptoui", "i32", 2**26),
        ("i32", 2049, "f16", "fptosi", "i32", 2048),
        ("i32", 2**26 + 1, "f32", "extf", "f64", 2**26),
        ("i64", 2**60 + 2**36 + 1, "f64", "truncf", "f32", 2**60),
    ],
)
@pytest.mark.parametrize("first", ["sitofp", "uitofp"])
def test_an_integer_is_rounded_before_the_next_conversion(
    first, whole, x, real, then, result, right
):
    source = f"""func.func @main(%a: {whole}) -> {result} {{
      %real = arith.{first} %a : {whole} to {real}
      %r = arith.{then} %real : {real} to {result}
      return %r : {result}
    }}"""
    x = np.array(x, np.int32 if whole == "i32" else np.int64)
    assert harness.run(source, x).results[0] == right


def test_two_round_trips_through_f16_do_not_cancel():
    source = """func.func @main(%a: vector<4xf32>) -> vector<4xf32> {
      %h = arith.truncf %a : vector<4xf32> to vector<4xf16>
      %w = arith.extf %h : vector<4xf16> to vector<4xf32>
      %g = arith.truncf %w : vector<4xf32> to vector<4xf16>
      %r = arith.extf %g : vector<4xf16> to vector<4xf32>
      return %r : vector<4xf32>
    }"""
    got = harness.run(source, np.array([65536, 2049, 0.1, -1e9], np.float32)).results[0]
    assert_array_equal(got, [np.inf, 2048, np.float16(0.1), -np.inf])


ZEROS = {
    "constant": "%zero = arith.constant 0.0 : T",
    "that only the driver finds": """%i = linalg.index 0 : index
        %word = arith.index_cast %i : index to i32
        %none = arith.xori %word, %word : i32
        %zero = arith.sitofp %none : i32 to T""",
}


@pytest.mark.parametrize("element", ["f16", "f32", "f64"])
@pytest.mark.parametrize("zero", ZEROS)
@pytest.mark.parametrize("operands", ["%a, %zero", "%zero, %a"])
def test_a_division_with_a_known_zero(operands, zero, element):
    lines = f"{ZEROS[zero]}\n%r = arith.divf {operands} : T".replace("T", element)
    a = np.array([2, 0, -3, np.nan, -np.inf], element.replace("f", "float"))
    with np.errstate(all="ignore"):
        wanted = a / 0 if operands.startswith("%a") else 0 / a
    assert_array_equal(harness.run(mapped([element], element, lines, 5), a, a).args[1], wanted)


@pytest.mark.parametrize("op", ["mulf", "divf"])
def test_without_float_controls_a_constant_zero_keeps_nan(op):
    lines = f"%zero = arith.constant 0.0 : f32\n%r = arith.{op} %zero, %a : f32"
    a = np.float32([2, np.nan, np.inf, 0])
    out = harness.run(mapped(["f32"], "f32", lines, 4), a, a, device=harness.BASELINE)
    assert_array_equal(out.args[1], [0, np.nan, *([np.nan, 0] if op == "mulf" else [0, np.nan])])
