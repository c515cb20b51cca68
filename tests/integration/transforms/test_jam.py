"""Kernels in many styles get the jam that the rules plan for a GPU, and keep their results."""

import pytest
from kernels import agreement, chain_of, experiments, subject_of, text_of, uncounted
from msgspec.structs import replace
from support import DATA

from clwhy.rules.measured.jamming import jammed_items
from clwhy.transforms.loops.jam_loop import JamLoop
from clwhy.transforms.memory.local_arrays import local_arrays
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting, Site

DATA_16K, TILE = "random:16384", "local:256"
# Each with its group, a small launch whose groups seldom divide, and its arguments.
KERNELS = {
    "sdk_product": (
        (16, 16),
        (80, 64),
        {"C": DATA_16K, "A": DATA_16K, "B": DATA_16K, "As": TILE, "Bs": TILE, "wA": 32, "wB": 80},
    ),
    "distances": (
        (16, 16, 1),
        (80, 80, 2),
        {"probes": DATA_16K, "library": DATA_16K, "far": DATA_16K, "count": 70, "bands": 20},
    ),
    "bodies": (
        (256,),
        (1280,),
        {"bodies": DATA_16K, "forces": DATA_16K, "cache": TILE, "n": 1100, "softening": 0.1},
    ),
    "fingerprints": (
        (16, 16),
        (128, 128),
        {"prints": f"{DATA_16K}:1000000", "common": "zeros:16384", "n": 120, "words": 64},
    ),
    "shortest_paths": ((32, 32), (128, 128), {"dist": f"{DATA_16K}:99", "n": 128, "pivot": 1}),
    "blur": (
        (32, 8),
        (128, 56),
        {"in": DATA_16K, "out": DATA_16K, "taps": "random:49", "width": 100, "height": 50},
    ),
    "flat_gram": (
        (256,),
        (6400,),
        {"x": DATA_16K, "gram": DATA_16K, "shared": "local:512", "n": 80, "depth": 32},
    ),
    "potential": (
        (16, 16),
        (512, 32),
        {"atoms": "random:9", "count": 9, "grid": DATA_16K, "width": 500, "height": 30},
    ),
}


def small_and_planned(name):
    """The plans are made for a launch that fills the GPU."""
    group, size, args = KERNELS[name]
    text = (DATA / "blocking" / f"{name}.cl").read_text()
    large = [side * (2560 if len(size) == 1 else 40) for side in size]
    evidence = uncounted(subject_of(text, large, group, **args))
    return subject_of(text, size, group, **args), experiments(jammed_items(evidence))


@pytest.mark.parametrize(
    ("name", "within_groups"),
    [(name, name == "blur") for name in KERNELS],
)
def test_the_planned_jam_keeps_the_result(worker, name, within_groups):
    subject, planned = small_and_planned(name)
    steps = planned[within_groups and -1].chain.steps
    assert [step.within_groups for step in steps if isinstance(step, Jam)] == [within_groups]
    # A CPU's compiler takes long over large blocks.
    steps = [
        replace(step, factors=tuple(min(n, 2) for n in step.factors))
        if isinstance(step, Jam)
        else step
        for step in steps
    ]
    assert agreement(worker, subject, chain_of(subject, *steps)).level == "identical"


@pytest.mark.parametrize("name", ["sdk_product", "distances", "fingerprints", "flat_gram"])
def test_each_tile_of_a_product_grows_along_one_dimension_only(name):
    subject, planned = small_and_planned(name)
    (only,) = planned
    chain = chain_of(subject, *only.chain.steps)
    columns, rows = chain.steps[-1].factors[:2]
    assert min(columns, rows) > 1
    old, new = (local_arrays(Setting(kernel)) for kernel in (chain.original, chain.kernel))
    assert (
        sum(array.nbytes for array in new)
        == (columns + rows) * sum(array.nbytes for array in old) / 2
    )


def test_one_name_may_hold_shared_values_and_each_parts_own(worker):
    text = """kernel void k(global const int *x, global int *y, int n) {
    int i = get_global_id(0), t = n * 2, j = 1;
    y[i] = t + i;
    t = i * 3;
    y[i] += t;
    t = n;
    if (i + y[i] % 2 < 50) {
        y += i;
        if (i % 3) { t = x[i]; *y += t; } else *y -= t;
        while (j < n) {
            if (x[i + j] == 4) return;
            *y += j++;
        }
    }
}"""
    subject = subject_of(text, (64,), (8,), x="random:128:9", y="zeros:64", n=6)
    assert agreement(worker, subject, chain_of(subject, Jam((4,)))).level == "identical"


def test_each_part_gets_an_arrays_first_values(worker):
    text = """kernel void k(global int *y) {
    int sizes[2] = {get_global_size(0), 0}, i = get_global_id(0);
    sizes[i & 1] += i;
    y[i] = sizes[0] - sizes[1];
}"""
    subject = subject_of(text, y="zeros:64")
    assert agreement(worker, subject, chain_of(subject, Jam((2,)))).level == "identical"


def test_a_walking_pointer_of_each_part_keeps_its_buffer():
    text = """kernel void k(global const float *x, global float *y, global float *z, int n) {
    x += get_global_id(0) * n;
    for (int j = 0; j < n; j++)
        y[get_global_id(0)] += *x++;
}"""
    subject = subject_of(text, x="random:256", y="zeros:64", z="zeros:64", n=4)
    accesses = chain_of(subject, Jam((2,))).kernel.survey.accesses
    assert {tuple(v.name for v in a.objects) for a in accesses if a.space == "global"} == {
        ("x",),
        ("y",),
    }


def test_a_jammed_loop_meets_equal_centres_in_the_old_order(worker):
    text = """kernel void k(global const int *points, global const int *centres,
        global int *nearest, int count) {
    int p = get_global_id(0), min = INT_MAX, best = -1, c, d, far;
    for (c = 0; c < count; c++) {
        far = 0;
        for (d = 0; d < 3; d++)
            far += abs(points[d * 64 + p] - centres[c * 3 + d]);
        if (far >= min) continue;
        min = far;
        best = c;
    }
    nearest[p] = best;
}"""
    data = {"points": "random:192:3", "centres": "random:33:3", "nearest": "zeros:64"}
    subject = subject_of(text, count=11, **data)
    chain = chain_of(subject, JamLoop(Site(4), 4))
    assert not chain.needs_host
    assert agreement(worker, subject, chain).level == "identical"


def test_an_inlined_helper_keeps_its_names_and_early_returns_apart(worker):
    text = """float pick(global const float *x, int i, float *count) {
    if (i < 3)
        return 1;
    i -= 3;
    float v = x[i];
    *count += 1;
    return v * v;
}
kernel void k(global const float *x, global float *y) {
    int i = get_global_id(0);
    float v = 2, count = 0;
    v += pick(x, i, &count);
    y[i] = v + count + i;
}"""
    subject = subject_of(text, x="random:64", y="zeros:64")
    chain = chain_of(subject, InlineHelper(Site(12)))
    assert "pick(" not in text_of(chain).partition("kernel void")[2]
    assert agreement(worker, subject, chain).level == "identical"


def test_a_spare_part_repeats_no_store_that_a_later_one_replaced(worker):
    text = """#define min(a, b) a < b ? a : b
kernel void k(global int *y) {
    int i = get_global_id(0);
    y[i] = 0;
    for (int j = 0; j < get_group_id(0); j++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        y[i] = j + 1;
    }
}"""
    subject = subject_of(text, (80,), (16,), y="zeros:80")
    assert agreement(worker, subject, chain_of(subject, Jam((2,)))).level == "identical"


def test_each_part_has_its_own_of_what_a_pointer_changes(worker):
    text = """kernel void k(global const int *x, global int *y, int n) {
    int i = get_global_id(0), total = 0;
    global const int *row = x, **current = &row;
    row = x + i;
    for (int c = 0; c < n; c++) {
        int start = 1, *p = &start, sum = 0;
        for (int j = 0; j < n; j++) sum += (*current)[j] * x[c];
        *p += sum;
        total += *p;
    }
    y[i] = total;
}"""
    subject = subject_of(text, x="random:128:9", y="zeros:64", n=5)
    for step in (Jam((2,)), JamLoop(Site(5), 4)):
        assert agreement(worker, subject, chain_of(subject, step)).level == "identical"
