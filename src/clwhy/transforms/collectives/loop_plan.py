"""How the trips of one work-item's loop can be dealt out to its group."""

import dataclasses
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access, reaches_private_memory
from clwhy.analysis.carried import (
    LINKED,
    Accumulator,
    Selection,
    accumulator,
    clamped,
    last_value,
    linear,
    selections,
    winners_accesses,
)
from clwhy.analysis.jumps import exits
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.intervals import LIMITS
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.base import Exactness
from clwhy.transforms.collectives.loop_memory import LoopMemory
from clwhy.transforms.loops.parallel_loops import carried_variables, require_headroom
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.writing import require_in_sight

IDENTITIES = {"+": 0, "*": 1, "^": 0}  # the other operations may count a value twice


@dataclass(frozen=True)
class Pass:
    """A run over the trips that does only what some variables need."""

    scans: list[Accumulator]
    kept: set[Node]


@dataclass
class LoopPlan:
    loop: CountedLoop
    step: int
    live: set[Variable]  # behind the loop
    passes: list[Pass] = field(default_factory=list)  # each needs the scans of those before it
    reductions: list[Accumulator] = field(default_factory=list)
    selections: list[Selection] = field(default_factory=list)
    tallies: list[Node] = field(default_factory=list)  # changes of memory that become atomic
    exits: list[Node] = field(default_factory=list)  # the arms that end a search
    search: set[Node] = field(default_factory=set)  # what decides whether a trip takes one
    stores: bool = False  # in trips that take none

    @property
    def scans(self) -> list[Accumulator]:
        return [one for each in self.passes for one in each.scans]

    @property
    def exactness(self) -> Exactness:
        """Among floats, even the least may be another zero, and a product of factors overflow."""
        if any(
            one.operation == "linear" and one.variable.type.kind == "float" for one in self.scans
        ):
            return "approximate"
        floats = (one for one in self.reductions if one.variable.type.kind == "float")
        return "reordered" if any(floats) or any(one.rounds for one in self.scans) else "identical"


def plan_loop(setting: Setting, node: Node, lanes: int) -> LoopPlan:
    loop = counted_loop(node)
    if loop is None:
        raise CannotRewriteError("the loop does not count its trips", node)
    if loop.comparison == "!=" and loop.step_size(setting.polynomial).constant == 1:
        if not setting.prover.is_nonnegative(
            loop.distance(setting.exact.polynomial)
        ) and not _rises_from_zero(loop):
            raise CannotRewriteError("the loop's counter may start beyond its end", node)
        loop = dataclasses.replace(loop, comparison="<" if loop.sign > 0 else ">")
    plan = LoopPlan(loop, _checked_step(setting, loop), live_after(node))
    plan.exits = [_exit_arm(jump, loop) for jump in exits(node)]
    if loop.counter in plan.live and not (plan.exits and plan.step == 1):
        raise CannotRewriteError("the code behind the loop needs its counter", node)
    _LoopPlanner(setting, plan).fill()
    require_headroom(setting, loop, 3 * lanes)
    _require_fitting_end(setting, loop)
    return plan


def _require_fitting_end(setting: Setting, loop: CountedLoop) -> None:
    """It will get the counter's type. Of a loop without trips, it may lie far behind the start."""
    end, counter = loop.bound.bare.type, loop.counter.type
    if end.size > counter.size and (end.scalar[0] != "u" or loop.sign < 0):
        span = LIMITS[counter.scalar]
        low, high = (Polynomial.of(int(one)) for one in (span.low, span.high))
        if not setting.prover.lies_within([loop.bound], low, high):
            raise CannotRewriteError("the loop's end may not fit in its counter", loop.bound)


def _rises_from_zero(loop: CountedLoop) -> bool:
    return loop.first.value == 0 and loop.sign > 0 and loop.counter.type.scalar[0] == "u"


def _checked_step(setting: Setting, loop: CountedLoop) -> int:
    step = loop.step_size(setting.polynomial).constant
    compared = loop.node.test.children[0].type
    acts = any(effects.has_effects(setting.unit, end) for end in (loop.first, loop.bound))
    is_plain = compared.kind == "int" and loop.counter.type.size >= 4 and not acts
    if step is None or step < 1 or not loop.nears_bound or not is_plain:
        raise CannotRewriteError("the loop does not take even steps towards its end", loop.node)
    if compared.scalar[0] == "u":
        is_signed = loop.counter.type.scalar[0] != "u"
        first = setting.exact.polynomial(loop.first)
        if loop.sign < 0 or (is_signed and not setting.prover.is_nonnegative(first)):
            raise CannotRewriteError("the loop's counter may wrap", loop.node)
    is_cast = loop.counter.type.scalar[0] == "u" != compared.scalar[0]  # the end, to unsigned
    if is_cast and not setting.prover.is_nonnegative(setting.exact.polynomial(loop.bound)):
        raise CannotRewriteError("the loop's end may be negative", loop.node)
    return step


def _exit_arm(jump: Node, loop: CountedLoop) -> Node:
    arm = jump.parent if jump.parent and jump.parent.kind == "block" else jump
    inner = next(outer for outer in jump.ancestors() if outer.kind in LOOPS)
    is_arm = arm.parent is not None and arm.parent.kind == "if" and inner is loop.node
    if not is_arm or statements_of(arm)[-1] is not jump:
        raise CannotRewriteError("the loop is left in a way that cannot be shared", jump)
    if any(node.kind == "continue" for node in arm.walk()):
        raise CannotRewriteError("the loop may go on after a match", jump)
    return arm


class _LoopPlanner:
    def __init__(self, setting: Setting, plan: LoopPlan):
        self.setting, self.plan, self.body = setting, plan, plan.loop.body
        ending = {node for arm in plan.exits for node in arm.walk()}
        self.nodes = [node for node in self.body.walk() if node not in ending]
        self.setters: dict[Variable | None, list[Node]] = {}
        for node in self.nodes:
            if node.changes_operand or node.takes_address:
                self.setters.setdefault(root_lvalue(node.children[0]).variable, []).append(node)
            elif node.kind == "variable" and node.parent:
                self.setters.setdefault(node.variable, []).append(node.parent)
        self.setters = {v: n for v, n in self.setters.items() if v and v.type.space == "private"}
        self.own = effects.declared_variables(self.body)
        self.carried = carried_variables(setting, plan.loop) & self.setters.keys()

    def fill(self) -> None:
        plan, scans = self.plan, self._classify()
        self._order(scans)
        memory = LoopMemory(self.setting, plan.loop, self.nodes, plan.scans, self.carried)
        if plan.exits:
            plan.search = self._slice(plan.exits)
            self._check_search(memory)
        plan.tallies = memory.tallies()
        plan.stores = any(access.stores for access in memory.accesses)
        for chosen in plan.selections:
            self._check_losers(chosen, memory)
        if plan.selections:  # they note their trip
            require_in_sight(
                self.body, {plan.loop.counter, *effects.used_variables(plan.loop.first)}
            )

    def _classify(self) -> list[Accumulator]:
        """Returns those that need a scan."""
        plan, unit, scans = self.plan, self.setting.unit, list[Accumulator]()
        changed = {v for v in self.setters if v} - self.own
        for one in [] if plan.exits else selections(unit, self.body, self._lies_within):
            is_lone = one.key and [one.key.variable] == one.variables
            if not is_lone and changed.issuperset(one.variables):
                self._check_key(one)
                plan.selections.append(one)
        chosen = {variable for one in plan.selections for variable in one.variables}
        kept = self.carried | plan.live | self.setting.escaped
        kept |= {v for arm in plan.exits for v in effects.used_variables(arm)}
        for variable in sorted(changed & kept, key=lambda variable: variable.start):
            if not variable.type.is_number or variable in self.setting.escaped:
                raise CannotRewriteError(
                    f"each trip needs {variable.name} from the one before", self.plan.loop.node
                )
            if variable in chosen:
                continue
            if (
                not plan.exits
                and variable not in self.carried
                and (last := last_value(self.body, variable))
            ):
                plan.selections.append(last)
                continue
            found = accumulator(unit, self.body, variable)
            if not found or (found.restarts and found.operation not in ("", *IDENTITIES)):
                found = clamped(self.body, variable) or linear(unit, self.body, variable)
            if not found:
                at = self.setters[variable][0]
                raise CannotRewriteError(f"the steps of {variable.name} cannot be regrouped", at)
            needs_scan = found.is_read or found.restarts or found.operation in LINKED or plan.exits
            (scans if needs_scan else plan.reductions).append(found)
        return scans

    def _lies_within(self, value: Node, low: int, high: int) -> bool:
        return self.setting.prover.lies_within([value], Polynomial.of(low), Polynomial.of(high))

    def _check_key(self, selection: Selection) -> None:
        """A key such as `a[at]` is read again behind the loop."""
        key = selection.key
        if key is None or key.variable:
            return
        accesses = effects.accesses_in(self.setting.survey, self.body)
        read = {v for a in effects.accesses_in(self.setting.survey, key) for v in a.objects}
        moving = effects.used_variables(key) - {*selection.variables}
        is_steady = not moving & effects.set_variables(self.plan.loop.node)
        if not is_steady or any(a.stores and read.intersection(a.objects) for a in accesses):
            raise CannotRewriteError("what the loop compares with changes on the way", key)
        if not self.setting.always_runs(key, self.plan.loop.node):
            raise CannotRewriteError("the loop may never read what it compares with", key)
        if not self.setting.is_entered(self.plan.loop.node):
            raise CannotRewriteError("the loop may never read what it compares with", key)

    def _check_losers(self, selection: Selection, memory: LoopMemory) -> None:
        """A work-item goes on into the branch for the best of its own trips, which may lose."""
        for access in winners_accesses(self.setting.survey, selection):
            if access.stores or not memory.is_within_bounds(access):
                raise CannotRewriteError("a trip that loses may reach beyond a buffer", access.node)

    def _order(self, scans: list[Accumulator]) -> None:
        slices = {one: self._slice([*one.updates, *one.restarts]) for one in scans}
        needs = {one: self._needs(one, kept) for one, kept in slices.items()}
        while scans:
            waiting = {one.variable for one in scans} & self.carried
            ready = [one for one in scans if not needs[one] & waiting]
            if not ready:
                name, at = scans[0].variable.name, (*scans[0].updates, *scans[0].restarts)[0]
                raise CannotRewriteError(f"the steps of {name} depend on its own value", at)
            self.plan.passes.append(Pass(ready, set().union(*(slices[one] for one in ready))))
            scans = [one for one in scans if one not in ready]

    def _needs(self, scan: Accumulator, kept: set[Node]) -> set[Variable | None]:
        """The variables whose values its steps take in. `slot = n++` takes in that of `n`."""
        inner = {n for code in self._code(kept) for part in code.children for n in part.walk()}
        is_fed_back = any(not step.is_statement for step in inner.intersection(scan.updates))
        own = frozenset() if is_fed_back else scan.own_uses
        return {n.variable for code in self._code(kept) for n in code.walk() if n not in own}

    def _around(self, node: Node) -> list[Node]:
        return [*itertools.takewhile(lambda n: n is not self.plan.loop.node, node.ancestors())]

    def _code(self, kept: Iterable[Node]) -> set[Node]:
        """All that runs, with the tests and headers around it."""
        found = set()
        for node in kept:
            found |= set() if node in self.plan.exits else {node}
            for outer in self._around(node):
                if outer.kind in ("conditional", "switch", "do") or outer.op in ("&&", "||"):
                    raise CannotRewriteError("the change is part of something larger", node)
                if outer.kind == "if" or outer.kind in LOOPS:
                    found.update(outer.children[: 3 if outer.kind == "for" else 1])
        return found

    def _slice(self, wanted: list[Node]) -> set[Node]:
        kept, survey = set(wanted), self.setting.survey
        while True:
            code = self._code(kept)
            used = {variable for part in code for variable in effects.used_variables(part)}
            more = {node for variable in used for node in self.setters.get(variable, ())}
            loops = {outer for node in kept for outer in self._around(node) if outer.kind in LOOPS}
            last = max(node.start for node in kept)
            for jump in (node for node in self.nodes if node.kind in ("break", "continue")):
                owner = next(o for o in jump.ancestors() if o.kind in (*LOOPS, "switch"))
                if owner in loops or (owner is self.plan.loop.node and jump.start < last):
                    more.add(jump)
            more |= {arm for arm in self.plan.exits if arm.start < last and self._guards(arm)}
            if more <= kept:
                break
            kept |= more
        for variable in used & self.setters.keys():
            if reaches_private_memory(variable) or variable in self.setting.escaped:
                raise CannotRewriteError(f"{variable.name} may change through a pointer", wanted[0])
        if any(variable.type.kind == "array" for variable in used & self.own):
            raise CannotRewriteError("the term is made in an array", wanted[0])
        stores = [a for a in effects.accesses_in(survey, self.body) if a.stores]
        for access in (a for part in code for a in effects.accesses_in(survey, part)):
            if access.stores or any(self._precedes(store, access) for store in stores):
                raise CannotRewriteError("the term needs what its own trip stores", access.node)
        return kept

    def _guards(self, arm: Node) -> bool:
        """Whether the exit may keep later code within bounds. One on a running sum does not."""
        tested = effects.used_variables(self._around(arm)[0].test)
        return not tested & self.carried or self.plan.loop.counter in tested

    def _precedes(self, store: Access, load: Access) -> bool:
        if set(store.objects).isdisjoint(load.objects):
            return False
        change = store.node if store.node.kind == "call" else store.node.parent
        if change is None or any(self.body not in a.node.ancestors() for a in (store, load)):
            return True  # one lies in a helper
        repeats = any(outer.kind in LOOPS for outer in self._around(store.node))
        return store.node in self.nodes and (repeats or change.end <= load.node.start)

    def _check_search(self, memory: LoopMemory) -> None:
        """The group also tests the trips behind the first match, which the original never takes."""
        survey = self.setting.survey
        for node in effects.with_callees(survey, self.body):
            if node.kind in LOOPS and not counted_loop(node):
                raise CannotRewriteError("a trip behind the first match may never end", node)
        kept = self.plan.search.union(*(one.kept for one in self.plan.passes))
        for part in self._code(kept):
            for access in effects.accesses_in(survey, part):
                if not memory.is_within_bounds(access):
                    reason = "a trip behind the first match may read out of bounds"
                    raise CannotRewriteError(reason, access.node)
