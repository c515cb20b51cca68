"""Random kernels whose work-items compute much alike: tangles of branches, loops and helpers."""

_HELPERS = """\
uint churn(uint x)
{
    for (int r = 0; r < 12; r++)
        x = rotate(x, 5u) ^ (x >> 3) ^ 0x9e3779b9u;
    return x;
}

void split(uint x, uint *parts)
{
    parts[0] = churn(x) >> 8;
    parts[3] = parts[1] ^ x;
}
"""


def shared_work(writer):
    """The body of a kernel, for the writer of `generated_kernels`."""
    return _Tangle(writer).body()


def costly_arithmetic(writer):
    """Remainders of wide values, sines, and lookups in a table."""
    pick = writer.pick
    modulus = pick(["2147483647u", "65521u", "998244353", "4294967291u", "s", "m + 1", "8191"])
    factor = pick(["1315423911UL", "0x9e3779b97f4a7c15UL", "131L", "(ulong)h"])
    writer.above.append("constant uint primes[4] = {2, 3, 5, 7};")
    step = f"h = (h * {factor} + primes[(uint)a[i + j] & 3]) % ({modulus});"
    waves = "float angle = a[i]; float wave = 3 + sin(angle) + cos(angle);"
    end = "out[i] = h % 1000 + (size_t)i / s + (uint)wave;"
    return writer.line(
        ["uint h = i * 2654435761u;", writer.loop("j", "m"), f"    {step}", waves, end]
    )


class _Tangle:
    def __init__(self, writer):
        self.writer, self.pick, self.maybe = writer, writer.pick, writer.maybe
        self.counters, self.loops = [], 0

    def body(self):
        writer = self.writer
        writer.above.append(_HELPERS)
        is_plane = self.maybe(0.35)
        self.own = "y * n + x" if is_plane else "i"
        self.rows = (
            ["x", "y"] if is_plane else [self.pick(["(i / (m + 9))", "(i / (s * 8))", "(i >> 4)"])]
        )
        self.row = self.pick([*self.rows, "s", "get_group_id(0)"])
        writer.sample.widest = 64 if self.row.startswith("get") else None
        lines = [f"uint p = s, q = {self.pick(['1', 'm', 'churn(m)'])}, w[4] = {{0, 1, 2, 3}};"]
        lines += [f"uint v = a[{self.own}];", "int c;", *self.statements(0, 3, 6)]
        lines += [f"out[{self.own}] += (v + {self.shared()} + w[{self.pick('0123v')} & 3]) % 1000;"]
        return writer.plane(lines) if is_plane else writer.line(lines)

    def shared(self):
        names = ["p", "q", "p", "q", "s", self.row, "w[3]", "w[p & 3]", "(uint)b[q & 63]"]
        return f"(uint){self.pick([*names, *self.counters * 4])}"

    def value(self):
        first, second = self.shared(), self.shared()
        return self.pick([f"churn({first})", f"churn({first} + {second})", f"{first} ^ {second}"])

    def test(self):
        own = ["v & 1", f"{self.own} > 2", f"{self.own} < n - 3"]
        return self.pick(
            [f"{self.shared()} & 1", f"{self.shared()} % 3 == 0", "s > 2", self.pick(own)]
        )

    def statements(self, depth, least=1, most=3):
        count = self.writer.random.randint(least, most)
        return [line for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        kinds = ["set", "set", "add", "use", "use", "array", "leave"]
        kind = self.pick(
            kinds + ["if", "loop", "loop", "loop", "sum", "fill", "walk"] * (depth < 3)
        )
        target, value = self.pick("pq"), self.value()
        match kind:
            case "set":
                return [f"{target} = {value};"]
            case "add":
                return [f"{target} {self.pick(['+=', '^='])} {value}{' + v' * self.maybe(0.1)};"]
            case "use":
                store = f"out[{self.own}] += {self.shared()} & 1;"
                return [self.pick([f"v = v * 3 + ({value});"] * 4 + [store])]
            case "array":
                return [self.pick([f"split({value}, w);", f"w[{self.shared()} & 3] = {value};"])]
            case "leave":
                # Behind a barrier, PoCL 3 lets the first work-item decide a nested return for all.
                ways = ["break", "continue"] if self.counters else ["return"]
                is_made = self.maybe(0.6) and (self.counters or not depth)
                return [f"if ({self.test()}) {self.pick(ways)};"] * bool(is_made)
            case "if":
                other = ["else {", *self.inside(depth), "}"] * self.maybe(0.4)
                return [f"if ({self.test()}) {{", *self.inside(depth), "}", *other]
            case "fill":
                self.loops += 1
                array, size = f"table{self.loops}", self.pick(["8", "min(s, 8)"])
                self.counters.append("e")
                lines = [
                    f"uint {array}[8];",
                    f"for (int e = 0; e < {size}; e++)",
                    f"    {array}[e] = {self.value()};",
                ]
                self.counters.pop()
                return [*lines, f"v += {array}[v % {size}];"]
            case "walk":
                self.loops += 1
                at, left = f"at{self.loops}", f"left{self.loops}"
                user = self.pick([target, "v"])
                forms = [
                    [f"while ({left}--)", f"    {user} += churn((uint)*{at}++);"],
                    [
                        f"for (int e = 0; e < {left}; e++, {at} += 2)",
                        f"    {user} += churn((uint){at}[1]);",
                    ],
                ]
                start = [
                    f"global const T *{at} = b + s;",
                    f"int {left} = {self.pick(['s', '66'])};",
                ]
                return [*start, *self.pick(forms)]
            case "sum":
                term = self.pick(["(uint)b[t]", f"churn(t + {self.shared()})"])
                step = self.pick(
                    [
                        f"{target} += {term};",
                        f"{target} = max({target}, {term});",
                        f"if ({term} < {target}) {target} = {term};",
                    ]
                )
                head = self.writer.loop("t", self.pick(["70", "(n + 60)"]))
                return [head, f"    {step}"] * (not self.counters)
        return self.loop(depth)

    def loop(self, depth):
        self.loops += 1
        j = f"j{self.loops}"
        bound = self.pick(
            [
                "s",
                "s",
                "max(s, 3) * 5",
                "(s ^ 1)",
                "5",
                self.writer.constant(4, 7),
                "(int)(b[0] + 3)",
            ]
        )
        heads = [self.writer.loop(j, bound), f"for (int {j} = -s; {j} <= s; {j} += 2)"]
        if not self.counters and self.maybe(0.2):
            j, heads = "c", [f"for (c = 0; c < {bound}; c++)"]
        self.counters.append(j)
        lines = self.inside(depth)
        self.counters.pop()
        if self.maybe(0.12) and not any("continue" in line for line in lines) and j != "c":
            return [f"int {j} = 0;", f"while ({j} < {bound}) {{", *lines, f"    {j}++;", "}"]
        return [f"{self.pick(heads)} {{", *lines, "}"]

    def inside(self, depth):
        return [f"    {line}" for line in self.statements(depth + 1)]
