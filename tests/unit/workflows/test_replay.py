"""What is concluded from the times of a replay."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.records.finding import Finding, Gain
from clwhy.records.launch import Launch
from clwhy.records.nested import DeviceQueue
from clwhy.records.run import Capture, KernelSummary
from clwhy.workflows.run.conditions import ReplayTimer, doubt, only_the_replay_matches
from clwhy.workflows.run.findings import kernel_findings
from clwhy.workflows.run.replay import _in_conditions


def test_a_parent_is_not_replayed_without_its_children():
    parent = Runnable("", "", "parent", Launch((1,)), (), queue=DeviceQueue(None, True))
    captured = SimpleNamespace(similar=object(), saved=object())
    assert _in_conditions(None, parent, captured, "as it was", True, None) == "as it was"


def test_a_fix_of_several_launches_is_not_replayed_as_one(monkeypatch):
    monkeypatch.setattr(ReplayTimer, "time_s", lambda *given, **named: 2e-3)
    launch, fixed = Launch((1,)), SimpleNamespace(launches=("unpack", "blur"), path="case.toml")
    captured = SimpleNamespace(similar=SimpleNamespace(median_s=2e-3), saved=object())
    capture = Capture("", 1, launch, 2e-3, steady_s=1e-3)
    found = _in_conditions(None, Runnable("", "", "blur", launch, ()), captured, capture, 0, fixed)
    assert only_the_replay_matches(found)
    assert found.fixed_s is None


def test_nothing_is_said_of_a_replay_that_was_not_made():
    assert doubt(Capture("", 1, Launch((1,)), 2e-3, steady_s=1e-3)).id == "run.not-replayed"


@pytest.mark.parametrize(("evicted_s", "matches"), [(2.1e-3, True), (1.5e-3, False), (9e-3, False)])
def test_a_replay_that_is_too_quick_is_tried_with_other_data_in_the_caches(
    evicted_s, matches, monkeypatch
):
    def time_s(self, runnable, evicted=False):
        return evicted_s if evicted else 1.5e-3

    monkeypatch.setattr(ReplayTimer, "time_s", time_s)
    stage = ReplayTimer(None, SimpleNamespace(median_s=2.2e-3, conditions="queued"), None)
    capture = stage.replayed(Capture("", 1, Launch((1,)), 2.2e-3, steady_s=1.5e-3), None, True)
    assert capture.evicted == only_the_replay_matches(capture) == matches
    assert capture.replayed_s == (evicted_s if matches else 1.5e-3)
    assert (doubt(capture).facts["cause"].id == "run.replay-differs") != matches


@pytest.mark.parametrize(("fixed_s", "saved_s"), [(None, 5), (0.9, 1), (0.1, 5), (1.2, 0)])
def test_a_fix_saves_no_more_than_it_did_in_the_replay(fixed_s, saved_s):
    capture = replace(Capture("", 1, Launch((1,)), 1, replayed_s=1, like_share=1), fixed_s=fixed_s)
    twice = Finding(id="x", message="", gain=Gain(2, "fix"))
    times = {"launches": 10, "timed_launches": 10, "total_s": 10, "median_s": 1, "share": 0.5}
    kernel = KernelSummary(
        name="k", options="", device="", capture=capture, findings=(twice,), **times
    )
    [finding] = kernel_findings(kernel, SimpleNamespace(wall_s=20, main_loop=None, target=None))
    assert finding.cost_s == pytest.approx(saved_s)
