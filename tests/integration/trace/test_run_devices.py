"""Was the program on the right device? The CPU runtime poses as a GPU."""

import pytest
from msgspec.structs import replace
from support import with_fault
from traced import ENVIRONMENT, compiled, marked_line, run

from clwhy.measure.microbenchmarks import store
from clwhy.records.ceilings import Ceilings
from clwhy.records.offload import Cost
from clwhy.report.wording import worded
from clwhy.rules.host.replayed_run import ReplayedRun
from clwhy.runtime.worker import Worker
from clwhy.trace.read import read_trace
from clwhy.trace.recording import TraceOptions, record
from clwhy.workflows.run import devices as run_devices
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.devices import Devices, unused_gpu_notes
from clwhy.workflows.run.folder import RunFolder
from clwhy.workflows.run.recovery import Recovery
from clwhy.workflows.run.replay import explain_case, make_cases
from clwhy.workflows.run.report import diagnose_run


@pytest.fixture
def devices(monkeypatch):
    for name, value in with_fault("second_device_as_gpu").items():
        monkeypatch.setenv(name, value)
    with Devices(Worker) as opened:
        yield opened


def test_a_program_on_the_cpu_is_told_of_the_gpu(tmp_path, devices, monkeypatch):
    run(tmp_path, compiled("leak"), flags=["--trace-only"])
    monkeypatch.setattr(run_devices, "_may_have_gpu", lambda: True)
    note, *_ = unused_gpu_notes(read_trace(tmp_path / "trace"), devices)
    assert (note.id, note.facts["gpu"]) == ("run.gpu-unused", "Posing GPU")


def test_offloading_is_judged_by_the_runs_own_transfers(tmp_path, devices, monkeypatch):
    """The CPU's time is set, since both sides are one device here."""
    gpu = devices.any_worker()
    store.save(gpu.device, Ceilings(launch_host_s=1.0))
    monkeypatch.setattr(devices, "worker", lambda device: gpu)
    monkeypatch.setattr("clwhy.workflows.run.replay._in_conditions", lambda *given: given[3])
    monkeypatch.setenv(*next(iter(ENVIRONMENT.items())))
    folder = RunFolder(tmp_path, worded)
    ledger = folder.manifest
    record(
        [str(compiled("not_worth_offloading")), "fault"],
        tmp_path / "trace",
        TraceOptions(10**8),
        ledger,
    )
    trace = read_trace(tmp_path / "trace")
    report, kernels = diagnose_run(trace)
    with Recovery(lambda step: None, []) as recovery:
        writer = CaseWriter(devices, ledger, recovery, goes_on=True)
        [replay] = make_cases(kernels, kernels, trace, tmp_path / "cases", writer)
    explain_case(replay, devices, folder, 0, on_cpu=True)
    kernel, result = replay.summary, replay.explanation
    launch_s = min(kernel.capture.steady_s, kernel.capture.traced_s)

    def judged(times_as_long, basis="measured"):
        cpu = Cost(*[times_as_long * launch_s] * 3, basis)
        contests = (replace(result.offload.contests[0], cpu=cpu),)
        told = replace(result, offload=replace(result.offload, contests=contests))
        return ReplayedRun(trace.processes, report, [(kernel, told)]).findings()

    [finding] = judged(0.5)
    copying_s = sum(row.copying_s for row in report.transfers)
    assert finding.line == marked_line("not_worth_offloading.c")
    assert finding.cost_s >= kernel.total_s / 2 + 0.9 * copying_s
    assert not judged(1 + finding.cost_s / kernel.total_s), "a CPU that is no faster in all"
    assert not judged(0.5, "model")
