"""The split with its data on the devices: balanced, proved and timed. It runs in the worker."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from clwhy.cases.arguments import Runnable
from clwhy.records.launch import Launch
from clwhy.records.split import Part, Payoff
from clwhy.runtime.device import Device
from clwhy.runtime.replica import open_devices
from clwhy.workflows.split.balance import Cuts, balanced
from clwhy.workflows.split.dry_run import Objection, Rehearsal
from clwhy.workflows.split.members import Member
from clwhy.workflows.split.racing import in_turns, payoff
from clwhy.workflows.split.slabs import Slabs
from clwhy.workflows.split.speeds import Entrant, enter
from clwhy.workflows.split.team import Lap, Player, Task, fastest_of_few, run


@dataclass(frozen=True)
class Resident:
    parts: tuple[Part, ...]
    payoff: Payoff
    undivided: Payoff | None
    overlap: float  # in the median launch
    best_overlap: float
    cores_together: float  # of the host's, that the split keeps busy
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Stage:
    """What stays in the worker for the job with the transfers."""

    entrants: list[Entrant]
    tasks: list[Task]
    rehearsal: Rehearsal


def split_resident(
    lead: Device, members: Sequence[Member], runnable: Runnable, slabs: Slabs
) -> Resident | Objection:
    lead.kept.clear()  # the buffers of earlier jobs
    entrants, notes = enter(lead, members, runnable, slabs)
    players = [entrant.player for entrant in entrants]

    def tasks_at(cuts: Cuts) -> list[Task]:
        return [one.share(share) for one, share in zip(players, slabs.shares(cuts), strict=True)]

    def busy_at(cuts: Cuts) -> list[float]:
        return fastest_of_few(lambda: run(tasks_at(cuts)).busy_s)

    tasks = tasks_at(balanced(slabs.count, [1 / one.alone_s for one in entrants], busy_at))
    best = min(entrants, key=lambda entrant: entrant.alone_s).player
    rehearsal = Rehearsal(best, [task.launch for task in tasks])
    if objection := rehearsal.objection():
        return objection
    lead.kept["split"] = Stage(entrants, tasks, rehearsal)

    parents = _undivided(lead, players, runnable)
    teams = [[best.whole], tasks, *([task] for task in tasks), *([one.whole] for one in parents)]
    alone, together, *others = in_turns([partial(run, team) for team in teams])
    apart, undivided = others[: len(tasks)], others[len(tasks) :]
    typical = sorted(together, key=lambda lap: lap.wall_s)[len(together) // 2]
    parts = (
        _part(entrant, task.launch, laps, span)
        for entrant, task, laps, span in zip(entrants, tasks, apart, typical.spans, strict=True)
    )
    return Resident(
        parts=tuple(parts),
        payoff=_payoff(best, alone, together),
        undivided=_payoff(parents[0], undivided[0], together) if parents else None,
        overlap=typical.overlap,
        best_overlap=max(lap.overlap for lap in together),
        cores_together=_cores(together),
        notes=tuple(notes),
    )


def _undivided(lead: Device, players: Sequence[Player], runnable: Runnable) -> list[Player]:
    """The device whose sub-devices all the players are, if there is one."""
    if not all(player.member.partition for player in players):
        return []
    info = players[0].member.info
    (device,) = open_devices(info, (), lead.announce)
    parent = Player(Member("the undivided device", info), device, runnable, runnable)
    run([parent.whole])
    return [parent]


def _walls(laps: Sequence[Lap]) -> list[float]:
    return [lap.wall_s for lap in laps]


def _cores(laps: Sequence[Lap]) -> float:
    return sum(lap.cpu_s for lap in laps) / sum(_walls(laps))


def _payoff(rival: Player, alone: Sequence[Lap], together: Sequence[Lap]) -> Payoff:
    return payoff(rival.member.name, _walls(alone), _walls(together))


def _part(entrant: Entrant, share: Launch, apart: Sequence[Lap], span: tuple[float, float]) -> Part:
    member = entrant.player.member
    return Part(
        name=member.name,
        device=member.info,
        sub_device_units=member.units,
        launch=share,
        groups=share.groups,
        share=share.groups / entrant.player.launch.groups,
        alone_s=entrant.alone_s,
        alone_basis="scaled" if entrant.scaled else "measured",
        share_alone_s=statistics.median(lap.busy_s[0] for lap in apart),
        cores_alone=_cores(apart) if member.info.kind == "cpu" else None,
        start_s=span[0],
        end_s=span[1],
    )
