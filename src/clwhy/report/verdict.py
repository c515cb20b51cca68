"""The opening of a report: the time, the floor, the limit."""

from collections.abc import Iterator

from clwhy.records.explanation import Explanation, Floor
from clwhy.records.launch import shape
from clwhy.records.units import amount, seconds, size

_LIMITS = {
    "memory-bandwidth": "memory bandwidth",
    "cache-bandwidth": "cache bandwidth",
    "memory-requests": "memory requests",
    "local-memory": "local memory",
    "arithmetic": "instruction issue",
    "fp32": "single-precision arithmetic",
    "fp64": "double-precision arithmetic",
    "double-precision": "double-precision arithmetic",
    "group-starts": "the rate at which groups start",
    "launch": "the cost of a launch",
    "private-memory": "private memory",
    "memory-latency": "the latency of memory",
    "cache-latency": "the latency of the caches",
    "local-latency": "the latency of local memory",
    "instruction-latency": "the latency of instructions",
    "barrier": "barriers",
    "special-functions": "the units for division and math functions",
}
LEFT_OUT = {"integer": "integer work", "math": "divisions and math functions"}
_CHOSEN_BY = {"driver": " (the driver's choice)", "clwhy": " (assumed)"}


def title(result: Explanation) -> str:
    launch = result.launch
    assert launch.local_size
    groups = f"{shape(launch.local_size)}{_CHOSEN_BY.get(result.local_chosen_by, '')}"
    where = result.target or result.device.name
    return f"{result.kernel} · {where} · {shape(launch.global_size)} in groups of {groups}"


def verdict_lines(result: Explanation) -> Iterator[str]:
    time, verdict = result.time, result.verdict
    if time is None:
        yield "Not timed."
        return
    if result.target is None:
        opening = f"{seconds(time.median_s)} ±{time.noise:.1%}."
    else:
        opening = modelled_time(verdict.modelled_s)
    yield f"{opening} {_floor(verdict.floor, verdict.times_floor)}"
    if verdict.left_out:
        work = LEFT_OUT[verdict.left_out]
        yield f"The floor leaves out its {work}, and may be far out of reach."
    yield " ".join([_limit(result), _coverage(result)])


def modelled_time(time_s: float | None) -> str:
    """On a target."""
    if not time_s:
        return "Its time there is unknown."
    return f"About {seconds(time_s)} by the model; nothing was timed there."


def _floor(floor: Floor | None, times: float | None) -> str:
    if floor is None:
        return "Its floor is unknown."
    if floor.set_by == "launch" and times and times <= 1:
        return "That is no more than an empty launch takes."
    launch = "An empty launch takes" if floor.measured else "An empty launch is assumed to take"
    how = "which this device does" if floor.measured else "which on paper takes"
    took = f"{how}{' in' if floor.measured else ''} {seconds(floor.time_s)}"
    sentence = {
        "launch": f"{launch} {seconds(floor.time_s)}",
        "memory-bandwidth": f"It must move {size(floor.amount)}, {took}",
        "cache-bandwidth": f"Its {size(floor.amount)} fit in the cache, and take at least "
        f"{seconds(floor.time_s)} even from the nearest one",
        "integer": f"It mixes bits in {amount(floor.amount)} integer operations, which take about "
        f"{seconds(floor.time_s)} even when fused, with every vector lane busy",
    }.get(floor.set_by, f"It must do {amount(floor.amount)} {floor.set_by} FLOPs, {took}")
    if times and floor.set_by == "launch" and not floor.measured:
        return f"{sentence}. The kernel takes {times:,.1f}x that, but no truer floor is known."
    return f"{sentence}. The kernel takes {times:,.1f}x that floor." if times else f"{sentence}."


def limit_words(part: str) -> str:
    return _LIMITS.get(part, part)


def _limit(result: Explanation) -> str:
    verdict = result.verdict
    if verdict.limited_by is None:
        return "What limits it is not established."
    limit = limit_words(verdict.limited_by)
    sentence = f"Limited by {limit}{' (modelled)' if verdict.basis == 'model' else ''}"
    if own := verdict.own_instructions:
        return (
            f"{sentence}: {own:.0%} of the instructions are the algorithm's own, so only less "
            "work helps much."
        )
    return f"{sentence}, and at its ceiling." if verdict.at_ceiling else f"{sentence}."


def _coverage(result: Explanation) -> str:
    if result.coverage is None:
        return ""
    if not result.coverage.complete:
        return "NOT every work-item ran once."
    return f"Every work-item ran once{' on ' + str(result.device.name) if result.target else ''}."
