"""The log of a search: what came of each experiment, and which suspicions that refutes."""

import traceback
from pathlib import Path

from clwhy.records.errors import DeviceError
from clwhy.records.finding import Basis, Outcome, Trial
from clwhy.records.note import Note
from clwhy.records.verification import Rejection
from clwhy.rules.measured.evidence import Experiment, RefusedChange
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.explain.search.steps import Step


class Trials:
    def __init__(self, basis: Basis):
        """Of the factors: "fix" where they are measured, else "model"."""
        self.refuted: set[str] = set()
        self._basis = basis
        self._latest: dict[object, Trial] = {}

    @property
    def all(self) -> list[Trial]:
        return list(self._latest.values())

    def add(self, trial: Trial) -> None:
        """It replaces an earlier outcome of the same experiment."""
        key = trial.cause, trial.change, trial.basis, trial.after
        if trial.at and (earlier := self._latest.get((*key, None))) and earlier.factor:
            del self._latest[*key, None]
        self._latest[*key, trial.at] = trial

    def note(
        self,
        cause: str,
        experiment: Experiment,
        before: Step | None,
        outcome: Outcome,
        factor: float | None = None,
        detail: str | None = None,
    ) -> None:
        basis: Basis = "probe" if experiment.is_ablation else self._basis
        change = experiment.change
        self.add(Trial(cause, change, basis, outcome, factor, detail, after=_changes(before)))

    def not_run(self, cause: str, experiment: Experiment, before: Step | None) -> None:
        self.note(cause, experiment, before, "not-run", detail=Note("explain.out-of-time"))

    def refuse(self, cause: str, refused: RefusedChange, before: Step | None) -> None:
        reason, at = refused.refused.reason, refused.refused.location
        at = None if before else at  # the line is one of a changed kernel
        after = _changes(before)
        self.add(Trial(cause, refused.change, self._basis, "refused", None, reason, at, after))

    def fault(self, cause: str, change: str, before: Step | None, error: Exception) -> None:
        """An error in this program's own code."""
        frame = traceback.extract_tb(error.__traceback__)[-1]
        at = f"{Path(frame.filename).name}:{frame.lineno}"
        detail = Note("explain.own-fault", error=f"{type(error).__name__}: {error}", at=at)
        self.add(Trial(cause, change, self._basis, "failed", None, detail, after=_changes(before)))

    def reject(
        self,
        cause: str,
        experiment: Experiment,
        before: Step | None,
        error: RejectedError | DeviceError,
    ) -> None:
        found = (
            Rejection("failed", detail=error.summary)
            if isinstance(error, DeviceError)
            else error.rejection
        )
        self.note(cause, experiment, before, found.outcome, found.factor, found.detail)
        # A changed kernel refutes nothing about the user's, and nor does a model.
        is_proof = experiment.decisive and self._basis == "fix" and not (found.detail or before)
        if found.outcome == "no-gain" and is_proof:
            self.refuted.add(cause)


def _changes(before: Step | None) -> tuple[str, ...]:
    return tuple(step.experiment.change for step in before.path) if before else ()
