"""Finds a diagonal on whose one side all the active ids of a plane lie."""

from collections.abc import Iterator
from dataclasses import dataclass

from clwhy.analysis.active.boxes import IdSpan
from clwhy.analysis.active.cases import Case
from clwhy.analysis.active.digits import linear
from clwhy.analysis.active.host import ZERO, HostChoices
from clwhy.analysis.active.ids import BoxSearch, Level, cases_of, size_of
from clwhy.analysis.prover.inequalities import ONE
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.prover.symbolic import in_order
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.polynomial import Polynomial, WorkItem

_MOST_OF_THE_BOX = 0.7


@dataclass(frozen=True)
class Triangle:
    """It lies within the launch, and no row of it is empty."""

    host: HostChoices
    column: WorkItem
    row: WorkItem
    rows: IdSpan
    columns: IdSpan  # in terms of the row

    def width(self, row: Polynomial) -> Polynomial:
        return self.columns.length.substituted({self.row: row})


def triangle_of(facts: Facts, prover: Prover, level: Level) -> Triangle | None:
    """For a launch without an offset. A trapezium counts, if it leaves much of its box idle."""
    plain, cases = cases_of(facts, prover, level)
    for column, row, side, edge in _diagonals(plain.host, level, cases):
        digits = plain.copy()
        host, search = digits.host, BoxSearch(digits, level, cases)
        if search.is_empty:
            return None
        whole, rows = search.span(column), search.span(row)
        columns = IdSpan(edge, whole.high) if side < 0 else IdSpan(whole.low, edge)
        found = Triangle(host, column, row, rows, columns)
        # The width changes by one from row to row, so the empty ones are counted by it.
        low, high = (ONE - found.width(end) for end in rows)
        low, high = (empty if host.number(empty) > 0 else ZERO for empty in (low, high))
        found = Triangle(host, column, row, IdSpan(rows.low + low, rows.high - high), columns)
        needs = {*_inside(found.rows, size_of(level, row.dimension))}
        for end in found.rows:
            reached = IdSpan(*(one.substituted({row: end}) for one in columns))
            needs.update(_inside(reached, size_of(level, column.dimension)))
        widths = host.number(found.width(found.rows.low) + found.width(found.rows.high))
        if min(map(host.number, needs)) >= 0 and widths <= 2 * _MOST_OF_THE_BOX * host.number(
            whole.length
        ):
            host.needs |= needs
            return found
    return None


def _inside(span: IdSpan, size: Polynomial) -> list[Polynomial]:
    return [span.low, span.high - span.low, size - ONE - span.high]


def _diagonals(
    host: HostChoices, level: Level, cases: list[Case]
) -> Iterator[tuple[WorkItem, WorkItem, int, Polynomial]]:
    """The column, the row, and the column's low (-1) or high (1) end in each row."""
    for value in in_order(frozenset.intersection(*cases) if cases else ()):
        factors = (linear(host, value) or ({},))[0]
        ids = [s for s in factors if isinstance(s, WorkItem) and s.function == level]
        if len(ids) == len(factors) == 2 and all(f in (ONE, -ONE) for f in factors.values()):
            column, row = ids
            side = 1 if factors[column] == -ONE else -1
            yield column, row, side, Polynomial.of(column) + value * Polynomial.of(side)
