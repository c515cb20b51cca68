"""Accesses that go through windows give the same output, and no vector leaves its buffer."""

import pytest
from counted import H100
from jobs import compared
from wide_kernels import widened

from clwhy.measure.counting.count import count
from clwhy.measure.subject import revise


@pytest.mark.parametrize("style", ["tail", "framed", "nv12", "volume", "indexed", "cells"])
def test_the_output_stays_and_no_vector_leaves_its_buffer(worker, style):
    before, chain = widened(style, lanes=4)
    after = revise(before, chain.kernel)
    assert not count(worker, after.survey, after.runnable, H100)[1]
    assert worker.call(compared, before.runnable, after.runnable).level == "identical"
