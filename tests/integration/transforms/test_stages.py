"""Reductions and scans with an earlier launch, set against the original on a device."""

import pytest
from hosts import builds_of, sums_out_of_order
from kernels import agreement, chain_of, subject_of, text_of, uncounted
from staged_kernels import BEHIND_HELPERS, FOLDS, HISTOGRAMS, SCANS, longest_loop

from clwhy.rules.measured.stages import _in_the_kernel
from clwhy.transforms.packaging import package
from clwhy.transforms.stages.split_fold import SplitFold
from clwhy.transforms.stages.split_histogram import SplitHistogram
from clwhy.transforms.stages.split_scan import SplitScan


def split(width):
    return lambda setting: SplitFold(longest_loop(setting), width, 4, 3)


def stretched(setting):
    return SplitScan(longest_loop(setting), 5)


def assert_agrees(worker, subject, step):
    chain = chain_of(subject, step)
    found = agreement(worker, subject, chain)
    is_same = found.level == "identical" if chain.exactness == "identical" else found.same
    assert is_same, text_of(chain)


@pytest.mark.parametrize("name", FOLDS)
def test_a_fold_gives_the_same(worker, name):
    text, launch, width, args = FOLDS[name]
    assert_agrees(worker, subject_of(text, *launch, **args), split(width))


def test_helpers_that_hide_a_folds_steps_are_inlined(worker):
    subject = subject_of(BEHIND_HELPERS, (4,), (4,), pcm="random:999", out="zeros:4", n=999)
    setting = (evidence := uncounted(subject)).setting()
    evidence, *_ = _in_the_kernel(evidence, setting, setting.at(longest_loop(setting), "for"))
    chain = evidence.chain.then(split(1)(evidence.setting()))
    assert agreement(worker, subject, chain).same


@pytest.mark.parametrize("name", SCANS)
def test_a_scan_gives_the_same(worker, name):
    text, launch, args = SCANS[name]
    assert_agrees(worker, subject_of(text, *launch, **args), stretched)


@pytest.mark.parametrize("name", HISTOGRAMS)
def test_a_histogram_gives_the_same(worker, name):
    text, launch, width, args = HISTOGRAMS[name]
    subject = subject_of(text, *launch, **args)
    assert_agrees(
        worker, subject, lambda setting: SplitHistogram(longest_loop(setting), width, 4, 3)
    )


@pytest.mark.parametrize("language", ["c", "python"])
def test_the_host_code_keeps_its_order_and_its_scratch(host_worker, language):
    text, launch, width, args = FOLDS["tree"]
    subject, n = subject_of(text, *launch, **args), args["n"]
    _, build = builds_of(package(chain_of(subject, split(width))), language=language)
    results, buffers, left = host_worker.call(sums_out_of_order, build, subject.case.launch, n)
    assert results == [(True, value * n) for value in (1, 2, 3, 4)]
    assert (buffers, left) == (2, 0)  # a new one only where the last call may still be running
