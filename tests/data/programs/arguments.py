"""Launches one kernel with every kind of argument, and saves what it wrote. Arguments: FILE HOW."""

import sys

import numpy as np
import pyopencl as cl

SOURCE = """
typedef struct { char tag; float scale; int shift; } Params;

kernel void mixed(global const float *low, global float *high, global float *again,
                  global float *out, global const float *absent, local float *scratch,
                  Params params, float2 pair, read_only image2d_t picture, sampler_t sampler) {
    size_t i = get_global_id(0) - get_global_offset(0), l = get_local_id(0);
    scratch[l] = low[i] * params.scale + params.shift + OFFSET;
    barrier(CLK_LOCAL_MEM_FENCE);
    high[i + 1024] = scratch[63 - l] + pair.y + (absent ? absent[i] : 0);
    float pixel = read_imagef(picture, sampler, (float2)(i % 40, i / 64)).y;
    out[i] = again[i + 1024] + low[i + 1024] + pixel;
}
"""

devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
device = next(device for device in devices if device.type & cl.device_type.CPU)
context = cl.Context([device])
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build("-DOFFSET=3")
if sys.argv[2] == "binary":
    # With a byte more, it is not a binary whose source the layer knows.
    program = cl.Program(context, [device], [program.binaries[0] + b"\0"]).build()

flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
whole = cl.Buffer(context, flags, hostbuf=np.arange(8192, dtype=np.float32))
low, high = whole.get_sub_region(4096, 8192), whole.get_sub_region(8192, 8192)
out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4096)
pixels = np.random.default_rng(1).random((16, 32, 4), np.float32)
layout = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
picture = cl.create_image(context, flags, layout, (32, 16), hostbuf=pixels)
sampler = cl.Sampler(context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
params = np.array((1, 0.5, 7), np.dtype("i1,f4,i4", align=True)).tobytes()

kernel = cl.Kernel(program, "mixed")
pair = np.float32([1, 2]).tobytes()
kernel.set_args(low, high, high, out, None, cl.LocalMemory(256), params, pair, picture, sampler)
cl.enqueue_nd_range_kernel(queue, kernel, (1024,), (64,), (128,))  # HERE
result = np.empty(1024, np.float32)
cl.enqueue_copy(queue, result, out)
np.save(sys.argv[1], result)
