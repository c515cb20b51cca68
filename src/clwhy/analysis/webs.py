"""Splits each variable into its webs: the assignments and uses that its values link.

Code that declares its variables at the top uses one name for unrelated values. A web is what would
be a variable of its own if each had been declared where it is needed.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import escaped_variables
from clwhy.frontend.tree import LOOPS, Function, Node, Variable

_Source = Node | Variable  # a variable stands for the value that it comes in with
_Reaching = dict[Variable, frozenset[_Source]]


@dataclass(eq=False)
class Web:
    variable: Variable
    is_plain: bool  # a private number or pointer, which only its name can change
    is_given: bool = False  # it takes in a parameter's first value
    nodes: list[Node] = field(default_factory=list)  # names, and a declarator that initialises


class Webs:
    """Of a function without goto. An array, a struct or shared memory is always one web."""

    def __init__(self, function: Function):
        assert function.body
        self._escaped = escaped_variables(function.body)
        self._leaders: dict[_Source, _Source] = {}
        self._left: list[tuple[Node, list[_Reaching]]] = []  # at the ways out of each loop around
        self._flow(function.body, {p: frozenset([p]) for p in function.parameters})
        self.at: dict[Node, Web] = {}
        self.of: defaultdict[Variable, list[Web]] = defaultdict(list)
        found: dict[_Source, Web] = {}
        for node in function.body.walk():
            variable = node.variable
            if variable is None or not (node.kind == "name" or node.children):
                continue
            is_plain = self._is_plain(variable)
            leader = self._leader(node) if is_plain else variable
            if leader not in found:
                is_given = variable.is_parameter and leader in (variable, self._leader(variable))
                found[leader] = Web(variable, is_plain, is_given)
                self.of[variable].append(found[leader])
            self.at[node] = found[leader]
            found[leader].nodes.append(node)

    def _is_plain(self, variable: Variable) -> bool:
        ctype = variable.type
        names_memory = variable.is_parameter and memory_type(variable).space == "local"
        is_register = ctype.space == "private" and (ctype.is_number or ctype.kind == "pointer")
        return is_register and not names_memory and variable not in self._escaped

    def _leader(self, source: _Source) -> _Source:
        while source in self._leaders:
            source = self._leaders[source]
        return source

    def _flow(self, node: Node, reaching: _Reaching) -> None:
        """Moves `reaching` past the node."""
        children = node.children
        if node.kind == "name" and node.variable:
            for source in reaching.get(node.variable, ()):
                if (leader := self._leader(source)) is not (own := self._leader(node)):
                    self._leaders[own] = leader
            # A part of it may be set here, and the rest kept.
            reaching[node.variable] = frozenset([node])
        elif node.kind == "variable" and node.variable:
            for child in children:
                self._flow(child, reaching)
            reaching[node.variable] = frozenset([node] if children else [])
        elif (node.kind, node.op) == ("assign", "=") and children[0].variable:
            self._flow(children[1], reaching)
            reaching[children[0].variable] = frozenset([children[0]])
        elif node.kind in LOOPS or node.kind == "switch":
            self._repeat(node, reaching)
        elif node.kind in ("if", "conditional") or node.op in ("&&", "||"):
            self._flow(children[0], reaching)
            other = dict(reaching)
            for arm, state in zip(children[1:], (reaching, other), strict=False):
                self._flow(arm, state)
            _merge(reaching, [other])
        elif node.kind in ("break", "continue"):
            kinds = LOOPS if node.kind == "continue" else (*LOOPS, "switch")
            self._around(kinds).append(dict(reaching))
        else:
            if node.kind == "case":
                _merge(reaching, self._around(("switch",))[:1])
            for child in children:
                self._flow(child, reaching)

    def _around(self, kinds: tuple[str, ...]) -> list[_Reaching]:
        return next(left for outer, left in reversed(self._left) if outer.kind in kinds)

    def _repeat(self, node: Node, reaching: _Reaching) -> None:
        """What reaches any jump or test is taken to reach the next turn, and the end."""
        parts = node.children
        if node.kind in ("for", "switch"):
            self._flow(parts[0], reaching)
            parts = [parts[1], parts[3], parts[2]] if node.kind == "for" else parts[1:]
        left = [dict(reaching)] if node.kind == "switch" else []
        self._left.append((node, left))
        for part in parts * (1 if node.kind == "switch" else 2):
            self._flow(part, reaching)
            if part is node.test:
                left.append(dict(reaching))
            else:
                _merge(reaching, left)
        _merge(reaching, self._left.pop()[1])


def _merge(reaching: _Reaching, others: list[_Reaching]) -> None:
    for other in others:
        for variable, sources in other.items():
            if (known := reaching.get(variable)) is not sources:
                reaching[variable] = sources | known if known else sources
