"""Occupancy and launch rules, for the terminal."""

import math
from collections.abc import Iterator

from clwhy.records.launch import shape
from clwhy.records.occupancy import GroupSize, Occupancy, OccupancyReport, TargetOccupancy
from clwhy.records.units import plural
from clwhy.report.console import printable, wrapped


def occupancy_text(report: OccupancyReport) -> str:
    blocks = ["\n".join(_target(answer)) for answer in report.targets]
    return printable("\n\n".join(blocks))


def _target(answer: TargetOccupancy) -> Iterator[str]:
    yield wrapped(" · ".join(filter(None, [answer.target, answer.architecture])))
    uses = [f"Groups of {shape(answer.local_size)}"]
    uses += [plural(answer.registers, "register")] if answer.registers else []
    yield wrapped(
        f"{', '.join(uses)}, {plural(answer.local_memory_bytes, 'byte')} of local memory."
    )
    yield wrapped(_headline(answer))
    yield from _legality(answer)
    if answer.occupancy.fraction is not None:
        yield ""
        yield f"  {'group':>7}  {'waves/SIMD':>10}  {'occupancy':>9}  limited by"
        yield from (_row(row, math.prod(answer.local_size)) for row in answer.group_sizes)
    if answer.notes:
        yield ""
        yield from map(wrapped, answer.notes)


def _headline(answer: TargetOccupancy) -> str:
    found = answer.occupancy
    if found.fraction is None:
        return "No occupancy model for this hardware."
    if not found.groups_per_unit:
        return f"No group can start: the limit is {limiter(found)}."
    limit = "" if found.limited_by == "wave-slots" else f", limited by {limiter(found)}"
    return (
        f"{'At most ' if found.upper_bound else ''}{found.waves_per_simd:.4g} of "
        f"{answer.max_waves_per_simd} waves per SIMD ({found.fraction:.1%}){limit}: "
        f"{plural(found.groups_per_unit, 'group')} on each {answer.unit_name}."
    )


def _legality(answer: TargetOccupancy) -> Iterator[str]:
    if not answer.broken_rules:
        unknown = "It breaks no known rule, but not all the limits and needs are known."
        yield "The launch is legal." if answer.legal else unknown
    for rule in answer.broken_rules:
        yield wrapped(rule.rule, "  ", "MAY FAIL: " if rule.needs_trial else "ILLEGAL: ")
        yield wrapped(rule.remedy, "  ", "  Remedy: ")
    if answer.trial:
        yield wrapped(answer.trial, "  ", "Trial launch: ")


def _row(row: GroupSize, asked: int) -> str:
    found, mark = row.occupancy, ">" if row.work_items == asked else " "
    raised = row.broken == "device-group-size" and found.groups_per_unit
    remark = "needs GPU_MAX_WORKGROUP_SIZE" if raised else "illegal" if row.broken else ""
    return (
        f"{mark} {row.work_items:>7,}  {found.waves_per_simd:>10.4g}  {found.fraction:>9.1%}  "
        f"{limiter(found)}{'; ' if remark else ''}{remark}"
    )


def limiter(found: Occupancy) -> str:
    return (found.limited_by or "wave-slots").replace("-", " ")
