"""What the jam refuses, and what it asks of a launch."""

import pytest
from hazards import check
from kernels import admits, chain_of, first, is_offered, is_refused, kernel_of, text_of

from clwhy.records.launch import Launch
from clwhy.transforms.loops.jam_loop import JamLoop
from clwhy.transforms.memory.separate_tiles import SeparateTiles
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.program.inline_helper import InlineHelper

WAIT = "barrier(CLK_LOCAL_MEM_FENCE);"
STAGED = f"near[get_local_id(0)] = x[i]; {WAIT} @ y[i] = near[0];"


def test_groups_that_are_not_independent_are_not_jammed():
    hazards = (
        "while (atomic_cmpxchg(z, 0, 1));",
        "while (((volatile global int *)z)[0]);",
        'printf("%d", i);',
        '__asm__("nop");',
        "if (i) goto end; z[i] = 1; end:;",
        f"if (x[i]) {{ {WAIT} }}",
        "if (x[i]) return; meet();",
        "int own[2] = {i, 1}; z[i] = own[n & 1] + sizeof(own);",
    )
    check(Jam((2,)), STAGED, "atomic_inc(z); if (get_group_id(0) > n) meet();", hazards)


def test_the_work_items_of_a_group_must_reach_each_barrier_together():
    hazards = (
        "for (int j = 0; j < near[get_local_id(0) / 16]; j++) meet();",
        "z[i] = ((volatile local int *)near)[get_local_id(0) ^ 1];",
        "while (atomic_xchg(near, 1));",
    )
    check(Jam((2,), within_groups=True), STAGED, "for (int j = 0; j < n; j++) meet();", hazards)


def test_a_spare_part_must_not_skip_what_it_needs_later():
    hazards = ("int v = 0; if (x[i]) { z[i] += 1; v = 2; } meet(); z[i] += v;",)
    check(Jam((3,)), STAGED, "if (x[i]) z[i] = 1;", hazards)


def test_turns_that_depend_on_each_other_are_not_jammed():
    template = """int best = 0;
    for (int c = 0; c < n; c++) {
        int sum = 0;
        @
        for (int j = 0; j < n; j++) sum += x[i + j] * z[c];
        best = max(best, sum);
        y[i] = best;
    }"""
    hazards = (
        "sum = best;",
        "sum = y[i];",
        "z[i] = 1;",
        "put(z, c);",
        "if (x[c]) break;",
        "if (x[c]) continue;",
        "meet();",
        "c += x[0];",
    )
    check(lambda s: JamLoop(s.site_of(first(s, "for")), 4), template, "sum = c;", hazards)


def tiled(body, groups=8, **args):
    text = f"""kernel void k(global float *y, local float *room, int n) {{
    int t = get_local_id(0), g = get_group_id(0);
    {body}
}}"""
    return kernel_of(text, (16 * groups,), (16,), y="zeros:4096", room="local:32", n=4, **args)


def test_only_groups_that_do_not_divide_need_the_offset():
    body = f"room[t] = y[g]; {WAIT} y[64 + g * 16 + t] = room[15 - t];"
    even, odd = (chain_of(tiled(body, groups), Jam((4,))) for groups in (8, 9))
    assert even.kernel.call.launch == Launch((32,), (16,))
    assert odd.kernel.call.launch == Launch((48,), (16,), (9,))
    assert even.kernel.call.sizes["room"] == 4 * 128
    assert [admits(chain, Launch((16 * 7,), (16,))) for chain in (even, odd)] == [False, True]
    assert not admits(odd, Launch((16 * 9,), (16,), (16,)))


def test_a_loop_stays_single_only_if_all_parts_turn_it_equally_often():
    def is_single(head, **how):
        chain = chain_of(tiled(f"for ({head}) y[g * 64 + t] += j;"), Jam((2,), **how))
        return "while (j[0]" in text_of(chain)

    assert is_single("int j = g * n; j < g * n + n; j++")
    assert is_single("int j = g * n + t; j < (g + 1) * n; j += 16")
    assert not is_single("int j = g; j < n; j++")
    assert not is_single("int j = g * n; j < g * n + n; j += g + 1")
    assert not is_single("uint j = g * n; j < g * n + n; j++")
    assert not is_single("int j = t; j < n; j += 16", within_groups=True)


def test_tiles_that_overlap_stay_in_one_array():
    body = f"local float *b = room + 16; room[t] = 1; b[t] = 2; {WAIT} y[t] = b[t] + @;"
    step = SeparateTiles("room")
    assert is_offered(step, tiled(body.replace("@", "room[15 - t]")))
    for hazard in ("room[t + 1]", "b[t - 1]", "*(b - 1)", "vload2(0, &room[t]).y"):
        assert is_refused(step, tiled(body.replace("@", hazard))), hazard


def test_a_call_is_inlined_only_where_it_always_runs_first():
    def inline(setting):
        return InlineHelper(setting.site_of(next(n for n in setting.nodes if n.op == "take")))

    def kernel(statement):
        text = f"""int take(global int *p) {{ p[0]++; return p[1]; }}
kernel void k(global int *y, int n) {{ {statement} }}"""
        return kernel_of(text, y="zeros:64", n=4)

    assert is_offered(inline, kernel("if (take(y) > n) y[2] = 1;"))
    for statement in (
        "y[2] = n && take(y);",
        "while (take(y)) n++;",
        "y[2] = y[0] + take(y);",
        "int a = y[0], b = take(y); y[2] = a + b;",
    ):
        assert is_refused(inline, kernel(statement)), statement


def test_a_spare_part_must_not_skip_a_barrier_that_it_needs_later():
    hazards = (f"for (int j = 0; j < get_group_id(0); j++) {{ z[i] = j; {WAIT} }}",)
    check(Jam((3,)), STAGED, "for (int j = 0; j < get_group_id(0); j++) meet();", hazards)


def test_a_pointer_may_carry_a_value_from_turn_to_turn():
    template = """int best = 0, other = 0, *p = &best;
    for (int c = 0; c < n; c++) {
        int sum = 0;
        for (int j = 0; j < n; j++) { sum += x[i + j] * z[c]; @ }
        best = max(best, sum);
    }
    y[i] = best;"""
    hazards = ("sum += *p;", "*p += sum;", "bump(p);")
    check(lambda s: JamLoop(s.site_of(first(s, "for")), 4), template, "sum += other;", hazards)


def helped(helper, body):
    text = f"{helper}\nkernel void k(global int *y, local int *room) {{\n{body}\n}}"
    return kernel_of(text, y="zeros:64", room="local:64")


def inline_h(setting):
    return InlineHelper(setting.site_of(next(n for n in setting.body.walk() if n.op == "h")))


@pytest.mark.parametrize(
    ("helper", "body"),
    [
        ("void w(global int *p) { *p = 1; } void h(global int *p) { return w(p); }", "h(y);"),
        ("constant int W = 3; int h(void) { return W; }\n#define W 4", "*y = h();"),
        ("enum { W = 3 }; int h(void) { return W; }", "enum { W = 9 }; *y = h() + W;"),
        ("enum { W = 3 }; int h(void) { enum { W = 9 }; return W; }", "*y = h(); *y += W;"),
        ("typedef float T; int h(void) { T v = 1; return v / 2 * 2; }", "typedef int T; *y = h();"),
    ],
)
def test_a_helper_is_not_moved_to_where_it_means_something_else(helper, body):
    assert is_refused(inline_h, helped(helper, body))


@pytest.mark.parametrize(
    ("helper", "body", "kept"),
    [
        ("void h(volatile local int *s) { s[0] += s[1]; }", "h(room);", "volatile int *s = room"),
        ("void h(uint *p) { *p >>= 1; }", "int v = *y; h(&v); *y = v;", "uint *p = &v"),
        ("float h(float a) { return a * a; }", "float v = *y; *y = v + h(v);", "v + h_result"),
    ],
)
def test_an_inlined_helper_keeps_its_types_and_its_rounding(helper, body, kept):
    assert kept in text_of(chain_of(helped(helper, body), inline_h))


def test_layers_that_are_named_by_number_become_arrays():
    body = f"local float two[2][4][4]; two[0][t / 4][t % 4] = 1; two[1][t % 4][t / 4] = 2; {WAIT}"
    step = SeparateTiles("two")
    chain = chain_of(tiled(f"{body} y[t] = two[1][3][t % 4];"), step)
    assert "two_0[4][4], two_1[4][4];" in text_of(chain)
    for hazard in ("two[n & 1][0][0]", "two[0][4][0]", "two[0][3][t]", "**two[1]"):
        assert is_refused(step, tiled(f"{body} y[t] = {hazard};")), hazard


def test_a_constant_in_the_subscripts_may_start_a_tile():
    body = f"local float two[64]; two[t] = 1; two[32 + t] = 2; {WAIT} y[t] = two[t] + @;"
    step = SeparateTiles("two")
    chain = chain_of(tiled(body.replace("@", "two[t % 4 + 32 + (t >> 1)]")), step)
    assert "two[t] + two2[t % 4 + (t >> 1)]" in text_of(chain)
    for hazard in ("two[t + 20]", "two[32 + (t - 1)]", "two[48 - t]", "*(two + 32)"):
        assert is_refused(step, tiled(body.replace("@", hazard))), hazard
    assert is_refused(step, tiled(f"volatile {body.replace('@', '0')}"))


def test_an_index_is_not_worked_out_ahead_of_the_struct_that_it_reads():
    body = "Place p = {get_global_id(0), 1}; int at = p.x + p.y; y[at] = p.x;"
    text = text_of(chain_of(helped("typedef struct { int x, y; } Place;", body), Jam((2,))))
    assert text.index("get_group_id") < text.index("int at")


def test_an_index_is_not_worked_out_where_its_words_mean_something_else():
    body = "int at = get_global_id(0) + W; { enum { W = 5 }; y[at] = W; }"
    text = text_of(chain_of(helped("enum { W = 1 };", body), Jam((2,))))
    assert text.rindex("get_group_id") < text.index("W = 5")


def test_each_copy_of_an_array_is_as_aligned_as_the_array():
    aligned = "__attribute__((aligned(16)))"
    body = f"local uchar b[@] {aligned}; b[t] = g; {WAIT} y[g * 16 + t] = ((local uint4 *)b)->x;"
    assert f"b[2][64] {aligned};" in text_of(chain_of(tiled(body.replace("@", "64")), Jam((2,))))
    assert is_refused(Jam((2,)), tiled(body.replace("@", "66")))


def test_no_code_is_moved_past_a_pragma_on_rounding():
    off, helper = "\n#pragma OPENCL FP_CONTRACT OFF\n", "float h(float a) { return a * a + 1; }"
    body = "y[get_global_id(0)] = h(2);"
    assert is_refused(Jam((2,)), helped(helper, off + body))
    assert is_refused(inline_h, helped(helper + off, body))
    assert is_offered(inline_h, helped(off + helper, body))


def test_the_last_comment_of_a_helper_does_not_swallow_what_follows_its_call():
    kernel = helped("void h(global int *p) {\n    p[0] = 1; // one\n}", "h(y); y[1] = 2;")
    assert "// one\n y[1] = 2;" in text_of(chain_of(kernel, inline_h))


def test_a_returned_pointer_keeps_its_type():
    body = "*(h(y) + 1) = 1;"
    assert is_offered(inline_h, helped("global int *h(global int *p) { return p + 8; }", body))
    for helper in ("global int *h(global void *p)", "volatile global int *h(global int *p)"):
        assert is_refused(inline_h, helped(f"{helper} {{ return p + 8; }}", body))
