"""Runs a program under the layer. Its input, output and signals stay its own."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from clwhy.records.base import Record
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.limits import DEFAULT_CAPTURE_TIMEOUT_S
from clwhy.trace.control import end_run, open_run
from clwhy.trace.leftovers import Leftovers
from clwhy.trace.loaders import layered_environment
from clwhy.trace.manifest import Manifest

RECORDING = "recording.json"
_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]


class Recording(Record, frozen=True):
    command: tuple[str, ...]
    start_ns: _Nanoseconds  # on the monotonic clock, which the layer reads too
    capture_limit_bytes: int
    checked: bool
    span_s: float | None = None  # None: clwhy did not live to see the end
    status: int | None = None  # negative: the signal that ended it
    interrupted: bool = False
    overdue: bool = False  # it was killed at its time limit


class Inherited(Record, frozen=True):
    """The program's descriptors and environment. None: this process's own."""

    stdin: int | None = None
    stdout: int | None = None
    stderr: int | None = None
    environment: dict[str, str] | None = None

    @property
    def descriptors(self) -> list[int]:
        """Without subprocess.DEVNULL and subprocess.STDOUT, which are negative."""
        streams = self.stdin, self.stdout, self.stderr
        return [number for number in streams if number is not None and number >= 0]


@dataclass(frozen=True)
class TraceOptions:
    capture_limit_bytes: int = 0
    checks: bool = False
    capture_timeout_s: float = DEFAULT_CAPTURE_TIMEOUT_S
    only: Sequence[tuple[int, int]] = ()  # the launches to capture: a kernel's digest and a number
    inherited: Inherited = field(default_factory=Inherited)
    leftovers: Leftovers | None = None
    readbacks: bool = False
    limit_s: float | None = None  # with one, the program cannot read from the terminal


def record(
    command: Sequence[str], folder: Path, options: TraceOptions, manifest: Manifest
) -> Recording:
    folder.mkdir(mode=0o700)
    control = open_run(folder, options.capture_limit_bytes)
    own = {
        "CLWHY_CONTROL": str(control),
        "CLWHY_CAPTURE_LIMIT": str(options.capture_limit_bytes),
        "CLWHY_CAPTURE_TIMEOUT_MS": str(round(options.capture_timeout_s * 1000)),
    }
    if options.checks:
        own["CLWHY_CHECKS"] = "1"
    if options.readbacks:
        own["CLWHY_READBACKS"] = "1"
    if options.leftovers:
        own["CLWHY_LEFTOVERS"] = options.leftovers.address
    if options.only:
        own["CLWHY_CAPTURE_ONLY"] = "".join(f",{d}:{n}," for d, n in options.only)
    with tempfile.TemporaryDirectory(prefix="clwhy-", dir="/tmp") as links:
        given = (
            os.environ if options.inherited.environment is None else options.inherited.environment
        )
        environment = {**given, **layered_environment(Path(links)), **own}
        words = tuple(os.fsencode(word).decode(errors="replace") for word in command)
        begun = Recording(words, time.monotonic_ns(), options.capture_limit_bytes, options.checks)
        _save(folder, begun, manifest)
        start_ns = time.monotonic_ns()
        ending = _run(command, environment, options.inherited, options.limit_s)
        span_s = (time.monotonic_ns() - start_ns) * 1e-9
    if not control.exists():
        raise InputError(f"{folder} was removed, or taken by another run, while the program ran.")
    end_run(folder)
    ended = replace(begun, start_ns=start_ns, span_s=span_s, **ending._asdict())
    with contextlib.suppress(InputError):  # on a full disk, there can still be a report
        _save(folder, ended, manifest)
        manifest.seal(folder)
    return ended


def read_recording(folder: Path) -> Recording:
    try:
        return msgspec.json.decode((folder / RECORDING).read_bytes(), type=Recording)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{folder} holds no trace that can be read: {error}") from None


def _save(folder: Path, recording: Recording, manifest: Manifest) -> None:
    with manifest.writing(folder / RECORDING):
        write_whole(folder / RECORDING, msgspec.json.encode(recording), private=True)


class _Ending(NamedTuple):
    status: int
    interrupted: bool
    overdue: bool


def _run(
    command: Sequence[str], environment: dict[str, str], inherited: Inherited, limit_s: float | None
) -> _Ending:
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=inherited.stdin,
            stdout=inherited.stdout,
            stderr=inherited.stderr,
            close_fds=False,
            start_new_session=bool(limit_s),  # so that its children can be stopped with it
        )
    except OSError as error:
        raise InputError(f"Cannot run {command[0]}: {error.strerror}.") from None
    overdue = threading.Event()

    def stop() -> None:
        overdue.set()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(limit_s or 0, stop)  # a wait with a timeout polls, and so ends late
    if limit_s:
        timer.start()
    with _passing_signals(process, is_apart=bool(limit_s)) as received:
        status = process.wait()
    timer.cancel()
    return _Ending(status, bool(received), overdue.is_set())


@contextlib.contextmanager
def _passing_signals(process: subprocess.Popen[bytes], is_apart: bool) -> Iterator[list[int]]:
    """clwhy outlives them, to write the report."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if is_apart or number not in (signal.SIGINT, signal.SIGQUIT) or not _is_in_foreground():
            with contextlib.suppress(ProcessLookupError):
                (os.killpg if is_apart else os.kill)(process.pid, number)

    numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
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
