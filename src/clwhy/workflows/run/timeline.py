"""A run's timeline, thinned to a size that its report can hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from clwhy.records.run import Track
from clwhy.rules.host.host_trace import HostTrace
from clwhy.trace import format as fmt
from clwhy.trace.format import is_call
from clwhy.trace.spans import Spans, grouped

_MOST_BURSTS = 120  # in a track
_MOST_KERNELS = 6  # with a track of their own, on each device


def tracks(
    traces: Sequence[HostTrace], on_host: dict[str, Spans], span_s: float
) -> Iterator[Track]:
    """The host's first. `span_s` is the whole run, with clwhy's pauses."""
    if not traces:
        return
    own_code = Spans.of(np.zeros(1), np.full(1, span_s)) - Spans.union(*on_host.values())
    for activity, spans in (on_host | {"own_code": own_code}).items():
        if spans.total:
            yield Track(None, activity, False, _bursts(spans))
    yield from _on_devices(traces)


def _on_devices(traces: Sequence[HostTrace]) -> Iterator[Track]:
    # By device, then by kernel; None stands for the transfers.
    ran: dict[tuple[str, int], dict[str | None, list[Spans]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for process in (traced.process for traced in traces):
        for rows in grouped(process.commands, "device"):
            if device := process.devices.get(rows["device"][0]):
                on_it = ran[device.name, device.id]
                on_it[None].append(Spans.on_device(rows.compress(is_call(rows, *fmt.TRANSFERS))))
                for one in grouped(rows.compress(is_call(rows, *fmt.LAUNCHES)), "code"):
                    on_it[process.kernel_name(one["code"][0])].append(Spans.on_device(one))
    names = [name for name, _ in ran]
    for place, (name, on_it) in enumerate(zip(names, ran.values(), strict=True)):
        twin = f" ({names[: place + 1].count(name)})" if names.count(name) > 1 else ""
        yield from _on_device(name + twin, on_it)


def _on_device(device: str, ran: dict[str | None, list[Spans]]) -> Iterator[Track]:
    kernels = [(name, Spans.union(*spans)) for name, spans in ran.items() if name is not None]
    kernels.sort(key=lambda kernel: -kernel[1].total)
    others = Spans.union(*(spans for _, spans in kernels[_MOST_KERNELS:]))
    activities = [(name, True, spans) for name, spans in kernels[:_MOST_KERNELS]]
    activities += [("other kernels", True, others), ("transfers", False, Spans.union(*ran[None]))]
    for name, is_kernel, spans in activities:
        if spans.total:
            yield Track(device, name, is_kernel, _bursts(spans))


def _bursts(spans: Spans) -> tuple[tuple[float, float, float], ...]:
    """Spans run together, but for the widest gaps and the edges of the longest spans."""
    lengths, gaps = spans.ends - spans.starts, spans.starts[1:] - spans.ends[:-1]
    weights = np.maximum(gaps, np.maximum(lengths[1:], lengths[:-1]))
    cuts = np.arange(len(gaps))
    if len(cuts) >= _MOST_BURSTS:
        cuts = np.sort(np.argpartition(-weights, _MOST_BURSTS - 1)[: _MOST_BURSTS - 1])
    firsts = np.append(0, cuts + 1)
    columns = (
        spans.starts[firsts],
        spans.ends[np.append(cuts, -1)],
        np.add.reduceat(lengths, firsts),
    )
    return tuple(map(tuple, np.column_stack(columns).round(9).tolist()))
