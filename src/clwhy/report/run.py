"""The report of `clwhy run`, for the terminal."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace
from rich.text import Text

from clwhy.records.run import KernelSummary, RunFinding, RunReport, place
from clwhy.records.units import plural, seconds
from clwhy.report import run_tables
from clwhy.report.console import joined, note_lines, printable, prose
from clwhy.report.findings import finding_lines
from clwhy.report.next_step import next_step

_MOST_KERNELS, _MOST_FINDINGS, _MOST_LOG_LINES = 8, 12, 12
_INDENT = "   "
_COSTS = {"measured": "{}, measured", "bound": "at most {}", "estimate": "about {}"}


def run_text(report: RunReport) -> Text:
    return joined(_sections(report))


def next_command(report: RunReport, folder: Path) -> str:
    if not report.calls:
        return next_step("devices")
    why = f"Perfetto opens {folder / 'timeline.json'}."
    if case := next((kernel.capture.case for kernel in report.kernels if kernel.capture), None):
        return next_step("explain", case, why=why)
    return next_step("report", folder, why=why)


def _sections(report: RunReport) -> Iterator[Iterable[Text]]:
    yield title_lines(report)
    if report.calls:
        yield _host(report)
        yield _devices(report)
        yield _table("Transfers", run_tables.transfers(report), (20, 9, 10, 10, 10))
        yield _kernels(report.kernels)
        yield _table("Replays", run_tables.replays(report), (38, 10, 10, 10, 10))
        yield [prose(_verdict(report), style="bold")]
    for number, finding in enumerate(report.findings[:_MOST_FINDINGS], 1):
        lines = _host_finding if finding.kernel_share is None else _kernel_finding
        yield lines(number, finding)
    if (more := len(report.findings) - _MOST_FINDINGS) > 0:
        yield [Text(f"... and {more} more in report.json")]
    yield note_lines(notes_of(report))


def _verdict(report: RunReport) -> str:
    if report.findings:
        return "What to change"
    return (
        "The program failed, and no fault was found." if report.exit_code else "No fault was found."
    )


def notes_of(report: RunReport) -> list[str]:
    shown = report.kernels[:_MOST_KERNELS]
    of_kernels = [
        f"{', '.join(kernel.name for kernel in shown if kernel.note == note)}: {note}"
        for note in dict.fromkeys(kernel.note for kernel in shown if kernel.note)
    ]
    return [*report.notes, *of_kernels]


def title_lines(report: RunReport) -> Iterator[Text]:
    command = shlex.join(report.command)
    yield prose(command if len(command) <= 160 else f"{command[:157]}...", style="bold")
    ending = report.signal or (report.exit_code is not None and f"exit code {report.exit_code}")
    processes = report.processes > 1 and f"{report.processes} processes"
    facts = [seconds(report.wall_s), ending, plural(report.calls, "OpenCL call"), processes]
    yield prose(" · ".join(fact for fact in facts if fact))
    if report.paused_s:
        yield prose(f"Left out: {seconds(report.paused_s)} for clwhy's captures and checks.")


def _host(report: RunReport) -> Iterator[Text]:
    yield Text("Where the host's time went", "bold")
    for label, time_s in run_tables.host_rows(report):
        yield _share(label, time_s, report.wall_s)


def _devices(report: RunReport) -> Iterator[Text]:
    for device in report.devices:
        yield prose(f"Meanwhile, on {device.name}", style="bold")
        yield _share("kernels", device.kernels_s, report.wall_s)
        yield _share("transfers", device.transfers_s, report.wall_s)
        yield _share("idle", device.idle_s, report.wall_s)


def _share(label: str, time_s: float, wall_s: float) -> Text:
    share = time_s / wall_s
    return Text(
        f"  {label:<18}{seconds(time_s):>9}{share:>6.0%}  {'#' * round(40 * share)}".rstrip()
    )


def _kernels(kernels: Sequence[KernelSummary]) -> Iterator[Text]:
    shown, rest = kernels[:_MOST_KERNELS], kernels[_MOST_KERNELS:]
    yield from _table("Kernels", run_tables.kernels(shown, decimals=0), (40, 10, 10, 8, 10))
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


def _host_finding(number: int, finding: RunFinding) -> Iterator[Text]:
    is_error = finding.severity == "error"
    parts = [finding.id, place(finding.stack), "error" if is_error else worth(finding)]
    heading = " · ".join(filter(None, parts))
    yield prose(heading, _INDENT, f"{number}. ", "bold red" if is_error else "bold")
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


def _kernel_finding(number: int, finding: RunFinding) -> Iterator[Text]:
    heading, *rest = finding_lines(number, replace(finding, gain=finding.kernel_gain))
    yield from (heading, prose(kernel_share(finding), _INDENT, style="bold"), *rest)


def kernel_share(finding: RunFinding) -> str:
    share = f"{finding.kernel} is {finding.kernel_share:.1%} of the run"
    saving = f". If all its launches gain alike: {worth(finding)}" if finding.gain else ""
    return f"{share}{saving}."


def worth(finding: RunFinding) -> str:
    if not (finding.cost_s and finding.cost_basis):
        return ""
    cost = _COSTS[finding.cost_basis].format(seconds(finding.cost_s))
    if finding.id == "unfinished-timing":
        return f"{seconds(finding.cost_s)} not counted"
    return f"{cost}, {1 - 1 / finding.gain.factor:.1%} of the run" if finding.gain else cost
