"""Tiled kernels are packaged and run, and must leave every bit of the output."""

import pytest
from kernels import admits, agreement, subject_of, text_of, uncounted

from clwhy.records.launch import Launch
from clwhy.rules.measured.tiles import tiled_products, tiled_rows, tiled_transposes

GUARDED_PRODUCT = """#define A(i, j) a[(i) * depth + (j)]
__kernel void k(__global float *a, __global float *b, __global float *c, float alpha,
                int rows, int cols, int depth)
{
\tint j, i, p;
\tj = get_group_id(0) * get_local_size(0) + get_local_id(0);
\ti = get_global_id(1);
\tif (i >= rows || j >= cols) return;
\t// scale first
\tc[i * cols + j] *= alpha; // in place
\tfor (p = 1; p <= depth - 1; p++) {
\t\tconst int at = j * depth + p;
\t\tc[i * cols + j] += alpha * A(i, p) * b[at];
\t}
}
"""
BATCHED_DISTANCES = """
kernel void k(global const float2 *a, global const int *b, global float *c, int n, int depth)
{
    const size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    global const float2 *row = a + (z * get_global_size(2) + y) * depth;
    float sum = 1.0f, most = -(float)x;
    if (y < 19) {
        for (uint p = 0; p < depth; ++p) {
            float d = row[p].x - row[p].y * b[p * n + x];
            if (p == x) continue;
            sum += fabs(d) + 1.0f;
            most = fmax(most, d);
        }
    }
    c[(z * 22 + y) * n + x] = sum + most;
}
"""
FLAT_WITH_HELPER = """
float row_times_column(global const float *row, global const float *b, int column, int n)
{
    float dot = 0.0f;
    for (int p = 0; p < n; p++)
        dot = fma(row[p], b[p * n + column], dot);
    return dot;
}

kernel void k(global const float *a, global const float *b, global float *c, int n)
{
    int id = get_global_id(0), i = id / n;
    c[id] += row_times_column(a + i * n, b, id - i * n, n);
}
"""


@pytest.mark.parametrize(
    ("text", "launch", "args"),
    [
        (
            GUARDED_PRODUCT,
            ((160, 136), (32, 8)),
            {"alpha": 1.5, "rows": 131, "cols": 150, "depth": 37},
        ),
        (
            BATCHED_DISTANCES,
            ((50, 22, 8), (10, 2, 1)),
            {"n": 50, "depth": 21, "b": "random:1050:9"},
        ),
        (FLAT_WITH_HELPER, ((128 * 128,), (64,)), {"n": 128}),
    ],
    ids=["guarded", "batched", "flat"],
)
def test_a_product_is_tiled_whatever_its_sizes(worker, text, launch, args):
    subject = subject_of(text, *launch, **dict.fromkeys("abc", "random:20000") | args)
    chain = next(tiled_products(uncounted(subject, "mali-t628-mp6"))).chain
    assert chain.kernel.call.launch.items < subject.case.launch.items
    for comment in ("// scale first", "// in place"):
        assert text.count(comment) == text_of(chain).count(comment)
    # Without a guard of its own, the kernel needs the old global size, or whole tiles.
    (width, *rest), group = launch
    assert admits(chain, Launch((width + group[0], *rest), group)) == (text is GUARDED_PRODUCT)
    assert agreement(worker, subject, chain).level == "identical"


TRIANGLES = {
    "correlation": """
    int j1 = get_global_id(0), i, j2;
    if (j1 < m - 1) {
        out[j1 * m + j1] = 1.0f;
        for (j2 = j1 + 1; j2 < m; j2++) {
            for (i = 0; i < n; i++)
                out[j1 * m + j2] += a[i * m + j1] * a[i * m + j2];
            out[j2 * m + j1] = out[j1 * m + j2];
        }
    }""",
    "lower half": """
    const int row = get_global_id(0);
    if (row >= m)
        return;
    for (int column = 0; column <= row; ++column) {
        float distance = 0;
        for (int d = 0; d < n; d++)
            distance += fabs(a[row * n + d] - a[column * n + d]);
        out[row * m + column] = distance;
    }""",
}
PAIRS = """
    int i = get_global_id(0);
    if (i >= m) return;
    float least = INFINITY, own = a[i];
    for (int j = {}; j++)
        least = fmin(least, fabs(a[j] - own) + j);
    out[i] = least;"""


def over_pairs(body, items, m, n):
    head = "kernel void k(global const float *a, global float *out, int m, int n)"
    buffers = {"a": f"random:{m * n}", "out": f"random:{m * m}"}
    return subject_of(f"{head}\n{{{body}\n}}\n", (items,), (32,), m=m, n=n, **buffers)


@pytest.mark.parametrize("name", TRIANGLES)
def test_a_row_of_a_triangle_for_each_work_item_is_tiled(worker, name):
    subject = over_pairs(TRIANGLES[name], 64, 50, 21)
    chain = next(tiled_products(uncounted(subject))).chain
    assert "if (is_needed)" in text_of(chain)
    assert not admits(chain, n=22)  # the buffer would be too short
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize("ends", ["i + 1; j < m", "0; j < i"])
def test_a_loop_over_all_pairs_is_tiled(worker, ends):
    subject = over_pairs(PAIRS.format(ends), 512, 500, 2)
    chain = next(tiled_rows(uncounted(subject), shared_only=True)).chain
    assert agreement(worker, subject, chain).level == "identical"


ROWS = """
kernel void k(global float *a, global const float *x, global float *y, global float *t, int n)
{
    int i = get_global_id(0) + 1, j;
    float4 sum = (float4)(0.0f, 1.0f, 2.0f, 3.0f);
    if (i < 100) {
        for (j = 0; j < n; j++) {
            y[i] += a[i * n + j] * x[j];
            t[j * 100 + i] = sum.y += a[i * n + j];
        }
        for (j = 0; j < n; j++)
            a[i * n + j] -= sum.y;
    }
}
"""


def test_rows_are_fetched_by_the_whole_group(worker):
    buffers = dict.fromkeys("axyt", "random:30000")
    subject = subject_of(ROWS, (128,), (32,), n=300, **buffers)
    chain = next(tiled_rows(uncounted(subject))).chain
    assert "a_tile[step][item] * x_tile[step]" in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"


@pytest.mark.parametrize(
    "statement",
    [
        "if (x < w && y < h) { float v = a[y * w + x]; b[x * h + y] = v * v + c[x * h + y]; }",
        "b[y * 48 + x] = a[x * 40 + y] + get_global_id(1);",
    ],
    ids=["store across", "load across"],
)
def test_a_transpose_goes_through_a_tile(worker, statement):
    text = f"""kernel void k(global float *a, global float *b, global float *c, int w, int h) {{
        int x = get_global_id(0), y = get_global_id(1);
        {statement}
    }}"""
    subject = subject_of(text, (48, 40), (8, 8), w=45, h=35, **dict.fromkeys("abc", "random:1920"))
    (experiment,) = tiled_transposes(uncounted(subject))
    assert "a_tile[TILE][TILE + 1]" in text_of(experiment.chain)
    assert agreement(worker, subject, experiment.chain).level == "identical"
