"""Worker processes that share a search, each driven by a thread. Builds dominate, hence many."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from clwhy.records.device import DeviceInfo
from clwhy.records.errors import DeviceError
from clwhy.runtime.worker import Worker
from clwhy.workflows.tune import jobs

_MOST_WORKERS = 12
_PROCESS_BYTES = 768 << 20  # an allowance for a driver's context and compiler
_GRACE_S = 1.0


def affordable_workers(device: DeviceInfo, buffer_bytes: int) -> int:
    """Each has its own buffers, and spares of those it restores. They may take half the memory."""
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min(host_bytes, device.global_memory_bytes or host_bytes)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    spare = (cores or 1) - (device.kind != "cpu")  # one feeds the device
    return max(1, min(spare, _MOST_WORKERS, memory // 2 // (2 * buffer_bytes + _PROCESS_BYTES)))


class WorkerPool:
    """Entering it starts the added workers, so that they load while the baseline is taken."""

    def __init__(self, first: Worker, size: int):
        self.stopping = threading.Event()
        self.size = size
        self.joined = 0
        self._workers = [first]
        self._workers += [Worker(str(first.device.index), first.timeout_s) for _ in range(size - 1)]
        self._threads = [
            threading.Thread(target=self._serve, args=(number,), daemon=True)
            for number in range(size)
        ]
        self._briefed = threading.Event()
        self._task: Callable[[Worker], None] = lambda worker: None
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(0)

    def run(self, task: Callable[[Worker], None], is_over: Callable[[], bool]) -> None:
        """Each worker does the task, until `is_over` says so."""
        self._task = task
        self._briefed.set()
        while not (is_over() or self._error) and any(t.is_alive() for t in self._threads):
            self.stopping.wait(0.02)
        self._stop(_GRACE_S)  # the first worker is needed again, and slow to replace
        if self._error:
            raise self._error

    def _stop(self, grace_s: float) -> None:
        self.stopping.set()
        self._briefed.set()
        pairs = list(zip(self._threads, self._workers, strict=True))
        for worker in self._workers[1:]:
            worker.stop()
        self._threads[0].join(max(grace_s, 0.1))
        while alive := [(thread, worker) for thread, worker in pairs if thread.is_alive()]:
            for thread, worker in alive:
                worker.stop()
                thread.join(0.02)

    def _serve(self, number: int) -> None:
        try:
            if number == 0:
                self._work(number)
                return
            # A device may refuse a second process, or have no room for it. The others go on.
            with suppress(DeviceError), self._workers[number] as worker:
                worker.call(jobs.warm_up)
                self._work(number)
        except Exception as error:
            if not self.stopping.is_set():  # else it comes from the killing of its worker
                self._error = error

    def _work(self, number: int) -> None:
        self._briefed.wait()
        if number < self.size and not self.stopping.is_set():
            self.joined += 1
            self._task(self._workers[number])
