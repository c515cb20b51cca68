"""Random chains of transforms, made at one launch and held against the original at others."""

import math
import random
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyopencl as cl
from generated_kernels import ELEMENTS, FAMILIES, sample
from hosts import Host, as_launched, builds_of
from random_parameters import Parameters

from clwhy.analysis.survey import Survey
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.source import Source
from clwhy.transforms.chain import Chain
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.packaging import package
from clwhy.transforms.registry import transforms

_TYPES = {"float": np.float32, "double": np.float64, "uint": np.uint32}
CHAINS_A_KERNEL = 3  # the driver then compiles the original once for several
_LAUNCHES = 24  # of each build
_GROUP = 4096  # the largest that PoCL launches
_PARTS = 8  # of a jam; a CPU's compiler takes minutes over many
_DRAWS = 8  # of a transform's parameters, before the next transform has its turn


def keeping_transforms():
    return {name for name, kind in transforms().items() if "ablations" not in kind.__module__}


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    chains: Counter = field(default_factory=Counter)  # by transform
    passed: Counter = field(default_factory=Counter)  # by transform: launches of the new code
    kernels: set = field(default_factory=set)
    faults: list = field(default_factory=list)


def campaign(worker, seeds, tally=None):
    """One chain for each seed."""
    tally = tally or Tally()
    for seed in seeds:
        trial = _Trial(seed)
        try:
            trial.run(worker, tally)
        except Exception:
            tally.faults.append(f"seed {seed}: {traceback.format_exc()}\n{trial}")
    return tally


class _Trial:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kernel = kernel = seed // CHAINS_A_KERNEL
        self.sample = sample(random.Random(f"kernel {kernel}"), FAMILIES[kernel % len(FAMILIES)])
        self.call = self.sample.call(self.random)
        self.macros = {name: values[0] for name, values in self.sample.macros.items()}
        self.steps, self.text = [], self.sample.text

    def __str__(self):
        return f"{self.steps}\n{self.call}\n{self.macros}\n{self.text}"

    def run(self, worker, tally):
        tally.kernels.add(self.kernel)
        tally.counts["seeds"] += 1
        chain = self._chain()
        try:
            fix = package(chain) if chain.steps else None
        except CannotRewriteError:
            fix = None
        if fix is None:
            return
        self.text, names = (
            fix.program.flat.source.files["k.cl"],
            {type(s).__name__ for s in chain.steps},
        )
        assert fix.dispatch(self.call), "the guard refuses the launch that it was made for"
        tally.counts["chains"] += 1
        tally.chains.update(names)
        builds = [self.macros]
        if self.macros:
            name = self.random.choice(list(self.macros))
            builds.append(self.macros | {name: self.random.choice(self.sample.macros[name][1:])})
        for macros in builds:
            calls = [self.sample.call(self.random, self.call) for _ in range(_LAUNCHES)]
            old, new = builds_of(fix, _options(macros), self.random.choice(["c", "python"]))
            code = new.pasted
            launches, has_kernel = worker.call(
                compare,
                old,
                new,
                macros.get("T", self.sample.element),
                chain.exactness,
                calls,
            )
            assert has_kernel or macros != self.macros, "the new kernel is not built"
            expected = [
                as_launched(fix.dispatch(c)) if code and has_kernel else None for c in calls
            ]
            assert launches == expected, "the printed code and the package disagree"
            passed = sum(map(bool, launches)) if code else len(calls)
            tally.counts.update(builds=1, launches=len(calls), passed=passed)
            tally.counts.update(guarded=len(calls) * bool(code), guard_passed=passed * bool(code))
            tally.passed.update(dict.fromkeys(names, passed))

    def _chain(self):
        source = Source("k.cl", {"k.cl": self.sample.text}, _options(self.macros))
        program, launch = read_program(flatten(source), {}), self.call.launch
        assert program.problem is None, program.problem
        group = launch.local_size or (self.random.choice([1, 8, 16]),) * len(launch.global_size)
        survey = Survey(program.unit, "k")
        chain = Chain.start(Kernel(program, "k", survey, self.call, group))
        for _ in range(self.random.choice([1, 2, 2, 3])):
            chain = self._longer(chain)
        if chain.launch_map.local_size is None and self.random.random() < 0.7:
            chain = self._longer(chain, "SetGroup")
        return chain

    def _longer(self, chain, only=None):
        """Those that suit nearly any kernel come last more often, or they would crowd the rest."""
        common = ("AddOption", "GatherRareIds", "Interleave", "RoundUp", "Spec", "SetG")
        common += ("Compact", "AddRestrict", "InlineHelper", "ToConstant", "ToImage")
        parameters = Parameters(self.random, chain.kernel)

        def lateness(name):
            is_common = name.startswith(common) and name != "InterleaveChunks"
            return self.random.random() * (8 if is_common else 1)

        for name in [only] if only else sorted(sorted(keeping_transforms()), key=lateness):
            drawn = [parameters.drawn(name) for _ in range(_DRAWS)]
            for step in {repr(step): step for step in drawn}.values():
                self.steps = [*chain.steps, step]
                if (
                    math.prod(n for s in self.steps if isinstance(s, Jam) for n in s.factors)
                    > _PARTS
                ):
                    continue
                with suppress(CannotRewriteError):
                    longer = chain.then(step)
                    if longer.exactness != "ablation" and math.prod(longer.kernel.group) <= _GROUP:
                        return longer
        self.steps = list(chain.steps)
        return chain


def _options(macros):
    return tuple(f"-D{name}={value}" for name, value in macros.items() if value is not None)


def compare(device, original, fixed, element, exactness, calls):
    """For each call, the launch that the printed code made; and whether the new kernel exists."""
    old, new = (Host(device.queue, build) for build in (original, fixed))
    data, launches = np.random.default_rng(0), []
    arrays = {
        name: data.integers(0, 6, ELEMENTS).astype(_TYPES[element]) for name in ("a", "b", "out")
    }
    for call in calls:
        arrays["count"] = data.integers(0, 6, call.numbers["bins"], np.uint32)
        values = [*arrays, *map(np.int32, call.numbers.values())]
        values += [cl.LocalMemory(call.sizes["scratch"])] if "scratch" in call.sizes else []
        (wanted, _), (found, launch) = (host.run(call, arrays, values) for host in (old, new))
        for name, array in wanted.items():
            is_exact = array.dtype.kind == "u"
            tolerance = 0 if is_exact else 1e-3 if exactness == "approximate" else 1e-5
            is_same = np.array_equal(found[name], array)
            assert is_same or np.allclose(found[name], array, tolerance, 0), f"{name} in {call}"
        launches.append(launch)
    return launches, bool(new.fast or not fixed.pasted)
