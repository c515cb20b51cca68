"""The library's guards and launch maps are those of `Package.dispatch`."""

import dataclasses
import itertools
import random
import tomllib
from contextlib import suppress

import numpy as np
from kernels import chain_of, kernel_of, subject_of
from substituted import bindings, fix_of, launcher, planned, spied
from support import ROOT

from clwhy.records.launch import Launch
from clwhy.transforms import preconditions as pre
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Formula, Invocation, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.packaging import Package, package
from clwhy.transforms.registry import restored

NUMBERS = {
    "c": np.int8,
    "s": np.uint16,
    "i": np.int32,
    "u": np.uint32,
    "l": np.int64,
    "m": np.uint64,
}
BUFFERS = "a", "b"
TEXT = """kernel void k(global int *a, global int *b, local int *own,
                 char c, ushort s, int i, uint u, long l, ulong m) {}"""
FIXES, CALLS = 40, 60


class Drawn(random.Random):
    def formula(self, depth):
        if depth and self.random() < 0.7:
            operands = self.formula(depth - 1), self.formula(depth - 1)
            return Formula(self.choice(["+", "-", "*", "//", "%"]), operands=operands)
        leaves = [
            number(self.choice([1, 2, 3, 8, -5, 2**31, 2**62])),
            Formula(self.choice(["global_size", "local_size", "offset"]), self.randrange(2)),
            Formula("argument", self.choice([*NUMBERS])),
            Formula("bytes", self.choice([*BUFFERS, "own"])),
        ]
        return self.choice(leaves)

    def relation(self):
        kind = self.choice([pre.AtMost, pre.AtMost, pre.Divisible, pre.Equals])
        return kind(self.formula(2), self.formula(1))

    def guard(self):
        either = pre.Either(self.relation(), (self.relation(), self.relation()))
        some = [
            self.relation(),
            either,
            pre.NoOffset(),
            pre.NoAlias(*BUFFERS),
            pre.Aligned("a", 16),
        ]
        return pre.Dimensions(2), pre.HasGroup(True), *self.sample(some, self.choice([1, 2]))

    def launch_map(self):
        def each():
            return tuple(self.formula(1) % 7 + 1 for _ in range(count))

        count = self.choice([1, 2, 2, 3])
        kept = LaunchMap.identity(2).local_size if count == 2 else None
        return LaunchMap(each(), self.choice([None, kept, each()]), each())

    def call(self):
        count = self.choice([1, 2, 2, 2, 2, 2])
        group = tuple(self.choice([1, 2, 4]) for _ in range(count))
        offset = self.choice([None, (0,) * count, tuple(self.sample(range(4), count))])
        whole = tuple(side * self.choice([1, 3, 8]) for side in group)
        launch = Launch(whole, group if self.random() < 0.9 else None, offset)
        ranges = {name: np.iinfo(kind) for name, kind in NUMBERS.items()}
        numbers = {n: self.choice([0, 1, 2, 6, 8, 24, r.min, r.max]) for n, r in ranges.items()}
        a, b = places = self.place(), self.place()
        meet = a[0] == b[0] and a[1] < b[1] + b[2] and b[1] < a[1] + a[2]
        sizes = {"a": a[2], "b": b[2], "own": self.choice([4, 64])}
        overlaps = frozenset([frozenset(BUFFERS)] * meet)
        values = [*places, ("local", sizes["own"]), *(NUMBERS[n](v) for n, v in numbers.items())]
        return Invocation(launch, numbers, sizes, overlaps, {"a": a[1]}), values

    def place(self):
        pool = self.choice(["device", "host"])
        starts = [0, 4096] if pool == "device" else [0, 4, 16, 4096]
        return pool, self.choice(starts), self.choice([4, 4096, 4100])


@dataclasses.dataclass(frozen=True)
class Guarded(Chain):
    @property
    def guard(self):
        return self.preconditions


def checked_value(formula, call, plain=Formula.value):
    value = plain(formula, call)
    if abs(value) >= 2**63:
        raise OverflowError
    return value


def checked_holds(test):
    def holds(self, call, plain=test.holds):
        try:
            return plain(self, call)
        except ArithmeticError:
            return False

    return holds


def attempts(fixes, call):
    for fix in fixes:
        with suppress(ArithmeticError):
            if new := fix.package.dispatch(call):
                yield new.launch
    yield call.launch


def test_random_guards_and_maps_agree(tmp_path, monkeypatch):
    """Where Python's integers would not fit a long, or it would divide by zero, a test fails."""
    drawn = Drawn(15)
    args = {"a": "zeros:4", "b": "zeros:4", "own": "local:4"} | dict.fromkeys(NUMBERS, 1)
    kernel = kernel_of(TEXT, [4, 4], [2, 2], **args)
    calls = [drawn.call() for _ in range(CALLS)]
    (binding,) = bindings(launcher(tmp_path, (TEXT, [])))
    command = launcher(tmp_path, (TEXT, [(call.launch, values) for call, values in calls]))
    chains = [Guarded(kernel, kernel, drawn.launch_map(), (), drawn.guard()) for _ in range(FIXES)]
    other = kernel_of(TEXT.replace("void k", "void other") + TEXT, [4, 4], [2, 2], **args).program
    fixes = [fix_of(Package(c, other, "other"), binding, f"fix{n}") for n, c in enumerate(chains)]
    # After the spy has refused each fix, the next gets its turn: so all meet every call.
    run = spied(command, planned(tmp_path, *fixes), SPY_DRY="1", SPY_REFUSE="other")
    monkeypatch.setattr(Formula, "value", checked_value)
    for test in (pre.AtMost, pre.Equals, pre.Divisible):
        monkeypatch.setattr(test, "holds", checked_holds(test))
    made = [Launch(*launch[1:]) for launch in run.launches]
    assert made == [launch for call, _ in calls for launch in attempts(fixes, call)]
    assert FIXES * CALLS * 0.1 < len(made) < FIXES * CALLS * 0.8


def golden(name):
    case = tomllib.loads((ROOT / "tests/golden/transforms" / f"{name}.toml").read_text())
    subject = subject_of(
        case["text"], case["global"], case["local"], case.get("offset"), **case["args"]
    )
    return subject.runnable, package(chain_of(subject, *map(restored, case["transforms"])))


def test_real_fixes_keep_their_output(tmp_path):
    """With images as outputs, views, and launches that depend on arguments."""
    names = "from_image", "to_image", "shrink_launch"
    runnables, packages = zip(*map(golden, names), strict=True)
    command = launcher(tmp_path, [*runnables])
    found = zip(packages, bindings(command), names, strict=True)
    run = spied(command, planned(tmp_path, *itertools.starmap(fix_of, found)), checks=True)
    assert run.stdout == spied(command).stdout
    assert {name: (use.substituted, use.same) for name, use in run.uses.items()} == dict.fromkeys(
        names, (1, 1)
    )
