"""Writes the helpers that only fetch a value, such as `pixel(image, x, y)`, as expressions."""

import re
from collections.abc import Sequence

from clwhy.analysis.effects import accesses_in, declared_variables, is_pure
from clwhy.analysis.jumps import has_jump
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Function, Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.helpers import where_possible
from clwhy.transforms.printing import bracketed, printed, standing_free
from clwhy.transforms.quoting import can_be_quoted
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import declaration, point_alike

_LONGEST = 600  # characters; a helper whose expression is longer is better left alone
_Texts = dict[Variable, str]


class InlineGetters(Transform, frozen=True):
    """Each load then stands in the kernel, where a later step can serve it from elsewhere."""

    formulas_too: bool = False  # also the helpers that load nothing

    def rewrite(self, setting: Setting) -> Applied:
        calls = {call: call for call in getter_calls(setting, self.formulas_too)}

        def inline(editor: Editor, chosen: Sequence[Node]) -> None:
            inliner = _GetterInliner(setting, editor, self.formulas_too)
            for call in chosen:
                editor.replace(call, inliner.text(call, {}, is_alone=False))

        # A product that is returned may now be fused with the caller's sum.
        has_floats = any(node.type.kind == "float" for node in setting.nodes)
        return Applied(
            where_possible(setting.unit, calls, inline),
            exactness="reordered" if has_floats else "identical",
        )


def getter_calls(setting: Setting, formulas_too: bool = False) -> list[Node]:
    """In the kernel's body; and only the outermost, where one gives an argument to another."""
    calls = [node for node in setting.body.walk() if _loads(setting, node, formulas_too)]
    return [call for call in calls if set(calls).isdisjoint(call.ancestors())]


def _loads(setting: Setting, call: Node, formulas_too: bool) -> bool:
    helper = setting.unit.callee(call)
    accesses = accesses_in(setting.survey, helper.body) if helper and helper.body else []
    reads = any(access.space == "global" for access in accesses) or bool(helper and formulas_too)
    return reads and call.type.is_number and not any(access.stores for access in accesses)


class _GetterInliner:
    def __init__(self, setting: Setting, editor: Editor, formulas_too: bool):
        self._setting, self._editor, self._formulas_too = setting, editor, formulas_too
        own = (*setting.kernel.parameters, *declared_variables(setting.body))
        self._hiding = {variable.name for variable in own}

    def text(self, node: Node, held: _Texts, is_alone: bool = True) -> str:
        def exchange(part: Node) -> str | None:
            helper = self._setting.unit.callee(part)
            if helper and _loads(self._setting, part, self._formulas_too):
                found = self._call(part, helper, held)
            elif part.kind == "name" and part.variable in held:
                found = held[part.variable]
            else:
                self._require_same_meaning(part)
                return None
            stands_free = part.parent is not None and part.parent.kind in ("call", "variable")
            expanded = self._setting.unit.expanded  # a macro may use its argument elsewhere too
            stands_free &= expanded.copies_of(expanded.token_at(part.start)) == 1
            is_free = stands_free or (is_alone and part is node)
            return standing_free(found) if is_free else found

        if not is_pure(self._setting.survey, node):
            raise CannotRewriteError("the helper or its arguments have effects", node)
        text = " ".join(re.sub(r"//.*", "", printed(self._editor, node, exchange)).split())
        if len(text) > _LONGEST:
            raise CannotRewriteError("the helper is too long for one expression", node)
        return text

    def _require_same_meaning(self, part: Node) -> None:
        unit = self._setting.unit
        is_own = unit.function_of(part) is self._setting.kernel
        if not is_own and part.takes_address and part.children[0].type.space == "private":
            raise CannotRewriteError("the helper is more than a formula", part)
        if not is_own and part.kind in ("name", "call") and part.op in self._hiding:
            raise CannotRewriteError("a variable of the kernel hides a name from the helper", part)
        if (
            not is_own
            and part.kind == "name"
            and part.variable
            and part.variable not in unit.constants
        ):
            raise CannotRewriteError("the helper's variable has no one value", part)

    def _typed(self, value: Node, held: _Texts, holder: Variable | None = None) -> str:
        """With the conversion that an assignment or a call would imply."""
        text = bracketed(self.text(value, held), value)
        is_promoted = value.type.scalar == "int" and value.bare.type.size < 4 <= value.type.size
        is_promoted = is_promoted and value.bare.type.kind == "int" and self._is_promoted(value)
        is_recast = holder is not None and not point_alike(holder.type, value.type)
        if not is_recast and (value.kind != "convert" or is_promoted):
            return text
        ctype = holder.type if holder and is_recast else value.type
        cast = declaration(self._setting.unit, Variable("", ctype, value.start, value.end))
        return f"(({cast.strip()}){text})"

    def _test(self, test: Node, held: _Texts) -> str:
        """Unlike `if`, `?:` takes no float."""
        text = bracketed(self.text(test, held), test)
        return f"({text} != 0)" if test.bare.type.kind == "float" else text

    def _is_promoted(self, result: Node) -> bool:
        """Whether it is a helper's result that every caller would turn into an int anyway."""
        users = (call.parent for call in self._setting.survey.callers(result))
        is_result = result.parent is not None and result.parent.kind == "return"
        takers = ("binary", "unary", "convert", "cast", "variable", "assign")
        # A helper's variable is no taker: its uses get the very text.
        return is_result and all(
            user
            and user.kind in takers
            and user.op != ","
            and self._setting.body in user.ancestors()
            for user in users
        )

    def _call(self, call: Node, helper: Function, held: _Texts) -> str:
        assert helper.body
        if not can_be_quoted(self._setting, helper):
            raise CannotRewriteError("a name of the helper would mean something else", call)
        passed = zip(helper.parameters, call.children, strict=True)
        text = self._result(helper.body.children, {p: self._typed(v, held, p) for p, v in passed})
        is_promoted = call.type.size < 4 and call.type.kind == "int" and " ? " in text
        return f"(({call.type.scalar}){text})" if is_promoted and call.type.width == 1 else text

    def _result(self, statements: Sequence[Node], held: _Texts) -> str:
        for index, node in enumerate(statements):
            rest = statements[index + 1 :]
            if node.kind == "return" and node.children:
                return self._typed(node.children[0], held)
            if node.kind == "block":
                return self._result([*node.children, *rest], held)
            if node.kind == "if" and has_jump(node):
                test, *arms = node.children
                then, other = (
                    self._result([*arm, *rest], dict(held)) for arm in (arms[:1], arms[1:])
                )
                return f"({self._test(test, held)} ? {then} : {other})"
            self._run(node, held)
        raise CannotRewriteError("the helper may end without a result")

    def _run(self, node: Node, held: _Texts) -> None:
        target = node.children[0].variable if node.kind == "assign" else None
        if node.kind in ("declare", "block", "empty"):
            for child in node.children:
                self._run(child, held)
        elif node.kind == "variable" and node.variable and node.variable.type.kind != "array":
            for value in node.children:
                held[node.variable] = self._typed(value, held, node.variable)
        elif target and target.type.space == "private" and node.op == "=":
            held[target] = self._typed(node.children[1], held, target)
        elif (
            target
            and target in held
            and target.type.scalar == node.children[1].type.scalar == "int"
        ):
            held[target] = f"({held[target]} {node.op[:-1]} {self._typed(node.children[1], held)})"
        elif node.kind == "if":
            test, then, other = self._test(node.test, held), dict(held), dict(held)
            for arm, texts in zip(node.children[1:], (then, other), strict=False):
                self._run(arm, texts)
            held |= {
                variable: text for variable, text in then.items() if other.get(variable) == text
            }
            for variable in (v for v in then if v in other and then[v] != other[v]):
                if variable.type.size < 4:
                    raise CannotRewriteError("the helper is more than a formula", node)
                held[variable] = f"({test} ? {then[variable]} : {other[variable]})"
        else:
            raise CannotRewriteError("the helper is more than a formula", node)
