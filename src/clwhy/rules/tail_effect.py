"""The last round of groups fills only a part of the device, and the rest waits for it."""

import math
from collections.abc import Iterator

from clwhy.records.units import plural
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.shapes import legal_shapes, nearest, reshaped
from clwhy.rules.measured.spreading import shared_sums, spread_loops
from clwhy.rules.registry import Rule

_MOSTLY_BUSY = 0.8


def suspect(evidence: Evidence) -> Suspect | None:
    groups, units = evidence.launch.groups, evidence.model.units
    if units is None or groups <= units:
        return None
    resident = evidence.occupancy.groups_per_unit if evidence.model.is_gpu else None
    # Groups that share a unit share its throughput; those that do not fit wait for a slot.
    rounds = [units, units * resident] if resident and groups > units * resident else [units]
    gains = {size: _gain(evidence, size) for size in rounds if _busy(groups, size) < _MOSTLY_BUSY}
    if not gains:
        return None
    size = max(gains, key=lambda one: gains[one] or 0)
    full, left = divmod(groups, size)
    holder = f"{units} compute units" if size == units else f"a device that holds {size:,} at once"
    message = (
        f"{groups:,} groups for {holder}: after {plural(full, 'full round')}, the last has only "
        f"{left:,}, and the rest of the device waits for {'it' if left == 1 else 'them'}."
    )
    advice = f"Use smaller groups, or a number of groups at or just under a multiple of {size:,}."
    return Suspect(
        RULE.id,
        None,
        message,
        advice,
        gains[size],
        experiments=lambda: _experiments(evidence),
    )


def _busy(groups: int, size: int) -> float:
    """The mean share of a round's places that are taken."""
    return groups / (math.ceil(groups / size) * size)


def _gain(evidence: Evidence, size: int) -> float | None:
    """If the same work were dealt out evenly."""
    groups = evidence.launch.groups
    if evidence.model.is_gpu:
        return evidence.gain_with(groups=math.ceil(groups / size) * size)
    return evidence.gain_if_all_busy(_busy(groups, size))


def _experiments(evidence: Evidence) -> Iterator[Attempt]:
    """Finer pieces leave a shorter tail."""
    launch, wave = evidence.launch, evidence.wave_size
    assert launch.local_size
    smaller = [group for group in legal_shapes(evidence) if math.prod(group) < launch.group_items]
    sizes = [max(launch.group_items // parts, wave) for parts in (4, 8)]
    width = launch.local_size[0]
    yield from reshaped(evidence, [g for n in sizes for g in nearest(smaller, n, min(width, n))])
    yield from spread_loops(evidence)
    yield from shared_sums(evidence)


RULE = Rule(
    id="tail-effect",
    title="The last round of groups fills only a part of the device",
    order=120,
    measured=suspect,
)
