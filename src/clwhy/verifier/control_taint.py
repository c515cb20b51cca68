"""Which buffers' data decides where a kernel goes: a taint analysis that ignores order."""

from collections import defaultdict
from dataclasses import dataclass

from clwhy.analysis.accesses import memory_type, reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, LOOPS, Function, Node, Variable

LANE = "the work-item's id"  # a source too, beside the parameters' names
_ESCAPED = "escaped"  # all private memory that a pointer may reach

Sources = frozenset[str]
_NONE: Sources = frozenset()


@dataclass(frozen=True)
class ControlTaint:
    addresses: Sources = _NONE
    paths: Sources = _NONE  # whether an access is made, or a loop goes on
    barriers: Sources = _NONE  # whether one is reached
    reinterpreted: Sources = _NONE  # read or written as another type than the declared one

    def __or__(self, other: "ControlTaint") -> "ControlTaint":
        return ControlTaint(*(a | b for a, b in zip(self.parts, other.parts, strict=True)))

    @property
    def parts(self) -> tuple[Sources, ...]:
        return self.addresses, self.paths, self.barriers, self.reinterpreted


def control_taint(survey: Survey) -> ControlTaint:
    taint = _Taint(survey)
    addresses = paths = barriers = _NONE
    for access in survey.accesses:
        operands = access.node.children
        if access.node.kind == "call":
            operands = operands[-2:] if access.step else [access.operand]
        addresses = addresses.union(*map(taint.address, operands))
        paths |= taint.control(access.node)
    for node in survey.unseen:
        coordinates = (
            node.children[1:-1]
            if does(node, "image") and not does(node, "read-only")
            else node.children
        )
        addresses = addresses.union(*map(taint.of, coordinates))
        paths |= taint.control(node)
    for node in survey.unit.nodes(survey.kernel):
        if node.kind in LOOPS or node.kind in JUMPS:
            paths |= taint.control(node.children[-1] if node.kind in LOOPS else node)
        if does(node, "barrier", "collective"):
            barriers |= taint.control(node) | taint.left_before(node)
    return ControlTaint(addresses - {LANE}, paths - {LANE}, barriers, _reinterpreted(survey))


def _reinterpreted(survey: Survey) -> Sources:
    return frozenset(
        variable.name
        for access in survey.accesses
        for variable in access.objects
        if variable.is_parameter and memory_type(variable).is_number
        if access.operand_type.kind != memory_type(variable).kind
    )


class _Taint:
    def __init__(self, survey: Survey):
        unit = self._unit = survey.unit
        self._accesses = {access.node: access for access in survey.accesses}
        self._unseen = set(survey.unseen)
        nodes = list(unit.nodes(survey.kernel))
        self._escaped = {root_lvalue(n.children[0]).variable for n in nodes if n.takes_address}
        self._calls = [node for node in nodes if unit.callee(node)]
        self._jumps: defaultdict[Node, list[Node]] = defaultdict(list)  # by the loops around them
        for jump in (node for node in nodes if node.kind in JUMPS):
            for loop in (outer for outer in jump.ancestors() if outer.kind in LOOPS):
                self._jumps[loop].append(jump)
        # A variable's value, a function's result, or as a tuple what lies in a buffer or an array.
        self._held: defaultdict[object, Sources] = defaultdict(frozenset)
        for parameter in unit.functions[survey.kernel].parameters:
            self._held[parameter,] = frozenset([parameter.name])
        self._buffers = frozenset(p.name for p in unit.functions[survey.kernel].parameters)
        while True:
            before = dict(self._held)
            self._values: dict[Node, Sources] = {}
            self._controls: dict[Node, Sources] = {}
            for node in nodes:
                self._flow(node)
            if all(sources == before.get(key, _NONE) for key, sources in self._held.items()):
                break

    def of(self, node: Node) -> Sources:
        if node not in self._values:
            found = _NONE.union(*map(self.of, node.children)) | self._own(node)
            self._values[node] = found
        return self._values[node]

    def address(self, operand: Node) -> Sources:
        """An array's name is its address, whatever it holds."""
        if operand.type.kind == "array":
            return _NONE.union(*map(self.address, operand.children))
        return self.of(operand)

    def control(self, node: Node) -> Sources:
        """What decides whether it runs, and how often. Earlier returns are left out."""
        if node not in self._controls:
            self._controls[node] = _NONE  # a jump lies in the loop that it decides
            found = self._tests(node)
            for loop in node.ancestors():
                found = found.union(*map(self._tests, self._jumps.get(loop, ())))
            callers = self._callers(self._unit.function_of(node))
            self._controls[node] = found.union(*map(self.control, callers))
        return self._controls[node]

    def left_before(self, node: Node) -> Sources:
        function = self._unit.function_of(node)
        nodes = self._unit.nodes_of(function)
        exits = (n for n in nodes if n.kind in ("return", "goto") and n.end <= node.start)
        callers = self._callers(function)
        return _NONE.union(*map(self.control, exits), *map(self.left_before, callers))

    def _callers(self, function: Function) -> list[Node]:
        return [call for call in self._calls if call.op == function.name]

    def _tests(self, node: Node) -> Sources:
        found, inner = _NONE, node
        for outer in node.ancestors():
            chooses = outer.kind in ("if", "switch", "conditional") or outer.op in ("&&", "||")
            if outer.kind in LOOPS:
                found |= self.of(outer.children[outer.kind != "while"])
            elif chooses and inner is not outer.children[0]:
                found |= self.of(outer.children[0])
            inner = outer
        return found

    def _own(self, node: Node) -> Sources:
        if (access := self._accesses.get(node)) and access.loads and access.space != "private":
            held = _NONE.union(*(self._held[variable,] for variable in access.objects))
            return held | {LANE} if access.atomic else held
        if node.kind == "name" and node.variable:
            return self._held[self._key(node.variable)]
        if node in self._unseen:  # it may bring any buffer's data; an image's, only that
            images = [c.bare.variable for c in node.children if "image" in c.type.spelling]
            names = frozenset(image.name for image in images if image)
            return names if names and names <= self._buffers else self._buffers
        if node.kind == "call":
            return frozenset([LANE]) if does(node, "varying") else self._held[node.op, "result"]
        return _NONE

    def _key(self, variable: Variable) -> object:
        is_reached = variable.type.kind != "struct" and reaches_private_memory(variable)
        holds_array = any(part.type.kind == "array" for part in variable.type.fields)
        escapes = variable in self._escaped and variable.type.space == "private"
        return _ESCAPED if is_reached or holds_array or escapes else variable

    def _flow(self, node: Node) -> None:
        targets: list[object] = []
        if node.kind == "variable" and node.variable:
            targets = [self._key(node.variable)]
        elif node.kind == "return":
            targets = [(self._unit.function_of(node).name, "result")]
        elif callee := self._unit.callee(node):
            for parameter, value in zip(callee.parameters, node.children, strict=False):
                self._held[self._key(parameter)] |= self.of(value)
        elif node in self._unseen:  # a copy may fill any array
            targets = [(v,) for access in self._accesses.values() for v in access.objects]
        elif node.changes_operand or node.kind == "call":
            targets = self._stored(node)
        for target in targets:
            self._held[target] |= self.of(node) | self.control(node)

    def _stored(self, node: Node) -> list[object]:
        place = node if node.kind == "call" else node.children[0]
        if (access := self._accesses.get(place)) and access.space != "private":
            return [(variable,) for variable in access.objects if access.stores]
        if node.kind == "call":
            return [_ESCAPED] * any(child.type.is_address for child in node.children)
        root = root_lvalue(place)
        return [self._key(root.variable) if root.kind == "name" and root.variable else _ESCAPED]
