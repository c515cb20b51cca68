"""A run's tables, for the terminal and the page. The first row of a table is its heading."""

from collections.abc import Sequence

from clwhy.records.run import KernelSummary, RunReport
from clwhy.records.units import seconds, size

Table = list[list[str]]

HOST_ROWS = {
    "building_s": "building",
    "first_use_s": "first use",
    "setup_s": "contexts, memory",
    "transfers_s": "transfers",
    "waiting_s": "waiting",
    "other_calls_s": "other calls",
    "own_code_s": "its own code",
}


def host_rows(report: RunReport) -> list[tuple[str, float]]:
    return [(name, getattr(report.host, field)) for field, name in HOST_ROWS.items()]


def is_sampled(report: RunReport) -> bool:
    return any(kernel.timed_launches < kernel.launches for kernel in report.kernels)


def kernels(listed: Sequence[KernelSummary], decimals: int) -> Table:
    table = [["kernel", "launches", "total", "of run", "median"]]
    for one in listed:
        total = "~" * (one.timed_launches < one.launches) + seconds(one.total_s)
        share = f"{one.share:.{decimals}%}"
        if not (one.timed_launches or one.total_s):
            total, share = "unknown", "-"
        table.append([one.name, f"{one.launches:,}", total, share, _time(one.median_s)])
    return table


def replays(report: RunReport) -> Table:
    table = [["kernel", "launch", "traced", "replayed", "steady"]]
    for kernel in report.kernels:
        if (capture := kernel.capture) and capture.steady_s:
            times = (capture.traced_s, capture.replayed_s, capture.steady_s)
            table.append([kernel.name, capture.conditions or "-", *map(_time, times)])
    return table


def transfers(report: RunReport) -> Table:
    table = [["", "count", "size", "copying", "waiting"]]
    for row in report.transfers:
        times = (seconds(row.copying_s), seconds(row.waiting_s))
        table.append([row.kind.replace("-", " "), f"{row.count:,}", size(row.bytes), *times])
    return table


def _time(time_s: float | None) -> str:
    return seconds(time_s) if time_s else "-"
