"""Finds a place in a sliding window, which is the same for all though the window is not."""

from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import counted_loops, loops_around
from clwhy.analysis.values.polynomial import Opaque, Polynomial, is_id
from clwhy.frontend.tree import Node, Variable


def window_loops(facts: Facts, node: Node, as_if_unclamped: bool = False) -> frozenset[Node]:
    """Those whose trips, with the arguments, settle `j - i`, where j counts from `i - radius`."""
    if (node.kind, node.op, node.type.scalar) != ("binary", "-", "int"):
        return frozenset()
    around = [loop for loop in counted_loops(loops_around(node)) if node.start >= loop.body.start]
    if not around:
        return frozenset()
    read = facts.polynomial if as_if_unclamped else facts.exact.polynomial
    value, loops = read(node), dict[Variable, Node]()
    for loop in around:
        if loop.counter in value.symbols:
            first = _unclamped(read(loop.first)) if as_if_unclamped else read(loop.first)
            given = {symbol for symbol in first.symbols if not is_id(symbol)}
            given |= set() if as_if_unclamped else loop.distance(read).symbols
            if not given <= facts.numbers.keys() or loop.counter.type.scalar != "int":
                return frozenset()
            # From here on the counter stands for how far it has come.
            value = value.substituted({loop.counter: first + Polynomial.of(loop.counter)})
            loops[loop.counter] = loop.node
    return frozenset(loops.values() if value.symbols <= {*facts.numbers, *loops} else ())


def _unclamped(first: Polynomial) -> Polynomial:
    symbol = first.symbol
    if isinstance(symbol, Opaque) and symbol.name.startswith("call max "):
        return next((one for one in symbol.operands if any(map(is_id, one.symbols))), first)
    return first
