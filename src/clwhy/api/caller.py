"""The process that called the Python interface, as its child sees it."""

import contextlib
import logging
import os
import pickle
import threading
from collections.abc import Callable, Iterator

from clwhy.runtime.worker import Worker


class Caller(logging.Handler):
    """The other end of the pipes. Tuning reports from several threads."""

    def __init__(self) -> None:
        super().__init__()
        self._replies = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(2, 1)

    def send(self, kind: str, payload: object) -> None:
        with self._lock, contextlib.suppress(BrokenPipeError):  # it has left, and a signal follows
            pickle.dump((kind, payload), self._replies)
            self._replies.flush()

    def tell(self, text: str) -> None:
        self.send("note", text)

    def step(self, text: str) -> None:
        self.send("step", text)

    def emit(self, record: logging.LogRecord) -> None:
        self.tell(record.getMessage())

    def open_worker(
        self, wanted: str | None, timeout_s: float
    ) -> contextlib.AbstractContextManager[Worker]:
        return self.attended(Worker(wanted, timeout_s))

    @contextlib.contextmanager
    def attended(self, worker: Worker) -> Iterator[Worker]:
        worker.on_step = self.step
        with worker:
            for notice in worker.notices:
                self.tell(notice)
            yield worker

    @contextlib.contextmanager
    def progress(self, doing: str) -> Iterator[Callable[[str], None]]:
        self.step(doing)
        yield self.step
