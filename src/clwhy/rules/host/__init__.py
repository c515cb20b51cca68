"""Faults of the host program. Each file has one rule, which reads one process's trace."""

from clwhy.rules.host.allocation_churn import allocation_churn
from clwhy.rules.host.first_run_cost import first_run_cost
from clwhy.rules.host.idle_device import idle_device
from clwhy.rules.host.ignored_error import ignored_error
from clwhy.rules.host.leak import leak
from clwhy.rules.host.needless_sync import needless_sync
from clwhy.rules.host.pageable_transfer import pageable_transfer
from clwhy.rules.host.redundant_transfer import redundant_transfer
from clwhy.rules.host.repeated_build import repeated_build
from clwhy.rules.host.repeated_launch import repeated_launch
from clwhy.rules.host.serialized_devices import serialized_devices
from clwhy.rules.host.unfinished_timing import unfinished_timing

RULES = (
    ignored_error,
    unfinished_timing,
    first_run_cost,
    repeated_build,
    repeated_launch,
    redundant_transfer,
    pageable_transfer,
    needless_sync,
    idle_device,
    serialized_devices,
    allocation_churn,
    leak,
)
