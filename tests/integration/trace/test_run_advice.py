"""Advice that can change a result is given only with proof, and failures are not passed over."""

import sys

import pytest
from traced import PROGRAMS, compiled, found, marked_line, run

from clwhy.analysis.footprint import footprint
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.source import Source

IDS = {"launches": "repeated-launch", "transfers": "redundant-transfer", "waits": "needless-sync"}
NO_CAPTURES = "--capture-limit", 0


def findings(folder, kind, *arguments):
    done, report = run(folder, compiled("lookalikes"), kind, *arguments, flags=NO_CAPTURES)
    if "-cl-std" in arguments[-1] and done.returncode:
        pytest.skip("this runtime has no program-scope variables")
    assert done.returncode == 0, done.stderr
    return found(report, IDS[kind])


@pytest.mark.parametrize(("kind", "count"), [("launches", 11), ("transfers", 11), ("waits", 299)])
def test_the_plain_form_is_found(kind, count, tmp_path):
    assert [finding["count"] for finding in findings(tmp_path, kind, "plain")] == [count]


@pytest.mark.parametrize(
    "arguments",
    [
        "launches rebuild",
        "launches rare",
        "launches sub-buffer",
        "launches extension",
        "launches host-pointer",
        "launches mapped",
        "launches plain -DPRINT",
        "launches plain -DCOUNT -cl-std=CL2.0",
        "transfers reset",
        "transfers poll",
        "transfers late",
        "waits c11-stopwatch",
        "waits events",
        "waits other-queue",
        "waits plain -DPRINT",
    ],
)
def test_a_lookalike_that_matters_is_left_alone(arguments, tmp_path):
    assert not findings(tmp_path, *arguments.split(maxsplit=2))


def test_a_build_after_a_wait_is_not_the_waits_cost(tmp_path):
    _, report = run(tmp_path, compiled("lookalikes"), "waits", "builds", flags=NO_CAPTURES)
    cost = sum(finding["cost_s"] for finding in found(report, "needless-sync"))
    assert cost <= report["host"]["waiting_s"] + report["host"]["other_calls_s"]


def test_a_benchmark_keeps_its_samples(tmp_path):
    _, report = run(tmp_path, compiled("lookalikes"), "waits", "stopwatch", flags=NO_CAPTURES)
    assert not found(report, "repeated-launch") + found(report, "needless-sync")


@pytest.mark.parametrize(
    ("before", "body", "written", "flag"),
    [
        ("", "b[0] = a[0];", {1}, None),
        ("void put(global int *p) { *p = 1; }", "put(a + b[0]);", {0}, None),
        ("", "vstore2(vload2(0, a), 0, b);", {1}, None),
        ("", "local int t[4]; t[a[0]] = 1; async_work_group_copy(b, t, 4, 0);", {1}, None),
        ("", "global int *p[2] = {a, b}; *p[a[0]] = 1;", {0, 1}, None),
        ("constant int table[2] = {1, 2};", "b[0] = table[a[0]];", {1}, None),
        ("global int total;", "total += a[0];", set(), "keeps_state"),
        ("global int sums[4];", "sums[a[0]]++;", set(), "keeps_state"),
        ("", "static global int calls; calls++;", set(), "keeps_state"),
        ("", 'printf("%d", a[0]);', set(), "reaches_out"),
        ("void elsewhere(void);", "elsewhere();", {0, 1}, "reaches_out"),
        ("", '__asm__("nop");', {0, 1}, "reaches_out"),
        ("", "while (!atomic_or(a, 0));", {0}, "polls"),
        ("", "while (!*(volatile global int *)a);", set(), "polls"),
        ("", "for (int i = 0; i < 4; i++) atomic_inc(b);", {1}, None),
    ],
)
def test_a_kernels_footprint(before, body, written, flag):
    text = f"{before} kernel void k(global int *a, global int *b) {{ {body} }}"
    program = read_program(flatten(Source("k.cl", {"k.cl": text}, ("-cl-std=CL2.0",))), {})
    assert not program.problem
    own = footprint(program.unit, "k")
    assert own.written == written
    raised = {name for name in ("keeps_state", "reaches_out", "polls") if getattr(own, name)}
    assert raised == {flag} - {None}


@pytest.mark.parametrize("how", ["fallback", "other"])
def test_a_failed_build_comes_with_its_log(how, tmp_path):
    done, report = run(tmp_path, compiled("failures"), how)
    [finding] = found(report, "ignored-error")
    assert finding["line"] == marked_line("failures.c", "BUILD")
    assert "MISSING" in finding["build_log"]
    assert "MISSING" in done.stderr


@pytest.mark.parametrize("how", ["rebuilt", "stop"])
def test_a_failed_build_that_is_dealt_with_is_not_ignored(how, tmp_path):
    _, report = run(tmp_path, compiled("failures"), how)
    assert not found(report, "ignored-error")
    assert any("MISSING" in note for note in report["notes"]) == (how == "stop")


@pytest.mark.parametrize(("how", "count"), [("habit", 40), ("skipped", 1)])
def test_a_good_launch_does_not_excuse_a_refused_one(how, count, tmp_path):
    _, report = run(tmp_path, compiled("failures"), how, flags=["--trace-only"])
    [finding] = found(report, "ignored-error")
    assert (finding["count"], finding["line"]) == (count, marked_line("failures.c", "LAUNCH"))


@pytest.mark.parametrize(("arguments", "counts"), [((), [40]), (("neighbours",), [])])
def test_passes_that_could_be_one(arguments, counts, tmp_path):
    command = sys.executable, PROGRAMS / "passes.py", *arguments
    done, report = run(tmp_path, *command, flags=NO_CAPTURES)
    assert done.returncode == 0, done.stderr
    assert [finding["count"] for finding in found(report, "unfused-kernels")] == counts
