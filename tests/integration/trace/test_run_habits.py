"""Uncommon habits of programs, which must neither burden the layer nor mislead the rules."""

import numpy as np
from traced import compiled, found, run

from clwhy.records.run import RunFinding
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.host.redundant_transfer import redundant_transfer
from clwhy.rules.host.unfinished_timing import unfinished_timing
from clwhy.trace.format import CHECKED, NO_EFFECT, PINNED, ApiCall, has_flag
from clwhy.trace.notes import CaptureNote
from clwhy.trace.read import CALL, Process, read_trace
from clwhy.workflows.run.findings import ranked


def traced(folder, habit):
    done, report = run(folder, compiled("habits"), habit)
    assert done.returncode == 0, done.stderr
    [process] = read_trace(folder / "trace").processes
    return report, process


def test_a_capture_keeps_its_number_while_other_threads_launch(tmp_path):
    _, process = traced(tmp_path, "together")
    [capture] = process.noted(CaptureNote)
    assert capture.folder.endswith(f"-{capture.launch}")


def test_a_launch_that_always_fails_is_not_always_captured(tmp_path):
    report, process = traced(tmp_path, "illegal")
    assert found(report, "ignored-error")[0]["count"] == 100
    assert 1 < len(process.noted(CaptureNote)) < 20


def test_the_events_of_a_queue_released_while_busy_are_let_go(tmp_path):
    report, _ = traced(tmp_path, "busy")
    assert report["kernels"][0]["timed_launches"] == 99


def test_a_kernel_that_writes_to_read_only_memory_is_not_called_idle(tmp_path):
    report, _ = traced(tmp_path, "read-only")
    assert report["kernels"][0]["launches"] == 8
    assert not found(report, "repeated-launch")


def test_shared_memory_that_a_queue_frees_is_no_leak(tmp_path):
    report, process = traced(tmp_path, "shared")
    assert len(process.only(ApiCall.SVMAlloc)) == 100
    assert not found(report, "leak")


def test_reads_from_the_same_line_are_not_counted_as_writes():
    calls = np.zeros(8, CALL)
    calls["call"] = [ApiCall.EnqueueWriteBuffer, ApiCall.EnqueueReadBuffer] * 4
    calls["flags"][2::2] = CHECKED | NO_EFFECT
    process = Process(1, "p", [], calls, np.zeros(0), np.zeros(0), [()])
    [finding] = redundant_transfer(HostTrace(process))
    assert finding.message.startswith("3 of 4 writes")


def test_a_capture_outlives_a_crash_during_its_replacement(tmp_path):
    report, _ = traced(tmp_path, "cut-short")
    assert report["kernels"][0]["capture"]
    assert (tmp_path / "cases" / "advance" / "memory0.bin").stat().st_size == 64 * 4


def test_findings_that_are_left_out_are_counted_once():
    leaks = [RunFinding(id="leak", message="Lost.", advice="", cost_s=n) for n in range(13)]
    messages = [finding.message for finding in ranked(ranked(leaks))]
    assert messages == ["Lost."] * 9 + ["Lost. The report leaves out 3 more of this kind."]


def test_memory_is_not_called_pageable_among_very_many_mappings(tmp_path):
    _, process = traced(tmp_path, "mappings")
    assert has_flag(process.only(ApiCall.EnqueueWriteBuffer), PINNED).tolist() == [
        True,
        True,
        False,
    ]


def test_an_early_query_costs_its_own_command_though_the_address_is_reused():
    calls = np.zeros(5, CALL)
    launch, query = ApiCall.EnqueueNDRangeKernel, ApiCall.GetEventProfilingInfo
    calls["call"] = [launch, launch, query, query, launch]
    calls["start"] = calls["end"] = range(5)
    calls["event"][[0, 1, 4]] = calls["subject"][2:4] = 0x1000
    calls["took"], calls["timed"], calls["status"][2:4] = [1, 2, 0, 0, 4], True, -7
    process = Process(1, "p", [], calls, np.zeros(0), np.zeros(0), [()])
    [finding] = unfinished_timing(HostTrace(process))
    assert (finding.cost_s, finding.cost_basis) == (2, "measured")
