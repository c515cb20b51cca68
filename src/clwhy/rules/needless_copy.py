"""Copies between the host and a device that shares its memory."""

from collections.abc import Iterator

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds, size
from clwhy.rules.host.host_trace import HostTrace, copying_s
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag
from clwhy.trace.spans import Seconds, grouped

_LEAST_BYTES = 1 << 18  # a smaller copy costs little more than a map and an unmap
_FEWEST = 3  # what is loaded once has to get there somehow
_LEAST_SHARE = 0.1
_ADVICE = (
    "Create the buffer with CL_MEM_ALLOC_HOST_PTR, and let the host work in it between "
    "clEnqueueMapBuffer and clEnqueueUnmapMemObject. Keep the copy where the host needs the old "
    "data while a kernel runs, and on a card with its own memory: test "
    "CL_DEVICE_HOST_UNIFIED_MEMORY."
)


def needless_copy(traced: HostTrace) -> Iterator[RunFinding]:
    for rows in needless_copies(traced):
        costs, device = _costs(traced, rows), traced.process.devices[rows["device"][0]]
        noun = "write" if rows["call"][0] in fmt.WRITES else "read"
        yield traced.finding(
            RULE,
            rows,
            f"{plural(len(rows), noun)} here copied {size(int(rows['amount'].sum()))} in "
            f"{seconds(costs.sum())}, though {device.name.strip()} shares the host's memory.",
            _ADVICE,
            (float(costs.sum()), "bound"),  # a map may have to flush caches
            traced.part_in_loop(rows, costs),
        )


def needless_copies(traced: HostTrace) -> list[Table]:
    """By site. An image's layout is the driver's, so mapping one copies it too."""
    process = traced.process
    rows = process.only(ApiCall.EnqueueReadBuffer, ApiCall.EnqueueWriteBuffer)
    # A copy that changes nothing is to be dropped, not mapped.
    rows = rows.compress((rows["amount"] >= _LEAST_BYTES) & ~has_flag(rows, fmt.NO_EFFECT))
    found = [
        here
        for here in grouped(rows, "site", "call", "device", fewest=_FEWEST)
        if (device := process.devices.get(here["device"][0])) and device.shares_memory
    ]
    cost_s = sum(_costs(traced, here).sum() for here in found)
    return found if cost_s >= _LEAST_SHARE * traced.working_s else []


def _costs(traced: HostTrace, rows: Table) -> Seconds:
    """New memory has to be paged in either way."""
    paging = traced.first_uses.spans.within(rows["start"], rows["end"])
    return (copying_s(rows) - paging).clip(0)


RULE = Rule(
    id="needless-copy",
    title="Copies to a device that shares the host's memory",
    order=355,
    trace=needless_copy,
)
