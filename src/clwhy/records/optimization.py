"""The result of `clwhy optimize`."""

from typing import Literal

from clwhy.records.base import Document, Record
from clwhy.records.finding import Gain
from clwhy.records.home import SourceFix, SourcePatch
from clwhy.records.outputs import Agreement
from clwhy.records.run import RunReport

# wrong: the program gave another result, crashed or hung. unproved: nothing could be compared.
# unused: the program never came to it.
FixOutcome = Literal["kept", "wrong", "unproved", "no-gain", "unused"]
_GOOD_GAIN = 1.2


class TimePair(Record, frozen=True):
    """From plain and fixed runs in turn. The times are geometric means, so the gain is theirs."""

    plain_s: float
    fixed_s: float
    gain: Gain

    @property
    def is_faster(self) -> bool:
        return (self.gain.low or 0) > 1

    @property
    def is_open(self) -> bool:
        """The runs varied so much that a good gain could hide in them."""
        return not self.is_faster and (self.gain.high or 1) > _GOOD_GAIN


class ProgramFix(Record, frozen=True, kw_only=True):
    name: str  # as `exec` knows it
    kernel: str | None = None  # None: it is the host's
    causes: tuple[str, ...]  # the ids of the findings that it answers
    changes: tuple[str, ...]
    outcome: FixOutcome = "kept"
    reason: str | None = None  # why it was dropped
    guard: tuple[str, ...] = ()  # where this fails, the original runs
    alone: Gain | None = None  # on the captured launch, outside the program
    in_program: TimePair | None = None  # of the time that it bears on
    uses: int | None = None  # in one run: launches, or the host's calls
    turned_away: int | None = None
    checked_launches: int = 0  # of the program's, that ran both ways
    output: Agreement | None = None  # the worst of those
    trades_accuracy: bool = False


class Checked(Record, frozen=True, kw_only=True):
    """How a run with the fixes compared with a plain one. Its exit code was the same."""

    readbacks: int  # reads and maps of memory that the device may have written
    bytes: int
    close: int = 0  # those that differ, by no more than rounding or the tolerance
    in_part: int = 0  # of those, the ones of which only the beginning was kept
    varying: int = 0  # those that differ between plain runs too, and so show nothing
    amounts_vary: bool = False  # plain runs read other amounts, so all count as varying
    largest_error: float = 0.0
    files: tuple[str, ...] = ()  # the same, byte for byte
    varying_files: tuple[str, ...] = ()


class Optimization(Document, frozen=True, kw_only=True):
    command: tuple[str, ...]
    folder: str
    gain: Gain  # of the whole run. Without a fix it is 1, and has no interval.
    whole_run: TimePair | None = None
    main_loop: TimePair | None = None  # one round of it
    device: TimePair | None = None  # in kernels and transfers
    kernels: TimePair | None = None
    timed_pairs: int = 0
    fixes: tuple[ProgramFix, ...] = ()  # with those that were dropped
    checked: Checked | None = None
    cut_short: tuple[str, ...] = ()  # kernels without a fix, whose search the budget ended
    patches: tuple[SourcePatch, ...] = ()  # in the folder's patches/
    in_source: tuple[SourceFix, ...] = ()  # what they hold of each kernel's fix
    applied: tuple[str, ...] = ()  # the user's files that were changed
    tolerance: float | None = None
    runs: int  # of the program
    took_s: float
    notes: tuple[str, ...] = ()
    note_ids: tuple[str, ...] = ()
    run: RunReport  # the plain program's

    @property
    def kept(self) -> list[ProgramFix]:
        return [fix for fix in self.fixes if fix.outcome == "kept"]
