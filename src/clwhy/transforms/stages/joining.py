"""Writes the bodies of several kernels as one, in which each work-item runs them in turn.

Declarations and bounds tests that they have in common are written once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from clwhy.analysis import effects
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.values.intervals import NEGATED
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Function, Node, Unit, Variable
from clwhy.transforms.declarators import declarator_of
from clwhy.transforms.printing import printed
from clwhy.transforms.stages.writing import body_lines, outer_names, sized_names
from clwhy.transforms.written_types import declaration


class JoinedLine(NamedTuple):
    text: str
    part: int  # the call that it comes from


@dataclass
class _Block:
    items: list[JoinedLine | _Branch] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)  # the variable that holds each formula


@dataclass
class _Branch:
    key: frozenset[str] | None  # what its test says, if another test that says so comes out alike
    test: str  # empty: it is the `else` of the lines above
    holds: bool  # False: it was an early return
    part: int
    block: _Block = field(default_factory=_Block)


def joined(unit: Unit, kernel: Function, calls: Sequence[Node], step: str) -> list[JoinedLine]:
    """The calls' arguments are the kernel's parameters."""
    taken = {parameter.name for parameter in kernel.parameters} | set(unit.functions)
    taken |= {constant.name for constant in unit.constants}
    taken = taken.union(*(outer_names(unit, unit.functions[call.op]) for call in calls))
    editor, top, hoisted = Editor(unit), _Block(), list[JoinedLine]()
    for number, call in enumerate(calls):
        part = _Part(editor, call, number, taken, hoisted, step)
        part.write(top, is_last=call is calls[-1])
    found = [*hoisted, *_lines(top, step, is_tail=True)]
    return [one._replace(text=text) for one in found for text in one.text.split("\n")]


def _lines(block: _Block, step: str, is_tail: bool) -> Iterator[JoinedLine]:
    for one in block.items:
        if isinstance(one, JoinedLine):
            yield one
        elif is_tail and one is block.items[-1] and not one.holds:
            yield from (
                JoinedLine(text, one.part) for text in (f"if ({one.test})", f"{step}return;")
            )
            yield from _lines(one.block, step, is_tail)
        else:
            test = one.test if one.holds else f"!({one.test})"
            yield JoinedLine(f"if ({test}) {{" if test else "} else {", one.part)
            inner = _lines(one.block, step, is_tail and one is block.items[-1])
            yield from (line._replace(text=line.text and step + line.text) for line in inner)
            yield JoinedLine("}", one.part)


class _Part:
    def __init__(
        self,
        editor: Editor,
        call: Node,
        number: int,
        taken: set[str],
        hoisted: list[JoinedLine],
        step: str,
    ):
        self._editor, self._unit, self._number, self._step = editor, editor.unit, number, step
        self._taken, self._hoisted = taken, hoisted
        function = editor.unit.functions[call.op]
        assert function.body
        self._function, self._body = function, function.body
        if any(node.kind in ("goto", "label") for node in self._body.walk()):
            raise CannotRewriteError(f"{function.name} has a goto", self._body)
        self._changed = effects.changed_variables(self._body)
        self._given = {
            p: a.bare.op for p, a in zip(function.parameters, call.children, strict=True)
        }
        self._names = {p: name for p, name in self._given.items() if p not in self._changed}
        self._steady = set(self._names)  # what formulas may be made of
        self._heading: list[JoinedLine] = [JoinedLine("", number)] * bool(number) + [
            JoinedLine(f"// {call.op}", number)
        ]

    def write(self, top: _Block, is_last: bool) -> None:
        for parameter in (one for one in self._given if one in self._changed):
            if not (parameter.type.is_number or parameter.type.kind == "pointer"):
                raise CannotRewriteError(f"{self._function.name} changes {parameter.name}")
            written = declaration(self._unit, parameter).removesuffix(parameter.name)
            self._add(top, [f"{written}{self._name(parameter)} = {self._given[parameter]};"])
        self._sequence(self._body.children, [top], is_last)
        renamed = {one.name for one, name in self._names.items() if name != one.name}
        for name in sorted(renamed & sized_names(self._unit, self._body)):
            raise CannotRewriteError(f"{name} needs another name, also behind sizeof", self._body)

    def _sequence(self, statements: list[Node], scopes: list[_Block], is_last: bool) -> None:
        """Nothing of this part follows them."""
        for at, statement in enumerate(statements):
            rest, is_plain_if = (
                statements[at + 1 :],
                statement.kind == "if" and len(statement.children) == 2,
            )
            arm = statements_of(statement.children[1]) if is_plain_if else []
            if statement.kind == "return":
                return None
            if [one.kind for one in arm] == ["return"]:
                return self._sequence(rest, self._entered(statement.test, False, scopes), is_last)
            if arm and not rest:
                return self._sequence(arm, self._entered(statement.test, True, scopes), is_last)
            if statement.kind == "declare":
                self._declare(statement, scopes)
            elif has_jump(statement) and not is_last:
                if not arm or arm[-1].kind != "return" or any(map(has_jump, arm[:-1])):
                    raise CannotRewriteError(
                        f"{self._function.name} returns from within", statement
                    )
                inner = [self._step + line for one in arm[:-1] for line in self._written(one)]
                self._add(scopes[-1], [f"if ({self._text(statement.test)}) {{", *inner])
                otherwise = _Branch(None, "", True, self._number)
                scopes[-1].items.append(otherwise)
                return self._sequence(rest, [*scopes, otherwise.block], is_last)
            else:
                self._add(scopes[-1], self._written(statement))
        return None

    def _entered(self, test: Node, holds: bool, scopes: list[_Block]) -> list[_Block]:
        parts, items = conjuncts(Guard(test, holds)), scopes[-1].items
        key = frozenset(map(self._claim, parts)) if self._is_formula(test) else None
        branch = items[-1] if items else None
        if not (key and isinstance(branch, _Branch) and branch.key == key):
            branch = _Branch(key, self._text(test), holds, self._number)
            self._add(scopes[-1], [], is_headed=key is None or bool(self._number))
            items.append(branch)
        return [*scopes, branch.block]

    def _claim(self, guard: Guard) -> str:
        test = guard.test
        if test.kind == "binary" and test.op in NEGATED and test.children[0].type.kind == "int":
            left, right = map(self._formula, test.children)
            return f"{left} {test.op if guard.holds else NEGATED[test.op]} {right}"
        return f"{guard.holds} {self._formula(test)}"

    def _declare(self, statement: Node, scopes: list[_Block]) -> None:
        block, new = scopes[-1], list[Node]()
        are_formulas = True
        for declarator in statement.children:
            variable, value = declarator.variable, declarator.children[:1]
            if variable is None:
                raise CannotRewriteError(f"{self._function.name} declares a type", statement)
            is_plain = variable.type.is_number and variable.type.space == "private"
            if is_plain and value and variable not in self._changed and self._is_formula(value[0]):
                self._steady.add(variable)
                key = f"{variable.type.spelling.removeprefix('const ')} {self._formula(value[0])}"
                if name := next((one.known[key] for one in scopes if key in one.known), None):
                    self._names[variable] = name
                    continue
                block.known[key] = self._name(variable)
            else:
                are_formulas = False
            new.append(declarator)
        if len(new) == len(statement.children):
            lines = self._written(statement)
        else:
            lines = [*map(self._declared, new)]
        tagged = [JoinedLine(text, self._number) for text in lines]
        if any(one.variable and one.variable.type.space != "private" for one in new):
            self._hoisted += tagged  # OpenCL has them in the outermost block alone
        elif are_formulas and isinstance(last := [None, *block.items][-1], _Branch) and last.key:
            block.items[-1:-1] = tagged  # so that the next test can join that one
        elif lines:
            self._add(block, lines, is_headed=not are_formulas or bool(self._number))

    def _declared(self, declarator: Node) -> str:
        variable = declarator.variable
        assert variable
        written = declarator_of(self._editor, declarator).of(self._name(variable))
        return written + "".join(f" = {self._text(one)}" for one in declarator.children) + ";"

    def _is_formula(self, node: Node) -> bool:
        """It has one value throughout a work-item's run."""
        asks = any(
            does(part, "varying", "collective") and not does(part, "work-item")
            for part in node.walk()
        )
        is_pure = not (asks or effects.has_effects(self._unit, node) or effects.reads_memory(node))
        return is_pure and effects.used_variables(node) <= self._steady

    def _formula(self, node: Node) -> str:
        own = self._names[node.variable] if node.variable else f"{node.op} {node.value}"
        parts = ", ".join(map(self._formula, node.children))
        return f"{node.kind} {own} {node.type.scalar}{node.type.width}({parts})"

    def _add(self, block: _Block, lines: list[str], is_headed: bool = True) -> None:
        if is_headed:
            block.items += self._heading
            self._heading = []
        block.items += [JoinedLine(text, self._number) for text in lines]

    def _name(self, variable: Variable) -> str:
        """Each variable of the whole has a name of its own, so none hides another."""
        if variable not in self._names:
            is_free = variable.name not in self._taken
            self._names[variable] = variable.name if is_free else self._editor.fresh(variable.name)
            self._taken.add(self._names[variable])
        return self._names[variable]

    def _text(self, node: Node) -> str:
        return printed(self._editor, node, self._renamed)

    def _written(self, statement: Node) -> list[str]:
        for variable in sorted(effects.declared_variables(statement), key=lambda one: one.start):
            self._name(variable)
        return [*filter(None, body_lines(self._editor, [statement], self._renamed))]

    def _renamed(self, node: Node) -> str | None:
        variable = node.variable
        if variable is None or self._names.get(variable, variable.name) == variable.name:
            return None
        if node.kind == "name":
            return self._names[variable]
        texts = {child: self._text(child) for child in node.children}
        marked = printed(self._editor, node, lambda part: "\0" if part in texts else None)
        head, _, tail = marked.partition("\0")
        head = re.sub(rf"\b{variable.name}\b(?!.*\b{variable.name}\b)", self._names[variable], head)
        return head + "".join(texts.values()) + tail
