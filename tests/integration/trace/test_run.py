"""The trace: what it sees, what it leaves alone, and what it survives."""

import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import clwhy
from traced import ENVIRONMENT, PROGRAMS, compiled, found, marked_line, plain, run

from clwhy.trace import compiler
from clwhy.trace.format import ApiCall
from clwhy.trace.placement import _in_turn
from clwhy.trace.read import read_trace
from clwhy.trace.spans import Spans

HEADERS = Path("/usr/include/CL")
OUR_HEADER = (compiler.SOURCES / "opencl.h").read_text()
SLOTS = {name: int(slot) for slot, name in re.findall(r"X\((\d+), [^,]+, (\w+),", OUR_HEADER)}


def test_the_reader_and_the_layer_number_calls_alike():
    assert all(SLOTS[f"cl{call.name}"] == call for call in ApiCall if call < ApiCall.DeviceTimes)


@pytest.mark.skipif(not HEADERS.is_dir(), reason="needs the Khronos headers")
def test_slots_and_constants_are_those_of_khronos():
    constants = re.findall(r"(CL_\w+) = (-?\w+),", OUR_HEADER)
    claims = [f"{name} == {value}" for name, value in constants] + [
        f"offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *)"
        for name, slot in SLOTS.items()
    ]
    source = "#include <stddef.h>\n#include <CL/cl_layer.h>\n"
    source += "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    subprocess.run(["gcc", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def test_without_a_compiler_there_is_a_reason_and_no_library(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    as_the_hook_does = runpy.run_path(compiler.__file__)
    with pytest.raises(OSError, match="no-such-compiler"):
        as_the_hook_does["compile_layer"](tmp_path / "layer.so")
    assert not list(tmp_path.iterdir())


def test_output_and_exit_code_are_the_programs_own(tmp_path):
    command = compiled("behaviours"), "profiling", "7"
    done, report = run(tmp_path / "a b", *command)
    assert done.stdout == plain(*command).stdout
    assert done.stdout.startswith("0 -7\n"), "it must not see that its queue profiles"
    assert done.returncode == report["exit_code"] == 7
    assert all(len(line) <= 80 or "/" in line for line in done.stderr.splitlines())


def test_time_adds_up_and_a_blocking_read_is_split(tmp_path):
    done, report = run(tmp_path, compiled("behaviours"), "slow", flags=("--json", "--trace-only"))
    assert json.loads(done.stdout) == report
    [kernel], [read], [device] = report["kernels"], report["transfers"], report["devices"]
    assert read["waiting_s"] >= 0.9 * kernel["total_s"] > read["copying_s"] > 0
    assert np.isclose(sum(report["host"].values()), report["wall_s"])
    assert report["host"]["waiting_s"] > kernel["total_s"] / 2
    assert np.isclose(device["kernels_s"], kernel["total_s"])
    assert report["paused_s"] == 0

    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    slices = {event["name"]: event for event in events if event["ph"] == "X"}
    ran, blocked = slices["advance"], slices["clEnqueueReadBuffer"]
    assert slices["clEnqueueNDRangeKernel"]["ts"] <= ran["ts"]
    assert ran["ts"] + ran["dur"] <= blocked["ts"] + blocked["dur"]
    assert (ran["args"]["global"], ran["args"]["local"]) == ("4096", "64")
    assert ran["args"]["arguments"].endswith(hex(60000))


def test_threads_queues_and_child_processes(tmp_path):
    program = compiled("behaviours")
    _, report = run(tmp_path, "sh", "-c", f"{program} threads & {program} threads; wait")
    [kernel] = report["kernels"]
    assert (report["processes"], kernel["launches"]) == (2, 4000)
    assert kernel["timed_launches"] > 2000, "all of those that are out of order, and a sample"
    assert kernel["stack"][0]["function"] == "work_in_thread"
    assert not found(report, "leak")


def test_short_launches_are_sampled_and_the_report_says_so(tmp_path):
    _, report = run(tmp_path, compiled("needless_sync"), "fault")
    [kernel] = report["kernels"]
    assert 256 <= kernel["timed_launches"] < kernel["launches"] == 2000
    assert any("by sample" in note for note in report["notes"])


def test_a_launch_behind_a_user_event_is_not_paused(tmp_path):
    command = compiled("behaviours"), "gated"
    done, report = run(tmp_path, *command, timeout=120)
    assert done.stdout == plain(*command).stdout
    assert "user event" in report["kernels"][0]["note"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGABRT])
def test_a_crash_leaves_a_readable_trace(number, tmp_path):
    done, report = run(tmp_path, compiled("behaviours"), "signal", int(number))
    assert done.returncode == 128 + number
    assert [(k["launches"], k["timed_launches"]) for k in report["kernels"]] == [(2, 2)]


def hanging(folder):
    command = [sys.executable, "-m", "clwhy", "run", "-o", folder, compiled("behaviours"), "hang"]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | ENVIRONMENT, start_new_session=True
    )
    with process.stdout:
        state = Path(f"/proc/{int(process.stdout.readline())}/stat")
    while state.read_text().split()[2] != "S":
        os.sched_yield()
    return process


def test_ctrl_c_shows_where_the_program_hung(tmp_path):
    process = hanging(tmp_path)
    process.send_signal(signal.SIGINT)
    assert process.wait(timeout=120) == 130
    notes = json.loads((tmp_path / "report.json").read_text())["notes"]
    assert any("ended inside clEnqueueReadBuffer" in note for note in notes)
    assert any("4 commands is unknown" in note for note in notes)


def test_the_trace_outlives_clwhy_itself(tmp_path):
    process = hanging(tmp_path)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    _, report = run(tmp_path)
    assert (report["exit_code"], report["kernels"][0]["launches"]) == (None, 5)


def test_a_helper_that_is_called_from_two_lines_has_two_sites(tmp_path):
    run(tmp_path, compiled("behaviours"), "plain", flags=["--trace-only"])
    [process] = read_trace(tmp_path / "trace").processes
    second = marked_line("behaviours.c", "SECOND")
    callers = [process.sites[site][1].line for site in process.launches["site"]]
    assert callers == [second - 1, second]


def test_a_headers_line_keeps_its_file_with_gnus_tools(tmp_path, monkeypatch):
    run(tmp_path, compiled("behaviours"), "plain", flags=["--trace-only"])
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if "llvm" in name else which(name))
    [process] = read_trace(tmp_path / "trace").processes
    stack = process.sites[process.launches["site"][0]]
    assert [frame.file for frame in stack[:2]] == [
        f"{PROGRAMS}/common.h",
        f"{PROGRAMS}/behaviours.c",
    ]


def test_a_program_without_calls_keeps_its_input_and_is_explained(tmp_path):
    done, report = run(tmp_path, "cat", input="some text")
    assert (done.returncode, done.stdout, report["calls"]) == (0, "some text", 0)
    assert report["notes"][0].startswith("No OpenCL call was seen.")


def test_bad_input_loses_nothing(tmp_path):
    (tmp_path / "report.json").write_text("mine")
    for command, words in (("no-such-program", "no such executable"), ("true", "not from clwhy")):
        done = clwhy("run", "-o", tmp_path, "--", command)
        assert (done.returncode, words in done.stderr) == (2, True)
    assert (tmp_path / "report.json").read_text() == "mine"


INTERVALS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(INTERVALS, INTERVALS)
def test_spans_behave_as_sets(left, right):
    def as_spans(pairs):
        return Spans.of(*np.array(pairs, float).reshape(-1, 2).T)

    ours, theirs = ({t for a, b in pairs for t in range(a, b)} for pairs in (left, right))
    assert (as_spans(left) - as_spans(right)).total == len(ours - theirs)
    assert Spans.union(as_spans(left), as_spans(right)).total == len(ours | theirs)
    assert as_spans(left).within(np.array([5.0]), np.array([20.0])) == len(ours & {*range(5, 20)})


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9), st.booleans()), min_size=1))
def test_estimated_commands_line_up_behind_measured_ones(commands):
    expected, free = [], 0
    for earliest, took, is_measured in commands:
        expected.append(earliest if is_measured else max(earliest, free))
        free = expected[-1] + took
    assert _in_turn(*map(np.array, zip(*commands, strict=True))).tolist() == expected
