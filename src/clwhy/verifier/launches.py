"""Other launches of the original, the most unusual first. Making one runs nothing."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from clwhy.analysis.effects import used_variables
from clwhy.analysis.liveness import must_be_entered
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import BASE_ALIGNMENT, BufferArgument, Runnable, ValueArgument
from clwhy.records.device import DeviceInfo
from clwhy.records.launch import shape as shape_words
from clwhy.records.verification import LaunchKind
from clwhy.verifier.kernels import Surveys
from clwhy.verifier.sizes import Extent, IntegerArgument, Shape, SizeModel

# A fix may be guarded by "a multiple of" any of these. The sides are odd multiples of each in turn.
_UNITS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 4096, 16384)
_USUAL_SIDE = {1: 3000, 2: 70, 3: 18}  # by the number of dimensions
_MOST_ITEMS, _MOST_BYTES, _MOST_SCALED_BYTES = 1 << 19, 48 << 20, 512 << 20
_ROUND = 256  # a scaled size stays a multiple of this, if it was one
_SCALED_ITEMS = (1 << 12, 1 << 15, 1 << 18, 1 << 21)
_GROUPS = {
    1: [(24,), (512,), (), (64,), (1,)],
    2: [(4, 6), (32, 16), (), (8, 8), (1, 1)],
    3: [(2, 3, 2), (16, 8, 4), (), (4, 4, 4), (1, 1, 1)],
}
_MOST_SERIES = 4


@dataclass(frozen=True)
class Other:
    kind: LaunchKind
    what: str
    runnable: Runnable
    is_padded: bool = False  # some work-items of a group lie past the data's end


Series = Iterator[Other]  # of which one is wanted: the first that a fix takes and that is sound


class Launches:
    def __init__(self, original: Runnable, surveys: Surveys, device: DeviceInfo):
        self._original, self._device = original, device
        self._sizes = SizeModel(original, surveys)
        running = original.running
        self._only = running[0] if len(running) == 1 else None
        self._survey = surveys.get(self._only.kernel) if self._only else None
        self._dimensions = max(len(call.launch.global_size) for call in running)
        self._surveys = [*filter(None, map(surveys.get, {call.kernel for call in running}))]

    def sizes(self) -> list[Series]:
        """The first suits other data too."""
        ladders = [self._ladder(0), self._ladder(1, least=True), self._ladder(2, turned=True)]
        return [self._made("size", ladder) for ladder in (*ladders, self._whole_groups())]

    def scales(self) -> list[Series]:
        """The smallest that will do, and then twice the case."""
        factors = self._factors()
        shapes = (filter(None, map(self._scaled, some)) for some in (factors, factors[-1:]))
        return [self._made("scale", one, _MOST_SCALED_BYTES) for one in shapes]

    def others(self, scaled: bool) -> list[Series]:
        """All other kinds, in the order of their worth. `scaled` keeps their sizes round."""
        by_kind = [
            [self._made("part", map(self._part, self._ladder(0)))] if self._sizes.links else [],
            [self._made("offset", map(self._moved, self._ladder(0)))] if self._only else [],
            [self._regrouped(group) for group in self._groups()],
            [self._aliased(*pair) for pair in self._pairs()],
            [self._misaligned()] if self._device.kind == "cpu" else [],
            *self._arguments(scaled),
        ]
        rounds = itertools.zip_longest(*(series[:_MOST_SERIES] for series in by_kind))
        return [series for one in rounds for series in one if series]

    def _ladder(self, seed: int, least: bool = False, turned: bool = False) -> Iterator[Shape]:
        """`least` gives sizes below a group's, and `turned` makes the last side the longest."""
        sizes, chance = self._sizes, random.Random(seed)
        usual = 3 if least else _USUAL_SIDE[self._dimensions]
        for unit, keeps in itertools.product(_UNITS, (False, True)):
            extents = {}
            for side, group in sizes.groups.items():
                is_linked = any(side in link.sides for link in sizes.links.values())
                step = unit if is_linked else math.lcm(unit, group)
                rank = side.dimension if turned else self._dimensions - 1 - side.dimension
                count = (usual * chance.randint(100, 120) // 100 // step | 1) + 2 * rank
                stays = side.items == 1 or (side.items == group and (keeps or not is_linked))
                extents[side] = side.items if stays else step * count
            for link in sizes.links.values():  # one number for several sides: a square
                extents |= dict.fromkeys(link.sides, max(extents[side] for side in link.sides))
            free = {n: unit * (chance.randint(33, 90) // unit | 1) for n in sizes.free}
            yield Shape(extents, sizes.following(extents) | ({} if keeps else free))
        # A fix may hold only for these very arguments, and yet for less of the launch.
        yield Shape({s: max(g, s.items // g // 16 * g) for s, g in sizes.groups.items()}, {})

    def _whole_groups(self) -> Iterator[Shape]:
        """Here a fix takes the path that it takes in the case, and not that for a remainder."""
        least = max(self._sizes.groups.values())
        for shape in self._ladder(3):
            if all(size % max(least, 64) == 0 or size == 1 for size in shape.extents.values()):
                yield shape

    def _factors(self) -> list[Fraction]:
        sizes = self._sizes
        sides = [side.items for side, group in sizes.groups.items() if side.items > group]
        scaled = sides or [number.value for number in sizes.free]
        if not scaled:
            return []
        room = math.gcd(*(size // math.gcd(size, _ROUND) for size in scaled))
        divisors = [d for d in range(2, min(room, 1 << 14) + 1) if room % d == 0]
        items = max(call.launch.items for call in self._original.launches) if sides else max(scaled)
        power = len({s.dimension for s, g in sizes.groups.items() if s.items > g}) or 1
        chosen = (
            min(divisors, key=lambda d: abs(math.log(items / d**power / wanted)))
            for wanted in (_SCALED_ITEMS if divisors else ())
        )
        return [*(Fraction(1, divisor) for divisor in dict.fromkeys(chosen)), Fraction(2)]

    def _scaled(self, factor: Fraction) -> Shape | None:
        sizes = self._sizes
        extents = {
            side: int(side.items * factor) if side.items > group else side.items
            for side, group in sizes.groups.items()
        }
        numbers = sizes.following(extents)
        for number, link in sizes.links.items():  # it keeps its gap to the rounded launch
            numbers[number] -= int(link.sides[0].items * link.ratio) - number.value
        for number in sizes.free:
            if number.value * factor % math.gcd(number.value, _ROUND) == 0:
                numbers[number] = int(number.value * factor)
        is_whole = all(extents[side] % group == 0 for side, group in sizes.groups.items())
        return (
            Shape(extents, numbers) if is_whole and all(n > 0 for n in numbers.values()) else None
        )

    def _part(self, shape: Shape) -> Shape:
        """The first side ends halfway."""
        side = next(iter(self._sizes.links.values())).sides[0]
        extent, unit = shape.extents[side], _unit(shape.extents[side])
        return replace(shape, extents={**shape.extents, side: max(extent // unit // 2, 1) * unit})

    def _moved(self, shape: Shape) -> Shape:
        groups = self._sizes.groups
        starts = {
            side: 0 if side.items == 1 else _unit(shape.extents[side]) * (3 + 2 * side.dimension)
            for side in groups
        }
        if not any(link.ratio == 1 for link in self._sizes.links.values()):
            starts = {side: min(start, 3 + 2 * side.dimension) for side, start in starts.items()}
        ends = {side: shape.extents[side] + start for side, start in starts.items()}
        numbers = {**shape.numbers, **(self._sizes.following(ends) if shape.numbers else {})}
        return replace(shape, numbers=numbers, offset=tuple(starts.values()))

    def _groups(self) -> list[tuple[int, ...]]:
        if self._only is None or not (survey := self._survey):
            return []
        function, written = survey.unit.functions[survey.kernel], self._only.launch.local_size
        if "reqd_work_group_size" in survey.unit.text[function.start : function.end]:
            return []
        near = [(written[0] * 2, *written[1:])] if written else []
        near += [(written[0] // 2, *written[1:])] if written and written[0] % 2 == 0 else []
        first, *usual = _GROUPS[self._dimensions]
        groups = dict.fromkeys([first, *near[:1], (), *near[1:], *usual])
        most = self._device.max_work_group_size or 0
        return [group for group in groups if group != (written or ()) and math.prod(group) <= most]

    def _regrouped(self, group: tuple[int, ...]) -> Series:
        def fitted(shape: Shape) -> Shape:
            steps = {side: group[side.dimension] for side in shape.extents}
            for link in self._sizes.links.values():  # a square stays one
                steps |= dict.fromkeys(link.sides, math.lcm(*(steps[s] for s in link.sides)))
            extents = {
                side: -(-n // steps[side]) * steps[side] for side, n in shape.extents.items()
            }
            numbers = {**shape.numbers, **self._sizes.following(extents)} if shape.numbers else {}
            return Shape(extents, numbers, group)

        shapes = (fitted(s) if group else replace(s, group=()) for s in self._ladder(0))
        return self._made("group", shapes)

    def _pairs(self) -> list[tuple[str, str]]:
        """An output and another buffer, which may be one as far as the kernel's text goes."""
        if self._only is None or not (survey := self._survey):
            return []
        barred = {v.name for a in survey.accesses if a.atomic for v in a.objects}
        parameters = survey.unit.functions[survey.kernel].parameters
        barred |= {p.name for p in parameters if survey.unit.is_restricted(p)}
        barred |= {v.name for a in survey.accesses if a.space == "constant" for v in a.objects}
        buffers = [
            a
            for a in self._only.arguments
            if isinstance(a, BufferArgument) and not (a.name in barred or a.store or a.margin)
        ]
        pairs = [
            (output, other)
            for output, other in itertools.permutations(buffers, 2)
            if output.writes and output.compared and other.reads and output.dtype == other.dtype
        ]
        pairs.sort(key=lambda pair: pair[0].count != pair[1].count)
        return [(self._original.key_of(a), self._original.key_of(b)) for a, b in pairs]

    def _aliased(self, output: str, other: str) -> Series:
        for base in self._made("alias", self._ladder(0)):
            buffers = {buffer.name: buffer for buffer in base.runnable.buffers}
            shared = [
                replace(buffers[output], store=other, fill="zeros", path="", values=b""),
                replace(buffers[other], store=other),
            ]
            what = f"{output} and {other} as one buffer, {base.what}"
            yield replace(base, what=what, runnable=base.runnable.with_buffers(shared))

    def _misaligned(self) -> Series:
        for base in self._made("alignment", self._ladder(0)):
            moved = [
                replace(buffer, misaligned=True)
                for buffer in base.runnable.buffers
                if not (buffer.store or buffer.image) and buffer.dtype.itemsize % BASE_ALIGNMENT
            ]
            what = f"buffers aligned as their elements only, {base.what}"
            yield replace(base, what=what, runnable=base.runnable.with_buffers(moved))

    def _arguments(self, scaled: bool) -> list[list[Series]]:
        sizes = {*self._sizes.links, *self._sizes.free}
        given = (a for call in self._original.running for a in call.arguments)
        scalars = dict.fromkeys(a for a in given if isinstance(a, ValueArgument) and a.scalar)
        trip_counts = {name for survey in self._surveys for name in _trip_counts(survey)}
        integers: list[Series] = []
        signs: list[Series] = []
        floats: list[Series] = []
        for argument in scalars:
            value = argument.number or 0
            if argument.scalar.startswith("f"):
                floats.append(self._with("float", argument, value * 0.8125 or 0.375, scaled))
            elif IntegerArgument(argument.name, int(value)) not in sizes:
                is_positive = value > 0 and argument.name in trip_counts
                few = 3 if value > 3 else value + 1 if value != 1 or is_positive else 0
                integers.append(self._with("integer", argument, few, scaled))
                if argument.scalar.startswith("i") and value and not is_positive:
                    other = max(-abs(value), -37) if value > 0 else min(-value, 37)
                    signs.append(self._with("sign", argument, other, scaled))
        return [integers, floats, signs]

    def _with(self, kind: LaunchKind, was: ValueArgument, value: float, scaled: bool) -> Series:
        now = was.holding(value)
        bases = self.scales()[0] if scaled else self._made(kind, self._ladder(0))
        for base in bases:
            runnable = base.runnable.with_launches(
                replace(call, arguments=tuple(now if a == was else a for a in call.arguments))
                for call in base.runnable.launches
            )
            yield Other(kind, f"{was.name} = {now.number:g}, {base.what}", runnable, base.is_padded)

    def _made(self, kind: LaunchKind, shapes: Iterator[Shape], most: int = _MOST_BYTES) -> Series:
        seen = {self._original}
        for shape in shapes:
            runnable = self._sizes.runnable(shape)
            is_small = kind == "scale" or all(
                c.launch.items <= _MOST_ITEMS for c in runnable.running
            )
            if is_small and runnable.nbytes <= most and runnable not in seen:
                seen.add(runnable)
                yield Other(kind, _words(runnable, shape), runnable, self._is_padded(shape))

    def _is_padded(self, shape: Shape) -> bool:
        def group(side: Extent) -> int:
            return shape.group[side.dimension] if shape.group else self._sizes.groups[side]

        is_whole = all(extent % group(side) == 0 for side, extent in shape.extents.items())
        return not is_whole or shape.group is not None or shape.offset is not None


def _trip_counts(survey: Survey) -> set[str]:
    """The arguments that bound a loop without whose first trip the result is undefined."""
    loops = (n for n in survey.nodes if n.kind in ("for", "while") and must_be_entered(n))
    used = {variable for loop in loops for variable in used_variables(loop.test)}
    return {parameter.name for parameter in survey.parameters if parameter in used}


def _unit(size: int) -> int:
    return size & -size


def _words(runnable: Runnable, shape: Shape) -> str:
    launch = runnable.running[0].launch
    words = [f"global {shape_words(launch.global_size)}"]
    if shape.group is not None:
        words.append(f"local {shape_words(shape.group)}" if shape.group else "no local size")
    words += [f"offset {shape_words(shape.offset)}"] if shape.offset else []
    changed = {n.name: value for n, value in shape.numbers.items() if value != n.value}
    return ", ".join([*words, *(f"{name} = {value}" for name, value in changed.items())])
