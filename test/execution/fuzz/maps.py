"""`linalg.generic` with maps that are no permutation: diagonals, constants, strides and windows."""

import math
from dataclasses import dataclass, replace

from vector_programs import is_float

from . import arrays, linalg, numbers
from .arrays import Arrays


class Maps(Arrays):
    def compose(self):
        self.most_elements = self.choose(32, 64, 256)
        self.write(self.menu(), self.between(1, 4))

    def menu(self):
        around = {linalg.elementwise: 3, linalg.transpose: 1, arrays.reshape: 1, arrays.concat: 1}
        return {odd_generic: 10, measure: 1, arrays.strided_slice: 1} | around


@dataclass(frozen=True)
class Index:
    """One result of a map. A bare loop is its number, and needs a size of just `reach`."""

    text: int | str
    reach: int

    def size(self, p):
        return self.reach + (0 if isinstance(self.text, int) else p.choose(0, 0, 1, 2))


def one_to_one(p, loops, d):
    """An index that differs for each trip of loop `d`."""
    n, step, start = loops[d], p.between(1, 3), p.between(0, 2)
    if p.chance(0.6):
        return Index(d, n)
    if p.chance(0.25):
        return Index(f"{n - 1 + start} - d{d}", n + start)
    start += step == 1
    return Index(f"d{d} * {step} + {start}", (n - 1) * step + start + 1)


def constant(p):
    at = p.choose(0, 0, 1, 2)
    return Index(str(at), at + 1)


def window(p, loops, a, b):
    step, spacing = p.choose(1, 1, 2), p.choose(1, 1, 2)
    reach = (loops[a] - 1) * step + (loops[b] - 1) * spacing + 1
    return Index(f"d{a} * {step} + d{b} * {spacing}", reach)


def any_index(p, loops):
    a, b, k = p.between(0, len(loops) - 1), p.between(0, len(loops) - 1), p.between(2, 3)
    if p.chance(0.6):
        return one_to_one(p, loops, a)
    divided = Index(f"d{a} floordiv {k}", (loops[a] - 1) // k + 1)
    return p.choose(
        constant(p), window(p, loops, a, b), divided, Index(f"(d{a} + d{b}) mod {k}", k)
    )


def read_from(p, loops, x):
    """Indices that stay inside `x`."""
    indices = []
    for size in x.shape:
        drawn = (any_index(p, loops) for _ in range(5))
        fitting = [
            i for i in drawn if i.reach == size or (i.reach < size and isinstance(i.text, str))
        ]
        indices.append(fitting[0] if fitting else Index(str(size - 1), size))
    return indices


def written(p, loops, reduced):
    """Indices at which no two trips of the parallel loops meet."""
    parallel = [d for d in p.order(len(loops)) if d not in reduced]
    if not parallel and p.chance(0.4):
        return [any_index(p, loops)]
    indices = [one_to_one(p, loops, d) for d in parallel]
    if len(parallel) > 1 and p.chance(0.15):
        a, b = parallel[:2]
        indices[:2] = [Index(f"d{a} * {loops[b]} + d{b}", loops[a] * loops[b])]
    for _ in range(p.choose(0, 1, 1, 2)):
        extra = one_to_one(p, loops, p.choose(*parallel)) if parallel and p.chance() else None
        indices.insert(p.between(0, len(indices)), extra or constant(p))
    return indices


def odd_generic(p):
    x = p.find(lambda v: v.exact and v.rank)
    choices = [n for n in (x.shape if x else ()) if n <= 9] + [p.size(9) for _ in range(2)]
    loops = [p.choose(*choices) for _ in range(p.choose(1, 1, 2, 2, 3))]
    element = x.element if x else p.element()
    reduced = [d for d in range(len(loops)) if p.chance(0.3)]
    terms = math.prod(loops[d] for d in reduced)
    out = written(p, loops, reduced)
    maps = [
        [any_index(p, loops) for _ in range(p.between(1, 3))] for _ in range(not x or p.chance())
    ]
    taken = read_from(p, loops, x) if x else []
    for d, n in enumerate(loops):
        if Index(d, n) not in [*out, *taken, *(i for indices in maps for i in indices)]:
            maps += [[]] * (not maps or len(maps[-1]) > 2)
            maps[-1] += [Index(d, n)] * p.choose(1, 1, 2)
    shapes = [[i.size(p) for i in indices] for indices in [*maps, out]]
    if max(map(math.prod, shapes)) > 2048:
        return None
    inputs = [(x, taken)] * bool(x)
    inputs += [(linalg.operand(p, s, element), m) for s, m in zip(shapes, maps, strict=False)]
    sums = reduced and element != "i1" and numbers.room_for(element, terms) >= 1

    def body(first, *others):
        *others, old = others
        for other in others:
            first = numbers.combine(p, first, other)
        if p.chance(0.2):
            place = linalg.position(p, p.between(0, len(loops) - 1), element)
            first = numbers.combine(p, first, place)
        if sums:
            first = numbers.tame(p, first, numbers.room_for(element, terms))
            bound = terms * first.bound + old.bound
            return [
                numbers.binary(p, "addf" if is_float(element) else "addi", first, old, bound=bound)
            ]
        if reduced:
            return [numbers.binary(p, "maximumf" if is_float(element) else "xori", first, old)]
        result = numbers.combine(p, first, old) if p.chance(0.3) else first
        # What the map misses stays.
        return [replace(result, bound=max(result.bound, old.bound))]

    operands = [(value, [i.text for i in indices]) for value, indices in inputs]
    start = linalg.filled if p.chance(0.3) else lambda *how: linalg.operand(*how, 100)
    outs = [(start(p, shapes[-1], element), [i.text for i in out])]
    return linalg.generic(p, len(loops), operands, outs, body, reduced)[0]


def measure(p):
    x = p.pick()
    p.taken.discard(x.name)
    return p.scalar_op(f"tensor.dim {x}, {p.number(p.between(0, x.rank - 1))} : {x.type}")
