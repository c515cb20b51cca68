"""Gathers a plan's statements into loops over the parts, and decides where their values are kept.

A value that varies is a plain variable if one loop holds its whole life. An index that is quickly
had from the ids is declared again in each loop that needs it, where analyses can read it. Any other
becomes an array.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from clwhy.analysis.effects import declared_variables, has_effects, reads_memory, used_variables
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.declarators import type_names
from clwhy.transforms.jam.plan import (
    Axes,
    Each,
    Plan,
    Single,
    Step,
    all_steps,
    inner_steps,
    is_local_memory,
)
from clwhy.transforms.jam.stores import SpacesTouched

_MOST_REPEATED = 3  # declarations that one index may bring into a loop


@dataclass(eq=False)
class PartLoop:
    """One loop over the parts."""

    axes: Axes
    steps: list[Each] = field(default_factory=list)
    # A store whose values all parts compute here, so that no load waits for another part's store.
    fetched: Node | None = None
    is_ordered: bool = False

    @property
    def code(self) -> list[Node]:
        return [node for step in self.steps for node in step.code]


class PartLoops:
    def __init__(self, plan: Plan):
        self._plan = plan
        self._all = list(all_steps(plan.steps))
        self.repeated: dict[Variable, Node] = {}  # each index with its declarator or assignment
        self._find_repeated()
        self._gathered: dict[Step, list[PartLoop | Step]] = {}
        runs = [
            run
            for steps in self._sequences()
            for run in self.of(steps)
            if isinstance(run, PartLoop)
        ]
        varying = {web for web, axes in plan.varies.items() if axes}
        self.arrays = {web for web in varying if web.variable not in self.repeated}
        for run in runs:
            code = [*run.code, *(run.fetched.children[1:] if run.fetched else ())]
            if code and not is_listed_array(code[0]):
                named = plan.webs_in(code)
                # One part's value must not overwrite a shared one that the next part needs.
                shared = {web.variable for web in named if not plan.varies[web]}
                free = (web for web in named if web in self.arrays and web.variable not in shared)
                self.arrays -= {web for web in free if plan.is_own(web, code)}

    def of(self, steps: Sequence[Step]) -> list[PartLoop | Step]:
        if steps and steps[0] not in self._gathered:
            self._gathered[steps[0]] = self._gather(steps)
        return self._gathered[steps[0]] if steps else []

    def needed_by(self, code: Iterable[Node]) -> list[Variable]:
        """The repeated indexes, in the order of their definitions."""
        found: set[Variable] = set()
        pending = list(code)
        while pending:
            fresh = (used_variables(pending.pop()) & self.repeated.keys()) - found
            found |= fresh
            pending += (self.repeated[variable] for variable in fresh)
        return sorted(found, key=lambda variable: self.repeated[variable].start)

    def _sequences(self) -> Iterator[Sequence[Step]]:
        yield self._plan.steps
        for step in self._all:
            yield from inner_steps(step)

    def _gather(self, steps: Sequence[Step]) -> list[PartLoop | Step]:
        found: list[PartLoop | Step] = []
        stores, dropped = self._plan.stores, set(self.repeated.values())
        for step in steps:
            if not (isinstance(step, Each) and step.axes):
                is_dropped = isinstance(step, Each) and step.code[0].variable in self.repeated
                found += [step] * (not is_dropped)
                continue
            node = step.code[0]
            if node in dropped:
                continue
            is_split = len(step.code) == 1 and not step.is_ordered and self._is_split(node)
            traffic = stores.traffic(*step.code)
            if is_split:
                traffic = SpacesTouched(traffic.loaded)
            elif not stores.is_repeatable(*step.code):
                # A spare part skips it, and so must not repeat an earlier store after it.
                traffic = SpacesTouched(traffic.loaded | traffic.stored, traffic.stored)
            run = found[-1] if found else None
            if not (isinstance(run, PartLoop) and _takes(run, step)) or traffic.meets(
                stores.traffic(*run.code)
            ):
                found.append(run := PartLoop(step.axes, is_ordered=step.is_ordered))
            if is_split:
                run.fetched = node
            else:
                run.steps.append(step)
        return found

    def _is_split(self, node: Node) -> bool:
        plan, unit = self._plan, self._plan.setting.unit
        if node.kind != "assign" or not node.type.is_number or not node.is_statement:
            return False
        place, value = node.children
        if plan.stores.is_repeatable(node) or has_effects(unit, place):
            return False
        return not (plan.stores.traffic(value).stored or plan.stores.targets([value]))

    def _find_repeated(self) -> None:
        plan, facts = self._plan, self._plan.setting
        if type_names(facts.unit, facts.body):  # an index might mean something else further on
            return
        own = [*facts.kernel.parameters, *declared_variables(facts.body), *facts.unit.constants]
        namesakes = Counter(variable.name for variable in own)
        pinned = {variable for node in self._outside_loops() for variable in used_variables(node)}
        for step in self._all:
            node = step.code[0] if isinstance(step, Each) and len(step.code) == 1 else None
            value = node.children[-1] if node and node.children else None
            variable = facts.definitions.holder(value) if value else None
            if not (node and value and variable) or variable.is_parameter or variable in pinned:
                continue
            operands = used_variables(value)
            if not plan.axes_of(node) or any(namesakes[v.name] > 1 for v in {variable, *operands}):
                continue
            is_plain = self._is_cheap(variable, value) and all(map(self._holds_still, operands))
            if is_plain and len(self.needed_by([value])) < _MOST_REPEATED:
                self.repeated[variable] = node

    def _outside_loops(self) -> Iterator[Node]:
        """Code that names a part by its number."""
        for step in self._all:
            if isinstance(step, Single) and step.node.kind in ("for", "while", "do"):
                yield step.node.test
            elif isinstance(step, Each) and is_listed_array(step.code[0]):
                yield step.code[0]

    def _is_cheap(self, variable: Variable, value: Node) -> bool:
        webs = self._plan.webs.of[variable]
        is_index = variable.type.kind in ("int", "pointer") and len(webs) == 1 and webs[0].is_plain
        divides = any(p.op in ("/", "%") and p.children[1].value is None for p in value.walk())
        acts = has_effects(self._plan.setting.unit, value) or reads_memory(value)
        return is_index and not (divides or acts or value.kind == "list")

    def _holds_still(self, variable: Variable) -> bool:
        facts, webs = self._plan.setting, self._plan.webs.of[variable]
        if variable in self.repeated:
            return True
        if variable.type.kind == "array":
            return variable.type.space != "private"
        if variable in facts.changed or variable.type.space not in ("private", "constant"):
            return False
        is_set = variable in facts.unit.constants or facts.definitions.of(variable)
        varies = not is_local_memory(variable) and any(self._plan.varies[web] for web in webs)
        return bool(variable.is_parameter or is_set) and not varies


def _takes(run: PartLoop, step: Each) -> bool:
    if run.axes != step.axes or run.fetched or run.is_ordered or step.is_ordered:
        return False
    if is_listed_array(step.code[0]) or is_listed_array(run.code[0]):
        return False
    # A declaration may move ahead of the loop, where it would hide another of its name.
    declared = step.code[0].variable
    return not declared or all(v.name != declared.name for n in run.code for v in used_variables(n))


def is_listed_array(node: Node) -> bool:
    """Its values can be given only where it is declared."""
    is_array = node.variable is not None and node.variable.type.kind == "array"
    return node.kind == "variable" and is_array and bool(node.children)
