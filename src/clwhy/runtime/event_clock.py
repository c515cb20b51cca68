"""Checks a driver's event times against the host's clock, and times by the host's in their place.

Rusticl 22 gives every event start 2 and end 3. Apple's driver counts in other units.
"""

import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

import pyopencl as cl

_SLACK = 0.1
_TICK_S = 0.0002  # of a coarse timer
_LONG_ENOUGH_S, _TOO_LONG_S = 0.003, 0.05
_BUSY_HOST = 10  # the most that one stretches the quickest of a few launches
_TRIES = 5
_MOST_ROUNDS = 1 << 22


class Stamps(NamedTuple):
    """In nanoseconds."""

    queued: int
    start: int
    end: int


class HostTimed:
    """An event whose times are the host's: from its enqueue, on an idle queue, to its end."""

    def __init__(self, queue: cl.CommandQueue, enqueue: Callable[[], cl.Event], waiter: Executor):
        queue.finish()
        waiter.submit(int).result()  # the one before has its end
        self._start = time.perf_counter_ns()
        self._event = enqueue()
        self._end = waiter.submit(self._await)

    @property
    def profile(self) -> Stamps:
        return Stamps(self._start, self._start, self._end.result())

    @property
    def command_execution_status(self) -> int:
        return self._event.command_execution_status

    def wait(self) -> None:
        self._end.result()

    def _await(self) -> int:
        self._event.wait()
        return time.perf_counter_ns()


class _Reading(NamedTuple):
    """In seconds. The launch ran between the host's two."""

    before: float
    after: float
    start: float
    end: float


def events_are_true(spin: Callable[[int], cl.Event]) -> bool:
    """`spin` enqueues so many rounds of work. A busy host only widens what its readings allow."""

    def read(rounds: int) -> _Reading:
        before, event = time.perf_counter_ns(), spin(rounds)
        event.wait()
        stamps = (before, time.perf_counter_ns(), event.profile.start, event.profile.end)
        return _Reading(*(stamp * 1e-9 for stamp in stamps))

    spin(0).wait()  # a driver may compile now
    try:
        readings = [read(0), read(0)]
        empty_s, rounds = min(one.after - one.before for one in readings), 16
        while rounds <= _MOST_ROUNDS and readings[-1].end - readings[-1].start < _LONG_ENOUGH_S:
            readings.append(read(rounds))
            if _misses_the_work(readings[-1], empty_s) and all(
                _misses_the_work(read(rounds), empty_s) for _ in range(_TRIES)
            ):
                return False
            if not _fit(readings):
                return False
            rounds *= 4
        return _fit([*readings, read(0)])
    except cl.Error as error:
        if error.code == cl.status_code.PROFILING_INFO_NOT_AVAILABLE:
            return False
        raise


def _misses_the_work(one: _Reading, empty_s: float) -> bool:
    work_s = one.after - one.before - 2 * empty_s
    return work_s > max(_TOO_LONG_S, _BUSY_HOST * (one.end - one.start))


def _fit(readings: list[_Reading]) -> bool:
    """Whether one offset between the clocks puts each event between its two host readings."""
    least = max(one.before - one.start for one in readings)
    most = min(one.after - one.end for one in readings)
    slack = _TICK_S + _SLACK * (readings[-1].after - readings[0].before)
    return least <= most + slack and all(one.start <= one.end for one in readings)
