"""Calls one kernel, and enqueues the other after it has set its arguments."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

types = [None, None, np.int32]  # the fixes' code imports such a name


def main(n):
    cpus = (device for one in cl.get_platforms() for device in one.get_devices())
    context = cl.Context([next(one for one in cpus if one.type & cl.device_type.CPU)])
    queue = cl.CommandQueue(context)
    program = cl.Program(context, Path("kernels.cl").read_text()).build()
    data, sums = np.arange(n, dtype=np.float32) % 17, np.zeros(1, np.int32)
    x, y, result = (
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=one) for one in (data, data, sums)
    )
    smooth = program.smooth
    smooth.set_scalar_arg_dtypes(types)
    smooth(queue, (n,), None, x, y, n).wait()
    total = cl.Kernel(program, "total")
    total.set_args(y, result, np.int32(0))
    total.set_arg(2, np.int32(n))
    cl.enqueue_nd_range_kernel(queue, total, (8,), (8,))
    cl.enqueue_copy(queue, data, y)
    cl.enqueue_copy(queue, sums, result)
    print(*data, *sums)


main(int(sys.argv[1]))
