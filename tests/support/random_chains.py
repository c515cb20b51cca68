"""Chains of transforms on a kernel and its mutants, held against the original at many launches.

A seed starts from a golden case or a generated kernel, and edits it step by step. An edit stays if
the transforms still take the kernel and the simulator finds it sound. The fix must then be sound
too, and give the same output.
"""

import dataclasses
import difflib
import math
import random
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyopencl as cl
from generated_kernels import FAMILIES, sample
from golden_cases import CASES, golden, golden_sample
from hosts import Host, as_launched, builds_of
from msgspec.structs import replace
from mutants import mutated
from random_parameters import Parameters
from simulator import watched

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import read_before_set, used_variables
from clwhy.analysis.group_use import group_use
from clwhy.analysis.survey import Survey
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.frontend.tree import Node
from clwhy.records.errors import DeviceError
from clwhy.records.source import Source
from clwhy.transforms.chain import Chain
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.packaging import package
from clwhy.transforms.registry import transforms
from clwhy.transforms.stages.fuse_calls import FuseCalls

_ROUNDS = 4  # of a few edits each, for a seed
_LAUNCHES = 2  # of each fix, that its guard admits
_DRAWS = 8  # of a transform's parameters, before the next transform has its turn
_GROUP = 4096
_SECONDS = 0.4, 8  # of a launch of the original, and of the fix; a longer one is endless
_TOLERANCES = {"identical": 1e-5, "reordered": 1e-4, "approximate": 1e-3}
# These suit nearly any kernel, and would crowd out the rest.
_COMMON = ("AddOption", "GatherRareIds", "InterleaveI", "InterleaveL", "RoundUp")
_COMMON += (
    "Spec",
    "SetG",
    "Compact",
    "AddRestrict",
    "InlineHelper",
    "ToConstant",
    "StageT",
    "ToImage",
)


class WrongFixError(DeviceError):
    pass


def keeping_transforms():
    return {name for name, kind in transforms().items() if "ablations" not in kind.__module__}


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    chains: Counter = field(default_factory=Counter)  # by transform: those that ran
    launches: Counter = field(default_factory=Counter)  # by transform: of the new code
    faults: list = field(default_factory=list)


def sample_of(seed):
    """Three seeds of four are golden cases, in turn."""
    turn, rest = divmod(seed, 4)
    if rest == 3:
        return sample(random.Random(f"kernel {seed}"), FAMILIES[turn % len(FAMILIES)])
    names = keeping_transforms()
    kept = [p for p in CASES if all(type(step).__name__ in names for step in golden(p)[1])]
    return golden_sample(kept[(turn * 3 + rest) % len(kept)])


def campaign(judge, seeds, tally=None, driver=None):
    """`judge` is the simulator. A `driver` runs each seed's last fix too."""
    tally = tally or Tally()
    for seed in seeds:
        trial = _Trial(seed, sample_of(seed), tally)
        try:
            trial.run(judge, driver)
        except Exception as error:
            said = error if isinstance(error, WrongFixError) else traceback.format_exc()
            tally.faults.append(f"seed {seed}: {trial.steps}\n{said}\n{trial}")
    return tally


class _Trial:
    def __init__(self, seed, start, tally):
        self.random, self.sample, self.tally = random.Random(seed), start, tally
        self.call = start.call(self.random)
        self.macros = {name: values[0] for name, values in start.macros.items()}
        self.steps, self.edits, self.before = list(start.steps), [], start.text
        self.text = self.fixed = start.text

    def __str__(self):
        lines = difflib.ndiff(self.before.splitlines(), self.text.splitlines())
        shown = "\n".join(line for line in lines if line[0] != "?")
        return f"made for {self.call} {self.macros}\n{self.edits}:\n{shown}\nfixed:\n{self.fixed}"

    def run(self, judge, driver):
        self.tally.counts["seeds"] += 1
        chain = self._first_chain()
        if not (chain and chain.steps):
            return
        last = None
        for turn in range(_ROUNDS):
            if turn == 2 and not last:
                break
            self.before, self.edits, again = _text(chain.original), [], chain
            for _ in range(self.random.randint(1, 6)):
                again = self._edited(again)
            if (again is not chain or not last) and (held := self._held(judge, again)):
                chain, last = again, held
                self.tally.counts["edits"] += len(self.edits)
        if driver and last:
            self.steps, self.edits = list(chain.steps), [f"on {driver.device.name}"]
            self.before = self.text = _text(chain.original)
            self.fixed = last[1].text
            driver.call(compare, *last)
            self.tally.counts["chains on the driver"] += 1

    def _edited(self, chain):
        """The same steps on a mutant, if they take it."""
        invented = {*_declared(chain.kernel), "min", "max"} - _declared(chain.original)
        edit, self.text = mutated(self.random, chain.original.program.unit, sorted(invented))
        self.tally.counts["mutants"] += 1
        again = (kernel := self._kernel()) and self._like(Chain.start(kernel), chain.steps)
        self.edits += [edit] * bool(again)
        return again or chain

    def _kernel(self, macros=None):
        source = Source("k.cl", {"k.cl": self.text}, _options(macros or self.macros))
        program, launch = read_program(flatten(source), self.sample.predefined), self.call.launch
        if program.problem or program.unit.skipped:
            return None
        if not launch.local_size and group_use(program, "k") != "none":
            return None  # its output may rest on the driver's choice
        survey = Survey(program.unit, "k")
        calls = ((node, program.unit.callee(node)) for node in survey.nodes)
        passed = (
            pair for n, f in calls if f for pair in zip(n.children, f.parameters, strict=True)
        )
        if any(_held_by(given.bare) != _held_by(taken) for given, taken in passed):
            return None  # newer compilers refuse it
        if any(_is_read_unset(node, survey) for node in survey.nodes if node.kind == "variable"):
            return None
        sizes = dict(self.call.sizes)
        for new in (p.name for p in survey.parameters if p.type.kind == "pointer"):
            sizes.setdefault(new, 6 * math.prod(launch.global_size) + 64)
        call = dataclasses.replace(self.call, sizes=sizes)
        group = launch.local_size or (8,) * len(launch.global_size)
        kernel = Kernel(program, "k", survey, call, group, self.sample.predefined)
        return dataclasses.replace(kernel, call=_passable(call, kernel))

    def _first_chain(self):
        """The sample's own steps, and at times others ahead of them or behind."""
        if not (kernel := self._kernel()):
            return None
        chain, own = Chain.start(kernel), self.sample.steps
        if own:
            ahead = self._longer(chain) if self.random.random() < 0.15 else chain
            if not (chain := self._like(ahead, own)):
                self.call = self.sample.usual
                chain = self._like(start := Chain.start(self._kernel()), own) or start
        for _ in range(self.random.choice([0, 0, 0, 1]) + (not own)):
            chain = self._longer(chain)
        return chain

    def _like(self, chain, steps):
        """These steps, wherever their code has moved. At times their parameters are others."""
        for step in steps:
            parameters = Parameters(self.random, chain.kernel)
            drawn = [parameters.drawn(type(step).__name__) for _ in range(2)]
            chain = self._then(chain, drawn * (self.random.random() < 0.2) + parameters.moved(step))
            if chain is None:
                return None
        return chain

    def _longer(self, chain):
        parameters, names = Parameters(self.random, chain.kernel), sorted(keeping_transforms())
        names.sort(key=lambda name: self.random.random() * (8 if name.startswith(_COMMON) else 1))
        longer = (self._then(chain, [parameters.drawn(n) for _ in range(_DRAWS)]) for n in names)
        return next(filter(None, longer), chain)

    def _then(self, chain, steps):
        """With the first that applies."""
        for step in {repr(step): step for step in steps}.values():
            if isinstance(step, FuseCalls):  # the hosts here pass every buffer
                step = replace(step, unread=())
            self.steps = [*chain.steps, step]
            with suppress(CannotRewriteError):
                longer = chain.then(step)
                if longer.exactness != "ablation" and math.prod(longer.kernel.group) <= _GROUP:
                    return longer
        return None

    def _held(self, judge, chain):
        """What was compared, if the original is sound at a launch that the fix takes."""
        self.steps, self.fixed = list(chain.steps), _text(chain.kernel)
        self.text = _text(chain.original)
        try:
            fix = package(chain, this_build_only=not self.macros)
        except CannotRewriteError:
            return None
        own, macros, kernel = chain.original.call, self.macros, chain.original
        assert fix.dispatch(own), "the guard refuses the launch that it was made for"
        if macros and self.random.random() < 0.3:
            name = self.random.choice(list(macros))
            macros = macros | {name: self.random.choice(self.sample.macros[name][1:])}
            if not (kernel := self._kernel(macros)):
                return None
        others = [self.sample.call(self.random, own) for _ in range(8 * _LAUNCHES)]
        others = [_passable(call, kernel) for call in others]
        calls = [own, *filter(fix.dispatch, others)][:_LAUNCHES]
        calls += others[: self.random.random() < 0.2]
        old, new = builds_of(fix, _options(macros), self.random.choice(["c", *["python"] * 9]))
        runs = [(call, *_arguments(self.random, call, kernel, chain.exactness)) for call in calls]
        how = _TOLERANCES[chain.exactness], bool(_counters(kernel))
        made, has_kernel = judge.call(compare, old, new, runs, *how)
        is_other_build = macros != self.macros or self.sample.predefined
        assert has_kernel or is_other_build, "the new kernel is not built"
        for at, launch in made.items():
            expected = as_launched(fix.dispatch(calls[at])) if new.pasted and has_kernel else None
            assert launch == expected, "the printed code and the package disagree"
        passed = sum(bool(launch or not new.pasted) for launch in made.values())
        names = {type(step).__name__ for step in chain.steps} if passed else ()
        self.tally.counts.update(taken=1, chains=int(passed > 0), launches=passed)
        self.tally.chains.update(names)
        self.tally.launches.update(dict.fromkeys(names, passed))
        return passed and (old, new, [runs[at] for at in made], *how)


def _is_read_unset(declarator, survey):
    """Oclgrind's own check of that would triple its time."""
    variable, block = declarator.variable, declarator.parent.parent
    if declarator.children:
        return variable in used_variables(declarator.children[-1])
    rest = Node("block", 0, 0, children=[n for n in block.children if n.start > declarator.start])
    is_plain = variable.type.is_number and variable.type.space == "private"
    return is_plain and variable not in survey.escaped and variable in read_before_set(rest)


def _held_by(pointer):
    element = pointer.type.element
    return element and (element.scalar, element.size)


def _text(kernel):
    return kernel.source.files["k.cl"]


def _declared(kernel):
    unit = kernel.program.unit
    nodes = (node for function in unit.functions.values() for node in unit.nodes_of(function))
    return {*unit.functions, *(node.variable.name for node in nodes if node.variable)} - {"k"}


def _options(macros):
    return tuple(f"-D{name}={value}" for name, value in macros.items() if value is not None)


def _dtype(ctype):
    if not ctype.is_number:
        return _dtype(ctype.element or ctype.fields[0].type)
    kind = "f" if ctype.kind == "float" else "u" if ctype.scalar[0] == "u" else "i"
    return np.dtype(f"{kind}{ctype.scalar_size}")


def _passable(call, kernel):
    """With every argument in its type, and only buffers that can be one overlapping."""
    buffers = {p.name: p for p in kernel.survey.parameters if p.type.kind == "pointer"}
    sizes = {name: call.sizes.get(name, kernel.call.sizes[name]) for name in buffers}

    def can_overlap(pair):
        kinds = {(sizes[n], _dtype(buffers[n].type), memory_type(buffers[n]).space) for n in pair}
        is_promised = any(kernel.program.unit.is_restricted(buffers[name]) for name in pair)
        return len(kinds) == 1 and kinds.pop()[2] == "global" and not is_promised

    overlaps = frozenset(p for p in call.overlaps if p <= buffers.keys() and can_overlap(p))
    given = (p for p in kernel.survey.parameters if p.name in call.numbers)
    numbers = {p.name: np.array(call.numbers[p.name]).astype(_dtype(p.type)).item() for p in given}
    return dataclasses.replace(call, numbers=numbers, sizes=sizes, overlaps=overlaps)


def _counters(kernel):
    """The buffers whose atomics return a place. The order of the output may then change."""
    takers = (a for a in kernel.survey.accesses if a.atomic and not a.node.is_statement)
    return {buffer for access in takers for buffer in access.objects}


def _arguments(random, call, kernel, exactness):
    """Data with many ties, on which sums are exact in any order."""
    data, arrays, values = np.random.default_rng(random.getrandbits(32)), {}, []
    low, high = random.choice([(0, 6), (0, 6), (0, 2), (-4, 5), (0, 16)])
    # `min`, `max` and `clamp` leave NaN undefined.
    vague = any(
        n.op in ("min", "max", "clamp") and n.type.kind == "float" for n in kernel.survey.nodes
    )
    has_nan = exactness != "approximate" and not vague and random.random() < 0.2
    for parameter in kernel.survey.parameters:
        if (name := parameter.name) in call.pixels:
            arrays[name] = data.integers(low, high, 4 * call.pixels[name]).astype(np.float32)
            values.append(name)
            continue
        dtype = _dtype(parameter.type)
        if parameter.type.kind != "pointer":
            lanes = data.integers(low, high, parameter.type.size // dtype.itemsize)
            lanes = lanes if lanes.size > 1 else np.array(call.numbers.get(name, 1))
            values.append(lanes.astype(dtype)[()])
        elif memory_type(parameter).space == "local":
            values.append(call.sizes[name])
        else:
            array = data.integers(low, high, -(-call.sizes[name] // dtype.itemsize)).astype(dtype)
            if dtype.kind == "f":
                array /= random.choice([1, 1, 8, 16])
                array[data.random(array.size) < 0.03 * has_nan] = np.nan
            arrays[name] = array * (parameter not in _counters(kernel))
            values.append(name)
    return arrays, values


def compare(device, original, fixed, runs, tolerance, is_unordered):
    """By the runs at which the original is sound, what the printed code launched; and whether the
    new kernel exists."""

    def outcome(host, call, arrays, values):
        values = [cl.LocalMemory(v) if isinstance(v, int) else v for v in values]
        return host.run(call, arrays, values)

    try:
        hosts = [Host(device.queue, original)]
    except cl.RuntimeError:  # clwhy's parser is more lenient
        return {}, True
    hosts.append(Host(device.queue, fixed))
    made, left = {}, [*range(len(runs))]
    while left:
        jobs = [(_SECONDS[h], partial(outcome, hosts[h], *runs[at])) for at in left for h in (0, 1)]
        is_simulated = device.info.platform == "Oclgrind"
        results, report = watched(jobs) if is_simulated else ([job() for _, job in jobs], None)
        for (wanted, _), (found, launch) in zip(results[::2], results[1::2], strict=False):
            made[at := left.pop(0)] = launch
            for name in wanted:
                pair = (np.sort(o[name]) if is_unordered else o[name] for o in (wanted, found))
                if said := _difference(*pair, tolerance):
                    raise WrongFixError(f"{name}{said}\nin {runs[at][0]}")
        if len(results) % 2:
            raise WrongFixError(f"{report}\nin {runs[left[0]][0]}")
        left = left[1:] if made else []
    return made, bool(hosts[1].fast or not fixed.pasted)


def _difference(wanted, found, tolerance):
    is_alike = wanted == found
    if wanted.dtype.kind == "f":
        slack = tolerance * np.median([1, *np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])])
        is_alike = np.isclose(wanted, found, tolerance, slack, equal_nan=True)
    wrong = np.flatnonzero(~is_alike)
    some = wrong[:4]
    return wrong.size and f"{some} is {found[some]}, not {wanted[some]}; {wrong.size} in all"
