"""Whether a variable's value may still be read."""

import itertools

from clwhy.analysis.effects import declared_variables, read_before_set, read_behind
from clwhy.frontend.tree import LOOPS, Node, Variable


def live_after(statement: Node) -> set[Variable]:
    """Those that later code may read before it sets them. The function must hold no goto."""
    found = set[Variable]()
    for inner, outer in itertools.pairwise([statement, *statement.ancestors()]):
        if outer.kind == "block":
            found |= read_behind(outer)[inner]
        elif outer.kind in LOOPS:
            again = outer.children[outer.kind == "for" :]
            found |= set().union(*map(read_before_set, again)) - declared_variables(inner)
    return found
