"""`clwhy optimize` and `clwhy exec`, as a user runs them."""

import json
import sys

import pytest
from support import clwhy
from traced import ENVIRONMENT, compiled, plain

import clwhy as api
from clwhy.substitution.plan_file import fix_names


def optimize(folder, *command, flags=("--budget", 8), **options):
    return clwhy(
        "optimize", "-o", "out", *flags, "--", *command, env=ENVIRONMENT, cwd=folder, **options
    )


def report_in(folder):
    return json.loads((folder / "out" / "report.json").read_text())


@pytest.fixture(scope="module")
def optimized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optimized")
    done = optimize(folder, compiled("stages"), 65536, input="12\n")
    assert done.returncode == 0, done.stderr
    return folder, done


def test_the_fix_is_found_checked_and_timed_in_the_program(optimized):
    folder, done = optimized
    report = report_in(folder)
    [fix] = [one for one in report["fixes"] if one["outcome"] == "kept"]
    assert (fix["kernel"], fix["uses"]) == ("scale", 12), "each run got the input"
    assert fix["checked_launches"]
    assert report["checked"]["readbacks"] == 13
    assert report["gain"] == report["whole_run"]["gain"]
    assert report["gain"]["basis"] == "fix"
    for part in ("whole_run", "main_loop", "device", "kernels"):
        gain = report[part]["gain"]
        assert gain["low"] <= gain["factor"] <= gain["high"]
    assert done.stderr.index("several times") < done.stderr.index("12 rounds")
    assert done.stderr.count("12 rounds") == 1


def test_exec_gives_the_plain_result_for_another_input(optimized, monkeypatch):
    folder, _ = optimized
    monkeypatch.chdir(folder)
    command = compiled("stages"), "20032"
    done = clwhy("exec", "out", "--", *command, env=ENVIRONMENT, input="")
    assert (done.returncode, done.stdout, done.stderr) == (0, plain(*command).stdout, "")


def test_the_result_opens_is_drawn_and_is_compared(optimized):
    folder, _ = optimized
    assert api.load(folder / "out").kept[0].name == "scale"
    assert clwhy("report", "out", "--html", "page.html", cwd=folder).returncode == 0
    assert 'id="fix-1"' in (folder / "page.html").read_text()
    compared = json.loads(clwhy("compare", "out/run", "out", "--json", cwd=folder).stdout)
    assert {"run", "kernels"} <= {one["name"] for one in compared["figures"]}


@pytest.mark.parametrize(
    ("command", "flags", "said"),
    [
        (["sh", "-c", "kill -SEGV $$"], (), "signal 11"),
        (["false"], (), "exit code 1"),
        (["true"], ("--compare", "absent"), "no file absent"),
        (["absent"], (), "no such executable"),
        ([], (), "Name the program"),
    ],
)
def test_a_failure_is_named_and_the_earlier_fixes_stay(optimized, command, flags, said):
    folder, _ = optimized
    before = report_in(folder)
    done = optimize(folder, *command, flags=flags)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert (report_in(folder), fix_names(folder / "out")) == (before, ["scale"])


def test_run_leaves_the_folder_alone(optimized):
    folder, _ = optimized
    assert clwhy("run", "-o", "out", "--", "true", cwd=folder).returncode == 2
    assert report_in(folder)["kind"] == "optimize"


def test_with_nothing_to_gain_exec_still_runs_the_program(tmp_path):
    result = api.optimize([sys.executable, "-c", "pass"], out=tmp_path / "out")
    assert (result.gain.factor, result.fixes, result.runs) == (1, (), 1)
    assert "Nothing to gain" in str(result)
    assert clwhy("exec", tmp_path / "out", "--", "sh", "-c", "exit 7").returncode == 7
