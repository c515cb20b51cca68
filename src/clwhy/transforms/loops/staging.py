"""Finds the loads of a kernel's main loop that its group could fetch together."""

import math
from collections import defaultdict
from dataclasses import dataclass

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import accesses_in, declared_variables, used_variables, with_callees
from clwhy.analysis.jumps import exits
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.analysis.values.polynomial import Polynomial, is_id
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, CType, Node, Variable
from clwhy.transforms.declarators import type_names
from clwhy.transforms.loops.frame import KernelBody, is_simple
from clwhy.transforms.ndrange.ids import as_global
from clwhy.transforms.setting import Setting, global_id
from clwhy.transforms.written_types import type_name

VECTOR_BYTES = 16
RUN = 4  # adjacent elements that are loaded as one vector


@dataclass(frozen=True, eq=False)
class Operand:
    """One value that each turn of the loop loads, in one place or several."""

    nodes: list[Node]
    buffer: Variable
    dimensions: frozenset[int]  # of the ids that its address depends on
    runs_along_loop: bool  # the next turn's lies nearer in memory than the next work-item's

    @property
    def type(self) -> CType:
        return self.nodes[0].type


@dataclass(frozen=True)
class TilePlan:
    """All are powers of two, and a tile of loads has at least one for each work-item."""

    tile: tuple[int, ...]  # the old work-items that a group stands for, in one or two dimensions
    group: tuple[int, ...]
    depth: int  # turns of the loop
    ahead: bool = False  # the next tiles are fetched while these are in use

    def local_bytes(self, operands: list[Operand]) -> int:
        return sum(self.depth * o.type.size * (self.width(o) + self.padding(o)) for o in operands)

    def width(self, operand: Operand) -> int:
        return math.prod(self.tile[d] for d in operand.dimensions if d < len(self.tile))

    def padding(self, operand: Operand) -> int:
        """It spreads a column over the banks. Rows that are read as vectors stay aligned."""
        if not (operand.runs_along_loop and self.width(operand) > 1):
            return 0
        return max(VECTOR_BYTES // operand.type.size, 1) if len(self.tile) == 2 else 1


class MainLoop:
    def __init__(self, setting: Setting, node: Node):
        loop = counted_loop(node)
        if loop is None or loop.sign < 0 or not loop.nears_bound:
            raise CannotRewriteError("the loop does not count upwards")
        if loop.step and loop.step.value != 1:
            raise CannotRewriteError("the loop does not count in ones")
        if type_names(setting.unit, loop.body):  # the fetches would not see it
            raise CannotRewriteError("the loop declares a type", node)
        self.loop: CountedLoop = loop
        self.frame = frame = KernelBody(setting, node)
        position = next((n for n, step in enumerate(frame.steps) if step.node is node), None)
        if position is None:
            raise CannotRewriteError("the loop lies in another loop or a branch")
        self.before, self.after = frame.steps[:position], frame.steps[position + 1 :]
        self.guards = frame.steps[position].guards
        # The ends that are one further for each work-item, as in a loop over all pairs.
        self.sliding = [end for end in (loop.first, loop.bound) if self._slides(end)]
        self._check_in_step()
        # Each phase sets the counter before it reads it, so it is no work-item's state.
        frame.state = [variable for variable in frame.state if variable is not loop.counter]
        self._outer_names = {
            v.name for v in (*frame.formulas, *frame.state, *setting.kernel.parameters)
        }
        if loop.counter.name in self._outer_names:
            raise CannotRewriteError("the loop's counter hides another variable")
        self.formulas = frame.formulas | self._inner_formulas()
        self.operands = self._operands()

    @property
    def is_product(self) -> bool:
        """Whether the loop combines a value for each column with one for each row, and no more."""
        survey, body = self.frame.setting.survey, self.loop.body
        staged = {node for operand in self.operands for node in operand.nodes}
        kinds = {operand.dimensions for operand in self.operands}
        # Work-items past the edge run the body too, so it must be harmless and must end.
        return (
            kinds - {frozenset()} == {frozenset([0]), frozenset([1])}
            and all(access.operand in staged for access in accesses_in(survey, body))
            and not self.sliding
            and not any(node.kind in LOOPS for node in with_callees(survey, body))
        )

    @property
    def carried(self) -> list[Variable]:
        """The state that the loop uses."""
        used = used_variables(self.loop.node)
        return [variable for variable in self.frame.state if variable in used]

    @property
    def stores_down(self) -> bool:
        """Whether the results of neighbours lie nearer along dimension 1 than along 0."""
        setting = self.frame.setting
        stores = (a for s in self.after for a in accesses_in(setting.survey, s.node) if a.stores)
        strides = [[abs(setting.stride(a, global_id(d)) or 0) for d in (0, 1)] for a in stores]
        return bool(strides) and all(0 < down < across for across, down in strides)

    def scaled(self, operand: Operand) -> list[Node]:
        """`alpha * a[i]`, for each place, if the operand is only ever used so, as a factor.

        Its tile can hold that product: a compiler fuses none that is multiplied again.
        """
        products = [_user(node) for node in operand.nodes]
        unit, frame = self.frame.unit, self.frame
        for node, product in zip(operand.nodes, products, strict=True):
            if not (_multiplies(product) and _multiplies(_user(product))):
                return []
            factor = next(side.bare for side in product.children if side.bare is not node)
            is_fixed = factor.kind == "name" and factor.variable in frame.setting.kernel.parameters
            is_own = used_variables(factor) & declared_variables(self.loop.body)
            is_fixed = is_fixed or (factor.value is not None and not is_own)
            is_alike = type_name(product.type) == type_name(operand.type)
            is_written = unit.expanded.written(product.start, product.end) is not None
            if not (is_alike and is_written and is_fixed):
                return []
            if unit.spelling(product) != unit.spelling(products[0]):
                return []
        return products

    def _slides(self, end: Node) -> bool:
        setting = self.frame.setting
        if self.frame.dimensions(end) != {0} or end.type.scalar != self.loop.counter.type.scalar:
            return False
        rest = as_global(setting.polynomial(end)) - Polynomial.of(global_id(0))
        return not any(map(is_id, rest.symbols)) and setting.prover.is_exact(end)

    def _check_in_step(self) -> None:
        """Barriers will stand in the loop, so all work-items must make the same turns."""
        loop, frame = self.loop, self.frame
        for end in (loop.first, loop.bound):
            is_same = not frame.dimensions(end) or end in self.sliding
            if not (frame.is_formula(end, frame.formulas) and is_same):
                raise CannotRewriteError(
                    "the work-items make different numbers of turns", loop.node
                )
        ends = (loop.first.bare, loop.bound)
        if loop.counter.type.size < 4 or any(end.type.kind != "int" for end in ends):
            raise CannotRewriteError("the loop's counter is too narrow, or an end is no integer")
        if exits(loop.node):
            raise CannotRewriteError("the loop can be left early")
        if any(_reads_old_value(step.node, loop.counter) for step in self.after):
            raise CannotRewriteError("the loop's counter is used after it")

    def _inner_formulas(self) -> dict[Variable, Node]:
        frame, body = self.frame, self.loop.body
        found: dict[Variable, Node] = {}
        for statement in body.children if body.kind == "block" else ():
            for node in statement.children if statement.kind == "declare" else ():
                variable, known = node.variable, [*frame.formulas, *found, self.loop.counter]
                if not (variable and node.children) or variable in frame.setting.changed:
                    continue
                is_new = variable.name not in {*self._outer_names, self.loop.counter.name}
                if is_simple(node) and is_new and frame.is_formula(node.children[0], known):
                    found[variable] = node.children[0]
        return found

    def _operands(self) -> list[Operand]:
        frame, survey = self.frame, self.frame.setting.survey
        alike: defaultdict[tuple[str, frozenset[Variable]], list[Access]] = defaultdict(list)
        inside = set(self.loop.body.walk())
        for access in sorted(survey.accesses, key=lambda access: access.node.start):
            if access.node in inside and self._can_be_staged(access):
                node = access.operand
                key = frame.unit.text[node.start : node.end], frozenset(used_variables(node))
                alike[key].append(access)
        found = [
            self._operand(same)
            for same in alike.values()
            if any(frame.setting.always_runs(a.node, self.loop.node) for a in same)
        ]
        return [operand for operand in found if not (self.sliding and operand.dimensions)]

    def _can_be_staged(self, access: Access) -> bool:
        frame, node = self.frame, access.operand
        if not is_plain_load(access):
            return False
        known = [*self.formulas, self.loop.counter]
        if not has_formula_address(frame, access, known):
            return False
        needed = [self.formulas[variable] for variable in frame.needed([node], self.formulas)]
        moves = any(self.loop.counter in used_variables(part) for part in (node, *needed))
        return moves and not any(self._may_change(a, access) for a in frame.setting.survey.accesses)

    def _may_change(self, other: Access, load: Access) -> bool:
        """Another work-item will make the load early, and would miss what its owner wrote."""
        if not other.stores or load.objects[0] not in other.objects:
            return False
        setting = self.frame.setting
        earlier = [*(step.node for step in self.before), self.loop.node]
        is_earlier = any(other in accesses_in(setting.survey, node) for node in earlier)
        offset = setting.offset(load)
        is_own = offset == setting.offset(other) and all(
            setting.stride(load, global_id(d)) for d, size in enumerate(setting.sizes) if size > 1
        )
        return is_earlier or not (is_own or setting.prover.work_items_are_independent(load, other))

    def _operand(self, same: list[Access]) -> Operand:
        setting, access = self.frame.setting, same[0]
        dimensions = self.frame.dimensions(access.operand, self.formulas) & {0, 1}
        along = setting.stride(access, self.loop.counter)
        across = [setting.stride(access, global_id(dimension)) for dimension in dimensions]
        nearer = along is not None and all(s is None or abs(along) < abs(s) for s in across)
        nodes = [access.operand for access in same]
        return Operand(nodes, access.objects[0], frozenset(dimensions), nearer)


def is_plain_load(access: Access) -> bool:
    """Of a number or a vector, from one known buffer."""
    node = access.operand
    is_number = node.type.is_number and node.type.scalar != "half"
    is_global = access.space == "global" and len(access.objects) == 1
    return is_number and is_global and not access.stores and not access.by_pointer


def has_formula_address(frame: KernelBody, access: Access, known: list[Variable]) -> bool:
    node = access.operand
    while node.kind == "member" or (node.kind == "index" and node.children[0].type.kind == "array"):
        if not all(frame.is_formula(index, known) for index in node.children[1:]):
            return False
        node = node.children[0]
    return all(frame.is_formula(part, known) for part in node.children or [node])


def _user(node: Node) -> Node:
    """The expression or statement that takes its value."""
    return next(outer for outer in node.ancestors() if outer.bare is not node)


def _multiplies(node: Node) -> bool:
    return (node.kind, node.op) == ("binary", "*")


def _reads_old_value(statement: Node, counter: Variable) -> bool:
    if (loop := counted_loop(statement)) and loop.counter is counter:
        return counter in used_variables(loop.first)
    if statement.kind == "name":
        return statement.variable is counter
    return any(_reads_old_value(child, counter) for child in statement.children)
