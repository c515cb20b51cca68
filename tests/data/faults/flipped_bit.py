"""Every read of a megabyte or more comes back with one wrong bit."""

import numpy as np
import pyopencl as cl

_copy = cl.enqueue_copy


def _copy_faulty(queue, target, source, **options):
    event = _copy(queue, target, source, **options)
    if isinstance(target, np.ndarray) and target.nbytes >= 1 << 20:
        target.view(np.uint8)[-1] ^= 1
    return event


cl.enqueue_copy = _copy_faulty
