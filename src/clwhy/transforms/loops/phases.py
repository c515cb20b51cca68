"""Writes a frame's steps for whichever work-item a phase of a tiled kernel stands in for."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clwhy.analysis.effects import accesses_in
from clwhy.analysis.paths import Guard
from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tokens import code_tokens
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.loops.frame import GuardedStatement, KernelBody, reads_group
from clwhy.transforms.ndrange.ids import size_argument
from clwhy.transforms.preconditions import INT_MAX, AtMost, Divisible
from clwhy.transforms.printing import nested, printed, statement_lines
from clwhy.transforms.setting import global_id
from clwhy.transforms.written_types import declaration, type_of

_TRAILING_COMMENT = re.compile(r"\A[ \t]*(//[^\r\n\\]*(?=\r?\n)|/\*.*?\*/)")
_LOOSER_THAN_AND = ("||", ",")


@dataclass(frozen=True)
class Role:
    """Whose work a piece of code does."""

    ids: Mapping[int, str]  # what stands for each global id
    slot: str = ""  # the subscripts of its state
    loads: Mapping[Node, str] = field(default_factory=dict)  # those that come from a tile


class Phases:
    def __init__(self, frame: KernelBody, tile: Sequence[int], group: Sequence[int]):
        self.frame = frame
        self.editor = Editor(frame.unit)
        self.editor.confine_names(frame.setting.kernel)
        margin = self.editor.indent_step(frame.body)
        self.step = "\t" if "\t" in margin else margin
        self._tile, self._group = tuple(tile), tuple(group)
        self._limits: dict[int, str] = {}
        self._whole_tiles: set[int] = set()  # the dimensions that must divide
        self._in_place: set[Node] = set()  # declarations that stay where they are
        if len(tile) > frame.setting.dimensions:
            raise CannotRewriteError("the launch has too few dimensions")
        for dimension in range(len(tile)):
            self._cover(dimension)

    @property
    def needs_whole_tiles(self) -> bool:
        return len(self._whole_tiles) == len(self._tile)

    def text(self, node: Node, role: Role) -> str:
        return printed(self.editor, node, lambda part: self._exchange(part, role))

    def term(self, node: Node, role: Role) -> str:
        """Its text, safe beside a comparison or ahead of a subtraction."""
        node = node.bare
        is_loose = node.kind == "conditional" or (node.kind == "binary" and node.op not in "+-*/%")
        return f"({self.text(node, role)})" if is_loose else self.text(node, role)

    def load(self, node: Node, role: Role, tests: Sequence[str]) -> str:
        """Zero where the old kernel did not make it."""
        zero = f"({type_of(self.frame.unit, node)})(0)" if node.type.width > 1 else "0"
        text = self.text(node, role)
        return f"{' && '.join(tests)} ? {text} : {zero}" if tests else text

    def statement(self, node: Node, role: Role) -> list[str]:
        *lines, last = self._statement(node, role)
        return [*self.comments_before(node), *lines, last + self._comment_after(node)]

    def _statement(self, node: Node, role: Role) -> list[str]:
        if node.kind == "variable" and node.variable:
            value = self.text(node.children[0], role)
            target = node.variable.name + role.slot * (node.variable in self.frame.state)
            if value.startswith("{"):
                value = f"({type_of(self.frame.unit, node.variable)}){value}"
            if node in self._in_place:
                target = declaration(self.frame.unit, node.variable)
            return [f"{target} = {value};"]
        return statement_lines(self.editor, node, lambda part: self._exchange(part, role))

    def state(self, role: Role, also: Sequence[str] = ()) -> list[str]:
        """Declares ahead the scalars that a guard's braces would otherwise confine."""
        declaring = (step for step in self.frame.steps if step.node.kind == "variable")
        steps = [step for step in declaring if step.node.variable in self.frame.state]
        self._in_place = {step.node for step in steps if not self._tests_of(step, role, also)}
        placed = {node.variable for node in self._in_place}
        return [f"{declaration(self.frame.unit, v)};" for v in self.frame.state if v not in placed]

    def steps(
        self, steps: Iterable[GuardedStatement], role: Role, also: Sequence[str] = ()
    ) -> list[str]:
        """Each behind its guards. The formulas that they use must have been declared."""
        lines: list[str] = []
        for tests, alike in itertools.groupby(steps, lambda step: self._tests_of(step, role, also)):
            inner = [line for step in alike for line in self.statement(step.node, role)]
            lines += self.when(tests, inner)
        return lines

    def tests(self, guards: Iterable[Guard], role: Role) -> list[str]:
        limits = [f"{role.ids[d]} < {limit}" for d, limit in self._limits.items() if d in role.ids]
        return [*limits, *(self.test(guard, role) for guard in guards)]

    def when(self, tests: Sequence[str], lines: list[str]) -> list[str]:
        return nested(f"if ({' && '.join(tests)})", lines, self.step) if tests else lines

    def either(self, tests: Sequence[str], lines: list[str], others: list[str]) -> list[str]:
        then, otherwise = ([self.step + line for line in part] for part in (lines, others))
        return [f"if ({' && '.join(tests)}) {{", *then, "} else {", *otherwise, "}"]

    def count(self, name: str, times: str, lines: list[str]) -> list[str]:
        return nested(f"for (int {name} = 0; {name} < {times}; {name}++)", lines, self.step)

    def formulas(
        self, nodes: Iterable[Node], role: Role, among: dict[Variable, Node] | None = None
    ) -> list[str]:
        """Declares those that the nodes need and that differ between work-items or turns."""
        frame, among = self.frame, among or self.frame.formulas
        return [
            self._formula(variable, among[variable], role)
            for variable in frame.needed(nodes, among)
            if variable not in frame.formulas or frame.dimensions(among[variable]) & {*role.ids}
        ]

    def shared_formulas(self) -> list[str]:
        """Those that are the same for all that a group stands for."""
        frame, tiled = self.frame, set(range(len(self._tile)))
        return [
            self._formula(variable, frame.formulas[variable], Role({}))
            for variable in frame.needed(nodes_of(frame.steps), frame.formulas)
            if not frame.dimensions(frame.formulas[variable]) & tiled
        ]

    def finish(self, lines: Iterable[str]) -> Applied:
        setting = self.frame.setting
        indented = "".join(f"{self.step}{line}\n" for line in lines)
        self.editor.replace(self.frame.body, f"{{\n{indented}}}")
        launch_map = setting.same_launch
        for d, (tile, group) in enumerate(zip(self._tile, self._group, strict=True)):
            size, common = global_size(d), math.gcd(tile, group)
            setting.require(AtMost(size, number(INT_MAX - tile)))  # the new ids are ints
            if d in self._whole_tiles:
                setting.require(Divisible(size, number(tile)))
                launch_map = launch_map.with_size(d, size * (group // common) // (tile // common))
            else:
                launch_map = launch_map.with_size(d, size.ceil_div(tile) * group)
        others = [1] * (setting.dimensions - len(self._tile))
        return Applied(self.editor.source(), launch_map.with_group([*self._group, *others]))

    def _cover(self, dimension: int) -> None:
        """Whole tiles may reach past the old launch. What lies there must do nothing."""
        setting = self.frame.setting
        size, tile = setting.launch.global_size[dimension], self._tile[dimension]
        busy = [step for step in self.frame.steps if accesses_in(setting.survey, step.node)]
        if all(any(self._ends_by(g, dimension, size) for g in step.guards) for step in busy):
            return
        if size % tile == 0:
            self._whole_tiles.add(dimension)
            return
        self._limits[dimension] = size_argument(setting, dimension)

    def _ends_by(self, guard: Guard, dimension: int, size: int) -> bool:
        """Whether the guard keeps out every id from `size` on."""
        setting, test = self.frame.setting, guard.test
        if test.kind != "binary" or test.op not in NEGATED or test.children[0].type.kind != "int":
            return False
        comparison = test.op if guard.holds else NEGATED[test.op]
        low, high = map(setting.polynomial, test.children[:: -1 if ">" in comparison else 1])
        room = setting.evaluated(high - low) + Polynomial.of(global_id(dimension))
        if comparison in ("==", "!=") or room.constant is None:
            return False
        ends = room.constant + ("=" in comparison) <= size
        return ends and setting.prover.fails_past_the_end(test, guard.holds, dimension)

    def _tests_of(self, step: GuardedStatement, role: Role, also: Sequence[str]) -> list[str]:
        return [] if step.sets_constant else [*also, *self.tests(step.guards, role)]

    def test(self, guard: Guard, role: Role) -> str:
        test = guard.test
        text = self.text(test, role)
        if guard.holds:
            is_loose = test.op in _LOOSER_THAN_AND or test.kind == "conditional"
            return f"({text})" if is_loose else text
        if test.kind == "binary" and test.op in NEGATED and test.children[0].type.kind == "int":
            left, right = (self.term(side, role) for side in test.children)
            return f"{left} {NEGATED[test.op]} {right}"
        return f"!({text})"

    def limit(self, guard: Guard) -> tuple[int, str] | None:
        """Of a guard such as `i < n`: the id's dimension, and what follows the id."""
        test, frame = guard.test, self.frame
        if test.kind != "binary" or test.op not in ("<", "<=", ">", ">="):
            return None
        comparison = test.op if guard.holds else NEGATED[test.op]
        low, high = test.children[:: -1 if ">" in comparison else 1]
        if high.type.kind != "int" or frame.dimensions(high) & {*range(len(self._tile))}:
            return None
        low = low.bare
        if low.kind == "name" and low.variable in frame.formulas and low.type.size >= 4:
            low = frame.formulas[low.variable].bare
        dimension = frame.dimension_of(low)
        if dimension is None or dimension >= len(self._tile) or low.type.size < 4:
            return None
        return dimension, f"{'<=' if '=' in comparison else '<'} {self.term(high, Role({}))}"

    def _formula(self, variable: Variable, value: Node, role: Role) -> str:
        dimension = self.frame.dimension_of(value.bare)
        is_id = dimension is not None and dimension in role.ids
        text = role.ids[dimension or 0] if is_id else self.text(value, role)
        return f"{declaration(self.frame.unit, variable, variable.type.const)} = {text};"

    def _exchange(self, node: Node, role: Role) -> str | None:
        if node in role.loads:
            return role.loads[node]
        if node.kind == "name" and node.variable in self.frame.state and role.slot:
            return node.op + role.slot
        dimension = self.frame.dimension_of(node)
        if dimension is not None and dimension in role.ids:
            return f"({type_of(self.frame.unit, node)})({role.ids[dimension]})"
        if dimension is not None and dimension >= len(self._tile):
            own = f"({type_of(self.frame.unit, node)})get_global_id({dimension})"
            return None if node.op == "get_global_id" else own
        if reads_group(node) or (node.op == "get_global_id" and dimension is None):
            raise CannotRewriteError("the kernel reads its group's ids or size")
        return self._old_size(node) if node.op == "get_global_size" else None

    def _old_size(self, call: Node) -> str | None:
        dimension = call.children[0].value
        if not isinstance(dimension, int):
            raise CannotRewriteError("the kernel reads the global size")
        if dimension >= len(self._tile):
            return None
        tile = self._tile[dimension]
        if self.frame.setting.launch.global_size[dimension] % tile:
            raise CannotRewriteError("the kernel reads the global size")
        self._whole_tiles.add(dimension)
        return f"(get_num_groups({dimension}) * {tile})"

    def comments_before(self, node: Node) -> list[str]:
        if node.kind == "variable" and node.parent and node is node.parent.children[0]:
            node = node.parent
        expanded = self.frame.unit.expanded
        start, end = expanded.end_before(node.start), expanded.token_at(node.start).used.start
        gap = expanded.flat.for_driver[start:end]
        lines = [] if code_tokens(gap) else _TRAILING_COMMENT.sub("", gap).splitlines()
        return [line.strip() for line in lines if line.strip()]

    def _comment_after(self, node: Node) -> str:
        unit = self.frame.unit
        statement = node.parent if node.kind == "variable" and node.parent else node
        last = unit.expanded.token_before(unit.statement_end(statement))
        comment = _TRAILING_COMMENT.match(unit.expanded.flat.for_driver[last.used.end :])
        return comment[0] if comment else ""


def nodes_of(steps: Iterable[GuardedStatement]) -> list[Node]:
    working = [step for step in steps if not step.sets_constant]
    return [node for step in working for node in (step.node, *(g.test for g in step.guards))]
