"""How someone's own rewrite is launched when the original's launch changes. Two cases don't say."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

from clwhy.analysis.effects import used_variables
from clwhy.cases.arguments import Argument, Call, LocalArgument, Runnable, ValueArgument
from clwhy.records.launch import Launch
from clwhy.records.verification import LaunchKind
from clwhy.verifier.candidate import LAUNCH_KINDS, Rewrite
from clwhy.verifier.kernels import Surveys
from clwhy.verifier.sizes import number_of

# A rewrite may well be meant for its own group and for distinct, aligned buffers.
_ITS_OWN_CHOICE: frozenset[LaunchKind] = frozenset(
    ["part", "group", "offset", "alias", "alignment", "sign"]
)
_WHEN_GUESSING: frozenset[LaunchKind] = frozenset(["scale", "integer", "sign", "float"])
_MOST_GUESSES = 12
_POWERS = (1, 0, 2, 3)


def rewrite_of(original: Runnable, rewrite: Runnable, surveys: Surveys) -> Rewrite:
    """Both are sequences on the same buffers."""
    follower = _Follower(original, rewrite, surveys)
    optional = set(_ITS_OWN_CHOICE)
    if follower.has_own_inputs:  # the host may have computed them from the arguments
        optional |= {"integer", "float"}
    elif not (follower.mirrors or follower.ignored):  # or the launch
        optional.add("integer")
    kinds = LAUNCH_KINDS if follower.mirrors else _WHEN_GUESSING
    return Rewrite(rewrite, surveys, "unknown", follower.dispatch, kinds, frozenset(optional))


class _Follower:
    def __init__(self, original: Runnable, rewrite: Runnable, surveys: Surveys):
        self._original, self._rewrite = original, rewrite
        old, new = _values(original), _values(rewrite)
        self._twins = {one: one for one in new if one in old}
        for one in (one for one in new if one not in old):  # renamed
            alike = [was for was in old if was.data == one.data and was not in self._twins.values()]
            self._twins |= {one: alike[0]} if alike else {}
        own = [one for one in new if one not in self._twins]
        self._own_integers = [one for one in own if number_of(one)]
        tables = rewrite.taken - original.taken
        self.has_own_inputs = bool(own) or any(
            buffer.name in tables and not buffer.is_blank for buffer in rewrite.buffers
        )
        launches = [[call.launch for call in one.launches] for one in (original, rewrite)]
        self.mirrors = launches[0] == launches[1] and not self._own_integers
        used = {self._twins.get(one) for one in _used(rewrite, surveys)}
        self.ignored = [one for one in old if number_of(one) and one not in used]

    def dispatch(self, other: Runnable) -> tuple[Runnable, ...]:
        pairs = zip(self._original.launches, other.launches, strict=True)
        values = {
            was: now
            for before, after in pairs
            for was, now in zip(before.arguments, after.arguments, strict=True)
            if isinstance(was, ValueArgument) and isinstance(now, ValueArgument)
        }
        followed: dict[Argument, Argument] = {
            one: replace(values[was], name=one.name) for one, was in self._twins.items()
        }
        plans = self._mirrored(other) if self.mirrors else self._guessed(other)
        return tuple(
            self._made(launches, followed | own).with_buffers(other.buffers)
            for launches, own in itertools.islice(plans, _MOST_GUESSES)
        )

    def _made(self, launches: list[Launch], values: Mapping[Argument, Argument]) -> Runnable:
        calls = []
        for call, launch in zip(self._rewrite.launches, launches, strict=True):
            share = math.prod(launch.local_size or ()) / math.prod(call.launch.local_size or ())
            arguments = tuple(
                replace(one, nbytes=math.ceil(one.nbytes * max(share, 1)))
                if isinstance(one, LocalArgument)
                else values.get(one, one)
                for one in call.arguments
            )
            calls.append(replace(call, launch=launch, arguments=arguments))
        return replace(self._rewrite, calls=tuple(calls))

    def _mirrored(self, other: Runnable) -> Iterator[tuple[list[Launch], dict[Argument, Argument]]]:
        """Where the case is square, the rewrite may have swapped its dimensions."""
        launches = [call.launch for call in other.launches]
        yield launches, {}
        written, launch = self._rewrite.launches[0].launch.global_size, launches[0]
        orders = itertools.permutations(range(len(written))) if len(launches) == 1 else iter(())
        for order in list(orders)[1:]:
            if tuple(written[d] for d in order) == written:
                group = launch.local_size or (1,) * len(written)
                sizes = (
                    -(-launch.global_size[d] // g) * g for d, g in zip(order, group, strict=True)
                )
                offset = launch.offset and tuple(launch.offset[d] for d in order)
                if (turned := Launch(tuple(sizes), launch.local_size, offset)) != launch:
                    yield [turned], {}

    def _guessed(self, other: Runnable) -> Iterator[tuple[list[Launch], dict[Argument, Argument]]]:
        """The original's sizes have changed by one factor. Each of the rewrite's takes a power."""
        was, now = self._original, other
        largest = max(sorted(was.taken), key=lambda name: _count(was, name), default="")
        volume = Fraction(_count(now, largest), _count(was, largest))
        ratios = [
            Fraction(new, old)
            for before, after in zip(was.launches, now.launches, strict=True)
            for old, new in zip(before.launch.global_size, after.launch.global_size, strict=True)
        ]
        factor = next((ratio for ratio in ratios if ratio != 1), volume)
        if volume == 1:  # the original's strides are fixed, so this launch is a part of its work
            return
        options = [_scalings(call, factor, volume) for call in self._rewrite.launches]
        numbers = [
            dict.fromkeys(
                one.holding(int(value))
                for power in _POWERS
                if (value := int(one.number or 0) * factor**power).denominator == 1
            )
            for one in self._own_integers
        ]
        ranked = [list(enumerate(choices)) for choices in (*options, *numbers)]
        plans = itertools.islice(itertools.product(*ranked), 4096)
        for plan in sorted(plans, key=lambda choices: sum(rank for rank, _ in choices)):
            chosen = [choice for _, choice in plan]
            own = (choice for choice in chosen if isinstance(choice, ValueArgument))
            launches = [choice for choice in chosen if isinstance(choice, Launch)]
            yield launches, dict(zip(self._own_integers, own, strict=True))


def _scalings(call: Call, factor: Fraction, volume: Fraction) -> list[Launch]:
    """The likeliest first. None at all if the likeliest would not be whole groups."""
    launch = call.launch
    group = launch.local_size or (1,) * len(launch.global_size)
    found = []
    powers = itertools.product(_POWERS, repeat=len(group))
    for chosen in sorted(powers, key=lambda ps: (_distance(factor ** sum(ps), volume), max(ps))):
        sizes = [size * factor**p for size, p in zip(launch.global_size, chosen, strict=True)]
        if all(size % side == 0 for size, side in zip(sizes, group, strict=True)):
            found.append(Launch(tuple(map(int, sizes)), launch.local_size, launch.offset))
    best = min(_distance(factor**power, volume) for power in range(4))
    is_whole = _distance(Fraction(found[0].items, launch.items), volume) <= best
    fitting = (one for one in found if one.items <= launch.items * max(Fraction(1), 2 * volume))
    return [*dict.fromkeys(fitting)] if is_whole or launch.global_size == group else []


def _distance(ratio: Fraction, other: Fraction) -> Fraction:
    return max(ratio / other, other / ratio)


def _values(runnable: Runnable) -> list[ValueArgument]:
    given = (argument for call in runnable.launches for argument in call.arguments)
    return [*dict.fromkeys(one for one in given if isinstance(one, ValueArgument))]


def _used(runnable: Runnable, surveys: Surveys) -> Iterator[ValueArgument]:
    for call in runnable.launches:
        survey = surveys.get(call.kernel)
        body = survey.unit.functions[call.kernel].body if survey else None
        names = {variable.name for variable in used_variables(body)} if body else None
        for one in call.arguments:
            if isinstance(one, ValueArgument) and (names is None or one.name in names):
                yield one


def _count(runnable: Runnable, name: str) -> int:
    return next((buffer.count for buffer in runnable.buffers if buffer.name == name), 1)
