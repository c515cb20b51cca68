"""Experiments that move adjacent elements as vectors: of neighbours, of rows and of records."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from clwhy.analysis.accesses import WIDEST_REQUEST, Access
from clwhy.analysis.effects import accesses_in, changed_variables
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.counts import AccessCount
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.plainer import or_plainer
from clwhy.rules.measured.shapes import any_group_will_do, remapping
from clwhy.rules.measured.spreading import items_held
from clwhy.transforms.base import Transform
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.loops.drop_stride import DropStride
from clwhy.transforms.loops.index_walkers import IndexWalkers
from clwhy.transforms.loops.interleave_chunks import InterleaveChunks
from clwhy.transforms.ndrange.ids import as_global
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.program.inline_getters import InlineGetters, getter_calls
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting, global_id
from clwhy.transforms.wide.centre_loops import CentreLoops
from clwhy.transforms.wide.count_turns import CountTurns
from clwhy.transforms.wide.numbers import constant_part
from clwhy.transforms.wide.widen import Widen
from clwhy.transforms.wide.widen_loop import WidenLoop
from clwhy.transforms.wide.widen_record import WidenRecord

_LINE = 128  # bytes, which a row's stretch should fill
_STAGING_GROUP = 128
_LANES = (2, 4, 8, 16)
_MOST_PER_ITEM = 32  # bytes of the widest elements, at first
_MOSTLY = 0.5  # of the accesses to global memory
_MOST_RECORDS = 4
_MOST_LEFT_OVER = 1 / 8  # of a loop's turns, which are then taken one by one
_MOST_INLINED = 4  # calls
_NOTABLE = 0.0005  # of the count of operations
_HOW = {True: "together, through local memory", False: "as aligned vectors"}


def _plain(evidence: Evidence) -> list[AccessCount]:
    return [a for a in evidence.counts.accesses if a.space == "global" and a.direction != "atomic"]


def _is_adjacent(access: AccessCount) -> bool:
    return access.bytes_each < WIDEST_REQUEST and 0 < abs(access.stride_bytes or 0) < WIDEST_REQUEST


def _mostly_adjacent(evidence: Evidence) -> list[AccessCount]:
    plain = _plain(evidence)
    adjacent = [access for access in plain if _is_adjacent(access)]
    is_most = sum(a.count for a in adjacent) >= _MOSTLY * sum(a.count for a in plain)
    stores_bytes = any(a.direction == "store" and a.bytes_each == 1 for a in adjacent)
    return adjacent if (is_most or stores_bytes) and evidence.subject.survey else []


def adjacent_accesses(evidence: Evidence) -> list[AccessCount]:
    """Those of neighbours side by side, if they are most, and work-items can be spared."""
    return _mostly_adjacent(evidence) if evidence.launch.items >= 2 * items_held(evidence) else []


def _prepared(evidence: Evidence, *steps: Transform) -> Evidence:
    """To plan with, after those of the steps that apply. Its counts are the old kernel's."""
    chain = evidence.chain
    for step in steps:
        with suppress(CannotRewriteError):
            chain = chain.then(step)
    return evidence if chain is evidence.chain else dataclasses.replace(evidence, made_by=chain)


def _inlined(evidence: Evidence, buffers: set[str]) -> Evidence:
    """With the helpers' accesses to them in the kernel itself."""
    for _ in range(_MOST_INLINED):
        setting = evidence.setting()
        bodies = {n: helper.body for n in setting.body.walk() if (helper := setting.unit.callee(n))}
        made = {call: accesses_in(setting.survey, body) for call, body in bodies.items() if body}
        calls = [c for c in made if any(a.objects[0].name in buffers for a in made[c])]
        later = _prepared(evidence, *(InlineHelper(setting.site_of(call)) for call in calls[:1]))
        if later is evidence:
            break
        evidence = later
    return evidence


@or_plainer
def wider_items(evidence: Evidence) -> Iterator[Attempt]:
    if not (adjacent := _mostly_adjacent(evidence)):
        return
    setting, steps = evidence.setting(), list[Transform]()
    steps += [DropStride(setting.site_of(n)) for n in setting.body.children[-1:] if n.kind == "for"]
    steps += [InlineGetters()] * bool(getter_calls(setting))
    ready = _inlined(_prepared(evidence, *steps), {name for a in adjacent for name in a.buffers})
    ready = _prepared(ready, CountLoops(), CentreLoops())
    setting, busiest = ready.setting(), max(adjacent, key=lambda access: access.count)
    narrowest = min(a.bytes_each for a in adjacent if a.count >= _MOSTLY * busiest.count)
    widest = max(max(a.bytes_each, abs(a.stride_bytes or 0)) for a in adjacent)
    bytes_moved = sum(a.count * a.bytes_each for a in _plain(evidence)) / evidence.launch.items
    likeliest = min(WIDEST_REQUEST // narrowest, _MOST_PER_ITEM // widest)
    gathers = any(not _is_adjacent(a) and 2 * a.count >= busiest.count for a in _plain(evidence))
    if bytes_moved > _LINE // 2 or (gathers and narrowest == 1):  # for the registers
        likeliest = min(likeliest, 4)
    counts = (lanes for lanes in _LANES if setting.sizes[0] % lanes == 0)
    choices = sorted(counts, key=lambda n: (abs(n.bit_length() - likeliest.bit_length()), n))
    is_flat = sum(size > 1 for size in setting.sizes) == 1
    width = None if is_flat or not evidence.model.is_gpu else evidence.wave_size

    def make(lanes: int, items: int) -> Iterator[Attempt]:
        change = f"Give each work-item {lanes} adjacent elements, and move them as vectors"
        return remapping(ready, change, Widen(lanes, _lead(setting, lanes)), items, width)

    if choices:
        yield from tunable(make, lanes=choices[:3], items=(256, 128))


def _lead(setting: Setting, lanes: int) -> int:
    """How far the first store lies behind an aligned place."""
    for access in (a for a in setting.survey.accesses if a.stores and a.space == "global"):
        offset = as_global(found) if (found := setting.offset(access)) else None
        slope = offset.coefficient(global_id(0)) if offset else None
        if offset and slope and slope.constant == access.size:
            return constant_part(offset) // access.size % lanes
    return 0


@or_plainer
def interleaved_chunks(evidence: Evidence) -> Iterator[Attempt]:
    """A loop that walks pointers first becomes one over an index."""
    setting, steps = evidence.setting(), list[Transform]()
    if any(variable.type.kind == "pointer" for variable in setting.changed):
        loops = [setting.site_of(node) for node in _loops(setting)]
        steps = [*map(CountTurns, loops[:1]), CountLoops(), IndexWalkers()]
    if any(node.kind in LOOPS for node in setting.nodes):
        change = "Interleave the work-items' chunks"
        yield from remapping(_prepared(evidence, *steps), change, InterleaveChunks())


def _scattered(evidence: Evidence) -> Iterator[tuple[Access, AccessCount]]:
    """Those in which a work-item is far from its neighbours, or takes several narrow elements."""
    done = sum(one.count for one in evidence.counts.operations)
    for counted in _plain(evidence) if evidence.subject.survey else ():
        apart = abs(counted.stride_bytes) if counted.stride_bytes is not None else _LINE
        if counted.count >= _NOTABLE * done and apart >= max(2 * counted.bytes_each, 4):
            yield from ((access, counted) for access in evidence.accesses_of([counted]))


def wide_rows(evidence: Evidence) -> Iterator[Attempt]:
    """For the loop with most of them: fetched by the group, and by each work-item."""
    walking: dict[Node, list[AccessCount]] = {}
    by_getter = set[Node]()
    for access, counted in _scattered(evidence):
        setting, loops = evidence.setting(), loops_around(access.node)[:2]
        calls = () if loops or setting.body in access.node.ancestors() else getter_calls(setting)
        callers = (call for call in calls if access in accesses_in(setting.survey, call))
        calling = [loop for call in callers for loop in loops_around(call)[:1]]
        by_getter.update(calling)
        for loop in [*calling, *(loop for loop in loops if _may_walk(setting, access, loop))]:
            walking.setdefault(loop, []).append(counted)
    refusals: list[Attempt] = []
    for loop in sorted(walking, key=lambda loop: -sum(a.count for a in walking[loop]))[:2]:
        size = max(access.bytes_each for access in walking[loop])
        line, ready = evidence.setting().site_of(loop).line, evidence
        if loop in by_getter:
            ready = _prepared(evidence, InlineGetters())
            loop = _loops(ready.setting())[_loops(evidence.setting()).index(loop)]
        elif evidence.setting().body not in loop.ancestors():
            ready = _inlined(evidence, {name for a in walking[loop] for name in a.buffers})
            alike = (node for node in ready.setting().body.walk() if _kinds(node) == _kinds(loop))
            ready, loop = (ready, moved) if (moved := next(alike, None)) else (evidence, loop)
        alone = list(_wide_row(ready, loop, line, size, staged=False))
        together = _wide_row(_regrouped(ready), loop, line, size, staged=True)
        attempts = [*(together if evidence.model.is_gpu else ()), *alone]
        if any(isinstance(attempt, Experiment) for attempt in attempts):
            yield from attempts
            return
        refusals += alone
    yield from refusals[:1]


def _loops(setting: Setting) -> list[Node]:
    return [node for node in setting.body.walk() if node.kind in LOOPS]


def _may_walk(setting: Setting, access: Access, loop: Node) -> bool:
    """Whether each turn may move the address by a little."""
    offset, changed = setting.offset(access), changed_variables(loop)
    slopes = (offset.coefficient(v) for v in changed & offset.symbols) if offset else ()
    steps = (slope.substituted(setting.known).constant for slope in slopes if slope)
    return offset is None or any(step and abs(step) < _LINE // 4 for step in steps)


def _kinds(loop: Node) -> list[str]:
    """What inlining leaves alike."""
    parts = loop.walk() if loop.kind in LOOPS else ()
    return [node.kind for node in parts if node.is_statement or node.kind == "index"]


def _wide_row(
    evidence: Evidence, loop: Node, line: int, size: int, staged: bool
) -> Iterator[Attempt]:
    setting = evidence.setting()
    site, counted = setting.site_of(loop), counted_loop(loop)

    def make(turns: int) -> Iterator[Attempt]:
        change = f"Fetch {turns} turns of the loop on line {line} {_HOW[staged]}."
        yield evidence.attempt(change, WidenLoop(site, turns, staged))

    most = (_LINE if staged or size >= 4 else _LINE // 4) // size
    trips = setting.most_trips(counted) if counted else math.inf
    reached = [most >> n for n in range(4) if 1 < most >> n <= trips] or [2]
    filling = [turns for turns in reached if trips % turns <= _MOST_LEFT_OVER * trips]
    yield from tunable(make, turns=[*filling[:1], *reached])


def _regrouped(evidence: Evidence) -> Evidence:
    launch = evidence.chain.kernel.call.launch
    wanted = (_STAGING_GROUP, *[1] * (len(launch.global_size) - 1))
    is_free = launch.global_size[0] % _STAGING_GROUP == 0 and any_group_will_do(evidence)
    return _prepared(evidence, *[SetGroup(wanted)] * (is_free and launch.local_size != wanted))


def wide_records(evidence: Evidence) -> Iterator[Attempt]:
    """Of all the buffers for which that can be done."""
    weights = Counter[str]()
    for access, counted in _scattered(evidence):
        is_record = abs(counted.stride_bytes or 0) <= 2 * _LINE
        weights[access.objects[0].name] += counted.count * is_record
    wanted = [name for name, weight in weights.most_common(_MOST_RECORDS) if weight]
    alone = _prepared(evidence, *map(WidenRecord, wanted))
    done = alone.chain.steps[len(evidence.chain.steps) :] if wanted else ()
    buffers = [step.buffer for step in done if isinstance(step, WidenRecord)]
    change = f"Move the records of {' and '.join(buffers)}"
    if buffers and evidence.model.is_gpu:
        together, is_staged = _inlined(evidence, set(buffers)), False
        for buffer in buffers:
            later = _prepared(together, WidenRecord(buffer, staged=True))
            is_staged |= later is not together
            together = _prepared(later, *[WidenRecord(buffer)] * (later is together))
        if is_staged:
            yield Experiment(f"{change} {_HOW[True]}.", together.chain)
    if buffers:
        yield Experiment(f"{change} {_HOW[False]}.", alone.chain)
