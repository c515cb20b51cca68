"""Habits of real kernels: macros, offsets, loops of one turn, flags, and work in place."""

import dataclasses

import pytest
from kernels import (
    admits,
    agreement,
    chain_of,
    experiments,
    is_refused,
    kernel_of,
    subject_of,
    text_of,
    transformable,
    uncounted,
)

from clwhy.rules.measured.jamming import jammed_items
from clwhy.rules.measured.spreading import shared_sums
from clwhy.transforms.idle.ungroup import Ungroup
from clwhy.transforms.loops.drop_loops import DropLoops
from clwhy.transforms.loops.share_loops import ShareLoops
from clwhy.transforms.memory.combine_atomics import CombineAtomics
from clwhy.transforms.memory.keep_own_cells import KeepOwnCells
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.packaging import package
from clwhy.transforms.preconditions import NoAlias
from clwhy.transforms.program.preprocess import Preprocess
from clwhy.transforms.setting import Site
from clwhy.transforms.wide.widen import Widen
from clwhy.transforms.wide.widen_loop import WidenLoop

HEAD = "kernel void k(global int *x, global int *y, int n, int m) {\nint g = get_global_id(0);\n"
ROWS = """#define BLOCK 32
kernel void k(global const int *a, global int *x, global int *y, int n, int m, int turned)
{
    uint lane = get_local_id(0), start = BLOCK * get_group_id(0), all = get_num_groups(0) * BLOCK;
    int rows;
    if (turned) rows = n; else rows = m;
    for (uint i = start + lane; i < rows; i += all) {
        int sum = 0;
        for (int j = 0; j < n; j++)
            sum += a[i * n + j] * x[j];
        y[n + i] = sum;
    }
}"""
PIXELS = """#define STORE(v) *(global uchar *)(dst + to) = (v);
kernel void k(global const uchar *src, global uchar *dst, int step, int rows, int cols)
{
    int x = get_global_id(0), y = get_global_id(1) * ROWS_EACH;
    if (x < cols) {
        int to = mad24(y, step, x), from = 3 * to;
        #pragma unroll
        for (int turn = 0; turn < ROWS_EACH; ++turn) {
            if (y < rows) {
                uchar3 pixel = vload3(0, src + from);
#ifdef BLUE
                STORE(pixel.x)
#else
                STORE(max(pixel.y, pixel.z))
#endif
                ++y;
                from += 3 * step;
                to += step;
            }
        }
    }
}"""


def small(body, **numbers):
    args = {"x": "random:256:9", "y": "zeros:256", "n": 60, "m": 1} | numbers
    return kernel_of(f"{HEAD}{body}\n}}", (64,), (16,), **args)


def overlapping(kernel, *names):
    call = dataclasses.replace(kernel.call, overlaps=frozenset([frozenset(names)]))
    return dataclasses.replace(kernel, call=call)


def product():
    data = {"a": "random:6400:9", "x": "random:64:9", "y": "zeros:192"}
    return subject_of(ROWS, (128,), (32,), n=64, m=100, turned=0, **data)


def test_rows_of_a_striding_kernel_are_shared(worker):
    subject = product()
    attempt = experiments(shared_sums(uncounted(subject)))[0]
    assert [type(step) for step in attempt.chain.steps] == [Ungroup, DropLoops, ShareLoops]
    assert "line 9" in attempt.change
    assert not admits(attempt.chain, m=129)
    assert not admits(attempt.chain, m=-1)
    assert agreement(worker, subject, attempt.chain).level == "identical"


def test_a_team_needs_only_the_buffers_apart_that_no_barrier_parts():
    ready = chain_of(product(), Ungroup(), DropLoops()).kernel
    assert NoAlias("x", "y") not in chain_of(overlapping(ready, "x", "y"), ShareLoops(8)).guard
    late = "y[g] = 1; int s = 0; for (int j = 0; j < n; j++) s += x[g + j]; y[g + 64] = s;"
    assert NoAlias("x", "y") in chain_of(small(late), ShareLoops(8)).guard
    apart, as_one = (
        chain_of(k, ShareLoops(8)) for k in (small(late), overlapping(small(late), "x", "y"))
    )
    assert text_of(as_one).count("barrier") == text_of(apart).count("barrier") + 1
    inside = "int s = 0; for (int j = 0; j < n; j++) { y[g * n + j] = j; s += x[j]; } x[99] = s;"
    assert is_refused(ShareLoops(8), overlapping(small(inside), "x", "y"))


def test_pixels_behind_macros_and_a_loop_of_one_row_are_widened(worker):
    data = {"src": "random:1536", "dst": "zeros:512", "step": 64, "rows": 7, "cols": 56}
    subject = subject_of(PIXELS, (64, 8), None, None, ["-DROWS_EACH=1"], **data)
    chain = chain_of(subject, Preprocess(True), DropLoops(), Widen(4), SetGroup((16, 2)))
    assert {"BLUE", "ROWS_EACH"} <= {macro.name for macro in package(chain).macros}
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize(
    ("body", "is_right"),
    [
        ("y[g] = x[g] * 2;", True),
        ("int v = x[g]; y[g] = v; y[g] += v;", True),
        ("y[g] = 1; y[g] += x[g];", False),
        ("for (int i = 0; i < 2; i++) y[g] += x[g];", False),
        ("x[g] = 1; y[g] = 2;", False),
    ],
)
def test_work_in_place_is_widened_only_if_its_loads_come_first(body, is_right):
    assert not is_refused(Widen(4), small(body))
    assert is_refused(Widen(4), overlapping(small(body), "x", "y")) != is_right


def test_rows_of_an_odd_length_are_fetched_together(worker):
    body = "int s = 0;\nfor (int j = 0; j < n; j++) { s += x[g * n + j]; y[g * n + j] = s; }"
    subject = subject_of(
        f"{HEAD}{body}\n}}", (64,), (16,), x="random:2368:9", y="zeros:2368", n=37, m=0
    )
    assert is_refused(WidenLoop(Site(4), 8), transformable(subject))
    chain = chain_of(subject, WidenLoop(Site(4), 8, staged=True))
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize("limit", [7, 9])
def test_a_flag_is_stored_once_a_group_if_at_all(worker, limit):
    body = "if (g >= n) return;\nif (x[g] > m) y[1] = n;"
    subject = subject_of(
        f"{HEAD}{body}\n}}", (128, 1), (16, 1), x="random:128:9", y="zeros:2", n=99, m=limit
    )
    chain = chain_of(subject, CombineAtomics(("y",), 0, share=4))
    assert chain.kernel.call.launch.global_size == (32, 1)
    assert agreement(worker, subject, chain).level == "identical"


def test_own_cells_are_kept_across_barriers(worker):
    text = f"""{HEAD}local int2 a[4][4], b[16];
    int u = get_local_id(0), v = get_local_id(1), at = get_global_id(1) * 8 + g;
    a[v][u].x = x[at];
    a[v][u].y = 1;
    for (int turn = 0; turn < n; turn++) {{
        barrier(CLK_LOCAL_MEM_FENCE);
        b[v * 4 + u] = a[v][u] + a[u][v].yx;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (u > turn) a[v][u] += b[4 * v + u];
    }}
    y[at] = a[v][u].x;\n}}"""
    subject = subject_of(text, (8, 8), (4, 4), x="random:64:9", y="zeros:64", n=3, m=0)
    chain = chain_of(subject, KeepOwnCells())
    assert "b[" not in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"


def test_a_launch_with_an_offset_is_jammed():
    text = f"{HEAD}y[g] = x[g] + x[g - 1];\n}}"
    subject = subject_of(text, (1 << 20,), (256,), (1,), x="zeros:9", y="zeros:9", n=1, m=1)
    steps = experiments(jammed_items(uncounted(subject)))[0].chain.steps
    assert [type(step).__name__ for step in steps] == ["DropOffset", "Jam", "SetGroup"]


@pytest.mark.parametrize(
    "body",
    [
        "for (int i = g; i < n; i += 32) y[i] = 1;",
        "for (int i = 0; i < x[0]; i++) y[i] = 1;",
        "for (int i = 0; i <= m; i++) y[i] = 1;",
        "for (int i = 0; i < m; i++) { y[g] = 1; if (x[g]--) i--; }",
        "for (int i = 0; i < m; i++) { y[g] = 1; m += x[i]; }",
        "for (int i = 0; i < m; i++, m += x[g]) y[g]++;",
        "for (int i = 0; i < m; i++, y[g]++) x[g] = 1;",
        "for (int i = 0; i < m; i++, i -= x[g]) y[g]++;",
        "int i; for (i = 0; i < m; i++) y[g] = 1; x[g] = i;",
        "int at = g; for (int i = 0; i < m; i++, at++) y[at] = 1; x[at] = 1;",
        "int i, *p = &i; for (i = 0; i < m; i++) y[g] = 1; x[g] = *p;",
        "for (int i = 0; i < m; i++) { if (x[g]) break; y[g] = 1; }",
        "for (int i = 0; i < m; i++) { if (x[g]) continue; y[g] = 1; }",
        "for (int n = 0; n < m; n++) y[g] = 1; x[g] = n;",
        "if (x[g]) for (int i = 0; i < m; i++) y[g] = 1; else y[g] = 2;",
        "for (uchar i = 0; i < n; i += 256) y[g] = 1;",
        "for (uint i = g; i < -m; i += 64) y[g] = 1;",
        "int e; if (x[0]) e = m; else e = -m; for (uint i = 0; i < e; i++) y[g] = 1;",
        "int e; if (x[0]) e = m; else e = n; for (int i = 0; i < e; i++) y[g] = 1;",
        "int e = m; e += x[0]; for (int i = 0; i < e; i++) y[g] = 1;",
        "int s = 0; for (int i = 0, e = s + 1; i < e; i++, e += s) s = x[g + i];",
    ],
)
def test_a_loop_stays(body):
    assert is_refused(DropLoops(), small(body))


def test_a_loop_is_dropped_only_for_the_launches_that_it_strides_past():
    chain = chain_of(
        small("for (int i = g; i < n; i += get_global_size(0)) y[i] = 1;"), DropLoops()
    )
    assert "for" not in text_of(chain)
    assert admits(chain, n=64)
    assert not admits(chain, n=65)


@pytest.mark.parametrize(
    "body",
    [
        "y[g] = 1;",
        "#define ONE 1\ny[g] = ONE;\n}\nvoid other(global int *y) { y[0] = ONE;",
        "#if 0\ny[g] = 2;\n#endif\ny[g] = __LINE__;",
    ],
)
def test_directives_stay(body):
    assert is_refused(Preprocess(True), small(body))


def test_a_group_that_does_more_than_spell_the_launch_keeps_its_ids():
    body = "y[get_group_id(0) * 16 + get_local_id(0)] = get_num_groups(0) * {};"
    assert len(chain_of(small(body.format(16)), Ungroup()).launch_map.global_size) == 1
    assert len(chain_of(small(body.format(8)), Ungroup()).launch_map.global_size) == 2


@pytest.mark.parametrize(
    "body",
    [
        "#define ON 1\nif (x[g]) *y = ON;\n#undef ON\n#define ON 3",
        "if (x[g]) { enum { ON = 2 }; *y = ON; } enum { ON = 3 };",
        "typedef int T; if (x[g]) { typedef char T; *y = (T)n; }",
    ],
)
def test_a_flags_store_does_not_move_to_where_its_names_differ(body):
    assert not is_refused(CombineAtomics(("y",), 0), small("if (x[g]) *y = 1;"))
    assert is_refused(CombineAtomics(("y",), 0), small(body))


def test_the_programs_own_max_is_no_reduction():
    body = "int s = 0; for (int j = 0; j < n; j++) s = max(s, x[j]); y[g] = s;"
    own = f"int max(int a, int b) {{ return a * 3 + b; }}\n{HEAD}{body} }}"
    assert not is_refused(ShareLoops(8), small(body))
    assert is_refused(ShareLoops(8), kernel_of(own, x="zeros:64", y="zeros:64", n=60, m=1))
