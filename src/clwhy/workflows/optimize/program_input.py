"""Gives each run of a program the standard input that the first one got."""

import os
import select
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clwhy.records.errors import InputError

_CHUNK_BYTES = 1 << 16


class ProgramInput:
    def __init__(self, descriptor: int | None, copy: Path):
        """What is typed at a terminal cannot be replayed, so the program gets none of it."""
        self._source, self._copy = descriptor or 0, copy
        self._start: int | None = None
        self._failure: OSError | None = None
        try:
            mode = os.fstat(self._source).st_mode
        except OSError:
            mode = 0
        self._is_device = stat.S_ISCHR(mode)
        if not mode or os.isatty(self._source):
            self._source = subprocess.DEVNULL
        elif stat.S_ISREG(mode):
            self._start = os.lseek(self._source, 0, os.SEEK_CUR)

    @contextmanager
    def opened(self) -> Iterator[int]:
        if self._start is not None:
            os.lseek(self._source, self._start, os.SEEK_SET)
        if self._start is not None or self._is_device or self._source == subprocess.DEVNULL:
            yield self._source
        elif self._copy.exists():
            with self._copy.open("rb") as saved:
                yield saved.fileno()
        else:
            yield from self._copied()

    def _copied(self) -> Iterator[int]:
        """A pipe may never end, so it is read only while the program runs."""
        (theirs, ours), (stopped, stop) = os.pipe(), os.pipe()
        feeder = threading.Thread(target=self._feed, args=(ours, stopped))
        feeder.start()
        try:
            yield theirs
        finally:
            os.close(theirs)
            os.close(stop)
            feeder.join()
            os.close(stopped)
        if self._failure:
            raise InputError(f"Cannot keep the input in {self._copy}: {self._failure.strerror}.")

    def _feed(self, pipe: int, stopped: int) -> None:
        os.set_blocking(pipe, False)  # a child that outlives the program may hold the other end
        try:
            with open(pipe, "wb", 0) as sink, self._copy.open("wb") as copy:
                data = b""
                while True:
                    readers = [stopped] if data else [stopped, self._source]
                    if stopped in select.select(readers, [pipe] if data else [], [])[0]:
                        return
                    if data:
                        data = data[sink.write(data) or 0 :]
                    elif data := os.read(self._source, _CHUNK_BYTES):
                        copy.write(data)
                    else:
                        return
        except BrokenPipeError:  # the program has had enough
            pass
        except OSError as error:
            self._failure = error
