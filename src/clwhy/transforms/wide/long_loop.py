"""Finds a long loop that all lanes run alike, so that the lanes can go inside it."""

import re
from collections.abc import Sequence

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import (
    accesses_in,
    changed_variables,
    declared_variables,
    is_pure,
    used_variables,
)
from clwhy.analysis.jumps import exits, has_jump
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.tree import CType, Node, Variable
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.numbers import of
from clwhy.transforms.wide.preamble import Preamble
from clwhy.transforms.wide.values import made_of
from clwhy.transforms.wide.walker import Walker

_MOST_UNROLLED = 9  # turns; each needs a window of its own


def long_loop(
    setting: Setting, preamble: Preamble, deferred: Sequence[Node], rest: Sequence[Node]
) -> CountedLoop | None:
    statements = [*deferred, *rest]
    own = set().union(*map(declared_variables, statements))
    if not own.issuperset(set().union(*map(changed_variables, statements))):
        return None
    for index, node in enumerate(rest):
        loop, survey = counted_loop(node), setting.survey
        reads = any(access.space == "global" for access in accesses_in(survey, node))
        if loop is None or not reads or setting.most_trips(loop) <= _MOST_UNROLLED:
            continue
        header = node.children[:3]
        is_own = node.children[0].kind == "declare" and loop.counter.type.size >= 4
        is_alike = own.isdisjoint(set().union(*map(used_variables, header)) - {loop.counter})
        is_alike &= not any(accesses_in(survey, part) for part in header)
        is_alike &= not any(n in preamble.reads for part in header for n in part.walk())
        ends = filter(None, (loop.first, loop.bound, loop.step))
        is_plain = all(is_pure(survey, end) for end in ends) and not exits(node)
        if is_own and is_alike and is_plain and not any(map(has_jump, rest[:index])):
            kept = carried(setting, deferred, rest[:index], rest[index:])
            can_part = all(_can_be_element(setting, step) for step in kept)
            return loop if can_part and _has_own_names(setting, loop, statements) else None
    return None


def _has_own_names(setting: Setting, loop: CountedLoop, statements: Sequence[Node]) -> bool:
    """The lanes' variables move ahead of the loop and into it, where no namesake may be."""
    body = loop.body.children if loop.body.kind == "block" else []
    declared = (node for node in (*statements, *body) if node.kind in ("declare", "variable"))
    moved = {loop.counter}.union(*map(declared_variables, declared))
    inner = set().union(*map(declared_variables, statements))
    met = moved | (set().union(*map(used_variables, statements)) - inner)
    return len({variable.name for variable in met}) == len(met)


def formulas(setting: Setting, deferred: Sequence[Node]) -> list[Node]:
    """The declarators that can be worked out again wherever they are needed."""
    found, others = list[Node](), set[Variable]()
    for step in deferred:
        is_fixed = (
            step.kind == "variable" and step.children and step.variable not in setting.changed
        )
        is_free = not (accesses_in(setting.survey, step) or used_variables(step) & others)
        if is_fixed and is_free and step.variable and not _has_array(step.variable.type):
            found.append(step)
        else:
            others |= declared_variables(step)
    return found


def _has_array(ctype: CType) -> bool:
    """A pointer may change one, though no address is taken."""
    return ctype.kind == "array" or any(_has_array(part.type) for part in ctype.fields)


def carried(
    setting: Setting, deferred: Sequence[Node], before: Sequence[Node], later: Sequence[Node]
) -> list[Node]:
    """The declarators of what each lane keeps from ahead of the loop."""
    used, again = set().union(*map(used_variables, later)), formulas(setting, deferred)
    declared = (step for node in before if node.kind == "declare" for step in node.children)
    steps = (step for step in (*deferred, *declared) if step.kind == "variable")
    return [step for step in steps if step.variable in used and step not in again]


def _can_be_element(setting: Setting, declarator: Node) -> bool:
    """Of an array with one for each lane. The tree does not show what `sizeof` names."""
    variable = declarator.variable
    if variable is None or _points_to_private(variable):  # what it points to may be gone by then
        return False
    text = setting.unit.text[setting.body.start : setting.body.end]
    is_list = any(value.type.kind in ("array", "struct") for value in declarator.children)
    return not (is_list or re.search(rf"sizeof[ (*]*{variable.name}\b", text))


def _points_to_private(variable: Variable) -> bool:
    return variable.type.kind == "pointer" and memory_type(variable).space in ("private", "generic")


def enter_loop(walker: Walker, loop: CountedLoop) -> None:
    """The variables then hold what they do in any turn, which the counter names."""
    walker.declare(loop.node.children[0].children[0])
    growth, before = walker.growth(loop.node), dict(walker.held)
    first, step = before[loop.counter], growth.get(loop.counter)
    walker.forget(loop.node)
    counter = walker.settle(loop.counter)
    counter.parts = (first.amount, step.amount) if step and not first.needs else ()
    if step and step.amount == of(1) and first.is_uniform:
        for variable in growth.keys() - {loop.counter}:
            amount = before[variable].amount + growth[variable].amount * (
                of(counter) - first.amount
            )
            value = made_of(amount, before[variable], first)
            walker.hold(variable, value._replace(varies=True, may_wrap=True))
