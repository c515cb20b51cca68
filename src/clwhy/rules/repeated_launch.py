"""Launches that can change nothing, since nothing has changed since the last."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.rules.host.host_trace import HostTrace, device_cost
from clwhy.rules.registry import Rule
from clwhy.trace.format import NO_EFFECT, ApiCall, Table, has_flag
from clwhy.trace.spans import grouped, positions_by

_FEWEST = 3  # the first repeat shows that it is idle, the second that its data stays put
_LEAST_SHARE = 1 / 3


def repeated_launch(traced: HostTrace) -> Iterator[RunFinding]:
    for launches in grouped(traced.process.launches, "code", fewest=_FEWEST):
        idle = _idle(launches)
        if len(idle) < _LEAST_SHARE * len(launches) or _are_timed(traced, idle):
            continue
        footprint = traced.sources.footprint(launches["code"][0])
        if not footprint or footprint.reaches_out or footprint.keeps_state:
            continue
        name = traced.process.kernel_name(launches["code"][0])
        each = " for each set of arguments" if len(launches) - len(idle) > 1 else ""
        yield traced.finding(
            RULE,
            idle,
            f"{len(idle):,} of {len(launches):,} launches of {name} had no effect. They repeat an "
            "earlier one's arguments, the first repeat changed no byte, and nothing else wrote to "
            "that memory in between. The source shows no other effect.",
            f"Unless the loop is there to time it, launch it once{each}.",
            device_cost(idle),
            kernel=name,
        )


def _are_timed(traced: HostTrace, launches: Table) -> bool:
    """One by one, as a benchmark takes its samples."""
    readings = traced.process.only(ApiCall.ClockReads, ApiCall.GetEventProfilingInfo)
    own = readings["index"][np.isin(readings["thread"], launches["thread"])]
    return bool(np.mean(np.diff(np.searchsorted(own, launches["index"])) > 0) > 0.5)


def _idle(launches: Table) -> Table:
    """The repeats of those sets of arguments with which every repeat was idle."""
    no_effect = has_flag(launches, NO_EFFECT) & (launches["outcome"] == 0)
    idle = np.zeros(len(launches), bool)
    if no_effect.any():
        for at in positions_by(launches["detail"], fewest=_FEWEST):
            idle[at[1:]] = no_effect[at[1:]].all()
    return launches.compress(idle)


RULE = Rule(
    id="repeated-launch",
    title="A launch repeats an earlier one, to no effect",
    order=340,
    trace=repeated_launch,
)
