"""Decides what the parts share, and what each does for itself.

The parts are numbered along one or more axes. Seeds are the expressions that tell them apart, and
whatever a seed can influence varies along its axis. A statement runs once for each part along the
axes on which it varies. A loop or a branch whose test does not vary stays single.

Each part keeps the order of its own statements. So the result is kept if the parts are independent,
and only the caller knows that they are.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from clwhy.analysis.builtins import SYNCHRONISING, does
from clwhy.analysis.effects import (
    declared_variables,
    has_effects,
    read_before_set,
    reads_memory,
    synchronises,
    used_variables,
    with_callees,
)
from clwhy.analysis.jumps import continues, stays_within
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.recipes import loop_body
from clwhy.analysis.taint import LANE, Taint
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.webs import Web, Webs
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable
from clwhy.transforms.jam.equal_trips import has_equal_trips
from clwhy.transforms.jam.stores import Stores
from clwhy.transforms.setting import Setting

Axes = frozenset[int]
SHARED: Axes = frozenset()


@dataclass(eq=False)
class Each:
    """Code that each part along the axes runs whole. A jump out of it leads to its end."""

    code: list[Node]  # statements, declarators, or the expressions in a loop's header
    axes: Axes
    copied: list[Web] = field(default_factory=list)  # each part changes a copy of its own
    is_ordered: bool = False  # a part may need what the parts before it did here


@dataclass(eq=False)
class Single:
    """A block, a branch or a loop that all parts pass through together."""

    node: Node
    arms: list[list[Step]]
    start: list[Step] | None = None  # of a `for`, if that varies
    moves_step: bool = False  # it varies, and ends the body
    is_taken: bool = False  # a branch whose test is proved to hold


@dataclass(eq=False)
class Guarded:
    """Behind a bounds test: in lockstep if all parts pass it, and else one after another."""

    tests: list[Node]
    together: list[Step]
    apart: Each
    leaves: bool  # the tests are those of early returns
    scratch: list[Web] = field(default_factory=list)  # local memory that the parts use in turn


Step = Each | Single | Guarded


class Plan:
    def __init__(
        self,
        setting: Setting,
        seeds: Mapping[Node, int],
        axes: Axes,
        shares_local_memory: bool = False,
    ):
        """Along `axes`, each part makes its own stores to global memory, alike or not.

        Parts that share local memory are work-items of one group, and meet at its barriers.
        """
        if at := next((node for node in setting.body.walk() if node.kind == "label"), None):
            raise CannotRewriteError("the kernel jumps with goto", at)
        self.setting, self.seeds, self.axes = setting, seeds, axes
        self.webs = Webs(setting.kernel)
        self.stores = Stores(setting, self.webs, shares_local_memory)
        self.shares_local_memory = shares_local_memory
        self.varies: defaultdict[Web, Axes] = defaultdict(frozenset)
        self._wild: set[Node] = set()  # jumps that some parts take without the others
        self._read: dict[Node, tuple[Axes, set[Web]]] = {}
        self._is_settled = False
        self.steps: list[Step] = []
        while not self._is_settled:
            self._is_settled = True
            self.steps = self.sequence(setting.body.children, "return")

    def axes_of(self, *code: Node) -> Axes:
        found = SHARED
        for node in code:
            if node not in self._read:
                parts = list(node.walk())
                own = frozenset(self.seeds[part] for part in parts if part in self.seeds)
                webs = {self.webs.at[part] for part in parts if part in self.webs.at}
                self._read[node] = (
                    own | self.axes if self.stores.traffic(node).stored else own,
                    webs,
                )
            own, webs = self._read[node]
            found = found.union(own, *(self.varies[web] for web in webs))
        return found

    @cached_property
    def sharing(self) -> set[int]:
        """The axes along which one load in a loop serves all parts."""
        accesses = (
            a for a in self.setting.survey.accesses if a.space != "private" and not a.stores
        )
        loads = [a.node for a in accesses if lies_in(a.node, [self.setting.body])]
        loads += (node for node in self.setting.body.walk() if does(node, "read-only"))
        singles = {step.node for step in all_steps(self.steps) if isinstance(step, Single)}
        looped = (node for node in loads if singles.intersection(loops_around(node)[:1]))
        return {axis for node in looped for axis in self.axes - self.axes_of(node)}

    def repeated_loops(self, factors: Mapping[int, int]) -> int:
        """The copies that a compiler would make of the loops that stay apart."""
        return sum(
            math.prod(factors[axis] for axis in step.axes)
            for step in all_steps(self.steps)
            if isinstance(step, Each) and step.axes
            for whole in step.code
            for node in with_callees(self.setting.survey, whole)
            if node.kind in LOOPS and node.test.value != 0
        )

    def array_bytes(self, space: str, factors: Sequence[int]) -> int:
        """What the kernel's own arrays would come to: all local ones, or the private that grow."""
        total = 0
        for variable, (web, *_) in ((v, webs) for v, webs in self.webs.of.items() if webs):
            parts = math.prod(factors[axis] for axis in self.varies[web])
            if variable.is_parameter and is_local_memory(variable) and space == "local":
                total += parts * self.setting.argument_bytes[variable.name]
            elif variable.type.kind == "array" and variable.type.space == space:
                total += parts * variable.type.size * (parts > 1 or space == "local")
        return total

    def webs_in(self, code: Iterable[Node]) -> list[Web]:
        nodes = (node for whole in code for node in whole.walk())
        return list(dict.fromkeys(self.webs.at[node] for node in nodes if node in self.webs.at))

    def is_own(self, web: Web, code: Sequence[Node]) -> bool:
        """Whether each run of the code starts it anew, and nothing else sees it."""
        if web.is_given or not all(lies_in(node, code) for node in self.stores.mentions(web)):
            return False
        whole = Node("block", 0, 0, children=list(code))
        if web.is_plain:
            return not loops_around(code[0]) or web.variable not in read_before_set(whole)
        return web.variable.type.space == "private" and web.variable in declared_variables(whole)

    def is_last_use(self, web: Web, code: Sequence[Node]) -> bool:
        """Whether nothing sees what the code leaves in it."""
        is_over = all(node.start < code[-1].end for node in self.stores.mentions(web))
        return (is_over and not loops_around(code[0])) or self.is_own(web, code)

    def require_uniform_barriers(self, code: Sequence[Node]) -> None:
        """Code that skips a barrier works on some devices by luck, which a rewrite would end."""
        survey = self.setting.survey
        for node in (part for whole in code for part in with_callees(survey, whole)):
            waits = does(node, *SYNCHRONISING) and not does(node, "fence", "query")
            if waits and self.shares_local_memory:
                raise CannotRewriteError("the parts would not reach this barrier together", node)
            if waits and LANE in self._taint.control(node) | self._taint.left_before(node):
                raise CannotRewriteError("some of a group may not reach this barrier", node)

    @cached_property
    def _taint(self) -> Taint:
        return Taint(self.setting.survey)

    def sequence(self, code: Sequence[Node], end: str | None = None) -> list[Step]:
        """`end` is the kind of jump that leads to where the code ends."""
        steps: list[Step] = []
        for at, node in enumerate(code):
            if node.kind == "empty":
                continue
            rest = code[at:]
            is_last = all(one.kind == end for one in rest[1:])
            if end and not is_last and any(jump.kind == end for jump in self._wild_in(node)):
                if self._never_leaves(node):
                    continue
                return [*steps, self._tail(rest, end)]
            steps += self.statement(node, end if is_last else None)
        return steps

    def statement(self, node: Node, end: str | None) -> list[Step]:
        if node.kind == "declare" and self._declares_varying(node):
            return [self._each([declarator]) for declarator in node.children]
        if node.kind in ("block", "if", *LOOPS) and not self._is_one_macro(node):
            if not self.axes_of(node) and not self._wild_in(node):
                return [Each([node], SHARED)]
            if node.kind == "block":
                return [Single(node, [self.sequence(node.children, end)])]
            if found := self._branch(node, end) if node.kind == "if" else self._loop(node):
                return [found]
        return [self._each([node])]

    def _declares_varying(self, node: Node) -> bool:
        webs = (web for one in node.children if one.variable for web in self.webs.of[one.variable])
        return bool(self.axes_of(node)) or any(self.varies[web] for web in webs)

    def _is_one_macro(self, node: Node) -> bool:
        """It is kept as it was written, unless it holds a barrier."""
        expanded = self.setting.unit.expanded
        last = expanded.token_before(node.children[-1].end) if node.children else None
        is_one = last is not None and expanded.token_at(node.start).used == last.used
        return is_one and not synchronises(self.setting.survey, node)

    def _branch(self, node: Node, end: str | None) -> Step | None:
        test, *arms = node.children
        if not self.axes_of(test):
            return Single(node, [self.sequence(statements_of(arm), end) for arm in arms])
        waits = synchronises(self.setting.survey, arms[0])
        if waits and self._always(test, True):
            return Single(node, [self.sequence(statements_of(arms[0]), end)], is_taken=True)
        picks_one = any(part.op == "==" and self.axes_of(part) for part in test.walk())
        if picks_one or not (self._is_bounds_test(test) and self._is_worth_a_copy([arms[0]])):
            return None
        return self._guarded([test], self.sequence(statements_of(arms[0]), end), [node], end)

    def _tail(self, code: Sequence[Node], end: str) -> Step:
        """The first statement may jump to the end in some parts."""
        count = 0
        while count < len(code) and self._is_early_exit(code[count]) and end == "return":
            count += 1
        if not (count and self._is_worth_a_copy(code[count:])):
            return self._each(code)
        tests = [node.test for node in code[:count]]
        return self._guarded(tests, self.sequence(code[count:], end), code, end, leaves=True)

    def _is_early_exit(self, node: Node) -> bool:
        is_exit = node.kind == "if" and len(node.children) == 2
        is_exit = is_exit and [one.kind for one in statements_of(node.children[1])] == ["return"]
        return is_exit and self._is_bounds_test(node.test)

    def _never_leaves(self, node: Node) -> bool:
        """Ahead of a barrier, a return is right only in launches in which no one takes it."""
        waits = synchronises(self.setting.survey, self.setting.body)
        return waits and self._is_early_exit(node) and self._always(node.test, False)

    def _always(self, test: Node, outcome: bool) -> bool:
        if has_effects(self.setting.unit, test) or LANE not in self._taint.of(test):
            return False
        return self.setting.prover.has_outcome(test, outcome)

    def _is_bounds_test(self, test: Node) -> bool:
        """One of data would seldom hold in all parts."""
        return not (has_effects(self.setting.unit, test) or reads_memory(test)) and not any(
            reads_memory(value)
            for variable in used_variables(test)
            for value in self.setting.definitions.given.get(variable, [])
            if self.axes_of(value)
        )

    def _is_worth_a_copy(self, code: Sequence[Node]) -> bool:
        """It has a loop to share, or loads to issue together."""
        if any(part.kind in LOOPS for node in code for part in node.walk()):
            return True
        if any(synchronises(self.setting.survey, node) for node in code):
            return True
        return any(self.stores.traffic(node).loaded and not loops_around(node) for node in code)

    def _loop(self, node: Node) -> Step | None:
        body = loop_body(node)
        leaves = any(not stays_within(jump, node) for jump in self._wild_in(node))
        if leaves or any(jump.kind == "break" for jump in self._wild_in(body)):
            return None
        if self.axes_of(node.test) and not has_equal_trips(
            self.setting, node, self.axes_of, self.seeds
        ):
            return None
        if node.kind != "for":
            return Single(node, [self.sequence(statements_of(body), "continue")])
        first, _, step, _ = node.children
        moves_step = bool(self.axes_of(step))
        hidden = {variable.name for variable in declared_variables(body)}
        if moves_step and (continues(node) or hidden & {v.name for v in used_variables(step)}):
            return None
        start: list[Step] | None = None
        if first.kind == "declare" and self._declares_varying(first):
            start = self.statement(first, None)
        elif self.axes_of(first):
            start = [self._each([part]) for part in comma_parts(first)]
        steps = self.sequence(statements_of(body), None if moves_step else "continue")
        steps += [self._each([part]) for part in comma_parts(step) if moves_step]
        return Single(node, [steps], start, moves_step)

    def _each(self, code: Sequence[Node]) -> Each:
        jumps = self._jumps_out(code)
        axes = self.axes_of(*code)
        if axes:
            self._note_wild(jumps)
            self.require_uniform_barriers(code)
            for web in self.stores.targets(code):
                self.grow(web, axes)
        return Each(list(code), axes)

    def _guarded(
        self,
        tests: list[Node],
        together: list[Step],
        code: Sequence[Node],
        end: str | None,
        leaves: bool = False,
    ) -> Guarded:
        """What `together` shares must outlast `apart`, where one part runs after another."""
        jumps, axes = self._jumps_out(code), self.axes_of(*code)
        self._note_wild(jump for jump in jumps if jump.kind != end)
        self.require_uniform_barriers(code)
        apart = Each(list(code), axes)
        guarded = Guarded(tests, together, apart, leaves)
        runs_once = not loops_around(code[0])
        waits = any(does(part, "barrier") for node in code for part in node.walk())
        for web in sorted(self.stores.targets(code), key=lambda web: web.nodes[0].start):
            mentions = self.stores.mentions(web)
            if self.is_own(web, code):
                continue
            if is_local_memory(web.variable) and not self.shares_local_memory:
                is_inside = all(lies_in(node, code) for node in mentions)
                if is_inside and runs_once and waits and web.variable not in self._moved:
                    guarded.scratch.append(web)
                    continue
            elif web.is_plain and self.is_last_use(web, code):
                is_unused_so_far = lies_in(mentions[0], code)
                apart.copied += [web] * (is_unused_so_far or self.varies[web] != axes)
                continue
            self.grow(web, axes)
        return guarded

    @cached_property
    def _moved(self) -> set[Variable]:
        """The local arguments that the kernel points elsewhere."""
        return {p for p in self.setting.kernel.parameters if p in self.setting.changed}

    def _jumps_out(self, code: Sequence[Node]) -> list[Node]:
        jumps = ((part, node) for node in code for part in node.walk() if part.kind in JUMPS)
        return [jump for jump, node in jumps if not stays_within(jump, node)]

    def _wild_in(self, node: Node) -> list[Node]:
        return [j for j in self._wild if lies_in(j, [node]) and not stays_within(j, node)]

    def _note_wild(self, jumps: Iterable[Node]) -> None:
        if fresh := set(jumps) - self._wild:
            self._wild |= fresh
            self._is_settled = False

    def grow(self, web: Web, axes: Axes) -> None:
        if not axes <= self.varies[web]:
            self.varies[web] |= axes
            self._is_settled = False


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for inner in inner_steps(step):
            yield from all_steps(inner)


def inner_steps(step: Step) -> list[list[Step]]:
    if isinstance(step, Single):
        return [step.start or [], *step.arms]
    return [step.together] if isinstance(step, Guarded) else []


def is_local_memory(variable: Variable) -> bool:
    pointee = variable.type.element if variable.is_parameter else None
    return (pointee or variable.type).space == "local"


def lies_in(node: Node, code: Iterable[Node]) -> bool:
    return any(whole.start <= node.start and node.end <= whole.end for whole in code)


def comma_parts(node: Node) -> list[Node]:
    if (node.kind, node.op) == ("binary", ","):
        return [part for child in node.children for part in comma_parts(child)]
    return [node]
