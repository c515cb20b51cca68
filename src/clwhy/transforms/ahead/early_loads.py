"""Whether a loop's load may be made early: it must find the same data, and stay in its buffer."""

import itertools
import math
import re
from collections.abc import Iterable
from functools import cache, cached_property

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_label
from clwhy.analysis.lookahead import Trip, loads_of
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.strides import strides
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.formulas import argument, bytes_of, number
from clwhy.transforms.preconditions import LIMIT, AtMost, Equals, NoAlias
from clwhy.transforms.setting import Setting, Site

_MOST_STORES = 2  # into the buffer of a load, since each takes a proof
_MOST_FACTORS = 3  # arguments, whose product may be a buffer's length
_MOST_PER_ELEMENT = 16  # a constant factor beside them


class EarlyLoads:
    """With `by_others`, other work-items make the loads, ahead of all that the kernel stores."""

    def __init__(self, setting: Setting, site: Site, by_others: bool = False):
        self.setting, survey = setting, setting.survey
        self.loop = loop = setting.at(site, "for")
        if loop.kind not in LOOPS:
            raise CannotRewriteError("there is no loop", loop)
        if has_label(loop) or any(_leads_to(loop, n) for n in setting.nodes if n.kind == "label"):
            raise CannotRewriteError("the kernel may jump into the loop", loop)
        _require_same_macros(setting, effects.body_of(loop) if by_others else loop, loop)
        inside = effects.accesses_in(survey, loop)
        # A barrier or an atomic may tell a work-item that another has stored something.
        listens = any(one.atomic or one.operand_type.volatile for one in inside)
        self._is_shared = by_others or listens or effects.synchronises(survey, loop)
        scope = survey.nodes if self._is_shared else effects.with_callees(survey, loop)
        for node in set(scope).intersection(survey.unseen):
            if not does(node, "image"):
                raise CannotRewriteError("the kernel has effects that cannot be followed", node)
        accesses = survey.accesses if self._is_shared else inside
        self._stores = [one for one in accesses if one.stores and one.space == "global"]
        self.is_steady = cache(self._is_steady)
        # Of each such load: what its function calls the buffer, and the last index.
        self.clamped: dict[Node, tuple[Variable, str]] = {}

    def require_apart(self, loads: Iterable[Node]) -> None:
        """Their buffers must not overlap those that are stored to meanwhile."""
        setting = self.setting
        read = {b for load in loads for a in loads_of(setting.survey, load) for b in a.objects}
        written = {buffer for store in self._stores for buffer in store.objects}
        for first, second in itertools.combinations(setting.kernel.parameters, 2):
            pairs = (first in read and second in written) or (first in written and second in read)
            if pairs and not any(map(setting.unit.is_restricted, (first, second))):
                setting.require(NoAlias(first.name, second.name))

    def clamp(self, load: Node) -> bool:
        """Keeps its index below the buffer's exact length, which changes no load that is valid."""
        setting, access = self.setting, self.setting.survey.access_at.get(load)
        element = root_lvalue(load)
        pointer = address_operand(element) if load.kind != "call" else None
        if not (access and pointer and len(access.objects) == 1):
            return False
        within = (n for n in element.ancestors() if n.kind == "index" and n.end <= load.end)
        if any(all(part.value is None for part in index.children) for index in within):
            return False  # `k` of `a[t].v[k]` would stay free
        buffer, each = access.objects[0], pointer.type.stride
        if (named := self._at_hand.get(buffer)) is None or buffer not in setting.buffer_bytes:
            return False
        length, rest = divmod(setting.buffer_bytes[buffer], each)
        if rest or not 0 < length <= LIMIT or not _are_alike(pointer, named, setting):
            return False
        factors, constant = self._factors(length)
        masks = [p for p in self._at_hand if setting.numbers.get(p) == length - 1]
        if masks and constant > 1:  # as of a hash table
            factors, last = (masks[0],), self._at_hand[masks[0]].name
            formula = argument(masks[0].name) + 1
        else:
            words = [str(constant)] * (constant > 1) + [self._at_hand[f].name for f in factors]
            last = f"{' * '.join(words)} - 1" if factors else str(length - 1)
            formula = math.prod((argument(f.name) for f in factors), start=number(constant))
        setting.require(*(AtMost(number(1), argument(factor.name)) for factor in factors))
        setting.require(
            AtMost(formula, number(LIMIT)), Equals(bytes_of(buffer.name), formula * each)
        )
        self.clamped[load] = named, last
        return True

    def _factors(self, length: int) -> tuple[tuple[Variable, ...], int]:
        """The arguments that give the length, if any do, so that other sizes pass the guard."""
        numbers = self.setting.numbers
        named = [p for p, value in numbers.items() if value > 1 and p in self._at_hand]
        sizes = range(1, _MOST_FACTORS + 1)
        ways = [*itertools.chain(*(itertools.combinations(named, size) for size in sizes))]
        ways += [(one,) * size for one in named for size in sizes[1:]]
        shares = ((way, divmod(length, math.prod(numbers[p] for p in way))) for way in ways)
        fitting = [(w, n) for w, (n, rest) in shares if not rest and n <= _MOST_PER_ELEMENT]
        return min(fitting, key=lambda pair: pair[1], default=((), length))

    @cached_property
    def _at_hand(self) -> dict[Variable, Variable]:
        """The kernel's parameters, each with what holds it in the function of the loop."""
        setting, function = self.setting, self.setting.unit.function_of(self.loop)
        hidden = {v.name for v in effects.declared_variables(effects.body_of(self.loop))}
        found = {}
        for own in (p for p in function.parameters if p.name not in hidden):
            given: Variable | None = own
            while given and given not in setting.parameters:
                value = setting.definitions.of(given) if given.is_parameter else None
                given = value.variable if value and _is_kept(value, given) else None
            if given and not {given, own} & setting.changed:
                found[given] = own
        return found

    def _is_steady(self, load: Node) -> bool:
        pairs = [
            (access, store)
            for access in loads_of(self.setting.survey, load)
            for store in self._stores
            if set(access.objects) & set(store.objects)
        ]
        if pairs and (self._is_shared or len(pairs) > _MOST_STORES):
            return False
        return all(itertools.starmap(self._comes_first, pairs))

    def _comes_first(self, load: Access, store: Access) -> bool:
        """Only its own trip stores there, and later."""
        loop, done = self.loop, store.node if store.node.kind == "call" else store.node.parent
        code = loop.children[1::2] if loop.kind == "for" else [loop]
        inside = {node for part in code for node in part.walk()}
        if not (done and {load.node, done} <= inside and load.node.end <= done.end):
            return False
        if counted := counted_loop(loop):
            return self.setting.prover.iterations_are_independent(counted, load, store)
        return self._walk_together(load, store)

    def _walk_together(self, load: Access, store: Access) -> bool:
        """They have one address, which each trip moves by at least their size."""
        setting, exact = self.setting, self.setting.exact
        trip = Trip(setting.survey, self.loop, lambda _: False, lambda _: False)
        address, moving = exact.address(load), strides(trip)
        if address != exact.address(store) or load.size != store.size or address.reads_memory:
            return False
        following: dict[Symbol, Polynomial] = {}
        for variable in trip.changed.intersection(address.symbols):
            stride = moving.get(variable)
            if stride is None or load.node.start <= stride.update.node.start < store.node.end:
                return False
            amount = exact.polynomial(stride.amount) if stride.amount else Polynomial.of(1)
            step = amount * Polynomial.of(stride.sign * variable.type.stride)
            following[variable] = Polynomial.of(variable) + step
        gap = address.substituted(following) - address
        is_plain = all(not isinstance(s, Opaque) and s not in trip.changed for s in gap.symbols)
        size = Polynomial.of(load.size)
        return is_plain and any(setting.prover.is_nonnegative(way - size) for way in (gap, -gap))


def _require_same_macros(setting: Setting, top: Node, loop: Node) -> None:
    """The loop's code is written again at the start of `top`."""
    expanded = setting.unit.expanded
    start, end = expanded.token_at(top.start).used.start, expanded.token_before(loop.end).used.end
    if re.search(r"#\s*undef", expanded.flat.for_driver[start:end]):
        raise CannotRewriteError("a macro changes on the way through the loop", loop)


def _leads_to(loop: Node, label: Node) -> bool:
    """One behind it, and in no loop, is only a way out."""
    is_behind = effects.body_of(label) is effects.body_of(loop) and label.start >= loop.end
    return not is_behind or bool(loops_around(label))


def _is_kept(value: Node, parameter: Variable) -> bool:
    """The call converts nothing."""
    return value.kind == "name" and value.type.stride == parameter.type.stride


def _are_alike(pointer: Node, buffer: Variable, setting: Setting) -> bool:
    """It points to one of the buffer's own elements, which a cast might not."""
    if pointer.variable is buffer:
        return True
    casts = (node for node in setting.nodes if node.kind == "cast" and node.type.is_address)
    mine, its = pointer.type.element, buffer.type.element
    is_same = (
        mine and its and (mine.size, mine.scalar, mine.kind) == (its.size, its.scalar, its.kind)
    )
    return bool(is_same and mine and mine.is_number) and not any(casts)
