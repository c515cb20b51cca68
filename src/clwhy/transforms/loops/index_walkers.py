"""Indexes a pointer by its loop's counter, where each trip stepped it."""

from collections.abc import Iterator

from clwhy.analysis.effects import changed_variables, declared_variables, used_variables
from clwhy.analysis.jumps import continues
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.loops.count_loops import is_spent_by
from clwhy.transforms.loops.open_header import operands
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting

_BY_ONE = ("++", "x++")
_PLAIN = ("assign", "binary", "unary", "convert", "cast", "call", "variable", "declare", "member")


class IndexWalkers(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        editor, done = Editor(setting.unit), list[Node]()
        for loop in (node for node in setting.body.walk() if node.kind == "for"):
            is_free = not setting.has_goto and set(done).isdisjoint(loop.ancestors())
            if is_free and (counter := _counter(loop)) and _rewrite(setting, editor, loop, counter):
                done.append(loop)
        if not done:
            raise CannotRewriteError("no counted loop steps a pointer")
        return Applied(editor.source())


def _counter(loop: Node) -> Variable | None:
    """The one that counts the trips from zero."""
    start, test, update, body = loop.children
    first = start.children[0] if start.kind == "declare" and not start.children[1:] else start
    is_set = first.kind == "variable" or (first.kind, first.op) == ("assign", "=")
    if not (is_set and first.children and first.children[-1].value == 0):
        return None
    counter = first.variable or first.children[0].variable
    steps = [part for part in operands(update, ",") if counter in changed_variables(part)]
    if counter is None or counter.type.kind != "int" or counter.type.size < 4:
        return None
    is_hidden = any(variable.name == counter.name for variable in declared_variables(body))
    is_moved = counter in changed_variables(body) | changed_variables(test)
    is_stepped = [(s.op in _BY_ONE, s.children[0].variable) for s in steps] == [(True, counter)]
    return counter if is_stepped and not (is_hidden or is_moved) else None


def _walks(setting: Setting, loop: Node) -> Iterator[tuple[Variable, Node]]:
    """Each pointer, with its one step: at the end of a trip, or at its last use."""
    _, _, update, body = loop.children
    inner = {variable.name for variable in declared_variables(body)}
    for pointer in sorted(
        changed_variables(loop) - declared_variables(loop), key=lambda v: v.start
    ):
        uses = [use for use in setting.uses[pointer] if use.start >= loop.start]
        step, *others = [
            u.parent
            for u in uses
            if u.parent and u.parent.changes_operand and u.parent.children[0] is u
        ] or [loop]
        if pointer.type.kind != "pointer" or others or not is_spent_by(setting, pointer, loop):
            continue
        is_even = step.op == "+=" and setting.is_invariant(step.children[1], loop)
        is_even &= inner.isdisjoint(variable.name for variable in used_variables(step))
        is_in_body = all(use.start >= body.start or use.parent is step for use in uses)
        if not (step.op in _BY_ONE or is_even) or not is_in_body:
            continue
        is_last = body.kind == "block" and step.parent is body
        is_last &= all(use.start < step.end for use in uses)
        holder = next(node for node in (step, *step.ancestors()) if node.is_statement)
        later = [use for use in uses if use.start >= holder.start]
        is_only = step.op == "x++" and len(later) == 1 and not step.is_statement
        is_certain = is_last or (is_only and step.start >= body.start and _is_certain(step, body))
        if step in operands(update, ",") or (is_certain and not continues(loop)):
            yield pointer, step


def _is_certain(node: Node, body: Node) -> bool:
    """Made once in each trip."""
    around = [
        outer for outer in node.ancestors() if outer.start >= body.start and outer is not body
    ]
    is_plain = all(outer.kind in _PLAIN and outer.op not in ("&&", "||") for outer in around)
    return is_plain and body.kind in ("block", "assign")


def _rewrite(setting: Setting, editor: Editor, loop: Node, counter: Variable) -> bool:
    steps = dict(_walks(setting, loop))
    if not steps or counter in setting.escaped:
        return False
    _, _, update, body = loop.children

    def offset(pointer: Variable) -> str:
        step = steps[pointer]
        return (
            counter.name
            if step.op in _BY_ONE
            else f"(long){counter.name} * {editor.operand(step.children[1])}"
        )

    def walker(node: Node) -> Variable | None:
        name = node.children[0] if node in steps.values() else node
        return name.variable if name.kind == "name" and name.variable in steps else None

    def exchange(node: Node) -> str | None:
        pointer = walker(node.children[0]) if node.children else None
        if pointer and (node.kind, node.op) == ("unary", "*"):
            return f"{pointer.name}[{offset(pointer)}]"
        if pointer and node.kind == "member":
            return f"{pointer.name}[{offset(pointer)}].{node.op}"
        pointer = walker(node)
        if pointer is None:
            return None
        is_alone = node.parent is not None and node.parent.kind in ("call", "variable")
        return (
            f"{pointer.name} + {offset(pointer)}"
            if is_alone
            else f"({pointer.name} + {offset(pointer)})"
        )

    kept = [part for part in operands(update, ",") if part not in steps.values()]
    if len(kept) < len(operands(update, ",")):
        editor.replace(update, ", ".join(map(editor.text, kept)))
    for statement in body.children if body.kind == "block" else [body]:
        if statement in steps.values():
            editor.remove(statement)
        elif any(node.variable in steps for node in statement.walk()):
            editor.replace(statement, printed(editor, statement, exchange))
    return True
