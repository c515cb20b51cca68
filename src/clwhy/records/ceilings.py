"""The measured limits that a kernel is set against."""

from clwhy.records.base import Record


class CacheLevel(Record, frozen=True):
    size_bytes: int
    read_gbs: float  # of data that fills half of it


class Ceilings(Record, frozen=True):
    """None: the device lacks the feature, or its microbenchmark failed or did not run."""

    fp32_gflops: float | None = None
    fp64_gflops: float | None = None
    global_read_gbs: float | None = None
    global_write_gbs: float | None = None
    global_copy_gbs: float | None = None  # bytes read plus bytes written
    local_read_gbs: float | None = None
    launch_s: float | None = None  # event time of an empty kernel
    launch_host_s: float | None = None  # the same, from enqueue to finish on the host's clock
    groups_per_s: float | None = None  # the rate at which empty groups start
    working_units: int | None = None
    clock_mhz: float | None = None  # as measured, not as reported
    busy: bool | None = None  # other programs took much of the CPU, so these may be too low
    # Only `peak` measures the rest.
    caches: tuple[CacheLevel, ...] | None = None  # the nearest first
    pageable_to_device_gbs: float | None = None
    pageable_from_device_gbs: float | None = None
    pinned_to_device_gbs: float | None = None
    pinned_from_device_gbs: float | None = None
