"""Runs microbenchmarks in the worker, one job each, so that a hang or a crash costs only one."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from clwhy.measure.microbenchmarks import overhead, variants
from clwhy.measure.microbenchmarks.checks import Reading, failure
from clwhy.measure.microbenchmarks.registry import MICROBENCHMARKS
from clwhy.records.errors import CrashError, DeviceError
from clwhy.records.peak import MissingFigure
from clwhy.runtime.device import Device
from clwhy.runtime.worker import Worker


def run_microbenchmarks(worker: Worker, names: Sequence[str]) -> list[Reading]:
    # Only saves time: whatever is not built now is built by its own microbenchmark.
    with contextlib.suppress(DeviceError):
        worker.call(_prepare, names)
    readings: list[Reading] = []
    for name in names:
        try:
            readings += worker.call(_measure, name)
        except CrashError as error:
            readings.append(failure(name, MICROBENCHMARKS[name].on_crash(error)))
        except DeviceError as error:
            readings.append(failure(name, error))
    return readings


def _prepare(device: Device, names: Sequence[str]) -> None:
    wanted = [variant for name in names for variant in MICROBENCHMARKS[name].variants(device.info)]
    variants.prepare(device, [overhead.EMPTY, *wanted])


def _measure(device: Device, name: str) -> list[Reading]:
    device.announce(f"measuring {name}")
    readings: list[Reading] = []
    try:
        for reading in MICROBENCHMARKS[name].measure(device):
            readings.append(
                reading if isinstance(reading, MissingFigure) else replace(reading, probe=name)
            )
    except DeviceError as error:
        readings.append(failure(name, error))
    return readings
