"""Starts a program with a layer in it. Its input, output and signals stay its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clwhy.records.errors import InputError
from clwhy.trace.signals import passing_signals

_GRACE_S = 3  # for a program with a time limit, once it is told to end


class Ending(NamedTuple):
    status: int  # negative: the signal that ended it
    interrupted: bool
    overdue: bool


def run_program(
    command: Sequence[str],
    environment: dict[str, str],
    streams: Sequence[int | None] = (None, None, None),
    limit_s: float | None = None,
) -> Ending:
    stdin, stdout, stderr = streams
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            close_fds=False,
            start_new_session=bool(limit_s),  # so that its children can be stopped with it
        )
    except OSError as error:
        raise InputError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if limit_s:
        return _wait_apart(process, limit_s)
    with passing_signals(process.pid) as received:
        return Ending(process.wait(), bool(received), False)


def _wait_apart(process: subprocess.Popen[bytes], limit_s: float) -> Ending:
    """It may hang, so nothing of its session outlives the limit, an interrupt, or clwhy."""
    overdue = threading.Event()
    guard = subprocess.Popen(
        ["/bin/sh", "-c", f"read spared || kill -KILL -{process.pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def stop() -> None:
        overdue.set()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    # A wait with a timeout polls, and so ends late.
    limit, grace = threading.Timer(limit_s, stop), threading.Timer(_GRACE_S, stop)
    limit.start()
    with passing_signals(process.pid, grace.start) as received:
        status = process.wait()
    limit.cancel()
    grace.cancel()
    guard.communicate(b"" if received else b"\n")
    return Ending(status, bool(received), overdue.is_set())


def require_program(command: Sequence[str], usage: str) -> None:
    if not command:
        raise InputError(f"Name the program to run: {usage} -- ./program arguments")
    if not shutil.which(command[0]):
        here = Path(command[0]).is_file() and "/" not in command[0]
        hint = f" Did you mean ./{command[0]}?" if here else ""
        raise InputError(f"Cannot run {command[0]}: there is no such executable.{hint}")
