"""Fixes that won on one launch, timed again as the whole sequence, alone and together."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.cases.merge import merged
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.measure.subject import invocation
from clwhy.records.case import Case
from clwhy.records.errors import InputError
from clwhy.records.finding import Combined, Gain, Outcome, Trial
from clwhy.records.note import Note
from clwhy.records.verification import Policy, Verified
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError
from clwhy.verifier.speed import SEQUENCE, win
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.dispatching import candidate_of, fix_fields
from clwhy.workflows.explain.remedies import Fix, Remedies
from clwhy.workflows.explain.sequences.series import Series
from clwhy.workflows.host_change import launch_numbers


@dataclass(frozen=True)
class VerifiedSequence:
    """A changed sequence, measured against the user's."""

    case: Case
    runnable: Runnable
    fixes: tuple[tuple[int, Fix], ...]  # with the launch that each was made for
    gain: Gain
    verified: Verified


class WholeFixes:
    def __init__(self, worker: Worker, series: Series, policy: Policy):
        self.trials: list[Trial] = []
        self.verifier = Verifier(worker, series.runnable, series.surveys, policy)
        self._worker = worker
        self._series = series
        self._by_cause: dict[tuple[int, str, bool], VerifiedSequence] = {}
        self._by_runnable: dict[Runnable, VerifiedSequence | None] = {}
        self._best: VerifiedSequence | None = None

    def of(self, index: int, cause: str, is_rougher: bool) -> VerifiedSequence | None:
        return self._by_cause.get((index, cause, is_rougher))

    @property
    def best_case(self) -> Case | None:
        return self._best.case if self._best else None

    @property
    def combined(self) -> Combined | None:
        if self._best is None:
            return None
        steps = []
        for _, fix in self._best.fixes:
            where = launch_numbers(at + 1 for at in self._reached(fix))
            steps += [f"{where.capitalize()}: {change}" for change in fix.changes]
        return Combined(steps=tuple(steps), **self.fields(self._best))

    def prove(self, index: int, remedies: Remedies) -> None:
        lost = (one for one in remedies.trials if (one.outcome, one.basis) != ("faster", "fix"))
        self.trials += [replace(trial, change=_at(index, trial.change)) for trial in lost]
        for is_rougher, fixes in ((False, remedies.fixes), (True, remedies.rougher)):
            for cause, fix in fixes.items():
                if proof := self._proof(index, fix):
                    self._by_cause[index, cause, is_rougher] = proof
        if remedies.combined:
            self._proof(index, remedies.combined)

    def combine(self) -> None:
        """Adds to the best proof each other launch's best, where the edits are apart and pay."""
        admitted = (p for p in self._by_runnable.values() if p and p.verified.admitted)
        seen: set[int] = set()
        for proof in sorted(admitted, key=lambda p: -p.gain.factor):
            index = proof.fixes[0][0]
            if index not in seen:
                self._best = self._joined(self._best, proof) if self._best else proof
            seen.add(index)

    def fields(self, proof: VerifiedSequence) -> dict[str, Any]:
        made = [(self._series.part(index), fix.package) for index, fix in proof.fixes]
        return fix_fields(self._series.case, proof.case, made, proof.gain, proof.verified)

    def _proof(self, index: int, fix: Fix) -> VerifiedSequence | None:
        """Its output was verified for the whole already."""
        variant = fix.candidate.runnable
        if variant not in self._by_runnable:
            self._by_runnable[variant] = None
            try:
                gain = win(self._worker, self._series.runnable, variant, SEQUENCE)
            except RejectedError as error:
                why, is_slow = error.rejection, error.rejection.outcome == "no-gain"
                detail = Note("explain.lost-in-sequence") if is_slow else why.detail
                self._note(index, fix, why.outcome, why.factor, detail)
            else:
                case = self._series.launching(fix.package.source, [fix.package])
                proof = VerifiedSequence(case, variant, ((index, fix),), gain, fix.verified)
                self._by_runnable[variant] = proof
                self._note(index, fix, "faster", gain.factor)
        return self._by_runnable[variant]

    def _joined(self, best: VerifiedSequence, other: VerifiedSequence) -> VerifiedSequence:
        series, fixes = self._series, (*best.fixes, *other.fixes)
        packages = [fix.package for _, fix in fixes]
        # Two fixes of one kernel, each made without the other, may both hold and yet not together.
        kernels = Counter(one.chain.original.name for one in packages)
        rewritten = (one for one in packages if one.source != series.case.source)
        bare = (replace(series.case, source=proof.case.source) for proof in (best, other))
        joined = merged(series.case, *bare)
        if joined is None or any(kernels[one.chain.original.name] > 1 for one in rewritten):
            return best
        try:
            program = read_program(flatten(joined.source), series.declared[0].predefined)
            candidate = candidate_of(series.runnable, program, packages)
            if candidate.runnable == best.runnable:
                return best
            self.verifier.on_the_case(candidate)
            gain = win(self._worker, series.runnable, candidate.runnable, SEQUENCE)
            if gain.factor <= best.gain.factor:
                return best
            verified = self.verifier.verify(candidate)
        except (RejectedError, InputError):
            return best
        case = series.launching(joined.source, packages)
        proof = VerifiedSequence(case, candidate.runnable, fixes, gain, verified)
        return proof if verified.admitted else best

    def _reached(self, fix: Fix) -> list[int]:
        """The launches that its guard lets in."""
        series, name = self._series, fix.package.chain.original.name
        own = (at for at in series.running if series.declared[at].kernel == name)
        return [at for at in own if fix.package.dispatch(invocation(series.runnable.part(at)))]

    def _note(
        self,
        index: int,
        fix: Fix,
        outcome: Outcome,
        factor: float | None,
        detail: str | None = None,
    ) -> None:
        change = _at(index, " Then: ".join(fix.changes))
        self.trials.append(Trial(fix.steps[0].cause, change, "fix", outcome, factor, detail))


def _at(index: int, change: str) -> str:
    return f"Launch {index + 1}: {change}"
