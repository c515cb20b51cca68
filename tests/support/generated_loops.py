"""Random searches, appends and triangles, for `generated_kernels`, with each part in any style."""


def searches(writer):
    """Work-item i walks its m elements of `a`, and may stop early."""
    pick, maybe = writer.pick, writer.maybe
    place = pick([lambda j: writer.at(j, "n", "i"), lambda j: writer.at("i", "m", j)])
    start, test, step, index = pick([
        ("int j = 0", "j < (int)m", "j++", "j"),
        ("uint j = 0", "j != m", "++j", "j"),
        (f"{writer.I} j = s", "j < m", "j += s", "j"),
        ("int j = (int)b[i]", "(int)m > j", "j = j + 2", "j"),
        ("int j = (int)m - 1", "j >= 0", "j--", "j"),
        ("uint j = m", "j > 0", "j -= 1", "(j - 1)"),
        ("int j = m", "j-- > 0", "", "j"),
        ("int j = -1", "++j < (int)m", "", "j"),
    ])  # fmt: skip
    before, steps, load = [], [step], f"a[{place(index)}]"
    match pick(["plain", "plain", "helper", "pointer", "second counter", "indirect", "chosen"]):
        case "helper":
            writer.above.append("T fetch(global const T *p, int at) { return p[at] + 1; }")
            load = f"(fetch(a, {place(index)}) - 1)"
        case "pointer":
            before, load = ["global const T *p = a + i * m;"], "*p"
            steps.append("p++")
        case "second counter":
            before, load = [f"{writer.I} at = i;"], "a[at]"
            steps.append("at += n")
        case "indirect":
            load = f"b[(int){load} + i]"
        case "chosen":
            load = f"({pick([f'{index} % 3', f'b[{index}] > 1'])} ? {load} : 1)"
    is_kept = maybe(0.3)
    body = [f"{'v' if is_kept else 'T v'} = {load};"]
    before += ["T v = 0;"] * is_kept
    hit = pick(["v > 4", "v == 5 && b[i] > 0", "v > 4 || j == 17", "!(v < 5)", "sum > 40"])
    work = pick([[], [], [], ["sum += v;"], ["if (v > sum) sum = v;"], ["if (v < 2) sum += b[s];"]])
    stores = maybe(0.25)
    work += [f"out[{place(index)}] {pick(['=', '+='])} sum + v;"] * stores
    result = "" if stores else f"out[i] = sum + 100 * j + found{' + v' * is_kept};"
    ending = pick(["break", "break", "return", "flag", "none"])
    leave = {
        "break": [f"if ({hit}) break;"],
        "return": [f"if ({hit}) {{ {result} return; }}"],
        "flag": [f"if ({hit}) found = 1;"],
        "none": [],
    }[ending]
    test = pick([f"!found && {test}", f"{test} && !found"]) if ending == "flag" else test
    body += pick([leave + work, work + leave])
    steps, form = [*filter(None, steps)], pick(["for", "for", "while", "do"])
    if form == "for" and maybe(0.2):
        body.insert(1, "if (v == 2) continue;")
    body += [f"{one};" for one in steps if form != "for"]
    inner = [f"    {line}" for line in body]
    declared, first = start.split("=")
    loop = {
        "for": [f"{declared};", f"for (j ={first}; {test}; {', '.join(steps)}) {{", *inner, "}"],
        "while": [f"{start};", f"while ({test}) {{", *inner, "}"],
        "do": [f"{start};", f"if ({test}) do {{", *inner, f"}} while ({test});"],
    }[form]  # fmt: skip
    return writer.line(["T sum = 0;", "int found = 0;", *before, *loop, result], is_needed=True)


def lookups(writer):
    """All search `b`, each for a key of its own."""
    pick = writer.pick
    value, key = pick(["b[j]", "b[j + s]", "b[2 * j]"]), pick(["a[i]", "key", "4"])
    operator, is_held = pick([">", ">=", "<", "<="]), writer.maybe(0.3)
    sides = ["v" if is_held else value, key][:: pick([1, -1])]
    hit = pick(["{}", "!({})"]).format(f" {operator} ".join(sides))
    head = f"for (int j = {pick(['0', 's'])}; j < (int)n; j++) {{"
    body = [*[f"    T v = {value};"] * is_held, f"    if ({hit}) {{ out[i] = j; break; }}"]
    return writer.line(["T key = a[i] + i % 2;", head, *body, "}"], is_needed=True)


def appends(writer):
    """What each place gets does not depend on who took it, so any order gives the same output."""
    pick = writer.pick
    counter, start = pick([("count", "0"), ("&count[1]", "0"), ("&count[bin]", "bin * 8192")])
    many = pick(["1", "1", "(1 + (uint)a[i] % 2)"])
    call = f"atomic_inc({counter})" if many == "1" else f"atomic_add({counter}, {many})"
    each = f"for (uint e = 0; e < {many}; e++) out[{start} + at + e] = 7 + at + e;"
    forms = [[f"uint at = {call};", each], ["uint at;", f"at = {call};", each]]
    forms += [[f"out[{start} + {call}] = 9;"]] * (many == "1")
    lines = [f"if ({pick(['a[i + j] > 2', 'b[j] < 5'])}) {{", *pick(forms), "}"]
    repeated = pick([["int j = s;", *lines], ["for (int j = 0; j < s % 4; j++)", *lines]])
    return writer.line(["const int bin = (uint)b[i] % 4;", *repeated])


def triangles(writer):
    """Each of m work-items meets those behind it, or those ahead of it."""
    pick, index = writer.pick, writer.I
    ends = pick(["i + 1; j < m", "i; j < m", "0; j < i", "0; j <= i", "s; j < m", "i + s; j < m"])
    each = f"for ({index} j = {ends}; j++)"
    product = [
        *["out[i * m + i] += 1;"] * (ends.startswith("i + 1") and writer.maybe()),
        f"{each} {{",
        "    T sum = 1;",
        f"    for ({index} p = 0; p < n; p++)",
        f"        sum += a[{pick(['i * n + p', 'p * m + i'])}] * b[p * m + j];",
        "    out[i * m + j] = sum;",
        "}",
    ]
    total = ["T sum = a[i];", each, "    sum += b[j] * (j + 1);", "out[i] = sum;"]
    lines = writer.guarded("i < m", "i >= m", pick([product, product, total]), is_needed=True)
    return [f"{index} i = {writer.id(0)};", *lines]
