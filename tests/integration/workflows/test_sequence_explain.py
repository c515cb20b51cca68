"""`explain` and `tune` on a sequence of launches."""

import json
import re
import subprocess
import tomllib

import pytest
from rules import Replace, rule
from sequences import copied, sequence
from support import clwhy, clwhy_json

from clwhy.cases.load import Flags, load_case
from clwhy.report.explanation import explanation_text
from clwhy.report.wording import worded
from clwhy.rules.measured import suspects
from clwhy.transforms.formulas import argument, global_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.preconditions import Divisible, Equals
from clwhy.verifier.speed import SpeedupThreshold
from clwhy.workflows.explain.explain import explain
from clwhy.workflows.explain.sequences import explain as sequence_explain
from clwhy.workflows.explain.sequences import fixes as sequence_fixes

# `list` fills in the order of atomics.
SOURCE = """
float settle(float v, int steps) {
    for (int s = 0; s < steps; s++) v = 0.5f * v + 1.0f;
    return v;
}
kernel void pick(global const int *wanted, global int *list, global int *length)
{
    int i = get_global_id(0);
    if (settle(i, 6000) > 0 && wanted[i] % 4 == 0)
        list[atomic_inc(length)] = i;
}

kernel void work(global const int *list, global const int *length, global float *y, int shift)
{
    if (get_global_id(0) < *length)
        y[list[get_global_id(0)] + shift] += settle(shift, 30000) + shift;
}
"""
TOP = """outputs = ["y"]
[args]
wanted = "arange:256"
list = "zeros:256"
length = "zeros:1"
y = "zeros:256"
shift = 0"""
PICK = 'kernel = "pick"\nglobal = [256]\nlocal = [4]'
WORK = 'kernel = "work"\nglobal = [256]\nlocal = [4]'
AGAIN = 'kernel = "work"\nglobal = [128]\nlocal = [4]\nargs = {shift = 1}'


# Any int settles within 60 steps.
QUICK_PICK, QUICK_WORK = Replace("6000", "60"), Replace("30000", "61")
# Another order, the same set, whatever is wanted.
BACKWARDS = Replace(
    "get_global_id(0)", "2 * get_global_offset(0) + get_global_size(0) - 1 - get_global_id(0)"
)
NO_SHIFT = Replace(") + shift;", ");")


@pytest.fixture
def races(monkeypatch):
    """What was raced as a whole sequence, with its gain. Load may hide that, so any will do."""
    win, gains = sequence_fixes.win, {}

    def noted(worker, before, after, bar):
        gains[after] = win(worker, before, after, bar)
        return gains[after]

    monkeypatch.setattr(sequence_fixes, "SEQUENCE", SpeedupThreshold(0, 0, 0))
    monkeypatch.setattr(sequence_fixes, "win", noted)
    return gains


@pytest.fixture
def tried(worker, tmp_path, monkeypatch, races):
    monkeypatch.chdir(tmp_path)
    for least_share in ("_LAUNCH_MATTERS", "_KERNEL_MATTERS"):  # load can make any launch's small
        monkeypatch.setattr(sequence_explain, least_share, 0)

    def run(*rules, launches=(PICK, WORK, AGAIN), top=TOP):
        monkeypatch.setattr(suspects, "RULES", rules)
        case = load_case(sequence(tmp_path, SOURCE, top, *launches), Flags())
        return explain(worker, case, budget_s=600)

    return run


def test_fixes_of_two_kernels_are_proved_on_the_whole_and_joined(tried, races, tmp_path):
    result, _ = tried(rule("picking", [QUICK_PICK, BACKWARDS]), rule("working", QUICK_WORK))
    picking, working = sorted(result.findings, key=lambda finding: finding.id)
    assert [(f.id, f.kernel, f.gain.basis) for f in (picking, working)] == [
        ("picking", "pick", "fix"),
        ("working", "work", "fix"),
    ]
    assert result.findings[0].gain.factor >= result.findings[1].gain.factor
    assert worded(picking.message).startswith("Launch 1 (pick): Seen.")
    assert all(len(whole.calls) == 3 for whole in races)
    assert {picking.gain, working.gain} <= set(races.values())  # not that of the launch alone
    assert sorted(result.combined.steps) == ["Launch 1: Write 60.", "Launches 2 and 3: Write 61."]
    assert result.combined.gain.factor > working.gain.factor  # or it would not be combined
    subprocess.run(["git", "apply"], input=result.combined.patch, text=True, check=True)
    assert "000" not in (tmp_path / "k.cl").read_text()

    # `work` is counted on the list that `pick` left: 64 entries.
    assert result.launches[1].explanation.counts.fp32_flops == 64 * (2 * 30000 + 2)
    assert result.counts.fp32_flops == sum(x.explanation.counts.fp32_flops for x in result.launches)
    assert 0 < sum(launch.share for launch in result.launches) <= 1
    assert result.time.restored == ("list", "length", "y")
    text = explanation_text(worded(result), with_lines=True).plain
    last = result.launches[2]
    assert (last.number, last.kernel, last.launch.global_size) == (3, "work", (128,))
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 80


def test_a_change_that_suits_one_launch_of_a_kernel_but_not_another_is_no_fix(tried):
    stray = Replace(") + shift;", ") + shift + (list[256 * shift] == -77777);")
    quarter = LaunchMap.identity(1).with_size(0, global_size(0) // 4)
    result, fixed = tried(
        rule("zero", [QUICK_WORK, NO_SHIFT], needs_proof=True),
        rule("stray", [QUICK_WORK, stray], needs_proof=True),
        rule("fewer", Replace("30000", "61", launch_map=quarter), needs_proof=True),
        rule("bound", Replace("30000", "1", "ablation")),
    )
    assert {t.cause: t.outcome for t in result.tried if "Launch 2" in t.change} == {
        "zero": "different-output",
        "stray": "out-of-bounds",
        "fewer": "different-output",
        "bound": "faster",
    }
    assert fixed is None
    (bound,) = result.findings
    assert bound.gain.basis == "probe"
    assert bound.gain.factor < 1 / result.launches[0].share  # `pick` stays


def test_an_approximate_fix_that_is_faster_follows_the_exact_one(tried):
    exact, rough = Replace("30000", "6000"), Replace("30000", "4", "approximate")
    result, fixed = tried(rule("working", exact, rough), launches=(PICK, WORK))
    assert [(f.id, f.admitted) for f in result.findings] == [("working", True), ("working", False)]
    assert "settle(shift, 6000)" in "".join(fixed.source.files.values())


def test_launches_that_fail_the_guard_keep_the_original_kernel(tried, tmp_path):
    unshifted = Replace(") + shift;", ");", preconditions=(Equals(argument("shift"), number(0)),))
    result, fixed = tried(rule("zero", [QUICK_WORK, unshifted]))
    assert [stage.kernel for stage in fixed.launches] == ["pick", "work_fast", "work"]
    assert result.combined.steps == ("Launch 2: Write 61.",)
    assert result.combined.output.level == "identical"
    (dispatch,) = result.combined.dispatch
    assert (dispatch.kernel, dispatch.fixed_kernel) == ("work", "work_fast")
    assert "shift is 0" in dispatch.guard
    assert [t.outcome for t in result.tried if "Launch 3" in t.change] == ["refused"]
    subprocess.run(["git", "apply"], input=result.combined.patch, text=True, check=True)
    assert (tmp_path / "k.cl").read_text().startswith(SOURCE)
    assert load_case(tmp_path / "k.toml", Flags()).launches == fixed.launches


def test_two_kernels_each_get_a_second_kernel(tried, tmp_path):
    needs = {"preconditions": (Divisible(global_size(0), number(8)),)}
    result, fixed = tried(
        rule("picking", Replace("6000", "60", **needs)),
        rule("working", Replace("30000", "61", **needs)),
    )
    assert [stage.kernel for stage in fixed.launches] == ["pick_fast", "work_fast", "work_fast"]
    pairs = sorted((one.kernel, one.fixed_kernel) for one in result.combined.dispatch)
    assert pairs == [("pick", "pick_fast"), ("work", "work_fast")]
    subprocess.run(["git", "apply"], input=result.combined.patch, text=True, check=True)
    patched = load_case(tmp_path / "k.toml", Flags())
    assert (patched.source, patched.launches) == (fixed.source, fixed.launches)
    text = (tmp_path / "k.cl").read_text()
    assert all(part in text for part in SOURCE.split("\n\n"))


def test_a_wild_launch_is_named_and_nothing_after_it_runs(tried):
    result, _ = tried(launches=(PICK, AGAIN.replace("= 1}", "= 100000}"), WORK))
    assert [(f.id, f.message[:15]) for f in worded(result).findings] == [
        ("out-of-bounds", "Launch 2 (work)")
    ]
    assert (result.time, result.launches[2].explanation, result.failed) == (None, None, True)
    assert "out-of-bounds" in explanation_text(worded(result), with_lines=False).plain


def test_a_light_launch_of_a_long_sequence_is_checked_for_bounds(tmp_path):
    source = "kernel void put(global int *p, int at) { p[at] = 1; }"
    launches = [f"global = [1]\nargs.at = {at}" for at in (*range(13), 16, 14)]
    path = sequence(tmp_path, source, 'args.p = "zeros:16"', *launches)
    result = json.loads(clwhy("explain", path, "--budget", 0, "--json").stdout)
    assert [(f["id"], f["message"][:9]) for f in result["findings"]] == [
        ("out-of-bounds", "Launch 14")
    ]
    assert result["time"] is None


@pytest.mark.parametrize(
    ("repeats", "ids"), [([4], []), ([5], ["out-of-bounds"]), ([1] * 14, ["out-of-bounds"])]
)
def test_a_list_that_overflows_on_a_later_turn_is_found(tmp_path, repeats, ids):
    source = "kernel void add(global int *p, global int *n) { p[atomic_inc(n)] = 1; }"
    launches = [f"global = [1]\nrepeat = {repeat}" for repeat in repeats]
    size = 4 if len(repeats) == 1 else 13
    path = sequence(tmp_path, source, f'args = {{p = "zeros:{size}", n = "zeros:1"}}', *launches)
    result = json.loads(clwhy("explain", path, "--budget", 0, "--json").stdout)
    assert [f["id"] for f in result["findings"] if f["id"] == "out-of-bounds"] == ids
    assert (result["time"] is None) == bool(ids)


def test_a_target_gets_the_models_time_and_the_contracts_keys(tmp_path):
    path = sequence(tmp_path, SOURCE, TOP, PICK, f"{WORK}\nrepeat = 2")
    result = clwhy_json("explain", path, "--device", "cpu", "--target", "h100-sxm")
    assert result["time"]["median_s"] > 0 < result["time"]["first_s"]
    assert result["counts"]["fp32_flops"] == 256 * 2 * 6000 + 2 * 64 * (2 * 30000 + 2)
    assert result["occupancy"]["fraction"] > 0
    assert {finding["gain"]["basis"] for finding in result["findings"]} == {"model"}


def test_tune_lets_a_stated_fraction_differ_and_says_so(tmp_path):
    path = copied(tmp_path, "work_list.toml", "[16, 32, 256]", "[16]")
    wasteful = "local = [1]\nrepeat = 4\ntune = {repeat = 1}\n"
    path.write_text(path.read_text().replace("local = [1]\n", wasteful))
    flags = "--device", "cpu", "--budget", 600, "--jobs", 1
    strict = copied(
        tmp_path / "strict",
        "work_list.toml",
        "0.01\nargs = { side = [16, 32, 256]",
        "1e-9\nargs = { side = [16]",
    )
    (candidate,) = clwhy_json("tune", strict, *flags)["candidates"]
    assert candidate["outcome"] == "different-output"
    assert "of 262,144 elements" in candidate["detail"]

    winner = clwhy_json("tune", path, *flags, "--apply")["winner"]
    assert winner["settings"] == {"side": 16}
    assert 0 < winner["differences"]["elements"] < 20
    assert winner["launches"][0]["launch"]["global_size"] == [32, 32]
    assert re.search(r"repeats\D+2\D+1\.", winner["host_change"])
    assert re.search(r"\b1,\D+global\D+32x32\.", winner["host_change"])
    applied = tomllib.loads(path.read_text())
    assert (applied["args"]["side"], applied["launches"][0]["global"]) == (16, [32, 32])


def test_tune_changes_a_launchs_repeats_and_arguments(tmp_path):
    needless = (
        f"{PICK}\nrepeat = 8\nargs = {{list = 'zeros:1024', length = 'zeros:1'}}\n"
        'tune = {repeat = "turns", global = ["256 / turns"]}'
    )
    work = f'{WORK}\ntune = {{args = {{shift = "by"}}}}'
    table = "\n[tune.variables]\nturns = [0, 8]\nby = [0, 1]"
    path = sequence(tmp_path, SOURCE, TOP + table, needless, PICK, work)
    result = clwhy_json("tune", path, "--device", "cpu", "--budget", 600, "--jobs", 1)
    wrong = {c["settings"]["by"] for c in result["candidates"] if c["time_s"] is None}
    assert wrong == {1}
    assert result["winner"]["launches"][0]["repeat"] in (0, 8)
    assert result["winner"]["differences"] is None
    assert result["configurations"] == 4
