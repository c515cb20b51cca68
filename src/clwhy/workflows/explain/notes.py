"""The notes of an explanation: what is missing or in doubt, and what to do about it."""

from collections.abc import Iterator

from clwhy.cases.arguments import LocalArgument
from clwhy.records.explanation import Verdict
from clwhy.records.note import Note
from clwhy.rules.illegal_launch import enqueue_failures
from clwhy.rules.measured.evidence import Evidence, Suspect
from clwhy.workflows.explain.remedies import Remedies


def measurement_notes(evidence: Evidence, is_for_target: bool) -> Iterator[Note]:
    subject, measured, target = evidence.subject, evidence.measured, evidence.target
    yield from measured.caveats
    if measured.children and measured.children.failed and not measured.lost_children:
        yield Note("explain.failed-enqueues", finding=enqueue_failures(measured.children))
    # A bound may be generous. For a buffer that is harmless; here it costs occupancy.
    for position, argument in enumerate(subject.runnable.arguments):
        is_given = subject.case.args.keys() & {argument.name, str(position)}
        if isinstance(argument, LocalArgument) and not is_given:
            yield Note("explain.local-size-guessed", name=argument.name, nbytes=argument.nbytes)
    if is_for_target and target.rates.fp64 == 0 and measured.counts.fp64_flops:
        yield Note("explain.no-fp64", name=target.name)
    if measured.account and measured.account.group_fraction < 1:
        yield Note("explain.profile-sampled", fraction=measured.account.group_fraction)
    if evidence.model.ceilings.busy and not subject.runnable.queue:
        yield Note("explain.busy-ceilings")


def leads(suspects: list[Suspect], remedies: Remedies, verdict: Verdict) -> list[Note]:
    """Notes for a slow kernel without findings: what was seen, but not confirmed or refuted."""
    is_tiny = verdict.floor is not None and verdict.floor.set_by == "launch"
    if is_tiny or not verdict.is_far_from_floor:
        return []
    seen = [s for s in suspects if s.at and not (s.needs_proof or s.catch_all or s.modelled_gain)]
    return [
        Note("explain.lead", id=suspect.id, at=suspect.at, message=suspect.message)
        for suspect in seen
        if remedies.refuted.isdisjoint([suspect.id, suspect.rests_on])
    ]


def doubts(remedies: Remedies) -> list[Note]:
    """A note where faster changes could not be judged."""
    unproved = (trial.detail for trial in remedies.trials if trial.outcome == "unproved")
    return [Note("explain.unverified", detail=detail) for detail in dict.fromkeys(unproved)][:1]
