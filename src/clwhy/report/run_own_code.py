"""Where a program's own code spends its time, for the terminal and the page."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from clwhy.records.run import CallSite, Frame, FunctionTime, RunReport, Stretch, place
from clwhy.records.units import seconds
from clwhy.report.console import prose
from clwhy.report.run_tables import Table

HEADING = "Its own code, by the calls around it"
_WORTH_A_TABLE, _WORTH_A_ROW, _WORTH_NAMING = 0.05, 0.02, 0.1
_MOST_ROWS, _MOST_NAMED = 6, 3


def lines(report: RunReport) -> Iterator[Text]:
    rows = _rows(report)
    if rows:
        yield Text(HEADING, "bold")
    for time_s, loop_s, words in rows:
        shares = "".join(f"{share:>6}" for share in _shares(report, time_s, loop_s))
        head = f"  {seconds(time_s):>9}{shares}  "
        yield prose(words, " " * len(head), head)
    if rows:
        yield prose(legend(report), "  ", style="dim")


def table(report: RunReport) -> Table:
    rows = [
        [words, seconds(time_s), *_shares(report, time_s, loop_s)]
        for time_s, loop_s, words in _rows(report)
    ]
    return [["", "time", "of run", *["of loop"] * bool(report.main_loop)], *rows]


def legend(report: RunReport) -> str:
    text = "Shares are of the run" + ", then of the main loop" * bool(report.main_loop) + "."
    if any(one.functions for one in report.own_code):
        text += " Those of functions are of their row, from samples."
    return text


def where(stretch: Stretch) -> str:
    after, before = stretch.after, stretch.before
    if after and before:
        first, second = _in_one_function(after.stack, before.stack)
        return f"between {_call(after, first)} and {_call(before, second)}"
    if after:
        return f"after the last call, {_call(after, after.stack)}"
    return f"before the first call, {_call(before, before.stack)}" if before else "elsewhere"


def _rows(report: RunReport) -> list[tuple[float, float, str]]:
    """They add up to the host's row for its own code."""
    loop = report.main_loop

    def share(time_s: float, loop_s: float | None) -> float:
        return max(time_s / report.wall_s, (loop_s or 0) / loop.time_s if loop else 0)

    if not report.own_code or (
        share(report.host.own_code_s, loop.host.own_code_s if loop else 0) < _WORTH_A_TABLE
    ):
        return []
    ranked = sorted(report.own_code, key=lambda one: -share(one.time_s, one.loop_s))
    large = [o for o in ranked if o.kind != "rest" and share(o.time_s, o.loop_s) >= _WORTH_A_ROW]
    shown = [one for one in report.own_code if one in large[:_MOST_ROWS]]
    rows = [(one.time_s, one.loop_s or 0, _words(one)) for one in shown]
    if rest := [one for one in report.own_code if one not in shown]:
        total_s, loop_s = sum(one.time_s for one in rest), sum(one.loop_s or 0 for one in rest)
        rows.append((total_s, loop_s, "all the shorter stretches"))
    return rows


def _shares(report: RunReport, time_s: float, loop_s: float) -> list[str]:
    of_loop = [loop_s / report.main_loop.time_s] if report.main_loop else []
    return [f"{share:.0%}" for share in (time_s / report.wall_s, *of_loop)]


def _words(stretch: Stretch) -> str:
    text = where(stretch) + f", {stretch.count:,} times" * (stretch.count > 1)
    if stretch.kind == "start":
        text += ", with start-up and loading the drivers"
    parts = [*stretch.functions[:-1][:_MOST_NAMED], *stretch.functions[-1:]]
    running_s = sum(one.time_s for one in stretch.functions[:-1])
    least_s = max(_WORTH_NAMING * running_s, _WORTH_A_ROW * stretch.time_s)
    named = [
        f"{_function(one)} {one.time_s / stretch.time_s:.0%}"
        for one in parts
        if one.time_s >= least_s
    ]
    return f"{text}: {', '.join(named)}" if named else text


def _function(one: FunctionTime) -> str:
    name = re.sub(r"<.*>", "<>", one.function or "")
    return name or Path(one.module or "").name or "in the system or waiting"


def _in_one_function(
    first: Sequence[Frame], second: Sequence[Frame]
) -> tuple[Sequence[Frame], Sequence[Frame]]:
    """Programs call through helpers. The code lies where the two paths part."""
    for at, one in reversed(list(enumerate(first))):
        for to, other in reversed(list(enumerate(second))):
            if one.function and one.function == other.function and one != other:
                return first[at:], second[to:]
    return first, second


def _call(site: CallSite, stack: Sequence[Frame]) -> str:
    if not stack:
        return site.call
    frame = stack[0]
    short = f"{Path(frame.file).name}:{frame.line}" if frame.file else place(stack)
    return f"{site.call} at {short}"
