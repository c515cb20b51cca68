"""A planned remainder is right up to the largest value that it was planned for."""

import random

from clwhy.analysis.remainders import planned


def by_plan(plan, modulus, value):
    word = 2**32 if modulus < 2**32 else 2**64

    def trimmed(rest, amount):
        return min(rest, (rest - amount) % word)

    for _ in range(plan.folds):
        value = (value >> plan.bits) * plan.weight + value % 2**plan.bits
    if plan.shift is None:
        high = (value >> plan.bits) % word
        rest = (value & modulus) + (trimmed(high, modulus) if plan.trims_high else high)
        return trimmed(rest % word, modulus)
    rest = (value - ((value >> plan.shift) % word * plan.inverse >> 32) * modulus) % word
    return trimmed(trimmed(rest, 2 * modulus) if plan.excess > 2 else rest, modulus)


def test_planned_remainders_agree_with_division():
    draw, plans = random.Random(1), 0
    for _ in range(1500):
        bits = draw.choice([draw.randint(2, 32), 30, 31, 61])
        modulus = draw.choice([2**bits - 1, draw.randint(2 ** (bits - 1), 2**bits)])
        most = draw.randint(2**32, 2 ** draw.randint(33, 64) - 1)
        if plan := planned(modulus, most):
            plans += 1
            tops = (most, *(draw.randint(most // 2, most) for _ in range(8)))
            near = (top // modulus * modulus + step for top in tops for step in (-1, 0, 1))
            for value in (0, most, *(v for v in near if 0 <= v <= most)):
                assert by_plan(plan, modulus, value) == value % modulus, (modulus, most, value)
    assert plans > 800
