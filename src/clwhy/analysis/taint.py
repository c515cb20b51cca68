"""Which sources the value of each expression depends on. The order of statements is ignored.

A source is a buffer's data, by the parameter's name; the work-item's id; or a seed that the caller
marks. What does not depend on the id is uniform.
"""

from collections import defaultdict
from collections.abc import Iterable

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.pointers import address_operand, inner_lvalue, root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable

LANE, SEED = "the work-item's id", "a seed"
_ESCAPED = "escaped"  # all private memory that a pointer may reach

Sources = frozenset[str]
_NONE: Sources = frozenset()


class Taint:
    """`direct` asks for uniformity alone: the id is followed through variables and calls, but not
    through tests or shared memory."""

    def __init__(self, survey: Survey, seeds: Iterable[Node] = (), direct: bool = False):
        self._survey, self._unit = survey, survey.unit
        self._seeds, self._direct = set(seeds), direct
        self._unseen = set() if direct else set(survey.unseen)
        self._escaped = survey.escaped | {
            root_lvalue(n).variable for n in survey.nodes if _decays(n)
        }
        self._jumps: defaultdict[Node, list[Node]] = defaultdict(list)  # by what they may leave
        for jump in (node for node in survey.nodes if node.kind in JUMPS):
            for outer in jump.ancestors():
                if outer.kind in LOOPS or (outer.kind, jump.kind) == ("switch", "break"):
                    self._jumps[outer].append(jump)
        parameters = survey.unit.functions[survey.kernel].parameters
        self._buffers = frozenset(parameter.name for parameter in parameters)
        # A variable's value, a function's result, or as a tuple what lies in a buffer or an array.
        self._held: dict[object, Sources] = {(p,): frozenset([p.name]) for p in parameters}
        if any(seed.variable and self._key(seed.variable) is _ESCAPED for seed in self._seeds):
            self._held[_ESCAPED] = frozenset([SEED])
        flows = [flow for node in survey.nodes for flow in self._flows(node)]
        while self._spread(flows):
            pass

    def of(self, node: Node) -> Sources:
        if node in self._values:
            return self._values[node]
        if node.takes_address or _decays(node):
            found = self._address(node.children[0] if node.takes_address else node)
        else:
            found = self._own(node).union(*map(self.of, node.children))
        self._values[node] = found
        return found

    def held_by(self, variable: Variable) -> Sources:
        return self._held.get(self._key(variable), _NONE)

    def place_of(self, access: Access) -> Sources:
        """What decides where it goes."""
        if access.node.kind != "call":
            return self._address(access.node)
        operands = access.node.children[-2:] if access.step else [access.operand]
        return _NONE.union(*map(self.of, operands))

    def addresses(self) -> Sources:
        """What decides where any access goes, be it one that the survey cannot follow."""
        operands = []
        for node in self._survey.unseen:
            writes_pixel = does(node, "image") and not does(node, "read-only")
            operands += node.children[1:-1] if writes_pixel else node.children
        return _NONE.union(*map(self.place_of, self._survey.accesses), *map(self.of, operands))

    def tests(self, *kinds: str) -> Sources:
        """What the tests of all statements of these kinds depend on."""
        return _NONE.union(*(self.of(n.test) for n in self._survey.nodes if n.kind in kinds))

    def control(self, node: Node) -> Sources:
        """What decides whether it runs, and how often. Earlier returns are left out."""
        if node not in self._controls:
            self._controls[node] = _NONE  # ends a recursion
            jumps = (jump for outer in node.ancestors() for jump in self._jumps.get(outer, ()))
            callers = self._survey.callers(node)
            self._controls[node] = self._around(node).union(
                *map(self._around, jumps), *map(self.control, callers)
            )
        return self._controls[node]

    def left_before(self, node: Node) -> Sources:
        """What decides whether a return or a goto keeps a work-item from it."""
        nodes = self._unit.nodes_of(self._unit.function_of(node))
        exits = (n for n in nodes if n.kind in ("return", "goto") and n.end <= node.start)
        callers = self._survey.callers(node)
        return _NONE.union(*map(self.control, exits), *map(self.left_before, callers))

    def _left_in_helpers(self, node: Node) -> Sources:
        """As `left_before`, for the returns after which the work-item goes on."""
        if node not in self._left:
            self._left[node] = _NONE  # ends a recursion
            callers = self._survey.callers(node)
            nodes = self._unit.nodes_of(self._unit.function_of(node)) if callers else ()
            exits = (n for n in nodes if n.kind in ("return", "goto") and n.end <= node.start)
            self._left[node] = _NONE.union(
                *map(self.control, exits), *map(self._left_in_helpers, callers)
            )
        return self._left[node]

    def _spread(self, flows: list[tuple[object, Node, bool]]) -> bool:
        """Whether anything changed."""
        before = dict(self._held)
        self._values: dict[Node, Sources] = {}
        self._controls: dict[Node, Sources] = {}
        self._left: dict[Node, Sources] = {}
        for target, value, is_controlled in flows:
            if self._direct and LANE in self._held.get(target, _NONE):
                continue  # it has no other source to gain
            found = self.of(value)
            if is_controlled and not self._direct:
                found |= self.control(value)
                if target is _ESCAPED or isinstance(target, tuple):
                    found |= self._left_in_helpers(value)
            if found:
                self._held[target] = self._held.get(target, _NONE) | found
        return self._held != before

    def _address(self, lvalue: Node) -> Sources:
        inner = inner_lvalue(lvalue)
        parts = (self._address(c) if c is inner else self.of(c) for c in lvalue.children)
        return _NONE.union(*parts)

    def _around(self, node: Node) -> Sources:
        found, inner = _NONE, node
        for outer in node.ancestors():
            chooses = outer.kind in ("if", "switch", "conditional") or outer.op in ("&&", "||")
            if outer.kind in LOOPS or (chooses and inner is not outer.test):
                found |= self.of(outer.test)
            inner = outer
        return found

    def _own(self, node: Node) -> Sources:
        found = frozenset([SEED]) if node in self._seeds else _NONE
        access = None if self._direct else self._survey.access_at.get(node)
        if access and access.loads and access.space != "private":
            found = found.union(*(self._held.get((v,), _NONE) for v in access.objects))
        elif node.kind == "name" and node.variable:
            return found | self.held_by(node.variable)
        elif node.is_opaque and not self._direct:
            found |= self._buffers.union(*self._held.values())
        elif node in self._unseen:  # it may bring any buffer's data; an image's, only that
            images = [c.bare.variable for c in node.children if "image" in c.type.spelling]
            names = frozenset(image.name for image in images if image)
            found |= names if names and names <= self._buffers else self._buffers
        elif node.kind == "call":
            found |= self._held.get((node.op, "result"), _NONE)
        if _ESCAPED in self._held and _may_read_escaped(node) and not self._unit.callee(node):
            found |= self._held[_ESCAPED]
        return found | {LANE} if node.is_opaque or does(node, "varying") else found

    def _key(self, variable: Variable) -> object:
        escapes = variable in self._escaped and variable.type.space == "private"
        return _ESCAPED if escapes else variable

    def _flows(self, node: Node) -> list[tuple[object, Node, bool]]:
        """Each holder that gets a value here, and whether the tests around it have a say.

        They have none in a declaration, since all the variable's uses lie behind them too.
        """
        targets: list[object] = []
        if node.kind == "variable" and node.variable:
            return [(self._key(node.variable), node, False)]
        if callee := self._unit.callee(node):
            passed = zip(callee.parameters, node.children, strict=False)
            return [(self._key(parameter), value, False) for parameter, value in passed]
        if node.kind == "return":
            targets = [(self._unit.function_of(node).name, "result")]
        elif node in self._unseen:  # a copy may fill any array
            targets = [*{(v,) for access in self._survey.accesses for v in access.objects}]
        elif node.changes_operand or node.kind == "call":
            targets = self._stored(node)
        if node.is_opaque:
            targets.append(_ESCAPED)
        return [(target, node, True) for target in targets]

    def _stored(self, node: Node) -> list[object]:
        place = node if node.kind == "call" else node.children[0]
        if (access := self._survey.access_at.get(place)) and access.space != "private":
            return [
                (variable,) for variable in access.objects if access.stores and not self._direct
            ]
        if node.kind == "call":
            return [_ESCAPED] * any(child.type.is_address for child in node.children)
        root = root_lvalue(place)
        return [self._key(root.variable) if root.kind == "name" and root.variable else _ESCAPED]


def loads_of(survey: Survey, objects: Iterable[Variable]) -> list[Node]:
    wanted = set(objects)
    return [a.node for a in survey.accesses if a.loads and wanted.intersection(a.objects)]


def _decays(node: Node) -> bool:
    """An array that is used as a pointer."""
    is_array = node.type.kind == "array" and node.kind in ("name", "member", "index")
    return is_array and node.parent is not None and inner_lvalue(node.parent) is not node


def _may_read_escaped(node: Node) -> bool:
    pointers = node.children if node.kind == "call" else filter(None, [address_operand(node)])
    return any(p.type.element and p.type.element.space in ("private", "generic") for p in pointers)
