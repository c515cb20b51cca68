"""Launches and groups are shrunk to the ids that have work, packaged, run and compared."""

from pathlib import Path

import pytest
from kernels import admits, agreement, chain_of, is_refused, kernel_of, subject_of, text_of

from clwhy.records.launch import Launch
from clwhy.transforms.host_code import c_code
from clwhy.transforms.idle.drop_offset import DropOffset
from clwhy.transforms.idle.fold_triangle import FoldTriangle
from clwhy.transforms.idle.pack_groups import PackGroups
from clwhy.transforms.idle.shrink_group import ShrinkGroup
from clwhy.transforms.idle.shrink_launch import ShrinkLaunch
from clwhy.transforms.idle.sift import Sift
from clwhy.transforms.idle.sweep_range import SweepRange
from clwhy.transforms.idle.ungroup import Ungroup
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.packaging import launch_words, package
from clwhy.transforms.setting import Site

KERNELS = Path(__file__).parents[2] / "data" / "idle"
DATA = {"x": "random:8192", "y": "random:8192"}
WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
# The global size, the group, the arguments, the steps, and the work-items that remain.
CASES = {
    "faces": ((24, 20, 16), (8, 2, 1), {"nx": 23, "ny": 20, "nz": 16}, [ShrinkLaunch()], 2068),
    "flat_frame": ((4096,), (64,), {"w": 60, "h": 67, "pad": 2}, [ShrinkLaunch()], 492),
    "window": ((64, 64), (8, 8), {"x0": 5, "y0": 17, "w": 11, "h": 9}, [ShrinkLaunch()], 11 * 9),
    "pyramid": ((64, 64), (8, 8), {"w": 61, "h": 63, "level": 2}, [ShrinkLaunch()], 16 * 16),
    "every": ((4000,), None, {"n": 3990, "every": 7, "first": 3}, [ShrinkLaunch()], 570),
    "wavefront": ((64, 64), (8, 8), {"n": 60, "m": 62, "d": 70}, [ShrinkLaunch()], 64),
    "band": ((64, 64), (8, 8), {"n": 64, "b": 3}, [ShrinkLaunch()], 7 * 64),
    "checker": ((64, 64), (8, 8), {"n": 63, "colour": 1}, [ShrinkLaunch()], 31 * 64),
    "flat_checker": ((4096,), (64,), {"n": 64}, [ShrinkLaunch()], 2048),
    "disc": ((64, 64), (8, 8), {"cx": 20, "cy": 30, "r": 6}, [ShrinkLaunch()], 13 * 13),
    "mirror": ((4096,), (64,), {"w": 64, "h": 64, "pad": 2}, [ShrinkLaunch()], 64 * 64 - 60 * 60),
    "oversized": ((4096,), (64,), {"n": 100}, [ShrinkLaunch(by_groups=True)], 128),
    "halo": ((2560,), (64,), {"cols": 300, "steps": 4}, [ShrinkLaunch(by_groups=True)], 6 * 64),
    "tiles": ((64, 64), (8, 8), {"n": 64}, [ShrinkLaunch(by_groups=True)], 8 * 64),
    "upper": ((64, 64), (8, 8), {"n": 61}, [FoldTriangle()], 61 * 30),
    "lower_tiles": ((56, 56), (8, 8), {"n": 56}, [FoldTriangle(by_groups=True)], 8 * 4 * 64),
    "elements": (
        (2048,),
        (64,),
        {"n": 6, "count": 32, "s": "local:256"},
        [ShrinkGroup(), PackGroups(8)],
        6 * 32,
    ),
    "flat_tile": ((4096,), (256,), {"r": 3, "c": 5}, [ShrinkGroup(), PackGroups(4)], 15 * 16),
    "per_row": ((1536,), (64,), {"d": 3}, [ShrinkGroup(), PackGroups(12)], 3 * 24),
    "weights": ((48, 48), (8, 8), {"n": 48, "layer": 3}, [ShrinkLaunch()], 48 * 48 - 42 * 42),
    "ragged": ((416,), (32,), {"n": 5}, [ShrinkGroup(), PackGroups(4)], 5 * 16),
    "cells": ((1536,), (64,), {}, [Ungroup(), Sift(Site(4), 8)], 8 * 24),
    "one_face": ((20, 20, 20), (4, 2, 1), {"n": 20, "face": 1}, [ShrinkLaunch()], 400),
    "sides": ((64, 64), (4, 2), {"w": 64, "h": 61}, [ShrinkLaunch()], 2 * 64 + 2 * 59),
    "tally": ((8192,), (64,), {"nx": 20, "ny": 21, "nz": 19}, [ShrinkLaunch()], 7980 - 5814),
    "rect": ((64, 64), (8, 8), {"rect": [-3, 17, 30, 9]}, [SweepRange((4, 8))], 16 * 8),
    "counted": ((4096,), (64,), {"count": "random:2:900", "n": 4000}, [SweepRange((16,))], 256),
    "padded": ((128, 16), (16, 16), {"n": 3}, [ShrinkGroup(), PackGroups(4)], 9 * 8),
    "scan": ((1024,), (128,), {"n": 10}, [ShrinkGroup()], 10 * 8),
    "flags": ((4096,), (64,), {"n": 4000}, [Sift(Site(4), 8)], 512),
}


def shrunk(name):
    sizes, group, args, steps, _ = CASES[name]
    subject = subject_of((KERNELS / f"{name}.cl").read_text(), sizes, group, **DATA, **args)
    return subject, chain_of(subject, *steps)


def program(body, above=""):
    return f"""{above}
kernel void k(global const float *x, global float *y, int n) {{
    int i = get_global_id(0), t = get_local_id(0), g = get_group_id(0);
    {body}
}}"""


def kernel(body, above=""):
    return kernel_of(program(body, above), (256,), (16,), n=4, **DATA)


@pytest.mark.parametrize("name", CASES)
def test_each_active_id_runs_once(worker, name):
    subject, chain = shrunk(name)
    launch, elastic = chain.kernel.call.launch, chain.kernel.elastic
    assert launch.items == CASES[name][-1]
    if elastic:
        sides = (6 if d in elastic else 1 for d in range(len(launch.global_size)))
        chain = chain.then(SetGroup(tuple(sides)))
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize(
    ("body", "items"),
    [
        ("int2 p = (int2)(i, 255 - i); if (all(p >= n)) return; y[i] += 1;", 8),
        ("struct { int a, b; } c = {n, i}; c.a++; if (c.b < c.a) y[i] += 1;", 5),
        ("enum { A, B } e = A; if (i > 252) e = B; switch (e) { case B: y[i] += 1; }", 3),
        ("const int d[] = {-2, 1}; for (int j = 0; j < 2; j++) if (i + d[j] < 0) y[i] += 1;", 2),
        ("bool wall = i == 0; wall |= i > 253; wall &= i != 254; if (wall) y[i] += 1;", 2),
        ("if (clamp(i, 2, 254) * n != i * n) y[i] += 1;", 3),
        ("for (int j = i; j < 200; j += get_global_size(0)) if (j % 50 == 1) y[j] += 1;", 4),
        ("if (select(i, 9, i < n) != i) y[i] += 1;", 4),
        ("if (i > 251) y[i] = (mad24((uint)g, (uint)get_local_size(0), (uint)t) - 300) / 2;", 4),
    ],
)
def test_ids_are_followed_through_other_values(worker, body, items):
    subject = subject_of(program(body), (256,), (16,), n=4, **DATA)
    chain = chain_of(subject, ShrinkLaunch())
    assert chain.kernel.call.launch.items == items
    assert agreement(worker, subject, chain).level == "identical"


def test_an_id_that_names_the_groups_size_holds_only_for_that_size(worker):
    body = "int j = g * 16 + t; if (j % n == 1) y[j] += 1;"
    subject = subject_of(program(body), (256,), (16,), n=4, **DATA)
    chain = chain_of(subject, Ungroup(), ShrinkLaunch())
    assert chain.kernel.call.launch == Launch((64,))
    assert not admits(chain, Launch((256,), (32,)))
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize("step", [PackGroups(3), SweepRange((4,))])
def test_the_programs_own_min_is_not_called(step):
    body = "if (i < ((global const int *)x)[0]) y[i] = 1;"
    text = text_of(chain_of(kernel(body, "#define min(a, b) a < b ? a : b"), step))
    assert text.count("min(") == 1


def test_a_sum_that_is_divided_must_fit():
    chain = chain_of(kernel("if (i * 100L >= n && i < 9) y[i] = 1;"), ShrinkLaunch())
    assert "(n + 99) / 100" in text_of(chain)
    text = program("if (i * 20000000L >= n && i < 150) y[i] = 1;")
    assert is_refused(ShrinkLaunch(), kernel_of(text, (256,), (16,), n=2**31 - 1, **DATA))


def test_a_division_by_zero_that_is_not_reached_tells_nothing():
    body = "if (i < 3 || (n != 4 && ((i < 9) & (8 / (n - 4))))) y[i] = 1;"
    assert chain_of(kernel(body), ShrinkLaunch()).kernel.call.launch.items == 3


def test_an_offset_is_written_into_the_kernel_first(worker):
    text = (KERNELS / "window.cl").read_text()
    subject = subject_of(text, (64, 64), (8, 8), (3, 9), x0=5, y0=17, w=11, h=9, **DATA)
    chain = chain_of(subject, DropOffset(), ShrinkLaunch(), SetGroup((4, 4)))
    assert chain.kernel.call.launch == Launch((12, 12), (4, 4))
    assert not admits(chain, Launch((64, 64), (8, 8)))
    assert agreement(worker, subject, chain).level == "identical"


def test_a_bound_that_the_kernel_may_change_is_not_swept():
    body = "if (i < ((global const int *){})[0]) y[i] = 1;"
    assert not is_refused(SweepRange((4,)), kernel(body.format("x")))
    assert is_refused(SweepRange((4,)), kernel(body.format("y")))


def test_idle_groups_at_the_end_need_no_new_kernel():
    subject, chain = shrunk("halo")
    assert text_of(chain) == subject.case.source.files["k.cl"]
    assert admits(chain, Launch((6400,), (32,)), cols=1000, steps=2)
    assert not admits(chain, cols=4000)
    assert not admits(chain, steps=32)


def test_the_host_code_passes_the_number_of_groups_that_do_not_divide():
    subject, chain = shrunk("ragged")
    assert chain.kernel.call.launch.offset == (13, 0)
    assert "new_offset" in c_code(package(chain), subject.parameters)
    assert "the offset" in launch_words(chain)


def test_the_guard_admits_other_shapes_while_the_pieces_stay_apart():
    _, faces = shrunk("faces")
    assert admits(faces, Launch((64, 9, 5), (8, 1, 1)), nx=60, ny=9, nz=3)
    assert not admits(faces, nz=1)
    assert not admits(faces, nx=25)
    assert all(admits(shrunk("wavefront")[1], d=d) for d in (2, 60, 122))
    assert admits(shrunk("checker")[1], colour=0)
    assert not admits(shrunk("padded")[1], n=4)


@pytest.mark.parametrize(
    "body",
    [
        "if (x[i] > 0.5f) y[i] = 1;",
        "if (i < n || x[i] != x[i]) y[i] = 1;",
        "if ((uchar)(i * 64) < n) y[i] = 1;",
        "if (i < n) y[i] = 1; else y[i] = 2;",
        "int j = i; if (x[0] > 0) j = 0; if (j < n) y[i] = 1;",
        "int j = i, *p = &j; *p = 0; if (j < n) y[i] = 1;",
        "for (int j = i; j >= 0; j -= 4) if (j < n) y[i] = 1;",
        "int j = i; do { y[i] = 1; } while (j++ < n);",
        "int a = 0, b = 0; for (int j = 0; j < 9; j++) { if (j < 2) a = j; b = j; }"
        " if (i < n || a != b) y[i] = 1;",
        "float w = i < n ? 1 : 0.0f; if (w * x[i] != 0) y[i] = 1;",
        "float w = i < n ? 0.5f : 0.0f; w += 0.25f; if (w > 0) y[i] = 1;",
        pytest.param(
            "".join(f"if (i == {j}) return;" for j in range(400)) + "y[i] = 1;", id="many"
        ),
        "switch (n) { case 0: if (i >= n) return; case 4: y[i] = 1; }",
        "union { int a; uint b; } u; u.a = i; u.b = 0; if (u.a < n) y[i] = 1;",
        "struct { int a, b; } c = {.b = i, .a = 0}; if (c.a < n) y[i] = 1;",
        "struct { int a, b[2]; } c; c.a = i; c.b[c.a = 0] = 1; if (c.a < n) y[i] = 1;",
        "int2 p = i; p.yx = 0; if (p.x < n) y[i] = 1;",
        "int2 p = i; p[0] = 0; if (p.x < n) y[i] = 1;",
        "int2 p = i; for (int j = 0; j < 999; j++) if (p.x-- < n) y[i] = 1;",
        "int d[2] = {1, 2}; d[0] = -999; if (i + d[0] < n) y[i] = 1;",
        "const int d[] = {3 - 1, 0}; if (i < n || d[n & 1] == 2) y[i] = 1;",
        "bool b = i >= n; if (i < n || any((int2)(b))) y[i] = 1;",
        "for (int j = i; j < 512; j += get_global_size(0)) if (j < n || j > 255) y[j] = 1;",
        "uchar c = 0; c += i * 64; if (c < n) y[i] = 1;",
        "if (i >= n) goto end; y[i] = 1; end: y[i] += 1;",
    ],
)
def test_work_that_any_id_may_have_keeps_the_launch(body):
    for step in (ShrinkLaunch(), ShrinkLaunch(by_groups=True), ShrinkGroup(), FoldTriangle()):
        assert is_refused(step, kernel(body))


@pytest.mark.parametrize(
    ("shape", "stored", "loaded"), [("[16]", "[t]", "[15 - t]"), ("[4][4]", "[0][t]", "[t][0]")]
)
def test_a_work_item_that_fills_local_memory_is_not_idle(shape, stored, loaded):
    body = f"local float s{shape}; s{stored} = x[i]; {WAIT} if (t < n) y[g * n + t] = s{loaded};"
    assert is_refused(ShrinkGroup(), kernel(body))


def test_a_helper_that_returns_early_steers_what_it_would_set():
    helper = "void set(int *trips, int g) { if (g & 1) return; *trips = 2; }"
    body = f"int trips = 1; set(&trips, {{}}); while (trips--) {WAIT} y[i] = 1;"
    assert is_refused(PackGroups(4), kernel(body.format("g"), helper))
    assert not is_refused(PackGroups(4), kernel(body.format("n"), helper))


def test_an_array_whose_size_gives_that_of_another_is_not_sliced():
    body = "local float s[16]; float p[sizeof(s) / 16]; s[t] = 1; y[i] = s[t] + sizeof(p);"
    assert is_refused(PackGroups(4), kernel(body))


@pytest.mark.parametrize(
    ("body", "is_legal"),
    [
        (f"for (int j = 0; j < n; j++) {{ {WAIT} y[i] += 1; }}", True),
        (f"{WAIT} if (g > 2) return; y[i] = 1;", True),
        (f"for (int j = 0; j < g; j++) y[i] += 1; {WAIT}", True),
        (f"for (int j = 0; j < g; j++) {{ {WAIT} y[i] += 1; }}", False),
        (f"if (g > 2) return; {WAIT} y[i] = 1;", False),
        (f"for (int j = 0; j < n; j++) {{ {WAIT} if (x[g] > j) break; y[i] += 1; }}", False),
        (f"local int more; more = x[g]; {WAIT} if (more) {{ {WAIT} y[i] = 1; }}", False),
    ],
)
def test_packed_groups_must_pass_the_same_barriers(body, is_legal):
    assert is_refused(PackGroups(4), kernel(body)) != is_legal


@pytest.mark.parametrize("body", ["y[(int)y[i]] = 1;", "float v = y[i] += 1; y[i] *= v;"])
def test_a_spare_slot_must_be_able_to_skip_its_stores(body):
    assert not is_refused(PackGroups(4), kernel(body))
    assert is_refused(PackGroups(3), kernel(body))
