"""Uncommon habits of programs, which must neither burden the layer nor mislead the rules."""

from traced import compiled, found, run

from clwhy.trace.format import PINNED, ApiCall, has_flag
from clwhy.trace.notes import CaptureNote
from clwhy.trace.read import read_trace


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


def test_a_capture_outlives_a_crash_during_its_replacement(tmp_path):
    report, _ = traced(tmp_path, "cut-short")
    assert report["kernels"][0]["capture"]
    assert (tmp_path / "cases" / "advance" / "memory0.bin").stat().st_size == 64 * 4


def test_memory_is_not_called_pageable_among_very_many_mappings(tmp_path):
    _, process = traced(tmp_path, "mappings")
    assert has_flag(process.only(ApiCall.EnqueueWriteBuffer), PINNED).tolist() == [
        True,
        True,
        False,
    ]
