"""A branch on the id that interleaves the lanes of every wave, with much work behind it."""

from collections.abc import Iterator

from clwhy.analysis.effects import with_callees
from clwhy.analysis.operations import operations
from clwhy.analysis.polynomial import Opaque, Polynomial, is_id
from clwhy.frontend.tree import Node
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.static.paths import LONG_LOOP

_FEWEST_LANES = 8


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    if kernel.wave_size < _FEWEST_LANES:
        return
    for node in kernel.nodes:
        if node.kind == "if":
            test = kernel.paths.value(node.children[0])
            if (periods := _periods(test)) and not kernel.waves.depends_on_data(test):
                yield from _interleaved(kernel, node, periods)


def _periods(test: Polynomial) -> list[Polynomial]:
    """The `m` of each `id % m` and `id & m`."""
    wrapping = (s for s in test.symbols if isinstance(s, Opaque) and s.name in ("%", "&"))
    return [s.operands[1] for s in wrapping if any(map(is_id, s.operands[0].symbols))]


def _interleaved(
    kernel: KernelContext, branch: Node, periods: list[Polynomial]
) -> Iterator[Diagnostic]:
    test, *arms = branch.children
    if any(kernel.values.doubles(symbol) for period in periods for symbol in period.symbols):
        if test.bare.op == "==" and len(arms) == 1:
            yield Diagnostic(
                "divergence",
                test.start,
                f"{kernel.quoted(test)} leaves a few lanes at work in every wave, so that all "
                "waves keep running.",
                "Let the lowest ids do the work, as in `if (id < half) a[id] += a[id + half]`.",
            )
        return
    arriving = kernel.waves.active(branch)
    outcomes = [kernel.paths.outcome(test, kernel.waves.lanes[lane]) for lane in arriving]
    if None in outcomes or len(arriving) < _FEWEST_LANES:
        return
    for arm, taken in zip(arms, (True, False), strict=False):
        # With a period of a wave or more, one lane acts for its wave on purpose.
        if 2 <= (count := outcomes.count(taken)) <= len(arriving) / 2 and _is_heavy(kernel, arm):
            yield Diagnostic(
                "divergence",
                test.start,
                f"{kernel.quoted(test)} splits every wave: the costly code behind it runs with "
                f"{count} of {len(arriving)} lanes, while the others wait.",
                "Number the work so that neighbouring work-items take the same path.",
            )
            return


def _is_heavy(kernel: KernelContext, arm: Node) -> bool:
    """It is long, and holds a good part of all that the kernel computes."""

    def cost(nodes: Iterator[Node]) -> float:
        return sum(kernel.paths.runs(n) * op.instructions for n in nodes for op in operations(n))

    own = cost(with_callees(kernel.survey, arm))
    return own >= LONG_LOOP * kernel.paths.runs(arm) / 2 and 4 * own >= cost(iter(kernel.nodes))
