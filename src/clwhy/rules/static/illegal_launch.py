"""A group or its local memory is past the target's limits, or at odds with the launch."""

from collections.abc import Iterator

from clwhy.hardware.launch_rules import broken_rules
from clwhy.records.device import KernelResources
from clwhy.records.launch import Launch
from clwhy.rules.static.kernel import Diagnostic, KernelContext


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    required = kernel.required_group
    launch = kernel.launch or Launch(required or (1,), required)
    needs = KernelResources(required_group=required, local_memory_bytes=kernel.local_memory_bytes)
    options = kernel.unit.expanded.flat.source.options
    for broken in broken_rules(kernel.target, launch, needs, options):
        if not broken.needs_trial:
            at = kernel.function.name_start
            yield Diagnostic("illegal-launch", at, broken.rule, broken.remedy, 0, broken.id, True)
