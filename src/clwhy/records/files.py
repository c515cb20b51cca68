"""How all files are read and written: reads are bounded, and a failed write loses nothing."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from clwhy.records.errors import InputError


def read_limited(path: Path, limit_bytes: int) -> bytes:
    """A file or a pipe. One that is too long, endless or never written to is an InputError."""
    with as_input_error("read", path), open(path, "rb", opener=_without_waiting) as file:
        data = read_stream(file, str(path), limit_bytes)
        if not data and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
            raise InputError(f"{path} is a pipe, and nothing was written to it.")
    return data


def read_stream(stream: BinaryIO, name: str, limit_bytes: int) -> bytes:
    data = stream.read(limit_bytes + 1)
    if len(data) > limit_bytes:
        limit = f"{limit_bytes >> 20} MiB" if limit_bytes % 10**6 else f"{limit_bytes // 10**6} MB"
        raise InputError(f"{name} is too large: the limit is {limit}.")
    return data


def write_whole(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """The file holds what it held before or all of `content`, whatever happens meanwhile.

    Text is stored as UTF-8. A file keeps its owner and permissions, as far as we may give them; a
    new `private` one is for its owner alone.
    """
    data = content.encode(errors="replace") if isinstance(content, str) else content
    with as_input_error("write", path):
        if path.exists() and not path.is_file():  # a pipe, or /dev/stdout
            path.write_bytes(data)
            return
        real = Path(os.path.realpath(path))
        draft, is_new = real.with_name(draft_name()), not real.exists()
        try:
            write_draft(draft, data, 0o666 if is_new and not private else 0o600)
            if not is_new:
                check_writable(real)
                copy_metadata(draft, real)
            draft.replace(real)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def append_line(path: Path, line: bytes) -> None:
    """One write, so that processes do not mix. The newline leads: it ends a line cut short."""
    with as_input_error("write", path), open(path, "ab", opener=_without_waiting) as file:
        file.write(b"\n" + line)


def check_writable(path: Path) -> None:
    """Renaming over a read-only file would succeed, and so would any write of root's."""
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(errno.EACCES, "it is read-only")


def draft_name() -> str:
    return f".clwhy-{os.urandom(8).hex()}"


def write_draft(draft: Path, data: bytes, mode: int) -> None:
    draft.touch(mode, exist_ok=False)
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # some file systems report a full disk only now


def copy_metadata(draft: Path, path: Path) -> bool:
    """Gives the draft the file's owner, mode and extended attributes. False if any was refused."""
    status = path.stat()
    with contextlib.suppress(OSError):
        os.chown(draft, -1, status.st_gid)  # apart, since a member of the group may do this much
        os.chown(draft, status.st_uid, -1)
    with contextlib.suppress(OSError):
        shutil.copystat(path, draft)
    try:
        os.utime(draft)
        return _identity(draft) == _identity(path)
    except OSError:
        return False


def _identity(path: Path) -> tuple[object, ...]:
    status, names = path.stat(), []
    with contextlib.suppress(OSError, AttributeError):  # the file system, or the system, has none
        names = os.listxattr(path)
    return status.st_uid, status.st_gid, status.st_mode, {n: os.getxattr(path, n) for n in names}


def _without_waiting(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for its other end, perhaps for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    os.set_blocking(descriptor, True)
    return descriptor


@contextlib.contextmanager
def as_input_error(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, ValueError) as error:  # ValueError: a name that holds a null character
        raise InputError(f"Cannot {verb} {path}: {getattr(error, 'strerror', error)}.") from None
