"""The host's work and the device's are serialised, or a queue is not flushed."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.needless_copy import needless_copies
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag, is_call
from clwhy.trace.spans import Seconds, Spans, positions_by

_FEWEST = 3
_LEAST_GAP_S = 2e-4
_LEAST_SHARE = 0.1


def idle_device(traced: HostTrace) -> Iterator[RunFinding]:
    occupied = Spans.union(traced.busy, traced.in_calls, traced.paused, traced.new_kernels.spans)
    copying_sites = [rows["site"][0] for rows in needless_copies(traced)]
    for steps in traced.threads(*fmt.COMMANDS, *fmt.WAITING, ApiCall.Flush):
        blocks = has_flag(steps, fmt.BLOCKING)
        waited = Spans.in_calls(steps.compress(blocks)) - ~traced.busy
        starts, ends = steps["end"][:-1], steps["start"][1:]
        alone = ends - starts - occupied.within(starts, ends)
        gaps = np.flatnonzero(alone >= _LEAST_GAP_S)
        # Overlap saves the shorter of the host's turn and the device's turn that follows it.
        turn_ends = np.append(starts[gaps][1:], steps["end"].max())[: len(gaps)]
        saved = np.minimum(alone[gaps], waited.within(ends[gaps], turn_ends))
        before, after = steps[gaps], steps[gaps + 1]
        unsent = is_call(before, *fmt.COMMANDS) & ~blocks[gaps] & ~has_flag(before, fmt.WAITS)
        unsent &= before["timed"] & (before["ran_from"] >= after["start"])
        for at in positions_by(after["site"], unsent, fewest=_FEWEST):
            idle_s = float(alone[gaps[at]].sum())
            if not unsent[at[0]] and after["site"][at[0]] in copying_sites:
                continue  # overlapping would keep the copies, and add a second set of buffers
            if saved[at].sum() >= _LEAST_SHARE * traced.working_s:
                word = _unflushed if unsent[at[0]] else _serialised
                yield word(traced, before[at] if unsent[at[0]] else after[at], idle_s, saved[at])


def _serialised(traced: HostTrace, rows: Table, idle_s: float, saved: Seconds) -> RunFinding:
    return traced.finding(
        RULE,
        rows,
        f"Before this call the device stood idle {plural(len(rows), 'time')}, for "
        f"{seconds(idle_s)} in all, while the host ran its own code. Each time the host then "
        "waited for the device.",
        "If the host's work does not need the last result, overlap the two: enqueue and flush the "
        "next piece first, with a second set of buffers. If it does, move it into a kernel.",
        (float(saved.sum()), "bound"),
        traced.part_in_loop(rows, saved),
    )


def _unflushed(traced: HostTrace, rows: Table, idle_s: float, saved: Seconds) -> RunFinding:
    return traced.finding(
        RULE,
        rows,
        f"{plural(len(rows), 'command')} from here did not start until the host's next OpenCL "
        f"call. They lay in the queue for {seconds(idle_s)} in all, with the device idle.",
        "Call clFlush after enqueueing, before the host turns to its own work.",
        (float(saved.sum()), "bound"),
        traced.part_in_loop(rows, saved),
    )


RULE = Rule(
    id="idle-device",
    title="The host's work and the device's do not overlap",
    order=380,
    trace=idle_device,
)
