"""Plans how a team of lanes in one group can do the work of one work-item.

The lanes share the loops that sum or whose iterations are independent. All of them run the code
between the loops, but only the first stores there, and only the first goes on after the last.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.jumps import continues, exits
from clwhy.analysis.prover import dependence
from clwhy.analysis.reductions import Reduction, reductions
from clwhy.analysis.values.loops import CountedLoop
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.loops import parallel_loops
from clwhy.transforms.ndrange.ids import require_lone_items
from clwhy.transforms.setting import Setting


@dataclass(frozen=True)
class SharedLoop:
    loop: CountedLoop
    in_variables: list[Reduction]
    in_memory: list[Node]  # the statements `place += term`
    by_all: list[Access]  # its other accesses

    @property
    def sums(self) -> bool:
        return bool(self.in_variables or self.in_memory)


@dataclass
class TeamPlan:
    loops: list[SharedLoop] = field(default_factory=list)  # all in one block
    lone_stores: list[Node] = field(default_factory=list)  # statements for the first lane
    waits: list[Node] = field(default_factory=list)  # statements that need a barrier before them
    waits_at_end: bool = False  # after the last loop
    has_rest: bool = False  # the first lane has more to store after it


def plan_team(facts: Setting) -> TeamPlan:
    require_lone_items(facts)
    loops = {
        one.node: one
        for one in parallel_loops.steady_loops(facts)
        if facts.body in one.node.ancestors()
    }
    if not loops or facts.survey.unseen:
        raise CannotRewriteError("the kernel has no loop to share")
    first = next(iter(loops))
    row = [first, *_later_in(first.parent, first)]
    if any(_stores(facts, node) for node in _later(row[-1])):
        raise CannotRewriteError("a work-item that misses the loop stores later on")
    shared = {first: _shared_loop(facts, loops[first])}
    for node in filter(loops.__contains__, row[1:]):
        with suppress(CannotRewriteError):
            shared[node] = _shared_loop(facts, loops[node])
    if len(shared) == 1 and not shared[first].sums:
        raise CannotRewriteError("the loop sums nothing")
    last = row.index([*shared][-1])
    planner = _Planner(facts)
    for node in _earlier(first):
        planner.run_by_all(node, can_wait=False)
    for node in row[: last + 1]:
        if node in shared:
            planner.share(shared[node])
        else:
            planner.run_by_all(node, can_wait=True)
    return planner.finish(row[last + 1 :])


class _Planner:
    """Puts a barrier wherever one lane may meet what another did since the last barrier."""

    def __init__(self, facts: Setting):
        self._facts = facts
        self._plan = TeamPlan()
        self._by_all: list[Access] = []
        self._by_first: list[Access] = []

    def run_by_all(self, node: Node, can_wait: bool) -> None:
        facts = self._facts
        statements = [_lone_store(facts, store, node) for store in _stores(facts, node)]
        by_first = [access for one in statements for access in _shared_accesses(facts, one)]
        by_all = [access for access in _shared_accesses(facts, node) if access not in by_first]
        if _clash(facts, by_first, by_all) or (not can_wait and self._must_wait(by_all, by_first)):
            raise CannotRewriteError("all lanes would read what only the first has stored")
        self._plan.lone_stores += dict.fromkeys(statements)
        self._note(node, by_all, by_first)

    def share(self, shared: SharedLoop) -> None:
        facts = self._facts
        self._plan.loops.append(shared)
        self._note(shared.loop.node, shared.by_all, [])
        if shared.sums:  # combining the parts takes barriers
            places = (statement.children[0] for statement in shared.in_memory)
            self._by_all = []
            self._by_first = [access for one in places for access in _shared_accesses(facts, one)]

    def finish(self, rest: list[Node]) -> TeamPlan:
        facts, plan = self._facts, self._plan
        accesses = [access for node in rest for access in _shared_accesses(facts, node)]
        plan.waits_at_end = self._must_wait([], accesses)
        plan.has_rest = bool(accesses)
        return plan

    def _must_wait(self, by_all: list[Access], by_first: list[Access]) -> bool:
        pairs = (self._by_all, by_all + by_first), (self._by_first, by_all)
        return any(_clash(self._facts, *pair) for pair in pairs)

    def _note(self, node: Node, by_all: list[Access], by_first: list[Access]) -> None:
        if self._must_wait(by_all, by_first):
            self._plan.waits.append(node)
            self._by_all, self._by_first = [], []
        self._by_all += by_all
        self._by_first += by_first


def _clash(facts: Setting, these: list[Access], those: list[Access]) -> bool:
    """Buffers that overlap in this launch count as one. A no requires the others to be apart."""
    pairs = [(a, b) for a in these for b in those if a.stores or b.stores]
    for a, b in pairs:
        names = (frozenset([x.name, y.name]) for x in a.objects for y in b.objects)
        if {*a.objects} & {*b.objects} or not facts.call.overlaps.isdisjoint(names):
            return True
    for pair in pairs:
        facts.require_no_alias(among=pair)
    return False


def _shared_accesses(facts: Setting, node: Node) -> list[Access]:
    return [
        access for access in effects.accesses_in(facts.survey, node) if access.space != "private"
    ]


def _stores(facts: Setting, node: Node) -> list[Access]:
    return [access for access in _shared_accesses(facts, node) if access.stores]


def _earlier(node: Node) -> list[Node]:
    """All that runs before it, or in its stead."""
    found: list[Node] = []
    for outer in node.ancestors():
        if outer.kind not in ("block", "if"):
            raise CannotRewriteError("the loop lies in a switch")
        others = [child for child in outer.children if child is not node]
        found[:0] = [child for child in others if outer.kind == "if" or child.end <= node.start]
        node = outer
    return found


def _later_in(outer: Node | None, node: Node) -> list[Node]:
    if outer is None or outer.kind != "block":
        return []
    return [child for child in outer.children if child.start >= node.end]


def _later(node: Node) -> Iterator[Node]:
    for outer in node.ancestors():
        yield from _later_in(outer, node)


def _lone_store(facts: Setting, store: Access, within: Node) -> Node:
    statement = store.node if store.node.kind == "call" else store.node.parent
    if statement is None or not statement.is_statement or statement not in set(within.walk()):
        raise CannotRewriteError("a store cannot be left to one lane")
    outer = statement.parent
    in_header = outer is not None and outer.kind == "for" and statement is not outer.children[-1]
    calls = any(part.op in facts.unit.functions for part in statement.walk())
    if in_header or calls or effects.changed_variables(statement):
        raise CannotRewriteError("a store's statement does more than store")
    return statement


def _shared_loop(facts: Setting, loop: CountedLoop) -> SharedLoop:
    found, carried = reductions(loop.node), parallel_loops.carried_variables(facts, loop)
    spoiled = effects.changed_variables(loop.node) - effects.declared_variables(loop.node) - carried
    is_read_later = any(spoiled & effects.read_before_set(node) for node in _later(loop.node))
    if exits(loop.node) or is_read_later or not carried <= set(found):
        raise CannotRewriteError("the loop hands on more than sums", loop.node)
    inside = _shared_accesses(facts, loop.node)
    sums = {
        access: one for access in inside if (one := _sum_in_memory(facts, loop, access, inside))
    }
    by_all = [access for access in inside if access not in sums]
    facts.require_no_alias(among=inside)
    parallel_loops.require_independent_iterations(facts, loop, dependence.conflicting(by_all))
    parallel_loops.require_progress(facts, loop)
    in_variables = [reduction for variable, reduction in found.items() if variable in carried]
    return SharedLoop(loop, in_variables, list(sums.values()), by_all)


def _sum_in_memory(
    facts: Setting, loop: CountedLoop, access: Access, inside: list[Access]
) -> Node | None:
    """The statement, if it adds to one place in every iteration, and there is an iteration."""
    place, statement = access.node, access.node.parent
    if statement is None or statement.op not in ("+=", "-=") or statement.children[0] is not place:
        return None
    if loop.body not in (statement, statement.parent) or continues(loop.node):
        return None
    if effects.used_variables(place) & effects.set_variables(loop.node):
        return None
    is_alone = not _clash(facts, [access], [other for other in inside if other is not access])
    is_plain = effects.accesses_in(facts.survey, place) == [access] and place.type.size >= 4
    same_type = place.type.is_number and place.type.scalar == statement.children[1].type.scalar
    is_sum = is_alone and is_plain and same_type and facts.is_entered(loop.node)
    return statement if is_sum else None
