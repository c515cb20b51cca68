"""Hoisting, specialising and staging, on kernels of many styles. Each is packaged and run."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from kernels import (
    admits,
    agreement,
    chain_of,
    is_refused,
    kernel_of,
    subject_of,
    text_of,
    transformable,
)

from clwhy.rules.measured.hoisting import opened, turns
from clwhy.transforms.arithmetic.cheapen_remainders import CheapenRemainders
from clwhy.transforms.arithmetic.pair_sines import PairSines
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.loops.index_walkers import IndexWalkers
from clwhy.transforms.loops.open_header import OpenHeader
from clwhy.transforms.memory.move_tables import ToConstant, ToGlobal
from clwhy.transforms.memory.stage_table import StageTable
from clwhy.transforms.preconditions import NoAlias, all_hold
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.program.specialise import Specialise
from clwhy.transforms.setting import Site
from clwhy.transforms.uniform.hoist_uniform import HoistUniform

DATA = Path(__file__).parents[2] / "data" / "uniform"
CASES = tomllib.loads((DATA / "cases.toml").read_text())
HOIST = HoistUniform()


def subject(name):
    case = CASES[name]
    return subject_of((DATA / f"{name}.cl").read_text(), *case["sizes"], **case["args"])


def behind_the_barriers(chain):
    return text_of(chain).rpartition("barrier(")[2]


@pytest.mark.parametrize(
    ("name", "steps", "gone"),
    [
        ("rotate", [HOIST], "euler("),
        ("bilateral", [HOIST], "exp("),
        ("softmax", [HOIST, HOIST], "for ("),
        ("layer_norm", [HOIST], "for ("),
        ("blur", [HOIST, HOIST], "norm"),
        ("sliding", [HOIST], "pow("),
        ("latitude", [HOIST], "sun_at("),
        ("bond", [HOIST, HOIST], "exp("),
        ("spectrum", [InlineHelper(), HOIST], "sin("),
        ("stepping", [CountLoops(), HOIST], "cos("),
    ],
)
def test_a_group_computes_its_shared_values_once(worker, name, steps, gone):
    case = subject(name)
    chain = chain_of(case, *steps)
    assert gone not in behind_the_barriers(chain)
    assert agreement(worker, case, chain).level in ("identical", "close")


@pytest.mark.parametrize(
    ("name", "hoist", "gone"),
    [
        ("camera", HoistUniform(is_patient=False), "cos("),
        ("cosine", HOIST, "for ("),
        ("synth", HOIST, "gains("),
        ("legendre", HOIST, "cos("),
        ("cosine", HoistUniform(is_launch_wide=True), "for ("),
        ("bilateral", HoistUniform(is_launch_wide=True), "exp("),
    ],
)
def test_helpers_and_walking_pointers_are_opened_first(worker, name, hoist, gone):
    case = subject(name)
    chain = turns(opened(chain_of(case)), hoist)[-1]
    assert gone not in behind_the_barriers(chain).rpartition("void k(")[2]
    assert agreement(worker, case, chain).level in ("identical", "close")


def test_an_earlier_launch_takes_nothing_that_differs_among_groups():
    kernel = small("for (int t = 0; t < m; t++) v += sin(a[t + get_group_id(0)]);")
    assert is_refused(HoistUniform(is_launch_wide=True), kernel)
    assert not is_refused(HOIST, kernel)


def test_a_table_whose_length_is_an_argument_is_guarded():
    chain = chain_of(subject("bilateral"), HOIST)
    assert admits(chain, r=4)
    assert not admits(chain, r=5)


def small(body):
    return transformable(small_subject(body))


def small_subject(body):
    text = f"""kernel void k(global float *a, global float *out, int n, int m)
{{
    int i = get_global_id(0);
    float v = out[i];
    {body}
    out[i] = v;
}}"""
    return subject_of(text, (128,), (64,), a="random:256", out="random:128", n=100, m=20)


@pytest.mark.parametrize(
    "body",
    [
        "a[i] = v; for (int t = 0; t < m; t++) v += sin(a[t]);",
        "for (int t = 0; t < m; t++) if (i + t > n) v += sin(a[t * n]);",
        "for (int t = 0; t < m; t++) { v += sin(a[t - 1]); if (v > 3) break; }",
        "float w = m; if (v > 1) w = 2; for (int t = 0; t < m; t++) v += sin(w * t);",
        "float w = m, *p = &w; *p += v; for (int t = 0; t < m; t++) v += sin(w * t);",
        "float w = 0; for (int t = 0; t < m; t++) { v += sin(w); w = v; }",
        "if (get_local_id(0) == 0) for (int t = 0; t < m; t++) v += sin(0.5f * t);",
        "for (int j = i; j < i + 16; j++) v += sin(0.01f * (j * j - i * i));",
        "for (int j = i; j < i + 16; j++) v += sin(0.1f * (j / 2 - i / 2));",
        "for (int t = -1; t < (uint)n; t++) v += sin(0.5f * t);",
        "while (!atomic_or((global int *)out, 0)); for (int t = 0; t < m; t++) v *= sin(a[t]);"
        " a[i] = v;",
    ],
)
def test_what_may_differ_or_may_not_be_read_stays(body):
    assert is_refused(HOIST, small(body))


def test_what_an_asynchronous_copy_fills_is_not_read_ahead_of_it():
    text = """kernel void k(global const float *a, global float *out) {
        local float tile[32];
        event_t copy = async_work_group_copy(tile, a, 32, 0);
        wait_group_events(1, &copy);
        for (int t = 0; t < 32; t++) out[get_global_id(0)] *= sin(tile[t]);
    }"""
    assert is_refused(HOIST, kernel_of(text, (64,), (64,), a="random:32", out="random:64"))


@pytest.mark.parametrize(
    "body",
    [
        "if (--n < 0) return; for (int t = 0; t < m; t++) v += v * sin(a[t]); v += n;",
        "float g = m; barrier(CLK_LOCAL_MEM_FENCE); float u; { float g = n; u = cos(g); }"
        " for (int t = 0; t < m; t++) v += v * sin(t * u * g);",
        "float w[4]; for (int t = 0; t < 4; t++) w[t] = exp(a[t]);"
        " for (int t = 0; t < max(m, 8); t++) v += w[i & 3] * sin(t * w[t & 3]);",
    ],
)
def test_the_code_of_the_group_keeps_each_name_to_its_variable(worker, body):
    case = small_subject(body)
    assert agreement(worker, case, chain_of(case, HOIST)).level in ("identical", "close")


@pytest.mark.parametrize(("is_patient", "behind"), [(True, ""), (False, "v += s;")])
def test_a_sum_under_a_branch_is_added_once(worker, is_patient, behind):
    loop = "for (int t = 0; t < n; t++) s += sin(a[t]);"
    case = small_subject(f"float s = 2; if (v > 0.5f) {{ {loop} {behind} }} v *= s;")
    chain = chain_of(case, HoistUniform(is_patient=is_patient))
    assert agreement(worker, case, chain).level in ("identical", "close")


@pytest.mark.parametrize(
    ("step", "body"),
    [
        (IndexWalkers(), "for (int t = 0; t < m; t++) if ((v += *a) > 2) a++;"),
        (
            IndexWalkers(),
            "for (global float *p = a; v < 9;) for (int t = 0; t < m; t++) v += *p++;",
        ),
        (IndexWalkers(), "for (int t = 0; t < 8; t++, a += m) { int m = t; v += *a * m; }"),
        (CountLoops(), "for (int c = 5; v < 50; v++) while (c-- > 0) v += 2;"),
        (CountLoops(), "local int c; c = 0; barrier(1); if (i) v++; while (c < m) { v++; c++; }"),
    ],
)
def test_a_step_that_is_not_one_for_each_trip_stays(step, body):
    assert is_refused(step, small(body))


def test_a_table_whose_length_no_guard_can_name_keeps_the_old_code_for_the_rest():
    chain = chain_of(small("for (int t = 0; t < max(m, 8); t++) v += sin(0.5f * t);"), HOIST)
    assert "t < 64 ? sin_table[t] : sin(0.5f * t)" in text_of(chain)


@pytest.mark.parametrize("tail", ["} while (++t < m);", "t += 2; } while (t < m);"])
def test_a_do_loop_is_counted_where_its_first_test_would_pass(worker, tail):
    case = small_subject(f"int t = 3; do {{ v += v * sin(a[t]); {tail} v += t;")
    chain = chain_of(case, CountLoops(), HOIST)
    assert admits(chain, m=4)
    assert not admits(chain, m=3)
    assert agreement(worker, case, chain).level == "identical"


@pytest.mark.parametrize(
    "body",
    [
        "float f = 1; for (int t = 0; t != m; t++, f *= 1.1f) v += v * f * sin(0.1f * t * n);",
        "for (int t = 0; t < m && i + t < n; t++) { v += a[i + t]; v *= sin(0.1f * t * n); }",
        "for (int t = 0; t <= min(m, i); t++) v += a[i - t] * sin(0.1f * t * n);",
        "int lo = max(i - m, 0); for (int j = lo; j < min(n, i + m); j++) v += sin(1.f * (j - i));",
    ],
)
def test_a_crowded_header_is_opened_first(worker, body):
    case = small_subject(body)
    chain = turns(opened(chain_of(case)), HOIST)[-1]
    assert "sin(" not in behind_the_barriers(chain)
    assert agreement(worker, case, chain).level in ("identical", "close")


@pytest.mark.parametrize(
    "body",
    [
        "for (int t = 0; t < m; t++, v += t) n++;",
        "for (int t = 0; t < m; t++, v *= 2) if (a[t] > v) continue;",
        "for (int t = 0; t < m; t++, v *= n) { int n = t; v += n; }",
        "for (int t = 0; t != m; t++) if (++v > 9) break;",
        "for (uint t = 5; t != m; t++) v++;",
        "for (int t = 0; t != (int)a[0]; t++) a[0] = t - 3 + t / 9 * 4;",
        "int lo = max(i - m, 0); i++; for (int j = lo; j < i + m; j++) v++;",
        "int j; for (j = max(i - m, 0); j < i + m; j++) v++; v += j;",
    ],
)
def test_a_header_whose_parts_would_change_their_meaning_stays(body):
    assert is_refused(OpenHeader(Site(5)), small(body))


def test_a_count_that_may_mean_no_limit_stays_a_while():
    assert is_refused(CountLoops(), small("while (m--) if ((v += 1) > 9) break;"))


def test_a_load_that_no_work_item_may_make_needs_a_buffer_that_holds_it():
    chain = chain_of(small("for (int t = 0; t < m; t++) if (i + t > n) v += sin(a[t * 8]);"), HOIST)
    assert admits(chain, m=32)
    assert not admits(chain, m=33)


def test_a_load_passes_a_store_only_if_the_buffers_differ():
    loop = "for (int t = 0; t < 20; t++) v += sin(a[t]);"
    assert not chain_of(small(loop), HOIST).guard
    assert NoAlias("a", "out") in chain_of(small(f"out[i] = 0; {loop}"), HOIST).guard


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("modular", [CheapenRemainders({"m": 2013265921}), Specialise({"m": 2013265921})]),
        ("modular", [CheapenRemainders(by_inverse=True)]),
        ("median", [Specialise({"window": 7, "wraps": 1, "gamma": 2.2}, (64,), unrolls=True)]),
        ("cipher", [StageTable(("order", "boxes", "keys"))]),
    ],
)
def test_cheaper_forms_keep_the_output(worker, name, steps):
    case = subject(name)
    assert agreement(worker, case, chain_of(case, *steps)).level in ("identical", "close")


def test_remainders_are_right_at_the_ends_of_their_range(worker):
    moduli = [3, 8191, 65521, 998244353, 2013265921, 2**31 - 1, 2**61 - 1]
    terms = (
        f"out[i * 14 + {2 * at + side}] = ({value}) % {modulus}UL;"
        for at, modulus in enumerate(moduli)
        for side, value in enumerate(
            ["ULONG_MAX - near", f"(ulong)x[i] * {modulus % 2**32}u + i % 3"]
        )
    )
    text = f"""kernel void k(global const uint *x, global ulong *out) {{
        size_t i = get_global_id(0);
        ulong near = i % 2 ? i : (ulong)x[i] << 33;
        {" ".join(terms)}
    }}"""
    case = subject_of(text, (4096,), (64,), x="random:4096:2147483647", out="zeros:57344")
    chain = chain_of(case, CheapenRemainders())
    assert text_of(chain).count("= modulo_") >= 11
    assert agreement(worker, case, chain).level == "identical"


@pytest.mark.parametrize(
    ("body", "is_paired"),
    [
        ("float c = cos(v); float w = c * 2; v = w + sin(v);", True),
        ("v = cos(a[i]) + sin(a[i]);", True),
        ("v = cos(v); v += sin(v);", False),
        ("float w = v, *p = &w; float s = sin(*p); w = 2; v = s + cos(*p);", False),
        ("out[i] = cos(a[i]); v = sin(a[i]);", False),
        ("v = i < n ? cos(a[i]) * sin(a[i]) : 0;", False),
    ],
)
def test_sines_are_paired_only_for_one_angle(body, is_paired):
    assert is_refused(PairSines(), small(body)) != is_paired


@pytest.mark.parametrize(
    "body", ["a[i] = a[i & 3];", "v += (i ? a : out)[0];", "a += m; v += a[i];"]
)
def test_a_table_that_changes_or_mingles_is_not_staged(body):
    assert is_refused(StageTable(("a",)), small(body))


@pytest.mark.parametrize(
    "body",
    [
        "a[i] = a[i & 3];",
        "v += (i ? a : out)[0];",
        "atomic_inc((global int *)a);",
        "fract(v, a + i);",
        f"constant int {', '.join(f'c{n} = {n}' for n in range(8))}; v += a[0];",
        "constant char pad[64513] = {1}; v += a[0] + pad[i];",
    ],
)
def test_constant_memory_takes_only_what_is_read_and_fits(body):
    assert is_refused(ToConstant(("a",)), small(body))


def test_a_table_moves_to_constant_memory_and_back(worker):
    text = """float tap(__global const float *w, int t) { return w[t]; }
    kernel void k(__global const float *taps, constant float *gain, global float *out) {
        __global const float *late = taps + 4, *end = taps + 8;
        float sum = tap(taps, 1) + ((__global const float4 *)taps)->z * gain[0];
        while (late < end) sum += *late++;
        out[get_global_id(0)] *= sum;
    }"""
    case = subject_of(text, (64,), (8,), taps="random:8", gain="random:1", out="random:64")
    chain = chain_of(case, ToConstant(("taps",)))
    assert "__global" not in text_of(chain)
    assert NoAlias("taps", "out") in chain.guard
    for nbytes, fits in ((65532, True), (65536, False)):
        call = chain.original.call
        assert all_hold(chain.guard, replace(call, sizes=call.sizes | {"taps": nbytes})) == fits
    assert agreement(worker, case, chain).level == "identical"
    assert text_of(chain.then(ToGlobal(("taps",)))) == text
