"""The tests and loops that lie on the way to a place in a kernel."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from clwhy.analysis.effects import changed_variables, declared_variables, used_variables
from clwhy.analysis.invariance import has_effects, reads_memory
from clwhy.analysis.jumps import has_label
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, Node, Variable


class Condition(NamedTuple):
    test: Node
    outcome: bool
    loop: Node | None = None  # whose test it is


class Induction(NamedTuple):
    """A `for` loop's variable, which only its step changes, by an amount that holds still."""

    counter: Variable
    first: Node
    operator: str  # "+", "-", "*", "/", "<<", ">>", ...
    amount: Node | None  # None: one


def enclosing(survey: Survey, node: Node) -> list[Node]:
    """The node and all around it, outwards, through each helper that has one caller."""
    unit, chain = survey.unit, [node, *node.ancestors()]
    while chain[-1] is not unit.functions[survey.kernel].body:
        callees = ((call, unit.callee(call)) for call in unit.nodes(survey.kernel))
        calls = [call for call, callee in callees if callee and callee.body is chain[-1]]
        if len(calls) != 1 or calls[0] in chain:
            break
        chain += [calls[0], *calls[0].ancestors()]
    return chain


def conditions(chain: list[Node]) -> Iterator[Condition]:
    """Of a chain from `enclosing`, outermost first. Each held when it was last tested."""
    for outer, inner in itertools.pairwise(reversed(chain)):
        if inner.parent is not outer or has_label(outer):
            continue
        test, position = outer.children[0], outer.children.index(inner)
        if outer.kind == "block":
            for earlier in outer.children[:position]:
                arms = earlier.children[1:] if earlier.kind == "if" else []
                for arm, outcome in zip(arms, (False, True), strict=False):
                    if _always_leaves(arm):
                        yield Condition(earlier.children[0], outcome)
        elif (outer.kind, position) in (("for", 3), ("while", 1)):
            yield Condition(outer.children[outer.kind == "for"], True, outer)
        elif position and outer.kind in ("if", "conditional"):
            yield Condition(test, position == 1)
        elif position and outer.kind == "binary" and outer.op in ("&&", "||"):
            yield Condition(test, outer.op == "&&")


def induction(survey: Survey, loop: Node, escaped: set[Variable]) -> Induction | None:
    if loop.kind != "for" or not loop.children[2].changes_operand:
        return None
    start, test, step, body = loop.children
    counter, amount = step.children[0].variable, step.children[1:]
    if counter is None or counter.type.kind != "int" or counter.type.width > 1 or step.op == "=":
        return None
    settings = [
        part.children[-1]
        for part in (start.children if start.kind == "declare" else [start])
        if part.children and (part.kind == "variable" or part.op == "=")
        if (part if part.kind == "variable" else part.children[0]).variable is counter
    ]
    changed = changed_variables(test) | changed_variables(body) | escaped
    if start.kind == "declare":
        changed |= changed_variables(start)
    if len(settings) != 1 or counter in changed or counter.type.space != "private":
        return None
    for part in amount:
        is_steady = not used_variables(part) & (changed | declared_variables(body) | {counter})
        if not is_steady or reads_memory(part) or has_effects(survey.unit, part):
            return None
    operator = step.op[:-1] if amount else step.op[-1]
    return Induction(counter, settings[0], operator, amount[0] if amount else None)


def _always_leaves(statement: Node) -> bool:
    if statement.kind == "block":
        return bool(statement.children) and _always_leaves(statement.children[-1])
    return statement.kind in JUMPS
