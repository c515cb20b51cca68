"""The fixes of the host show in the log, and in nothing that the program can see."""

import os

import pytest
from substituted import KIND, spied
from traced import compiled

from clwhy.substitution.plan import ExecPlan, HostFix, write_plan
from clwhy.trace.manifest import Manifest

STAGES = "reuse-builds", "reuse-kernels", "reuse-buffers", "pinned-staging", "direct-upload"


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    host = tuple(HostFix(name, name) for name in STAGES)
    write_plan(folder, ExecPlan(host=host), Manifest(folder))
    return folder


@pytest.fixture
def both_ways(plan, tmp_path):
    """Gives the run with all the stages. It leaves no more objects behind than a plain one."""

    def run(scene, **options):
        command = [compiled("wasteful"), scene]
        plain, fixed = (spied(command, one, cwd=tmp_path, **options) for one in (None, plan))
        assert fixed.stdout == plain.stdout
        assert fixed.totals["held"] == plain.totals["held"]
        return fixed

    return run


def test_a_build_is_reused_until_a_header_changes(both_ways):
    fixed = both_ways("builds")
    assert [row[-1] for row in fixed.stdout.splitlines()[:6]] == [*"111121"]
    assert fixed.uses["reuse-builds"].substituted == 3


def test_a_build_outlives_its_context_as_a_binary(both_ways):
    assert both_ways("contexts").uses["reuse-builds"].substituted == 2


def test_a_reused_kernel_has_no_arguments(both_ways):
    fixed = both_ways("kernels")
    assert fixed.stdout.count("unset -52") == 3
    assert fixed.uses["reuse-kernels"].substituted == 7


def test_a_clone_has_only_the_arguments_of_this_life(both_ways):
    fixed = both_ways("clones", SPY_CLONES="1")
    assert fixed.stdout == "-52 -52 10, -52 0 11, -52 -52 10, -52 0 13, "
    assert fixed.uses["reuse-kernels"].substituted


def test_nothing_is_enqueued_after_the_driver_has_shut_down(plan, tmp_path):
    command = [compiled("wasteful"), "globals"]
    fixed = spied(command, plan, cwd=tmp_path, as_card=True, SPY_SHUT_DOWN="1")
    assert KIND == "gpu" or fixed.uses["reuse-buffers"].substituted


def test_a_buffer_is_reused_only_when_it_is_free_and_clean(both_ways):
    fixed = both_ways("buffers", as_card=True)
    assert fixed.stdout.startswith("0 " * 8 + "part 5, ended 1")
    assert KIND == "gpu" or fixed.uses["reuse-buffers"].substituted


def test_a_fill_in_the_only_queue_spares_the_next_buffers(both_ways):
    fixed = both_ways("one_queue", as_card=True)
    assert fixed.stdout == "3 " * 4
    assert KIND == "gpu" or fixed.uses["reuse-buffers"].substituted


def test_buffers_that_are_only_released_are_not_kept(both_ways):
    assert "reuse-buffers" not in both_ways("teardown", as_card=True).uses


def test_a_buffer_that_is_not_asked_for_is_dropped(plan, tmp_path):
    fixed = spied([compiled("wasteful"), "idle"], plan, cwd=tmp_path, as_card=True)
    assert "reuse-buffers" not in fixed.uses


def test_no_stage_blocks_in_a_callback(both_ways):
    assert both_ways("callbacks", as_card=True, POCL_MAX_PTHREAD_COUNT="1").stdout == "8\n"


def test_threads_share_what_is_kept(plan, tmp_path):
    fixed = spied([compiled("wasteful"), "threads"], plan, cwd=tmp_path, as_card=True)
    assert (fixed.stdout, fixed.totals["held"]) == ("600 " * 3, 0)
    assert fixed.uses.keys() >= {"reuse-builds", "reuse-kernels"}


@pytest.mark.skipif(KIND == "gpu", reason="needs a card that can be filled")
def test_the_pool_gives_way_when_memory_runs_short(both_ways):
    zeros = {"MALLOC_PERTURB_": "255"}  # as the driver's new buffers then hold
    fixed = both_ways("shortage", as_card=True, CARD_BUFFERS="3", **zeros)
    assert fixed.uses["reuse-buffers"].substituted
    assert "dirty" not in fixed.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one thread stages nothing")
@pytest.mark.parametrize("megabytes", ["5", "13"], ids=["at once", "in pieces"])
def test_a_staged_transfer_is_whole_and_in_order(both_ways, megabytes):
    fixed = both_ways("transfers", as_card=True, MEGABYTES=megabytes)
    assert "wrong 0, torn 0" in fixed.stdout
    assert fixed.uses["pinned-staging"].substituted >= 6  # until it has lost three times each way
    assert fixed.uses["direct-upload"].substituted == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one thread stages nothing")
@pytest.mark.parametrize("one_in", ["2", "1000"], ids=["refused midway", "whole"])
def test_threads_stage_side_by_side(both_ways, one_in):
    fixed = both_ways("movers", as_card=True, SPY_FLAKY=one_in)
    assert fixed.stdout == "0 0\n"
    assert one_in == "2" or fixed.uses["pinned-staging"].substituted


@pytest.mark.skipif(KIND == "gpu", reason="needs a CPU")
def test_nothing_is_staged_on_shared_memory(plan):
    fixed = spied([compiled("wasteful"), "transfers"], plan, MEGABYTES="5")
    assert {*fixed.uses} <= {"reuse-buffers"}
