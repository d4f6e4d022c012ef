"""Control flow that carries several values, and swaps, repeats or drops them on the way.

A family that uses these has `any_value()`, which picks a value to carry, and `any_like(x)`, which
picks one of the type of `x`.
"""

from vector_programs import listed

from .draft import declared, types, with_types


def condition(p):
    if p.chance(0.1):
        return p.number(p.between(0, 1), "i1")
    if p.counters and p.chance():
        return p.scalar_op(f"arith.cmpi ult, {p.index(0, 3)}, {p.number(2)} : index", "i1")
    return p.varying(0, 1, "i1")


def trips(p):
    return p.number(p.between(0, 3)) if p.chance() else p.varying(0, 3)


def starts(p):
    first = p.any_value()
    return [
        first,
        *(
            p.any_like(first) if p.chance(0.7) else p.any_value()
            for _ in range(p.choose(0, 1, 1, 2))
        ),
    ]


def after_steps(p, models, most=3):
    """Some steps, and then a value for each of `models`: a new one, a carried one or an old one."""
    p.write(p.menu(), p.between(0, most))
    return [p.any_like(model) for model in models]


def copies(p, values):
    return [p.like(value) for value in values]


def assigned(names, values):
    return listed(f"{name} = {value}" for name, value in zip(names, values, strict=True))


def loop(p):
    first = starts(p)
    inner, results, counter = copies(p, first), copies(p, first), p.fresh()
    bounds = f"{p.number(0)} to {trips(p)} step {p.number(1)}"
    head = f"scf.for {counter} = {bounds} iter_args({assigned(inner, first)}) -> ({types(*first)})"
    with p.region(f"{listed(results)} = {head} {{", *inner, counter=counter):
        p.emit(f"scf.yield {with_types(after_steps(p, first))}")
    return results


def while_loop(p):
    """What the condition forwards need not be what the loop carries."""
    first, end = starts(p), trips(p)
    passed = [*first, *(p.choose(*first) for _ in range(p.choose(0, 1)))]
    before, after, results = copies(p, first), copies(p, passed), copies(p, passed)
    count, counter = p.fresh(), p.fresh()
    signature = f"({types(*first)}, index) -> ({types(*passed)}, index)"
    head = f"scf.while ({assigned(before, first)}, {count} = {p.number(0)}) : {signature}"
    with p.region(f"{listed(results)}, {p.fresh()} = {head} {{", *before, tail="} do {"):
        more = p.scalar_op(f"arith.cmpi slt, {count}, {end} : index", "i1")
        if p.chance(0.3):
            p.step(branch, more)
        forwarded = after_steps(p, passed, 1)
        p.emit(f"scf.condition({more}) {listed(forwarded)}, {count} : {types(*passed)}, index")
    with p.region(f"^bb0({declared(after)}, {counter}: index):", *after, counter=counter):
        following = p.scalar_op(f"arith.addi {counter}, {p.number(1)} : index")
        p.emit(f"scf.yield {with_types([*after_steps(p, first), following])}")
    return results


def branch(p, decided_by=None):
    results = copies(p, starts(p))
    head = f"{listed(results)} = scf.if {decided_by or condition(p)} -> ({types(*results)}) {{"
    for line, tail in ((head, "} else {"), ("", "}")):
        with p.region(line, tail=tail):
            p.emit(f"scf.yield {with_types(after_steps(p, results, 2))}")
    return results


def switch(p):
    results = copies(p, starts(p))
    head = f"{listed(results)} = scf.index_switch {p.varying(0, 3)} -> {types(*results)}\n"
    for line in (f"{head}case 0 {{", "case 2 {", "default {"):
        with p.region(line):
            p.emit(f"scf.yield {with_types(after_steps(p, results, 1))}")
    return results


def select(p):
    x = p.any_value()
    return p.op(f"arith.select {condition(p)}, {x}, {p.any_like(x)} : $", x)


def call(p):
    """A function that is called once, or twice with other values."""
    given, name = starts(p), f"@f{p.steps}"
    with p.function(name, copies(p, given)) as returned:
        returned += after_steps(p, given)
    results = []
    for _ in range(p.choose(1, 1, 2)):
        made = copies(p, given)
        signature = f"({types(*given)}) -> ({types(*given)})"
        p.emit(f"{listed(made)} = func.call {name}({listed(given)}) : {signature}")
        results += made
        given = [p.choose(new, p.any_like(new)) for new in made]
    return results


def steps(p):
    nested = {loop: 3, while_loop: 2, branch: 3, switch: 0.5, call: 1}
    return {select: 1} | {
        step: weight / 3**p.depth for step, weight in nested.items() if p.depth < 2
    }


class Carrier:
    """Picks among all values, and not just the latest, so that old ones stay live."""

    def among(self, values):
        value = values[-1] if self.chance(0.4) else self.random.choice(values)
        self.taken.add(value.name)
        return value

    def any_value(self):
        values = [value for value in self.pool if value.kind == self.kind]
        return self.among(values)

    def any_like(self, model):
        values = [v for v in self.pool if (v.type, v.shape) == (model.type, model.shape)]
        if values:
            return self.among(values)
        fresh = self.like(model)
        self.provide(fresh)
        return fresh
