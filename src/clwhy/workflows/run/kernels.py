"""A run's kernels, each over all the processes that launched it."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from clwhy.records.note import Note
from clwhy.records.replay import IdlePeriod
from clwhy.records.run import Capture, Conditions, KernelSummary
from clwhy.trace import format as fmt
from clwhy.trace.disturbance import nearest_like
from clwhy.trace.format import Table, is_call
from clwhy.trace.notes import CommandsNote, DeviceNote, KernelNote
from clwhy.trace.read import Process
from clwhy.trace.spans import Spans, grouped

_LIKE_SIZE, _LIKE_TIME, _LAUNCH_NOISE_S = 1.25, 2, 5e-6


@dataclass(frozen=True)
class SimilarLaunches:
    """The launches of the program that a capture's replay is compared with."""

    median_s: float
    count: int
    conditions: Conditions
    lead: IdlePeriod
    on_new_memory: bool
    after_pause: bool


@dataclass(frozen=True)
class TracedKernel:
    summary: KernelSummary
    digest: int
    device: DeviceNote | None
    process: Process  # the one in which it took longest
    code: int
    launches: Table  # of all the processes
    loop: Spans | None

    @cached_property
    def rows(self) -> Table:
        """Of its process's calls. With launches that failed, which the layer counts too."""
        calls = self.process.calls
        return np.flatnonzero(is_call(calls, *fmt.LAUNCHES) & (calls["code"] == self.code))

    @property
    def _launches(self) -> Table:
        return self.process.calls.take(self.rows)

    def launches_at(self, shares: Sequence[float]) -> list[int]:
        """The numbers of those at these shares of its time, the smallest counted first."""
        launches = self._launches
        took = np.where(launches["status"] == 0, np.nan_to_num(launches["took"]) + 1e-12, 0)
        order = np.lexsort((took, launches["amount"]))
        ends = np.cumsum(took[order])
        return [int(order[np.searchsorted(ends, ends[-1] * share)]) + 1 for share in shares]

    def typical_launch(self) -> int:
        return self.launches_at([0.5])[0]

    def similar(self, number: int) -> SimilarLaunches | None:
        """Undisturbed launches like that one; else disturbed ones; else itself, which is cold."""
        launches = self._launches
        if number > len(launches):
            return None
        own = launches[number - 1 : number]
        choices = (
            nearest_like(launches.compress(~launches["disturbed"]), own[0]),
            nearest_like(launches, own[0]),
            own.compress(own["timed"]),
        )
        like = next((rows for rows in choices if len(rows)), None)
        if like is None:
            return None
        is_queued = np.mean(like["ready"] > like["end"]) > 0.5
        return SimilarLaunches(
            median_s=float(np.median(like["took"])),
            count=len(like),
            conditions="cold" if like["cold"].all() else "queued" if is_queued else "idle",
            lead=self._lead(like),
            on_new_memory=bool(np.mean(like["fresh_bytes"] > 0) > 0.5),
            after_pause=bool(like["disturbed"].all()),
        )

    def with_likes(self, capture: Capture) -> Capture:
        """A launch of another size, or that takes another time, does other work than this one."""
        own, rows = self._launches[capture.launch_number - 1 : capture.launch_number], self.launches
        if not (len(own) and (running_s := Spans.on_device(rows).total)):
            return capture
        is_like = _are_near(rows["amount"].astype(float), float(own["amount"][0]), _LIKE_SIZE)
        if capture.traced_s:
            took, traced_s = rows["took"] + _LAUNCH_NOISE_S, capture.traced_s + _LAUNCH_NOISE_S
            is_like &= _are_near(took, traced_s, _LIKE_TIME)
        like = Spans.on_device(rows.compress(is_like))
        return replace(
            capture,
            like_launches=int(is_like.sum()),
            like_share=like.total / running_s,
            like_loop_share=_share(like, self.loop),
        )

    def _lead(self, launches: Table) -> IdlePeriod:
        """From the command before each on the device."""
        commands = self.process.commands
        commands = commands.compress(commands["device"] == launches["device"][0])
        before = commands.take(np.searchsorted(commands["index"], launches["index"]) - 1)
        is_transfer = is_call(before, *fmt.READS, *fmt.WRITES)
        since = np.where(is_transfer, before["ready"], before["ran_to"])
        rest_s = np.nan_to_num(launches["start"] - since)
        moved = (before["amount"] * is_call(before, *kind) for kind in (fmt.READS, fmt.WRITES))
        return IdlePeriod(
            max(float(np.median(rest_s)), 0), *(int(np.median(each)) for each in moved)
        )


def _are_near(values: Table, other: float, factor: float) -> Table:
    return (values <= factor * other) & (other <= factor * values)


def _share(running: Spans, loop: Spans | None) -> float | None:
    return min(running.during(loop) / loop.total, 1) if loop else None


def traced_kernels(
    processes: Sequence[Process], wall_s: float, loop: Spans | None
) -> list[TracedKernel]:
    """The hottest first."""
    alike: dict[int, list[tuple[Process, KernelNote, Table]]] = defaultdict(list)
    for process in processes:
        for rows in grouped(process.launches, "code"):
            if note := process.kernels.get(rows["code"][0]):
                alike[note.digest].append((process, note, rows))
    kernels = [_kernel(parts, wall_s, loop) for parts in alike.values()]
    kernels += _in_command_buffers(processes)
    return sorted(kernels, key=lambda kernel: -kernel.summary.total_s)


def _in_command_buffers(processes: Sequence[Process]) -> Iterator[TracedKernel]:
    """These launches are counted. Their time is in their command buffer's."""
    found: dict[int, TracedKernel] = {}
    for process in processes:
        for held in process.noted(CommandsNote):
            runs = process.launches.compress(process.launches["code"] == held.kernel)
            for code, count in held.launches if len(runs) else ():
                if not (note := process.kernels.get(code)):
                    continue
                kernel = found.get(note.digest) or _untimed(process, note, runs)
                launches = kernel.summary.launches + count * len(runs)
                summary = replace(kernel.summary, launches=launches)
                found[note.digest] = dataclasses.replace(kernel, summary=summary)
    yield from found.values()


def _untimed(process: Process, note: KernelNote, runs: Table) -> TracedKernel:
    device = process.devices.get(int(runs["device"][0]))
    summary = KernelSummary(
        name=note.name,
        options=note.options,
        device=device.name if device else "unknown",
        launches=0,
        timed_launches=0,
        total_s=0,
        median_s=None,
        share=0,
        stack=process.sites[runs["site"][0]],
        note=Note("run.in-command-buffer"),
    )
    return TracedKernel(summary, note.digest, device, process, note.id, runs[:0], None)


def _kernel(
    parts: list[tuple[Process, KernelNote, Table]], wall_s: float, loop: Spans | None
) -> TracedKernel:
    process, note, own = max(parts, key=lambda part: np.nansum(part[2]["took"]))
    rows = np.concatenate([rows for _, _, rows in parts]) if len(parts) > 1 else own
    known = rows["took"][~np.isnan(rows["took"])]
    device = process.devices.get(int(np.bincount(own["device"].clip(0)).argmax()))
    running = Spans.on_device(rows)
    is_buffer = own["call"][0] == fmt.ApiCall.EnqueueCommandBufferKHR
    summary = KernelSummary(
        name=note.name,
        options=note.options,
        device=device.name if device else "unknown",
        launches=len(rows),
        timed_launches=int(np.count_nonzero(rows["timed"])),
        total_s=float(known.sum()),
        median_s=float(np.median(known)) if len(known) else None,
        share=min(running.total / wall_s, 1),
        loop_share=_share(running, loop),
        stack=process.sites[int(np.bincount(own["site"]).argmax())],
        note=Note("run.in-command-buffer") if is_buffer else None,
    )
    return TracedKernel(summary, note.digest, device, process, note.id, rows, loop)
