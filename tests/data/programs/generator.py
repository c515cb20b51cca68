"""A library that makes its kernels as it goes: on one line, and by way of their binaries."""

import pyopencl as cl

SOURCE = """kernel void fill(global int *out) { int i = get_global_id(0); int a = i + STEP;
int b = a + 1; int c = b + 1; int d = c + 1; int e = d + 1; int f = e + 1; out[i] = f; }"""

devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
device = next(device for device in devices if device.type & cl.device_type.CPU)
context = cl.Context([device])
queue = cl.CommandQueue(context)


def make(name):
    source = SOURCE.replace("\n", " ").replace("fill", name)
    binaries = cl.Program(context, source).build("-DSTEP=3").binaries
    kernel = cl.Kernel(cl.Program(context, [device], binaries).build(), name)
    return kernel, cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 << 16)


def evaluate(steps):
    for kernel, out in steps:
        kernel.set_args(out)
        cl.enqueue_nd_range_kernel(queue, kernel, (1 << 16,), (64,))
    queue.finish()
