"""Random kernels of the kinds that transforms meet, each with calls that suit it.

All share one signature. The simulator drops the calls that leave buffers of ELEMENTS.
"""

import re
import textwrap
from dataclasses import dataclass, field

import collective_kernels
import idle_kernels
import lockstep_kernels
import staged_loops
import wide_generator
from generated_loops import appends, lookups, searches, triangles
from shared_work import costly_arithmetic, shared_work

from clwhy.records.launch import Launch
from clwhy.transforms.formulas import Invocation

ELEMENTS = 1 << 13
BUFFERS = ("a", "b", "out", "count")
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_FLOAT_ADD = """\
void add(volatile global float *p, float v)
{
    union { uint u; float f; } old, next;
    do {
        old.f = *p;
        next.f = old.f + v;
    } while (atomic_cmpxchg((volatile global uint *)p, old.u, next.u) != old.u);
}
"""


@dataclass
class Sample:
    family: str
    element: str  # of a, b and out
    dimensions: int = 1
    text: str = ""
    macros: dict = field(default_factory=dict)  # the values that each may take, the usual first
    aliases: list = field(default_factory=lambda: [("a", "b")])  # pairs that may be one buffer
    widest: int | None = None  # of a group's sides. With it, a host must choose the group.
    has_scratch: bool = False  # a last argument, in local memory
    least_bins: int = 4
    steps: tuple = ()
    predefined: dict = field(default_factory=dict)

    def call(self, random, like=None):
        """Without `like`, one that a person would tune for. With it, one that is partly alike."""

        def strays(chance):
            return like is not None and random.random() < chance * boldness

        boldness = random.choice([0.3, 1, 2])
        sides = [[4, 8, 16, 32, 64], [2, 4, 8, 16]][self.dimensions - 1]
        group = [random.choice(sides) for _ in range(self.dimensions)]
        if like and like.launch.local_size and not strays(0.3):
            group = list(like.launch.local_size[: self.dimensions])
        group = [random.choice([1, 3, 5, 6, 12]) if strays(0.1) else side for side in group]
        group = [min(side, self.widest or side) for side in group]
        unit, most = [(64, 128), (16, 32)][self.dimensions - 1]
        sizes = [random.randint(1, most // unit) * unit for _ in group]
        sizes = [
            random.randint(1, most // random.choice([1, 8])) if strays(0.3) else n for n in sizes
        ]
        sizes = [-(-size // side) * side for size, side in zip(sizes, group, strict=True)]
        offset = [random.choice([0, 1, 16]) for _ in sizes] if strays(0.15) else None
        n, m = [*sizes, random.choice([4, 8, 16, 32])][:2]
        n, m = (
            max(v - random.choice([1, 3, 16]), 0) if random.random() < 0.15 else v for v in (n, m)
        )
        n, m = (
            random.choice([0, 1, 2, v // 2, v + 4, v + 7]) if strays(0.2) else v for v in (n, m)
        )
        s = like.numbers["s"] if like and not strays(0.4) else random.choice([1, 2, 3, 4, 8, 16])
        extra = [1] * strays(0.04)  # one more dimension, which the kernel ignores
        gives_group = self.widest or random.random() > 0.2
        launch = Launch(
            (*sizes, *extra),
            (*group, *extra) if gives_group else None,
            offset and (*offset, *[0] * len(extra)),
        )
        nbytes = dict.fromkeys(BUFFERS, ELEMENTS * 4)
        nbytes["count"] = 4 * self.least_bins * (random.choice([1, 2, 5]) if strays(0.3) else 1)
        nbytes |= {"scratch": 8 * 17 * group[0]} if self.has_scratch else {}
        overlaps = [frozenset(random.choice(self.aliases))] if strays(0.3) else []
        alignments = {random.choice(BUFFERS): random.choice([8, 16])} if strays(0.15) else {}
        for pair in (pair for pair in overlaps if pair & alignments.keys()):  # they are one buffer
            alignments = dict.fromkeys(pair, *alignments.values())
        numbers = {"n": n, "m": m, "s": s, "bins": nbytes["count"] // 4}
        return Invocation(launch, numbers, nbytes, frozenset(overlaps), alignments)


def sample(random, family):
    return _Writer(random, family).written()


class _Writer:
    searches, lookups, appends, triangles = searches, lookups, appends, triangles
    long_folds, long_scans = staged_loops.long_folds, staged_loops.long_scans

    def __init__(self, random, family):
        self.random, self.pick, self.above = random, random.choice, []
        needs_float = family in ("arithmetic", "float_sum")
        element = "float" if needs_float else self.pick(["float", "float", "uint"])
        self.sample = Sample(family, element)
        self.T = element
        if family != "float_sum" and self.maybe(0.25):
            others = ["double", "float" if needs_float else "uint"]
            self.T, self.sample.macros["T"] = "T", [element, *others]
        self.I = self.pick(["int", "int", "int", "uint", "size_t", "long"])
        self.number = self.pick(["int", "int", "uint"])

    def written(self):
        body, sample = getattr(self, self.sample.family)(), self.sample
        head = (
            "(global const T *a, global const T *b, global T *out, global uint *count,\n"
            f"    {self.number} n, {self.number} m, int s, int bins"
            f"{', local T *scratch' * sample.has_scratch})"
        )
        parts = [*self.above, f"kernel void k{head}\n{_block(body)}\n"]
        if self.maybe(0.2):  # it shares the helpers
            parts.append(f"kernel void twin{head}\n{_block(body)}\n")
        text = re.sub(r"\bT\b", self.T, "\n".join(parts))
        sample.text = text.replace("\n", "\r\n") if self.maybe(0.1) else text
        return sample

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def constant(self, *values):
        """A number, or a macro that may be any of them."""
        values = self.random.sample(values, len(values))
        if self.maybe(0.6):
            return str(values[0])
        name = f"C{len(self.sample.macros)}"
        self.sample.macros[name] = list(map(str, values))
        if self.maybe(0.3):
            self.above.append(f"#ifndef {name}\n#define {name} {values[-1]}\n#endif")
        return name

    def id(self, d):
        if self.maybe(0.7):
            return f"get_global_id({d})"
        if self.maybe(0.75):
            return f"get_group_id({d}) * get_local_size({d}) + get_local_id({d})"
        self.sample.widest = 16
        return f"get_group_id({d}) * 16 + get_local_id({d})"

    def guarded(self, inside, outside, lines, is_needed=False):
        forms = [[f"if ({inside}) {_block(lines)}"], [f"if ({outside})", "    return;", *lines]]
        return self.pick(forms if is_needed else [*forms, lines])

    def line(self, lines, is_needed=False):
        """For each i."""
        bound = self.pick(["n", "n", "n", "n + s", "n / 2"]) if not is_needed else "n"
        guarded = self.guarded(f"i < {bound}", f"i >= {bound}", lines, is_needed)
        return [f"{self.I} i = {self.id(0)};", *guarded]

    def plane(self, lines, is_needed=True):
        """For each x below n and y below m, whichever dimension each lies along."""
        self.sample.dimensions = 2
        first, second = self.pick([(0, 1), (0, 1), (1, 0)])
        ids = f"{self.I} x = {self.id(first)}, y = {self.id(second)};"
        return [ids, *self.guarded("x < n && y < m", "x >= n || y >= m", lines, is_needed)]

    def at(self, row, width, column):
        form = self.pick(["plain", "plain", "macro", "helper"])
        definition = {
            "macro": "#define CELL(r, w, c) ((r) * (w) + (c))",
            "helper": "int cell(int r, int w, int c) { return r * w + c; }",
        }.get(form)
        if definition is None:
            return f"{row} * {width} + {column}"
        self.above += [definition] * (definition not in self.above)
        return f"{'CELL' if form == 'macro' else 'cell'}({row}, {width}, {column})"

    def value(self, *terms):
        first, second = self.pick(terms), self.pick(terms)
        scale = self.constant(2, 3, 5)
        forms = [f"{first} * {second}", f"{first} + {scale} * {second}", f"max({first}, {second})"]
        if self.maybe(0.15):
            self.sample.macros["PLUS"] = self.pick([[None, "1"], ["1", None]])
            text = (
                "#ifdef PLUS\n#define MIX(p, q) (p + q)\n#else\n#define MIX(p, q) (p * q)\n#endif"
            )
            self.above += [text] * (text not in self.above)
            return f"MIX({first}, {second})"
        return self.pick([*forms, first])

    def loop(self, j, bound):
        signed = self.I in ("int", "long") and self.number == "int"
        forms = [f"{j} = 0; {j} < {bound}; {j}++"] * 5
        forms += [f"{j} = 1; {j} < {bound}; {j} += 2", f"{j} = s; {j} < {bound}; ++{j}"]
        forms += [f"{j} = 0; {j} < {bound}; {j} += s"]
        forms += [
            f"{j} = {bound} - 1; {j} >= 0; {j}--",
            f"{j} = 0; {j} <= {bound} - 1; {j}++",
        ] * signed
        return f"for ({self.I} {self.pick(forms)})"

    def shared_work(self):
        return shared_work(self)

    def costly_arithmetic(self):
        return costly_arithmetic(self)

    def elements(self):
        self.sample.aliases += [("a", "out"), ("b", "out")]
        store = f"out[i] {self.pick(['=', '+='])} {self.value('a[i]', 'b[i]', 'v')}"
        extra = self.pick(
            ["", "", "", " + s", " + i", " + get_global_size(0)", " + get_local_id(0)"]
        )
        self.sample.widest = 64 if "local" in extra else None
        return self.line([f"T v = {self.value('a[i]', 'b[i]')};", f"{store}{extra};"])

    trees, scans = collective_kernels.trees, collective_kernels.scans
    sections = collective_kernels.sections

    def branches(self):
        self.sample.aliases += [("a", "out")]
        test = self.pick([f"i % {self.constant(2, 3, 4)} == 1", "v > 3", "(i & 7) == 0"])
        work = f"    {self.loop('j', 'm')} v += b[j] + j / 4;"
        early = self.pick([[], [], ["out[i] += 1;"]])
        return self.line(["T v = a[i];", *early, f"if ({test})", work, "out[i] += v;"])

    def flat(self):
        width = self.pick(["s", "s", self.constant(4, 8, 6)])
        column = self.pick([f"i % {width}", f"i - r * {width}"])
        load = f"a[{self.at('c', 500, 'r')}]"
        return self.line([f"{self.I} r = i / {width}, c = {column};", f"out[i] = {load} + b[r];"])

    def stencil(self):
        here = self.at("y", "n", "x")
        near = self.value("a[i - 1]", "a[i + 1]", "a[i + n]", "b[i - n]")
        inner = "if (x > 0 && y > 0 && x + 1 < n && y + 1 < m)"
        return self.plane([f"{self.I} i = {here};", inner, f"    out[i] += {near};"])

    def transpose(self):
        is_bare = self.maybe(0.3)
        width, height = (100, 100) if is_bare else ("n", "m")
        load = self.value(f"a[{self.at('y', width, 'x')}]", f"b[{self.at('y', width, 'x')}]")
        return self.plane([f"out[{self.at('x', height, 'y')}] += {load};"], not is_bare)

    def product(self):
        is_bare, depth = self.maybe(0.3), self.pick(["s", "n", "m", self.constant(8, 16, 5)])
        left, right = self.at("y", depth, "j"), self.at("j", "n", "x")
        target = f"out[{self.at('y', 100 if is_bare else 'n', 'x')}]"
        term = f"a[{left}] * b[{right}];"
        if self.maybe(0.25):
            return self.plane([self.loop("j", depth), f"    {target} += {term}"], not is_bare)
        lines = ["T v = 0;", self.loop("j", depth), f"    v += {term}", f"{target} += v;"]
        return self.plane(lines, not is_bare)

    def rows(self):
        here = self.pick([self.at("i", "m", "j"), self.at("j", 500, "i")])
        self.sample.aliases += [("a", "out")]
        loop, work = self.loop("j", "m"), f"out[{here}] += {self.value(f'a[{here}]', 'b[j]')};"
        carried = f"if (j >= s) out[{self.at('i', 'm', 'j')}] += out[i * m + j - s];"
        wrapped = (
            f"out[i * 64 + {self.pick(['j % 64', '(j ^ 1)', 'j % s', 'j * (s & 1)'])}] += b[j];"
        )
        return self.line([f"{loop} {_block([self.pick([work, work, work, carried, wrapped])])}"])

    def sums(self):
        term = self.value(f"a[{self.at('i', 'm', 'j')}]", "b[j]", "b[i + j]")
        loop, form = self.loop("j", "m"), self.random.randrange(6)
        if form == 0:
            self.sample.aliases += [("a", "out")]
            return self.line(["out[i] = 1;"] * self.maybe() + [loop, "    out[i] += a[i] + b[j];"])
        if form == 1:
            return self.line([loop, f"    if (b[j] > 2) out[i] += {term};"])
        step = self.pick([f"v += {term};", f"v += {term};", f"v = max(v, {term});"])
        lines = [f"T v = {self.pick(['0', 'b[i]', self.constant(0, 1)])};", loop, f"    {step}"]
        if form == 2:
            parameters = f"global const T *a, global const T *b, {self.I} i, {self.number} m, int s"
            self.above.append(f"T total({parameters})\n{_block([*lines, 'return v;'])}")
            return self.line(["out[i] = total(a, b, i, m, s);"])
        after = [self.loop("t", "m"), "    out[i * m + t] = v + b[t];"]
        return self.line([*lines, *(after if form == 3 else ["out[i] += v;"])])

    def strides(self):
        self.sample.aliases += [("a", "out")]
        index, own = self.I, self.id(0)
        work = self.pick([f"out[i] += {self.value('a[i]', 'b[i]')};", "v += (uint)a[i];"])
        loop = self.pick(
            [
                [f"for ({index} i = get_global_id(0); i < n * 4; i += get_global_size(0))", work],
                [
                    f"{index} first = ({own}) * s, end = min(first + s, ({index})(n * 4));",
                    f"for ({index} i = first; i < end; i++)",
                    work,
                ],
                [
                    f"for ({index} j = 0; j < s; j++)",
                    _block([f"{index} i = ({own}) * s + j;", "if (i >= n * 4) break;", work]),
                ],
            ]
        )
        return ["uint v = 0;", *loop, "atomic_add(count, v);"] if "v +=" in work else loop

    def pictures(self):
        """Each work-item has a few rows, or one, of a plane of bytes."""
        self.sample.dimensions, each = 2, self.pick(["s", "1", self.constant(1, 1, 2)])
        self.sample.macros["FLIP"] = self.pick([[None, "1"], ["1", None]])
        self.above.append("#define AT(p, at) *(global T *)((global uchar *)p + at)")
        work = ["#ifdef FLIP", "AT(out, at) += 1 + AT(a, at);", "#else", "AT(out, at) += b[x];"]
        work, step = [*work, "#endif"], "at += 128 * sizeof(T)"
        ahead = f"for (int y = top, end = min((int)m, top + {each}); y < end; ++y, {step})"
        inside = ["if (top + turn < m)", _block([*work, f"{step};"])]
        loops = [[ahead, _block(work)], [f"for (int turn = 0; turn < {each}; turn++)", *inside]]
        at = "int at = mad24(top, 128, x) * (int)sizeof(T);"
        ids = f"int x = {self.id(0)}, top = get_global_id(1) * {each};"
        return [ids, *self.guarded("x < n", "x >= n", [at, *self.pick(loops)], is_needed=True)]

    def flags(self):
        flag = self.pick(["*count = 1;", "count[s % 4] = bins;", "count[1] = 7;"])
        other = self.pick(["", "", f"if (i == 5) {flag}", "if (i == 5) count[0] = 1;"])
        other = other if flag == "*count = 1;" or "count[0]" not in other else ""
        marks = [self.loop("j", "m"), f"    if (a[i + j] > b[j] + s) {flag}"]
        return self.line([*marks, other, "out[i] = a[i];"])

    def atomics(self):
        place = self.pick(
            ["count", "&count[1]", "&count[(uint)(a[i] + i) % bins]", "count + s % 4"]
        )
        verb = self.pick(["add", "add", "max", "xor", "sub"])
        update = f"atomic_{verb}({place}, (uint)b[i + j]);"
        forms = [["int j = s;", update], [self.loop("j", "m"), f"    {update}"]]
        return self.line([*self.pick(forms), *["out[i] += a[i];"] * self.maybe()])

    def float_sum(self):
        self.above.append(_FLOAT_ADD)
        return self.line([f"add(out, {self.value('a[i]', 'b[i]')});"])

    def local_memory(self):
        own, other = "get_local_id(0)", "get_local_size(0) - 1 - t"
        width = self.pick([self.constant(8, 16), "s"])
        form = self.random.randrange(4)
        self.sample.has_scratch = form == 3
        declared, mine, theirs = [
            ("local T tile[64][16];", "tile[t][j]", f"tile[{other}][j]"),
            ("local T tile[1024];", f"tile[t * {width} + j]", f"tile[({other}) * {width} + j]"),
            ("local T tile[2048];", "tile[t * 2 + j * 128]", f"tile[({other}) * 2 + j * 128]"),
            ("", f"scratch[t * {width} + j]", f"scratch[({other}) * {width} + j]"),
        ][form]
        each = f"for (int j = 0; j < {width}; j++)"
        lines = [declared, f"int t = {own};", f"{self.I} i = {self.id(0)};"]
        lines += [each, f"    {mine} = a[i + j];", _BARRIER, each, f"    out[i] += {theirs} * j;"]
        self.sample.widest = self.sample.widest or 64
        return lines

    def local_plane(self):
        lines = self.plane(["out[y * n + x] += tile[0][0] + tile[r][c] + get_group_id(1);"])
        self.sample.widest = 16
        return [
            f"local T tile[16][{self.constant(16, 32)}];",
            "int r = get_local_id(0), c = get_local_id(1);",
            "tile[r][c] = a[get_global_id(0) * 3 + get_global_id(1)];",
            _BARRIER,
            *lines,
        ]

    lockstep, sweeps = lockstep_kernels.lockstep, lockstep_kernels.sweeps
    neighbours, streams = wide_generator.neighbours, wide_generator.streams
    walks = wide_generator.walks

    def private_arrays(self):
        self.sample.aliases += [("a", "out")]
        used = self.pick(["s", self.constant(4, 8, 16)])
        each = f"for (int j = 0; j < {used}; j++)"
        read = self.pick(
            [[each, "    out[i] += t[j];"], ["out[i] = 1;", f"out[i] += t[(uint)i % {used}];"]]
        )
        lines = self.line([each, f"    t[j] = {self.value('a[i]', 'b[j]')} + j;", *read])
        return [f"T t[{self.constant(16, 32)}];", *lines]

    def arithmetic(self):
        self.sample.aliases += [("a", "out")]
        power = self.pick([self.constant(2, 3), "s % 3"])
        terms = ["log(w)", f"pown(a[i], {power})", "b[j] / w", "0.5 * b[j]", "j / 4 + (j + s) % 8"]
        term = " + ".join(self.random.sample(terms, 3))
        start = f"{self.pick(['T', 'T', 'double'])} v = 0;"
        return self.line(
            [start, "T w = s + 1;", self.loop("j", "m"), f"    v += {term};", "out[i] = v;"]
        )

    idle_ids, idle_groups = idle_kernels.idle_ids, idle_kernels.idle_groups


FAMILIES = (
    *("trees", "scans", "sections"),
    *("elements", "branches", "flat", "stencil", "transpose", "product", "rows", "sums", "strides"),
    *("atomics", "float_sum", "local_memory", "local_plane", "private_arrays", "arithmetic"),
    *("searches", "lookups", "appends", "triangles"),
    *("long_folds", "long_scans"),
    *("lockstep", "sweeps"),
    *("neighbours", "streams", "walks"),
    *("idle_ids", "idle_groups"),
    *("shared_work", "costly_arithmetic"),
    *("pictures", "flags"),
)


def _block(lines):
    text = "\n".join(filter(None, lines))
    return "{\n" + textwrap.indent(text, "    ") + "\n}"
