"""The accountant, with a timer that works out each slice's time from a formula."""

import pytest
from kernels import subject_of

from clwhy.analysis.slicing import Slicer
from clwhy.measure.profiling.account import Accountant, Expectation
from clwhy.measure.profiling.slice_timer import SliceTimer
from clwhy.measure.profiling.timing import SliceTime

TEXT = """kernel void k(global float *a, global float *b) {
    float x = a[get_global_id(0)];
    for (int i = 0; i < 9; i++) x = sin(x);
    b[get_global_id(0)] = x;
}"""
LOAD, HEADER, BODY, STORE = range(4)


class FormulaTimer(SliceTimer):
    def __init__(self, seconds):
        survey = subject_of(TEXT, a="zeros:64", b="zeros:64").survey
        super().__init__(None, None, Slicer(survey), None, budget_s=100)
        self._seconds = lambda kept: seconds({statement.number for statement in kept})

    def measure(self, slices, limit_s):
        for kept in slices:
            self.times[kept] = SliceTime(self._seconds(kept) / self._seconds(self.whole), 0.0)


def shares(seconds, most=(1, 1, 1, 1)):
    timer = FormulaTimer(seconds)
    statements = timer.slicer.statements
    weights, most = dict.fromkeys(statements, 0.25), dict(zip(statements, most, strict=True))
    account = Accountant(timer, Expectation(weights, most, 0.01)).account()
    return {
        tuple(sorted(one.number for one in segment.statements)): segment.share
        for segment in account.segments
    }


def test_times_that_add_are_their_shares():
    found = shares(lambda kept: 10 + sum((20, 0, 60, 10)[number] for number in kept))
    assert found == pytest.approx({(LOAD,): 0.2, (HEADER,): 0, (BODY,): 0.6, (STORE,): 0.1})


def test_a_load_that_hides_behind_later_arithmetic_is_not_charged_in_full():
    found = shares(lambda kept: 1 + max(40 * (LOAD in kept), 99 * (BODY in kept)))
    assert found[LOAD,] == pytest.approx(0.2, abs=0.01)
    assert found[BODY,] == pytest.approx(0.79, abs=0.01)


def test_a_slice_that_is_slower_than_a_longer_one_gives_no_negative_share():
    found = shares(
        lambda kept: 10 + 50 * (LOAD in kept) - 5 * (HEADER in kept) + 45 * (BODY in kept)
    )
    assert min(found.values()) >= 0
    assert sum(found.values()) == pytest.approx(0.9, abs=0.06)


def test_code_is_not_charged_with_time_that_it_cannot_take():
    found = shares(lambda kept: 1 + 66 * (BODY in kept) + 33 * (STORE in kept), (1, 1, 1, 0.001))
    assert found[BODY, STORE] == pytest.approx(0.99)
