"""Golden cases, each with an edit that would make its fix wrong."""

import pytest
from golden_cases import CASES, golden
from kernels import admits, chain_of, kernel_of, text_of

from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.packaging import package
from clwhy.transforms.wide.widen import Widen

ARG_MAX = ("sum = 0", "sum = 0, top = 0"), ("total, sum", "total, sum + top")
GATED = "if (width * width - 2 > 0) sum += x[i + t] * exp(x[n * t] * d);"
# The case, the text to change, a harmless change and the harmful one, and what both need.
REFUSED = {
    "an effect in a header": ("recompute", "j = 0", "j = (1, 0)", "j = (y[i]++, 0)"),
    "a load of the winner": (
        "split_fold",
        "sum += x[i];",
        "if (x[i] > top) { top = x[i]; sum = x[i + 1]; }",
        "if (x[i] > top) { top = x[i]; sum = x[x[i]]; }",
        *ARG_MAX,
    ),
    "a sum behind a pointer": (
        "split_scan",
        "sum += x[i];",
        "sum += x[i];",
        "sum += x[i]; *p += 1;",
        ("sum = 0;", "sum = 0, other = 0, *p = &other;"),
    ),
    "an end that is cut short": ("share_section", "i < n", "i < x[0]", "i < x[0] * -3000000000L"),
    "a test that rounds": (
        "hoist_uniform",
        "sum += x[i + t] * exp(-d * d);",
        GATED.replace("width * width - 2", "width"),
        GATED,
    ),
    "a macro that names itself": (
        "jam_items",
        "kernel void",
        "#define fabs fabs\nkernel void",
        "#define fabs(v) (fabs(v) + 1)\nkernel void",
        ("own - other", "fabs(own - other)"),
    ),
    "an id of the program's own": (
        "jam_items",
        "kernel void",
        "#if 0\n#define get_global_size(d) 3\n#endif\nkernel void",
        "#if 1\n#define get_global_size(d) 3\n#endif\nkernel void",
    ),
    "a store through a generic pointer": (
        "load_ahead",
        "y[t * m + i] = peak;",
        "*(global float *)(y + t * m + i) = peak;",
        "*(generic float *)(x + t * m + i + m) = peak;",
    ),
    "an array that is read as vectors": (
        "jam_groups",
        "left[TILE][TILE]",
        "left[TILE][TILE + 2]",
        "left[TILE + 1][TILE + 1]",
        ("+= sum;", "+= sum + (*(local float4 *)left).y;"),
    ),
}


def edited(name, *edits):
    kernel, steps = golden(next(path for path in CASES if path.stem == name), edits=edits)
    return chain_of(kernel, *steps)


@pytest.mark.parametrize("what", REFUSED)
def test_it_is_refused(what):
    name, old, harmless, harmful, *needed = REFUSED[what]
    assert package(edited(name, *needed, (old, harmless)))
    with pytest.raises(CannotRewriteError):
        package(edited(name, *needed, (old, harmful)))


def test_a_jam_makes_no_test_behind_a_return():
    tests = ("if (i >= n)", "if (i >= n) return;\n    if (n / (n - i) > 9)")
    assert "else if (n / (n - i) > 9)" in text_of(edited("jam_items", tests))


def test_a_comparison_in_a_macro_is_negated_whole():
    macro = (
        ("kernel void", "#define UNLIKE(a) 0 != a\nkernel void"),
        ("if (i >= m) return;\n    ", ""),
    )
    exits = ("t++;", "{ if (UNLIKE(t) < x[t]) break; t++; }"), ("< x[t]", "< (int)x[t]")
    one_line = ("{\n    int i", "{ int i"), ("t = 0;", "t = 0;\n")
    assert "!(UNLIKE(t_ahead) <" in text_of(edited("skip_blocks", *macro, *exits, *one_line))


def test_lanes_ahead_of_the_first_id_load_nothing_alone():
    text = """kernel void k(global const float *x, global float *y, int n) {
        int id = get_global_id(0);
        if (id >= n) return;
        float scale = x[0];
        y[id + 1] = x[id + 1] * scale;
    }"""
    kernel = kernel_of(text, (64,), (16,), x="random:64", y="zeros:64", n=59)
    chain = chain_of(kernel, Widen(4, lead=1))
    assert admits(chain, n=3)
    assert not admits(chain, n=-1)
    assert not admits(chain, n=0)
