"""What the verifier allows, what it tried, and what it found."""

from typing import Literal, Self

from clwhy.records.base import Record
from clwhy.records.case import Case
from clwhy.records.outputs import Agreement

LaunchKind = Literal[
    "size",  # odd, not square, smaller than a group
    "scale",  # all sizes by one round factor
    "part",  # the launch covers only some of the data
    "group",
    "offset",
    "alias",
    "alignment",
    "integer",  # another value of an argument that is no size
    "sign",  # its negative
    "float",
]
DataKind = Literal["fresh", "non-zero", "edge", "negative", "tiny", "huge", "wide", "non-finite"]
Kind = LaunchKind | DataKind
Reason = Literal["no-gain", "different-output", "out-of-bounds", "race", "failed", "unproved"]


class Policy(Record, frozen=True):
    """What may differ beyond rounding."""

    tolerance: float | None = None  # relative, in each float. None: nothing approximate is admitted
    absolute_error: float = 0.0  # in each number
    may_differ: float = 0.0  # the fraction of an output's elements, by any amount

    @classmethod
    def of(cls, case: Case, tolerance: float | None) -> Self:
        return cls(tolerance, case.absolute_error, case.may_differ)


class StressTest(Record, frozen=True):
    """Another launch, or other data, on which a change was set against the original."""

    kind: Kind
    what: str
    # differed: where that is only reported. skipped: the original is unsound there, or time ran out
    outcome: Literal["agreed", "differed", "skipped"]
    detail: str | None = None
    output: Agreement | None = None


class Rejection(Record, frozen=True):
    outcome: Reason
    factor: float | None = None
    detail: str | None = None  # it names the stress test too
    stress_test: StressTest | None = None  # None: on the case itself
    output: Agreement | None = None


class Verified(Record, frozen=True):
    """A change that broke under no stress test."""

    output: Agreement  # the worst on data within the case's range
    approximate: bool  # it is by its nature, or it needs what the policy allows
    admitted: bool  # False: it is approximate beyond the policy, so it may be shown but not made
    stress_tests: tuple[StressTest, ...] = ()
