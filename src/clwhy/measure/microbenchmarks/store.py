"""Keeps each device's ceilings between runs."""

import contextlib
import hashlib
import platform
import time
from pathlib import Path

import msgspec

from clwhy.records.ceilings import Ceilings
from clwhy.records.device import DeviceInfo
from clwhy.records.files import write_whole
from clwhy.runtime.cache import cache_folder, keep, recall

_MICROBENCHMARKS_VERSION = 2  # raise it when a microbenchmark's figure changes its meaning
_BUSY_LIFE_S = 600  # what was measured on a busy machine is soon measured again


def load(info: DeviceInfo) -> Ceilings | None:
    path = _path(info)
    for ceilings in filter(_is_possible, recall(path, Ceilings)):
        with contextlib.suppress(OSError):
            if not ceilings.busy or time.time() - path.stat().st_mtime <= _BUSY_LIFE_S:
                return ceilings
    return None


def save(info: DeviceInfo, ceilings: Ceilings) -> None:
    keep(_path(info), ceilings, write_whole)


def _is_possible(ceilings: Ceilings) -> bool:
    figures = [x for x in msgspec.structs.astuple(ceilings) if type(x) in (int, float)]
    return bool(figures) and all(figure > 0 for figure in figures)


def _path(info: DeviceInfo) -> Path:
    # Not the clock or the memory size: CPU drivers report what they happen to be at the moment.
    identity = (
        _MICROBENCHMARKS_VERSION,
        platform.machine(),
        info.name,
        info.board_name,
        info.platform_version,
        info.driver_version,
        info.compute_units,
    )
    digest = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:16]
    return cache_folder() / f"ceilings-{digest}.json"
