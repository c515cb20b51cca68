"""Diagnoses a whole program from its trace."""

import signal
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from clwhy.records.run import KernelSummary, RunFinding, RunReport
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.ignored_error import build_log, log_summary, lost_builds
from clwhy.trace.format import ApiCall, call_name
from clwhy.trace.notes import ExtensionNote, StoppedNote, UncheckedNote
from clwhy.trace.read import Process, Trace
from clwhy.trace.silence import why_silent
from clwhy.workflows.run import time_spent
from clwhy.workflows.run.devices import Devices
from clwhy.workflows.run.findings import completed, host_findings, kernel_findings, ranked
from clwhy.workflows.run.kernels import TracedKernel, traced_kernels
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
    kernels = traced_kernels(trace.processes, wall_s)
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
        devices=tuple(time_spent.device_times(traces, wall_s)),
        transfers=tuple(time_spent.transfer_times(traces)) if traces else (),
        kernels=tuple(kernel.summary for kernel in kernels),
        findings=ranked(host_findings(traces, wall_s)),
        timeline=tuple(tracks(traces, on_host, trace.span_s)),
        notes=tuple(dict.fromkeys(_notes(trace))),
    )
    more = *_building_note(report), *_failed_build_note(trace, report), *_stopwatch_note(traces)
    return replace(report, notes=(*report.notes, *more)), kernels


def with_kernels(report: RunReport, kernels: Sequence[KernelSummary]) -> RunReport:
    """The report, once its kernels have been captured or explained."""
    of_host = [finding for finding in report.findings if finding.kernel_share is None]
    of_kernels = [found for kernel in kernels for found in kernel_findings(kernel, report.wall_s)]
    return replace(report, kernels=tuple(kernels), findings=ranked([*of_host, *of_kernels]))


def with_findings(report: RunReport, more: Iterable[RunFinding]) -> RunReport:
    added = [completed(finding, report.wall_s) for finding in more]
    return replace(report, findings=ranked([*report.findings, *added]))


def _notes(trace: Trace) -> Iterator[str]:
    recording = trace.recording
    if trace.write_failure:
        yield (
            f"The trace could not be written in full to {trace.folder}: {trace.write_failure}. "
            "Calls are missing from this report."
        )
    mistimed = (p.devices[n] for p in trace.processes for n in p.false_clocks if n in p.devices)
    for name in dict.fromkeys(device.name.strip() for device in mistimed):
        yield (
            f"The event times of {name} cannot be true. Its commands are timed by the host's clock "
            "where the program awaits one alone; other times are estimated from those, or unknown."
        )
    for name in trace.damaged:
        yield f"The trace file {name} is damaged or cut short, so figures may be wrong or missing."
    if not trace.processes:
        if not trace.write_failure:
            yield f"No OpenCL call was seen. {'' if trace.damaged else why_silent(trace)}".strip()
        return
    if recording.span_s is None:
        yield "The program's end was not seen, so the run is taken to end with its last call."
    for library in trace.untraced:
        yield f"Calls straight into a second OpenCL library, {library}, are not seen."
    if not recording.checked:
        yield "No memory was compared, so repeated-launch and redundant-transfer cannot be found."
    commands = np.concatenate([process.commands[["timed", "took"]] for process in trace.processes])
    unknown = int(np.count_nonzero(np.isnan(commands["took"])))
    if estimated := int(np.count_nonzero(~commands["timed"])) - unknown:
        yield (
            f"Short commands were timed by sample, to keep the overhead low: the device times of "
            f"{estimated:,} of {len(commands):,} are estimated from others of their kind."
        )
    if unknown:
        yield f"The device time of {plural(unknown, 'command')} is unknown, and counts as none."
    for process in trace.processes:
        yield from _process_notes(process)


def _building_note(report: RunReport) -> Iterator[str]:
    """Building each program once is no fault, yet it can be most of a run."""
    building_s = report.host.building_s
    is_explained = any(finding.id == "repeated-build" for finding in report.findings)
    if building_s >= max(_LONG_BUILDING_S, report.wall_s / 4) and not is_explained:
        yield (
            f"Building took {building_s / report.wall_s:.0%} of the run, with no build repeated. "
            "If a second run is no quicker, turn on the driver's kernel cache, or save the "
            "binaries and load those."
        )


def _failed_build_note(trace: Trace, report: RunReport) -> Iterator[str]:
    """A program that stops at a failed build has not ignored it, but may not show the log."""
    if report.exit_code == 0 or any(finding.build_log for finding in report.findings):
        return
    for process in trace.processes:
        if len(lost := lost_builds(process)):
            yield f"A build failed. {log_summary(build_log(process, lost))}"
            return


def _stopwatch_note(traces: Sequence[HostTrace]) -> Iterator[str]:
    timed_s = 0.0
    for traced in traces:
        reads = traced.process.only(ApiCall.ClockReads)["start"]
        if len(reads):
            timed_s += traced.paused.within(reads.min(keepdims=True), reads.max(keepdims=True))[0]
    if timed_s >= _NOTICEABLE_S:
        yield (
            f"Times that the program prints itself can include up to {seconds(timed_s)} of "
            "clwhy's pauses. With --trace-only there are none."
        )


def _process_notes(process: Process) -> Iterator[str]:
    if len(waits := process.only(ApiCall.GiveUp)):
        waited = seconds(float((waits["end"] - waits["start"]).sum()))
        held = process.calls["held_up"].any()
        effect = "is left out of the figures" if held else "counts as that work's own time"
        yield (
            f"clwhy gave up {plural(len(waits), 'pause')} for a capture or a check after {waited}: "
            f"the work before it may have been waiting for the program. The wait {effect}."
        )
    for extension in process.noted(ExtensionNote):
        yield (
            f"The program fetched {extension.name}. Calls through extensions are not seen, so "
            "after that no launch, transfer or wait is called needless."
        )
    if process.noted(UncheckedNote):
        yield "The time for comparing memory ran out, so repeats later in the run may be missing."
    for stopped in process.noted(StoppedNote):
        yield (
            f"The trace of {process.name} stops early: {stopped.reason}. What came after counts "
            "as the program's own code."
        )
    for call in process.calls[~process.calls["returned"]]:
        site = process.sites[call["site"]]
        place = f" at {site[0].file}:{site[0].line}" if site and site[0].line else ""
        yield f"{process.name} ended inside {call_name(call['call'])}{place}."
