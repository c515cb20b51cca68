"""The result of `clwhy explain`."""

from typing import Literal

from clwhy.records.base import Document, Record
from clwhy.records.ceilings import Ceilings
from clwhy.records.counts import Counts
from clwhy.records.coverage import Coverage
from clwhy.records.device import DeviceInfo, KernelResources
from clwhy.records.finding import Combined, Finding, Trial
from clwhy.records.hardware import Peaks
from clwhy.records.launch import Launch
from clwhy.records.nested import Children
from clwhy.records.occupancy import GroupSize, Occupancy
from clwhy.records.offload import Offload
from clwhy.records.outputs import Agreement
from clwhy.records.profile import LineShare, SpanShare
from clwhy.records.timing import Timing

VerdictBasis = Literal["floor", "model"]


LeftOut = Literal["integer", "math"]

FAR_FROM_FLOOR = 3


class Floor(Record, frozen=True):
    """A time that this work cannot beat on the device."""

    time_s: float
    set_by: Literal["memory-bandwidth", "cache-bandwidth", "fp32", "fp64", "integer", "launch"]
    amount: float  # the bytes, FLOPs or operations that set it
    measured: bool  # False: from peaks on paper


class Verdict(Record, frozen=True):
    limited_by: str | None = None
    basis: VerdictBasis | None = None
    floor: Floor | None = None
    times_floor: float | None = None
    at_ceiling: bool = False
    fits_in_cache: bool | None = None
    modelled_s: float | None = None
    # Most of its instructions, if they outweigh the floor and are no part of it.
    left_out: LeftOut | None = None
    # Where instructions hold the time and there is no finding: the part that computes the result.
    own_instructions: float | None = None

    @property
    def is_far_from_floor(self) -> bool:
        return (self.times_floor or 0) >= FAR_FROM_FLOOR


class LaunchShare(Record, frozen=True, kw_only=True):
    """One launch of a sequence."""

    number: int  # from 1
    kernel: str
    launch: Launch
    repeat: int
    time_s: float | None  # within the sequence, with its repeats
    share: float | None  # of the sequence's time
    explanation: "Explanation | None"  # of its first turn alone, and so are the gains in it

    @property
    def modelled_s(self) -> float | None:
        once_s = self.explanation.verdict.modelled_s if self.explanation else None
        return once_s and once_s * self.repeat


class Explanation(Document, frozen=True, kw_only=True):
    kernel: str
    file: str
    device: DeviceInfo  # where it ran; `time` is this device's
    target: str | None = None  # if given, what the counts, verdict and findings are for
    launch: Launch
    local_chosen_by: Literal["user", "kernel", "driver", "clwhy"] = "user"
    inferred_args: dict[str, str] = {}  # noqa: RUF012 - msgspec copies it
    verdict: Verdict = Verdict()
    time: Timing | None = None
    profile: tuple[LineShare, ...] = ()  # the shares add up to 1
    loops: tuple[SpanShare, ...] = ()
    phases: tuple[SpanShare, ...] = ()
    profile_noise: float | None = None  # of a measured share, as a fraction of the whole time
    coverage: Coverage | None = None
    occupancy: Occupancy = Occupancy()
    group_sizes: tuple[GroupSize, ...] = ()  # the occupancy that other sizes would have
    resources: KernelResources = KernelResources()
    ceilings: Ceilings | None = None
    peaks: Peaks = Peaks()  # on paper: of the target, else of the device
    findings: tuple[Finding, ...] = ()
    combined: Combined | None = None
    tried: tuple[Trial, ...] = ()
    counts: Counts = Counts()
    instrumented_output: Agreement | None = None  # against the plain kernel's
    output_varies: bool | None = None  # from one run to the next
    notes: tuple[str, ...] = ()  # what is missing or doubtful
    note_ids: tuple[str, ...] = ()
    sources: dict[str, str] = {}  # noqa: RUF012 - each file's text, by the path in locations
    offload: Offload | None = None  # None: a CPU, not timed, or not asked for
    children: Children | None = None  # if the kernel launches kernels
    # A sequence. Then `launch`, `occupancy` and the ratios in `counts` are its heaviest launch's.
    launches: tuple[LaunchShare, ...] = ()
    between_launches_s: float | None = None

    @property
    def failed(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


class Failure(Document, frozen=True, kw_only=True):
    """What --json prints when there is no result."""

    error: str
    message: str
