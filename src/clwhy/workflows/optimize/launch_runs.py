"""Runs of launches that a program repeats, with nothing between them that could observe one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag, is_call
from clwhy.trace.notes import DeviceNote, ExtensionNote
from clwhy.trace.read import Process

_OBSERVERS = (*fmt.named("Enqueue", "GetEvent", "Flush"), *fmt.WAITING)
_UNSEEN_READS = fmt.named("EnqueueCopy", "EnqueueNative", "CreateSubBuffer", "CreateImage")
_OUT_OF_ORDER = 1
_LONGEST, _FEWEST, _MOST_RUNS = 16, 2, 4
_LEAST_SHARE = 0.05  # of the kernels' time
_LATE = 0.9  # so that each kernel's own captures have their room first


@dataclass(frozen=True)
class LaunchRun:
    process: Process
    rows: Table  # of its calls: a line for each time that the run comes

    @property
    def chosen(self) -> Table:
        """The launches of one time, of the usual size."""
        amounts = self.process.calls["amount"][self.rows[:, 0]]
        distances = np.abs(np.log(amounts / np.median(amounts)))
        usual = np.flatnonzero(distances <= distances.min() + np.log(2))
        chosen: Table = self.rows[usual[int(_LATE * (len(usual) - 1))]]
        return chosen

    @property
    def launches(self) -> list[tuple[int, int]]:
        """Those, as `TraceOptions.only` names them."""
        calls, found = self.process.calls, []
        for row in self.chosen:
            code, earlier = calls["code"][row], calls[: row + 1]
            number = np.count_nonzero(is_call(earlier, *fmt.LAUNCHES) & (earlier["code"] == code))
            found.append((self.process.kernels[code].digest, int(number)))
        return found

    @property
    def time_s(self) -> float:
        return float(np.nansum(self.process.calls["took"][self.rows]))

    @property
    def device(self) -> DeviceNote | None:
        return self.process.devices.get(int(self.process.calls["device"][self.rows[0, 0]]))

    @property
    def private(self) -> set[tuple[int, int]]:
        """The launches and positions whose buffers nothing but this run ever took.

        The trace has neither a copy's source nor an image's buffer, so those rule out all.
        """
        process, codes = self.process, self.process.calls["code"][self.rows[0]].tolist()
        is_alone = np.isin(process.launches["code"], codes).sum() == self.rows.size
        if not is_alone or len(process.only(*_UNSEEN_READS)) or process.noted(ExtensionNote):
            return set()
        settings = process.only(ApiCall.SetKernelArg)
        settings = settings.compress(settings["event"] == fmt.OBJECT)
        roles = defaultdict(set)  # of each buffer: kernels and positions
        columns = np.column_stack([settings[name] for name in ("detail", "fresh_bytes", "code")])
        for serial, code, position in np.unique(columns, axis=0).tolist():
            roles[serial].add((code, position))
        places = defaultdict(set)
        for at, row in enumerate(self.chosen):
            for position, serial in objects_of(process, row).items():
                places[serial].add((at, position))
        made = process.only(*fmt.NEW_MEMORY)
        known = {*made["subject"][~has_flag(made, fmt.HOST_DATA)].tolist()}
        known -= {*process.only(*fmt.READS, *fmt.MAPS)["subject"].tolist()}
        found: set[tuple[int, int]] = set()
        for taken in places.values():
            role = {(codes[at], position) for at, position in taken}
            if all(its == role and serial in known for serial, its in roles.items() if its & role):
                found |= taken
        return found


def launch_runs(processes: Sequence[Process]) -> list[LaunchRun]:
    """Those that matter and share a buffer, the heaviest first. Of like processes, one serves."""
    least_s = _LEAST_SHARE * sum(float(np.nansum(one.launches["took"])) for one in processes)
    alike: dict[tuple[int, ...], list[LaunchRun]] = defaultdict(list)
    for process in processes:
        for digests, run in _runs(process):
            alike[digests].append(run)
    heavy = (runs[0] for runs in alike.values() if sum(one.time_s for one in runs) >= least_s)
    return sorted(filter(_shares, heavy), key=lambda run: -run.time_s)[:_MOST_RUNS]


def objects_of(process: Process, row: int) -> dict[int, int]:
    """The serial of each argument of a launch that is an object, by its position."""
    earlier = process.calls[:row]
    is_own = earlier["subject"] == process.calls["subject"][row]
    own = earlier.compress(is_own & (earlier["call"] == ApiCall.SetKernelArg))
    latest = {int(one["code"]): one for one in own[own["status"] == 0]}
    return {at: int(one["detail"]) for at, one in latest.items() if one["event"] == fmt.OBJECT}


def _shares(run: LaunchRun) -> bool:
    taken = [one for row in run.chosen for one in {*objects_of(run.process, row).values()}]
    return len({*taken}) < len(taken)


def _runs(process: Process) -> Iterator[tuple[tuple[int, ...], LaunchRun]]:
    """A run ends where one of its kernels comes again."""
    rows = np.flatnonzero(is_call(process.calls, *_OBSERVERS))
    rows = rows[np.argsort(process.calls["thread"][rows], kind="stable")]
    codes, follows = process.calls["code"][rows].tolist(), _follows(process, rows).tolist()
    starts: dict[tuple[int, ...], list[int]] = defaultdict(list)
    start = 0
    for at in range(1, len(rows) + 1):
        if at == len(rows) or not follows[at] or codes[at] in codes[start:at][:_LONGEST]:
            if 1 < at - start <= _LONGEST:
                starts[tuple(codes[start:at])].append(start)
            start = at
    for kinds, places in starts.items():
        notes = [process.kernels[code] for code in kinds if code in process.kernels]
        programs = {(note.source, note.options) for note in notes}
        if len(places) >= _FEWEST and len(programs) == 1 and len(notes) == len(kinds):
            run = LaunchRun(process, rows[np.add.outer(places, np.arange(len(kinds)))])
            yield tuple(note.digest for note in notes), run


def _follows(process: Process, rows: Table) -> Table:
    """Whether each is a launch right behind another of its range, in one in-order queue."""
    calls, queues = process.calls.take(rows), process.only(*fmt.NEW_QUEUES)
    in_order = queues["queue"][queues["detail"] & _OUT_OF_ORDER == 0]
    places = process.geometry_rows[rows]
    is_fit = (calls["call"] == ApiCall.EnqueueNDRangeKernel) & (calls["status"] == 0)
    is_fit &= (places >= 0) & (calls["amount"] > 0) & np.isin(calls["queue"], in_order)
    follows = np.zeros(len(rows), bool)
    if is_fit.any():
        ranges = process.geometries[places]
        traits = ranges["global"], ranges["offset"], calls["queue"], calls["thread"]
        alike = np.diff(np.column_stack(traits), axis=0) == 0
        follows[1:] = is_fit[1:] & is_fit[:-1] & alike.all(axis=1)
    return follows
