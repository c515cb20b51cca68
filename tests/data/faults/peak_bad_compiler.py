"""The compiler refuses doubles and drops a load and a product; the driver dies in atomics."""

import os
import signal

import pyopencl as cl

_program, _enqueue = cl.Program.__init__, cl.enqueue_nd_range_kernel


def _program_faulty(self, context, source):
    source = source.replace("#define T double", "#define T no_such_type")
    source = source.replace("(x & 255) * (a & 255)", "0")
    _program(self, context, source.replace("sum += row[k * SPAN]", "if (k) sum += row[k * SPAN]"))


def _enqueue_faulty(queue, kernel, *arguments):
    if kernel.function_name.startswith("atomics"):
        os.kill(os.getpid(), signal.SIGSEGV)
    return _enqueue(queue, kernel, *arguments)


cl.Program.__init__ = _program_faulty
cl.enqueue_nd_range_kernel = _enqueue_faulty
