"""Whether all parts turn a loop equally often, though its counter and its bound differ among them.

So it is in `for (a = first; a <= first + width - 1; a += TILE)`, whatever `first` is.
"""

from collections.abc import Callable, Iterable

from clwhy.analysis.effects import changed_variables, has_effects, reads_memory, used_variables
from clwhy.analysis.jumps import continues
from clwhy.analysis.recipes import loop_body
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem, is_load
from clwhy.frontend.tree import Node, Variable

_Varies = Callable[[Node], object]


def has_equal_trips(facts: Facts, loop: Node, varies: _Varies, seeds: Iterable[Node]) -> bool:
    """Signed integers and pointers cannot wrap, so only the difference of the sides counts."""
    test = loop.test.bare
    if test.kind != "binary" or test.op not in ("<", "<=", ">", ">=", "!=") or continues(loop):
        return False
    if has_effects(facts.unit, test) or reads_memory(test):
        return False
    if not all(s.type.kind == "pointer" or s.type.scalar in ("int", "long") for s in test.children):
        return False
    left, right = map(facts.exact.polynomial, test.children)
    gap = left - right
    for counter in changed_variables(loop) & used_variables(test):
        first = _first_value(facts, counter, loop, varies)
        if first is None or (gap.coefficient(counter) or Polynomial()).constant not in (1, -1):
            return False
        start = facts.exact.polynomial(first)
        if not all(_holds_still(facts, symbol) for symbol in start.symbols):
            return False
        gap = gap.substituted({counter: start})
    seeded = {symbol for seed in seeds for symbol in facts.exact.polynomial(seed).symbols}
    return all(_is_common(facts, symbol) and symbol not in seeded for symbol in gap.symbols)


def _first_value(facts: Facts, counter: Variable, loop: Node, varies: _Varies) -> Node | None:
    """If it is set once ahead of the loop, and each turn adds the same in all parts."""
    changes = facts.definitions.changes.get(counter, [])
    given = facts.definitions.given.get(counter, [])
    if counter.is_parameter or counter in facts.escaped or len(given) != 1:
        return None
    if counter.type.kind != "pointer" and counter.type.scalar not in ("int", "long"):
        return None
    first, *steps = changes
    if given[0].parent is not first or _holder(first) not in (loop, loop.parent):
        return None
    if loops_around(first) != loops_around(loop) or first.start > loop.test.start:
        return None
    body = loop_body(loop)
    for step in steps:
        is_regular = _holder(step) in (loop, body) and loops_around(step)[:1] == [loop]
        if not is_regular or step.op.strip("x") not in ("++", "--", "+=", "-="):
            return None
        for amount in step.children[1:]:
            may_wrap = counter.type.kind == "int" and amount.type.scalar != counter.type.scalar
            if may_wrap or varies(amount):
                return None
    return given[0]


def _holder(change: Node) -> Node | None:
    """The block or the loop in which it stands as a statement."""
    return next((o for o in change.ancestors() if o.kind != "declare" and o.op != ","), None)


def _holds_still(facts: Facts, symbol: Symbol) -> bool:
    return not (is_load(symbol) or (isinstance(symbol, Variable) and symbol in facts.changed))


def _is_common(facts: Facts, symbol: Symbol) -> bool:
    if isinstance(symbol, WorkItem):
        return symbol.function not in ("get_global_id", "get_group_id")
    is_given = isinstance(symbol, Opaque) or symbol in facts.numbers
    return is_given and _holds_still(facts, symbol)
