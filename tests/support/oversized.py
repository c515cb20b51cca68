"""Input past each stated limit. The tests check the messages; benchmarks/limits.py times them."""

import os
from pathlib import Path
from typing import NamedTuple

KERNEL = "kernel void k(global int *p, int a) {{\n{}\n}}\n"
CASE = 'source = "k.cl"\nglobal = [64]\n{top}\n[args]\np = {p}\na = 1\n{end}\n'


class Oversized(NamedTuple):
    files: dict[str, str | bytes | None]  # None: a named pipe
    command: str
    message: str  # a part of it

    def write(self, folder: Path) -> list[str]:
        for name, content in self.files.items():
            if content is None:
                os.mkfifo(folder / name)
            else:
                (folder / name).write_bytes(content.encode() if type(content) is str else content)
        return self.command.split()


def case(top="", p='"zeros:64"', end=""):
    return {"k.cl": KERNEL.format("p[0] = a;"), "c.toml": CASE.format(top=top, p=p, end=end)}


def source(body, message, head="", **headers):
    files = case() | {"k.cl": head + KERNEL.format(body)} | headers
    return Oversized(files, "explain c.toml", message)


def doubling(first, step, levels=40):
    """M0 is `first`, and each further macro is `step` with {m} for the one before."""
    steps = (f"#define M{n + 1}{step.format(m=f'M{n}')}\n" for n in range(levels))
    return f"#define M0{first}\n" + "".join(steps)


def headers(count, text):
    return {f"{n}.h": text.format(next=f"{n + 1}.h") for n in range(count)} | {f"{count}.h": ""}


def npy(header, data=b""):
    text = header.encode() + b"\n"
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text + data


def array(descr, shape, message):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"
    files = case(p='"p.npy"') | {"p.npy": npy(header, bytes(256))}
    return Oversized(files, "explain c.toml", message)


def tuned(table, message):
    return Oversized(case(end=f"[tune.variables]\nX = [1, 2]\n{table}"), "tune c.toml", message)


FIRST = '#include "0.h"\n'
PASTE = "#define CAT(a, b) a ## b\n#define TWICE(a) CAT(a, a)\n"
QUOTE = "#define STR(a) #a\n#define Q(a) STR(a)\n"
MULTIPLIED = f'Y = "{"X+" * 150}1"\n[tune]\nconstraints = ["{"Y+" * 150}1"]'

SOURCES = {
    "large file": source(" " * (4 << 20), "4 MiB"),
    "many tokens": source("a=1;" * 260_000, "1,000,000 tokens"),
    "many directives": source("#undef A\n" * 400_000, "50,000 directives"),
    "macro bomb": source("M40", "3,000,000 steps", doubling(" a++;", " {m} {m}")),
    "empty macro bomb": source("M40", "3,000,000 steps", doubling("", " {m} {m}")),
    "argument bomb": source("M40(a++;)", "3,000,000 steps", doubling("(x) x x", "(x) {m}({m}(x))")),
    "wide macro bomb": source("M11", "1,000,000 tokens", doubling(" a++;" * 200, " {m} {m}")),
    "long-token bomb": source("M9", "8 MiB", doubling(f' "{"x" * 99_999}"', " {m} {m}")),
    "pasting bomb": source("TWICE(" * 40 + "a" + ")" * 40, "3,000,000 steps", PASTE),
    "quoting bomb": source("Q(" * 40 + "a" + ")" * 40, "3,000,000 steps", QUOTE),
    "bomb after #error": source("M40", "steps", "#error no\n" + doubling("", " {m} {m}")),
    "nested macro calls": source("F(" * 300 + "a" + ")" * 300, "150 levels", "#define F(x) x\n"),
    "#if bomb": source("#if M40\n#endif", "3,000,000 steps", doubling(" 1", " {m} + {m}")),
    "long #if": source("#if M9\n#endif", "100,000 tokens", doubling(" +1" * 200, " {m} {m}")),
    "deep #if expression": source("#if " + "(" * 9999 + "\n#endif", "256 levels"),
    "deep #if": source("#if 1\n" * 9999 + "#endif\n" * 9999, "256 levels"),
    "include bomb": source("", "2,000 #include", FIRST, **headers(40, '#include "{next}"\n' * 2)),
    "deep includes": source("", "limit of 200", FIRST, **headers(300, '#include "{next}"\n')),
    "large includes": source("", "8 MiB", FIRST * 3, **{"0.h": "// no\n" * 500_000}),
    "brackets": source("a = " + "(" * 9999 + "1" + ")" * 9999 + ";", "256 levels"),
    "blocks": source("{" * 9999 + "}" * 9999, "256 levels"),
    "prefixes": source("a = " + "- " * 9999 + "1;", "256 levels"),
    "casts": source("a = " + "(int)" * 9999 + "1;", "256 levels"),
    "else if": source("if (a) a++; else " * 9999 + ";", "2,000 chained"),
    "long sum": source("a = a" + "+a" * 70_000 + ";", "20,000 operators"),
    "commas": source("a++," * 70_000 + "a++;", "20,000 operators"),
}

OTHERS = {
    "endless source": Oversized({}, "check /dev/zero", "4 MiB"),
    "endless clinfo": Oversized({}, "devices --from /dev/zero", "too large"),
    "endless target": Oversized({}, "occupancy --local 64 --target /dev/zero", "too large"),
    "endless result": Oversized({}, "compare /dev/zero /dev/zero", "/dev/zero"),
    "pipe as source": Oversized({"k.cl": None}, "check k.cl", "pipe"),
    "pipe as case": Oversized({"c.toml": None}, "explain c.toml", "pipe"),
    "pipe as clinfo": Oversized({"c.txt": None}, "devices --from c.txt", "pipe"),
    "pipe as result": Oversized({"r.json": None}, "compare r.json r.json", "pipe"),
    "deep JSON result": Oversized({"r.json": "[" * 10**6}, "compare r.json r.json", "r.json"),
    "deep JSON clinfo": Oversized(
        {"c.json": '{"platforms":' + "[" * 10**6}, "devices --from c.json", "nests"
    ),
    "deep JSON target": Oversized(
        {"t.json": '{"schema":1,"x":' + "[" * 10**6}, "devices --target t.json", "t.json"
    ),
    "deep TOML": Oversized(case(p="[" * 99_999), "explain c.toml", "nest"),
    "dotted TOML key": Oversized(case(end="x." * 99_999 + "x = 1"), "explain c.toml", "nest"),
    "long number": Oversized(case(p="9" * 99_999), "explain c.toml", "c.toml"),
    "deep --arg": Oversized(case(), "explain c.toml --arg p=" + "[" * 9999, "nest"),
    "work-items": Oversized(case(), "explain c.toml --global 99999999999999", "global size"),
    "long expression": tuned(f'Y = "{"-" * 401}1"', "400 characters"),
    "multiplied expression": tuned(MULTIPLIED, "1,000 operations"),
    "huge fill": Oversized(case(p=f'"random:{10**15}"'), "explain c.toml", "Argument p"),
    "fill as a power": Oversized(case(p='"random:10^15"'), "explain c.toml", "Argument p"),
    ".npy longer than its file": array("'<i4'", f"({10**15},)", "p.npy"),
    ".npy of 2^128 numbers": array("'<i4'", f"({2**64}, {2**64})", "p.npy"),
    ".npy of pickles": array("'|O'", "(4,)", "p.npy"),
    ".npy with code as its header": array("open('ran', 'w')", "(4,)", "p.npy"),
}
