"""Times a captured launch, and its fix, under the conditions that it had in its program."""

import statistics
import time
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.records.note import Note
from clwhy.records.replay import MemoryLayout
from clwhy.records.run import Capture
from clwhy.runtime.replay import first_launch_s, later_launch_s
from clwhy.runtime.worker import Worker
from clwhy.trace.captures import Saved
from clwhy.workflows.run.kernels import SimilarLaunches

_ALIKE, _MATCHING = 1.25, 1.1
_LAUNCH_NOISE_S = 5e-6
_COLD_SAMPLES, _COLD_S = 5, 2.5


@dataclass(frozen=True)
class ReplayTimer:
    worker: Worker
    like: SimilarLaunches
    saved: Saved

    def replayed(self, capture: Capture, runnable: Runnable, fits_in_cache: bool) -> Capture:
        traced_s, replayed_s = self.like.median_s, self.time_s(runnable)
        is_too_quick = replayed_s < traced_s and not _within(_ALIKE, traced_s, replayed_s)
        if is_too_quick and fits_in_cache and self.like.conditions != "cold":
            evicted_s = self.time_s(runnable, evicted=True)
            if _within(_ALIKE, traced_s, evicted_s) and evicted_s > _MATCHING * replayed_s:
                return replace(capture, replayed_s=evicted_s, evicted=True)
        return replace(capture, replayed_s=replayed_s)

    def time_s(self, runnable: Runnable, evicted: bool = False) -> float:
        like, worker = self.like, self.worker
        arguments = list(enumerate(self.saved.note.arguments))
        layout = MemoryLayout(
            {at: argument.address for at, argument in arguments if argument.address},
            frozenset(at for at, argument in arguments if argument.unused and like.on_new_memory),
        )
        if like.conditions != "cold":
            lead = like.lead if like.conditions == "idle" else None
            return worker.call(later_launch_s, runnable, layout, lead, evicted)
        times_s: list[float] = []
        deadline = time.monotonic() + _COLD_S
        while len(times_s) < _COLD_SAMPLES and time.monotonic() < deadline:
            if worker.device.kind == "cpu":
                worker.stop()  # an old process hands out memory whose pages are already mapped
            times_s.append(worker.call(first_launch_s, runnable, layout))
        return statistics.median(times_s)


def only_the_replay_matches(capture: Capture) -> bool:
    """Then the replay says what a fix is worth to the program, and the steady state does not."""
    traced_s, replayed_s = capture.traced_s, capture.replayed_s
    if not (traced_s and replayed_s and _is_unsteady(capture)):
        return False
    return capture.evicted or _within(_MATCHING, traced_s, replayed_s)


def doubt(capture: Capture) -> str | None:
    """`explain` measures its gains in the steady state."""
    if not (capture.traced_s and capture.steady_s and _is_unsteady(capture)):
        return None
    took = Note("run.took", traced_s=capture.traced_s, steady_s=capture.steady_s)
    if not capture.replayed_s:
        return Note("run.not-replayed", took=took)
    if capture.evicted:
        cause = Note("run.evicted")
    elif only_the_replay_matches(capture):
        cause = Note("run.conditions-matter")
    else:
        cause = Note("run.replay-differs")
    if not capture.fixed_s:
        return Note("run.unsteady", took=took, cause=cause)
    return Note(
        "run.unsteady-fixed",
        took=took,
        cause=cause,
        replayed_s=capture.replayed_s,
        fixed_s=capture.fixed_s,
    )


def _is_unsteady(capture: Capture) -> bool:
    traced_s, steady_s = capture.traced_s, capture.steady_s
    return bool(traced_s and steady_s and not _within(_ALIKE, traced_s, steady_s))


def _within(factor: float, one_s: float, other_s: float) -> bool:
    return max(one_s, other_s) <= factor * min(one_s, other_s) + _LAUNCH_NOISE_S
