"""The device poses as a small GPU, and refuses what such a GPU would."""

import math

import pyopencl as cl

GROUP, ALLOCATION = 12, 4 << 20
POSE = {
    "name": "Tiny GPU",
    "type": cl.device_type.GPU,
    "extensions": "cl_khr_global_int32_base_atomics cl_khr_local_int32_base_atomics",
    "native_vector_width_float": 1,
    "max_work_group_size": GROUP,
    "max_work_item_sizes": [GROUP] * 3,
    "max_mem_alloc_size": ALLOCATION,
    "local_mem_size": 4096,
    "image_support": False,
}
for _name, _value in POSE.items():
    setattr(cl.Device, _name, property(lambda self, value=_value: value))

_enqueue, _buffer = cl.enqueue_nd_range_kernel, cl.Buffer.__init__


def _enqueue_strictly(queue, kernel, global_size, local_size, *arguments):
    assert math.prod(local_size) <= GROUP, local_size
    return _enqueue(queue, kernel, global_size, local_size, *arguments)


def _allocate_strictly(self, context, flags, size):
    assert size <= ALLOCATION, size
    _buffer(self, context, flags, size)


cl.enqueue_nd_range_kernel = _enqueue_strictly
cl.Buffer.__init__ = _allocate_strictly
