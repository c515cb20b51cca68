"""Gives the loop of a reduction to many groups, in a launch of its own.

Each work-item's trips are dealt out in turn to `lanes * parts` others. The lanes of a group combine
what they found, and the kernel folds the `parts` results where its loop was. All else in it stays,
so it does not matter how it goes on to combine its work-items.
"""

import dataclasses
import functools
import operator
import re
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.carried import Selection, form, winners_accesses
from clwhy.analysis.paths import guards
from clwhy.analysis.pointers import root_lvalue
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.options import assumes_finite
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.memory.local_room import PORTABLE_LOCAL_BYTES
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible
from clwhy.transforms.printing import BARRIER, UNROLL, nested, printed
from clwhy.transforms.remarks import Remarks
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.stages import writing
from clwhy.transforms.stages.deputies import Deputies
from clwhy.transforms.stages.folds import Fold, carried_by
from clwhy.transforms.stages.lead_in import (
    Branch,
    LeadIn,
    remove_leftovers,
    require_read_only,
    way_back,
)
from clwhy.transforms.stages.sharing import DealtTrips, shared_loop
from clwhy.transforms.stages.strides import has_headroom, strided_loop
from clwhy.transforms.written_types import type_of

_MOST_UNROLLED = 32
_Pair = tuple[str, str]


class SplitFold(Transform, frozen=True):
    """A group of the earlier launch has `lanes` work-items for each of `width` of the kernel's."""

    loop: Site
    width: PowerOfTwo
    lanes: PowerOfTwo
    parts: int

    def rewrite(self, setting: Setting) -> Applied:
        if setting.call.earlier:
            raise CannotRewriteError("the fix has an earlier launch already")
        return _FoldSplitter(setting, self).applied()


@dataclass(frozen=True)
class _Handed:
    """One number that the launches hand on."""

    own: str  # as a work-item of the earlier launch has it
    type: str
    size: int
    lanes: str  # the local array
    parts: str  # the scratch buffer


@dataclass(frozen=True)
class _Choice:
    selection: Selection
    trip: _Handed  # the counter when it was made, or -1. That settles ties.
    key: _Handed
    values: tuple[_Handed, ...]  # of the selection's variables

    @property
    def all(self) -> list[_Handed]:
        return [*dict.fromkeys([*self.values, self.key, self.trip])]

    def taken(self, other: _Pair, held: _Pair, moves: list[str], step: str) -> list[str]:
        """Each pair is a key and a trip."""
        (key, trip), (held_key, held_trip) = other, held
        better, sooner = self.selection.comparison[0], ">" if self.selection.last_wins else "<"
        return [
            f"if ({trip} >= 0",
            f"    && ({held_trip} < 0 || {key} {better} {held_key}",
            *nested(
                f"        || ({key} == {held_key} && {trip} {sooner} {held_trip})))", moves, step
            ),
        ]


def _require_safe_to_lose(setting: Setting, selection: Selection) -> None:
    """A trip that loses in the loop may win in its share, and then makes the winner's loads."""
    for access in winners_accesses(setting.survey, selection):
        assert selection.branch
        ahead = [one for one in guards(setting.survey, selection.branch) if not one.loop]
        if not setting.prover.is_in_buffer(access, ahead):
            raise CannotRewriteError("a trip that loses may reach beyond a buffer", access.node)


class _FoldSplitter:
    def __init__(self, setting: Setting, split: SplitFold):
        self._setting, self._split, self._editor = setting, split, Editor(setting.unit)
        self._loop = loop = strided_loop(setting, setting.at(split.loop, "for"))
        self._carried = carried = carried_by(setting, loop)
        self._deputies = Deputies(setting, loop.node)
        self._step = self._editor.indent_step(setting.body)
        self._suffix = writing.fresh_suffix(self._editor, setting.kernel, "parts")
        self._editor.confine_names(setting.kernel)
        self._at = self._editor.fresh("at")
        places = {node for fold in carried.folds for place in fold.places for node in place.walk()}
        code = [node for node in loop.node.walk() if node not in places]
        named = {node.variable for node in code if node.kind == "name" and node.variable}
        wanted = named & effects.read_before_set(loop.node)
        self._lead_in = LeadIn(setting, loop.node, wanted, named, self._deputies.settled)
        self._texts = self._deputies.texts(self._editor, [*self._lead_in.code, loop.node], places)
        self._folds = {fold: self._fold_value(fold) for fold in carried.folds}
        self._choices = [self._choice(one) for one in carried.selections]
        self._values = [*self._folds.values(), *(v for one in self._choices for v in one.all)]

    def applied(self) -> Applied:
        setting, editor, split, loop = self._setting, self._editor, self._split, self._loop
        require_read_only(
            setting, [*self._lead_in.code, loop.node], self._carried.accesses(setting)
        )
        shares = split.lanes * split.parts
        has_room = has_headroom(setting, loop, shares, self._deputies.pinned)
        turns = DealtTrips(editor.fresh("share"), shares, saturates=not has_room)
        if self._choices:
            self._require_counter_as_trip(has_room)
        if sum(one.size for one in self._values) * split.width * split.lanes > PORTABLE_LOCAL_BYTES:
            raise CannotRewriteError("a group's results would not fit in local memory", loop.node)
        sizes = self._deputies.sizes
        slots = functools.reduce(operator.mul, sizes) * split.parts
        setting.require(Divisible(sizes[0], number(split.width)), AtMost(slots, number(LIMIT)))
        group = (split.width, *[1] * (len(sizes) - 1), split.lanes)
        taken = [one for one in setting.parameters if one in self._lead_in.named]
        parameters = [writing.parameter_text(editor, one) for one in taken]
        parameters += [f"global {one.type} *{one.parts}" for one in self._values]
        name = setting.kernel.name + self._suffix
        lines = writing.function_lines(
            f"kernel void {name}", parameters, self._earlier(turns), self._step, group
        )
        editor.add_above(setting.kernel, lines)
        self._fold_parts()
        added = [f"global const {one.type} *{one.parts}" for one in self._values]
        writing.add_parameters(setting, editor, added)
        earlier = EarlierLaunch(
            self._suffix,
            (*(one.name for one in taken), *(one.parts for one in self._values)),
            LaunchMap.of([*sizes, shares], group),
        )
        scratch = tuple((one.parts, slots * one.size) for one in self._values)
        launch_map = dataclasses.replace(setting.same_launch, scratch=scratch, earlier=(earlier,))
        rounds = any(fold.rounds for fold in self._folds)
        return Applied(editor.source(), launch_map, "reordered" if rounds else "identical")

    def _require_counter_as_trip(self, has_room: bool) -> None:
        setting, counter = self._setting, self._loop.tested
        writing.require_in_sight(self._loop.body, [counter.variable])
        if not has_room and counter.variable.type.scalar != "int":
            raise CannotRewriteError("ties need a counter that fits in an int", counter.change)
        is_rising = counter.sign == "+" and counter.variable.type.kind == "int" and counter.first
        if not (
            is_rising
            and counter.first
            and setting.prover.is_nonnegative(setting.exact.polynomial(counter.first))
        ):
            raise CannotRewriteError(
                "ties need a counter that rises from 0 or more", counter.change
            )

    def _value(self, stem: str, own: str, like: Node | None) -> _Handed:
        """Without `like`, it is an int."""
        fresh, ctype = self._editor.fresh, type_of(self._setting.unit, like) if like else "int"
        size = like.type.size if like else 4
        return _Handed(own, ctype, size, fresh(f"{stem}_lanes"), fresh(f"{stem}_parts"))

    def _fold_value(self, fold: Fold) -> _Handed:
        """A variable keeps its name, unless the earlier kernel has a use for the original."""
        place = fold.place
        words = re.findall(r"\w+", self._editor.text(place))
        is_free = place.variable and all(one.name != place.op for one in self._lead_in.named)
        stem = "_".join(words[: 1 if root_lvalue(place).type.space != "private" else None])
        own = place.op if is_free else self._editor.fresh(f"{stem}_share")
        self._texts |= dict.fromkeys(fold.places, own)
        return self._value(stem, own, place)

    def _choice(self, selection: Selection) -> _Choice:
        key, stem = selection.key, selection.variables[0].name
        assert key
        _require_safe_to_lose(self._setting, selection)
        targets = [one.children[0] for one in selection.assignments]
        values = {one.variable: self._value(one.op, one.op, one) for one in targets}
        trip = self._value(f"{stem}_trip", self._editor.fresh(f"{stem}_trip"), None)
        text = printed(self._editor, key, self._texts.get)
        held = values[key.variable] if key.variable else self._value(f"{stem}_key", text, key)
        return _Choice(selection, trip, held, tuple(values.values()))

    def _marked(self, choice: _Choice) -> dict[Node, str]:
        """The selection's last assignment, with a note of the trip."""
        editor, last = self._editor, choice.selection.assignments[-1]
        note = f"{choice.trip.own} = {self._loop.tested.variable.name}"
        value = last.children[1]
        if value.kind == "conditional" and choice.selection.key is last.children[0]:
            test, term = (printed(editor, one, self._texts.get) for one in value.children[:2])
            if last.parent and last.parent.kind == "if":
                raise CannotRewriteError("the choice is a branch's only statement", last)
            return {last: f"if ({test}) {last.children[0].op} = {term}, {note}"}
        return {last: f"{printed(editor, last, self._texts.get)}, {note}"}

    def _earlier(self, turns: DealtTrips) -> list[str]:
        editor, split, step, d = self._editor, self._split, self._step, self._deputies.dimension
        share, slot, gap = turns.share, editor.fresh("slot"), editor.fresh("gap")
        items, width = split.width * split.lanes, split.width
        place = (
            f"get_local_id({d}) * {width} + get_local_id(0)" if width > 1 else f"get_local_id({d})"
        )
        head = [f"local {one.type} {one.lanes}[{items}];" for one in self._values]
        head += [f"const size_t {n} = {value};" for n, value in self._deputies.declarations.items()]
        head.append(f"const int {share} = get_global_id({d}), {slot} = {place};")
        is_finite = assumes_finite(" ".join(self._setting.subject.source.options))
        starts = {value: fold.identity(is_finite) for fold, value in self._folds.items()}
        starts |= {one.trip: "-1" for one in self._choices}
        if self._lead_in.branches:
            head += [f"{one.lanes}[{slot}] = {start};" for one, start in starts.items()]
        marks = {node: text for one in self._choices for node, text in self._marked(one).items()}
        work = [f"{one.type} {one.own} = {start};" for one, start in starts.items()]
        work += shared_loop(editor, self._loop, self._texts | marks, turns, step)
        work += [f"{one.lanes}[{slot}] = {one.own};" for one in starts]
        for one in self._choices:
            kept = [f"{v.lanes}[{slot}] = {v.own};" for v in one.all if v is not one.trip]
            work += nested(f"if ({one.trip.own} >= 0)", kept, step)
        other, merges = editor.fresh("other"), list[str]()
        for fold, value in self._folds.items():
            merges.append(
                fold.combined(editor, f"{value.lanes}[{slot}]", f"{value.lanes}[{other}]")
            )
        for choice in self._choices:
            key, trip = choice.key.lanes, choice.trip.lanes
            theirs, mine = ((f"{key}[{at}]", f"{trip}[{at}]") for at in (other, slot))
            moves = [f"{v.lanes}[{slot}] = {v.lanes}[{other}];" for v in choice.all]
            merges += choice.taken(theirs, mine, moves, step)
        merges.insert(0, f"const int {other} = {slot} + {gap};")
        tree = nested(
            f"for (int {gap} = {items // 2}; {gap} >= {width}; {gap} /= 2)",
            [BARRIER, *nested(f"if ({slot} < {gap})", merges, step)],
            step,
        )
        at = self._deputies.slot(f"get_group_id({d})", is_earlier=True)
        stores = [f"const size_t {self._at} = {at};"]
        stores += [f"{one.parts}[{self._at}] = {one.lanes}[{slot}];" for one in self._values]
        body = self._lead_in.lines(editor, self._texts.get, work, step)
        return [*head, *body, "", *tree, *nested(f"if ({slot} < {width})", stores, step)]

    def _fold_parts(self) -> None:
        """In the kernel itself, in place of the loop."""
        setting, editor, step, loop = self._setting, self._editor, self._step, self._loop.node
        part = editor.fresh("part")
        at = self._deputies.slot(part, is_earlier=False)
        before, body, kept = [], [], list[Node]()
        if at != part and len(self._values) + self._deputies.dimension > 2:
            body, at = [f"const size_t {self._at} = {at};"], self._at
        for fold, value in self._folds.items():
            body.append(fold.combined(editor, editor.text(fold.place), f"{value.parts}[{at}]"))
            kept.append(fold.place)
        for one in self._choices:
            assert one.selection.key
            before.append(f"int {one.trip.own} = -1;")
            moves = [f"{v.own} = {v.parts}[{at}];" for v in (*one.values, one.trip)]
            theirs = f"{one.key.parts}[{at}]", f"{one.trip.parts}[{at}]"
            held = editor.operand(one.selection.key)
            body += one.taken(theirs, (held, one.trip.own), moves, step)
            kept += [one.selection.key, *(a.children[0] for a in one.selection.assignments)]
        header = f"for (int {part} = 0; {part} < {self._split.parts}; {part}++)"
        lines = [f"{UNROLL} {min(self._split.parts, _MOST_UNROLLED)}", *nested(header, body, step)]
        if not all(map(self._is_held, self._folds)):
            start, test = self._entered()
            lines = nested(f"if ({test})", lines, step)
            kept += start
        is_alone = (
            Remarks(editor).opens_own_line(loop) and loop.parent and loop.parent.kind == "block"
        )
        breaks = [""] * (not is_alone)  # a pragma must start its line
        editor.replace_with_lines(loop, [*breaks, *before, *lines])
        remove_leftovers(setting, editor, self._lead_in, loop, kept)

    def _is_held(self, fold: Fold) -> bool:
        """Whether a work-item may touch the place although its loop would not have."""
        setting, place = self._setting, fold.place
        if place not in setting.survey.access_at:
            return True
        if not effects.used_variables(place) & setting.changed - {root_lvalue(place).variable}:
            for one in way_back(setting, self._loop.node):
                if isinstance(one, Branch):
                    continue
                if effects.synchronises(setting.survey, one):
                    break
                if one.changes_operand and form(one.children[0]) == form(place):
                    return True
        if not any(setting.always_runs(update, self._loop.node) for update in fold.updates):
            raise CannotRewriteError("only some trips touch the place of the result", place)
        return False

    def _entered(self) -> tuple[list[Node], str]:
        """The loop's first test, and the code in that."""
        loop, editor = self._loop, self._editor
        counter, start = loop.tested, loop.node.children[0]
        if loop.node.kind == "while" or start.kind == "empty":
            return [loop.test], editor.text(loop.test)
        given = effects.set_variables(start)
        first = counter.first if counter.variable in given else None
        parts = [loop.bound, *filter(None, [first])]
        if any(effects.used_variables(part) & given for part in parts) or (
            first is None and counter.variable in given
        ):
            raise CannotRewriteError("the loop's first test cannot be made alone", loop.node)
        texts = {}
        if first:
            own = editor.operand(first)
            own = (
                own
                if first.bare.type.scalar == counter.variable.type.scalar
                else f"({type_of(editor.unit, counter.variable)}){own}"
            )
            texts = {n: own for n in loop.test.walk() if n.variable is counter.variable}
        return [loop.bound, first or loop.test], printed(editor, loop.test, texts.get)
