"""A capture's pause stays out of the times, and its replay gets the program's conditions."""

import json
import mmap
import os
import sys

import numpy as np
import pyopencl as cl
import pytest
from traced import PROGRAMS, compiled, first_cpu, run

from clwhy.cases.load import Flags, load_case
from clwhy.measure.subject import prepare
from clwhy.records.replay import MemoryLayout
from clwhy.rules.host.host_trace import HostTrace
from clwhy.runtime.replay import _ReplayMemory, later_launch_s
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall
from clwhy.trace.notes import CaptureNote
from clwhy.trace.read import read_trace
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


def test_a_kernel_runs_after_an_eviction(tmp_path):
    worker, device = first_cpu()
    (tmp_path / "k.cl").write_text("kernel void k(global float *a) { a[get_global_id(0)] += 1; }")
    case = load_case(tmp_path / "k.cl", Flags(global_size=(4096,)))
    runnable = prepare(worker, case).runnable
    assert later_launch_s(device, runnable, MemoryLayout({}, frozenset()), None, evicted=True) > 0
