"""The CPU is faster than the device: for one launch, or for a whole run with its transfers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clwhy.records.explanation import Explanation
from clwhy.records.finding import Finding, Gain
from clwhy.records.offload import CpuComparison
from clwhy.records.run import KernelSummary, RunFinding, RunReport
from clwhy.records.units import seconds
from clwhy.rules.host.host_trace import HostTrace, copying_from
from clwhy.rules.host.replayed_run import ReplayedRun
from clwhy.rules.measured.observation import Observation
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, has_flag
from clwhy.trace.read import Process
from clwhy.trace.spans import Spans

_LEAST_COVERED = 0.9  # of the kernels' time
_CLEAR_LEAD = 1.5
_LEAST_S = 1e-3
_EVEN = {
    "as-written": "",
    "fixed": ", when both may use the fix",
    "at-floor": ", even at its floor",
}
_ADVICE = (
    "Do this work on the CPU, unless the kernels before and after it need its data on the device."
)


@dataclass(frozen=True)
class _Work:
    kernel: KernelSummary
    cpu: str
    on_cpu_s: float  # at the slowest that was measured
    fixed_s: float  # on the device, with the kernel's verified fix


def findings(seen: Observation) -> Iterator[Finding]:
    """One launch of most kernels loses to its transfers, and programs keep data resident. So it
    is a finding only where the best version loses with no transfers at all."""
    offload = seen.offload
    if not (offload and offload.contests and offload.contests[-1].resident_winner == "cpu"):
        return
    written, best = offload.contests[0], offload.contests[-1]
    assert best.cpu
    about = "" if _is_measured(best) else "about "
    message = (
        f"It takes {about}{seconds(best.cpu.time_s)} on {offload.cpu}. The device needs "
        f"{about}{seconds(best.device.time_s)} with the data already there{_EVEN[best.version]}. "
        "So no number of launches repays the transfers."
    )
    total_s = written.trips[0].total_s if written.trips else written.device.time_s
    # Measured, it is still a bound: the program may not pay for the transfers at each launch.
    gain = Gain(total_s / best.cpu.time_s, "probe" if _is_measured(best) else "model")
    advice = _ADVICE
    if offload.cpu_output and not offload.cpu_output.same:
        advice += f" Check it there first: it wrote other values to {offload.cpu_output.buffer}."
    yield seen.finding(RULE, None, message=message, advice=advice, gain=gain)


def _is_measured(contest: CpuComparison) -> bool:
    return bool(contest.cpu and contest.cpu.basis == contest.device.basis == "measured")


def can_judge(explained: Sequence[KernelSummary], report: RunReport) -> bool:
    return _total_s(explained) >= _LEAST_COVERED * _total_s(report.kernels)


def run_findings(run: ReplayedRun) -> Iterator[RunFinding]:
    """The device gets the benefit of each doubt, and of the other findings' cheap fixes."""
    report = run.report
    works = [work for pair in run.explained if (work := _work(*pair))]
    kernels = [work.kernel for work in works]
    if not works or not can_judge(kernels, report):
        return
    kernels_s, transfers_s = _total_s(kernels), _transfers_s(run.processes)
    cpu_s = sum(work.on_cpu_s for work in works)
    mended_s = sum(work.fixed_s for work in works) + transfers_s
    mended_s -= _cost_s(report, "redundant-transfer")
    if mended_s < max(_CLEAR_LEAD * cpu_s, cpu_s + _LEAST_S):
        return
    message = (
        f"The kernels took {seconds(kernels_s)}, and the transfers {seconds(transfers_s)}. On "
        f"{works[0].cpu}, the same work would take about {seconds(cpu_s)}, with nothing to "
        "transfer. That is scaled from the captured launches, which were run there."
    )
    if mended_s - _cost_s(report, "pageable-transfer") < _CLEAR_LEAD * cpu_s:
        bases = {found.cost_basis for found in report.findings if found.id == "pageable-transfer"}
        has = "may have" if "bound" in bases else "has"
        message += f" With pinned memory, the CPU {has} no clear lead."
    stack = kernels[0].stack
    yield RunFinding(
        id=RULE.id,
        file=stack[0].file if stack else None,
        line=stack[0].line if stack else None,
        stack=stack,
        message=message,
        advice="Run the kernels on the CPU, or keep the data on the device for more work."
        if transfers_s > kernels_s
        else "Run the kernels on the CPU.",
        cost_s=kernels_s + transfers_s - cpu_s,
        cost_basis="estimate",
    )


def _work(kernel: KernelSummary, result: Explanation) -> _Work | None:
    offload, capture = result.offload, kernel.capture
    if not (offload and offload.cpu and offload.contests and capture and capture.steady_s):
        return None
    written, best = offload.contests[0], offload.contests[-1]
    differs = offload.cpu_output and not offload.cpu_output.same
    if differs or not (written.cpu and written.cpu.high_s and written.cpu.basis == "measured"):
        return None
    launches = kernel.total_s / min(capture.steady_s, capture.traced_s or np.inf)
    fixed_s = kernel.total_s * min(best.device.time_s / written.device.time_s, 1)
    return _Work(kernel, offload.cpu, launches * written.cpu.high_s, fixed_s)


def _transfers_s(processes: Sequence[Process]) -> float:
    """With the uploads of buffers made from the host's data, and without what kernels hide."""
    moving, running = [], []
    for process in processes:
        traced, made = HostTrace(process), process.only(*fmt.NEW_MEMORY)
        rows = process.only(*fmt.READS, *fmt.WRITES, *fmt.MAPS)
        moving += [
            Spans.of(copying_from(rows), rows["end"]),
            Spans.on_device(rows),
            Spans.in_calls(made.compress(has_flag(made, fmt.HOST_DATA))),
            Spans.in_calls(process.only(ApiCall.Placement)),
        ]
        running += [Spans.on_device(process.launches), traced.paused]
    return (Spans.union(*moving) - Spans.union(*running)).total


def _total_s(kernels: Sequence[KernelSummary]) -> float:
    return sum(kernel.total_s for kernel in kernels)


def _cost_s(report: RunReport, id: str) -> float:
    return sum(finding.cost_s or 0 for finding in report.findings if finding.id == id)


RULE = Rule(
    id="not-worth-offloading",
    title="The CPU is faster, even with no transfers",
    order=250,
    observed=findings,
    replayed=run_findings,
)
