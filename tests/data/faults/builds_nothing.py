"""Ahead of the working CPU stand a GPU and a CPU whose compilers refuse every program.

With CLWHY_TEST_BROKEN=crash they end the process instead; with `alone`, no other is listed.
"""

import os

import pyopencl as cl
from msgspec.structs import replace

from clwhy.runtime import device, discovery

HOW = os.environ.get("CLWHY_TEST_BROKEN")
_find, _open, _program = discovery.find_devices, device.open_context, cl.Program.__init__


class _Broken(cl.Context):
    pass


class _Handle:
    def __init__(self, real):
        self.real = real


def _find_with_broken():
    found, notices = _find()
    cpu, handle = next(pair for pair in found if pair[0].kind == "cpu")
    listed = [
        (replace(cpu, index=0, name="Broken GPU", kind="gpu"), _Handle(handle)),
        (replace(cpu, index=1, name="Broken CPU"), _Handle(handle)),
        (replace(cpu, index=2), handle),
    ]
    return listed[: 2 if HOW == "alone" else 3], notices


def _open_broken(handle):
    return _Broken([handle.real]) if isinstance(handle, _Handle) else _open(handle)


def _program_faulty(self, context, source):
    if isinstance(context, _Broken):
        if HOW == "crash":
            os.abort()
        source = "#error unknown target CPU 'generic'"
    _program(self, context, source)


discovery.find_devices = _find_with_broken
device.open_context = _open_broken
cl.Program.__init__ = _program_faulty
