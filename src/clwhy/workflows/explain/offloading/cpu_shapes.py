"""The launches of a kernel that are worth trying on a CPU."""

import dataclasses
import math

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.hardware.targets import identify
from clwhy.records.device import DeviceInfo
from clwhy.records.launch import Launch
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.shapes import Shape, any_group_will_do, legal_shapes

_LARGE, _SMALL = 1024, 64
_LANES = 16
_GROUPS_PER_THREAD = 4  # so that all threads end at about the same time


def cpu_launches(evidence: Evidence, cpu: DeviceInfo) -> list[Runnable]:
    """The likeliest come before the user's own. A kernel that depends on its group keeps it."""
    launch, runnable = evidence.launch, evidence.measured.runnable
    own = launch.local_size
    assert own
    groups = [own]
    is_free = not (runnable.binary or evidence.measured.resources.required_group)
    if is_free and any_group_will_do(evidence):
        shapes = [own, *legal_shapes(dataclasses.replace(evidence, target=identify(cpu)))]
        wanted = _wanted(launch, cpu, _is_strided(evidence))
        groups = [_nearest(shapes, *one) for one in wanted]
        groups.insert(2, own)
    return [
        dataclasses.replace(runnable, launch=replace(launch, local_size=group))
        for group in dict.fromkeys(groups)
    ]


def _is_strided(evidence: Evidence) -> bool:
    accesses = (access for access in evidence.counts.accesses if access.space == "global")
    return any(abs(access.stride_bytes or 0) > access.bytes_each * _LANES for access in accesses)


def _wanted(launch: Launch, cpu: DeviceInfo, is_strided: bool) -> list[tuple[int, int]]:
    """Sizes and widths. A runtime loops over a group with dimension 0 innermost."""
    share = max(launch.items // (cpu.compute_units or 1), 1)
    large = min(max(share // _GROUPS_PER_THREAD, 1), _LARGE)
    small = _SMALL if large == _LARGE else 1
    rows = [(items, min(items, launch.global_size[0])) for items in (large, min(share, _LARGE))]
    columns = [(large, 1), (large, math.isqrt(large))] if len(launch.global_size) > 1 else []
    return [*(columns + rows if is_strided else rows + columns), (small, small)]


def _nearest(shapes: list[Shape], items: int, width: int) -> Shape:
    def distance(group: Shape) -> tuple[float, int]:
        size, side = math.log(math.prod(group) / items), math.log(group[0] / width)
        leaves_lanes = width >= _LANES and group[0] % _LANES != 0
        return abs(size) + 2 * abs(side) + 2 * leaves_lanes, group[-1]

    return min(shapes, key=distance)
