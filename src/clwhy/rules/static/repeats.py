"""Finds in the source what a loop loads or stores again and again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import accesses_in, synchronises
from clwhy.analysis.reuse import (
    blocked_by_overlap,
    still_accesses,
)
from clwhy.analysis.values.loops import counted_loop
from clwhy.analysis.values.polynomial import WorkItem, is_id
from clwhy.analysis.values.traced import rounds_of
from clwhy.frontend.tree import LOOPS, Node
from clwhy.rules.static.kernel import Diagnostic, KernelContext

if TYPE_CHECKING:
    pass


_FEWEST_ROUNDS = 16


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    loops = [node for node in kernel.nodes if node.kind in LOOPS and _matters(kernel, node)]
    for access, loop in still_accesses(kernel.facts) if loops else ():
        if loop in loops and access.stores and _every_round(access, loop):
            yield from _sum_in_memory(kernel, access, loop)
    for loop in loops:
        yield from _untiled_product(kernel, loop)


def _matters(kernel: KernelContext, loop: Node) -> bool:
    is_long = kernel.frequency.rounds(loop) >= _FEWEST_ROUNDS and kernel.frequency.is_hot(
        loop.children[-1]
    )
    return is_long and not synchronises(kernel.survey, loop)


def _sum_in_memory(kernel: KernelContext, access: Access, loop: Node) -> Iterator[Diagnostic]:
    inside = [other for other in accesses_in(kernel.survey, loop) if other.space == "global"]
    offset = kernel.facts.offset
    same = (a for a in inside if a.objects == access.objects and offset(a) == offset(access))
    other = next((a for a in inside if a.objects != access.objects), None)
    if other and any(a.loads for a in same) and blocked_by_overlap(kernel.facts, access, loop):
        yield Diagnostic(
            access.node.start,
            f"{kernel.quoted(access.node)} is written to global memory in every iteration: "
            f"the compiler must assume that it aliases {kernel.quoted(other.node)}.",
            "If the buffers do not alias, keep the value in a private variable and store it "
            "once, after the loop.",
            kernel.frequency.runs(access.node),
            "sum",
        )


def _every_round(access: Access, loop: Node) -> bool:
    around = list(access.node.ancestors())
    between = around[: around.index(loop)] if loop in around else [loop]
    return not any(node.kind in ("if", "switch", "conditional", *LOOPS) for node in between)


def _untiled_product(kernel: KernelContext, node: Node) -> Iterator[Diagnostic]:
    loop = counted_loop(node)
    if loop is None or len(kernel.dimensions) < 2 or kernel.wave_size == 1:
        return
    shared: dict[int, Access] = {}  # by the one dimension that its address depends on
    for access in accesses_in(kernel.survey, node):
        is_load = access.space == "global" and not access.stores
        offset = kernel.values.offset(access) if is_load else None
        if offset and rounds_of(loop.counter) in offset.symbols:
            ids = {s.dimension for s in offset.symbols if isinstance(s, WorkItem) and is_id(s)}
            if len(ids) == 1 and not offset.reads_memory:
                shared.setdefault(ids.pop(), access)
    if {0, 1} <= shared.keys():
        yield Diagnostic(
            min(shared[0].node.start, shared[1].node.start),
            f"Work-items along dimension 0 load the same {kernel.quoted(shared[1].node)}, and "
            f"those along dimension 1 the same {kernel.quoted(shared[0].node)}, each for itself.",
            "Load tiles of both into local memory once for each group, and let each work-item "
            "compute several results.",
            kernel.frequency.runs(loop.body),
            "tiles",
        )
