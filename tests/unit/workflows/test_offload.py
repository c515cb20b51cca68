"""Who wins between a device and the CPU, and at what size that turns."""

import pytest

from clwhy.analysis.survey import Survey
from clwhy.frontend.files import read_source
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.offload import Cost
from clwhy.workflows.explain.offloading.growth import work_may_grow
from clwhy.workflows.explain.offloading.judging import CostTerm, SizeRange, compare_with_cpu, winner

SIZES = SizeRange(1_000_000, 1000)


def cost(time_s, basis="measured"):
    return Cost(time_s, time_s, None if basis == "bound" else time_s, basis)


def trip(device, transfers, cpu):
    return compare_with_cpu("as-written", device, cpu, {"pageable": transfers}, SIZES).trips[0]


@pytest.mark.parametrize(
    ("device", "cpu", "expected"),
    [
        (cost(1), cost(1.3), "device"),
        (cost(1), cost(1.1), "too-close"),
        (cost(1.3), cost(1), "cpu"),
        (cost(1), cost(2, "bound"), "device"),
        (cost(5), cost(2, "bound"), "unknown"),
        (cost(5), Cost(1, 1, 30, "model"), "unknown"),
        (Cost(2, 1, 3, "measured"), cost(1.1), "too-close"),
    ],
)
def test_only_a_clear_lead_wins(device, cpu, expected):
    assert winner([device], cpu) == expected


def test_launches_repay_the_transfers_only_if_each_is_faster():
    assert trip(CostTerm(cost(1)), CostTerm(cost(25)), CostTerm(cost(3))).launches_to_repay == 13
    assert trip(CostTerm(cost(3)), CostTerm(cost(25)), CostTerm(cost(1))).launches_to_repay is None


def test_the_turn_is_where_the_fixed_costs_are_repaid():
    for cpu_s, scale in ((28, 0.5), (10.5, 4)):  # the device takes 10, and 8 for each scale
        turn = trip(CostTerm(cost(13), 10), CostTerm(cost(5)), CostTerm(cost(cpu_s))).turn
        assert turn.scale == pytest.approx(scale, rel=0.1)
        assert turn.work_items == pytest.approx(scale * SIZES.work_items, rel=0.1)
        assert turn.larger_favours == "device"


def test_no_size_turns_it_if_the_transfers_alone_outlast_the_cpu():
    turn = trip(CostTerm(cost(2), 1), CostTerm(cost(5)), CostTerm(cost(4))).turn
    assert (turn.scale, turn.larger_favours) == (None, "cpu")


def test_a_cpu_with_a_slow_launch_still_wins_tiny_problems_in_a_plain_loop():
    turn = trip(
        CostTerm(cost(11), 10), CostTerm(cost(0)), CostTerm(cost(1050), 50, threads=10)
    ).turn
    assert turn.scale == pytest.approx(10 / (1000 * 10), rel=0.1)


def test_a_device_that_is_mostly_idle_wins_once_it_is_filled():
    turn = trip(CostTerm(cost(10), full_at=100), CostTerm(cost(0)), CostTerm(cost(1))).turn
    assert turn.scale == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(
    ("body", "may_grow"),
    [
        ("x[i] = x[i] * 2;", False),
        ("for (int k = 0; k < 9; k++) s += x[i + k];", False),
        ("for (int k = 0; k < n; k++) s = s * s + 1;", False),
        ("for (int k = 0; k < n; k++) s += x[k];", True),
        ("for (int k = n; k > 0; k--) s += x[k];", True),
        ("while (i < n) s += at(x, i++);", True),
    ],
)
def test_no_size_is_extrapolated_where_each_item_may_get_more_work(tmp_path, body, may_grow):
    (tmp_path / "k.cl").write_text(
        "float at(global float *x, int i) { return x[i]; }\n"
        "kernel void k(global float *x, int n) {"
        f" int i = get_global_id(0); float s = 0; {body} x[i] = s; }}"
    )
    unit = read_program(flatten(read_source(tmp_path / "k.cl")), {}).unit
    assert work_may_grow(Survey(unit, "k")) is may_grow
