"""Which launches of a sequence become one, and the case file that then runs it."""

from pathlib import Path

import pytest
from pipelines import PIPELINES, longest_fusion, series_of

from clwhy.cases.patch import apply
from clwhy.workflows.explain.sequences.fusion import fused, fused_stages


def described(call):
    return call.kernel, call.launch, [getattr(one, "shared", one) for one in call.arguments]


@pytest.mark.parametrize("name", PIPELINES)
def test_what_is_fused_and_dropped(tmp_path, name):
    pipeline = PIPELINES[name]
    series, fusion = longest_fusion(tmp_path, pipeline)
    dispatch = fusion and fusion.dispatch()
    assert (dispatch.fused_launches if fusion else ()) == pipeline.fused
    if fusion is None:
        return
    assert dispatch.dropped == pipeline.dropped

    apply(series.case, series.launching(fusion.package.source, [], fused_stages(series, [fusion])))
    again, fewer = series_of(Path(series.case.path)).runnable, fused(series.runnable, [fusion])
    assert again.text.count("kernel void") == series.runnable.text.count("kernel void") + 1
    assert [*map(described, again.calls)] == [*map(described, fewer.calls)]
