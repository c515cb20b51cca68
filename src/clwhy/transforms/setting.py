"""A kernel while one transform works on it: what is known, and what the transform has relied on."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from clwhy.analysis.accesses import Access, memory_type
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.paths import conditions, guards_suffice
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import ANY, LIMITS, Interval
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, NodeKind, Variable
from clwhy.transforms.branches import BRANCHES
from clwhy.transforms.formulas import (
    Formula,
    argument,
    bytes_of,
    global_offset,
    global_size,
    local_size,
    number,
)
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.preconditions import (
    AtMost,
    Dimensions,
    Equals,
    NoAlias,
    NoOffset,
    Precondition,
    rounded,
)


class Site(NamedTuple):
    """Names a node so that the name can be stored: by its line, and its rank there."""

    line: int
    rank: int = 0  # among the nodes of its kind


def global_id(dimension: int) -> WorkItem:
    return WorkItem("get_global_id", dimension)


class Setting(Facts):
    """`interval`, `value` and `decide` speak of this launch alone, so they may guide a choice.

    Whatever a transform's legality rests on goes through `prover` or `require`.
    """

    def __init__(self, kernel: Kernel):
        if kernel.survey is None:
            raise CannotRewriteError("the source cannot be analysed")
        self.subject = kernel
        self.call = call = kernel.call
        parameters = [p for p in kernel.survey.parameters if p.name in call.numbers]
        numbers = {p: int(call.numbers[p.name]) for p in parameters if p.type.kind == "int"}
        super().__init__(kernel.survey, replace(call.launch, local_size=kernel.group), numbers)
        self.program, self.argument_bytes = kernel.program, call.sizes
        buffers = (p for p in kernel.survey.parameters if p.name in call.sizes)
        self.buffer_bytes = {buffer: call.sizes[buffer.name] for buffer in buffers}
        self.dimensions = len(call.launch.global_size)
        self.same_launch = LaunchMap.identity(self.dimensions)
        self.prover = Prover(self)
        self._required: list[Precondition] = []

    def require_all_read(self) -> None:
        if opaque := next((node for node in self.survey.unseen if node.is_opaque), None):
            raise CannotRewriteError("what this statement does is unknown", opaque)

    @property
    def preconditions(self) -> tuple[Precondition, ...]:
        for value, relation in self.prover.requirements:
            sides = [[(m, f * sign) for m, f in value.terms if f * sign > 0] for sign in (-1, 1)]
            less, more = (self.formula(Polynomial(frozenset(terms))) for terms in sides)
            if relation == ">=":
                self.require(AtMost(less, more))
            elif {less.op, more.op} == {"offset", "number"} and 0 in (less.constant, more.constant):
                self.require(Equals(less, more) if any(self.launch.origin) else NoOffset())
            else:
                self.require(Equals(*sorted([more, less], key=lambda side: side.op == "number")))
        return tuple(dict.fromkeys(self._required))

    def require(self, *preconditions: Precondition) -> None:
        call = dataclasses.replace(self.call, launch=self.launch)
        for one in preconditions:
            if not one.holds(call):
                raise CannotRewriteError(f"it is right only if {one}")
            plainer = rounded(one) if isinstance(one, AtMost) else one
            plainer = plainer if plainer.holds(call) else one
            if not (self._is_true_of_its_type(one) or self._is_true_of_its_type(plainer)):
                self._required.append(plainer)

    def _is_true_of_its_type(self, one: Precondition) -> bool:
        """As "n is at least 0" of a uint, of which a C compiler would warn."""
        ranges = {argument(p.name): LIMITS.get(p.type.scalar, ANY) for p in self.numbers}

        def span(side: Formula) -> Interval:
            return ranges.get(side, ANY) if side.constant is None else Interval.of(side.constant)

        return isinstance(one, AtMost) and span(one.left).high <= span(one.right).low

    def require_no_alias(
        self, buffers: Collection[Variable] | None = None, among: Iterable[Access] | None = None
    ) -> bool:
        """No written buffer overlaps another; or none that pairs with one of these.

        With `among`, only those accesses count. Returns whether that asks for anything.
        """
        made = self.survey.accesses if among is None else among
        accesses = [a for a in made if a.space in ("global", "constant", "generic")]
        written = {buffer for access in accesses if access.stores for buffer in access.objects}
        touched = {buffer for access in accesses for buffer in access.objects}
        unpromised = [
            parameter
            for parameter in self.kernel.parameters
            if parameter in touched and memory_type(parameter).space != "local"
            if not self.unit.is_restricted(parameter)
        ]
        pairs = [
            NoAlias(pair[0].name, pair[1].name)
            for pair in itertools.combinations(unpromised, 2)
            if written.intersection(pair) and (buffers is None or set(buffers).intersection(pair))
        ]
        self.require(*pairs)
        return bool(pairs)

    def formula(self, value: Polynomial) -> Formula:
        """The value as a host would work it out, if a host can."""
        terms = []
        for monomial, factor in value.terms:
            parts = [self._known_to_host(s) for s, power in monomial for _ in range(power)]
            product = functools.reduce(operator.mul, sorted(parts, key=str), number(1))
            terms.append((factor < 0, not parts, str(product), product * abs(factor)))
        total = number(0)
        for is_negative, *_, term in sorted(terms, key=lambda term: term[:3]):
            total = total - term if is_negative else total + term
        return total

    def formula_if_known(self, value: Polynomial) -> Formula | None:
        with suppress(CannotRewriteError):
            return self.formula(value)
        return None

    def _known_to_host(self, symbol: Symbol) -> Formula:
        if isinstance(symbol, Variable) and symbol in self.numbers:
            return argument(symbol.name)
        if isinstance(symbol, Variable) and symbol in self.buffer_bytes:
            return bytes_of(symbol.name)
        if isinstance(symbol, Opaque) and symbol.name in ("/", "%"):
            left, right = map(self.formula, symbol.operands)
            least = left.operands[::-1] if left.op == "-" else (number(0), left)
            self.require(AtMost(*least), AtMost(number(1), right))
            return left // right if symbol.name == "/" else left % right
        if not (isinstance(symbol, WorkItem) and symbol in self.known):
            raise CannotRewriteError("it depends on a value that the host does not know")
        d = symbol.dimension
        if d >= self.dimensions:
            self.require(Dimensions(self.dimensions))
            return number(self.known[symbol])
        return {
            "get_global_size": global_size(d),
            "get_global_offset": global_offset(d),
            "get_local_size": local_size(d),
            "get_num_groups": global_size(d).ceil_div(local_size(d)),
        }[symbol.function]

    def site_of(self, node: Node) -> Site:
        line = self.unit.location(node).line
        return Site(line, self._on_line(line, _family(node.kind)).index(node))

    def at(self, site: Site, kind: NodeKind) -> Node:
        """Any kind of loop or branch finds the others too."""
        found = self._on_line(site.line, _family(kind))
        if site.rank >= len(found):
            raise CannotRewriteError(f"line {site.line} does not hold the code to change")
        return found[site.rank]

    def on_lines(self, node: Node, lines: Collection[int] | None) -> bool:
        """None stands for all lines."""
        return lines is None or self.unit.location(node).line in lines

    def private_array(self, name: str, line: int | None = None) -> Variable:
        declared = (n for n in self.nodes if n.kind == "variable" and line in (None, self._line(n)))
        for variable in (node.variable for node in declared):
            if variable and variable.name == name and variable.type.space == "private":
                return variable
        raise CannotRewriteError(f"the kernel declares no private {name}")

    def parameters_in(self, values: Mapping[str, int]) -> dict[Variable, int]:
        return {p: values[p.name] for p in self.kernel.parameters if p.name in values}

    def _line(self, node: Node) -> int:
        return self.unit.location(node).line

    def _on_line(self, line: int, kinds: Collection[str]) -> list[Node]:
        return [node for node in self.nodes if node.kind in kinds and self._line(node) == line]

    def evaluated(self, value: Polynomial) -> Polynomial:
        """With this launch's numbers put in, and the local ids in terms of the global ones."""
        return value.substituted(self.known).substituted(self._local_ids)

    def stride(self, access: Access, symbol: Symbol) -> int | None:
        """In bytes, for each step of the symbol."""
        offset = self.offset(access)
        growth = self.evaluated(offset).coefficient(symbol) if offset else None
        return growth.constant if growth else None

    def is_entered(self, node: Node) -> bool:
        """Whether the loop's body is proved to run."""
        loop = counted_loop(node)
        return self.prover.is_entered(loop) if loop else node.kind == "do"

    def is_reached_by_all(self, node: Node) -> bool:
        """Once, by every work-item of the launches that pass the tests on the way."""
        guards = conditions(self.survey, node)
        is_plain = guards_suffice(self.survey, node) and not loops_around(node)
        return is_plain and all(self.prover.has_outcome(g.test, g.holds) for g in guards)

    def always_runs(self, node: Node, scope: Node) -> bool:
        """Whether each run of the statement `scope`, or each turn of that loop, gets to `node`."""
        for inner, outer in itertools.pairwise((node, *node.ancestors())):
            position = outer.children.index(inner)
            if outer.kind == "block" and any(has_jump(c) for c in outer.children[:position]):
                return False
            if outer.kind in LOOPS:
                if (outer.kind, position) in (("for", 2), ("do", 1)):
                    return False
                if outer is not scope and not self.is_entered(outer):
                    return False
            elif position and (
                outer.kind in ("if", "switch", "conditional") or outer.op in ("&&", "||")
            ):
                return False
            if outer is scope:
                return True
        return False

    @cached_property
    def _local_ids(self) -> dict[Symbol, Polynomial]:
        return {
            WorkItem("get_local_id", d): Polynomial.of(global_id(d))
            - Polynomial.of(WorkItem("get_group_id", d)) * Polynomial.of(size)
            - Polynomial.of(self.known[WorkItem("get_global_offset", d)])
            for d, size in enumerate(self.launch.local_size or ())
        }


def _family(kind: str) -> tuple[str, ...]:
    return BRANCHES if kind in BRANCHES else (kind,)
