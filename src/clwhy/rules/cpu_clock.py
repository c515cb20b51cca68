"""A stopwatch around device work that counts the process's CPU time, not the time that passes."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag, is_call
from clwhy.trace.spans import Spans, positions_by

_LEAST_AWAITED = 0.25  # of the time between the readings; less is a stopwatch for the host's work
_CLOSE_S = 1e-3
_AGREES = 0.1
_ADVICE = (
    "Use a wall clock: clock_gettime(CLOCK_MONOTONIC), std::chrono::steady_clock or "
    "time.perf_counter. If the host's load is what you measure, there is nothing to fix."
)


def cpu_clock(traced: HostTrace) -> Iterator[RunFinding]:
    for steps in traced.threads(*fmt.COMMANDS, *fmt.WAITING, ApiCall.ClockReads):
        began, ended = _stopwatches(steps)
        start, stop = steps.take(began), steps.take(ended)
        times = start["end"], stop["start"]
        passed, paused = times[1] - times[0], traced.paused.within(*times)
        shown = (stop["subject"].astype(float) - start["detail"]) * 1e-9
        waiting = Spans.in_calls(steps.compress(has_flag(steps, fmt.BLOCKING))) - ~traced.busy
        launches = np.flatnonzero(is_call(steps, *fmt.LAUNCHES))
        following = np.append(launches, len(steps))[np.searchsorted(launches, began)]
        wrong = (following < ended) & (waiting.within(*times) > _LEAST_AWAITED * (passed - paused))
        # getrusage also tells the memory in use, so it counts only right around the work.
        is_close = steps["start"][began + 1] - times[0] - paused < _CLOSE_S
        is_close &= times[1] - steps["end"][ended - 1] - paused < _CLOSE_S
        wrong &= is_close | ~has_flag(stop, fmt.USAGE)
        for at in positions_by(steps["site"][following[wrong]]):
            rows = np.flatnonzero(wrong)[at]
            totals = (float(each[rows].sum()) for each in (shown, passed, paused))
            yield _finding(traced, steps.take(following[rows]), *totals)


def _stopwatches(steps: Table) -> tuple[Table, Table]:
    """The positions of the readings that start one and stop it.

    Readings come in pairs, and a pair with no call between times the host. An odd one out, such as
    a seed, hides which belong together. A program that reads a wall clock too knows the difference.
    """
    at = np.flatnonzero((steps["call"] == ApiCall.ClockReads) & (steps["code"] > 0))
    counts = steps["code"][at]
    is_pure = counts == steps["amount"][at]
    if counts.sum() % 2:
        is_pure &= counts == 1
    runs = (np.cumsum(counts) % 2 == 1)[:-1] & is_pure[:-1] & is_pure[1:]
    return at[:-1][runs], at[1:][runs]


def _finding(
    traced: HostTrace, launches: Table, shown_s: float, passed_s: float, paused_s: float
) -> RunFinding:
    error = shown_s / passed_s - 1
    if error < -_AGREES:
        cause = "It stands still while the process sleeps or waits its turn."
    elif error > _AGREES:
        cause = "It adds up all the threads, the driver's too."
    else:
        cause = "They agree only while the driver keeps just one core busy; others sleep."
    name = traced.process.kernel_name(launches["code"][0])
    return traced.finding(
        RULE,
        launches,
        f"The program read a CPU-time clock, such as clock(), before launching {name} and after "
        f"waiting for the device, {plural(len(launches), 'time')}. That clock advanced by "
        f"{seconds(shown_s)} while {seconds(passed_s)} passed. {cause}",
        _ADVICE,
        (abs(error) * (passed_s - paused_s), "estimate" if paused_s else "measured"),
        kernel=name,
    )


RULE = Rule(
    id="cpu-clock",
    title="A stopwatch counts CPU time around device work",
    order=315,
    saves_time=False,
    trace=cpu_clock,
)
