"""Which loops can have their loads made early, and what the guard then asks."""

import dataclasses

import pytest
from kernels import admits, chain_of, is_offered, is_refused, kernel_of, text_of, transformable
from waiting_loops import LOOPS_BY_STYLE, STEPS, M, N, subject

from clwhy.analysis.private_arrays import arrays_in_memory
from clwhy.transforms.preconditions import NoAlias, all_hold


def admits_bytes(chain, nbytes):
    call = chain.original.call
    return all_hold(chain.guard, dataclasses.replace(call, sizes=call.sizes | {"a": nbytes}))


def kernel_with(body):
    head = "kernel void k(global float *a, global float *out, int n)"
    text = f"{head}\n{{\n    int i = get_global_id(0);\n    {body}\n}}"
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


def test_the_body_keeps_its_comments_and_blank_lines():
    assert "// along the row\n\n" in text_of(chain_of(subject("return"), STEPS["l"]))


@pytest.mark.parametrize("kind", "lw")
def test_the_loaded_values_stay_in_registers(kind):
    chain = chain_of(subject("store then exit"), STEPS[kind])
    assert not arrays_in_memory(chain.kernel.survey)
