"""Tight evidence comes before loose bounds, and no gain passes a floor that its remedy keeps."""

from clwhy.records.explanation import Floor, Verdict
from clwhy.records.finding import Finding, Gain
from clwhy.records.outputs import Agreement
from clwhy.report.findings import gain_words
from clwhy.rules.measured.evidence import Suspect
from clwhy.workflows.explain.findings import ranked
from clwhy.workflows.explain.verdict import above_floor


def test_cutting_all_the_work_out_ranks_after_a_bound_on_the_cause_alone():
    gains = {
        "within the model's error": Gain(1.25, "model"),
        "slight fix": Gain(1.15, "fix"),
        "cut": Gain(157, "probe", by_cutting=True),
        "ablation": Gain(17, "probe"),
        "model": Gain(6.9, "model"),
    }
    found = ranked([Finding(id=name, message="", gain=gain) for name, gain in gains.items()])
    assert [finding.id for finding in found] == [*reversed(gains)]


def test_a_verified_fix_comes_before_a_modelled_gain_unless_that_is_far_larger():
    fix = Finding(id="fix", message="", gain=Gain(4.5, "fix"), output=Agreement("identical"))
    near, far = (Finding(id=str(f), message="", gain=Gain(f, "model")) for f in (6.8, 40))
    assert ranked([near, fix, far]) == [far, fix, near]


def test_only_a_remedy_that_saves_flops_may_pass_the_floor_that_they_set():
    def capped(set_by, saves_flops):
        verdict = Verdict(floor=Floor(1e-3, set_by, 1, True), times_floor=2)
        suspect = Suspect("cause", None, "", "", saves_flops=saves_flops)
        return above_floor(Gain(9, "probe"), suspect, verdict)

    at_floor = Gain(2, "probe", at_floor=True)
    assert capped("fp32", saves_flops=True) == Gain(9, "probe")
    assert capped("fp32", saves_flops=False) == at_floor
    assert capped("memory-bandwidth", saves_flops=True) == at_floor


def test_each_kind_of_bound_is_worded_as_what_it_is():
    kinds = ({}, {"by_cutting": True}, {"at_floor": True})
    assert len({gain_words(Gain(2, "probe", **kind), None) for kind in kinds}) == len(kinds)
