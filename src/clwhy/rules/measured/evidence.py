"""All that a rule may look at, and what it gives back."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from clwhy.analysis import chains as dependent_chains
from clwhy.analysis.accesses import Access
from clwhy.analysis.private_arrays import PrivateArray, arrays_in_memory
from clwhy.analysis.slicing import Slicer
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.variation import Variation
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Variable
from clwhy.hardware.occupancy import occupancy
from clwhy.model.folding import folded
from clwhy.model.issued import Issued
from clwhy.model.node_costs import NodeCosts
from clwhy.model.path import Path
from clwhy.model.stalls import critical_path
from clwhy.model.time import TimeModel, Work
from clwhy.records.counts import AccessCount, Counts
from clwhy.records.hardware import Target
from clwhy.records.launch import Launch
from clwhy.records.occupancy import Occupancy
from clwhy.records.source import Location
from clwhy.rules.measured.activity import Activity

if TYPE_CHECKING:
    from clwhy.measure.launch import Measurements
    from clwhy.measure.subject import Subject
    from clwhy.model.shares import Apportioner, Shares
    from clwhy.transforms.base import Refused, Transform
    from clwhy.transforms.chain import Chain
    from clwhy.transforms.setting import Setting


@dataclass(frozen=True, eq=False)
class Family:
    """Experiments that differ only in some numbers. See `families.tunable`."""

    make: Callable[..., Iterable[Attempt]]
    axes: dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Experiment:
    change: str  # as advice: "Use groups of 32x8."
    chain: Chain  # from the user's kernel, with any earlier steps
    decisive: bool = False  # it removes the whole cause, so no gain refutes the suspicion
    family: Family | None = None
    values: tuple[int, ...] = ()  # its own, on the family's axes

    @property
    def is_ablation(self) -> bool:
        """It removes a cost and spoils the result, so it only bounds the gain."""
        return self.chain.exactness == "ablation"


@dataclass(frozen=True)
class RefusedChange:
    change: str
    refused: Refused


Attempt = Experiment | RefusedChange


@dataclass(frozen=True)
class Suspect:
    id: str
    at: Location | None
    message: str  # the evidence
    advice: str
    modelled_gain: float | None = None
    needs_proof: bool = False  # the evidence alone is too weak to report
    experiments: Callable[[], Iterable[Attempt]] = tuple  # the likeliest first
    catch_all: bool = False  # its changes can win by easing another cause
    code: tuple[Node, ...] = ()  # where no experiment gains, cutting it out bounds the gain
    is_last_resort: bool = False  # it is reported only far from the floor, if nothing else is
    rests_on: str | None = None  # a cause whose refutation refutes it too
    is_evident: bool = False  # the counts or the vendor vouch for it, so it needs no gain
    symptoms: tuple[str, ...] = ()  # causes that it explains: they are reported only with a fix
    saves_flops: bool = False  # its remedy lowers a floor that arithmetic sets
    share: float = 0.0  # of the time; it orders those that have no modelled gain
    # For a target: the vendor's remedy, which the model cannot rate. The first that holds is given.
    unrated: Callable[[], Iterable[Attempt]] = tuple

    @property
    def rank(self) -> tuple[bool, bool, float, float]:
        """The most promising has the lowest."""
        return self.is_last_resort, self.needs_proof, -(self.modelled_gain or 1), -self.share


@dataclass(frozen=True)
class Evidence:
    subject: Subject
    measured: Measurements
    target: Target
    model: TimeModel
    time_s: float | None  # None: the target is not the device that ran it
    made_by: Chain | None = None  # None: it is the user's own kernel

    @property
    def counts(self) -> Counts:
        return self.measured.counts

    @property
    def launch(self) -> Launch:
        return self.measured.launch

    @property
    def wave_size(self) -> int:
        return self.model.geometry.wave_size

    @property
    def is_live(self) -> bool:
        return self.time_s is not None

    @cached_property
    def chain(self) -> Chain:
        """What experiments extend."""
        from clwhy.transforms.chain import Chain

        assert self.launch.local_size
        return self.made_by or Chain.start(self.subject.transformable(self.launch.local_size))

    @cached_property
    def plainer(self) -> list[Chain]:
        """The same launch in plainer words. Each goes on from the one before."""
        from clwhy.transforms.idle.drop_offset import DropOffset
        from clwhy.transforms.idle.ungroup import Ungroup
        from clwhy.transforms.loops.drop_loops import DropLoops
        from clwhy.transforms.program.preprocess import Preprocess

        chains = [chain := self.chain]
        for steps in ((Preprocess(), DropOffset(), Ungroup()), (DropLoops(),), (Preprocess(True),)):
            for step in steps:
                with suppress(CannotRewriteError):
                    later = chain.then(step)
                    if later.kernel.call.launch.global_size == self.launch.global_size:
                        chain = later
            chains += [chain] * (chain is not chains[-1])
        return chains[1:]

    def setting(self) -> Setting:
        """To plan an experiment with. Raises CannotRewriteError if the source was not read."""
        from clwhy.transforms.setting import Setting

        return Setting(self.chain.kernel)

    def attempt(self, change: str, *transforms: Transform, decisive: bool = False) -> Attempt:
        from clwhy.transforms.base import refusal

        try:
            return Experiment(change, self.chain.then(*transforms), decisive)
        except CannotRewriteError as error:
            return RefusedChange(change, refusal(error, self.chain.kernel))

    def unless_refused(self, change: str, attempts: Iterable[Attempt]) -> Iterator[Attempt]:
        """For experiments whose very planning may find the change illegal."""
        from clwhy.transforms.base import refusal

        try:
            yield from attempts
        except CannotRewriteError as error:
            yield RefusedChange(change, refusal(error, self.chain.kernel))

    def ranks_of(self, counts: Iterable[AccessCount]) -> tuple[int, ...]:
        assert self.subject.survey
        return tuple(map(self.subject.survey.accesses.index, self.accesses_of(counts)))

    @property
    def numbers(self) -> dict[Variable, int]:
        """The values of the kernel's integer parameters in this launch."""
        from clwhy.cases.bind import known_numbers

        return known_numbers(self.subject.parameters, self.subject.runnable.arguments)

    @cached_property
    def constants(self) -> dict[Variable, int]:
        """Those of them that its program is not known to change."""
        return {p: n for p, n in self.numbers.items() if self.subject.keeps(p.name, n)}

    @cached_property
    def occupancy(self) -> Occupancy:
        return self.occupancy_with(self.launch.group_items)

    def occupancy_with(self, group_items: int) -> Occupancy:
        resources = self.measured.resources
        local_bytes = resources.local_memory_bytes or 0
        return occupancy(self.target, (group_items,), resources.registers, local_bytes)

    @cached_property
    def arrays_in_memory(self) -> list[PrivateArray]:
        survey = self.subject.survey
        resources = self.measured.resources
        stack = resources.stack_bytes and resources.stack_bytes - (resources.spill_bytes or 0)
        return arrays_in_memory(survey, stack) if survey else []

    @cached_property
    def chains(self) -> dict[dependent_chains.DependencyChain, float]:
        """With the iterations that all waves make of each."""
        survey = self.subject.survey
        if survey is None:
            return {}
        issued = Issued(survey, self.counts.operations)
        return {chain: issued.times(chain.path[-1]) for chain in dependent_chains.chains(survey)}

    @cached_property
    def work(self) -> Work:
        counts, waves = self.counts, -(-self.launch.group_items // self.wave_size)
        resident = self.occupancy.groups_per_unit
        work = Work(
            counts.operations,
            counts.accesses,
            counts.footprints,
            self.launch.groups,
            waves,
            resident,
            arrays_in_memory=frozenset(array.variable.name for array in self.arrays_in_memory),
            scattered=frozenset(t for array in self.arrays_in_memory for t in array.scattered),
            path=self._path(self.launch.groups * waves),
            chained=sum(chain.depth * turns for chain, turns in self.chains.items()),
        )
        survey = self.subject.survey
        code, options = self.measured.resources.compiled, self.subject.runnable.options
        return folded(work, survey, code, options) if survey else work

    @cached_property
    def variation(self) -> Variation:
        return Variation(self.setting())

    @cached_property
    def slicer(self) -> Slicer:
        assert self.subject.survey
        in_memory = [array.variable for array in self.arrays_in_memory]
        heavy = self._node_costs.heavy_calls()
        return Slicer(self.subject.survey, self.subject.runnable.aliased, in_memory, heavy)

    @cached_property
    def apportioner(self) -> Apportioner:
        from clwhy.model.shares import Apportioner

        return Apportioner(self._node_costs, self.slicer.statements)

    @cached_property
    def shares(self) -> Shares:
        """Of a counted launch: measured if it was profiled, else modelled."""
        if self.measured.account and self.time_s:
            launch = self.model.launch_s / self.time_s
            return self.apportioner.measured(self.measured.account, launch)
        return self.apportioner.modelled(self.model, self.work)

    @cached_property
    def activity(self) -> Activity | None:
        """None: the launch was not counted."""
        survey = self.subject.survey
        if not (survey and self.counts.regions):
            return None
        items = self.launch.group_items
        return Activity(survey, self.counts, items, self.model, self.work, self.time_s)

    def share_in_words(self, share: float) -> str:
        return f"{share:.0%} of the {'measured' if self.shares.is_measured else 'modelled'} time"

    @cached_property
    def _node_costs(self) -> NodeCosts:
        assert self.subject.survey
        return NodeCosts(self.subject.survey, self.counts, self.model, self.work)

    def counts_of(self, accesses: Iterable[Access]) -> list[AccessCount]:
        assert self.subject.survey
        unit = self.subject.survey.unit
        places = {(unit.location(access.node), unit.spelling(access.node)) for access in accesses}
        return [count for count in self.counts.accesses if (count.at, count.text) in places]

    def accesses_of(self, counts: Iterable[AccessCount]) -> list[Access]:
        survey, places = self.subject.survey, {(count.at, count.text) for count in counts}
        assert survey
        unit = survey.unit
        return [
            a for a in survey.accesses if (unit.location(a.node), unit.spelling(a.node)) in places
        ]

    def _path(self, waves: int) -> Path:
        survey = self.subject.survey
        if survey is None or not self.counts.regions:
            return Path()
        in_memory = frozenset(array.variable for array in self.arrays_in_memory)
        facts = Facts(survey, self.launch, self.numbers)
        return critical_path(facts, self.counts.regions, waves, in_memory, self.chains)

    def gain_with(self, **changes: Any) -> float | None:
        """The modelled gain if the work had these fields instead. None where there is no model."""
        return self._gain(dataclasses.replace(self.work, **changes))

    def _gain(self, work: Work) -> float | None:
        if self.counts.sample is None or not (self.model.is_gpu and self.target.architecture):
            return None
        # Time that the model does not explain is taken to stay.
        unexplained = max((self.time_s or 0) - self._modelled_s, 0)
        return (self._modelled_s + unexplained) / (self.model.seconds(work) + unexplained)

    @cached_property
    def _modelled_s(self) -> float:
        return self.model.seconds(self.work)

    def gain_if_all_busy(self, busy: float) -> float | None:
        """From the measured time, if only that share of the units works. The launch cost stays."""
        if self.time_s is None:
            return None
        overhead = min(self.model.ceilings.launch_host_s or 0, self.time_s)
        return self.time_s / (overhead + (self.time_s - overhead) * busy)
