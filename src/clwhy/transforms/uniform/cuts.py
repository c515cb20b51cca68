"""A value that is cut out of a work-item's code, for its group to provide."""

from dataclasses import dataclass

from clwhy.analysis.recipes import Recipe
from clwhy.analysis.reductions import Reduction
from clwhy.analysis.sharing import Quotient, Sources
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.tree import CType, Node, Variable

Rows = int | Quotient | None  # a dimension of the group, or a quotient, along which a value differs


@dataclass(frozen=True)
class TableAxis:
    """A loop whose trips index a table."""

    loop: CountedLoop
    step: int
    room: int
    is_fixed: bool  # it has that many trips in every launch
    is_known: bool  # the host can tell that they fit
    is_serial: bool  # each trip needs the last


@dataclass(frozen=True, eq=False)
class Cut:
    """An expression's value; or what a variable holds behind a statement."""

    place: Node
    variable: Variable | None
    sources: Sources
    rows: Rows
    axes: tuple[TableAxis, ...]  # outermost first
    recipe: Recipe
    vote: Recipe | None
    reduction: Reduction | None = None  # `place` is a loop, whose terms the group shares
    is_filled: bool = False  # `place` is a loop, each of whose trips sets its own part of an array

    @property
    def dealt(self) -> CountedLoop | None:
        """The loop at `place`, if the group shares its trips."""
        return counted_loop(self.place) if self.reduction or self.is_filled else None

    @property
    def type(self) -> CType:
        return (self.variable or self.place).type

    @property
    def is_spread(self) -> bool:
        return bool(self.dealt) or not all(axis.is_serial for axis in self.axes)

    @property
    def has_fallback(self) -> bool:
        """Trips past the table's end still compute it."""
        return not all(axis.is_known for axis in self.axes)
