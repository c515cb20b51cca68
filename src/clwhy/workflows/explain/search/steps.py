"""One change in a search, with what has been learnt about it."""

from __future__ import annotations

from dataclasses import dataclass

from clwhy.rules.measured.evidence import Evidence, Experiment
from clwhy.transforms.packaging import Package


@dataclass(eq=False)
class Step:
    before: Step | None  # None: it changes the user's kernel
    cause: str
    experiment: Experiment
    draft: Package  # of the whole chain up to here, for this build only
    after: Evidence  # it has no counts until they are needed
    factor: float = 0.0  # its own gain, at a glance or better
    has_held: bool = False  # on the case
    is_admitted: bool = True
    rounds_otherwise: bool = False  # there; the compiler may, even if the change keeps the order
    has_failed: bool = False
    is_just_slow: bool = False  # that is all that it failed by

    @property
    def path(self) -> tuple[Step, ...]:
        return (*self.before.path, self) if self.before else (self,)

    @property
    def speed(self) -> float:
        """Over the user's kernel."""
        return self.factor * (self.before.speed if self.before else 1)

    @property
    def is_approximate(self) -> bool:
        return self.experiment.chain.exactness == "approximate"

    @property
    def is_alive(self) -> bool:
        return not any(step.has_failed for step in self.path)
