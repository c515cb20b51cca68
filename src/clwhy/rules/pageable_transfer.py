"""Large copies between a card and memory that is not pinned."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import CostBasis, RunFinding
from clwhy.records.units import plural, seconds, size
from clwhy.rules.host.host_trace import HostTrace, copying_s
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import has_flag
from clwhy.trace.spans import grouped

_LEAST_BYTES = 1 << 20
_FEWEST = 3  # pinning costs about as much as one pageable copy
_LEAST_SHARE = 0.02
_WORTHWHILE = 1.3
_ADVICE = (
    "Copy from and to pinned memory: create a buffer with CL_MEM_ALLOC_HOST_PTR, map it once, and "
    "keep the host's data there."
)


def pageable_transfer(traced: HostTrace) -> Iterator[RunFinding]:
    transfers = traced.process.only(*fmt.READS, *fmt.WRITES)
    large = transfers[(transfers["amount"] >= _LEAST_BYTES) & ~has_flag(transfers, fmt.PINNED)]
    for rows in grouped(large, "site", "call", "device", fewest=_FEWEST):
        device = traced.process.devices.get(rows["device"][0])
        took_s, moved = float(copying_s(rows).sum()), int(rows["amount"].sum())
        if not device or not device.has_own_memory or took_s <= _LEAST_SHARE * traced.working_s:
            continue
        is_write = rows["call"][0] in fmt.WRITES
        message = (
            f"{plural(len(rows), 'write' if is_write else 'read')} here moved {size(moved)} of "
            f"pageable memory in {seconds(took_s)}: {size(moved / took_s)}/s."
        )
        cost: tuple[float, CostBasis] = took_s, "bound"
        if rates := traced.pinned_rates(device):
            curve = rates["to_device" if is_write else "from_device"]
            pinned_s = float((rows["amount"] / np.interp(rows["amount"], *curve)).sum())
            if took_s < _WORTHWHILE * pinned_s:
                continue
            message += f" With pinned memory, clwhy measured {size(moved / pinned_s)}/s."
            cost = took_s - pinned_s, "estimate"
        yield traced.finding(RULE, rows, message, _ADVICE, cost)


RULE = Rule(
    id="pageable-transfer",
    title="Large copies from memory that is not pinned",
    order=360,
    trace=pageable_transfer,
)
