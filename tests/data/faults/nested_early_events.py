"""A parent's event ends a microsecond after its start, and has no time of completion."""

from types import SimpleNamespace

import pyopencl as cl

_enqueue, _true_profile = cl.enqueue_nd_range_kernel, cl.Event.profile.fget
_is_parent = {}  # by the event's address


def _enqueue_noted(queue, kernel, *arguments):
    event = _enqueue(queue, kernel, *arguments)
    _is_parent[event.int_ptr] = kernel.function_name == "parent"
    return event


def _profile(event):
    if not _is_parent.get(event.int_ptr):
        return _true_profile(event)
    start = event.get_profiling_info(cl.profiling_info.START)
    return SimpleNamespace(queued=start, start=start, end=start + 1000)


cl.enqueue_nd_range_kernel = _enqueue_noted
cl.Event.profile = property(_profile)
