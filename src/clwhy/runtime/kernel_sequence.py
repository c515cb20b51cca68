"""Launches that are timed as one: a sequence, or a kernel with its children."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from clwhy.records.errors import LaunchError
from clwhy.records.launch import Launch
from clwhy.runtime.device import BuiltKernel, Device, DriverError, Event, duration_s


class SequenceEntry(NamedTuple):
    kernel: BuiltKernel
    launch: Launch
    repeat: int = 1
    nests: bool = False  # it launches children
    number: int | None = None  # in its sequence


@dataclass(frozen=True)
class LaunchEvent:
    """One launch. It reads like an event, so that one piece of code times both."""

    event: Event
    nests: bool
    on_host: tuple[int, int] | None = None  # start and end, where the events cannot be used

    @property
    def start(self) -> int:
        return self.on_host[0] if self.on_host else self.event.profile.start

    @property
    def end(self) -> int:
        if self.on_host:
            return self.on_host[1]
        return completed_ns(self.event) if self.nests else self.event.profile.end


@dataclass(frozen=True)
class SequenceEvent:
    """One run of a chain, from the start of its first launch to the end of its last."""

    parts: list[list[LaunchEvent]]  # for each link

    @property
    def profile(self) -> "SequenceEvent":
        return self

    @property
    def start(self) -> int:
        return next(link[0] for link in self.parts if link).start

    @property
    def end(self) -> int:
        return self._last.end

    def wait(self) -> None:
        self._last.event.wait()

    def link_seconds(self) -> list[float]:
        return [sum(part.end - part.start for part in link) * 1e-9 for link in self.parts]

    @property
    def _last(self) -> LaunchEvent:
        return next(link[-1] for link in reversed(self.parts) if link)


def completed_ns(event: Event) -> int:
    """When the last child ended. Some drivers lack that time, and put it into the parent's end."""
    with suppress(DriverError):
        return max(event.profile.end, getattr(event.profile, "complete", 0))
    return event.profile.end


class KernelSequence:
    """It is used as a Kernel is. Its launches are its own, so it ignores the one that is passed."""

    def __init__(self, device: Device, links: Sequence[SequenceEntry], on_host: bool = False):
        self._device = device
        self.links = links
        self._on_host = on_host

    def enqueue(self, _: Launch | None = None) -> SequenceEvent:
        return SequenceEvent(
            [[self._start(link) for _ in range(link.repeat)] for link in self.links]
        )

    def run(self, _: Launch | None = None) -> float:
        stretch = self.enqueue()
        stretch.wait()
        return duration_s(stretch)

    def _start(self, link: SequenceEntry) -> LaunchEvent:
        start = time.perf_counter_ns()
        try:
            event = link.kernel.enqueue(link.launch)
        except LaunchError as error:
            which = f" (launch {link.number}, {link.kernel.name})" if link.number else ""
            raise LaunchError(f"{error}{which}") from None
        if not self._on_host:
            return LaunchEvent(event, link.nests)
        self._device.finish()
        return LaunchEvent(event, link.nests, (start, time.perf_counter_ns()))
