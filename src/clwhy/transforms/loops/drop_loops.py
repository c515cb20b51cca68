"""Writes the loops that take at most one turn as tests."""

from clwhy.analysis.effects import changed_variables, declared_variables, is_pure
from clwhy.analysis.jumps import continues, exits
from clwhy.analysis.liveness import live_after
from clwhy.analysis.values.loops import first_value, loops_around
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.ndrange.ids import replace_all, require_own_code
from clwhy.transforms.preconditions import INT_MAX
from clwhy.transforms.setting import Setting


class DropLoops(Transform, frozen=True):
    """As one over a work-item's rows that has one row, or that strides past the data's end."""

    def rewrite(self, setting: Setting) -> Applied:
        loops = [n for n in setting.body.walk() if n.kind == "for" and _is_single(setting, n)]
        if not loops or setting.has_goto:
            raise CannotRewriteError("no loop is proved to end after one turn")
        editor = Editor(setting.unit)
        write_as_tests(setting, editor, loops)
        return Applied(editor.source())


def write_as_tests(setting: Setting, editor: Editor, loops: list[Node]) -> None:
    """Each lies in a block, where its counter hides nothing."""
    require_own_code(setting, loops)
    for node in loops:
        start, test, step, _ = node.children
        text, ending = setting.unit.text, "" if start.kind == "declare" else ";"
        editor.replace_range(editor.hinted_start(node), text.index("(", node.start) + 1, "")
        editor.replace_gap(start.end, test.start, f"{ending}\n{editor.indentation(node)}if (")
        editor.replace_gap(test.end, step.start, "")
    replace_all(setting, editor, {node.children[2]: "" for node in loops})


def _is_single(setting: Setting, loop: Node) -> bool:
    start, test, update, body = loop.children
    if (test.kind, test.op) != ("binary", "<") or not _can_be_test(setting, loop):
        return False
    counter, bound = test.children[0].bare.variable, test.children[1]
    own = [step for step in _steps(update) if step.children[0].variable is counter]
    first = counter and first_value(start, counter)
    if not first or [step.op for step in own] not in (["+="], ["++"], ["x++"]):
        return False
    inside = changed_variables(body) | changed_variables(test)
    inside |= changed_variables(start) if start.kind == "declare" else set()
    steps = own[0].children[1:]
    is_whole = all(n.type.is_integer and n.type.size >= 4 for n in (own[0], *test.children, *steps))
    if counter in inside or not is_whole or not is_pure(setting.survey, test):
        return False
    bounds, read, prover = _values(setting, bound), setting.polynomial, setting.prover
    second = read(first) + (read(steps[0]) if steps else Polynomial.of(1))
    claims = [second - read(one) for one in bounds]
    claims += [read(first), second, Polynomial.of(INT_MAX) - second]
    claims += [read(one) for one in bounds if bounds != [bound]]  # or else converting it wraps
    if any(c.reads_memory or not setting.changed.isdisjoint(c.symbols) for c in claims):
        return False
    return all(prover.is_nonnegative_at(claim, loop) for claim in claims) and all(
        map(prover.is_exact, [first, *steps, *bounds])
    )


def _values(setting: Setting, bound: Node) -> list[Node]:
    """All that it is ever given, if it is a variable that branches set."""
    held, definitions = bound.bare.variable, setting.definitions
    if held is None or held.is_parameter or held not in setting.changed - setting.escaped:
        return [bound]
    given = [value for value in definitions.given.get(held, []) if not loops_around(value)]
    is_all = held.type.space == "private" and len(given) == len(definitions.changes[held])
    return given if is_all else [bound]


def _steps(update: Node) -> list[Node]:
    is_list = (update.kind, update.op) == ("binary", ",")
    return [step for part in update.children for step in _steps(part)] if is_list else [update]


def _can_be_test(setting: Setting, loop: Node) -> bool:
    """Nothing misses its step, and what it declares may stand in the block around it."""
    start, _, update, _ = loop.children
    for step in _steps(update):
        target = step.children[0] if step.changes_operand else None
        if not (target and target.kind == "name" and target.type.space == "private"):
            return False
        if not all(is_pure(setting.survey, part) for part in step.children):
            return False
    if changed_variables(update) & (live_after(loop) | setting.escaped):
        return False
    block, names = loop.parent, {variable.name for variable in declared_variables(start)}
    if block is None or block.kind != "block" or continues(loop):
        return False
    own = set(loop.walk())
    taken = {n.variable.name if n.variable else n.op for n in block.walk() if n not in own}
    taken |= {parameter.name for parameter in setting.kernel.parameters}
    return names.isdisjoint(taken) and all(jump.kind == "return" for jump in exits(loop))
