"""How many worker processes this machine, or the container on it, has room for."""

import math
import os
from pathlib import Path

from clwhy.records.device import DeviceInfo

PROCESS_BYTES = 768 << 20  # an allowance for a driver's context and compiler
_MOST_WORKERS = 12
_CGROUP = Path("/sys/fs/cgroup")  # of version 2. A container sees its own limits at the top.


def affordable_workers(device: DeviceInfo, buffer_bytes: int) -> int:
    """Each has its own buffers, and spares of those it restores. They may take half the memory."""
    host_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory = min(host_bytes, device.global_memory_bytes or host_bytes, *_limit("memory.max"))
    spare = _cores() - (device.kind != "cpu")  # one feeds the device
    return max(1, min(spare, _MOST_WORKERS, memory // 2 // (2 * buffer_bytes + PROCESS_BYTES)))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    match _limit("cpu.max"):
        case [quota, period]:
            return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def _limit(name: str) -> list[int]:
    """Empty where there is none: the file is then missing, or says "max"."""
    try:
        return [*map(int, (_CGROUP / name).read_text().split())]
    except (OSError, ValueError):
        return []
