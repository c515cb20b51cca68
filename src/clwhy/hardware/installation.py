"""What is odd about a machine's OpenCL installation, or about the listing that describes it."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from clwhy.hardware.clinfo.listing import Listing
from clwhy.records.device import DeviceInfo
from clwhy.records.survey import Anomaly

_ICD_ADVICE = (
    "Install the GPU vendor's OpenCL driver. On Linux it must be named by a .icd file in "
    "/etc/OpenCL/vendors, which containers often lack."
)
_ACCESS_ADVICE = (
    "That is harmless if its hardware is absent. Otherwise, check that the driver supports the "
    "GPU, and that you may open its files in /dev (often the groups render and video)."
)
# PCI vendor id: its name, and how drivers spell it.
_GPU_VENDORS = {
    "0x10de": ("NVIDIA", ("nvidia",)),
    "0x1002": ("AMD", ("amd", "advanced micro")),
    "0x8086": ("Intel", ("intel",)),
}


def listing_anomalies(listing: Listing) -> Iterator[Anomaly]:
    if listing.no_platform:
        yield Anomaly("no-platform", "The OpenCL loader found no driver at all.", _ICD_ADVICE)
    for name in dict.fromkeys(listing.empty_platforms):
        yield empty_platform(f"The platform '{name}' is installed but offers no device.", name)
    listed = len(listing.devices)
    explained = listed or listing.no_platform or listing.empty_platforms
    if listed < listing.announced_devices or not explained:
        yield Anomaly(
            "cut-short",
            "The listing is cut short: devices are missing from it.",
            "Save all of it: clinfo > clinfo.txt",
        )


def empty_platform(message: str, name: str) -> Anomaly:
    if "rusticl" in name.lower():
        advice = "Mesa shows most GPUs only on request, such as with RUSTICL_ENABLE=radeonsi."
        return Anomaly("empty-platform", message, advice)
    return Anomaly("empty-platform", message, _ACCESS_ADVICE)


def machine_anomalies(
    devices: Sequence[DeviceInfo], pci: Path = Path("/sys/bus/pci/devices")
) -> Iterator[Anomaly]:
    seen = " ".join(d.vendor or "" for d in devices if d.kind == "gpu").lower()
    for vendor in sorted(_display_vendors(pci) & _GPU_VENDORS.keys()):
        name, spellings = _GPU_VENDORS[vendor]
        if not any(spelling in seen for spelling in spellings):
            message = f"An {name} GPU is on the PCI bus, but no OpenCL driver offers it."
            yield Anomaly("gpu-without-driver", message, _ICD_ADVICE)


def _display_vendors(pci: Path) -> set[str]:
    vendors = set()
    for slot in pci.glob("*"):
        with contextlib.suppress(OSError):
            if (slot / "class").read_text().startswith("0x03"):
                vendors.add((slot / "vendor").read_text().strip())
    return vendors
