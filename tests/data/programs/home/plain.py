"""Builds one program twice. The second launch covers an odd part of the array."""

from pathlib import Path

import numpy as np
import pyopencl as cl

cpus = (device for one in cl.get_platforms() for device in one.get_devices())
context = cl.Context([next(one for one in cpus if one.type & cl.device_type.CPU)])
queue = cl.CommandQueue(context)
program = cl.Program(context, Path("kernels.cl").read_text())
data = np.arange(64, dtype=np.float32)
for n in (64, 33):
    x, y = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for _ in range(2))
    kernel = cl.Kernel(program.build(), "k")
    kernel.set_scalar_arg_dtypes([None, None, np.int32])
    kernel(queue, (n,), None, x, y, data.size)
    got = np.empty_like(data)
    cl.enqueue_copy(queue, got, y)
    print((got == np.r_[(data / 4 + np.roll(data, -1))[:n], data[n:]]).all())
    while kernel.reference_count > 1 or getattr(kernel, "fast", kernel).reference_count > 1:
        queue.finish()  # a driver may let go of it a little late
    del kernel
