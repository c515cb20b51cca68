"""What `optimize` makes of the times of plain and fixed runs."""

import os
import subprocess

import pytest
from msgspec.structs import replace

from clwhy.records.errors import InputError
from clwhy.records.optimization import ProgramFix
from clwhy.records.run import HostTime
from clwhy.workflows.optimize import timing
from clwhy.workflows.optimize.candidate import FixOnTrial
from clwhy.workflows.optimize.program_input import ProgramInput
from clwhy.workflows.optimize.run_times import RunTimes


def pairs_of(plain, fixed, loading_s=0.0):
    def times(kernel_s):
        return RunTimes(1 + kernel_s, {}, kernel_s, kernel_s, {}, HostTime())

    return timing.Pairs([*map(times, plain)], [*map(times, fixed)], {"k": [loading_s]})


FIX = FixOnTrial(None, ProgramFix(name="k", causes=(), changes=()), lambda run: run.kernels_s)


def test_the_interval_is_students_on_the_logarithms():
    times = pairs_of([2, 4, 8], [1, 1, 1]).of(FIX.cost_s)
    assert (times.plain_s, times.fixed_s, times.gain.factor) == pytest.approx((4, 1, 4))
    assert times.gain.high == pytest.approx(4 * 2 ** (4.303 / 3**0.5))
    assert not times.is_faster


@pytest.mark.parametrize(
    ("fixed", "loading_s", "reason"),
    [
        ([0.050, 0.051, 0.050], 0.01, None),
        ([0.050, 0.051, 0.050], 0.06, "optimize.costs-more"),
        ([0.099, 0.099, 0.099], 0, "optimize.no-gain"),
        ([0.050, 0.150, 0.060], 0, "optimize.no-gain"),
        ([0.200, 0.200, 0.201], 0, "optimize.no-gain"),
        ([0, 0, 0], 0, "optimize.not-timed"),
    ],
)
def test_a_fix_must_clearly_repay_its_loading(fixed, loading_s, reason):
    found = timing._why_useless(FIX, pairs_of([0.1] * 3, fixed, loading_s))
    assert (found and found.id) == reason


def test_timing_goes_on_only_while_it_is_unclear_and_there_is_time():
    clear, unclear = pairs_of([2] * 3, [1, 1.01, 1]), pairs_of([2] * 3, [1, 3, 1.5])
    assert not timing._is_settled(pairs_of([2] * 2, [1] * 2), [FIX], waited=9)
    assert timing._is_settled(clear, [FIX], waited=0)
    assert not timing._is_settled(unclear, [FIX], waited=1)
    assert timing._is_settled(unclear, [FIX], waited=2)


@pytest.mark.parametrize(("walls_s", "is_settled"), [([2, 3, 3], True), ([3, 4, 5], False)])
def test_a_run_that_seems_slower_is_timed_for_longer(walls_s, is_settled):
    pairs = pairs_of([2] * 3, [1] * 3)
    pairs.fixed = [RunTimes(wall_s, {}, 1, 1, {}, HostTime()) for wall_s in walls_s]
    assert timing._is_settled(pairs, [FIX], waited=1.5) == is_settled


def host_fixes_timed(plain_s, fixed_s, **without_s):
    fixes = [FixOnTrial(None, replace(FIX.summary, name=name), FIX.cost_s) for name in without_s]
    pairs = pairs_of([plain_s] * 3, [fixed_s] * 3)
    for name, time_s in without_s.items():
        pairs.without[name], pairs.loading_s[name] = pairs_of([time_s] * 3, []).plain, [0]
    timing._drop_useless(fixes, pairs)
    return [one.name for one in fixes if one.is_kept]


def test_a_good_fix_of_the_host_does_not_hide_a_harmful_one():
    assert host_fixes_timed(10, 4, good=13, harmful=1) == ["good"]


def test_of_two_that_do_the_same_job_one_stays():
    assert len(host_fixes_timed(10, 1, first=1, second=1)) == 1


def test_a_loop_for_a_fixed_time_is_measured_by_its_work():
    plain, fixed = (RunTimes(1, {}, 1, 1, {7: 1.0}, HostTime(), {7: n}) for n in (100, 400))
    assert fixed.for_the_work_of(plain).each_kernel_s == {7: 0.25}


def inputs_of_two_runs(descriptor, folder, *command):
    given, seen = ProgramInput(descriptor, folder / "copy"), []
    for _ in range(2):
        with given.opened() as stdin:
            seen.append(subprocess.run(command, stdin=stdin, capture_output=True).stdout)
    return seen


def test_each_run_gets_a_file_from_where_the_first_did(tmp_path):
    (tmp_path / "in").write_text("skipped\nread\n")
    with (tmp_path / "in").open("rb", 0) as file:
        file.seek(8)
        assert inputs_of_two_runs(file.fileno(), tmp_path, "cat") == [b"read\n"] * 2


def test_each_run_gets_what_a_pipe_gave_the_first(tmp_path):
    with subprocess.Popen(["seq", "100000"], stdout=subprocess.PIPE) as source:
        first, second = inputs_of_two_runs(source.stdout.fileno(), tmp_path, "cat")
    assert first == second
    assert first.endswith(b"\n100000\n")


def test_an_input_that_cannot_be_kept_is_an_error(tmp_path):
    with subprocess.Popen(["echo"], stdout=subprocess.PIPE) as source, pytest.raises(InputError):
        inputs_of_two_runs(source.stdout.fileno(), tmp_path / "absent", "cat")


def test_a_pipe_that_never_ends_holds_nothing_up(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, b"one\n")
    assert inputs_of_two_runs(reader, tmp_path, "head", "-1") == [b"one\n"] * 2
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize(("saved_s", "is_loss"), [(0.5, True), (0.005, False)])
def test_a_run_that_seems_slower_must_leave_room_for_the_claimed_saving(saved_s, is_loss):
    def times(wall_s, kernel_s):
        return RunTimes(wall_s, {}, kernel_s, kernel_s, {}, HostTime())

    fixed = [times(wall_s, 1 - saved_s) for wall_s in (4.1, 4.5, 4.9)]
    pairs = timing.Pairs([times(4, 1)] * 3, fixed, {"k": [0.001]})
    assert pairs.whole_run.gain.factor < 1 < pairs.whole_run.gain.high
    assert timing._is_a_loss(pairs.whole_run, [FIX], pairs) == is_loss
