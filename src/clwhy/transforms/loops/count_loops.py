"""Writes each `while` or `do` that steps a counter as a `for`, which other transforms read."""

from clwhy.analysis.effects import changed_variables, declared_variables, used_variables
from clwhy.analysis.jumps import continues, exits, has_jump
from clwhy.analysis.recipes import loop_body
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.loops.heads import count_from_zero, replace_head
from clwhy.transforms.preconditions import AtMost
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class CountLoops(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        if setting.has_goto:
            raise CannotRewriteError("a goto is in the way")
        editor, is_changed = Editor(setting.unit), False
        for loop in (node for node in setting.body.walk() if node.kind == "while"):
            update = _update(loop)
            counter = update.children[0].variable if update else None
            if update and counter and (start := _start(setting, loop, counter)):
                replace_head(editor, loop, _head(setting, editor, loop, start, update))
                editor.remove(update)
                is_changed = True
            elif counting := _count_down(setting, loop):
                trip, ctype = editor.fresh("trip"), type_of(setting.unit, counting)
                count_from_zero(editor, loop, ctype, trip, editor.text(counting))
                is_changed = True
        done = [
            n for n in setting.body.walk() if n.kind == "do" and _test_first(setting, editor, n)
        ]
        if not (is_changed or done):
            raise CannotRewriteError("no while loop steps a counter")
        return Applied(editor.source(), reads_constants=bool(done))


def _test_first(setting: Setting, editor: Editor, loop: Node) -> bool:
    """Of `do ... while (++i < n)`, for launches in which the first value would pass the test."""
    test, body = loop.test, loop_body(loop)
    if (test.kind, test.op, body.kind) != ("binary", "<", "block"):
        return False
    left, bound = test.children
    update = left.bare if left.bare.op == "++" else _update(loop)
    counter = update.children[0].variable if update else None
    if not (update and counter and (left.bare is update or left.bare.variable is counter)):
        return False
    start = _start(setting, loop, counter)
    first = start.children[-1].value if start else None
    if start is None or first is None or first < 0 or bound.type.kind != "int":
        return False
    end = setting.formula_if_known(setting.polynomial(bound))
    if not (end and setting.is_invariant(bound, loop) and end.value(setting.call) > first):
        return False
    if not setting.prover.is_exact(bound):
        return False
    setting.require(AtMost(number(int(first) + 1), end))
    editor.replace_range(
        loop.start, loop.start + len("do"), _head(setting, editor, loop, start, update)
    )
    editor.replace_range(body.end - 1, loop.end, "}")
    if update is not left.bare:
        editor.remove(update)
    return True


def _count_down(setting: Setting, loop: Node) -> Node | None:
    """The `n` of `while (n--)`, if nothing else reads it. From below zero it would overflow."""
    test = loop.test.bare
    stops_at_once = test.op == ">"
    if test.kind == "binary" and test.op in (">", "!=") and test.children[1].value == 0:
        test = test.children[0]
    counter = test.children[0].variable if test.op == "x--" else None
    if counter is None or counter.type.kind != "int" or counter.type.size < 4:
        return None
    if exits(loop) and not (stops_at_once or counter.type.scalar[0] == "u"):
        return None  # a negative count may mean no limit
    return test.children[0] if is_spent_by(setting, counter, loop, 1) else None


def is_spent_by(setting: Setting, variable: Variable, loop: Node, uses: int | None = None) -> bool:
    """Whether nothing sees what the loop leaves in it, and the loop names it that often."""
    named = setting.uses[variable]
    is_fresh = all(variable in declared_variables(loop_body(one)) for one in loops_around(loop))
    is_own = variable.type.space == "private" and variable not in setting.escaped
    is_named = uses in (None, sum(use.start >= loop.start for use in named))
    return is_own and is_fresh and is_named and all(use.end <= loop.end for use in named)


def _update(loop: Node) -> Node | None:
    """Its last statement, if that steps a variable of its test."""
    body = loop_body(loop)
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
    is_own = counter.type.space == "private" and counter not in setting.escaped
    if block is None or block.kind != "block" or not is_own:
        return None
    passed: list[Node] = []
    for statement in reversed(block.children[: block.children.index(loop)]):
        for step in reversed(statement.children if statement.kind == "declare" else [statement]):
            target = step.children[0].variable if step.op == "=" else step.variable
            if target is counter and step.children and step.kind in ("variable", "assign"):
                value = step.children[-1]
                hidden = {v.name for one in passed for v in declared_variables(one)}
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


def _head(setting: Setting, editor: Editor, loop: Node, start: Node, update: Node) -> str:
    """It takes the start from where it stood."""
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
    test = printed(editor, loop.test, {update: counter.name}.get)
    return f"for ({first} {test}; {editor.text(update)})"
