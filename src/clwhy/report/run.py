"""The report of `clwhy run`, for the terminal."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.text import Text

from clwhy.records.run import RunReport
from clwhy.records.units import plural, seconds
from clwhy.report import run_own_code, run_summary, run_tables
from clwhy.report.console import joined, note_lines, printable, prose
from clwhy.report.next_step import flag, next_step
from clwhy.report.run_findings import Group, brief, by_id, group_lines, groups
from clwhy.report.run_kernels import kernel_lines

_MOST_KERNELS, _MOST_IN_FULL, _MOST_IN_BRIEF = 8, 8, 5
HEADINGS = {
    "main": "What to change",
    "once": "Paid once, however long the program runs",
    "minor": "Each under 1% of the run",
}


def run_text(report: RunReport) -> Text:
    return joined(_sections(report))


def next_command(report: RunReport, folder: Path, target: str | None = None) -> str:
    if not report.calls:
        return next_step("devices")
    why = f"Perfetto opens {folder / 'timeline.json'}."
    first = next((one for one in report.findings if one.kernel_share is not None), None)
    kernels = sorted(report.kernels, key=lambda one: not (first and one.name == first.kernel))
    if case := next((kernel.capture.case for kernel in kernels if kernel.capture), None):
        return next_step("explain", case, *flag("--target", target), why=why)
    return next_step("report", folder, why=why)


def _sections(report: RunReport) -> Iterator[Iterable[Text]]:
    yield title_lines(report)
    if report.calls:
        yield [prose(run_summary.where_words(report))]
        yield _advice(report)
        yield _times(report)
        yield run_own_code.lines(report)
        yield _kernels(report)
    yield from _in_full(HEADINGS["main"], groups(report, "main"))
    yield kernel_lines(report)
    yield from _in_full(HEADINGS["once"], groups(report, "once"))
    yield _in_brief(HEADINGS["minor"], by_id(groups(report, "minor")))
    yield _table("Transfers", run_tables.transfers(report), (20, 9, 10, 10, 10))
    yield _table("Replays", run_tables.replays(report), (38, 10, 10, 10, 10))
    yield note_lines(run_summary.other_notes(report))


def _advice(report: RunReport) -> Iterator[Text]:
    yield prose(run_summary.first_step(report), style="bold")
    if words := run_summary.kernel_words(report):
        yield prose(words)
    yield from map(prose, run_summary.building_advice(report))


def _in_full(heading: str, listed: Sequence[Group]) -> Iterator[Iterable[Text]]:
    most = _MOST_IN_FULL + sum(group.first.severity == "error" for group in listed)
    if listed:
        yield [Text(heading, "bold")]
    yield from map(group_lines, listed[:most])
    yield _in_brief("Further", listed[most:])


def _in_brief(heading: str, listed: Sequence[Group]) -> Iterator[Text]:
    if listed:
        yield Text(f"{heading} (in full in report.json)", "bold")
    for group in listed[:_MOST_IN_BRIEF]:
        yield prose(" · ".join(filter(None, [group.name, brief(group)])), "    ", "  ")
    if rest := listed[_MOST_IN_BRIEF:]:
        yield Text(f"  ... and {len(rest):,} more")


def title_lines(report: RunReport) -> Iterator[Text]:
    command = shlex.join(report.command)
    yield prose(command if len(command) <= 160 else f"{command[:157]}...", style="bold")
    ending = report.signal or (report.exit_code is not None and f"exit code {report.exit_code}")
    processes = report.processes > 1 and f"{report.processes} processes"
    facts = [seconds(report.wall_s), ending, plural(report.calls, "OpenCL call"), processes]
    yield prose(" · ".join(fact for fact in facts if fact))
    if report.target:
        yield prose(f"The run is measured here. All that is said of {report.target} is modelled.")
    if report.paused_s:
        yield prose(f"Left out: {seconds(report.paused_s)} for clwhy's captures and checks.")


def _times(report: RunReport) -> Iterator[Text]:
    loop = report.main_loop
    for number, (heading, rows) in enumerate(run_tables.times(report)):
        if loop and not number:
            yield Text(f"{heading:<28}{'the run':>7}{'the main loop':>17}", "bold")
        else:
            yield prose(heading, style="bold")
        for row in rows:
            figures = f"{seconds(row.time_s):>9}{row.share:>6.0%}"
            bar = "#" * round(40 * row.share)
            if loop:
                figures += f"{seconds(row.loop_s):>11}{row.loop_share:>6.0%}"
                bar = "#" * round(25 * row.loop_share)
            yield Text(f"  {row.name:<18}{figures}  {bar}".rstrip())
    if loop:
        yield prose(run_summary.round_words(loop), style="dim")


def _kernels(report: RunReport) -> Iterator[Text]:
    shown, rest = report.kernels[:_MOST_KERNELS], report.kernels[_MOST_KERNELS:]
    widths = (34, 10, 10, 8, 8, 10) if report.main_loop else (40, 10, 10, 8, 10)
    title = "Kernels, measured here" if report.target else "Kernels"
    yield from _table(title, run_tables.kernels(shown, decimals=0), widths)
    if rest:
        yield Text(f"  ... and {len(rest)} more, {seconds(sum(k.total_s for k in rest))} in all")


def _table(title: str, table: run_tables.Table, widths: Sequence[int]) -> Iterator[Text]:
    """Nothing, if it has no rows."""
    heading, *rows = table

    def figures(row: list[str]) -> str:
        return "".join(map(str.rjust, row[1:], widths[1:]))

    if rows:
        yield Text(title.ljust(widths[0]) + figures(heading), "bold")
    for row in rows:
        yield Text(f"  {_fitted(row[0], widths[0] - 2)}{figures(row)}")


def _fitted(name: str, width: int) -> str:
    """Names in a family differ at their ends."""
    name = printable(name)
    return name.ljust(width) if len(name) <= width else f"{name[: width - 19]}...{name[-16:]}"
