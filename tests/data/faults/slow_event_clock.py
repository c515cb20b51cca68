"""Event times come in ticks of 125/3 ns and are passed off as nanoseconds."""

from types import SimpleNamespace

import pyopencl as cl


def _profile(event):
    start, end = (
        event.get_profiling_info(moment) * 3 // 125
        for moment in (cl.profiling_info.START, cl.profiling_info.END)
    )
    return SimpleNamespace(start=start, end=end)


cl.Event.profile = property(_profile)
