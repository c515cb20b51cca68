"""What a kernel's or a buffer's first command costs over the later ones."""

from dataclasses import dataclass

import numpy as np

from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag, is_call
from clwhy.trace.read import Process
from clwhy.trace.spans import Seconds, Spans, is_first, positions_by

_ABOVE_USUAL = 3
_SLOWER_RUN = 1.5
_LEAST_DELAY_S = 1e-4
_SLOWEST_ALLOCATION = 1e8  # bytes a second; a longer run has another cause
# Generous for allocating and uploading: a delay past this is not the memory's.
_ALLOCATION_S, _ALLOCATION_S_PER_BYTE = 0.005, 3e-9


@dataclass(frozen=True)
class FirstUses:
    commands: Table
    new_kernel: Table  # or an old one with a new group size, which some drivers compile for
    delay_s: Seconds  # the host stood in a call, the device idle, and the command had not begun
    slower_s: Seconds  # on the device, over the same command later
    spans: Spans

    @property
    def too_long_for_memory(self) -> Table:
        limit_s = _ALLOCATION_S + self.commands["fresh_bytes"] * _ALLOCATION_S_PER_BYTE
        return np.asarray(self.delay_s > limit_s)

    @property
    def compiled(self) -> Table:
        """Too little memory was new to explain the delay."""
        is_old = self.commands["fresh_bytes"] == 0
        return np.asarray(self.new_kernel & (self.too_long_for_memory | is_old))


def first_uses(process: Process, stalled: Spans) -> FirstUses:
    commands = process.commands
    new_kernel = _new_kernels(process)
    is_new = new_kernel | (commands["fresh_bytes"] > 0)
    delay = stalled.within(commands["ready"], commands["ran_from"])
    ordinary = delay[~is_new & commands["timed"]]
    usual, high = np.percentile(ordinary, [50, 90]) if len(ordinary) else (0, 0)
    stands_out = is_new & (delay > max(_ABOVE_USUAL * high, _LEAST_DELAY_S))
    delay = np.where(stands_out & ~has_flag(commands, fmt.WAITS), delay - usual, 0)
    _drop_chance_delays(commands, delay, np.flatnonzero(is_new & ~new_kernel))
    late = commands[delay > 0]
    waits = Spans.of(late["ready"], late["ran_from"] - usual) - ~stalled

    placements = process.only(ApiCall.Placement)
    following = np.searchsorted(commands["index"], placements["index"])
    placements = placements[following < len(commands)]
    delay[following[following < len(commands)]] += placements["end"] - placements["start"]

    slower = _slower_runs(commands)
    slow = commands[slower > 0]
    runs = Spans.of(slow["ran_from"], slow["ran_from"] + slower[slower > 0])
    spans = Spans.union(waits, runs, Spans.in_calls(placements))
    kept = delay + slower > 0
    return FirstUses(commands[kept], new_kernel[kept], delay[kept], slower[kept], spans)


def _drop_chance_delays(commands: Table, delay: Seconds, fresh: Table) -> None:
    """Allocating delays each buffer of a size alike. A busy machine delays a few of them."""
    for at in positions_by(commands["call"][fresh], commands["fresh_bytes"][fresh], fewest=2):
        rows = fresh[at]
        typical = np.percentile(delay[rows], 50, method="lower")
        delay[rows] = np.where(delay[rows] <= _ABOVE_USUAL * typical, delay[rows], 0)


def _new_kernels(process: Process) -> Table:
    commands = process.commands
    groups = process.group_sizes(np.searchsorted(process.calls["index"], commands["index"]))
    first = is_first(commands["code"], commands["device"], groups)
    return first & is_call(commands, *fmt.LAUNCHES)


def _slower_runs(commands: Table) -> Seconds:
    """Memory that is mapped page by page slows the command that first touches it."""
    slower = np.zeros(len(commands))
    timed = np.flatnonzero(commands["timed"])
    kind = [commands[name][timed] for name in ("call", "code", "amount", "device")]
    for at in positions_by(*kind, fewest=2):
        rows = timed[at]
        took, fresh = commands["took"][rows], commands["fresh_bytes"][rows]
        if fresh.all() or not fresh.any():
            continue
        usual, high = np.percentile(took[fresh == 0], [50, 90])
        explained = (took > _SLOWER_RUN * high) & (took - usual < fresh / _SLOWEST_ALLOCATION)
        slower[rows] = np.where(explained, took - usual, 0)
    return slower
