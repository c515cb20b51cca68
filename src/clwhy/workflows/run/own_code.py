"""Breaks the program's own time down: by the OpenCL calls that it lies between, and by function."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from clwhy.records.run import CallSite, FunctionTime, Stretch
from clwhy.trace.format import ApiCall, Table, call_name
from clwhy.trace.read import Process, Trace
from clwhy.trace.samples import Place, read_samples
from clwhy.trace.sampling import PERIOD_NS
from clwhy.trace.spans import Spans, positions_by

_MOST_ROWS, _MOST_FUNCTIONS = 30, 20
_FEWEST_SAMPLES, _MOST_SAMPLES = 10, 5000
# `after` and `before` hold a site and a call; `turn` counts the thread's calls.
_GAP = np.dtype([(name, "i8") for name in ("process", "thread", "after", "before", "turn")])

_Ends = tuple[CallSite | None, CallSite | None]


def stretches(trace: Trace, own: Spans, loop: Spans | None) -> tuple[Stretch, ...]:
    """The longest first. They add up to `own`."""
    processes = trace.processes
    if not processes or not len(own.starts):
        return ()
    gaps = _gaps(processes, own)
    alike: dict[_Ends, list[Table]] = defaultdict(list)
    for at in positions_by(gaps["process"], gaps["after"], gaps["before"]):
        number, _, after, before, _ = gaps[at[0]].tolist()
        alike[_site(processes[number], after), _site(processes[number], before)].append(at)
    took_s = own.ends - own.starts
    loop_s = loop.within(own.starts, own.ends) if loop else np.zeros(len(took_s))
    weights = took_s / took_s.sum() + loop_s / (loop_s.sum() or 1)
    rows = [(ends, np.concatenate(parts)) for ends, parts in alike.items()]
    rows.sort(key=lambda row: -weights[row[1]].sum())
    rows, rest = sorted(rows[:_MOST_ROWS], key=lambda row: -took_s[row[1]].sum()), rows[_MOST_ROWS:]
    rows += [((None, None), np.concatenate([at for _, at in rest]))] if rest else []
    functions = _functions(trace, own, gaps, [at for _, at in rows])
    return tuple(
        Stretch(
            kind=("between" if before else "end") if after else "start" if before else "rest",
            after=after,
            before=before,
            count=len(np.unique(gaps["turn"][at] << 32 | gaps["thread"][at])),
            time_s=float(took_s[at].sum()),
            loop_s=float(loop_s[at].sum()) if loop else None,
            functions=sampled,
        )
        for ((after, before), at), sampled in zip(rows, functions, strict=True)
    )


def _gaps(processes: Sequence[Process], own: Spans) -> Table:
    """A gap belongs to the thread whose call ends it; the last to the one that called last.

    clSetKernelArg, and calls that have no site, such as releases, end no stretch.
    """
    threads = []
    for number, process in enumerate(processes):
        calls = process.calls
        is_placed = (calls["site"] > 0) & (calls["call"] != ApiCall.SetKernelArg)
        rows = np.flatnonzero((calls["call"] < ApiCall.DeviceTimes) & is_placed)
        for at in positions_by(calls["thread"][rows]):
            in_turn = rows[at][np.argsort(calls["start"][rows[at]], kind="stable")]
            keys = calls["site"][in_turn].astype(np.int64) << 8 | calls["call"][in_turn]
            threads.append((number, calls["thread"][in_turn[0]], calls["start"][in_turn], keys))
    gaps = np.zeros(len(own.starts), _GAP)
    if not threads:
        return gaps
    starts = np.concatenate([starts for _, _, starts, _ in threads])
    owners = np.repeat(np.arange(len(threads)), [len(keys) for *_, keys in threads])
    order, middles = np.argsort(starts, kind="stable"), (own.starts + own.ends) / 2
    owners = owners[order][np.searchsorted(starts[order], middles).clip(max=len(starts) - 1)]
    for at in positions_by(owners):
        number, thread, starts, keys = threads[owners[at[0]]]
        turns, keys = np.searchsorted(starts, middles[at]), np.pad(keys, 1)
        gaps["process"][at], gaps["thread"][at], gaps["turn"][at] = number, thread, turns
        gaps["after"][at], gaps["before"][at] = keys[turns], keys[turns + 1]
    return gaps


def _site(process: Process, key: int) -> CallSite | None:
    return CallSite(call_name(key & 0xFF), process.sites[key >> 8]) if key else None


def _functions(
    trace: Trace, own: Spans, gaps: Table, rows: list[Table]
) -> list[tuple[FunctionTime, ...]]:
    """For each row's gaps, what their threads ran."""
    samples = read_samples(trace.folder, trace.recording.start_ns)
    if not samples or not len(samples.rows):
        return [()] * len(rows)
    gap = (np.searchsorted(own.starts, samples.times, "right") - 1).clip(0)
    inside = (samples.times < own.ends[gap]) & (samples.rows["thread"] == gaps["thread"][gap])
    found = np.flatnonzero(inside)
    chosen = found[np.linspace(0, len(found) - 1, min(len(found), _MOST_SAMPLES)).astype(int)]
    each_s = PERIOD_NS * 1e-9 * len(found) / (len(chosen) or 1)
    row_of = np.zeros(len(gaps), int)
    for number, at in enumerate(rows):
        row_of[at] = number
    counts = [Counter[Place]() for _ in rows]
    for row, place in zip(row_of[gap[chosen]], samples.places(samples.rows[chosen]), strict=True):
        counts[row][place] += 1
    return [
        _split(float((own.ends - own.starts)[at].sum()), counted, each_s)
        if own.ends[at].max() < samples.whole_until_s
        else ()
        for at, counted in zip(rows, counts, strict=True)
    ]


def _split(time_s: float, counts: Counter[Place], each_s: float) -> tuple[FunctionTime, ...]:
    if time_s < _FEWEST_SAMPLES * each_s:
        return ()
    each_s = min(each_s, time_s / (counts.total() or 1))
    common = counts.most_common(_MOST_FUNCTIONS)
    named = [FunctionTime(*place, count * each_s) for place, count in common]
    if others := counts.total() - sum(count for _, count in common):
        named.append(FunctionTime(None, "other code", others * each_s))
    return (*named, FunctionTime(None, None, max(time_s - counts.total() * each_s, 0)))
