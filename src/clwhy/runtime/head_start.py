"""Opens an NVIDIA GPU while the worker still imports its code. Each takes half a second or more.

pyopencl holds Python's lock as it opens a device, so this calls the driver itself, in a thread.
"""

import ctypes
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any, NamedTuple

from clwhy.runtime.icd import NVIDIA_LIBRARY
from clwhy.runtime.loading import first_platform

# Places in the table of functions that each object of an installable driver starts with.
_GET_DEVICE_IDS, _GET_DEVICE_INFO, _CREATE_CONTEXT = 2, 3, 4
_ALL_TYPES, _NAME, _GLOBAL_MEMORY = 0xFFFFFFFF, 0x102B, 0x101F
_MOST_DEVICES, _LONGEST_NAME = 64, 256


class HeadStart(NamedTuple):
    module: str  # of the jobs to come
    least_memory_bytes: int = 0  # a smaller device is not opened early
    library: str = NVIDIA_LIBRARY


def open_early(start: HeadStart, wanted: str | None) -> Future[dict[int, int]]:
    """The context's handle by the device's, if `wanted` can mean just one of the driver's."""
    return ThreadPoolExecutor(1).submit(_opened, start, (wanted or "gpu").lower())


def _opened(start: HeadStart, wanted: str) -> dict[int, int]:
    if not wanted.isdecimal():
        with suppress(OSError):
            found = [
                one for one in _devices(start.library) if wanted == "gpu" or wanted in _name(one)
            ]
            if (
                len(found) == 1
                and _info(found[0], _GLOBAL_MEMORY, c_uint64()) >= start.least_memory_bytes
            ):
                device = c_void_p(found[0])
                create = _function(found[0], _CREATE_CONTEXT, c_void_p)
                if context := create(None, c_uint(1), byref(device), None, None, None):
                    return {found[0]: context}
    return {}


def _function(handle: int, place: int, result: Any = ctypes.c_int) -> Any:
    table = ctypes.cast(handle, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    return ctypes.CFUNCTYPE(result)(table[place])


def _devices(library: str) -> list[int]:
    platform, handles, count = first_platform(library), (c_void_p * _MOST_DEVICES)(), c_uint()
    ask = _function(platform, _GET_DEVICE_IDS)
    ask(c_void_p(platform), c_uint64(_ALL_TYPES), c_uint(_MOST_DEVICES), handles, byref(count))
    return [handle for handle in handles[: count.value] if handle]


def _name(device: int) -> str:
    name: bytes = _info(device, _NAME, ctypes.create_string_buffer(_LONGEST_NAME))
    return name.decode(errors="replace").lower()


def _info(device: int, what: int, answer: Any) -> Any:
    size = c_size_t(ctypes.sizeof(answer))
    _function(device, _GET_DEVICE_INFO)(c_void_p(device), c_uint(what), size, byref(answer), None)
    return answer.value
