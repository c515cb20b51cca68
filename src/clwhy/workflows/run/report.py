"""Diagnoses a whole program from its trace."""

import signal
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from clwhy.records.note import Note
from clwhy.records.run import KernelSummary, RunFinding, RunReport
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.ignored_error import build_log, log_summary, lost_builds
from clwhy.trace.format import ApiCall, call_name
from clwhy.trace.notes import ExtensionNote, StoppedNote, UncheckedNote
from clwhy.trace.read import Process, Trace
from clwhy.trace.silence import why_silent
from clwhy.trace.spans import Spans
from clwhy.workflows.run import time_spent
from clwhy.workflows.run.devices import Devices
from clwhy.workflows.run.findings import completed, host_findings, kernel_findings
from clwhy.workflows.run.kernels import TracedKernel, traced_kernels
from clwhy.workflows.run.main_loop import traced_loop
from clwhy.workflows.run.own_code import stretches
from clwhy.workflows.run.ranking import with_ranked
from clwhy.workflows.run.timeline import tracks

_SIGNALLED = 128
_LONG_BUILDING_S = 2
_NOTICEABLE_S = 1e-3


def diagnose_run(
    trace: Trace, devices: Devices | None = None
) -> tuple[RunReport, list[TracedKernel]]:
    """Without `devices`, nothing is measured or asked of a driver."""
    ended_well = trace.recording.status == 0
    traces = [
        HostTrace(process, devices.pinned_rates, devices.macros, ended_well)
        if devices
        else HostTrace(process, ended_well=ended_well)
        for process in trace.processes
    ]
    on_host = time_spent.host_activities(traces)
    paused_s = on_host["paused"].total
    wall_s, status = trace.span_s - paused_s, trace.recording.status
    killer = -status if status and status < 0 else None
    loop = traced_loop(traces, on_host)
    kernels = traced_kernels(trace.processes, wall_s, loop.spans if loop else None)
    own = Spans(np.zeros(1), np.array([trace.span_s])) - Spans.union(*on_host.values())
    report = RunReport(
        command=trace.recording.command,
        exit_code=_SIGNALLED + killer if killer else status,
        signal=signal.strsignal(killer) if killer else None,
        wall_s=wall_s,
        paused_s=paused_s,
        calls=sum(
            int(np.count_nonzero(p.calls["call"] < ApiCall.DeviceTimes)) for p in trace.processes
        ),
        processes=len(traces),
        host=time_spent.host_time(on_host, wall_s),
        own_code=stretches(trace, own, loop.spans if loop else None),
        devices=tuple(time_spent.device_times(traces, wall_s)),
        transfers=tuple(time_spent.transfer_times(traces)) if traces else (),
        kernels=tuple(kernel.summary for kernel in kernels),
        main_loop=loop.summary if loop else None,
        timeline=tuple(tracks(traces, on_host, trace.span_s)),
        notes=tuple(dict.fromkeys(_notes(trace))),
    )
    report = with_ranked(report, host_findings(traces, loop.traces if loop else (), report))
    more = *_building_note(report), *_failed_build_note(trace, report), *_stopwatch_note(traces)
    return replace(report, notes=(*report.notes, *more)), kernels


def with_kernels(report: RunReport, kernels: Sequence[KernelSummary]) -> RunReport:
    """The report, once its kernels have been captured or explained."""
    of_host = [finding for finding in report.findings if finding.kernel_share is None]
    of_kernels = [found for kernel in kernels for found in kernel_findings(kernel, report)]
    return with_ranked(replace(report, kernels=tuple(kernels)), [*of_host, *of_kernels])


def with_findings(report: RunReport, more: Iterable[RunFinding]) -> RunReport:
    added = [completed(finding, report) for finding in more]
    return with_ranked(report, [*report.findings, *added])


def _notes(trace: Trace) -> Iterator[str]:
    recording = trace.recording
    if trace.write_failure:
        yield Note("run.trace-incomplete", folder=trace.folder, write_failure=trace.write_failure)
    mistimed = (p.devices[n] for p in trace.processes for n in p.false_clocks if n in p.devices)
    for name in dict.fromkeys(device.name.strip() for device in mistimed):
        yield Note("run.false-clock", name=name)
    for name in trace.damaged:
        yield Note("run.trace-damaged", name=name)
    if not trace.processes:
        if not trace.write_failure:
            yield Note("run.no-calls").then(None if trace.damaged else why_silent(trace))
        return
    if recording.span_s is None:
        yield Note("run.end-unseen")
    for library in trace.untraced:
        yield Note("run.second-library", library=library)
    if not recording.checked:
        yield Note("run.unchecked")
    commands = np.concatenate([process.commands[["timed", "took"]] for process in trace.processes])
    unknown = int(np.count_nonzero(np.isnan(commands["took"])))
    if estimated := int(np.count_nonzero(~commands["timed"])) - unknown:
        yield Note("run.sampled", estimated=estimated, total=len(commands))
    if unknown:
        yield Note("run.times-unknown", unknown=unknown)
    for process in trace.processes:
        yield from _process_notes(process)


def _building_note(report: RunReport) -> Iterator[str]:
    """Building each program once is no fault, yet it can be most of a run."""
    building_s = report.host.building_s
    is_explained = any(finding.id == "repeated-build" for finding in report.findings)
    if building_s >= max(_LONG_BUILDING_S, report.wall_s / 4) and not is_explained:
        yield Note("run.long-building", share=building_s / report.wall_s)


def _failed_build_note(trace: Trace, report: RunReport) -> Iterator[str]:
    """A program that stops at a failed build has not ignored it, but may not show the log."""
    if report.exit_code == 0 or any(finding.build_log for finding in report.findings):
        return
    for process in trace.processes:
        if len(lost := lost_builds(process)):
            yield Note("run.build-failed", log=log_summary(build_log(process, lost)))
            return


def _stopwatch_note(traces: Sequence[HostTrace]) -> Iterator[str]:
    timed_s = 0.0
    for traced in traces:
        reads = traced.process.only(ApiCall.ClockReads)["start"]
        if len(reads):
            timed_s += traced.paused.within(reads.min(keepdims=True), reads.max(keepdims=True))[0]
    if timed_s >= _NOTICEABLE_S:
        yield Note("run.stopwatch", timed_s=timed_s)


def _process_notes(process: Process) -> Iterator[str]:
    if len(waits := process.only(ApiCall.GiveUp)):
        waited_s = float((waits["end"] - waits["start"]).sum())
        held = bool(process.calls["held_up"].any())
        yield Note("run.gave-up", pauses=len(waits), waited_s=waited_s, held=held)
    for extension in process.noted(ExtensionNote):
        yield Note("run.extension", name=extension.name)
    if process.noted(UncheckedNote):
        yield Note("run.checks-ran-out")
    for stopped in process.noted(StoppedNote):
        yield Note("run.stopped-early", name=process.name, reason=stopped.reason)
    for call in process.calls[~process.calls["returned"]]:
        site = process.sites[call["site"]]
        place = f" at {site[0].file}:{site[0].line}" if site and site[0].line else ""
        yield Note("run.ended-inside", name=process.name, call=call_name(call["call"]), place=place)
