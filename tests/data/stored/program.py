"""The program behind run.json. It builds its kernel for each launch."""

from pathlib import Path

import numpy as np
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
data = np.ones((256, 256), np.float32)
src, dst = (cl.Buffer(context, cl.mem_flags.READ_WRITE, data.nbytes) for _ in range(2))
for _ in range(4):
    program = cl.Program(context, Path("columns.cl").read_text()).build()
    cl.enqueue_copy(queue, src, data)
    program.columns(queue, data.shape, (64, 1), src, dst, np.int32(256)).wait()
