"""What sequences and child launches add to a report, as plain words."""

from collections.abc import Iterable, Iterator

from clwhy.records.explanation import Explanation, LaunchShare
from clwhy.records.launch import Launch, shape
from clwhy.records.nested import Children
from clwhy.records.tuning import Planned
from clwhy.records.units import seconds, size
from clwhy.report.measurements import Row
from clwhy.report.verdict import modelled_time, verdict_lines

_MOST_ROWS = 24


def sequence_title(result: Explanation) -> str:
    count = launch_count(result.launches)
    return f"{result.kernel} · {result.target or result.device.name} · a sequence of {count}"


def sequence_opening(result: Explanation) -> str:
    time, running = result.time, [one for one in result.launches if one.repeat]
    if time is None:
        return "Not timed."
    if result.target is None:
        return (
            f"{seconds(time.median_s)} ±{time.noise:.1%} in steady state; the first run took "
            f"{seconds(time.first_s)}. Gains are those of the whole sequence."
        )
    times_s = [one.modelled_s or 0 for one in running]
    return modelled_time(sum(times_s) if all(times_s) else None)


def launch_rows(result: Explanation) -> Iterator[Row]:
    """A launch's time and share, and what it is. Of a long sequence, the heaviest."""
    running = [one for one in result.launches if one.repeat]
    shown = sorted(running, key=lambda one: -(one.time_s or 0))[:_MOST_ROWS]
    for one in sorted(shown, key=lambda one: one.number):
        yield _time_and_share(one.time_s, one.share), f"{one.number}. {_described(one)}"
    if hidden := [one for one in running if one not in shown]:
        time_s, share = sum(o.time_s or 0 for o in hidden), sum(o.share or 0 for o in hidden)
        yield _time_and_share(time_s or None, share), f"{len(hidden):,} lighter ones"
    if result.between_launches_s is not None and sum(one.repeat for one in running) > 1:
        share = max(1 - sum(one.share or 0 for one in running), 0)
        yield _time_and_share(result.between_launches_s, share), "between launches"


def launch_heading(one: LaunchShare) -> str:
    return f"Launch {one.number} · {one.kernel}" + " · its first repeat" * (one.repeat > 1)


def launch_verdict(one: LaunchShare) -> Row:
    assert one.explanation
    return "alone", " ".join(verdict_lines(one.explanation))


def children_rows(children: Children) -> Iterator[Row]:
    if children.enqueued is not None:
        failed = f"{children.failed:,} more failed" if children.failed else "none failed"
        each = ""
        if children.empty_child_s:
            each = f"; empty ones that start at once cost {seconds(children.empty_child_s)} each"
        yield "children", f"{children.enqueued:,} launched, {failed}{each}"
    queue = children.queue.size_bytes
    yield "queue", f"{size(queue)} asked for" if queue else "of the driver's default size"


def launch_count(sequence: Iterable[LaunchShare | Planned]) -> str:
    count = sum(one.repeat for one in sequence)
    return "1 launch" if count == 1 else f"{count:,} launches"


def launch_words(launch: Launch) -> str:
    group = f"of {shape(launch.local_size)}" if launch.local_size else "that the driver picks"
    return f"{shape(launch.global_size)} in groups {group}"


def _described(one: LaunchShare) -> str:
    times = f", {one.repeat:,} times" if one.repeat > 1 else ""
    return f"{one.kernel}, {launch_words(one.launch)}{times}"


def _time_and_share(time_s: float | None, share: float | None) -> str:
    return "" if time_s is None else f"{seconds(time_s):>8} {share or 0:>4.0%}"
