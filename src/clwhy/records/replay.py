"""The conditions of a traced launch, which its replay is to have as well."""

from clwhy.records.base import Record


class MemoryLayout(Record, frozen=True):
    """By the arguments' positions."""

    addresses: dict[int, int]  # on a CPU, where each one's allocation began
    unused: frozenset[int]  # buffers that no command has touched before the launch


class IdlePeriod(Record, frozen=True):
    """What came before a launch that found its device idle."""

    rest_s: float  # with the transfer, if there was one
    read_bytes: int
    written_bytes: int
