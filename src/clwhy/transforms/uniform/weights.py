"""What hoisting a value saves, in rough instructions."""

import math
from collections.abc import Set
from functools import cache

from clwhy.analysis.operations import operations
from clwhy.analysis.recipes import Recipe
from clwhy.analysis.sharing import Sharing, Source
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.tree import Node
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.cuts import Cut

_LOAD = 2


class Weights:
    def __init__(self, setting: Setting, sharing: Sharing, longest: int):
        """A loop of unknown length has `longest` trips."""
        self._setting, self._sharing, self._longest = setting, sharing, longest
        self.cost = cache(self._own_cost)
        self._fallbacks = {part for n in setting.nodes if _is_fallback(n) for part in n.walk()}

    def saving(self, recipe: Recipe, place: Node, wanted: Set[Source] = frozenset()) -> float:
        """Instructions for each entry; of the code that differs along all that is `wanted`."""
        around, total = loops_around(place), 0.0
        for node in {node for code in recipe.code for node in code.walk()}:
            if (cost := self.cost(node)) and wanted <= self._sharing.of(node):
                inner = (loop for loop in loops_around(node) if loop not in around)
                total += cost * math.prod(map(self.trips, inner))
        return total

    def saving_of(self, cuts: list[Cut]) -> float:
        """For each work-item."""
        nodes = {node for cut in cuts for code in cut.recipe.code for node in code.walk()}
        return sum(self.cost(n) * math.prod(map(self.trips, loops_around(n))) for n in nodes)

    def _own_cost(self, node: Node) -> float:
        """Plain integer arithmetic is mostly indexing, which would stay."""
        if node.value is not None or node in self._fallbacks or node in self._sharing.quotients:
            return 0
        if (helper := self._setting.unit.callee(node)) and helper.body:
            inside = self._setting.unit.nodes_of(helper)
            return sum(self.cost(n) * math.prod(map(self.trips, loops_around(n))) for n in inside)
        is_index = node.type.kind == "int" and node.op in ("+", "-", "*", "<", "<=", ">", ">=", "")
        is_index |= node.type.kind == "int" and node.op in ("/", "%") and not loops_around(node)
        own = 0 if is_index else sum(one.instructions for one in operations(node))
        return own + _LOAD * (node in self._setting.survey.access_at and bool(loops_around(node)))

    def trips(self, node: Node) -> float:
        loop = counted_loop(node)
        trips = self._setting.most_trips(loop) if loop else math.inf
        return trips if math.isfinite(trips) else self._longest


def _is_fallback(node: Node) -> bool:
    """`t < 64 ? table[t] : ...`, as an earlier turn leaves it."""
    if node.kind != "conditional" or node.test.op not in ("<", "&&"):
        return False
    names = (part.op for part in node.children[1].walk() if part.kind == "name")
    return node.children[1].kind == "index" and "_table" in next(names, "")
