"""Which chains are offered for a kernel with idle work-items."""

import pytest
from kernels import experiments, subject_of, uncounted

from clwhy.rules.measured.shrinking import many_each, packed_groups, swept, without_idle_ids

HEAD = """int row(void) { return get_global_id(1); }
void halve(int i, int *half_of) { *half_of = i / 2; }
#define X ((int)get_global_id(0))
#define L get_local_id(0)
kernel void k(global float *y, int n, int4 box) {"""
WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
STAGED = f"local float s[256]; if (L < n) s[L] = y[X]; {WAIT} if (L < n) y[X] = s[n - 1 - L];"
PLANE, LINE = ((1024, 1024), (32, 8)), ((1 << 20,), (256,))


def first_chain(plan, body, launch):
    subject = subject_of(f"{HEAD}\n{body}\n}}", *launch, y="zeros:2000000", n=8, box=[1, 2, 3, 4])
    return experiments(plan(uncounted(subject)))[0].chain


@pytest.mark.parametrize(
    ("plan", "body", "launch", "steps"),
    [
        (without_idle_ids, "if (X < n) y[X] = 1;", LINE, "ShrinkLaunch"),
        (without_idle_ids, "if (X % n == 0) y[X] = 1;", LINE, "ShrinkLaunch SetGroup"),
        (
            without_idle_ids,
            "int r = row(); if (r == n) y[X] = 1;",
            PLANE,
            "InlineHelper ShrinkLaunch SetGroup",
        ),
        (without_idle_ids, "if (X == n) y[X] = 1;", (*LINE, (2,)), "DropOffset ShrinkLaunch"),
        (
            without_idle_ids,
            "int r = get_global_id(1); if (X < r) y[r * 1024 + X] = 1;",
            PLANE,
            "FoldTriangle SetGroup",
        ),
        (
            without_idle_ids,
            "int h; halve(X, &h); if (h == n) y[X] = 1;",
            LINE,
            "InlineHelper ShrinkLaunch SetGroup",
        ),
        (
            without_idle_ids,
            "int i = get_group_id(0) * 256 + L; if (i % n == 0) y[i] = 1;",
            LINE,
            "Ungroup ShrinkLaunch SetGroup",
        ),
        (without_idle_ids, STAGED, LINE, "ShrinkGroup ShrinkLocal PackGroups"),
        (packed_groups, STAGED, ((16 * 4099,), (16,)), "ShrinkLocal PackGroups"),
        (lambda e: swept(e, 0.01), "if (X < box.z) y[X] = 1;", LINE, "SweepRange SetGroup"),
        (many_each, "if (sin((float)L) > 0.99f) y[X] = 1;", LINE, "Ungroup Jam SetGroup"),
    ],
)
def test_the_first_chain(plan, body, launch, steps):
    chain = first_chain(plan, body, launch)
    assert " ".join(type(step).__name__ for step in chain.steps) == steps


def test_a_required_group_does_not_keep_idle_work_items():
    text = """kernel __attribute__((reqd_work_group_size(256, 1, 1))) void k(global float *y) {
    if (get_global_id(0) % 8 == 0) y[get_global_id(0)] = 1;\n}"""
    subject = subject_of(text, *LINE, y="zeros:2000000")
    chain = experiments(without_idle_ids(uncounted(subject)))[0].chain
    assert [type(step).__name__ for step in chain.steps] == ["ShrinkLaunch", "SetGroup"]


def test_packed_groups_fill_their_waves():
    assert first_chain(without_idle_ids, STAGED, LINE).kernel.group == (8, 16)
