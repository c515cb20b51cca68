"""How one run's output compares with another's."""

from typing import Literal

from clwhy.records.base import Record


class Agreement(Record, frozen=True):
    """A vector or a struct is one element. The counts are of `buffer`."""

    level: Literal["identical", "close", "different"]  # close: rounding explains all
    largest_error: float = 0.0  # of a finite number, over its own size; 1 where it should be 0
    buffer: str | None = None  # the one that agrees least
    largest_absolute_error: float | None = None
    elements: int | None = None
    differing: int | None = None
    beyond_rounding: int | None = None
    beyond_tolerance: int | None = None  # beyond all that is allowed for one element
    non_finite: int | None = None  # where one has a NaN or an infinity that the other lacks
    any_order: tuple[str, ...] = ()  # the lists whose entries were compared whatever their order

    @property
    def same(self) -> bool:
        return self.level != "different"

    @property
    def difference(self) -> str:
        errors = [f"by up to {self.largest_error:.1e} of the value"] * bool(self.largest_error)
        if self.largest_error and self.largest_absolute_error:
            errors[0] += f" ({self.largest_absolute_error:.2g} absolute)"
        errors += [f"{self.non_finite:,} by a NaN or an infinity"] if self.non_finite else []
        count = f" in {self.differing:,} of {self.elements:,} elements" if self.differing else ""
        return ", ".join([f"{self.buffer} differs{count}", *errors])
