"""Opens one driver as a loader does. Run as a script, it prints why that fails, or nothing.

It imports nothing of clwhy, so that it starts quickly.
"""

import ctypes
import os
import sys


def first_platform(library: str) -> int:
    """Its handle. Raises OSError with the reason."""
    find = getattr(ctypes.CDLL(library, os.RTLD_LAZY), "clGetExtensionFunctionAddress", None)
    if find:
        find.restype = ctypes.c_void_p
    if not (address := find and find(b"clIcdGetPlatformIDsKHR")):
        raise OSError("it is no OpenCL driver, or one that cannot be used through a loader")
    signature = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
    platforms, count = signature(address), ctypes.c_uint()
    status = platforms(0, None, ctypes.byref(count))
    handles = (ctypes.c_void_p * max(count.value, 1))()
    if status or not count.value or (status := platforms(count.value, handles, None)):
        raise OSError(f"it offers no platform (status {status})")
    return handles[0] or 0


if __name__ == "__main__":
    answer = os.dup(1)
    os.dup2(2, 1)  # drivers print
    try:
        first_platform(sys.argv[1])
    except OSError as error:
        os.write(answer, os.fsencode(str(error)))
    os._exit(0)  # some drivers hang or crash as they unload
