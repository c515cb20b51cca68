"""Worker processes that share a search, each driven by a thread. Builds dominate, hence many."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Self

from clwhy.records.device import DeviceInfo
from clwhy.records.errors import DeviceError, InputError
from clwhy.runtime.capacity import PROCESS_BYTES, affordable_workers
from clwhy.runtime.choice import ranked
from clwhy.runtime.head_start import HeadStart
from clwhy.runtime.worker import Worker

if TYPE_CHECKING:
    from clwhy.workflows.tune.table import TuneTable

_CANDIDATES_PER_WORKER = 4  # fewer do not repay its start
_GRACE_S = 1.0
_FIRST_WAVE = 4


def useful_workers(table: "TuneTable", device: DeviceInfo, configurations: int) -> int:
    """CPU runtimes compile for each group shape. Others build once, if only the launch changes."""
    if not (table.defines or table.option_names or device.kind == "cpu"):
        return 1
    return max(1, min(affordable_workers(device, 0), configurations // _CANDIDATES_PER_WORKER))


class WorkerPool:
    """A few start as early as they can: a GPU's driver may take seconds to open in each.

    Those that open it at the same time slow each other, so the rest come as the search begins.
    """

    def __init__(self, wanted: str | None, timeout_s: float, jobs: int | None):
        self.stopping = threading.Event()
        self.size = self.joined = 0
        self._wanted, self._timeout_s, self._jobs = wanted, timeout_s, jobs
        self.first = self._worker(0)
        self._added: list[tuple[Worker, threading.Thread]] = []
        self._briefed = threading.Event()
        self._task: Callable[[Worker], None] = lambda worker: None
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        self.first.spawn()
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()
        self.first.__exit__()

    def expect(self, table: "TuneTable") -> None:
        """Adds as many as a GPU would likely use."""
        self.resize(useful_workers(table, DeviceInfo(), math.prod(map(len, table.values.values()))))

    def choose_device(self) -> None:
        """Once the first is entered. A device that takes just one process must take that."""
        first = self.first
        if self._added and first.fault_of(ranked(first.devices, self._wanted)[0]):
            self._dismiss()
            self.stopping.clear()
            self._briefed.clear()
            first.forget_faults()
        self._wanted = str(first.device.index)

    def resize(self, size: int) -> None:
        """Unless the user has chosen."""
        self.size = self._jobs or size
        for number in range(len(self._added) + 1, self.size):
            worker = self._worker(number)
            thread = threading.Thread(target=self._serve, args=(worker, number), daemon=True)
            self._added.append((worker, thread))
            thread.start()

    def brief(self, task: Callable[[Worker], None]) -> None:
        """The added workers begin it as soon as they can."""
        self._task = task
        self._briefed.set()

    def run(self, is_over: Callable[[], bool]) -> None:
        """The first worker joins the task, until `is_over` says so."""
        own = threading.Thread(target=self._serve_first, daemon=True)
        threads, grace_s = [own, *(thread for _, thread in self._added)], 0.1
        own.start()
        try:
            while not (is_over() or self._error) and any(t.is_alive() for t in threads):
                self.stopping.wait(0.02)
            grace_s = _GRACE_S  # the first worker is needed again, and slow to replace
        finally:
            self._dismiss()
            own.join(grace_s)
            _end([(self.first, own)])
        if self._error:
            raise self._error

    def _worker(self, number: int) -> Worker:
        start = HeadStart("clwhy.workflows.tune.jobs", 2 * (number + 1) * PROCESS_BYTES)
        return Worker(self._wanted, self._timeout_s, head_start=start)

    def _dismiss(self) -> None:
        self.stopping.set()
        self._briefed.set()
        _end(self._added)
        self._added = []

    def _serve(self, worker: Worker, number: int) -> None:
        if number >= _FIRST_WAVE:
            self._briefed.wait()
            if self.stopping.is_set() or number >= self.size:
                return
        # A device may refuse a second process, or have no room for it. The others go on.
        with self._relaying(), suppress(DeviceError, InputError), worker:
            device = ranked(worker.devices, worker.wanted)[0]
            has_room = self._jobs or number < affordable_workers(device, 0)
            if not has_room or self.stopping.is_set() or worker.fault_of(device):
                return
            from clwhy.workflows.tune import jobs

            worker.call(jobs.warm_up)
            self._briefed.wait()
            if number < self.size:
                self._work(worker)

    def _serve_first(self) -> None:
        with self._relaying():
            self._work(self.first)

    def _work(self, worker: Worker) -> None:
        if not self.stopping.is_set():
            self.joined += 1
            self._task(worker)

    @contextmanager
    def _relaying(self) -> Iterator[None]:
        """A thread's error is raised by `run`."""
        try:
            yield
        except Exception as error:
            if not self.stopping.is_set():  # else it comes from the killing of its worker
                self._error = error


def _end(pairs: list[tuple[Worker, threading.Thread]]) -> None:
    while alive := [(worker, thread) for worker, thread in pairs if thread.is_alive()]:
        for worker, _ in alive:
            worker.stop()
        for _, thread in alive:
            thread.join(0.02)
