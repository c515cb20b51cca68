"""Random long reductions and scans, for `generated_kernels`. Each work-item has its own result."""

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def _loop(writer, body):
    """Over some of a's first thousands of elements, as `a[j]`."""
    first, stride = writer.pick(
        [
            ("0", "1"),
            ("get_local_id(0)", "get_local_size(0)"),
            ("get_global_id(0)", "get_global_size(0)"),
            ("get_group_id(0) * m", "s"),
            ("(int)b[2]", "1"),
        ]
    )
    end = writer.pick(["3 * n", "n + m", "(int)b[0] * 9"])
    kind, inner = writer.pick(["int", "int", "uint"]), "\n".join(f"    {line}" for line in body)
    return writer.pick(
        [
            [f"for ({kind} j = {first}; j < {end}; j += {stride}) {{", inner, "}"],
            [f"{kind} j = {first};", f"while (j <= {end}) {{", inner, f"    j += {stride};", "}"],
            [f"for (int j = {end}; j >= (int)({first}); j -= 2) {{", inner, "}"],
            [
                f"global const T *p = a + {first};",
                f"for (int j = {first}; {end} > j; j++) {{",
                "    T next = *p++;",
                inner.replace("a[j]", "next"),
                "}",
            ],
        ]
    )


def long_folds(writer):
    writer.sample.widest = 64
    start, body, result = writer.pick(
        [
            (["T sum = 1;"], ["sum += a[j] * b[j];"], "sum"),
            (
                ["T sum = 0, top = b[1];"],
                ["sum = sum + a[j];", "top = max(top, a[j]);"],
                "sum + top",
            ),
            (["uint mixed = s;"], ["if (a[j] > 2) mixed ^= j * 77u;"], "mixed % 1000"),
            (["T best = 1;", "int at = 0;"], ["if (a[j] > best) { best = a[j]; at = j; }"], "at"),
            (["T best = 4;", "int at = 0;"], ["if (a[j] <= best) { at = j; best = a[j]; }"], "at"),
            (["out[i] = 2;"], ["out[i] += a[j];"], "out[i] + 1"),
            ([], ["out[i] += a[j];"], "out[i]"),
            ([], ["atomic_add(&count[(int)a[j] % bins], j);"], "1"),
        ]
    )
    lines = [*start, *_loop(writer, body), f"out[i] = {result};"]
    test = writer.pick(["i < n", "get_local_id(0) == 0", "get_global_id(0) == 0"])
    return ["int i = get_global_id(0);", *writer.guarded(test, f"!({test})", lines)]


def long_scans(writer):
    writer.sample.widest = 16
    if writer.maybe():
        body = writer.pick(
            [["sum += a[j];", "out[j] = sum;"], ["out[j] = sum;", "if (b[j] > 1) sum += a[j];"]]
        )
        lines = ["T sum = b[0];", *_loop(writer, body), *["count[1] = sum;"] * writer.maybe()]
        return writer.guarded("get_global_id(0) == 0", "get_global_id(0) != 0", lines, True)
    hand_on = writer.pick(
        [
            ["sum += tile[side - 1];", _BARRIER],
            ["if (l == side - 1) last = mine;", _BARRIER, "sum = last;", _BARRIER],
        ]
    )
    trip = [
        "tile[l] = base + l < n ? a[base + l] : 0;",
        "for (int gap = 1; gap < side; gap *= 2) {",
        f"    {_BARRIER}",
        "    T other = l >= gap ? tile[l - gap] : 0;",
        f"    {_BARRIER}",
        "    tile[l] += other;",
        "}",
        _BARRIER,
        "T mine = sum + tile[l];",
        "if (base + l < n && get_group_id(0) == 0) out[base + l] = mine;",
        *hand_on,
    ]
    return [
        "local T tile[16], last;",
        "const int l = get_local_id(0), side = get_local_size(0);",
        "T sum = b[0];",
        "for (int base = 0; base < (int)n; base += side) {",
        *(f"    {line}" for line in trip),
        "}",
    ]
