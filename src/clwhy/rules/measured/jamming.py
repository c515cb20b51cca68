"""Experiments in which one load, barrier or start of a group serves several results."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import synchronises, with_callees
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.launch import Launch, shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, RefusedChange
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.plainer import or_plainer
from clwhy.rules.measured.repeats import swept_loads
from clwhy.rules.measured.savings import Runs
from clwhy.rules.measured.shapes import fitted, usual_group
from clwhy.rules.measured.spreading import items_held
from clwhy.rules.measured.tiles import local_bytes
from clwhy.transforms.base import refusal
from clwhy.transforms.chain import Chain
from clwhy.transforms.jam.plan import Plan
from clwhy.transforms.loops.jam_loop import JamLoop
from clwhy.transforms.memory.local_arrays import local_arrays
from clwhy.transforms.memory.promote_scalars import PromoteScalars
from clwhy.transforms.memory.separate_tiles import SeparateTiles
from clwhy.transforms.ndrange.jam import Jam, are_lone, plan_of
from clwhy.transforms.ndrange.round_up import RoundUp, is_guarded
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.ndrange.split_group_id import SplitGroupId
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting

_Parts = Literal["work-items", "groups", "members"]  # the last are the work-items of one group

_AXES = ("columns", "rows", "planes")
_FACTORS, _ODD_FACTORS = (4, 8, 2), (6, 5, 3, 7)
_MOST_PARTS, _MOST_PARTS_ON_A_CPU = 64, 16  # its compiler takes long over more
_MOST_RESULTS = 64 * 256  # of a group; more would not fit a unit's registers
_MANY_REGISTERS = 255
_MOST_PRIVATE_BYTES = 320  # of the kernel's own arrays; more would not stay in registers
_MOST_INLINED = 12  # calls
_MOST_TURNS, _MOST_LOOPS = 8, 2
_SHARED = "Let each work-item compute several results."


@or_plainer
def jammed_items(evidence: Evidence, only_sharing: bool = False) -> Iterator[Attempt]:
    """Along the dimensions that share loads; or, where none does, across rows."""
    if any(isinstance(step, Jam) for step in evidence.chain.steps):
        return iter(())
    return evidence.unless_refused(_SHARED, _jammed_items(evidence, only_sharing))


def _jammed_items(evidence: Evidence, only_sharing: bool) -> Iterator[Attempt]:
    chain = _inlined(evidence.chain)
    with suppress(CannotRewriteError):  # a sum in memory would keep the parts' loads apart
        chain = chain.then(PromoteScalars())
    setting = Setting(chain.kernel)
    sizes, group = evidence.launch.global_size, chain.kernel.group
    if are_lone(setting):
        yield from _family(evidence, chain, sizes, "work-items", only_sharing)
        return
    apart = _taken_apart(chain)
    sizes = apart.kernel.call.launch.global_size
    groups = [size // side for size, side in zip(sizes, apart.kernel.group, strict=True)]
    across = list(_family(evidence, apart, groups, "groups", only_sharing))
    yield from across
    shares_tiles = any(
        _shares_tiles(apart, one.chain) for one in across if isinstance(one, Experiment)
    )
    if math.prod(group) >= 2 * evidence.wave_size and not shares_tiles:
        yield from _family(evidence, chain, group, "members", only_sharing)


def _family(
    evidence: Evidence, chain: Chain, counts: Sequence[int], parts: _Parts, only_sharing: bool
) -> Iterator[Attempt]:
    if not (dimensions := [d for d, count in enumerate(counts) if count > 1]):
        return
    plan = plan_of(Setting(chain.kernel), dimensions, within_groups=parts == "members")
    is_filter = parts == "members" and len(dimensions) > 1
    if only_sharing and not (plan.sharing or is_filter):
        return
    across_rows = {next((d for d in dimensions if d), 0)}
    chosen = set(sorted(plan.sharing)[:2]) or across_rows
    if parts == "members" and chain.kernel.group[0] <= evidence.wave_size:
        chosen = across_rows if len(chosen) > 1 else chosen  # a wave's row stays whole
    likeliest = _likeliest(evidence, plan, parts, len(chosen))
    axes = {}
    for d in dimensions:
        factors = sorted(_factors(counts[d], parts), key=lambda n: n != likeliest[d > 0])
        axes[_AXES[d]] = [*factors, 1] if d in chosen else [1, *sorted(factors)[:2]]

    def make(**values: int) -> Iterator[Attempt]:
        factors = tuple(values.get(axis, 1) for axis in _AXES[: len(counts)])
        held = {space: plan.array_bytes(space, factors) for space in ("local", "private")}
        fits = held["private"] <= _MOST_PRIVATE_BYTES
        fits = fits and (parts == "members" or held["local"] <= local_bytes(evidence))
        if fits and _fills(evidence, math.prod(factors), parts):
            yield _jammed(evidence, chain, factors, parts)

    yield from tunable(make, **axes)


def _factors(count: int, parts: _Parts) -> list[int]:
    """Groups need not divide, and a launch of lone work-items can be rounded up."""
    dividing = [n for n in (*_FACTORS[:-1], *_ODD_FACTORS) if count % n == 0][:2]
    is_bound = parts == "members" or (parts == "work-items" and dividing)
    factors = [*dividing, *[2] * (count % 2 == 0)] if is_bound else [*_FACTORS, *dividing[:1]]
    return [n for n in factors if n <= count]


def _likeliest(evidence: Evidence, plan: Plan, parts: _Parts, dimensions: int) -> tuple[int, int]:
    """The factors along dimension 0 and along the others, as they did best on an H100."""
    if dimensions == 1:
        return (4, 4) if evidence.launch.items >= 2 * items_held(evidence) else (2, 2)
    registers = evidence.target.architecture and evidence.target.architecture.max_registers
    if parts != "groups" or (registers or 0) < _MANY_REGISTERS or not _fills(evidence, 64, parts):
        return 4, 4
    is_staged = any(does(node, "barrier") and loops_around(node) for node in plan.setting.nodes)
    return 8, 8 if is_staged else 4


@or_plainer
def jammed_along(evidence: Evidence, dimension: int) -> Iterator[Attempt]:
    """What the work-items along it compute alike is then computed once for several."""
    if any(isinstance(step, Jam) for step in evidence.chain.steps):
        return
    sizes = evidence.launch.global_size
    parts: _Parts = "work-items" if are_lone(evidence.setting()) else "members"

    def make(factor: int) -> Iterator[Attempt]:
        factors = tuple(factor if d == dimension else 1 for d in range(len(sizes)))
        if factor <= sizes[dimension] and _fills(evidence, factor, parts):
            yield _jammed(evidence, evidence.chain, factors, parts)

    yield from tunable(make, factor=(8, 4, 16))


def _shares_tiles(before: Chain, after: Chain) -> bool:
    """Along two dimensions. That saves all that a smaller group could, and more."""
    jam = after.steps[-1]
    assert isinstance(jam, Jam)
    old, new = (sum(a.nbytes for a in local_arrays(Setting(c.kernel))) for c in (before, after))
    return _is_block(jam.factors) and new < old * math.prod(jam.factors)


def _is_block(factors: Sequence[int]) -> bool:
    return sum(factor > 1 for factor in factors) > 1


def _fills(evidence: Evidence, factor: int, parts: _Parts) -> bool:
    """Whether each unit still gets a group, and each group a whole wave."""
    launch, units, wave = evidence.launch, evidence.model.units or 1, evidence.wave_size
    most = {
        "work-items": launch.items // (units * wave),
        "groups": min(launch.groups // units, _MOST_RESULTS // launch.group_items),
        "members": launch.group_items // wave,
    }
    return (
        1
        < factor
        <= min(most[parts], _MOST_PARTS if evidence.model.is_gpu else _MOST_PARTS_ON_A_CPU)
    )


def _jammed(evidence: Evidence, chain: Chain, factors: tuple[int, ...], parts: _Parts) -> Attempt:
    block = shape(tuple(factor for factor in factors if factor > 1))
    change = f"Give each {'group' if parts == 'groups' else 'work-item'} the work of {block}"
    change += " of its group, in lockstep" if parts == "members" else ", in lockstep"
    try:
        if parts == "work-items":
            chain = _rounded(evidence, chain, factors).then(Jam(factors))
            chain = chain.then(
                SetGroup(_group_for(evidence, chain.kernel.call.launch, _is_block(factors)))
            )
        else:
            chain = chain.then(Jam(factors, within_groups=parts == "members"))
    except CannotRewriteError as error:
        return RefusedChange(f"{change}.", refusal(error, chain.kernel))
    size, group = chain.kernel.call.launch.global_size, chain.kernel.group
    return Experiment(f"{change}: {shape(size)} in groups of {shape(group)}.", chain)


def _rounded(evidence: Evidence, chain: Chain, factors: tuple[int, ...]) -> Chain:
    """So that the factors divide the launch; and, where that takes no new guard, whole waves do."""
    sizes, (first, *others) = evidence.launch.global_size, factors
    sides = (first * min(2 * evidence.wave_size, max(sizes[0] // first, 1)), *others)
    if sizes[0] % first == 0 and not is_guarded(Setting(chain.kernel), 0):
        sides = factors
    odd = tuple(d for d, side in enumerate(sides) if sizes[d] % side)
    return chain.then(RoundUp(odd), SetGroup(sides)) if odd else chain


def _group_for(evidence: Evidence, launch: Launch, is_block: bool) -> tuple[int, ...]:
    """Small enough for each unit to get several."""
    share = launch.items // (4 * (evidence.model.units or 1))
    items = min(usual_group(evidence), max(1 << max(share.bit_length() - 1, 0), evidence.wave_size))
    width = evidence.wave_size * (1 if is_block else 4)
    return fitted(evidence, launch, items=items, width=min(items, width)).local_size or ()


def jammed_loops(evidence: Evidence) -> Iterator[Attempt]:
    """Those in whose every turn a work-item reads its own data anew."""
    runs = Runs(evidence)
    for loop in list(dict.fromkeys(swept_loads(evidence).values()))[:_MOST_LOOPS]:
        yield from _jammed_loop(evidence, loop, runs.trips(loop))


def _jammed_loop(evidence: Evidence, loop: Node, trips: float) -> Iterator[Attempt]:
    """As few passes as registers allow, with few spare turns in the last."""
    site = evidence.setting().site_of(loop)
    turns = max(round(trips), 2)
    factors = [
        -(-turns // -(-turns // most)) for most in (_MOST_TURNS, _MOST_TURNS // 2, 2 * _MOST_TURNS)
    ]

    def make(factor: int) -> Iterator[Attempt]:
        change = f"Let one pass serve {factor} iterations of the loop on line {site.line}."
        yield evidence.attempt(change, JamLoop(site, factor))

    return tunable(make, factor=factors)


def _taken_apart(chain: Chain) -> Chain:
    """So that rows and columns of groups, and the tiles that each of them shares, can be told."""
    names = (array.name for array in local_arrays(Setting(chain.kernel)))
    for step in (*map(SeparateTiles, names), SplitGroupId()):
        with suppress(CannotRewriteError):
            chain = chain.then(step)
    return chain


def _inlined(chain: Chain) -> Chain:
    """The helpers in which the parts would part ways. Each calls one that cannot be moved."""
    for _ in range(_MOST_INLINED):
        setting = Setting(chain.kernel)
        for call in (node for node in setting.body.walk() if _hides_much(setting, node)):
            with suppress(CannotRewriteError):
                chain = chain.then(InlineHelper(setting.site_of(call)))
                break
        else:
            break
    return chain


def _hides_much(setting: Setting, call: Node) -> bool:
    callee = setting.unit.callee(call)
    if not (callee and callee.body):
        return False
    inside = list(with_callees(setting.survey, callee.body))
    loads = any(node in setting.survey.access_at for node in inside)
    stores = any(a.stores for node in inside if (a := setting.survey.access_at.get(node)))
    asks = any(does(node, "work-item") and not node.op.startswith("get_local") for node in inside)
    loops = any(node.kind in LOOPS for node in inside)
    return asks or stores or (loads and loops) or synchronises(setting.survey, call)
