"""Tiles a kernel's main loop: a group fetches a stretch of its loads into local memory at once.

Each result is still summed by one work-item in the old order, so the output does not change.
With a flat tile a work-item keeps its one result. With a square one it has a block of them.
"""

import math
import operator
from contextlib import suppress

from clwhy.analysis.effects import used_variables
from clwhy.analysis.paths import Guard
from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.loops.frame import GuardedStatement
from clwhy.transforms.loops.parallel_loops import require_headroom
from clwhy.transforms.loops.phases import Phases, Role, nodes_of
from clwhy.transforms.loops.prefetch import Prefetch
from clwhy.transforms.loops.staging import RUN, VECTOR_BYTES, MainLoop, Operand, TilePlan
from clwhy.transforms.ndrange.ids import as_global
from clwhy.transforms.preconditions import AtMost, Divisible
from clwhy.transforms.printing import BARRIER, UNROLL, nested
from clwhy.transforms.setting import Setting, Site, global_id
from clwhy.transforms.written_types import declaration, type_name, type_of

_UNROLLED_TURNS = 16
_WITNESSES = 17  # ids to try: a guard may keep a border out
_NAMES = ("GROUP", "DEPTH", "item", "base", "step", "turn", "lane")
_FLAT_NAMES = ("TILE", "first")
_SQUARE_NAMES = ("COLS", "ROWS", "left", "top", "c", "r", "x", "y")


class TileLoop(Transform, frozen=True):
    loop: Site
    tile: tuple[PowerOfTwo, ...]
    group: tuple[PowerOfTwo, ...]
    depth: PowerOfTwo
    ahead: bool = False  # for a square tile: fetch the next while this one is in use

    def rewrite(self, setting: Setting) -> Applied:
        main = MainLoop(setting, setting.at(self.loop, "for"))
        if not main.operands or (len(self.tile) == 2 and not main.is_product):
            raise CannotRewriteError("the loop's loads cannot be shared")
        if max(*self.tile, self.depth) > math.prod(self.group):
            raise CannotRewriteError("the group is too small to fetch a row of the tile")
        is_thin = len(self.tile) == 2 and any(map(operator.lt, self.tile, self.group))
        if is_thin or min(self.tile) * self.depth < math.prod(self.group):
            raise CannotRewriteError("the tile is too small to give each work-item a part")
        ahead = self.ahead and len(self.tile) == 2
        require_headroom(setting, main.loop, self.depth * (1 + ahead))
        return _TileWriter(main, TilePlan(self.tile, self.group, self.depth, ahead)).write()


class _TileWriter:
    def __init__(self, main: MainLoop, plan: TilePlan):
        self.main, self.loop, self.plan = main, main.loop, plan
        self.unit = main.frame.unit
        self.phases = Phases(main.frame, plan.tile, plan.group)
        self.is_flat = len(plan.tile) == 1
        fresh = self.phases.editor.fresh
        words = _NAMES + (_FLAT_NAMES if self.is_flat else _SQUARE_NAMES)
        self.names = {word: fresh(word) for word in words}
        self.tiles = {operand: fresh(f"{operand.buffer.name}_tile") for operand in main.operands}
        self.block = [tile // group for tile, group in zip(plan.tile, plan.group, strict=True)]
        self.scaled = {} if self.is_flat else {o: main.scaled(o) for o in main.operands}
        self.owner = self._owner()
        # A kernel that counts on whole tiles of results may as well count on whole stretches.
        self.is_exact = not self.is_flat and self.phases.needs_whole_tiles and self._divides()

    def write(self) -> Applied:
        main, phases = self.main, self.phases
        loop = self._loop_ahead() if self.plan.ahead else self._loop()
        lines = [
            *self._sizes_and_ids(),
            *phases.shared_formulas(),
            *self._state(),
            *self._for_each_result(main.before),
            *self._if_needed(loop),
            *self._for_each_result(main.after),
        ]
        return phases.finish(lines)

    def _stretches(self, bound: str, lines: list[str]) -> list[str]:
        loop, phases, base = self.loop, self.phases, self.names["base"]
        head = (
            f"for ({type_of(self.unit, loop.counter)} {base} = {self._first()}; "
            f"{base} {loop.comparison} {bound}; {base} += {self.names['DEPTH']})"
        )
        return [*phases.comments_before(loop.node), *nested(head, lines, phases.step)]

    def _loop(self) -> list[str]:
        # A fetch behind a branch goes last, so that the others' loads are all under way at once.
        order = sorted(self.main.operands, key=lambda operand: not self._width(operand))
        fetches = [line for operand in order for line in self._fetch(operand)]
        return self._stretches(self._groups_bound(), [*fetches, BARRIER, *self._turns(), BARRIER])

    def _loop_ahead(self) -> list[str]:
        """One more turn than there are stretches: each works on what the one before fetched."""
        guards = {operand: self._guards_of(operand) for operand in self.main.operands}
        ahead = Prefetch(self.main, self.plan, self.phases, self.names, guards, self.is_exact)
        slots = {operand: self._slot(operand) for operand in self.main.operands}
        lines = [
            "// Fetch the next tiles, and meanwhile work on the last.",
            *ahead.loads(self._bound()),
            *self.phases.when([f"{self.names['base']} != {self._first()}"], self._last_turns()),
            BARRIER,
            *ahead.stores(
                lambda operand, value: f"{slots[operand]} = {self._kept(operand, value)};"
            ),
            BARRIER,
        ]
        bound = f"{self._bound()} + {self.names['DEPTH']}"
        return [*ahead.declarations(), *self._stretches(bound, lines)]

    def _divides(self) -> bool:
        setting, loop = self.main.frame.setting, self.loop
        with suppress(CannotRewriteError):
            count = setting.formula(loop.distance(setting.polynomial))
            setting.require(Divisible(count, number(self.plan.depth)))
            return True
        return False

    def _require_passed_by_one(self, operand: Operand, guards: list[Guard]) -> None:
        """A shared value is fetched whatever these guards say, so some work-item must read it."""
        frame, setting = self.main.frame, self.main.frame.setting
        if self.main.sliding or any(len(frame.dimensions(g.test)) > 1 for g in guards):
            self._require_in_buffer(operand, [g for g in self.main.guards if g not in guards])
            return
        for dimension in set(range(len(self.plan.tile))) - operand.dimensions:
            own = [guard for guard in guards if dimension in frame.dimensions(guard.test)]
            ids = range(min(setting.sizes[dimension], _WITNESSES))
            passing = (n for n in ids if all(_passes(setting, g, dimension, n) for g in own))
            if (witness := next(passing, None)) is None:
                text = frame.unit.spelling(operand.nodes[0])
                reason = f"{text} would be read even where the kernel's guard skips it"
                raise CannotRewriteError(reason, own[0].test)
            setting.require(AtMost(number(witness + 1), global_size(dimension)))

    def _require_in_buffer(self, operand: Operand, guards: list[Guard]) -> None:
        """In a triangle, nobody may read it."""
        setting, node = self.main.frame.setting, operand.nodes[0]
        if self.loop.bound in self.main.sliding:
            setting.require(Divisible(global_size(0), number(self.plan.tile[0])))
        access = next(access for access in setting.survey.accesses if access.operand is node)
        if not setting.prover.is_in_buffer(access, guards):
            raise CannotRewriteError(f"{self.unit.spelling(node)} may be read out of bounds", node)

    def _if_needed(self, lines: list[str]) -> list[str]:
        """A tile on the far side of a diagonal skips the loop. Its nearest corner tells."""
        setting, phases = self.main.frame.setting, self.phases
        for guard in () if self.is_flat else self.main.guards:
            if not (slopes := _slopes(setting, guard)):
                continue
            far = (self._named("{left} + {COLS} - 1"), self._named("{top} + {ROWS} - 1"))
            role = Role({d: far[d] if up > 0 else self._origin(d) for d, up in enumerate(slopes)})
            flag, test = phases.editor.fresh("is_needed"), phases.tests([guard], role)[-1]
            block = [*phases.formulas([guard.test], role), f"{flag} = {test};"]
            corner = [f"bool {flag};", "{", *(phases.step + line for line in block), "}"]
            return [*corner, *nested(f"if ({flag})", lines, phases.step)]
        return lines

    def _named(self, template: str, **others: object) -> str:
        return template.format(**self.names, **others)

    def _first(self) -> str:
        if self.loop.first in self.main.sliding:
            return f"{self.phases.term(self.loop.first, self.owner)} - {self.names['item']}"
        return self.phases.term(self.loop.first, Role({}))

    def _bound(self) -> str:
        return self.phases.term(self.loop.bound, self.owner if self.main.sliding else Role({}))

    def _groups_bound(self) -> str:
        is_own = self.loop.bound in self.main.sliding
        return self._bound() + self._named(" + ({TILE} - 1 - {item})" * is_own)

    def _sizes_and_ids(self) -> list[str]:
        plan = self.plan
        if self.is_flat:
            sizes = "{TILE} = {tile[0]}"
            ids = ["const int {item} = get_local_id(0), {first} = get_group_id(0) * {TILE};"]
        else:
            sizes = "{COLS} = {tile[0]}, {ROWS} = {tile[1]}"
            ids = [
                "const int {item} = get_local_id(1) * {group[0]} + get_local_id(0), "
                "{x} = {item} / {group[1]}, {y} = {item} % {group[1]};"
                if self.main.stores_down
                else "const int {x} = get_local_id(0), {y} = get_local_id(1), "
                "{item} = {y} * {group[0]} + {x};",
                "const int {left} = get_group_id(0) * {COLS}, {top} = get_group_id(1) * {ROWS};",
            ]
        sizes = "enum {{ " + sizes + ", {DEPTH} = {depth}, {GROUP} = {items} }};"
        return [
            self._named(sizes, tile=plan.tile, depth=plan.depth, items=math.prod(plan.group)),
            *map(self._tile_declaration, self.main.operands),
            *(self._named(line, group=plan.group) for line in ids),
        ]

    def _state(self) -> list[str]:
        main, phases, counter = self.main, self.phases, self.loop.counter
        if self.is_flat:
            lines = phases.formulas(nodes_of(main.frame.steps), self.owner)
            lines += phases.state(self.owner, self._is_owner())
        else:
            columns, rows = self.block
            lines = [f"{declaration(self.unit, v)}[{rows}][{columns}];" for v in main.frame.state]
        others = [step.node for step in (*main.before, *main.after)]
        is_reused = any(counter in {node.variable, *used_variables(node)} for node in others)
        return [*lines, f"{declaration(self.unit, counter)};"] if is_reused else lines

    def _width(self, operand: Operand) -> str | None:
        names = ("TILE",) if self.is_flat else ("COLS", "ROWS")
        return next((self.names[names[d]] for d in operand.dimensions if d < len(names)), None)

    def _tile_declaration(self, operand: Operand) -> str:
        width, padding = self._width(operand), self.plan.padding(operand)
        spelled = type_of(self.unit, operand.nodes[0])
        follows_type = not self.is_flat and spelled != type_name(operand.type)
        more = f"{VECTOR_BYTES} / sizeof({spelled})" if follows_type else padding
        row = f"[{width} + {more}]" if padding else f"[{width}]" if width else ""
        if width and not self.is_flat and operand.type.alignment < VECTOR_BYTES:
            row += f" __attribute__((aligned({VECTOR_BYTES})))"
        tile = f"{self.tiles[operand]}[{self.names['DEPTH']}]{row}"
        return f"local {spelled} {tile};"

    def _place(self, dimension: int) -> str:
        """In the tile. A block's results lie in runs, so that its loads merge into vectors.

        The runs of neighbours adjoin, and so fall into different banks.
        """
        if self.is_flat:
            return self.names["item"]
        own, part = self.names["xy"[dimension]], self.names["cr"[dimension]]
        if self.block[dimension] <= RUN:
            return f"{own} * {self.block[dimension]} + {part}"
        return (
            f"{part} / {RUN} * {RUN * self.plan.group[dimension]} + {own} * {RUN} + {part} % {RUN}"
        )

    def _origin(self, dimension: int) -> str:
        return self.names["first" if self.is_flat else ("left", "top")[dimension]]

    def _owner(self) -> Role:
        dimensions = range(len(self.plan.tile))
        loads: dict[Node, str] = {}
        for operand, name in self.tiles.items():
            place = "".join(f"[{self._place(d)}]" for d in dimensions if d in operand.dimensions)
            nodes = self.scaled.get(operand) or operand.nodes
            loads |= dict.fromkeys(nodes, f"{name}[{self.names['step']}]{place}")
        ids = {d: f"{self._origin(d)} + {self._place(d)}" for d in dimensions}
        return Role(ids, "" if self.is_flat else self._named("[{r}][{c}]"), loads)

    def _is_owner(self) -> list[str]:
        """In a group larger than its tile, the others only help to fetch."""
        return [self._named("{item} < {TILE}")] if self.plan.tile[0] < self.plan.group[0] else []

    def _over_block(self, lines: list[str]) -> list[str]:
        for word, count in zip("cr", self.block, strict=True):
            lines = [UNROLL, *self.phases.count(self.names[word], str(count), lines)]
        return lines

    def _for_each_result(self, steps: list[GuardedStatement]) -> list[str]:
        lines = self.phases.steps(steps, self.owner, self._is_owner())
        if self.is_flat or not lines:
            return lines
        return self._over_block([*self.phases.formulas(nodes_of(steps), self.owner), *lines])

    def _counter(self, value: str = "{base} + {step}") -> str:
        return f"{declaration(self.unit, self.loop.counter, const=True)} = {self._named(value)};"

    def _fetch(self, operand: Operand) -> list[str]:
        """Neighbouring work-items take what is adjacent in memory."""
        phases, named, width = self.phases, self._named, self._width(operand)
        lines = self._fetch_one(operand)
        if width is None:
            lines = [named("const int {step} = {item};"), *lines]
            return phases.when([named("{item} < {DEPTH}")], lines)
        fast, slow, run = self.names["lane"], self.names["step"], width
        if operand.runs_along_loop:
            fast, slow, run = slow, fast, self.names["DEPTH"]
        place = "const int {fast} = {item} % {run}, "
        place += "{slow} = {item} / {run} + {turn} * ({GROUP} / {run});"
        lines = [named(place, fast=fast, slow=slow, run=run), *lines]
        turns = named("{width} * {DEPTH} / {GROUP}", width=width)
        return [UNROLL, *phases.count(self.names["turn"], turns, lines)]

    def _fetch_one(self, operand: Operand) -> list[str]:
        main, loop, phases = self.main, self.loop, self.phases
        node, tiled = operand.nodes[0], set(range(len(self.plan.tile)))
        ids = {d: f"{self._origin(d)} + {self.names['lane']}" for d in operand.dimensions & tiled}
        role, guards = Role(ids), self._guards_of(operand)
        tests, bound = phases.tests(guards, role), self._groups_bound()
        tests += [] if self.is_exact else [f"{loop.counter.name} {loop.comparison} {bound}"]
        value = phases.load(node, role, tests)
        value = f"({value})" if tests and self.scaled.get(operand) else value
        return [
            self._counter(),
            *phases.formulas([node, *(guard.test for guard in guards)], role, main.formulas),
            f"{self._slot(operand)} = {self._kept(operand, value)};",
        ]

    def _guards_of(self, operand: Operand) -> list[Guard]:
        """Those that its fetch can test."""
        main, tiled = self.main, set(range(len(self.plan.tile)))
        guards = [
            g for g in main.guards if main.frame.dimensions(g.test) & tiled <= operand.dimensions
        ]
        self._require_passed_by_one(operand, [g for g in main.guards if g not in guards])
        return guards

    def _slot(self, operand: Operand) -> str:
        place = "[{step}][{lane}]" if self._width(operand) else "[{step}]"
        return self.tiles[operand] + self._named(place)

    def _kept(self, operand: Operand, value: str) -> str:
        """What its tile holds of a value that was loaded."""
        if not (products := self.scaled.get(operand)):
            return value
        return self.phases.text(products[0], Role({}, loads=dict.fromkeys(operand.nodes, value)))

    def _last_turns(self) -> list[str]:
        """Of the stretch before `base`. Only a whole one is unrolled."""
        phases, named, comparison = self.phases, self._named, self.loop.comparison
        counter = "{base} - {DEPTH} + {step}"
        turn = self._one_turn(counter)
        whole = [UNROLL, *phases.count(self.names["step"], self.names["DEPTH"], turn)]
        if self.is_exact:
            return whole
        head = named(
            "for (int {step} = 0; " + counter + " {end}; {step}++)",
            end=f"{comparison} {self._bound()}",
        )
        is_whole = f"{self.names['base']}{' - 1' * (comparison == '<=')} <= {self._bound()}"
        return phases.either([is_whole], whole, nested(head, turn, phases.step))

    def _turns(self) -> list[str]:
        main, loop, phases = self.main, self.loop, self.phases
        turns = self.names["DEPTH"]
        if not self.is_exact:
            last = " + 1" if loop.comparison == "<=" else ""
            left = f"(int)({self._bound()} - {self.names['base']}){last}"
            turns = phases.editor.extreme("min", f"(int){turns}", left)
        step, start = self.names["step"], "0"
        if loop.first in main.sliding:
            ahead = f"(int)({phases.term(loop.first, self.owner)} - {self.names['base']})"
            start = phases.editor.extreme("max", "0", ahead)
        head = f"for (int {step} = {start}; {step} < {turns}; {step}++)"
        lines = nested(head, self._one_turn(), phases.step)
        tests = [*self._is_owner(), *phases.tests(main.guards, self.owner)] if self.is_flat else []
        return phases.when(tests, [f"{UNROLL} {_UNROLLED_TURNS}", *lines])

    def _one_turn(self, counter: str = "{base} + {step}") -> list[str]:
        main, phases, role, body = self.main, self.phases, self.owner, self.loop.body
        statements = body.children if body.kind == "block" else [body]
        lines = [line for node in statements for line in phases.statement(node, role)]
        staged = {part for node in role.loads for part in node.walk()}
        names = [node for node in body.walk() if node.kind == "name" and node not in staged]
        if not self.is_flat:
            # Past an edge it computes on zeros, unless something later would see that.
            is_seen = any(not {*main.guards} <= {*step.guards} for step in main.after)
            guards = main.guards if is_seen else ()
            lines = phases.when(phases.tests(guards, role) if guards else (), lines)
            needed = phases.formulas([*names, *(guard.test for guard in guards)], role)
            lines = self._over_block([*needed, *lines])
        uses_counter = any(name.variable is self.loop.counter for name in names)
        return [self._counter(counter), *lines] if uses_counter else lines


def _slopes(setting: Setting, guard: Guard) -> list[int]:
    """If it compares a sum of both ids: how each of them brings it nearer to holding."""
    test = guard.test
    if test.op not in ("<", "<=", ">", ">=") or test.children[0].type.scalar not in ("int", "long"):
        return []
    low, high = test.children[:: 1 if ("<" in test.op) == guard.holds else -1]
    room = as_global(setting.polynomial(high) - setting.polynomial(low))
    slopes = [(room.coefficient(global_id(d)) or Polynomial()).constant or 0 for d in range(2)]
    return slopes if all(slopes) and all(map(setting.prover.is_exact, (low, high))) else []


def _passes(setting: Setting, guard: Guard, dimension: int, id_value: int) -> bool:
    """Whether the guard lets in every work-item that has this id along the dimension."""
    test = guard.test
    if test.kind != "binary" or test.op not in ("<", "<=", ">", ">="):
        return False
    if test.children[0].type.kind != "int":
        return False
    comparison = test.op if guard.holds else NEGATED[test.op]
    own: dict[Symbol, int] = {global_id(dimension): id_value}
    own |= {WorkItem("get_group_id", dimension): 0, WorkItem("get_local_id", dimension): id_value}
    sides = test.children[:: -1 if ">" in comparison else 1]
    low, high = (setting.polynomial(side).substituted(own) for side in sides)
    room = high - low - Polynomial.of(int("=" not in comparison))
    needed = [low, room] if test.children[0].type.scalar.startswith("u") else [room]
    return all(map(setting.prover.is_nonnegative, needed))
