"""Each launch costs 5 ms more, and its event says so."""

import time
from types import SimpleNamespace

import pyopencl as cl

COST_NS = 5_000_000
_enqueue, _profile = cl.enqueue_nd_range_kernel, cl.Event.profile


def _enqueue_late(queue, *arguments):
    queue.finish()
    time.sleep(COST_NS * 1e-9)
    return _enqueue(queue, *arguments)


def _with_cost(event):
    true = _profile.fget(event)
    return SimpleNamespace(queued=true.queued - COST_NS, start=true.start - COST_NS, end=true.end)


cl.enqueue_nd_range_kernel = _enqueue_late
cl.Event.profile = property(_with_cost)
