"""The launch succeeds, and no work-item with local id (x, 1) runs."""

import re

import pyopencl as cl

_KERNEL_HEAD = re.compile(r"\b(?:__)?kernel\b[^{;]*\{")
_create = cl.Program.__init__


def _create_faulty(self, context, source):
    _create(self, context, _KERNEL_HEAD.sub(r"\g<0> if (get_local_id(1) == 1) return;", source))


cl.Program.__init__ = _create_faulty
