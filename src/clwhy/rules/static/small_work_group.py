"""Groups that fill under half of a wave: given, declared, or forced by the global size."""

import math
from collections.abc import Iterator

from clwhy.records.launch import shape
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_LARGEST_GROUP = 1024
_MANY_WAVES = 64


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    launch, wave, at = kernel.launch, kernel.wave_size, kernel.function.name_start
    limit = kernel.target.device.max_work_group_size or _LARGEST_GROUP
    # One work-item alone is a task: a larger group would have nothing to do.
    if (launch.items < 2 * wave if launch else not kernel.dimensions) or limit < wave:
        return
    if kernel.launches_kernels:
        return
    if group := (launch and launch.local_size) or kernel.required_group:
        if 2 * math.prod(group) < wave:
            fill = math.prod(group) / wave
            message = f"A group of {shape(group)} fills {fill:.0%} of a {wave}-lane wave."
            yield Diagnostic(
                "small-work-group", at, message, f"Use a multiple of {wave} work-items."
            )
    elif launch and launch.items > _MANY_WAVES * wave:
        sides = (
            max(n for n in range(1, limit + 1) if size % n == 0) for size in launch.global_size
        )
        if 2 * (largest := math.prod(sides)) < wave:
            message = (
                f"With no local size, the driver must pick a divisor of "
                f"{shape(launch.global_size)}. The largest that fits is a group of {largest}."
            )
            advice = f"Round the global size up to a multiple of {wave}, and guard the extra items."
            yield Diagnostic("small-work-group", at, message, advice)
