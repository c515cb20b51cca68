"""CL_KERNEL_WORK_GROUP_SIZE says 16, and larger groups run all the same."""

from msgspec.structs import replace

from clwhy.runtime.device import BuiltKernel

_resources = BuiltKernel.resources
BuiltKernel.resources = lambda self: replace(_resources(self), max_work_group_size=16)
