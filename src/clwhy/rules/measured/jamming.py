"""Experiments in which one load, barrier or start of a group serves several results."""

import math
from collections.abc import Iterator
from contextlib import suppress

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import synchronises, with_callees
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.launch import Launch, shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, RefusedChange
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.repeats import swept_loads
from clwhy.rules.measured.savings import Runs
from clwhy.rules.measured.shapes import fitted, usual_group
from clwhy.rules.measured.tiles import local_bytes
from clwhy.transforms.base import refusal
from clwhy.transforms.chain import Chain
from clwhy.transforms.loops.jam_loop import JamLoop
from clwhy.transforms.memory.promote_scalars import PromoteScalars
from clwhy.transforms.ndrange.jam import Jam, are_lone, plan_of
from clwhy.transforms.ndrange.round_up import RoundUp
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting

_AXES = ("columns", "rows", "planes")
_FACTORS, _ODD_FACTORS = (4, 8, 2, 1), (5, 6, 3)
_MOST_PARTS = 64
_MOST_INLINED = 12  # calls
_MOST_TURNS, _MOST_LOOPS = 8, 2
_SHARED = "Let each work-item compute several results."


def jammed_items(evidence: Evidence, only_sharing: bool = False) -> Iterator[Attempt]:
    """Along the dimensions that share loads; or, where none does, across rows."""
    if any(isinstance(step, Jam) for step in evidence.chain.steps):
        return iter(())
    return evidence.unless_refused(_SHARED, _jammed_items(evidence, only_sharing))


def _jammed_items(evidence: Evidence, only_sharing: bool) -> Iterator[Attempt]:
    chain = _inlined(evidence.chain)
    setting, launch = Setting(chain.kernel), evidence.launch
    is_lone = are_lone(setting)
    counts = [
        n if is_lone else n // side
        for n, side in zip(launch.global_size, chain.kernel.group, strict=True)
    ]
    if not (dimensions := [d for d, count in enumerate(counts) if count > 1]):
        return
    plan = plan_of(setting, dimensions)
    if only_sharing and not plan.sharing:
        return
    chosen = plan.sharing or {next((d for d in dimensions if d), 0)}
    if plan.sharing:
        with suppress(CannotRewriteError):  # a sum in memory would keep the loads apart
            chain = chain.then(PromoteScalars())
    axes = {}
    for d in dimensions:
        factors = (
            [n for n in (*_FACTORS[:-1], *_ODD_FACTORS) if counts[d] % n == 0] if is_lone else []
        )
        factors = [*factors[:3], 1] if max(factors, default=0) > 2 else [*_FACTORS]
        axes[_AXES[d]] = [n for n in factors if n <= counts[d]] if d in chosen else [1, 2]

    def make(**values: int) -> Iterator[Attempt]:
        factors = tuple(values.get(axis, 1) for axis in _AXES[: len(counts)])
        local = plan.local_bytes(dict(enumerate(factors)))
        if 1 < math.prod(factors) <= _MOST_PARTS and local <= local_bytes(evidence):
            yield from _jammed(evidence, chain, factors, is_lone)

    yield from tunable(make, **axes)


def _jammed(
    evidence: Evidence, chain: Chain, factors: tuple[int, ...], is_lone: bool
) -> Iterator[Attempt]:
    launch, units = evidence.launch, evidence.model.units or 1
    parts, wave = math.prod(factors), evidence.wave_size
    if launch.items // parts < units * (wave if is_lone else launch.group_items):
        return
    block = shape(tuple(factor for factor in factors if factor > 1))
    change = f"Give each {'work-item' if is_lone else 'group'} the work of {block}, in lockstep"
    try:
        if is_lone:
            sides = (
                factors[0] * min(wave, launch.global_size[0] // factors[0])
                if factors[0] > 1
                else 1,
                *factors[1:],
            )
            if odd := tuple(d for d, side in enumerate(sides) if launch.global_size[d] % side):
                chain = chain.then(RoundUp(odd), SetGroup(sides))
        chain = chain.then(Jam(factors))
        if is_lone:
            chain = chain.then(SetGroup(_group_for(evidence, chain.kernel.call.launch)))
    except CannotRewriteError as error:
        yield RefusedChange(f"{change}.", refusal(error, chain.kernel))
        return
    sizes = (
        f"{shape(chain.kernel.call.launch.global_size)} in groups of {shape(chain.kernel.group)}"
    )
    yield Experiment(f"{change}: {sizes}.", chain)


def _group_for(evidence: Evidence, launch: Launch) -> tuple[int, ...]:
    """Small enough for each unit to get several."""
    share = launch.items // (4 * (evidence.model.units or 1))
    items = min(usual_group(evidence), max(1 << max(share.bit_length() - 1, 0), evidence.wave_size))
    return (
        fitted(evidence, launch, items=items, width=min(items, 4 * evidence.wave_size)).local_size
        or ()
    )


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
