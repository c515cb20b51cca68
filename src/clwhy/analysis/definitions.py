"""Where each of a kernel's variables is set, and where it is used."""

from collections import defaultdict
from collections.abc import Mapping

from clwhy.analysis.pointers import root_lvalue
from clwhy.frontend.tree import Node, Variable

_LANES = {"x": 0, "y": 1, "z": 2, "w": 3, "s0": 0, "s1": 1, "s2": 2, "s3": 3}


class Definitions:
    def __init__(self, nodes: list[Node], passed: Mapping[Variable, list[Node]]):
        self.uses: defaultdict[Variable | None, list[Node]] = defaultdict(list)
        # Its initialiser, and all that assigns to it or to a part of it.
        self.changes: dict[Variable, list[Node]] = {}
        # The values that it is given as a whole: by calls, by its initialiser or by `=`.
        self.given = {parameter: [*values] for parameter, values in passed.items()}
        self.changed: set[Variable] = set()  # after they first get a value
        self.escaped: set[Variable] = set()  # a pointer may change them
        for node in nodes:
            self._note(node)
        self.changed |= self.escaped
        self.changed -= {variable for variable in self.changed if self._is_set_once(variable)}
        self._holders = {value: held for held in self.given if (value := self.of(held))}

    def of(self, variable: Variable) -> Node | None:
        """The one value that it is ever given."""
        values = self.given.get(variable, [])
        return values[0] if len(values) == 1 and variable not in self.changed else None

    def lane(self, swizzle: Node) -> Node | None:
        """What `p.y` picks, where `p` is only ever `(int2)(x, y)`."""
        vector = swizzle.children[0]
        value = self.of(vector.variable) if vector.variable else None
        while value and value.kind == "list" and len(value.children) == 1:
            value = value.children[0]
        lanes = value.children if value and value.kind == "list" else []
        at = _LANES.get(swizzle.op, len(lanes))
        return lanes[at] if at < len(lanes) == vector.type.width else None

    def holder(self, value: Node) -> Variable | None:
        """The variable, or the helper's parameter, that is only ever given this value."""
        return self._holders.get(value)

    def _note(self, node: Node) -> None:
        if node.kind == "name" and node.variable:
            self.uses[node.variable].append(node)
        elif node.kind == "variable" and node.variable and node.children:
            self.changes.setdefault(node.variable, []).append(node)
            self.given.setdefault(node.variable, []).append(node.children[0])
        elif node.takes_address and (root := root_lvalue(node.children[0]).variable):
            self.escaped.add(root)
        elif node.changes_operand and (root := root_lvalue(node.children[0]).variable):
            self.changes.setdefault(root, []).append(node)
            self.changed.add(root)
            if node.op == "=" and node.children[0].variable:
                self.given.setdefault(root, []).append(node.children[1])

    def _is_set_once(self, variable: Variable) -> bool:
        """`int i; ... i = value;` is as good as a declaration if all uses follow in its block."""
        changes = self.changes.get(variable, [])
        if len(changes) != 1 or variable.is_parameter or variable in self.escaped:
            return False
        change, block = changes[0], changes[0].parent
        if change.kind != "assign" or variable not in self.given:
            return False
        if block is None or block.kind != "block" or variable.type.space != "private":
            return False
        others = (use for use in self.uses[variable] if use is not change.children[0])
        return all(change.end <= use.start < block.end for use in others)
