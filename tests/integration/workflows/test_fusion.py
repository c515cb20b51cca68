"""Launches of a sequence that have become one give the same result."""

import math
import os
import random

import pytest
from jobs import compared
from pipelines import PIPELINES, longest_fusion, random_pipeline, series_of
from sequences import sequence

from clwhy.workflows.explain.dispatching import built_from
from clwhy.workflows.explain.sequences.fusion import Fusion, fused
from clwhy.workflows.explain.sequences.runs import candidates

SEEDS = int(os.environ.get("CLWHY_FUSION_SEEDS", "3"))


def agrees(worker, series, fusion):
    fewer = built_from(fused(series.runnable, [fusion]), fusion.package.program, [])
    return worker.call(compared, series.runnable, fewer).same


@pytest.mark.parametrize(
    "name", ["layers", "neighbours", "into a smaller launch", "time steps", "hides a constant"]
)
def test_the_result_stays(host_worker, tmp_path, name):
    assert agrees(host_worker, *longest_fusion(tmp_path, PIPELINES[name]))


def test_random_passes(host_worker, tmp_path):
    checked = 0
    for seed in range(SEEDS):
        pipeline = random_pipeline(random.Random(seed))
        series = series_of(sequence(tmp_path, pipeline.source, pipeline.top, *pipeline.launches))
        for fusion in (one for one in candidates(series, math.inf) if isinstance(one, Fusion)):
            assert agrees(host_worker, series, fusion), f"seed {seed}: {fusion.package.source}"
            checked += 1
    assert checked
