"""Draws a kernel's source. All its values are small integers, so every answer is exact."""

import random

HEAD = """import triton
import triton.language as tl

@triton.jit
def chain(a, b, c, d):
    return a * c % 7, (b * c + d) % 7

@triton.jit
def larger(a, i, b, j):
    wins = (a > b) | ((a == b) & (i < j))
    return tl.where(wins, a, b), tl.where(wins, i, j)

@triton.jit
def stepped(p, by, limit):
    if by > limit:
        return p + by
    return p - limit

@triton.jit(do_not_specialize={loose})
def kernel(x, y, ids, out, sums, n, m, s, t):
    a, b = tl.program_id(0), tl.program_id(1)
    r, c = tl.arange(0, {rows})[:, None], tl.arange(0, {columns})[None, :]
    zero = tl.zeros(({rows}, {columns}), tl.int32)
    own = out + (b * tl.num_programs(0) + a) * {room}
    seen = zero
"""
STORES = 6


class Drawing:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = lambda *options: self.random.choice(options)
        self.rows, self.columns = self.pick(1, 2, 4, 16, 32), self.pick(1, 4, 8, 16, 16, 64)
        self.room = (STORES + 1) * self.rows * self.columns
        self.dtype = self.pick("float32", "float32", "float16", "int32", "int8", "int64")
        self.scalars = ["a", "b", "n", "m", "s", "t"]
        self.indices, self.pointers, self.values = ["r", "c"], [], ["(zero + r - c)"]
        self.lines, self.depth, self.names, self.stores = [], 1, 0, 0
        for _ in range(self.random.randint(3, 10)):
            self.statement()
        self.store()
        self.line(self.last_store())
        loose = [name for name in "nmst" if self.random.random() < 0.4]
        head = HEAD.format(loose=loose, rows=self.rows, columns=self.columns, room=self.room)
        self.source = head + "".join(self.lines)

    def line(self, text):
        self.lines.append("    " * self.depth + text + "\n")

    def define(self, pool, text):
        self.names += 1
        self.line(f"v{self.names} = {text}")
        if pool is self.values:
            self.line(f"seen += v{self.names}")
        pool.append(f"v{self.names}")
        return pool[-1]

    def recent(self, pool):
        return self.pick(*pool, *pool[-2:], *pool[-2:])

    def small(self):
        return self.pick(1, 2, 3, 4, 8, 16, self.rows, self.columns)

    def divisor(self):
        return self.pick(self.small(), "n", "m", "tl.maximum(s, 1)")

    def scalar(self):
        a, b = self.recent(self.scalars), self.pick(*self.scalars)
        return self.pick(
            a,
            a,
            f"({a} * {self.small()})",
            f"({a} + {b})",
            f"({a} - {self.pick(b, self.small())})",
            f"({a} // {self.divisor()})",
            f"({a} % {self.divisor()})",
            f"tl.cdiv({a}, {self.small()})",
            f"tl.{self.pick('minimum', 'maximum')}({a}, {b})",
            f"tl.where({a} < {b}, {a}, {self.small()})",
            f"tl.load(ids + ({a} & 31))",
        )

    def index(self):
        i, k = self.recent(self.indices), self.scalar()
        return self.pick(
            i,
            f"({i} + {k})",
            f"(a * {self.rows} + r)",
            f"(b * {self.columns} + c)",
            f"({k} - {i})",
            f"({i} {self.pick('%', '%', '//')} {self.divisor()})",
            f"tl.{self.pick('minimum', 'maximum')}({i}, {k})",
            f"tl.where({i} < {k}, {i}, 0)",
            f"({i} {self.pick('>> 1', '<< 1', '& 7', '^ 3')})",
            f"({i} + {self.pick(*self.indices)})",
            f"tl.load(ids + ({i} & 31))",
        )

    def term(self):
        i = self.pick(self.index(), self.recent(self.indices), "r", "c")
        wide = self.pick(i, i, f"{i}.to(tl.int64)")
        return self.pick(wide, f"{wide} * {self.pick('s', 't', 'n', self.small(), -1)}")

    def pointer(self):
        if self.pointers and self.random.random() < 0.6:
            p = self.recent(self.pointers)
            return self.pick(
                p,
                p,
                f"({p} + {self.scalar()})",
                f"tl.where({self.condition()}, {p}, {self.pick(*self.pointers)})",
                f"tl.trans(tl.trans({p}) + {self.small()})",
                f"({p}.to(tl.int64) + 8).to({p}.dtype)",
            )
        base = self.pick(
            "x", "x", "y", f"stepped(x, tl.full((), 0, tl.int32) + {self.scalar()}, b)"
        )
        parts = [base, *(self.term() for _ in range(self.pick(1, 2, 2, 2, 3)))]
        return f"({' + '.join(parts)} + zero)"

    def condition(self):
        i, order = (
            self.pick(self.index(), self.recent(self.indices)),
            self.pick("<", "<", "<=", ">="),
        )
        other = self.pick("n", "m", self.scalar(), self.small(), self.pick(*self.indices))
        rare = f"({self.scalar()} {self.pick('<', '!=', '==')} {self.scalar()})"
        return self.pick(*[f"({i} {order} {other})"] * 5, rare, f"({self.value()} > 0)")

    def mask(self):
        parts = [self.condition() for _ in range(self.pick(1, 1, 2, 3))]
        return self.pick(" & ", " & ", " & ", " | ").join(parts)

    def value(self):
        return self.recent(self.values)

    def load(self, pointer=None):
        pointer = pointer or self.pointer()
        other = self.pick("0", "3", f"{self.value()}.to(tl.{self.dtype})")
        rest = self.pick("", *[f", ({self.mask()}) & (zero == 0), {other}"] * 3)
        rest = rest.replace(" & (zero == 0)", self.pick("", "", "", " & (zero == 0)"))
        return f"tl.load({pointer}{rest}).to(tl.int32)"

    def arithmetic(self):
        u, v, axis = self.value(), self.pick(*self.values), self.pick(0, 1)
        kind, shape = self.pick("float32", "float16", "int32", "int16"), (self.rows, self.columns)
        reverse = self.pick(True, False)
        back = "[None, :]" if axis == 0 else "[:, None]"
        position = f"(zero + {'rc'[axis]})"
        options = [
            f"{u}.to(tl.{kind}) {self.pick('+', '-', '*')} {v}.to(tl.{kind})",
            f"tl.where({self.mask()}, {u}, {v})",
            f"{u} + {self.index()}",
            f"tl.{self.pick('sum', 'max', 'min')}({u}.to(tl.{kind}), {axis}){back} + {v}",
            f"tl.{self.pick('sum', 'max', 'xor_sum')}({u}) + {v}",
            f"tl.{self.pick('argmax', 'argmin')}({u}, {axis}){back} + {v}",
            f"tl.reduce(({u}, {position}), {axis}, larger)[1]{back} + {v}",
            f"tl.cumsum({u}.to(tl.{self.pick('float32', 'int32')}), {axis}, {reverse})",
            f"tl.associative_scan(({u} & 3, {v} & 3), {axis}, chain, {reverse})[1]",
            f"tl.reshape(tl.trans({u}), {shape}) + {v}",
            f"tl.split(tl.reshape(tl.trans(tl.join({u}, {v}), 2, 0, 1), {(*shape, 2)}))[{axis}]",
            f"tl.gather({u}, {v} & {shape[axis] - 1}, {axis})",
            f"tl.histogram(tl.ravel({u}) & {self.columns - 1}, {self.columns})[None, :] + {v}",
        ]
        if shape[1] > 1:
            options += [f"tl.flip({u}, 1)", f"tl.sort({u}, descending={reverse})"][
                : 1 + (shape[1] < 32)
            ]
        if shape[1] >= 16:
            left, element = self.pick(u, self.load()), self.pick("float16", "float32", "int8")
            right = f"tl.load(y + tl.trans(c) * {self.pick('s', 1)} + c * {self.pick('t', 1)})"
            options += [f"tl.dot({left}.to(tl.{element}), {right}.to(tl.{element}))"] * 3
        return f"({self.pick(*options)}).to(tl.int32) % 5"

    def store(self):
        if self.stores == STORES:
            return
        rows, columns = self.rows, self.columns
        place = self.pick(
            f"r * {columns} + c",
            f"r + c * {rows}",
            f"({rows - 1} - r) * {columns} + (c + m) % {columns}",
        )
        start, self.stores = f"own + {self.stores * rows * columns}", self.stores + 1
        total = " + ".join(self.values[-3:])
        self.line(f"tl.store({start} + {place}, {total}{self.pick('', ', ' + self.mask())})")
        if self.random.random() < 0.3:
            self.define(self.values, f"tl.load({start} + r + c * {rows}) % 5")

    def last_store(self):
        """It keeps every value alive."""
        return f"tl.store(own + {STORES * self.rows * self.columns} + r * {self.columns} + c, seen)"

    def nested(self, head, changes, last=None):
        pools = [list(each) for each in (self.scalars, self.indices, self.pointers, self.values)]
        self.line(head)
        self.depth += 1
        for change in changes:
            for _ in range(self.pick(0, 0, 1)):
                self.statement()
            self.line(change())
        if last:
            self.line(last)
        self.depth -= 1
        self.scalars, self.indices, self.pointers, self.values = pools

    def control(self):
        p = self.define(self.pointers, self.pointer())
        i = self.define(self.indices, f"({self.index()}).to(tl.int32)")
        k = self.define(self.scalars, f"a + {self.scalar()}")
        total = self.define(self.values, self.value())
        changes = [
            lambda: f"{total} = ({total} + {self.load(p)}) % 5",
            lambda: self.pick(
                *[f"{p} += {self.pick('s', self.small(), self.scalar())}"] * 3,
                f"{p} += {self.term()}",
                f"{p} = {self.pointer()}",
            ),
            lambda: self.pick(f"{i} += {self.small()}", f"{i} = {i} * 2 % 13", f"{k} += s"),
        ]
        self.random.shuffle(changes)
        kind = self.pick("for", "for", "for", "while", "if")
        if kind == "if":
            self.nested(f"if {self.scalar()} < {self.scalar()} + a - a:", changes)
            if self.pick(True, False):
                self.nested("else:", changes[:2])
        else:
            self.loop(kind, changes)
        self.line(f"seen += {total}")

    def loop(self, kind, changes):
        counter = f"k{self.names}"
        bound = f"tl.minimum({self.scalar()}, 9)"
        if kind == "while":
            self.line(f"{counter} = b")
            return self.nested(f"while {counter} < {bound}:", changes, f"{counter} += 2")
        steps = self.pick(bound, "3", f"b, {bound}, 2", f"{bound}, 0, -3", "a, n, m", "0, m, 16")
        self.scalars.append(counter)
        self.nested(f"for {counter} in range({steps}):", changes)
        return self.scalars.remove(counter)

    def statement(self):
        kind = self.pick(*"sippllllvvvcccwwar"[: 18 if self.depth == 1 else 17])
        if kind == "c" and self.depth < 3:
            self.control()
        elif kind == "s":
            self.define(self.scalars, f"b + {self.scalar()}")
        elif kind == "i":
            self.define(self.indices, self.index())
        elif kind == "p":
            self.define(self.pointers, self.pointer())
        elif kind == "w":
            self.store()
        elif kind == "a":
            at = f"sums + ({self.index()} & 15) + zero"
            self.line(f"tl.atomic_add({at}, {self.value()}, ({self.mask()}) & (zero == 0))")
        elif kind == "r":
            self.nested(f"if a + {self.scalar()} > n + m:", [], f"{self.last_store()}; return")
        else:
            self.define(self.values, self.arithmetic() if kind == "v" else self.load())
