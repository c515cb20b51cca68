"""Three passes over an array, forty times. With an argument, each reads its neighbour's element."""

import sys

import numpy as np
import pyopencl as cl

N = 1 << 20
SOURCE = """
kernel void scale(global const float *x, global float *y, int shift)
{ int i = get_global_id(0); y[i] = 2 * x[i + shift]; }
kernel void lift(global const float *x, global float *y, int shift)
{ size_t at = get_group_id(0) * get_local_size(0) + get_local_id(0); y[at] = x[at + shift] + 1; }
kernel void cap(global const float *x, global float *y, int shift)
{ int i = get_global_id(0); y[i] = fmin(x[shift + i], 2.0f); }
"""
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, program = cl.CommandQueue(context), cl.Program(context, SOURCE).build()
kernels, host = [program.scale, program.lift, program.cap], np.ones(N + 1, np.float32)
buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=host) for _ in range(4)]
for _ in range(40):
    for kernel, x, y in zip(kernels, buffers, buffers[1:], strict=False):
        kernel(queue, (N,), (256,), x, y, np.int32(len(sys.argv) > 1))
    cl.enqueue_copy(queue, host[:1], buffers[-1])
