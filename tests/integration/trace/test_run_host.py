"""What a run says of a program's clocks, copies, binaries, buffers, extensions and own code."""

import dataclasses
import sys

import pytest
from msgspec.structs import replace
from support import clwhy, needs_intel, only_intel
from traced import PROGRAMS, compiled, found, marked_line, plain, run

from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.needless_copy import needless_copy
from clwhy.trace.format import ApiCall
from clwhy.trace.notes import DeviceNote
from clwhy.trace.read import read_trace


def traced(folder, name, *arguments, **options):
    command = [sys.executable, PROGRAMS / name] if name.endswith(".py") else [compiled(name)]
    done, report = run(folder, *command, *arguments, flags=["--trace-only"], **options)
    if done.returncode == 77:
        pytest.skip("this runtime lacks the extension")
    assert done.returncode == 0, done.stderr
    return done, report


def test_copies_are_needless_only_where_memory_is_shared(tmp_path):
    faulty, twin = (traced(tmp_path / how, "needless_copy", how)[1] for how in ("fault", "twin"))
    [finding] = found(faulty, "needless-copy")
    [writes] = [row for row in faulty["transfers"] if row["kind"] == "to-device"]
    assert (finding["line"], finding["count"]) == (marked_line("needless_copy.c"), 20)
    assert finding["cost_s"] <= writes["copying_s"] * 1.001
    assert finding["cost_s"] >= writes["copying_s"] * 0.999 - faulty["host"]["first_use_s"]
    assert not found(faulty, "idle-device")
    assert not found(twin, "needless-copy")
    [process] = read_trace(tmp_path / "fault" / "trace").processes
    for unified in (0, 1):
        notes = [
            replace(note, type=4, unified=unified) if isinstance(note, DeviceNote) else note
            for note in process.notes
        ]
        on_a_gpu = HostTrace(dataclasses.replace(process, notes=notes))
        assert len(list(needless_copy(on_a_gpu))) == unified


def test_a_stopwatch_on_cpu_time_is_held_against_the_time_that_passed(tmp_path):
    _, report = traced(tmp_path / "fault", "cpu_clock", "fault")
    [finding] = found(report, "cpu-clock")
    assert (finding["line"], finding["count"]) == (marked_line("cpu_clock.c"), 4)
    assert (finding["gain"], finding["cost_basis"]) == (None, "measured")


@pytest.mark.parametrize("arguments", [["twin"], ["twin", "seeded"]])
def test_cpu_time_may_time_the_hosts_work(arguments, tmp_path):
    assert not found(traced(tmp_path, "cpu_clock", *arguments)[1], "cpu-clock")


def test_a_binary_that_was_saved_before_the_launch_is_compiled_again(tmp_path):
    def findings(how, step):
        cache = {"POCL_CACHE_DIR": str(tmp_path / f"{how}-{step}-cache")}
        _, report = traced(tmp_path / step, "early_binary", how, tmp_path / how, env=cache)
        return [(f["line"], f["cost_basis"]) for f in found(report, "early-binary")]

    assert findings("fault", "SAVE") == [(marked_line("early_binary.c", "SAVE"), "estimate")]
    assert findings("fault", "LOAD") == [(marked_line("early_binary.c", "LOAD"), "measured")]
    assert not findings("twin", "SAVE")
    assert not findings("twin", "LOAD")


def test_buffers_pile_up_only_if_they_have_no_further_use(tmp_path):
    [finding] = found(traced(tmp_path, "pile", "fault")[1], "leak")
    assert (finding["line"], finding["count"]) == (marked_line("pile.c"), 20)
    assert "5.24 MB, of which at most 262 kB" in finding["message"]
    for how in ("twin", "needed"):
        assert not found(traced(tmp_path, "pile", how)[1], "leak")


def test_the_sizes_of_a_kernel_for_each_launch_and_of_an_unfinished_batch(tmp_path):
    faulty, twin = (traced(tmp_path / how, "batches.py", how)[1] for how in ("fault", "twin"))
    [made] = found(faulty, "repeated-build")
    line = marked_line("batches.py", "repeated-build")
    assert (made["line"], made["count"]) == (line, 230)
    [stretch] = [
        one
        for one in faulty["own_code"]
        if one["kind"] == "between"
        and (one["after"]["call"], one["after"]["stack"][0]["line"]) == ("clCreateKernel", line)
    ]
    assert stretch["time_s"] / 2 < made["cost_s"] < faulty["wall_s"]
    line = marked_line("batches.py", "unfinished-timing")
    [timing] = found(faulty, "unfinished-timing")
    assert (timing["line"], timing["count"]) == (line, 3)
    assert "10 launches" in timing["message"]
    [reads] = faulty["transfers"]
    assert reads["waiting_s"] / 2 < timing["cost_s"] <= faulty["kernels"][0]["total_s"]
    assert f"batches.py:{marked_line('batches.py', 'the read')} waits" in timing["message"]
    assert not found(twin, "repeated-build") + found(twin, "unfinished-timing")


@pytest.mark.parametrize("context", ["cl.Context([device])", "cl.Context(dev_type=device.type)"])
def test_pyopencl_builds_from_source_and_keeps_its_other_caches(context, tmp_path):
    script = f"""
import pyopencl as cl, pyopencl.characterize, pyopencl.invoker
cl.characterize.has_src_build_cache = lambda device: False  # as for most drivers
device = cl.get_platforms()[0].get_devices()[0]
context = {context}
for _ in range(2):
    cl.Program(context, "kernel void k() {{}}").build().k
print(hasattr(cl.invoker, "invoker_cache"))
"""
    command = "env", f"XDG_CACHE_HOME={tmp_path}/cache", sys.executable, "-c", script
    done, _ = run(tmp_path / "out", *command, flags=["--trace-only"])
    [process] = read_trace(tmp_path / "out" / "trace").processes
    assert [source.text for source in process.sources.values()] == ["kernel void k() {}"]
    assert not len(process.only(ApiCall.CreateProgramWithBinary))
    assert done.stdout == "True\n"


@pytest.mark.parametrize("runtime", [dict, pytest.param(only_intel, marks=needs_intel)])
def test_a_command_buffer_is_timed_and_its_launches_are_counted(runtime, tmp_path):
    done, report = traced(tmp_path, "extensions", "buffer", env=runtime())
    whole, *parts = report["kernels"]
    assert (whole["launches"], whole["timed_launches"]) == (10, 10)
    assert whole["stack"][0]["line"] == marked_line("extensions.c")
    assert report["host"]["waiting_s"] / 2 < whole["total_s"] < report["wall_s"]
    counted = {one["name"]: (one["launches"], one["median_s"]) for one in parts}
    assert counted == {"derive": (10, None), "advance": (30, None)}
    assert "run.extension" not in report["note_ids"]
    if runtime is dict:
        assert done.stdout == plain(compiled("extensions"), "buffer").stdout


@needs_intel
def test_copies_of_unified_memory_are_seen(tmp_path):
    done, report = traced(tmp_path, "extensions", "memory", env=only_intel())
    assert [(row["count"], row["bytes"]) for row in report["transfers"]] == [(2, 8192)]
    assert done.stdout == "1\n"


def test_own_code_is_broken_down_and_adds_up(tmp_path):
    done, report = traced(tmp_path / "out", "own_code")
    rows = report["own_code"]
    assert sum(row["time_s"] for row in rows) == pytest.approx(report["host"]["own_code_s"])
    in_loop_s = report["main_loop"]["host"]["own_code_s"]
    assert sum(row["loop_s"] for row in rows) == pytest.approx(in_loop_s)
    start, between, end = (
        next(row for row in rows if row["kind"] == kind) for kind in ("start", "between", "end")
    )
    after, before = (marked_line("own_code.c", mark) for mark in ("AFTER", "BEFORE"))
    lines = [between[side]["stack"][-1]["line"] for side in ("after", "before")]
    assert (lines, between["count"]) == ([after, before], 5)
    assert min(start["time_s"], between["time_s"], end["time_s"]) >= 0.1
    assert clwhy("report", tmp_path / "out", "--html", tmp_path / "page.html").returncode == 0
    for text in (done.stderr, (tmp_path / "page.html").read_text()):
        assert f"own_code.c:{before}," in text
    if not (tmp_path / "out" / "trace" / "samples.bin").exists():
        pytest.skip("this system allows no perf events")
    for row, function in ((start, "read_input"), (between, "update_model"), (end, None)):
        assert sum(one["time_s"] for one in row["functions"]) == pytest.approx(row["time_s"])
        names = {one["function"] for one in row["functions"]} & {"read_input", "update_model"}
        assert names == {function} - {None}
