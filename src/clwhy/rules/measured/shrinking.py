"""Experiments that start fewer idle work-items, or put several small groups into one."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from clwhy.analysis.active.ranges import Ranges, has_values_on_device, ranges_on_device
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.records.launch import shape
from clwhy.rules.measured.collectives import with_inlined
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.shapes import any_group_will_do, largest_group, remapping, usual_group
from clwhy.rules.measured.spreading import items_held
from clwhy.transforms.chain import Chain
from clwhy.transforms.idle.drop_offset import DropOffset
from clwhy.transforms.idle.fold_triangle import FoldTriangle
from clwhy.transforms.idle.pack_groups import PackGroups
from clwhy.transforms.idle.shrink_group import ShrinkGroup
from clwhy.transforms.idle.shrink_launch import ShrinkLaunch
from clwhy.transforms.idle.sift import Sift
from clwhy.transforms.idle.sweep_range import SweepRange
from clwhy.transforms.idle.ungroup import Ungroup
from clwhy.transforms.memory.local_arrays import local_arrays
from clwhy.transforms.memory.local_room import PORTABLE_LOCAL_BYTES
from clwhy.transforms.memory.shrink_local import ShrinkLocal, fits
from clwhy.transforms.ndrange.compact import Compact
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.ndrange.round_up import RoundUp
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.setting import Setting

_MOST_SWEPT = 1025  # ids for each work-item, along a dimension
_DEEPEST_GROUP = 64  # along the third dimension, on NVIDIA


def without_idle_ids(evidence: Evidence) -> Iterator[Attempt]:
    """Those that the sizes and arguments show to be idle. Of the refusals, only the first."""
    attempts = [*_fewer_ids(evidence), *_smaller_groups(evidence)]
    for prepared in (_with_plain_ids, _without_pointers):
        if not made(attempts) and (plainer := prepared(evidence)) is not evidence:
            evidence, attempts = plainer, [*_fewer_ids(plainer), *_smaller_groups(plainer)]
    yield from made(attempts) or attempts[:1]


def _with_plain_ids(evidence: Evidence) -> Evidence:
    """Its chain goes on to a kernel that reads its ids itself, and needs no offset."""
    chain = evidence.chain
    with suppress(CannotRewriteError):
        chain = with_inlined(chain, _reads_ids)
        if any(evidence.launch.origin):
            chain = chain.then(DropOffset())
    return _going_on(evidence, chain)


def _without_pointers(evidence: Evidence) -> Evidence:
    """A helper may hand back coordinates through pointers, which no analysis follows."""

    def sets_integers(_: Setting, call: Node) -> bool:
        given = (one.children[0] for one in call.children if one.takes_address)
        return any(one.variable and one.type.kind == "int" for one in given)

    with suppress(CannotRewriteError):
        return _going_on(evidence, with_inlined(evidence.chain, sets_integers))
    return evidence


def _going_on(evidence: Evidence, chain: Chain) -> Evidence:
    return evidence if chain is evidence.chain else dataclasses.replace(evidence, made_by=chain)


def _reads_ids(setting: Setting, call: Node) -> bool:
    helper = setting.unit.callee(call)
    inside = with_callees(setting.survey, helper.body) if helper and helper.body else ()
    return any(does(node, "work-item") for node in inside)


def swept(evidence: Evidence, working: float) -> Iterator[Attempt]:
    """Where only the device knows the range that has work. The launch is sized for this one."""
    if not has_values_on_device(evidence.setting()):
        return
    evidence = _ungrouped(_with_plain_ids(evidence))
    sizes = evidence.chain.kernel.call.launch.global_size
    if not (bounded := [*_ranges(evidence).ends]):
        return
    wanted = max(min(1 / max(working, 1e-9), math.prod(sizes) / items_held(evidence)), 2)

    def make(shift: int) -> Iterator[Attempt]:
        factors, left = [1] * len(sizes), wanted * 2**shift
        for done, d in enumerate(bounded):
            each = left ** (1 / (len(bounded) - done))
            least = evidence.wave_size if d == 0 else 1
            dividing = [n for n in range(1, _MOST_SWEPT) if sizes[d] % (n * least) == 0] or [1]
            factors[d] = min(dividing, key=lambda n: abs(math.log(n / each)))
            left /= factors[d]
        change = "Let a smaller launch sweep the range that has work"
        yield from remapping(evidence, change, SweepRange(tuple(factors)))

    yield from tunable(make, shift=(0, -1, 1, 2))


def _ranges(evidence: Evidence) -> Ranges:
    setting = evidence.setting()
    return ranges_on_device(setting, setting.prover)


def _fewer_ids(evidence: Evidence) -> list[Attempt]:
    boxes = _renumbered(evidence, ShrinkLaunch, "that have work")
    return boxes if made(boxes) else boxes + _renumbered(evidence, FoldTriangle, "of the triangle")


def _renumbered(
    evidence: Evidence, kind: type[ShrinkLaunch | FoldTriangle], which: str
) -> list[Attempt]:
    """To cut idle groups off the end of a launch takes no new kernel, so that comes first."""
    groups = [*remapping(evidence, f"Start only the groups {which}", kind(by_groups=True))]
    is_free, free = any_group_will_do(evidence), _ungrouped(evidence)

    def make(size: int) -> Iterator[Attempt]:
        return remapping(free, f"Start only the work-items {which}", kind(), size)

    usual, source = usual_group(evidence), evidence.chain.kernel.source
    items = [*tunable(make, size=(usual, usual // 2 or 1, 2 * usual))]
    cut = [one for one in made(groups) if one.chain.kernel.source == source]
    if not is_free:
        return [*cut, *made(items), *(one for one in groups if one not in cut)]
    # A CPU runs a group as one loop, which tests that differ among its work-items can slow.
    return [*cut, *items] if made(items) and evidence.model.is_gpu else items + groups


def made(attempts: Iterable[Attempt]) -> list[Experiment]:
    return [one for one in attempts if isinstance(one, Experiment)]


def _smaller_groups(evidence: Evidence) -> Iterator[Attempt]:
    if any_group_will_do(evidence):
        return
    change = "Drop a group's idle work-items"
    alone = [*remapping(evidence, change, ShrinkGroup())]
    for one in made(alone):
        yield from _packed(evidence, one.chain, f"{change}, and run {{}} groups as one")
    yield from alone


def packed_groups(evidence: Evidence) -> Iterator[Attempt]:
    """For a kernel that cannot simply be given larger groups."""
    if not any_group_will_do(evidence):
        yield from _packed(evidence, evidence.chain, "Run {} groups as one")


def _packed(evidence: Evidence, start: Chain, change: str) -> Iterator[Attempt]:
    """Local memory is first cut to what is used, since each slot takes its own."""
    with suppress(CannotRewriteError):
        spare = {f.array.name: f.lengths for f in fits(Setting(start.kernel), {}) if f.is_proved}
        start = start.then(ShrinkLocal(spare)) if spare else start
    kernel, launch = start.kernel, start.kernel.call.launch
    if kernel.survey is None:
        return
    groups = [size // side for size, side in zip(launch.global_size, kernel.group, strict=True)]
    items, along = math.prod(kernel.group), groups.index(max(groups))
    nbytes = sum(array.nbytes for array in local_arrays(Setting(kernel)))
    most = min(largest_group(evidence) // items, PORTABLE_LOCAL_BYTES // max(nbytes, 1))
    most = min(most, max(math.prod(groups) // (evidence.model.units or 1), 2))
    most = min(most, _DEEPEST_GROUP) if groups[1:] else most
    dividing = [count for count in range(2, most + 1) if groups[along] % count == 0]

    def make(count: int) -> Iterator[Attempt]:
        group = shape((*kernel.group[:2], count))
        steps = (*start.steps[len(evidence.chain.steps) :], PackGroups(count, along))
        yield evidence.attempt(f"{change.format(count)}, of {group}.", *steps)

    usual = usual_group(evidence)
    wanted = (usual, usual // 2, 2 * usual, usual // 4)
    counts = [_nearest(evidence, dividing, items, n) for n in wanted if dividing]
    if most > 1 and (not counts or not usual / 2 <= counts[0] * items <= 2 * usual):
        counts[:0] = [_nearest(evidence, range(2, most + 1), items, n) for n in wanted[:2]]
    yield from tunable(make, count=counts)


def _nearest(evidence: Evidence, counts: Sequence[int], items: int, wanted: int) -> int:
    """So that the new group has about so many work-items, in full waves."""

    def distance(count: int) -> float:
        size, wave = count * items, evidence.wave_size
        return abs(math.log(size / max(wanted, 1))) + 3 * math.log(-(-size // wave) * wave / size)

    return min(counts, key=distance)


def sifted(evidence: Evidence, branch: Node) -> Iterator[Attempt]:
    """Where the data decides who works. A queue also fills the waves that do the work."""
    site, group = evidence.setting().site_of(branch), usual_group(evidence)
    evidence = _ungrouped(evidence)
    size, *others = evidence.chain.kernel.call.launch.global_size

    def several(count: int) -> Iterator[Attempt]:
        change, ones = f"Let each work-item test {count} items", [1] * len(others)
        if size % (count * group) == 0 or size < evidence.launch.items:
            return remapping(evidence, change, Sift(site, count))
        rounded = RoundUp((0,)), SetGroup((count * group, *ones))
        return iter(
            [evidence.attempt(f"{change}.", *rounded, Sift(site, count), SetGroup((group, *ones)))]
        )

    def queued(share: int) -> Iterator[Attempt]:
        change = f"Queue the items that have work, {share * group:,} at a time"
        return remapping(evidence, change, Compact(site, share * group, group))

    yield from tunable(several, count=(8, 4, 16, 32, 2))
    yield from tunable(queued, share=(8, 4, 16, 32))


def many_each(evidence: Evidence) -> Iterator[Attempt]:
    """Where no formula says who works, fewer work-items can still make all the tests."""
    evidence = _ungrouped(evidence)
    sizes, usual = evidence.chain.kernel.call.launch.global_size, usual_group(evidence)

    def make(factor: int) -> Iterator[Attempt]:
        along = [d for d, size in enumerate(sizes) if size % factor == 0]
        if along and evidence.launch.items >= factor * usual:
            jam = Jam(tuple(factor if d == along[-1] else 1 for d in range(len(sizes))))
            yield from remapping(evidence, f"Let each work-item test {factor} ids", jam)

    return tunable(make, factor=(16, 8, 32, 64, 4, 10, 5))


def _ungrouped(evidence: Evidence) -> Evidence:
    """Its chain goes on to a kernel that may be grouped in any way, if there is one."""
    with suppress(CannotRewriteError):
        if not any_group_will_do(evidence):
            return _going_on(evidence, evidence.chain.then(Ungroup()))
    return evidence
