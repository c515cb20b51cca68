"""Reads steps and cliffs off measured curves."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

Points = Sequence[tuple[float, float]]

_FLAT = 1.25  # the most that latency rises within one level
_APART = 1.6  # the least that it rises from one level to the next
_CLIFF = 0.85


@dataclass(frozen=True)
class Plateau:
    latency: float
    size: float  # the largest working set that it mostly serves
    next_size: float  # the next that was tried


def half_octaves(first: int, last: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12 ... times `first`."""
    doublings = [first << power for power in range((last // first).bit_length())]
    return sorted({n for base in doublings for n in (base, base * 3 // 2) if n <= last})


def cache_levels(points: Points) -> list[Plateau]:
    """The plateaus of latency against size. One ends at the geometric mean of it and the next."""
    sizes = [size for size, _ in points]
    # A larger set is never truly faster, so a spike is noise.
    latencies = [min(latency for _, latency in points[i:]) for i in range(len(points))]
    heights = _plateaus(latencies)
    found = []
    for height, above in pairwise(heights):
        served = sum(latency < math.sqrt(height * above) for latency in latencies)
        found.append(Plateau(height, sizes[served - 1], sizes[served]))
    return found


def _plateaus(rising: Sequence[float]) -> list[float]:
    runs: list[list[float]] = []
    for latency in rising:
        if runs and latency <= _FLAT * runs[-1][0]:
            runs[-1].append(latency)
        else:
            runs.append([latency])
    heights: list[float] = []
    for run in runs:
        height = statistics.median(run)
        # A short run is part of a slope, unless the curve ends there.
        if (len(run) >= 3 or run is runs[-1]) and (not heights or height >= _APART * heights[-1]):
            heights.append(height)
    # Memory is where the curve ends, however slowly it climbs there.
    return [*heights[:-1], statistics.median(runs[-1])]


def cliff(points: Points) -> tuple[float, float] | None:
    """The sizes between which the rate falls for good."""
    best = max(rate for _, rate in points)
    last = max(i for i, (_, rate) in enumerate(points) if rate >= _CLIFF * best)
    return (points[last][0], points[last + 1][0]) if last + 1 < len(points) else None
