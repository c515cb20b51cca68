"""Which of the library's fixes of the host are worth a trial. See substitution/layer/host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from clwhy.records.note import Note
from clwhy.records.optimization import ProgramFix
from clwhy.records.run import RunReport
from clwhy.substitution.plan import HostFix
from clwhy.trace.format import HOST_DATA, ApiCall, has_flag
from clwhy.trace.read import Process
from clwhy.workflows.optimize.candidate import FixOnTrial
from clwhy.workflows.optimize.run_times import RunTimes

_LARGE_BUFFER_BYTES, _MUCH_UPLOADED_BYTES = 4 << 20, 32 << 20


@dataclass(frozen=True)
class _HostStage:
    name: str
    change: str
    finding: str
    shrinks: tuple[str, ...]  # fields of HostTime
    is_of_a_kernel: bool = False  # its finding names one

    def cost_s(self, run: RunTimes) -> float:
        return float(sum(getattr(run.host, field) for field in self.shrinks))

    def on_trial(self) -> FixOnTrial:
        summary = ProgramFix(name=self.name, causes=(self.finding,), changes=(self.change,))
        return FixOnTrial(HostFix(self.name, self.name), summary, self.cost_s)


_ALLOCATION = "setup_s", "first_use_s", "other_calls_s"  # drivers allocate in the first launch
_MEMORY = *_ALLOCATION, "transfers_s"
_REUSE = _HostStage("reuse-buffers", Note("optimize.reuse-buffers"), "allocation-churn", _MEMORY)
_STAGING = _HostStage(
    "pinned-staging", Note("optimize.pinned-staging"), "pageable-transfer", ("transfers_s",)
)
_FOR_FINDINGS = (
    _HostStage(
        "reuse-builds",
        Note("optimize.reuse-builds"),
        "repeated-build",
        ("building_s", "first_use_s"),
    ),
    _HostStage(
        "reuse-kernels",
        Note("optimize.reuse-kernels"),
        "repeated-build",
        ("building_s", "other_calls_s"),
        is_of_a_kernel=True,
    ),
    _REUSE,
    _STAGING,
)
_UPLOAD = _HostStage("direct-upload", Note("optimize.direct-upload"), "first-run-cost", _MEMORY)


def host_fixes(report: RunReport, processes: Sequence[Process]) -> Iterator[FixOnTrial]:
    found = {(one.id, bool(one.kernel)) for one in report.findings if one.section != "minor"}
    stages = [one for one in _FOR_FINDINGS if (one.finding, one.is_of_a_kernel) in found]
    for stage in stages:
        if stage is _REUSE and _STAGING in stages:  # timed together, it would get the credit too
            stage = replace(stage, shrinks=_ALLOCATION)
        yield stage.on_trial()
    if any(map(_uploads_much, processes)):
        yield _UPLOAD.on_trial()


def _uploads_much(process: Process) -> bool:
    made = process.only(ApiCall.CreateBuffer)
    sizes = made["amount"][has_flag(made, HOST_DATA) & (made["amount"] >= _LARGE_BUFFER_BYTES)]
    has_card = any(device.has_own_memory for device in process.devices.values())
    return has_card and int(sizes.sum()) >= _MUCH_UPLOADED_BYTES
