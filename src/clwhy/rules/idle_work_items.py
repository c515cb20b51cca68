"""Most work-items leave at a guard, or only pass barriers or copy a halo."""

import dataclasses
import math
from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import synchronises
from clwhy.analysis.operations import operations
from clwhy.analysis.origins import origins
from clwhy.analysis.survey import Region
from clwhy.analysis.taint import LANE
from clwhy.analysis.values.loops import counted_loops, loops_around
from clwhy.frontend.tree import Node
from clwhy.records.units import amount
from clwhy.rules.measured.activity import Activity, code_of, tests_of
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.registry import Rule
from clwhy.transforms.ablations.fewer_groups import FewerGroups

_FEW, _NOT_ALL = 0.34, 0.7  # of the work-items
_NOTABLE, _COSTLY = 0.1, 0.4  # of the time
_CHEAP = 80  # instructions; a guard that takes more is the kernel's work, as in a search
_DEAREST = 3  # what one operation counts for, since ids are often taken apart by divisions
_SUBSTANTIAL = 3  # accesses behind a guard on data; with fewer, the kernel is a filter
_ROW = 8  # work-items, at the least
_THINNEST_CORE, _THICKEST_CORE = 1 / 16, 0.5  # of a tile with a halo


def suspect(evidence: Evidence) -> Suspect | None:
    if (activity := evidence.activity) is None:
        return None
    found = (kind(evidence, activity) for kind in (_guarded, _padded, _halo, _partly_idle))
    return next(filter(None, found), None)


def _guarded(evidence: Evidence, activity: Activity) -> Suspect | None:
    launch, unit = evidence.launch, activity.survey.unit
    effects = _with_effects(activity)
    if not effects or any(activity.entrants(region) > _FEW for region in effects):
        return None
    paths = (activity.path(region) for region in effects)
    parts = {[one for one in path if activity.entrants(one) <= _FEW][-1] for path in paths}
    main = max(parts, key=lambda part: (activity.counts[part].count, -part.number))
    working = max(map(activity.entrants, parts))
    if sum(map(activity.entrants, parts)) > 2 * _FEW or not _is_guard(evidence, activity, main):
        return None
    running = [charge for charge in evidence.shares.charges if charge.part != "group-starts"]
    code = [node for part in parts for node in code_of(part)]
    useful = dataclasses.replace(evidence.shares, charges=running).of(code)
    wasted = (1 - evidence.shares.launch - useful) * (1 - working)
    gate, count = activity.gate(main), activity.counts[main]
    lanes = count.count / count.issues
    empty = 1 - lanes / min(evidence.wave_size, launch.group_items) if evidence.model.is_gpu else 0
    if wasted + useful * empty < _COSTLY:
        return None
    test = next(tests_of(gate), gate.head)
    if count.group_fraction <= 0.5:
        passed = count.count if count.most_trips == 1 else working * launch.items
        who = (
            f"about {amount(passed)} of {amount(launch.items)} work-items through, and none in "
            f"{min(1 - count.group_fraction, 0.99):.0%} of the groups"
        )
    else:
        who = f"{count.items_per_group:,.0f} of a group's {launch.group_items} work-items through"
    thin = f" The work itself runs with {lanes:.1f} lanes of a wave." * (useful * empty > _NOTABLE)
    idling = "only pass barriers" if evidence.counts.barriers else "store nothing"
    return Suspect(
        RULE.id,
        unit.location(test),
        f"The guard `{unit.spelling(test)}` lets {who}. The others {idling}, yet starting and "
        f"running them takes {evidence.share_in_words(wasted)}.{thin}",
        _advice(activity, main, test),
        activity.gain(wasted + useful * empty, math.inf),
        experiments=lambda: _experiments(evidence, activity, gate, working),
        share=wasted,
        symptoms=("barrier-bound", "divergence", "small-work-group"),
    )


def _with_effects(activity: Activity) -> list[Region]:
    """Those that leave something for others: by a store, a collective or a call."""
    unseen = {node for node in activity.survey.uncounted if not does(node, "read-only")}
    return [
        region
        for region in activity.counts
        if any(access.stores and access.space != "private" for access in region.traffic)
        or region.blocks
        or any(_is_effect(operation.node, unseen) for operation in region.operations)
    ]


def _is_effect(node: Node, unseen: set[Node]) -> bool:
    shares = does(node, "collective", "sub-group", "print") and not does(node, "barrier", "query")
    return shares or node in unseen


def _is_guard(evidence: Evidence, activity: Activity, part: Region) -> bool:
    """Rather than the rare outcome of what every work-item computes."""
    survey = activity.survey
    tests = [test for region in activity.path(part) for test in tests_of(region)]
    sources = origins(survey, tests)
    around = {region.cause for region in activity.path(part)}
    heads = (
        head for loop in counted_loops(filter(None, around)) for head in loop.node.children[:3]
    )
    counting = {node for head in heads for node in head.walk()}
    loops = {loop for node in sources - counting for loop in loops_around(node)}
    if any(loop not in around or not synchronises(survey, loop) for loop in loops):
        return False
    if (
        sum(min(one.instructions, _DEAREST) for node in sources for one in operations(node))
        > _CHEAP
    ):
        return False
    loads = [a for a in survey.accesses if a.node in sources and a.space != "private"]
    own = [a for a in loads if LANE in activity.taint.place_of(a) and not _is_shared(evidence, a)]
    pixels = sources.intersection(survey.unseen)
    if not (own or pixels):
        return True
    if len(own) + len(pixels) > 1:
        return False
    inside = activity.inside(code_of(part))
    behind = [a for region in inside for a in region.accesses if a.space != "private"]
    appends = any(access.atomic and not access.node.is_statement for access in behind)
    has_loop = any(body in inside for body in activity.loops.values())
    return has_loop or (len(behind) >= _SUBSTANTIAL and not appends)


def _is_shared(evidence: Evidence, load: Access) -> bool:
    """As the length of a row is, among that row's work-items."""
    return evidence.variation.sharers(evidence.variation.of(load.node)) >= _ROW


def _advice(activity: Activity, main: Region, test: Node) -> str:
    if activity.taint.of(test) - {LANE}:
        return (
            "Launch only the work-items that have work: keep a compact list of their ids, or read "
            "their number back, and size the launch by it."
        )
    if activity.counts[main].group_fraction <= 0.5:
        return (
            "Size the launch by the elements that have work, and compute each one's position "
            "from its id."
        )
    return (
        "Number the elements through, one for each work-item, so that a group takes several "
        "small problems and the launch shrinks."
    )


def _padded(evidence: Evidence, activity: Activity) -> Suspect | None:
    """Groups reach far past the data, and a guard on the global id comes only after a barrier."""
    launch, survey = evidence.launch, activity.survey
    storing = [
        region
        for region in activity.counts
        if any(access.stores and access.space in ("global", "image") for access in region.traffic)
    ]
    # More barriers are a tree, in which the others have their part.
    if not storing or not 0 < (evidence.counts.barriers or 0) <= launch.items:
        return None
    working, main = sum(map(activity.entrants, storing)), max(storing, key=activity.entrants)
    gate = activity.gate(main)
    test = next(tests_of(gate), None)
    if test is None or working > _FEW or not _checks_range(activity, test):
        return None
    useful = evidence.shares.of(code_of(main))
    wasted = (1 - evidence.shares.launch - useful) * (1 - working)
    if wasted < _COSTLY:
        return None
    return Suspect(
        RULE.id,
        survey.unit.location(test),
        f"The guard `{survey.unit.spelling(test)}` lets {amount(working * launch.items)} of "
        f"{amount(launch.items)} work-items through. The others lie beyond the data, in groups of "
        f"{launch.group_items:,}, and still run all that comes before the barrier.",
        "Choose the group by the size of the data, so that rounding the launch up adds little.",
        activity.gain(wasted, math.inf),
        experiments=lambda: _experiments(evidence, activity, gate, working),
        share=wasted,
        symptoms=("barrier-bound", "divergence", "small-work-group"),
    )


def _checks_range(activity: Activity, test: Node) -> bool:
    """All that it does is to set global ids against sizes."""
    sources = origins(activity.survey, [test])
    ids = {node.op for node in sources if does(node, "work-item")}
    operators = {node.op for node in sources if node.kind == "binary"}
    is_plain = operators <= {"<", "<=", ">", ">=", "&&", "||"}
    return ids == {"get_global_id"} and is_plain and activity.taint.of(test) == {LANE}


def _halo(evidence: Evidence, activity: Activity) -> Suspect | None:
    """Groups load overlapping tiles, and only the work-items of each tile's core give a result."""
    launch, counts = evidence.launch, evidence.counts
    storing = [
        region
        for region in activity.counts
        if any(access.stores and access.space == "global" for access in region.accesses)
    ]
    if not (storing and counts.barriers and launch.local_size) or activity.survey.unseen:
        return None
    core = sum(map(activity.entrants, storing))
    read = sum(one.read_bytes for one in counts.footprints if one.space == "global")
    overlap = counts.memory["global"].loaded_bytes / read if read else 0
    main = max(storing, key=activity.entrants)
    if not (_THINNEST_CORE <= core <= _THICKEST_CORE and 0.8 <= overlap * core <= 1.25):
        return None
    wasted = (1 - evidence.shares.launch) * (1 - core)
    if wasted < _COSTLY or activity.counts[main].group_fraction <= 0.5:
        return None
    gate, unit = activity.gate(main), activity.survey.unit
    sides = sum(side > 1 for side in launch.local_size)
    doubled = ((1 + core ** (1 / sides)) / 2) ** sides  # the core of a tile with twice the sides
    return Suspect(
        RULE.id,
        unit.location(next(tests_of(gate), gate.head)),
        f"Only {core * launch.group_items:.0f} of a group's {launch.group_items} work-items store "
        f"a result. The others work on a halo that neighbouring groups cover too, so each element "
        f"is loaded {overlap:.1f} times.",
        "Make the tile larger, with several elements for each work-item, or the halo thinner, "
        "with fewer steps for each launch.",
        activity.gain(1 - evidence.shares.launch, doubled / core),
        experiments=lambda: _experiments(evidence, activity, gate, core),
        share=wasted,
        symptoms=("barrier-bound", "divergence"),
        saves_flops=True,
    )


def _partly_idle(evidence: Evidence, activity: Activity) -> Suspect | None:
    """As in a triangle or a checkerboard, or where only local memory keeps the others busy."""
    storing = [
        region
        for region in activity.counts
        if any(one.stores and one.space not in ("private", "local") for one in region.traffic)
    ]
    if not storing or max(map(activity.entrants, storing)) > _NOT_ALL:
        return None
    main = max(storing, key=activity.entrants)
    gate, working, unit = activity.gate(main), activity.entrants(main), activity.survey.unit
    test = next(tests_of(gate), gate.head)
    return Suspect(
        RULE.id,
        unit.location(test),
        f"The guard `{unit.spelling(test)}` lets about {amount(working * evidence.launch.items)} "
        f"of {amount(evidence.launch.items)} work-items through.",
        "Start only the work-items that have work.",
        needs_proof=True,
        experiments=lambda: (
            a for a in _fixes(evidence, activity, gate) if isinstance(a, Experiment)
        ),
    )


def _fixes(evidence: Evidence, activity: Activity, gate: Region) -> Iterator[Attempt]:
    from clwhy.rules.measured.shrinking import sifted, swept, without_idle_ids

    yield from without_idle_ids(evidence)
    if not evidence.counts.barriers:
        yield from swept(evidence, activity.entrants(gate))
    branch = gate.cause
    is_sparse = activity.entrants(gate) <= _FEW and not evidence.counts.barriers
    if is_sparse and branch and branch.kind == "if" and activity.taint.of(branch.test) - {LANE}:
        yield from sifted(evidence, branch)


def _experiments(
    evidence: Evidence, activity: Activity, gate: Region, working: float
) -> Iterator[Attempt]:
    from clwhy.rules.measured.shrinking import made, many_each

    fixes = [*evidence.unless_refused("Start fewer work-items.", _fixes(evidence, activity, gate))]
    yield from fixes
    if not (made(fixes) or evidence.counts.barriers):
        yield from many_each(evidence)
    groups = math.ceil(working * evidence.launch.groups)
    change = f"Start only the {groups:,} groups that the working work-items would fill."
    yield evidence.attempt(change, FewerGroups(groups), decisive=True)


RULE = Rule(
    id="idle-work-items",
    title="Most work-items leave at a guard, or only pass barriers",
    order=95,
    measured=suspect,
)
