"""One file a cause. Each has `suspect(evidence) -> Suspect | None`."""

from clwhy.rules import (
    atomic_contention,
    bank_conflict,
    costly_operation,
    dependent_chain,
    divergence,
    double_precision,
    idle_vector_lanes,
    low_occupancy,
    private_memory,
    repeated_access,
    small_work_group,
    tail_effect,
    uncoalesced_access,
    underfilled_device,
)

RULES = (
    underfilled_device.suspect,
    small_work_group.suspect,
    tail_effect.suspect,
    uncoalesced_access.suspect,
    bank_conflict.suspect,
    repeated_access.suspect,
    low_occupancy.suspect,
    divergence.suspect,
    double_precision.suspect,
    atomic_contention.suspect,
    costly_operation.suspect,
    dependent_chain.suspect,
    idle_vector_lanes.suspect,
    private_memory.suspect,
)
