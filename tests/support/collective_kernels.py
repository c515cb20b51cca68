"""Families for `generated_kernels`: barrier trees, scans, and the sections of one work-item."""

_WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
_IDS = "const int t = get_local_id(0), g = get_group_id(0), size = get_local_size(0);"
_JOINS = (
    "cell[P] += cell[Q];",
    "cell[P] = max(cell[Q], cell[P]);",
    "cell[P] = 2 * cell[P] + cell[Q];",
    "if (cell[Q] < cell[P]) { cell[P] = cell[Q]; at[P] = at[Q]; }",
    "{ T v = cell[Q]; if (v >= cell[P]) cell[P] = v; at[P] ^= at[Q]; }",
    "cell[P] += cell[Q] + d;",
)
_TREES = (
    ("for (int d = size / 2; d > 0; d >>= 1)", "t < d", "t", "t + d", "0"),
    ("for (int d = 1; d < size; d *= 2)", "t % (2 * d) == 0 && t + d < size", "t", "t + d", "0"),
    (
        "for (int d = 1; d < size; d *= 2)",
        "2 * d * t + d < size",
        "2 * d * t",
        "2 * d * t + d",
        "0",
    ),
    ("for (int d = 2; d <= size; d *= 2)", "(t + 1) % d == 0", "t", "t - d / 2", "size - 1"),
    ("for (int d = size / 2; d > 1; d >>= 1)", "t < d", "t", "t + d", "1 % size"),
)


def trees(writer):
    writer.sample.widest, pick = 64, writer.pick
    writer.sample.has_scratch = writer.maybe(0.3)
    cells = "local T *cell = scratch + s % 1;" if writer.maybe(0.1) else "local T *cell = scratch;"
    lines = [cells if writer.sample.has_scratch else "local T cell[64];", "local int at[64];", _IDS]
    lines += [pick(["", "", "if (g * size >= n) return;"]), "T v0 = a[get_global_id(0)];"]
    for round_ in range(pick([1, 1, 2])):
        head, test, kept, given, root = pick(_TREES)
        join = pick(_JOINS).replace("P", kept).replace("Q", given)
        step = f"if ({test}) {{ {join} }}"
        stored = pick(["cell[t] = v0;", "if (t < m) cell[t] = v0; else cell[t] = b[t];"])
        stored += pick(["", "", " for (int j = t; j < m; j += size) cell[t] += b[j];"])
        loop = pick(
            [f"{head} {{ {_WAIT} {step} }} {_WAIT}", f"{_WAIT} {head} {{ {step} {_WAIT} }}"]
        )
        place = f"out[{round_} * 4096 + get_global_id(0)]"
        used = pick(
            [
                f"if (t == {root}) {place} += cell[t] + at[{root}];",
                f"v0 += cell[{root}]; {place} = v0;",
                f"{place} = cell[t];",
                f"if (t == {root}) cell[t] += 1; {_WAIT} {place} = cell[{root}] + t;",
                f"if (t < 2) cell[t] = 7; {_WAIT} {place} = cell[{root}];",
            ]
        )
        code = [stored, "at[t] = t;", loop, used, _WAIT]
        lines += (
            ["for (int r = 0; r < min(s, 2); r++) {", *code, "}"] if writer.maybe(0.2) else code
        )
    return lines


def scans(writer):
    writer.sample.widest, pick = 64, writer.pick
    joined = pick(["cell[t] + v", "max(v, cell[t])", "v + cell[t]", "cell[t] + 2 * v"])
    first = pick([1, 1, 1, 2])
    one_buffer = [
        f"T v = 0; if (t >= d) v = cell[t - d]; {_WAIT} if (t >= d) cell[t] = {joined}; {_WAIT}",
        f"T v = t >= d ? cell[t - d] : 0; {_WAIT} cell[t] = {joined}; {_WAIT}",
        f"int to = size - side; cell[to + t] = cell[side + t];"
        f" if (t >= d) cell[to + t] += cell[side + t - d]; side = to; {_WAIT}",
    ]
    read = pick(["cell[side + t]", "cell[side + size - 1 - t]", "cell[t]"])
    code = [
        "int side = 0;",
        "cell[t] = a[get_global_id(0) + r];",
        _WAIT,
        f"for (int d = {first}; d < size; d *= 2) {{ {pick(one_buffer)} }}",
        f"out[get_global_id(0) * 4 + r] = {read};",
        _WAIT,
    ]
    opening = pick(["{ const int r = 0;", "for (int r = 0; r < 4; r++) {"])
    return ["local T cell[128];", _IDS, opening, *code, "}"]


def sections(writer):
    writer.sample.widest, pick = 64, writer.pick
    steps = [
        "sum += v;",
        "if (v > 2) sum = sum + v * weight;",
        "sum += v; row[i] = sum;",
        "tile[i] = sum; sum += v;",
        "if (v == 0) sum = 0;",
        "sum = sum * (T)0.5f + v;",
        "hash = hash * 31 + i; if (v == 2) hash -= (hash << 2) - 7;",
        "queue += (int)v - 3; if (queue < 0) queue = 0; row[i] = queue;",
        "queue = min(queue + 2 - (int)v, 9); at = max(at, queue);",
        "bin[7] += i; if (v > 4) bin[6] = i;",
        "if (v == 1) continue;",
        "if (v > best) { best = v; at = i; }",
        "if (v >= best) { at = i; best = v; }",
        "if (v > best) best = v;",
        "best = max(best, sum);",
        "if (v == 5) at = i;",
        "if (at < 0 && sum > m) at = i;",
        "hash += kept++ * i; row[i] = hash % 97;",
        "if (v > 3) row[256 + kept++] = i;",
        "if (v == 5) { row[256 + 2 * kept] = i; row[257 + 2 * kept] = sum; ++kept; }",
        "kept = v > 1 ? kept + 1 : 0;",
        "kept += v != last; last = v;",
        "bin[(int)v]++;",
        "tile[i + 1] += tile[i];",
        "row[i + 1] = row[i] + v;",
        "if (sum > m * 3) break;",
        "if (v == 4 && i > s * 8) { at = i; break; }",
    ]
    heads = ["int i = 0; i < length; i++", "int i = 99; i >= s; i--", "uint i = 3; i <= 90; i += 2"]
    body = ["int at = -1, kept = 0, queue = 1; uint hash = 3;", "T best = 1, last = 0;"]
    for _ in range(pick([1, 1, 2])):
        chosen = " ".join(writer.random.sample(steps, pick([1, 1, 2, 3])))
        source = pick(["tile[i]", "b[g + i]"])
        chosen = chosen.replace("(int)v", "(int)b[i]")
        body += [f"for ({pick(heads)}) {{ const T v = {source}; {chosen} }}"]
        body += [pick(["", "", "row[500] = sum;", "tile[kept % 128] = best;"])]
    body += ["row[501] = best + last; row[502] = at + 1; row[503] = kept + hash % 97;"]
    test = pick(["t == 0", "t == size - 1", "!t && g < s", "get_global_id(0) == 0"])
    return [
        "local T tile[128]; local int bin[8];",
        _IDS,
        "global T *row = out + g % 96 * 640;",
        "if (g >= 96) return;",
        "const int length = min((int)n, 120);",
        f"T sum = {pick(['0', '2', 'a[t]'])}; const T weight = {pick(['2', 't + 1', 'a[t]'])};",
        "for (int j = t; j < 128; j += size) tile[j] = a[g + j];",
        "for (int j = t; j < 8; j += size) bin[j] = 0;",
        _WAIT,
        f"if ({test}) {{",
        *body,
        "}",
        "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
        "for (int j = t; j < 128; j += size)",
        f"    row[512 + j] = tile[j] + bin[j % 8]{pick(['', ' + sum'])};",
    ]
