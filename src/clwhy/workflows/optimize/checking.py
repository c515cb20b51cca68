"""Verifies fixes inside the program, and finds the one to blame by bisection."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from clwhy.cases.arguments import BufferArgument
from clwhy.measure.subject import with_unordered_lists
from clwhy.records.note import Note
from clwhy.records.optimization import Checked
from clwhy.records.outputs import Agreement
from clwhy.runtime.agreement import in_one_order, worst
from clwhy.substitution.log import FixUse, SampledOutput
from clwhy.workflows.optimize.candidate import FixOnTrial, kept, names
from clwhy.workflows.optimize.outputs import Outputs, Reference, within
from clwhy.workflows.optimize.runs import ProgramRun, Runner, ending_words, unrepeatable

# Beyond the first, to see what varies by itself. Where anything does, the rest may now and then.
_MOST_PLAIN_RUNS, _MOST_IF_IT_VARIES = 2, 6
_MOST_TRIES = 3  # of one run, for a program that fails now and then


@dataclass
class _Variation:
    """What has differed between plain runs."""

    runs: int = 0
    readbacks: set[int] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    in_amounts: bool = False


def drop_unsteady(candidates: Sequence[FixOnTrial], fault: str) -> None:
    """Together they fail only now and then, so no bisection could find the one to blame."""
    for one in candidates:
        one.drop("wrong", Note("optimize.now-and-then", fault=fault))


class Checker:
    def __init__(
        self, runner: Runner, reference: Reference, ending: int | None, tolerance: float | None
    ):
        self.checked: Checked | None = None  # of the run with all that are kept
        self.failures: list[int | None] = []  # how plain runs ended, where it was not as usual
        self._runner, self._reference, self._tolerance = runner, reference, tolerance
        self._ending, self._varies = ending, _Variation()
        self._sound: list[FixOnTrial] = []  # those of `checked`
        self._faults: dict[tuple[FixOnTrial, ...], str] = {}

    def keep_sound(self, candidates: Sequence[FixOnTrial]) -> None:
        """Just those that stay were right together. The first has the best claim."""
        while kept(candidates) not in ([], self._sound):
            self._extend([], kept(candidates))

    @contextmanager
    def run(
        self, why: str, fixes: Sequence[str] = (), checks: bool = False
    ) -> Iterator[ProgramRun]:
        """One that fails as plain runs do is made again. Only one with fixes can come failed."""
        for tries_left in reversed(range(_MOST_TRIES)):
            with self._runner.run(why, fixes, checks) as run:
                if run.ending != self._ending and not fixes:
                    self.failures.append(run.ending)
                elif run.ending == self._ending or not (tries_left and self._is_usual(run.ending)):
                    yield run
                    return
        raise unrepeatable(run.ending)

    def wrong_ending(self, run: ProgramRun) -> str | None:
        return None if run.ending == self._ending else ending_words(run.ending)

    def _is_usual(self, failure: int | None) -> bool:
        if failure not in self.failures and self._may_run_plainly:
            self._run_plainly()
        return failure in self.failures

    def _extend(self, sound: list[FixOnTrial], more: list[FixOnTrial]) -> list[FixOnTrial]:
        while more:
            fault = self._fault([*sound, *more])
            if fault is None:
                return kept([*sound, *more])
            if kept([*sound, *more]) != [*sound, *more]:  # a sampled launch showed the culprit
                sound, more = kept(sound), kept(more)
            elif len(more) == 1:
                more.pop().drop("wrong", fault)
            else:
                half = len(more) // 2
                sound, more = self._extend(sound, more[:half]), more[half:]
        return sound

    def _fault(self, candidates: list[FixOnTrial]) -> str | None:
        with self.run("checking the fixes", names(candidates), checks=True) as run:
            outputs = self._runner.outputs(run.trace)
            faults = [self._sampled(one, run.uses.get(one.name, FixUse())) for one in candidates]
        differences = self._reference.differences(outputs)
        fault = next(filter(None, faults), None) or self.wrong_ending(run)
        if not fault and any(use.faults for use in run.uses.values()):
            fault = Note("optimize.device-fault")
        while not fault and self._may_run_plainly and self._unexplained(outputs, differences):
            self._run_plainly()
        if fault := fault or self._unexplained(outputs, differences):
            self._faults[tuple(candidates)], self._sound = fault, []
            return fault
        if earlier := self._faults.get(tuple(candidates)):
            drop_unsteady(candidates, earlier)
            return None
        self._runner.has_spoilt_files = False
        self.checked, self._sound = self._summary(differences), candidates
        for one in candidates:
            self._require_evidence(one, run.uses.get(one.name, FixUse()))
        return None

    @property
    def _may_run_plainly(self) -> bool:
        varies = self._varies
        has_varied = varies.readbacks or varies.files or varies.in_amounts
        return varies.runs < (_MOST_IF_IT_VARIES if has_varied else _MOST_PLAIN_RUNS)

    def _run_plainly(self) -> None:
        varies, reference = self._varies, self._reference
        varies.runs += 1
        with self.run("to see what varies without fixes", checks=True) as run:
            outputs = self._runner.outputs(run.trace)
        differences = reference.differences(outputs)
        before = deepcopy(varies)
        varies.files |= reference.other_files(outputs)
        varies.in_amounts |= differences is None
        varies.readbacks |= {at for at, one in (differences or {}).items() if not one.same}
        if varies != before:  # that may explain them
            self._faults.clear()

    def _unexplained(
        self, outputs: Outputs, differences: dict[int, Agreement] | None
    ) -> str | None:
        varies, count = self._varies, len(self._reference.outputs.readbacks)
        if differences is None and not varies.in_amounts:
            return Note("optimize.other-reads", count=len(outputs.readbacks), plain=count)
        for at, found in ({} if varies.in_amounts else differences or {}).items():
            if not (found.same or at in varies.readbacks):
                error = found.largest_error or None
                by = error and Note("optimize.by", error=error)
                return Note("optimize.other-read", number=at + 1, count=count, by=by)
        if files := sorted(self._reference.other_files(outputs) - varies.files):
            return Note("optimize.other-file", file=files[0])
        return None

    def _summary(self, differences: dict[int, Agreement] | None) -> Checked:
        outputs, varies = self._reference.outputs, self._varies
        varying = range(len(outputs.readbacks)) if varies.in_amounts else varies.readbacks
        close = {at: one for at, one in (differences or {}).items() if at not in varying}
        return Checked(
            readbacks=len(outputs.readbacks),
            bytes=sum(one.size for one in outputs.readbacks),
            close=len(close),
            in_part=sum(
                len(outputs.readbacks[at].data) < outputs.readbacks[at].size for at in close
            ),
            varying=len(varying),
            amounts_vary=varies.in_amounts,
            largest_error=worst(close.values()).largest_error,
            files=tuple(name for name in outputs.files if name not in varies.files),
            varying_files=tuple(sorted(varies.files)),
        )

    def _sampled(self, candidate: FixOnTrial, use: FixUse) -> str | None:
        """Drops it if a launch that ran both ways shows it wrong."""
        found = [self._judged(candidate, sample) for sample in use.samples]
        telling = [one for one in found if one]
        count = use.same if found and not telling else use.checked
        output = worst(telling) if count else None
        candidate.summary = replace(candidate.summary, checked_launches=count, output=output)
        if output is None or output.same:
            return None
        candidate.drop("wrong", reason := Note("optimize.other-launch", how=output.difference))
        return reason

    def _judged(self, candidate: FixOnTrial, sample: SampledOutput) -> Agreement | None:
        """None: the original does not agree with itself there."""
        assert candidate.replay
        assert candidate.replay.subject
        buffer = with_unordered_lists(candidate.replay.subject).runnable.arguments[sample.position]
        assert isinstance(buffer, BufferArgument)

        def against_the_original(path: Path) -> Agreement:
            arrays = [np.fromfile(one, buffer.dtype) for one in (sample.expected, path)]
            if buffer.unordered:
                arrays = [in_one_order({buffer.name: one})[buffer.name] for one in arrays]
            return within(buffer.name, arrays[0], arrays[1], self._tolerance)

        if sample.again and not against_the_original(sample.again).same:
            return None
        return against_the_original(sample.got)

    def _require_evidence(self, candidate: FixOnTrial, use: FixUse) -> None:
        assert self.checked
        summary = replace(
            candidate.summary, uses=use.substituted, turned_away=sum(use.turned_away.values())
        )
        candidate.summary = summary
        is_blind = self.checked.varying or not (self.checked.readbacks or self.checked.files)
        if use.left_out:
            candidate.drop("unused", Note("optimize.left-out", what=use.left_out))
        elif not use.substituted:
            candidate.drop("unused", Note("optimize.unused"))
        elif summary.kernel and is_blind and not summary.checked_launches:
            candidate.drop("unproved", Note("optimize.unproved"))
