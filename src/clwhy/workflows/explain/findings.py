"""Words suspects and their remedies as findings."""

from typing import Any

from msgspec.structs import replace

from clwhy.measure.subject import Subject
from clwhy.records.explanation import Verdict
from clwhy.records.finding import Combined, Finding, Gain
from clwhy.rules import instruction_bound
from clwhy.rules.measured.evidence import Evidence, Suspect
from clwhy.rules.measured.observation import finding_at
from clwhy.rules.measured.suspects import MODEL_ERROR, stands_alone
from clwhy.workflows.explain.dispatching import fix_fields, fixed_case
from clwhy.workflows.explain.remedies import Fix, Remedies, UnratedFix
from clwhy.workflows.explain.verdict import above_floor

_FAR_MORE = 2  # times a verified fix's gain, for a modelled one without a fix to come before it


def findings_of(
    evidence: Evidence, suspects: list[Suspect], remedies: Remedies, verdict: Verdict
) -> list[Finding]:
    """A cause with an exact fix has a second finding for an approximate one that is faster."""
    findings, rougher = list[Finding](), list[Finding]()
    needed = {step.cause for step in remedies.combined.steps} if remedies.combined else set()
    for suspect in suspects:
        is_needless = suspect.is_last_resort and (findings or not verdict.is_far_from_floor)
        is_refuted = suspect.rests_on in remedies.refuted and suspect.id not in remedies.fixes
        if is_needless or is_refuted:
            continue
        if suspect.catch_all and needed and suspect.id not in needed:
            continue  # a better fix made it needless, so its gain was likely that cause's
        finding = finding_at(evidence.subject, suspect.at, id=suspect.id, message=suspect.message)
        if fix := remedies.fixes.get(suspect.id):
            findings.append(_with_fix(finding, evidence.subject, fix))
            if other := remedies.rougher.get(suspect.id):
                rougher.append(_with_fix(finding, evidence.subject, other))
        elif unrated := remedies.unrated.get(suspect.id):
            fields = _fields(evidence.subject, unrated, None)
            findings.append(replace(finding, advice=unrated.change, **fields))
        elif bound := remedies.bounds.get(suspect.id):
            findings.append(replace(finding, advice=suspect.advice, gain=bound))
        elif suspect.id not in remedies.refuted and stands_alone(suspect, evidence):
            findings.append(
                replace(finding, advice=suspect.advice, gain=_modelled(suspect, verdict))
            )
    return findings + rougher


def ranked(findings: list[Finding]) -> list[Finding]:
    """Errors, then the largest gain. Last come approximate fixes of causes with an exact one."""
    cured = {finding.id for finding in findings if finding.admitted}
    proven = max((_expected(f.gain) for f in findings if f.output and f.admitted), default=0)

    def rank(finding: Finding) -> tuple[bool, bool, bool, float, bool]:
        is_rougher = not finding.admitted and finding.id in cured
        is_general = finding.id == instruction_bound.RULE.id
        gain, expected = finding.gain, _expected(finding.gain)
        is_guess = bool(gain and gain.basis == "model" and not finding.output)
        if is_guess and expected - 1 <= _FAR_MORE * (proven - 1):
            expected = min(expected, proven)
        return finding.severity != "error", is_rougher, is_general, -expected, is_guess

    return sorted(findings, key=rank)


def combined_of(subject: Subject, fix: Fix) -> Combined:
    return Combined(steps=fix.changes, **_fields(subject, fix, fix.gain))


def _expected(gain: Gain | None) -> float:
    """A fix seldom reaches a bound, so that counts as halfway there."""
    if gain is None:
        return 0
    if gain.by_cutting:  # any hot code has such a bound, so its size says little
        return 2 / (1 + 1 / gain.factor)
    if gain.basis == "model":
        return gain.factor / MODEL_ERROR
    return gain.factor ** (0.5 if gain.basis == "probe" else 1)


def _modelled(suspect: Suspect, verdict: Verdict) -> Gain | None:
    factor = suspect.modelled_gain
    return above_floor(Gain(factor, "model"), suspect, verdict) if factor else None


def _with_fix(finding: Finding, subject: Subject, fix: Fix) -> Finding:
    return replace(finding, advice=" Then: ".join(fix.changes), **_fields(subject, fix, fix.gain))


def _fields(subject: Subject, fix: Fix | UnratedFix, gain: Gain | None) -> dict[str, Any]:
    after = fixed_case(subject, fix.package)
    return fix_fields(subject.case, after, [(subject, fix.package)], gain, fix.verified)
