"""Profiles from made-up counts, in which every region runs once, and a made-up account."""

import dataclasses
from types import SimpleNamespace

import pytest
from kernels import subject_of, uncounted

from clwhy.measure.profiling.account import Account, Segment
from clwhy.records.counts import Counts, RegionCount, Sample
from clwhy.records.profile import LineShare
from clwhy.records.verification import Rejection
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.explain.profile import profile_of
from clwhy.workflows.explain.search import bounds
from clwhy.workflows.explain.search.trials import Trials
from clwhy.workflows.explain.sequences.totals import total_profile


def evidence_of(body, helpers=""):
    text = f"{helpers}kernel void k(global int *a) {{\n{body}\n}}"
    subject = subject_of(text, (64,), (64,), a="zeros:64")
    evidence, survey = uncounted(subject, "h100-sxm"), subject.survey
    regions = (
        RegionCount(one.number, survey.unit.location(one.head), 64, 2, 1, 1, 64, 1)
        for one in survey.regions
    )
    evidence.measured.counts = Counts(
        regions=tuple(regions), sample=Sample(1, 1, 64, 64, False, True)
    )
    return evidence


def timed_as_one(evidence, share=1.0):
    """With a launch that takes a tenth of the time."""
    evidence = dataclasses.replace(evidence, time_s=evidence.model.launch_s * 10)
    whole = Segment(frozenset(evidence.slicer.statements), share, share=share)
    evidence.measured.account = Account(1 - share, [whole], {}, 0.01)
    lines = profile_of(evidence).lines
    assert sum(line.share for line in lines) == pytest.approx(1)
    return {line.line or line.waits_for: line for line in lines if line.share > 1e-9}


HEAVY = "x = " + " * ".join(["(x ^ 5)"] * 40) + ";"


@pytest.mark.parametrize(
    ("beside", "basis"),
    [("x += 1;", "measured"), ("x = a[x];", "apportioned"), ('asm("sleep;");', "apportioned")],
)
def test_a_line_is_measured_only_if_little_can_hide_beside_it(beside, basis):
    assert timed_as_one(evidence_of(f"int x = 1; {HEAVY}\n{beside}"))[2].basis == basis


def test_the_time_of_assembly_is_not_put_down_to_starting_groups():
    assert timed_as_one(evidence_of('asm("sleep;");'))[2].share == pytest.approx(1)


@pytest.mark.parametrize(("work", "basis"), [(0.5, "apportioned"), (0.95, "measured")])
def test_the_launch_is_measured_only_where_groups_do_not_share_its_time(work, basis):
    assert timed_as_one(evidence_of("a[0] = 1;"), work)["launch"].basis == basis


@pytest.mark.parametrize(
    "helpers",
    [
        "int f30(int x) { return x > 0 ? f30(x - 1) * 3 : 1; }",
        "int f0(int x) { return x * x; }"
        + "".join(f"int f{n + 1}(int x) {{ return f{n}(x) * f{n}(x + 1); }}" for n in range(30)),
    ],
    ids=["recursion", "a billion paths"],
)
def test_any_tree_of_helpers_is_charged_to_its_call(helpers):
    assert timed_as_one(evidence_of("a[0] = f30(a[1]);", helpers))[2].share == pytest.approx(1)


@pytest.mark.parametrize(
    ("statement", "factor", "is_refuted"), [(1, 1.0, True), (1, 0.5, False), (0, 1.0, False)]
)
def test_only_a_cut_that_removes_code_and_does_no_harm_refutes_a_cause(
    monkeypatch, statement, factor, is_refuted
):
    def timed(*_):
        raise RejectedError(Rejection("no-gain", factor))

    monkeypatch.setattr(bounds, "win", timed)
    evidence = evidence_of("int table[2] = {1, 2};\na[0] = table[a[1]];")
    code = evidence.subject.survey.nodes[0].children[statement]
    suspect = SimpleNamespace(id="cause", code=[code])
    trials = Trials("fix")
    assert (
        bounds.Bounds(None, dataclasses.replace(evidence, time_s=1), trials).by_cutting(suspect)
        is None
    )
    assert ("cause" in trials.refuted) == is_refuted


def launch(share, basis, waits_for="barrier"):
    line = LineShare(line=3, share=1, basis=basis, waits_for=waits_for, file="k.cl")
    return SimpleNamespace(share=share, explanation=SimpleNamespace(profile=[line]))


def test_a_sequences_line_is_measured_only_if_it_was_in_every_launch():
    (line,) = total_profile([launch(0.1, "measured"), launch(0.9, "model", "atomics")])
    assert (line.share, line.basis, line.waits_for) == (1, "apportioned", "atomics")


def test_nothing_of_a_modelled_sequence_is_called_measured():
    lines = total_profile([launch(0.75, "model")])
    assert [(line.share, line.basis) for line in lines] == [(0.75, "model"), (0.25, "model")]
