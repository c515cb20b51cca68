"""Along what each value of a kernel's own body may differ within a group. It is fit for proofs.

A value counts as it would be at `start`, a place that the whole group passes together.
"""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from clwhy.analysis.accesses import Access, memory_type
from clwhy.analysis.builtins import SYNCHRONISING, does
from clwhy.analysis.effects import groups_interact, with_callees
from clwhy.analysis.jumps import stays_within
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.reaching import Definition, Reaching
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import BITS
from clwhy.analysis.values.loops import counted_loop, counted_loops, loops_around
from clwhy.analysis.values.polynomial import Polynomial, WorkItem
from clwhy.analysis.values.windows import window_loops
from clwhy.frontend.tree import LOOPS, Node, Variable

IDS = ("get_global_id", "get_local_id")
# It has an effect, or reads memory that may have changed, so it can be computed nowhere else.
PINNED = "pinned"


class Quotient(NamedTuple):
    """`get_global_id(0) / divisor`, which is made of the kernel's arguments."""

    divisor: Polynomial


Source = int | Quotient | Node | str  # a dimension, a quotient, a loop's trip, or PINNED
Sources = frozenset[Source]
_NONE: Sources = frozenset()


class Sharing:
    def __init__(self, facts: Facts, reaching: Reaching, start: int, is_launch_wide: bool):
        """With `is_launch_wide`, as it would be in an earlier launch of other sizes."""
        self.is_launch_wide = is_launch_wide
        self.facts, self.reaching, self.start = facts, reaching, start
        self.survey, self.unit = facts.survey, facts.unit
        self.quotients: set[Node] = set()
        self.controls, self.steering = cache(self._controls), cache(self._steering)
        self.reached = cache(lambda code: list(with_callees(self.survey, code)))
        self._unseen, self._own = set(self.survey.unseen), cache(self._own_sources)
        self._stores = [
            (step, access)
            for step in reaching.before
            for access in self.accesses(step)
            if access.stores
        ]
        self._copies = [step for step in reaching.before if self._may_store_unseen(step)]
        # A group that waits for another sees what that stores further on in the code.
        self._sees_all_stores = is_launch_wide or groups_interact(self.survey)
        self._held: dict[Node, Sources] = {}
        known = None
        while known != self._held:
            known, self._values = dict(self._held), dict[Node, Sources]()
            for step in reaching.before:
                self._held[step] = self._held.get(step, _NONE) | self.of(step)

    def of(self, code: Node) -> Sources:
        """Of a step, or of an expression in one."""
        if code not in self._values:
            found = self._own(code).union(*map(self.of, code.children))
            if code.kind == "name" and code.variable and self._is_read(code):
                found |= self._read(code, code.variable)
            elif code.kind == "swizzle" and PINNED not in found and (lane := self._lane(code)):
                found = self.of(lane)
            elif code.kind == "binary" and code.type.kind == "int" and PINNED not in found:
                found = self._without_ids(code, found) if found & {0, 1, 2} else found
            self._values[code] = found
        return self._values[code]

    def after(self, variable: Variable, statement: Node) -> Sources:
        return self._through(self.reaching.after[statement].get(variable, ()), statement)

    def definitions(self, use: Node, variable: Variable) -> frozenset[Definition]:
        return self.reaching.before[self.reaching.step_of(use)].get(variable, frozenset())

    def accesses(self, code: Node) -> Iterator[Access]:
        """Of memory that others can reach, in the helpers that it calls too."""
        found = filter(None, map(self.survey.access_at.get, self.reached(code)))
        return (access for access in found if access.space != "private")

    def stores_before(self, code: Node) -> Iterator[Access]:
        """Those that may lie between `start` and the code."""
        step = self.reaching.step_of(code)
        end = _last_run(step)
        for other, store in self._stores:
            is_settled = store.space == "local" and other.start < self.start <= step.start
            is_last = other is step and end == step.end and store.node.parent is step
            is_earlier = other.start < max(end, self.start) and not (is_settled or is_last)
            if is_earlier or self._sees_all_stores:
                yield store

    def has_effects(self, step: Node) -> bool:
        """Beyond setting the variables that `Reaching` follows."""
        sets_loose = not self.reaching.loose.isdisjoint(self.reaching.writes[step])
        return sets_loose or any(map(self._acts, self.reached(step)))

    def deciding(self, definition: Definition, use: Node) -> list[Node]:
        """The branches and loops that have a say in whether the use sees the definition."""
        own, common = self.controls(definition.step), self.controls(use)
        if definition.carried in common:
            common = common[common.index(definition.carried) + 1 :]
        return [control for control in own if control not in common]

    def _steering(self, control: Node) -> list[Node]:
        """The steps that run a branch or a loop as it is."""
        found = [control.test]
        jumps = (n for n in control.children[-1 if control.kind != "do" else 0].walk())
        for jump in jumps if control.kind in LOOPS else ():
            if jump.kind in ("break", "continue") and jump in self.reaching.before:
                around = self.controls(jump)
                if next(outer for outer in around if outer.kind in LOOPS) is control:
                    found += [jump, *(outer.test for outer in around[: around.index(control)])]
        return [step for step in found if step in self.reaching.before]

    def counting(self, use: Node, variable: Variable) -> Node | None:
        """The loop in whose body it reads the counter."""
        own = (loop for loop in counted_loops(loops_around(use)) if loop.counter is variable)
        return next((loop.node for loop in own if use.start >= loop.body.start), None)

    def is_plain_id(self, node: Node) -> bool:
        """A global or local id, however it is spelled, in a type that holds it."""
        node = self.resolved(node)
        if node.kind == "call":
            is_own = node.op in IDS or (self.is_launch_wide and node.op == "get_group_id")
            return is_own and node.children[0].value is not None
        value = self.facts.polynomial(node)
        return node.kind == "binary" and any(value == _spelled_id(d) for d in range(3))

    def resolved(self, node: Node) -> Node:
        """Through conversions to 32 bits or more, and variables that are set once."""
        if node.kind in ("cast", "convert") and BITS.get(node.type.scalar, 0) >= 32:
            return self.resolved(node.children[0]) if node.type.width == 1 else node
        if node.kind == "swizzle" and (lane := self._lane(node)):
            return self.resolved(lane)
        value = node.variable and node.kind == "name" and self.facts.definitions.of(node.variable)
        return self.resolved(value) if value else node

    def _lane(self, swizzle: Node) -> Node | None:
        """The id that it picks from `(int2)(get_global_id(0), get_global_id(1))`."""
        lane = self.facts.definitions.lane(swizzle)
        is_wide = BITS.get(swizzle.type.scalar, 0) >= 32
        lanes = lane.parent.children if lane and lane.parent else []
        are_ids = all(one.value is not None or self.is_plain_id(one) for one in lanes)
        return lane if is_wide and are_ids else None

    def _controls(self, node: Node) -> list[Node]:
        """The branches and loops that it lies in, innermost first."""
        loops = loops_around(node)
        return [
            outer
            for inner, outer in itertools.pairwise((node, *node.ancestors()))
            if outer in loops or (outer.kind == "if" and inner is not outer.test)
        ]

    def _is_read(self, name: Node) -> bool:
        return name.type.space == "private" and any(self.reaching.reads(name))

    def _read(self, use: Node, variable: Variable) -> Sources:
        if variable in self.reaching.loose:
            return frozenset([PINNED])
        if variable.is_parameter and any(
            step.start < self.start and variable in written
            for step, written in self.reaching.writes.items()
        ):
            return frozenset([PINNED])
        if loop := counted_loop(self.counting(use, variable) or use):
            found = _NONE.union(*map(self.of, filter(None, [loop.first, loop.bound, loop.step])))
            return found | {PINNED if loop.node in found else loop.node}
        return self._through(self.definitions(use, variable), use)

    def _through(self, definitions: Iterable[Definition], use: Node) -> Sources:
        found, around = set[Source](), self.controls(use)
        for definition in definitions:
            steps = (s for one in self.deciding(definition, use) for s in self.steering(one))
            found.update(*(self._held.get(step, _NONE) for step in (definition.step, *steps)))
            found.update(filter(None, [definition.carried]))
        return frozenset(s for s in found if not isinstance(s, Node) or s in around)

    def _own_sources(self, node: Node) -> Sources:
        if node.kind == "call" and node.op in IDS and node.children[0].value in (0, 1, 2):
            return frozenset([int(node.children[0].value)])
        if self.is_launch_wide and does(node, "work-item"):
            return frozenset([0])
        helper = self.unit.callee(node)
        for part in [node, *(self.reached(helper.body) if helper and helper.body else ())]:
            access = self.survey.access_at.get(part)
            is_shared = access and access.space != "private"
            if self._acts(part) or does(part, "varying") or (is_shared and self._moves(part, node)):
                return frozenset([PINNED])
            if self.is_launch_wide and self._is_of_this_launch(part):
                return frozenset([PINNED])
        return _NONE

    def _is_of_this_launch(self, node: Node) -> bool:
        variable = node.variable if node.kind == "name" else None
        if variable is None:
            return does(node, "query") and not does(node, "image")
        is_declared = variable.type.space != "private" and variable not in self.unit.constants
        return is_declared or memory_type(variable).space == "local"

    def _moves(self, load: Node, at: Node) -> bool:
        access = self.survey.access_at[load]
        owners, end = set(access.objects), max(_last_run(self.reaching.step_of(at)), self.start)
        if access.space != "constant" and any(step.start < end for step in self._copies):
            return True
        return access.is_foreign or any(owners & set(s.objects) for s in self.stores_before(at))

    def _may_store_unseen(self, step: Node) -> bool:
        return any(node in self._unseen and not does(node, "image") for node in self.reached(step))

    def _acts(self, node: Node) -> bool:
        access = self.survey.access_at.get(node)
        if node in self._unseen or node.type.volatile or (node.kind == "other" and node.children):
            return True
        if does(node, *SYNCHRONISING, "print", "external", "atomic", "hint"):
            return True
        if access and access.space != "private":
            return access.stores
        if not (self.facts.body.start <= node.start < self.facts.body.end):
            return False
        # What goes through a pointer to private memory, which is not followed.
        if node.changes_operand:
            return address_operand(root_lvalue(node.children[0])) is not None
        lent = set(self.reaching.lent.values())
        pointees = (c.type.element for c in node.children if c not in lent)
        return node.kind == "call" and any(
            p and p.space in ("private", "generic") for p in pointees
        )

    def _without_ids(self, node: Node, found: Sources) -> Sources:
        """`id / width`; and `j - i`, where j counts from `i - radius`."""
        facts, (left, right) = self.facts, node.children
        if (
            node.op in ("/", ">>")
            and self.is_plain_id(left)
            and found == {0}
            and not self.is_launch_wide
        ):
            divisor = facts.polynomial(right)
            if node.op == ">>":
                divisor = Polynomial.of(
                    1 << int(right.value) if right.value and right.value < 31 else 0
                )
            is_global = WorkItem("get_local_id", 0) != facts.polynomial(left).symbol
            if is_global and divisor.terms and divisor.symbols <= facts.numbers.keys():
                self.quotients.add(node)
                return frozenset([Quotient(divisor)])
        return window_loops(facts, node) or found


def _last_run(step: Node) -> int:
    """Where the code ends that may run ahead of it."""
    return max([step.end, *(loop.end for loop in loops_around(step))])


def leaves(jump: Node, statement: Node) -> bool:
    return jump.kind in ("return", "break", "continue") and not stays_within(jump, statement)


def _spelled_id(dimension: int) -> Polynomial:
    group, size, place = (
        Polynomial.of(WorkItem(name, dimension))
        for name in ("get_group_id", "get_local_size", "get_local_id")
    )
    return group * size + place
