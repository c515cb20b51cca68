"""Experiments that give one group's long loop to many groups, in more than one launch."""

import dataclasses
import math
from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import (
    accesses_in,
    changed_variables,
    read_before_set,
    set_variables,
    used_variables,
)
from clwhy.analysis.paths import enclosing
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.shapes import largest_group
from clwhy.rules.measured.spreading import items_held, power_of_two
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.deputies import Deputies
from clwhy.transforms.stages.split_fold import SplitFold
from clwhy.transforms.stages.split_histogram import SplitHistogram, counts_together
from clwhy.transforms.stages.split_scan import SplitScan
from clwhy.transforms.stages.strides import StridedLoop, strided_loop

_LEAST_SHARE = 0.3  # of the time
_FEWEST_TRIPS = 2  # that a work-item is left with
_FEWEST_SHARES = 2
_NEAR_BYTES = 16
_GROUPS = (1024, 512, 256)
_CPU_ITEMS = 1 << 17  # its groups run their work-items one by one, so short loops stay in cache


def more_launches(evidence: Evidence) -> Iterator[Attempt]:
    change = "Give the loop to many groups, in a launch of its own."
    return evidence.unless_refused(change, _more_launches(evidence))


def can_be_staged(evidence: Evidence) -> bool:
    return any(isinstance(attempt, Experiment) for attempt in more_launches(evidence))


def _more_launches(evidence: Evidence) -> Iterator[Attempt]:
    activity, setting = evidence.activity, evidence.setting()
    if activity is None:
        return
    outermost = (loop for loop in activity.loops if not _is_repeated(setting, loop))
    node = max(outermost, key=lambda loop: evidence.shares.of([loop]), default=None)
    if node is None or evidence.shares.of([node]) < _LEAST_SHARE:
        return
    trips = activity.counts[activity.loops[node]].count // max(activity.entries(node).count, 1)
    if trips < _FEWEST_TRIPS * _FEWEST_SHARES:
        return
    evidence, setting, node = _in_the_kernel(evidence, setting, node)
    stores = [one for one in accesses_in(setting.survey, node) if one.stores]
    moving = [one for one in stores if not _stays(one, node)]
    if moving and all(one.loads for one in moving):
        yield from _histograms(evidence, setting, node, trips)
    elif any(one.space == "global" for one in moving):
        yield from _scans(evidence, setting, node, trips)
    else:
        yield from _folds(evidence, setting, node, trips)


def _stays(store: Access, loop: Node) -> bool:
    address = {one for one in used_variables(store.operand) if one.type.kind != "array"}
    moving = set_variables(loop)
    return not store.atomic and address.isdisjoint(moving)


def _histograms(evidence: Evidence, setting: Setting, node: Node, trips: int) -> Iterator[Attempt]:
    """Each group clears and adds up all the bins, so a few large groups do best."""
    is_shared, deputies = counts_together(setting, node), Deputies(setting, node)
    site, group = setting.site_of(node), power_of_two(largest_group(evidence))
    width = math.gcd(evidence.launch.group_items, group) if is_shared else 1

    def make(shares: int) -> Iterator[Attempt]:
        lanes = min(group // width, shares)
        change = f"Share line {site.line}'s counting {shares:,} ways, in an earlier launch."
        yield evidence.attempt(change, SplitHistogram(site, width, lanes, shares // lanes))

    yield from tunable(make, shares=_share_counts(evidence, deputies, trips))


def _share_counts(evidence: Evidence, deputies: Deputies, trips: int) -> list[int]:
    """Among how many each work-item's trips are shared, the likeliest first."""
    held = items_held(evidence) if evidence.model.is_gpu else _CPU_ITEMS
    most = power_of_two(trips // _FEWEST_TRIPS)
    wanted = min(max(power_of_two(held // deputies.count), _FEWEST_SHARES), most)
    counts = (wanted, wanted // 2, 2 * wanted, wanted // 4, 4 * wanted)
    return [count for count in counts if _FEWEST_SHARES <= count <= most]


def _is_repeated(setting: Setting, loop: Node) -> bool:
    return any(outer.kind in LOOPS for outer in enclosing(setting.survey, loop)[1:])


def _in_the_kernel(
    evidence: Evidence, setting: Setting, loop: Node
) -> tuple[Evidence, Setting, Node]:
    """With the helpers inlined that hide the loop or its steps. Its rank among loops stays."""
    rank = _loops(setting, setting.body).index(loop)
    while call := _hiding(setting, loop):
        chain = evidence.chain.then(InlineHelper(setting.site_of(call)))
        evidence = dataclasses.replace(evidence, made_by=chain)
        count, setting = len(_loops(setting, setting.body)), evidence.setting()
        if len(loops := _loops(setting, setting.body)) != count:
            raise CannotRewriteError("the loop is lost where its helper is inlined")
        loop = loops[rank]
    return evidence, setting, loop


def _hiding(setting: Setting, loop: Node) -> Node | None:
    """A call whose helper holds the loop, or one like `sum = add(sum, x)` or `add(&sum, x)`."""
    if setting.body not in loop.ancestors():
        around = enclosing(setting.survey, loop)
        if around[-1] is not setting.body:
            raise CannotRewriteError("the loop's helper is called in several places", loop)
        return [node for node in around if setting.unit.callee(node)][-1]
    handed = changed_variables(loop.children[-1]) & read_before_set(loop)
    for call in (node for node in loop.children[-1].walk() if setting.unit.callee(node)):
        statement = call.parent if call.parent and call.parent.op == "=" else call
        if handed & changed_variables(statement) & used_variables(call):
            return call
    return None


def _loops(setting: Setting, code: Node) -> list[Node]:
    """In the order of the text, with each helper's where it is called."""
    found = []
    for node in code.walk():
        callee = setting.unit.callee(node)
        found += (
            _loops(setting, callee.body)
            if callee and callee.body
            else [node] * (node.kind in LOOPS)
        )
    return found


def _scans(evidence: Evidence, setting: Setting, node: Node, trips: int) -> Iterator[Attempt]:
    site, launch = setting.site_of(node), evidence.launch
    waves = launch.groups * -(-launch.group_items // evidence.wave_size)
    filling = (
        items_held(evidence) // evidence.wave_size // waves
        if evidence.model.is_gpu
        else 4 * (evidence.model.units or 1) // launch.groups
    )
    # Each stretch first adds up those before it.
    wanted = power_of_two(min(filling, trips // _FEWEST_TRIPS, 4 * math.isqrt(trips)))

    def make(stretches: int) -> Iterator[Attempt]:
        change = f"Cut line {site.line}'s loop into {stretches:,} stretches, for more groups."
        yield evidence.attempt(change, SplitScan(site, stretches))

    counts = (wanted, 2 * wanted, wanted // 2, 4 * wanted, wanted // 4)
    if wanted >= _FEWEST_SHARES:
        yield from tunable(make, stretches=[n for n in counts if _FEWEST_SHARES <= n <= trips])


def _folds(evidence: Evidence, setting: Setting, node: Node, trips: int) -> Iterator[Attempt]:
    loop, deputies, site = (
        strided_loop(setting, node),
        Deputies(setting, node),
        setting.site_of(node),
    )
    side = deputies.count if deputies.dimension == 1 else setting.sizes[0]
    widths = [math.gcd(side, evidence.wave_size), 1]
    width = widths[_walks_along_memory(setting, loop)]

    def make(shares: int, group: int) -> Iterator[Attempt]:
        lanes = min(max(power_of_two(min(group, largest_group(evidence))) // width, 1), shares)
        change = (
            f"Share each work-item's loop on line {site.line} among {shares:,}, in an earlier "
            f"launch with groups of {width * lanes}."
        )
        yield evidence.attempt(change, SplitFold(site, width, lanes, shares // lanes))

    groups = _GROUPS if evidence.model.is_gpu else _GROUPS[::-1]
    yield from tunable(make, shares=_share_counts(evidence, deputies, trips), group=groups)


def _walks_along_memory(setting: Setting, loop: StridedLoop) -> bool:
    """Whether most loads move on by little in each trip, so that lanes should be neighbours."""
    near = far = 0
    for access in accesses_in(setting.survey, loop.body):
        address, moved = setting.address(access), 0.0
        for counter in loop.counters if access.space == "global" else ():
            growth = address.coefficient(counter.variable)
            step = growth and (growth * counter.step_size(setting)).substituted(setting.known)
            size = setting.interval(step).high if step else math.inf
            is_pointer = counter.variable.type.kind == "pointer"
            moved += abs(size) * (counter.variable.type.stride if is_pointer else 1)
        near += 0 < moved <= _NEAR_BYTES
        far += moved > _NEAR_BYTES
    return near > far
