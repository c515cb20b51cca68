"""`optimize` from end to end, and `exec`. What is faster is laid down, so load decides nothing."""

import contextlib
import json
import os
import sys

import pytest
from rules import Replace, rule
from support import clwhy
from traced import ENVIRONMENT, compiled, plain

import clwhy as api
from clwhy.records.finding import Gain
from clwhy.report.wording import worded
from clwhy.rules.measured import suspects
from clwhy.substitution.plan_file import fix_names
from clwhy.trace.recording import Inherited
from clwhy.workflows.explain.search import experiments, raters
from clwhy.workflows.optimize import captures, timing
from clwhy.workflows.optimize import optimize as steps
from clwhy.workflows.optimize.folder import OptimizeFolder
from clwhy.workflows.optimize.request import OptimizeRequest

ROUNDED, EXACT = "* 1.000001e-6f", "* 0.000001f"


def optimize(folder, *command, flags=()):
    return clwhy("optimize", "-o", "the out", *flags, "--", *command, env=ENVIRONMENT, cwd=folder)


def report_in(folder):
    return json.loads((folder / "the out" / "report.json").read_text())


def lay_down_speeds(patch):
    def factor(runnable):
        return 4 if ROUNDED in runnable.text else 2

    def rated(self, step, build):
        real(self, step, build).factor = factor(build.runnable)
        return step

    real = experiments.Experimenter._rated
    # Both claim to keep the order. Under fast math, one like that may still round otherwise.
    changes = Replace("* 1e-6f", ROUNDED), Replace("* 1e-6f", EXACT)
    patch.setattr(suspects, "RULES", [rule("costly-operation", *changes)])
    patch.setattr(experiments.Experimenter, "_rated", rated)
    patch.setattr(raters, "win", lambda worker, before, after, bar: Gain(factor(after), "fix"))
    patch.setattr(captures, "worth_fixing", lambda ks: [k for k in ks if k.summary.name == "scale"])
    patch.setattr(steps, "launch_runs", lambda processes: [])
    patch.setattr(timing, "_is_settled", lambda pairs, *_: len(pairs.plain) == 3)
    patch.setattr(timing, "_why_useless", lambda *_: None)
    patch.setattr(timing, "_is_a_loss", lambda *_: False)


@pytest.fixture(scope="module")
def optimized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimized")
    (folder / "input").write_text("12\n")
    request = OptimizeRequest(
        command=(str(compiled("stages")), "2048"),
        budget_s=600,
        tolerance=None,
        compare=("result.bin",),
        capture_limit_mb=10,
        timeout_s=600,
        apply=False,
    )
    with (
        pytest.MonkeyPatch.context() as patch,
        (folder / "input").open() as stdin,
        (folder / "shown").open("w", buffering=1) as shown,
    ):
        patch.chdir(folder)
        lay_down_speeds(patch)
        steps.optimize(
            request,
            OptimizeFolder(folder / "the out", worded),
            Inherited(stdin.fileno(), shown.fileno(), None, os.environ | ENVIRONMENT),
            lambda step: contextlib.nullcontext(lambda step: None),
            lambda note: print(note.id, file=shown),
        )
    return folder


def test_the_fix_is_found_checked_and_timed_in_the_program(optimized):
    report = report_in(optimized)
    rounded, exact = report["fixes"]
    assert (rounded["outcome"], rounded["output"]["level"]) == ("wrong", "close")
    assert (exact["outcome"], exact["output"]["level"]) == ("kept", "identical")
    assert (exact["kernel"], exact["uses"]) == ("scale", 12), "each run got the input"
    assert exact["checked_launches"]
    assert (report["checked"]["readbacks"], report["checked"]["close"]) == (13, 0)
    assert report["gain"] == report["whole_run"]["gain"]
    for part in ("whole_run", "device", "kernels"):
        gain = report[part]["gain"]
        assert gain["low"] <= gain["factor"] <= gain["high"]
    shown = (optimized / "shown").read_text().splitlines()
    assert [line.partition(":")[0] for line in shown] == ["optimize.runs-often", "12 rounds"]
    assert not [*(optimized / "the out").glob(".clwhy-trial*")]


def test_exec_gives_the_plain_result_for_another_input(optimized, monkeypatch):
    folder = optimized
    monkeypatch.chdir(folder)
    command = compiled("stages"), "448"
    done = clwhy("exec", "the out", "--", *command, env=ENVIRONMENT, input="")
    assert (done.returncode, done.stdout, done.stderr) == (0, plain(*command).stdout, "")


def test_the_result_opens_is_drawn_and_is_compared(optimized):
    folder = optimized
    assert api.load(folder / "the out").kept[0].kernel == "scale"
    assert clwhy("report", "the out", "--html", "page.html", cwd=folder).returncode == 0
    assert 'id="fix-1"' in (folder / "page.html").read_text()
    compared = json.loads(clwhy("compare", "the out/run", "the out", "--json", cwd=folder).stdout)
    ratios = {one["name"]: one["cells"][1]["ratio"] for one in compared["figures"]}
    assert ratios["run"] == pytest.approx(report_in(folder)["gain"]["factor"], rel=1e-3)


@pytest.mark.parametrize(
    ("command", "flags", "said"),
    [
        (["sh", "-c", "kill -SEGV $$"], (), "signal 11"),
        (["false"], (), "exit code 1"),
        (["true"], ("--compare", "absent"), "no file absent"),
        (["true"], ("--compare", "result.bin"), "no file result.bin"),
        (["absent"], (), "no such executable"),
        ([], (), "Name the program"),
    ],
)
def test_a_failure_is_named_and_the_earlier_fixes_stay(optimized, command, flags, said):
    folder = optimized
    before = report_in(folder)
    done = optimize(folder, *command, flags=flags)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert (report_in(folder), fix_names(folder / "the out")) == (before, ["scale-2"])


def test_run_leaves_the_folder_alone(optimized):
    folder = optimized
    assert clwhy("run", "-o", "the out", "--", "true", cwd=folder).returncode == 2
    assert report_in(folder)["kind"] == "optimize"


def test_with_nothing_to_gain_exec_still_runs_the_program(tmp_path):
    result = api.optimize([sys.executable, "-c", "pass"], out=tmp_path / "the out")
    assert (result.gain.factor, result.fixes, result.runs) == (1, (), 1)
    assert "Nothing to gain" in str(result)
    assert clwhy("exec", tmp_path / "the out", "--", "sh", "-c", "exit 7").returncode == 7
