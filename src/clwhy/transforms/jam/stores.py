"""What a kernel's own statements may change: by name, through pointers, or in their helpers.

Unlike `analysis.pointers`, it keeps two calls of one helper apart.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import changed_variables, synchronises, with_callees
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.webs import Web, Webs
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Variable


class SpacesTouched(NamedTuple):
    """By address space."""

    loaded: frozenset[str] = frozenset()
    stored: frozenset[str] = frozenset()

    def meets(self, other: "SpacesTouched") -> bool:
        """Whether the loads of one may see the stores of the other."""
        return bool(self.loaded & other.stored or self.stored & other.loaded)


class Stores:
    def __init__(self, facts: Facts, webs: Webs, shares_local_memory: bool):
        self._facts, self._webs = facts, webs
        self._own = ("private",) if shares_local_memory else ("private", "local")
        self._common = ("global", "local") if shares_local_memory else ("global",)
        self._traffic: dict[Node, SpacesTouched] = {}
        self._held: defaultdict[Variable, set[Variable]] = defaultdict(set)  # what it points to
        moves = []
        for node in facts.body.walk():
            if node.kind == "cast" and node.type.is_address and node.children[0].type.is_number:
                raise CannotRewriteError("a number is made a pointer", node)
            is_move = node.kind in ("variable", "assign", "call")
            if is_move and any(not child.type.is_number for child in node.children):
                moves.append(node)
        while any([self._spread(node) for node in moves]):  # noqa: C419
            pass

    def targets(self, code: Sequence[Node]) -> set[Web]:
        """In the memory that a part has to itself."""
        found: set[Web] = set()
        for node in (part for whole in code for part in whole.walk()):
            named = root_lvalue(node.children[0]) if node.changes_operand else node
            if (node.changes_operand or node.kind == "variable") and named in self._webs.at:
                found.add(self._webs.at[named])
            else:
                found.update(web for v in self._through_pointers(node) for web in self._webs.of[v])
        return {web for web in found if self._is_own(web.variable, code)}

    def _is_own(self, variable: Variable, code: Sequence[Node]) -> bool:
        """A local argument is a private pointer, which also stands for its memory."""
        if variable.is_parameter and memory_type(variable).space == "local":
            return "local" in self._own or any(variable in changed_variables(n) for n in code)
        return variable.type.space in self._own

    def mentions(self, web: Web) -> list[Node]:
        """With those of the pointers to it."""
        holders = (holder for holder, held in self._held.items() if web.variable in held)
        return [*web.nodes, *(n for v in holders for one in self._webs.of[v] for n in one.nodes)]

    def traffic(self, *code: Node) -> SpacesTouched:
        """In the memory that the parts share, as work-items do."""
        for node in code:
            if node not in self._traffic:
                self._traffic[node] = self._read_traffic(node)
        each = [self._traffic[node] for node in code]
        return SpacesTouched(*(frozenset().union(*spaces) for spaces in zip(*each, strict=True)))

    def _read_traffic(self, node: Node) -> SpacesTouched:
        survey, loaded, stored = self._facts.survey, set[str](), set[str]()
        for part in with_callees(survey, node):
            if (access := survey.access_at.get(part)) and access.space in self._common:
                loaded.update([access.space] * access.loads)
                stored.update([access.space] * access.stores)
            elif does(part, "image"):
                (loaded if does(part, "read-only") else stored).add("global")
        return SpacesTouched(frozenset(loaded), frozenset(stored))

    def is_repeatable(self, *code: Node) -> bool:
        """Whether a copy of a part that runs it too changes nothing more."""
        traffic = self.traffic(*code)
        waits = any(synchronises(self._facts.survey, node) for node in code)
        return not (traffic.meets(traffic) or (traffic.stored and waits))

    def _spread(self, move: Node) -> bool:
        passed = set().union(*map(self._pointees, move.children))
        holders = {web.variable for web in self.targets([move])}
        fresh = [v for v in holders if not memory_type(v).is_number or v.type.kind == "pointer"]
        fresh = [v for v in fresh if not passed - {v} <= self._held[v] and _may_point(v, move)]
        for holder in fresh:
            self._held[holder] |= passed - {holder}
        return bool(fresh)

    def _through_pointers(self, node: Node) -> set[Variable]:
        if node.changes_operand:
            pointer = address_operand(root_lvalue(node.children[0]))
            return self._pointees(pointer) if pointer else set()
        if node.kind != "call":
            return set()
        passed = set().union(*map(self._pointees, node.children))
        spaces = set(self._spaces_written(node)) if passed else set()
        return {v for v in passed if not spaces.isdisjoint([memory_type(v).space, "generic"])}

    def _spaces_written(self, call: Node) -> Iterator[str]:
        unit = self._facts.unit
        callee = unit.callee(call)
        for node in (
            with_callees(self._facts.survey, callee.body) if callee and callee.body else [call]
        ):
            pointers: list[Node | None] = []
            if node.changes_operand:
                pointers = [address_operand(root_lvalue(node.children[0]))]
            elif node.kind == "call" and not (unit.callee(node) or does(node, "load", "hint")):
                pointers = [*node.children]
            yield from (p.type.element.space for p in pointers if p and p.type.element)

    def _pointees(self, node: Node) -> set[Variable]:
        if node.takes_address or node.type.kind == "array":
            root = root_lvalue(node.children[0] if node.takes_address else node)
            if root.variable:
                return {root.variable, *self._held.get(root.variable, ())}
            node = root
        elif node.type.is_number:
            return set()
        elif variable := node.variable:
            is_memory = variable.is_parameter and memory_type(variable).space == "local"
            return {*self._held.get(variable, ()), *[variable] * is_memory}
        return set().union(*map(self._pointees, node.children))


def _may_point(holder: Variable, move: Node) -> bool:
    """A local argument stands for its memory too, and a store to that leaves it where it points."""
    is_memory = holder.is_parameter and memory_type(holder).space == "local"
    return not is_memory or (move.kind == "assign" and move.children[0].variable is holder)
