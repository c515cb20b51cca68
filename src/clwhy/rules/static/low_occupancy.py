"""Local memory that keeps groups off a compute unit: far larger than its use, or just large."""

from collections.abc import Iterator

from clwhy.analysis.intervals import ANY, Interval
from clwhy.analysis.polynomial import Symbol, WorkItem
from clwhy.frontend.tree import Variable
from clwhy.hardware.occupancy import occupancy
from clwhy.records.launch import shape
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_LARGEST_GROUP = 1024
_MUCH_WASTE = 8 << 10
_LOW = 1 / 3


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    total = kernel.local_memory_bytes
    if not total or kernel.wave_size == 1:
        return
    held = occupancy(kernel.target, kernel.group, None, total) if kernel.group else None
    if held and held.limited_by not in (None, "local-memory"):
        return
    effect = "Local memory limits how many groups share a compute unit."
    if held and held.fraction and kernel.group:
        effect = (
            f"With {total:,} bytes of local memory for each group of {shape(kernel.group)}, a "
            f"compute unit holds at most {held.fraction:.0%} of the waves that it could."
        )
    oversized = list(_oversized(kernel, effect))
    yield from oversized
    fits = total <= (kernel.target.device.local_memory_bytes or total)
    if held and held.fraction and held.fraction <= _LOW and fits and not oversized:
        advice = "Use less local memory for each group, or larger groups for the same memory."
        yield Diagnostic("low-occupancy", kernel.function.name_start, effect, advice)


def _oversized(kernel: KernelContext, effect: str) -> Iterator[Diagnostic]:
    for array, declaration in kernel.declarations.items():
        size = array.type.size
        if array.type.space != "local" or size < _MUCH_WASTE or kernel.survey.unseen:
            continue
        used = _bytes_used(kernel, array)
        if 0 < used <= min(size / 2, size - _MUCH_WASTE):
            groups = (
                f"groups of {shape(kernel.group)}"
                if kernel.group
                else f"groups of up to {_largest_group(kernel):,}"
            )
            message = (
                f"{array.name} takes {size:,} bytes, and {groups} reach only the first "
                f"{used:,.0f}. {effect}"
            )
            advice = f"Size {array.name} for the group, or make it a local argument."
            yield Diagnostic("low-occupancy", declaration.start, message, advice, size, array.name)


def _bytes_used(kernel: KernelContext, array: Variable) -> float:
    largest = _largest_group(kernel)
    any_group: dict[Symbol, Interval] = {}
    for dimension in range(0 if kernel.group else 3):
        any_group[WorkItem("get_local_id", dimension)] = Interval(0, largest - 1)
        any_group[WorkItem("get_local_size", dimension)] = Interval(1, largest)
    ends = [0.0]
    for access in kernel.survey.accesses:
        if array in access.objects:
            offset = kernel.values.offset(access)
            reach = kernel.facts.interval(offset, any_group) if offset else ANY
            ends.append(reach.high + access.size)
    return max(ends)


def _largest_group(kernel: KernelContext) -> int:
    device = kernel.target.device
    return device.vendor_max_work_group_size or device.max_work_group_size or _LARGEST_GROUP
