"""Judges candidates against one original. Every refusal is a RejectedError."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

from clwhy.cases.arguments import Runnable
from clwhy.records.counts import Overrun
from clwhy.records.outputs import Agreement
from clwhy.records.verification import Policy, Rejection, Verified
from clwhy.runtime.worker import Worker
from clwhy.verifier import jobs
from clwhy.verifier.candidate import Exactness, RejectedError, Rewrite, blamed
from clwhy.verifier.evidence import doubt
from clwhy.verifier.judging import Match, judged, limits_for, refusal, rejection_of
from clwhy.verifier.kernels import Surveys
from clwhy.verifier.original import Original, strays_of
from clwhy.verifier.runs import Run
from clwhy.verifier.sanitizer import CheckedAccess, Fault
from clwhy.verifier.stress_tests import StressTester

_GPU_BUDGET_S, _CPU_BUDGET_S = 0.7, 10.0  # a CPU's runtime compiles for each shape of group


class Verifier:
    def __init__(self, worker: Worker, original: Runnable, surveys: Surveys, policy: Policy):
        """`original` is what outputs are compared for: a launch, or a whole sequence."""
        self.policy = policy
        self.original = Original(worker, original, surveys)
        self._worker = worker
        self._matches: WeakKeyDictionary[Rewrite, Match] = WeakKeyDictionary()
        self._in_bounds: WeakSet[Rewrite] = WeakSet()

    @property
    def doubt(self) -> str | None:
        """Why the output on the case's data is no evidence. A stress test's may still be."""
        return doubt(self.original.as_written.contents)

    @property
    def is_hopeless(self) -> bool:
        """The case's data lies outside the kernel's domain, so not even its time means much."""
        contents = self.original.as_written.contents
        return not contents or any(one.kind == "non-finite" for one in contents)

    def varies(self, against_itself: Agreement) -> str | None:
        """Given how two runs of the original compare: why nothing can be set against it."""
        if against_itself.same:
            return None
        if self.policy != Policy():
            with suppress(RejectedError):
                self.output(Rewrite(self.original.runnable, {}, "reordered"))
                return None
        return (
            f"{against_itself.buffer} differs from one run to the next, so no change can be "
            "checked against it. If that is scratch, such as a work list, name the results: "
            'outputs = ["NAME"]'
        )

    def on_the_case(self, candidate: Rewrite) -> Match:
        """The cheap check, for each step of a search. Only `verify` makes a fix of it."""
        if self.is_hopeless:
            raise RejectedError(Rejection("unproved", detail=self.doubt))
        return self.output(candidate)

    def refuse_overruns(self, overruns: Sequence[Overrun]) -> None:
        """For a caller that counts a candidate, and so sees them."""
        sites = (CheckedAccess(one.at, one.text, (one.buffer,), one.writes) for one in overruns)
        self._refuse_any([Fault("outside", site) for site in sites])

    def verify(self, candidate: Rewrite, budget_s: float | None = None) -> Verified:
        """The full check, for a finalist: all but speed, on other launches and other data too.

        The budget is for what comes after one other launch and the data within the case's range.
        """
        if budget_s is None:
            budget_s = _CPU_BUDGET_S if self._worker.device.kind == "cpu" else _GPU_BUDGET_S
        self.bounds(candidate)
        first = self.output(candidate)
        if self.is_hopeless:
            raise RejectedError(Rejection("unproved", detail=self.doubt))
        stress_tester = StressTester(self.original, candidate, self.policy, first, budget_s)
        stress_tester.run()
        match = stress_tester.match
        if not (stress_tester.evidence.suffices or match.refused):
            raise RejectedError(Rejection("unproved", detail=self.doubt))
        return Verified(match.output, match.approximate, match.admitted, tuple(stress_tester.tried))

    def output(self, candidate: Rewrite) -> Match:
        """On the case's data. What is approximate is returned, however far off it is."""
        if candidate not in self._matches:
            scenario = self._scenario
            with blamed():
                self._worker.call(jobs.run, scenario, Run(candidate.runnable))
                self._matches[candidate] = self.last_output(self._worker, candidate.exactness)
        return self._matches[candidate]

    def last_output(self, worker: Worker, exactness: Exactness) -> Match:
        """Of the candidate that has just run on the case's data, in any worker after `share`."""
        by_nature, limits = exactness == "approximate", limits_for(self.policy, exactness)
        outputs = worker.call(jobs.compare, self._scenario, limits, not by_nature)
        match = judged(self.policy, exactness, outputs)
        if match.refused and not by_nature:
            raise RejectedError(refusal(self.policy, match.refused))
        return match

    def share(self, folder: Path) -> None:
        """Saves the original's output there, so that no worker need make it again."""
        saved = self._worker.call(jobs.save, self._scenario, folder)
        self._scenario = dataclasses.replace(self._scenario, saved=saved)

    def bounds(self, candidate: Rewrite, worker: Worker | None = None) -> bool:
        """Whether its accesses on the case could be checked. It is safe before any plain run."""
        if candidate in self._in_bounds:
            return True
        faults = strays_of(worker or self._worker, candidate.kernels)
        if faults is None:
            return False
        self._refuse_any(faults, worker)
        self._in_bounds.add(candidate)
        return True

    @cached_property
    def _scenario(self) -> jobs.Scenario:
        return self.original.scenario(self.original.runnable, 0, None)

    def _refuse_any(self, faults: Sequence[Fault], worker: Worker | None = None) -> None:
        for fault in sorted(faults, key=lambda fault: not (fault.site and fault.site.stores)):
            if not self.original.excuses(fault, worker):
                raise RejectedError(rejection_of(fault))
