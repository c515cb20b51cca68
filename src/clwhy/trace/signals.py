"""Passes signals on to the program."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

_ENDINGS = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def passing_signals(pid: int, on_ending: Callable[[], None] | None = None) -> Iterator[list[int]]:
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
                (os.killpg if is_apart else os.kill)(pid, number)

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
