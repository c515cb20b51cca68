"""The result of `clwhy run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from clwhy.records.base import Document, Record
from clwhy.records.explanation import Verdict
from clwhy.records.finding import Finding, Gain
from clwhy.records.launch import Launch
from clwhy.records.profile import LineShare

# measured: time that the trace shows. bound: the most that the change can save.
# estimate: worked out from measurements.
CostBasis = Literal["measured", "bound", "estimate"]
# cold: a kernel's first launch. queued: behind another command. idle: on an idle device.
Conditions = Literal["cold", "queued", "idle"]
# main: to act on. once: paid once, however long the program runs. minor: under LEAST_SHARE.
Section = Literal["main", "once", "minor"]

LEAST_SHARE = 0.01  # of the run
# Beside a capture's `explanation`: the same, with the user's own files and lines.
AT_HOME = "at-home.json"


class Frame(Record, frozen=True):
    file: str | None = None
    line: int | None = None
    function: str | None = None
    address: str | None = None  # module+offset, where there is no line


class RunFinding(Finding, frozen=True, kw_only=True):
    """Its `gain` is the whole run's, and always modelled: the program was not run with the fix."""

    cost_s: float | None = None
    cost_basis: CostBasis | None = None
    count: int | None = None  # of the calls or objects at fault
    stack: tuple[Frame, ...] = ()  # the calling site, then its callers
    kernel_gain: Gain | None = None  # what `explain` found for the captured launch
    kernel_share: float | None = None
    build_log: str | None = None  # of a build that failed
    section: Section = "main"
    group: int | None = None  # its number in the report, which repeats of one fault share
    one_time: bool = False
    loop_cost_s: float | None = None  # the part of `cost_s` that falls in the main loop
    loop_share: float | None = None  # that, of the loop's time
    kernel_loop_share: float | None = None
    credited_launches: int | None = None  # those of the kernel's `count` that `cost_s` is for
    target: str | None = None  # the device that it is about, where that is not the run's


class HostTime(Record, frozen=True):
    """These add up to the run. Where threads differ, the one that is named first counts."""

    first_use_s: float = 0
    building_s: float = 0
    transfers_s: float = 0  # copying, inside a call
    waiting_s: float = 0
    setup_s: float = 0  # making and releasing contexts, queues and memory
    other_calls_s: float = 0
    own_code_s: float = 0


class CallSite(Record, frozen=True):
    call: str
    stack: tuple[Frame, ...] = ()


class FunctionTime(Record, frozen=True):
    """An estimate from samples. With neither name: the rest, mostly in the system or asleep."""

    function: str | None
    module: str | None
    time_s: float


class Stretch(Record, frozen=True, kw_only=True):
    """The program's own time between two calls that follow each other in a thread."""

    # start: before a thread's first call. end: after its last. rest: all the shorter stretches.
    kind: Literal["start", "between", "end", "rest"]
    after: CallSite | None = None
    before: CallSite | None = None
    count: int  # how often the program went through it
    time_s: float
    loop_s: float | None = None  # the part in the main loop
    functions: tuple[FunctionTime, ...] = ()  # where it was sampled, they add up to `time_s`


class DeviceTime(Record, frozen=True):
    """These add up to the run as well."""

    name: str
    kernels_s: float
    transfers_s: float
    idle_s: float


class ProgramLoop(Record, frozen=True, kw_only=True):
    """The outermost loop that holds most of the work. Its figures leave the warm-up out."""

    opens_with: str  # the kernel or call that begins a round
    stack: tuple[Frame, ...] = ()  # of that call
    rounds: int  # of all the threads
    warm_up_rounds: int
    launches: int
    threads: int  # in all processes
    start_s: float  # on the timeline
    end_s: float
    time_s: float  # without clwhy's pauses
    round_s: tuple[float, float, float] | None  # percentiles 10, 50 and 90; None if they overlap
    noise: float | None = None  # half the mean round's 95% interval, as a fraction of it
    host: HostTime  # these add up to `time_s`, as do each device's
    devices: tuple[DeviceTime, ...]


class Transfers(Record, frozen=True):
    kind: Literal["to-device", "from-device", "map", "on-device"]
    count: int
    bytes: int
    copying_s: float
    waiting_s: float  # inside blocking calls, for the commands before them


class Track(Record, frozen=True):
    """When the host or a device did one kind of thing, in seconds since the program began."""

    device: str | None  # None: the host
    activity: str  # a field of HostTime without its _s, "paused", or a kernel's name
    is_kernel: bool
    bursts: tuple[tuple[float, float, float], ...]  # start, end, and the busy time between


class Capture(Record, frozen=True):
    case: str
    launch_number: int  # among its process's launches of the kernel, from 1
    launch: Launch
    traced_s: float | None  # the median of `traced_launches` launches like it
    replayed_s: float | None = None  # alone, under the same `conditions`
    conditions: Conditions | None = None
    traced_launches: int = 0
    traced_after_pause: bool = False  # no launch like it ran without a pause before it
    evicted: bool = False  # the replay came near `traced_s` only with other data in the caches
    fixed_s: float | None = None  # replayed with all its fixes, where `steady_s` is unlike it
    steady_s: float | None = None  # repeated, as `explain` times it
    explanation: str | None = None  # the file with `explain`'s whole result
    like_launches: int | None = None  # of its size, and of about its time
    like_share: float | None = None  # theirs, of the kernel's time
    like_loop_share: float | None = None  # theirs, of the main loop


class Diagnosis(Record, frozen=True, kw_only=True):
    """From `explain`'s result for a captured launch. With a target, all of it is modelled."""

    file: str
    verdict: Verdict
    profile: tuple[LineShare, ...] = ()
    profile_noise: float | None = None


class KernelSummary(Record, frozen=True, kw_only=True):
    name: str
    options: str
    device: str
    launches: int
    timed_launches: int  # fewer: the total is estimated from these
    total_s: float
    median_s: float | None
    share: float  # of the run, during which it was running
    stack: tuple[Frame, ...] = ()
    capture: Capture | None = None
    findings: tuple[Finding, ...] = ()
    note: str | None = None  # why it was not captured or explained
    loop_share: float | None = None
    diagnosis: Diagnosis | None = None


class RunReport(Document, frozen=True, kw_only=True):
    command: tuple[str, ...]
    exit_code: int | None  # 128 + N after signal N; None if the end was not seen
    signal: str | None = None
    wall_s: float  # without `paused_s`
    paused_s: float  # clwhy's own captures and checks
    calls: int
    processes: int
    host: HostTime = HostTime()
    devices: tuple[DeviceTime, ...] = ()
    transfers: tuple[Transfers, ...] = ()
    kernels: tuple[KernelSummary, ...] = ()
    findings: tuple[RunFinding, ...] = ()
    notes: tuple[str, ...] = ()
    note_ids: tuple[str, ...] = ()
    timeline: tuple[Track, ...] = ()
    main_loop: ProgramLoop | None = None
    target: str | None = None  # what the kernels were explained for; all times are still the run's
    own_code: tuple[Stretch, ...] = ()  # they add up to `host.own_code_s`


def place(stack: Sequence[Frame]) -> str:
    if not stack:
        return ""
    frame = stack[0]
    if frame.file:
        path, here = Path(frame.file), Path.cwd()
        return f"{path.relative_to(here) if path.is_relative_to(here) else frame.file}:{frame.line}"
    address = Path(frame.address or "").name
    return f"{frame.function} ({address})" if frame.function else address
