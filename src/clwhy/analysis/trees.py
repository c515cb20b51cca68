"""Finds the barrier trees that reduce one cell of local memory for each work-item."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from clwhy.analysis import effects
from clwhy.analysis.lanes import Lanes, Values
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lockstep import (
    Action,
    Lockstep,
    UnknownControlError,
    byte_offsets,
    elements,
    is_element,
)
from clwhy.analysis.lookahead import statements_of
from clwhy.frontend.tree import Node, Variable

_COMMUTING = ("+", "*", "&", "|", "^", "min", "max", "fmin", "fmax")
_FEWEST_LEVELS = 2


@dataclass(frozen=True, eq=False)
class CellRow:
    """Cells of local memory, one for each work-item of the group."""

    owner: Variable
    offsets: Values
    example: Node  # an element

    def holders(self, offsets: Values) -> list[int] | None:
        """The work-items whose cells these are."""
        lane_of = {offset: lane for lane, offset in enumerate(self.offsets)}
        found = [lane_of[offset] for offset in offsets if offset in lane_of]
        return found if len(found) == len(offsets) else None


@dataclass(frozen=True)
class TreeLevel:
    actions: list[Action]
    cells: dict[Node, tuple[CellRow, bool]]  # each element's row, and whether it is the one kept
    pairs: set[tuple[int, int]]  # the work-items whose cells are kept and given up
    is_own: bool  # each work-item keeps its own cell

    @property
    def nodes(self) -> list[Node]:
        """Of its steps, but for the cells and their indexes."""
        inside = {node for cell in self.cells for node in cell.walk()}
        parts = (part for action in self.actions for part in _parts(action))
        return [node for part in parts for node in part.walk() if node not in inside]

    @property
    def variables(self) -> set[Variable]:
        """Those that its steps take from outside."""
        own = {node.variable for node in self.nodes if node.kind == "variable"}
        return {n.variable for n in self.nodes if n.variable and n.variable not in own}


@dataclass(frozen=True, eq=False)
class Tree:
    """All its levels do the same, each to cells whose work-items differ in one bit of their ids."""

    statements: list[Node]
    level: TreeLevel
    bits: list[int]
    keeps_upper: bool
    fences: set[str]
    counters: set[Variable]
    strides: dict[Variable, int]  # the counters that steps read, as at the nearest level
    is_own: bool

    @property
    def rows(self) -> list[CellRow]:
        return [*dict.fromkeys(row for row, _ in self.level.cells.values())]

    def roots(self, count: int) -> list[int]:
        """For each work-item, the one whose cell ends with its result."""
        mask = sum(1 << bit for bit in self.bits)
        return [lane | mask if self.keeps_upper else lane & ~mask for lane in range(count)]


def rows_of(lanes: Lanes, nodes: Collection[Node]) -> list[CellRow]:
    """Those that the code stores to, in arrays whose rows keep apart."""
    found: list[CellRow] = []
    for node, owner in elements(lanes, lanes.survey.regions[0].head):
        changes = (o.children[0] for o in node.ancestors() if o.changes_operand)
        is_stored = node in nodes and any(node in target.walk() for target in changes)
        offsets = byte_offsets(lanes, node) if is_stored and is_element(node) else None
        if offsets is None or len(set(offsets)) < lanes.count:
            continue
        others = [row for row in found if row.owner is owner]
        if not any((row.offsets == offsets).all() for row in others):
            found.append(CellRow(owner, offsets, node))
    # A tree that is written out stores to shifted cells too. The first store says whose they are.
    return [
        row
        for at, row in enumerate(found)
        if not any(o.owner is row.owner and set(o.offsets) & set(row.offsets) for o in found[:at])
    ]


def trees_in(lanes: Lanes, statements: Sequence[Node], rows: list[CellRow]) -> Iterator[Tree]:
    """The longest runs of these statements that are trees."""
    start = 0
    while start < len(statements):
        tree, run = None, Lockstep(lanes)
        with suppress(UnknownControlError):
            for end in range(start, len(statements)):
                before = len(run.actions)
                run.run(statements[end])
                levels = _levels(lanes, run.actions, rows)
                if levels is None:
                    break
                if len(run.actions) > before:
                    tree = _tree(lanes, run, levels, [*statements[start : end + 1]]) or tree
        # A shorter run may do, and leave an id's declaration to the code behind it.
        if tree and not _starts_idly(lanes, tree):
            yield tree
            start += len(tree.statements)
        else:
            start += 1


def _starts_idly(lanes: Lanes, tree: Tree) -> bool:
    first = tree.statements[0]
    acts = any(elements(lanes, first))
    return not acts and not effects.set_variables(first) & lanes.survey.definitions.changed


def _levels(lanes: Lanes, actions: list[Action], rows: list[CellRow]) -> list[TreeLevel] | None:
    found = []
    for epoch in dict.fromkeys(action.epoch for action in actions):
        own = [action for action in actions if action.epoch == epoch]
        if not (level := _level(lanes, own, rows)):
            return None
        found.append(level)
    return found


def _level(lanes: Lanes, actions: list[Action], rows: list[CellRow]) -> TreeLevel | None:
    survey, mask = lanes.survey, actions[0].mask
    reached: dict[Node, tuple[CellRow, list[int]]] = {}
    kept = None
    for action in actions:
        code, accesses = set(action.statement.walk()), effects.accesses_in(survey, action.statement)
        is_plain = all(a.space == "local" and a.node in code and not a.atomic for a in accesses)
        if (
            not is_plain
            or (action.mask != mask).any()
            or effects.has_unseen_effects(survey, action.statement)
        ):
            return None
        for (node, owner), access in zip(elements(lanes, action.statement), accesses, strict=False):
            offsets = byte_offsets(lanes, node, action.held) if len(access.objects) == 1 else None
            places = [
                (row, holders)
                for row in rows
                if offsets is not None and row.owner is owner and is_element(node)
                if node.type.size == row.example.type.size
                and (holders := row.holders(offsets[mask]))
            ]
            if not places or (access.stores and kept not in (None, places[0][1])):
                return None
            reached[node] = places[0]
            kept = places[0][1] if access.stores else kept
    others = {tuple(holders) for _, holders in reached.values() if holders != kept}
    if kept is None or len(others) != 1 or len(set(kept)) < len(kept):
        return None
    cells = {node: (row, holders == kept) for node, (row, holders) in reached.items()}
    pairs = set(zip(kept, others.pop(), strict=True))
    return TreeLevel(actions, cells, pairs, kept == [*np.flatnonzero(mask)])


def _tree(
    lanes: Lanes, run: Lockstep, levels: list[TreeLevel], statements: list[Node]
) -> Tree | None:
    if len(levels) < _FEWEST_LEVELS or lanes.count.bit_count() != 1:
        return None
    first = next(iter(levels[0].pairs))
    keeps_upper, merged, bits = first[0] > first[1], 0, []
    for level in levels:
        kept, given = next(iter(level.pairs))
        step = kept ^ given
        if step.bit_count() != 1 or step & merged:
            return None
        merged |= step
        alive = (n for n in range(lanes.count) if n & merged == merged * keeps_upper)
        if level.pairs != {(lane, lane ^ step) for lane in alive}:
            return None
        bits.append(int(math.log2(step)))
    shapes = {_shape(level) for level in levels}
    if len(shapes) > 1 or run.counters & live_after(statements[-1]):
        return None
    strides = {}
    for counter in sorted(levels[0].variables & run.counters, key=lambda variable: variable.start):
        ratios = {
            None
            if values is None or len({*values}) > 1
            else Fraction(values[0], 1 << bit - min(bits))
            for level, bit in zip(levels, bits, strict=True)
            for values in (action.held.get(counter) for action in level.actions)
        }
        if len(ratios) > 1 or not (ratio := ratios.pop()):
            return None
        strides[counter] = int(ratio)
    is_own = all(level.is_own for level in levels)
    return Tree(statements, levels[0], bits, keeps_upper, run.fences, run.counters, strides, is_own)


def _shape(level: TreeLevel) -> object:
    """Equal for levels that do the same."""
    own = [n.variable for a in level.actions for n in a.statement.walk() if n.kind == "variable"]

    def shape(node: Node) -> object:
        if node in level.cells:
            return level.cells[node]
        variable = own.index(node.variable) if node.variable in own else node.variable
        itself = node.kind, node.op, variable, node.value, node.type.scalar
        return *itself, *map(shape, node.children)

    return tuple(
        (*(guard.holds for guard in action.open_tests), *map(shape, _parts(action)))
        for action in level.actions
    )


def _parts(action: Action) -> list[Node]:
    """What it computes, apart from tests of the ids."""
    if not action.open_tests:
        return [action.statement]
    return [*(guard.test for guard in action.open_tests), *action.statement.children[1:]]


def operations(tree: Tree) -> dict[CellRow, str] | None:
    """Each row's, if its cells may be combined in any order, but for rounding."""
    cells, given, found = tree.level.cells, dict[Variable | None, Node](), dict[CellRow, str]()

    def cell(node: Node) -> tuple[CellRow, bool] | None:
        return cells.get(given.get(node.variable, node))

    def is_pair(nodes: Sequence[Node], row: CellRow) -> bool:
        return len(nodes) == 2 and {*map(cell, nodes)} == {(row, True), (row, False)}

    def extreme(test: Node, holds: bool, taken: Node, row: CellRow) -> str | None:
        """Among floats, NaN makes the order matter."""
        compares = test.op in ("<", "<=", ">", ">=") and is_pair(test.children, row)
        if not compares or row.example.type.kind != "int":
            return None
        return (
            "min"
            if (("<" in test.op) == holds) == (cell(taken) == cell(test.children[0]))
            else "max"
        )

    for action in tree.level.actions:
        change, tests = action.statement, action.open_tests
        if change.kind == "variable" and change.children and change.children[0] in cells:
            if cells[change.children[0]][0] in found:
                return None
            given[change.variable] = change.children[0]
            continue
        if len(tests) == 1 and len(change.children) == 2:
            change, *others = statements_of(change.children[1]) or [change]
            if others or change.op != "=":
                return None
        if change.kind != "assign" or change.children[0] not in cells:
            return None
        (row, _), value = cells[change.children[0]], change.children[1]
        if tests:
            is_taken = cell(value) == (row, False)
            operation = extreme(tests[0].test, tests[0].holds, value, row) if is_taken else None
        elif change.op != "=":
            operation = change.op[:-1] if cell(value.bare) == (row, False) else None
        elif value.kind == "conditional" and is_pair(value.children[1:], row):
            operation = extreme(value.test.bare, True, value.children[1], row)
        else:
            operation = value.op if is_pair(value.children, row) else None
        if operation not in _COMMUTING or row in found:
            return None
        found[row] = operation
    return found
