"""Profiles a launch, and sums the shares up by line, by loop and by phase."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from clwhy.analysis.builtins import SYNCHRONISING, does
from clwhy.analysis.phases import phases
from clwhy.analysis.statements import Statement
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Runnable
from clwhy.frontend.files import line_text
from clwhy.frontend.tree import Node
from clwhy.measure.profiling.account import Accountant
from clwhy.measure.profiling.slice_timer import SliceTimer
from clwhy.model.shares import Charge, Shares
from clwhy.records.profile import LineShare, Profile, ShareBasis, SpanShare
from clwhy.records.source import Location
from clwhy.rules.measured.evidence import Evidence
from clwhy.runtime.builders import Builders
from clwhy.runtime.worker import Worker

_NEARLY_ALL = 0.97  # of a segment, for its time to count as measured for that code
_MODEL_ERROR = 10  # by this factor, the model may make too little of memory or of a barrier
_ROUNDS_OF_GROUPS = 8  # so that a part of a launch fills the device as the whole does
K = TypeVar("K", bound=Hashable)


def measure_profile(
    worker: Worker, builders: Builders, evidence: Evidence, sliced: Runnable, budget_s: float
) -> None:
    """Adds the account to the measurements. It must come before the first look at the shares."""
    measured = evidence.measured
    timer = SliceTimer(worker, builders, evidence.slicer, sliced, budget_s)
    assert evidence.time_s
    resident = (evidence.model.units or 1) * (evidence.occupancy.groups_per_unit or 1)
    timer.shorten(measured.launch, evidence.time_s, _ROUNDS_OF_GROUPS * resident)
    expected = evidence.apportioner.expectation(evidence.model, evidence.time_s)
    measured.account = Accountant(timer, expected).account()


def profile_of(evidence: Evidence) -> Profile:
    survey, found = evidence.subject.survey, evidence.measured.account
    assert survey
    shares = evidence.shares
    summer = _Summer(survey, shares.charges, shares.is_measured)
    statements = evidence.slicer.statements
    inside: defaultdict[Statement, list[Statement]] = defaultdict(list)
    for statement in statements:
        for loop in statement.loops:
            inside[loop].append(statement)
    bodies = [*map(frozenset, inside.values())]
    saved = found.saved if found else {}
    loop_shares, phase_shares = (
        tuple(span for part in parts if (span := summer.span(part, saved.get(part))))
        for parts in (bodies, phases(statements))
    )
    lines = *_overheads(shares), *summer.lines()
    return Profile(lines, loop_shares, phase_shares, found.noise if found else None)


def _overheads(shares: Shares) -> Iterator[LineShare]:
    """The empty kernel times them together."""
    empty = 1 - _total(charge for charge in shares.charges if charge.segment)
    for part, share in (("launch", shares.launch), ("group-starts", shares.group_starts)):
        timed: ShareBasis = "measured" if share >= _NEARLY_ALL * empty else "apportioned"
        if share > 0:
            basis = timed if shares.is_measured else "model"
            yield LineShare(line=None, share=share, basis=basis, waits_for=part)


class _Summer:
    def __init__(self, survey: Survey, charges: Sequence[Charge], is_measured: bool):
        self._unit, self._charges, self._is_measured = survey.unit, charges, is_measured
        self._by_statement = _grouped(charges, lambda charge: charge.statement)
        traffic = (one for region in survey.regions for one in region.traffic)
        self._traffic = {one.node for one in traffic if one.space != "private"}
        segments = _grouped(charges, lambda charge: id(charge.segment))
        self._segments = {key: (_total(its), self._most(its)) for key, its in segments.items()}

    def lines(self) -> list[LineShare]:
        by_line = _grouped(self._charges, self._own_line)
        return [self._line(at, by_line[at], self._beneath(by_line[at])) for at in sorted(by_line)]

    def span(self, statements: Collection[Statement], saved: float | None) -> SpanShare | None:
        ordered = sorted(statements, key=lambda one: one.number)
        charges = [charge for one in ordered for charge in self._by_statement.get(one, ())]
        if not charges:
            return None
        first = ordered[0]
        nodes = (node for one in statements if one.call is first.call for node in one.nodes())
        file = self._unit.location(first.node).file
        lines = [
            at.line for at in map(self._unit.location, [first.node, *nodes]) if at.file == file
        ]
        return SpanShare(
            file=file,
            function=self._helper(first.node),
            first_line=min(lines),
            last_line=max(lines),
            share=_total(charges),
            basis=self._basis(charges),
            waits_for=_largest_part(charges),
            saved=saved,
        )

    def _line(
        self, at: Location, charges: list[Charge], beneath: tuple[LineShare, ...] | None
    ) -> LineShare:
        """A helper's line has nothing beneath it."""
        return LineShare(
            line=at.line,
            share=_total(charges),
            basis=self._basis(charges),
            waits_for=_largest_part(charges),
            file=at.file,
            source=line_text(self._unit.expanded.flat.source, at),
            function=self._helper(charges[0].node) if beneath is None else None,
            beneath=beneath or (),
        )

    def _beneath(self, charges: list[Charge]) -> tuple[LineShare, ...]:
        called = (charge for charge in charges if charge.calls)
        by_line = _grouped(called, lambda charge: self._unit.location(charge.node))
        return tuple(self._line(at, by_line[at], None) for at in sorted(by_line))

    def _own_line(self, charge: Charge) -> Location:
        return self._unit.location([*charge.calls, charge.node][0])

    def _helper(self, node: Node) -> str | None:
        function = self._unit.function_of(node)
        return None if function.is_kernel else function.name.partition("#")[0]

    def _basis(self, charges: list[Charge]) -> ShareBasis:
        """Measured if it is made of whole segments, or all but."""
        if not self._is_measured:
            return "model"
        parts = _grouped((c for c in charges if c.segment), lambda charge: id(charge.segment))
        whole = 0.0
        for key, part in parts.items():
            timed, most = self._segments[key]
            whole += _total(part) * (most - self._most(part) <= (1 - _NEARLY_ALL) * timed)
        return "measured" if parts and whole >= _NEARLY_ALL * _total(charges) else "apportioned"

    def _most(self, charges: list[Charge]) -> float:
        """What they may take, if the model is wrong about them."""
        doubtful = (c for c in charges if c.node in self._traffic or does(c.node, *SYNCHRONISING))
        unknown = sum(charge.is_uncounted for charge in charges)
        return _total(charges) + (_MODEL_ERROR - 1) * _total(doubtful) + unknown


def _grouped(charges: Iterable[Charge], key: Callable[[Charge], K]) -> dict[K, list[Charge]]:
    groups: defaultdict[K, list[Charge]] = defaultdict(list)
    for charge in charges:
        groups[key(charge)].append(charge)
    return groups


def _total(charges: Iterable[Charge]) -> float:
    return sum(charge.share for charge in charges)


def _largest_part(charges: Iterable[Charge]) -> str | None:
    parts = _grouped(charges, lambda charge: charge.part)
    return max(parts, key=lambda part: _total(parts[part]))
