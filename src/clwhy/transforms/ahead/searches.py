"""A loop that stores nothing until it ends, such as a search: its trips can be tested in blocks."""

from collections.abc import Collection

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.lookahead import Exit, Fetch, QuietTrip, Step, Update, flattened, sliced
from clwhy.analysis.paths import Guard
from clwhy.analysis.strides import Bound, bounds
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.scout import Scout, bracketed, indent_step
from clwhy.transforms.printing import UNROLL, nested, printed
from clwhy.transforms.written_types import type_name


class Search:
    def __init__(self, early: EarlyLoads):
        self.early, self.loop, self.unit = early, early.loop, early.setting.unit
        self.trip = trip = QuietTrip(early.setting.survey, early.loop, early.is_steady)
        if not trip.is_whole:
            raise CannotRewriteError("the loop does more than to load, compute and test", self.loop)
        self.bounds = self._bounds()
        self._tests = [
            step
            for step in flattened(trip.steps)
            if isinstance(step, Exit) and step.guard not in self.bounds
        ]
        if not self._tests or not any(trip.moves(fetch.node) for fetch in trip.fetches):
            raise CannotRewriteError("no load decides when the loop ends", self.loop)
        self.editor = Editor(self.unit)
        self.editor.confine_names(self.unit.function_of(self.loop))
        self.indent = indent_step(self.editor, self.loop)
        self.goes_on = self.editor.fresh("goes_on")

    def scout(self, keeps_state: bool) -> Scout:
        """It passes every exit, so each load that might follow one must be safe by itself."""
        early, trip, own = self.early, self.trip, declared_variables(self.trip.body)
        state = [
            s for s in flattened(trip.steps) if isinstance(s, Update) and s.variable not in own
        ]
        steps = sliced(trip.steps, (), [*self._tests, *(state if keeps_state else ())])
        stops: list[Step] = [Exit(guard) for guard in self.bounds]
        certain = self._certain(self.bounds)
        for fetch in (fetch for fetch in trip.fetches if fetch not in certain):
            way = sliced(trip.steps, [fetch.node], stops)
            stays = early.setting.prover.stays_in_buffer(trip, way, self.bounds, fetch.node)
            if not (stays or early.clamp(fetch.node)):
                raise CannotRewriteError("a later trip's load may be out of bounds", fetch.node)
        early.require_apart(fetch.node for fetch in trip.fetches)
        return Scout(self.editor, early, trip, steps, {}, self.goes_on)

    def block(self, scout: Scout, depth: int) -> list[str]:
        """Tests so many trips, with no branch between their loads, and leaves if one would."""
        trip = self.editor.fresh("trip")
        head = f"for (int {trip} = 0; {trip} < {depth}; {trip}++)"
        return [
            f"int {self.goes_on} = 1;",
            UNROLL,
            *nested(head, scout.lines(scout.steps), self.indent),
            *nested(f"if (!{self.goes_on})", ["break;"], self.indent),
        ]

    def has_room(self, skipped: str | None, depth: int) -> list[str]:
        """The tests that no bound ends a block, which starts so many trips from here."""
        return [
            test for bound in self.bounds.values() for test in self._room(bound, skipped, depth)
        ]

    def precede(self, lines: list[str]) -> None:
        """Puts them between the start of the loop and its first trip."""
        editor, loop, start = self.editor, self.loop, self.loop.children[0]
        if loop.kind != "for" or start.kind == "empty":
            editor.surround(loop, lines)
            return
        lines = [f"{editor.text(start).rstrip('; ')};", *lines]
        editor.replace(start, ";" if self.unit.text[start.end - 1] == ";" else "")
        own = declared_variables(start)
        function = self.unit.function_of(loop)
        assert function.body
        others = {*function.parameters, *declared_variables(function.body), *self.unit.constants}
        clashes = {v.name for v in own} & {v.name for v in others - own}
        if clashes and loop.parent and loop.parent.kind == "block":
            editor.surround(loop, ["{", *lines], ["}"])
        else:
            editor.surround(loop, lines)

    def _bounds(self) -> dict[Guard, Bound]:
        """Those that can be tested ahead of a block: what they load is sure to be loaded."""
        found = bounds(self.trip)
        while True:
            doubtful = {f.node for f in self.trip.fetches if f not in self._certain(found)}
            kept = {g: bound for g, bound in found.items() if doubtful.isdisjoint(g.test.walk())}
            if len(kept) == len(found):
                return kept
            found = kept

    def _certain(self, ends: Collection[Guard]) -> list[Fetch]:
        """The loads from one place that come ahead of every exit but those."""
        found = []
        for step in self.trip.steps:
            if isinstance(step, Fetch) and not self.trip.moves(step.node):
                found.append(step)
            if any(isinstance(one, Exit) and one.guard not in ends for one in flattened([step])):
                break
        return found

    def _room(self, bound: Bound, skipped: str | None, depth: int) -> list[str]:
        side, limit = self._typed(bound.side), self._typed(bound.limit) if bound.limit else "0"
        tests = [f"{side} {bound.operator[0]} {limit}"]
        if bound.side.type.kind == "pointer":
            gap = f"{limit} - {side}" if bound.stride.sign > 0 else f"{side} - {limit}"
        else:
            zero = f"({type_name(bound.side.type)})0"
            gap = f"abs_diff({side}, {limit if bound.limit else zero})"
        if amount := bound.stride.amount:
            step = self.editor.operand(amount)
            tests += [f"{step} > 0"] if amount.value is None else []
            gap = f"{bracketed(gap)} / {step}"
        last = depth - 1 + bound.is_stepped
        return [*tests, f"{gap} > {f'{skipped} + ' if skipped else ''}{last}"]

    def _typed(self, node: Node) -> str:
        """In the type in which it is compared, and without its `++`."""

        def unchanged(part: Node) -> str | None:
            return self.editor.text(part.children[0]) if part.changes_operand else None

        text = printed(self.editor, node, unchanged)
        converts = node.type.kind == "int" and node.type.scalar != node.bare.type.scalar
        if converts:
            return f"({node.type.scalar}){bracketed(text)}"
        return text if node.bare.kind in ("name", "literal") else bracketed(text)
