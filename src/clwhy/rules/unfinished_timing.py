"""The program's stopwatch stops while its kernel is still to run."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding, place
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, call_name, has_flag, is_call
from clwhy.trace.spans import Spans, grouped, positions_by

_MOST_READS = 4  # more are a busy wait, or the timing of other things
_CLOSE_S = 5e-4  # a stopwatch is read right before and right after what it times
_NOT_AVAILABLE = -7
_PROFILING = 2


def unfinished_timing(traced: HostTrace) -> Iterator[RunFinding]:
    kinds = (*fmt.COMMANDS, *fmt.WAITING, ApiCall.ClockReads, ApiCall.GetEventInfo)
    for steps in traced.threads(*kinds):
        # pyopencl reads the clock when it makes a kernel.
        making = traced.new_kernels.spans.within(steps["start"], steps["end"] + 1e-9) > 0
        yield from _stopwatches(
            traced, steps.compress(~making | ~is_call(steps, ApiCall.ClockReads))
        )
    yield from _early_queries(traced)


def _stopwatches(traced: HostTrace, steps: Table) -> Iterator[RunFinding]:
    """Looks for: a clock read, commands with a launch, a clock read, with no wait in between."""
    clocks = np.flatnonzero(steps["call"] == ApiCall.ClockReads)
    began, ended = clocks[:-1], clocks[1:]
    waits = np.cumsum(has_flag(steps, fmt.BLOCKING) | (steps["call"] == ApiCall.GetEventInfo))
    launch = np.maximum.accumulate(is_call(steps, *fmt.LAUNCHES) * np.arange(len(steps)))[ended]
    kept = (waits[began] == waits[ended]) & (launch > began)
    began, ended = began[kept], ended[kept]
    start, first, last, stop = (steps[at] for at in (began, began + 1, launch[kept], ended))

    in_library = Spans.union(traced.in_calls, traced.paused, traced.new_kernels.spans)

    def own_time(earlier: Table, later: Table) -> Table:
        ends, starts = earlier["end"], later["start"]
        return np.asarray(starts - ends - in_library.within(ends, starts))

    missed = np.minimum(last["ran_to"] - stop["start"], last["took"])
    wrong = (own_time(start, first) < 4 * _CLOSE_S) & (own_time(last, stop) < _CLOSE_S)
    wrong &= (start["amount"] <= 2 * _MOST_READS) & (stop["amount"] <= _MOST_READS)
    wrong &= (stop["end"] - stop["start"] < _CLOSE_S) & (missed > last["took"] / 2)
    # A binding that builds between the launch and the reading may be the one that reads.
    made = np.sort(traced.process.only(*fmt.NEW_KERNELS, *fmt.NEW_PROGRAMS)["start"])
    wrong &= np.searchsorted(made, last["end"]) == np.searchsorted(made, stop["start"])
    # One reading in each round of a loop watches the progress, and times no single round.
    laps = (ended[:-1] == began[1:]) & (last["site"][:-1] == last["site"][1:])
    laps &= stop["amount"][:-1] == 1
    wrong[:-1] &= ~laps
    wrong[1:] &= ~laps
    for at in positions_by(last["site"][wrong], last["code"][wrong]):
        rows = np.flatnonzero(wrong)[at]
        name = traced.process.kernel_name(last["code"][rows[0]])
        ends, starts = start["end"][rows], stop["start"][rows]
        shown = float(np.median(starts - ends - traced.paused.within(ends, starts)))
        counts = ended[rows] - began[rows] - 1
        places = np.repeat(ended[rows] - np.cumsum(counts), counts) + np.arange(counts.sum())
        work = steps.take(places)
        late = Spans.of(np.maximum(work["ran_from"], np.repeat(starts, counts)), work["ran_to"])
        each = round(np.count_nonzero(is_call(work, *fmt.LAUNCHES)) / len(rows))
        what = f"launching {name}" if each == 1 else f"{each:,} launches that end with {name}"
        yield traced.finding(
            RULE,
            last[rows],
            f"The program read the clock right before and right after {what}, "
            f"{plural(len(rows), 'time')}, with no wait in between. The readings lie "
            f"{seconds(shown)} apart; the work between them had not finished, and takes "
            f"{seconds(Spans.on_device(work).total / len(rows))}."
            + _who_waits(traced, steps, ended[rows], late),
            "If they time the kernel, call clFinish before the second, or use the event's times. "
            "If a library reads the clock for its own log, there is nothing to fix.",
            (late.total, "measured" if work["timed"].all() else "estimate"),
            kernel=name,
        )


def _who_waits(traced: HostTrace, steps: Table, stops: Table, late: Spans) -> str:
    """A transfer that takes up the missed time gets the blame for it."""
    blocking = np.flatnonzero(has_flag(steps, fmt.BLOCKING))
    following = np.searchsorted(blocking, stops)
    calls = steps.take(blocking[np.unique(following[following < len(blocking)])])
    calls = calls.compress(is_call(calls, *fmt.TRANSFERS))
    if not len(calls) or late.during(Spans.in_calls(calls)) < late.total / 2:
        return ""
    where = place(traced.process.sites[calls["site"][0]])
    return f" So {call_name(calls['call'][0])}{f' at {where}' * bool(where)} waits, and seems slow."


def _early_queries(traced: HostTrace) -> Iterator[RunFinding]:
    calls, queues = traced.process.calls, traced.process.only(*fmt.NEW_QUEUES)
    profiled = queues["queue"][queues["detail"] & _PROFILING != 0]
    refused = (calls["call"] == ApiCall.GetEventProfilingInfo) & (calls["status"] == _NOT_AVAILABLE)
    for rows in grouped(calls[refused], "site"):
        is_early = np.isin(rows["queue"], profiled).any()
        cause = "the command had not finished" if is_early else "its queue does not profile"
        advice = "Wait for the event first." if is_early else "Set CL_QUEUE_PROFILING_ENABLE."
        asked = _asked_about(calls, rows)
        yield traced.finding(
            RULE,
            rows,
            f"clGetEventProfilingInfo gave no time, {plural(len(rows), 'time')}: {cause}.",
            advice,
            (float(np.nansum(asked["took"])), "measured" if asked["timed"].all() else "estimate"),
        )


def _asked_about(calls: Table, queries: Table) -> Table:
    """Drivers reuse an event's address, so a query is about the last call that returned it."""
    makers = calls[np.isin(calls["event"], queries["subject"])]
    addresses = np.concatenate([makers["event"], queries["subject"]])
    order = np.lexsort((np.concatenate([makers["start"], queries["start"]]), addresses))
    earlier, later = order[:-1], order[1:]
    is_asked = (earlier < len(makers)) & (later >= len(makers))
    return np.asarray(makers[earlier[is_asked & (addresses[earlier] == addresses[later])]])


RULE = Rule(
    id="unfinished-timing",
    title="A stopwatch stops before the kernel does",
    order=310,
    saves_time=False,
    trace=unfinished_timing,
)
