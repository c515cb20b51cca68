"""Creating a kernel or a buffer fails at random, one time in twenty."""

import random

import pyopencl as cl

_dice = random.Random(1)
_make_kernel = cl.Kernel
_make_buffer = cl.Buffer


class _FlakyKernel(cl.Kernel):
    def __init__(self, program, name):
        _make_kernel.__init__(self, program, name if _dice.random() > 0.05 else "no_such_kernel")


class _FlakyBuffer(cl.Buffer):
    def __init__(self, context, flags, size):
        _make_buffer.__init__(self, context, flags, size if _dice.random() > 0.05 else 0)


cl.Kernel = _FlakyKernel
cl.Buffer = _FlakyBuffer
