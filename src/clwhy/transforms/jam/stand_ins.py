"""Passes a kernel's bounds test without a second copy of the code behind it.

A part that fails the test copies one that passes, and skips what cannot be repeated. No work-item
then takes its parts one after another, which would keep a short launch waiting. The price is that
the parts' addresses are no longer a constant apart.
"""

from collections import defaultdict

from clwhy.analysis.effects import synchronises, used_variables
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.jam.plan import Axes, Each, Guarded, Plan, all_steps, is_local_memory, lies_in
from clwhy.transforms.jam.runs import PartLoops

_LONG_LOOP = 64  # turns; a compiler unrolls a shorter one, and can then merge the parts' loads


def tests_by_axis(plan: Plan, runs: PartLoops, step: Guarded) -> dict[Axes, list[Node]] | None:
    """The terms of the test, each along one axis at most. None: no part can stand in."""
    code, body = step.apart.code, plan.setting.body
    if not plan.axes:  # the parts are turns of a loop
        return None
    if code[0].parent is not body or not _is_last(plan, code) or len(code[0].children) > 2:
        return None
    stores_locally = any(is_local_memory(web.variable) for web in plan.stores.targets(code))
    if stores_locally and not _waits(plan, code):  # a neighbour that passes might see the copy
        return None
    if not (_is_long(plan, code) and _begin_alike(plan, runs, code[0]) and can_spare(plan, step)):
        return None
    terms = defaultdict(list)
    for term in (
        term for test in step.tests for term in _terms(test, "||" if step.leaves else "&&")
    ):
        if len(plan.axes_of(term)) > 1 or any(part.op in ("/", "%") for part in term.walk()):
            return None
        terms[plan.axes_of(term)].append(term)
    return terms


def can_spare(plan: Plan, within: Guarded | None = None) -> bool:
    """Whether a copy of a part stays a copy, though it skips what cannot be repeated."""
    if any(a.atomic and not a.node.is_statement for a in plan.setting.survey.accesses):
        return False
    steps = all_steps(within.together if within else plan.steps)
    wholes = (step.apart if isinstance(step, Guarded) else step for step in steps)
    return all(
        plan.stores.is_repeatable(*whole.code) or _can_skip(plan, whole.code)
        for whole in wholes
        if isinstance(whole, Each)
    )


def _can_skip(plan: Plan, code: list[Node]) -> bool:
    """Nothing later needs what the code sets, or the barriers in it."""
    if _waits(plan, code) and (loops_around(code[0]) or not _is_last(plan, code)):
        return False
    return all(plan.is_last_use(web, code) for web in plan.stores.targets(code))


def _waits(plan: Plan, code: list[Node]) -> bool:
    return any(synchronises(plan.setting.survey, node) for node in code)


def _is_last(plan: Plan, code: list[Node]) -> bool:
    later = (node for node in plan.setting.body.walk() if node.start >= code[-1].end)
    return all(node.kind == "return" for node in later)


def _terms(test: Node, operator: str) -> list[Node]:
    test = test.bare
    if (test.kind, test.op) == ("binary", operator):
        return [term for child in test.children for term in _terms(child, operator)]
    return [test]


def _is_long(plan: Plan, code: list[Node]) -> bool:
    def is_long(node: Node) -> bool:
        loop = counted_loop(node)
        trips = loop.trips(plan.setting.polynomial) if loop else None
        return trips is None or trips >= _LONG_LOOP

    loops = (node for whole in code for node in whole.walk() if node.kind in LOOPS)
    return _waits(plan, code) or any(map(is_long, loops))


def _begin_alike(plan: Plan, runs: PartLoops, first: Node) -> bool:
    """Ahead of the test, the ids go only into indexes that are worked out anew behind it."""
    earlier = [one for one in plan.setting.body.children if one.start < first.start]
    return all(
        lies_in(node, runs.repeated.values())
        for whole in earlier
        for node in whole.walk()
        if node in plan.seeds
        or (node.kind == "name" and used_variables(node) & runs.repeated.keys())
    )
