"""Leaves a `for` a counter and plain bounds, and moves the rest of its header into its body."""

import itertools
from collections import Counter

from clwhy.analysis.effects import body_of, declared_variables, escaped_variables, used_variables
from clwhy.analysis.jumps import continues, exits
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.printing import negated
from clwhy.transforms.setting import Setting, Site


class OpenHeader(Transform, frozen=True):
    """A second step, a second test, `!=`, or the clamps of a window."""

    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        editor, node = Editor(setting.unit), setting.at(self.loop, "for")
        if node.kind != "for" or setting.has_goto:
            raise CannotRewriteError("it is no for loop, or a goto is in the way")
        if loop := counted_loop(node):
            first = _unclamp(setting, editor, loop) if loop.comparison != "!=" else []
            last: list[str] = []
            if not (first or _compare_by_order(setting, editor, loop)):
                raise CannotRewriteError("the loop's header is plain", node)
        else:
            first, last = _other_tests(editor, node), _other_steps(editor, node)
            if not (first or last):
                raise CannotRewriteError("the loop's header has no part to move", node)
        _add_to_body(editor, node.children[3], first, last)
        return Applied(editor.source())


def operands(node: Node, operator: str) -> list[Node]:
    """Of `a, b, c` or `a && b && c`."""
    if (node.kind, node.op) != ("binary", operator):
        return [node]
    return [part for child in node.children for part in operands(child, operator)]


def _other_tests(editor: Editor, loop: Node) -> list[str]:
    own, *others = operands(loop.test, "&&")
    if others:
        editor.replace(loop.test, editor.text(own))
    return [f"if ({negated(test, editor.text(test))}) break;" for test in others]


def _other_steps(editor: Editor, loop: Node) -> list[str]:
    _, test, update, body = loop.children
    tested, steps = used_variables(operands(test, "&&")[0]), operands(update, ",")
    own = next((s for s in steps if s.kind == "unary" and s.children[0].variable in tested), None)
    if own is None or not (others := [step for step in steps if step is not own]):
        return []
    used = {variable for step in others for variable in used_variables(step)}
    is_hidden = {v.name for v in used} & {v.name for v in declared_variables(body)}
    counter = own.children[0].variable
    is_plain = all(step.changes_operand and step.children[0].variable for step in others)
    is_own = counter not in used and counter not in escaped_variables(body_of(loop))
    if is_hidden or not (is_own and is_plain and own.changes_operand) or continues(loop):
        raise CannotRewriteError("the loop's other steps cannot end its body", update)
    editor.replace(update, editor.text(own))
    return [f"{editor.text(step)};" for step in others]


def _compare_by_order(setting: Setting, editor: Editor, loop: CountedLoop) -> bool:
    """A signed counter that started past its bound would overflow."""
    left, scalar = loop.node.test.children[0], loop.counter.type.scalar
    is_by_one = (loop.comparison, loop.operator, loop.step) == ("!=", "+", None)
    is_ahead = loop.first.value == 0 if scalar[0] == "u" else not exits(loop.node)
    is_wide = left.kind == "name" and loop.counter.type.size >= 4
    if not (is_by_one and is_ahead and is_wide and setting.is_invariant(loop.bound, loop.node)):
        return False
    at = editor.unit.operator_start(loop.node.test)
    editor.replace_range(at, at + len("!="), "<")
    return True


def _unclamp(setting: Setting, editor: Editor, loop: CountedLoop) -> list[str]:
    """It runs over the whole window, which is as long for all, and skips what lies outside."""
    node, counter = loop.node, loop.counter
    is_by_one = (loop.operator, loop.step) == ("+", None) and loop.nears_bound
    is_own = node.children[0].kind == "declare" and counter.type.scalar == loop.bound.type.scalar
    is_still = all(setting.is_invariant(end, node) for end in (loop.first, loop.bound))
    if not (is_by_one and is_own and is_still and counter.type.size >= 4):
        return []
    ends = (_unclamped(setting, loop.first, "max"), _unclamped(setting, loop.bound, "min"))
    lengths = {
        (first, bound): length
        for first, bound in itertools.product(*ends)
        if first is loop.first or setting.value(first).constant is None  # or it would skip long
        if (length := (setting.value(bound) - setting.value(first)).constant) is not None
    }
    if not lengths or (loop.first, loop.bound) in lengths:
        return []
    (first, bound), lines = min(lengths, key=lengths.__getitem__), []
    if first is not loop.first:
        lines.append(f"if ({counter.name} < {editor.operand(loop.first)}) continue;")
        editor.replace(loop.first, editor.text(first))
    if bound is not loop.bound:
        lines.append(f"if ({negated(node.test, editor.text(node.test))}) break;")
        editor.replace(loop.bound, _bound_text(editor, bound))
    return lines


def _bound_text(editor: Editor, bound: Node) -> str:
    is_sum = bound.kind == "binary" and bound.op in ("+", "-", "*", "/")
    return editor.text(bound) if is_sum else editor.operand(bound)


def _unclamped(setting: Setting, end: Node, clamp: str) -> list[Node]:
    """It, and the operands of its `min` or `max` that have the same value at the loop."""
    value = (end.variable and setting.definitions.of(end.variable)) or end
    if (value.kind, value.op) != ("call", clamp) or setting.unit.callee(value):
        return [end]
    body = setting.body
    names = Counter(v.name for v in (*setting.parameters, *declared_variables(body)))

    def is_same(part: Node) -> bool:
        used = used_variables(part)
        is_kept = used.isdisjoint(setting.changed) and all(names[v.name] == 1 for v in used)
        return value is end or (is_kept and setting.is_invariant(part, end))

    is_here = body in value.ancestors()
    return [end, *(part for part in value.children if is_here and is_same(part))]


def _add_to_body(editor: Editor, body: Node, first: list[str], last: list[str]) -> None:
    statements = body.children if body.kind == "block" else [body]
    if not statements:
        raise CannotRewriteError("the loop has no body", body)
    if not (first or last):
        return
    if len(statements) == 1:
        editor.surround(statements[0], first, last)
        return
    if first:
        editor.surround(statements[0], first)
    if last:
        editor.surround(statements[-1], after=last)
