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

from msgspec.structs import replace

from clwhy.records.errors import InputError
from clwhy.substitution.loading import environment
from clwhy.substitution.log import FixUse, read_log
from clwhy.trace.manifest import Manifest
from clwhy.trace.read import Trace, read_trace
from clwhy.trace.recording import Inherited, TraceOptions, record
from clwhy.workflows.optimize.program_input import ProgramInput

_TIMES_AS_LONG, _GRACE_S = 10, 60  # after which a run counts as hung


@dataclass(frozen=True)
class ProgramRun:
    trace: Trace
    uses: dict[str, FixUse]  # by fix

    @property
    def ending(self) -> int | None:
        """None: it did not end."""
        return None if self.trace.recording.overdue else self.trace.recording.status


class Runner:
    """Only the first run shows its output."""

    def __init__(self, command: Sequence[str], inherited: Inherited, scratch: Path):
        self.count = 0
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
        with self._input.opened() as stdin:
            given = replace(inherited, stdin=stdin)
            options = dataclasses.replace(options, inherited=given, limit_s=self._limit_s)
            recording = record(self._command, folder, options, manifest)
        if recording.interrupted:
            raise KeyboardInterrupt
        trace = read_trace(folder, recording)
        if trace.write_failure:
            raise InputError(f"Cannot write the trace to {folder}: {trace.write_failure}.")
        self._limit_s = self._limit_s or _TIMES_AS_LONG * trace.span_s + _GRACE_S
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
            yield ProgramRun(trace, read_log(log))
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _environment(self, options: TraceOptions) -> dict[str, str]:
        own = os.environ if self._inherited.environment is None else self._inherited.environment
        return {**own, **(options.inherited.environment or {})}
