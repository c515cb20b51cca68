"""Fetches the next square tiles into registers, to be stored when the present ones are done with.

Tiles that lie inside the problem are fetched with no tests, and by vector loads where those are
aligned. At the edges, each element is tested.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from clwhy.analysis.paths import Guard
from clwhy.frontend.tree import Variable
from clwhy.transforms.formulas import argument, number
from clwhy.transforms.loops.phases import Phases, Role
from clwhy.transforms.loops.staging import RUN, MainLoop, Operand, TilePlan
from clwhy.transforms.loops.tile_runs import aligning_arguments, run_alignment
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.printing import UNROLL
from clwhy.transforms.written_types import declaration, type_of

# Of a row that runs along the loop. They fill a sector, and with the padding spread over all banks.
_STEPS_AT_ONCE = 8
_SIDES = (("left", "COLS"), ("top", "ROWS"))


class _Layout(NamedTuple):
    """Operands that have the same are fetched in one loop."""

    dimension: int | None
    runs_along_loop: bool
    run: int  # elements


class Prefetch:
    def __init__(
        self,
        main: MainLoop,
        plan: TilePlan,
        phases: Phases,
        names: Mapping[str, str],
        guards: Mapping[Operand, list[Guard]],
        is_exact: bool,
    ):
        """`guards` are those that each fetch must heed. `is_exact`: all tiles are whole."""
        self._main, self._plan, self._phases, self._guards = main, plan, phases, guards
        self._unit, self._is_exact = main.frame.unit, is_exact
        fresh = phases.editor.fresh
        self._names = {**names, "v": fresh("v"), "inside": fresh("inside")}
        self._next = {operand: fresh(f"{operand.buffer.name}_next") for operand in main.operands}
        self._multiples: dict[Variable, None] = {}
        self._alike: defaultdict[_Layout, list[Operand]] = defaultdict(list)
        self._run_types: dict[tuple[str, int], str] = {}
        for operand in main.operands:
            layout = self._layout(operand)
            self._alike[layout].append(operand)
            if layout.run > 1 and self._element(operand) not in self._run_types:
                self._run_types[self._element(operand)] = fresh("Run")
        self._inside = self._tests_of_the_inside()

    def declarations(self) -> list[str]:
        lines = [
            f"typedef struct {{ {element} at[{RUN}]; }} __attribute__((aligned({nbytes}))) {name};"
            for (element, nbytes), name in self._run_types.items()
        ]
        for layout, operands in self._alike.items():
            for operand in operands:
                element = self._element(operand)
                kind = self._run_types[element] if layout.run > 1 else element[0]
                count = f"[{turns}]" if (turns := self._turns(layout)) > 1 else ""
                lines.append(f"{kind} {self._next[operand]}{count};")
        if self._inside:
            lines.append(f"const bool {self._names['inside']} = {' && '.join(self._inside)};")
        return lines

    def loads(self, bound: str) -> list[str]:
        base, depth, comparison = self._names["base"], self._names["DEPTH"], self._comparison
        whole = [line for layout in self._alike for line in self._whole(layout)]
        if self._is_exact and not self._inside:
            return self._phases.when([f"{base} {comparison} {bound}"], whole)
        tested = [line for layout in self._alike for line in self._tested(layout, bound)]
        is_whole = f"{base} + {depth}{' - 1' * (comparison == '<=')} <= {bound}"
        tests = [*[self._names["inside"]] * bool(self._inside), is_whole]
        return self._phases.either(tests, whole, tested)

    def stores(self, store: Callable[[Operand, str], str]) -> list[str]:
        """`store` writes a value to the tile, at `step` and `lane`."""
        lines = []
        for layout, operands in self._alike.items():
            stores = [store(operand, self._held(operand, layout)) for operand in operands]
            if layout.dimension is None:
                stores = self._phases.when([self._named("{item} < {DEPTH}")], stores)
            lines += self._sweep(layout, stores, by_element=True)
        return lines

    @property
    def _comparison(self) -> str:
        return self._main.loop.comparison

    def _named(self, template: str) -> str:
        return template.format(**self._names)

    def _element(self, operand: Operand) -> tuple[str, int]:
        return type_of(self._unit, operand.nodes[0]), run_alignment(operand)

    def _layout(self, operand: Operand) -> _Layout:
        plan, dimension = self._plan, next(iter(operand.dimensions), None)
        single = _Layout(dimension, operand.runs_along_loop, 1)
        length = plan.depth if operand.runs_along_loop else plan.width(operand)
        has_room = length >= RUN and plan.width(operand) * plan.depth >= RUN * math.prod(plan.group)
        is_even = operand.runs_along_loop or not any(
            dimension in self._main.frame.dimensions(guard.test) for guard in self._left(operand)
        )
        if dimension is None or not (has_room and is_even):
            return single
        if (multiples := aligning_arguments(self._main, operand)) is None:
            return single
        self._multiples |= dict.fromkeys(multiples)
        return single._replace(run=RUN)

    def _left(self, operand: Operand) -> list[Guard]:
        """Its guards that may fail in a tile that lies inside."""
        return [guard for guard in self._guards[operand] if not self._phases.limit(guard)]

    def _tests_of_the_inside(self) -> list[str]:
        phases = self._phases
        last = [self._named(f"{{{origin}}} + {{{side}}} - 1") for origin, side in _SIDES]
        limits = (phases.limit(guard) for guards in self._guards.values() for guard in guards)
        tests = phases.tests((), Role(dict(enumerate(last))))
        tests += dict.fromkeys(f"{last[d]} {limit}" for d, limit in filter(None, limits))
        if self._is_exact and not tests:  # the fix serves only round sizes anyway
            multiples = (Divisible(argument(one.name), number(RUN)) for one in self._multiples)
            self._main.frame.setting.require(*multiples)
            return []
        return [*tests, *(f"{one.name} % {RUN} == 0" for one in self._multiples)]

    def _turns(self, layout: _Layout) -> int:
        plan = self._plan
        width = 1 if layout.dimension is None else plan.tile[layout.dimension]
        return max(width * plan.depth // (math.prod(plan.group) * layout.run), 1)

    def _place(self, layout: _Layout, by_element: bool) -> str:
        """Neighbouring work-items take what is adjacent in memory."""
        if layout.dimension is None:
            return self._named("const int {step} = {item} % {DEPTH};")
        plan, run, items = self._plan, layout.run, math.prod(self._plan.group)
        axes = [("{lane}", plan.tile[layout.dimension]), ("{step}", plan.depth)]
        (fast, length), (slow, height) = axes[:: -1 if layout.runs_along_loop else 1]
        across = min(length, _STEPS_AT_ONCE if layout.runs_along_loop else length) // run
        across = max(across, items // height)
        rows = items // across
        down, sideways = height // rows, length // (across * run)
        near = f"{{item}} % {across}" + f" * {run}" * (run > 1)
        near += f" + {{turn}}{f' / {down}' * (down > 1)} * {across * run}" * (sideways > 1)
        near += " + {v}" * (by_element and run > 1)
        far = f"{{item}} / {across}"
        far += f" + {{turn}}{f' % {down}' * (sideways > 1)} * {rows}" * (down > 1)
        return self._named(f"const int {fast} = {near}, {slow} = {far};")

    def _sweep(self, layout: _Layout, lines: list[str], by_element: bool) -> list[str]:
        lines = [self._place(layout, by_element), *lines]
        loops = {"v": layout.run if by_element else 1, "turn": self._turns(layout)}
        if max(loops.values()) == 1:
            return ["{", *(self._phases.step + line for line in lines), "}"]
        for word, count in loops.items():
            if count > 1:
                lines = [UNROLL, *self._phases.count(self._names[word], str(count), lines)]
        return lines

    def _held(self, operand: Operand, layout: _Layout, by_element: bool = True) -> str:
        place = "[{turn}]" * (self._turns(layout) > 1)
        return self._next[operand] + self._named(
            place + ".at[{v}]" * (by_element and layout.run > 1)
        )

    def _role(self, layout: _Layout) -> Role:
        if layout.dimension is None:
            return Role({})
        return Role(
            {layout.dimension: self._named(f"{{{_SIDES[layout.dimension][0]}}} + {{lane}}")}
        )

    def _ids(self, layout: _Layout, guards: list[Guard]) -> list[str]:
        """Declares the counter, and the formulas that the loads and these guards need."""
        main = self._main
        nodes = [*(one.nodes[0] for one in self._alike[layout]), *(guard.test for guard in guards)]
        counter = declaration(self._unit, main.loop.counter, const=True)
        formulas = self._phases.formulas(nodes, self._role(layout), main.formulas)
        return [f"{counter} = {self._named('{base} + {step}')};", *formulas]

    def _whole(self, layout: _Layout) -> list[str]:
        phases, role, operands = self._phases, self._role(layout), self._alike[layout]
        guards = self._left(operands[0])
        tests, lines = [phases.test(guard, role) for guard in guards], self._ids(layout, guards)
        for operand in operands:
            target, node = self._held(operand, layout, by_element=False), operand.nodes[0]
            value = phases.load(node, role, tests)
            if layout.run > 1:
                kind = self._run_types[self._element(operand)]
                value = f"*(global const {kind} *)&{phases.text(node, role)}"
                value = f"{' && '.join(tests)} ? {value} : ({kind}){{{{0}}}}" if tests else value
            lines.append(f"{target} = {value};")
        return self._sweep(layout, lines, by_element=False)

    def _tested(self, layout: _Layout, bound: str) -> list[str]:
        phases, role, operands = self._phases, self._role(layout), self._alike[layout]
        guards = self._guards[operands[0]]
        tests = [
            *phases.tests(guards, role),
            f"{self._main.loop.counter.name} {self._comparison} {bound}",
        ]
        loads = [
            f"{self._held(o, layout)} = {phases.load(o.nodes[0], role, tests)};" for o in operands
        ]
        return self._sweep(layout, [*self._ids(layout, guards), *loads], by_element=True)
