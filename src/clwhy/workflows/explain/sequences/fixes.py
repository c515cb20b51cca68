"""Fixes that won on one launch, rated again as the whole sequence, alone and together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.cases.merge import merged
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import Program, read_program
from clwhy.measure.subject import invocation
from clwhy.records.case import Case
from clwhy.records.errors import InputError
from clwhy.records.finding import Basis, Combined, Gain, Outcome, Trial
from clwhy.records.note import Note
from clwhy.records.source import Source
from clwhy.records.units import listed
from clwhy.records.verification import Policy, Rejection, Verified
from clwhy.rules.unfused_kernels import RULE
from clwhy.runtime.worker import Worker
from clwhy.transforms.packaging import IMAGE_MACROS
from clwhy.verifier.candidate import RejectedError
from clwhy.verifier.speed import SEQUENCE, win
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.dispatching import built_from, dispatched, fix_fields, rewrite_of
from clwhy.workflows.explain.remedies import Fix, Remedies
from clwhy.workflows.explain.sequences.fusion import Fusion, fused, fused_stages
from clwhy.workflows.explain.sequences.modelled import SequenceModel
from clwhy.workflows.explain.sequences.runs import Apart, candidates
from clwhy.workflows.explain.sequences.series import Series
from clwhy.workflows.host_change import launch_numbers

_LEAST_FOR_FUSING = 1.05  # of the whole


@dataclass(frozen=True)
class VerifiedSequence:
    """A changed sequence, measured against the user's."""

    case: Case
    runnable: Runnable
    fixes: tuple[tuple[int, Fix], ...]  # with the launch that each was made for
    gain: Gain
    verified: Verified
    fusions: tuple[Fusion, ...] = ()

    @property
    def reached(self) -> set[int]:
        """The launches that its fixes were made for."""
        return {*(at for at, _ in self.fixes), *(at for one in self.fusions for at in one.indexes)}


class WholeFixes:
    """With a target's model, that stands in for the clock, and this device judges the outputs."""

    def __init__(self, worker: Worker, series: Series, policy: Policy, model: SequenceModel | None):
        self.trials: list[Trial] = []
        self.verifier = Verifier(worker, series.runnable, series.surveys, policy)
        self._worker, self._model = worker, model
        self._basis: Basis = "model" if model else "fix"
        self.series = series
        self._by_cause: dict[tuple[int, str, bool], VerifiedSequence] = {}
        self._by_runnable: dict[Runnable, VerifiedSequence | None] = {}
        self.fused: list[VerifiedSequence] = []  # each with one fusion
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
        steps = [fusion_words(one) for one in self._best.fusions]
        for _, fix in self._best.fixes:
            where = launch_numbers(at + 1 for at in self._reached(fix, self._best.fusions))
            steps += [f"{where.capitalize()}: {change}" for change in fix.changes]
        return Combined(steps=tuple(steps), **self.fields(self._best))

    def prove(self, index: int, remedies: Remedies) -> None:
        lost = (one for one in remedies.trials if one.outcome != "faster" or one.basis == "probe")
        self.trials += [replace(trial, change=_at(index, trial.change)) for trial in lost]
        for is_rougher, fixes in ((False, remedies.fixes), (True, remedies.rougher)):
            for cause, fix in fixes.items():
                if proof := self._proof(index, fix):
                    self._by_cause[index, cause, is_rougher] = proof
        if remedies.combined:
            self._proof(index, remedies.combined)

    def fuse(self, deadline: float) -> None:
        """Of fusions that overlap, the fastest is kept."""
        proofs = []
        for found in candidates(self.series, deadline):
            if isinstance(found, Apart):
                change = f"Fuse launch {found.at + 1} with those before it."
                self.trials.append(
                    Trial(RULE.id, change, self._basis, "refused", None, found.reason)
                )
                continue
            change, factor, detail = fusion_words(found), None, None
            try:
                proof = self._verified(found.package.source, (), (found,), _LEAST_FOR_FUSING)
                outcome: Outcome = "faster"
                proofs.append(proof)
                factor = proof.gain.factor
            except CannotRewriteError as error:
                outcome, detail = "refused", str(error)
            except RejectedError as error:
                why = error.rejection
                outcome, factor, detail = why.outcome, why.factor, why.detail
            self.trials.append(Trial(RULE.id, change, self._basis, outcome, factor, detail))
        for proof in sorted(proofs, key=lambda one: -one.gain.factor):
            if all(proof.reached.isdisjoint(other.reached) for other in self.fused):
                self.fused.append(proof)

    def combine(self) -> None:
        """Adds to the best proof each other launch's best, where the edits are apart and pay."""
        proofs = [*self.fused, *self._by_runnable.values()]
        admitted = (p for p in proofs if p and p.verified.admitted)
        seen: set[int] = set()
        for proof in sorted(admitted, key=lambda p: -p.gain.factor):
            if seen.isdisjoint(proof.reached):
                self._best = self._joined(self._best, proof) if self._best else proof
                seen |= proof.reached

    def fields(self, proof: VerifiedSequence) -> dict[str, Any]:
        made = [(self.series.part(index), fix.package) for index, fix in proof.fixes]
        fusions = [(one.package, one.dispatch()) for one in proof.fusions]
        return fix_fields(self.series.case, proof.case, made, proof.gain, proof.verified, fusions)

    def _proof(self, index: int, fix: Fix) -> VerifiedSequence | None:
        """Its output was verified for the whole already."""
        variant = fix.candidate.runnable
        if variant not in self._by_runnable:
            self._by_runnable[variant] = None
            try:
                gain = self._gain(variant, fix.package.program)
            except RejectedError as error:
                why, is_slow = error.rejection, error.rejection.outcome == "no-gain"
                detail = Note("explain.lost-in-sequence") if is_slow else why.detail
                self._note(index, fix, why.outcome, why.factor, detail)
            else:
                case = self.series.launching(fix.package.source, [fix.package], {})
                proof = VerifiedSequence(case, variant, ((index, fix),), gain, fix.verified)
                self._by_runnable[variant] = proof
                self._note(index, fix, "faster", gain.factor)
        return self._by_runnable[variant]

    def _gain(self, changed: Runnable, program: Program) -> Gain:
        if self._model:
            return self._model.gain(changed, program)
        return win(self._worker, self.series.runnable, changed, SEQUENCE)

    def _joined(self, best: VerifiedSequence, other: VerifiedSequence) -> VerifiedSequence:
        series, fixes = self.series, (*best.fixes, *other.fixes)
        packages = [fix.package for _, fix in fixes]
        # Two fixes of one kernel, each made without the other, may both hold and yet not together.
        kernels = Counter(one.chain.original.name for one in packages)
        rewritten = (one for one in packages if one.source != series.case.source)
        bare = (replace(series.case, source=proof.case.source) for proof in (best, other))
        joined = merged(series.case, *bare)
        if joined is None or any(kernels[one.chain.original.name] > 1 for one in rewritten):
            return best
        try:
            fusions = (*best.fusions, *other.fusions)
            proof = self._verified(joined.source, fixes, fusions, best.gain.factor, best.runnable)
        except (RejectedError, InputError):
            return best
        return proof if proof.verified.admitted else best

    def _verified(
        self,
        source: Source,
        fixes: tuple[tuple[int, Fix], ...],
        fusions: tuple[Fusion, ...],
        to_beat: float,
        known: Runnable | None = None,
    ) -> VerifiedSequence:
        """`source` holds them all. Raises RejectedError unless they hold and pay together."""
        series, packages = self.series, [fix.package for _, fix in fixes]
        program = read_program(flatten(source), IMAGE_MACROS | series.declared[0].predefined)

        joining = [one.package for one in fusions]

        def dispatch(sequence: Runnable) -> Runnable | None:
            fewer = fused(sequence, fusions) if fusions else None
            fewer = fewer and built_from(fewer, program, joining)
            return dispatched(fewer or sequence, program, packages) or fewer

        candidate = rewrite_of(series.runnable, program, [*packages, *joining], dispatch)
        if candidate.runnable == known:
            raise RejectedError(Rejection("no-gain", to_beat))
        self.verifier.on_the_case(candidate)
        gain = self._gain(candidate.runnable, program)
        if gain.factor <= to_beat:
            raise RejectedError(Rejection("no-gain", gain.factor))
        verified = self.verifier.verify(candidate)
        case = series.launching(source, packages, fused_stages(series, fusions))
        return VerifiedSequence(case, candidate.runnable, fixes, gain, verified, fusions)

    def _reached(self, fix: Fix, fusions: Sequence[Fusion]) -> list[int]:
        """The launches that its guard lets in."""
        series, name = self.series, fix.package.chain.original.name
        own = (
            at
            for at in series.running
            if series.declared[at].kernel == name and not any(at in one.indexes for one in fusions)
        )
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
        self.trials.append(Trial(fix.steps[0].cause, change, self._basis, outcome, factor, detail))


def fusion_words(fusion: Fusion) -> str:
    first = fusion.indexes[: len(fusion.kernels)]
    said = f"Fuse {launch_numbers(at + 1 for at in first)} into one"
    if count := fusion.pattern.recomputed:
        said += f", which computes the result of {listed(fusion.kernels[:count])} where it is read"
    return said + (", here and wherever they come again." if fusion.starts[1:] else ".")


def _at(index: int, change: str) -> str:
    return f"Launch {index + 1}: {change}"
