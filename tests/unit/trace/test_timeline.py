"""Intervals of time, and the order of a queue's commands."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clwhy.trace.placement import _in_turn
from clwhy.trace.spans import Spans

INTERVALS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(INTERVALS, INTERVALS)
def test_spans_behave_as_sets(left, right):
    def as_spans(pairs):
        return Spans.of(*np.array(pairs, float).reshape(-1, 2).T)

    ours, theirs = ({t for a, b in pairs for t in range(a, b)} for pairs in (left, right))
    assert (as_spans(left) - as_spans(right)).total == len(ours - theirs)
    assert Spans.union(as_spans(left), as_spans(right)).total == len(ours | theirs)
    assert as_spans(left).within(np.array([5.0]), np.array([20.0])) == len(ours & {*range(5, 20)})


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9), st.booleans()), min_size=1))
def test_estimated_commands_line_up_behind_measured_ones(commands):
    expected, free = [], 0
    for earliest, took, is_measured in commands:
        expected.append(earliest if is_measured else max(earliest, free))
        free = expected[-1] + took
    assert _in_turn(*map(np.array, zip(*commands, strict=True))).tolist() == expected
