"""Loads and tests that are made ahead of their trip give the same output, and stay in bounds."""

import pytest
from counted import H100
from jobs import compared
from kernels import chain_of
from waiting_loops import PEELED, STEPS, subject

from clwhy.measure.counting.count import count
from clwhy.measure.subject import revise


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
    ],
)
def test_the_output_stays_and_no_load_leaves_its_buffer(worker, style, kind):
    before = subject(style)
    after = revise(before, chain_of(before, (STEPS | PEELED)[kind]).kernel)
    assert not count(worker, after.survey, after.runnable, H100)[1]
    assert worker.call(compared, before.runnable, after.runnable).level == "identical"
