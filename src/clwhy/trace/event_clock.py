"""Checks traced event times against the host's clock, and times by the host's in their place."""

import numpy as np

from clwhy.trace.format import BLOCKING, COMMANDS, WAITING, ApiCall, Table, has_flag, is_call
from clwhy.trace.spans import Seconds, positions_by

_WINDOW_S = 0.25  # a device's clock may stand still while it sleeps
_SLACK, _TICK_S = 0.1, 0.001
_EARLIEST_NS = 1000  # no clock is younger than this when a command starts
_STRAY_SHARE = 0.1  # of the windows
_AT_ONCE_S = 0.001


def false_clocks(calls: Table, rows: Table, times: Table) -> list[int]:
    """The devices whose times cannot be true. `rows` are the calls that `times` belong to."""
    found, called, done = [], calls["start"][rows], _done_by(calls)[rows]
    for own in positions_by(calls["device"][rows]) if len(rows) else ():
        zero_ns = times["start_ns"][own].min()
        starts, ends = ((times[name][own] - zero_ns) * 1e-9 for name in ("start_ns", "end_ns"))
        misfits = [
            not _fit(called[own][at], done[own][at], starts[at], ends[at])
            for at in positions_by(called[own] // _WINDOW_S)
        ]
        if times["start_ns"][own].max() < _EARLIEST_NS or np.mean(misfits) > _STRAY_SHARE:
            found.append(int(calls["device"][rows[own[0]]]))
    return found


def time_by_host(calls: Table, devices: list[int]) -> None:
    """Only of a command that ran alone and was awaited at once."""
    rows = np.flatnonzero(is_call(calls, *COMMANDS, *WAITING) & (calls["status"] == 0))
    steps = calls[rows]
    is_wait = is_call(steps, *WAITING)
    drains = (is_wait | has_flag(steps, BLOCKING)) & steps["returned"]
    alone = np.append(True, drains[:-1]) & ~is_wait & np.isin(steps["device"], devices)
    awaited = (is_wait & drains)[1:] & (steps["start"][1:] - steps["end"][:-1] < _AT_ONCE_S)
    ends = np.append(np.where(awaited, steps["end"][1:], np.nan), np.nan)
    ends = np.where(drains, steps["end"], ends)
    known = alone & ~np.isnan(ends)
    rows, starts, ends = rows[known], steps["start"][known], ends[known]
    calls["timed"][rows], calls["took"][rows] = True, ends - starts
    calls["ran_from"][rows], calls["ran_to"][rows] = starts, ends


def _fit(called: Seconds, done: Seconds, starts: Seconds, ends: Seconds) -> bool:
    """Whether one offset between the clocks puts each command between its call and its wait."""
    slack = _TICK_S + _SLACK * (done[np.isfinite(done)].max(initial=called.max()) - called.min())
    return bool((called - starts).max() <= (done - ends).min() + slack)


def _done_by(calls: Table) -> Seconds:
    """For each call, when the host knew its command to be done, if ever."""
    done = np.full(len(calls), np.inf)
    for at in positions_by(calls["queue"]) if len(calls) else ():
        finishes = (calls["call"][at] == ApiCall.Finish) & (calls["status"][at] == 0)
        at_finish = at[finishes & calls["returned"][at]]
        at_finish = at_finish[np.argsort(calls["start"][at_finish])]
        following = np.searchsorted(calls["start"][at_finish], calls["end"][at])
        done[at] = np.append(calls["end"][at_finish], np.inf)[following]
    blocks = has_flag(calls, BLOCKING) & calls["returned"]
    return np.where(blocks, calls["end"], done)
