"""Launch and buffer sizes that fill a device and stay within its limits."""

from clwhy.records.device import DeviceInfo
from clwhy.records.launch import Launch

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
WIDTHS = (1, 2, 4, 8, 16)
_MOST_UNITS = 1024


def is_cpu_like(info: DeviceInfo) -> bool:
    """Its cores each want one long run of wide vectors, not many work-items side by side."""
    return info.kind == "cpu" or (info.kind == "accelerator" and native_width(info) >= 8)


def is_nvidia(info: DeviceInfo) -> bool:
    """NVIDIA's own compiler, which takes inline PTX."""
    return "cl_nv_compiler_options" in info.extensions and bool(info.compute_capability)


def native_width(info: DeviceInfo) -> int:
    return min(16, floor_power_of_two(info.native_float_width or 1))


def units(info: DeviceInfo) -> int:
    """Some drivers report none, or thousands: launches sized by that would take seconds."""
    reported = info.compute_units or 0
    return reported if 0 < reported <= _MOST_UNITS else 8


def largest_group(info: DeviceInfo) -> int:
    limit = info.max_work_group_size or 1
    return min(limit, *(info.max_work_item_sizes or (limit,))[:1])


def group_size(info: DeviceInfo) -> int:
    return 1 if is_cpu_like(info) else min(256, largest_group(info))


def line(groups: int, group: int) -> Launch:
    return Launch((groups * group,), (group,))


def full_launch(info: DeviceInfo, group: int | None = None) -> Launch:
    """Many groups to a unit, so that little idles at the end if the count is misreported."""
    return line(units(info) * 48, group or group_size(info))


def buffer_limit(info: DeviceInfo, wanted: int) -> int:
    """At most `wanted` bytes, and a modest share of the device's memory."""
    share = (info.global_memory_bytes or 256 * MIB) // 8
    return min(wanted, share, info.max_allocation_bytes or share)


def uncached_bytes(info: DeviceInfo) -> int:
    """A buffer of which caches hold little, and whose launch dwarfs the cost of starting it."""
    if info.shares_host_memory or is_cpu_like(info):
        return buffer_limit(
            info, max(256 * MIB, 4 * (info.cache_bytes or 0), 4 * MIB * units(info))
        )
    return buffer_limit(info, 8 * GIB)


def floor_power_of_two(value: int) -> int:
    return 1 << (max(value, 1).bit_length() - 1)
