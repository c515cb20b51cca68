"""Chooses the groups to trace, and how much of their busiest code to keep."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.measure.counting.layout import SAMPLE_SLOTS
from clwhy.records.launch import Launch

_ITEMS = 1 << 15
_FEWEST_GROUPS, _MOST_GROUPS = 128, 2048
_FEWEST_BUSY_GROUPS = 32
_EVENTS_TO_RUN = 50_000_000
_EVENTS = 400_000
_FEWEST_EVENTS = 2048  # for one region


def choose_groups(launch: Launch, events: float = 0) -> NDArray[np.int64]:
    """One at random from each equal slice of the launch.

    The slices spread the sample over the whole launch. Chance inside a slice keeps it from
    falling in step with a pattern, as every n-th group would. If the launch has very many
    `events`, fewer groups are taken: they must all be run, and most events are thinned out.
    """
    total = launch.groups
    wanted = min(max(_ITEMS // launch.group_items, _FEWEST_GROUPS), _MOST_GROUPS)
    if events * wanted / total > _EVENTS_TO_RUN:
        wanted = max(int(_EVENTS_TO_RUN * total / events), _FEWEST_BUSY_GROUPS)
    if total <= 2 * wanted:
        return np.arange(total)
    edges = np.arange(wanted + 1) * total // wanted
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def sample_table(chosen: NDArray[np.int64], witnesses: NDArray[np.int64]) -> NDArray[np.uint32]:
    """Each slot holds its group's number plus one. Of two groups that clash, one is dropped."""
    table = np.zeros(SAMPLE_SLOTS, np.uint32)
    for groups in (chosen, witnesses):
        table[groups % SAMPLE_SLOTS] = groups + 1
    return table


def thinning(events: NDArray[Any]) -> NDArray[np.uint32]:
    """For each region, given the events that it would record: keep one request in 2^n."""
    share = max(_EVENTS / max(int(np.count_nonzero(events)), 1), _FEWEST_EVENTS)
    halvings = np.ceil(np.log2(np.maximum(events / share, 1))).clip(max=31)
    return np.array(halvings, np.uint32)
