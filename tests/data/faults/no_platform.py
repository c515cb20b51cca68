"""The loader finds no driver."""

import pyopencl as cl

cl.get_platforms = list
