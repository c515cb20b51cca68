"""What the health test of a device found."""

from typing import Literal

from clwhy.records.base import Record

Outcome = Literal["passed", "intermittent", "steady", "not-run"]


class Symptom(Record, frozen=True):
    kind: str  # an error's kind, such as hang, crash or wrong-result
    message: str  # of the first round that showed it
    rounds: tuple[int, ...]  # counted from 1


class HealthTrial(Record, frozen=True):
    """One request, repeated unchanged, so that mixed results can only mean an unsteady device."""

    check: str
    case: str
    outcome: Outcome
    rounds: int = 0
    failures: int = 0
    symptoms: tuple[Symptom, ...] = ()
    detail: str | None = None  # what ran, where the driver had a say; or why nothing did


class KernelLog(Record, frozen=True):
    """GPU faults that the operating system logged, for any program and any GPU."""

    readable: bool
    during_test: tuple[str, ...] = ()
    earlier: tuple[str, ...] = ()


class Health(Record, frozen=True):
    device: int  # its index
    passed: bool
    trials: tuple[HealthTrial, ...]
    kernel_log: KernelLog
    host: dict[str, str]  # the system, versions, and variables that steer drivers
    elapsed_s: float
