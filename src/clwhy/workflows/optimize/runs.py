"""Runs the program again and again, plainly or with fixes, always under the tracer."""

import dataclasses
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from signal import strsignal

from msgspec.structs import replace

from clwhy.records.errors import InputError
from clwhy.records.note import Note
from clwhy.substitution.loading import environment
from clwhy.substitution.log import FixUse, read_log
from clwhy.trace.format import MAPS, READS
from clwhy.trace.manifest import Manifest
from clwhy.trace.read import Trace, read_trace
from clwhy.trace.recording import Inherited, TraceOptions, record
from clwhy.workflows.optimize.outputs import Outputs, stamp_of
from clwhy.workflows.optimize.program_input import ProgramInput

_TIMES_AS_LONG, _GRACE_S = 10, 60  # after which a run counts as hung
_RECORDED_BYTES_A_SECOND = 1e8


@dataclass(frozen=True)
class ProgramRun:
    trace: Trace
    uses: dict[str, FixUse]  # by fix

    @property
    def ending(self) -> int | None:
        return ending_of(self.trace)


def ending_of(trace: Trace) -> int | None:
    """None: it did not end."""
    return None if trace.recording.overdue else trace.recording.status


def ending_words(ending: int | None) -> Note:
    if ending is None:
        return Note("optimize.hung")
    if ending < 0:
        return Note("optimize.crashed", to=strsignal(-ending))
    return Note("optimize.exit", to=ending)


def unrepeatable(ending: int | None) -> InputError:
    how = "did not end" if ending is None else f"ended with exit code {ending}"
    how = f"ended by signal {-ending}" if ending and ending < 0 else how
    return InputError(
        f"Run again without any fix, the program {how}. To be optimized, it must do the same each "
        "time. If it needs a fresh start, name a script that clears up and then runs it."
    )


def _limit_s(plain: Trace) -> float:
    """A map may cost the program nothing, but a check copies and digests all of it."""
    read = sum(float(one.only(*READS, *MAPS)["amount"].sum()) for one in plain.processes)
    return _TIMES_AS_LONG * plain.span_s + _GRACE_S + read / _RECORDED_BYTES_A_SECOND


class Runner:
    """Only the first run shows its output."""

    def __init__(
        self, command: Sequence[str], inherited: Inherited, scratch: Path, files: Sequence[str] = ()
    ):
        self.count = 0
        self.has_spoilt_files = False  # the last run was cut short, or its fixes may be wrong
        self._stamps = dict.fromkeys(files, (0, 0))  # before the last run
        self.plan = scratch / "plan"  # on trial; `exec` never sees one that was not verified
        self._command, self._inherited, self._scratch = command, inherited, scratch
        self.show: Callable[[str], None] = lambda step: None
        self._input = ProgramInput(inherited.stdin, scratch / "input")
        self._limit_s: float | None = None

    def record(self, folder: Path, manifest: Manifest, options: TraceOptions) -> Trace:
        """Into a folder that is to stay."""
        inherited = replace(self._inherited, environment=self._environment(options))
        if self.count:
            inherited = replace(inherited, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.count += 1
        self._stamps = {name: stamp_of(name) for name in self._stamps}
        self.has_spoilt_files = True
        with self._input.opened() as stdin:
            given = replace(inherited, stdin=stdin)
            options = dataclasses.replace(options, inherited=given, limit_s=self._limit_s)
            recording = record(self._command, folder, options, manifest)
        if recording.interrupted:
            raise KeyboardInterrupt
        self.has_spoilt_files = False
        trace = read_trace(folder, recording)
        if trace.write_failure:
            raise InputError(f"Cannot write the trace to {folder}: {trace.write_failure}.")
        self._limit_s = self._limit_s or _limit_s(trace)
        return trace

    @contextmanager
    def run(
        self, why: str, fixes: Sequence[str] = (), checks: bool = False
    ) -> Iterator[ProgramRun]:
        """Its files last until the block ends."""
        self.show(f"run {self.count + 1}, {why}")
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            log, added = folder / "log", {}
            if fixes:
                added = environment(self.plan, folder, fixes, log, checks, under_tracer=True)
            options = TraceOptions(inherited=Inherited(environment=added), readbacks=checks)
            trace = self.record(folder / "trace", Manifest(folder), options)
            self.has_spoilt_files = bool(fixes)
            yield ProgramRun(trace, read_log(log))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def unwritten(self) -> list[str]:
        """Of the files to compare, those that the last run did not write."""
        return [name for name, old in self._stamps.items() if stamp_of(name) in (old, (0, 0))]

    def outputs(self, last: Trace) -> Outputs:
        return Outputs.of(last, self._stamps, self.unwritten)

    def _environment(self, options: TraceOptions) -> dict[str, str]:
        own = os.environ if self._inherited.environment is None else self._inherited.environment
        return {**own, **(options.inherited.environment or {})}
