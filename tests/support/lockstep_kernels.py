"""Random kernels for the jam: statements of every kind, on values that vary along some ids only.

A few variables serve for everything, as in code that declares them at the top. Each work-item
stores to a place of its own, and a tile is filled only between two barriers.
"""

import textwrap

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_VARIABLES = ("u", "v", "w", "z")
_HELPERS = {
    "bump": "void bump(uint *to, uint by) { *to += by * 3; }",
    "least": "uint least(uint p, uint q) { if (p < q) return p; return q + 1; }",
    "total": (
        "uint total(global const T *from, uint at, int count)\n{\n    uint v = 0;\n"
        "    for (int j = 0; j < count; j++)\n        v += (uint)from[(at + j) % 512];\n"
        "    return v;\n}"
    ),
    "fill": (
        "void fill(local uint *tile, int at, uint v)\n{\n"
        f"    {_BARRIER}\n    tile[at] = v;\n    {_BARRIER}\n}}"
    ),
    "TWICE": "#define TWICE(x) ((x) + (x))",
    "STIR": "#define STIR(x) do { x = x * 5 + 1; } while (0)",
}


def lockstep(writer):
    return _Lockstep(writer).lines()


class _Lockstep:
    def __init__(self, writer):
        self.writer, self.pick, self.maybe = writer, writer.pick, writer.maybe
        self.sample, self.counters, self.count = writer.sample, [], 0
        self.has_tiles = self.maybe(0.6)

    def lines(self):
        sample, is_plane = self.sample, self.maybe(0.6)
        sample.dimensions = 1 + is_plane
        row = "get_global_id(1)" if is_plane else "0"
        lines = [f"const int x = get_global_id(0), y = {row};", "const int slot = y * 128 + x;"]
        self.ids = ["x", "y", "s", "m"]
        if self.has_tiles:
            sample.widest, sample.has_scratch = 16, not is_plane and self.maybe()
            self.ids = ["gx", "gy", "own", "own", "s", "m", self.pick(["x", "get_num_groups(0)"])]
            lines += [
                "local uint first[256], second[16][16];",
                "int gx = get_group_id(0), gy = get_group_id(1);",
                "const int own = get_local_id(1) * get_local_size(0) + get_local_id(0);",
                "const int all = get_local_size(0) * get_local_size(1);",
            ]
        inside, outside = ("gx < s * 2", "gx >= s * 2") if self.has_tiles else self._bounds()
        early = self.maybe(0.6)
        start = [f"uint {name} = {self.pick(self.ids)};" for name in _VARIABLES]
        start.append(f"uint kept[2] = {{{self.pick(self.ids)}, 0}};")
        code = [*start * early]
        if self.has_tiles:
            code += [f"{place} = {self.pick(self.ids)};" for place in self._places("own")]
            code.append(_BARRIER)
        code += self._block(0, together=self.has_tiles, in_loop=False)
        code.append("out[slot] += (u + 3 * v + 5 * w + 7 * z + kept[0] + kept[1]) % 251;")
        return lines + start * (not early) + self.writer.guarded(inside, outside, code)

    def _bounds(self):
        return self.pick([("x < n && y < m", "x >= n || y >= m"), ("x + y < n", "x + y >= n")])

    def _places(self, at):
        places = [f"first[{at}]", f"second[({at}) / 16][({at}) % 16]"]
        return places + [f"scratch[{at}]"] * self.sample.has_scratch

    def _helper(self, name):
        self.writer.above += [_HELPERS[name]] * (_HELPERS[name] not in self.writer.above)
        return name

    def _leaf(self, reads_tiles=True):
        plain = [*self.ids, *self.counters, *self.counters, self.pick(_VARIABLES), "3"]
        leaf = self.pick(plain)
        loads = [f"(uint)a[(uint){leaf} % 512]", f"kept[{leaf} & 1]"]
        if self.has_tiles and reads_tiles:
            loads += [f"(uint){place}" for place in self._places(f"(uint){leaf} % all")]
        return self.pick(loads) if self.maybe(0.35) else f"(uint){leaf}"

    def _value(self, reads_tiles=True):
        first, second = self._leaf(reads_tiles), self._leaf(reads_tiles)
        if self.maybe(0.15):
            name = self._helper(self.pick(["TWICE", "least", "total"]))
            passed = {"TWICE": first, "least": f"{first}, {second}", "total": f"b, {first}, s"}
            return f"{name}({passed[name]})"
        return self.pick([first, f"{first} + {second}", f"{first} * 3 ^ {second}"])

    def _block(self, depth, together, in_loop):
        count = self.writer.random.randint(1, 3) + 2 * (depth == 0)
        return [line for _ in range(count) for line in self._statement(depth, together, in_loop)]

    def _statement(self, depth, together, in_loop):
        kinds = ["set"] * 4 + ["other"] + ["if", "loop", "loop"] * (depth < 2)
        kinds += ["fill"] * 2 * together + ["jump"] * (depth > 0 and not together)
        kind, name = self.pick(kinds), self.pick(_VARIABLES)
        if kind == "set":
            return [f"{name} {self.pick(['=', '=', '+='])} {self._value()};"]
        if kind == "fill":
            value = f"({self._value(reads_tiles=False)}) % 251"
            if self.maybe(0.2):
                return [f"{self._helper('fill')}(first, own, {value});"]
            return [_BARRIER, f"{self.pick(self._places('own'))} = {value};", _BARRIER]
        if kind == "jump":
            jumps = ["break", "continue"] * 2 * in_loop + ["return"] * (not self.has_tiles)
            return [f"if ({self._leaf()} % 3 == 1)", f"    {self.pick(jumps)};"] if jumps else []
        if kind == "other":
            return [self._other(name)]
        stays = together and self.maybe()  # then the test is the same in the whole group
        tested = self.pick(["s", "m", "gx", "gy"]) if stays else self._leaf()
        if kind == "loop":
            return self._loop(depth, stays, in_loop, tested)
        arms = [self._block(depth + 1, False, in_loop and not together) for _ in range(2)]
        lines = _braced(f"if ({tested} % 4 < 3)", arms[0])
        return lines + _braced("else", arms[1]) * self.maybe(0.3)

    def _other(self, name):
        return self.pick(
            [
                lambda: f"{self._helper('bump')}(&z, {self._leaf()});",
                lambda: f"{self._helper('STIR')}({name});",
                lambda: f"out[slot] += {name} % 7;",
                lambda: f"kept[{self._leaf()} & 1] += {name};",
                lambda: f"atomic_add(count + 1, {self._leaf()} % 5);",
            ]
        )()

    def _loop(self, depth, together, in_loop, tested):
        self.count += 1
        j, start = f"j{self.count}", f"{self.pick(['gx', 'gy'] if self.has_tiles else 'xy')} * s"
        bound = self.pick(["s", "3", f"(int)({tested} % 4)"])
        self.counters.append(j)
        body = self._block(depth + 1, together, in_loop=True)
        self.counters.pop()
        if self.maybe(0.2):
            end = f"{start} + s" if together else self.pick([f"{start} + s", "12"])
            start += self.pick(["", " + own" * (self.has_tiles and not together)])
            head = f"for (int {j} = {start}; {j} < {end}; {j} += 2)"
            return _braced(head, body)
        if self.maybe(0.2):
            walk = [f"global const T *p{j} = a + {start};", f"int {j} = 0, end{j} = {bound};"]
            body = [f"{self.pick(_VARIABLES)} += (uint)*p{j}++;", *body]
            return [*walk, *_braced(f"while ({j}++ < end{j})", body)]
        return [
            f"const int end{j} = {bound};",
            *_braced(f"for (int {j} = 0; {j} < end{j}; {j}++)", body),
        ]


def sweeps(writer):
    """A search for the best of several sums, each over the work-item's own data."""
    pick = writer.pick
    declared = pick(["", "T "])
    inner = f"    sum += {writer.value('a[i + j * 500]', 'b[c * m + j]')};"
    rest = pick(
        [
            ["if (sum > best) {", "    best = sum;", "    which = c;", "}"],
            ["if (c == 1) continue;", "best += sum;"],
            ["out[(c + 1) * 500 + i] = sum;"],
            ["sum += best;", "best = sum / 2;"],
        ]
    )
    body = [f"{declared}sum = {pick(['0', 'b[c]', 'best'])};", writer.loop("j", "m"), inner, *rest]
    outer = pick(["for (int c = 0; c < s; c++)"] * 3 + [writer.loop("c", "s")])
    start = ["T best = 0, sum;", "int which = 0;"]
    return writer.line([*start, *_braced(outer, body), "out[i] = best + which;"])


def _braced(head, lines):
    return [f"{head} {{", *textwrap.indent("\n".join(lines), "    ").splitlines(), "}"]
