"""Each transform that changes which work-item does what is packaged, run and compared."""

import pytest
from kernels import admits, agreement, chain_of, first, subject_of, text_of, transformable

from clwhy.records.launch import Launch
from clwhy.transforms.formulas import argument, number
from clwhy.transforms.ndrange.compact import Compact
from clwhy.transforms.ndrange.gather_rare_ids import GatherRareIds, rare_remainder
from clwhy.transforms.ndrange.interleave_ids import InterleaveIds, period_of
from clwhy.transforms.ndrange.interleave_local_ids import InterleaveLocalIds
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.ndrange.round_up import RoundUp
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.ndrange.swap_dimensions import SwapDimensions, nearer_dimensions
from clwhy.transforms.ndrange.vectorise import Vectorise
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.setting import Setting

BUFFERS = "global const float *x, global float *y"


def data(size):
    return {"x": f"random:{size}", "y": f"random:{size}"}


def test_swap_reaches_helpers_macros_groups_and_offsets(worker):
    text = f"""#define PLANE get_global_id(0)
int cell(void) {{ return (PLANE * 6 + get_global_id(1)) * 8 + get_global_id(2); }}
kernel void k({BUFFERS}) {{
    local float row[4];
    row[get_local_id(2)] = x[cell()];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[cell()] = row[get_local_size(2) - 1 - get_local_id(2)] + get_group_id(0);
}}"""
    subject = subject_of(text, (4, 6, 8), (1, 1, 4), (1, 0, 0), **data(240))
    assert nearer_dimensions(Setting(transformable(subject))) == [2]
    chain = chain_of(subject, SwapDimensions(0, 2))
    assert chain.kernel.call.launch == Launch((8, 6, 4), (4, 1, 1), (0, 0, 1))
    assert agreement(worker, subject, chain).level == "identical"


def test_rounding_adds_a_guard_and_keeps_the_old_size(worker):
    text = f"""kernel void k({BUFFERS}, int n)
{{
    size_t i = get_global_id(0);
    y[i] += x[i] / get_global_size(0);
}}"""
    subject = subject_of(text, (37,), (1,), (3,), n=37, **data(128))
    chain = chain_of(subject, RoundUp((0,)), SetGroup((32,)))
    assert "    if (get_global_id(0) - get_global_offset(0) >= n)\n        return;" in text_of(
        chain
    )
    assert chain.kernel.call.launch.global_size == (64,)
    assert admits(chain, Launch((41,), (1,), (3,)), n=41)
    assert not admits(chain, n=36)
    assert not admits(chain, n=38)
    assert agreement(worker, subject, chain).level == "identical"


def test_coarsening_keeps_returns_and_sizes(worker):
    text = f"""kernel void k({BUFFERS}, int n) {{
    int c = get_global_id(0), r = get_global_id(1);
    if (r % 3 == 0) return;
    n += r;
    y[r * get_global_size(0) + c] += x[c] * n + get_global_size(1);
}}"""
    subject = subject_of(text, (16, 8), (4, 2), n=2, **data(128))
    for factors in ((4, 1), (1, 4)):
        chain = chain_of(subject, Jam(factors), SetGroup((4, 1)))
        assert agreement(worker, subject, chain).level == "identical"


def test_vectors_keep_conversions_selections_and_guards(worker):
    text = """kernel void k(global const unsigned char *x, global float *y, global uchar *z, int n)
{
    int i = get_global_id(0);
    if (i >= n) return;
    int level = x[i] * 20 / 16;
    float v = (float)level;
    for (int s = 0; s < 3; s++)
        v = fmax(v - s, 2.0f);
    y[i] += v > 100.0f ? v : 0;
    z[i] = level;
}"""
    subject = subject_of(text, (64,), (4,), n=56, z="zeros:64", **data(64))
    chain = chain_of(subject, Vectorise(4), SetGroup((8,)))
    assert "global const uchar4 *x, global float4 *y" in text_of(chain)
    assert Divisible(argument("n"), number(4)) in chain.guard
    assert agreement(worker, subject, chain).level == "identical"


RARE = f"""float settle(float v) {{ for (int s = 0; s < 9; s++) v = 0.5f * v + 0.25f; return v; }}
kernel void k({BUFFERS})
{{
    int i = get_global_id(0);
    float v = x[i];
    if (%s) {{
        y[i] += v;
        return;
    }}
    y[i] += settle(v);
}}"""


def test_ids_are_regrouped_for_any_size(worker):
    subject = subject_of(RARE % "(i & 7) != 3", (100,), (4,), **data(128))
    setting = Setting(transformable(subject))
    test = first(setting, "if").children[0]
    assert period_of(setting, setting.polynomial(test)) == 8
    gathered = chain_of(subject, GatherRareIds(8, rare_remainder(setting, test, 8)), SetGroup((4,)))
    assert "own * 8 + 3" in text_of(gathered)
    for chain in (gathered, chain_of(subject, InterleaveIds(8, 4), SetGroup((4,)))):
        assert agreement(worker, subject, chain).level == "identical"


def test_local_ids_are_regrouped_within_their_group(worker):
    subject = subject_of(RARE % "get_local_id(0) % 3", (48,), (12,), **data(48))
    assert agreement(worker, subject, chain_of(subject, InterleaveLocalIds(3))).level == "identical"


def test_a_branch_on_data_is_queued(worker):
    subject = subject_of(RARE % "v < 0.8f", (200,), (8,), **data(256))
    chain = chain_of(subject, lambda s: Compact(s.site_of(first(s, "if")), 64, 8))
    assert "        return true;\n    y[i] += settle(v);" in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize("kind", ["for", "conditional"])
def test_long_loops_and_costly_choices_are_queued(worker, kind):
    text = f"""kernel void k({BUFFERS}) {{
    int i = get_global_id(0), steps = x[i] * 20;
    float v = x[get_global_id(0)] < 0.7f ? 1 : sin(x[i]) * cos(x[i]);
    for (int s = 2; s < steps; s++)
        y[i] += v;
}}"""
    subject = subject_of(text, (200,), (8,), **data(200))
    chain = chain_of(subject, lambda s: Compact(s.site_of(first(s, kind)), 64, 8, usual_trips=9))
    test = "steps - 2 > 9" if kind == "for" else "!(x[item] < 0.7f)"
    assert f"if (put_off && {test})" in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"
