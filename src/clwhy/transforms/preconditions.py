"""What must be true of a launch for a transform to be right. A host checks it, and no person."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import msgspec

from clwhy.analysis.prover.symbolic import MOST_ADDED
from clwhy.records.units import listed, plural
from clwhy.transforms.formulas import Formula, Invocation, local_size, number
from clwhy.transforms.launch_map import LaunchMap

INT_MAX = 2**31 - 1
_HALF_A_LONG = 1 << 62
_BILLION = 10**9
LIMIT = 2 * _BILLION  # of sizes and counts. An int has room for more, so they can be rounded up.


class Precondition(msgspec.Struct, frozen=True):
    def holds(self, call: Invocation) -> bool:
        """Those listed before it hold, so its dimensions exist and its divisors are positive."""
        raise NotImplementedError

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        """What it asks of the launch that the map starts from."""
        return [self]

    @property
    def formulas(self) -> list[Formula]:
        return [part for part in msgspec.structs.astuple(self) if isinstance(part, Formula)]

    @property
    def leaves(self) -> set[Formula]:
        return {leaf for formula in self.formulas for leaf in formula.leaves}


class Dimensions(Precondition, frozen=True):
    count: int

    def holds(self, call: Invocation) -> bool:
        return len(call.launch.global_size) == self.count

    def __str__(self) -> str:
        return f"the launch has {plural(self.count, 'dimension')}"


class HasGroup(Precondition, frozen=True):
    """Whether the host passes a local size, or leaves it to the driver."""

    given: bool

    def holds(self, call: Invocation) -> bool:
        return bool(call.launch.local_size) == self.given

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        return [self] if launch_map.keeps_group else []

    def __str__(self) -> str:
        return f"{'a' if self.given else 'no'} local size is given"


class NoOffset(Precondition, frozen=True):
    def holds(self, call: Invocation) -> bool:
        return not any(call.launch.origin)

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        return [self] if any(part.constant != 0 for part in launch_map.offset) else []

    def __str__(self) -> str:
        return "there is no offset"


class Relation(Precondition, frozen=True):
    left: Formula
    right: Formula

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        return [type(self)(*map(launch_map.pulled_back, (self.left, self.right)))]


class Equals(Relation, frozen=True):
    def holds(self, call: Invocation) -> bool:
        return self.left.value(call) == self.right.value(call)

    def __str__(self) -> str:
        return f"{self.left} is {self.right}"


class AtMost(Relation, frozen=True):
    def holds(self, call: Invocation) -> bool:
        return self.left.value(call) <= self.right.value(call)

    def __str__(self) -> str:
        if self.left.constant is not None:
            return f"{self.right} is at least {self.left}"
        return f"{self.left} is at most {self.right}"


class Divisible(Relation, frozen=True):
    def holds(self, call: Invocation) -> bool:
        return self.left.value(call) % self.right.value(call) == 0

    def __str__(self) -> str:
        return f"{self.left} is a multiple of {self.right}"


class NoAlias(Precondition, frozen=True):
    first: str
    second: str

    def holds(self, call: Invocation) -> bool:
        return frozenset([self.first, self.second]) not in call.overlaps

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        return [] if {self.first, self.second} & dict(launch_map.scratch).keys() else [self]

    def __str__(self) -> str:
        return f"{self.first} and {self.second} do not overlap"


class Aligned(Precondition, frozen=True):
    buffer: str
    nbytes: int

    def holds(self, call: Invocation) -> bool:
        return call.alignments.get(self.buffer, self.nbytes) % self.nbytes == 0

    def before(self, launch_map: LaunchMap) -> list[Precondition]:
        return [] if self.buffer in dict(launch_map.scratch) else [self]

    def __str__(self) -> str:
        return f"{self.buffer} is aligned to {self.nbytes} bytes"


class Either(Precondition, frozen=True):
    """Only a finished chain has one, so it never passes through a launch map."""

    usual: Relation
    otherwise: tuple[Precondition, ...]

    def holds(self, call: Invocation) -> bool:
        return self.usual.holds(call) or all_hold(self.otherwise, call)

    @property
    def formulas(self) -> list[Formula]:
        return [formula for one in (self.usual, *self.otherwise) for formula in one.formulas]

    def __str__(self) -> str:
        rest = " and ".join(map(str, self.otherwise))
        return f"either {self.usual} or {f'({rest})' if self.otherwise[1:] else rest}"


def worded(guard: Sequence[Precondition]) -> list[str]:
    """The common limit is named once, at the end."""
    limited = [one for one in guard if isinstance(one, AtMost) and one.right.constant == LIMIT]
    if len(limited) < 2:
        return [*map(str, guard)]
    each = f"{listed([str(one.left) for one in limited])} are each at most {LIMIT}"
    return [*(str(one) for one in guard if one not in limited), each]


def group_is(group: Sequence[int]) -> list[Precondition]:
    return [Equals(local_size(d), number(side)) for d, side in enumerate(group)]


def all_hold(preconditions: Iterable[Precondition], call: Invocation) -> bool:
    return all(one.holds(call) for one in preconditions)


def rounded(one: AtMost) -> AtMost:
    """A limit against overflow, as a round number that implies it. Many then become one."""
    left, limit = one.left, one.right.constant
    if one.right.op == "+" and (one.right.operands[1].constant or 0) > _HALF_A_LONG:
        left, limit = left - one.right.operands[0], _HALF_A_LONG  # the sum would overflow in C
    if limit is None or limit < _BILLION + MOST_ADDED or limit == LIMIT:
        return one
    while left.op in ("+", "-") and (added := left.operands[1].constant) is not None:
        left, limit = left.operands[0], limit - (added if left.op == "+" else -added)
    if left.op == "-" and (start := left.operands[0].constant) is not None:
        return AtMost(number(-((limit - start) // _BILLION * _BILLION)), left.operands[1])
    return AtMost(left, number((limit - MOST_ADDED) // _BILLION * _BILLION))


def simplified(preconditions: Iterable[Precondition]) -> tuple[Precondition, ...]:
    """The same, in as few as a person would write. What guards another stays ahead of it."""
    given = list(preconditions)
    is_at_zero = NoOffset() in given

    def settled(leaf: Formula) -> Formula:
        return number(0) if leaf.op == "offset" and is_at_zero else leaf

    kept: list[Precondition] = []
    for one in given:
        if isinstance(one, Relation):
            one = type(one)(one.left.substituted(settled), one.right.substituted(settled))
            one = _undivided(one, kept)
        if not _is_trivial(one) and not any(_implies(other, one) for other in kept):
            weaker = [at for at, other in enumerate(kept) if _implies(one, other)]
            kept = [other for at, other in enumerate(kept) if at not in weaker]
            kept.insert(min(weaker, default=len(kept)), one)
    for one in kept[::-1]:
        if _follows(one, [other for other in kept if other is not one]):
            kept.remove(one)
    return tuple(kept)


def _follows(one: Precondition, others: list[Precondition]) -> bool:
    """`n` is at most 100, if it is at most `m` and that is."""
    if not isinstance(one, AtMost) or one.right.constant is None:
        return False
    steps = [(o.left, o.right) for o in others if isinstance(o, AtMost | Equals)]
    steps += [(o.right, o.left) for o in others if isinstance(o, Equals)]
    sums = (high for pair in steps for high in pair if high.op == "+")
    steps += [
        (part, whole)
        for whole in [*sums]
        for part, rest in itertools.permutations(whole.operands)
        if _least(rest) >= 0
    ]
    larger = (AtMost(high, one.right) for low, high in steps if low == one.left)
    return any(_implies(other, limit) for limit in larger for other in others)


def _undivided(one: Relation, earlier: list[Precondition]) -> Relation:
    """If `n` is a multiple of 8, and `n / 8` one of 4, then `n` is a multiple of 32."""
    if isinstance(one, Divisible) and one.left.op == "//":
        whole, part = one.left.operands
        if any(_implies(other, Divisible(whole, part)) for other in earlier):
            return Divisible(whole, one.right * part)
    return one


def _is_trivial(one: Precondition) -> bool:
    """True of every launch. Constants were checked when the transform was applied."""
    if not isinstance(one, Relation):
        return False
    left, right = one.left, one.right
    if left == right or None not in (left.constant, right.constant):
        return True
    if isinstance(one, AtMost):
        return left.constant is not None and left.constant <= _least(right)
    return isinstance(one, Divisible) and (left % right).constant == 0


def _least(value: Formula) -> float:
    if value.op in ("+", "*", "//", "%"):
        left, right = map(_least, value.operands)
        if min(left, right) >= 0:
            return {"+": left + right, "*": left * right}.get(value.op, 0)
    known = {"global_size": 1, "local_size": 1, "offset": 0, "bytes": 0}
    return known.get(value.op, -math.inf) if value.constant is None else value.constant


def _implies(one: Precondition, other: Precondition) -> bool:
    if one == other:
        return True
    if not (isinstance(one, Relation) and isinstance(other, Relation)):
        return False
    if isinstance(one, Equals) and {one.left, one.right} == {other.left, other.right}:
        return not isinstance(other, Divisible)
    mine, theirs = one.right.constant, other.right.constant
    if one.left == other.left and mine is not None and theirs is not None:
        if isinstance(other, Divisible):
            return not isinstance(one, AtMost) and mine % theirs == 0
        return isinstance(other, AtMost) and not isinstance(one, Divisible) and mine <= theirs
    mine, theirs = one.left.constant, other.left.constant
    both_least = isinstance(one, AtMost) and isinstance(other, AtMost) and one.right == other.right
    return both_least and mine is not None and theirs is not None and mine >= theirs
