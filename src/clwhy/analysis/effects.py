"""What a piece of a kernel changes and touches, through the functions that it calls too."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import SYNCHRONISING, does
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node, Variable


def with_callees(survey: Survey, node: Node) -> Iterator[Node]:
    pending, seen = [node], set()
    while pending:
        for part in pending.pop().walk():
            yield part
            callee = survey.unit.callee(part)
            if callee and callee.body and callee not in seen:
                seen.add(callee)
                pending.append(callee.body)


def accesses_in(survey: Survey, node: Node) -> list[Access]:
    inside = set(with_callees(survey, node))
    return [access for access in survey.accesses if access.node in inside]


def accesses_outside(survey: Survey, skipped: Iterable[Node]) -> list[Access]:
    """All that the kernel makes elsewhere. A helper's may be both outside and inside."""
    body = survey.unit.functions[survey.kernel].body
    pending, seen = [body] if body else [], set(skipped)
    reached = set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            reached.add(node)
            callee = survey.unit.callee(node)
            pending += [*node.children, callee.body] if callee and callee.body else node.children
    return [access for access in survey.accesses if access.node in reached]


def synchronises(survey: Survey, node: Node) -> bool:
    return any(does(part, *SYNCHRONISING) for part in with_callees(survey, node))


def has_unseen_effects(survey: Survey, node: Node) -> bool:
    """printf, assembly, images or copies: what no list of accesses shows."""
    return any(part in survey.unseen or does(part, "print") for part in with_callees(survey, node))


def changed_variables(node: Node) -> set[Variable]:
    """Those that it assigns, in whole or part, or whose address it takes. Declaring is neither."""
    roots = (
        root_lvalue(part.children[0])
        for part in node.walk()
        if part.changes_operand or part.takes_address
    )
    return {root.variable for root in roots if root.kind == "name" and root.variable}


def used_variables(node: Node) -> set[Variable]:
    return {part.variable for part in node.walk() if part.kind == "name" and part.variable}


def declared_variables(node: Node) -> set[Variable]:
    return {part.variable for part in node.walk() if part.kind == "variable" and part.variable}


def read_before_set(node: Node) -> set[Variable]:
    """The variables whose value on entry it may read. It must hold no goto."""
    return _exposed(node, set()) - declared_variables(node)


def _exposed(node: Node, settled: set[Variable]) -> set[Variable]:
    """Adds to `settled` what every path through the node assigns."""
    children = node.children
    if node.kind == "name":
        return {node.variable} - settled if node.variable else set()
    if (node.kind, node.op) == ("assign", "=") and (target := children[0].variable):
        found = _exposed(children[1], settled)
        settled.add(target)
        return found
    certain = len(children)
    if node.kind in ("if", "conditional", "switch", "while") or node.op in ("&&", "||"):
        certain = 1
    elif node.kind == "for":
        certain = 2
    elif node.kind == "do" or any(child.kind == "case" for child in children):
        certain = 0
    found = set().union(*[_exposed(child, settled) for child in children[:certain]])
    paths = [set(settled) for _ in children[certain:]]
    found = found.union(*map(_exposed, children[certain:], paths))
    if node.kind == "if" and len(paths) == 2:
        settled |= paths[0] & paths[1]
    return found


@dataclass(frozen=True)
class CountedLoop:
    """`for (counter = first; counter comparison bound; counter += sign * step)`.

    The body leaves the counter, and the variables in the bound and the step, alone. It may
    still jump out, and the bound may be read from memory.
    """

    node: Node
    counter: Variable
    first: Node
    comparison: str
    bound: Node
    step: Node | None  # None: one
    sign: int

    @property
    def body(self) -> Node:
        return self.node.children[3]


def counted_loop(node: Node) -> CountedLoop | None:
    return _counted(node) if node.kind == "for" else None


@lru_cache(maxsize=256)
def _counted(node: Node) -> CountedLoop | None:
    start, test, step, body = node.children
    if start.kind == "declare" and len(start.children) == 1 and start.children[0].children:
        counter, first = start.children[0].variable, start.children[0].children[0]
    elif (start.kind, start.op) == ("assign", "="):
        counter, first = start.children[0].variable, start.children[1]
    else:
        return None
    if counter is None or counter.type.kind != "int" or counter.type.width > 1:
        return None
    compares = test.kind == "binary" and test.op in ("<", "<=", ">", ">=", "!=")
    steps = step.changes_operand and step.op.strip("x") in ("++", "--", "+=", "-=")
    if not (compares and steps and test.children[0].bare.variable is counter):
        return None
    bound, amount = test.children[1], step.children[1] if step.kind == "assign" else None
    fixed = used_variables(bound) | (used_variables(amount) if amount else set())
    changed = changed_variables(body) | changed_variables(test)
    if step.children[0].variable is not counter or counter in fixed | changed or fixed & changed:
        return None
    return CountedLoop(node, counter, first, test.op, bound, amount, 1 if "+" in step.op else -1)
