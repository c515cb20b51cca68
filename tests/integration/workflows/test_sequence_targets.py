"""Patches for a sequence on a target: verified here, with the modelled gain of the whole."""

import pytest
from pipelines import NORM, launch, top
from rules import Replace, rule
from sequences import sequence

from clwhy.cases.load import Flags, load_case
from clwhy.hardware.targets import resolve_target
from clwhy.rules.measured import suspects
from clwhy.workflows.explain.explain import explain
from clwhy.workflows.explain.sequences import fixes, modelled

SETTLE = """
kernel void settle(global float *y) {
  float v = y[get_global_id(0)];
  for (int s = 0; s < 6000; s++) v = 0.5f * v + 1.0f;
  y[get_global_id(0)] *= v;
}
"""
ARGS = {"t": "random:1024", "sums": "zeros:64"}
PASSES = launch("square", local="[16]"), launch("sum", local="[16]")
LAST = launch("settle", "[64]", "[16]", y="sums")


@pytest.fixture
def explained(worker, tmp_path, monkeypatch):
    monkeypatch.setattr(fixes, "win", None)  # this device's times say nothing
    monkeypatch.setattr(suspects, "RULES", [rule("settling", Replace("6000", "60"))])

    def run(*launches, **more):
        path = sequence(tmp_path, NORM + SETTLE, top(["sums"], **ARGS, **more), *launches)
        case = load_case(path, Flags())
        return explain(worker, case, resolve_target("h100-sxm"), budget_s=600)

    return run


def test_the_gain_is_that_of_the_modelled_whole(explained):
    result, fixed = explained(PASSES[1], LAST + "\nrepeat = 2")
    (found,) = (one for one in result.findings if one.patch)
    (alone,) = result.launches[1].explanation.findings
    *rest, slow = (one.modelled_s for one in result.launches)
    assert (found.id, found.gain.basis, found.output.same) == ("settling", "model", True)
    whole = (sum(rest) + slow) / (sum(rest) + slow / alone.gain.factor)
    assert found.gain.factor == pytest.approx(whole, rel=0.02)
    assert result.combined.gain == found.gain
    assert fixed


def test_launches_are_fused(explained):
    result, fixed = explained(*PASSES, x="random:1024")
    (found,) = (one for one in result.findings if one.patch)
    assert (found.id, found.gain.basis, found.admitted) == ("unfused-kernels", "model", True)
    assert [stage.kernel for stage in fixed.launches] == ["square_sum_fused"]


def test_a_launch_without_a_model_leaves_no_patch(explained, monkeypatch):
    once = modelled.SequenceModel._once
    monkeypatch.setattr(
        modelled.SequenceModel,
        "_once",
        lambda self, part, *rest: None if part.kernel == "sum" else once(self, part, *rest),
    )
    result, fixed = explained(PASSES[1], LAST)
    assert (fixed, result.combined) == (None, None)
    assert not any(one.patch for one in result.findings)
