"""Gives each iteration of a loop a work-item, whose id along a new dimension is the counter.

The loop becomes a test, so a triangle becomes a guarded square, and a loop inside it can be tiled.
What the kernel stores outside the loop is left to the first of those work-items.
"""

from clwhy.analysis import effects, paths
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.prover.dependence import conflicting
from clwhy.analysis.values.loops import CountedLoop
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.declarators import can_outlive
from clwhy.transforms.formulas import Formula, number
from clwhy.transforms.loops.parallel_loops import (
    carried_variables,
    require_independent,
    steady_loops,
)
from clwhy.transforms.loops.spread_loop import make_room
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import LIMIT, AtMost, NoOffset
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import declaration


class LoopToId(Transform, frozen=True):
    """The new dimension is the first."""

    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        ids.require_lone_items(setting)
        node = setting.at(self.loop, "for")
        loop = next((one for one in steady_loops(setting) if one.node is node), None)
        if loop is None or loop.sign < 0 or loop.step or effects.body_of(node) is not setting.body:
            raise CannotRewriteError("the kernel has no such loop that counts up in ones", node)
        _require_free(setting, loop)
        stores, extent = _stores_outside(setting, loop), _extent(setting, loop)
        setting.require(NoOffset(), AtMost(number(1), extent), AtMost(extent, number(LIMIT)))
        room, editor = make_room(setting, leading=True), Editor(setting.unit)
        ids.require_own_code(setting, [node])
        header = {part for one in node.children[:3] for part in one.walk()}
        ids.replace_all(setting, editor, {n: t for n, t in room.texts.items() if n not in header})
        _write(setting, editor, loop, room.texts, extent)
        for statement in stores:
            editor.wrap(statement.start, statement.end, "if (get_global_id(0) == 0) ", "")
        return Applied(editor.source(), room.launch_map(1).with_size(0, extent), elastic=(0,))


def _require_free(setting: Setting, loop: CountedLoop) -> None:
    node, survey = loop.node, setting.survey
    if survey.unseen or has_jump(loop.body) or any(one.atomic for one in survey.accesses):
        raise CannotRewriteError("the loop jumps, or has effects that cannot be followed", node)
    if carried_variables(setting, loop):
        raise CannotRewriteError("each iteration needs a value from the one before", node)
    left = effects.changed_variables(node)
    if any(use.start >= node.end for variable in left for use in setting.uses[variable]):
        raise CannotRewriteError("the code behind the loop needs its last iteration", node)
    ends = (loop.first, loop.bound)
    is_whole = all(end.type.scalar == loop.counter.type.scalar for end in ends)
    if not is_whole or any(effects.accesses_in(survey, end) for end in ends):
        raise CannotRewriteError("the loop's ends are loaded, or of another type", node)
    require_independent(setting, loop)


def _stores_outside(setting: Setting, loop: CountedLoop) -> list[Node]:
    """The statements. Whatever meets one of their stores must lie in them too."""
    survey = setting.survey
    outside = [a for a in effects.accesses_outside(survey, [loop.body]) if a.space != "private"]
    statements = []
    for store in (access for access in outside if access.stores):
        statement = store.node.parent
        is_plain = statement and statement.parent and statement.parent.kind == "block"
        if not (statement and is_plain and effects.body_of(statement) is setting.body):
            raise CannotRewriteError("a store outside the loop is no statement", store.node)
        operands = (*store.node.children, *statement.children[1:])
        if statement.kind != "assign" or not all(effects.is_pure(survey, o) for o in operands):
            raise CannotRewriteError("a store outside the loop does more", store.node)
        statements.append(statement)
    once = {part for statement in statements for part in statement.walk()}
    for pair in conflicting(outside):
        if shared := next((access for access in pair if access.node not in once), None):
            raise CannotRewriteError(
                "each work-item would read what one of them stores", shared.node
            )
    return statements


def _extent(setting: Setting, loop: CountedLoop) -> Formula:
    """No counter reaches it: the bound; or, if that is an id's, an argument or a size beyond it."""
    prover, extra = setting.prover, Polynomial.of(int(loop.comparison == "<="))
    is_exact = prover.is_exact(loop.first) and prover.is_exact(loop.bound)
    if not (is_exact and prover.is_nonnegative(setting.polynomial(loop.first))):
        raise CannotRewriteError("the loop may start below zero", loop.node)
    if formula := setting.formula_if_known(setting.polynomial(loop.bound) + extra):
        return formula
    tested = (effects.used_variables(g.test) for g in paths.guards(setting.survey, loop.node))
    arguments = sorted(set().union(*tested) & setting.numbers.keys(), key=lambda v: v.start)
    sizes = [ids.item("get_global_size", d) for d in range(setting.dimensions)]
    for extent in (*map(Polynomial.of, arguments), *sizes):
        if prover.lies_within([loop.bound], Polynomial.of(-LIMIT), extent - extra):
            return setting.formula(extent)
    raise CannotRewriteError("the host cannot tell how far the loop counts", loop.node)


def _write(
    setting: Setting, editor: Editor, loop: CountedLoop, texts: dict[Node, str], extent: Formula
) -> None:
    node, counter, body = loop.node, loop.counter, setting.body
    first, bound = (ids.operand(editor, end, texts) for end in (loop.first, loop.bound))
    tests = [f"{counter.name} >= {first}"] * (loop.first.value != 0)
    # The launch is rounded up. A test at the top shows that this adds nothing. It must spare the
    # first work-item, which stores outside the loop, and the guard keeps only the extent above 0.
    is_extent = setting.formula_if_known(setting.polynomial(loop.bound)) is not None
    if is_extent and setting.is_same_for_all(loop.bound):
        beyond = f"{'>=' if loop.comparison == '<' else '>'} {bound}"
    else:
        beyond = f">= {extent}" if extent.op == "argument" else ""
        tests.append(f"{counter.name} {loop.comparison} {bound}")
    if beyond:
        step = editor.indent_step(body)
        guard = f"\n{step}if (get_global_id(0) {beyond})\n{step}{step}return;"
        editor.wrap(body.start, body.start + 1, "", guard)
    is_own = node.children[0].kind == "declare"
    if is_own and not can_outlive(setting.unit, node, counter):
        raise CannotRewriteError("two variables have the same name", node)
    target = declaration(setting.unit, counter, const=True) if is_own else counter.name
    editor.surround(node, [f"{target} = get_global_id(0);"])
    header_end = setting.unit.text.rindex(")", node.start, loop.body.start) + 1
    head = f"if ({' && '.join(tests)})" if tests else ""
    editor.replace_range(editor.hinted_start(node), header_end, head)
    if not (tests or editor.comments(header_end, loop.body.start)):
        editor.replace_gap(header_end, loop.body.start, "")
