"""Makes a kernel for each launch, and times batches without waiting. Argument: fault or twin."""

import sys
import time

import numpy as np
import pyopencl as cl

SOURCE = """kernel void advance(global float *x) {
    for (int i = 0; i < 20000; i++) x[get_global_id(0)] = x[get_global_id(0)] * 0.999f + 0.5f;
}"""

faulty = sys.argv[1] == "fault"
devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([next(device for device in devices if device.type & cl.device_type.CPU)])
queue = cl.CommandQueue(context)
data = np.zeros(256, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
program = cl.Program(context, SOURCE).build()
kept = program.advance
for _ in range(200):
    (program.advance if faulty else kept)(queue, (1,), (1,), buffer)  # repeated-build
kept(queue, data.shape, (64,), buffer).wait()
for _ in range(3):
    start = time.perf_counter()
    for _ in range(10):
        (program.advance if faulty else kept)(queue, (256,), (64,), buffer)  # unfinished-timing
    if not faulty:
        queue.finish()
    elapsed = time.perf_counter() - start
    cl.enqueue_copy(queue, data, buffer)  # the read
