"""Puts each command's time on the device onto the host's clock."""

import numpy as np

from clwhy.trace.disturbance import (
    correct_disturbed,
    forget_deadlocked,
    forget_held_up,
    mark_disturbed,
)
from clwhy.trace.event_clock import false_clocks, time_by_host
from clwhy.trace.format import BLOCKING, COMMANDS, Table, has_flag, is_call
from clwhy.trace.spans import Seconds, positions_by

_STEADY_S = 0.25  # two clocks drift apart by microseconds in this time


def place_commands(calls: Table, times: Table) -> list[int]:
    """Fills in `took`, `timed`, `ran_from`, `ran_to` and `ready`.

    Returns the devices whose event times cannot be true, and were not used.
    """
    on_host = _measured(calls, times)
    if on_host:
        time_by_host(calls, on_host)
    forget_held_up(calls)
    forget_deadlocked(calls)
    mark_disturbed(calls)
    correct_disturbed(calls)
    is_command = is_call(calls, *COMMANDS) & (calls["status"] == 0) & (calls["device"] >= 0)
    commands = np.flatnonzero(is_command)
    proves_progress = calls["timed"] | (has_flag(calls, BLOCKING) & calls["returned"])
    known_until = np.full(int(calls["queue"].max(initial=0)) + 1, -1)
    np.maximum.at(known_until, calls["queue"][proves_progress], np.flatnonzero(proves_progress))
    # What a crash left in the queue may never have run, so it gets no estimate.
    commands = commands[commands <= known_until[calls["queue"][commands]]]
    _estimate(calls, commands)
    for at in positions_by(calls["queue"][commands]):
        _line_up(calls, commands[at])
    return on_host


def _measured(calls: Table, times: Table) -> list[int]:
    rows = np.searchsorted(calls["index"], times["command"])
    logged = rows < len(calls)
    logged[logged] = calls["index"][rows[logged]] == times["command"][logged]
    rows, times = rows[logged], times[logged]
    calls["outcome"][rows] = times["status"]
    sound = (times["status"] == 0) & (times["start_ns"] > 0)
    sound &= times["end_ns"] >= times["start_ns"]
    on_host = false_clocks(calls, rows[sound], times[sound])
    sound &= ~np.isin(calls["device"][rows], on_host)
    rows, times = rows[sound], times[sound]
    calls["timed"][rows] = True
    calls["took"][rows] = (times["end_ns"] - times["start_ns"]) * 1e-9
    has_queued = (times["queued_ns"] > 0) & (times["queued_ns"] <= times["start_ns"])
    queued_ns = np.where(has_queued, times["queued_ns"], times["start_ns"])
    called = calls["start"][rows]
    for at in positions_by(calls["device"][rows], called // _STEADY_S):
        # A command is queued after its call began, so each gives a least offset between the clocks.
        zero_ns = queued_ns[at[0]]
        offset = (called[at] - (queued_ns[at] - zero_ns) * 1e-9).max()
        calls["ran_from"][rows[at]] = (times["start_ns"][at] - zero_ns) * 1e-9 + offset
    calls["ran_to"] = calls["ran_from"] + calls["took"]
    return on_host


def _estimate(calls: Table, commands: Table) -> None:
    """A command that was left out of the sample takes the time of the last timed one like it."""
    kind = [calls[name][commands] for name in ("call", "code", "amount", "queue")]
    for at in positions_by(*kind, fewest=2):
        rows = commands[at]
        latest = np.maximum.accumulate(np.where(calls["timed"][rows], np.arange(len(rows)), 0))
        calls["took"][rows] = calls["took"][rows[latest]]


def _line_up(calls: Table, rows: Table) -> None:
    """One queue's commands. An estimated one runs as early as it can."""
    timed, blocking = calls["timed"][rows], calls["flags"][rows] & BLOCKING != 0
    if not timed.all():
        earliest = np.where(blocking, calls["start"][rows], calls["end"][rows])
        earliest = np.where(timed, calls["ran_from"][rows], earliest)
        took = np.nan_to_num(calls["took"][rows])
        starts = _in_turn(earliest, took, timed)
        # Estimates that are too long must not run into a measured command, or past a return.
        limits = np.where(timed, earliest, np.where(blocking, calls["end"][rows], np.inf))
        limits = np.minimum.accumulate(limits[::-1])[::-1]
        calls["ran_from"][rows] = np.where(timed, earliest, np.minimum(starts, limits))
        ends = starts + took
        calls["ran_to"][rows] = np.where(timed, calls["ran_to"][rows], np.minimum(ends, limits))
    before = np.append(0, np.maximum.accumulate(calls["ran_to"][rows])[:-1])
    ready = np.maximum(calls["start"][rows], before)
    calls["ready"][rows] = np.minimum(ready, calls["ran_from"][rows])


def _in_turn(earliest: Seconds, took: Seconds, is_fixed: Table) -> Seconds:
    """Each starts when the one before it ends, or at its earliest if that is later or fixed."""
    before = np.cumsum(took) - took
    slack = earliest - before
    # A running maximum of the slack, lifted at each fixed one so that it starts afresh there.
    firsts = np.union1d(0, np.flatnonzero(is_fixed))
    steps = np.maximum.reduceat(slack, firsts)[:-1] - slack[firsts[1:]]
    lift = np.repeat(np.append(0, np.cumsum(steps)), np.diff(firsts, append=len(slack)))
    return np.asarray(np.maximum.accumulate(slack + lift) - lift + before)
