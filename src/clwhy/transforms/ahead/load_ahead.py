"""Runs a loop in blocks of trips, and makes each block's loads before its first trip.

A scout goes through the block and only loads. It stops at each exit that it can foresee; a load
past any other is proved to be in bounds, or clamped. Loads whose address is loaded come in a later
wave. The body stays as it is, with its jumps and barriers.
"""

from typing import Literal, NamedTuple

from clwhy.analysis.effects import changed_variables, synchronises, used_variables
from clwhy.analysis.jumps import exits
from clwhy.analysis.lookahead import Trip, is_updated, loads_of
from clwhy.analysis.scouting import Exit, Fetch, ScoutUpdate, Step, flattened, parts_of, sliced
from clwhy.analysis.strides import bounds
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.ahead.blocks import has_room, precede
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.scout import Scout, indent_step
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.printing import UNROLL, bracketed, nested, printed
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of

# The scout tests the loop's bound in each trip; or once, for a whole block. Or whole blocks are
# peeled off, so that the body too runs without that test, and the loop takes the last trips.
Form = Literal["tested", "whole", "peeled"]
_MOST_WAVES = 3
_NOTHING_KNOWN = "each load needs the trip before it, for its address or for what that stores"


class Wave(NamedTuple):
    trip: Trip
    steps: list[Step]
    loads: list[Node]


class LoadAhead(Transform, frozen=True):
    loop: Site
    depth: int  # trips in a block
    form: Form = "tested"

    def rewrite(self, setting: Setting) -> Applied:
        early = EarlyLoads(setting, self.loop)
        return Applied(_AheadWriter(early, plan_waves(early), self).written())


def plan_waves(early: EarlyLoads) -> list[Wave]:
    survey, waves, held = early.setting.survey, list[Wave](), set[Node]()
    while len(waves) < _MOST_WAVES:
        trip = Trip(survey, early.loop, early.is_steady, held.__contains__)
        ends = [step for step in flattened(trip.steps) if isinstance(step, Exit)]
        waiting = [f for f in trip.fetches if f.node not in held and trip.moves(f.node)]
        safe = [f.node for f in waiting if trip.is_made(f) or _stays(early, trip, f, ends, held)]
        # What is doubtful now may be certain once the others have come.
        if not (loads := safe or [fetch.node for fetch in waiting if early.clamp(fetch.node)]):
            break
        waves.append(Wave(trip, sliced(trip.steps, loads, ends, held), loads))
        early.require_apart([*loads, *trip.fixed.intersection(parts_of(waves[-1].steps))])
        held = held | set(loads)
    if not waves:
        reason = "a later trip's load may be out of bounds" if waiting else _NOTHING_KNOWN
        raise CannotRewriteError(reason, waiting[0].node if waiting else early.loop)
    return waves


def forms_for(waves: list[Wave]) -> list[Form]:
    trip = waves[0].trip
    if not (ends := bounds(trip)):
        return ["tested"]
    # Work-items that meet at a barrier must not split between two loops.
    acts = changed_variables(trip.loop.test) or synchronises(trip.survey, trip.loop)
    # `if (hit) left = 0;` ends the loop with no jump.
    seen = {step.guard for step in flattened(trip.steps) if isinstance(step, Exit)}
    is_counted = not (trip.loop.kind == "do" or exits(trip.loop) or trip.has_hidden_exit)
    is_counted = is_counted and {*trip.tests} == {*ends} == seen
    return ["tested", "whole", "peeled"] if is_counted and not acts else ["tested", "whole"]


def _stays(early: EarlyLoads, trip: Trip, fetch: Fetch, ends: list[Exit], held: set[Node]) -> bool:
    steps, stops = sliced(trip.steps, [fetch.node], ends, held), {e.guard: None for e in ends}
    return early.setting.prover.stays_in_buffer(trip, steps, stops, fetch.node)


class _AheadWriter:
    def __init__(self, early: EarlyLoads, waves: list[Wave], plan: LoadAhead):
        self._early, self._waves, self._depth = early, waves, plan.depth
        self._bounds = {} if plan.form == "tested" else bounds(waves[0].trip)
        self._form = plan.form
        if plan.form not in forms_for(waves):
            raise CannotRewriteError("more than its bound says where the loop ends", early.loop)
        self._loop, self._unit = early.loop, early.setting.unit
        self._editor = Editor(self._unit)
        self._editor.confine_names(self._unit.function_of(self._loop))
        self._indent = indent_step(self._editor, self._loop)
        self._trip = self._editor.fresh("trip")
        self._slots: dict[Node, str] = {}

    def written(self) -> Source:
        if self._form == "peeled":
            self._peel_blocks()
        else:
            self._run_in_blocks()
        return self._editor.source()

    def _peel_blocks(self) -> None:
        """The loop itself stays, for the last trips."""
        loop, trip = self._loop, self._trip
        lines = [f"int {trip};", *(line for wave in self._waves for line in self._scouting(wave))]
        block = f"for ({trip} = 0; {trip} < {self._depth}; {self._moves()}){self._body()}"
        lines += [UNROLL, *block.splitlines()]
        room = has_room(self._editor, self._bounds.values(), self._depth)
        precede(self._editor, loop, nested(f"while ({room})", lines, self._indent))

    def _run_in_blocks(self) -> None:
        editor, loop, trip, depth = self._editor, self._loop, self._trip, self._depth
        lines = [line for wave in self._waves for line in self._scouting(wave)]
        inner = "\n".join([*lines, *self._block()]).splitlines()
        start = f"int {trip} = {depth}"
        if loop.kind == "for" and loop.children[0].kind != "empty":
            editor.surround(loop, [f"{start};"])
            start = editor.text(loop.children[0]).rstrip("; ")
        head = f"for ({start}; {trip} == {depth}; ) {{"
        lines = [head, *(self._indent + line for line in inner), "}"]
        margin = editor.indentation(loop)
        text = "\n".join(margin + line if line.strip() else "" for line in lines)
        editor.replace_range(editor.hinted_start(loop), self._end, text.removeprefix(margin))

    @property
    def _end(self) -> int:
        last = self._loop
        while last.kind in ("for", "while", "if", "switch"):
            last = last.children[-1]
        return max(self._loop.end, self._unit.statement_end(last))

    def _scouting(self, wave: Wave) -> list[str]:
        arrays = self._arrays(wave)
        scout = Scout(self._editor, self._early, wave.trip, wave.steps, dict(self._slots))
        unbounded = [s for s in wave.steps if not (isinstance(s, Exit) and s.guard in self._bounds)]
        lines = self._scouts_loop(scout, unbounded)
        if self._form == "whole":
            # Were there only one way, a compiler would move each load down to its use again.
            ways = (lines, self._scouts_loop(scout, [*wave.steps]))
            whole, short = ([self._indent + line for line in way] for way in ways)
            room = has_room(self._editor, self._bounds.values(), self._depth)
            lines = [f"if ({room}) {{", *whole, "} else {", *short, "}"]
        return [*arrays, *scout.declarations(), *lines]

    def _scouts_loop(self, scout: Scout, steps: list[Step]) -> list[str]:
        trip = self._trip
        tests, moves = [f"{trip} < {self._depth}"], []
        while isinstance(steps[0], Exit):
            tests.append(scout.test(steps[0].guard))
            del steps[0]
        if isinstance(last := steps[-1], ScoutUpdate) and last.variable in scout.outer:
            moves.append(scout.text(last.node, is_step=True))
            del steps[-1]
        head = f"for ({trip} = 0; {' && '.join(tests)}; {self._with_count(moves)})"
        return [UNROLL, *nested(head, scout.lines(steps), self._indent)]

    def _arrays(self, wave: Wave) -> list[str]:
        """Gives each load a slot. Two that are written alike share one, unless it moves between."""
        lines, alike = [], dict[str, Node]()
        for step in flattened(wave.trip.steps):
            if isinstance(step, ScoutUpdate):
                alike = {t: n for t, n in alike.items() if step.variable not in used_variables(n)}
            elif isinstance(step, Fetch) and (load := step.node) in wave.loads:
                twin = alike.setdefault(self._unit.text[load.start : load.end], load)
                if twin is not load and used_variables(twin) == used_variables(load):
                    self._slots[load] = self._slots[twin]
                    continue
                buffer = loads_of(self._early.setting.survey, load)[0].objects[0]
                name = self._editor.fresh(f"next_{buffer.name}")
                self._slots[load] = f"{name}[{self._trip}]"
                lines.append(f"{type_of(self._unit, load)} {name}[{self._depth}];")
        return lines

    def _block(self) -> list[str]:
        """The loop itself, for a block's trips. A jump out leaves the count short."""
        loop, trip, depth = self._loop, self._trip, self._depth
        test, tests = loop.test.bare, []
        if test.kind != "empty" and not test.value:
            is_loose = test.kind in ("conditional", "assign") or test.op in ("||", ",")
            tests = [f"({self._using(test)})" if is_loose else self._using(test)]
        if loop.kind == "do":
            tail = f"while ({' && '.join([*tests, f'++{trip} < {depth}'])});"
            body = self._body()
            return [
                f"{trip} = 0;",
                UNROLL,
                f"do{body}{' ' if body.endswith('}') else chr(10)}{tail}",
            ]
        both = " && ".join([f"{trip} < {depth}", *tests])
        return [UNROLL, f"for ({trip} = 0; {both}; {self._moves()}){self._body()}"]

    def _moves(self) -> str:
        own = self._loop.children[2:3] if self._loop.kind == "for" else []
        return self._with_count([self._using(step) for step in own if step.kind != "empty"])

    def _with_count(self, steps: list[str]) -> str:
        """A step that reads a slot needs that of the trip which it ends."""
        count, reads = f"{self._trip}++", any(f"[{self._trip}]" in step for step in steps)
        return ", ".join([*steps, count] if reads else [count, *steps])

    def _body(self) -> str:
        """With all that follows the header, and without the loop's own indentation."""
        editor, expanded, body = self._editor, self._unit.expanded, self._waves[0].trip.body
        end = self._unit.statement_end(body) if self._loop.kind == "do" else self._end
        span = editor.span(body.start, end)._replace(start=expanded.end_before(body.start))
        places = {
            self._written_whole(load) for load in self._slots if body in (load, *load.ancestors())
        }
        outermost = (node for node in places if places.isdisjoint(node.ancestors()))
        spans = {node: editor.span(node.start, node.end) for node in outermost}
        edits = [
            Edit(start - span.start, end - span.start, self._using(node))
            for node, (start, end) in spans.items()
        ]
        text = splice(editor.written(span), edits).replace("\r\n", "\n")
        return text.replace(f"\n{editor.indentation(self._loop)}", "\n")

    def _written_whole(self, load: Node) -> Node:
        """The least code around it that does not lie within a macro."""
        expanded = self._unit.expanded
        for node in (load, *load.ancestors())[is_updated(load) :]:
            head, tail = expanded.token_at(node.start), expanded.token_before(node.end)
            if expanded.written(node.start, node.end) == (head.used.start, tail.used.end):
                if self._loop not in node.ancestors():
                    break
                return node
        raise CannotRewriteError("the loop lies in a macro", self._loop)

    def _using(self, node: Node) -> str:
        return printed(self._editor, node, self._slot)

    def _slot(self, node: Node) -> str | None:
        """What the load changes on its way, as in `*p++`, still has to be changed."""
        if node.kind == "assign" and (target := node.children[0]) in self._slots:
            added = bracketed(self._using(node.children[1]), node.children[1])
            return f"{self._editor.text(target)} = {self._slots[target]} {node.op[:-1]} {added}"
        if node not in self._slots:
            return None
        changes = [part for part in node.walk() if part.changes_operand]
        outermost = [self._using(c) for c in changes if set(changes).isdisjoint(c.ancestors())]
        return f"({', '.join([*outermost, self._slots[node]])})" if changes else self._slots[node]
