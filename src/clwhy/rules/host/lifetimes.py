"""When the program's objects were made, and whether they were released."""

from collections.abc import Iterator

import numpy as np

from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag
from clwhy.trace.read import Process

_KINDS = {
    "buffer": fmt.NEW_MEMORY,
    "queue": fmt.NEW_QUEUES,
    "context": fmt.NEW_CONTEXTS,
    "program": fmt.NEW_PROGRAMS,
    "kernel": fmt.NEW_KERNELS,
    "sampler": fmt.named("CreateSampler"),
}


def objects(process: Process) -> Iterator[tuple[str, Table]]:
    for noun, calls in _KINDS.items():
        made = process.only(*calls)
        yield noun, made[made["subject"] != 0]


def last_releases(process: Process) -> Table:
    releases = process.only(*fmt.RELEASES)
    return releases[has_flag(releases, fmt.LAST)]


def unreleased_events(process: Process) -> Table:
    """The calls that gave them. Drivers use an address again, so each counts from its making."""
    calls = process.calls
    made = calls[(calls["event"] != 0) & (calls["call"] != ApiCall.SetKernelArg)]
    changes = process.only(ApiCall.RetainEvent, ApiCall.ReleaseEvent)
    addresses = np.append(made["event"], changes["subject"])
    order = np.lexsort((np.append(made["end"], changes["start"]), addresses))
    steps = np.append(np.ones(len(made)), np.where(changes["call"] == ApiCall.RetainEvent, 1, -1))
    owner = order[np.maximum.accumulate(np.where(order < len(made), np.arange(len(order)), 0))]
    owned = (owner < len(made)) & (addresses[owner] == addresses[order])
    references = np.bincount(owner[owned], steps[order][owned], len(made))
    return np.compress(references > 0, made)
