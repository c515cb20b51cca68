import json
import os

import pytest
from msgspec.structs import replace
from support import clwhy, with_fault

from clwhy.measure.microbenchmarks.health.plan import cases_for
from clwhy.measure.microbenchmarks.health.trials import run_trials
from clwhy.runtime.worker import Worker


@pytest.fixture
def trials_with(monkeypatch):
    def run(fault, keep, timeout_s=60, **reported):
        for name, value in with_fault(fault).items():
            monkeypatch.setenv(name, value)
        with Worker("cpu", timeout_s) as faulty:
            cases = [c for c in cases_for(replace(faulty.device, **reported)) if keep(c)]
            return list(run_trials(faulty, cases))

    return run


def test_a_healthy_device_passes(worker):
    trials = list(run_trials(worker, cases_for(worker.device)))
    assert [t for t in trials if t.outcome != "passed"] == []
    checks = {"build", "kernels", "allocation", "groups", "sgemm", "coverage"}
    assert {t.check for t in trials} == checks
    largest = f"groups of {worker.device.max_work_group_size}x1x1"
    assert next(t.detail for t in trials if t.check == "groups") == largest


def test_random_failures_are_intermittent(trials_with):
    kernels, buffers = trials_with(
        "flaky_creation", lambda case: case.rounds == 200, max_allocation_bytes=4096
    )
    assert (kernels.outcome, buffers.outcome) == ("intermittent", "intermittent")
    assert "clCreateKernel" in kernels.symptoms[0].message
    assert "INVALID_BUFFER_SIZE" in buffers.symptoms[0].message
    assert sum(len(symptom.rounds) for symptom in kernels.symptoms) == kernels.failures


def test_dropped_work_items_are_named(trials_with):
    line, rows = trials_with(
        "dropped_row", lambda c: c.name in ("driver's groups", "groups of 32x2")
    )
    assert (line.outcome, rows.outcome) == ("passed", "steady")
    assert "never ran: all with local id (x, 1)" in rows.symptoms[0].message


def test_a_hang_is_survived(monkeypatch):
    for name, value in with_fault("hung_sgemm").items():
        monkeypatch.setenv(name, value)
    with Worker("cpu", 1) as faulty:
        cases = {case.check: case for case in reversed(list(cases_for(faulty.device)))}
        hung, skipped = run_trials(faulty, [cases["sgemm"], cases["sgemm"]])
        faulty.timeout_s = 60
        (after,) = run_trials(faulty, [cases["allocation"]])
    assert (hung.outcome, hung.rounds, hung.symptoms[0].kind) == ("steady", 2, "hang")
    assert (skipped.outcome, after.outcome) == ("not-run", "passed")


def test_a_crash_is_survived(trials_with):
    (sgemm,) = trials_with("crash_on_fifth_launch", lambda case: case.check == "sgemm")
    assert sgemm.outcome == "intermittent"
    assert [(s.kind, s.rounds) for s in sgemm.symptoms] == [("crash", (5, 10))]


def test_a_poisoned_context_is_replaced(trials_with):
    (sgemm,) = trials_with("poisoned_context", lambda case: case.check == "sgemm")
    assert sgemm.symptoms[0].rounds == (3, 4, 7, 8)


def test_a_group_past_the_stated_limit_must_run_whole_or_not_at_all(trials_with, worker):
    def oversized(case):
        return "past the limit" in case.name

    limits = {"max_work_group_size": 256, "vendor_max_work_group_size": 1024}
    (dropped,) = trials_with("dropped_row", oversized, **limits)
    assert dropped.outcome == "steady"
    assert "local id (x, 1)" in dropped.symptoms[0].message

    too_large = replace(worker.device, vendor_max_work_group_size=1 << 20)
    (refused,) = run_trials(worker, filter(oversized, cases_for(too_large)))
    assert (refused.outcome, refused.detail) == ("passed", "refused, as it may be")


@pytest.fixture
def fake_dmesg(tmp_path, monkeypatch):
    """Logs one more fault each time that it is read."""
    script = tmp_path / "dmesg"
    script.write_text(
        f'#!/bin/sh\necho "[$$] mali fb000000.gpu: Unhandled Page fault in AS1" >> "{tmp_path}/log"'
        f'\necho "[1] usb 1-1: new device"\ncat "{tmp_path}/log"\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.usefixtures("fake_dmesg")
def test_a_fault_that_depends_on_size_is_steady_and_is_reported(tmp_path):
    env = with_fault("flipped_bit")
    done = clwhy("devices", "--test", "--device", "cpu", "--json", env=env, cwd=tmp_path)
    assert done.returncode == 3, done.stderr
    result = json.loads(done.stdout)
    outcomes = {(t["check"], t["case"]): t["outcome"] for t in result["health"]["trials"]}
    assert (outcomes["allocation", "4.1 kB"], outcomes["sgemm", "250x250"]) == ("passed", "passed")
    assert outcomes["allocation", "1.05 MB"] == "steady"
    log = result["health"]["kernel_log"]
    assert (len(log["earlier"]), len(log["during_test"])) == (1, 1)

    (report,) = tmp_path.glob("clwhy-health-*.md")
    assert report.name in done.stderr
    text = report.read_text()
    for part in ("1 of 1,048,576", "Unhandled Page fault", "kernel void sgemm", "pyopencl"):
        assert part in text
