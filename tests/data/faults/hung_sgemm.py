"""A kernel named sgemm never ends."""

import time

import pyopencl as cl

_enqueue = cl.enqueue_nd_range_kernel


def _enqueue_faulty(queue, kernel, *arguments):
    if kernel.function_name == "sgemm":
        time.sleep(3600)
    return _enqueue(queue, kernel, *arguments)


cl.enqueue_nd_range_kernel = _enqueue_faulty
