"""The kernels of tests/golden/transforms, each with its steps, as samples for the campaign."""

import dataclasses
import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from kernels import kernel_of

from clwhy.records.launch import Launch
from clwhy.transforms.formulas import Invocation
from clwhy.transforms.registry import restored

CASES = sorted((Path(__file__).parent.parent / "golden" / "transforms").glob("*.toml"))


@cache
def golden(path, below="", edits=()):
    """The kernel and the steps. Each edit is a text and what takes its place."""
    case = tomllib.loads(path.read_text())
    for old, new in edits:
        assert old in case["text"]
        case["text"] = case["text"].replace(old, new)
    launch = case["global"], case["local"], case.get("offset")
    kernel = kernel_of(case["text"] + below, *launch, **case["args"])
    kernel = dataclasses.replace(kernel, predefined=case.get("predefined", {}))
    return kernel, tuple(map(restored, case["transforms"]))


@dataclass
class GoldenSample:
    text: str
    usual: Invocation
    steps: tuple
    predefined: dict
    macros: dict = field(default_factory=dict)

    def call(self, random, like=None):
        """Without `like`, a smaller one than the case's. With it, one that is partly alike."""

        def strayed(value, *others):
            return random.choice(others) if random.random() < 0.25 else value

        if like is None:
            return self._smaller(random.choice([2, 2, 4]), random.choice([1, 2]))
        old = like.launch
        sides = old.local_size or (1,) * len(old.global_size)
        group = tuple(strayed(n, n, n * 2, -(-n // 2), 1, 3, 6) for n in sides)
        sizes = (strayed(n, n // 2, n // 4, n * 3 // 4, n + 1, n - 1, 1) for n in old.global_size)
        sizes = tuple(-(-max(n, 1) // side) * side for n, side in zip(sizes, group, strict=True))
        offset = strayed(old.offset, old.offset, tuple(random.choice([0, 1, 4]) for _ in sizes))
        numbers = {
            name: strayed(n, n - 1, n + 1, n // 2, n // 2 + 1, n - 4, 0, 1, 2, -1, -5)
            for name, n in like.numbers.items()
        }
        pair = frozenset(random.choices(sorted(like.sizes) or [""], k=2))
        overlaps = frozenset([pair] * (len(pair) == 2 and random.random() < 0.15))
        launch = Launch(sizes, old.local_size and group, offset)
        return Invocation(launch, numbers, like.sizes, overlaps, pixels=like.pixels)

    def _smaller(self, groups, room):
        """An argument that was near a size stays so."""
        launch, numbers = self.usual.launch, dict(self.usual.numbers)
        sides = launch.local_size or (8,) * len(launch.global_size)
        sizes = tuple(
            min(n, groups * side) for n, side in zip(launch.global_size, sides, strict=True)
        )
        for old, new in zip(launch.global_size, sizes, strict=True):
            near = {name: n for name, n in numbers.items() if 0.9 * old <= n <= old != new}
            numbers |= {name: new - (old - n) % 7 for name, n in near.items()}
        nbytes = {name: n * room for name, n in self.usual.sizes.items()}
        launch = Launch(sizes, launch.local_size, launch.offset)
        return Invocation(launch, numbers, nbytes, pixels=self.usual.pixels)


def golden_sample(path):
    kernel, steps = golden(path)
    return GoldenSample(kernel.source.files["k.cl"], kernel.call, steps, kernel.predefined)
