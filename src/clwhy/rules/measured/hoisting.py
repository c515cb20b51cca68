"""Plans the turns in which a group computes, once, what its work-items share."""

from collections.abc import Iterator
from contextlib import suppress

from clwhy.analysis.effects import with_callees
from clwhy.analysis.operations import operations
from clwhy.analysis.values.loops import counted_loop
from clwhy.analysis.variation import Variation
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.savings import Runs
from clwhy.transforms.chain import Chain
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.hoist_uniform import HoistUniform

_CHANGE = "Compute the shared values once for each group, into local memory."
_MOST_TURNS, _MOST_INLINED = 4, 6
_SHARERS = 16


def hoistings(evidence: Evidence) -> Iterator[Attempt]:
    """Every turn costs a barrier, so the first is also tried alone."""
    hoist = HoistUniform(_longest(evidence))
    plain, opened = turns(evidence.chain, hoist), []
    if (start := _opened(evidence.chain)) is not evidence.chain:
        opened = turns(start, hoist)
    if not (plain or opened):
        yield evidence.attempt(_CHANGE, hoist)
    for chain in (*opened[-1:], *plain[-1:], *(opened or plain)[-2::-1]):
        yield Experiment(_CHANGE, chain)


def turns(chain: Chain, hoist: HoistUniform) -> list[Chain]:
    found = [chain]
    with suppress(CannotRewriteError):
        for _ in range(_MOST_TURNS):
            found.append(found[-1].then(hoist))
    return found[1:]


def _longest(evidence: Evidence) -> int:
    runs, setting = Runs(evidence), evidence.setting()
    loops = (node for node in setting.nodes if node.kind in LOOPS)
    counted = ((node, counted_loop(node)) for node in loops)
    unknown = (n for n, loop in counted if not loop or loop.trips(setting.value) is None)
    return max((round(runs.trips(node)) for node in unknown), default=0) or HoistUniform().longest


def _opened(chain: Chain) -> Chain:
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
    with suppress(CannotRewriteError):
        chain = chain.then(CountLoops())
    return chain


def _mixing_calls(setting: Setting) -> Iterator[Node]:
    """Those whose helper computes something costly that more work-items share than its result."""
    calls = [node for node in setting.body.walk() if setting.unit.callee(node)]
    variation = Variation(setting) if calls else None
    for call in calls if variation else ():
        assert variation
        inside = set(with_callees(setting.survey, call)) - set(call.walk())
        sharers = {n: variation.sharers(variation.of(n)) for n in inside if _is_costly(n)}
        given = [variation.sharers(variation.of(node)) for node in (*call.walk(), *inside)]
        if max(sharers.values(), default=0) >= max(_SHARERS, 2 * min(given)):
            yield call


def _is_costly(node: Node) -> bool:
    is_sum = node.op == "+=" and node.type.kind == "float"
    return node.value is None and (
        is_sum or any(one.kind in ("math", "divide") for one in operations(node))
    )
