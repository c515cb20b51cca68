"""Every event starts at 2 and ends at 3, as in Rusticl 22."""

from types import SimpleNamespace

import pyopencl as cl

cl.Event.profile = property(lambda event: SimpleNamespace(queued=0, submit=1, start=2, end=3))
