"""Changes files that are the user's own: all of them, or none."""

import contextlib
import errno
import os
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from clwhy.records.errors import InputError
from clwhy.records.files import (
    as_input_error,
    check_writable,
    copy_metadata,
    draft_name,
    write_draft,
)

_STOPS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def edit_together(
    contents: Mapping[Path, tuple[bytes, bytes]], created: Sequence[Path] = ()
) -> None:
    """Takes each file from its old contents to its new ones, in order.

    Nothing is written unless all still hold the old, those that stay the same included. Those in
    `created` must not exist yet, and their old contents are empty.
    """
    edits = [_Edit(path, old, new) for path, (old, new) in contents.items() if old != new]
    with _stops_held() as stops, contextlib.ExitStack() as made:
        for path in created:
            with as_input_error("create", path):
                path.touch(exist_ok=False)
            made.callback(path.unlink)
        try:
            for edit in edits:
                edit.prepare()
            _check_unchanged(contents)
            _commit(edits, stops)
            made.pop_all()
        finally:
            for edit in edits:
                edit.clean_up()


class _Edit:
    """A draft takes the file's place in one step, if it can pass for it.

    Otherwise the file is overwritten: one with hard links, with an owner or attributes that we
    cannot give, in a read-only folder, or mounted on its own.
    """

    def __init__(self, path: Path, old: bytes, new: bytes):
        self.path, self._old, self._new = path, old, new
        self._real = Path(os.path.realpath(path))
        is_beside = os.access(self._real.parent, os.W_OK)
        folder = self._real.parent if is_beside else Path(tempfile.gettempdir())
        self._draft, self.backup = folder / draft_name(), folder / draft_name()
        self._is_swapped, self._is_touched = is_beside, False

    def prepare(self) -> None:
        with as_input_error("write", self.path):
            self._is_swapped &= self._real.stat().st_nlink == 1
            if not self._real.is_file():
                raise InputError(f"Cannot write {self.path}: it is not a regular file.")
            check_writable(self._real)
            for copy, data in ((self.backup, self._old), (self._draft, self._new)):
                write_draft(copy, data, 0o600)
                self._is_swapped = self._is_swapped and copy_metadata(copy, self._real)

    def make(self) -> None:
        with as_input_error("write", self.path):
            self._put(self._draft, self._new)

    def undo(self) -> bool:
        """If it fails, the backup stays."""
        with contextlib.suppress(OSError):
            if self._is_touched:
                self._put(self.backup, self._old)
            self.settle()
        return not self._is_touched

    def settle(self) -> None:
        self._is_touched = False

    def clean_up(self) -> None:
        for copy in (self._draft,) if self._is_touched else (self._draft, self.backup):
            with contextlib.suppress(OSError):
                copy.unlink()

    def _put(self, copy: Path, data: bytes) -> None:
        if self._is_swapped:
            try:
                copy.replace(self._real)
                self._is_touched = True
                return
            except OSError as error:
                if error.errno != errno.EBUSY:  # a mount point
                    raise
        with self._real.open("r+b") as file:  # not emptied first: undoing may need its blocks
            self._is_touched = True
            file.write(data)
            file.truncate()
            os.fsync(file.fileno())


def _check_unchanged(contents: Mapping[Path, tuple[bytes, bytes]]) -> None:
    seen: dict[tuple[int, int], Path] = {}
    for path, (old, new) in contents.items():
        with as_input_error("read", path):
            status = path.stat()
            if not path.is_file():  # a pipe cannot be read twice
                continue
            if status.st_size != len(old) or path.read_bytes() != old:
                raise InputError(f"{path} has changed since it was read, so nothing was applied.")
        other = seen.setdefault((status.st_dev, status.st_ino), path)
        if contents[other][1] != new:
            raise InputError(f"{other} and {path} are one file, which cannot change in two ways.")


def _commit(edits: Sequence[_Edit], stops: Sequence[int]) -> None:
    try:
        for edit in edits:
            edit.make()
        if stops:
            raise InputError("A signal came while the files were written.")
    except BaseException as error:
        stuck = [edit for edit in reversed(edits) if not edit.undo()]
        kept = [f"{edit.path} is changed; what it held is in {edit.backup}." for edit in stuck]
        if isinstance(error, InputError):
            raise InputError(" ".join([str(error), *(kept or ["Nothing was applied."])])) from None
        raise
    for edit in edits:
        edit.settle()


@contextlib.contextmanager
def _stops_held() -> Iterator[list[int]]:
    """Ctrl-C and its like take effect at the end. Yields those that have come so far."""
    stops: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    heeded = [s for s in _STOPS if is_main and signal.getsignal(s) not in (signal.SIG_IGN, None)]
    handlers = {s: signal.signal(s, lambda number, _: stops.append(number)) for s in heeded}
    try:
        yield stops
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in stops:
            signal.raise_signal(number)
