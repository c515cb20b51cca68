"""Lets a loop that walks along memory take several turns from aligned vectors.

The turns keep their order, so a sum comes out as before.
"""

from __future__ import annotations

import re

from clwhy.analysis.accesses import WIDEST_REQUEST
from clwhy.analysis.effects import accesses_in, changed_variables, used_variables
from clwhy.analysis.jumps import exits
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.expand import Span
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.printing import UNROLL
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.wide.numbers import atoms, constant_part, of
from clwhy.transforms.wide.staging import Stager
from clwhy.transforms.wide.stretches import copy_lines, settle_all, walker_at, windows_around
from clwhy.transforms.wide.turns import Turns, turns_of
from clwhy.transforms.wide.values import LaneValue
from clwhy.transforms.wide.walker import Walker
from clwhy.transforms.wide.writer import WindowWriter


class WidenLoop(Transform, frozen=True):
    """If `staged`, the group fetches its work-items' stretches together, through local memory."""

    loop: Site
    turns: PowerOfTwo
    staged: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        loop = setting.at(self.loop, "for")
        if loop.kind not in ("for", "while") or exits(loop) or self.turns < 2:
            raise CannotRewriteError("the loop may end in the middle of a vector", loop)
        walker = walker_at(setting, [loop], self.turns)
        if loop.kind == "for":
            walker.run(loop.children[0])
        count = turns_of(walker, loop, self.turns)
        repeated = loop.children[1:] if loop.kind == "for" else loop.children
        accesses = [access for part in repeated for access in accesses_in(setting.survey, part)]
        copies = _enter(
            walker, loop, repeated, any(a.stores and a.space == "global" for a in accesses)
        )
        walker.uses, entered = [], dict(walker.held)
        walker.turn(loop)
        walker.held = entered
        if not (windows := windows_around(walker, repeated, accesses, self.staged)):
            raise CannotRewriteError("the loop walks along no aligned vectors", loop)
        setting.require_no_alias({w.buffer for w in windows})
        if self.staged and not count.is_alike:
            raise CannotRewriteError("the work-items' loops differ in length", loop)
        writer = Stager(walker, windows, loop) if self.staged else WindowWriter(walker, windows)
        walker.numbers.settle()
        advances = _advances(walker, writer, loop, copies)
        _print(writer, advances, setting, loop, count, copies, walker.lane.name, self.turns)
        has_floats = any(node.type.kind == "float" for node in loop.walk())
        return Applied(walker.editor.source(), exactness="reordered" if has_floats else "identical")


def _enter(walker: Walker, loop: Node, repeated: list[Node], saves: bool) -> dict[Variable, str]:
    """Each variable then holds what it does in the lane's turn of any stretch."""
    turns = len(walker.lane.values or ())
    before, starts = walker.growth(loop), dict(walker.held)
    changed = set().union(*map(changed_variables, repeated))
    added = dict.fromkeys(changed, 0)
    for variable in changed:
        walker.held[variable] = walker.algebra.unknown()
        if variable in before and not starts[variable].needs:
            first, atom = starts[variable], walker.numbers.atom()
            step, start = before[variable].amount.constant, constant_part(first.amount)
            if variable.type.is_integer and step in (1, -1):  # as from 1 up, or from `n - 1` down
                added[variable] = start % (turns if step < 0 else min(turns, WIDEST_REQUEST))
            atom.parts = first.amount - of(added[variable]), before[variable].amount * of(turns)
            atom.buffer = next((one.buffer for one in atoms(first.amount) if one.buffer), None)
            walker.held[variable] = LaneValue(of(atom), is_cast=first.is_cast)
    copies = settle_all(walker, repeated, saves)
    growth = walker.growth(loop)
    for variable in changed:
        if variable in growth and variable in walker.held:
            held = walker.held[variable]
            for atom in atoms(held.amount) if added[variable] else ():
                atom.name = f"({atom.name} - {added[variable]})"
            amount = held.amount + of(added[variable]) + growth[variable].amount * of(walker.lane)
            walker.held[variable] = held._replace(amount=amount, varies=True)
        else:
            walker.held[variable] = walker.algebra.unknown()
    return copies


def _advances(
    walker: Walker, writer: WindowWriter, loop: Node, copies: dict[Variable, str]
) -> list[str]:
    """A pointer that only led to what windows now hold moves once for all the turns."""
    body, growth, lines = loop.children[-1], walker.growth(loop), []
    stepped = set().union(*map(used_variables, loop.children[2:-1]))
    stepped |= set().union(*map(changed_variables, loop.children[:-1]))
    for variable in sorted(writer.only_in_addresses([body]) - stepped, key=lambda one: one.start):
        step = growth[variable].amount.constant if variable in growth else None
        if step and variable.type.kind == "pointer":
            writer.unchanged.add(variable)
            count = step * len(walker.lane.values or ()) // variable.type.stride
            lines.append(f"{variable.name} {'+' if count > 0 else '-'}= {abs(count)};")
            for atom in atoms(walker.held[variable].amount) if variable in copies else ():
                atom.name = variable.name if atom.name == copies[variable] else atom.name
    return lines


def _print(
    writer: WindowWriter,
    advances: list[str],
    setting: Setting,
    loop: Node,
    count: Turns,
    copies: dict[Variable, str],
    lane: str,
    turns: int,
) -> None:
    editor, body, step = writer.editor, loop.children[-1], writer.step
    whole, inside = writer.written(loop), writer.written(body)
    header = Span(whole.start, setting.unit.expanded.end_before(body.start))
    if re.search(r"(?m)^\s*#", editor.written(Span(whole.start, inside.start))):
        raise CannotRewriteError("a preprocessor directive is in the way", loop)
    opening, update = (
        loop.children[n] if loop.kind == "for" and loop.children[n].kind != "empty" else None
        for n in (0, 2)
    )
    repeated = set().union(*map(used_variables, filter(None, (update, body))))
    if count.taken and count.taken.children[0].variable in repeated:
        raise CannotRewriteError("the loop reads what its test counts down", loop)
    start = editor.text(opening).rstrip("; ") if opening else ""
    # The update belongs to the turn, so it may still use the lane's place in a window.
    steps = [*map(writer.text, filter(None, (update, count.taken))), f"{lane}++"]
    head = f"for (int {lane} = 0; {lane} < {turns}; {', '.join(steps)})"
    edits = [*writer.unrolling(), *writer.edits([body]), Edit(*header, head)]
    lines = [*writer.loads(), UNROLL, *writer.lines(whole, edits), *writer.stores(), *advances]
    lines = writer.indented([*copy_lines(setting, copies, lines), *lines], step)
    test = count.whole or editor.text(loop.test)
    if count.whole is None:
        lines = [f"for ({start}; {test};) {{" if start else f"while ({test}) {{", *lines, "}"]
    else:
        declares, rest = bool(opening and opening.kind == "declare"), list[Edit]()
        lines = [f"while ({test}) {{", *lines, "}"]
        if opening:
            span = writer.written(opening) if declares else editor.span(opening.start, opening.end)
            lines, rest = [f"{start};", *lines], [Edit(*span, ";" * declares)]
        lines += writer.lines(whole, rest)
        if declares or loop.parent is None or loop.parent.kind != "block":
            lines = ["{", *writer.indented(lines, step), "}"]
    before = editor.written(Span(max(whole.start - 200, 0), whole.start))
    hint = re.search(r"#\s*pragma unroll[^\n]*\n\s*\Z", before)
    text = "\n".join(writer.indented(lines, editor.indentation(loop))).lstrip()
    editor.edit_written(Edit(whole.start - (len(hint[0]) if hint else 0), whole.end, text))
