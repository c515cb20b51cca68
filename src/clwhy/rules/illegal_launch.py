"""A group or its local memory is past the target's limits, or at odds with the launch."""

from collections.abc import Iterator

from clwhy.frontend.device_enqueue import enqueue_location
from clwhy.hardware.launch_rules import broken_rules
from clwhy.records.device import KernelResources
from clwhy.records.finding import Finding
from clwhy.records.launch import Launch
from clwhy.records.nested import Children
from clwhy.records.units import size
from clwhy.rules.measured.observation import Observation
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    required = kernel.required_group
    launch = kernel.launch or Launch(required or (1,), required)
    needs = KernelResources(required_group=required, local_memory_bytes=kernel.local_memory_bytes)
    options = kernel.unit.expanded.flat.source.options
    for broken in broken_rules(kernel.target, launch, needs, options):
        if not broken.needs_trial:
            at = kernel.function.name_start
            yield Diagnostic(at, broken.rule, broken.remedy, 0, broken.id)


def findings(seen: Observation) -> Iterator[Finding]:
    for illegal in seen.measured.illegal:
        refusal = [f"The driver refused the launch: {illegal.error}."] if illegal.error else []
        message = " ".join(refusal + [broken.rule for broken in illegal.broken])
        advice = " ".join(broken.remedy for broken in illegal.broken) or None
        yield seen.finding(RULE, None, message=message, advice=advice)
    if (children := seen.measured.children) and children.ignored:
        advice = (
            "A full queue does that, as does a child's illegal range or too deep a recursion. "
            "Check the result, launch fewer and larger children, or keep a work list in global "
            "memory."
        )
        at = enqueue_location(seen.subject.program, seen.subject.kernel)
        yield seen.finding(RULE, at, message=enqueue_failures(children), advice=advice)


def enqueue_failures(children: Children) -> str:
    assert children.failed
    calls = children.failed + (children.enqueued or 0)
    queue = children.queue.size_bytes
    held = (
        f"clwhy asked for a queue of {size(queue)}." if queue else "The queue had its default size."
    )
    fate = (
        "The kernel drops the result, so their work was never done."
        if children.ignored
        else "The kernel takes the result: make sure that it does their work another way."
    )
    return (
        f"{children.failed:,} of {calls:,} calls of enqueue_kernel failed, one with "
        f"{children.failure}. {fate} {held}"
    )


RULE = Rule(
    id="illegal-launch",
    title="The launch breaks a limit of the device or the kernel",
    order=20,
    severity="error",
    static=diagnostics,
    observed=findings,
)
