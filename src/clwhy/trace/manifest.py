"""What a run wrote to its folder, by content. Nothing else there may be replaced or deleted."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from clwhy.records.errors import InputError
from clwhy.records.files import append_line

_PROCESS = r"\d+-\d+"
_CAPTURE = rf"{_PROCESS}\.capture-\d+-\d+"
_TRACE = r"trace(/again)?"
# The layer keeps no manifest, so what a run that was killed left of its files is known by name.
_RAW_FILE = re.compile(
    rf"{_TRACE}/({_PROCESS}\.(calls|notes|reads)|[0-9a-f]{{16}}\.control"
    rf"|{_CAPTURE}/(memory\d+\.bin|program\.(cl|spv|bin|steps)))"
    r"|(.*/)?\.clwhy-[0-9a-f]{16}"
)
_RAW_FOLDER = re.compile(rf"cases|{_TRACE}(/{_CAPTURE})?")
MANIFEST = ".clwhy-written"


@dataclass(frozen=True)
class Manifest:
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / MANIFEST

    def enter(self, *paths: Path) -> None:
        for path in paths:
            append_line(self.file, json.dumps([self._name(path), content_digest(path)]).encode())

    def seal(self, trace: Path) -> None:
        """From here on, the layer's logs are known by their content as well."""
        logs = (path for path in trace.iterdir() if path.suffix in (".calls", ".notes"))
        self.enter(*(path for path in logs if self._is_ours(path, {})))

    @contextmanager
    def writing(self, *paths: Path) -> Iterator[None]:
        """Around the writing of these files."""
        entries = self._entries()
        for path in paths:
            if (path.is_symlink() or path.exists()) and not self._is_ours(path, entries):
                raise InputError(f"{path} is not as clwhy wrote it, so it was left alone.")
        try:
            yield
        finally:
            self.enter(*(path for path in paths if path.is_file()))

    def foreign(self, *roots: Path) -> Path | None:
        """The first thing in these files and folders that someone else made or changed."""
        entries = self._entries()
        everything = (path for root in roots for path in _walk(root))
        return next((path for path in everything if not self._is_ours(path, entries)), None)

    def delete(self, *roots: Path) -> None:
        """Whatever is foreign stays, with the folders around it."""
        entries = self._entries()
        for path in [path for root in roots for path in _walk(root)]:
            if not self._is_ours(path, entries):
                continue
            if path.is_dir():
                with suppress(OSError):
                    path.rmdir()
            else:
                path.unlink()

    def _is_ours(self, path: Path, entries: Mapping[str, str]) -> bool:
        name = self._name(path)
        if path.is_symlink():
            return False
        if path.is_dir():
            return bool(_RAW_FOLDER.fullmatch(name)) or any(
                e.startswith(f"{name}/") for e in entries
            )
        if name in entries:
            return path.is_file() and content_digest(path) == entries[name]
        return path.is_file() and bool(_RAW_FILE.fullmatch(name))

    def _entries(self) -> dict[str, str]:
        entries = {}
        for line in self.file.read_bytes().splitlines() if self.file.is_file() else ():
            with suppress(ValueError, TypeError):  # a full disk cuts a line short
                name, digest = json.loads(line)
                entries[str(name)] = digest
        return entries

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def content_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _walk(root: Path) -> Iterator[Path]:
    """A folder comes after what it holds. Links are not followed."""
    if root.is_dir() and not root.is_symlink():
        for child in sorted(root.iterdir()):
            yield from _walk(child)
    if root.is_symlink() or root.exists():
        yield root
