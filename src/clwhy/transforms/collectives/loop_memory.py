"""Whether the trips of a loop may reach memory in any order, and ahead of their turn."""

import itertools
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.carried import Accumulator
from clwhy.analysis.prover.dependence import conflicting
from clwhy.analysis.values.addresses import address_reached
from clwhy.analysis.values.loops import CountedLoop
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.formulas import bytes_of
from clwhy.transforms.preconditions import AtMost
from clwhy.transforms.setting import Setting

ATOMICS = {
    "++": "inc", "x++": "inc", "--": "dec", "x--": "dec", "+=": "add", "-=": "sub", "|=": "or",
    "&=": "and", "^=": "xor",
}  # fmt: skip
_ONE = Polynomial.of(1)


@dataclass(frozen=True)
class LoopMemory:
    setting: Setting
    loop: CountedLoop
    nodes: list[Node]  # of its body, without the arms that end a search
    scans: list[Accumulator]
    carried: set[Variable]

    @property
    def body(self) -> Node:
        return self.loop.body

    @property
    def accesses(self) -> list[Access]:
        """Of the trips that go on, to memory that outlives them."""
        survey, ending = self.setting.survey, set(self.body.walk()).difference(self.nodes)
        own = {n.variable for n in effects.with_callees(survey, self.body) if n.kind == "variable"}
        found = effects.accesses_in(survey, self.body)
        return [one for one in found if one.node not in ending and not own.issuperset(one.objects)]

    def tallies(self) -> list[Node]:
        """The changes that must become atomic. All other trips must keep apart."""
        found: list[Node] = []
        setting, loop, accesses = self.setting, self.loop, self.accesses
        written = {variable for a in accesses if a.stores for variable in a.objects}
        for access in effects.accesses_in(setting.survey, loop.bound):
            if written.intersection(access.objects):
                raise CannotRewriteError("the loop may move its own end", access.node)
        for variable in sorted(written, key=lambda variable: variable.start):
            own = [access for access in accesses if variable in access.objects]
            if self._is_appended(own) or all(self._apart(*pair) for pair in conflicting(own)):
                continue
            changes = [access.node.parent for access in own if self._is_tally(access)]
            kinds = {"add" if c.op[-2] in "+-" else c.op for c in changes if c}
            if len(changes) < len(own) or len(kinds) > 1:
                reason = f"the loop may carry a dependence through {variable.name}"
                raise CannotRewriteError(reason, own[0].node)
            found += filter(None, changes)
        return found

    def _apart(self, first: Access, second: Access) -> bool:
        loop, offset = self.loop, self.setting.exact.offset(first)
        is_same = offset is not None and offset == self.setting.exact.offset(second)
        if is_same and offset and self._rises(offset, max(first.size, second.size)):
            return True
        return self.setting.prover.iterations_are_independent(loop, first, second)

    def _rises(self, offset: Polynomial, size: int) -> bool:
        """As the padded `i + (i >> 5)` does, by an element or more in each trip."""
        counter = self.loop.counter
        pads: dict[Symbol, int] = {
            s: 0
            for s in offset.symbols
            if isinstance(s, Opaque) and s.name in ("/", ">>")
            if s.operands[0].symbol is counter and (s.operands[1].constant or 0) > 0
        }
        rates = [offset.coefficient(pad) for pad in pads]
        plain = offset.substituted(pads)
        growth = plain.coefficient(counter)
        if growth is None or not self._holds_still(plain, counter):
            return False
        pads_rise = all(rate and (rate.constant or 0) > 0 for rate in rates)
        return bool(pads) and pads_rise and (growth.constant or 0) >= size

    def _holds_still(self, value: Polynomial, but: Variable) -> bool:
        moving = effects.set_variables(self.loop.node) | self.setting.escaped
        return not value.reads_memory and not (value.symbols - {but}) & moving

    def _is_appended(self, stores: list[Access]) -> bool:
        """`out[n++] = x`: a count that only rises, and moves on from each place that it fills."""
        used = set().union(*(effects.used_variables(store.node) for store in stores))
        slots = {  # `slot = n++`
            one: self.setting.definitions.holder(one.updates[0]) or one.variable
            for one in self.scans
            if one.updates
        }
        counts = [one for one, slot in slots.items() if {slot, one.variable} & used]
        if len(counts) != 1 or any(store.loads or store.node not in self.nodes for store in stores):
            return False
        (count,), (update, *others) = counts, counts[0].updates or [self.body]
        rise = 1 if update.op in ("++", "x++") else update.op == "+=" and update.children[1].value
        if others or count.restarts or not isinstance(rise, int) or count.variable.type.size < 4:
            return False
        # Within an index, `n++` stands for the count itself.
        named = slots[count] if count.variable not in used else count.variable
        itself = {self.setting.polynomial(update).symbol: Polynomial.of(named)}
        offsets = [
            offset.substituted({s: value for s, value in itself.items() if s})
            for store in stores
            if (offset := self.setting.offset(store)) and self._holds_count(store, update, named)
        ]
        growth = offsets[0].coefficient(named) if len(offsets) == len(stores) else None
        if not (growth and growth.constant and self._holds_still(offsets[0], named)):
            return False
        gaps = [(offset - offsets[0]).constant for offset in offsets]
        ends = [
            gap + end
            for gap, s in zip(gaps, stores, strict=True)
            if gap is not None
            for end in (0, s.size)
        ]
        fits = None not in gaps and max(ends) - min(ends) <= growth.constant * rise
        return fits and len({store.node.end <= update.start for store in stores}) == 1

    def _holds_count(self, store: Access, update: Node, variable: Variable) -> bool:
        """Whether it reads the count itself, which moves on once for each run of the store."""
        node, statement = store.node, update
        if variable is not update.children[0].variable:
            statement = next(
                outer
                for outer in update.ancestors()
                if outer.kind == "declare" or outer.is_statement
            )
        named = effects.used_variables(node) - {variable}
        is_copied = any(v.type.space == "private" for v in named & effects.set_variables(self.body))
        narrows = any(n.kind in ("cast", "convert") and n.type.size < 4 for n in node.walk())
        return not (is_copied or narrows) and _moves_on(statement, node)

    def _is_tally(self, access: Access) -> bool:
        change, ctype = access.node.parent, access.node.type
        if change is None or access.node not in self.nodes or change.op not in ATOMICS:
            return False
        is_word = ctype.scalar in ("int", "uint") and ctype.width == 1
        is_whole = all(child.bare.type.kind == "int" for child in change.children)
        is_shared = access.space in ("local", "global") and access.node.kind != "swizzle"
        moves = effects.used_variables(access.node) & effects.set_variables(self.loop.node)
        return (
            is_word
            and is_whole
            and is_shared
            and access.stores
            and change.is_statement
            and bool(moves)
        )

    def is_within_bounds(self, access: Access) -> bool:
        setting, loop, address = self.setting, self.loop, address_reached(access)
        if not address.indexes and not address.is_pointer:
            return True
        offset = setting.offset(access)
        if offset is None or len(address.indexes) != 1:
            return False
        (index, stride), owner = address.indexes[0], access.objects[0]
        shift = offset - setting.polynomial(index) * Polynomial.of(stride)
        if address.base.variable is not owner or effects.used_variables(index) & self.carried:
            return False
        if owner.type.kind == "array":
            length = Polynomial.of(owner.type.size // stride)
            return setting.prover.lies_within([index], Polynomial(), length - _ONE)
        top = setting.polynomial(loop.bound if loop.sign > 0 else loop.first)
        ends: dict[Symbol, Polynomial] = {
            WorkItem("get_group_id", d): Polynomial.of(WorkItem("get_num_groups", d)) - _ONE
            for d in range(3)
        }
        last = top - Polynomial.of(int(loop.comparison == "<"))
        guess = setting.polynomial(index).substituted({loop.counter: last}).substituted(ends)
        present = Polynomial.of(setting.argument_bytes.get(owner.name, 0) // stride) - _ONE
        for high in (guess, present) if shift.constant in range(stride) else ():
            most = setting.formula_if_known(high + _ONE)
            if most and setting.prover.lies_within([index], Polynomial(), high):
                setting.require(AtMost(most * stride, bytes_of(owner.name)))
                return True
        return False


def _moves_on(update: Node, store: Node) -> bool:
    """Whether the update runs between any two runs of the store, on one side of it."""
    if store in update.ancestors():
        return True
    block = update.parent
    if block is None or block.kind != "block" or block not in store.ancestors():
        return False
    between = itertools.takewhile(lambda outer: outer is not block, store.ancestors())
    jumps = any(node.kind in ("break", "continue") for node in block.walk())
    return not jumps and all(outer.kind not in LOOPS for outer in between)
