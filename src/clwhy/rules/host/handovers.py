"""Runs of launches in a trace in which each work-item takes up only what it stored itself."""

import itertools
from collections.abc import Iterator

import numpy as np

from clwhy.analysis.own_elements import BufferUse, buffer_uses
from clwhy.frontend.tree import LOOPS
from clwhy.rules.host.host_trace import HostTrace
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, is_call

_WINDOW = 96  # commands, from the middle of the run
_FEWEST = 3

_Uses = dict[int, BufferUse]  # by the buffer's serial


def handovers(traced: HostTrace) -> Iterator[list[Table]]:
    """For each launch of a run, its row each time that the run comes."""
    commands = traced.process.commands
    follows = _follows(traced, commands)
    start = max((len(commands) - _WINDOW) // 2, 0)
    window, known = range(start, min(start + _WINDOW, len(commands))), dict[int, _Uses | None]()

    def uses(at: int) -> _Uses | None:
        if at not in known:
            known[at] = _uses(traced, commands[at])
        return known[at]

    runs: dict[tuple[int, ...], None] = {}
    for first in window:
        run = [first]
        for at in itertools.takewhile(lambda at: follows[at], range(first + 1, window.stop)):
            codes = commands["code"][run].tolist()
            if commands["code"][at] in codes or not _joins([*map(uses, run)], uses(at)):
                break
            run.append(at)
        if run[1:]:
            runs[tuple(commands["code"][run].tolist())] = None
    taken: set[int] = set()
    for kinds in sorted(runs, key=len, reverse=True):
        room = len(commands) - len(kinds) + 1
        fits = np.ones(room, bool)
        for step, code in enumerate(kinds):
            fits &= (commands["code"] == code)[step:][:room] & follows[step or 1 :][:room]
        if taken.isdisjoint(kinds) and fits.sum() >= _FEWEST:
            taken.update(kinds)
            yield [commands.take(np.flatnonzero(fits) + step) for step in range(len(kinds))]


def _follows(traced: HostTrace, commands: Table) -> Table:
    """Whether each is a launch right behind another of its size, in its queue."""
    process = traced.process
    rows = process.geometry_rows[np.searchsorted(process.calls["index"], commands["index"])]
    is_launch = is_call(commands, *fmt.LAUNCHES) & (rows >= 0)
    follows = np.zeros(len(commands), bool)
    if is_launch.any():
        sizes = process.geometries["global"][rows]
        follows[1:] = is_launch[1:] & is_launch[:-1] & (sizes[1:] == sizes[:-1]).all(axis=1)
        follows[1:] &= commands["queue"][1:] == commands["queue"][:-1]
    return follows


def _uses(traced: HostTrace, launch: np.void) -> _Uses | None:
    """None unless its kernel is one short pass, and all that it touches is known."""
    survey = traced.sources.survey(int(launch["code"]))
    if survey is None or survey.unseen or any(node.kind in LOOPS for node in survey.nodes):
        return None
    calls = traced.process.only(ApiCall.SetKernelArg)
    own = calls.compress(
        (calls["subject"] == launch["subject"]) & (calls["index"] < launch["index"])
    )
    latest = {at: own[own["code"] == at][-1] for at in np.unique(own["code"]).tolist()}
    numbers = {at: int(row["detail"]) for at, row in latest.items() if row["event"] != fmt.OBJECT}
    found: _Uses = {}
    for at, use in buffer_uses(survey, numbers).items():
        if at in numbers or at not in latest:
            return None
        buffer = int(latest[at]["detail"])
        other = found.get(buffer, use)
        offset = use.offset if use.offset == other.offset else None
        found[buffer] = BufferUse(use.loads or other.loads, use.stores or other.stores, offset)
    return found


def _joins(earlier: list[_Uses | None], later: _Uses | None) -> bool:
    if later is None or None in earlier:
        return False
    pairs = [
        (one[buffer], use)
        for one in earlier
        if one
        for buffer, use in later.items()
        if buffer in one
    ]
    clashes = [(first, second) for first, second in pairs if first.stores or second.stores]
    is_fed = any(first.stores and second.loads for first, second in clashes)
    return is_fed and all(
        first.offset and first.offset == second.offset for first, second in clashes
    )
