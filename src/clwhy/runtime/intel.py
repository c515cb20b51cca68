"""Intel's CPU runtime, as the `intel` extra installs it.

Its wheel registers it with no loader. Registering it would let the loader reorder the platforms,
and so change device indexes. It is opened directly instead: each OpenCL object carries its
driver's table of functions, so the loader serves it all the same.
"""

from collections.abc import Iterable
from importlib import metadata

import pyopencl as cl

from clwhy.runtime.loading import first_platform

_PACKAGE, _LIBRARY, PLATFORM = "intel-opencl-rt", "libintelocl.so", "Intel(R) OpenCL"


def extra_platforms(registered: Iterable[cl.Platform]) -> tuple[list[cl.Platform], list[str]]:
    """They go after the registered ones. With a notice if the runtime is there and fails."""
    try:
        files = metadata.files(_PACKAGE) or []
    except metadata.PackageNotFoundError:
        return [], []
    paths = [str(file.locate()) for file in files if file.name == _LIBRARY]
    if not paths or any(platform.name == PLATFORM for platform in registered):
        return [], []
    try:
        return [cl.Platform.from_int_ptr(first_platform(paths[0]))], []
    except OSError as error:
        return [], [f"Intel's CPU runtime is installed but does not load: {error}"]
