"""The folder that `clwhy run` writes to, and what that of `optimize` shares with it."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from clwhy.records.base import Document
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.json import to_json
from clwhy.substitution.plan_file import FOLDER as FIXES
from clwhy.trace.control import end_run
from clwhy.trace.manifest import Manifest

_REMEDY = "Move it away, or name another folder with -o."


class ResultFolder:
    def __init__(self, path: Path, worded: Callable[[Document], Document]):
        self.path, self._worded = path, worded
        self.report, self.manifest = path / "report.json", Manifest(path)
        self.unsaved: InputError | None = None  # why the latest report is not on the disk

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Within it, a failure to write is the user's error."""
        try:
            yield from self._held()
        except OSError as error:
            where = error.filename or self.path
            raise InputError(f"Cannot write to {where}: {error.strerror}.") from None

    def _held(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another clwhy run is writing to {self.path}. Name another folder with -o."
                ) from None
            except OSError:
                pass  # some cluster file systems have no locks; `record` notices the other run
            yield
        finally:
            os.close(descriptor)

    def require_unchanged(self, *own: Path) -> None:
        if self.manifest.file.is_symlink():
            raise InputError(f"{self.manifest.file} is not from clwhy run. {_REMEDY}")
        if foreign := self.manifest.foreign(*own):
            if self.manifest.file.exists():
                raise InputError(f"{foreign} was changed or added after its run. {_REMEDY}")
            raise InputError(
                f"{foreign} is not from clwhy run, or from a release that kept no record of what "
                f"it wrote. Delete what you no longer need in {self.path}, or name another "
                "folder with -o."
            )

    def write(self, file: Path, result: Document) -> None:
        with self.manifest.writing(file):
            write_whole(file, to_json(self._worded(result)) + "\n", private=True)  # quotes source

    def save(self, report: Document) -> None:
        """A failure is kept for later: the report can still be shown."""
        try:
            self.write(self.report, report)
            self.unsaved = None
        except InputError as error:
            self.unsaved = error


class RunFolder(ResultFolder):
    def __init__(self, path: Path, worded: Callable[[Document], Document]):
        super().__init__(path, worded)
        self.trace, self.cases = path / "trace", path / "cases"
        self.timeline = path / "timeline.json"

    def clear(self) -> None:
        """An earlier run makes way, unless the user has changed it or added to it."""
        own = self.report, self.timeline, self.cases, self.trace
        if self.path.joinpath(FIXES).is_dir() and self.manifest.file.exists():
            raise InputError(f"{self.path} holds a result of clwhy optimize. Name another with -o.")
        self.require_unchanged(*own)
        for trace in (self.trace, self.trace / "again"):
            end_run(trace)
        self.manifest.delete(*own)
        self.manifest.file.unlink(missing_ok=True)
        self.manifest.file.touch(0o600)
