"""Smooths an image ten times: python host.py [SIDE]. The host has faults, as has the kernel."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

SIDE = int(sys.argv[1]) if sys.argv[1:] else 4096  # a multiple of 64

source = Path(__file__).with_name("smooth.cl").read_text()
devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
gpus = [device for device in devices if device.type & cl.device_type.GPU]
context = cl.Context((gpus or devices)[:1])
queue = cl.CommandQueue(context)

image = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
for _ in range(10):
    smooth = cl.Program(context, source).build().smooth
    src, dst = (cl.Buffer(context, cl.mem_flags.READ_WRITE, image.nbytes) for _ in range(2))
    cl.enqueue_copy(queue, src, image)
    cl.enqueue_copy(queue, dst, image)  # the border stays as it is
    smooth(queue, (SIDE, SIDE), (64, 4), src, dst, np.int32(SIDE))
    cl.enqueue_copy(queue, image, dst)
print(f"mean {image.mean():.4f}, spread {image.std():.4f}")
