"""Writes each `while` that steps a counter as the `for` that it is, which other transforms read."""

from clwhy.analysis.effects import body_of, changed_variables, escaped_variables, used_variables
from clwhy.analysis.jumps import continues, has_jump
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.setting import Setting


class CountLoops(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        editor, is_changed = Editor(setting.unit), False
        for loop in (node for node in setting.body.walk() if node.kind == "while"):
            update = _update(loop)
            counter = update.children[0].variable if update else None
            if update and counter and (start := _start(setting, loop, counter)):
                _rewrite(setting, editor, loop, start, update)
                is_changed = True
        if not is_changed:
            raise CannotRewriteError("no while loop steps a counter")
        return Applied(editor.source(), reads_constants=False)


def _update(loop: Node) -> Node | None:
    """Its last statement, if that steps a variable of its test."""
    body = loop.children[1]
    if body.kind != "block" or not body.children[1:] or continues(loop):
        return None
    last = body.children[-1]
    if last.op not in ("++", "--", "x++", "x--", "+=", "-=") or last.type.kind != "int":
        return None
    is_outer = all(v.start < loop.start for v in used_variables(last))
    return last if is_outer and last.children[0].variable in used_variables(loop.test) else None


def _start(setting: Setting, loop: Node, counter: Variable) -> Node | None:
    """The declarator or the assignment that gives the counter its first value, and can move."""
    block = loop.parent
    if block is None or block.kind != "block" or counter in escaped_variables(body_of(loop)):
        return None
    passed: list[Node] = []
    for statement in reversed(block.children[: block.children.index(loop)]):
        for step in reversed(statement.children if statement.kind == "declare" else [statement]):
            target = step.children[0].variable if step.op == "=" else step.variable
            if target is counter and step.children and step.kind in ("variable", "assign"):
                value = step.children[-1]
                hidden = {
                    n.variable.name
                    for one in passed
                    for n in one.walk()
                    if n.kind == "variable" and n.variable
                }
                is_still = all(setting.is_invariant(value, one) for one in (step, *passed))
                return (
                    step
                    if is_still and hidden.isdisjoint(v.name for v in used_variables(value))
                    else None
                )
            if counter in used_variables(step) | changed_variables(step) or has_jump(step):
                return None
            passed.append(step)
    return None


def _rewrite(setting: Setting, editor: Editor, loop: Node, start: Node, update: Node) -> None:
    counter, statement = update.children[0].variable, start.parent
    assert counter
    is_own = all(loop in use.ancestors() for use in setting.uses[counter])
    if start.kind == "assign":
        first = f"{editor.text(start)};"
        editor.remove(start)
    elif statement and is_own and len(statement.children) == 1:
        first = editor.text(statement)
        editor.remove(statement)
    else:
        first = f"{counter.name} = {editor.text(start.children[-1])};"
    head = f"for ({first} {editor.text(loop.test)}; {editor.text(update)})"
    closing = setting.unit.text.rindex(")", loop.start, loop.children[1].start) + 1
    editor.replace_range(loop.start, closing, head)
    editor.remove(update)
