"""From its third launch on, a process can launch nothing more."""

import itertools

import pyopencl as cl

_enqueue = cl.enqueue_nd_range_kernel
_launches = itertools.count(1)


def _enqueue_faulty(queue, kernel, global_size, local_size, offset):
    if next(_launches) >= 3:
        local_size = (1 << 20,) * len(global_size)
    return _enqueue(queue, kernel, global_size, local_size, offset)


cl.enqueue_nd_range_kernel = _enqueue_faulty
