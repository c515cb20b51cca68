"""Bounds on the active ids that are the same for a whole launch, but that no host can read.

They come from a vector or a struct that is passed by value, or from a fixed place in a buffer.
"""

from collections import defaultdict
from dataclasses import dataclass

from clwhy.analysis.accesses import Access
from clwhy.analysis.active.cases import Cases
from clwhy.analysis.active.execution import condition_of
from clwhy.analysis.active.host import HostChoices, direct_symbols
from clwhy.analysis.active.ids import effects_of, spelled
from clwhy.analysis.effects import has_effects, used_variables
from clwhy.analysis.prover.inequalities import ONE, constant_term
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.prover.symbolic import in_order, order_of
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem, wrap_types
from clwhy.frontend.tree import VOID, Node, Variable

_FIRST_SERIAL = -(10**8)  # below those of all other symbols
_LARGEST_FACTOR = 2**16


@dataclass(frozen=True)
class Ranges:
    """Each end is linear in 32-bit values, so a long holds it."""

    host: HostChoices
    ends: dict[int, tuple[list[Polynomial], list[Polynomial]]]  # first ids, and those past the last
    meanings: dict[Symbol, Node | Opaque]  # of the symbols that the host does not know


def ranges_on_device(facts: Facts, prover: Prover) -> Ranges:
    """Of the global ids, in a launch without an offset. Only dimensions with such a bound count."""
    host, level, names = HostChoices(facts), "get_global_id", _Names(facts)
    found = Ranges(host, {}, names.meanings)
    condition = condition_of(facts, effects_of(facts, "get_global_id"), names.leaves)
    condition = condition.substituted(spelled("get_global_id", len(facts.launch.global_size)))
    cases = Cases(host, prover).of(names.folded(condition))
    ends = defaultdict[int, tuple[list[Polynomial], list[Polynomial]]](lambda: ([], []))
    for value in in_order(frozenset.intersection(*cases) if cases else ()):
        for d in range(3):
            own = Polynomial.of(WorkItem(level, d))
            if names.is_bound(own - value):
                ends[d][0].append(own - value)
            elif names.is_bound(value + own):
                ends[d][1].append(value + own + ONE)
    for d, (lows, highs) in sorted(ends.items()):
        if any(not names.meanings.keys().isdisjoint(end.symbols) for end in lows + highs):
            found.ends[d] = lows, highs
    return found


def has_values_on_device(facts: Facts) -> bool:
    return bool(_Names(facts).leaves)


def fixed_offset(facts: Facts, access: Access) -> int | None:
    """Of a load that gives the same to all, unless its buffer overlaps one that is written."""
    written = {one for other in facts.survey.accesses if other.stores for one in other.objects}
    offset = facts.offset(access)
    is_still = access.space in ("global", "constant") and written.isdisjoint(access.objects)
    return offset.constant if offset and is_still and not facts.survey.unseen else None


class _Names:
    def __init__(self, facts: Facts):
        self._facts = facts
        self.meanings: dict[Symbol, Node | Opaque] = {}
        self._symbols: dict[object, Variable] = {}
        self._folded: dict[Polynomial, Polynomial] = {}
        self.leaves = {
            node: self._symbol(facts.unit.text[node.start : node.end], node)
            for node in facts.nodes
            if self._is_leaf(node)
        }

    def _is_leaf(self, node: Node) -> bool:
        facts, ctype = self._facts, node.type
        if ctype.kind != "int" or ctype.width > 1 or ctype.size > 4 or node.value is not None:
            return False
        if node.kind not in ("swizzle", "member", "index", "unary"):
            return False
        used = used_variables(node)
        if not used <= set(facts.parameters) - facts.changed or has_effects(facts.unit, node):
            return False
        if (access := facts.survey.access_at.get(node)) and access.space != "private":
            offset = fixed_offset(facts, access)
            return len(used) == 1 and offset is not None and offset >= 0
        is_part = all(part.kind in ("swizzle", "member", "name") for part in node.walk())
        return is_part and not any(part.type.is_address for part in node.walk())

    def _symbol(self, key: object, meaning: Node | Opaque) -> Variable:
        if key not in self._symbols:
            ctype = meaning.type if isinstance(meaning, Node) else VOID
            self._symbols[key] = Variable("", ctype, _FIRST_SERIAL - len(self._symbols), 0)
            self.meanings[self._symbols[key]] = meaning
        return self._symbols[key]

    def folded(self, value: Polynomial) -> Polynomial:
        """With a symbol for each conversion of such values, since no proof could see through it."""
        if value not in self._folded:
            values: dict[Symbol, Polynomial] = {}
            for symbol in sorted(direct_symbols(value), key=order_of):
                if isinstance(symbol, Opaque):
                    inner = symbol._replace(operands=tuple(map(self.folded, symbol.operands)))
                    is_named = self._is_conversion(inner)
                    values[symbol] = Polynomial.of(
                        self._symbol(inner, inner) if is_named else inner
                    )
            self._folded[value] = value.substituted(values)
        return self._folded[value]

    def _is_conversion(self, symbol: Opaque) -> bool:
        types, whole = wrap_types(symbol), symbol.operands[0]
        is_on_device = not self.meanings.keys().isdisjoint(whole.symbols)
        is_linear = self.is_bound(whole) and not self._is_wide(whole)
        return types is not None and types[0] != "long" and is_on_device and is_linear

    def is_bound(self, value: Polynomial) -> bool:
        def fits(symbol: Symbol) -> bool:
            is_narrow = isinstance(symbol, Variable) and symbol.type.size <= 4
            return symbol in self.meanings or (is_narrow and symbol in self._facts.numbers)

        if not all(map(fits, value.symbols)) or len(value.terms) > 8:
            return False
        if self._is_wide(value) and not (value - Polynomial.of(constant_term(value))).symbol:
            return False  # a ulong is cut off at 2^32, which only a lone one can bear
        return all(sum(p for _, p in m) <= 1 and abs(f) <= _LARGEST_FACTOR for m, f in value.terms)

    def _is_wide(self, value: Polynomial) -> bool:
        meanings = (self.meanings.get(symbol) for symbol in value.symbols)
        return any(isinstance(one, Opaque) and one.name.split()[1] == "ulong" for one in meanings)
