"""Gives the work of each work-item to a team of lanes, which combine sums in local memory."""

from clwhy.analysis.reductions import Reduction
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Exactness, PowerOfTwo, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.helpers import declare_helper
from clwhy.transforms.loops.parallel_loops import require_headroom
from clwhy.transforms.loops.spread_loop import FreeDimension, make_room, shared_header
from clwhy.transforms.loops.team_plan import SharedLoop, TeamPlan, plan_team
from clwhy.transforms.ndrange.ids import replace_all
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.printing import FULL_BARRIER, printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of

_NAMES = {"+": "sum", "*": "product", "&": "and", "|": "or", "^": "xor"}
_IDENTITIES = {"+": 0, "*": 1, "^": 0}  # the other operations may count a value twice


class ShareLoops(Transform, frozen=True):
    """A team has `lanes` work-items, a power of two.

    With a `width`, a group has so many teams side by side, and old neighbours stay neighbours.
    Without, a group is one team.
    """

    lanes: PowerOfTwo
    width: int | None = None

    def rewrite(self, setting: Setting) -> Applied:
        plan, lanes, width = plan_team(setting), self.lanes, self.width
        room = make_room(setting, leading=width is None)
        if lanes.bit_count() != 1 or (width and not room.sizes):
            raise CannotRewriteError("the teams do not fit the launch")
        if width:
            setting.require(Divisible(room.sizes[0], number(width)))
            if not setting.is_reached_by_all(last := plan.loops[-1].loop.node):
                raise CannotRewriteError("some work-items may miss the barrier", last)
        for one in plan.loops:
            require_headroom(setting, one.loop, lanes)
        writer = _SharedLoopWriter(setting, room)
        writer.write(plan, lanes * (width or 1))
        group = [width or 1, *[1] * len(room.sizes)]
        group[room.dimension] = lanes
        launch_map = room.launch_map(lanes).with_group(group)
        exactness: Exactness = "reordered" if writer.rounds else "identical"
        return Applied(writer.editor.source(), launch_map, exactness)


class _SharedLoopWriter:
    def __init__(self, facts: Setting, room: FreeDimension):
        self.editor = Editor(facts.unit)
        self.rounds = False
        self._facts = facts
        self._dimension = room.dimension
        self._lane = f"get_local_id({room.dimension})"
        self._lanes = f"get_local_size({room.dimension})"
        self._step = self.editor.indent_step(facts.body)
        self._texts = dict(room.texts)
        self._stores: list[str] = []
        self._scratch: dict[str, str] = {}  # by type
        self._helpers: dict[tuple[str, str], str] = {}

    def write(self, plan: TeamPlan, group_items: int) -> None:
        editor, body = self.editor, self._facts.body
        loops = [one.loop.node for one in plan.loops]
        for statement in plan.waits:
            if statement not in loops:
                editor.surround(statement, [FULL_BARRIER])
        for statement in plan.lone_stores:
            editor.surround(statement, [f"if ({self._lane} == 0)"])
            editor.wrap(statement.start, statement.end, self._step, "")
        for one in plan.loops:
            self._share(one, plan)
        arrays = (f"local {ctype} {name}[{group_items}];" for ctype, name in self._scratch.items())
        editor.wrap(body.start, body.start + 1, "", "".join(f"\n{self._step}{a}" for a in arrays))
        replace_all(self._facts, editor, self._texts, self._stores)

    def _share(self, one: SharedLoop, plan: TeamPlan) -> None:
        before = [FULL_BARRIER] if one.loop.node in plan.waits else []
        after, stores = [], []
        for reduction in one.in_variables:
            variable = reduction.variable
            before += self._reset(reduction, one.loop.node)
            after.append(self._combine(variable.name, variable, reduction.operation))
        for statement in one.in_memory:
            place, name = statement.children[0], self.editor.fresh("part")
            before.append(f"{type_of(self._facts.unit, place)} {name} = 0;")
            after.append(self._combine(name, place, "+"))
            stores.append(f"{printed(self.editor, place, self._texts.get)} += {name};")
            self._texts[place] = name
        self._stores += stores
        if one is plan.loops[-1] and (stores or plan.has_rest):
            after += [FULL_BARRIER] if plan.waits_at_end else []
            after += [f"if ({self._lane} > 0)", f"{self._step}return;", *stores]
        else:
            for store in stores:
                after += [f"if ({self._lane} == 0)", self._step + store]
        if before or after:
            self.editor.surround(one.loop.node, before, after)
        self._texts |= shared_header(self.editor, one.loop, self._texts, self._lane, self._lanes)

    def _reset(self, reduction: Reduction, loop: Node) -> list[str]:
        """What the variable held before the loop must count once."""
        variable, identity = reduction.variable, _IDENTITIES.get(reduction.operation)
        mentions = [
            n for n in self._facts.body.walk() if n.variable is variable and n.end <= loop.start
        ]
        given = [part.value for node in mentions for part in node.children or [node]]
        if identity is None or given == [identity]:
            return []
        return [f"if ({self._lane} > 0)", f"{self._step}{variable.name} = {identity};"]

    def _combine(self, name: str, like: Node | Variable, operation: str) -> str:
        spelled = type_of(self._facts.unit, like)
        self.rounds |= like.type.kind == "float" and operation in ("+", "*")
        if spelled not in self._scratch:
            self._scratch[spelled] = self.editor.fresh("parts")
        if (spelled, operation) not in self._helpers:
            self._helpers[spelled, operation] = self._declare(spelled, operation)
        return f"{name} = {self._helpers[spelled, operation]}({name}, {self._scratch[spelled]});"

    def _declare(self, ctype: str, operation: str) -> str:
        name = self.editor.fresh(f"{_NAMES.get(operation, operation)}_of_lanes")
        slot = "parts[{}]".format
        setup = []
        if self._dimension:
            setup, slot = ["parts += get_local_id(0);"], "parts[({}) * get_local_size(0)]".format
        own, other = slot("lane").replace("(lane)", "lane"), slot("lane + gap")
        update = (
            f"= {operation}({own}, {other})"
            if operation.isidentifier()
            else f"{operation}= {other}"
        )
        body = [
            f"uint lane = {self._lane};",
            *setup,
            f"{own} = value;",
            FULL_BARRIER,
            f"for (uint gap = {self._lanes} / 2; gap > 0; gap /= 2) {{",
            "\tif (lane < gap)",
            f"\t\t{own} {update};",
            "\tbarrier(CLK_LOCAL_MEM_FENCE);",
            "}",
            "value = parts[0];",
            "barrier(CLK_LOCAL_MEM_FENCE);",
            "return value;",
        ]
        signature = f"{ctype} {name}({ctype} value, local {ctype} *parts)"
        declare_helper(self.editor, self._facts.body, signature, body)
        return name
