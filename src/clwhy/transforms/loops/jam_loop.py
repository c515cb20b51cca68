"""Unroll-and-jam in a work-item: one pass of an inner loop serves several turns of an outer one.

The turns run in lockstep up to the end of their last inner loop, and what follows runs for one
after another. So a search for the nearest centre still meets its centres in the old order.
"""

from collections.abc import Sequence

from clwhy.analysis.effects import (
    accesses_in,
    declared_variables,
    has_unseen_effects,
    read_before_set,
    synchronises,
    used_variables,
)
from clwhy.analysis.jumps import exits, has_jump
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.analysis.webs import Web
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.jam.plan import (
    SHARED,
    Each,
    Plan,
    Single,
    Step,
    all_steps,
    lies_in,
)
from clwhy.transforms.jam.statements import View
from clwhy.transforms.jam.writing import PartWriter
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.printing import nested
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of

_TURNS = frozenset([0])
_MOST_TURNS = 32


class JamLoop(Transform, frozen=True):
    loop: Site
    factor: int

    def rewrite(self, setting: Setting) -> Applied:
        loop = counted_loop(setting.at(self.loop, "for"))
        if loop is None or setting.body not in loop.node.ancestors():
            raise CannotRewriteError("it is no counted loop of the kernel itself")
        if not 1 < self.factor <= _MOST_TURNS:
            raise CannotRewriteError(f"it takes from 2 to {_MOST_TURNS} turns")
        require_own_code(setting, [setting.body])
        plan = _Turns(setting, loop)
        return Applied(_Jammed(plan, self.factor).source())


def jammed_part(loop: CountedLoop) -> tuple[list[Node], list[Node]]:
    """The statements that run in lockstep, and the rest. Raises if the loop is of another form."""
    is_upward = (
        loop.comparison == "<" and loop.sign == 1 and (not loop.step or loop.step.value == 1)
    )
    types = {loop.counter.type.scalar, loop.bound.type.scalar}
    if not is_upward or len(types) > 1 or loop.counter.type.size < 4:
        raise CannotRewriteError("the loop does not count up by one", loop.node)
    if jumps := exits(loop.node):
        raise CannotRewriteError("the loop may end early", jumps[0])
    code = statements_of(loop.body)
    inner = [at for at, one in enumerate(code) if any(n.kind in LOOPS for n in one.walk())]
    if not inner:
        raise CannotRewriteError("the loop has no inner loop", loop.node)
    return code[: inner[-1] + 1], code[inner[-1] + 1 :]


class _Turns(Plan):
    def __init__(self, setting: Setting, loop: CountedLoop):
        self.loop = loop
        self.head, self.tail = jammed_part(loop)
        uses = (use for use in setting.uses[loop.counter] if lies_in(use, [loop.body]))
        super().__init__(setting, dict.fromkeys(uses, 0), SHARED)
        if not any(isinstance(s, Single) and s.node is loop.node for s in all_steps(self.steps)):
            raise CannotRewriteError("the loop lies in a switch or a macro", loop.node)
        self._require_independent()

    def statement(self, node: Node, end: str | None) -> list[Step]:
        if node is not self.loop.node:
            return super().statement(node, end)
        changed = {web.variable for web in self.stores.targets(self.tail)}
        for web in (web for variable in changed for web in self.webs.of[variable]):
            if self._reaches(self.head, web) and self._reaches(self.tail, web):
                self.grow(web, _TURNS)
        tail = [Each(self.tail, _TURNS, is_ordered=True)] if self.tail else []
        return [Single(node, [[*self.sequence(self.head), *tail]])]

    def _reaches(self, code: Sequence[Node], web: Web) -> bool:
        """By its name, or through a pointer."""
        return any(lies_in(node, code) for node in self.stores.mentions(web))

    def _require_independent(self) -> None:
        """No turn's head may need what an earlier turn leaves, or leave anything itself."""
        setting, survey, loop = self.setting, self.setting.survey, self.loop
        if synchronises(survey, loop.node) or has_unseen_effects(survey, loop.node):
            raise CannotRewriteError("the loop synchronises, or has unseen effects", loop.node)
        if not setting.is_invariant(loop.bound, loop.node):
            raise CannotRewriteError("the loop's bound may change", loop.node)
        hidden = {variable.name for variable in declared_variables(loop.body)}
        if any(v.name in hidden for v in (loop.counter, *used_variables(loop.bound))):
            raise CannotRewriteError("the loop's body hides a name of its header", loop.node)
        is_signed = not loop.counter.type.scalar.startswith("u")
        if is_signed and not setting.prover.is_nonnegative(setting.exact.polynomial(loop.first)):
            raise CannotRewriteError("the count of the turns left might overflow", loop.node)
        if any(map(has_jump, self.head)):
            raise CannotRewriteError("a turn may end before its inner loop", loop.node)
        counter = self.webs.at[loop.node.children[2].children[0]]
        if not all(lies_in(node, [loop.node]) for node in counter.nodes):
            raise CannotRewriteError("the counter is used after the loop", loop.node)
        exposed = read_before_set(loop.body)
        for web in self.stores.targets([loop.body]):
            if not self._reaches(self.head, web):
                continue
            is_inside = all(lies_in(node, [loop.body]) for node in self.stores.mentions(web))
            is_fresh = (
                web.variable not in exposed
                if web.is_plain
                else web.variable in declared_variables(loop.body)
            )
            if not (is_inside and is_fresh) or web.is_given:
                raise CannotRewriteError(f"{web.variable.name} passes from turn to turn", loop.node)
        early = [a for node in self.head for a in accesses_in(survey, node) if a.space != "private"]
        if changing := next((a for a in early if a.stores or a.operand_type.volatile), None):
            raise CannotRewriteError("the inner loop stores to memory", changing.node)
        late = [a for node in self.tail for a in accesses_in(survey, node) if a.stores]
        written = {buffer for access in late for buffer in access.objects}
        if meeting := next((a for a in early if written.intersection(a.objects)), None):
            raise CannotRewriteError("a turn may load what an earlier one stores", meeting.node)
        if any(access.space == "global" for access in late):
            setting.require_no_alias({v for a in late if a.space == "global" for v in a.objects})


class _Jammed(PartWriter):
    """Past the loop's end, a spare turn repeats the head of the last, and has no tail."""

    def __init__(self, plan: _Turns, factor: int):
        super().__init__(plan, {0: factor}, {0: "turn"})
        loop = self._loop = plan.loop
        self._tail = plan.tail
        self._first = self.editor.fresh(f"first_{loop.counter.name}")
        self._type = type_of(self.setting.unit, loop.counter)
        self._bound = self.editor.operand(loop.bound)
        self._bound = (
            f"({self._type}){self._bound}" if loop.bound.kind == "convert" else self._bound
        )

    @property
    def _left(self) -> str:
        """The turns to go. Nothing is added that could pass the bound, so nothing overflows."""
        return f"{self._bound} - {self._first}"

    def respelled(self, node: Node, view: View) -> str | None:
        is_numbered = node in self.plan.seeds and view.parts[0].isdigit()
        return f"({self._clamped(view)})" if is_numbered else None

    def _clamped(self, view: View) -> str:
        return f"{self._first} + {self._least(view.parts[0], f'{self._left} - 1')}"

    def _least(self, small: int | str, other: str) -> str:
        cast = "" if self._type == "int" else f"({self._type})"
        return self.editor.extreme("min", f"{cast}{small}", other)

    def opening(self, code: Sequence[Node]) -> list[str]:
        seeds = (n for whole in code for n in whole.walk() if n in self.plan.seeds)
        start = f"const {self._type} {self._loop.counter.name} = "
        if not lies_in(code[0], self._tail):
            return [f"{start}{self._clamped(self.view)};"] if any(seeds) else []
        own = f"{self._first} + {self.view.parts[0]}"
        ends = nested(f"if ({self.view.parts[0]} >= {self._left})", ["break;"], self.layout.step)
        return ends + [f"{start}{own};"] * any(seeds)

    def header(self, step: Single) -> str:
        if step.node is not self._loop.node:
            return super().header(step)
        name, start = self._first, self.text(self._loop.first, self.view)
        test, update = (
            f"{name} < {self._bound}",
            f"{name} += {self._least(self.factors[0], self._left)}",
        )
        return f"for ({self._type} {name} = {start}; {test}; {update})"
