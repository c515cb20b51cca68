"""Picks the CPU to set a device against."""

from dataclasses import dataclass
from pathlib import Path

from clwhy.hardware.target_files import read_target_file
from clwhy.hardware.targets import identify
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import InputError
from clwhy.records.hardware import Host, Target
from clwhy.records.offload import CostBasis
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.offloading.cpu_model import profiled_host

NO_CPU = "none"


@dataclass(frozen=True)
class Cpu:
    """A device to run the kernel on, or limits to model it with, or neither."""

    device: DeviceInfo | None = None
    host: Host | None = None
    basis: CostBasis = "model"


def choose_cpu(worker: Worker, target: Target | None, wanted: str | None) -> Cpu | None:
    """`wanted` is the text of --cpu. None: there is no question to ask."""
    if wanted == NO_CPU:
        return None
    judged = target or identify(worker.device)
    named = _named(worker, wanted) if wanted else None
    if judged.device.kind == "cpu":
        return None
    # A target's host is not this machine, unless the user says so.
    cpus = (device for device in worker.devices if device.kind == "cpu" and target is None)
    here = (device for device in cpus if not worker.fault_of(device))
    return named or Cpu(next(here, None), judged.chip.host if judged.chip else None)


def _named(worker: Worker, wanted: str) -> Cpu:
    if wanted.endswith(".json") or Path(wanted[:255]).is_file():
        device, ceilings = read_target_file(wanted, None)
        host = profiled_host(device, ceilings)
        if host is None or device.kind != "cpu":
            raise InputError(
                f"--cpu {wanted} holds no CPU's fp32 and memory rates. Make such a file with: "
                "clwhy peak --device cpu --json"
            )
        return Cpu(host=host, basis="profile")
    try:
        device = worker.choose(wanted)
    except InputError as error:
        raise InputError(str(error).replace("--device", "--cpu", 1)) from None
    if device.kind != "cpu":
        raise InputError(f"--cpu {wanted} names {device.name}, which is not a CPU.")
    return Cpu(device)
