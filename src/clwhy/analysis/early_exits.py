"""Finds a return that only some work-items of a group take, ahead of a barrier."""

from clwhy.analysis.effects import synchronises
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.polynomial import is_id
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node


def exit_before_barrier(survey: Survey) -> Node | None:
    body, indexes = survey.unit.functions[survey.kernel].body, Indexes(survey)
    assert body
    waits = [n.start for n in body.walk() if n.kind == "call" and synchronises(survey, n)]
    for node in body.walk():
        if node.kind == "return" and node.start < max(waits, default=0):
            tests = (outer.children[0] for outer in node.ancestors() if outer.kind == "if")
            symbols = (symbol for test in tests for symbol in indexes.of(test).symbols)
            if any(map(is_id, symbols)):
                return node
    return None
