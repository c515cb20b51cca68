"""Experiments that let a group reserve its places in a list, or in bins, at once."""

from collections.abc import Iterator, Sequence

from clwhy.rules.measured.evidence import Attempt, Evidence
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.spreading import power_of_two
from clwhy.transforms.memory.queue_appends import QueueAppends, deferrable_appends, entry_bytes

_CHANGE = "Queue each group's entries in local memory, and reserve their places with one atomic"
_ORDER = "Their order changes, also among those of one work-item."
_SPARE = 1.5  # room in a queue, over what a group needs in the mean
_SHARES = (8, 16, 4, 32, 2, 1)


def queued_appends(evidence: Evidence, room_bytes: int, shares: Sequence[int]) -> Iterator[Attempt]:
    """`shares` are those that leave the device enough groups."""
    attempts = _queued_appends(evidence, room_bytes, max(shares))
    return evidence.unless_refused(f"{_CHANGE}.", attempts)


def _queued_appends(evidence: Evidence, room_bytes: int, most_share: int) -> Iterator[Attempt]:
    setting = evidence.setting()
    found = deferrable_appends(setting)
    most = power_of_two(max(room_bytes // sum(entry_bytes(setting, one) for one in found), 1))
    counts = evidence.counts_of(append.access for append in found)
    each = _SPARE * max((count.count for count in counts), default=0) / evidence.launch.groups

    def make(share: int) -> Iterator[Attempt]:
        capacity = min(2 * power_of_two(max(int(each * share), evidence.wave_size) - 1), most)
        more = f", with {share} times the work for each work-item" * (share > 1)
        yield evidence.attempt(f"{_CHANGE}{more}. {_ORDER}", QueueAppends(capacity, share))

    fitting = [n for n in _SHARES if n == 1 or (n <= most_share and each * n <= _SPARE * most)]
    yield from tunable(make, share=fitting)
