"""Chooses groups for a launch, and makes experiments of other groups and of remapped kernels."""

import itertools
import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from clwhy.frontend.editor import CannotRewriteError
from clwhy.hardware.launch_rules import broken_rules
from clwhy.measure.geometry import USUAL_GROUP
from clwhy.records.launch import Launch, shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, RefusedChange
from clwhy.transforms.base import Refused, Transform, refusal
from clwhy.transforms.ndrange.set_group import SetGroup, require_free_group

Shape = tuple[int, ...]

_LARGEST_GROUP = 1024


def usual_group(evidence: Evidence) -> int:
    return min(USUAL_GROUP, largest_group(evidence))


def largest_group(evidence: Evidence) -> int:
    return min(evidence.target.device.max_work_group_size or _LARGEST_GROUP, _LARGEST_GROUP)


def legal_shapes(evidence: Evidence) -> list[Shape]:
    """All that divide the launch and fit the device, other than the present one."""
    launch = evidence.launch
    return [s for s in _shapes(evidence, launch.global_size, ()) if s != launch.local_size]


def _shapes(evidence: Evidence, sizes: Shape, elastic: Iterable[int]) -> list[Shape]:
    most = largest_group(evidence)
    limits = evidence.target.device.max_work_item_sizes or (most,) * 3
    sides = [
        [
            n
            for n in range(1, min(limit, most) + 1)
            if size % n == 0
            or (d in elastic and n < 2 * size and (n == most or n.bit_count() == 1))
        ]
        for d, (size, limit) in enumerate(zip(sizes, limits, strict=False))
    ]
    return [group for group in itertools.product(*sides) if math.prod(group) <= most]


def fitted(
    evidence: Evidence,
    launch: Launch,
    elastic: Iterable[int] = (),
    items: int | None = None,
    width: int | None = None,
) -> Launch:
    """With groups near that size and width, in whole waves. Elastic sizes are rounded up."""
    wave, sizes = evidence.wave_size, launch.global_size
    wanted = items or usual_group(evidence)

    def rounded(group: Shape) -> Shape:
        return tuple(-(-size // side) * side for size, side in zip(sizes, group, strict=True))

    def distance(group: Shape) -> float:
        size = math.prod(group)
        empty_lanes = math.log(-(-size // wave) * wave / size)
        spare_items = math.log(math.prod(rounded(group)) / launch.items)
        splits_waves = group[0] % wave != 0 and group[0] != sizes[0]
        narrowness = abs(math.log(group[0] / (width or wanted))) + splits_waves
        depth = math.log(group[-1]) / 100  # among equals, the lower dimensions fill first
        waste = empty_lanes + spare_items
        return abs(math.log(size / wanted)) + 4 * waste + narrowness / 3 + depth

    group = min(_shapes(evidence, sizes, tuple(elastic)), key=distance)
    return replace(launch, global_size=rounded(group), local_size=group)


def nearest(shapes: Iterable[Shape], items: int, width: int) -> list[Shape]:
    """The one shape, if any, closest to so many work-items with so many along dimension 0."""

    def distance(group: Shape) -> tuple[float, float, int]:
        return abs(math.log(math.prod(group) / items)), abs(math.log(group[0] / width)), group[-1]

    return sorted(shapes, key=distance)[:1]


def reshaped(
    evidence: Evidence, shapes: Iterable[Shape], decisive: bool = False
) -> Iterator[Attempt]:
    for group in dict.fromkeys(shapes):
        change = f"Use groups of {shape(group)}."
        if evidence.subject.keeps_group:
            yield RefusedChange(
                change, Refused("the binary's local memory may be sized for its group", None)
            )
        elif _is_legal(evidence, replace(evidence.launch, local_size=group)):
            yield evidence.attempt(change, SetGroup(group), decisive=decisive)


def remapping(
    evidence: Evidence,
    change: str,
    transform: Transform,
    items: int | None = None,
    width: int | None = None,
) -> Iterator[Attempt]:
    """With a fitting group, unless the transform sets one. Nothing if the launch is illegal."""
    attempt = evidence.attempt(f"{change}.", transform)
    if isinstance(attempt, RefusedChange):
        yield attempt
        return
    chain = attempt.chain
    if chain.launch_map.local_size is None:
        group = fitted(evidence, chain.kernel.call.launch, chain.kernel.elastic, items, width)
        try:
            chain = chain.then(SetGroup(group.local_size or ()))
        except CannotRewriteError as error:
            yield RefusedChange(f"{change}.", refusal(error, chain.kernel))
            return
    launch = replace(chain.kernel.call.launch, local_size=chain.kernel.group)
    if _is_legal(evidence, launch):
        sizes = f"{shape(launch.global_size)} in groups of {shape(chain.kernel.group)}"
        yield Experiment(f"{change}: {sizes}.", chain)


def any_group_will_do(evidence: Evidence) -> bool:
    try:
        require_free_group(evidence.chain.kernel)
    except CannotRewriteError:
        return False
    return True


def _is_legal(evidence: Evidence, launch: Launch) -> bool:
    """A group that does not divide the launch is never proposed, whatever the options allow."""
    rules = broken_rules(evidence.target, launch, evidence.measured.resources, options=())
    return all(rule.needs_trial for rule in rules)
