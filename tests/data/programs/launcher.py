"""Launches k as a pickled list says: of whole cases, or of calls of one source."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl
from jobs import outputs_of

from clwhy.runtime.device import Device
from clwhy.runtime.discovery import find_devices

PAGE = 4096


def call_each(device, text, calls):
    """A buffer is (pool, start, bytes), in one of two pools; the second is the host's memory."""
    kernel, flags = cl.Program(device.context, text).build().k, cl.mem_flags
    whole, host = device.allocate(4 * PAGE), np.zeros(5 * PAGE, np.uint8)
    host = host[-host.ctypes.data % PAGE :]

    def made(value):
        match value:
            case "device", start, size:
                return whole.get_sub_region(start, size)
            case "host", start, size:
                return cl.Buffer(device.context, flags.USE_HOST_PTR, hostbuf=host[start:][:size])
            case "local", size:
                return cl.LocalMemory(size)
        return value

    for launch, values in calls:
        sizes = launch.global_size, launch.local_size
        kernel(device.queue, *sizes, *[*map(made, values)], global_offset=launch.offset).wait()


kind, given = pickle.loads(Path(sys.argv[1]).read_bytes())
device = Device(*next(one for one in find_devices()[0] if one[0].kind == kind), lambda step: None)
if isinstance(given, tuple):
    call_each(device, *given)
else:
    for runnable in given:
        print([hash(array.tobytes()) for array in outputs_of(device, runnable).values()])
