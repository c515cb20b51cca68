"""The driver takes its process down on the fifth launch."""

import itertools
import os
import signal

import pyopencl as cl

_enqueue = cl.enqueue_nd_range_kernel
_launches = itertools.count(1)


def _enqueue_faulty(*arguments):
    if next(_launches) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return _enqueue(*arguments)


cl.enqueue_nd_range_kernel = _enqueue_faulty
