"""Repeats each case, and tells failure that comes and goes from failure that stays."""

import re
from collections.abc import Iterable, Iterator

from clwhy.measure.microbenchmarks.health.plan import HealthCase
from clwhy.records.errors import ClwhyError, CrashError, DeviceError, HangError
from clwhy.records.health import HealthTrial, Outcome, Symptom
from clwhy.runtime.device import Device, DriverError
from clwhy.runtime.worker import Worker

# A fault that strikes every other time fails this many rounds in a row once in 4,096 cases.
_STEADY_ROUNDS = 12
# A case ends early on these: each hang costs a whole deadline, and each crash a new process.
_MOST_HANGS = 2
_MOST_CRASHES = 6
_MOST_FAILURES = 20
_WEDGED_CASES = 2  # cases in a row that do nothing but hang


def run_trials(worker: Worker, cases: Iterable[HealthCase]) -> Iterator[HealthTrial]:
    name, hung_checks, wedged = worker.device.name, set(), 0
    for case in cases:
        if wedged >= _WEDGED_CASES:
            yield HealthTrial(case.check, case.name, "not-run", detail="the device keeps hanging")
        elif case.check in hung_checks:
            yield HealthTrial(case.check, case.name, "not-run", detail="the case before it hangs")
        else:
            trial = _repeat(worker, name, case)
            hangs = trial.outcome == "steady" and any(s.kind == "hang" for s in trial.symptoms)
            hung_checks |= {case.check} if hangs else set()
            wedged = wedged + 1 if hangs else 0
            yield trial


def _repeat(worker: Worker, device_name: str | None, case: HealthCase) -> HealthTrial:
    errors: dict[int, ClwhyError] = {}
    detail, rounds, streak = None, 0, 0
    while _goes_on(case, rounds, list(errors.values())):
        rounds += 1
        try:
            detail = worker.call(_round, device_name, case, rounds)
            streak = 0
        except ClwhyError as error:
            errors[rounds] = error
            streak += error.kind != "wrong-result"
            # One fault can poison a context, and would then pass for steady failure.
            if streak == 2:
                worker.stop()
    if streak:
        worker.stop()  # nor may it be blamed on the next case
    outcome: Outcome = "steady" if len(errors) == rounds else "intermittent" if errors else "passed"
    return HealthTrial(
        case.check, case.name, outcome, rounds, len(errors), _symptoms(errors), detail
    )


def _goes_on(case: HealthCase, rounds: int, errors: list[ClwhyError]) -> bool:
    hangs = sum(isinstance(error, HangError) for error in errors)
    crashes = sum(isinstance(error, CrashError) for error in errors)
    if hangs >= _MOST_HANGS or crashes >= _MOST_CRASHES or len(errors) >= _MOST_FAILURES:
        return False
    return rounds < case.rounds or len(errors) == rounds < _STEADY_ROUNDS


def _round(device: Device, device_name: str | None, case: HealthCase, number: int) -> str | None:
    if device.info.name != device_name:
        raise DeviceError("The device is gone: the driver no longer lists it.")
    device.announce(f"testing {case.check}: {case.name}")
    try:
        return case.request(device, number)
    except DriverError as error:
        raise DeviceError(str(error)) from None


def _symptoms(errors: dict[int, ClwhyError]) -> tuple[Symptom, ...]:
    """Messages that differ only in their figures are one symptom."""
    alike: dict[str, list[int]] = {}
    for number, error in errors.items():
        alike.setdefault(re.sub(r"-?\d[\d,.]*|\bnan\b", "", str(error)), []).append(number)
    firsts = ((errors[numbers[0]], tuple(numbers)) for numbers in alike.values())
    return tuple(Symptom(error.kind, str(error), numbers) for error, numbers in firsts)
