"""Finds the lookups in small tables. A cache holds those, so that their order matters little."""

from clwhy.analysis.variation import Axis
from clwhy.records.counts import AccessCount
from clwhy.rules.measured.evidence import Evidence

_SMALL = 16 * 1024  # bytes; any GPU's local memory holds this beside other uses
_REUSED = 16  # times that the launch reads its size


def table_reads(evidence: Evidence) -> dict[AccessCount, int]:
    """Reads whose lanes scatter over a table that is never written, with its size in bytes."""
    survey, accesses = evidence.subject.survey, evidence.counts.accesses
    if survey is None:
        return {}
    sizes = {table.name: table.type.size for table in survey.unit.constants}
    sizes |= evidence.subject.runnable.sizes
    written = {name for access in accesses if access.direction != "load" for name in access.buffers}
    found = {}
    for read in accesses:
        if read.space not in ("global", "constant") or read.buffers[1:] or not read.requests:
            continue
        name = read.buffers[0]
        is_table = name not in written and 0 < sizes.get(name, 0) <= _SMALL
        is_hot = read.count * read.bytes_each >= _REUSED * sizes.get(name, 0)
        if is_table and is_hot and read.stride_bytes is None and _varies(evidence, read):
            found[read] = sizes[name]
    return found


def broadcast_reads(evidence: Evidence) -> list[AccessCount]:
    """Of a small global buffer that is never written, at one address for the whole wave."""
    sizes, accesses = evidence.subject.runnable.sizes, evidence.counts.accesses
    written = {name for access in accesses if access.direction != "load" for name in access.buffers}
    small = {name for name, nbytes in sizes.items() if nbytes <= _SMALL} - written
    reads = [a for a in accesses if a.space == "global" and a.requests and a.buffers[0] in small]
    uneven = {name for read in reads if read.stride_bytes != 0 for name in read.buffers}
    return [read for read in reads if not read.buffers[1:] and read.buffers[0] not in uneven]


def divergent_constant_reads(evidence: Evidence) -> list[AccessCount]:
    """Of a constant argument, at addresses that differ within a wave."""
    return [
        read
        for read in evidence.counts.accesses
        if read.space == "constant" and read.requests and read.stride_bytes != 0
        if not read.buffers[1:] and read.buffers[0] in evidence.subject.runnable.sizes
        if _varies(evidence, read)
    ]


def _varies(evidence: Evidence, read: AccessCount) -> bool:
    sources = (evidence.variation.of(access.node) for access in evidence.accesses_of([read]))
    return any(isinstance(s, Axis) and s.part != "group" for found in sources for s in found)
