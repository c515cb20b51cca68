"""The driver ends the process when a device queue is made, as PoCL does."""

import os

import pyopencl as cl

cl.CommandQueue.from_int_ptr = lambda *arguments, **options: os._exit(2)
