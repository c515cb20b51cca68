"""What is wrong with a launch, and what was tried about it."""

from typing import Any, Literal

from clwhy.records.base import Record
from clwhy.records.launch import Launch
from clwhy.records.outputs import Agreement
from clwhy.records.source import Location
from clwhy.records.verification import StressTest

Basis = Literal["fix", "probe", "model"]
Outcome = Literal[
    "faster",
    "no-gain",
    "different-output",
    "out-of-bounds",
    "race",
    "unproved",  # the output shows nothing, such as all NaN
    "failed",
    "not-run",
    "refused",  # the change would be illegal
]


class Gain(Record, frozen=True):
    factor: float
    basis: Basis
    low: float | None = None  # the 95% interval of a measured factor
    high: float | None = None
    by_cutting: bool = False  # the code went, with its useful work, and not just the cause
    at_floor: bool = False  # the factor is that of the kernel's floor, since no fix gets below it


class EarlierKernel(Record, frozen=True):
    """A launch ahead of the fixed kernel's. It writes only scratch buffers."""

    kernel: str
    arguments: tuple[str, ...]  # of the fixed kernel's parameters, those that it takes
    launch: Launch  # for this case
    launch_map: str


class Scratch(Record, frozen=True):
    """A buffer that a fix adds to its kernel's parameters. It needs no first contents."""

    name: str
    nbytes: int  # for this case
    formula: str


class Dispatch(Record, frozen=True, kw_only=True):
    """What a host does to gain by a fix. Where the guard fails, it launches `kernel` as before."""

    kernel: str
    fixed_kernel: str  # the same name if only the launch changes
    launch: Launch  # of `fixed_kernel`, for this case
    launch_map: str  # the same for any case, over the sizes that the host passes now
    guard: tuple[str, ...]
    macros: tuple[str, ...] = ()  # in other builds, `fixed_kernel` does not exist
    c: str
    python: str
    earlier: tuple[EarlierKernel, ...] = ()
    scratch: tuple[Scratch, ...] = ()
    fused_launches: tuple[
        int, ...
    ] = ()  # of a sequence, from 1. `kernel` then lists their kernels.
    dropped: tuple[str, ...] = ()  # the buffers that are no longer written


class Finding(Record, frozen=True, kw_only=True):
    id: str
    severity: Literal["error", "advice"] = "advice"
    kernel: str | None = None  # where a report covers several
    file: str | None = None
    line: int | None = None
    column: int | None = None
    source: str | None = None  # that line's text
    message: str  # the evidence
    advice: str | None = None
    gain: Gain | None = None
    # The rest comes with a fix.
    patch: str | None = None
    patch_folder: str | None = None  # where `git apply` takes it
    host_change: str | None = None
    launch: Launch | None = None  # of the patched program's kernel of the old name
    output: Agreement | None = None
    assumption: str | None = None  # what neither analysis nor a host can check
    trades_accuracy: bool = False
    admitted: bool = True  # False: too approximate for the tolerance, so it is only shown
    dispatch: tuple[Dispatch, ...] = ()  # one for each kernel that needs the host's help
    transforms: tuple[dict[str, Any], ...] = ()
    stress_tests: tuple[StressTest, ...] = ()
    changes: str | None = None  # where the patch copies code: what differs in it, only to be read
    macros: tuple[str, ...] = ()  # the builds that get a fix in place; others keep the original


class Combined(Record, frozen=True):
    """The best fix, with each further one that still paid after it. Measured as a whole."""

    steps: tuple[str, ...]
    gain: Gain
    patch: str | None
    patch_folder: str | None
    host_change: str | None
    launch: Launch
    output: Agreement
    assumption: str | None
    trades_accuracy: bool
    admitted: bool = True
    dispatch: tuple[Dispatch, ...] = ()
    transforms: tuple[dict[str, Any], ...] = ()
    stress_tests: tuple[StressTest, ...] = ()
    changes: str | None = None
    macros: tuple[str, ...] = ()


class Trial(Record, frozen=True):
    """One experiment, whatever came of it."""

    cause: str
    change: str
    basis: Basis
    outcome: Outcome
    factor: float | None = None
    detail: str | None = None
    at: Location | None = None  # of the code that made a transform refuse
    after: tuple[str, ...] = ()  # the changes that were made first
