"""Builds programs in other processes, while the worker goes on timing.

Threads would not do: NVIDIA's driver compiles one program at a time in each process.
"""

import dataclasses
import queue
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple, Self

from clwhy.cases.arguments import Runnable
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import DeviceError
from clwhy.runtime.capacity import affordable_workers
from clwhy.runtime.device import Device
from clwhy.runtime.harness import programs_of
from clwhy.runtime.worker import Worker

_MOST = 4  # one process writes the variants, and keeps no more of them busy
_WORTH_STARTING = 8  # programs


class Binary(NamedTuple):
    data: bytes
    log: str


class PendingBuild(NamedTuple):
    runnable: Runnable
    binary: Future[Binary | None]  # None: the worker is to build it


class Builders:
    """There are none for a CPU, whose cores the timing needs. Leaving the context ends them."""

    def __init__(self, worker: Worker):
        spare = affordable_workers(worker.device, 0) - 1  # the worker is one
        self.size = min(spare, _MOST) if worker.device.kind != "cpu" else 0
        self._worker = worker
        self._asked: set[tuple[str, str]] = set()
        self._builds: queue.SimpleQueue[PendingBuild | None] = queue.SimpleQueue()
        self._running: list[tuple[Worker, threading.Thread]] = []
        self._is_ready, self._is_over = threading.Event(), threading.Event()
        self._is_useless = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        for builder, thread in self._running:
            while thread.is_alive():
                self._builds.put(None)
                builder.stop()
                thread.join(0.02)

    def start(self, runnable: Runnable) -> PendingBuild:
        build, key = PendingBuild(runnable, Future()), (runnable.text, runnable.options)
        is_new = not (runnable.binary or key in self._asked)
        self._asked.add(key)
        if len(self._asked) >= _WORTH_STARTING and not self._running:
            self._hire()
        if is_new and self._is_ready.is_set() and not self._is_useless:
            self._builds.put(build)
        else:
            build.binary.set_result(None)
        return build

    def finish(self, pending: PendingBuild, limit_s: float) -> bool:
        """Hands it to the worker, if it is built in time. One that failed is built there again."""
        try:
            binary = pending.binary.result(max(limit_s, 0))
        except TimeoutError:
            pending.binary.cancel()
            return False
        if binary and not self._is_useless:
            try:
                if binary.data:
                    runnable = pending.runnable
                    self._worker.call(_adopt, runnable.text, runnable.options, binary)
                self._is_useless = not binary.data
            except DeviceError:
                self._is_useless = True  # each binary that does not load may cost a new worker
        return True

    def build(self, runnables: Sequence[Runnable], limit_s: float) -> int:
        """How many of the first are built in time, or left to the worker."""
        end = time.monotonic() + limit_s
        started = [*map(self.start, runnables)]
        done = [self.finish(pending, end - time.monotonic()) for pending in started]
        return [*done, False].index(False)

    def _hire(self) -> None:
        device = self._worker.device
        for _ in range(self.size):
            builder = Worker(str(device.index), self._worker.timeout_s)
            thread = threading.Thread(target=self._serve, args=(builder, device), daemon=True)
            self._running.append((builder, thread))
            thread.start()

    def _serve(self, builder: Worker, device: DeviceInfo) -> None:
        # The system or the device may refuse another process. Leaving closes its pipe mid-write.
        with suppress(DeviceError, OSError, ValueError), builder:
            if builder.fault_of(device):
                return
            self._is_ready.set()
            while (build := self._builds.get()) and not self._is_over.is_set():
                if not build.binary.set_running_or_notify_cancel():
                    continue
                binary = None
                try:
                    with suppress(DeviceError, OSError):
                        binary = builder.call(
                            build_binary, build.runnable.text, build.runnable.options
                        )
                finally:
                    build.binary.set_result(binary)


def build_binary(device: Device, text: str, options: str) -> Binary:
    program = device.build(text, options)
    return Binary(program.binary, program.log)


def _adopt(device: Device, text: str, options: str, binary: Binary) -> None:
    programs = programs_of(device)
    if (text, options) not in programs:
        programs[text, options] = dataclasses.replace(
            device.build(binary.data, options), log=binary.log
        )
