"""Elementwise ops. Most are MLIR's own, and stay as they are."""

import re
from collections.abc import Sequence
from dataclasses import replace

from .._ir import elements
from .._ir.builder import Unsupported, current, listed
from .._ir.elements import BOOL, F32, I32, Element
from .._ir.scalars import (
    Scalar,
    approximate,
    binary,
    bitcast,
    call,
    cast,
    constant,
    convert,
    maximum,
    minimum,
    spread,
    vector_type,
    where,
    wide_product,
)
from ._kernel import Kernel, translates
from ._sums import Meaning, Sum, coordinate, span_of
from ._syntax import Op
from ._tiles import Condition, Tile, index_of, mask_of, pointer_to, source_of, tile_of
from ._vectors import step

_MOST_TERMS = 24
# A larger factor belongs to a hash, which means to wrap.
_LARGEST_FACTOR = 1 << 24
_MODEST = (1 << 30) - 1
_MEANINGS = {
    **dict.fromkeys(["arith.divsi", "arith.shrsi"], Meaning.QUOTIENT),
    "arith.remsi": Meaning.REMAINDER,
    "arith.minsi": Meaning.MINIMUM,
    "arith.maxsi": Meaning.MAXIMUM,
}
_LARGEST_FLOAT8 = {elements.F8E4M3FN: 448, elements.F8E5M2: 57344}


def _as_it_is(kernel: Kernel, op: Op, tiles: Sequence[Tile]) -> Scalar:
    values, element = [each.value for each in tiles], op.type.element
    shape = values[0].shape
    properties = [f"predicate = {op.attributes['predicate']}"] if "cmp" in op.name else []
    if kernel.fuses and op.name in ("arith.addf", "arith.subf", "arith.mulf"):
        properties.append("fastmath = #arith.fastmath<contract>")
    types = f"({listed([x.type for x in values])}) -> {vector_type(shape, element)}"
    text = f'"{op.name}"({listed(values)}) <{{{listed(properties)}}}> : {types}'
    return Scalar(current().pure(text.replace(" <{}>", "")), element, shape=shape)


@translates(
    """arith.addf arith.subf arith.mulf arith.divf arith.remf arith.negf arith.cmpf arith.divui
    arith.remui arith.shrui arith.minui arith.maxui arith.minimumf arith.maximumf arith.minnumf
    arith.maxnumf arith.extf arith.truncf arith.sitofp arith.uitofp arith.fptosi arith.fptoui
    arith.bitcast arith.trunci math.floor math.ceil math.cos math.sin math.log math.log2 math.erf
    math.sqrt math.rsqrt math.absf math.absi math.fma"""
)
def unchanged(kernel: Kernel, op: Op, *tiles: Tile) -> Scalar:
    return _as_it_is(kernel, op, tiles)


def _constant(literal: str, element: Element) -> Tile:
    if element is BOOL:
        tile = tile_of(constant(literal == "true", BOOL))
        never = Condition(tile.conditions[0].atom, Sum.of(-1))
        return replace(tile, conditions=() if literal == "true" else (never,))
    if element.is_integral:
        return tile_of(constant(int(literal), element), Sum.of(int(literal)))
    return tile_of(Scalar(current().pure(f"arith.constant {literal} : {element}"), element))


def repeated(tile: Tile, shape: tuple[int, ...]) -> Tile:
    return tile.followed((), shape, lambda x: spread(x, shape)) if shape else tile


@translates("arith.constant")
def literal(kernel: Kernel, op: Op) -> Tile:
    text, kind = op.attributes["value"].partition(" : ")[0], op.type
    if splat := re.fullmatch(r"(?:dense<)?(?!0x\w{17})([-+.\w]+)>?", text):
        return repeated(_constant(splat[1], kind.element), kind.shape)
    text = re.sub(r"<(0x\w+)>", r'<"\1">', text)
    name = current().pure(f"arith.constant {text} : {vector_type(kind.shape, kind.element)}")
    return tile_of(Scalar(name, kind.element, shape=kind.shape))


@translates("ub.poison")
def poison(kernel: Kernel, op: Op) -> Tile:
    kind = op.type
    if kind.is_pointer:
        return pointer_to(kind.element, kind.shape, Sum(), ())
    return repeated(tile_of(constant(0, kind.element)), kind.shape)


@translates("tt.make_range")
def make_range(kernel: Kernel, op: Op) -> Tile:
    [size], start = op.type.shape, op.number("start")
    return tile_of(convert(step(size), I32) + start, coordinate(size) + start)


@translates("tt.get_program_id tt.get_num_programs")
def grid_query(kernel: Kernel, op: Op) -> Tile:
    return (kernel.program_ids if op.name.endswith("id") else kernel.grid)[op.number("axis")]


def _with_sum(x: Scalar, known: Sum | None) -> Tile:
    """Sums that are likely to wrap, or have grown large, are dropped."""
    if known is None or x.element.bits < 32:
        return tile_of(x)
    is_hash = x.element is I32 and any(
        abs(n) >= (_LARGEST_FACTOR if product else 1 << 30) for product, n in known.terms.items()
    )
    if is_hash or len(known.terms) > _MOST_TERMS or any(len(each) > 4 for each in known.terms):
        return tile_of(x, source_of(x, multiple=known.multiple))
    return tile_of(x, known)


def _shift(count: Tile) -> int | None:
    number = count.known.constant
    return 1 << number if number is not None and 0 <= number < count.element.bits - 1 else None


@translates("arith.addi arith.subi arith.muli arith.shli")
def polynomial(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    x = _as_it_is(kernel, op, [a, b])
    if a.sum is None or b.sum is None:
        return tile_of(x)
    if op.name == "arith.addi":
        return replace(_with_sum(x, a.sum + b.sum), storages=a.storages + b.storages)
    if op.name == "arith.subi":
        return replace(_with_sum(x, a.sum - b.sum), storages=() if b.storages else a.storages)
    factor = b.sum if op.name == "arith.muli" else _shift(b)
    return _with_sum(x, None if factor is None else a.sum * factor)


def _modest_index(kernel: Kernel, x: Tile) -> Scalar | None:
    """As indices whose range the compiler sees, if the launch keeps them in it."""
    span = span_of(x.known)
    start = x.known.uniform
    if not span or span[0] < 0 or not kernel.proves(start, -start + (_MODEST - span[1])):
        return None
    return index_of(x.known - start, x.shape) + (index_of(start) & _MODEST)


@translates(" ".join(_MEANINGS))
def bounded(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    x, meaning = _as_it_is(kernel, op, [a, b]), _MEANINGS[op.name]
    second = _shift(b) if op.name == "arith.shrsi" else b.sum
    if a.sum is None or second is None or x.element.bits < 32:
        return tile_of(x)
    first, second = a.sum, Sum.of(second)
    multiple = 1 if meaning is Meaning.QUOTIENT else min(first.multiple, second.multiple)
    source = source_of(x, meaning, (first, second), multiple)
    if not (first.along and span_of(first)) or second.along:
        return tile_of(x, source)
    # Tiles wrap or are clamped at the edge of an array, which most sizes do not need.
    if meaning is Meaning.REMAINDER and kernel.proves(first, second - first - 1):
        return tile_of(a.value, first)
    if meaning is Meaning.MINIMUM and kernel.proves(second - first):
        return tile_of(a.value, first)
    if op.name in ("arith.divsi", "arith.remsi") and kernel.proves(second - 1, -second + _MODEST):
        if (indices := _modest_index(kernel, a)) is not None:
            divisor = maximum(index_of(second) & _MODEST, second.multiple)
            source.value = binary("divide" if "div" in op.name else "remainder", indices, divisor)
    return tile_of(x, source)


@translates("arith.andi arith.ori arith.xori")
def logic(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    tile = tile_of(x := _as_it_is(kernel, op, [a, b]))
    if x.element is BOOL and op.name == "arith.andi":
        return replace(tile, conditions=tuple(dict.fromkeys(a.conditions + b.conditions)))
    if x.element is BOOL:
        return replace(tile, denials=a.denials + b.denials if op.name == "arith.ori" else ())
    if op.name == "arith.andi":
        multiple = max(a.known.multiple, b.known.multiple)
        tile = tile_of(x, source_of(x, Meaning.BITS, (a.known, b.known), multiple))
    return replace(tile, storages=a.storages + b.storages)


@translates("arith.extsi")
def sign_extend(kernel: Kernel, op: Op, a: Tile) -> Tile:
    return tile_of(_as_it_is(kernel, op, [a]), a.sum)


@translates("arith.extui")
def zero_extend(kernel: Kernel, op: Op, a: Tile) -> Tile:
    source = source_of(x := _as_it_is(kernel, op, [a]))
    source.least, source.most = 0, (1 << a.element.bits) - 1
    return tile_of(x, source)


@translates("arith.cmpi")
def compare(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Tile:
    tile = tile_of(_as_it_is(kernel, op, [a, b]))
    if a.sum is None or b.sum is None:
        return tile
    gap = b.sum - a.sum
    # Equal, and the four signed orders.
    slacks = {0: [gap, -gap], 2: [gap - 1], 3: [gap], 4: [-gap - 1], 5: [-gap]}
    if not (own := slacks.get(op.number("predicate"))):
        return tile
    half = 1 << a.element.bits - 1
    rooms = tuple(room for x in (a.sum, b.sum) for room in (x + half, -x + (half - 1)))
    conditions = tuple(Condition(tile.conditions[0].atom, each, rooms) for each in own)
    return replace(tile, conditions=conditions, denials=(-own[0] - 1,) if len(own) == 1 else ())


@translates("arith.select")
def select(kernel: Kernel, op: Op, condition: Tile, a: Tile, b: Tile) -> Tile:
    if all(each.is_plain and kernel.proves(*each.rooms) for each in condition.conditions):
        if kernel.proves(*condition.facts):
            return a
        # The compiler then skips the choice in tiles where all elements make the same.
        condition = replace(condition, vector=mask_of(condition.conditions, condition.shape))
    if a.vector is None:
        shared = Sum(a.known.terms.items() & b.known.terms.items())
        first, second = a.known - shared, b.known - shared
        shape = a.shape if condition.shape or first.along or second.along else ()
        chosen = where(condition.value, index_of(first, shape), index_of(second, shape))
        source = source_of(chosen, multiple=min(first.multiple, second.multiple))
        return pointer_to(a.element, a.shape, shared + Sum.of(source), a.storages + b.storages)
    x = where(condition.value, a.value, b.value)
    if a.sum is None or b.sum is None:
        return tile_of(x)
    multiple = min(a.sum.multiple, b.sum.multiple)
    source = source_of(x, Meaning.CHOICE, (a.sum, b.sum, *condition.facts), multiple)
    return replace(tile_of(x, source), storages=a.storages + b.storages)


@translates("tt.addptr")
def advance(kernel: Kernel, op: Op, pointer: Tile, offset: Tile) -> Tile:
    count = tile_of(convert(offset.value, I32)).known if offset.sum is None else offset.sum
    return replace(pointer, sum=pointer.known + count * (pointer.element.bits // 8))


@translates("tt.ptr_to_int")
def address_of(kernel: Kernel, op: Op, pointer: Tile) -> Tile:
    tile = tile_of(convert(pointer.value, op.type.element), pointer.known)
    return replace(tile, storages=pointer.storages)


@translates("tt.int_to_ptr")
def pointer_at(kernel: Kernel, op: Op, address: Tile) -> Tile:
    return pointer_to(op.type.element, address.shape, address.known, address.storages)


@translates("tt.bitcast")
def reinterpret(kernel: Kernel, op: Op, a: Tile) -> Tile | Scalar:
    if a.vector is None:
        return replace(a, element=op.type.element)
    return bitcast(a.vector, op.type.element)


@translates("tt.fp_to_fp")
def round_float(kernel: Kernel, op: Op, a: Tile) -> Scalar:
    x, to = a.value, op.type.element
    if "rounding" not in op.attributes or to.bits > x.element.bits:
        return convert(x, to)
    x = convert(x, x.element.wide)
    if limit := _LARGEST_FLOAT8.get(to):
        x = minimum(maximum(x, -limit), limit)
    return cast("truncf", x, to, "" if op.number("rounding") else "toward_zero")


@translates("math.exp math.exp2")
def exponential(kernel: Kernel, op: Op, a: Tile) -> Scalar:
    """Triton's are the device's own, and `libdevice` has the exact ones."""
    return (approximate if a.element is F32 else call)(op.name.removeprefix("math."), a.value)


@translates("tt.precise_sqrt")
def square_root(kernel: Kernel, op: Op, a: Tile) -> Scalar:
    return call("sqrt", a.value)


@translates("tt.precise_divf tt.approx_divf")
def divide(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Scalar:
    return a.value / b.value


@translates("tt.clampf")
def clamp(kernel: Kernel, op: Op, a: Tile, low: Tile, high: Tile) -> Scalar:
    above, below = ("maximum", "minimum") if op.number("propagateNan") else ("fmax", "fmin")
    return binary(below, binary(above, a.value, low.value), high.value)


@translates("tt.mulhiui")
def high_product(kernel: Kernel, op: Op, a: Tile, b: Tile) -> Scalar:
    whole = elements.unsigned(a.element.bits)
    return bitcast(wide_product(bitcast(a.value, whole), bitcast(b.value, whole))[1], a.element)


@translates("tt.elementwise_inline_asm")
def inline_assembly(kernel: Kernel, op: Op, *tiles: Tile) -> None:
    raise Unsupported("inline assembly runs only on its vendor's back end; write it with `tl` ops")


@translates("tt.print")
def device_print(kernel: Kernel, op: Op, *tiles: Tile) -> None:
    raise Unsupported("a kernel has no output stream; store the value, or set TRITON_INTERPRET=1")
