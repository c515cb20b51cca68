"""Launches of a sequence that have become one give the same result."""

import pytest
from jobs import compared
from pipelines import PIPELINES, longest_fusion

from clwhy.workflows.explain.dispatching import built_from
from clwhy.workflows.explain.sequences.fusion import fused


@pytest.mark.parametrize("name", ["layers", "neighbours", "into a smaller launch", "time steps"])
def test_the_result_stays(worker, tmp_path, name):
    series, fusion = longest_fusion(tmp_path, PIPELINES[name])
    fewer = built_from(fused(series.runnable, [fusion]), fusion.package.program, [])
    assert worker.call(compared, series.runnable, fewer).same
