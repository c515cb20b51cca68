"""Objects that pile up while the program works."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, size
from clwhy.rules.host.host_trace import HostTrace, in_call_s
from clwhy.rules.host.lifetimes import last_releases, objects, unreleased_events
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import Table, is_call
from clwhy.trace.read import Process
from clwhy.trace.spans import grouped, positions_by

_FEWEST = 10
_LEAST_BYTES = 1_000_000
_NEARLY_ALL, _SURPLUS = 0.9, 4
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
    yield from _piles(traced)


def _piles(traced: HostTrace) -> Iterator[RunFinding]:
    """Buffers that are released in the end, long after the last command that used them."""
    process = traced.process
    made, releases = process.only(*fmt.NEW_MEMORY), last_releases(process)
    releases = releases.compress(releases["detail"] > 0)  # the others' last use is unknown
    _, own, theirs = np.intersect1d(made["subject"], releases["subject"], return_indices=True)
    made, releases = made.take(own), releases.take(theirs)
    launches = np.flatnonzero(is_call(process.calls, *fmt.LAUNCHES))
    for at in positions_by(made["site"], fewest=_FEWEST):
        rows, freed = made.take(at), releases.take(at)
        # Counted in launches, as the layer notes the last use.
        born = np.searchsorted(process.calls["index"][launches], rows["index"])
        held, needed = (
            _most_bytes(rows["amount"], *times)
            for times in ((rows["start"], freed["start"]), (born, freed["detail"] - 1))
        )
        is_growing = held >= _NEARLY_ALL * rows["amount"].sum() and len(np.unique(born)) >= _FEWEST
        if is_growing and held >= max(_SURPLUS * needed, _LEAST_BYTES):
            yield traced.finding(
                RULE,
                rows,
                f"{plural(len(rows), 'buffer')} from here piled up as the program worked, and were "
                f"released only at the end. They held {size(held)}, of which at most "
                f"{size(needed)} at a time had a use to come. A longer run can exhaust memory.",
                "Release each buffer after its last use, or keep one and use it again. In Python, "
                "drop the references to it.",
                (in_call_s(rows), "measured"),
            )


def _most_bytes(amounts: Table, starts: Table, ends: Table) -> int:
    """At one time. A buffer that ends as another starts counts with it."""
    order = np.argsort(np.append(starts, ends), kind="stable")
    return int(np.cumsum(np.append(amounts, -amounts.astype(float))[order]).max())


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
