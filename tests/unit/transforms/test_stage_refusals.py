"""Loops that look like a reduction or a scan, and must not be given to more groups."""

import pytest
from kernels import chain_of, is_offered, is_refused, kernel_of
from staged_kernels import NO_FOLDS, NO_HISTOGRAMS, NO_SCANS, longest_loop

from clwhy.transforms.stages.split_fold import SplitFold
from clwhy.transforms.stages.split_histogram import SplitHistogram
from clwhy.transforms.stages.split_scan import SplitScan


def kernel(body):
    head = "kernel void k(global float *x, global float *out, global int *at, int n)"
    buffers = {"x": "random:99", "out": "zeros:99", "at": "zeros:99"}
    return kernel_of(f"{head} {{\n{body}\n}}", (4,), (4,), n=88, **buffers)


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
