"""When losing to the CPU is a fault of the kernel, and not a matter of how it is used."""

from collections.abc import Iterable

from msgspec.structs import replace

from clwhy.measure.faults import finding_at
from clwhy.measure.subject import Subject
from clwhy.records.finding import Finding, Gain
from clwhy.records.offload import CpuComparison, Offload
from clwhy.records.units import seconds

_EVEN = {
    "as-written": "",
    "fixed": ", when both may use the fix",
    "at-floor": ", even at its floor",
}
_ADVICE = (
    "Do this work on the CPU, unless the kernels before and after it need its data on the device."
)


def with_offload_finding(
    findings: Iterable[Finding], subject: Subject, offload: Offload | None
) -> list[Finding]:
    """One launch of most kernels loses to its transfers, and programs keep data resident. So it
    is a finding only where the best version loses with no transfers at all."""
    found = list(findings)
    if offload and offload.contests and offload.contests[-1].resident_winner == "cpu":
        found.append(_finding(subject, offload))
    return found


def _finding(subject: Subject, offload: Offload) -> Finding:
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
    finding = finding_at(subject, None, "not-worth-offloading", message)
    advice = _ADVICE
    if offload.cpu_output and not offload.cpu_output.same:
        advice += f" Check it there first: it wrote other values to {offload.cpu_output.buffer}."
    return replace(finding, advice=advice, gain=gain)


def _is_measured(contest: CpuComparison) -> bool:
    return bool(contest.cpu and contest.cpu.basis == contest.device.basis == "measured")
