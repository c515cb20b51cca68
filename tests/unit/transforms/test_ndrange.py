"""Transforms that change which work-item does what are refused where that would show."""

import pytest
from hazards import check
from kernels import admits, chain_of, is_offered, kernel_of, last, outcome, text_of

from clwhy.records.launch import Launch
from clwhy.transforms.loops.interleave_chunks import InterleaveChunks
from clwhy.transforms.loops.parallel_loops import parallel_loop
from clwhy.transforms.loops.share_loops import ShareLoops
from clwhy.transforms.loops.spread_loop import SpreadLoop
from clwhy.transforms.ndrange.compact import Compact
from clwhy.transforms.ndrange.gather_rare_ids import GatherRareIds, rare_remainder
from clwhy.transforms.ndrange.interleave_ids import InterleaveIds
from clwhy.transforms.ndrange.interleave_local_ids import InterleaveLocalIds
from clwhy.transforms.ndrange.round_up import RoundUp
from clwhy.transforms.ndrange.swap_dimensions import SwapDimensions
from clwhy.transforms.ndrange.vectorise import Vectorise

BUFFERS = "global const float *x, global float *y"


def spread(setting):
    return SpreadLoop(setting.site_of(parallel_loop(setting).node), 8, leading=False)


def gather(setting):
    return GatherRareIds(4, rare_remainder(setting, last(setting, "if").children[0], 4))


def compact(setting):
    return Compact(setting.site_of(last(setting, "if")), 32, 16)


OF_GROUPS = (
    "barrier(CLK_GLOBAL_MEM_FENCE);",
    "meet();",
    "near[0] = 1;",
    "if (get_local_id(0) == 0) return;",
    "if (get_group_id(0) & 1) return;",
    "int lane = get_local_id(0), cut = lane + x[0]; if (cut) return;",
    "if (i > get_local_size(0)) return;",
    "if (get_num_groups(0) == 4) return;",
    "if (get_global_id(n)) return;",
    "if (get_work_dim() == 1) return;",
    'printf("%d", n);',
    "while (atomic_cmpxchg(z, 0, 1)) {}",
    "while (*(volatile global int *)z) {}",
)
CHUNK = "@ for (int j = 0; j < 8; j++) y[i * 8 + j] = x[i * 8 + j];"
BRANCH = "@ if (i % 4 == 0) y[i] = x[i];"
LONE_ITEMS = {
    "spread": (spread, CHUNK),
    "chunks": (InterleaveChunks(), CHUNK),
    "share": (
        ShareLoops(8, 16),
        "@ int s = 0; for (int j = 0; j < 8; j++) s += x[i + j]; y[i] = s;",
    ),
    "round": (RoundUp((0,)), BRANCH),
    "vector": (Vectorise(4), "@ y[i] = x[i];"),
    "interleave": (InterleaveIds(4, 4), BRANCH),
    "gather": (gather, BRANCH),
    "compact": (compact, BRANCH),
}


@pytest.mark.parametrize("name", LONE_ITEMS)
def test_work_items_that_know_their_group_are_not_remapped(name):
    check(*LONE_ITEMS[name], "", OF_GROUPS)


def test_only_element_wise_kernels_become_vectors():
    hazards = (
        "y[i] = i;",
        "y[i] = x[i + 1];",
        "y[i] = x[i] + x[0];",
        "y[i] = x[i] > 0;",
        "y[i] = !x[i];",
        "y[i] = x[i] && z[i];",
        "y[i] = z[x[i]];",
        "y[i] = x[i] != 0 ? n / x[i] : 0;",
        "y[i] = get_global_size(0);",
        "y[i] = sizeof(x[0]) + x[i];",
        "if (x[i] > 0) y[i] = 1;",
        "if (i < n - 1) y[i] = 1;",
        "if (i <= n) y[i] = 1;",
        "for (int j = 0; j < x[i]; j++) y[i] += 1;",
        "z[0] = x[i];",
        "atomic_add(z, x[i]);",
        "int v = x[i]; bump(&v); y[i] = v;",
    )
    check(Vectorise(4), "@", "if (i < n) y[i] = x[i] * n + z[0];", hazards)


def test_nothing_with_an_effect_runs_twice_for_a_queue():
    hazards = ("y[i] += 1;", "put(z, i);", "atomic_inc(z);", "for (int j = 0; j < 3; j++)")
    check(compact, "@ if (x[i]) y[i] *= 2;", "if (i > 9) { z[i] = 1; return; }", hazards)


def test_lanes_in_lockstep_keep_their_order():
    hazards = (
        "((volatile local int *)near)[i] = 1;",
        '__asm__("nop");',
        "y[get_global_id(n)] = 1;",
    )
    for transform in (SwapDimensions(0, 1), InterleaveLocalIds(2)):
        check(transform, "@ y[i] = 1;", "near[get_local_id(0)] = 1; meet();", hazards, (64, 4))


def test_code_that_another_kernel_runs_is_left_alone():
    text = """int row(void) { return get_global_id(0); }
kernel void k(global int *y) { y[row() * 8 + get_global_id(1)] = 1; }"""
    assert is_offered(SwapDimensions(0, 1), kernel_of(text, (8, 8)))
    text += "kernel void other(global int *y) { y[row()] = 2; }"
    assert outcome(SwapDimensions(0, 1), kernel_of(text, (8, 8))).location.line == 1


@pytest.mark.parametrize(
    ("body", "covers"),
    [
        ("if (i < n) y[i] = x[i];", True),
        ("if (i >= n || i < 1) return; y[i] = x[i];", True),
        ("if (n > i && x[i] > 0) y[i] = 1;", True),
        ("const bool inside = i <= n - 1; if (!inside) { return; } y[i] = 1;", True),
        ("for (int j = i; j < n; j += 1000) y[j] = 1;", True),
        ("put(y, i, n);", True),
        ("if (i <= n) y[i] = x[i];", False),
        ("float v = x[i]; if (i < n) y[i] = v;", False),
        ("if (x[i] > 0 && i < n) y[i] = 1;", False),
        ("if (i < n) y[i] = 1; else y[0] = 2;", False),
        ("if (i < n || i > 40) y[i] = 1;", False),
        ("n += 5; if (i < n) y[i] = 1;", False),
        ("i -= 5; if (i < n) y[i] = 1;", False),
        ("if ((uchar)i < n) y[i] = 1;", False),
        ("if (i % 37 < n) y[i] = 1;", False),
        ("put(y, i, n + 1);", False),
    ],
)
def test_a_guard_is_reused_only_if_it_covers(body, covers):
    helper = "void put(global float *y, int i, int n) { if (i >= n) return; y[i] = 1; }\n"
    text = f"{helper}kernel void k({BUFFERS}, int n) {{ int i = get_global_id(0); {body} }}"
    assert (text_of(outcome(RoundUp((0,)), kernel_of(text, (37,), n=37))) == text) == covers


def test_rounding_up_behind_the_kernels_own_guard_needs_a_launch_that_reaches_it():
    text = f"""kernel void k({BUFFERS}, int n) {{
    for (int j = get_global_id(0); j < n; j += 64) y[j] += 1;
}}"""
    chain = chain_of(kernel_of(text, n=8), RoundUp((0,)))
    assert text_of(chain) == text
    assert admits(chain)
    assert not admits(chain, n=65)
    assert not admits(chain, Launch((7,)))
