"""The log of a search: what came of each experiment, and which suspicions that refutes."""

from clwhy.records.errors import DeviceError
from clwhy.records.finding import Basis, Outcome, Trial
from clwhy.records.note import Note
from clwhy.records.verification import Rejection
from clwhy.rules.measured.evidence import Experiment, RefusedChange
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.explain.search.steps import Step


class Trials:
    def __init__(self) -> None:
        self.refuted: set[str] = set()
        self._latest: dict[object, Trial] = {}

    @property
    def all(self) -> list[Trial]:
        return list(self._latest.values())

    def add(self, trial: Trial) -> None:
        """It replaces an earlier outcome of the same experiment."""
        self._latest[trial.cause, trial.change, trial.basis, trial.after, trial.at] = trial

    def note(
        self,
        cause: str,
        experiment: Experiment,
        before: Step | None,
        outcome: Outcome,
        factor: float | None = None,
        detail: str | None = None,
    ) -> None:
        basis: Basis = "probe" if experiment.is_ablation else "fix"
        change = experiment.change
        self.add(Trial(cause, change, basis, outcome, factor, detail, after=_changes(before)))

    def not_run(self, cause: str, experiment: Experiment, before: Step | None) -> None:
        self.note(cause, experiment, before, "not-run", detail=Note("explain.out-of-time"))

    def refuse(self, cause: str, refused: RefusedChange, before: Step | None) -> None:
        reason, at = refused.refused.reason, refused.refused.location
        at = None if before else at  # the line is one of a changed kernel
        self.add(Trial(cause, refused.change, "fix", "refused", None, reason, at, _changes(before)))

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
        # A changed kernel refutes nothing about the user's.
        if found.outcome == "no-gain" and experiment.decisive and not (found.detail or before):
            self.refuted.add(cause)


def _changes(before: Step | None) -> tuple[str, ...]:
    return tuple(step.experiment.change for step in before.path) if before else ()
