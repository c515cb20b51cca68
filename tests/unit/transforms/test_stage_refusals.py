"""Loops that look like a reduction or a scan, and must not be given to more groups."""

import pytest
from kernels import chain_of, is_offered, is_refused, kernel_of, text_of
from staged_kernels import NO_FOLDS, NO_HISTOGRAMS, NO_SCANS, longest_loop

from clwhy.transforms.stages.split_fold import SplitFold
from clwhy.transforms.stages.split_histogram import SplitHistogram
from clwhy.transforms.stages.split_scan import SplitScan


def kernel(body, **more):
    head = "kernel void k(global float *x, global float *out, global int *at, int n)"
    buffers = {"x": "random:99", "out": "zeros:99", "at": "zeros:99"}
    return kernel_of(f"{head} {{\n{body}\n}}", (4,), (4,), n=88, **buffers, **more)


def fold(setting):
    return SplitFold(longest_loop(setting), 1, 4, 3)


def scan(setting):
    return SplitScan(longest_loop(setting), 5)


def histogram(setting):
    return SplitHistogram(longest_loop(setting), 1, 4, 3)


def test_the_plain_forms_are_taken():
    each = "float s = 0; for (int i = 0; i < n; i++)"
    assert chain_of(kernel(f"{each} s += x[i]; out[get_global_id(0)] = s;"), fold).kernel.survey
    assert is_offered(scan, kernel(f"{each} {{ s += x[i]; out[i] = s; }}"))
    assert is_offered(histogram, kernel(f"{each} atomic_inc(at + (int)(x[i] * 9));"))


@pytest.mark.parametrize("name", NO_FOLDS)
def test_no_fold(name):
    assert is_refused(fold, kernel(NO_FOLDS[name]))


@pytest.mark.parametrize("name", NO_SCANS)
def test_no_scan(name):
    assert is_refused(scan, kernel(NO_SCANS[name]))


@pytest.mark.parametrize("name", NO_HISTOGRAMS)
def test_no_histogram(name):
    assert is_refused(histogram, kernel(NO_HISTOGRAMS[name]))


@pytest.mark.parametrize(("fence", "is_taken"), [("", False), ("LOCAL", False), ("GLOBAL", True)])
def test_others_add_a_work_items_counts_only_ahead_of_a_barrier(fence, is_taken):
    own = kernel(
        "int l = get_local_id(0);"
        "for (int i = 0; i < n; i++) atomic_inc(at + l * 10 + (int)(x[i] * 9));"
        f"{fence and f'barrier(CLK_{fence}_MEM_FENCE);'} out[l] = at[l * 10];"
    )
    assert is_offered(histogram, own)
    assert is_offered(lambda at: SplitHistogram(longest_loop(at), 4, 4, 3), own) == is_taken


def test_an_unsigned_start_is_widened_before_it_moves():
    body = "float s = 0; uint m = n; for (long i = m; i > 0; i--) s += x[i]; out[0] = s;"
    assert "i -= share;" in text_of(chain_of(kernel(body), fold))


def test_finite_math_gets_a_finite_start():
    body = "float s = 0; for (int i = 0; i < n; i++) s = fmax(s, x[i]); out[0] = s;"
    assert "s = NAN;" in text_of(chain_of(kernel(body), fold))
    assert "s = -FLT_MAX;" in text_of(
        chain_of(kernel(body, options=["-cl-fast-relaxed-math"]), fold)
    )


def test_a_scan_may_have_a_pragma():
    body = "float s = 0;\n#pragma unroll 4\nfor (int i = 0; i < n; i++) { s += x[i]; out[i] = s; }"
    assert chain_of(kernel(body), scan).kernel.survey
