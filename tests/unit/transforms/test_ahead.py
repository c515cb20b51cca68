"""Which loops can have their loads made early, and what the guard then asks."""

import dataclasses

import pytest
from kernels import (
    admits,
    chain_of,
    experiments,
    is_offered,
    is_refused,
    kernel_of,
    subject_of,
    text_of,
    transformable,
    uncounted,
)
from waiting_loops import LOOPS_BY_STYLE, PEELED, STEPS, M, N, subject

from clwhy.analysis.private_arrays import arrays_in_memory
from clwhy.frontend.tree import LOOPS
from clwhy.rules.measured.looking_ahead import looking_ahead
from clwhy.transforms.preconditions import NoAlias, all_hold
from clwhy.transforms.setting import Setting


def admits_bytes(chain, nbytes):
    call = chain.original.call
    return all_hold(chain.guard, dataclasses.replace(call, sizes=call.sizes | {"a": nbytes}))


def kernel_with(body, above=""):
    head = "kernel void k(global float *a, global float *out, int n)"
    text = f"{above}\n{head}\n{{\n    int i = get_global_id(0);\n    {body}\n}}"
    return kernel_of(text, (16,), (16,), a="random:1024", out="zeros:1024", n=32)


@pytest.mark.parametrize("style", LOOPS_BY_STYLE)
def test_each_style_gets_the_transforms_that_suit_it(style):
    kernel = transformable(subject(style))
    offered = "".join(kind for kind, step in STEPS.items() if is_offered(step, kernel))
    assert offered == LOOPS_BY_STYLE[style][0]


@pytest.mark.parametrize("kind", STEPS)
def test_a_load_past_an_exit_needs_the_whole_buffer(kind):
    chain = chain_of(subject("test in the condition"), STEPS[kind])
    assert admits_bytes(chain, 4 * N * M + 4)
    assert not admits_bytes(chain, 4 * N * M - 4)
    assert admits(chain, n=N - 1)
    assert not admits(chain, n=N + 1)


def test_a_clamp_needs_the_exact_size():
    chain = chain_of(subject("sentinel"), STEPS["b"])
    assert not admits(chain, n=N - 1)
    assert not admits(chain, n=N + 1)


def test_loads_that_are_sure_to_come_need_no_guard_unless_the_loop_stores():
    assert not chain_of(subject("two waves"), STEPS["l"]).guard
    assert chain_of(subject("recurrence"), STEPS["l"]).guard == (NoAlias("a", "out"),)


@pytest.mark.parametrize(
    "body",
    [
        "for (int t = 0; t < n; t++) a[i * 64 + t + 1] = a[i * 64 + t];",
        "global float *p = a + i * 64; while (n--) { float v = *p++; *p = v; }",
        "for (int t = 0; t < n; t++) { a[i * n + t] = t; out[i] += a[i * n + t]; }",
        "for (int t = 0; t < n; t++) { out[i] += a[t * 16 + i]; barrier(CLK_GLOBAL_MEM_FENCE); }"
        " a[i] = 0;",
        "int t = 0; while (((volatile global float *)a)[t] < 0.5f) t++; out[i] = t;",
        "for (float z = 0; z < n; z += 0.7f * i + 1) out[i] += a[(int)z];",
    ],
)
def test_a_load_whose_data_or_address_may_differ_stays_in_its_trip(body):
    assert all(is_refused(step, kernel_with(body)) for step in STEPS.values())


def test_a_team_does_not_search_what_its_kernel_stores():
    kernel = kernel_with(
        "int t = 0; a[i] = 0; while (t < n && a[t * 16 + i] < 0.9f) t++; out[i] = t;"
    )
    assert is_refused(STEPS["t"], kernel)
    assert is_offered(STEPS["b"], kernel)


@pytest.mark.parametrize(
    "start",
    [
        "int from[2]; fill(from); int t = from[i & 1];",
        "{ int n = a[i] * 8; if (n < 3) return; } int t = 0;",
    ],
)
def test_a_team_does_not_start_from_what_it_cannot_repeat(start):
    search = "while (t < n && a[t] < 0.9f) t++; out[i] = t;"
    kernel = kernel_with(f"{start} {search}", "void fill(int *p) { p[0] = 1; p[1] = 2; }")
    assert is_refused(STEPS["t"], kernel)
    assert is_offered(STEPS["b"], kernel)


def test_a_team_does_not_count_by_an_argument_that_has_changed():
    search = "global float *p = a; for (int t = 0; t < 99; t += n) if (*p++ > 0.9f) break;"
    assert is_offered(STEPS["t"], kernel_with(f"{search} out[i] = p - a;"))
    assert is_refused(STEPS["t"], kernel_with(f"n *= 2; {search} out[i] = p - a;"))


def test_a_search_is_not_copied_to_where_a_macro_means_something_else():
    body = "int t = 0;\n#undef TOP\n#define TOP 0.9f\nwhile (t < n && a[t] < TOP) t++; out[i] = t;"
    kernel = kernel_with(body, "#define TOP 2")
    assert is_refused(STEPS["t"], kernel)
    assert is_offered(STEPS["b"], kernel)


def test_a_macro_that_loads_and_stores_its_argument_still_stores():
    loop = "for (int t = 0; t < n; t++) TWICE(out[t * 16 + i]);"
    chain = chain_of(kernel_with(loop, "#define TWICE(x) x = x * 2"), STEPS["l"])
    assert "out[t * 16 + i] = next_out[trip] * 2" in text_of(chain)


@pytest.mark.parametrize(
    ("loop", "step"),
    [
        ("for (int t = 0; t < n; v += a[t], t++) v *= 0.5f;", "v += next_a[trip], t++, trip++)"),
        ("int p = 0; while (n--) { v += a[p]; p += *out++ > 0; }", "next_out[trip] > 0, trip++)"),
    ],
)
def test_a_step_takes_the_load_of_the_trip_that_it_ends(loop, step):
    assert step in text_of(chain_of(kernel_with(f"float v = 0; {loop} a[i] = v;"), STEPS["l"]))


def test_a_counter_that_is_also_a_flag_is_tested_in_each_trip():
    kernel = kernel_with("int t = i; while (n) { n--; out[t++] = 1; if (a[t] > 0.9f) n = 0; }")
    assert is_offered(STEPS["w"], kernel)
    assert is_refused(PEELED["p"], kernel)


def test_a_clamp_does_not_excuse_an_index_within_the_element():
    body = "int t = 0; while (t < n && rows[t].v[(int)a[t]] < 0.9f) t++; a[i] = t;"
    text = f"""typedef struct {{ float v[4]; }} Row;
kernel void k(global Row *rows, global float *a, int n) {{ int i = get_global_id(0); {body} }}"""
    assert is_refused(STEPS["b"], kernel_of(text, (16,), rows="zeros:32", a="random:32", n=32))


def test_a_counter_that_leaves_its_loop_hides_no_name():
    body = "for (int t = 0; t < n && a[t] < 0.9f; t++); out[i] = t;"
    chain = chain_of(kernel_with(body, "enum { t = 5 };"), STEPS["b"])
    behind = Setting(chain.kernel).body.children[-1]
    assert behind.children[1].value == 5


def test_a_window_needs_room_for_its_last_tap():
    chain = chain_of(subject("window in a helper"), STEPS["b"])
    assert admits_bytes(chain, 4 * N * M)
    assert not admits_bytes(chain, 4 * N * M - 4)


def test_a_label_ahead_of_the_loop_rules_it_out():
    search = "while (t < n && a[t] < 0.9f) t++;"
    kernel = kernel_with(
        f"int t = 0; again: {search} if (t < i) {{ t++; goto again; }} out[i] = t;"
    )
    assert all(is_refused(step, kernel) for step in STEPS.values())


def test_a_mask_gives_the_length_of_a_table():
    text = """kernel void k(global const uint *keys, global uint *slots, uint mask) {
    uint i = get_global_id(0), slot = i & mask;
    while (keys[slot] != i) slot = (slot + 1) & mask;
    slots[i] = slot;
}"""
    chain = chain_of(
        kernel_of(text, (16,), keys="random:256", slots="zeros:16", mask=255), STEPS["b"]
    )
    call = chain.original.call
    larger = {"sizes": call.sizes | {"keys": 2048}, "numbers": {"mask": 511}}
    assert all_hold(chain.guard, dataclasses.replace(call, **larger))
    assert not admits(chain, mask=511)


def test_a_name_with_barrier_in_it_is_no_barrier():
    search = "int t = 0; while (t < n && !hits_barrier(a[t * 16 + i])) t++; out[i] = t;"
    helper = "bool hits_barrier(float barrier_gap) { return barrier_gap > 0.9f; }"
    assert is_offered(STEPS["t"], kernel_with(search, helper))


def test_the_body_keeps_its_comments_and_blank_lines():
    assert "// along the row\n\n" in text_of(chain_of(subject("return"), STEPS["l"]))


@pytest.mark.parametrize("kind", "lw")
def test_the_loaded_values_stay_in_registers(kind):
    chain = chain_of(subject("store then exit"), STEPS[kind])
    assert not arrays_in_memory(chain.kernel.survey)


IN_HELPERS = {
    "returns from its loop": ("""
int first(global const float *row, int n) {
    for (int t = 0; t < n; t++)
        if (row[t] > 0.9f) return t;
    return -1;
}""", "out[i] = first(a + i * n, n);", ["SkipBlocks"]),
    "starts from data": ("""
int next(global const float *p, int from, int size) {
    for (int t = from; t < size; t++)
        if (p[t] > 0.9f) return t;
    return -1;
}""", "out[i] = next(a, out[i], n);", ["SkipBlocks"]),
    "can be inlined": ("""
int run(global const float *row, int n) {
    int t = 0;
    while (t < n && row[t] < 0.9f) t++;
    return t;
}""", "out[i] = run(a + i * n, n);", ["ShareSearch", "SkipBlocks"]),
    "loads where a float says": ("""
float at(global const float *p, float z) { return p[(int)z]; }
""", "float z = i; for (int t = 0; t < n && at(a, z) < 0.9f; t++) z += 0.5f; out[i] = z;",
    ["SkipBlocks"]),
}  # fmt: skip


def offered(subject):
    evidence = uncounted(subject)
    loop = next(node for node in subject.survey.nodes if node.kind in LOOPS)
    return [
        type(one.chain.steps[-1]).__name__ for one in experiments(looking_ahead(evidence, loop, 99))
    ]


@pytest.mark.parametrize("name", IN_HELPERS)
def test_a_search_is_found_through_helpers(name):
    helper, body, wanted = IN_HELPERS[name]
    head = "kernel void k(global const float *a, global float *out, int n)"
    text = f"{helper}\n{head}\n{{\n    int i = get_global_id(0);\n    {body}\n}}"
    assert offered(subject_of(text, (16,), (16,), a="random:2048", out="zeros:16", n=128)) == wanted


@pytest.mark.parametrize(
    ("mode", "wanted"), [("CLAMP", ["ShareSearch", "SkipBlocks"]), ("NONE", [])]
)
def test_an_image_is_read_ahead_only_through_a_sampler_that_clamps(mode, wanted):
    text = f"""constant sampler_t s = CLK_ADDRESS_{mode} | CLK_FILTER_NEAREST;
kernel void k(read_only image2d_t image, global int *out, int n)
{{
    int x = get_global_id(0), y = 0;
    while (y < n && read_imagef(image, s, (int2)(x, y)).x < 0.9f) y++;
    out[x] = y;
}}"""
    image = {"image": "random", "shape": [16, 128], "order": "RGBA", "type": "FLOAT"}
    assert offered(subject_of(text, (16,), (16,), image=image, out="zeros:16", n=128)) == wanted
