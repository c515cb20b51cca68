"""Times plain and fixed runs in turn, and drops the fixes that gain nothing there."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from clwhy.records.finding import Gain
from clwhy.records.note import Note
from clwhy.records.optimization import TimePair
from clwhy.substitution.log import FixUse
from clwhy.workflows.optimize.candidate import FixOnTrial, kept, names
from clwhy.workflows.optimize.checking import Checker, drop_unsteady
from clwhy.workflows.optimize.run_times import RunTimes
from clwhy.workflows.optimize.runs import Runner

# Student's t for 95%, by the number of pairs.
_T = {3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571, 7: 2.447, 8: 2.365, 9: 2.306, 10: 2.262, 11: 2.228}
_NOISE = 0.02  # a gain whose interval lies this near to 1 is plainly none
_LEAST_GAIN = 1.03  # of the time that a fix bears on
_PATIENCE_S, _MORE_PATIENCE = 30.0, 2  # for the whole run's gain; times that for a fix's own


@dataclass
class Pairs:
    plain: list[RunTimes] = field(default_factory=list)
    fixed: list[RunTimes] = field(default_factory=list)
    loading_s: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # Fixes of the host bear on the same times, so each is set against runs with all the others.
    without: dict[str, list[RunTimes]] = field(default_factory=dict)

    def of(self, time_s: Callable[[RunTimes], float]) -> TimePair | None:
        """None if a run lacks that time."""
        times = np.array([[*map(time_s, side)] for side in (self.plain, self.fixed)])
        if times.shape[1] not in _T or not (times > 0).all():
            return None
        plain, fixed = np.log(times)
        ratios = plain - fixed
        half = _T[len(ratios)] * ratios.std(ddof=1) / np.sqrt(len(ratios))
        factor, low, high = np.exp(ratios.mean() + np.array([0, -half, half])).tolist()
        plain_s, fixed_s = np.exp([plain.mean(), fixed.mean()]).tolist()
        return TimePair(plain_s, fixed_s, Gain(factor, "fix", low, high))

    @property
    def whole_run(self) -> TimePair | None:
        return self.of(lambda run: run.wall_s)

    @property
    def main_loop(self) -> TimePair | None:
        """Only if all runs have the same one."""
        opening = next(iter(self.plain[0].round_s), "") if self.plain else ""
        return self.of(lambda run: run.round_s.get(opening, 0))

    def own(self, candidate: FixOnTrial) -> TimePair | None:
        return Pairs(self.without.get(candidate.name, self.plain), self.fixed).of(candidate.cost_s)

    def net_saving_s(self, candidate: FixOnTrial) -> float:
        own = self.own(candidate)
        loading_s = statistics.median(self.loading_s[candidate.name])
        return (own.plain_s - own.fixed_s if own else 0) - loading_s


def keep_faster(runner: Runner, checker: Checker, candidates: Sequence[FixOnTrial]) -> Pairs:
    """Returns the runs with just those that are kept in the end."""
    patience_s = _PATIENCE_S
    while active := kept(candidates):
        pairs = _in_turn(runner, checker, active, patience_s)
        if kept(active) and not _drop_useless(active, pairs):
            return pairs
        checker.keep_sound(candidates)
        patience_s /= 2
    return Pairs()


def _drop_useless(active: list[FixOnTrial], pairs: Pairs) -> bool:
    """False: all stay."""
    for one in active:
        one.summary = replace(one.summary, in_program=pairs.own(one))
    useless = {one: why for one in active if (why := _why_useless(one, pairs))}
    # Of two that do the same job, each seems useless beside the other.
    overlapping = sorted(
        (one for one in useless if one.name in pairs.without), key=pairs.net_saving_s
    )
    for one, why in useless.items():
        if one not in overlapping[1:]:
            one.drop("no-gain", why)
    if not useless and (whole := pairs.whole_run) and _is_a_loss(whole, active, pairs):
        least = min(active, key=pairs.net_saving_s)
        least.drop("no-gain", Note("optimize.run-slower", factor=1 / whole.gain.factor))
    return kept(active) != active


def _is_a_loss(whole: TimePair, active: list[FixOnTrial], pairs: Pairs) -> bool:
    """It seems slower, and noise cannot hide what the fixes claim to save: they cost elsewhere."""
    claimed_s = sum(map(pairs.net_saving_s, active))
    most_saved_s = whole.plain_s * (1 - 1 / (whole.gain.high or 1))
    return whole.gain.factor < 1 and most_saved_s < claimed_s


def _in_turn(
    runner: Runner, checker: Checker, candidates: list[FixOnTrial], patience_s: float
) -> Pairs:
    pairs, began, every = Pairs(), time.monotonic(), names(candidates)
    sides = [([], pairs.plain), (every, pairs.fixed)]
    of_the_host = [one.name for one in candidates if not one.summary.kernel]
    for name in of_the_host if len(of_the_host) > 1 else ():
        sides.append(([one for one in every if one != name], pairs.without.setdefault(name, [])))
    while not _is_settled(pairs, candidates, (time.monotonic() - began) / patience_s):
        for fixes, side in sides:
            with checker.run("timed, " + ("fixed" if fixes else "plain"), fixes) as run:
                if fault := checker.wrong_ending(run):
                    drop_unsteady(candidates, fault)
                    return pairs
                times = RunTimes.of(run.trace)
            runner.has_spoilt_files = False
            side.append(times.for_the_work_of(pairs.plain[0]) if pairs.plain else times)
            for name in every if side is pairs.fixed else ():
                pairs.loading_s[name].append(run.uses.get(name, FixUse()).loading_s)
        sides.reverse()  # against drift
    return pairs


def _is_settled(pairs: Pairs, candidates: list[FixOnTrial], waited: float) -> bool:
    count = len(pairs.plain)
    if count < min(_T) or count == max(_T):
        return count == max(_T)
    if waited < _MORE_PATIENCE and not all(_is_clear(pairs.own(one)) for one in candidates):
        return False
    is_last_round = not any(_why_useless(one, pairs) for one in candidates)
    whole = pairs.whole_run
    patience = _MORE_PATIENCE if whole and whole.gain.factor * _LEAST_GAIN < 1 else 1
    return not is_last_round or waited > patience or _is_clear(whole)


def _is_clear(times: TimePair | None) -> bool:
    """Half of a gain must be sure: to stop as soon as any of it is would favour lucky runs."""
    if times is None:
        return True
    return (times.gain.low or 0) ** 2 > max(times.gain.factor, 1) or (
        times.gain.high or 1
    ) < 1 + _NOISE


def _why_useless(candidate: FixOnTrial, pairs: Pairs) -> str | None:
    own = pairs.own(candidate)
    if own is None:
        return Note("optimize.not-timed")
    if not own.is_faster or own.gain.factor < _LEAST_GAIN:
        gain = own.gain
        found = Note("optimize.no-gain", factor=gain.factor, low=gain.low, high=gain.high)
        return found.then(Note("optimize.too-noisy") if own.is_open else None)
    if (net_s := pairs.net_saving_s(candidate)) <= 0:
        saved_s = own.plain_s - own.fixed_s
        return Note("optimize.costs-more", saved_s=saved_s, loading_s=saved_s - net_s)
    return None
