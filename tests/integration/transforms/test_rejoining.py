"""Fixes whose barriers a group may go round, which PoCL miscompiles unless they end in one."""

import pytest
from kernels import agreement, chain_of, subject_of

from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.idle.pack_groups import PackGroups
from clwhy.transforms.loops.share_loops import ShareLoops
from clwhy.transforms.packaging import package
from clwhy.transforms.program.specialise import Specialise

HEAD = "kernel void k(global const int *x, global int *y, int n, int m)"
SUMS = """int i = get_global_id(0), j = get_global_id(1);
    if (i < n && j < m) {
        int sum = 0;
        for (int t = 0; t < n; t++)
            sum += x[t];
        for (int r = 0; r < m; r++)
            sum = rotate(sum, 5) ^ (sum >> 3);
        y[j * n + i] += sum + i;
    }"""
STRIDES = """local int near[16];
    int lane = get_local_id(0), group = get_group_id(0);
    if (group >= n) return;
    near[lane] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = lane; j < m; j += 16)
        y[group * 16 + j] += near[3];"""


def subject(body, *launch):
    return subject_of(
        f"{HEAD}\n{{\n    {body}\n}}\n", *launch, x="random:64", y="zeros:256", n=16, m=5
    )


def test_a_team_under_a_bounds_test(worker):
    sums = subject(SUMS, (16, 8), (16, 8))
    chain = chain_of(sums, ShareLoops(4), PackGroups(8))
    assert agreement(worker, sums, chain).level == "identical"


@pytest.mark.parametrize("leaving", ["", "if (get_group_id(0) > m) return;"])
def test_both_paths_of_a_specialised_kernel_have_barriers_in_a_loop(worker, leaving):
    steps = f"""local int near[16];
    {leaving}
    int lane = get_local_id(0);
    near[lane] = x[get_global_id(0)] + 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < n; i++) {{
        int other = near[15 - lane];
        barrier(CLK_LOCAL_MEM_FENCE);
        near[lane] ^= other / 2;
        barrier(CLK_LOCAL_MEM_FENCE);
    }}
    if (lane > 3)
        y[get_global_id(0)] = near[lane];"""
    stepped = subject(steps, (64,), (16,))
    assert agreement(worker, stepped, chain_of(stepped, Specialise({"n": 16}))).level == "identical"


def test_only_a_barrier_that_may_be_passed_by_gets_another():
    def barriers(body, step):
        fix = package(chain_of(subject(body, (64,), (16,)), step))
        return fix.source.files["k.cl"].count("barrier(") - 1

    whole = STRIDES.replace("if (group >= n) return;", "")
    assert barriers(STRIDES, Specialise({"m": 5})) == 2
    assert barriers(whole, Specialise({"m": 5})) == 3
    assert barriers(whole.replace("j = lane", "j = 0"), Specialise({"m": 5})) == 0
    with pytest.raises(CannotRewriteError):
        barriers(f"{STRIDES}\n    for (;;) if (y[lane]++) return;", Specialise({"m": 5}))
