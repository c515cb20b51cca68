"""A capture's pause stays out of the times, and its replay gets the program's conditions."""

import json
import mmap
import os
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from msgspec.structs import replace
from traced import PROGRAMS, compiled, first_cpu, run

from clwhy.cases.arguments import Runnable
from clwhy.cases.load import Flags, load_case
from clwhy.measure.subject import prepare
from clwhy.records.finding import Finding, Gain
from clwhy.records.launch import Launch
from clwhy.records.nested import DeviceQueue
from clwhy.records.replay import MemoryLayout
from clwhy.records.run import Capture, KernelSummary
from clwhy.rules.host.host_trace import HostTrace
from clwhy.runtime.replay import _ReplayMemory, later_launch_s
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall
from clwhy.trace.notes import CaptureNote
from clwhy.trace.read import read_trace
from clwhy.workflows.run.conditions import ReplayTimer, doubt, only_the_replay_matches
from clwhy.workflows.run.findings import kernel_findings
from clwhy.workflows.run.replay import _in_conditions
from clwhy.workflows.run.report import diagnose_run

USUAL_NS = 10_000


def kernels_of(tmp_path, *command):
    run(tmp_path, *command)
    return diagnose_run(read_trace(tmp_path / "trace"))[1]


def retimed(folder, nanoseconds):
    """The real trace, with the given times for its launches. The rest get the usual one."""
    [path] = (folder / "trace").glob("*.calls")
    records = np.fromfile(path, fmt.RECORD)
    times = records.view(fmt.DEVICE_TIMES)
    for number, row in enumerate(
        np.flatnonzero(records["call"] == ApiCall.EnqueueNDRangeKernel), 1
    ):
        own = (records["call"] == ApiCall.DeviceTimes) & (times["command"] == row)
        times["end_ns"][own] = times["start_ns"][own] + nanoseconds.get(number, USUAL_NS)
    records.tofile(path)
    return diagnose_run(read_trace(folder / "trace"))


def test_a_launch_after_a_pause_takes_the_time_of_its_likes(tmp_path):
    run(tmp_path, compiled("repeated_launch"), "fault")
    _, [kernel] = retimed(tmp_path, {1: 40_000, 2: 31_000})  # the second is checked
    assert kernel.summary.total_s == pytest.approx(110e-6), "the cold one keeps its time"
    end = kernel.process.launches["ran_to"][1:2]
    assert HostTrace(kernel.process).paused.within(end, end + 21e-6) == pytest.approx(21e-6)
    like = kernel.similar(1)
    assert (like.median_s, like.after_pause) == (pytest.approx(10e-6), False)

    _, [kernel] = retimed(tmp_path, {2: 500_000})
    assert kernel.summary.total_s == pytest.approx(570e-6), "no pause explains that much"


def test_an_only_launch_is_replayed_cold(tmp_path):
    flags = "--budget", 0, "--html", tmp_path / "run.html"
    folder = tmp_path / os.fsdecode(b"caf\xe9")  # a name that is not UTF-8
    done, report = run(folder, compiled("ignored_error"), "twin", flags=flags)
    [kernel] = report["kernels"]
    capture = kernel["capture"]
    assert (capture["conditions"], capture["traced_s"]) == ("cold", kernel["total_s"])
    explained = json.loads((folder / "cases/advance/explanation.json").read_text())
    assert 0 < capture["replayed_s"] != capture["steady_s"] == explained["time"]["median_s"]
    assert "Replays" in done.stderr
    assert "advance" in (tmp_path / "run.html").read_text()


def test_a_parent_is_not_replayed_without_its_children():
    parent = Runnable("", "", "parent", Launch((1,)), (), queue=DeviceQueue(None, True))
    captured = SimpleNamespace(similar=object(), saved=object())
    assert _in_conditions(None, parent, captured, "as it was", True, None) == "as it was"


def test_the_transfer_and_the_rest_before_a_launch_are_known(tmp_path):
    [kernel] = kernels_of(tmp_path / "a", compiled("not_worth_offloading"), "fault")
    like = kernel.similar(1)
    assert (like.conditions, like.lead.written_bytes, like.lead.read_bytes) == ("idle", 1 << 23, 0)
    [kernel] = kernels_of(tmp_path / "b", compiled("idle_device"), "fault")
    assert kernel.similar(1).lead.rest_s >= 0.029


def test_launches_on_new_buffers_are_known(tmp_path):
    for how, is_new in (("fault", True), ("twin", False)):
        [kernel] = kernels_of(tmp_path / how, compiled("allocation_churn"), how)
        assert kernel.similar(1).on_new_memory == is_new


def test_a_replay_has_the_programs_data_at_the_programs_offsets(tmp_path):
    worker, device = first_cpu()
    result = tmp_path / "result.npy"
    run(tmp_path / "out", sys.executable, PROGRAMS / "arguments.py", result, "source")
    [note] = read_trace(tmp_path / "out/trace").processes[0].noted(CaptureNote)
    [case] = tmp_path.rglob("case.toml")
    runnable = prepare(worker, load_case(case, Flags())).runnable
    addresses = {at: saved.address for at, saved in enumerate(note.arguments) if saved.address}
    stage = _ReplayMemory(device, runnable, MemoryLayout(addresses, frozenset()))
    stage.keep_inputs()
    for _ in range(2):
        stage.restore()
        stage.kernel.run(runnable.launch)
        assert (device.read(stage._memory[3], np.float32) == np.load(result)).all()
    assert addresses
    for at, address in addresses.items():
        view, _ = cl.enqueue_map_buffer(device.queue, stage._memory[at], 1, 0, 1, np.uint8)
        assert (view.ctypes.data - address - note.arguments[at].offset) % mmap.PAGESIZE == 0


@pytest.mark.parametrize(("evicted_s", "matches"), [(2.1e-3, True), (1.5e-3, False), (9e-3, False)])
def test_a_replay_that_is_too_quick_is_tried_with_other_data_in_the_caches(
    evicted_s, matches, monkeypatch
):
    def time_s(self, runnable, evicted=False):
        return evicted_s if evicted else 1.5e-3

    monkeypatch.setattr(ReplayTimer, "time_s", time_s)
    stage = ReplayTimer(None, SimpleNamespace(median_s=2.2e-3, conditions="queued"), None)
    capture = stage.replayed(Capture("", 1, Launch((1,)), 2.2e-3, steady_s=1.5e-3), None, True)
    assert capture.evicted == only_the_replay_matches(capture) == matches
    assert capture.replayed_s == (evicted_s if matches else 1.5e-3)
    assert ("does not match" in doubt(capture)) != matches


def test_a_kernel_runs_after_an_eviction(tmp_path):
    worker, device = first_cpu()
    (tmp_path / "k.cl").write_text("kernel void k(global float *a) { a[get_global_id(0)] += 1; }")
    case = load_case(tmp_path / "k.cl", Flags(global_size=(4096,)))
    runnable = prepare(worker, case).runnable
    assert later_launch_s(device, runnable, MemoryLayout({}, frozenset()), None, evicted=True) > 0


@pytest.mark.parametrize(("fixed_s", "saved_s"), [(None, 5), (0.9, 1), (0.1, 5), (1.2, 0)])
def test_a_fix_saves_no_more_than_it_did_in_the_replay(fixed_s, saved_s):
    capture = replace(Capture("", 1, Launch((1,)), 1, replayed_s=1), fixed_s=fixed_s)
    twice = Finding(id="x", message="", gain=Gain(2, "fix"))
    times = {"launches": 10, "timed_launches": 10, "total_s": 10, "median_s": 1, "share": 0.5}
    kernel = KernelSummary(
        name="k", options="", device="", capture=capture, findings=(twice,), **times
    )
    [finding] = kernel_findings(kernel, 20)
    assert finding.cost_s == pytest.approx(saved_s)
