"""Random kernels whose accesses lie side by side, for `generated_kernels`."""


def _column(writer, x):
    """A neighbour's column, kept within the row; and the test that it needs."""
    signed, last = f"(int){x}", "(int)n - 1"
    reflect = "int reflect(int v, int w) {\n    if (v < 0) return min(-v, w - 1);\n"
    reflect += "    return v >= w ? max(2 * w - 2 - v, 0) : v;\n}"
    form = writer.random.randrange(7)
    writer.above += [reflect] * (form == 0 and reflect not in writer.above)
    return [
        (f"reflect({signed}, n)", None),
        (f"clamp({signed}, 0, {last})", None),
        (f"max(min({signed}, {last}), 0)", None),
        (f"({signed} < 0 ? 0 : {signed} > {last} ? {last} : {signed})", None),
        (f"({signed} + 4 * (int)n) % (int)n", None),
        (signed, f"{signed} >= 0 && {signed} <= {last}"),
        (signed, f"(uint)({x}) < (uint)n"),
    ][form]


def neighbours(writer):
    """A window around each cell of a plane, with any kind of border."""
    pick, maybe, lines = writer.pick, writer.maybe, ["T v = 0;"]
    writer.sample.aliases += [("a", "b")]
    scale = pick(["", "", "", " * 2", " * 3", " * s", " / 2"])
    radius = pick(["1", "2", writer.constant(1, 2), "s / 8"])
    is_looped = maybe()
    for dx, dy in [("dx", "dy")] if is_looped else [(pick([-2, -1, 0, 1, 3]), y) for y in (-1, 0)]:
        column, test = _column(writer, f"x + {dx}")
        row = f"clamp((int)y + {dy}, 0, (int)m - 1)"
        if maybe(0.3):
            row = f"((int)y + {dy})"
            test = " && ".join(filter(None, [f"{row} >= 0 && {row} < (int)m", test]))
        index = f"({writer.at(row, 'n', column)}){scale}".replace("* s", "* min(s, 4)")
        load = f"{pick('aab')}[{index}]"
        if maybe(0.2):
            fetch = "T fetch(global const T *p, int at) { if (at < 0) return 0; return p[at]; }"
            writer.above += [fetch] * (fetch not in writer.above)
            load = f"fetch(a, {index})"
        add = f"v += {load} * ({dx} + 3);"
        skips = is_looped and maybe()
        forms = [f"if ({test}) {add}", f"v += {test} ? {load} : 1;"]
        add = add if not test else f"if (!({test})) continue; {add}" if skips else pick(forms)
        if is_looped and maybe(0.3):
            table = "constant int offsets[4] = {-1, 2, 0, 1};"
            writer.above += [table] * (table not in writer.above)
            steps = "int dx = offsets[at], dy = offsets[3 - at];"
            lines += [f"for (int at = 0; at < 4; at++) {{ {steps} {add} }}"]
        elif is_looped and maybe(0.3):
            ends = pick([("cx - 2", "cx + 1"), ("max(cx - 1, 0)", "min(cx + 2, (int)n - 1)")])
            head = f"for (int u = {ends[0]}; u {pick(['<', '<='])} {ends[1]}; u++)"
            lines += ["int cx = x, dy = -1;", f"{head} {{ int dx = u - cx; {add} }}"]
        elif is_looped:
            lines += [f"for (int dy = -1; dy <= {pick([0, 1])}; dy++)"]
            lines += [f"    for (int dx = -({radius}); dx <= {radius}; ++dx) {{ {add} }}"]
        else:
            lines.append(add)
    here = writer.at("y", "n", "x")
    frame = f"if (x == 0 || y + 1 == m) {{ out[{here}] = 7; return; }}"
    lines[:0] = pick([[], [], [frame], ["if (x < 1 || x + 1 >= n) return;"]])
    stores = [f"out[{here}] = v;", f"out[{here}] += v;", f"if (v > 20) out[{here}] = v;"]
    stores += [f"out += {here}; *out = v;", f"out[({here}) * 2] = v; out[({here}) * 2 + 1] = x;"]
    store = pick(stores[:4] if frame in lines else stores)
    writer.sample.dimensions = 2
    ids = f"{writer.I} x = {writer.id(0)}, y = {writer.id(1)};"
    return [ids, *writer.guarded("x < n && y < m", "x >= n || y >= m", [*lines, store], True)]


def streams(writer):
    """A row of elements or of small records, perhaps behind a table that the group fills."""
    pick, maybe = writer.pick, writer.maybe
    start = pick(["", "", "", " + 1"])
    index = pick(["i", "i", "i + 1", "i * 3 + 1", "i / 2", "i & ~1", "i ^ 1", "4096 - i", "i + s"])
    index = pick([index, index, "i % 32 + i / 32 * 48", "i + get_global_size(0)"])
    work = pick([
        [f"out[i] = a[{index}] + b[i];"],
        [f"T v = a[{index}];", "if (v > 2) out[i] = v + b[i];", "else if (v > 0) out[i] += 1;"],
        [f"T v = a[{index}];", "if (v < 2) return;", "out[i] = b[i];"],
        ["global T *p = out + 3 * i;", f"*p++ = a[{index}];", "*p++ = 2;", "*p += b[i];"],
        ["for (int c = 0; c < 2; c++)", f"    out[c * 8192 + i] = a[{index}] + b[2 * i + c];"],
        [f"atomic_add(count + (uint)a[{index}] % 4, 1);"],
        [f"vstore2(vload2(i, a) + b[{index}], i, out);"],
    ])  # fmt: skip
    lines = [f"{writer.I} i = {writer.id(0)}{start};"]
    if maybe(0.2):
        writer.sample.widest = writer.sample.widest or 64
        fill = "for (int e = get_local_id(0); e < 8; e += get_local_size(0)) table[e] = b[e]"
        lines += ["local T table[8];", fill + pick([";", ";", ";", " + get_group_id(0);"])]
        lines += ["barrier(CLK_LOCAL_MEM_FENCE);"]
        work = [line.replace("b[i]", "table[(int)b[i]]") for line in work]
    bound = pick(["n", "n", "n - s * (n > 16)", "n / 2"])
    return [*lines, *writer.guarded(f"i < {bound}", f"i >= {bound}", work)]


def walks(writer):
    """Work-item i takes a row or a record of its own."""
    pick, length = writer.pick, writer.pick(["m", "m", "32", writer.constant(16, 24, 12)])
    writer.sample.aliases += [("a", "b")]
    writer.sample.widest = 64
    pitch = pick([length, "64", "48"])
    work = pick([
        "v += @a;", "v = max(v, @a) + b[j];", "v += @a; @o = v;", "if (@a > 2) @o = v++;",
        "@o += @a;", "if (b[j] > 3) continue; v += @a;",
    ])  # fmt: skip
    by_index = work.replace("@a", f"a[i * {pitch} + j]").replace("@o", f"out[i * {pitch} + j]")
    by_pointer = work.replace("@a", "*p").replace("@o", "*q")
    pointers = [f"global const T *p = a + i * {pitch};", f"global T *q = out + i * {pitch};"]
    counted = f"int j = 0, left = {length};"
    moved = "v += *p++; *q++ = v;"
    own = 11 if pitch in ("64", "48") else pitch  # past its row, it would race with the next
    loops = [
        [f"{writer.loop('j', length)} {{ {by_index} }}"],
        [f"for (int j = {pick([1, 2, 5])}; j < {length}; j++) {{ {by_index} }}"],
        [*pointers, f"for (int j = 0; j != {length}; j++, p++, q++) {{ {by_pointer} }}"],
        [*pointers, f"global const T *end = p + {length};", f"while (p < end) {{ {moved} }}"],
        [*pointers, counted, f"while ({pick(['left--', 'left-- > 0'])}) {{ {moved} }}"],
        [*pointers, counted, f"while (left > 0) {{ {moved} left--; }}"],
        [*pointers, "v = p[0] + p[1] * p[2];", f"for (int j = 0; j < {own}; j++) q[j] = p[j] + v;"],
    ]
    result = "atomic_add(count, (uint)v);"
    return writer.line(["T v = 1;", *pick(loops), result], is_needed=writer.maybe())
