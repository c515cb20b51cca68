"""A trace as Trace Event JSON, which Perfetto opens."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from clwhy.records.files import write_whole
from clwhy.records.run import place
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, call_name, is_call
from clwhy.trace.read import Process, Trace

MOST_CALLS = 50_000
_HIDDEN = (
    ApiCall.ClockReads,
    ApiCall.RetainEvent,
    ApiCall.ReleaseEvent,
    ApiCall.GetEventProfilingInfo,
)
_OWN = {
    ApiCall.Pause: "clwhy: capture or check",
    ApiCall.Drain: "clwhy: wait for the queue",
    ApiCall.GiveUp: "clwhy: a wait that was given up",
    ApiCall.Placement: "first upload",
}
_COLUMNS = (
    *("call", "status", "site", "thread", "queue", "device", "start", "end", "ran_from", "ran_to"),
    *("timed", "subject", "code", "amount", "detail", "event"),
)
_FIRST_LANE = 1 << 30  # above every thread's id
_VALUE, _LOCAL = 1, 2

Event = dict[str, Any]


class _Slice(msgspec.Struct, gc=False):
    name: str
    ts: float
    dur: float
    pid: int
    tid: int
    args: Event
    ph: str = "X"


def write_timeline(trace: Trace, path: Path) -> bool:
    """Returns whether all of the run is in it."""
    events: list[Event | _Slice] = []
    whole = True
    for process in trace.processes:
        rows = np.flatnonzero(~is_call(process.calls, *_HIDDEN))
        shown = np.cumsum(process.calls["call"][rows] != ApiCall.SetKernelArg)
        kept = rows[shown <= MOST_CALLS // len(trace.processes)]
        whole &= len(kept) == len(rows)
        events += _Tracks(process).events(kept)
    document = msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ns"})
    write_whole(path, document, private=True)  # it holds the values of arguments
    return whole


class _Tracks:
    def __init__(self, process: Process):
        self.process = process
        self.places = [place(site) for site in process.sites]
        self.arguments: dict[int, dict[int, str]] = defaultdict(dict)  # by kernel object
        self.lanes: dict[int, list[list[Any]]] = defaultdict(list)  # by queue: a track and its end
        self.lane_count = 0
        self._geometry = cache(self._describe_geometry)

    def events(self, rows: fmt.Table) -> Iterator[Event | _Slice]:
        process = self.process
        yield self._label("process_name", process.pid, f"{process.name} {process.pid}")
        for thread in np.unique(process.calls["thread"][rows]).tolist():
            yield self._label("thread_name", thread, "host thread")
        columns = (process.calls[name][rows].tolist() for name in _COLUMNS)
        for row, *values in zip(rows.tolist(), *columns, strict=True):
            call = dict(zip(_COLUMNS, values, strict=True))
            if call["call"] == ApiCall.SetKernelArg and not call["status"]:
                self.arguments[call["subject"]][call["code"]] = _argument(call)
                continue
            name = _OWN.get(call["call"]) or call_name(call["call"])
            details = {"site": self.places[call["site"]], "status": call["status"]}
            details = {key: value for key, value in details.items() if value}
            yield self._slice(name, call["thread"], call["start"], call["end"], details)
            if call["ran_to"] >= call["ran_from"]:
                yield from self._command(call, row, details)

    def _command(self, call: Event, row: int, details: Event) -> Iterator[Event | _Slice]:
        details = details | {"times": "measured" if call["timed"] else "estimated"}
        if call["call"] in fmt.LAUNCHES:
            name = self.process.kernel_name(call["code"])
            arguments = sorted(self.arguments[call["subject"]].items())
            details |= self._geometry(int(self.process.geometry_rows[row]))
            details["arguments"] = ", ".join(text for _, text in arguments)
        else:
            name = call_name(call["call"]).removeprefix("clEnqueue")
            details |= {"bytes": call["amount"], "memory": call["subject"]}
        # Slices of one track may not overlap, and those of an out-of-order queue do.
        lanes = self.lanes[call["queue"]]
        lane = next((lane for lane in lanes if lane[1] <= call["ran_from"]), None)
        if lane is None:
            self.lane_count += 1
            lanes.append(lane := [_FIRST_LANE + self.lane_count, 0])
            device = self.process.devices.get(call["device"])
            label = f"queue {call['queue']} on {device.name if device else 'a device'}"
            yield self._label("thread_name", lane[0], label)
        lane[1] = call["ran_to"]
        yield self._slice(name, lane[0], call["ran_from"], call["ran_to"], details)

    def _describe_geometry(self, at: int) -> Event:
        if at < 0:
            return {}
        *sizes, dimensions = self.process.geometries[at].item()
        named = zip(("global", "offset", "local"), sizes, strict=True)
        lists = {name: values[:dimensions].tolist() for name, values in named}
        return {name: "x".join(map(str, values)) for name, values in lists.items() if any(values)}

    def _slice(self, name: str, track: int, start: float, end: float, details: Event) -> _Slice:
        ts, until = round(start * 1e6, 3), round(end * 1e6, 3)
        return _Slice(name, ts, round(until - ts, 3), self.process.pid, track, details)

    def _label(self, kind: str, track: int, text: str) -> Event:
        where = {"pid": self.process.pid, "tid": track}
        return {"ph": "M", "name": kind, "args": {"name": text}} | where


def _argument(call: Event) -> str:
    """The trace has no types, so a value is shown as its first bytes."""
    if call["event"] == _VALUE:
        first = struct.pack("Q", call["detail"])[: call["amount"]]
        return f"{int.from_bytes(first, 'little'):#x}" + ("..." if call["amount"] > 8 else "")
    return f"local {call['amount']} B" if call["event"] == _LOCAL else f"object {call['detail']}"
