"""The macros and functions that a kernel is written with, and which of them a chain changes."""

import graphlib

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.expand import Span
from clwhy.frontend.preprocess import macros_at
from clwhy.frontend.tokens import Token, code_tokens
from clwhy.frontend.tree import Unit
from clwhy.transforms.chain import Chain
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.reach import Reach, written_span


def changed_parts(chain: Chain) -> dict[str, str]:
    """The new text of the kernel, and of each part that changed or that uses one which did."""
    old, new = parts_of(chain.original), parts_of(chain.kernel)
    changed = {name for name, text in new.items() if old.get(name) != text} | {*chain.kernel.names}
    words = {name: {token.text for token in names_in(text)} for name, text in new.items()}
    while users := {name for name in words.keys() - changed if words[name] & changed}:
        changed |= users
    return {name: text for name, text in new.items() if name in changed}


def names_in(text: str) -> list[Token]:
    """Those that may mean a macro or a function, which a member's does not."""
    tokens = (token for token in code_tokens(text) if token.kind == "name")
    return [t for t in tokens if not text[: t.start].rstrip(" ").endswith((".", "->"))]


def _written(unit: Unit, span: Span) -> str:
    """From the user's file, since the flat text has marks of its own."""
    flat = unit.expanded.flat
    first, last = flat.origin(span.start), flat.origin(span.end - 1)
    if first is None or last is None or first[0] != last[0]:
        return flat.for_driver[slice(*span)]
    return flat.source.files[first[0]][first[1] : last[1] + 1].replace("\r\n", "\n")


def parts_of(kernel: Kernel) -> dict[str, str]:
    """The text of the macros in force, then of the kernel's functions, each after its callees."""
    unit = kernel.program.unit
    assert unit
    start = written_span(unit, unit.functions[kernel.name]).start
    _, lines = macros_at(kernel.program.flat, kernel.predefined, start)
    used = {word for name in kernel.names for word in Reach(unit, name).words}
    reached = {function for name in kernel.names for function in unit.reachable(name)}
    spans = {name: Span(line.start, line.end) for name, line in lines.items() if name in used}
    callees = {
        function: {callee for node in unit.nodes_of(function) if (callee := unit.callee(node))}
        for function in sorted(reached, key=lambda function: function.start)
    }
    in_order = {f: sorted(called, key=lambda g: g.start) for f, called in callees.items()}
    try:
        for function in graphlib.TopologicalSorter(in_order).static_order():
            spans[function.name] = written_span(unit, function)
    except graphlib.CycleError:
        raise CannotRewriteError("the kernel's functions are recursive") from None
    for name in kernel.names:
        spans[name] = spans.pop(name)
    return {name: _written(unit, span).strip() for name, span in spans.items()}
