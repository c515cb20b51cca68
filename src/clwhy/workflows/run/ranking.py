"""Puts a run's findings in the order in which to act on them, with repeats side by side."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from clwhy.records.run import LEAST_SHARE, RunFinding, RunReport, Section
from clwhy.rules.registry import rules

_LEAST_OF_THE_LOOP = 0.05  # a short trial run hides what a long one would pay
_SECTIONS: tuple[Section, ...] = ("main", "once", "minor")
_KERNEL_EVIDENCE = ("fix", "probe", "model")


def with_ranked(report: RunReport, findings: Iterable[RunFinding]) -> RunReport:
    alike = defaultdict(list)
    for number, finding in enumerate(findings):
        stands_alone = finding.severity == "error" or finding.kernel_share is not None
        remedy = re.sub(r"[\d,]+", "", finding.advice or "")
        alike[number if stands_alone else (finding.id, finding.one_time, remedy)].append(finding)
    groups = [sorted(group, key=lambda one: -(one.cost_s or 0)) for group in alike.values()]
    placed = sorted(
        ((_section(group, report), group) for group in groups),
        key=lambda pair: (_SECTIONS.index(pair[0]), *_rank(pair[1], report)),
    )
    ranked = tuple(
        replace(finding, section=section, group=number)
        for number, (section, group) in enumerate(placed, 1)
        for finding in group
    )
    return replace(report, findings=ranked)


def saves_time(finding: RunFinding) -> bool:
    return all(rule.saves_time for rule in rules("trace") if rule.id == finding.id)


def _section(group: Sequence[RunFinding], report: RunReport) -> Section:
    first = group[0]
    may_be_slight = saves_time(first) or first.id == "cpu-clock"  # it is right on some drivers
    if first.severity == "error" or not may_be_slight or first.target:
        return "main"
    of_run, of_loop = _at_stake(group, report)
    if of_run < LEAST_SHARE and (first.one_time or of_loop < _LEAST_OF_THE_LOOP):
        return "minor"
    return "once" if first.one_time else "main"


def _at_stake(group: Sequence[RunFinding], report: RunReport) -> tuple[float, float]:
    """Of the run and of its loop. A kernel's finding is folded only if all launches are too few."""
    first = group[0]
    if first.kernel_share is None:
        cost_s = sum(one.cost_s or 0 for one in group)
        return cost_s / report.wall_s, sum(one.loop_share or 0 for one in group)
    part = 1 - 1 / first.kernel_gain.factor if first.kernel_gain else 1
    return part * first.kernel_share, part * (first.kernel_loop_share or 0)


def _rank(group: Sequence[RunFinding], report: RunReport) -> tuple[int, float]:
    """What the trace shows or a fix saved comes first, then a kernel's bound, then a model."""
    first = group[0]
    if first.severity == "error":
        return -1, 0
    cost_s = sum(one.cost_s or 0 for one in group)
    if first.kernel_share is None:
        return 0 if saves_time(first) else len(_KERNEL_EVIDENCE) + 1, -cost_s
    gain = first.kernel_gain
    evidence = _KERNEL_EVIDENCE.index(gain.basis) if gain else len(_KERNEL_EVIDENCE)
    return evidence, -(_at_stake(group, report)[0] if evidence else cost_s)
