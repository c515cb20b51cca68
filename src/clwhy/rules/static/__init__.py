"""One file a rule. Each has `diagnostics(kernel)`, and stays quiet where it is unsure."""

from clwhy.rules.static import (
    atomic_contention,
    bank_conflict,
    costly_operation,
    divergence,
    double_precision,
    idle_vector_lanes,
    illegal_launch,
    low_occupancy,
    out_of_bounds,
    private_memory,
    repeated_access,
    small_work_group,
    uncoalesced_access,
    underfilled_device,
)

RULES = (
    illegal_launch.diagnostics,
    out_of_bounds.diagnostics,
    underfilled_device.diagnostics,
    small_work_group.diagnostics,
    low_occupancy.diagnostics,
    uncoalesced_access.diagnostics,
    bank_conflict.diagnostics,
    repeated_access.diagnostics,
    atomic_contention.diagnostics,
    private_memory.diagnostics,
    divergence.diagnostics,
    double_precision.diagnostics,
    costly_operation.diagnostics,
    idle_vector_lanes.diagnostics,
)
