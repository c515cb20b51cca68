"""Moves a helper's body to where the kernel calls it, so that other transforms can change it."""

import operator
import re
from collections import Counter
from collections.abc import Sequence

from clwhy.analysis.effects import (
    accesses_in,
    changed_variables,
    declared_variables,
    has_effects,
    reads_memory,
    used_variables,
    with_callees,
)
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.facts import Facts
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import CType, Function, Node, Variable
from clwhy.records.source import Source
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.branches import ends_in_return
from clwhy.transforms.declarators import declarator_of, type_names
from clwhy.transforms.declared_arrays import require_unmeasured
from clwhy.transforms.parts import names_in
from clwhy.transforms.printing import nested, printed, statement_lines
from clwhy.transforms.quoting import macros_change
from clwhy.transforms.remarks import Remarks, require_one_rounding
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import declaration, type_of

_PRIMARY = ("literal", "name", "call", "index", "member", "swizzle")


class InlineHelper(Transform, frozen=True):
    call: Site | None = None  # None: the one helper that touches memory

    def rewrite(self, setting: Setting) -> Applied:
        call = setting.at(self.call, "call") if self.call else _working_call(setting)
        helper = setting.unit.callee(call)
        if helper is None or helper.is_kernel or setting.body not in call.ancestors():
            raise CannotRewriteError("the kernel itself calls no helper here", call)
        return Applied(_Inliner(setting, call, helper).source(), reads_constants=False)


def _working_call(facts: Facts) -> Node:
    callees = {node: facts.unit.callee(node) for node in facts.body.walk()}
    working = [n for n, f in callees.items() if f and f.body and accesses_in(facts.survey, f.body)]
    if len(working) != 1:
        raise CannotRewriteError("no one helper does the work")
    return working[0]


class _Inliner:
    def __init__(self, facts: Facts, call: Node, helper: Function):
        assert helper.body
        self._facts, self._call, self._helper, self._body = facts, call, helper, helper.body
        self._editor = editor = Editor(facts.unit)
        self._remarks, self._step = Remarks(editor), editor.indent_step(facts.body)
        self._statement = _statement_of(facts, call)
        self._own = [*helper.parameters, *sorted(declared_variables(self._body), key=_start)]
        self._taken = set(
            re.findall(r"\w+", facts.unit.text[facts.kernel.start : facts.kernel.end])
        )
        self._texts: dict[Variable, str] = {}  # what stands for each of the helper's variables
        self._pointees: dict[Variable, str] = {}  # and for `*parameter`
        self._result = ""

    def source(self) -> Source:
        call, statement, editor = self._call, self._statement, self._editor
        lines, steps = self._parameters(), self._body.children
        self._require_same_meaning()
        last = steps[-1] if steps and steps[-1].kind == "return" else None
        if call.type.kind == "void" and any(n.children for n in _exits(self._body)):
            raise CannotRewriteError("the helper returns a call that has no value", call)
        plain = steps[:-1] if last else steps
        if call is self._facts.body.children[-1] and call.type.kind == "void":
            lines += self._lines(plain)  # its returns may end the kernel
        elif any(map(_exits, plain)) or (last and last.children and self._is_held(last)):
            if call.type.kind != "void":
                self._result = editor.fresh(f"{call.op}_result")
                lines.append(f"{self._result_type()} {self._result};")
            lines += self._without_returns(steps)
        else:
            lines += self._lines(plain)
            self._result = self._converted(last.children[0]) if last and last.children else ""
        if call is not statement:
            lines += statement_lines(editor, statement, {call: self._result}.get)
        if statement.parent and statement.parent.kind != "block":
            lines = ["{", *(self._step + line for line in lines), "}"]
        margin = editor.indentation(statement)
        text = "\n".join(f"{margin}{line}".rstrip() for line in lines).lstrip()
        end = self._facts.unit.statement_end(statement)
        written = self._facts.unit.expanded.flat.for_driver
        rest = written[editor.span(statement.start, end).end :].partition("\n")[0].strip()
        if rest and not rest.startswith("//") and "//" in text.rpartition("\n")[2]:
            text += f"\n{margin}"  # the helper's last comment would swallow it
        editor.replace_range(statement.start, end, text)
        return editor.source()

    def _is_held(self, last: Node) -> bool:
        """Whether the result needs a variable. In a sum, a product would be rounded once less."""
        user, value = self._call.parent, last.children[0].bare
        while value.kind in ("unary", "cast"):
            value = value.children[0].bare
        is_product = (value.kind, value.op, value.type.kind) == ("binary", "*", "float")
        is_stored = user is not None and (user.kind == "variable" or user.op == "=")
        return self._call is self._statement or (is_product and not is_stored)

    def _parameters(self) -> list[str]:
        """Names the helper's variables, and declares the parameters that need a copy."""
        editor, lines = self._editor, []
        passed = dict(zip(self._helper.parameters, self._call.children, strict=True))
        renamed: dict[str, str] = {}
        for variable in self._own:
            value = passed.get(variable)
            if value and self._is_passed_as_is(variable, value):
                self._texts[variable] = editor.operand(value)
            elif value and self._is_only_followed(variable, value):
                self._pointees[variable] = editor.text(value.children[0])
            else:
                if variable.name in self._taken and variable.name not in renamed:
                    renamed[variable.name] = editor.fresh(variable.name)
                self._texts[variable] = name = renamed.get(variable.name, variable.name)
                if value:
                    lines.append(f"{self._copy(variable, name)} = {editor.text(value)};")
        return lines

    def _copy(self, parameter: Variable, name: str) -> str:
        held = parameter.type.element or parameter.type
        if held.kind not in ("int", "float", "struct", "void"):
            raise CannotRewriteError(f"{parameter.name} cannot be copied", self._call)
        return declaration(self._facts.unit, parameter).removesuffix(parameter.name) + name

    def _is_passed_as_is(self, parameter: Variable, value: Node) -> bool:
        if parameter in changed_variables(self._body) or value.kind not in ("name", "literal"):
            return False
        if not _is_alike(parameter.type, value.type):
            return False
        variable = value.variable
        if variable is None or variable.type.kind == "array":
            return True
        is_whole = variable.type.kind != "struct" or not self._call_stores()
        return variable.type.space == "private" and variable not in self._facts.escaped and is_whole

    def _is_only_followed(self, parameter: Variable, value: Node) -> bool:
        """It is given `&x`, and used only as `*parameter` or `parameter->member`."""
        users = (use.parent for use in self._facts.uses[parameter])
        is_followed = all(
            user and ((user.kind, user.op) == ("unary", "*") or user.kind == "member")
            for user in users
        )
        is_named = value.takes_address and value.children[0].kind == "name"
        pointee = parameter.type.element
        if not (is_followed and is_named and pointee):
            return False
        return _is_alike(pointee, value.children[0].type)

    def _call_stores(self) -> bool:
        return _stores(self._facts, self._call)

    def _require_same_meaning(self) -> None:
        """Each word of the helper must mean in the kernel what it meant where it stood."""
        facts, unit, body = self._facts, self._facts.unit, self._body
        require_unmeasured(
            unit, body.walk(), (p for p in self._helper.parameters if p.type.element)
        )
        moved = [
            *self._call.children,
            *(c for n in body.walk() if n.kind in ("return", "variable") for c in n.children),
        ]
        if any(value.bare.op == "," for value in moved):
            raise CannotRewriteError("a value is given with the comma operator", self._call)
        if any(node.kind in ("label", "other") and node.value is None for node in body.walk()):
            raise CannotRewriteError("the helper has code that cannot be moved", self._call)
        words = Counter(
            token.text for token in names_in(unit.text[body.start : body.end].replace(". ", "."))
        )
        seen = Counter(
            n.variable.name for n in body.walk() if n.variable in self._own and n.variable
        )
        kernels = {v.name for v in (*facts.kernel.parameters, *declared_variables(facts.body))}
        changed = {v.name for v in self._own if self._texts.get(v) != v.name}
        hidden = (kernels - {variable.name for variable in self._own}) | changed
        hidden |= type_names(unit, facts.body)
        clashes = type_names(unit, body) & self._taken
        if clashes or any(words[name] > seen[name] for name in hidden):
            raise CannotRewriteError("a name of the helper would mean something else", self._call)
        ends = (body.start, body.end, facts.body.start, self._call.end)
        require_one_rounding(unit.text[min(ends) : max(ends)])
        if macros_change(unit, body, self._call):
            raise CannotRewriteError("a macro changes between the helper and its call", self._call)

    def _exchanged(self, node: Node) -> str | None:
        if (node.kind, node.op) == ("unary", "*") and node.children[0].variable in self._pointees:
            return self._pointees[node.children[0].variable]
        if node.kind == "member" and node.children[0].variable in self._pointees:
            return f"{self._pointees[node.children[0].variable]}.{node.op}"
        name = self._texts.get(node.variable) if node.variable else None
        if node.variable is None or name in (None, node.variable.name):
            return None
        if node.kind == "name":
            return name
        value = "".join(f" = {self._text(child)}" for child in node.children)
        return f"{name}{declarator_of(self._editor, node).after}{value}"

    def _text(self, node: Node) -> str:
        return printed(self._editor, node, self._exchanged)

    def _lines(self, steps: Sequence[Node]) -> list[str]:
        lines = []
        for step in steps:
            *first, last = statement_lines(self._editor, step, self._exchanged)
            end = self._remarks.behind(self._facts.unit.statement_end(step))
            lines += [*self._remarks.above(step.start), *first, last + end]
        return lines

    def _without_returns(self, steps: Sequence[Node]) -> list[str]:
        """What follows an early return becomes the other side of its branch."""
        at = next((at for at, step in enumerate(steps) if _exits(step)), len(steps))
        lines, rest = self._lines(steps[:at]), steps[at + 1 :]
        if at == len(steps):
            return lines
        step = steps[at]
        if step.kind == "return":
            start = f"{self._result} = " if self._result else ""
            return lines + [f"{start}{self._text(value)};" for value in step.children]
        arms = [arm.children if arm.kind == "block" else [arm] for arm in step.children[1:]]
        arms += [[]] * (2 - len(arms))
        going_on = [arm for arm in arms if not (arm and ends_in_return(arm[-1]))]
        declares = any(one.kind == "declare" for arm in going_on for one in arm)
        if step.kind != "if" or (rest and (len(going_on) > 1 or declares)):
            raise CannotRewriteError("the helper returns from within a loop or a branch", step)
        then, other = (
            self._without_returns([*arm, *rest] if arm in going_on else arm) for arm in arms
        )
        test = self._text(step.test)
        if not then:
            return lines + nested(f"if (!({test}))", other, self._step)
        lines += [f"if ({test}) {{", *(self._step + line for line in then)]
        return [
            *lines,
            *(["} else {", *(self._step + line for line in other)] if other else []),
            "}",
        ]

    def _result_type(self) -> str:
        if self._call.type.kind not in ("int", "float", "struct"):
            raise CannotRewriteError("the helper returns a pointer", self._call)
        return type_of(self._facts.unit, self._call)

    def _converted(self, value: Node) -> str:
        text = self._text(value)
        mine, theirs = self._call.type, value.type
        points_otherwise = mine.element is not None and not _is_alike(mine, theirs)
        if value.kind == "convert" or theirs.scalar != mine.scalar or points_otherwise:
            return f"({self._result_type()})({text})"
        user = self._call.parent
        is_whole = user is not None and user.kind in ("variable", "assign")
        return text if is_whole or value.kind in _PRIMARY else f"({text})"


def _start(variable: Variable) -> int:
    return variable.start


def _exits(statement: Node) -> list[Node]:
    return [node for node in statement.walk() if node.kind == "return"]


def _is_alike(mine: CType, theirs: CType) -> bool:
    """Whether the caller's variable behaves as the helper's parameter did."""
    if mine.element and theirs.element:
        return _is_alike(mine.element, theirs.element)
    keys = ((one.kind, one.scalar, one.size, one.fields) for one in (mine, theirs))
    return operator.eq(*keys) and (theirs.volatile or not mine.volatile)


def _stores(facts: Facts, call: Node) -> bool:
    """Whether it may change anything but its own variables."""
    return any(
        root_lvalue(node.children[0]).kind != "name"
        if node.changes_operand
        else node.kind == "call" and not facts.unit.callee(node) and _acts(facts, node)
        for node in with_callees(facts.survey, call)
    )


def _acts(facts: Facts, builtin: Node) -> bool:
    access = facts.survey.access_at.get(builtin)
    return access.stores if access else has_effects(facts.unit, builtin)


def _is_fixed_place(facts: Facts, target: Node) -> bool:
    """No helper can change which place it is."""
    parts = target.children if target.kind in ("index", "name") else [target]
    moves = any(reads_memory(part) or has_effects(facts.unit, part) for part in parts)
    return not moves and all(facts.escaped.isdisjoint(used_variables(part)) for part in parts)


def _is_out_of_reach(facts: Facts, node: Node) -> bool:
    """No helper can change its value, or be affected by it."""
    is_plain = not (has_effects(facts.unit, node) or reads_memory(node))
    own = (v.type.is_number and v not in facts.escaped for v in used_variables(node))
    return is_plain and all(own)


def _statement_of(facts: Facts, call: Node) -> Node:
    """The helper's code goes ahead of it, so the call must be the first thing that it needs."""
    inner, path = call, [call]
    while not inner.is_statement:
        outer = inner.parent
        assert outer
        is_later = inner is not outer.children[0]
        chooses = outer.kind in ("conditional", "declare") or outer.op in ("&&", "||", ",")
        if (chooses and is_later) or outer.kind in ("for", "while", "do"):
            raise CannotRewriteError("the call is part of something larger", call)
        path.append(inner := outer)
    holder = inner.parent
    is_header = holder is not None and holder.kind == "for" and inner is not holder.children[3]
    if is_header or any(outer.kind in ("case", "label") for outer in [holder] if outer):
        raise CannotRewriteError("the call is part of something larger", call)
    if any(not node.is_statement and node.kind == "block" for node in inner.ancestors()):
        raise CannotRewriteError("the call is part of something larger", call)
    beside = [
        child
        for node in path[1:]
        if node.kind not in ("if", "switch", "declare")
        for child in node.children
        if child not in path and not (node.op == "=" and _is_fixed_place(facts, child))
        if not _is_out_of_reach(facts, child)
    ]
    if beside and (_stores(facts, call) or any(_stores(facts, other) for other in beside)):
        raise CannotRewriteError(
            "the call and the rest of its statement may affect each other", call
        )
    if any(changed_variables(other) for other in beside):
        raise CannotRewriteError("the rest of the call's statement changes a variable", call)
    return inner
