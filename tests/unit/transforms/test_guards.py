"""Guards at the edges of what integers hold, and their simplification."""

import dataclasses
import random

import pytest
from kernels import kernel_of

from clwhy.frontend.editor import CannotRewriteError
from clwhy.records.launch import Launch
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Invocation, argument, global_size, number
from clwhy.transforms.preconditions import AtMost, Divisible, Equals, all_hold, rounded, simplified
from clwhy.transforms.registry import transforms
from clwhy.transforms.setting import Site

T = transforms()
LOOP = """kernel void k(global float *y, int a) {{
    for (int j = {}) y[get_global_id(0) * 100 + j] += 1;
}}"""


@pytest.mark.parametrize(
    ("header", "usual", "extreme"),
    [
        ("0; j < 100; j += a", 2, 2**30),
        ("a; j < 100; j++", 2, 2**31 - 2),
        ("a; j >= 0; j--", 50, 1 - 2**31),
    ],
)
def test_a_lanes_first_turn_does_not_overflow(header, usual, extreme):
    kernel = kernel_of(LOOP.format(header), (4,), (4,), y="zeros:400", a=usual)
    guard = Chain.start(kernel).then(T["SpreadLoop"](Site(2), 8, True)).guard
    assert all_hold(guard, kernel.call)
    assert not all_hold(guard, dataclasses.replace(kernel.call, numbers={"a": extreme}))


@pytest.mark.parametrize("step", [T["SwapDimensions"](0, 1), T["InterleaveLocalIds"](2)])
def test_a_scan_keeps_its_order(step):
    text = """float work_group_scan_inclusive_add(float);
    kernel void k(global float *y) {
        size_t i = get_global_id(1) * 8 + get_global_id(0);
        y[i] = work_group_scan_inclusive_add(y[i]);
    }"""
    with pytest.raises(CannotRewriteError, match="order"):
        Chain.start(kernel_of(text, (8, 8), (4, 4), y="zeros:64")).then(step)


def test_a_rounded_limit_implies_the_exact_one():
    n, most = argument("n"), number(2**31 - 1)
    for exact in (AtMost(n + 8, most), AtMost(n - 3 + 40, most), AtMost(number(1) - n + 8, most)):
        calls = [
            Invocation(Launch((1,)), {"n": sign * (edge + step)})
            for sign in (1, -1)
            for edge in (0, 2 * 10**9, 2**31)
            for step in range(-50, 50)
        ]
        passing = [call for call in calls if rounded(exact).holds(call)]
        assert len(passing) > len(calls) / 2
        assert all(map(exact.holds, passing))


def test_a_simplified_guard_lets_the_same_calls_pass():
    draw, sides = random.Random(0), [global_size(0), argument("n"), argument("m")]
    sides += [sides[0] // 2, sides[0] * 2, sides[1] + 2, sides[0] + sides[2], sides[1] + sides[2]]

    def call():
        numbers = {name: draw.choice([-2, 0, 2, 4, 8]) for name in "nm"}
        return Invocation(Launch((draw.choice([1, 2, 4, 8]),)), numbers)

    def relation():
        kind, constant = draw.choice([AtMost, Equals, Divisible]), number(draw.choice([1, 2, 4, 8]))
        pair = [
            draw.choice(sides),
            constant if kind is Divisible else draw.choice([*sides, constant]),
        ]
        return kind(*(pair if kind is Divisible else draw.sample(pair, 2)))

    for _ in range(300):
        own = call()
        guard = [one for one in (relation() for _ in range(10)) if one.holds(own)]
        shorter = simplified(guard)
        for other in (call() for _ in range(20)):
            assert all_hold(shorter, other) == all_hold(guard, other), guard


def test_a_limit_near_the_largest_long_is_not_added_to():
    size, step = global_size(0), argument("s")
    plain = rounded(AtMost(size * step, step * 5 + (2**63 - 1)))
    assert plain.left == size * step - step * 5
    assert 2**61 < plain.right.constant < 2**62
