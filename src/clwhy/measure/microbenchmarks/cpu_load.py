"""How much of a CPU device's time the microbenchmarks get. Other programs take the rest."""

import os
import time

from clwhy.records.device import DeviceInfo

IDLE_PERCENT = 72  # one busy program on two cores leaves two thirds at most


def cores(info: DeviceInfo) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(info.compute_units or 1, allowed or 1)


class CpuShare:
    """Start it before launches that fill the device. CPU drivers run inside this process."""

    def __init__(self, info: DeviceInfo):
        self._cores = cores(info)
        self._used_s, self._start_s = time.process_time(), time.perf_counter()

    def percent(self) -> float:
        used = (time.process_time() - self._used_s) / (time.perf_counter() - self._start_s)
        return min(100, 100 * used / self._cores)
