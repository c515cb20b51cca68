"""Times the slices that a profile asks for, within a budget."""

import dataclasses
import math
import time
from collections import Counter
from collections.abc import Iterable

from clwhy.analysis.effects import groups_interact
from clwhy.analysis.slicing import Slice, Slicer
from clwhy.cases.arguments import Runnable
from clwhy.measure.profiling.timing import SliceTime, time_slices
from clwhy.measure.profiling.variants import variant
from clwhy.measure.slabs import Slabs
from clwhy.records.errors import DeviceError
from clwhy.records.launch import Launch
from clwhy.runtime.builders import Builders
from clwhy.runtime.speedup import rough_time
from clwhy.runtime.worker import Worker

# A slice does less than the whole. If it takes longer, cutting changed how the rest is compiled.
MOST_OF_THE_WHOLE = 1.1
_MOST_NOISE = 0.1
_RUNS = 150  # that a budget should have room for
_TYPICAL = 2
_TRIES = 2
_FOR_BUILDING = 0.8


class SliceTimer:
    def __init__(
        self,
        worker: Worker,
        builders: Builders,
        slicer: Slicer,
        runnable: Runnable,
        budget_s: float,
    ):
        self.slicer = slicer
        self.whole: Slice = frozenset(slicer.statements)
        self.times: dict[Slice, SliceTime] = {}
        self._worker, self._builders, self._runnable = worker, builders, runnable
        self._deadline = time.monotonic() + budget_s
        self._tries: Counter[Slice] = Counter()
        self._part: tuple[Slabs, Launch] | None = None
        self.group_fraction = 1.0  # of the launch, on which the slices run

    def shorten(self, launch: Launch, time_s: float, fewest_groups: int) -> None:
        """A long launch is profiled on its middle groups, if those take their share of the time."""
        slabs = Slabs.of(launch)
        wanted = max(self.seconds_left / _RUNS / time_s, fewest_groups / launch.groups)
        count = math.ceil(wanted * slabs.count)
        if 2 * count > slabs.count or groups_interact(self.slicer.survey):
            return
        first = (slabs.count - count) // 2
        self._part, fraction = (slabs, slabs.share(first, first + count)), count / slabs.count
        try:
            part_s = self._worker.call(rough_time, self._variant(self.whole))
        except DeviceError:
            part_s = 0
        if 1 / _TYPICAL <= part_s / (time_s * fraction) <= _TYPICAL:
            self.group_fraction = fraction
        else:
            self._part = None

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def is_new(self, kept: Slice) -> bool:
        """One that noise or the deadline spoilt gets a second try."""
        return self.fraction(kept) is None and self._tries[kept] < _TRIES

    def fraction(self, kept: Slice) -> float | None:
        """Of the whole kernel's time. None if it was not timed."""
        timed = self.times.get(kept)
        return 1.0 if kept == self.whole else timed.fraction if timed else None

    def measure(self, slices: Iterable[Slice], limit_s: float) -> None:
        """The first are timed first."""
        wanted = [kept for kept in dict.fromkeys(slices) if self.is_new(kept)]
        self._tries.update(wanted)
        if not wanted or limit_s <= 0:
            return
        # The whole is written as the slices are, so that only the cuts set them apart.
        whole, *variants = map(self._variant, [self.whole, *wanted])
        end = time.monotonic() + limit_s
        built = self._builders.build([whole, *variants], _FOR_BUILDING * limit_s) - 1
        if built < 1:
            self._deadline = 0
            return
        wanted, variants = wanted[:built], variants[:built]
        limit_s = max(end - time.monotonic(), (1 - _FOR_BUILDING) * limit_s)
        try:
            times = self._worker.call(time_slices, whole, variants, limit_s)
        except DeviceError:
            self._deadline = 0  # a driver that fails on one slice is not given more
            return
        for kept, timed in zip(wanted, times, strict=True):
            if timed and timed.fraction <= MOST_OF_THE_WHOLE and (timed.noise or 0) <= _MOST_NOISE:
                self.times[kept] = timed

    def _variant(self, kept: Slice) -> Runnable:
        runnable = variant(self.slicer, kept, self._runnable)
        if self._part is None:
            return runnable
        slabs, launch = self._part
        return dataclasses.replace(slabs.with_whole_ids(runnable), launch=launch)
