"""What the times of a split say: the most that it could gain, and what holds it back."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from clwhy.hardware.anomalies import same_hardware
from clwhy.measure.microbenchmarks.cpu_load import IDLE_PERCENT
from clwhy.records.split import Obstacle, Part, Split
from clwhy.records.units import plural, seconds
from clwhy.workflows.split.resident import Resident

_LEAST_OVERLAP = 0.25
_LONG_ENOUGH_S = 1e-3  # far above the time that it takes to enqueue and to wake a device
_SLOWED = 1.25
_NOTICEABLE = 0.15  # of the split's time
_IN_TURN = "The devices ran in turn, though every queue was flushed before any was awaited."
_BLOCKING = (
    "The driver works only while a call waits for it, or runs one launch at a time. Try a host "
    "thread for each device, or another driver."
)


def ideal_speedup(parts: Sequence[Part]) -> float:
    speeds = [1 / part.alone_s for part in parts]
    return sum(speeds) / max(speeds)


def obstacles(resident: Resident) -> tuple[Obstacle, ...]:
    parts, split_s = resident.parts, resident.payoff.split_s
    slowed = [
        part
        for part in parts
        if part.busy_s - part.share_alone_s > _NOTICEABLE * split_s
        and part.busy_s > _SLOWED * part.share_alone_s
    ]
    in_turn = _ran_in_turn(parts, resident.best_overlap)
    causes = [*_listed_twice(parts), *(_unconfined(parts) if slowed or in_turn else ())]
    if in_turn:
        causes.insert(0, Obstacle("in-turn", _IN_TURN if causes else f"{_IN_TURN} {_BLOCKING}"))
    elif not causes:
        causes = [*_busy_host(parts, split_s * resident.cores_together)] or [*_contention(slowed)]
    return (*causes, *_imbalance(parts, split_s), *_short(parts, split_s))


def doubted(result: Split) -> Split:
    """Without the verdicts that other load can explain.

    It takes more from two sub-devices than from one. Two devices on the same cores, with their
    additional threads, take more from it.
    """
    found = {obstacle.id for obstacle in result.obstacles}
    on_one_cpu = "shared-hardware" in found and all(part.cores_alone for part in result.parts)
    unproven = "does-not-pay" if "busy-host" in found else "pays" if on_one_cpu else None
    payoffs = {"resident": result.resident, "with_transfers": result.with_transfers}
    changed = {
        name: replace(payoff, verdict="ambiguous")
        for name, payoff in payoffs.items()
        if payoff and payoff.verdict == unproven
    }
    return replace(result, **changed)


def _ran_in_turn(parts: Sequence[Part], best_overlap: float) -> bool:
    """A busy host spoils some launches. A driver spoils all."""
    second_longest_s = sorted(part.busy_s for part in parts)[-2]
    return best_overlap < _LEAST_OVERLAP and second_longest_s > _LONG_ENOUGH_S


def _listed_twice(parts: Sequence[Part]) -> Iterator[Obstacle]:
    for one, other in itertools.combinations(parts, 2):
        if one.device.index != other.device.index and same_hardware(one.device, other.device):
            how = "run on the same cores" if one.device.kind == "cpu" else "look like one GPU"
            yield Obstacle(
                "shared-hardware",
                f"Two of the devices {how}, so their speeds do not add up: {one.name} and "
                f"{other.name}. Use the faster one alone.",
            )
            return


def _unconfined(parts: Sequence[Part]) -> Iterator[Obstacle]:
    for part in parts:
        units, cores = part.sub_device_units, part.cores_alone
        if units and cores and cores > _SLOWED * units:
            yield Obstacle(
                "shared-hardware",
                f"The sub-devices run on the same cores: {part.name} has "
                f"{plural(units, 'compute unit')}, yet it keeps {cores:.1f} cores busy by itself. "
                "This driver does not confine them, so use the undivided device.",
            )
            return


def _busy_host(parts: Sequence[Part], cpu_s: float) -> Iterator[Obstacle]:
    """For sub-devices of a CPU that have a group for each unit. `cpu_s` is what a launch used."""
    due_s = 0.0
    for part in parts:
        units = part.sub_device_units
        if not (units and part.cores_alone and part.groups >= units):
            return
        due_s += units * part.end_s
    percent = 100 * cpu_s / due_s
    if percent < IDLE_PERCENT and min(part.end_s for part in parts) > _LONG_ENOUGH_S:
        yield Obstacle(
            "busy-host",
            f"The sub-devices got {percent:.0f}% of their cores' time. Other programs or a quota "
            "took the rest, or the driver left cores idle. Repeat this on an idle machine.",
        )


def _contention(slowed: Sequence[Part]) -> Iterator[Obstacle]:
    if slowed:
        worst = max(slowed, key=lambda part: part.busy_s / part.share_alone_s)
        yield Obstacle(
            "contention",
            f"The devices slow each other: {worst.name} takes {seconds(worst.busy_s)} for its "
            f"share beside the others, and {seconds(worst.share_alone_s)} alone. They share "
            "memory, caches or power, or other programs left them too few cores.",
        )


def _imbalance(parts: Sequence[Part], split_s: float) -> Iterator[Obstacle]:
    last = max(parts, key=lambda part: part.share_alone_s)
    others_s = max(part.share_alone_s for part in parts if part is not last)
    if last.share_alone_s - others_s > 2 * _NOTICEABLE * split_s:
        yield Obstacle(
            "imbalance",
            f"No even cut was found: {last.name} needs {seconds(last.share_alone_s)} for its "
            f"{plural(last.groups, 'work-group')}, and the others at most {seconds(others_s)}.",
        )


def _short(parts: Sequence[Part], split_s: float) -> Iterator[Obstacle]:
    longest_s = max(part.busy_s for part in parts)
    if longest_s < _LONG_ENOUGH_S and split_s - longest_s > _NOTICEABLE * split_s:
        yield Obstacle(
            "short-launch",
            f"The launch is short: starting and awaiting the devices takes "
            f"{seconds(split_s - longest_s)} of the {seconds(split_s)}.",
        )
