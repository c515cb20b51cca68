"""A kernel's launches in a program, as its host made them, for a fix's guard to be held against."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from clwhy.cases.arguments import BufferArgument, LocalArgument, Runnable, ValueArgument
from clwhy.measure.subject import invocation
from clwhy.records.launch import Launch
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table
from clwhy.trace.read import Process
from clwhy.transforms.formulas import Invocation
from clwhy.workflows.run.kernels import TracedKernel

_SAMPLES = 64


def peers_of(kernel: TracedKernel, captured: Runnable) -> tuple[Invocation, ...]:
    """Each stands for the same share of the kernel's time."""
    process, rows = kernel.process, kernel.rows
    shares = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    chosen = rows[np.array(kernel.launches_at(shares.tolist())) - 1]
    return tuple(_invocations(process, chosen, captured))


def _invocations(process: Process, rows: Table, captured: Runnable) -> Iterator[Invocation]:
    """What the trace does not show, such as where a sub-buffer starts, is as in the capture."""
    like, calls = invocation(captured), process.calls
    settings, made = process.only(ApiCall.SetKernelArg), process.only(*fmt.NEW_MEMORY)
    settings = settings.compress(np.isin(settings["subject"], calls["subject"][rows]))
    nbytes = dict(zip(made["subject"].tolist(), made["amount"].tolist(), strict=True))
    # Columns side by side: the rows are wide, and there can be millions.
    owners, places, positions = (settings[name].copy() for name in ("subject", "index", "code"))
    for row in rows[process.geometry_rows[rows] >= 0]:
        earlier = np.flatnonzero((owners == calls["subject"][row]) & (places < calls["index"][row]))
        latest = np.full(len(captured.arguments), -1)
        np.maximum.at(latest, positions[earlier].clip(0, len(latest) - 1), earlier)
        numbers, sizes, serials = dict(like.numbers), dict(like.sizes), {}
        for argument, at in zip(captured.arguments, latest.tolist(), strict=True):
            value = int(settings["detail"][at]) if at >= 0 else None
            if value is not None and isinstance(argument, ValueArgument) and argument.scalar:
                number = np.frombuffer(np.uint64(value).tobytes(), argument.scalar, 1)
                numbers[argument.name] = number.item()
            elif value is not None and isinstance(argument, LocalArgument):
                sizes[argument.name] = value
            elif value in nbytes and isinstance(argument, BufferArgument):
                sizes[argument.name], serials[argument.name] = nbytes[value], value
        twice = {frozenset([a, b]) for a in serials for b in serials if serials[a] == serials[b]}
        overlaps = like.overlaps | {pair for pair in twice if len(pair) == 2}
        launch = _launch(process.geometries[process.geometry_rows[row]])
        yield replace(like, launch=launch, numbers=numbers, sizes=sizes, overlaps=overlaps)


def _launch(geometry: np.void) -> Launch:
    count = int(geometry["dimensions"])
    sizes, group, offset = (
        tuple(geometry[n][:count].tolist()) for n in ("global", "local", "offset")
    )
    return Launch(sizes, group if all(group) else None, offset if any(offset) else None)
