"""Families of `generated_kernels` in which few work-items have work. Each adds to its own cell."""

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def _test(writer, places, depth=0):
    """`places` are the ids, each with its size."""
    pick = writer.pick
    if depth < 2 and writer.maybe(0.75 - 0.3 * depth):
        parts = [_test(writer, places, depth + 1) for _ in range(pick([2, 2, 3]))]
        if writer.maybe(0.2):
            return "!(" + " && ".join(f"!({part})" for part in parts) + ")"
        return "(" + pick([" || ", " || ", " && ", " | "]).join(f"({p})" for p in parts) + ")"
    (p, size), (q, _) = pick(places), pick(places)
    few = pick(["s", "s", "1", "2", "3"])
    pair = f"((int2)((int){p}, (int){q}))"
    forms = [
        *(f"{p} == 0", f"{p} == {size} - 1", f"{p} < {few}", f"{p} + {few} >= {size}"),
        *(f"{p} >= {size} - {few} && {p} < {size}", f"{p} >= s && {p} < s + {few}"),
        *(f"(uint)({p} - s) < {few}", f"{p} % s == 0", f"({p} - 3) % 4 == 1", f"!({p} & 3)"),
        *(f"({p} + {q}) % 2 == s % 2", f"({p} - 5) % s == 0", f"({p} & (s - 1)) == 0"),
        *(f"{p} == {q}", f"{p} + {q} == s", f"abs((int){p} - (int){q}) < {few}", f"{p} > {q}"),
        *(f"{p} * 3 < s", f"{p} / 4 == {few}", f"({p} >> 2) == 1", f"{p} < {size} / 4"),
        *(f"min((int){p}, (int)({size} - 1 - {p})) < {few}", f"({p} < s ? 1 : {p}) != {p}"),
        *(f"clamp((int){p}, 1, max((int){size} - 2, 1)) != {p}", f"a[{p}] > 2 && {p} < s"),
        *(f"({p} - s) * ({p} - s) + {q} * {q} <= 9", f"{p} + {q} < {size}", f"(uchar){p} < 2"),
        *(f"!(({p} | {q}) & 3)", f"{p} < count[0] + s", f"{p} >= (int)count[1] - 2 && {p} < 9"),
        *(f"s == 2 && {p} == 1", f"({p} < s ? 0.5f : 0.0f) + ({q} ? 0.0f : 1.0f) > 0.0f"),
        *(f"select((int){p}, 1, {p} == 0) != {p}", f"convert_uchar({p} + 254) < 2"),
        f"clamp((int){p}, 1, 20) * s + min((int){q}, 20) != (int){p} * s + (int){q}",
        f"any({pair} {pick(['<', '=='])} (int){few})",
        f"!all({pair}.yx > 0 && {pair} < (int2)((int){size}, 9) - 1)",
        f"any(convert_uint2({pair} - s) < 2u) && {p} < 12",
        f"any((clamp({pair}, 1, 30) != {pair}) | ({pair} / 2 == s))",
    ]
    return pick(forms)


def _behind(writer, places, work):
    """The work, behind a test in one of the ways that people write one."""
    test, other = _test(writer, places), _test(writer, places, 1)
    names = [name for name, _ in places]
    forms = ["if", "if", "return", "flag", "helper", "loop", "arms", "tally", "bits", "switch"]
    form = writer.pick([*forms, "fields", "table"])
    if form == "helper":
        ids = ", ".join(f"{writer.I} {name}" for name in names)
        numbers = f"{writer.number} n, {writer.number} m, int s"
        head = f"bool works({ids}, global const T *a, global uint *count, {numbers})"
        writer.above.append(f"{head}\n{{\n    if ({test}) return true;\n    return {other};\n}}")
        return [f"if (works({', '.join(names)}, a, count, n, m, s))", f"    {work}"]
    flag = writer.pick(["= 1", "= 0", "= !mine", f"|= {names[0]} == 5", f"&= {names[0]}"])
    hit = writer.pick(["hits++;", "hits = j;", "{ hits = 1; break; }"])
    return {
        "if": [f"if ({test})", f"    {work}"],
        "return": [f"if (!({test}))", "    return;", work],
        "flag": [
            f"bool mine = {test};",
            f"if ({other})",
            f"    mine {flag};",
            f"if (mine) {work}",
        ],
        "loop": [
            "int hits = 0;",
            "for (int j = 0; j < 3; j++)",
            f"    if ({names[0]} >= j && ({test})) {hit}",
            f"if (hits) {work}",
        ],
        "tally": [
            f"int hits = !!({test}) + !!({_test(writer, places, 2)});",
            f"if ({other}) hits++;",
            f"if ({writer.pick(['hits', 'hits > 0', 'hits >= 2', 'hits == 1', '!hits'])}) {work}",
        ],
        "bits": [
            f"uint sides = ({test}) ? 4 : 0;",
            f"if ({other}) sides |= 1u;",
            f"if ({writer.pick(['sides', 'sides & 4', 'sides != 0', 'sides == 0'])}) {work}",
        ],
        "switch": [
            f"switch ({writer.pick(['s', 's & 3', names[0]])}) {{",
            f"case 1: case 8: if (!({test})) return; {writer.pick(['break;', ''])}",
            f"case {writer.pick(['2', '1 + 1'])}: if (!({other})) return; break;",
            writer.pick(["default: return;", f"default: if ({names[0]} > 1) return;", ""]),
            "}",
            work,
        ],
        "fields": [
            f"{writer.pick(['struct', 'struct', 'union'])} {{ int2 v; int w; }} c, d;",
            f"c.v = (int2)((int){names[0]}, 0), c.w = {test};",
            f"if ({other}) {writer.pick(['c.v.y = 1', 'c.v.yx = 1', 'c.w = 0', 'c.v.x++'])};",
            "d = c;",
            f"if (d.w || {writer.pick(['d.v.y', 'd.v.x == 2', 'all(d.v == 1)'])}) {work}",
        ],
        "table": [
            f"const int steps[3] = {{{writer.pick(['1, -1, 2', '-2, -1', '3'])}}};",
            "for (int j = 0; j < 3; j++)",
            f"    if ((int){names[0]} + steps[j] {writer.pick(['< 0', '== 2'])} && ({test}))",
            f"        {work}",
        ],
        "arms": [f"if ({test})", f"    {work}", f"else if ({other})", f"    {work}"],
    }[form]


def idle_ids(writer):
    kind, places = writer.pick(["plane", "plane", "flat", "line"]), [("x", "n"), ("y", "m")]
    if kind == "plane":
        lines = _behind(writer, places, "out[y * 100 + x] += a[x] + 1;")
        return writer.plane(lines, is_needed=False)
    if kind == "line" and writer.maybe(0.4):
        lines = _behind(writer, [("c", "n")], "out[c] += a[c] + 1;")
        head = f"for ({writer.I} c = get_global_id(0); c < n; c += get_global_size(0)) {{"
        return [head, *lines, "}"]
    if kind == "line":
        return writer.line(_behind(writer, [("i", "n")], "out[i] += a[i] + 1;"))
    width = writer.pick(["m", "m", "16"])
    rest = writer.pick([f"i % {width}", f"i - y * {width}"])
    lines = _behind(writer, [("x", width), ("y", f"n / {width}")], "out[i] += a[i] + 1;")
    apart = f"{writer.I} y = i / {width}, x = {rest};"
    return writer.line(["if (m < 1)", "    return;", apart, *lines])


def idle_groups(writer):
    """Small problems, one for each group."""
    writer.sample.widest, writer.sample.has_scratch = 64, writer.maybe(0.4)
    array = "scratch" if writer.sample.has_scratch else "part"
    size = writer.pick(["s", "s", "3", "min(s, 4)"])
    used = writer.pick(
        [f"g * {size} < n / 8", "g % 2 == 0", "g >= s", "1", "1", "g == 0 || g == 3"]
    )
    extra = writer.pick(["", " + get_num_groups(0)"])
    read = writer.pick(["size - 1 - t", "t", "0", "min((int)t + 1, size - 1)"])
    trips = writer.pick(["1", "2", "s % 3", "g % 2 + 1"])
    return [
        "local T part[64];" * (array == "part"),
        f"{writer.I} g = get_group_id(0), t = get_local_id(0);",
        f"int size = min((int){size}, (int)get_local_size(0));",
        writer.pick(["if (t < size)", "if (t < size + 2)", ""]),
        f"    {array}[t] = a[get_global_id(0)];",
        f"for (int j = 0; j < {trips}; j++) {{",
        f"    {_BARRIER}",
        f"    if (t < size && ({used}))",
        f"        out[g * 64 + t] += {array}[{read}]{extra};",
        "}",
    ]
