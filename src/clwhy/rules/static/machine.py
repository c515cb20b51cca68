"""The device that a check has in mind."""

from clwhy.records.device import DeviceInfo
from clwhy.records.hardware import Architecture, Target

# What desktop GPUs have in common. It has no limits, so no launch is illegal on it.
ANY_GPU = Target(
    "a typical GPU",
    DeviceInfo(kind="gpu", extensions=("cl_khr_fp64",)),
    Architecture(
        key="any-gpu",
        name="a typical GPU",
        vendor="unknown",
        kind="gpu",
        style="simt",
        wave_size=32,
        sector_bytes=32,
        banks=32,
        bank_bytes=4,
    ),
)
