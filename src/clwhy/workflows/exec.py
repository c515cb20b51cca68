"""Runs a program with the fixes of a folder."""

import os
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from clwhy.records.errors import InputError
from clwhy.substitution.loading import environment
from clwhy.substitution.log import FixUse, read_log
from clwhy.substitution.plan_file import fix_names
from clwhy.trace.process import run_program

_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)


@dataclass(frozen=True)
class Execution:
    status: int  # negative: the signal that ended it
    uses: dict[str, FixUse]  # of each fix that was asked for; empty ones if no log fits the disk

    @property
    def suspects(self) -> list[str]:
        """The fixes that were in use, if the program or the device crashed."""
        signals = {self.status - 128, -self.status}  # as a shell script passes it on, too
        has_crashed = signals & {*_CRASHES} or any(use.faults for use in self.uses.values())
        return [name for name, use in self.uses.items() if use.substituted and has_crashed]


def execute(folder: Path, command: Sequence[str], without: Sequence[str] = ()) -> Execution:
    names = fix_names(folder)
    if unknown := [name for name in without if name not in names]:
        raise InputError(f"{folder} has no fix {unknown[0]}. It has: {', '.join(names) or 'none'}.")
    chosen = [name for name in names if name not in without]
    with ExitStack() as stack:
        scratch = None
        with suppress(OSError):  # a full disk must not stop the program
            made = tempfile.TemporaryDirectory(prefix="clwhy-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(made))
        is_traced = "CLWHY_CONTROL" in os.environ
        own = environment(folder, scratch or folder, chosen, scratch, under_tracer=is_traced)
        ending = run_program(command, {**os.environ, **(own if chosen else {})})
        logged = read_log(scratch) if scratch else {}
    return Execution(ending.status, {name: logged.get(name, FixUse()) for name in chosen})
