"""Each launch takes 200 times as long as its event says."""

import time

import pyopencl as cl

_enqueue = cl.enqueue_nd_range_kernel


def _enqueue_slowly(*arguments):
    event = _enqueue(*arguments)
    event.wait()
    time.sleep(200 * (event.profile.end - event.profile.start) * 1e-9)
    return event


cl.enqueue_nd_range_kernel = _enqueue_slowly
