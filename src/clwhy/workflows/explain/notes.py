"""The notes of an explanation: what is missing or in doubt, and what to do about it."""

from collections.abc import Iterator

from clwhy.cases.arguments import LocalArgument
from clwhy.measure.launch import Caveat, CaveatKind
from clwhy.records.case import Case
from clwhy.records.explanation import Verdict
from clwhy.records.units import plural
from clwhy.rules.illegal_launch import enqueue_failures
from clwhy.rules.measured.evidence import Evidence, Suspect
from clwhy.workflows.explain.remedies import Remedies

_FAR_FROM_FLOOR = 5
_IF_SCRATCH = 'If that is scratch, such as a work list, name the results: outputs = ["NAME"].'
_CAVEATS: dict[CaveatKind, str] = {
    "nested": (
        "The kernel launches kernels. It is timed until its last child completes, and the child "
        "launches are counted. Nothing else is: FLOPs, traffic, bounds and skipped work-items are "
        "unknown, and no change is tried."
    ),
    "binary": (
        "The program is a binary, so it is only timed and tried with other launches. Those are "
        "checked on this data alone: make sure that it is meant to work with any group. If it "
        "came from a program's cache of binaries, turn that off and run again."
    ),
    "unreadable": (
        "clang cannot read the source ({}). The counts, the bounds check, the floor and all "
        "findings that rest on them are missing."
    ),
    "counting-failed": (
        "The instrumented copy failed, so the counts and the bounds check are missing: {}"
    ),
    "return-before-barrier": (
        "Some work-items may return at {} while others go on to a barrier. That is undefined, and "
        "CPU runtimes often run the leavers anyway, past their guard. Guard the accesses instead, "
        "and let all reach the barrier."
    ),
    "unsafe": "The kernel was not timed: it is not safe to run unchecked.",
    "padded": "It was timed with spare zeros around {}.",
    "output-varies": (
        "The output differs from one run to the next, in {}, through a race or the order of "
        "atomics, so no fix can be checked against it."
    ),
    "children-uncounted": "Whether every enqueue_kernel succeeded is unknown: {}",
    "coverage-unknown": "Whether every work-item ran is unknown: {}",
    "sampled": (
        "Counting every work-item took longer than --timeout. The totals are scaled up from the "
        "sampled groups, and only those had their bounds checked."
    ),
    "uncounted-traffic": "Memory traffic at {} is neither counted nor checked.",
    "instrumented-differs": (
        "The instrumented copy wrote other values to {} than the kernel. A race, a read of "
        "uninitialised memory or a fault of the driver's compiler does that. The counts are the "
        "copy's."
    ),
}


def caveat_note(caveat: Caveat, case: Case) -> str:
    note = _CAVEATS[caveat.kind].format(", ".join(map(str, caveat.about)))
    return f"{note} {_IF_SCRATCH}" if caveat.kind == "output-varies" and not case.outputs else note


def measurement_notes(evidence: Evidence, is_for_target: bool) -> Iterator[str]:
    subject, measured, target = evidence.subject, evidence.measured, evidence.target
    for caveat in measured.caveats:
        if caveat.kind == "children-failed" and measured.children:
            yield enqueue_failures(measured.children)
        else:
            yield caveat_note(caveat, subject.case)
    # A bound may be generous. For a buffer that is harmless; here it costs occupancy.
    for position, argument in enumerate(subject.runnable.arguments):
        is_given = subject.case.args.keys() & {argument.name, str(position)}
        if isinstance(argument, LocalArgument) and not is_given:
            yield (
                f"{argument.name} was given {plural(argument.nbytes, 'byte')} of local memory, a "
                "bound on its indexes. Occupancy depends on it: give the real size, as local:N."
            )
    if is_for_target and target.rates.fp64 == 0 and measured.counts.fp64_flops:
        yield (
            f"{target.name} has no double precision. Its compiler may read literals as floats; "
            "other doubles need a driver that emulates them."
        )
    if evidence.model.ceilings.busy and not subject.runnable.queue:
        yield (
            "The ceilings were measured on a busy machine, so the floor may be too high. "
            "`clwhy peak` measures them again."
        )


def leads(suspects: list[Suspect], remedies: Remedies, verdict: Verdict) -> list[str]:
    """Notes for a slow kernel without findings: what was seen, but not confirmed or refuted."""
    is_tiny = verdict.floor is not None and verdict.floor.set_by == "launch"
    if is_tiny or (verdict.times_floor or 0) < _FAR_FROM_FLOOR:
        return []
    seen = [s for s in suspects if s.at and not (s.needs_proof or s.catch_all or s.modelled_gain)]
    return [
        f"Not shown to cost time, but worth a look ({suspect.id}, {suspect.at}): {suspect.message}"
        for suspect in seen
        if suspect.id not in remedies.refuted
    ]


def doubts(remedies: Remedies) -> list[str]:
    """A note where faster changes could not be judged."""
    unproved = (trial.detail for trial in remedies.trials if trial.outcome == "unproved")
    return [f"No fix could be verified: {detail}" for detail in dict.fromkeys(unproved)][:1]
