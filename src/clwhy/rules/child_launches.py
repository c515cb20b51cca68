"""The finding that a kernel's time goes into launching its children."""

from clwhy.frontend.device_enqueue import enqueue_location
from clwhy.records.finding import Finding
from clwhy.records.units import seconds
from clwhy.rules.measured.observation import Observation
from clwhy.rules.registry import Rule

_WORTH_SAYING = 0.3  # of the time


def findings(seen: Observation) -> list[Finding]:
    """With no gain: launches overlap the children's work, by a part that is not measured."""
    subject, children, time_s = seen.subject, seen.measured.children, seen.time_s
    if not (time_s and children and children.enqueued and children.empty_child_s):
        return []
    launching_s = children.enqueued * children.empty_child_s
    if children.ignored or launching_s < _WORTH_SAYING * time_s:
        return []
    message = (
        f"It launches {children.enqueued:,} children in {seconds(time_s)}. Empty ones that "
        f"start at once were measured at {seconds(children.empty_child_s)} each, so the launches "
        f"alone take about {seconds(launching_s)}."
    )
    advice = (
        "Launch fewer and larger children, or put their tasks on a work list in global memory "
        "and launch one kernel for each level."
    )
    at = enqueue_location(subject.program, subject.kernel)
    return [seen.finding(RULE, at, message=message, advice=advice)]


RULE = Rule(
    id="child-launches",
    title="The launch overhead of `enqueue_kernel` is much of the time",
    order=240,
    observed=findings,
)
