"""Findings that are errors: the launch is illegal, skips work-items, or leaves its buffers."""

from collections.abc import Sequence

from msgspec.structs import replace

from clwhy.frontend.device_enqueue import enqueue_location
from clwhy.frontend.files import line_text
from clwhy.measure.child_launches import failures
from clwhy.measure.subject import Subject
from clwhy.records.counts import Overrun
from clwhy.records.coverage import Coverage
from clwhy.records.finding import Finding
from clwhy.records.nested import Children
from clwhy.records.occupancy import BrokenRule
from clwhy.records.source import Location
from clwhy.records.units import plural

_MOST_OVERRUNS = 8


def finding_at(subject: Subject, at: Location | None, id: str, message: str) -> Finding:
    at = at or subject.location
    if at is None:
        return Finding(id=id, file=subject.case.source.path, message=message)
    text = line_text(subject.case.source, at)
    return Finding(id=id, file=at.file, line=at.line, source=text, message=message)


def illegal_launch(subject: Subject, rules: Sequence[BrokenRule], refusal: str = "") -> Finding:
    message = " ".join([*filter(None, [refusal]), *(rule.rule for rule in rules)])
    advice = " ".join(rule.remedy for rule in rules) or None
    return _error(subject, None, "illegal-launch", message, advice)


def skipped_work_items(subject: Subject, coverage: Coverage, remedies: Sequence[str]) -> Finding:
    sentences = []
    if coverage.missing:
        pattern = f": {coverage.pattern}" if coverage.pattern else ""
        ids = ", ".join(map(_id, coverage.first_missing))
        more = ", ..." if coverage.missing > len(coverage.first_missing) else "."
        sentences += [
            f"The launch succeeded, yet {coverage.missing:,} of {coverage.expected:,} work-items "
            f"never ran{pattern}.",
            f"Missing global ids: {ids}{more}",
        ]
    if coverage.repeated:
        sentences.append(f"{plural(coverage.repeated, 'run')} repeated an id.")
    if coverage.stray:
        sentences.append(f"{plural(coverage.stray, 'work-item')} had an id outside the launch.")
    advice = " ".join(remedies) or (
        "This is a fault of the driver. Try a smaller group; `clwhy devices --test` writes a "
        "report for the vendor."
    )
    return _error(subject, None, "skipped-work-items", " ".join(sentences), advice)


def failed_children(subject: Subject, children: Children) -> Finding:
    advice = (
        "A full queue does that, as does a child's illegal range or too deep a recursion. Check "
        "the result, launch fewer and larger children, or keep a work list in global memory."
    )
    at = enqueue_location(subject.program, subject.kernel)
    return _error(subject, at, "illegal-launch", failures(children), advice)


def out_of_bounds(subject: Subject, overruns: Sequence[Overrun]) -> list[Finding]:
    return [_overrun(subject, overrun) for overrun in overruns[:_MOST_OVERRUNS]]


def _overrun(subject: Subject, overrun: Overrun) -> Finding:
    element, name = overrun.element_bytes, overrun.buffer
    reach = [
        f"up to {plural(-(-distance // element), 'element')} {where}"
        for distance, where in (
            (overrun.bytes_before, "before its start"),
            (overrun.bytes_past, "past its end"),
        )
        if distance
    ]
    message = (
        f"{overrun.text} {'writes' if overrun.writes else 'reads'} outside {name} "
        f"({overrun.space}, {plural(overrun.size_bytes // element, 'element')}) "
        f"{plural(overrun.count, 'time')}, {' and '.join(reach)}. Work-item "
        f"{_id(overrun.example_id)} reaches element {overrun.example_offset_bytes // element:,}."
    )
    advice = f"Guard or correct the index, or give {name} more elements."
    return _error(subject, overrun.at, "out-of-bounds", message, advice)


def _error(
    subject: Subject, at: Location | None, id: str, message: str, advice: str | None
) -> Finding:
    return replace(finding_at(subject, at, id, message), severity="error", advice=advice)


def _id(item: tuple[int, ...]) -> str:
    return str(item[0]) if len(item) == 1 else str(item)
