"""A program whose one kernel squares with pow()."""

import numpy as np
import pyopencl as cl

SOURCE = """kernel void square(global float *data, float shift) {
    size_t i = get_global_id(0);
    data[i] = pow(data[i] - shift, 2.0f);
}"""

devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
context = cl.Context([next(device for device in devices if device.type & cl.device_type.CPU)])
queue = cl.CommandQueue(context)
data = np.random.default_rng(0).random(1 << 18, np.float32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
square = cl.Program(context, SOURCE).build().square
for _ in range(5):
    square(queue, data.shape, (64,), buffer, np.float32(0.25))
queue.finish()
