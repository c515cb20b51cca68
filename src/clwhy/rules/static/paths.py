"""Which work-items reach a place in a kernel, and about how often."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import counted_loop
from clwhy.analysis.jumps import stays_within
from clwhy.analysis.polynomial import Polynomial, Symbol, is_id
from clwhy.frontend.tree import JUMPS, LOOPS, VOID, Node
from clwhy.rules.static.values import COMPARISONS, Values, evaluate, is_doubling, is_rounds

LONG_LOOP = 100  # the rounds assumed where the source does not give them
_DOUBLINGS = 8
_COLD = 32  # times rarer than the kernel's innermost work
_MOST_JUMPS = 16  # that are followed in one block


@dataclass(frozen=True)
class Guard:
    """The place is reached only if the test comes out so."""

    test: Node | None  # None: a condition that is not followed, such as a switch
    holds: bool = True
    of_loop: bool = False


class Paths:
    def __init__(self, values: Values, nodes: list[Node]):
        self._values = values
        self._loops = [node for node in nodes if node.kind in LOOPS]
        self._jumps = [node for node in nodes if node.kind in JUMPS]
        self._runs: dict[Node, float] = {}
        self._tests: dict[Node, Polynomial] = {}

    def runs(self, node: Node) -> float:
        """For one work-item, if it takes every branch. A guess, good only for ranking."""
        parent = node.parent
        if node not in self._runs:
            self._runs[node] = 1  # ends a recursion
            if parent is None:
                self._runs[node] = sum(map(self.runs, self._values.callers(node))) or 1
            else:
                is_start = parent.kind == "for" and node is parent.children[0]
                repeated = parent.kind in LOOPS and not is_start
                self._runs[node] = self.runs(parent) * (self.rounds(parent) if repeated else 1)
        return self._runs[node]

    def is_hot(self, node: Node) -> bool:
        return self.runs(node) * _COLD > self.most_runs

    def rounds(self, loop: Node) -> float:
        if (exact := self.exact_rounds(loop)) is not None:
            return max(exact, 1)
        test = loop.test
        retries = loop.kind != "for" and any(does(part, "compare-exchange") for part in loop.walk())
        if test.value == 0 or retries:
            return 1
        return _DOUBLINGS if loop.kind == "for" and is_doubling(loop.children[2]) else LONG_LOOP

    def exact_rounds(self, node: Node) -> int | None:
        """Of the first work-item, unless it jumps out."""
        loop = counted_loop(node)
        if loop is None:
            return None
        span = self._values.of(loop.bound) - self._values.of(loop.first)
        length = evaluate(span, dict.fromkeys(filter(is_id, span.symbols), 0))
        step = self._values.of(loop.step).constant if loop.step else 1
        if length is None or not step or step < 0:
            return None
        length = length * loop.sign + (loop.comparison in ("<=", ">="))
        return max(-(-length // step), 0)

    def guards(self, node: Node) -> list[Guard]:
        chain = self._values.enclosing(node)
        found = [Guard(None)] if self._values.callers(chain[-1]) else []
        for inner in chain:
            found += self._entering(inner)
        return [part for guard in found for part in _conjuncts(guard)]

    def value(self, test: Node) -> Polynomial:
        if test not in self._tests:
            self._tests[test] = self._values.of(test)
        return self._tests[test]

    def outcome(self, test: Node | None, given: Mapping[Symbol, int]) -> bool | None:
        """Loops are in their first round, unless `given` says otherwise."""
        if test is None:
            return None
        test = test.bare
        if (test.kind, test.op) == ("unary", "!"):
            inner = self.outcome(test.children[0], given)
            return None if inner is None else not inner
        if test.kind == "binary" and test.op in ("&&", "||"):
            sides, decisive = [self.outcome(c, given) for c in test.children], test.op == "||"
            return decisive if decisive in sides else None if None in sides else not decisive
        if test.op in COMPARISONS and all(side.type.scalar == "int" for side in test.children):
            left, right = (self._number(side, given) for side in test.children)
            if left is None or right is None:
                return None
            return bool(COMPARISONS[test.op](left, right))
        number = self._number(test, given)
        return None if number is None else number != 0

    def _number(self, node: Node, given: Mapping[Symbol, int]) -> int | None:
        value = self.value(node)
        return evaluate(value, {**dict.fromkeys(filter(is_rounds, value.symbols), 0), **given})

    @cached_property
    def most_runs(self) -> float:
        return max((self.runs(loop) * self.rounds(loop) for loop in self._loops), default=1)

    def _entering(self, node: Node) -> Iterator[Guard]:
        outer = node.parent
        if outer is None or node is outer.children[0]:
            return
        if outer.kind in ("if", "conditional"):
            yield Guard(outer.children[0], node is outer.children[1])
        elif outer.kind == "binary" and outer.op in ("&&", "||"):
            yield Guard(outer.children[0], outer.op == "&&")
        elif outer.kind == "switch":
            yield Guard(None)
        elif outer.kind in ("for", "while"):
            test = outer.children[1 if outer.kind == "for" else 0]
            if node is not test and test.type is not VOID:
                yield Guard(test, of_loop=True)
        elif outer.kind == "block":
            before = [j for j in self._jumps if outer.start <= j.start and j.end <= node.start]
            yield from filter(None, (_skipping(jump, outer) for jump in before[:_MOST_JUMPS]))
            yield from [Guard(None)] if len(before) > _MOST_JUMPS else []


def _skipping(jump: Node, block: Node) -> Guard | None:
    """What keeps an earlier jump from leaving the block."""
    if stays_within(jump, block):
        return None
    around = [outer for outer in jump.ancestors() if outer.start > block.start]
    match [outer for outer in around if outer.kind != "block"]:
        case [branch] if branch.kind == "if":
            return Guard(branch.children[0], jump.start >= branch.children[1].end)
    return Guard(None)


def _conjuncts(guard: Guard) -> list[Guard]:
    test = guard.test and guard.test.bare
    if test and (test.kind, test.op) == ("unary", "!"):
        return _conjuncts(Guard(test.children[0], not guard.holds, guard.of_loop))
    if test and (test.kind, test.op) == ("binary", "&&" if guard.holds else "||"):
        sides = (Guard(side, guard.holds, guard.of_loop) for side in test.children)
        return [part for side in sides for part in _conjuncts(side)]
    return [Guard(test, guard.holds, guard.of_loop)]
