"""The small file that clwhy and the traced processes share. layer/log.h is the other side."""

import os
import struct
from contextlib import suppress
from pathlib import Path

from clwhy.records.files import write_whole

_LAYOUT = struct.Struct("qii")  # the room for captures, an errno, whether the run has ended
_ENDED_AT = 12


def open_run(folder: Path, capture_limit_bytes: int) -> Path:
    """Its name is new each time, so that no process of an earlier run can join this one."""
    path = folder / f"{os.urandom(8).hex()}.control"
    write_whole(path, _LAYOUT.pack(capture_limit_bytes, 0, 0), private=True)
    return path.absolute()


def end_run(folder: Path) -> None:
    """Processes that are still alive write no more."""
    for path in _files(folder):
        with suppress(OSError), path.open("r+b") as file:
            file.seek(_ENDED_AT)
            file.write(struct.pack("i", 1))


def write_failure(folder: Path) -> str | None:
    """Why the layer could not write all of the trace. A full disk leaves it no other way to say."""
    errors = (_LAYOUT.unpack(path.read_bytes())[1] for path in _files(folder))
    return next((os.strerror(error) for error in errors if error), None)


def _files(folder: Path) -> list[Path]:
    found = folder.glob("*.control")
    return [p for p in found if not p.is_symlink() and p.stat().st_size == _LAYOUT.size]
