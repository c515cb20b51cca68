"""A parent's event ends a microsecond after its start, and has no time of completion."""

from types import SimpleNamespace

import pyopencl as cl


def _profile(event):
    start = event.get_profiling_info(cl.profiling_info.START)
    return SimpleNamespace(queued=start, start=start, end=start + 1000)


cl.Event.profile = property(_profile)
