"""Takes a kernel's body apart, so that one work-item can do a piece of another's work.

A body is a row of statements behind guards such as `if (i < n)`. Its variables are either
formulas of the global ids, which can be worked out again for any work-item, or state.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.builtins import does
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.declarators import type_names
from clwhy.transforms.preconditions import NoOffset
from clwhy.transforms.setting import Setting, global_id


@dataclass(frozen=True)
class GuardedStatement:
    node: Node  # a statement, or one variable of a declaration
    guards: tuple[Guard, ...]

    @property
    def sets_constant(self) -> bool:
        """`float sum = 0;` is harmless for any work-item, so it needs no guard."""
        return self.node.kind == "variable" and self.node.children[0].bare.value is not None


class KernelBody:
    def __init__(self, setting: Setting, anchor: Node):
        """Guards are opened on the way to the anchor, which becomes, or lies in, one step."""
        self.setting = setting
        self.unit = setting.survey.unit
        self.formulas: dict[Variable, Node] = {}  # in the order of the source
        self.state: list[Variable] = []
        self.steps: list[GuardedStatement] = []
        self._anchor = anchor
        self.body = body = setting.body
        self._check_independence()
        self._read(body, ())
        names = [v.name for v in (*self.formulas, *self.state, *setting.kernel.parameters)]
        if len(set(names)) < len(names):
            raise CannotRewriteError("two variables have the same name")
        if any(part.kind == "return" for step in self.steps for part in step.node.walk()):
            raise CannotRewriteError("the kernel returns early")

    def dimension_of(self, node: Node) -> int | None:
        """If the node spells out a global id, in either of the usual ways."""
        if node.kind not in ("call", "binary") or node.type.kind != "int":
            return None
        if node.kind == "binary" and not any(map(reads_group, self._through_formulas(node))):
            return None
        value = self.setting.polynomial(node)
        if any(isinstance(symbol, Variable) for symbol in value.symbols):
            return None  # an argument that happens to be zero need not stay so
        setting, evaluated = self.setting, self.setting.evaluated(value)
        for dimension in range(setting.dimensions):
            own = Polynomial.of(global_id(dimension))
            if value == own or (evaluated == own and setting.prover.is_zero(value - own)):
                return dimension
        return None

    def parts(self, node: Node) -> Iterator[Node]:
        """All that it is made of, down to the global ids."""
        yield node
        if self.dimension_of(node) is None:
            for child in node.children:
                yield from self.parts(child)

    def needed(self, nodes: Iterable[Node], among: dict[Variable, Node]) -> list[Variable]:
        """The formulas that the nodes use, directly or not, in the order of the source."""
        found: set[Variable] = set()
        pending = list(nodes)
        while pending:
            for part in self.parts(pending.pop()):
                if part.kind == "name" and part.variable in among and part.variable not in found:
                    found.add(part.variable)
                    pending.append(among[part.variable])
        return [variable for variable in among if variable in found]

    def dimensions(self, node: Node, among: dict[Variable, Node] | None = None) -> set[int]:
        """Of the ids that it depends on, other than through state."""
        among = among or self.formulas
        nodes = [node, *(among[variable] for variable in self.needed([node], among))]
        found = (self.dimension_of(part) for one in nodes for part in self.parts(one))
        return {dimension for dimension in found if dimension is not None}

    def is_formula(self, node: Node, known: Iterable[Variable]) -> bool:
        """Whether it computes, with no effect, from parameters and those variables alone."""
        survey = self.setting.survey
        allowed = {*known, *self.setting.kernel.parameters, *self.unit.constants}
        acts = any(part.changes_operand for part in effects.with_callees(survey, node))
        return (
            not (acts or effects.accesses_in(survey, node))
            and effects.used_variables(node) <= allowed
        )

    def _through_formulas(self, node: Node) -> Iterator[Node]:
        for part in node.walk():
            yield part
            if part.kind == "name" and part.variable in self.formulas:
                yield from self._through_formulas(self.formulas[part.variable])

    def _check_independence(self) -> None:
        survey, body = self.setting.survey, self.body
        for call in (node for node in body.walk() if node.kind == "call"):
            if effects.synchronises(survey, call):
                raise CannotRewriteError("the work-items of a group cooperate", call)
        if effects.has_unseen_effects(survey, body):
            raise CannotRewriteError("the kernel has effects that cannot be followed")
        if any(a.atomic or a.space == "local" or a.operand_type.volatile for a in survey.accesses):
            raise CannotRewriteError("the work-items share memory")
        inside = set(body.walk())
        for node in self.unit.nodes(survey.kernel):
            is_helpers_id = does(node, "query") and node not in inside
            if node.kind in ("goto", "label") or is_helpers_id:
                raise CannotRewriteError("the kernel jumps, or a helper reads the ids")
        if effects.changed_variables(body) & {*self.setting.kernel.parameters}:
            raise CannotRewriteError("a parameter is changed")
        if self.unit.is_called(survey.kernel):
            raise CannotRewriteError("another kernel calls this one")
        head = self.unit.text[self.setting.kernel.start : body.start]
        if "work_group_size" in head:
            raise CannotRewriteError("the kernel requires its group's shape")
        self.setting.require(NoOffset())
        self.setting.require_no_alias()
        editor = Editor(self.unit)
        written = editor.written(editor.span(body.start, body.end))
        if re.search(r"^\s*#(?!\s*pragma unroll)", written, re.MULTILINE):
            raise CannotRewriteError("the kernel's body has preprocessor directives")

    def _read(self, block: Node, guards: tuple[Guard, ...]) -> None:
        for node in block.children if block.kind == "block" else [block]:
            is_guard = node.kind == "if" and len(node.children) == 2
            is_guard = is_guard and self.is_formula(node.children[0], self.formulas)
            encloses = node in self._anchor.ancestors()
            if is_guard and _only_returns(node.children[1]) and block is self.body:
                guards = (*guards, *conjuncts(Guard(node.children[0], False)))
            elif is_guard and encloses:
                self._read(node.children[1], (*guards, *conjuncts(Guard(node.children[0], True))))
            elif node.kind == "block" and encloses:
                self._read(node, guards)
            elif node.kind == "declare":
                if type_names(self.unit, node):
                    raise CannotRewriteError("the kernel declares a type", node)
                for declared in node.children:
                    self._declare(declared, guards)
            elif node.kind == "return" and node is self.body.children[-1]:
                return
            elif node.kind != "empty" and not self._define(node):
                self.steps.append(GuardedStatement(node, guards))

    def _declare(self, node: Node, guards: tuple[Guard, ...]) -> None:
        variable = node.variable
        if variable is None or variable.type.space != "private":
            raise CannotRewriteError("the kernel declares a type, or shared data")
        if not is_simple(node):
            raise CannotRewriteError(f"{variable.name} is no number and no pointer to a buffer")
        fixed = node.children and variable not in self.setting.changed
        if fixed and self.is_formula(node.children[0], self.formulas):
            self.formulas[variable] = node.children[0]
            return
        self.state.append(variable)
        self.steps += [GuardedStatement(node, guards)] if node.children else []

    def _define(self, node: Node) -> bool:
        """`i = get_global_id(0);`, where that is all that ever sets it."""
        variable = node.children[0].variable if (node.kind, node.op) == ("assign", "=") else None
        if variable not in self.state or variable in self.setting.changed:
            return False
        if not self.is_formula(node.children[1], self.formulas):
            return False
        self.state.remove(variable)
        self.formulas[variable] = node.children[1]
        return True


def is_simple(declared: Node) -> bool:
    """Whether the variable can be set by a plain assignment, and copied."""
    assert declared.variable
    ctype = declared.variable.type
    to_buffer = ctype.kind == "pointer" and ctype.element and ctype.element.space != "private"
    return bool(ctype.is_number or to_buffer)


def reads_group(node: Node) -> bool:
    return does(node, "of-groups") or (node.kind, node.op) == ("call", "get_global_linear_id")


def _only_returns(node: Node) -> bool:
    return [part.kind for part in node.walk() if part.kind != "block"] == ["return"]
