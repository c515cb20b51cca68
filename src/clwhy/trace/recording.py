"""Runs a program under the layer. Its input, output and signals stay its own."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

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
from clwhy.trace.process import run_program
from clwhy.trace.sampling import sampling

RECORDING, SAMPLES = "recording.json", "samples.bin"
_SPARE_BYTES = 1 << 20  # for the report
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
    def streams(self) -> tuple[int | None, int | None, int | None]:
        return self.stdin, self.stdout, self.stderr

    @property
    def descriptors(self) -> list[int]:
        """Without subprocess.DEVNULL and subprocess.STDOUT, which are negative."""
        return [number for number in self.streams if number is not None and number >= 0]


@dataclass(frozen=True)
class TraceOptions:
    capture_limit_bytes: int = 0
    checks: bool = False
    capture_timeout_s: float = DEFAULT_CAPTURE_TIMEOUT_S
    only: Sequence[tuple[int, int]] = ()  # the launches to capture: a kernel's digest and a number
    inherited: Inherited = field(default_factory=Inherited)
    leftovers: Leftovers | None = None
    sampled: bool = False  # where the host's threads run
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
        with sampling() if options.sampled else contextlib.nullcontext(bytearray()) as samples:
            start_ns = time.monotonic_ns()
            ending = run_program(command, environment, options.inherited.streams, options.limit_s)
            span_s = (time.monotonic_ns() - start_ns) * 1e-9
    if not control.exists():
        raise InputError(f"{folder} was removed, or taken by another run, while the program ran.")
    end_run(folder)
    ended = replace(begun, start_ns=start_ns, span_s=span_s, **ending._asdict())
    with contextlib.suppress(InputError):  # on a full disk, there can still be a report
        _save(folder, ended, manifest)
        manifest.seal(folder)
        if samples and shutil.disk_usage(folder).free > 2 * len(samples) + _SPARE_BYTES:
            with manifest.writing(folder / SAMPLES):
                write_whole(folder / SAMPLES, bytes(samples), private=True)
    return ended


def read_recording(folder: Path) -> Recording:
    try:
        return msgspec.json.decode((folder / RECORDING).read_bytes(), type=Recording)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{folder} holds no trace that can be read: {error}") from None


def _save(folder: Path, recording: Recording, manifest: Manifest) -> None:
    with manifest.writing(folder / RECORDING):
        write_whole(folder / RECORDING, msgspec.json.encode(recording), private=True)
