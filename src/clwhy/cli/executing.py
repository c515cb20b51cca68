"""`clwhy exec`, once its words are parsed."""

import os
import resource
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clwhy.workflows.exec import execute


def run_with_fixes(
    folder: Path, command: Sequence[str], without: Sequence[str] = (), verbose: bool = False
) -> int:
    """The exit code."""
    run = execute(folder, command, without)
    from clwhy.report.exec import exec_lines

    with suppress(OSError):  # the program's exit code counts, even if stderr is gone
        for line in exec_lines(run, verbose) if sys.stderr else ():
            print("clwhy:", "".join(c if c.isprintable() else " " for c in line), file=sys.stderr)
    if run.status < 0:
        _end_by(-run.status)
    return run.status if run.status >= 0 else 128 - run.status


def _end_by(number: int) -> None:
    """As the program did, so that a shell stops its loop after Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # SIGKILL has no handler
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
