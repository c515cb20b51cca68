"""`explain` and `tune` on a sequence of launches."""

import json
import subprocess
import tomllib

import pytest
from msgspec.structs import replace
from sequences import copied, sequence
from support import clwhy, clwhy_json

from clwhy.cases.load import Flags, load_case
from clwhy.diagnose import suspects
from clwhy.diagnose.evidence import Experiment, Suspect
from clwhy.diagnose.explain import explain
from clwhy.diagnose.sequences import fixes as sequence_fixes
from clwhy.records.launch import Launch
from clwhy.report.explanation import explanation_text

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


def rule(cause, kernel, *pairs, launch=None, probe=False):
    def suspect(evidence):
        case = evidence.subject.case
        (text,) = (before,) = case.source.files.values()
        for old, new in pairs:
            text = text.replace(old, new)
        if case.kernel != kernel or text == before:
            return None
        source = replace(case.source, files={case.source.path: text})
        after = replace(case, source=source, launch=launch or case.launch)
        experiment = Experiment(f"Try {cause}.", after, probe=text if probe else None)
        return Suspect(cause, None, "Seen.", "Do.", None, not probe, lambda: [experiment])

    return suspect


@pytest.fixture
def tried(worker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for threshold in ("_BEYOND_NOISE", "_BEYOND_FEW_ROUNDS"):  # a loaded machine hides small gains
        monkeypatch.setattr(sequence_fixes, threshold, 0)

    def run(*rules, launches=(PICK, WORK, AGAIN), top=TOP):
        monkeypatch.setattr(suspects, "RULES", rules)
        case = load_case(sequence(tmp_path, SOURCE, top, *launches), Flags())
        return explain(worker, case, budget_s=600)

    return run


def test_fixes_of_two_kernels_are_proved_on_the_whole_and_joined(tried, tmp_path):
    backwards = "= i;", "= 252 - i;"  # another order, the same set
    result, _ = tried(
        rule("picking", "pick", ("6000", "40"), backwards), rule("working", "work", ("30000", "41"))
    )
    assert [(f.id, f.kernel, f.gain.basis) for f in result.findings] == [
        ("working", "work", "fix"),
        ("picking", "pick", "fix"),
    ]
    working, picking = result.findings
    assert picking.message.startswith("Launch 1 (pick): Seen.")
    assert picking.gain.factor < result.launches[0].explanation.findings[0].gain.factor / 2
    assert "other launches of work" in working.assumption
    assert len(result.combined.steps) == 2
    assert result.combined.gain.factor > working.gain.factor
    subprocess.run(["git", "apply"], input=result.combined.patch, text=True, check=True)
    assert "000" not in (tmp_path / "k.cl").read_text()

    # `work` is counted on the list that `pick` left: 64 entries.
    assert result.launches[1].explanation.counts.fp32_flops == 64 * (2 * 30000 + 2)
    assert result.counts.fp32_flops == sum(x.explanation.counts.fp32_flops for x in result.launches)
    assert 0.5 < sum(launch.share for launch in result.launches) <= 1
    assert result.time.restored == ("list", "length", "y")
    text = explanation_text(result, with_lines=True).plain
    assert "3. work, 128 in groups of 4" in text
    assert max(len(line) for line in text.splitlines() if str(tmp_path) not in line) <= 80


def test_a_change_that_suits_one_launch_of_a_kernel_but_not_another_is_no_fix(tried):
    quick = "30000", "41"
    result, fixed = tried(
        rule("zero", "work", quick, (") + shift;", ");")),
        rule("stray", "work", quick, (") + shift;", ") + shift + (list[256 * shift] == -77777);")),
        rule("fewer", "work", quick, launch=Launch((64,), (4,))),
        rule("bound", "work", ("30000", "1"), probe=True),
    )
    outcomes = {t.cause: (t.outcome, t.detail) for t in result.tried if "Launch 2" in t.change}
    assert outcomes["zero"][0] == "different-output"
    assert outcomes["stray"] == ("failed", "launch 3 then leaves list")
    assert "launch 3 differs" in outcomes["fewer"][1]
    assert fixed is None
    (bound,) = result.findings
    assert bound.gain.basis == "probe"
    assert bound.gain.factor < 1 / result.launches[0].share  # `pick` stays


def test_a_wild_launch_is_named_and_nothing_after_it_runs(tried):
    result, _ = tried(launches=(PICK, AGAIN.replace("= 1}", "= 100000}"), WORK))
    assert [(f.id, f.message[:15]) for f in result.findings] == [
        ("out-of-bounds", "Launch 2 (work)")
    ]
    assert (result.time, result.launches[2].explanation, result.failed) == (None, None, True)
    assert "Not timed." in explanation_text(result, with_lines=False).plain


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
    assert "Set the repeats of launch 2 to 1." in winner["host_change"]
    assert "In launch 1, pass a global size of 32x32." in winner["host_change"]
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
