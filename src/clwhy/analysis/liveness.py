"""Whether a variable's value may still be read."""

import itertools

from clwhy.analysis.effects import declared_variables, read_before_set
from clwhy.frontend.tree import LOOPS, Node, Variable


def live_after(statement: Node) -> set[Variable]:
    """Those that later code may read before it sets them. The function must hold no goto."""
    found = set[Variable]()
    for inner, outer in itertools.pairwise([statement, *statement.ancestors()]):
        if outer.kind == "block":
            later = outer.children[outer.children.index(inner) + 1 :]
            found |= read_before_set(Node("block", inner.end, outer.end, children=later))
        elif outer.kind in LOOPS:
            again = outer.children[outer.kind == "for" :]
            found |= set().union(*map(read_before_set, again)) - declared_variables(inner)
    return found
