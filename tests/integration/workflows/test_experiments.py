"""What becomes of an experiment. Each gain is twentyfold or more, so load cannot decide a test."""

import json
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from rules import SETTLE, Replace, rule
from typer.testing import CliRunner

import clwhy
from clwhy.cases.fills import pieces
from clwhy.cases.load import Flags, load_case
from clwhy.cases.patch import apply, patch
from clwhy.cli.app import app
from clwhy.measure.subject import prepare
from clwhy.records.errors import InputError
from clwhy.report.explanation import explanation_text
from clwhy.report.wording import worded
from clwhy.rules.measured import suspects
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.ndrange.interleave_ids import InterleaveIds
from clwhy.transforms.preconditions import Divisible
from clwhy.workflows.explain.explain import explain

KERNEL = (
    SETTLE
    + """kernel void k(global const float *x, global float *y)
{
    int i = get_global_id(0);
    y[i] = settle(x[i], 40000) + settle(x[i], 2000) + fabs(x[i]);
}
"""
)
CASE = 'source = "k.cl"\nglobal = [ 256 ]  # items\n\n[args]\nx = "random:256"\ny = "zeros:256"\n'


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.cl").write_text(KERNEL)
    (tmp_path / "case.toml").write_text(CASE)
    return load_case(tmp_path / "case.toml", Flags())


def changed(case, old, new):
    files = {path: text.replace(old, new) for path, text in case.source.files.items()}
    return replace(case, source=replace(case.source, files=files))


LONG, SHORT = rule("long", Replace("40000", "40")), rule("short", Replace("2000", "41"))
ROUGH = Replace("40000", "10", "approximate")  # off by about 4e-4
# The Python functions work in a process of their own.
WITH_ROUGH_RULE = f"""import sys
if "clwhy.api.process" in sys.orig_argv:
    import forking
    forking.shorten_budgets()
    from clwhy.rules.measured import suspects
    from rules import Replace, rule
    suspects.RULES = [rule("long", {ROUGH!r})]
"""


@pytest.fixture
def tried(worker, case, monkeypatch):
    def run(*rules, **options):
        monkeypatch.setattr(suspects, "RULES", rules)
        return explain(worker, case, budget_s=600, **options)

    return run


@pytest.fixture
def command(case, monkeypatch):
    """`clwhy explain case.toml`, in this process, which has the rules."""

    def run(rules, *flags):
        monkeypatch.setattr(suspects, "RULES", rules)
        words = ["explain", "case.toml", "--device", "cpu", "--budget", "600", "--json", *flags]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return run


def report_of(result):
    return " ".join(explanation_text(worded(result), with_lines=False).plain.split())


def test_fixes_are_proved_combined_and_patched(tried, tmp_path):
    result, fixed = tried(LONG, SHORT)
    assert result.findings[0].gain.basis == "fix"
    assert result.combined.steps == ("Write 40.", "Write 41.")
    assert result.combined.output.level == "identical"
    subprocess.run(["git", "apply"], input=result.combined.patch, text=True, check=True)
    assert (tmp_path / "k.cl").read_text() == fixed.source.files[str(tmp_path / "k.cl")]


@pytest.mark.parametrize(
    ("new", "outcome", "detail"),
    [
        ("1", "different-output", "y differs"),
        ("40 + (x[i + 1] > 9)", "out-of-bounds", "x[i + 1]"),
        ("40 +", "refused", "does not compile"),
        ("40\n#ifdef POCL_DEVICE_ADDRESS_BITS\n+\n#endif\n", "failed", "error"),
    ],
    ids=["output", "bounds", "syntax", "driver"],
)
def test_a_change_that_is_fast_but_wrong_is_no_fix(tried, new, outcome, detail):
    result, fixed = tried(rule("long", Replace("40000", new)))
    assert fixed is None
    assert result.findings[0].gain.basis == "model"
    assert result.tried[0].outcome == outcome
    assert detail in result.tried[0].detail


def test_a_change_that_fits_only_the_users_data_is_no_fix(tried, worker, case):
    first = float(next(pieces(prepare(worker, case).runnable.buffers[0], 0))[0])
    result, fixed = tried(rule("long", Replace("40000", f"x[0] == {first.hex()}f ? 40 : 0")))
    assert fixed is None
    assert [trial.outcome for trial in result.tried if not trial.after] == ["different-output"]


def test_a_gain_that_a_better_fix_takes_away_is_not_a_cause_of_its_own(tried):
    result, _ = tried(LONG, rule("vague", Replace("40000", "8000"), catch_all=True))
    assert [finding.id for finding in result.findings] == ["long"]


def test_a_probe_gives_a_bound_and_no_patch(tried):
    result, fixed = tried(rule("long", Replace("40000", "1", "ablation")))
    assert (result.findings[0].gain.basis, result.findings[0].patch, fixed) == ("probe", None, None)


def test_refuted_advice_leaves_the_findings(tried):
    result, _ = tried(rule("long", Replace("40000", "800000"), decisive=True))
    assert result.findings == ()
    assert [trial.outcome for trial in result.tried] == ["no-gain"]


def test_a_refusal_is_reported_with_its_reason_and_line(tried):
    reads_group = Replace("40000", "40 + get_local_id(0)")
    result, fixed = tried(rule("long", [reads_group, InterleaveIds(4, 4)]))
    (trial,) = result.tried
    line = KERNEL[: KERNEL.index("40000")].count("\n") + 1
    assert (trial.cause, trial.outcome, trial.at.line, fixed) == ("long", "refused", line, None)
    assert result.findings[0].gain.basis == "model"
    assert f"{trial.detail} (line {line})" in report_of(result)


def test_accuracy_is_kept_on_request(tried):
    result, fixed = tried(rule("long", ROUGH), keep_accuracy=True, tolerance=0.1)
    assert (fixed, result.tried) == (None, ())


@pytest.mark.parametrize("tolerance", [None, 1e-5])
def test_a_loss_of_precision_beyond_the_tolerance_is_shown_and_left_to_the_user(tried, tolerance):
    result, fixed = tried(rule("long", ROUGH), tolerance=tolerance)
    (finding,) = result.findings
    assert (finding.gain.basis, finding.trades_accuracy, finding.admitted) == ("fix", True, False)
    assert "settle(x[i], 10)" in finding.patch
    assert not finding.output.same
    assert (result.combined, fixed) == (None, None)
    assert "--tolerance" in report_of(result)


@pytest.mark.parametrize(
    ("tolerance", "steps"), [(None, ("Write 40.",)), (0.01, ("Write 40.", "Write 10."))]
)
def test_an_approximate_fix_follows_an_exact_one_only_within_a_tolerance(tried, tolerance, steps):
    result, _ = tried(
        LONG, rule("short", Replace("2000", "10", "approximate")), tolerance=tolerance
    )
    assert result.combined.steps == steps
    assert result.combined.trades_accuracy == bool(tolerance)


def test_a_cause_keeps_its_exact_fix_beside_a_faster_approximate_one(tried):
    rough = Replace("40000) + settle(x[i], 2000", "10) + settle(x[i], 10", "approximate")
    result, fixed = tried(rule("long", Replace("40000", "40"), rough))
    assert [(f.id, f.gain.basis, f.trades_accuracy, f.admitted) for f in result.findings] == [
        ("long", "fix", False, True),
        ("long", "fix", True, False),
    ]
    assert (result.combined.steps, result.combined.trades_accuracy) == (("Write 40.",), False)
    assert list(fixed.source.files.values()) == [KERNEL.replace("40000", "40")]


@pytest.mark.parametrize(("flags", "steps"), [((), "40000"), (("--tolerance", "0.01"), "10")])
def test_an_approximate_fix_is_written_only_within_a_tolerance(command, tmp_path, flags, steps):
    result = command([rule("long", ROUGH)], "--apply", "--patch", "fix.patch", *flags)
    assert result["findings"][0]["admitted"] == bool(result["combined"]) == bool(flags)
    assert (tmp_path / "k.cl").read_text() == KERNEL.replace("40000", steps)
    assert (tmp_path / "fix.patch").exists() == bool(flags)


@pytest.mark.parametrize(("tolerance", "steps"), [(None, "40000"), (0.01, "10")])
def test_python_gets_an_approximate_fix_only_within_a_tolerance(
    case, monkeypatch, tolerance, steps
):
    Path("sitecustomize.py").write_text(WITH_ROUGH_RULE)
    monkeypatch.syspath_prepend(Path.cwd())
    result = clwhy.explain("case.toml", device="cpu", budget_s=600, tolerance=tolerance)
    assert result.findings[0].admitted == bool(result.combined) == bool(tolerance)
    assert result.fixed_source() == KERNEL.replace("40000", steps)


def test_an_applied_case_is_explained_and_fixed_again(command, tmp_path):
    def guarded(old, new):
        return [rule(old, Replace(old, new, preconditions=(Divisible(global_size(0), number(8)),)))]

    first = command(guarded("40000", "40"), "--apply")
    second = command(guarded("2000", "41"), "--apply")
    third = command(guarded("40000", "40"))
    assert [one["kernel"] for one in (first, second, third)] == ["k", "k_fast", "k_fast2"]
    assert tomllib.loads((tmp_path / "case.toml").read_text())["kernel"] == "k_fast2"
    assert (tmp_path / "k.cl").read_text().startswith(KERNEL)
    flops = [one["counts"]["fp32_flops"] for one in (first, second, third)]
    assert np.diff(flops).tolist() == [256 * 2 * (40 - 40000), 256 * 2 * (41 - 2000)]
    assert (third["findings"], third["combined"]) == ([], None)


def test_a_patch_keeps_the_bytes_around_it(case, tmp_path):
    before = b"\xef\xbb\xbf// gr\xf6\xdfe\r\n" + KERNEL.rstrip().replace("\n", "\r\n").encode()
    (tmp_path / "k.cl").write_bytes(before)
    case = load_case(tmp_path / "case.toml", Flags())
    after = changed(case, "0.5f", "0.25f")
    after = replace(after, launch=replace(case.launch, global_size=(512,), local_size=(64,)))
    diff = patch(case, after).text.encode(errors="surrogateescape")
    subprocess.run(["git", "apply"], input=diff, check=True, capture_output=True)
    assert (tmp_path / "k.cl").read_bytes() == before.replace(b"0.5f", b"0.25f")
    assert "global = [512]  # items\nlocal = [64]\n\n[args]" in (tmp_path / "case.toml").read_text()


def test_apply_refuses_a_file_that_changed_meanwhile(case, tmp_path):
    (tmp_path / "k.cl").write_text(KERNEL + "// newer\n")
    with pytest.raises(InputError, match=r"k\.cl"):
        apply(case, changed(case, "2000", "20"))
    assert (tmp_path / "k.cl").read_text() == KERNEL + "// newer\n"
    (tmp_path / "k.cl").write_text(KERNEL)
    apply(case, changed(case, "2000", "20"))
    assert (tmp_path / "k.cl").read_text() == KERNEL.replace("2000", "20")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case.toml", "k.cl"]
