"""What windows take over, what they leave alone, and what their guards ask."""

import pytest
from hazards import check
from kernels import (
    admits,
    chain_of,
    experiments,
    first,
    is_refused,
    kernel_of,
    last,
    subject_of,
    text_of,
    uncounted,
)
from wide_kernels import STYLES, last_loop, widened

from clwhy.frontend.editor import Editor
from clwhy.rules.measured.wide import interleaved_chunks
from clwhy.transforms.macro_guard import macro_guard
from clwhy.transforms.printing import without_macros
from clwhy.transforms.program.inline_getters import InlineGetters
from clwhy.transforms.setting import Setting, global_id
from clwhy.transforms.wide.centre_loops import CentreLoops
from clwhy.transforms.wide.count_turns import CountTurns
from clwhy.transforms.wide.widen import Widen
from clwhy.transforms.wide.widen_loop import WidenLoop
from clwhy.transforms.wide.widen_record import WidenRecord


def kernel(body, above="", **numbers):
    text = f"{above}\nkernel void k(global uchar *a, global uchar *b, int n) {{\n{body}\n}}"
    return kernel_of(text, (256,), (32,), a="zeros:16384", b="zeros:16384", **{"n": 256} | numbers)


def windows_of(chain):
    accesses = (a for a in chain.kernel.survey.accesses if a.space == "global")
    return {access.objects[0].name for access in accesses if access.piece >= 8}


@pytest.mark.parametrize("style", sorted(STYLES.keys() - {"cells"}))
def test_each_style_moves_its_first_buffer_as_vectors(style):
    subject, chain = widened(style)
    name = "p" if "p" in subject.case.args else subject.parameters[0].name
    assert name in windows_of(chain)


def test_the_guard_asks_for_aligned_rows_and_the_pinned_radius():
    chain = widened("mirrored")[1]
    assert admits(chain, w=48, h=5)
    assert not admits(chain, w=56)
    assert not admits(chain, radius=1)


def test_a_length_that_the_lanes_do_not_divide_gets_a_tail():
    assert all(admits(widened("tail")[1], n=n) for n in (0, 7, 249, 256))


def test_the_last_ids_must_be_idle_for_a_lead():
    assert not admits(widened("volume")[1], nx=36)


def test_work_items_that_depend_on_their_group_are_not_widened():
    hazards = [
        "y[i] += get_local_id(0);",
        "meet();",
        "near[0] = i;",
        "for (int j = 0; j < n; j++) if (x[j]) return;",
        "y[i] = atomic_inc(z);",
    ]
    check(Widen(4), "y[i] = x[i]; @", "z[i] = 1;", hazards)


@pytest.mark.parametrize(
    ("body", "wide"),
    [
        ("b[i] = a[i];", {"a", "b"}),
        ("b[i] = a[i]; b[1024 + a[i]] = 1;", {"a"}),  # a store that no window can take
        ("b[i] = a[i]; atomic_inc((global int *)b + 999);", {"a"}),
        ("b[2 * i] = a[i];", {"a"}),  # the gaps are another's
        ("b[i] = a[i + n % 7];", {"b"}),  # not aligned
        ("b[i] = a[b[i]] ? a[i + 16384] : 0;", {"b"}),  # it may lie beyond the buffer
        ("b[i] = a[(uchar)(i + 250)];", {"b"}),
        ("int c = 0; b[i] = a[bump(&c, i)]; b[i] += c;", {"b"}),  # the index has effects
        ("int c = 0; b[i] = a[i >= 0 ? i : c++]; b[i] += c;", {"b"}),
        ("int c, d; b[i] = a[d = c = i]; b[i] += c;", {"b"}),
        ("int s = 0; for (int c = 0; c < 2; s += a[2 * i + c++]) s *= 3; b[i] = s;", {"b"}),
        ("b[i] = a[a + i == b + i ? i : i + 16];", {"b"}),
        ("int s = min(n, 64); n = 16; int t = min(n, 64); b[i] = a[i + s] + t;", {"b"}),
        ("b[i] = a[i + sized(n)];", {"b"}),  # its sizeof is of another n
    ],
)
def test_only_what_is_proved_goes_through_a_window(body, wide):
    helpers = """int bump(int *c, int i) { *c += 1; return i; }
int sized(long n) { return n / sizeof(n) * 16; }"""
    start = kernel(f"int i = get_global_id(0); {body}", helpers)
    assert windows_of(chain_of(start, Widen(16))) == wide


def test_a_return_does_not_lose_its_call():
    body = "int i = get_global_id(0); if (a[i]) { @ } b[i] = a[i];"
    put = "void put(global uchar *p) { *p = 7; }"
    assert not is_refused(Widen(4), kernel(body.replace("@", "put(b + i); return;"), put))
    assert is_refused(Widen(4), kernel(body.replace("@", "return put(b + i);"), put))


def test_a_lane_does_not_inherit_changes_to_a_struct_argument():
    text = """typedef struct { int v[2]; } S; int next(int *v) { return ++*v; }
kernel void k(global int *b, S s) { b[get_global_id(0)] = @; }"""
    for value, is_wrong in (("s.v[0]", False), ("next(s.v)", True)):
        start = kernel_of(text.replace("@", value), b="zeros:64", s={"bytes": "00" * 8})
        assert is_refused(Widen(4), start) == is_wrong


@pytest.mark.parametrize(
    ("between", "header"),
    [
        ("x++;", "int u = low; u <= x + 1; u++"),  # the centre has moved since
        ("low--;", "int u = low; u <= x + 1; u++"),
        ("", "int u = min(x - 1, 5); u <= x + 1; u++"),
        ("", "int u = low; u <= max(x + 1, 5); u++"),
        ("", "int u = low; u <= x + n; u++"),  # many turns could be idle
        ("", "int u = x - 1; u <= x + 1u; u++"),
        ("", "int u = x - 1; u <= x + 1; u += 2"),
        ("", "int u = x - b[0]; u <= x + 1; u++"),
    ],
)
def test_only_a_loop_that_stays_around_its_centre_is_centred(between, header):
    body = "int x = get_global_id(0), low = max(x - 1, 0); {} for ({}) b[x] += a[u];"
    usual = kernel(body.format("", "int u = low; u <= x + 1; u++"))
    assert "a" in windows_of(chain_of(usual, CentreLoops(), Widen(16)))
    assert is_refused(CentreLoops(), kernel(body.format(between, header)))


def test_only_bytes_travel_as_a_plain_word():
    body = "int i = get_global_id(0); ((global short *)b)[i] = 1;"
    assert "short2 *" in text_of(chain_of(kernel(body), Widen(2)))


@pytest.mark.parametrize("hazard", ["sizeof(i); }", "S; }\n#undef S\n#define S 2"])
def test_a_getter_stays_if_its_words_would_mean_something_else(hazard):
    above = "#define S 1\nint at(global uchar *p, long i) { return p[i] + "
    body = "int i = get_global_id(0); b[i] = at(a, i);"
    assert not is_refused(InlineGetters(), kernel(body, above + "S; }"))
    assert is_refused(InlineGetters(), kernel(body, above + hazard))


def test_a_counted_pointer_does_not_come_to_hide_its_namesake():
    body = "global uchar *@ = b; { for (global uchar *p = a; p < a + n; p++) *p = 1; *@ = 2; }"

    def step(setting):
        return CountTurns(setting.site_of(last(setting, "for")))

    assert not is_refused(step, kernel(body.replace("@", "q")))
    assert is_refused(step, kernel(body.replace("@", "p")))


def test_a_table_that_differs_among_groups_is_refused():
    body = """local uchar t[32]; t[get_local_id(0)] = a[get_local_id(0) @];
barrier(CLK_LOCAL_MEM_FENCE); b[get_global_id(0)] = t[3];"""
    assert not is_refused(Widen(4), kernel(body.replace("@", "")))
    for hazard in ("+ get_group_id(0)", "+ get_global_id(0)"):
        assert is_refused(Widen(4), kernel(body.replace("@", hazard)))


def test_the_old_global_size_is_kept():
    chain = chain_of(
        kernel("int i = get_global_id(0); b[i] = a[i + get_global_size(0)];"), Widen(8)
    )
    assert "get_global_size(0) * 8" in text_of(chain)


@pytest.mark.parametrize(
    "hazard",
    ["if (s > 9) break;", "barrier(CLK_GLOBAL_MEM_FENCE);", "j += s & 1;", "n -= s & 1;"],
)
def test_a_loop_whose_turns_are_not_known_ahead_is_refused(hazard):
    body = "int s = 0; for (int j = 0; j < n; j++) { s += a[get_global_id(0) * 64 + j]; @ } *b = s;"
    assert not is_refused(last_loop(16), kernel(body.replace("@", ""), n=64))
    assert is_refused(last_loop(16), kernel(body.replace("@", hazard), n=64))


@pytest.mark.parametrize(
    "head", ["int m = n, *s = &m; for (int j = 0; j < m; j++, *s -= 1)", "for (; n--; t += n)"]
)
def test_a_count_that_the_update_reaches_is_refused(head):
    body = "int t = 0; global uchar *p = a + get_global_id(0) * 64; @ t ^= *p++; *b = t;"
    assert not is_refused(last_loop(16), kernel(body.replace("@", "for (; n--; t++)"), n=64))
    assert is_refused(last_loop(16), kernel(body.replace("@", head), n=64))


def test_no_load_of_a_written_buffer_crosses_a_signal():
    body = """int i = get_global_id(0), s = 0;
for (int j = 0; j < n; j++) { while (!atomic_or((global int *)b, 0)); s += a[i * 64 + j]; }
@[4096 + i] = s;"""
    assert not is_refused(_first_loop, kernel(body.replace("@", "b"), n=64))
    assert is_refused(_first_loop, kernel(body.replace("@", "a"), n=64))


def _first_loop(setting):
    return WidenLoop(setting.site_of(first(setting, "for")), 16)


def test_a_table_is_read_only_while_nothing_can_change_it():
    body = """int i = get_global_id(0), s = 0; int by[2] = {16, 32}; @
for (int t = 0; t < 2; t++) s += a[i + by[t]]; b[i] = s;"""
    assert "a" in windows_of(chain_of(kernel(body.replace("@", "")), Widen(16)))
    for hazard in ("by[1] = 3;", "int *p = by; *p = 3;", "vstore2((int2)n, 0, by);"):
        assert "a" not in windows_of(chain_of(kernel(body.replace("@", hazard)), Widen(16)))


def test_a_macro_in_a_table_of_offsets_is_pinned():
    above = "#define FAR 16\nconstant int by[2] = {0, FAR};"
    body = "int i = get_global_id(0); b[i] = a[i + by[1]];"
    chain = chain_of(kernel(body, above), Widen(16))
    assert "a" in windows_of(chain)
    assert [one.name for one in macro_guard(chain)] == ["FAR"]


def test_fetching_together_leaves_the_kernel_within_portable_local_memory():
    body = """local uchar own[@]; int i = get_global_id(0), s = 0;
for (int j = 0; j < n; j++) s += a[i * 64 + j]; b[i] = s;"""
    assert not is_refused(last_loop(64, True), kernel(body.replace("@", "30000"), n=64))
    assert is_refused(last_loop(64, True), kernel(body.replace("@", "31000"), n=64))


@pytest.mark.parametrize("hazard", ["if (b[i]) return;", "if (i >= n) return;", "n = b[i] * 64;"])
def test_a_group_fetches_together_only_if_all_get_there_equally_often(hazard):
    body = """int i = get_global_id(0), s = 0; @
for (int j = 0; j < n; j++) s += a[i * 64 + j]; b[i] = s;"""
    assert not is_refused(
        last_loop(64, True), kernel(body.replace("@", "if (i >= 4 * n) return;"), n=64)
    )
    assert is_refused(last_loop(64, True), kernel(body.replace("@", hazard), n=64))


def test_a_record_is_not_stored_past_a_return():
    body = "int i = get_global_id(0) * 4; b[i] = 1; b[i + 1] = 1; @ b[i + 2] = 1; b[i + 3] = 1;"
    assert not is_refused(WidenRecord("b"), kernel(body.replace("@", "")))
    assert is_refused(WidenRecord("b"), kernel(body.replace("@", "if (a[i]) return;")))


@pytest.mark.parametrize(
    "loop",
    [
        "global uchar *end = from + n; while (from < end) *to++ = *from++;",
        "int left = n; while (left--) { *to = *from; to++; from++; }",
        "for (global uchar *p = from; p != from + n; p++, to++) *to += *p;",
        "for (int j = 0; j < n; j++) to[j] = from[j];",
    ],
)
def test_chunks_that_pointers_walk_are_exchanged_for_strides(loop):
    start = "int i = get_global_id(0); global uchar *from = a + i * n, *to = b + i * n;"
    text = f"kernel void k(global uchar *a, global uchar *b, int n) {{ {start}\n{loop}\n}}"
    subject = subject_of(text, (64,), (32,), a="zeros:1024", b="zeros:1024", n=16)
    [experiment] = experiments(interleaved_chunks(uncounted(subject)))
    setting = Setting(experiment.chain.kernel)
    assert {setting.stride(access, global_id(0)) for access in setting.survey.accesses} == {1}


def test_a_load_does_not_cross_the_barrier_that_keeps_it_from_a_store():
    body = """int i = get_global_id(0); uchar v = @[i ^ 1];
barrier(CLK_GLOBAL_MEM_FENCE); b[i] = v + a[i];"""
    assert not is_refused(Widen(4), kernel(body.replace("@", "a")))
    assert is_refused(Widen(4), kernel(body.replace("@", "b")))


@pytest.mark.parametrize("test", ["j * j < n", "(j + 1) / 2 < n"])
def test_a_test_that_only_starts_like_a_count_is_refused(test):
    body = "int s = 0; for (int j = 0; @; j++) s += a[get_global_id(0) * 64 + j]; *b = s;"
    assert not is_refused(last_loop(16), kernel(body.replace("@", "2 * j < n"), n=64))
    assert is_refused(last_loop(16), kernel(body.replace("@", test), n=64))


def test_a_border_test_in_a_long_loop_reads_its_own_lane():
    body = """int i = get_global_id(0), s = 0; if (n > 3) s = 1; int left = i - 1;
for (int k = 0; k < 40; k++) { s += a[i + 256 * k]; if (left >= 0) s += a[left + 256 * k]; }
b[i] = s;"""
    assert "lane >= 1 || left[lane] >= 0" in text_of(chain_of(kernel(body), Widen(16)))


def test_a_struct_whose_array_a_helper_changes_is_set_up_once():
    above = "typedef struct { int v[2]; } S; void add(int *v, int x) { *v += x; }"
    body = """int i = get_global_id(0); S s = {{0, 0}};
for (int k = 0; k < 40; k++) add(s.v, a[i + 256 * k]);
b[i] = s.v[0];"""
    assert text_of(chain_of(kernel(body, above), Widen(16))).count("{{0, 0}}") == 1


def test_a_shared_division_keeps_its_effects():
    body = "int i = get_global_id(0), j = i; int row = j++ / n; b[i] = a[i] + row + j;"
    assert "j++" in text_of(chain_of(kernel(body), Widen(16)))


def test_no_variable_comes_to_hide_an_enumerator():
    body = "int i = get_global_id(0), t = i + K; int @ = 2; b[i] = a[i] + t + @;"
    assert not is_refused(Widen(16), kernel(body.replace("@", "k"), "enum { K = 7 };"))
    assert is_refused(Widen(16), kernel(body.replace("@", "K"), "enum { K = 7 };"))


def test_a_string_keeps_its_spaces_where_a_macro_is_written_out():
    setting = Setting(kernel('printf("a  (%d) ,", n);'))
    text = without_macros(Editor(setting.unit), first(setting, "call"), lambda _: None)
    assert text == 'printf("a  (%d) ,", n)'


def test_a_macro_that_is_a_sum_keeps_its_brackets_as_it_is_passed_on():
    above = """#define PITCH n + 16
int at(global uchar *p, int y, int pitch) { return p[y * pitch]; }
int row(global uchar *p, int y, int pitch) { return at(p, y, pitch); }"""
    chain = chain_of(kernel("b[0] = row(a, 3, PITCH);", above), InlineGetters())
    assert "a[3 * (PITCH)]" in text_of(chain)
    body = """int i = get_global_id(0); b[i] = 0;
int pitch = PITCH, same = pitch; if (999 / same > 2) b[i] = a[i];"""
    assert "if (999 / (PITCH) > 2)" in text_of(chain_of(kernel(body, above), Widen(16)))


def test_a_helper_does_not_share_its_caller_s_counter():
    above = """int sum(global uchar *p) { int s = 0;
for (int k = 0; k < 2; k++) { global uchar *q = p + k * @;
for (int j = 0; j < 64; j++) s += q[j]; } return s; }"""
    body = "for (int k = 0; k < 2; k++) b[k] = sum(a + k * @);"

    def step(setting):
        loops = (node for node in setting.nodes if node.kind == "for")
        return WidenLoop(
            setting.site_of(next(n for n in loops if "j" in n.test.children[0].op)), 16
        )

    assert not is_refused(step, kernel(body.replace("@", "16"), above.replace("@", "16")))
    assert is_refused(step, kernel(body.replace("@", "1"), above.replace("@", "15")))
