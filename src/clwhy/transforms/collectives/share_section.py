"""Lets a whole group run the section that one of its work-items ran.

All work-items go through the section with the leader's values. They share its long loops, and
leave each other store to the leader.
"""

import re
from collections.abc import Iterable
from typing import get_args

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access, reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump, stays_within
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.together import Together
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.collectives.group_functions import GroupFunctions, linear_local_id
from clwhy.transforms.collectives.hazards import Hazards, unfenced
from clwhy.transforms.collectives.loop_plan import LoopPlan, plan_loop
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.collectives.sections import Section, section_at
from clwhy.transforms.collectives.shared_loop import DealtLoop
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.preconditions import group_is
from clwhy.transforms.printing import nested
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of

_FEWEST_TRIPS = 16  # a shorter loop costs less than the barriers would


class ShareSection(Transform, frozen=True):
    """`branch` picks the work-item. For `odd_runs`, see `SharedLoop`."""

    branch: Site
    odd_runs: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        group = setting.launch.local_size or ()
        lanes, together = Lanes(setting.survey, group), Together(setting.survey)
        section = section_at(setting, setting.at(self.branch, "if"), lanes, together)
        require_own_code(setting, [section.branch])
        _require_plain(setting, section)
        plans = _plans(setting, section.statements, lanes.count)
        setting.require(*group_is(group))
        accesses = (
            a for one in section.statements for a in effects.accesses_in(setting.survey, one)
        )
        setting.require_no_alias({buffer for access in accesses for buffer in access.objects})
        writer = _SectionWriter(setting, section, plans, lanes, together, self.odd_runs)
        exactness = max((plan.exactness for plan in plans.values()), key=get_args(Exactness).index)
        return Applied(writer.written().source(), None, exactness)


def _require_plain(setting: Setting, section: Section) -> None:
    survey, is_last = setting.survey, section.last is setting.body.children[-1]
    # A work-item's fence publishes its own stores, and no longer those that others make for it.
    if fence := next((node for node in setting.nodes if does(node, "fence")), None):
        raise CannotRewriteError("the kernel orders its stores with a fence", fence)
    for statement in section.statements:
        if effects.synchronises(survey, statement) or effects.has_unseen_effects(survey, statement):
            raise CannotRewriteError("the section has effects that cannot be followed", statement)
        for access in effects.accesses_in(survey, statement):
            if access.operand_type.volatile and not access.atomic:
                raise CannotRewriteError("the section talks to others through memory", access.node)
        for jump in (node for node in statement.walk() if node.kind in JUMPS):
            if not (is_last if jump.kind == "return" else stays_within(jump, statement)):
                raise CannotRewriteError("the section is left early", jump)


def _plans(setting: Setting, statements: list[Node], lanes: int) -> dict[Node, LoopPlan]:
    """Of a nest, the outermost loop that can be shared; but no short one around a long one."""
    refusals: dict[Node, CannotRewriteError] = {}

    def trips(node: Node) -> float:
        loop = counted_loop(node)
        return setting.most_trips(loop) if loop else float("inf")

    def within(nodes: Iterable[Node]) -> dict[Node, LoopPlan]:
        found: dict[Node, LoopPlan] = {}
        for node in (n for n in nodes if n.kind in ("block", "if", "for", "while")):
            is_short = node.kind not in LOOPS or 4 * trips(node) < lanes
            inner = within(node.children) if is_short else {}
            if not inner and node.kind in LOOPS and trips(node) >= _FEWEST_TRIPS:
                try:
                    inner = {node: plan_loop(setting, node, lanes)}
                except CannotRewriteError as error:
                    refusals[node] = error
                    inner = {} if is_short else within(node.children)
            found |= inner
        return found

    plans = within(statements)
    longest = max(map(trips, plans), default=0)
    for loop, error in refusals.items():  # one that is left would still hold the time
        if trips(loop) >= longest and plans.keys().isdisjoint(loop.walk()):
            raise error
    if not plans:
        raise CannotRewriteError("the section has no long loop")
    return plans


class _SectionWriter:
    def __init__(
        self,
        setting: Setting,
        section: Section,
        plans: dict[Node, LoopPlan],
        lanes: Lanes,
        together: Together,
        odd_runs: bool,
    ):
        self._setting, self._section, self._plans = setting, section, plans
        self._lanes, self._together, self._odd_runs = lanes, together, odd_runs
        self._editor = Editor(setting.unit)
        self._out = Rewriter(self._editor, setting.body)
        self._whole = Node(
            "block", section.branch.start, section.last.end, children=section.statements
        )
        self._opening: list[str] = []
        self._group = GroupFunctions(setting, self._editor, self._lane(), lanes.count)
        self._hazards = Hazards()
        self._holders = {outer for loop in plans for outer in [loop, *loop.ancestors()]}

    def written(self) -> Editor:
        section, editor, out = self._section, self._editor, self._out
        tests = [f"get_group_id({d}) == 0" for d in section.first_groups]
        tests += [out.all_of(section.shared_tests)] * bool(section.shared_tests)
        cut = max(at for at, one in enumerate(section.statements) if one in self._holders) + 1
        shared, rest = section.statements[:cut], section.statements[cut:]
        # What the others do around the section must already keep clear of it.
        self._hazards.note(unfenced(self._setting, section.branch, -1), is_led=True)
        closing = self._take_leaders_values(shared)
        lines = [*self._opening, *self._block(shared, rest), *closing]
        lines += self._hazards.before(unfenced(self._setting, section.last, 1), is_led=True)
        if tests:
            lines = [f"if ({' && '.join(tests)}) {{", *(out.step + line for line in lines), "}"]
        elif self._hides_names():
            lines = ["{", *(out.step + line for line in lines), "}"]
        margin = editor.indentation(section.branch)
        text = "\n".join(f"{margin}{line}".rstrip() for line in lines).lstrip()
        if re.search(r"(?m)^\s*#(?!\s*pragma)", editor.written(editor.span(*self._range))):
            raise CannotRewriteError("a preprocessor directive is in the way", section.branch)
        editor.replace_range(*self._range, text)
        self._group.declare_scratch()
        return editor

    @property
    def _range(self) -> tuple[int, int]:
        return self._section.branch.start, self._setting.unit.statement_end(self._section.last)

    def _hides_names(self) -> bool:
        declared = (one for one in self._section.statements if one.kind == "declare")
        names = {variable.name for one in declared for variable in effects.declared_variables(one)}
        inside, unit = set(self._whole.walk()), self._setting.unit
        others = [n.variable for n in self._setting.body.walk() if n not in inside]
        return any(
            v and v.name in names for v in [*others, *self._setting.parameters, *unit.constants]
        )

    def _lane(self) -> str:
        """The user's name for the linear local id, or a new one."""
        hidden = {variable.name for variable in effects.declared_variables(self._whole)}
        for node in self._section.branch.test.walk():
            values = self._lanes.of(node) if node.kind == "name" and node.type.size >= 4 else None
            if (
                values is not None
                and [*values] == [*range(self._lanes.count)]
                and node.op not in hidden
            ):
                return node.op
        name = self._editor.fresh("lane")
        self._opening.append(f"const int {name} = {linear_local_id(self._lanes.group)};")
        return name

    def _take_leaders_values(self, shared: list[Node]) -> list[str]:
        """Returns the lines that give the others their own back."""
        setting, leader, closing = self._setting, self._section.leader, []
        code = Node("block", shared[0].start, shared[-1].end, children=shared)
        for node in effects.with_callees(setting.survey, code):
            if does(node, "varying") and does(node, "query"):
                self._out.texts[node] = self._leaders_id(node, code)
        changed, live = effects.changed_variables(code), live_after(self._section.last)
        # Those that the shared code sets only at times may still be read behind it.
        read = effects.read_before_set(self._whole) | (changed & live)
        outer = effects.used_variables(code) - effects.declared_variables(code)
        for variable in sorted(outer, key=lambda variable: variable.start):
            uses = [node for node in code.walk() if node.variable is variable]
            name, ctype = variable.name, variable.type
            if ctype.space != "private" or (
                variable not in changed
                and self._together.agree_on(uses[0])
                and not reaches_private_memory(variable)
            ):
                continue
            if not ctype.is_number or variable in setting.escaped:
                if ctype.const and ctype.kind == "array" and self._together.agree_on(uses[0]):
                    continue
                raise CannotRewriteError(
                    f"{name} cannot be handed to the other work-items", uses[0]
                )
            spelled = type_of(setting.unit, variable)
            if variable in changed and variable in live and not self._is_only_led(variable):
                own = self._editor.fresh(f"own_{name}")
                self._opening.append(f"const {spelled} {own} = {name};")
                closing += nested(
                    f"if ({self._group.lane} != {leader})", [f"{name} = {own};"], self._out.step
                )
            if variable not in changed:
                self._out.texts |= dict.fromkeys(uses, self._leaders_copy(uses[0], spelled))
            elif variable in read and not self._starts_alike(variable):
                self._opening.append(f"{name} = {self._group.broadcast(spelled, name, leader)};")
        return closing

    def _leaders_id(self, call: Node, code: Node) -> str:
        dimension = call.children[0].value if call.children else None
        if call not in set(code.walk()) or dimension not in (0, 1, 2):
            raise CannotRewriteError(f"the section's work depends on {call.op}", call)
        own = self._lanes.local_ids(int(dimension))[self._section.leader]
        if call.op == "get_local_id":
            return f"(size_t){own}"
        return f"(get_global_id({dimension}) - get_local_id({dimension}){f' + {own}' * bool(own)})"

    def _leaders_copy(self, use: Node, spelled: str) -> str:
        name, leader = self._editor.fresh(f"first_{use.op}"), self._section.leader
        known = self._lanes.of(use)
        value = self._group.broadcast(spelled, use.op, leader) if known is None else known[leader]
        self._opening.append(f"const {spelled} {name} = {value};")
        return name

    def _starts_alike(self, variable: Variable) -> bool:
        """Ahead of the section it is set only where it is declared, and there alike in all."""
        branch, changes = self._section.branch, self._setting.definitions.changes.get(variable, [])
        earlier = [change for change in changes if change.start < branch.start]
        is_fresh = all(loop.start < variable.start for loop in loops_around(branch))
        return is_fresh and all(
            change.kind == "variable" and self._together.agree_on(change.children[0])
            for change in earlier
        )

    def _is_only_led(self, variable: Variable) -> bool:
        """Outside the section, no other work-item reads it."""
        inside = set(self._whole.walk())
        others = (use for use in self._setting.uses[variable] if use not in inside)
        leader = self._section.leader
        return all([*self._lanes.may_reach(use).nonzero()[0]] == [leader] for use in others)

    def _accesses(self, nodes: Iterable[Node]) -> list[Access]:
        return [a for node in nodes for a in effects.accesses_in(self._setting.survey, node)]

    def _stores(self, node: Node) -> bool:
        return any(access.stores and access.space != "private" for access in self._accesses([node]))

    def _block(self, statements: list[Node], rest: list[Node]) -> list[str]:
        """`rest` ends the section, and is the leader's whatever it does."""
        lines, led = list[str](), list[Node]()
        for statement in statements:
            is_led = statement not in self._holders and self._stores(statement)
            if not is_led:
                lines += [*self._led(led), *self._out.comments_above(statement)]
                led = []
            if plan := self._plans.get(statement):
                lines += self._shared(plan)
            if is_led or (plan and plan.exits and self._stores(statement)):
                led.append(statement)
            elif statement in self._holders and not plan:
                lines += self._nest(statement)
            elif not plan or plan.exits:
                lines += self._hazards.before(self._accesses([statement]), is_led=False)
                lines += self._out.lines(statement)
                lines[-1] += self._out.comment_behind(statement)
        is_end = statements[-1] in self._section.statements
        return [*lines, *self._led([*led, *rest], is_end)]

    def _shared(self, plan: LoopPlan) -> list[str]:
        accesses = self._accesses([plan.loop.node])
        lines = self._hazards.before([a for a in accesses if plan.stores or not a.stores], False)
        if any(access.stores for access in accesses) and self._accesses([plan.loop.first]):
            raise CannotRewriteError("the loop may move its own start", plan.loop.first)
        shared = DealtLoop(self._setting, self._out, self._group, plan, self._odd_runs)
        if plan.exits:
            self._out.texts[plan.loop.first] = shared.resumes_at
        return [*lines, *shared.lines]

    def _nest(self, statement: Node) -> list[str]:
        arms = statement.children[1:] if statement.kind == "if" else statement.children[-1:]
        arms = [statement] if statement.kind == "block" else arms
        heads = (
            [] if statement.kind == "block" else [c for c in statement.children if c not in arms]
        )
        jumps = any(has_jump(arm) for arm in arms) and any(map(self._stores, arms))
        if jumps or any(map(self._stores, heads)):
            raise CannotRewriteError("the work-items could not stay together here", statement)
        lines, bodies = self._hazards.settled(), []
        for arm in arms:
            self._hazards.note(self._accesses(heads), is_led=False)
            body = self._block(statements_of(arm), []) if statements_of(arm) else []
            bodies.append([*body, *(self._hazards.settled() if self._stores(statement) else ())])
        self._hazards.note([a for a in self._accesses([statement]) if not a.stores], is_led=False)
        if statement.kind == "block":
            return [*lines, "{", *(self._out.step + line for line in bodies[0]), "}"]
        return [*lines, *self._out.around(statement, bodies)]

    def _led(self, statements: list[Node], is_end: bool = False) -> list[str]:
        if not statements:
            return []
        out, group, leader = self._out, self._group, self._section.leader
        body = [
            line
            for one in statements
            for line in (out.lines(one) if one in self._plans else out.remarked(one))
        ]
        lines = self._hazards.before(self._accesses(statements), is_led=True)
        lines += nested(f"if ({group.lane} == {leader})", body, out.step)
        if is_end:
            return lines
        live = live_after(statements[-1]) | self._setting.escaped
        for one in statements:
            used = effects.used_variables(one) - effects.declared_variables(one)
            if one.kind == "declare" or has_jump(one) or any(map(reaches_private_memory, used)):
                raise CannotRewriteError("the others would miss what this statement does", one)
        changed = set().union(*map(effects.changed_variables, statements)) & live
        for variable in sorted(changed, key=lambda variable: variable.start):
            if variable.type.space != "private":
                continue
            if not variable.type.is_number:
                raise CannotRewriteError(f"{variable.name} cannot be handed on", statements[0])
            shared = group.broadcast(type_of(self._setting.unit, variable), variable.name, leader)
            lines.append(f"{variable.name} = {shared};")
        return lines
