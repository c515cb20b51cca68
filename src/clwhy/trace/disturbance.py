"""Keeps the layer's pauses, and the driver's compiler, out of the kernels' times.

A launch right after a pause finds an idle device and other data in its caches. Where the program
made like launches in peace, their time stands in for it.
"""

import numpy as np

from clwhy.trace.format import HOST_DATA, LAUNCHES, ApiCall, Table, has_flag, is_call
from clwhy.trace.spans import Spans, is_first, positions_by

_NEAREST = 8
_SIZE_TOLERANCE = 0.05
_SEARCHED = 64  # of the kernel's launches, on each side
# A pause can double a launch's time, or add this to a short one. More has another cause.
_MOST_ADDED_S = 1e-4
_LEAST_COMPILE_S = 0.01
_SOON_S = 0.5


def forget_held_up(calls: Table) -> None:
    """PoCL compiles when it is asked for a binary, and ends no launch's event until it is done."""
    asked = calls.compress(calls["call"] == ApiCall.GetProgramInfo)
    compiling = Spans.in_calls(asked.compress(asked["end"] - asked["start"] > _LEAST_COMPILE_S))
    rows = np.flatnonzero(is_call(calls, *LAUNCHES) & calls["timed"])
    took = calls["took"][rows]
    inside = compiling.within(calls["ran_from"][rows], calls["ran_to"][rows])
    _forget(calls, rows[(took > _LEAST_COMPILE_S) & (inside > took / 2)])


def forget_deadlocked(calls: Table) -> None:
    """A command that ends soon after the layer gave up on it was waiting for the program.

    One that shares memory with the host may have been, however late it ends.
    """
    for wait in calls.compress(calls["call"] == ApiCall.GiveUp):
        outlasted = (calls["ran_from"] < wait["end"]) & (calls["ran_to"] > wait["end"])
        soon = calls["ran_to"] < wait["end"] + _SOON_S
        calls["held_up"] |= outlasted & (soon | has_flag(calls, HOST_DATA))
    _forget(calls, np.flatnonzero(calls["held_up"]))


def _forget(calls: Table, rows: Table) -> None:
    calls["timed"][rows] = False
    for name in ("took", "ran_from", "ran_to"):
        calls[name][rows] = np.nan


def mark_disturbed(calls: Table) -> None:
    """Fills in `disturbed` and `cold`."""
    launches = np.flatnonzero(is_call(calls, *LAUNCHES) & (calls["status"] == 0))
    following = np.searchsorted(launches, np.flatnonzero(calls["call"] == ApiCall.Pause))
    calls["disturbed"][launches[following[following < len(launches)]]] = True
    calls["cold"][launches] = is_first(calls["code"][launches], calls["device"][launches])


def correct_disturbed(calls: Table) -> None:
    """Changes `took`, and leaves what the pause added in `excess`. A cold launch has no like."""
    doubtful = calls["disturbed"] & calls["timed"] & ~calls["cold"]
    timed = np.flatnonzero(is_call(calls, *LAUNCHES) & calls["timed"])
    for group in positions_by(calls["code"][timed], fewest=2):
        rows = timed[group]
        for at in np.flatnonzero(doubtful[rows]):
            _correct(calls, rows[at], calls.take(rows[max(at - _SEARCHED, 0) : at + _SEARCHED]))


def _correct(calls: Table, row: int, near: Table) -> None:
    is_alike = (near["fresh_bytes"] > 0) == (calls["fresh_bytes"][row] > 0)
    like = nearest_like(near.compress(is_alike & ~near["disturbed"]), calls[row])
    if not len(like):
        return
    took, usual = calls["took"][row], np.median(like["took"])
    if 0 < took - usual <= max(usual, _MOST_ADDED_S):
        calls["took"][row], calls["excess"][row] = usual, took - usual
        calls["ran_to"][row] -= took - usual


def nearest_like(launches: Table, one: Table) -> Table:
    """Warm, timed launches with its arguments; failing those, with about its size."""
    alike = launches["timed"] & ~launches["cold"]
    alike &= (launches["code"] == one["code"]) & (launches["device"] == one["device"])
    size = float(one["amount"])
    alike &= abs(launches["amount"].astype(float) - size) <= _SIZE_TOLERANCE * size
    same = alike & (launches["detail"] == one["detail"])
    like = launches.compress(same if same.any() else alike)
    return like.take(np.argsort(abs(like["index"] - one["index"]), kind="stable")[:_NEAREST])
