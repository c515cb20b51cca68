"""Launches are fused inside a program, which sees the same data, events and errors."""

import pytest
from substituted import KIND, planned, spied, trace_of
from traced import PROGRAMS, compiled

from clwhy.cases.load import Flags, load_case
from clwhy.runtime.discovery import find_devices
from clwhy.runtime.worker import Worker
from clwhy.substitution.fused_fix import FusedFix
from clwhy.substitution.plan import Binding
from clwhy.workflows.explain.sequences.fusion import fusion_of
from clwhy.workflows.explain.sequences.series import prepare_series
from clwhy.workflows.optimize.launch_runs import launch_runs

NAMES = "first", "second", "third"
SOURCE = PROGRAMS / "chained.cl"
CASE = 'source = "k.cl"\n[args]\nn = 3\n' + "".join(f'm{at} = "random:4096"\n' for at in range(4))
for at, name in enumerate(NAMES):
    CASE += f'[[launches]]\nkernel = "{name}"\nglobal = [4096]\nlocal = [64]\n'
    CASE += f'args = {{0 = {{same_as = "m{at}"}}, 1 = {{same_as = "m{at + 1}"}}}}\n'


def command(scene):
    return [compiled("chained"), scene, SOURCE]


@pytest.fixture(scope="module")
def trace():
    return trace_of(command("rounds"))


@pytest.fixture(scope="module")
def plan(tmp_path_factory, trace):
    folder = tmp_path_factory.mktemp("plan")
    (folder / "k.cl").write_text(SOURCE.read_text())
    (folder / "case.toml").write_text(CASE)
    info = next(info for info, _ in find_devices()[0] if info.kind == KIND)
    with Worker(str(info.index)) as worker:
        fusion = fusion_of(prepare_series(worker, load_case(folder / "case.toml", Flags())), 0, 3)
    digests = tuple(note.digest for note in trace.processes[0].kernels.values())
    fix = FusedFix(
        "fused",
        Binding(digests, {}, info.name, info.driver_version),
        fusion.package,
        fusion.survey.parameters,
        members=fusion.pattern.launches,
        grouped=fusion.pattern.grouped,
    )
    return planned(folder, fix)


def test_the_trace_shows_the_run(trace):
    (run,) = launch_runs(trace.processes)
    assert run.rows.shape == (5, 3)
    assert [number for _, number in run.launches] == [4, 4, 4]
    assert not run.private  # the host reads every buffer


@pytest.mark.parametrize(
    ("scene", "fused", "apart"),
    [
        ("rounds", 5, 0),
        ("interrupted", 1, 4),
        ("unlike", 0, 3),
        ("temporaries", 2, 1),
        ("events", 1, 1),
    ],
)
def test_the_program_sees_no_difference(plan, scene, fused, apart):
    plain, fixed = spied(command(scene)), spied(command(scene), plan)
    assert fixed.stdout == plain.stdout
    assert fixed.totals["held"] == plain.totals["held"]
    use = fixed.uses["fused"]
    assert (use.substituted, sum(use.turned_away.values())) == (fused, apart)
    assert len(fixed.launches) == len(plain.launches) - 2 * fused


def test_a_callback_may_come_from_within_a_launch(plan):
    plain, fixed = (spied(command("called_back"), one, SPY_CALL_BACK="1") for one in (None, plan))
    assert fixed.stdout == plain.stdout
    assert fixed.uses["fused"].substituted == 5


def test_no_launch_is_sent_after_the_driver_has_shut_down(plan):
    assert len(spied(command("unfinished"), plan, SPY_SHUT_DOWN="1").launches) == 5


def test_threads_may_share_the_queue(plan):
    fixed = spied(command("threads"), plan)
    assert (fixed.stdout, fixed.totals["held"]) == (spied(command("threads")).stdout, 0)
    assert fixed.uses["fused"].substituted


def test_holding_grows_rare_while_it_is_in_vain(plan):
    fixed = spied(command("in_vain"), plan)
    assert len(fixed.launches) == 200
    assert sum(fixed.uses["fused"].turned_away.values()) < 15


def test_holding_grows_rare_if_the_host_works_between_the_launches(plan):
    fixed = spied(command("slowly"), plan)
    assert fixed.stdout == spied(command("slowly")).stdout
    assert 0 < fixed.uses["fused"].substituted < 15
