"""What each statement becomes when a work-item takes the turns of several of its group."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from clwhy.analysis import effects
from clwhy.analysis.accesses import reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lanes import Lanes, Values
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lockstep import byte_offsets, elements, is_element, steering_arguments
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.trees import CellRow, Tree, operations, rows_of, trees_in
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.ndrange import ids
from clwhy.transforms.setting import Setting

_State = dict[CellRow, "Tree | Literal['own', 'mixed']"]  # what a row's cells hold


@dataclass(eq=False)
class Item:
    """A statement, one variable of a declaration, or a whole tree."""

    node: Node
    kind: Literal["plain", "barrier", "nest", "tree"] = "plain"
    arms: list[list[Item]] = field(default_factory=list)  # of a statement with barriers inside
    tree: Tree | None = None

    @property
    def heads(self) -> list[Node]:
        """Of a nest, all but its arms."""
        bodies = _arms(self.node)
        return (
            [] if self.node.kind == "block" else [c for c in self.node.children if c not in bodies]
        )


def _arms(node: Node) -> list[Node]:
    if node.kind == "block":
        return [node]
    return node.children[1:] if node.kind == "if" else [node.children[-(node.kind != "do")]]


def all_items(items: list[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        for arm in item.arms:
            yield from all_items(arm)


class FoldPlan:
    """A tree's cells move to registers if all other code keeps to its own cell, or to the root."""

    @classmethod
    def of(cls, setting: Setting, dimension: int, turns: int) -> FoldPlan:
        """It rests on an argument's value only if that makes a tree."""
        plain, numbers = cls(setting, dimension, turns, {}), steering_arguments(setting)
        pinned = cls(setting, dimension, turns, numbers) if numbers else plain
        return pinned if len(pinned.trees) > len(plain.trees) else plain

    def __init__(self, setting: Setting, dimension: int, turns: int, numbers: dict[Variable, int]):
        self.setting, self.dimension, self.turns = setting, dimension, turns
        self.lanes = Lanes(setting.survey, setting.launch.local_size or (), numbers)
        self.own: dict[Node, CellRow] = {}  # the elements that become variables
        self.roots: dict[Node, tuple[CellRow, Tree]] = {}
        self.picks: dict[Node, dict[int, CellRow]] = {}  # the roots that some read, each of its row
        self._taken: dict[Node, Node | None] = {}  # the one arm that the launch takes
        self._decide(setting.body)
        dropped = (
            arm
            for branch, kept in self._taken.items()
            for arm in branch.children
            if arm is not kept
        )
        self.nodes = set(setting.body.walk()).difference(*(arm.walk() for arm in dropped))
        rows = rows_of(self.lanes, self.nodes)
        while True:
            self.items = self._items(setting.body.children, rows)
            self.trees = [item.tree for item in all_items(self.items) if item.tree]
            self.rows = [*dict.fromkeys(row for tree in self.trees for row in tree.rows)]
            if not (kept := self._kept_in_memory()):
                break
            rows = [row for row in rows if row.owner not in kept]
        self.is_in_runs = any(self._order(tree) == "runs" for tree in self.trees)
        self.calls = {n: d for n, d in ids.id_calls(setting).items() if d == dimension}
        self.turned = set[Item]()
        self.varying = set[Variable]()  # each turn has its own
        self.formulas: dict[Variable, Node] = {}  # those of them that are worked out again
        self._spread()

    @property
    def reorders(self) -> bool:
        regrouped = (tree for tree in self.trees if not self.keeps_order(tree))
        return any(row.example.type.kind == "float" for tree in regrouped for row in tree.rows)

    def keeps_order(self, tree: Tree) -> bool:
        return self._own_order(tree) == ("runs" if self.is_in_runs else "turns")

    def is_along_one(self, tree: Tree) -> bool:
        """Else it takes in the whole group."""
        group = self.lanes.group
        below = sum(side.bit_length() - 1 for side in group[: self.dimension])
        return sorted(tree.bits) == [*range(below, below + group[self.dimension].bit_length() - 1)]

    def reads(self, node: Node) -> Iterator[Node]:
        """Its parts, but for the indexes that are written anew."""
        yield node
        if node not in self.own and node not in self.roots and node not in self.picks:
            for child in node.children:
                yield from self.reads(child)

    def asks_id(self, node: Node) -> bool:
        """Whether it differs between the turns, other than through a variable."""
        return any(
            part in self.own or part in self.picks or (part in self.calls and does(part, "varying"))
            for part in self.reads(node)
        )

    def variables(self, node: Node) -> set[Variable]:
        return {part.variable for part in self.reads(node) if part.variable}

    def _decide(self, node: Node) -> None:
        """Where the arguments choose among barriers, only this launch's choice is kept."""
        setting = self.setting
        if node.kind == "if" and effects.synchronises(setting.survey, node):
            outcome = setting.decide(node.test)
            is_fixed = outcome is not None and self.lanes.truth(node.test) is None
            if is_fixed and setting.prover.has_outcome(node.test, bool(outcome)):
                self._taken[node] = kept = [*node.children, None][1 if outcome else 2]
                for arm in filter(None, [kept]):
                    self._decide(arm)
                return
        for child in node.children if node.kind in ("block", "if", *LOOPS) else ():
            self._decide(child)

    def _items(self, statements: list[Node], rows: list[CellRow]) -> list[Item]:
        survey, found = self.setting.survey, []
        trees = [tree for tree in trees_in(self.lanes, statements, rows) if self._order(tree)]
        inside = {statement: tree for tree in trees for statement in tree.statements}
        for statement in statements:
            if tree := inside.get(statement):
                found += [Item(statement, "tree", tree=tree)] * (statement is tree.statements[0])
            elif statement in self._taken:
                for arm in filter(None, [self._taken[statement]]):
                    inner = self._items(statements_of(arm), rows)
                    declares = any(item.node.kind == "variable" for item in inner)
                    found += [Item(arm, "nest", [inner])] if declares else inner
            elif does(statement, "barrier"):
                found.append(Item(statement, "barrier"))
            elif statement.kind == "declare" and not effects.synchronises(survey, statement):
                found += map(Item, statement.children or [statement])
            elif not effects.synchronises(survey, statement) or does(statement, "fence"):
                found += [Item(statement)] * (statement.kind != "empty")
            elif statement.kind in ("block", "if", *LOOPS):
                arms = [self._items(statements_of(arm), rows) for arm in _arms(statement)]
                found.append(Item(statement, "nest", arms))
                if any(effects.synchronises(survey, head) for head in found[-1].heads):
                    raise CannotRewriteError("a test waits for the group", statement)
            else:
                raise CannotRewriteError("the group waits in the middle of a statement", statement)
        return found

    def _order(self, tree: Tree) -> Literal["turns", "runs", "any"] | None:
        """How work-items must share the old ids, so that the first levels stay within each."""
        is_whole = 1 << len(tree.bits) == self.lanes.count
        if not (self.is_along_one(tree) or is_whole):
            return None
        if operations(tree):
            return "any"
        # A step that looks beyond its cells must be taken by the work-item that took it before.
        asks = any(does(node, "query") for node in tree.level.nodes) or tree.level.variables
        return None if asks and not tree.is_own else self._own_order(tree)

    def _own_order(self, tree: Tree) -> Literal["turns", "runs"] | None:
        """The one in which each step combines the cells that it did before."""
        group, d, is_line = self.lanes.group, self.dimension, self.is_along_one(tree)
        if tree.keeps_upper:
            return None
        if tree.bits == sorted(tree.bits, reverse=True):
            return "turns" if is_line or math.prod(group[d + 1 :]) == 1 else None
        is_first = is_line or math.prod(group[:d]) == 1
        return "runs" if is_first and tree.bits == sorted(tree.bits) else None

    def _kept_in_memory(self) -> set[Variable]:
        """The arrays that other code uses otherwise."""
        self.own, self.roots, self.picks, self._shared = {}, {}, {}, set[Variable]()
        self._follow(self.items, dict.fromkeys(self.rows, "own"))
        owners = {row.owner for row in self.rows}
        if {"turns", "runs"} <= {self._order(tree) for tree in self.trees}:
            return owners
        inside = {n for tree in self.trees for one in tree.statements for n in one.walk()}
        named = {n for one in [*self.own, *self.roots, *self.picks] for n in one.walk()} | inside
        self.aliases = set[Variable]()
        for node in sorted(self.nodes, key=lambda node: node.start):
            declared = node.variable if node.kind == "variable" else None
            is_pointer = declared is not None and declared.type.kind == "pointer"
            if declared and is_pointer and effects.used_variables(node) & (owners | self.aliases):
                self.aliases.add(declared)
                named |= set(node.walk())
        items = {item.node for item in all_items(self.items)}
        for node in self.nodes:
            is_stray = node not in (items if node.kind == "variable" else named)
            if is_stray and node.variable in owners | self.aliases:
                self._shared |= {node.variable} & owners or owners
        return self._shared

    def _follow(self, items: list[Item], state: _State) -> None:
        for item in items:
            if item.tree:
                self._shared |= {row.owner for row in item.tree.rows if state[row] != "own"}
                state |= dict.fromkeys(item.tree.rows, item.tree)
                continue
            for code in item.heads if item.kind == "nest" else [item.node]:
                self._note(code, state)
            if item.node.kind in LOOPS and item.arms:
                inner = (one.tree for one in all_items(item.arms[0]) if one.tree)
                state |= {row: "mixed" for tree in inner for row in tree.rows}
                for head in item.heads:
                    self._note(head, state)
            ends = [
                dict(state)
                for _ in range(len(item.arms) + (item.node.kind != "block" and len(item.arms) == 1))
            ]
            for arm, end in zip(item.arms, ends, strict=False):
                self._follow(arm, end)
            for row in state if item.arms else ():
                if (
                    item.node.kind in LOOPS
                    and isinstance(state[row], Tree)
                    and ends[0][row] is not state[row]
                ):
                    self._shared.add(row.owner)  # the second trip would find no root
                state[row] = ends[0][row] if ends[0][row] is ends[-1][row] else "mixed"

    def _note(self, code: Node, state: _State) -> None:
        for node, owner in elements(self.lanes, code):
            rows = [row for row in self.rows if row.owner is owner]
            offsets = byte_offsets(self.lanes, node) if rows and node in self.nodes else None
            mask = self.lanes.may_reach(node) if rows else self.lanes.everyone
            for row in rows:
                if (
                    offsets is None
                    or not is_element(node)
                    or node.type.size != row.example.type.size
                ):
                    continue
                held = state[row]
                if isinstance(held, Tree):
                    roots = row.offsets[held.roots(self.lanes.count)]
                    if (offsets == roots)[mask].all():
                        self.roots[node] = row, held
                        break
                is_own = (offsets == row.offsets)[mask].all()
                if is_own and (held == "own" or self._is_overwritten(node)):
                    self.own[node], state[row] = row, "own" if held == "own" else "mixed"
                    break
            else:
                if rows and not (offsets is not None and self._picks(node, offsets, rows, state)):
                    self._shared.add(owner)
        for row in state:
            if self._fills(code, row):
                state[row] = "own"

    def _picks(self, node: Node, offsets: Values, rows: list[CellRow], state: _State) -> bool:
        """As `if (t < 3) out[t] = sums[t][0]` does."""
        count, access = self.lanes.count, self.setting.survey.access_at.get(node)
        roots = {
            row.offsets[tree.roots(count)[0]]: row
            for row in rows
            if isinstance(tree := state[row], Tree) and 1 << len(tree.bits) == count
            if row.example.type.size == node.type.size
        }
        readers = self.lanes.may_reach(node).nonzero()[0].tolist()
        is_read = is_element(node) and access is not None and not access.stores
        is_few = 0 < len(readers) <= len(rows) and count == self.lanes.group[self.dimension]
        if not (is_read and is_few and all(offsets[lane] in roots for lane in readers)):
            return False
        self.picks[node] = {lane: roots[offsets[lane]] for lane in readers}
        return True

    def _is_overwritten(self, element: Node) -> bool:
        change = element.parent
        return change is not None and change.op == "=" and change.children[0] is element

    def _fills(self, statement: Node, row: CellRow) -> bool:
        """Whether every work-item stores to its cell."""
        if statement.kind == "block":
            return not has_jump(statement) and any(self._fills(c, row) for c in statement.children)
        if statement.kind == "if":
            return len(statement.children) > 2 and all(
                self._fills(c, row) for c in statement.children[1:]
            )
        is_store = statement.kind == "assign" and statement.op == "="
        return is_store and (
            self.own.get(statement.children[0]) is row or self._fills(statement.children[1], row)
        )

    def _spread(self) -> None:
        survey, definitions = self.setting.survey, self.setting.definitions
        plain = [item for item in all_items(self.items) if item.kind == "plain"]
        self.aliased = [
            item
            for item in plain
            if item.node.kind == "variable" and item.node.variable in self.aliases
        ]
        plain = [item for item in plain if item not in self.aliased]
        for tree in self.trees:
            whole = Node(
                "block", 0, 0, children=[action.statement for action in tree.level.actions]
            )
            own = effects.changed_variables(whole) - effects.declared_variables(whole)
            self.varying |= {v for v in own if v.type.space == "private"}
        grew = True
        while grew:
            leaving = (
                i.node for i in self.turned if any(n.kind == "return" for n in i.node.walk())
            )
            end = min((node.start for node in leaving), default=self.setting.body.end)
            fresh = [
                item
                for item in plain
                if item not in self.turned and (item.node.start > end or self._is_turned(item))
            ]
            grew = bool(fresh)
            self.turned.update(fresh)
            for item in fresh:
                self.varying |= self._left_by(item.node)
        for item in plain:
            variable, node = item.node.variable, item.node
            if item in self.turned and node.kind == "variable" and variable and node.children:
                used = self.variables(node.children[0])
                is_pure = not effects.reads_memory(node) and not effects.has_effects(
                    survey.unit, node
                )
                is_steady = not (used | {variable}) & definitions.changed
                if (
                    is_pure
                    and is_steady
                    and variable.type.kind in ("int", "pointer")
                    and used & self.varying <= self.formulas.keys()
                ):
                    self.formulas[variable] = node

    def _is_turned(self, item: Item) -> bool:
        survey, node = self.setting.survey, item.node
        stores = any(a.stores and a.space != "private" for a in effects.accesses_in(survey, node))
        acts = stores or effects.has_unseen_effects(survey, node)
        return acts or self.asks_id(node) or bool(self.variables(node) & self.varying)

    def _left_by(self, node: Node) -> set[Variable]:
        """The variables in which one turn of it would meet the next."""
        if node.kind == "variable" and node.variable:
            own, statement = {node.variable}, node.parent or node
        else:
            own, statement = set(), node
        loose = {v for v in self.variables(node) if reaches_private_memory(v) and not v.type.const}
        loose |= self.setting.escaped & effects.changed_variables(node)
        if changed := effects.changed_variables(node) - self.varying:
            loose |= changed & (effects.read_before_set(statement) | live_after(statement))
        outer = loose - effects.declared_variables(node)
        return {variable for variable in own | outer if variable.type.space == "private"}
