"""Objects that pile up while the program works."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, size
from clwhy.rules.host.host_trace import HostTrace, in_call_s
from clwhy.rules.host.lifetimes import last_releases, objects, unreleased_events
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import Table
from clwhy.trace.read import Process
from clwhy.trace.spans import grouped

_FEWEST = 10
_NO_EVENT = " Where the event is not needed, pass NULL for it."


def leak(traced: HostTrace) -> Iterator[RunFinding]:
    process = traced.process
    released = last_releases(process)["subject"]
    left = [(noun, made[~np.isin(made["subject"], released)]) for noun, made in objects(process)]
    for noun, made in [*left, ("event", unreleased_events(process))]:
        for rows in grouped(made, "site", fewest=_FEWEST):
            if _is_cache(process, noun, rows):
                continue
            # What is made once, before the work, and left to the exit does no harm.
            rounds = np.unique(np.searchsorted(process.launches["index"], rows["index"]))
            if len(rounds) < _FEWEST and noun != "event":
                continue
            memory = f" They hold {size(int(rows['amount'].sum()))}." if noun == "buffer" else ""
            yield traced.finding(
                RULE,
                rows,
                f"{plural(len(rows), noun)} from here were never released, and their number grew "
                f"as the program worked.{memory} A longer run can exhaust memory.",
                f"Release each {noun} after its last use." + (_NO_EVENT if noun == "event" else ""),
                (0 if noun == "event" else in_call_s(rows), "measured"),
            )


def _is_cache(process: Process, noun: str, rows: Table) -> bool:
    """A library that makes code as it goes keeps one program and one kernel for each piece."""
    if noun == "kernel":
        return len(rows) - len(np.unique(rows["code"])) < _FEWEST
    if noun == "program":
        builds = process.only(*fmt.COMPILES)
        different = np.unique(builds["detail"][np.isin(builds["subject"], rows["subject"])])
        return len(rows) - len(different) < _FEWEST
    return False


RULE = Rule(
    id="leak",
    title="Objects pile up unreleased",
    order=410,
    saves_time=False,
    trace=leak,
)
