"""A CPU's time from the kernel's counts, where the kernel cannot be run on one."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from clwhy.measure.microbenchmarks.cpu_load import cores
from clwhy.records.ceilings import Ceilings
from clwhy.records.counts import AccessCount
from clwhy.records.device import DeviceInfo
from clwhy.records.hardware import Host
from clwhy.records.offload import Cost, CostBasis
from clwhy.rules.measured.evidence import Evidence
from clwhy.workflows.explain.offloading.judging import CostTerm

_ERROR = 1.5
_LARGE_CACHE_BYTES = 128 << 20  # where the size is unknown
_ASSUMED_GFLOPS, _ASSUMED_LANES = 96, 8  # of a hardware thread: two AVX2 units at 3 GHz
_WAITING = 4  # how much longer scalar code takes when each result waits for the last
_ATOMIC_S = 1e-7  # assumed, for one whose line comes from another core
_COPY_BYTES, _COPIES = 128 << 20, 3


def modelled_term(evidence: Evidence, host: Host, basis: CostBasis) -> CostTerm | None:
    """Its time is that of code at the CPU's limits; its high end, scalar code without reuse."""
    counts, survey = evidence.counts, evidence.subject.survey
    if not (counts.sample and counts.footprints and survey) or survey.unseen:
        return None
    shared = [f for f in counts.footprints if f.space in ("global", "constant")]
    distinct = sum(f.read_bytes + f.written_bytes for f in shared)
    requested = sum(map(_fetched_bytes, counts.accesses))
    lanes = evidence.wave_size * (counts.active_lane_fraction or 1)
    instructions = lanes * sum(operation.modelled_instructions for operation in counts.operations)
    arithmetic_s = instructions / (host.fp32_gflops * 1e9 / 2)
    memory_s = distinct / host.copy_gbs / 1e9
    time_s = max(memory_s, arithmetic_s)
    if not time_s:
        return None
    is_cached = distinct <= (host.cache_bytes or _LARGE_CACHE_BYTES)
    low_s = max(arithmetic_s, memory_s / (host.cores if is_cached else 1)) / _ERROR
    scalar_s = arithmetic_s * host.vector_lanes * (_WAITING if evidence.chains else 1)
    atomics_s = (counts.atomics or 0) * _ATOMIC_S
    high_s = _ERROR * max(scalar_s, memory_s, requested / host.copy_gbs / 1e9, atomics_s)
    return CostTerm(Cost(time_s, low_s, high_s, basis), full_at=host.cores / evidence.launch.items)


def _fetched_bytes(access: AccessCount) -> float:
    if access.space not in ("global", "constant"):
        return 0
    waste = (access.sectors_per_request or 1) / (access.ideal_sectors_per_request or 1)
    return access.count * access.bytes_each * waste


def profiled_host(device: DeviceInfo, ceilings: Ceilings | None) -> Host | None:
    if not (ceilings and ceilings.fp32_gflops and ceilings.global_copy_gbs):
        return None
    return Host(
        name=device.name or "the CPU",
        cores=device.compute_units or 1,
        fp32_gflops=ceilings.fp32_gflops,
        vector_lanes=device.native_float_width or _ASSUMED_LANES,
        copy_gbs=ceilings.global_copy_gbs,
        cache_bytes=device.cache_bytes,
    )


def this_host() -> Host:
    """Without a driver for it, only its memory can be measured. Its arithmetic is assumed."""
    threads = cores(DeviceInfo(compute_units=os.cpu_count()))
    return Host(
        name="this machine's CPU",
        cores=threads,
        fp32_gflops=_ASSUMED_GFLOPS * threads,
        vector_lanes=_ASSUMED_LANES,
        copy_gbs=_copy_gbs(threads),
    )


def _copy_gbs(threads: int) -> float:
    sources, targets = np.ones((2, threads, _COPY_BYTES // threads), np.uint8)
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(_COPIES):
            start = time.perf_counter()
            list(pool.map(np.copyto, targets, sources))
            seconds.append(time.perf_counter() - start)
    return 2 * _COPY_BYTES / min(seconds) / 1e9
