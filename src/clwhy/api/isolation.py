"""Runs one call in a process of its own.

libclang installs signal handlers, and deep trees need a high recursion limit. The caller's own
settings, such as NumPy errors that raise, must not reach the analysis either.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from clwhy.records.errors import CrashError, InputError
from clwhy.runtime.scratch import describe_death, no_room

Progress = Callable[[str], object]

GRACE_S = 5.0  # to stop its workers and remove their files


def call_isolated(
    task: str,
    requests: Sequence[object],
    scratch: Path,
    progress: Progress | None,
    descriptors: Sequence[int] = (),
) -> Any:
    """`task` names a function of `tasks`. However this returns, the process has ended."""
    if progress is not None and not callable(progress):
        raise InputError("progress: it takes a function, such as print.")
    log, step, has_result = scratch / "process.log", "starting", False
    process = _start(scratch, log, descriptors)
    assert process.stdin
    assert process.stdout
    try:
        with contextlib.suppress(BrokenPipeError):  # it has died, and the next read says how
            pickle.dump((task, requests), process.stdin)
            process.stdin.flush()
        while True:
            try:
                kind, payload = pickle.load(process.stdout)
            except (EOFError, pickle.UnpicklingError):
                raise CrashError(describe_death(process.wait(), step, log)) from None
            if kind == "result":
                has_result = True
                return payload
            if kind == "error":
                raise payload
            step = payload if kind == "step" else step
            if progress:
                progress(payload)
    finally:
        _stop(process, with_group=not has_result)


def _start(scratch: Path, log: Path, descriptors: Sequence[int]) -> subprocess.Popen[bytes]:
    environment = {
        "OPENBLAS_NUM_THREADS": "1",  # idle threads spin, and would disturb a CPU's timings
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),  # it imports what the caller would
        "PYTHONWARNINGS": "ignore",
        "TMPDIR": str(scratch),
    }
    try:
        errors = log.open("wb")
    except OSError as error:
        raise no_room("clwhy's own data", error) from None
    with errors:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "clwhy.api.process", str(scratch)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C is the caller's to act on
        )


def _stop(process: subprocess.Popen[bytes], with_group: bool) -> None:
    """Its group holds a traced program, and what that has started."""
    assert process.stdin
    assert process.stdout
    try:
        process.stdout.close()
        process.send_signal(signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)
    finally:  # its workers then end by themselves
        process.kill()
        if with_group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        process.wait()
