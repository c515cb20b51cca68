"""What the work-items of a loop's counter must leave as it was."""

import pytest
from kernels import chain_of, first, is_offered, kernel_of, text_of

from clwhy.transforms.loops.loop_to_id import LoopToId


def step(setting):
    return LoopToId(setting.site_of(first(setting, "for")))


def kernel_with(body):
    head = "kernel void k(global float *a, global float *out, int n, int m)"
    text = f"int next(int *p) {{ return ++*p; }}\n{head} {{ int i = get_global_id(0); {body} }}"
    return kernel_of(text, (16,), (8,), a="zeros:512", out="zeros:16", n=32, m=16)


@pytest.mark.parametrize(
    ("body", "is_legal"),
    [
        ("int s = i; out[i] = s; for (int j = 0; j < n; j++) a[i * 32 + j] = s;", True),
        (
            "int s = i, *p = &s; out[i] = next(p); for (int j = 0; j < n; j++) a[i * 32 + j] = s;",
            False,
        ),
        ("if (i < n) { for (int m = 0; m < n; m++) a[i * 32 + m] = 1; out[i] = m; }", False),
    ],
)
def test_the_code_around_the_loop_keeps_its_meaning(body, is_legal):
    assert is_offered(step, kernel_with(body)) == is_legal


def test_a_loop_of_no_trips_does_not_drop_the_stores_around_it():
    body = "if (i >= n) return; out[i] = 1; for (int j = 0; j < min(n, m); j++) a[i * 32 + j] = j;"
    text = text_of(chain_of(kernel_with(body), step))
    assert text.index("out[i] = 1") < text.index("min(n, m)")
