"""The search for fixes. A kernel's time is its FLOPs here, so that load cannot decide a test."""

import dataclasses
import re
from concurrent.futures import Future
from pathlib import Path

import pytest
from rules import SETTLE, Replace, rule

from clwhy.cases.load import Flags, load_case
from clwhy.hardware.targets import resolve_target
from clwhy.measure.subject import prepare
from clwhy.records.errors import DeviceError
from clwhy.records.finding import Gain
from clwhy.records.verification import Rejection
from clwhy.report.findings import gain_words, trial_words
from clwhy.rules.measured import suspects
from clwhy.rules.measured.evidence import Suspect
from clwhy.rules.measured.families import tunable
from clwhy.runtime import builders
from clwhy.runtime.speedup import rough_time
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.explain.explain import explain
from clwhy.workflows.explain.search import beam, experiments, raters

KERNEL = (
    SETTLE
    + """kernel void k(global const float *x, global float *y)
{
    int i = get_global_id(0);
    y[i] = settle(x[i], 4000) + settle(x[i], 2000) + fabs(x[i]);
}
"""
)
CASE = 'source = "k.cl"\nglobal = [256]\n\n[args]\nx = "random:256"\ny = "zeros:256"\n'


def steps_in(runnable):
    return sum(map(int, re.findall(r"settle\(x\[i\], (\d+)", runnable.text)))


def load(text, case=CASE):
    Path("k.cl").write_text(text)
    Path("case.toml").write_text(case)
    return load_case(Path("case.toml").resolve(), Flags())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def searched(worker, monkeypatch):
    def won(worker, before, after, bar):
        if (factor := steps_in(before) / steps_in(after)) < bar.median:
            raise RejectedError(Rejection("no-gain", factor))
        return Gain(factor, "fix")

    def rated(self, step, build):
        before = (step.before.after if step.before else self.own).measured.runnable
        real(self, step, build).factor = steps_in(before) / steps_in(build.runnable)
        return step

    real = experiments.Experimenter._rated
    monkeypatch.setattr(raters, "win", won)
    monkeypatch.setattr(experiments.Experimenter, "_rated", rated)

    def run(*rules):
        monkeypatch.setattr(suspects, "RULES", rules)
        return explain(worker, load(KERNEL), budget_s=600, cpu="none")[0]

    return run


def family(cause, old, values):
    def suspect(evidence):
        def make(steps):
            yield evidence.attempt(f"Write {steps}.", Replace(old, str(steps)))

        if old not in evidence.subject.runnable.text:
            return None
        return Suspect(cause, None, "Seen.", "Do.", 2.0, True, lambda: tunable(make, steps=values))

    return suspect


def test_a_family_whose_first_guess_gains_nothing_is_tuned_to_its_best_right_member(searched):
    result = searched(family("long", "4000", (3900, 1000, 40, 1)))
    assert result.combined.steps == ("Write 40.",)
    assert result.findings[0].gain.factor == pytest.approx(6000 / 2040)
    outcomes = {trial.change: trial.outcome for trial in result.tried}
    assert outcomes["Write 1."] == "different-output"


def test_a_slower_first_step_wins_by_what_it_allows(searched):
    result = searched(
        rule("greedy", Replace("4000) + settle(x[i], 2000", "700) + settle(x[i], 701")),
        rule("long", Replace("4000", "40")),
        rule("short", Replace("40) + settle(x[i], 2000", "40) + settle(x[i], 41")),
    )
    assert [step["new"][-2:] for step in result.combined.transforms] == ["40", "41"]
    assert result.combined.gain.factor == pytest.approx(6000 / 81)
    # The second step has no fix of its own, so it belongs to the first one's finding.
    gains = {finding.id: finding.gain.factor for finding in result.findings}
    assert gains == pytest.approx({"long": 6000 / 81, "greedy": 6000 / 1401})


def test_each_finding_keeps_its_own_gain(searched):
    result = searched(rule("long", Replace("4000", "40")), rule("short", Replace("2000", "41")))
    gains = {finding.id: finding.gain.factor for finding in result.findings}
    assert gains == pytest.approx({"long": 6000 / 2040, "short": 6000 / 4041})
    assert result.combined.gain.factor == pytest.approx(6000 / 81)
    assert ("Write 40.",) in {trial.after for trial in result.tried}


def test_a_wrong_second_step_costs_only_itself(searched):
    result = searched(rule("long", Replace("4000", "40")), rule("short", Replace("2000", "1")))
    assert result.combined.steps == ("Write 40.",)


def test_errors_in_rules_planners_and_counts_cost_no_fix(searched, monkeypatch):
    def slip(*_, **__):
        raise KeyError("slip")

    def rule_on_changed(evidence):
        return slip() if evidence.made_by else None

    def planner(evidence):
        return Suspect("planner", None, "Seen.", "Do.", 3.0, True, slip)

    def later_member(evidence):
        def make(steps):
            yield slip() if steps == 42 else evidence.attempt("Cut.", Replace("2000", "41"))

        return Suspect("short", None, "", "", 2.0, True, lambda: tunable(make, steps=(41, 42)))

    def count(*args, **options):
        if "40)" in args[2].text:
            raise DeviceError("The instrumented copy does not build.")
        return real(*args, **options)

    real = raters.count
    monkeypatch.setattr(raters, "count", count)
    result = searched(rule("long", Replace("4000", "40")), rule_on_changed, planner, later_member)
    assert {finding.id for finding in result.findings if finding.patch} == {"long", "short"}
    failed = {(t.cause, t.after) for t in result.tried if t.outcome == "failed"}
    assert failed == {("planner", ()), ("short", ()), ("short", ("Cut.",))}


def test_a_flattering_glance_does_not_displace_a_better_fix(searched, monkeypatch):
    def rated(self, step, build):
        real(self, step, build).factor *= 3 if "1000" in build.runnable.text else 1
        return step

    real = experiments.Experimenter._rated
    monkeypatch.setattr(experiments.Experimenter, "_rated", rated)
    monkeypatch.setattr(beam.Beam, "_study", lambda *_: False)
    assert searched(family("long", "4000", (40, 1000))).combined.steps == ("Write 40.",)


def test_a_family_is_tuned_although_its_first_guess_was_slow_when_timed_well(searched, monkeypatch):
    def rated(self, step, build):
        step.factor = max(real(self, step, build).factor, 1.2)
        return step

    real = experiments.Experimenter._rated
    monkeypatch.setattr(experiments.Experimenter, "_rated", rated)
    assert searched(family("long", "4000", (3900, 40))).combined.steps == ("Write 40.",)


def test_a_cause_whose_change_gained_on_the_case_is_not_refuted(searched, monkeypatch):
    def verify(*_):
        raise RejectedError(Rejection("different-output"))

    monkeypatch.setattr(experiments.Verifier, "verify", verify)
    result = searched(rule("long", Replace("4000", "3999"), Replace("4000", "40"), decisive=True))
    assert [(finding.id, finding.patch) for finding in result.findings] == [("long", None)]


def test_a_later_step_names_the_lines_of_the_users_file(searched):
    def later(evidence):
        attempt = evidence.attempt("Swap line 10 and line 11.", Replace("2000", "41"))
        return evidence.made_by and Suspect("short", None, "", "", 2.0, True, lambda: [attempt])

    first = [Replace("4000", "40"), Replace("    int i", "\n\n    int i")]
    steps = searched(rule("long", first), later).combined.steps
    assert steps[1] == "Swap line 8 and a rewritten line."


ADRENO = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void scale(global const half *src, global half *dst, int side) {
    int y = get_global_id(0), x = get_global_id(1);
#ifdef cl_qcom_reqd_sub_group_size
    dst[y * side + x] = (half)(src[y * side + x] * 2.0f);
#else
    dst[0] = 0;
#endif
}
"""
SQUARE = """source = "k.cl"
global = [512, 512]
local = [64, 1]
[args]
src = "random:262144"
dst = "zeros:262144"
side = 512
"""


def test_a_target_gets_a_patch_that_was_verified_here_with_a_modelled_gain(worker, monkeypatch):
    monkeypatch.setattr(suspects, "RULES", [r for r in suspects.RULES if "uncoal" in r.__module__])
    case, target = load(ADRENO, SQUARE), resolve_target("adreno-650")
    result, fixed = explain(worker, case, target, budget_s=600)
    finding = result.findings[0]
    assert (finding.id, finding.gain.basis) == ("uncoalesced-access", "model")
    assert finding.gain.factor > 2
    assert finding.output.level == "identical"
    assert "agreed" in {test.outcome for test in finding.stress_tests}
    assert "measured" not in gain_words(finding.gain, finding.output)
    assert (result.combined.gain.basis, fixed.kernel) == ("model", "scale_fast")
    assert {trial.basis for trial in result.tried} == {"model"}


def test_adreno_gets_a_patch_for_images_with_no_gain_and_it_is_not_applied(worker, monkeypatch):
    monkeypatch.setattr(suspects, "RULES", [r for r in suspects.RULES if "address" in r.__module__])
    text = """float4 at(global const float4 *p, int i) { return p[i]; }
    kernel void k(global const float4 *x, global float4 *y) {
        for (int k = 0, i = get_global_id(0); k < 32; k++)
            y[i] += at(x, (i + k) % get_global_size(0));
    }"""
    result, fixed = explain(worker, load(text), resolve_target("adreno-650"), budget_s=600)
    (finding,) = result.findings
    assert (finding.gain, finding.output.same, result.combined, fixed) == (None, True, None, None)
    assert [one["name"] for one in finding.transforms] == ["InlineHelper", "ToImage"]
    assert "offset" in {test.kind for test in finding.stress_tests}  # so it can be sanitized
    assert 'x_image = {view = "x"' in finding.patch
    assert "options" not in finding.patch  # those that stand in for the target's compiler


def test_a_model_refutes_nothing(worker, monkeypatch):
    monkeypatch.setattr(suspects, "RULES", [rule("long", Replace("4000", "3999"), decisive=True)])
    result, _ = explain(worker, load(KERNEL), resolve_target("h100-sxm"), budget_s=600)
    assert (result.findings[0].id, result.findings[0].patch) == ("long", None)
    assert "modelled" in trial_words(result.tried[0])


def test_a_wrong_change_is_no_patch_for_a_target(worker, monkeypatch):
    monkeypatch.setattr(suspects, "RULES", [rule("long", Replace("4000", "1"))])
    result, fixed = explain(worker, load(KERNEL), resolve_target("h100-sxm"), budget_s=600)
    assert (result.findings[0].patch, fixed) == (None, None)
    assert [trial.outcome for trial in result.tried] == ["different-output"]


def test_a_program_from_another_process_runs_and_one_that_fails_is_left_to_the_worker(
    worker, monkeypatch
):
    monkeypatch.setattr(builders, "_WORTH_STARTING", 1)
    plain = prepare(worker, load(KERNEL)).runnable
    texts = KERNEL.replace("4000", "77"), KERNEL + "?"
    with builders.Builders(worker) as pool:
        pool.size = 1
        assert pool.start(plain).binary.result() is None  # none is ready yet
        assert pool._is_ready.wait(120)
        good, bad = (pool.start(dataclasses.replace(plain, text=text)) for text in texts)
        assert not pool.finish(late := pool.start(dataclasses.replace(plain, text="")), 0)
        assert pool.finish(good, 120)
        assert pool.finish(bad, 120)
        assert late.binary.cancelled()
        assert (bool(good.binary.result()), bad.binary.result()) == (True, None)
        assert worker.call(rough_time, good.runnable) > 0
        # A driver that gives no binary is asked for no more.
        empty = builders.PendingBuild(plain, Future())
        empty.binary.set_result(builders.Binary(b"", ""))
        assert pool.finish(empty, 0)
        assert pool.start(dataclasses.replace(plain, text=KERNEL + "\n")).binary.result(0) is None
    assert not any(thread.is_alive() for _, thread in pool._running)
