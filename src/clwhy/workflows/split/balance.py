"""Finds the cuts at which all devices finish together, also where cost varies along the range."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

Cuts = tuple[int, ...]

_MOST_ROUNDS = 10
_LEVEL = 1.02


def balanced(count: int, speeds: Sequence[float], run: Callable[[Cuts], Sequence[float]]) -> Cuts:
    """`run` gives each device's seconds for its share.

    Each round shows what part of the work lies before each cut. The next cuts are read off the
    line through all such points, so the first are in proportion to the speeds.
    """
    wanted = np.cumsum(speeds)[:-1] / sum(speeds)
    work_before = {0: 0.0, count: 1.0}
    longest: dict[Cuts, float] = {}
    for _ in range(_MOST_ROUNDS):
        places = sorted(work_before)
        rising = np.maximum.accumulate([work_before[place] for place in places])
        cuts = _whole(np.interp(wanted, rising, places).tolist(), speeds, count)
        if cuts in longest:
            break
        seconds = run(cuts)
        longest[cuts] = max(seconds)
        if max(seconds) <= _LEVEL * min(seconds):
            break
        work = np.cumsum(np.multiply(seconds, speeds))
        work_before.update(zip(cuts[1:-1], (work[:-1] / work[-1]).tolist(), strict=True))
    return min(longest, key=lambda cuts: longest[cuts])


def _whole(places: Sequence[float], speeds: Sequence[float], count: int) -> Cuts:
    """A slab that is cut goes to the neighbour that it delays less. Each gets at least one."""
    cuts = [0]
    for place, (left, right) in zip(places, itertools.pairwise(speeds), strict=True):
        nearest = math.floor(place + left / (left + right))
        cuts.append(min(max(nearest, cuts[-1] + 1), count - len(speeds) + len(cuts)))
    return (*cuts, count)
