"""No tile, and so no barrier, enters code whose work-items cannot share it."""

import random

import pytest
from hazards import buffer_kernel, guarded, loop
from kernels import experiments, subject_of, uncounted

from clwhy.rules.measured.evidence import RefusedChange
from clwhy.rules.measured.tiles import tiled_products, tiled_rows, tiled_transposes

SEEDS = range(3)


def is_any_offered(attempts):
    return bool(experiments(attempts))


TILING_HAZARDS = [
    "a[i * n + p] = sum;",
    "a[map[p]] += 1.0f;",
    "barrier(CLK_GLOBAL_MEM_FENCE);",
    "meet();",
    "sum += get_local_id(0);",
    "sum += get_group_id(0);",
    "sum += get_num_groups(0);",
    "sum += lane();",
    "if (sum > 3.0f) break;",
    "if (sum > 3.0f) return;",
    "p += map[i];",
    "n -= map[i];",
    "atomic_inc(map);",
    'printf("%d", p);',
]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard", [*TILING_HAZARDS, "out[i * n + j] += out[p];", "while (sum < b[p * n + j]) sum += 1;"]
)
def test_a_product_is_not_tiled(seed, hazard):
    def is_tiled(extra):
        draw = random.Random(seed)
        term = draw.choice(["a[i * n + p] * b[p * n + j]", "fabs(a[p * n + i] - b[j * n + p])"])
        work = f"float sum = 0; {loop(draw, [f'sum += {term};', extra])} out[i * n + j] = sum;"
        ids = "int j = get_global_id(0), i = get_global_id(1);"
        subject = buffer_kernel(ids + guarded(draw, "i < 64 && j < 64", work), (64, 64), (8, 8))
        return is_any_offered(tiled_products(uncounted(subject)))

    assert is_tiled(";")
    assert not is_tiled(hazard)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("hazard", TILING_HAZARDS)
def test_rows_are_not_tiled(seed, hazard):
    def is_tiled(extra):
        draw = random.Random(seed)
        work = f"float sum = 0; {loop(draw, ['sum += a[i * n + p];', extra])} out[i] = sum;"
        subject = buffer_kernel(
            "int i = get_global_id(0);" + guarded(draw, "i < 64", work), (64,), (8,)
        )
        return is_any_offered(tiled_rows(uncounted(subject)))

    assert is_tiled(";")
    assert not is_tiled(hazard)


@pytest.mark.parametrize(
    "work",
    [
        "for (int p = 0; p < i; p++) sum += a[i * n + p];",
        "for (int p = 0; p < map[i]; p++) sum += a[i * n + p];",
        "for (int p = 0; p < n; p++) if (map[p]) sum += a[i * n + p];",
        "a[i * n] = 0; for (int p = 0; p < n; p++) sum += a[i * n + p];",
        "int p; for (p = 0; p < n; p++) sum += a[i * n + p]; sum += p;",
        "if (map[i]) for (int p = 0; p < n; p++) sum += a[i * n + p];",
    ],
)
def test_no_barrier_enters_a_loop_that_work_items_run_differently(work):
    body = f"int i = get_global_id(0); float sum = 0; {work} out[i] = sum;"
    assert not is_any_offered(tiled_rows(uncounted(buffer_kernel(body, (64,), (8,)))))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    [
        "a[x * n + y] = 1.0f;",
        "meet();",
        "b[x * n + y] = get_local_id(1);",
        "b[x * n + y] = lane();",
        "if (map[x]) return;",
        "atomic_inc(map);",
        "x = map[x];",
    ],
)
def test_a_transpose_is_not_tiled(seed, hazard):
    def is_tiled(extra):
        draw = random.Random(seed)
        work = " ".join(draw.sample(["out[x * n + y] = a[y * n + x];", extra], 2))
        ids = "int x = get_global_id(0), y = get_global_id(1);"
        subject = buffer_kernel(ids + guarded(draw, "x < n && y < n", work), (64, 64), (8, 8))
        return is_any_offered(tiled_transposes(uncounted(subject)))

    assert is_tiled(";")
    assert not is_tiled(hazard)


@pytest.mark.parametrize(("guard", "escapes"), [("r <= c", True), ("r < n && c < n", False)])
def test_a_fetch_that_escapes_its_guard_is_refused(guard, escapes):
    text = f"""kernel void k(global const float *x, global float *y, int n) {{
    int c = get_global_id(0), r = get_global_id(1);
    if ({guard}) {{
        float sum = 0;
        for (int j = 0; j < n; j++) sum += x[r * n + j] * (c + j);
        y[r * n + c] = sum;
    }}
}}"""
    subject = subject_of(text, (64, 80), (16, 16), x="random:4096", y="zeros:4096", n=64)
    attempt = next(tiled_rows(uncounted(subject), shared_only=True))
    assert isinstance(attempt, RefusedChange) == escapes
