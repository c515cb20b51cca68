"""What a kernel may change, whatever its data: which arguments, and anything beside them."""

import itertools
import re
from dataclasses import dataclass

from clwhy.analysis.accesses import Access, AccessFinder, memory_type
from clwhy.analysis.builtins import does
from clwhy.analysis.pointers import Pointers, Targets
from clwhy.frontend.tree import LOOPS, Node, Unit, Variable

_ASSEMBLY = re.compile(r"\b(__)?asm(__)?\b")


@dataclass(frozen=True)
class Footprint:
    written: frozenset[int]  # the positions of the arguments that it may store to
    reaches_out: bool  # it prints, launches, uses pipes or holds assembly
    keeps_state: bool  # from launch to launch, outside its arguments
    prints: bool
    polls: bool  # a loop reads memory that is meant to change while it runs


def footprint(unit: Unit, kernel: str) -> Footprint:
    nodes, parameters = list(unit.nodes(kernel)), unit.functions[kernel].parameters
    finder, pointers = AccessFinder(unit, kernel), Pointers(unit, kernel)
    accesses = {node: access for node in nodes if (access := finder.at(node))}
    builtins = [node for node in nodes if node.kind == "call" and not unit.callee(node)]
    is_opaque = any(_ASSEMBLY.search(unit.text, f.start, f.end) for f in unit.reachable(kernel))
    is_opaque |= bool({call.op for call in builtins} & {f.name for f in unit.declarations})

    targets: Targets = {None} if is_opaque else set()
    for access in accesses.values():
        if (access.stores or access.atomic) and access.space not in ("private", "local"):
            targets.update(access.objects or [None])
    for call in builtins:
        if call not in accesses and not does(call, "print"):
            targets |= _handed_over(call, pointers, parameters)
    return Footprint(
        frozenset(at for at, own in enumerate(parameters) if own in targets or None in targets),
        reaches_out=is_opaque or any(does(call, "external") for call in builtins),
        keeps_state=any(_lasts(node.variable, unit) for node in nodes if node.variable),
        prints=any(does(call, "print") for call in builtins),
        polls=any(map(_is_polled, accesses.values())),
    )


def _handed_over(call: Node, pointers: Pointers, parameters: list[Variable]) -> Targets:
    """A builtin that is no plain access may write through any pointer or image that it gets."""
    targets: Targets = set()
    for argument in call.children:
        if argument.type.is_address:
            targets |= pointers.targets(argument)
        elif argument.type.kind == "opaque" and not does(call, "read-only"):
            targets.update(own for own in parameters if own.type.kind == "opaque")
    return targets


def _lasts(variable: Variable, unit: Unit) -> bool:
    """At program scope, or static in a function."""
    ctype = variable.type
    while ctype.kind == "array" and ctype.element and ctype.space == "private":
        ctype = ctype.element
    is_fixed = ctype.kind != "pointer" and (ctype.space == "constant" or ctype.const)
    if variable.is_parameter or is_fixed:
        return False
    return ctype.space == "global" or variable in unit.constants


def _is_polled(access: Access) -> bool:
    is_fresh = access.operand_type.volatile or does(access.node, "atomic-load")
    is_fresh |= any(memory_type(variable).volatile for variable in access.objects)
    retries = does(access.node, "compare-exchange")
    if access.space != "global" or not (is_fresh or access.atomic) or retries:
        return False
    around = [access.node, *access.node.ancestors()]
    return any(
        loop.kind in LOOPS and (part is loop.test or (is_fresh and not access.stores))
        for part, loop in itertools.pairwise(around)
    )
