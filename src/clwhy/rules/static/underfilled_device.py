"""A case's launch has few work-items, each with a long loop."""

from collections.abc import Iterator

from clwhy.hardware.ladder import saturating_threads
from clwhy.records.units import plural
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.static.paths import LONG_LOOP

_FEW_FOR_ANY_GPU = 2048


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    launch, target = kernel.launch, kernel.target
    if launch is None or kernel.paths.most_runs < LONG_LOOP or kernel.launches_kernels:
        return
    units = target.compute_units
    enough = saturating_threads(target) if units else _FEW_FOR_ANY_GPU
    if units and launch.local_size and launch.groups < units:
        reason = f"{plural(launch.groups, 'group')} cannot occupy {units} compute units"
    elif target.device.kind == "gpu" and enough and launch.items < enough / (2 if units else 1):
        reason = f"{plural(launch.items, 'work-item')} cannot keep {target.name} busy"
    else:
        return
    yield Diagnostic(
        "underfilled-device",
        kernel.function.name_start,
        f"{reason}, and each work-item runs a loop.",
        "Give each work-item less to do and launch more of them.",
    )
