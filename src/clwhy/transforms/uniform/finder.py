"""Finds the costly values that the work-items of a group share."""

import math
from contextlib import suppress
from functools import cache

from clwhy.analysis.carried import accumulator
from clwhy.analysis.effects import (
    changed_variables,
    declared_variables,
    read_before_set,
    used_variables,
)
from clwhy.analysis.jumps import exits, has_jump
from clwhy.analysis.recipes import Recipe, RecipeWriter, UnsafeError, loop_body
from clwhy.analysis.reductions import Reduction, reductions
from clwhy.analysis.sharing import PINNED, Quotient, Sharing, Source, Sources
from clwhy.analysis.values.loops import CountedLoop, counted_loop, loops_around, trip_count
from clwhy.analysis.values.polynomial import Opaque, Symbol
from clwhy.frontend.tree import LOOPS, CType, Node, Variable
from clwhy.records.launch import in_three
from clwhy.transforms.declared_arrays import element_of
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.cuts import Cut, Rows, TableAxis
from clwhy.transforms.uniform.weights import Weights

# In instructions: what an entry of a table, another value, and one with no cheaper part must save.
_WORTH_AN_ENTRY, _WORTH_A_VALUE, _WORTH_A_CUT = 6, 12, 3
_WORTH_ITS_OWN_TURN = 200  # instructions that are shared more widely than the value that needs them
_FEWEST_ENTRIES, _ENOUGH_ENTRIES, _FEWEST_SHARERS = 4, 32, 4
_FEWEST_TERMS = 64  # of a sum that the group splits
_MOST_BYTES, _MOST_IN_A_BUFFER = 16 << 10, 256 << 10  # of one table
_ROOMY = 64  # entries, for a bound that may change
_COMBINING = ("+", "*", "^", "&", "|", "min", "max", "fmin", "fmax", "<", ">")


class CutFinder:
    def __init__(
        self, setting: Setting, sharing: Sharing, end: int, longest: int, is_patient: bool
    ):
        """It looks from `sharing.start` to `end`. A loop of unknown length has `longest` trips."""
        self._setting, self.sharing, self._reaching = setting, sharing, sharing.reaching
        self._end, self._longest, self._is_patient = end, longest, is_patient
        self._group = in_three(setting.launch.local_size or ())
        self.of_expression = cache(self._of_expression)
        self.of_variable = cache(self._of_variable)
        self.of_terms = cache(self._of_terms)
        self._of_sum, self._reductions = cache(self._of_loop), cache(reductions)
        self.weights = Weights(setting, sharing, longest)
        self._asked: set[Node] = set()
        self.waiting: set[Node] = set()  # for a value in them that more work-items share

    def _finest(self, sources: Sources, place: Node) -> set[Source]:
        innermost = [loop for loop in loops_around(place) if loop in sources][:1]
        return {*innermost} or {source for source in sources if self._differs(source)}

    def _of_expression(self, node: Node) -> Cut | None:
        step, ctype = self._reaching.step_of(node), node.type
        is_value = node.kind in ("binary", "call", "conditional", "unary", "cast", "index")
        if not is_value or node.value is not None or node.is_statement or not _is_storable(ctype):
            return None
        if ctype.kind == "array" or (node.kind in ("index", "unary") and _is_place(node)):
            return None
        if step.kind == "switch" or self._sees_own_writes(node, step):
            return None
        holder = step.parent.parent if step.kind == "variable" and step.parent else step.parent
        if holder and holder.kind in LOOPS and step is not loop_body(holder):
            return None
        sources, is_whole = self.sharing.of(node), node.parent is step
        own = sum(map(self.weights.cost, node.walk()))
        if own < (_WORTH_A_CUT if not is_whole else 1) or not self._is_shared(sources, node):
            return None
        writer = RecipeWriter(self.sharing, sources)
        writer.add_code(node)
        self._asked.add(node)
        cut = self._cut(writer, node, None, sources)
        self._asked.remove(node)
        return cut

    def _sees_own_writes(self, node: Node, step: Node) -> bool:
        written = self._reaching.writes[step].keys()
        is_plain = len(written) <= 1 and not any(
            part is not step and (part.changes_operand or part in self._reaching.lent)
            for part in step.walk()
        )
        changes = any(part.changes_operand for part in node.walk())
        return changes or not (is_plain or written.isdisjoint(used_variables(node)))

    def _of_variable(self, variable: Variable, statement: Node) -> Cut | None:
        if statement not in self._reaching.after or has_jump(statement):
            return None
        is_own = any(child.variable is variable for child in statement.children)
        is_fixed = element_of(variable.type).const and not (statement.kind == "declare" and is_own)
        if variable in self._reaching.loose or is_fixed or not _is_storable(variable.type):
            return None
        if statement.kind == "declare" and is_own and variable.type.kind == "array":
            return None
        sources = self.sharing.after(variable, statement)
        if not self._is_shared(sources, statement):
            return None
        writer = RecipeWriter(self.sharing, sources)
        writer.add_definitions(self._reaching.after[statement][variable], variable, statement)
        is_filled = self._is_filled(variable, statement, writer.recipe, sources)
        cut = self._cut(writer, statement, variable, sources, is_filled=is_filled)
        return None if cut is None or cut.has_fallback else cut

    def _is_filled(self, array: Variable, node: Node, recipe: Recipe, sources: Sources) -> bool:
        loop = counted_loop(node)
        if not (loop and self._step(loop) and self.is_indexed(array, recipe)) or exits(node):
            return False
        names = [n for code in recipe.code for n in code.walk() if n.kind == "name"]
        users = [name.parent for name in names if name.variable is array]
        is_own = all(
            u and u.children[1].bare.variable is loop.counter and u.start >= loop.body.start
            for u in users
        )
        carried = {held for outer, held in recipe.carried if outer is node} - {array, loop.counter}
        # With a sum beside the array the loop would stay, and a table serves both.
        carried |= {
            v for v in read_before_set(loop.body) & changed_variables(loop.body) if v.type.is_number
        }
        is_repeated = any(isinstance(s, Node) for s in sources) or node in self.sharing.of(
            loop.bound
        )
        is_nest = any(inner.kind in LOOPS and inner is not node for inner in recipe.controls)
        is_long = self.weights.trips(node) >= (_ENOUGH_ENTRIES // 2 if is_nest else _FEWEST_ENTRIES)
        return is_own and is_long and not (carried or is_repeated) and node in recipe.controls

    def is_indexed(self, array: Variable, recipe: Recipe) -> bool:
        """The recipe could work on its slot as well: it only names elements, and none at first."""
        if array.type.kind != "array" or any(
            s.variable is array and s.children for s in recipe.steps
        ):
            return False
        names = (n for code in recipe.code for n in code.walk() if n.kind == "name")
        is_flat = not self.sharing.is_launch_wide or element_of(array.type) is array.type.element
        return is_flat and not any(n in self._reaching.lent for n in names if n.variable is array)

    def _of_terms(self, step: Node) -> Cut | None:
        """The sum, or its like, that this step adds to."""
        variable = next(iter(self._reaching.writes[step]), None)
        if variable is None or len(self._reaching.writes[step]) > 1 or not step.changes_operand:
            return None
        found = [(n, one) for n in loops_around(step) if (one := self._reduction(n, variable))]
        if not found or variable in self._reaching.loose or variable.is_parameter:
            return None
        node, reduction = found[-1]
        return self._of_sum(node, reduction)

    def _reduction(self, loop: Node, variable: Variable) -> Reduction | None:
        """Also `if (x > top) top = x;`."""
        found, ctype = accumulator(self._setting.unit, loop, variable), variable.type
        is_outer = variable.start < loop.start and ctype.is_number and ctype.size >= 4
        if (
            found
            and is_outer
            and found.operation in ("<", ">")
            and not (found.is_read or found.restarts)
        ):
            return Reduction(variable, found.operation, found.updates)
        return self._reductions(loop).get(variable)

    def _of_loop(self, node: Node, reduction: Reduction) -> Cut | None:
        loop, variable, writes = counted_loop(node), reduction.variable, self._reaching.writes
        if not (loop and self._step(loop)) or exits(node) or node not in self._reaching.after:
            return None
        if any(len(writes.get(one, ())) != 1 for one in reduction.statements):
            return None
        sources, trips = self.sharing.after(variable, node), self.weights.trips(node)
        is_repeated = any(isinstance(source, Node) for source in sources)
        inner = (self.weights.trips(n) for n in loop.body.walk() if n.kind in LOOPS)
        is_few = trips < _FEWEST_SHARERS or trips * max(inner, default=1) < _FEWEST_TERMS
        if is_repeated or is_few or reduction.operation not in _COMBINING:
            return None
        if not self._is_shared(sources, node) or loop.counter.type.size < 4:
            return None
        writer = RecipeWriter(self.sharing, sources)
        writer.add_definitions(self._reaching.after[node][variable], variable, node)
        carried = {held for outer, held in writer.recipe.carried if outer is node}
        if carried - {variable, loop.counter} or node in self.sharing.of(loop.bound):
            return None
        return self._cut(writer, node, variable, sources, reduction)

    def _is_shared(self, sources: Sources, place: Node) -> bool:
        if PINNED in sources or not self.sharing.start <= place.start < self._end:
            return False
        rows = [source for source in sources if self._differs(source)]
        if self.sharing.is_launch_wide and not all(isinstance(s, Node) for s in sources):
            return False
        items, sharers = math.prod(self._group), math.inf
        if rows and isinstance(rows[0], Quotient):
            sharers = self._width(rows[0]) if self._group[0] == items else 0
        elif rows and isinstance(rows[0], int):
            sharers = items // self._group[rows[0]]
        is_elected = any(map(self._elects, self.sharing.controls(place)))
        return len(rows) <= 1 and min(items, sharers) >= _FEWEST_SHARERS and not is_elected

    def _elects(self, control: Node) -> bool:
        """As `if (get_local_id(0) == 0)`: few work-items get past it."""
        tests = (node for node in control.test.walk() if node.op in ("==", "!"))
        return any(any(map(self.sharing.is_plain_id, test.children)) for test in tests)

    def _differs(self, source: object) -> bool:
        """Within a group of this launch."""
        if isinstance(source, Quotient):
            return self._width(source) % self._group[0] != 0 or self._width(source) < 1
        return isinstance(source, int) and self._group[source] > 1

    def _width(self, quotient: Quotient) -> int:
        return quotient.divisor.substituted(self._setting.known).constant or 0

    def _cut(
        self,
        writer: RecipeWriter,
        place: Node,
        variable: Variable | None,
        sources: Sources,
        reduction: Reduction | None = None,
        is_filled: bool = False,
    ) -> Cut | None:
        recipe = writer.recipe
        loops = [loop for loop in reversed(loops_around(place)) if loop in sources]
        saving = self.weights.saving(recipe, place, self._finest(sources, place))
        if saving < (_WORTH_AN_ENTRY if loops else _WORTH_A_VALUE):
            return None
        with suppress(UnsafeError):
            writer.make_safe(place)
            axes = tuple(self._axis(loop, recipe, len(loops)) for loop in loops)
            vote = RecipeWriter(self.sharing, sources)
            if recipe.needs_vote and self.sharing.is_launch_wide:
                return None
            if recipe.needs_vote:
                vote.add_way_to([place, *loops_around(place)][-1])
            rows = next((s for s in sources if self._differs(s)), None)
            assert not isinstance(rows, Node | str)
            ballot = vote.recipe if recipe.needs_vote else None
            cut = Cut(place, variable, sources, rows, axes, recipe, ballot, reduction, is_filled)
            is_lost = recipe.counted - recipe.controls - {*loops}
            if not is_lost and self._fits(cut) and not self._waits(cut, saving):
                return cut
        return None

    def _step(self, loop: CountedLoop) -> int:
        """What a trip adds to the counter; 0 if the trips cannot be dealt out."""
        step = loop.increment(self._setting.exact.polynomial).constant or 0
        is_wide = loop.counter.type.size >= 4
        may_fall = loop.counter.type.scalar[0] != "u" and loop.bound.type.scalar[0] != "u"
        is_sure = loop.nears_bound and step * loop.sign > 0 and (step > 0 or may_fall)
        # Where the test or the start converts a value, only a natural counter keeps its order.
        types = {part.type.scalar for part in (loop.counter, loop.bound, loop.first.bare)}
        is_natural = step > 0 and loop.first.value is not None and loop.first.value >= 0
        is_given = loop.distance(self._setting.polynomial).symbols <= self._setting.known.keys()
        is_given &= self._setting.polynomial(loop.first).symbols <= self._setting.known.keys()
        is_alike = types in ({"int"}, {"uint"}) or is_natural or is_given
        return step if is_wide and is_sure and is_alike and abs(step) <= 1 << 12 else 0

    def _axis(self, node: Node, recipe: Recipe, count: int) -> TableAxis:
        setting, loop = self._setting, counted_loop(node)
        if not (loop and (step := self._step(loop)) and setting.is_invariant(loop.first, node)):
            raise UnsafeError
        names = {variable.name for variable in (loop.counter, *used_variables(loop.first))}
        if names & {variable.name for variable in declared_variables(loop.body)}:
            raise UnsafeError
        distance, is_serial = loop.distance(setting.polynomial), node in recipe.controls
        length = distance.substituted(setting.known).constant
        trips = self._longest if length is None else trip_count(length, abs(step))
        is_fixed = distance.constant is not None
        is_known = length is not None and all(map(self._is_told, distance.symbols))
        if is_serial and not is_known:
            raise UnsafeError
        roomy = (
            max(1 << max(trips - 1, 0).bit_length(), _ROOMY) if count == 1 else trips // 4 * 4 + 5
        )
        if trips < 2 or (count == 1 and trips < _FEWEST_ENTRIES):
            raise UnsafeError
        return TableAxis(loop, step, trips if is_fixed else roomy, is_fixed, is_known, is_serial)

    def _is_told(self, symbol: Symbol) -> bool:
        """Whether a guard can name it."""
        return (
            symbol.name in ("/", "%")
            if isinstance(symbol, Opaque)
            else symbol in self._setting.known
        )

    def row_count(self, rows: Rows) -> int:
        """The most that a group has."""
        if isinstance(rows, Quotient):
            return -(-(self._group[0] - 1) // self._width(rows)) + 1
        return 1 if rows is None else self._group[rows]

    def nbytes(self, cut: Cut) -> int:
        entries = math.prod(self._group) if cut.reduction else math.prod(a.room for a in cut.axes)
        is_in_teams = cut.reduction and isinstance(cut.rows, int)
        return cut.type.size * entries * (1 if is_in_teams else self.row_count(cut.rows))

    def _fits(self, cut: Cut) -> bool:
        return self.nbytes(cut) <= (
            _MOST_IN_A_BUFFER if self.sharing.is_launch_wide else _MOST_BYTES
        )

    def _waits(self, cut: Cut, saving: float) -> bool:
        """Whether a part of it had better be computed first, by more work-items or by fewer."""
        recipe, around = cut.recipe, loops_around(cut.place)
        if not self._is_patient:
            return False
        is_wide = cut.axes or cut.rows is not None
        if is_wide and self.weights.saving(recipe, cut.place) - saving >= max(
            _WORTH_ITS_OWN_TURN, saving
        ):
            self.waiting.add(cut.place)
            return True
        serial = [axis.loop.node for axis in cut.axes if axis.is_serial]
        if any(self._has_table(loop, recipe) for loop in serial):
            return True
        entries = math.prod(axis.room for axis in cut.axes if not axis.is_serial)
        if entries * self.row_count(cut.rows) >= _ENOUGH_ENTRIES:
            return False
        loops = [n for n in recipe.controls if n.kind in LOOPS and n not in around]
        if cut.dealt:
            loops = [loop for loop in loops if loop.end <= cut.place.start]
        for loop in loops:
            steps = (step for step in recipe.steps if loop.start <= step.start < loop.end)
            if any(map(self.of_terms, steps)) or self._has_table(loop, recipe):
                return True
        return False

    def _has_table(self, loop: Node, recipe: Recipe) -> bool:
        steps = (step for step in recipe.steps if loop.start <= step.start < loop.end)
        nodes = (node for step in steps for node in step.walk() if node not in self._asked)
        cuts = filter(None, map(self.of_expression, nodes))
        return any(a.loop.node is loop and not a.is_serial for cut in cuts for a in cut.axes)


def _is_storable(ctype: CType) -> bool:
    held = element_of(ctype)
    if held.kind == "struct":
        return held.spelling.replace(" ", "").isidentifier() and all(
            _is_storable(part.type) for part in held.fields
        )
    return held.is_number and held.scalar not in ("half", "bool") and not held.volatile


def _is_place(node: Node) -> bool:
    """It is assigned to, or its address is taken, in whole or part."""
    while node.parent and node.parent.kind in ("member", "swizzle", "index"):
        if node is not node.parent.children[0]:
            return False
        node = node.parent
    user = node.parent
    is_operand = user is not None and (user.changes_operand or user.takes_address)
    return node.type.kind == "array" or bool(user and is_operand and user.children[0] is node)
