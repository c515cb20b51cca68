"""Whether a variable's value may still be read."""

import itertools

from clwhy.analysis.effects import (
    body_of,
    changed_variables,
    declared_variables,
    read_before_set,
    read_behind,
)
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


def must_be_entered(loop: Node) -> bool:
    """Whether later code reads a variable that gets its first value only in the loop's body."""
    inside = set(loop.children[-1].walk())
    ahead = [n for n in body_of(loop).walk() if n.start < loop.end and n not in inside]
    unset = {n.variable for n in ahead if n.kind == "variable" and not n.children}
    for change in (n for n in ahead if n.changes_operand or n.takes_address):
        unset -= changed_variables(change)
    return bool(unset & changed_variables(loop.children[-1]) & live_after(loop))
