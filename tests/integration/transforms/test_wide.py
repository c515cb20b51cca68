"""Accesses that go through windows give the same output, and no vector leaves its buffer."""

import pytest
from counted import H100
from jobs import compared
from kernels import chain_of, experiments, subject_of, uncounted
from wide_kernels import last_loop, widened

from clwhy.measure.counting.count import count
from clwhy.measure.subject import revise
from clwhy.rules.measured.wide import wide_rows
from clwhy.transforms.program.inline_getters import InlineGetters
from clwhy.transforms.wide.widen import Widen


@pytest.mark.parametrize(
    "style", ["tail", "framed", "nv12", "volume", "ring", "indexed", "steps", "cells"]
)
def test_the_output_stays_and_no_vector_leaves_its_buffer(worker, style):
    before, chain = widened(style, lanes=4)
    after = revise(before, chain.kernel)
    assert not count(worker, after.survey, after.runnable, H100)[1]
    assert worker.call(compared, before.runnable, after.runnable).level == "identical"


_GETTERS = """int top(global uint *p, int i) { return p[i] >> 31; }
int byte(global uchar *p, int i) { return p[i]; }
int zeros(global uchar *p, int i, float f)
{ int v = byte(p, i); if (f) return 0; return clz(v); }"""
_TRAPS = {
    "moved-bound": (Widen(4), "int m = n; if (i >= m) return; m -= 9; b[i] = a[i] + m;"),
    "punned-store": (Widen(4), "if (a[i] & 1) ((global float *)b)[i] = 1.5f;"),
    "hiding-counter": (
        Widen(4),
        "int x = i + n - 1, s = 0; for (int n = 0; n < 40; n++) s += a[x + 64 * n] * x; b[i] = s;",
    ),
    "private-pointer": (
        Widen(4),
        "int t = i, *p = &t; for (int k = 0; k < 40; k++) *p += a[i + 64 * k]; b[i] = *p;",
    ),
    "working-update": (
        last_loop(4),
        """int s = 0; global int *p = a + 64 * i, *q = p;
        for (int j = 0; j < n; s += a[64 * i + j], j++, q = p) s ^= *p++;
        b[i] = s + (q - a);""",
    ),
    "implied-conversions": (
        InlineGetters(),
        "b[i] = -1; b[i] = top(b, i) + zeros((global uchar *)a, i, i & 1);",
    ),
}


@pytest.mark.parametrize("trap", _TRAPS)
def test_the_output_stays_where_moved_code_could_change_its_meaning(worker, trap):
    step, body = _TRAPS[trap]
    head = "kernel void k(global int *a, global int *b, int n)"
    text = f"{_GETTERS}\n{head} {{\nint i = get_global_id(0);\n{body}\n}}"
    before = subject_of(text, (64,), (8,), a="random:4096", b="random:64", n=61)
    after = revise(before, chain_of(before, step).kernel)
    assert worker.call(compared, before.runnable, after.runnable).level == "identical"


def test_a_row_that_a_helper_fetches_from_is_offered_as_vectors(worker):
    text = """float band(global const float *s, int pixel, int b) { return s[pixel * 64 + b]; }
kernel void k(global const float *s, global float *out) {
    float sum = 0;
    for (int b = 0; b < 64; b++) sum += band(s, get_global_id(0), b);
    out[get_global_id(0)] = sum;
}"""
    subject = subject_of(text, (128,), (128,), s="random:8192", out="zeros:128")
    evidence = uncounted(subject)
    evidence.measured.counts = count(worker, subject.survey, subject.runnable, H100)[0]
    assert [one.chain.steps[-1].staged for one in experiments(wide_rows(evidence))] == [True, False]
