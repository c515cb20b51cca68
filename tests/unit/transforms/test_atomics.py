"""Atomics are combined or moved only where nothing sees a total on its way."""

import pytest
from hazards import buried, counting, refuses, scalar_kernel

from clwhy.transforms.memory.combine_atomics import CombineAtomics
from clwhy.transforms.memory.sink_atomics import SinkAtomics

SEEDS = range(4)


def update(dice, addresses=("total", "&total[0]")):
    verb = dice.choice(["add", "sub", "min", "max", "and", "or", "xor"])
    return f"atomic_{verb}({dice.choice(addresses)}, i);"


SEES_THE_TOTAL = [
    "out[i] = atomic_inc(total);",
    "if (atomic_add(total, 2) > 5) out[i] = 1;",
    "out[i] = total[0];",
    "out[i] = peek(total);",
    "{ global int *p = total; out[i] = *p; }",
    "*total = 0;",
    "atomic_xchg(total, 3);",
    "atomic_cmpxchg(total, 0, 1);",
    "{ atomic_min(total, 1); atomic_inc(total); }",
    "{ atomic_max(total + n, 1); atomic_inc(total + m); }",
    "{ atomic_max((global uint *)total, 1); atomic_max(total, 1); }",
    "mem_fence(CLK_GLOBAL_MEM_FENCE);",
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    [*SEES_THE_TOTAL, "{ if (i > n) return; barrier(CLK_LOCAL_MEM_FENCE); }", "total += i;"],
)
def test_atomics_are_not_combined(hazard, seed):
    def build(dice, hazard):
        atomic = update(dice, ("total", "&total[0]", "&total[i % 8]"))
        return scalar_kernel(*dice.sample([buried(dice, atomic), buried(dice, hazard)], 2))

    refuses(CombineAtomics(("total",), 1024), build, hazard, seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    ["barrier(CLK_LOCAL_MEM_FENCE);", "room[0] = i;", "x += i;", "n--;", "out[my_id()] = 1;",
     "out[get_global_id(n)] = 1;"],
)  # fmt: skip
def test_work_items_are_not_merged(hazard, seed):
    def build(dice, hazard):
        return scalar_kernel(buried(dice, hazard), buried(dice, update(dice)))

    refuses(CombineAtomics(("total",), 1024, share=4), build, hazard, seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard", [*SEES_THE_TOTAL, "if (v > j) return;", "barrier(CLK_GLOBAL_MEM_FENCE);", "total++;"]
)
def test_atomics_stay_in_their_loop(hazard, seed):
    def build(dice, hazard):
        return scalar_kernel(
            counting(dice) + " {", buried(dice, update(dice)), buried(dice, hazard), "}"
        )

    refuses(SinkAtomics(("total",)), build, hazard, seed)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    [
        "*total = 2;",
        "*total = i;",
        "total[i] = 1;",
        "*total += 1;",
        "out[i] = *total = 1;",
        "out[i] = *total;",
        "{ int n = i; total[n] = 1; }",
        "total += i;",
        "mem_fence(CLK_GLOBAL_MEM_FENCE);",
    ],
)
def test_stores_to_a_flag_are_not_combined(hazard, seed):
    def build(dice, hazard):
        return scalar_kernel(*dice.sample([buried(dice, "*total = 1;"), buried(dice, hazard)], 2))

    refuses(CombineAtomics(("total",), 1024), build, hazard, seed)
