"""Random searches and recurrences, for `generated_kernels`: each part of a loop in any style."""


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
