"""The steps of `clwhy run`. The report is saved after each, so that Ctrl-C loses little."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from clwhy.cli.messages import progress
from clwhy.cli.run_folder import RunFolder
from clwhy.records.errors import InputError
from clwhy.records.run import RunReport
from clwhy.report.timeline import MOST_CALLS, write_timeline
from clwhy.rules.host.replayed_run import ReplayedRun
from clwhy.rules.not_worth_offloading import can_judge
from clwhy.runtime.worker import Worker
from clwhy.trace.control import end_run
from clwhy.trace.read import Trace, read_trace
from clwhy.trace.recording import Recording, TraceOptions, record
from clwhy.workflows.run.devices import Devices, unused_gpu_notes
from clwhy.workflows.run.kernels import TracedKernel
from clwhy.workflows.run.replay import Replay, explain_case, make_cases, matter
from clwhy.workflows.run.report import diagnose_run, with_findings, with_kernels


@dataclass(frozen=True)
class Settings:
    capture_limit_bytes: int
    kernels: int
    budget_s: float | None
    timeout_s: float
    capture_timeout_s: float
    trace_only: bool
    rerun: bool
    keep_stdout: bool  # for clwhy's own result
    for_page: bool


def run_program(command: Sequence[str], folder: RunFolder, settings: Settings) -> RunReport:
    """Without a command, it reads a trace that has no report yet."""
    if command and not shutil.which(command[0]):
        here = Path(command[0]).is_file() and "/" not in command[0]
        hint = f" Did you mean ./{command[0]}?" if here else ""
        raise InputError(f"Cannot run {command[0]}: there is no such executable.{hint}")
    if not command and (folder.report.exists() or not folder.trace.is_dir()):
        raise InputError("Name the program to run: clwhy run -o DIR -- ./program arguments")
    with folder.locked():
        recording = _record(command, folder, settings) if command else None
        end_run(folder.trace)
        return _diagnose(command, recording, folder, settings)


def _diagnose(
    command: Sequence[str], recording: Recording | None, folder: RunFolder, settings: Settings
) -> RunReport:
    with (
        progress("reading the trace") as show,
        Devices(lambda wanted: Worker(wanted, settings.timeout_s, show)) as devices,
    ):
        trace = read_trace(folder.trace, recording)
        goes_on = not (settings.trace_only or trace.recording.interrupted)
        show("looking for faults of the host")
        report, kernels = diagnose_run(trace, devices if goes_on else None)
        show("writing the timeline")
        notes = *unused_gpu_notes(trace, devices), *report.notes, *_write_timeline(trace, folder)
        report = replace(report, notes=notes)
        folder.save(report)
        captured = trace
        if settings.rerun and goes_on and kernels and command:
            show("running the program again")
            captured = _capture_again(command, folder, kernels, settings)
        replays = make_cases(kernels, captured, folder.cases, folder.manifest)
        if goes_on:
            _explain_hottest(report, replays, devices, folder, settings)
    explained = [(replay.summary, replay.explanation) for replay in replays if replay.explanation]
    report = with_findings(report, ReplayedRun(trace.processes, report, explained).findings())
    return _saved(report, replays, folder)


def _record(command: Sequence[str], folder: RunFolder, settings: Settings) -> Recording:
    folder.clear()
    limit = 0 if settings.trace_only or settings.rerun else settings.capture_limit_bytes
    stdout = sys.stderr.fileno() if settings.keep_stdout else None
    plan = TraceOptions(limit, not settings.trace_only, settings.capture_timeout_s, stdout=stdout)
    return record(command, folder.trace, plan, folder.manifest)


def _write_timeline(trace: Trace, folder: RunFolder) -> list[str]:
    """Returns what the report should say of it."""
    try:
        with folder.manifest.writing(folder.timeline):
            is_whole = write_timeline(trace, folder.timeline)
    except InputError as error:
        return [f"There is no timeline. {error}"]
    cut = f"The timeline holds the first {MOST_CALLS:,} calls; the figures cover all."
    return [] if is_whole else [cut]


def _explain_hottest(
    report: RunReport,
    replays: list[Replay],
    devices: Devices,
    folder: RunFolder,
    settings: Settings,
) -> None:
    hottest = [replay for replay in replays if replay.saved][: settings.kernels]
    on_cpu = settings.budget_s != 0 and can_judge([replay.summary for replay in hottest], report)
    with suppress(KeyboardInterrupt):
        for replay in hottest:
            _saved(report, replays, folder)
            explain_case(
                replay, devices, folder.manifest, settings.budget_s, on_cpu, settings.for_page
            )


def _saved(report: RunReport, replays: list[Replay], folder: RunFolder) -> RunReport:
    report = with_kernels(report, [replay.summary for replay in replays])
    folder.save(report)
    return report


def _capture_again(
    command: Sequence[str], folder: RunFolder, kernels: list[TracedKernel], settings: Settings
) -> Trace:
    only = [(kernel.digest, kernel.typical_launch()) for kernel in matter(kernels)]
    nowhere = subprocess.DEVNULL
    plan = TraceOptions(
        settings.capture_limit_bytes, False, settings.capture_timeout_s, only, nowhere, nowhere
    )
    again = folder.trace / "again"
    return read_trace(again, record(command, again, plan, folder.manifest))
