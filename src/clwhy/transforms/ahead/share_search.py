"""Gives each work-item's search to a team, whose lanes test its blocks of trips in turn.

The team finds the first block in which the loop would end. Its first lane then runs the kernel as
it was, and starts the loop at that block. So any data gives the result that it gave.
"""

import itertools
from collections.abc import Iterator

from clwhy.analysis import effects, paths
from clwhy.analysis.accesses import reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.scouting import Exit, ScoutUpdate, flattened, parts_of
from clwhy.analysis.strides import Stride, carried, strides
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ahead.blocks import has_room, precede
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.scout import Scout, spelled
from clwhy.transforms.ahead.searches import SearchLoop
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import Dimensions, Divisible
from clwhy.transforms.printing import BARRIER, FULL_BARRIER, nested, statement_lines
from clwhy.transforms.setting import Setting, Site

_MOST_SKIPPED = "1 << 30"  # trips; so no count overflows


class ShareSearch(Transform, frozen=True):
    """A group has `width` teams side by side, of `lanes` each, along a new last dimension."""

    loop: Site
    lanes: PowerOfTwo
    width: PowerOfTwo
    depth: int  # trips in a block

    def rewrite(self, setting: Setting) -> Applied:
        search = SearchLoop(EarlyLoads(setting, self.loop, by_others=True))
        moving = _strides(search)
        _require_room(setting, search.loop)
        setting.require(
            Dimensions(setting.dimensions), Divisible(global_size(0), number(self.width))
        )
        _TeamWriter(self, search, moving).write()
        same, ones = setting.same_launch, [1] * (setting.dimensions - 1)
        launch_map = LaunchMap(
            (*same.global_size, number(self.lanes)), None, (*same.offset, number(0))
        )
        return Applied(
            search.editor.source(), launch_map.with_group([self.width, *ones, self.lanes])
        )


def _strides(search: SearchLoop) -> dict[Variable, Stride]:
    """A lane can start at any trip only if all that the trips pass on is counted."""
    trip, moving = search.trip, strides(search.trip)
    own = effects.declared_variables(trip.body)
    others = (
        s for s in flattened(trip.steps) if isinstance(s, ScoutUpdate) and s.variable not in own
    )
    needed = carried(trip) - moving.keys()
    for step in others:
        if step.variable in needed:
            name = step.variable.name
            raise CannotRewriteError(f"each trip needs the {name} of the one before", step.node)
    if not search.bounds:
        raise CannotRewriteError("only the data says how far the search may go", search.loop)
    return {variable: stride for variable, stride in moving.items() if variable not in own}


def _require_room(setting: Setting, loop: Node) -> None:
    if effects.body_of(loop) is not setting.body or loops_around(loop):
        raise CannotRewriteError("the search lies in a helper, or in another loop", loop)
    if setting.unit.is_called(setting.kernel.name):
        raise CannotRewriteError("another kernel calls this one")
    if max([setting.dimensions - 1, *ids.id_calls(setting).values()]) >= min(setting.dimensions, 2):
        raise CannotRewriteError("no dimension is free for the team")
    if any(does(node, "sub-group") for node in setting.nodes):
        raise CannotRewriteError("the kernel depends on which work-items share a wave")
    ids.require_any_group(setting)


class _TeamWriter:
    def __init__(self, plan: ShareSearch, search: SearchLoop, moving: dict[Variable, Stride]):
        self._plan, self._search, self._moving = plan, search, moving
        self._setting, self._editor = search.early.setting, search.editor
        self._indent = search.indent
        self._array, self._lane, self._base = map(self._editor.fresh, ("passed", "lane", "base"))
        self._own = self._editor.fresh("team")
        self._slot = f"{self._array}[{self._own}]"

    def write(self) -> None:
        editor, body, lane, indent = self._editor, self._setting.body, self._lane, self._indent
        dimension = self._setting.dimensions
        space = local_keyword(self._setting)
        scout = self._search.scout(keeps_state=False)
        team = self._approach(scout, self._team(scout))
        lines = [
            "// A team finds how many trips the loop passes. Its first lane does the rest.",
            f"{space} int {self._array}[{self._plan.width}];",
            f"const int {self._own} = get_local_id(0), {lane} = get_local_id({dimension});",
            *nested(f"if ({lane} == 0)", [f"{self._slot} = {_MOST_SKIPPED};"], indent),
            BARRIER,
            "{",
            *(indent + line for line in team),
            "}",
            FULL_BARRIER,  # the first lane may go on to store what the others have loaded
            *nested(f"if ({lane} > 0)", ["return;"], indent),
        ]
        editor.wrap(body.start, body.start + 1, "", "".join(f"\n{indent}{x}" for x in lines) + "\n")
        # The last trip that is passed runs again if it leaves more behind than the counters.
        updated = {s.variable for s in self._search.trip.steps if isinstance(s, ScoutUpdate)}
        own = effects.declared_variables(self._search.trip.body)
        all_but_one = editor.extreme("max", f"{self._slot} - 1", "0")
        trips = all_but_one if updated - own - {*self._moving} else self._slot
        precede(
            editor,
            self._search.loop,
            [f"{v.name} {self._moved(stride, trips, '=')};" for v, stride in self._moving.items()],
        )

    def _team(self, scout: Scout) -> list[str]:
        search, base, plan = self._search, self._base, self._plan
        starts = {v: f"{v.name} {self._moved(stride, base)}" for v, stride in self._moving.items()}
        room = has_room(self._editor, search.bounds.values(), plan.depth, base)
        test = f"{base} < atomic_or(&{self._slot}, 0) && {room}"
        head = f"for (; {test}; {base} += {plan.lanes * plan.depth})"
        return [
            f"int {base} = {self._lane} * {plan.depth};",
            *nested(
                head, [*scout.declarations(starts), *search.block(scout, plan.depth)], self._indent
            ),
            f"atomic_min(&{self._slot}, {base});",
        ]

    def _moved(self, stride: Stride, trips: str, assigns: str = "") -> str:
        times = f"(long){trips} * {self._editor.operand(stride.amount)}" if stride.amount else trips
        return f"{'+' if stride.sign > 0 else '-'}{assigns} {times}"

    def _approach(self, scout: Scout, lines: list[str]) -> list[str]:
        """Leads them with as much of the kernel's way to the loop as they need."""
        search, survey = self._search, self._setting.survey
        if not paths.guards_suffice(survey, search.loop):
            raise CannotRewriteError("the way to the search is more than tests", search.loop)
        way: list[paths.Guard | Node] = [*paths.guards(survey, search.loop)]
        way += _statements_before(search.loop)
        way.sort(key=lambda one: (one.start, 1) if isinstance(one, Node) else (one.test.start, 0))
        steps = [*scout.steps, *(Exit(guard) for guard in search.bounds)]
        steps += [bound.stride.update for bound in search.bounds.values()]
        needed = {part.variable for part in parts_of(steps) if part.kind == "name"}
        needed -= scout.copies.keys() - self._moving.keys()
        blocks = (one for one in way if isinstance(one, Node) and one.kind == "block")
        enclosed = set().union(*map(effects.declared_variables, blocks))
        for one in reversed(way):
            if isinstance(one, paths.Guard):
                self._require_repeatable(one.test)
                if effects.changed_variables(one.test):
                    raise CannotRewriteError("a test on the way changes a variable", one.test)
                if effects.used_variables(one.test) & enclosed:
                    raise CannotRewriteError("the way to the search is more than tests", one.test)
                needed |= effects.used_variables(one.test)
                head = f"if ({spelled(one, self._editor.text(one.test))})"
                lines = nested(head, lines, self._indent)
            elif needed & (effects.changed_variables(one) | _declared_by(one)):
                lines = [*self._repeated(one), *lines]
                needed |= effects.used_variables(one)
        unsure = survey.escaped | (self._setting.changed & {*self._setting.parameters})
        if any(v and (v in unsure or _may_be_filled(v)) for v in needed):
            raise CannotRewriteError(
                "a pointer, or the kernel, changes what the search starts from"
            )
        return lines

    def _repeated(self, statement: Node) -> list[str]:
        self._require_repeatable(statement)
        return statement_lines(self._editor, statement, lambda _: None)

    def _require_repeatable(self, node: Node) -> None:
        """Every lane runs it, ahead of all that the kernel stores."""
        survey, early = self._setting.survey, self._search.early
        accesses = [one for one in effects.accesses_in(survey, node) if one.space != "private"]
        acts = any(one.stores or one.operand_type.volatile for one in accesses)
        if acts or has_jump(node) or effects.has_unseen_effects(survey, node):
            raise CannotRewriteError("the search needs code that cannot be run twice", node)
        earlier = (s for s in _statements_before(early.loop) if s.start < node.start)
        stores = (a for s in earlier for a in effects.accesses_in(survey, s) if a.stores)
        written = {buffer for access in stores for buffer in access.objects}
        if written.intersection(buffer for access in accesses for buffer in access.objects):
            raise CannotRewriteError("the search needs what the kernel has just stored", node)
        if written:
            self._setting.require_no_alias(written)


def _may_be_filled(variable: Variable) -> bool:
    """A private array, by a helper or through a pointer, which no assignment shows."""
    ctype = variable.type
    is_flat = ctype.kind == "struct" and all(field.type.is_number for field in ctype.fields)
    return reaches_private_memory(variable) and not is_flat


def _declared_by(statement: Node) -> set[Variable]:
    return effects.declared_variables(statement) if statement.kind == "declare" else set()


def _statements_before(loop: Node) -> Iterator[Node]:
    """In the blocks around it, and its own start."""
    if loop.kind == "for" and loop.children[0].kind != "empty":
        yield loop.children[0]
    for inner, outer in itertools.pairwise([loop, *loop.ancestors()]):
        if outer.kind == "block":
            yield from outer.children[: outer.children.index(inner)]
