"""A run's findings in words: repeats as one, each with what it is worth."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from msgspec.structs import replace
from rich.text import Text

from clwhy.records.run import CostBasis, RunFinding, RunReport, Section, place
from clwhy.records.units import plural, seconds
from clwhy.report.console import printable, prose
from clwhy.report.findings import finding_lines, gain_words

_MOST_PLACES, _MOST_LOG_LINES = 6, 12
_INDENT = "   "
_COSTS = {"measured": "{}, measured", "bound": "at most {}", "estimate": "about {}"}


@dataclass(frozen=True)
class Group:
    """One fault, at each place where it was found. The costliest is first."""

    number: int
    findings: list[RunFinding]
    wall_s: float

    @property
    def first(self) -> RunFinding:
        return self.findings[0]

    @property
    def basis(self) -> CostBasis | None:
        bases = {one.cost_basis for one in self.findings}
        return bases.pop() if len(bases) == 1 else "bound" if "bound" in bases else "estimate"

    @property
    def cost_s(self) -> float:
        return sum(one.cost_s or 0 for one in self.findings)

    @property
    def name(self) -> str:
        first, count = self.first, len(self.findings)
        if first.kernel_share is not None:
            return f"{first.id} in {first.kernel}" + f", on {first.target}" * bool(first.target)
        where = plural(count, "place") if count > 1 else place(first.stack)
        return f"{first.id} at {where}" if where else first.id


def groups(report: RunReport, section: Section) -> list[Group]:
    runs = groupby(enumerate(report.findings), lambda pair: pair[1].group or -pair[0])
    found = (
        Group(number, [finding for _, finding in run], report.wall_s)
        for number, (_, run) in enumerate(runs, 1)
    )
    return [group for group in found if group.first.section == section]


def by_id(listed: Sequence[Group]) -> list[Group]:
    """For a list without advice, where the host's faults of one id need no telling apart."""
    merged: dict[object, Group] = {}
    for group in listed:
        key = group.first.id if group.first.kernel_share is None else group.number
        earlier = merged[key].findings if key in merged else []
        merged[key] = Group(group.number, [*earlier, *group.findings], group.wall_s)
    return list(merged.values())


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.{int(share < 0.0995)}%}"


def worth(group: Group) -> str:
    """In this run."""
    first, cost_s = group.first, group.cost_s
    if first.id == "leak" or not (cost_s and group.basis):
        return ""
    if first.id == "unfinished-timing":
        return f"{seconds(cost_s)} not counted"
    if first.id == "cpu-clock":
        return f"its times are {seconds(cost_s)} off"
    cost = _COSTS[group.basis].format(seconds(cost_s))
    if first.kernel_gain and first.kernel_gain.basis == "model":
        cost += " by the model"
    if not first.gain or cost_s >= group.wall_s:
        return cost
    cost += f", {percent(cost_s / group.wall_s)} of the run"
    if first.loop_share is None or first.section != "main":
        return cost
    of_loop = min(sum(one.loop_share or 0 for one in group.findings), 1)
    return f"{cost}, {f'{percent(of_loop)} of' if of_loop else 'outside'} the main loop"


def brief(group: Group) -> str:
    first = group.first
    if first.severity == "error":
        return "error"
    if first.kernel_share is None:
        return worth(group)
    gain = gain_words(first.kernel_gain, first.output)
    if not first.admitted:
        gain += ", trading accuracy"
    return "; ".join(filter(None, [gain, worth(group)]))


def kernel_worth(group: Group) -> str:
    one = group.first
    if one.target:
        return f"In {one.kernel}, on {one.target}. It saves none of the time measured here."
    of_loop = f" and {one.kernel_loop_share:.0%} of the main loop" if one.kernel_loop_share else ""
    share = f"{one.kernel} is {one.kernel_share:.1%} of the run{of_loop}."
    if not (one.kernel_gain and (saving := worth(group))):
        return share
    verb = "The fix saves" if one.kernel_gain.basis == "fix" else "With no fix yet, it could save"
    count, credited = one.count or 0, one.credited_launches
    if credited is None or credited >= count:
        return f"{share} {verb} {saving}{', if all its launches gain alike' * (count > 1)}."
    return (
        f"{share} {verb} {saving}, in the {credited:,} of its {count:,} launches with the captured "
        "one's size and time. What the others gain is unknown."
    )


def other_places(group: Group) -> list[str]:
    rows = []
    for one in group.findings[1:]:
        path = " from ".join(place([frame]) for frame in one.stack[:2]) or one.kernel or "unknown"
        count = plural(one.count, "time") if one.count else ""
        cost = seconds(one.cost_s) if one.cost_s and one.gain else ""
        rows.append(" · ".join(filter(None, [path, count, cost])))
    return rows


def group_lines(group: Group) -> Iterator[Text]:
    first = group.first
    if first.kernel_share is None:
        yield from _host_lines(group)
    else:
        heading, *rest = finding_lines(group.number, replace(first, gain=first.kernel_gain))
        yield from (heading, prose(kernel_worth(group), _INDENT, style="bold"), *rest)


def _host_lines(group: Group) -> Iterator[Text]:
    finding, others = group.first, other_places(group)
    where = place(finding.stack) + f" and {len(others):,} more" * bool(others)
    heading = " · ".join(filter(None, [finding.id, where.strip(), brief(group)]))
    style = "bold red" if finding.severity == "error" else "bold"
    yield prose(heading, _INDENT, f"{group.number}. ", style)
    if finding.source:
        source = finding.source if len(finding.source) <= 75 else f"{finding.source[:72]}..."
        yield Text(printable(f"{_INDENT}| {source}"), "dim")
    if callers := [place([frame]) for frame in finding.stack[1:]]:
        yield prose(f"from {', from '.join(callers)}", _INDENT, style="dim")
    yield from (prose(text, _INDENT) for text in (finding.message, finding.advice) if text)
    log = (finding.build_log or "").splitlines()
    yield from (Text(printable(f"{_INDENT}> {line}"), "dim") for line in log[:_MOST_LOG_LINES])
    if len(log) > _MOST_LOG_LINES:
        yield Text(f"{_INDENT}> ... the rest is in report.json", "dim")
    for row in others[:_MOST_PLACES]:
        yield prose(f"also {row}", _INDENT + "  ", _INDENT, "dim")
    if more := len(others[_MOST_PLACES:]):
        yield Text(f"{_INDENT}... and {more:,} more in report.json", "dim")
