"""Takes one measured launch to its findings: suspect, experiment, report."""

import time
from dataclasses import dataclass

from clwhy.frontend.files import as_bytes
from clwhy.hardware.occupancy_table import assess
from clwhy.hardware.peaks import peaks
from clwhy.hardware.targets import identify
from clwhy.measure.geometry import geometry_of
from clwhy.measure.launch import Measurements
from clwhy.measure.microbenchmarks.ceilings import device_ceilings
from clwhy.measure.subject import Subject
from clwhy.model.time import TimeModel
from clwhy.records.case import Case
from clwhy.records.explanation import Explanation, Verdict
from clwhy.records.hardware import Target
from clwhy.records.occupancy import GroupSize
from clwhy.records.profile import Profile
from clwhy.records.verification import Policy
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.observation import Observation
from clwhy.rules.measured.suspects import suspects_of
from clwhy.runtime.builders import Builders
from clwhy.runtime.worker import Worker
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.findings import combined_of, findings_of, ranked
from clwhy.workflows.explain.notes import doubts, leads, measurement_notes
from clwhy.workflows.explain.offloading.choice import Cpu
from clwhy.workflows.explain.offloading.question import Offloading
from clwhy.workflows.explain.profile import measure_profile, profile_of
from clwhy.workflows.explain.remedies import Remedies, add_unrated, find_remedies
from clwhy.workflows.explain.search.experiments import Experimenter
from clwhy.workflows.explain.verdict import verdict, with_own_instructions

_TIMING_S = 1.0
_FOR_THE_PROFILE = 0.4  # of the budget, at most


@dataclass(frozen=True)
class Terms:
    target: Target | None
    budget_s: float  # for the profile and the experiments
    keep_accuracy: bool
    tolerance: float | None = None
    covers_measuring: bool = False  # the budget shrinks if that takes unusually long

    @property
    def timing_s(self) -> float:
        """With a target, this device's time says little, so a rough one will do."""
        return 0 if self.target else _TIMING_S


def examine(
    worker: Worker,
    subject: Subject,
    measured: Measurements,
    terms: Terms,
    verifier: Verifier | None = None,
    rival: Cpu | None = None,
) -> tuple[Explanation, Remedies]:
    """A launch of a sequence comes with the verifier of the whole."""
    case, target = subject.case, terms.target
    timing = measured.timing
    ceilings = target.ceilings if target else device_ceilings(worker) if timing else None
    judged = target or identify(worker.device)
    model = TimeModel(judged, ceilings, geometry_of(judged, measured.resources, subject.survey))
    time_s = timing.median_s if timing and not target else None
    evidence = Evidence(subject, measured, judged, model, time_s)

    is_counted = bool(timing and evidence.counts.sample and subject.survey)
    deadline = time.monotonic() + terms.budget_s
    with Builders(worker) as builders:
        # What was timed is safe to slice, faults and all. But children would read stand-ins.
        if is_counted and evidence.is_live and terms.budget_s and not subject.runnable.queue:
            profile_s = terms.budget_s * _FOR_THE_PROFILE
            measure_profile(worker, builders, evidence, measured.runnable, profile_s)
        summary = verdict(evidence) if timing else Verdict()
        profile = profile_of(evidence) if is_counted else Profile()
        # The rules know nothing of children: a parent of one work-item underfills no device.
        is_judged = timing and not summary.at_ceiling and not subject.runnable.queue
        suspects = suspects_of(evidence) if is_judged else []
        remedies = Remedies()
        question = Offloading(worker, evidence, summary, rival)
        emulation = subject.runnable.emulation
        has_outputs = not emulation or emulation.computes_outputs
        can_rate = evidence.is_live or (summary.modelled_s and has_outputs)
        # A sequence's fix is rated as a whole, so there one without a gain would be dropped.
        has_unrated = has_outputs and not verifier and any(s.unrated is not tuple for s in suspects)
        if suspects and (can_rate or has_unrated) and terms.budget_s and not measured.has_errors:
            policy, surveys = Policy.of(case, terms.tolerance), {subject.kernel: subject.survey}
            verifier = verifier or Verifier(worker, measured.runnable, surveys, policy)
            experimenter = Experimenter(worker, builders, verifier, evidence, terms.keep_accuracy)
            left_s = max(deadline - time.monotonic(), terms.budget_s / 2)
            remedies = find_remedies(experimenter, suspects, left_s) if can_rate else remedies
            if has_unrated:
                add_unrated(experimenter, suspects, remedies)
    offload = question.answer(remedies.combined)
    findings = findings_of(evidence, suspects, remedies, summary)
    unconfirmed = [] if findings else leads(suspects, remedies, summary)
    if is_judged and not (findings or unconfirmed):
        summary = with_own_instructions(summary, evidence)
    findings += Observation(subject, measured, time_s, offload).findings()
    result = Explanation(
        kernel=subject.kernel,
        file=case.source.path,
        device=worker.device,
        target=target.name if target else None,
        launch=measured.launch,
        local_chosen_by=measured.local_chosen_by,
        inferred_args=subject.runnable.inferred_args,
        verdict=summary,
        time=timing,
        profile=profile.lines,
        loops=profile.loops,
        phases=profile.phases,
        profile_noise=profile.noise,
        coverage=measured.coverage,
        occupancy=evidence.occupancy,
        group_sizes=_group_sizes(evidence),
        resources=measured.resources,
        ceilings=ceilings,
        peaks=peaks(judged),
        findings=tuple(ranked(findings)),
        offload=offload,
        combined=combined_of(subject, remedies.combined) if remedies.combined else None,
        tried=tuple(remedies.trials),
        counts=measured.counts,
        instrumented_output=measured.instrumented_output,
        output_varies=measured.output_varies,
        notes=(*measurement_notes(evidence, bool(target)), *doubts(remedies), *unconfirmed),
        sources=sources_of(case),
        children=measured.children,
    )
    return result, remedies


def _group_sizes(evidence: Evidence) -> tuple[GroupSize, ...]:
    if evidence.occupancy.fraction is None:
        return ()
    resources = evidence.measured.resources
    return assess(evidence.target, resources, evidence.launch.local_size).group_sizes


def sources_of(case: Case) -> dict[str, str]:
    files = case.source.files.items()
    return {path: as_bytes(text).decode(errors="replace") for path, text in files if text}
