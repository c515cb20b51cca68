"""Starts a program with a layer in it. Its input, output and signals stay its own."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clwhy.records.errors import InputError

_ENDINGS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_GRACE_S = 3  # for a program with a time limit, once it is told to end


def loading_variables(layer: Path) -> dict[str, str]:
    return {
        "OPENCL_LAYERS": _before("OPENCL_LAYERS", layer),
        # To see the program read its clocks, and to get in where layers are ignored.
        "LD_PRELOAD": _after("LD_PRELOAD", layer),
        "ASAN_OPTIONS": _after("ASAN_OPTIONS", "verify_asan_link_order=0"),
    }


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
    with _passing_signals(process, None) as received:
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
    with _passing_signals(process, grace.start) as received:
        status = process.wait()
    limit.cancel()
    grace.cancel()
    guard.communicate(b"" if received else b"\n")
    return Ending(status, bool(received), overdue.is_set())


@contextlib.contextmanager
def _passing_signals(
    process: subprocess.Popen[bytes], on_ending: Callable[[], None] | None
) -> Iterator[list[int]]:
    """clwhy outlives them, to write the report. `on_ending` is for one in its own session."""
    received: list[int] = []
    is_apart = on_ending is not None

    def pass_on(number: int, _: object) -> None:
        if number in _ENDINGS:
            received.append(number)
            if on_ending and len(received) == 1:
                on_ending()
        if is_apart or number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if is_apart else os.kill)(process.pid, number)

    numbers = {*_ENDINGS, signal.SIGUSR1, signal.SIGUSR2}
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
        numbers.remove(signal.SIGHUP)
    usual = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    """If so, the terminal has sent its Ctrl-C to the program as well."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _before(variable: str, entry: Path | str) -> str:
    return ":".join(filter(None, [str(entry), os.environ.get(variable)]))


def _after(variable: str, entry: Path | str) -> str:
    return ":".join(filter(None, [os.environ.get(variable), str(entry)]))


def require_program(command: Sequence[str], usage: str) -> None:
    if not command:
        raise InputError(f"Name the program to run: {usage} -- ./program arguments")
    if not shutil.which(command[0]):
        here = Path(command[0]).is_file() and "/" not in command[0]
        hint = f" Did you mean ./{command[0]}?" if here else ""
        raise InputError(f"Cannot run {command[0]}: there is no such executable.{hint}")
