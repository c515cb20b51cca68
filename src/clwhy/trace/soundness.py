"""Refuses a trace that is too large, and leaves out records that the layer cannot have written."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from clwhy.records.errors import InputError
from clwhy.records.units import size
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, is_call
from clwhy.trace.recording import Recording

MOST_RECORDS = 1 << 24  # of all processes: twice what the layer writes for one
_WINDOW_BYTES = 8192 * fmt.RECORD.itemsize  # a file grows by this much
_LONGEST_S = 1e7
_LINGERING_S = 60  # a child may outlive the program
_MOST_AMOUNT = 1 << 62


def check_size(logs: Iterable[Path], folder: Path) -> None:
    total, most = sum(path.stat().st_size for path in logs), MOST_RECORDS * fmt.RECORD.itemsize
    if total > most:
        raise InputError(
            f"The trace has {size(total)} of calls, and the limit is {size(most)}. Move some "
            f"processes' .calls files out of {folder}, and run this again without the program."
        )


def sound_records(path: Path, recording: Recording) -> tuple[Table, bool]:
    """With the damaged ones emptied, and whether any were damaged or cut off."""
    nbytes = path.stat().st_size
    records = np.fromfile(path, fmt.RECORD, nbytes // fmt.RECORD.itemsize)
    start, end = records["start_ns"], records["end_ns"]
    last_ns = recording.start_ns + 1e9 * ((recording.span_s or _LONGEST_S) + _LINGERING_S)
    sound = (start >= recording.start_ns) & (start <= last_ns) & (end <= last_ns)
    sound &= (end >= start) | (end == 0)
    sound &= (records["queue"] <= len(records)) & is_call(records, *ApiCall)
    # A launch that the driver refused may have any size.
    sound &= (records["amount"] < _MOST_AMOUNT) | (records["status"] != 0)
    sound &= records["fresh_bytes"] < _MOST_AMOUNT
    on_device = is_call(records, ApiCall.DeviceTimes)  # on the device's clock
    sound[on_device] = (end - start <= last_ns - recording.start_ns)[on_device]
    sound |= on_device & (end < start)  # a driver's fault, which leaves the command untimed
    sound |= is_call(records, ApiCall.Geometry) | (records["call"] == 0)
    records["call"][~sound] = 0
    return records, bool(nbytes % _WINDOW_BYTES or not sound.all())
