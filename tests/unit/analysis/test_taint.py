"""Each way that a buffer's data can come to an address, and some near misses."""

import pytest
from kernels import facts_of

from clwhy.analysis.taint import LANE, Taint

_HELPERS = """
typedef struct { int cells[2]; } Inner;
typedef struct { Inner inner; int *to; } Outer;
void put(int to[2], int v) { to[1] = v; }
int get(const int *from) { return from[1]; }
"""


def survey_of(body):
    head = "kernel void k(global int *x, global int *y, int n)"
    start = "int i = get_global_id(0), a[2], b[2], at = 0; Outer s;"
    return facts_of(f"{_HELPERS} {head} {{ {start} {body} y[at] = 0; }}").survey


@pytest.mark.parametrize(
    "body",
    [
        "if (x[i]) at = 1;",
        "put(a, x[i]); at = a[1];",
        "a[1] = x[i]; at = get(a);",
        "int *p = &at; *p = x[i];",
        "int v = x[i], *p = &v; at = p[0];",
        "put(s.inner.cells, x[i]); at = s.inner.cells[1];",
        "s.to = a; a[0] = x[i]; at = *s.to;",
        "a[0] = x[i]; at = vload2(0, a).x;",
        "vstore2(x[i], 0, a); at = a[0];",
        "local int t[4]; t[i] = x[i]; at = t[0];",
        "switch (n) { case 0: if (x[i]) break; at = 1; }",
        "for (int j = 0; j < n; j++) { if (x[j]) break; at++; }",
    ],
)
def test_data_reaches_an_address(body):
    assert "x" in Taint(survey_of(body)).addresses()


@pytest.mark.parametrize(
    "body",
    [
        "a[0] = x[i]; b[0] = i; at = b[0];",
        "put(a, x[i]); y[i] = get(a);",
        "if (x[i]) { int next = i + 1; y[next] = 1; }",
    ],
)
def test_data_stays_out_of_addresses(body):
    assert "x" not in Taint(survey_of(body)).addresses()


@pytest.mark.parametrize(
    ("body", "varies"),
    [
        ("at = get_group_id(0) + x[n];", False),
        ("if (i) at = n;", False),
        ("at = x[i];", True),
        ("at = atomic_inc(x);", True),
        ("put(a, i); at = get(a);", True),
    ],
)
def test_uniformity(body, varies):
    survey = survey_of(body)
    index = survey.unit.functions["k"].body.children[-1].children[0].children[1]
    assert (LANE in Taint(survey, direct=True).of(index)) == varies
