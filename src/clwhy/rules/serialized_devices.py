"""Several devices had work, and ran it in turn."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import Table, has_flag
from clwhy.trace.spans import Spans, grouped

_LEAST_SHARE = 0.1
_MOST_OVERLAP = 0.1  # of what is possible


def serialized_devices(traced: HostTrace) -> Iterator[RunFinding]:
    launches = traced.process.launches
    if len(np.unique(launches["device"])) < 2:
        return
    launches = launches.compress(~np.isnan(launches["ran_from"]))
    busy = [Spans.on_device(rows).total for rows in grouped(launches, "device")] or [0]
    together = Spans.on_device(launches).total
    overlap, possible = sum(busy) - together, sum(busy) - max(busy)
    if possible <= _LEAST_SHARE * traced.working_s or overlap > _MOST_OVERLAP * possible:
        return
    in_turn = launches.take(np.argsort(launches["ran_from"]))
    changes = np.flatnonzero(np.diff(in_turn["device"]))
    earlier, later = in_turn[changes], in_turn[changes + 1]
    if has_flag(later, fmt.WAITS).mean() > 0.5:
        return  # the program asked for that order
    cause, advice = _cause(traced, earlier, later)
    yield traced.finding(
        RULE,
        later,
        f"{len(busy)} devices ran kernels for {' and '.join(map(seconds, busy))}, but at the same "
        f"time for only {seconds(max(overlap, 0))}. {cause}",
        f"If their work is independent: {advice}",
        (together - max(busy), "bound"),
    )


def _cause(traced: HostTrace, earlier: Table, later: Table) -> tuple[str, str]:
    if (later["start"] >= earlier["ran_to"]).mean() > 0.5:
        return (
            "Each was given its work only after the other had finished.",
            "enqueue on every device and flush each queue before waiting for any, and use no "
            "blocking call in between.",
        )
    flushed = np.isin(later["queue"], traced.process.only(fmt.ApiCall.Flush)["queue"]).all()
    if flushed:
        return (
            "The work was enqueued and flushed in time, yet the driver serialised it.",
            "give each device its own buffers, and failing that its own context and host thread.",
        )
    return (
        "The work was enqueued in time, but did not start until the other device was done.",
        "call clFlush on every queue before waiting for any, and give each device its own buffers.",
    )


RULE = Rule(
    id="serialized-devices",
    title="Several devices run one after another",
    order=390,
    trace=serialized_devices,
)
