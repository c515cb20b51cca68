"""The steps of `clwhy run`. The report is saved after each, so that Ctrl-C loses little."""

import subprocess
from contextlib import suppress

from msgspec.structs import replace

from clwhy.hardware.targets import resolve_target
from clwhy.records.errors import InputError
from clwhy.records.hardware import Target
from clwhy.records.note import Note
from clwhy.records.run import RunReport
from clwhy.rules.host.replayed_run import ReplayedRun
from clwhy.rules.not_worth_offloading import can_judge
from clwhy.runtime.worker import Worker
from clwhy.trace.control import end_run
from clwhy.trace.leftovers import Leftovers
from clwhy.trace.process import require_program
from clwhy.trace.read import Trace, read_trace
from clwhy.trace.recording import Inherited, Recording, TraceOptions, record
from clwhy.trace.timeline import MOST_CALLS, write_timeline
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.devices import Devices, unused_gpu_notes
from clwhy.workflows.run.folder import RunFolder
from clwhy.workflows.run.kernels import TracedKernel
from clwhy.workflows.run.recovery import Recovery
from clwhy.workflows.run.replay import Replay, explain_case, hot_kernels, make_cases
from clwhy.workflows.run.report import diagnose_run, with_findings, with_kernels
from clwhy.workflows.run.request import RunRequest
from clwhy.workflows.session import ShowProgress


def run(
    request: RunRequest, folder: RunFolder, inherited: Inherited, progress: ShowProgress
) -> RunReport:
    command = request.command
    if command or folder.report.exists() or not folder.trace.is_dir():
        require_program(command, "clwhy run -o DIR")
    target = resolve_target(request.target) if request.target else None
    with folder.locked(), Leftovers() as leftovers:
        recording = _record(request, folder, inherited, leftovers) if command else None
        end_run(folder.trace)
        return _diagnose(request, target, recording, folder, inherited, leftovers, progress)


def _diagnose(
    request: RunRequest,
    target: Target | None,
    recording: Recording | None,
    folder: RunFolder,
    inherited: Inherited,
    leftovers: Leftovers,
    progress: ShowProgress,
) -> RunReport:
    with (
        progress("reading the trace") as show,
        Devices(lambda wanted: Worker(wanted, request.timeout_s, show)) as devices,
    ):
        trace = read_trace(folder.trace, recording)
        goes_on = not (request.trace_only or trace.recording.interrupted)
        show("looking for faults of the host")
        report, kernels = diagnose_run(trace, devices if goes_on else None)
        show("writing the timeline")
        notes = *unused_gpu_notes(trace, devices), *report.notes, *_write_timeline(trace, folder)
        report = replace(report, notes=notes, target=target.name if target else None)
        folder.save(report)
        captured = trace
        if request.rerun and goes_on and kernels and request.command:
            show("running the program again")
            captured = _capture_again(request, folder, inherited, leftovers, kernels)
        with Recovery(show, leftovers.texts()) as recovery:
            writer = CaseWriter(devices, folder.manifest, recovery, goes_on)
            replays = make_cases(
                kernels, hot_kernels(kernels) or kernels[:1], captured, folder.cases, writer
            )
        if writer.goes_on:
            _explain_hottest(report, replays, devices, folder, request, target)
    explained = [(replay.summary, replay.explanation) for replay in replays if replay.explanation]
    report = with_findings(report, ReplayedRun(trace.processes, report, explained).findings())
    return _saved(report, replays, folder)


def _record(
    request: RunRequest, folder: RunFolder, inherited: Inherited, leftovers: Leftovers
) -> Recording:
    folder.clear()
    limit = 0 if request.trace_only or request.rerun else request.capture_limit_mb * 10**6
    options = TraceOptions(
        limit,
        not request.trace_only,
        request.capture_timeout_s,
        (),
        inherited,
        leftovers,
        sampled=True,
    )
    return record(request.command, folder.trace, options, folder.manifest)


def _write_timeline(trace: Trace, folder: RunFolder) -> list[str]:
    """Returns what the report should say of it."""
    try:
        with folder.manifest.writing(folder.timeline):
            is_whole = write_timeline(trace, folder.timeline)
    except InputError as error:
        return [Note("run.no-timeline", error=error)]
    cut = Note("run.timeline-cut", most_calls=MOST_CALLS)
    return [] if is_whole else [cut]


def _explain_hottest(
    report: RunReport,
    replays: list[Replay],
    devices: Devices,
    folder: RunFolder,
    request: RunRequest,
    target: Target | None,
) -> None:
    saved = [replay for replay in replays if replay.saved]
    if report.main_loop:  # in a short run, a kernel of the set-up can outweigh those of the loop
        saved.sort(key=lambda one: -max(one.summary.share, one.summary.loop_share or 0))
    hottest = saved[: request.kernels]
    is_tried = request.budget_s != 0 and not target
    on_cpu = is_tried and can_judge([replay.summary for replay in hottest], report)
    with suppress(KeyboardInterrupt):
        for replay in hottest:
            _saved(report, replays, folder)
            explain_case(
                replay, devices, folder, request.budget_s, on_cpu, request.for_page, target
            )


def _saved(report: RunReport, replays: list[Replay], folder: RunFolder) -> RunReport:
    report = with_kernels(report, [replay.summary for replay in replays])
    folder.save(report)
    return report


def _capture_again(
    request: RunRequest,
    folder: RunFolder,
    inherited: Inherited,
    leftovers: Leftovers,
    kernels: list[TracedKernel],
) -> Trace:
    only = [(k.digest, k.typical_launch()) for k in hot_kernels(kernels) if len(k.launches)]
    quiet = replace(inherited, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    limit = request.capture_limit_mb * 10**6
    options = TraceOptions(limit, False, request.capture_timeout_s, only, quiet, leftovers)
    again = folder.trace / "again"
    return read_trace(again, record(request.command, again, options, folder.manifest))
