"""Finds the runs of launches in a sequence that can be fused: at each place, the longest."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

from clwhy.cases.arguments import BufferArgument, Call
from clwhy.frontend.editor import CannotRewriteError
from clwhy.workflows.explain.sequences.fusion import Fusion, fusion_of
from clwhy.workflows.explain.sequences.series import Series


class Apart(NamedTuple):
    """Why a launch cannot join those before it, although it takes what they write."""

    at: int
    reason: str


def candidates(series: Series, deadline: float) -> Iterator[Fusion | Apart]:
    """Fusions that recompute come behind the plain ones that they overlap."""
    start, known, plain = 0, set[int](), list[tuple[int, int]]()
    while start < len(series) and time.monotonic() < deadline:
        found, obstacle = (None, None) if start in known else _longest(series, start)
        count = len(found.kernels) if found else 1
        if found:
            known.update(found.indexes)
        if found or start not in known:
            plain.append((start, count))
        yield from filter(None, [found, obstacle])
        start += count
    known.clear()
    for (start, count), (following, more) in itertools.pairwise(plain):
        calls = series.runnable.launches[start : following + more]
        is_due = (
            start + count == following
            and start not in known
            and _feeds(calls[:count], calls[count:])
        )
        if is_due and all(call.repeat == 1 for call in calls) and time.monotonic() < deadline:
            try:
                yield (found := fusion_of(series, start, count + more, recomputed=count))
                known.update(found.starts)
            except CannotRewriteError as error:
                yield Apart(following, f"it cannot be computed anew where it is read: {error}")


def _longest(series: Series, start: int) -> tuple[Fusion | None, Apart | None]:
    """Launches that go round in a loop are fused once for each turn."""
    calls, end = series.runnable.launches, start + 1
    while end < len(calls) and calls[start].repeat == calls[end].repeat == 1:
        comes_round = end > start + 1 and calls[end].kernel == calls[start].kernel
        if comes_round or not _shared(calls[start:end], calls[end : end + 1]):
            break
        end += 1
    obstacle = None
    for last in range(end - 1, start, -1):
        try:
            return fusion_of(series, start, last + 1 - start), obstacle
        except CannotRewriteError as error:
            obstacle = (
                Apart(last, str(error))
                if _feeds(calls[start:last], calls[last : last + 1])
                else None
            )
    return None, obstacle


def _buffers(calls: tuple[Call, ...]) -> list[BufferArgument]:
    return [one for call in calls for one in call.arguments if isinstance(one, BufferArgument)]


def _shared(before: tuple[Call, ...], after: tuple[Call, ...]) -> bool:
    return not {one.shared for one in _buffers(before)}.isdisjoint(
        b.shared for b in _buffers(after)
    )


def _feeds(before: tuple[Call, ...], after: tuple[Call, ...]) -> bool:
    written = {one.shared for one in _buffers(before) if one.writes}
    return any(one.reads and one.shared in written for one in _buffers(after))
