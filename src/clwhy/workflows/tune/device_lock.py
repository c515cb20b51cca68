"""Lets workers build side by side, and time one at a time on a quiet device."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from clwhy.records.device import DeviceInfo


class DeviceLock:
    def __init__(self, device: DeviceInfo):
        # An integrated GPU shares its memory and its power with the cores that compile.
        self.is_host = device.kind == "cpu"
        self._feels_host = self.is_host or bool(device.shares_host_memory)
        self._changed = threading.Condition()
        self._sharing = 0
        self._claims = 0
        self._owner = threading.Lock()

    def host_work(self) -> AbstractContextManager[None]:
        return self._shared() if self._feels_host else nullcontext()

    def first_launch(self) -> AbstractContextManager[None]:
        """CPU runtimes do most of their compiling here, so it must not be serial."""
        return self._shared() if self.is_host else self.alone()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._claims += 1
            self._changed.wait_for(lambda: not self._sharing)
        try:
            with self._owner:
                yield
        finally:
            with self._changed:
                self._claims -= 1
                self._changed.notify_all()

    @contextmanager
    def _shared(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._claims)
            self._sharing += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharing -= 1
                self._changed.notify_all()
