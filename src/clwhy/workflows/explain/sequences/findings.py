"""The findings of single launches, restated for the whole sequence."""

from collections.abc import Sequence

from msgspec.structs import replace

from clwhy.records.explanation import LaunchShare
from clwhy.records.finding import Finding, Gain
from clwhy.records.note import Note
from clwhy.rules import unfused_kernels
from clwhy.rules.measured.observation import finding_at
from clwhy.workflows.explain.findings import ranked
from clwhy.workflows.explain.sequences.fixes import VerifiedSequence, WholeFixes, fusion_words
from clwhy.workflows.host_change import launch_numbers

_WORTH_SAYING = 1.03  # for the whole, where it was not measured
_LEAST_SHARE = 0.05  # of a launch whose finding has no gain to go by

_Sighting = tuple[LaunchShare, Finding]


def sequence_findings(launches: Sequence[LaunchShare], fixes: WholeFixes) -> tuple[Finding, ...]:
    """One cause in one kernel is one finding, and one more if an approximate fix is faster."""
    errors: list[Finding] = []
    causes: dict[tuple[str, str, bool], list[_Sighting]] = {}
    for launch in launches:
        for finding in launch.explanation.findings if launch.explanation else ():
            if finding.severity == "error":
                errors.append(_placed(finding, launch, []))
                continue
            seen = causes.get((launch.kernel, finding.id, False))
            is_rougher = bool(seen and seen[-1][0] is launch)
            causes.setdefault((launch.kernel, finding.id, is_rougher), []).append((launch, finding))
    shares = _shares(launches)
    advice = [
        _measured(seen, fixes, is_rougher) or _estimated(seen, shares)
        for (_, _, is_rougher), seen in causes.items()
    ]
    advice += [_fused(proof, fixes) for proof in fixes.fused]
    return (*errors, *ranked([*filter(None, advice)]))


def _fused(proof: VerifiedSequence, fixes: WholeFixes) -> Finding:
    (fusion,) = proof.fusions
    subject = fixes.series.declared[fusion.starts[0]]
    calls = fixes.series.runnable.launches[fusion.starts[0] :][: len(fusion.kernels)]
    message = unfused_kernels.evidence(calls, fusion.starts[0] + 1)
    advice = fusion_words(fusion)
    if fixes.series.case.outputs is None and unfused_kernels.handed_on(calls):
        advice += f" {unfused_kernels.NAME_THE_OUTPUTS}"
    found = finding_at(subject, subject.location, id=unfused_kernels.RULE.id, message=message)
    return replace(found, kernel=subject.kernel, advice=advice, **fixes.fields(proof))


def _measured(seen: list[_Sighting], fixes: WholeFixes, is_rougher: bool) -> Finding | None:
    proofs = ((one, found, fixes.of(one.number - 1, found.id, is_rougher)) for one, found in seen)
    proven = [(one, found, proof) for one, found, proof in proofs if proof]
    if not proven:
        return None
    launch, finding, proof = max(proven, key=lambda found: found[2].gain.factor)
    assert finding.gain
    apart = [one.number for one, _, other in proven if other.case != proof.case]
    said, number, factor = finding.message, launch.number, finding.gain.factor
    if proof.gain.basis == "fix":
        message = Note("explain.gain-alone", message=said, number=number, factor=factor)
    else:
        message = Note("explain.modelled-alone", message=said, number=number, factor=factor)
    if apart:
        message = message.then(Note("explain.other-change", launches=launch_numbers(apart)))
    whole = replace(finding, message=message, **fixes.fields(proof))
    return _placed(whole, launch, [one for one, _, _ in proven if one.number not in apart])


def _estimated(seen: list[_Sighting], shares: dict[int, float]) -> Finding | None:
    """An ablation spoils the data of later launches, so the whole is never timed with one."""
    unproven = [pair for pair in seen if not pair[1].transforms]
    ablated = [pair for pair in unproven if pair[1].gain and pair[1].gain.basis == "probe"]
    if not (kept := ablated or unproven):
        return None
    launch, finding = max(kept, key=lambda pair: shares.get(pair[0].number, 0))
    launches = [one for one, _ in kept]
    if not (finding.gain and shares):
        matters = not shares or sum(shares[one.number] for one in launches) >= _LEAST_SHARE
        return _placed(replace(finding, gain=None), launch, launches) if matters else None
    saved = sum(shares[one.number] * (1 - 1 / f.gain.factor) for one, f in kept if f.gain)
    gain = Gain(1 / (1 - saved), finding.gain.basis, by_cutting=finding.gain.by_cutting)
    is_worth_saying = gain.factor >= _WORTH_SAYING
    return _placed(replace(finding, gain=gain), launch, launches) if is_worth_saying else None


def _shares(launches: Sequence[LaunchShare]) -> dict[int, float]:
    """Of the time on the device that is judged. Empty if a target's model lacks a launch."""
    if not any(one.explanation and one.explanation.target for one in launches):
        return {one.number: one.share for one in launches if one.share is not None}
    modelled = {one.number: one.modelled_s or 0 for one in launches if one.repeat}
    total_s = sum(modelled.values())
    return {n: time_s / total_s for n, time_s in modelled.items()} if all(modelled.values()) else {}


def _placed(finding: Finding, first: LaunchShare, launches: list[LaunchShare]) -> Finding:
    """The evidence is that of `first`."""
    others = [one.number for one in launches if one is not first]
    message = Note(
        "explain.in-launch", number=first.number, kernel=first.kernel, message=finding.message
    )
    if others:
        message = message.then(Note("explain.likewise", launches=launch_numbers(others)))
    return replace(finding, kernel=first.kernel, message=message)
