"""Hands the caller's streams and environment to a traced program, two processes down."""

import fcntl
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from clwhy.records.errors import InputError
from clwhy.trace.recording import Inherited

Stream = IO[Any] | int | None


@contextmanager
def inherited(stdin: Stream, stdout: Stream, stderr: Stream) -> Iterator[Inherited]:
    with ExitStack() as copies:
        yield Inherited(
            _copy("stdin", stdin, 0, copies),
            _copy("stdout", stdout, 1, copies),
            subprocess.STDOUT
            if stderr == subprocess.STDOUT
            else _copy("stderr", stderr, 2, copies),
            dict(os.environ),
        )


def _copy(name: str, stream: Stream, own: int, copies: ExitStack) -> int:
    """Above 2, since the process in between has its own use for those."""
    if stream == subprocess.DEVNULL:
        return subprocess.DEVNULL
    try:
        copy = fcntl.fcntl(own if stream is None else stream, fcntl.F_DUPFD_CLOEXEC, 3)
    except (OSError, TypeError, ValueError):
        if stream is None:  # the caller has closed its own
            return subprocess.DEVNULL
        raise InputError(
            f"{name}: it takes an open file with a descriptor, or subprocess.DEVNULL."
        ) from None
    copies.callback(os.close, copy)
    return copy
