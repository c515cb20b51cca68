"""Barriers, and the idle lanes between them, hold the time."""

from collections.abc import Iterator
from dataclasses import dataclass

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.analysis.survey import Region
from clwhy.frontend.tree import Node
from clwhy.records.units import plural
from clwhy.rules.measured.activity import Activity
from clwhy.rules.measured.collectives import (
    folded_groups,
    kept_cells,
    shorter_scans,
    sub_group_trees,
)
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines
from clwhy.transforms.ablations.fewer_groups import FewerGroups
from clwhy.transforms.ablations.remove_barriers import RemoveBarriers

_FEWEST = 4  # barriers of a work-item
_LITTLE = 12  # accesses and floating-point instructions of a work-item, between two barriers
_PER_ELEMENT = 0.5  # barriers for each 4 bytes of global memory; fewer are well spent
_COSTLY, _NOTABLE = 0.2, 0.1  # of the time
_MOST_WORK = 0.4  # of the time in which work-items run
_MOSTLY_BUSY = 0.6
_SAVED = 8  # times fewer barriers, after a remedy
_MOST_ELEMENTS = 16  # that it gives a work-item


@dataclass(frozen=True)
class _Stretch:
    """A loop with barriers, or the statements from a function's first barrier to its last."""

    code: tuple[Node, ...]
    barriers: float  # of all work-items
    work: float  # likewise
    share: float


def suspect(evidence: Evidence) -> Suspect | None:
    activity, launch = evidence.activity, evidence.launch
    if activity is None or not evidence.counts.barriers or launch.group_items == 1:
        return None
    loops = [_stretch(evidence, activity, (loop,)) for loop in _barrier_loops(activity)]
    spans = [_stretch(evidence, activity, code) for code in _spans(activity)]
    dense = [one for one in loops if _is_dense(one)]
    if not _holds_the_time(evidence, dense):
        dense = [one for one in spans if _is_dense(one)]
    if not _holds_the_time(evidence, dense):
        return _split_loops(evidence, activity) or _lesser(evidence, activity, [*loops, *spans])
    code = tuple(node for one in dense for node in one.code)
    share, barriers = evidence.shares.of(code), sum(one.barriers for one in dense)
    inside = {part for node in code for part in with_callees(activity.survey, node)}
    loops = _most_barriers_first(activity, [one for one in loops if one.code[0] in inside])
    heads = [one.code[0] for one in loops] or [max(code, key=lambda n: evidence.shares.of([n]))]
    places = [activity.survey.unit.location(head) for head in heads]
    busy = _busy(activity, heads[0]) if loops else None
    lanes = ""
    if busy is not None and busy < _MOSTLY_BUSY:
        lanes = f" On average, {busy:.0%} of a group's work-items work in a step of this loop."
    message = (
        f"Each work-item passes {barriers / launch.items:,.0f} barriers, and between two of them "
        f"makes only {sum(one.work for one in dense) / barriers:.1f} accesses and floating-point "
        f"operations.{lanes} That code takes {evidence.share_in_words(share)}.{other_lines(places)}"
    )
    # Work-items that take several elements need fewer groups, which no cut would show.
    is_tree = evidence.model.is_gpu and (not loops or any(map(_doubles_or_halves, heads[0].walk())))
    starts = evidence.shares.group_starts if is_tree else 0
    return Suspect(
        RULE.id,
        places[0],
        message,
        _advice(evidence, is_tree, busy),
        activity.gain(share + starts, _SAVED),
        experiments=lambda: _experiments(evidence, bounds_starts=starts >= _NOTABLE),
        code=code,
        share=share,
        symptoms=("divergence",),
    )


def _lesser(evidence: Evidence, activity: Activity, stretches: list[_Stretch]) -> Suspect | None:
    """Barriers that do not hold the time may still be worth a rewrite."""
    passed = (evidence.counts.barriers or 0) / evidence.launch.items
    worst = max(stretches, key=lambda one: (_is_dense(one), one.share), default=None)
    if worst is None or passed < _FEWEST or worst.share + evidence.shares.group_starts < _NOTABLE:
        return None
    return Suspect(
        RULE.id,
        activity.survey.unit.location(worst.code[0]),
        f"Each work-item passes {passed:,.0f} barriers.",
        _advice(evidence, is_tree=True, busy=None),
        needs_proof=True,
        experiments=lambda: _experiments(evidence, bounds_starts=False),
        share=worst.share,
    )


def _split_loops(evidence: Evidence, activity: Activity) -> Suspect | None:
    """On a CPU even one barrier can slow all the code around it. Only an experiment tells."""
    if evidence.target.device.kind != "cpu" or not evidence.is_live:
        return None
    calls = (one.node for region in activity.counts for one in region.operations)
    places = sorted(activity.survey.unit.location(n) for n in calls if does(n, "barrier"))
    if not places:
        return None
    passed = max(round((evidence.counts.barriers or 0) / evidence.launch.items), 1)
    message = (
        f"Each work-item passes {plural(passed, 'barrier')}. There a CPU's runtime ends its loop "
        f"over the {evidence.launch.group_items:,} work-items of a group, and keeps their "
        f"variables in memory for the next loop.{other_lines(places)}"
    )
    advice = (
        "For CPUs, add a kernel without barriers, in which each work-item takes a whole piece of "
        "the problem in plain loops. Keep this one for GPUs."
    )

    def experiments() -> Iterator[Attempt]:
        yield from _experiments(evidence, bounds_starts=False)
        yield evidence.attempt("Drop the barriers.", RemoveBarriers(), decisive=True)

    return Suspect(RULE.id, places[0], message, advice, experiments=experiments)


def _barriers(region: Region) -> int:
    return sum(does(operation.node, "barrier") for operation in region.operations)


def _barrier_loops(activity: Activity) -> Iterator[Node]:
    """The innermost one around each barrier, be that in a helper."""
    bodies = {body: loop for loop, body in activity.loops.items()}
    paths = (activity.path(region) for region in activity.counts if _barriers(region))
    loops = (next((bodies[one] for one in path if one in bodies), None) for path in paths)
    yield from dict.fromkeys(filter(None, loops))


def _most_barriers_first(activity: Activity, loops: list[_Stretch]) -> list[_Stretch]:
    """A loop that merely repeats a tree is not the place to change."""

    def own_share(loop: _Stretch) -> float:
        inside = set(with_callees(activity.survey, loop.code[0]))
        nested = (one.barriers for one in loops if one is not loop and one.code[0] in inside)
        return loop.share * (1 - max(nested, default=0) / loop.barriers)

    return sorted(loops, key=own_share, reverse=True)


def _spans(activity: Activity) -> Iterator[tuple[Node, ...]]:
    """Barriers that are written out, as in an unrolled tree."""
    survey = activity.survey
    statements = survey.regions[0].head.children
    while True:
        waits = [s for s in statements if any(does(n, "barrier") for n in with_callees(survey, s))]
        if len(waits) != 1 or waits[0].kind not in ("if", "block"):
            break
        statements = waits[0].children
    if waits:
        yield tuple(statements[statements.index(waits[0]) : statements.index(waits[-1]) + 1])


def _stretch(evidence: Evidence, activity: Activity, code: tuple[Node, ...]) -> _Stretch:
    inside = {part for node in code for part in with_callees(activity.survey, node)}
    barriers = work = 0.0
    for region, count in activity.counts.items():
        operations = [one for one in region.operations if one.node in inside]
        accesses = [a for a in region.accesses if a.node in inside and a.space != "private"]
        barriers += count.count * sum(does(one.node, "barrier") for one in operations)
        # Integer instructions mostly make addresses, but many are a hash or a cipher.
        weights = (one.instructions / (8 if one.type == "int" else 1) for one in operations)
        work += count.count * sum(image.node in inside for image in region.images)
        work += count.count * (sum(weights) + sum(a.loads + a.stores for a in accesses))
    return _Stretch(code, barriers, work, evidence.shares.of(code))


def _is_dense(stretch: _Stretch) -> bool:
    return stretch.work < _LITTLE * stretch.barriers


def _holds_the_time(evidence: Evidence, stretches: list[_Stretch]) -> bool:
    shares, barriers = evidence.shares, sum(one.barriers for one in stretches)
    share = shares.of(node for one in stretches for node in one.code)
    running = 1 - shares.launch - shares.group_starts
    least = max(_COSTLY - shares.group_starts, _NOTABLE, _MOST_WORK * running)
    if barriers < _FEWEST * evidence.launch.items or share < least:
        return False
    moved = evidence.counts.memory.get("global")
    return not moved or barriers >= _PER_ELEMENT * (moved.loaded_bytes + moved.stored_bytes) / 4


def _busy(activity: Activity, loop: Node) -> float:
    """The share of the work-items that a step's accesses and arithmetic are run by."""
    body, inside = activity.loops[loop], activity.inside([loop])
    done = offered = 0.0
    for region, count in inside.items():
        work = len(region.accesses) + sum(one.flops for one in region.operations)
        done += work * count.count
        offered += work * max(count.count, inside[body].count)
    return done / offered if offered else 1


def _advice(evidence: Evidence, is_tree: bool, busy: float | None) -> str:
    if not evidence.model.is_gpu:
        return (
            "A CPU runs a group's work-items in turn, and saves their state at every barrier. "
            "Give each work-item a whole piece of the problem, in a plain loop."
        )
    if is_tree:
        return (
            "Give each work-item 8 or more elements, and take their steps in registers, so that "
            "the same data needs fewer barriers. Take the steps between near neighbours within a "
            "sub-group, where the device has them."
        )
    if busy is not None and busy < _MOSTLY_BUSY:
        return (
            "Give each step more to do: several elements for each work-item, or several "
            "independent problems for each group."
        )
    return (
        "Do more between barriers: stage a larger tile, or take several steps in registers. With "
        "two local buffers that swap roles, a step needs only one barrier."
    )


def _doubles_or_halves(node: Node) -> bool:
    """`d /= 2`, `d <<= 1` or `d = 2 * d`, as a tree's stride does."""
    if node.kind != "assign" or node.type.kind != "int" or node.children[0].variable is None:
        return False
    target, value = node.children[0], node.children[1].bare
    if node.op == "=" and any(part.bare.variable is target.variable for part in value.children):
        return value.op in ("*", "/", "<<", ">>")
    if node.op == "+=":
        return value.variable is target.variable
    return node.op in ("*=", "/=", "<<=", ">>=")


def _experiments(evidence: Evidence, bounds_starts: bool) -> Iterator[Attempt]:
    yield from shorter_scans(evidence)
    if (evidence.counts.barriers or 0) >= _FEWEST * evidence.launch.items:
        yield from folded_groups(evidence)
        yield from sub_group_trees(evidence)
    yield from kept_cells(evidence)
    if bounds_starts:
        change = (
            f"Start one group in {_MOST_ELEMENTS}, as if each work-item took that many elements."
        )
        yield evidence.attempt(change, FewerGroups(-(-evidence.launch.groups // _MOST_ELEMENTS)))


RULE = Rule(
    id="barrier-bound",
    title="Barriers, and the idle lanes between them, hold the time",
    order=185,
    measured=suspect,
)
