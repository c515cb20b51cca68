"""Loads and tests that are made ahead of their trip give the same output, and stay in bounds."""

import numpy as np
import pytest
from counted import H100
from jobs import compared
from kernels import agreement, chain_of, first, subject_of
from waiting_loops import PEELED, STEPS, subject

from clwhy.measure.counting.count import count
from clwhy.measure.subject import revise
from clwhy.transforms.ahead.skip_by_peaks import SkipByPeaks


@pytest.mark.parametrize(
    ("style", "kind"),
    [
        ("do", "l"),
        ("walking pointer", "l"),
        ("two waves", "p"),
        ("added in place", "p"),
        ("barriers", "w"),
        ("sentinel", "b"),
        ("sum up to a limit", "b"),
        ("flag", "b"),
        ("counting down", "t"),
        ("indirect search", "t"),
        ("goto", "l"),
        ("switch", "w"),
        ("window", "t"),
        ("window in a helper", "b"),
        ("keeps the last value", "t"),
    ],
)
def test_the_output_stays_and_no_load_leaves_its_buffer(worker, style, kind):
    before = subject(style)
    after = revise(before, chain_of(before, (STEPS | PEELED)[kind]).kernel)
    assert not count(worker, after.survey, after.runnable, H100)[1]
    assert worker.call(compared, before.runnable, after.runnable).level == "identical"


@pytest.mark.parametrize("hit", ["!(keys[i] > a[j])", "a[j] < -keys[i]"])
def test_peaks_skip_no_match_in_unsorted_data_with_nans(worker, hit):
    text = f"""kernel void k(global const float *a, global float *keys, global int *out, int n)
{{
    int i = get_global_id(0), j;
    if (i >= 60) return;
    for (j = 3; j < n; j++)
        if ({hit}) break;
    out[i] = j;
}}"""
    data = np.random.default_rng(0).normal(size=500) * np.linspace(0, 0.4, 500)
    data[333] = np.nan
    args = {"a": data.tolist(), "keys": "random:64", "out": "zeros:64", "n": 500}
    before = subject_of(text, (64,), (16,), **args)
    chain = chain_of(before, lambda s: SkipByPeaks(s.site_of(first(s, "for")), 16, 4))
    assert agreement(worker, before, chain).level == "identical"
