"""Ends with a barrier each stretch of barriers that a path can go round.

Without it, PoCL 3 may send a whole group the way of its first work-item at a branch behind the last
of them. A group that gets to the stretch gets there whole, so one more barrier is harmless.
"""

import itertools
import re
from collections.abc import Iterator

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    body_of,
    changed_variables,
    reads_memory,
    used_variables,
    with_callees,
)
from clwhy.analysis.jumps import has_jump, stays_within
from clwhy.analysis.survey import Survey
from clwhy.analysis.taint import LANE, Taint
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import JUMPS, Node
from clwhy.transforms.branches import BRANCHES
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.printing import BARRIER, negated, unbracketed

_CLOSING = f"{BARRIER}  /* PoCL needs the group to meet again. */"


def rejoined(kernel: Kernel) -> Kernel:
    if not (unit := kernel.program.unit) or not kernel.survey:
        return kernel
    editor, closed = Editor(unit), set[Node]()
    for name in kernel.names:
        survey = kernel.survey if name == kernel.name else Survey(unit, name)
        for stretch, tail in _Stretches(survey).open_ones():
            if stretch not in closed:
                closed.add(stretch)
                _close(editor, stretch, tail)
    for branch in _Stretches(kernel.survey).forks() if closed else ():
        _part_arms(editor, branch)
    return kernel.with_source(editor.source()) if closed else kernel


class _Stretches:
    def __init__(self, survey: Survey):
        self._survey = survey

    def open_ones(self) -> Iterator[tuple[Node, list[Node]]]:
        """Each with its statements behind the last barrier."""
        unit = self._survey.unit
        if not any(does(node, "barrier") for node in self._survey.nodes):
            return
        self._taint = Taint(self._survey)
        arms = [arm for n in self._survey.nodes if n.kind == "if" for arm in n.children[1:]]
        bodies = (function.body for function in unit.reachable(self._survey.kernel))
        for stretch in (*arms, *filter(self._is_left_early, filter(None, bodies))):
            if self._waits(stretch) and self._parts_at_its_end(stretch):
                last, *rest = self._tail(stretch)
                jumps = [n for n in last.walk() if n.kind in JUMPS and not stays_within(n, last)]
                places = [last] * (not self._always_waits(last)) + jumps
                if any(LANE in self._taint.control(place) for place in places):
                    raise CannotRewriteError("PoCL may miscompile what follows this barrier", last)
                yield stretch, rest

    def forks(self) -> list[Node]:
        """The kernel's outermost branches that have barriers in both arms."""
        body = self._survey.unit.functions[self._survey.kernel].body
        both = (one for one in (body.children if body else ()) if one.kind == "if")
        return [one for one in both if [*map(self._waits, one.children[1:])] == [True, True]]

    def _always_waits(self, node: Node) -> bool:
        callee = self._survey.unit.callee(node)
        parts = [callee.body] if callee and callee.body else node.children
        if node.kind in (*BRANCHES, *JUMPS) or node.op in ("&&", "||"):
            return False
        ahead = itertools.takewhile(lambda part: node.kind != "block" or not has_jump(part), parts)
        return does(node, "barrier") or any(map(self._always_waits, ahead))

    def _waits(self, node: Node) -> bool:
        return any(does(part, "barrier") for part in with_callees(self._survey, node))

    def _tail(self, stretch: Node) -> list[Node]:
        """From the last statement with a barrier."""
        row = stretch.children if stretch.kind == "block" else [stretch]
        return row[max(at for at, one in enumerate(row) if self._waits(one)) :]

    def _is_left_early(self, body: Node) -> bool:
        end = self._tail(body)[0].start if self._waits(body) else 0
        return any(node.kind == "return" and node.start < end for node in body.walk())

    def _parts_at_its_end(self, stretch: Node) -> bool:
        last, *rest = self._tail(stretch)
        nodes = (part for one in rest for part in with_callees(self._survey, one))
        tests = (n.test for n in nodes if n.kind in BRANCHES or n.op in ("&&", "||"))
        if any(LANE in self._taint.of(test) for test in tests):
            return True
        callee = self._survey.unit.callee(last)
        if callee and callee.body:
            return not self._is_left_early(callee.body) and self._parts_at_its_end(callee.body)
        return last.kind == "block" and self._parts_at_its_end(last)


def _close(editor: Editor, stretch: Node, tail: list[Node]) -> None:
    """A return behind the last barrier becomes a test around the rest."""
    last = stretch.children[-1] if stretch.kind == "block" else stretch
    if tail and last.kind in JUMPS and not any(map(has_jump, tail[:-1])):
        editor.surround(last, [_CLOSING])
        return
    step, closing = editor.indent_step(stretch) if tail else "", list[str]()
    for exit_ in filter(has_jump, tail):
        if closing or not _only_returns(exit_) or not _ends_function(stretch) or exit_ is last:
            raise CannotRewriteError("PoCL may miscompile this jump behind a barrier", exit_)
        test = unbracketed(negated(exit_.test, editor.text(exit_.test)))
        test = re.sub(r"^(get_\w+\(\d\)) <= 0$", r"\1 == 0", test)
        editor.replace_range(exit_.start, editor.unit.statement_end(exit_), f"if ({test}) {{")
        editor.indent(exit_.end - 1, editor.unit.statement_end(last), step)
        closing = ["}"]
    editor.surround(last, after=[*closing, _CLOSING])


def _part_arms(editor: Editor, branch: Node) -> None:
    """PoCL still goes wrong where both arms end alike, so the second gets a test of its own.

    That takes a test which stays as it was, as that of `Specialise` does.
    """
    body, text, test = body_of(branch), editor.unit.text, branch.test
    is_given = all(one.is_parameter for one in used_variables(test))
    is_steady = used_variables(test).isdisjoint(changed_variables(body)) and not reads_memory(test)
    calls = (node for node in test.walk() if node.kind == "call")
    is_plain = all(call.op in ("get_local_size", "signbit") for call in calls)
    may_leave = any(node.kind in ("return", "goto") for node in body.walk())
    if is_given and is_steady and is_plain and not may_leave:
        at, margin = text.index("else", branch.children[1].end), editor.indentation(branch)
        lines = f"{BARRIER}\n{margin}if (!({editor.text(test)}))"
        editor.replace_range(at, at + len("else"), lines)


def _only_returns(node: Node) -> bool:
    kinds = [part.kind for arm in node.children[1:] for part in arm.walk() if part.kind != "block"]
    return node.kind == "if" and len(node.children) == 2 and kinds == ["return"]


def _ends_function(node: Node) -> bool:
    outer = node.parent
    if outer is None:
        return True
    is_last = outer.kind == "if" or (outer.kind == "block" and outer.children[-1] is node)
    return is_last and _ends_function(outer)
