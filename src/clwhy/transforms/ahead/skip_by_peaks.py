"""Where all work-items search one array for the first value beyond a key of their own.

The group first finds the extreme of each block of the array. A work-item then passes over every
block whose extreme falls short of its key. The array need not be sorted.
"""

from typing import NamedTuple

from clwhy.analysis import effects
from clwhy.analysis.builtins import does
from clwhy.analysis.paths import Guard
from clwhy.analysis.scouting import Exit, ScoutUpdate, flattened
from clwhy.analysis.values.intervals import MIRRORED, NEGATED
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.ahead.blocks import precede
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.searches import SearchLoop
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.memory.group_frame import local_keyword, place_and_size
from clwhy.transforms.preconditions import LIMIT, AtMost, Dimensions
from clwhy.transforms.printing import BARRIER, bracketed, nested, printed
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of

_NO_PEAKS = "the loop does not hold one array, the same for all, against a key"


class Threshold(NamedTuple):
    """The loop goes on if `load operator key`."""

    loop: CountedLoop
    load: Node
    operator: str
    key: Node


class SkipByPeaks(Transform, frozen=True):
    loop: Site
    blocks: PowerOfTwo
    lanes: PowerOfTwo  # that read a block together

    def rewrite(self, setting: Setting) -> Applied:
        search = SearchLoop(EarlyLoads(setting, self.loop, by_others=True))
        found = threshold(search)
        loop, access = found.loop, setting.survey.access_at[found.load]
        if setting.unit.is_called(setting.kernel.name):
            raise CannotRewriteError("another kernel calls this one")
        first, bound = (
            setting.formula(setting.polynomial(end)) for end in (loop.first, loop.bound)
        )
        setting.require(Dimensions(setting.dimensions), AtMost(number(0), first))
        # Each lane then has a value in its block. What no block holds is left to the loop.
        setting.require(
            AtMost(first + self.blocks * self.lanes, bound), AtMost(bound, number(LIMIT))
        )
        if not setting.prover.is_in_buffer(access, ()):
            raise CannotRewriteError("a later trip's load may be out of bounds", found.load)
        search.early.require_apart(fetch.node for fetch in search.trip.fetches)
        _write(self, search, found)
        return Applied(search.editor.source())


def threshold(search: SearchLoop) -> Threshold:
    """All that the loop's quiet trips do must be to count, and to make this one comparison."""
    setting, trip, loop = search.early.setting, search.trip, counted_loop(search.loop)
    steps, own = [*flattened(trip.steps)], effects.declared_variables(trip.body)
    tests = [s.guard for s in steps if isinstance(s, Exit) and s.guard not in search.bounds]
    left = {step.variable for step in steps if isinstance(step, ScoutUpdate)} - own
    if not (loop and _is_plain(setting, loop)) or left != {loop.counter} or len(tests) != 1:
        raise CannotRewriteError(_NO_PEAKS, search.loop)
    if len(search.bounds) == 1 and Exit(tests[0]) in trip.steps:
        for load, operator, key in _readings(setting, tests[0]):
            loads = {fetch.node for fetch in trip.fetches}.intersection(key.walk())
            is_fixed = not trip.moves(key) and loads <= trip.fixed and _is_exact(key)
            if is_fixed and loop.node in load.ancestors() and _is_shared(setting, load, loop):
                return Threshold(loop, load, operator, key)
    raise CannotRewriteError(_NO_PEAKS, search.loop)


def _is_plain(setting: Setting, loop: CountedLoop) -> bool:
    ends = (loop.first, loop.bound)
    counts = (loop.operator, loop.step, loop.comparison) == ("+", None, "<")
    is_shared = all(setting.is_same_for_all(end) and end.type.scalar == "int" for end in ends)
    is_shared = (
        is_shared and loop.counter.type.scalar == "int" and all(map(setting.prover.is_exact, ends))
    )
    return counts and is_shared and effects.body_of(loop.node) is setting.body


def _readings(setting: Setting, guard: Guard) -> list[tuple[Node, str, Node]]:
    test = guard.test
    if test.op not in ("<", "<=", ">", ">=") or test.children[0].type.width > 1:
        return []
    operator = test.op if guard.holds else NEGATED[test.op]
    left, right = test.children
    held = [(s.variable and setting.definitions.of(s.variable)) or s for s in (left, right)]
    return [(held[0], operator, right), (held[1], MIRRORED[operator], left)]


def _is_exact(key: Node) -> bool:
    """Computed once more, it is rounded no differently."""
    return not any(n.type.kind == "float" and n.kind in ("binary", "call") for n in key.walk())


def _is_shared(setting: Setting, load: Node, loop: CountedLoop) -> bool:
    if load not in setting.survey.access_at or effects.accesses_in(setting.survey, load)[1:]:
        return False
    given = {*setting.parameters} - setting.changed
    used = effects.used_variables(load)
    asks = any(does(node, "query") for node in effects.with_callees(setting.survey, load))
    return loop.counter in used and used <= given | {loop.counter} and not asks


def _write(plan: SkipByPeaks, search: SearchLoop, found: Threshold) -> None:
    editor, setting, indent = search.editor, search.early.setting, search.indent
    loop, load, operator, key = found
    peaks, span, part, block, at, peak, value = map(
        editor.fresh, ("peaks", "span", "part", "block", "at", "peak", "value")
    )
    kind, (place, items) = type_of(setting.unit, load), place_and_size(setting.dimensions)
    first, bound = (bracketed(editor.text(end), end) for end in (loop.first, loop.bound))
    start, length = (
        ("", bound) if loop.first.value == 0 else (f"{first} + ", f"({bound} - {first})")
    )
    blocks, lanes, counter = plan.blocks, plan.lanes, loop.counter.name

    def loaded(index: str) -> str:
        return printed(editor, load, lambda n: index if n.variable is loop.counter else None)

    def joined(other: str) -> list[str]:
        """A NaN stays, so that its block is never passed over."""
        beats = f"{value} {'>' if '<' in operator else '<'} {peak}"
        beats += f" || isnan({value})" * (load.type.kind == "float")
        return [f"const {kind} {value} = {other};", f"{peak} = {beats} ? {value} : {peak};"]

    def each(name: str, count: int, lines: list[str]) -> list[str]:
        return nested(
            f"for (int {name} = {place}; {name} < {count}; {name} += {items})", lines, indent
        )

    in_block = f"{at} < {start}({block} + 1) * {span}; {at} += {lanes}"
    reading = [
        f"const int {block} = {part} / {lanes};",
        f"int {at} = {start}{block} * {span} + {part} % {lanes};",
        f"{kind} {peak} = {loaded(at)};",
        *nested(f"for ({at} += {lanes}; {in_block})", joined(loaded(at)), indent),
        f"{peaks}[{part} % {lanes}][{block}] = {peak};",
    ]
    joining = [
        f"{kind} {peak} = {peaks}[0][{block}];",
        *nested(
            f"for (int {at} = 1; {at} < {lanes}; {at}++)", joined(f"{peaks}[{at}][{block}]"), indent
        ),
        f"{peaks}[0][{block}] = {peak};",
    ]
    lines = [
        f"// The {'largest' if '<' in operator else 'least'} value in each block of the search.",
        f"{local_keyword(setting)} {kind} {peaks}[{lanes}][{blocks} + 1];",
        f"const int {span} = {length} / {blocks};",
        *each(part, blocks * lanes, reading),
        BARRIER,
        *each(block, blocks, joining),
        BARRIER,
    ]
    body = setting.body
    editor.wrap(body.start, body.start + 1, "", "".join(f"\n{indent}{x}" for x in lines) + "\n")
    passes = f"{peaks}[0][{block}] {operator} {bracketed(editor.text(key), key)}"
    head = f"for (int {block} = 0; {block} < {blocks} && {passes}; {block}++)"
    precede(editor, search.loop, nested(head, [f"{counter} += {span};"], indent))
