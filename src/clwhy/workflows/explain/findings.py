"""Words suspects and their remedies as findings."""

from typing import Any

from msgspec.structs import replace

from clwhy.measure.faults import finding_at
from clwhy.measure.subject import Subject
from clwhy.records.explanation import Verdict
from clwhy.records.finding import Combined, Finding, Gain
from clwhy.rules.evidence import Evidence, Suspect
from clwhy.rules.suspects import stands_alone
from clwhy.workflows.explain.dispatching import fix_fields, fixed_case
from clwhy.workflows.explain.remedies import Fix, Remedies

_FAR_FROM_FLOOR = 5


def findings_of(
    evidence: Evidence, suspects: list[Suspect], remedies: Remedies, verdict: Verdict
) -> list[Finding]:
    """A cause with an exact fix has a second finding for an approximate one that is faster."""
    findings, rougher = [], []
    needed = {step.cause for step in remedies.combined.steps} if remedies.combined else set()
    for suspect in suspects:
        if suspect.catch_all and needed and suspect.id not in needed:
            continue  # a better fix made it needless, so its gain was likely that cause's
        finding = finding_at(evidence.subject, suspect.at, suspect.id, suspect.message)
        if fix := remedies.fixes.get(suspect.id):
            findings.append(_with_fix(finding, evidence.subject, fix))
            if other := remedies.rougher.get(suspect.id):
                rougher.append(_with_fix(finding, evidence.subject, other))
        elif bound := remedies.bounds.get(suspect.id):
            findings.append(replace(finding, advice=suspect.advice, gain=bound))
        elif suspect.id not in remedies.refuted and stands_alone(suspect, evidence):
            findings.append(
                replace(finding, advice=suspect.advice, gain=_modelled(suspect, verdict))
            )
    return findings + rougher


def ranked(findings: list[Finding]) -> list[Finding]:
    """The largest gain first. Last come the approximate fixes of causes that have an exact one."""
    cured = {finding.id for finding in findings if finding.admitted}

    def rank(finding: Finding) -> tuple[bool, float]:
        is_rougher = not finding.admitted and finding.id in cured
        return is_rougher, -finding.gain.factor if finding.gain else 0

    return sorted(findings, key=rank)


def leads(suspects: list[Suspect], remedies: Remedies, verdict: Verdict) -> list[str]:
    """Notes for a slow kernel without findings: what was seen, and neither proved nor refuted."""
    is_tiny = verdict.floor is not None and verdict.floor.set_by == "launch"
    if is_tiny or (verdict.times_floor or 0) < _FAR_FROM_FLOOR:
        return []
    seen = [s for s in suspects if s.at and not (s.needs_proof or s.catch_all or s.modelled_gain)]
    return [
        f"Not shown to cost time, but worth a look ({suspect.id}, {suspect.at}): {suspect.message}"
        for suspect in seen
        if suspect.id not in remedies.refuted
    ]


def combined_of(subject: Subject, fix: Fix) -> Combined:
    return Combined(steps=fix.changes, **_fields(subject, fix))


def doubts(remedies: Remedies) -> list[str]:
    """A note where faster changes could not be judged."""
    unproved = (trial.detail for trial in remedies.trials if trial.outcome == "unproved")
    return [f"No fix could be verified: {detail}" for detail in dict.fromkeys(unproved)][:1]


def _modelled(suspect: Suspect, verdict: Verdict) -> Gain | None:
    factor = suspect.modelled_gain
    # Doubles set the very floor that removing them lowers.
    if factor and verdict.times_floor and verdict.floor and verdict.floor.set_by != "fp64":
        factor = min(factor, verdict.times_floor)
    return Gain(factor, "model") if factor else None


def _with_fix(finding: Finding, subject: Subject, fix: Fix) -> Finding:
    return replace(finding, advice=" Then: ".join(fix.changes), **_fields(subject, fix))


def _fields(subject: Subject, fix: Fix) -> dict[str, Any]:
    after = fixed_case(subject, fix.package)
    return fix_fields(subject.case, after, [(subject, fix.package)], fix.gain, fix.verified)
