"""Fixes with planted faults, held against a real program."""

import contextlib
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from traced import ENVIRONMENT, compiled, first_cpu

from clwhy.cases.load import Flags, load_case
from clwhy.measure.subject import prepare
from clwhy.records.optimization import ProgramFix
from clwhy.substitution.plan import Binding, KernelFix, write_plan
from clwhy.trace.manifest import Manifest
from clwhy.trace.recording import Inherited
from clwhy.transforms.chain import Chain
from clwhy.transforms.packaging import Package
from clwhy.workflows.optimize import runs
from clwhy.workflows.optimize.candidate import FixOnTrial, plan_of
from clwhy.workflows.optimize.checking import Checker
from clwhy.workflows.optimize.outputs import Reference

RIGHT = {
    "scale": ("1e-6f", "0.000001f"),
    "shift": ("+ round", "+ (float)round"),
    "count": ("> 3", ">= 4"),
}
ROUNDED = {"scale": ("* 1e-6f", "* 1.000001e-6f")}
UNSAMPLED = "round == 13"


def checked(folder, edits, *arguments, files=(), tolerance=None, script=None):
    """By kernel, what became of a fix that makes that edit; and the checker."""
    worker, _ = first_cpu()
    inherited = Inherited(*[subprocess.DEVNULL] * 3, os.environ | ENVIRONMENT)
    counted = f'echo >>runs; run=$(wc -l <runs); {script}; exec "$0" "$@"'
    command = [*["sh", "-c", counted] * bool(script), compiled("stages"), "256", *arguments]
    runner = runs.Runner(command, inherited, folder, files)
    with contextlib.chdir(folder):
        with runner.run("", checks=True) as plain:
            outputs = runner.outputs(plain.trace)
        [process] = plain.trace.processes
        [source] = process.sources.values()
        (folder / "k.cl").write_text(source.text)
        subjects, fixes = {}, []
        for code, note in process.kernels.items():
            flags = Flags(note.name, (256,), (64,), values={"round": 1})
            subject = subjects[code] = prepare(worker, load_case(folder / "k.cl", flags))
            if note.name in edits:
                fixes.append(on_trial(subject, note, *edits[note.name]))
        runner.plan.mkdir()
        write_plan(runner.plan, plan_of(fixes), Manifest(runner.plan))
        reference = Reference(outputs, lambda _, code: subjects[code].parameters, tolerance)
        checker = Checker(runner, reference, plain.ending, tolerance)
        checker.keep_sound(fixes)
    return {one.name: one.summary for one in fixes}, checker


def on_trial(subject, note, old, new):
    kernel, device = subject.transformable((64,)), first_cpu()[0].device
    files = {path: text.replace(old, new) for path, text in kernel.source.files.items()}
    edited = kernel.with_source(replace(kernel.source, files=files))
    package = Package(Chain.start(kernel), edited.program, note.name)
    binding = Binding((note.digest,), {}, device.name, device.driver_version)
    summary = ProgramFix(name=note.name, kernel=note.name, causes=(), changes=())
    entry = KernelFix(note.name, binding, package, subject.parameters)
    return FixOnTrial(entry, summary, None, SimpleNamespace(subject=subject))


def reasons(fixes):
    return {
        name: fix.reason and fix.reason.id.removeprefix("optimize.") for name, fix in fixes.items()
    }


def test_right_fixes_stay_and_every_read_is_compared(tmp_path):
    fixes, checker = checked(tmp_path, RIGHT, files=["result.bin"])
    assert [(fix.outcome, fix.uses) for fix in fixes.values()] == [("kept", 20)] * 3
    assert all(fix.checked_launches and fix.output.level == "identical" for fix in fixes.values())
    found = checker.checked
    assert (found.readbacks, found.bytes, found.close, found.varying) == (21, 21 * 1024, 0, 0)
    assert found.files == ("result.bin",)


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        ("+ round + 1", "other-launch"),
        (f"+ round + ({UNSAMPLED})", "other-read"),
        (f"+ round + ({UNSAMPLED} ? in[1L << 45] : 0)", "crashed"),
    ],
)
def test_only_the_wrong_fix_is_dropped(tmp_path, new, reason):
    fixes, _ = checked(tmp_path, RIGHT | {"shift": ("+ round", new)})
    assert reasons(fixes) == {"scale": None, "shift": reason, "count": None}


def test_a_fix_that_hangs_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_TIMES_AS_LONG", 0)
    monkeypatch.setattr(runs, "_GRACE_S", 5)
    spin = f"+ round; while ({UNSAMPLED} && ((volatile global float *)in)[0] >= 0)"
    fixes, _ = checked(tmp_path, {"shift": ("+ round", spin)})
    assert reasons(fixes) == {"shift": "hung"}


def test_an_integer_is_never_nearly_right(tmp_path):
    fixes, _ = checked(tmp_path, {"count": ("> 3", f"> 3 && !({UNSAMPLED})")}, tolerance=0.5)
    assert reasons(fixes) == {"count": "other-read"}


def test_rounding_passes_in_readbacks(tmp_path):
    fixes, checker = checked(tmp_path, ROUNDED)
    assert (fixes["scale"].outcome, fixes["scale"].output.level) == ("kept", "close")
    assert checker.checked.close == 20
    assert 0 < checker.checked.largest_error < 2e-6


def test_a_named_file_must_stay_the_same(tmp_path):
    assert reasons(checked(tmp_path, ROUNDED, files=["result.bin"])[0]) == {"scale": "other-file"}


def test_a_failure_that_plain_runs_show_too_is_no_fault_of_the_fix(tmp_path):
    fixes, checker = checked(tmp_path, RIGHT, script="case $run in 2|3) exit 5; esac")
    assert set(reasons(fixes).values()) == {None}
    assert (checker.failures, checker.checked.varying) == ([5], 0)


def test_a_failure_of_one_plain_run_does_not_excuse_a_fix_that_always_fails(tmp_path):
    script = '[ $run = 3 -o -n "$CLWHY_EXEC_ONLY" ] && exit 5'
    assert reasons(checked(tmp_path, ROUNDED, script=script)[0]) == {"scale": "exit"}


def test_fixes_that_fail_now_and_then_do_not_pass_at_a_second_try(tmp_path):
    fixes, _ = checked(tmp_path, RIGHT, script="[ $run = 2 ] && exit 5")
    assert set(reasons(fixes).values()) == {"now-and-then"}


def test_a_file_from_an_earlier_run_shows_nothing(tmp_path):
    script = '[ -n "$CLWHY_EXEC_ONLY" ] && mkdir -p elsewhere && cd elsewhere'
    fixes, _ = checked(tmp_path, {"scale": RIGHT["scale"]}, files=["result.bin"], script=script)
    assert reasons(fixes) == {"scale": "other-file"}


def test_a_program_that_varies_is_told_from_a_wrong_fix(tmp_path):
    edits = RIGHT | {"count": ("> 3", "> 4")}
    fixes, checker = checked(tmp_path, edits, "random", files=["result.bin"])
    assert reasons(fixes) == {"scale": None, "shift": None, "count": "other-launch"}
    assert checker.checked.varying
    assert checker.checked.varying_files == ("result.bin",)


def test_rounding_passes_in_an_image_of_floats_only(tmp_path):
    script = """if 1:
        import os, numpy as np, pyopencl as cl
        queue = cl.CommandQueue(context := cl.Context(cl.get_platforms()[0].get_devices()[:1]))
        colour = np.full(4, 0x3F800000 + os.path.exists("ran"), np.uint32)  # 1.0f, or the next
        open("ran", "w")
        for held in (cl.channel_type.FLOAT, cl.channel_type.UNSIGNED_INT32):
            layout, whole = cl.ImageFormat(cl.channel_order.RGBA, held), ((0, 0), (2, 2))
            image = cl.create_image(context, cl.mem_flags.READ_WRITE, layout, (2, 2))
            cl.enqueue_fill_image(queue, image, colour, *whole)
            cl.enqueue_copy(queue, np.empty(16, "u4"), image, origin=whole[0], region=whole[1])
    """
    inherited = Inherited(subprocess.DEVNULL, None, None, os.environ | ENVIRONMENT)
    runner, outputs = runs.Runner([sys.executable, "-c", script], inherited, tmp_path), []
    for _ in range(2):
        with contextlib.chdir(tmp_path), runner.run("", checks=True) as run:
            outputs.append(runner.outputs(run.trace))
    found = Reference(outputs[0], lambda *_: (), None).differences(outputs[1])
    assert [one.level for one in found.values()] == ["close", "different"]


def test_reads_that_are_queued_at_once_do_not_fill_the_memory(tmp_path):
    with (tmp_path / "peak").open("w") as peak:
        inherited = Inherited(subprocess.DEVNULL, peak.fileno(), None, os.environ | ENVIRONMENT)
        runner = runs.Runner([compiled("queued_reads")], inherited, tmp_path)
        with runner.run("", checks=True) as run:
            readbacks = runner.outputs(run.trace).readbacks
    assert (len(readbacks), len({one.digest for one in readbacks})) == (64, 1)
    assert int((tmp_path / "peak").read_text()) < 800
