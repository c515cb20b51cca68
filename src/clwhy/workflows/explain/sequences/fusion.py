"""Consecutive launches of a sequence that one launch can stand for."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from clwhy.analysis.group_use import group_use
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Argument, BufferArgument, Call, Runnable, ValueArgument
from clwhy.cases.bind import by_name
from clwhy.frontend.editor import CannotRewriteError
from clwhy.measure.subject import invocation
from clwhy.records.case import Stage
from clwhy.records.finding import Dispatch
from clwhy.records.launch import Launch
from clwhy.records.units import listed
from clwhy.transforms.chain import Chain
from clwhy.transforms.host_code import c_code, python_code
from clwhy.transforms.macro_guard import macro_words
from clwhy.transforms.packaging import SAME_SIZES, Package
from clwhy.transforms.preconditions import all_hold, worded
from clwhy.transforms.stages.fuse_calls import FuseCalls
from clwhy.transforms.stages.fusing import BoundLaunch, calling, package_fused
from clwhy.transforms.stages.writing import outer_names
from clwhy.transforms.written_types import type_of
from clwhy.workflows.explain.sequences.series import Series


@dataclass(frozen=True)
class Pattern:
    """Launches, and how they share their arguments."""

    launches: tuple[BoundLaunch, ...]
    grouped: tuple[bool, ...]  # whether each depends on the shape of its groups
    recomputed: int = 0  # so many, from the first on, may have a size of their own:
    items: str = ""  # this parameter then holds it

    def call(self, calls: Sequence[Call]) -> Call | None:
        """One launch with all their arguments, if they fit the pattern."""
        if [(call.kernel, call.repeat) for call in calls] != [(b.kernel, 1) for b in self.launches]:
            return None
        given: dict[str, Argument] = {}
        for call, bound in zip(calls, self.launches, strict=True):
            for name, argument in zip(bound.given, call.arguments, strict=True):
                held = given.setdefault(name, own := dataclasses.replace(argument, name=name))
                if _identity(held) != _identity(own):
                    return None
                if isinstance(held, BufferArgument) and isinstance(own, BufferArgument):
                    reads, writes = held.reads or own.reads, held.writes or own.writes
                    given[name] = dataclasses.replace(held, reads=reads, writes=writes)
        buffers = [one.shared for one in given.values() if isinstance(one, BufferArgument)]
        launch = self._launch(calls)
        if launch is None or len(set(buffers)) < len(buffers):
            return None
        if self.items:
            count = calls[0].launch.items
            given[self.items] = ValueArgument(self.items, np.uint64(count).tobytes(), count, "u8")
        return Call("", launch, tuple(given.values()))

    def _launch(self, calls: Sequence[Call]) -> Launch | None:
        last, split = calls[-1].launch, self.recomputed * bool(self.items)
        for alike in filter(None, (calls[:split], calls[split:])):
            if len({(call.launch.global_size, call.launch.origin) for call in alike}) > 1:
                return None
        first = calls[0].launch
        if split and (len(first.global_size) > 1 or len(last.global_size) > 1 or any(first.origin)):
            return None
        pairs = zip(calls, self.grouped, strict=True)
        groups = {call.launch.local_size for call, is_grouped in pairs if is_grouped}
        return replace(last, local_size=[last.local_size, *groups][-1]) if len(groups) < 2 else None


@dataclass(frozen=True, eq=False)
class Fusion:
    pattern: Pattern
    starts: tuple[int, ...]  # of each place in the sequence that has the pattern
    chain: Chain  # from a kernel that calls the launches' kernels

    @property
    def indexes(self) -> list[int]:
        return [start + at for start in self.starts for at in range(len(self.pattern.launches))]

    @property
    def kernels(self) -> list[str]:
        return [one.kernel for one in self.pattern.launches]

    @property
    def survey(self) -> Survey:
        assert self.chain.kernel.survey
        return self.chain.kernel.survey

    @property
    def dropped(self) -> list[str]:
        """The buffers that are no longer written."""
        (step,) = self.chain.steps
        assert isinstance(step, FuseCalls)
        stored = {b.name for one in self.survey.accesses if one.stores for b in one.objects}
        return [name for name in step.unread if name not in stored]

    @property
    def promises(self) -> list[str]:
        """What a host vouches for by calling the host code, which cannot check it."""
        pattern = self.pattern
        sizes = "global size, local size" if any(pattern.grouped) else "global size"
        words = [f"they have the same {sizes} and offset"]
        if pattern.items:
            first, rest = self.kernels[: pattern.recomputed], self.kernels[pattern.recomputed :]
            words = [f"{listed(first)} had the global size ({pattern.items}) and no offset"]
            words += [f"the sizes are those of {listed(rest)}"]
        calls = [f"{one.kernel}({', '.join(one.given)})" for one in pattern.launches]
        words.insert(0, f"the launches are {' then '.join(calls)}")
        if self.dropped:
            are = "are" if self.dropped[1:] else "is"
            words.append(
                f"nothing else reads or overlaps {listed(self.dropped)}, which {are} not written"
            )
        if pattern.recomputed:
            words.append("no call reads there what the launches of an earlier call stored")
        return words

    @cached_property
    def package(self) -> Package:
        conditions = listed([*self.promises, *worded(self.chain.guard)])
        heading = f"{listed(self.kernels)} in one launch. It is right only if {conditions}."
        return dataclasses.replace(
            package_fused(self.chain, heading),
            stands_for=(*self.kernels,),
            promises=(*self.promises,),
        )

    def call(self, sequence: Runnable, start: int) -> Call | None:
        """What a host launches at that place. None: the guard turns it away."""
        calls = sequence.launches[start : start + len(self.kernels)]
        whole = self.pattern.call(calls)
        if whole is None or not all_hold(self.chain.guard, invocation(_alone(sequence, whole))):
            return None
        given = {argument.name: argument for argument in whole.arguments}
        taken = tuple(given[parameter.name] for parameter in self.survey.parameters)
        return Call(self.package.kernel, whole.launch, taken)

    def stage(self, series: Series, start: int) -> Stage:
        """The same, as a case gives it."""
        call, case = self.call(series.runnable, start), series.case
        assert call
        entries: dict[str, Any] = {}
        for at, bound in enumerate(self.pattern.launches, start):
            parameters = series.declared[at].parameters
            own = by_name(case.launches[at].args, parameters)
            for name, parameter in zip(bound.given, parameters, strict=True):
                if parameter.name in own:
                    entries.setdefault(name, own[parameter.name])
                elif name != parameter.name and parameter.name in case.args:
                    entries.setdefault(name, case.args[parameter.name])
        args: dict[str, Any] = {}
        for one in call.arguments:
            if isinstance(one, BufferArgument) and " " not in one.shared:
                args |= {one.name: {"same_as": one.shared}} if one.name != one.shared else {}
            elif isinstance(one, ValueArgument) and one.name == self.pattern.items:
                args[one.name] = one.number
            elif one.name in entries:
                args[one.name] = entries[one.name]
        return Stage(call.kernel, call.launch, args)

    def dispatch(self) -> Dispatch:
        package, parameters = self.package, self.survey.parameters
        return Dispatch(
            kernel=listed(self.kernels),
            fixed_kernel=package.kernel,
            launch=self.chain.kernel.call.launch,
            launch_map=SAME_SIZES,
            guard=(*self.promises, *worded(self.chain.guard)),
            macros=tuple(macro_words(package.macros)),
            c=c_code(package, parameters),
            python=python_code(package, parameters),
            fused_launches=tuple(index + 1 for index in self.indexes),
            dropped=tuple(self.dropped),
        )


def fused(sequence: Runnable, fusions: Sequence[Fusion]) -> Runnable | None:
    """None if a guard fails anywhere: another place may need the buffers that are dropped."""
    calls: list[Call | None] = [*sequence.launches]
    for one in fusions:
        for start in one.starts:
            if (call := one.call(sequence, start)) is None:
                return None
            calls[start : start + len(one.kernels)] = [*[None] * (len(one.kernels) - 1), call]
    return sequence.with_launches(filter(None, calls))


def fused_stages(series: Series, fusions: Sequence[Fusion]) -> dict[int, Stage | None]:
    """What stands for each of their launches in a case file."""
    stages: dict[int, Stage | None] = {}
    for one in fusions:
        stages |= dict.fromkeys(one.indexes)
        stages |= {at + len(one.kernels) - 1: one.stage(series, at) for at in one.starts}
    return stages


def fusion_of(series: Series, start: int, count: int, recomputed: int = 0) -> Fusion:
    """Raises CannotRewriteError where those launches must stay apart."""
    sequence, subjects = series.runnable, series.declared[start : start + count]
    calls = sequence.launches[start : start + count]
    if not all(subject.survey for subject in subjects):
        raise CannotRewriteError("the source cannot be analysed")
    grouped = tuple(group_use(one.program, one.kernel) != "none" for one in subjects)
    launches, sizes = _bound(series, start, count), {call.launch.global_size for call in calls}
    words = set(re.findall(r"\w+", sequence.text))
    items = _unused(f"{calls[0].kernel}_items", words) if recomputed and len(sizes) > 1 else ""
    pattern = Pattern(launches, grouped, recomputed, items)
    whole = pattern.call(calls)
    if whole is None:
        raise CannotRewriteError("the launches have different sizes")
    starts = [*_places(sequence, pattern, start)]
    alone = _alone(sequence, whole)
    group = whole.launch.local_size or (1,) * len(whole.launch.global_size)
    like = dataclasses.replace(subjects[-1], runnable=alone).transformable(group)
    kernel = calling(like, launches, invocation(alone), [f"ulong {items}"] * bool(items))
    step = FuseCalls(tuple(_unread(sequence, pattern, starts)), recomputed, items)
    fusion = Fusion(pattern, tuple(starts), Chain.start(kernel).then(step))
    calls_made = [invocation(_alone(sequence, one)) for one in _calls_at(sequence, pattern, starts)]
    # With other sizes, a later turn might read what an earlier one stored.
    differs = any(
        (one.launch, one.numbers) != (whole.launch, kernel.call.numbers) for one in calls_made
    )
    if (recomputed and differs) or not all(all_hold(fusion.chain.guard, one) for one in calls_made):
        raise CannotRewriteError("the same launches come again, where the change would be wrong")
    return fusion


def _calls_at(sequence: Runnable, pattern: Pattern, starts: Sequence[int]) -> list[Call]:
    found = (pattern.call(sequence.launches[at : at + len(pattern.launches)]) for at in starts)
    return [*filter(None, found)]


def _places(sequence: Runnable, pattern: Pattern, start: int) -> Iterator[int]:
    count = len(pattern.launches)
    while start + count <= len(sequence.launches):
        fits = pattern.call(sequence.launches[start : start + count])
        yield from [start] if fits else []
        start += count if fits else 1


def _unread(sequence: Runnable, pattern: Pattern, starts: Sequence[int]) -> Iterator[str]:
    """The written buffers that are no output, and that only these launches take, in this role."""
    inside = {start + at for start in starts for at in range(len(pattern.launches))}
    others = [call for at, call in enumerate(sequence.launches) if at not in inside and call.repeat]
    elsewhere = {a.shared for c in others for a in c.arguments if isinstance(a, BufferArgument)}
    roles: dict[str, set[str]] = {}
    takers: dict[str, list[BufferArgument]] = {}
    for call in _calls_at(sequence, pattern, starts):
        for one in (a for a in call.arguments if isinstance(a, BufferArgument)):
            roles.setdefault(one.shared, set()).add(one.name)
            takers.setdefault(one.name, []).append(one)
    stored_with = {one.name for one in sequence.buffers if any(map(one.overlaps, sequence.buffers))}
    for name, alike in takers.items():
        is_private = all(
            len(roles[a.shared]) == 1 and a.shared not in elsewhere | stored_with for a in alike
        )
        if is_private and all(one.writes and not one.compared for one in alike):
            yield name


def _bound(series: Series, start: int, count: int) -> tuple[BoundLaunch, ...]:
    """A buffer has its name in the sequence. Values share one if name, type and bytes are equal."""
    unit = series.declared[start].program.unit
    assert unit
    macros = re.findall(
        r"(?:#\s*define\s+|-D\s*)(\w+)", f"{series.runnable.text} {series.runnable.options}"
    )
    taken = {*unit.functions, *(one.name for one in unit.constants), *macros}
    kernels = (unit.functions[one.kernel] for one in series.declared[start : start + count])
    taken = taken.union(*(outer_names(unit, kernel) for kernel in kernels))
    names: dict[object, str] = {}
    found = []
    for at in range(start, start + count):
        call, given = series.runnable.launches[at], []
        for argument, parameter in zip(call.arguments, series.declared[at].parameters, strict=True):
            key: object = (at, argument.name)
            name = argument.name
            if isinstance(argument, BufferArgument):
                key, name = (
                    argument.shared,
                    argument.shared if argument.shared.isidentifier() else name,
                )
            elif isinstance(argument, ValueArgument):
                key = argument, type_of(unit, parameter)
            if key not in names:
                is_foreign = (
                    name in series.case.args
                    and isinstance(argument, BufferArgument)
                    and name != argument.shared
                )
                names[key] = _unused(name, taken | {name} if is_foreign else taken)
                taken.add(names[key])
            given.append(names[key])
        found.append(BoundLaunch(call.kernel, tuple(given)))
    return tuple(found)


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name}{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one not in taken)


def _identity(argument: Argument) -> object:
    return argument.shared if isinstance(argument, BufferArgument) else argument


def _alone(sequence: Runnable, call: Call) -> Runnable:
    """Its buffers overlap as they do in the sequence."""
    held = {buffer.name: buffer for buffer in sequence.buffers}

    def placed(view: BufferArgument) -> BufferArgument:
        buffer = held[view.shared]
        return dataclasses.replace(view, store=buffer.store, store_offset=buffer.store_offset)

    arguments = call.with_each(placed).arguments
    return dataclasses.replace(sequence, launch=call.launch, arguments=arguments, calls=None)
