"""What the verifier reads from the kernels of a launch or a sequence."""

from collections.abc import Mapping
from functools import cached_property

from clwhy.analysis.builtins import builtin
from clwhy.analysis.survey import Survey
from clwhy.analysis.taint import LANE, Sources
from clwhy.cases.arguments import BufferArgument, Runnable, ViewArgument
from clwhy.frontend.options import assumes_finite
from clwhy.frontend.tree import Node
from clwhy.verifier.control_taint import ControlTaint, control_taint
from clwhy.verifier.runs import Run
from clwhy.verifier.sanitizer import Sanitized, sanitize

Surveys = Mapping[str, Survey | None]  # by the kernel's name

_FINITE_ONLY = ("min", "max", "clamp", "mix", "smoothstep")  # undefined for NaN or infinity


class Kernels:
    def __init__(self, runnable: Runnable, surveys: Surveys):
        self.runnable = runnable
        self.surveys = surveys
        self._copies: dict[str, Sanitized | None] = {}

    def sanitized(self, runnable: Runnable, fuel: int, whole: bool = True) -> Run | None:
        """None if a kernel cannot be read; with `whole`, also if a part of it stays unguarded."""
        copies = [self._copy(call.kernel) if call.repeat else None for call in runnable.launches]
        for call, copy in zip(runnable.launches, copies, strict=True):
            if call.repeat and not (copy and (copy.is_complete or not whole)):
                return None
        return Run(runnable, tuple(copies), fuel)

    @property
    def sees_races(self) -> bool:
        return all(copy.sees_races for copy in self._copies.values() if copy)

    @cached_property
    def control_taint(self) -> ControlTaint:
        """By the names of the buffers. Of a kernel that cannot be read, all steer everything."""
        found, runnable = ControlTaint(), self.runnable
        feeds: list[tuple[Sources, Sources]] = []
        by_kernel = {name: control_taint(one) for name, one in self._running.items() if one}
        for call in runnable.running:
            buffers = [a for a in call.arguments if isinstance(a, BufferArgument)]
            keys = {a.name: runnable.key_of(a) for a in buffers} | {LANE: LANE}
            keys |= {a.name: keys[a.buffer] for a in call.arguments if isinstance(a, ViewArgument)}
            own = by_kernel.get(call.kernel, ControlTaint(*[frozenset(keys)] * 4))
            found |= ControlTaint(*(frozenset(keys[n] for n in p if n in keys) for p in own))
            written = frozenset(keys[a.name] for a in buffers if a.writes)
            feeds += [(frozenset(keys[a.name] for a in buffers if a.reads), written)]
        feeds *= runnable.calls is not None  # within a kernel, the analysis has followed it
        for store in {buffer.store for buffer in runnable.buffers if buffer.store}:
            sharing = frozenset(b.name for b in runnable.buffers if b.store == store)
            feeds.append((sharing, sharing))
        *steered, reinterpreted = found
        for sources, targets in feeds * len(feeds):
            steered = [part | sources if part & targets else part for part in steered]
        return ControlTaint(steered[0], steered[1], steered[2], reinterpreted)

    @property
    def may_part_at_barrier(self) -> bool:
        """If so, work-items past the data's end could leave the others waiting."""
        return LANE in self.control_taint.barriers

    @property
    def assumes_finite(self) -> bool:
        return assumes_finite(self.runnable.options)

    @cached_property
    def undefined_on(self) -> frozenset[str]:
        """The kinds of data for which OpenCL leaves a result open."""
        kinds = {"tiny", "huge", "non-finite"} if self.assumes_finite else set()
        for node in (n for s in self._running.values() if s for n in s.unit.nodes(s.kernel)):
            if _truncates(node):
                kinds |= {"huge", "wide", "non-finite"}
                kinds |= {"negative"} if node.type.scalar.startswith("u") else set()
            elif node.kind == "call" and node.op in _FINITE_ONLY and node.type.kind == "float":
                kinds.add("non-finite")
        return frozenset(kinds)

    @property
    def _running(self) -> Surveys:
        return {c.kernel: self.surveys.get(c.kernel) for c in self.runnable.running}

    def _copy(self, kernel: str) -> Sanitized | None:
        if kernel not in self._copies:
            survey = self.surveys.get(kernel)
            self._copies[kernel] = sanitize(survey) if survey else None
        return self._copies[kernel]


def _truncates(node: Node) -> bool:
    """A float to an integer, without saturation."""
    converts = node.kind == "call" and builtin(node.op).kind == "convert" and "_sat" not in node.op
    if not (converts or node.kind in ("cast", "convert")) or node.value is not None:
        return False
    return node.type.kind == "int" and any(c.type.kind == "float" for c in node.children)
