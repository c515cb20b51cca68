"""Plans the turns in which a group computes, once, what its work-items share."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from clwhy.analysis.effects import with_callees
from clwhy.analysis.operations import operations
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.analysis.variation import Variation
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.launch import shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.savings import Runs
from clwhy.rules.measured.shapes import legal_shapes, usual_group
from clwhy.transforms.chain import Chain
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.loops.index_walkers import IndexWalkers
from clwhy.transforms.loops.open_header import OpenHeader
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.hoist_uniform import HoistUniform

_CHANGE = "Compute the shared values once for each group, into local memory."
_MOST_TURNS, _MOST_INLINED = 4, 6
_HEADER_STEPS = 2  # its other parts go, and then its clamps
_WORTH_A_LAUNCH_S = 50e-6
_SHARERS, _NARROWEST = 16, 16


def hoistings(evidence: Evidence, varying: Collection[int]) -> Iterator[Attempt]:
    """The values differ along the dimensions that are `varying`.

    Every turn costs a barrier, so fewer are tried too.
    """
    hoist = HoistUniform(_longest(evidence))
    plain, deeper = turns(evidence.chain, hoist), []
    if (start := opened(evidence.chain)) is not evidence.chain:
        deeper = turns(start, hoist)
    if not (plain or deeper):
        yield evidence.attempt(_CHANGE, hoist)
    for chain in (*deeper[-1:], *plain[-1:], *(deeper or plain)[-2::-1]):
        yield Experiment(_CHANGE, chain)
    if group := _sharing_group(evidence, varying):
        with suppress(CannotRewriteError):
            for chain in turns(start.then(SetGroup(group)), hoist)[-1:]:
                yield Experiment(f"{_CHANGE} Use groups of {shape(group)}.", chain)
    if (plain or deeper)[1:]:
        for chain in turns(evidence.chain, HoistUniform(hoist.longest, is_patient=False))[:1]:
            yield Experiment(_CHANGE, chain)
    is_long = evidence.time_s is None or evidence.time_s >= _WORTH_A_LAUNCH_S
    if is_long and (ahead := turns(start, HoistUniform(hoist.longest, is_launch_wide=True))):
        yield Experiment("Compute the shared values once, in an earlier launch.", ahead[-1])


def turns(chain: Chain, hoist: HoistUniform) -> list[Chain]:
    found = [chain]
    with suppress(CannotRewriteError):
        for _ in range(_MOST_TURNS):
            found.append(found[-1].then(hoist))
    return found[1:]


def _sharing_group(evidence: Evidence, varying: Collection[int]) -> tuple[int, ...] | None:
    """One in which far more work-items share each value, and whose rows still coalesce."""

    def sharers(group: Sequence[int]) -> int:
        return math.prod(side for d, side in enumerate(group) if d not in varying)

    shapes = (s for s in legal_shapes(evidence) if math.prod(s) <= usual_group(evidence))
    wide = (group for group in shapes if group[0] >= _NARROWEST)
    best = max(wide, key=lambda group: (sharers(group), group[0]), default=None)
    return best if best and sharers(best) >= 4 * sharers(evidence.chain.kernel.group) else None


def _longest(evidence: Evidence) -> int:
    runs, setting = Runs(evidence), evidence.setting()
    loops = (node for node in setting.nodes if node.kind in LOOPS)
    counted = ((node, counted_loop(node)) for node in loops)
    unknown = (n for n, loop in counted if not loop or loop.trips(setting.value) is None)
    return max((round(runs.trips(node)) for node in unknown), default=0) or HoistUniform().longest


def opened(chain: Chain) -> Chain:
    """With the shared work in the kernel's own body, and in `for` loops."""
    tried: set[str] = set()
    for _ in range(_MOST_INLINED):
        setting = Setting(chain.kernel)
        call = next(
            (c for c in _mixing_calls(setting) if setting.unit.spelling(c) not in tried), None
        )
        if call is None:
            break
        tried.add(setting.unit.spelling(call))
        with suppress(CannotRewriteError):
            chain = chain.then(InlineHelper(setting.site_of(call)))
    for step in (CountLoops(), IndexWalkers()):
        with suppress(CannotRewriteError):
            chain = chain.then(step)
    for rank in _sharing_loops(Setting(chain.kernel)):
        with suppress(CannotRewriteError):
            for _ in range(_HEADER_STEPS):
                setting = Setting(chain.kernel)
                chain = chain.then(OpenHeader(setting.site_of(_for_loops(setting)[rank])))
    return chain


def _for_loops(setting: Setting) -> list[Node]:
    return [node for node in setting.body.walk() if node.kind == "for"]


def _sharing_loops(setting: Setting) -> Iterator[int]:
    """The ranks of those in which many work-items compute the same costly value on each trip."""
    variation = Variation(setting)
    for rank, loop in enumerate(_for_loops(setting)):
        costly = filter(_is_costly, with_callees(setting.survey, loop.children[3]))
        found = map(variation.of, costly)
        if any(loop in sources and variation.sharers(sources) >= _SHARERS for sources in found):
            yield rank


def _mixing_calls(setting: Setting) -> Iterator[Node]:
    """Those whose helper has costly shared work beside other work, or in a loop."""
    if not (calls := [node for node in setting.body.walk() if setting.unit.callee(node)]):
        return
    variation = Variation(setting)
    for call in calls:
        reached = (n for n in with_callees(setting.survey, call) if n in variation.contexts)
        sharers = {node: variation.sharers(variation.of(node, (call,))) for node in reached}
        own, fewest = set(call.walk()), min(sharers.values(), default=0)
        shared = [n for n in sharers if n not in own and sharers[n] >= _SHARERS and _is_costly(n)]
        if any(loops_around(node) or sharers[node] > fewest for node in shared):
            yield call


def _is_costly(node: Node) -> bool:
    is_fold = node.changes_operand and node.kind == "assign" and bool(loops_around(node))
    is_math = any(one.kind in ("math", "divide") for one in operations(node))
    return node.value is None and (is_fold or is_math)
