"""Experiments that move adjacent elements as vectors: of neighbours, of rows and of records."""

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
from clwhy.rules.measured.shapes import any_group_will_do, remapping
from clwhy.rules.measured.spreading import items_held
from clwhy.transforms.base import Transform
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.loops.drop_stride import DropStride
from clwhy.transforms.loops.index_walkers import IndexWalkers
from clwhy.transforms.ndrange.ids import as_global
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.program.inline_getters import InlineGetters, getter_calls
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting, global_id
from clwhy.transforms.wide.count_turns import CountTurns
from clwhy.transforms.wide.numbers import constant_part
from clwhy.transforms.wide.widen import Widen
from clwhy.transforms.wide.widen_loop import WidenLoop
from clwhy.transforms.wide.widen_record import WidenRecord

_LINE = 128  # bytes, which a row's stretch should fill
_STAGING_GROUP = 128
_MOST_LANES = 16
_MOST_PER_ITEM = 32  # bytes of the widest elements, at first
_MOSTLY = 0.5  # of the accesses to global memory
_MOST_RECORDS = 4
_MOST_INLINED = 4  # calls
_NOTABLE = 0.0005  # of the count of operations


def _plain(evidence: Evidence) -> list[AccessCount]:
    return [a for a in evidence.counts.accesses if a.space == "global" and a.direction != "atomic"]


def _is_adjacent(access: AccessCount) -> bool:
    return access.bytes_each < WIDEST_REQUEST and 0 < abs(access.stride_bytes or 0) < WIDEST_REQUEST


def adjacent_accesses(evidence: Evidence) -> list[AccessCount]:
    """Those of neighbours side by side, if they are most, and work-items can be spared."""
    plain = _plain(evidence)
    adjacent = [access for access in plain if _is_adjacent(access)]
    is_most = sum(a.count for a in adjacent) >= _MOSTLY * sum(a.count for a in plain)
    return adjacent if is_most and evidence.launch.items >= 2 * items_held(evidence) else []


def wider_items(evidence: Evidence) -> Iterator[Attempt]:
    sizes = [access.bytes_each for access in _plain(evidence) if _is_adjacent(access)]
    if evidence.subject.survey is None or not sizes:
        return
    likeliest = min(WIDEST_REQUEST // min(sizes), _MOST_PER_ITEM // max(sizes))
    counts = (n for n in (2, 4, 8, _MOST_LANES) if evidence.launch.global_size[0] % n == 0)
    choices = sorted(counts, key=lambda n: (abs(n.bit_length() - likeliest.bit_length()), n))
    inlining, setting = _inlining(evidence)

    def make(lanes: int, items: int) -> Iterator[Attempt]:
        change = f"Give each work-item {lanes} adjacent elements, and move them as vectors"
        widen = Widen(lanes, _lead(setting, lanes))
        is_flat = sum(size > 1 for size in evidence.launch.global_size) == 1
        width = None if is_flat or not evidence.model.is_gpu else evidence.wave_size
        return remapping(evidence, change, widen, items, width, after=inlining)

    if choices:
        yield from tunable(make, lanes=choices[:3], items=(256, 128))


def _inlining(evidence: Evidence) -> tuple[list[Transform], Setting]:
    """What brings the helpers' accesses into the kernel, and the kernel then."""
    chain, setting = evidence.chain, evidence.setting()
    if (last := setting.body.children[-1]).kind == "for":
        with suppress(CannotRewriteError):
            chain = chain.then(DropStride(setting.site_of(last)))
    with suppress(CannotRewriteError):
        chain = chain.then(InlineGetters()) if getter_calls(setting) else chain
    for _ in range(_MOST_INLINED):
        setting = Setting(chain.kernel)
        bodies = {n: helper.body for n in setting.body.walk() if (helper := setting.unit.callee(n))}
        working = (
            n
            for n, body in bodies.items()
            if body and any(a.space == "global" for a in accesses_in(setting.survey, body))
        )
        if (call := next(working, None)) is None:
            break
        try:
            chain = chain.then(InlineHelper(setting.site_of(call)))
        except CannotRewriteError:
            break
    return [*chain.steps[len(evidence.chain.steps) :]], Setting(chain.kernel)


def _lead(setting: Setting, lanes: int) -> int:
    """How far the first store lies behind an aligned place."""
    for access in (a for a in setting.survey.accesses if a.stores and a.space == "global"):
        offset = as_global(found) if (found := setting.offset(access)) else None
        slope = offset.coefficient(global_id(0)) if offset else None
        if offset and slope and slope.constant == access.size:
            return constant_part(offset) // access.size % lanes
    return 0


def _scattered(evidence: Evidence) -> Iterator[tuple[Access, AccessCount]]:
    """Those in which a work-item is far from its neighbours, or takes several narrow elements."""
    done = sum(one.count for one in evidence.counts.operations)
    for counted in (access for access in _plain(evidence) if access.count >= _NOTABLE * done):
        apart = abs(counted.stride_bytes) if counted.stride_bytes is not None else _LINE
        if apart >= 2 * counted.bytes_each and apart >= 8:
            yield from ((access, counted) for access in evidence.accesses_of([counted]))


def indexing(evidence: Evidence) -> list[Transform]:
    """What turns a loop that walks pointers into one over an index."""
    chain, setting = evidence.chain, evidence.setting()
    loops = [setting.site_of(node) for node in setting.body.walk() if node.kind in LOOPS]
    if any(variable.type.kind == "pointer" for variable in setting.changed):
        for step in (*map(CountTurns, loops[:1]), CountLoops(), IndexWalkers()):
            with suppress(CannotRewriteError):
                chain = chain.then(step)
    return [*chain.steps[len(evidence.chain.steps) :]]


def wide_rows(evidence: Evidence) -> Iterator[Attempt]:
    """For the loop with most of them: fetched by the group, and by each work-item."""
    if evidence.subject.survey is None:
        return
    setting, weights, sizes = evidence.setting(), Counter[Node](), dict[Node, int]()
    for access, counted in _scattered(evidence):
        for loop in (o for o in loops_around(access.node)[:2] if _may_walk(setting, access, o)):
            weights[loop] += counted.count
            sizes[loop] = max(sizes.get(loop, 1), counted.bytes_each)
    for staged in (True, False) if evidence.model.is_gpu else (False,):
        attempts = [
            attempt
            for loop, _ in weights.most_common(2)
            for attempt in _wide_row(evidence, setting, loop, sizes[loop], staged)
        ]
        yield from [one for one in attempts if isinstance(one, Experiment)][:1] or attempts[:1]


def _may_walk(setting: Setting, access: Access, loop: Node) -> bool:
    """Whether each turn may move the address by a little."""
    offset, changed = setting.offset(access), changed_variables(loop)
    slopes = (offset.coefficient(v) for v in changed & offset.symbols) if offset else ()
    steps = (slope.substituted(setting.known).constant for slope in slopes if slope)
    return offset is None or any(step and abs(step) < _LINE // 4 for step in steps)


def _wide_row(
    evidence: Evidence, setting: Setting, loop: Node, size: int, staged: bool
) -> Iterator[Attempt]:
    before, site = list[Transform](), setting.site_of(loop)
    line = site.line
    if setting.body not in loop.ancestors():
        steps, inlined = _inlining(evidence)
        alike = (
            n for n in inlined.body.walk() if n.kind == loop.kind and _kinds(n) == _kinds(loop)
        )
        if moved := next(alike, None):
            before, site = steps, inlined.site_of(moved)
    before += _regrouping(evidence) if staged else []
    how = "together, through local memory" if staged else "as aligned vectors"

    def make(turns: int) -> Iterator[Attempt]:
        change = f"Fetch {turns} turns of the loop on line {line} {how}."
        yield evidence.attempt(change, *before, WidenLoop(site, turns, staged))

    most = (_LINE if staged or size >= 4 else _LINE // 4) // size
    choices = (n for n in (most, most // 2, most // 4, most // 8) if n > 1)
    counted = counted_loop(loop)
    trips = setting.most_trips(counted) if counted else math.inf
    reached = [n for n in choices if n <= trips] or [2]
    dividing = [n for n in reached[:2] if trips % n == 0]
    yield from tunable(make, turns=[*dividing[:1], *reached])


def _kinds(loop: Node) -> list[str]:
    """What inlining leaves alike."""
    return [node.kind for node in loop.walk() if node.is_statement or node.kind == "index"]


def _regrouping(evidence: Evidence) -> list[Transform]:
    sizes, group = evidence.launch.global_size, evidence.chain.kernel.call.launch.local_size
    wanted = (_STAGING_GROUP, *[1] * (len(sizes) - 1))
    is_free = sizes[0] % _STAGING_GROUP == 0 and any_group_will_do(evidence)
    return [SetGroup(wanted)] if is_free and group != wanted else []


def wide_records(evidence: Evidence) -> Iterator[Attempt]:
    """Of all the buffers for which that can be done."""
    if evidence.subject.survey is None:
        return
    weights = Counter[str]()
    for access, counted in _scattered(evidence):
        weights[access.objects[0].name] += counted.count
    buffers = [name for name, _ in weights.most_common(_MOST_RECORDS)]
    for staged in (False, True) if evidence.model.is_gpu else (False,):
        chain, steps = evidence.chain, list[WidenRecord]()
        for buffer in buffers:
            for step in dict.fromkeys([WidenRecord(buffer, staged), WidenRecord(buffer)]):
                with suppress(CannotRewriteError):
                    chain = chain.then(step)
                    steps.append(step)
                    break
        how = "together, through local memory" if staged else "as aligned vectors"
        if any(step.staged == staged for step in steps):
            names = " and ".join(step.buffer for step in steps)
            yield Experiment(f"Move the records of {names} {how}.", chain)
