"""A pyopencl loop with three faults, or with none. Argument: fault or twin."""

import sys
import time

import numpy as np
import pyopencl as cl

SOURCE = """kernel void advance(global const float *in, global float *out) {
    float x = in[get_global_id(0)];
    for (int i = 0; i < 3000; i++) x = x * 0.999f + 0.5f;
    out[get_global_id(0)] += x;
}"""

faulty = sys.argv[1] == "fault"
devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([next(device for device in devices if device.type & cl.device_type.CPU)])
queue = cl.CommandQueue(context)
data = np.arange(4096, dtype=np.float32)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
source, target = (cl.Buffer(context, flags, hostbuf=data) for _ in range(2))
kernel = cl.Program(context, SOURCE).build().advance
for _ in range(4):
    if faulty:
        kernel = cl.Program(context, SOURCE).build().advance  # repeated-build
        cl.enqueue_copy(queue, source, data)  # redundant-transfer
    start = time.perf_counter()
    kernel(queue, data.shape, (64,), source, target)  # unfinished-timing
    if not faulty:
        queue.finish()
    elapsed = time.perf_counter() - start
    queue.finish()
