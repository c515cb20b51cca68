"""Finds an NVIDIA driver that the OpenCL loader cannot see.

Containers often ship the driver's library without the one-line file that registers it, and
programs then run on the CPU without a word.
"""

import ctypes
import os
import shutil
from pathlib import Path

NVIDIA_LIBRARY = "libnvidia-opencl.so.1"


def vendors_folder() -> Path:
    """Where loaders look for the files that register drivers."""
    return Path(os.environ.get("OCL_ICD_VENDORS") or "/etc/OpenCL/vendors")


def register_hidden_nvidia(scratch: Path) -> str | None:
    """Call before the loader starts. Returns what to tell the user, if anything was done."""
    vendors = vendors_folder()
    if os.environ.get("OCL_ICD_VENDORS") and not vendors.is_dir():
        return None  # the user named one driver
    registered = [path for path in vendors.glob("*.icd") if _is_readable(path)]
    if any(b"nvidia" in path.read_bytes() for path in registered):
        return None
    try:
        ctypes.CDLL(NVIDIA_LIBRARY)
    except OSError:
        return None
    mended = scratch / "vendors"
    mended.mkdir(exist_ok=True)
    for path in registered:
        shutil.copyfile(path, mended / path.name)
    (mended / "nvidia.icd").write_text(NVIDIA_LIBRARY + "\n")
    os.environ["OCL_ICD_VENDORS"] = str(mended)
    if "nvidia" in os.environ.get("OCL_ICD_FILENAMES", ""):
        return None  # loaders that read that variable see it already
    return (
        "NVIDIA's OpenCL driver is installed but has no ICD file, so other programs may not see "
        "it. clwhy loads it anyway. To mend it for all: "
        f"mkdir -p {vendors} && echo {NVIDIA_LIBRARY} > {vendors}/nvidia.icd"
    )


def _is_readable(path: Path) -> bool:
    return path.is_file() and os.access(path, os.R_OK)
