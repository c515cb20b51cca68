"""A trace that is damaged, cut short or too large."""

import os
import random
import shutil

import pytest
from support import clwhy
from traced import compiled, run

from clwhy.records.units import size
from clwhy.report.run import run_text
from clwhy.report.wording import worded
from clwhy.trace.format import RECORD
from clwhy.trace.read import read_trace
from clwhy.trace.soundness import MOST_RECORDS
from clwhy.trace.timeline import write_timeline
from clwhy.workflows.run.report import diagnose_run


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    _, report = run(folder, compiled("redundant_transfer"), "fault")
    assert "run.trace-damaged" not in report["note_ids"]
    return folder / "trace"


@pytest.fixture
def calls(sound, tmp_path):
    return next(shutil.copytree(sound, tmp_path / "trace").glob("*.calls"))


@pytest.mark.parametrize("seed", range(5))
def test_damaged_samples_still_give_rows_that_add_up(seed, calls):
    samples, chance = calls.with_name("samples.bin"), random.Random(seed)
    data = bytearray(samples.read_bytes() if samples.exists() else bytes(4096))
    for _ in range(200):
        data[chance.randrange(len(data) // 2 * (seed % 2), len(data))] = chance.randrange(256)
    samples.write_bytes(data)
    report, _ = diagnose_run(read_trace(calls.parent))
    assert sum(one.time_s for one in report.own_code) == pytest.approx(report.host.own_code_s)


def test_a_trace_cut_short_is_read_as_far_as_it_goes(calls, tmp_path):
    os.truncate(calls, 30 * RECORD.itemsize + 7)
    _, report = run(tmp_path)
    assert 0 < report["calls"] <= 30
    assert "run.trace-damaged" in report["note_ids"]


def test_random_damage_still_gives_a_report(calls, tmp_path):
    original, chance, noticed = calls.read_bytes(), random.Random(0), 0
    for _ in range(20):
        data = bytearray(original)
        for _ in range(60):
            data[chance.randrange(len(original.rstrip(b"\0")))] = chance.randrange(256)
        calls.write_bytes(data)
        trace = read_trace(calls.parent)
        write_timeline(trace, tmp_path / "timeline.json")
        noticed += "damaged" in run_text(worded(diagnose_run(trace)[0])).plain
    assert noticed == 20


def test_a_trace_past_the_limit_is_refused_and_kept(calls, tmp_path):
    os.truncate(calls, (MOST_RECORDS + 1) * RECORD.itemsize)
    done = clwhy("run", "-o", tmp_path)
    assert (
        done.returncode,
        size(MOST_RECORDS * RECORD.itemsize) in done.stderr,
        calls.exists(),
    ) == (2, True, True)
