"""One file a rule. Each has `alarms(kernel)`, and stays quiet where it is unsure."""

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
    illegal_launch.alarms,
    out_of_bounds.alarms,
    underfilled_device.alarms,
    small_work_group.alarms,
    low_occupancy.alarms,
    uncoalesced_access.alarms,
    bank_conflict.alarms,
    repeated_access.alarms,
    atomic_contention.alarms,
    private_memory.alarms,
    divergence.alarms,
    double_precision.alarms,
    costly_operation.alarms,
    idle_vector_lanes.alarms,
)
