"""Products whose next tiles are fetched ahead: every bit stays, inside the problem and at edges."""

import dataclasses

import pytest
from kernels import admits, agreement, chain_of, first, is_offered, kernel_of, subject_of, text_of

from clwhy.transforms.loops.tile_loop import TileLoop
from clwhy.transforms.preconditions import Aligned

HEAD = "kernel void k(global const T *a, global const T *b, global T *c, int m, int n, int depth)"
# Each with its element, its body, and the number of its operands that vector loads can fetch.
PRODUCTS = {
    "scaled": (
        "float",
        """int j = get_global_id(0), i = get_global_id(1);
        if (i < m && j < n) {
            float sum = 0;
            for (int p = 0; p < depth; p++)
                sum += 1.1f * a[i * depth + p] * b[p * n + j];
            c[i * n + j] = sum;
        }""",
        2,
    ),
    "shortest paths, by columns": (
        "int",
        """const uint i = get_group_id(0) * get_local_size(0) + get_local_id(0);
        const uint j = get_global_id(1);
        if (m <= i || j > n - 1) return;
        int best = INT_MAX;
        for (uint p = 0; p <= depth - 1; p++)
            best = min(best, a[p * m + i] + b[j * depth + p]);
        c[i * n + j] = best;""",
        2,
    ),
    "weighted distances, inside a border": (
        "double",
        """size_t j = get_global_id(0), i = get_global_id(1);
        global const double *mine = a + i * depth;
        if (i > 0 && i < m && j > 0 && j < n) {
            double sum = 0;
            for (int p = 4; p < depth; p++) {
                double gap = mine[p] - b[p * n + j];
                sum += gap * gap * b[p];
            }
            c[i * n + j] = sqrt(sum);
        }""",
        1,
    ),
    "bytes, one of them askew": (
        "uchar",
        """int j = get_global_id(0), i = get_global_id(1);
        if (i >= m || j >= n) return;
        uint bits = 0;
        for (int p = 0; p < depth; p++)
            bits += popcount((uint)(a[i * depth + p + 1] ^ b[j * depth + p])) * p;
        c[i * n + j] = bits;""",
        1,
    ),
    "an index that wraps, and a gap": (
        "float",
        """int j = get_global_id(0), i = get_global_id(1);
        if (i >= m || j >= n) return;
        float sum = 0;
        for (int p = 0; p < depth; p++)
            sum += a[(uchar)(i * 12 + p + 2) + 2] * b[2 * (p * n + j)];
        c[i * n + j] = sum;""",
        0,
    ),
}


def tiled(name, **numbers):
    element, body, _ = PRODUCTS[name]
    text = f"{HEAD.replace('T', element)}\n{{\n        {body}\n}}\n"
    numbers = {"m": 76, "n": 72, "depth": 44} | numbers
    subject = subject_of(text, (80, 80), (8, 8), **dict.fromkeys("abc", "random:9000"), **numbers)

    def step(setting):
        tile, group = ((32, 16), (4, 8)) if name == "scaled" else ((16, 16), (4, 4))
        return TileLoop(setting.site_of(first(setting, "for")), tile, group, 8, ahead=True)

    return subject, chain_of(subject, step)


@pytest.mark.parametrize("name", PRODUCTS)
def test_aligned_runs_are_loaded_as_vectors(worker, name):
    subject, chain = tiled(name)
    assert text_of(chain).count("*(global const Run") == PRODUCTS[name][2]
    assert sum(isinstance(one, Aligned) for one in chain.guard) == PRODUCTS[name][2]
    assert agreement(worker, subject, chain).level == "identical"


def test_one_fix_serves_sizes_that_leave_its_runs_unaligned(worker):
    subject, chain = tiled("scaled")
    for numbers in ({"n": 71}, {"depth": 33}, {"depth": 32}, {"depth": 0}, {"m": 3}):
        other = tiled("scaled", **numbers)[0]
        assert admits(chain, **numbers)
        same = dataclasses.replace(subject, runnable=other.runnable)
        assert agreement(worker, same, chain).level == "identical"


def test_a_factor_of_an_operand_is_applied_once_in_its_tile():
    assert text_of(tiled("scaled")[1]).count("1.1f *") == 1


def test_a_loop_that_starts_at_a_fraction_is_not_tiled():
    text = f"{HEAD.replace('T', 'float')} {{ {PRODUCTS['scaled'][1]} }}"
    args = dict.fromkeys("abc", "random:9000") | {"m": 76, "n": 72, "depth": 44}

    def step(setting):
        return TileLoop(setting.site_of(first(setting, "for")), (16, 16), (4, 4), 8, ahead=True)

    for start, is_taken in (("(int)(m * 0.1f)", True), ("m * 0.1f", False)):
        kernel = kernel_of(text.replace("p = 0", f"p = {start}"), (80, 80), (8, 8), **args)
        assert is_offered(step, kernel) == is_taken


def test_a_name_that_the_loop_declares_does_not_move_to_the_fetch():
    def kernel(declaration, ahead=""):
        body = PRODUCTS["scaled"][1].replace("sum += 1.1f", f"{{ {declaration} sum += W")
        body = body.replace("n + j];", "n + j]; }", 1)
        text = f"enum {{ W = 7 }}; {HEAD.replace('T', 'float')} {{ {ahead} {body} }}"
        args = dict.fromkeys("abc", "random:9000") | {"m": 76, "n": 72, "depth": 44}
        return kernel_of(text, (80, 80), (8, 8), **args)

    def step(setting):
        return TileLoop(setting.site_of(first(setting, "for")), (16, 16), (4, 4), 8, ahead=True)

    assert "+= W *" not in text_of(chain_of(kernel(""), step))
    assert "+= W *" in text_of(chain_of(kernel("const int W = 3;"), step))
    assert not is_offered(step, kernel("enum { W = 3 };"))
    assert not is_offered(step, kernel("", ahead="enum { W = 3 };"))
