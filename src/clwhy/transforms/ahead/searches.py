"""A loop that stores nothing until it ends, such as a search: its trips can be tested in blocks."""

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.lookahead import QuietTrip
from clwhy.analysis.scouting import Exit, ScoutUpdate, Step, flattened, sliced
from clwhy.analysis.strides import bounds, certain
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.scout import Scout, indent_step
from clwhy.transforms.printing import UNROLL, nested


class SearchLoop:
    def __init__(self, early: EarlyLoads):
        self.early, self.loop, self.unit = early, early.loop, early.setting.unit
        self.trip = trip = QuietTrip(early.setting.survey, early.loop, early.is_steady)
        if not trip.is_whole:
            raise CannotRewriteError("the loop does more than to load, compute and test", self.loop)
        self.bounds = bounds(trip)
        self._tests = [
            step
            for step in flattened(trip.steps)
            if isinstance(step, Exit) and step.guard not in self.bounds
        ]
        if not self._tests or not trip.loads_anew:
            raise CannotRewriteError("no load decides when the loop ends", self.loop)
        self.editor = Editor(self.unit)
        self.editor.confine_names(self.unit.function_of(self.loop))
        self.indent = indent_step(self.editor, self.loop)
        self.goes_on = self.editor.fresh("goes_on")

    def scout(self, keeps_state: bool) -> Scout:
        """It passes every exit, so each load that might follow one must be safe by itself."""
        early, trip, own = self.early, self.trip, declared_variables(self.trip.body)
        state = [
            s for s in flattened(trip.steps) if isinstance(s, ScoutUpdate) and s.variable not in own
        ]
        steps = sliced(trip.steps, (), [*self._tests, *(state if keeps_state else ())])
        stops: list[Step] = [Exit(guard) for guard in self.bounds]
        safe = certain(trip, self.bounds)
        for fetch in (fetch for fetch in trip.fetches if fetch not in safe):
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
