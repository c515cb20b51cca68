from types import SimpleNamespace

import pytest
from counted import H100
from msgspec.structs import replace

from clwhy.analysis.slicing import Slicer
from clwhy.analysis.survey import Survey
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.hardware.targets import resolve_target
from clwhy.measure.counting.count import count
from clwhy.measure.profiling.slice_timer import SliceTimer
from clwhy.measure.subject import prepare
from clwhy.records.case import Case
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.runtime.builders import Builders
from clwhy.workflows.explain import examine
from clwhy.workflows.explain.explain import explain
from clwhy.workflows.explain.remedies import Remedies

TEXT = """float churn(float x) {
    for (int i = 0; i < 300; i++)
        x = sin(x) + 1.0f;
    return x;
}
kernel void k(global const float *a, global float *b) {
    float x = a[get_global_id(0)];
    float y = churn(x);
    b[get_global_id(0)] = x + y;
}"""
CASE = Case(
    Source("k.cl", {"k.cl": TEXT}),
    "k",
    Launch((256,), (16,)),
    {"a": "random:256", "b": "zeros:256"},
)


def check(result):
    assert sum(line.share for line in result.profile) == pytest.approx(1)
    hottest = max((line for line in result.profile if line.line), key=lambda line: line.share)
    inner = max(hottest.beneath, key=lambda line: line.share)
    assert (hottest.line, inner.line, inner.function) == (8, 3, "churn")
    assert sum(line.share for line in hottest.beneath) == pytest.approx(hottest.share)
    assert [(loop.function, loop.first_line, loop.last_line) for loop in result.loops] == [
        ("churn", 2, 3)
    ]


def test_a_helpers_time_goes_to_its_call_and_is_broken_down_beneath(worker, monkeypatch):
    monkeypatch.setattr(examine, "_FOR_THE_PROFILE", 0.1)
    monkeypatch.setattr(examine, "find_remedies", lambda *_: Remedies())
    monkeypatch.setattr("clwhy.measure.profiling.slice_timer._MOST_NOISE", 1e9)  # a busy machine
    result, _ = explain(worker, CASE, budget_s=40)
    check(result)
    assert "model" not in {line.basis for line in result.profile}


def test_for_a_target_the_profile_is_modelled(worker):
    result, _ = explain(worker, CASE, resolve_target("h100-sxm"))
    check(result)
    assert {line.basis for line in result.profile} == {"model"}
    assert result.profile_noise is None


@pytest.mark.parametrize(("guard", "is_shortened"), [("1", True), ("get_group_id(0) < 4", False)])
def test_a_long_launch_is_profiled_on_its_middle_only_if_that_is_typical(
    worker, guard, is_shortened
):
    text = TEXT.replace("churn(x);", f"{guard} ? churn(x) : 0;")
    subject = prepare(worker, replace(CASE, source=Source("k.cl", {"k.cl": text})))

    def work_done(_job, part):
        """It stands for the time, which load would blur."""
        program = read_program(flatten(Source("v.cl", {"v.cl": part.text})), {})
        counts, _ = count(worker, Survey(program.unit, "k"), part, H100, keeps_output=False)
        return counts.fp32_flops

    whole = work_done(None, subject.runnable)
    counter = SimpleNamespace(call=work_done)
    timer = SliceTimer(counter, Builders(worker), Slicer(subject.survey), subject.runnable, 9)
    timer.shorten(subject.runnable.launch, whole, fewest_groups=4)
    assert timer.group_fraction == (0.25 if is_shortened else 1)
