"""A loop's induction variable, its bound and its trip count."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from clwhy.analysis.effects import body_of, changed_variables, escaped_variables, used_variables
from clwhy.analysis.values.polynomial import Polynomial, is_id
from clwhy.frontend.tree import LOOPS, Node, Variable

Reading = Callable[[Node], Polynomial]  # such as `Facts.polynomial`


@dataclass(frozen=True)
class Induction:
    """`for (counter = first; ...; counter operator= step)`.

    Nothing else changes the counter, or the variables in the step. The body may still jump out,
    and the step may be read from memory.
    """

    node: Node
    counter: Variable
    first: Node
    operator: str  # "+", "-", "*", "/", "<<", ">>", ...
    step: Node | None  # None: one

    @property
    def body(self) -> Node:
        return self.node.children[3]

    def step_size(self, read: Reading) -> Polynomial:
        return read(self.step) if self.step else Polynomial.of(1)


@dataclass(frozen=True)
class CountedLoop(Induction):
    """It adds or subtracts while `counter comparison bound`, whose variables hold still too."""

    comparison: str
    bound: Node

    @property
    def sign(self) -> int:
        return 1 if self.operator == "+" else -1

    @property
    def direction(self) -> int:
        """The way that the counter must go for the loop to end."""
        return {"<": 1, ">": -1}.get(self.comparison[0], self.sign)

    @property
    def nears_bound(self) -> bool:
        """A positive step takes it towards its end, and cannot miss that."""
        return self.comparison != "!=" and self.direction == self.sign

    def increment(self, read: Reading) -> Polynomial:
        """What each iteration adds to the counter."""
        return self.step_size(read) * Polynomial.of(self.sign)

    def distance(self, read: Reading, bound: Polynomial | None = None) -> Polynomial:
        """How many integers pass the test, from the first value on."""
        span = ((bound or read(self.bound)) - read(self.first)) * Polynomial.of(self.direction)
        return span + Polynomial.of(int(self.comparison in ("<=", ">=")))

    def trips(self, read: Reading) -> int | None:
        """Of the first work-item, unless it jumps out."""
        distance = self.distance(read)
        length = distance.at(dict.fromkeys(filter(is_id, distance.symbols), 0))
        step = (self.increment(read).constant or 0) * self.direction
        return None if length is None or step < 1 else trip_count(length, step)


def trip_count(distance: int, step: int) -> int:
    return max(-(-distance // step), 0)


def counted_loop(node: Node) -> CountedLoop | None:
    found = induction(node)
    return found if isinstance(found, CountedLoop) else None


def counted_loops(nodes: Iterable[Node]) -> Iterator[CountedLoop]:
    return filter(None, map(counted_loop, nodes))


def induction(node: Node) -> Induction | None:
    return _induction(node) if node.kind == "for" else None


def tested_counters(loop: Node) -> set[Variable]:
    """Of any `for`: the variables that its step changes and its test reads."""
    return changed_variables(loop.children[2]) & used_variables(loop.test)


def loops_around(node: Node) -> list[Node]:
    """Innermost first. The start of a `for` runs once, so it is outside."""
    path = [node, *node.ancestors()]
    return [
        outer
        for inner, outer in itertools.pairwise(path)
        if outer.kind in LOOPS and not (outer.kind == "for" and inner is outer.children[0])
    ]


@lru_cache(maxsize=256)
def _induction(node: Node) -> Induction | None:
    start, test, update, body = node.children
    if not update.changes_operand or update.op == "=":
        return None
    counter = update.children[0].variable
    if counter is None or counter.type.kind != "int" or counter.type.width > 1:
        return None
    first = first_value(start, counter)
    if first is None or counter.type.space != "private":
        return None
    changed = changed_variables(test) | changed_variables(body) | escaped_variables(body_of(node))
    if start.kind == "declare":
        changed |= changed_variables(start)
    step = update.children[1] if update.kind == "assign" else None
    if counter in changed or (step and used_variables(step) & (changed | {counter})):
        return None
    if _may_act(first) or (step and _may_act(step)):
        return None
    operator = update.op[:-1] if step else update.op[-1]
    is_alone = start.kind != "declare" or len(start.children) == 1
    bound = _bound(node, counter)
    if is_alone and operator in ("+", "-") and bound and not _may_act(bound):
        return CountedLoop(node, counter, first, operator, step, test.op, bound)
    return Induction(node, counter, first, operator, step)


def _may_act(value: Node) -> bool:
    """A header is often dropped or copied, so it must do no more than count."""
    passed = (a.type.element for n in value.walk() if n.kind == "call" for a in n.children)
    changes = any(part.changes_operand for part in value.walk())
    return changes or any(held and not held.const and held.space != "constant" for held in passed)


def first_value(start: Node, counter: Variable) -> Node | None:
    if (start.kind, start.op) == ("assign", "="):
        return start.children[1] if start.children[0].variable is counter else None
    declared = start.children if start.kind == "declare" else []
    return next((d.children[-1] for d in declared if d.variable is counter and d.children), None)


def _bound(loop: Node, counter: Variable) -> Node | None:
    test, body = loop.test, loop.children[3]
    if test.kind != "binary" or test.op not in ("<", "<=", ">", ">=", "!="):
        return None
    left, bound = test.children
    changed = changed_variables(test) | changed_variables(body) | {counter}
    return bound if left.bare.variable is counter and not used_variables(bound) & changed else None
