"""Writes one work-item's loop for a whole group, whose work-items all end with its results."""

from clwhy.analysis.carried import LINKED, Accumulator, Selection, clamp_of
from clwhy.analysis.effects import changed_variables
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.collectives.group_functions import GroupFunctions
from clwhy.transforms.collectives.links import factor, term
from clwhy.transforms.collectives.loop_memory import ATOMICS
from clwhy.transforms.collectives.loop_plan import IDENTITIES, LoopPlan
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.ndrange.ids import operand
from clwhy.transforms.printing import nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class DealtLoop:
    """Scans give each lane a run of trips, and the rest deal them out in turn.

    With `odd_runs`, a run has an odd length, so that lanes meet in no bank of local memory.
    """

    def __init__(
        self,
        setting: Setting,
        rewriter: Rewriter,
        group: GroupFunctions,
        plan: LoopPlan,
        odd_runs: bool,
    ):
        self._setting, self._out, self._group, self._plan = setting, rewriter, group, plan
        self._editor: Editor = rewriter.editor
        self._loop, self._odd_runs = plan.loop, odd_runs
        self._counter, self._type = plan.loop.counter.name, self._type_of(plan.loop.counter)
        self._sign, self._nearer = ("+", "min") if plan.loop.sign > 0 else ("-", "max")
        self.lines: list[str] = []
        self.resumes_at = ""  # of a search: where the original loop goes on
        self._starts: dict[Variable, str] = {}
        self._first = self._limit(plan.loop.first, 0, "first")
        self._head = self._in_runs() if plan.passes else self._in_turn()
        self._scans()
        if plan.exits:
            self._search()
        else:
            self._work()

    def _type_of(self, what: Node | Variable) -> str:
        return type_of(self._setting.unit, what)

    def _named(self, stem: str, value: str, ctype: str = "", const: bool = True) -> str:
        name = self._editor.fresh(stem)
        self.lines.append(f"{'const ' * const}{ctype or self._type} {name} = {value};")
        return name

    def _limit(self, node: Node, added: int, stem: str) -> str:
        """As a word of the counter's type."""
        text = operand(self._editor, node, self._out.texts)
        is_typed = node.bare.type.scalar == self._loop.counter.type.scalar
        is_word = node.value is not None or (
            node.bare.variable not in {None, *changed_variables(self._loop.node)}
            and node.bare.type.space == "private"
        )
        is_zero = node.value == 0 and self._sign == "+"  # `0 - lane` may be unsigned
        if not added and (is_zero or (is_typed and is_word)):
            return "0" if node.value == 0 else text
        return self._named(stem, f"{text} {self._sign} 1" if added else self._out.text(node))

    def _header(self, start: str, test: str, step: str) -> str:
        declares = self._loop.node.children[0].kind == "declare"
        return f"for ({f'{self._type} ' * declares}{self._counter} = {start}; {test}; {step})"

    def _from_first(self, lanes: str) -> str:
        return (
            lanes
            if (self._first, self._sign) == ("0", "+")
            else f"{self._first} {self._sign} {lanes}"
        )

    @property
    def _may_start_far(self) -> bool:
        """A loop without trips may start at a mark such as UINT_MAX, which any step would wrap."""
        setting, loop = self._setting, self._loop
        symbols = setting.polynomial(loop.first).symbols
        is_index = all(isinstance(one, WorkItem) or one in setting.numbers for one in symbols)
        is_index &= loop.counter.type.scalar[0] != "u"
        is_entered = (loop.distance(setting.polynomial).constant or 0) > 0
        return loop.first.value is None and not (is_index or is_entered)

    def _in_turn(self, until: str = "") -> str:
        step, group = self._plan.step, self._group
        start = self._from_first(group.lane + f" * {step}" * (step > 1))
        advance = f"{self._counter} {self._sign}= {group.count * step}"
        test = self._out.text(self._loop.node.test)
        ends = f"{self._loop.comparison} {operand(self._editor, self._loop.bound, self._out.texts)}"
        if self._loop.node.test.op == "!=":
            test = f"{self._counter} {ends}"
        if self._may_start_far:
            start = f"{self._first} {ends} ? {start} : {self._first}"
        sooner = f"{self._counter} {self._loop.comparison[0]} {until}"
        return self._header(start, sooner if until else test, advance)

    def _end(self) -> str:
        """The first value that the counter does not take, and no nearer than its first."""
        end = self._limit(self._loop.bound, int("=" in self._loop.comparison), "end")
        distance = self._loop.distance(self._setting.polynomial).constant
        is_natural = self._first == "0" and self._loop.counter.type.scalar[0] == "u"
        if is_natural or (distance or 0) > 0:
            return end
        comparison = self._loop.comparison[0]
        return self._named("stop", f"{self._first} {comparison} {end} ? {end} : {self._first}")

    def _in_runs(self) -> str:
        loop, step, count = self._loop, self._plan.step, self._group.count
        distance, self._stop = loop.distance(self._setting.polynomial).constant, self._end()
        if distance and distance > 0:
            trips = -(-distance // (count * step)) | self._odd_runs
            self._run, is_even = str(trips * step), trips * step * count == distance
        else:
            near, far = (self._first, self._stop)[:: loop.sign]
            span = far if near == "0" else f"{far} - {near}"
            trips_text = f"({span} + {count * step - 1}) / {count * step}"
            odd = f"({near} < {far})" if self._may_start_far else "1"
            trips_text = f"({trips_text} | {odd})" if self._odd_runs else trips_text
            self._run, is_even = self._named("run", trips_text + f" * {step}" * (step > 1)), False
        start = self._named("from", self._from_first(f"{self._group.lane} * {self._run}"))
        end = f"{start} {self._sign} {self._run}"
        if not is_even:
            end = self._named("to", self._editor.extreme(self._nearer, end, self._stop))
        test = f"{self._counter} {loop.comparison[0]} {end}"
        return self._header(start, test, self._out.text(loop.node.children[2]))

    def _constant_start(self, variable: Variable) -> Node | None:
        """What it is given on the one way to the loop."""
        loop = self._loop.node
        for inner in [loop, *loop.ancestors()]:
            block = inner.parent
            if block is None or block.kind in (*LOOPS, "switch"):
                return None
            earlier = block.children[: block.children.index(inner)]
            for statement in earlier[::-1]:
                given = [
                    n for n in statement.children if n.kind == "variable" and n.variable is variable
                ]
                if statement.op == "=" and statement.children[0].variable is variable:
                    given = [statement]
                if given or variable in changed_variables(statement):
                    is_given = given and given[0].children and block.kind == "block"
                    value = given[0].children[-1] if is_given else None
                    return value if value and value.value is not None else None
        return None

    def _reset(self, one: Accumulator) -> None:
        """What it held before must count once."""
        identity, given = IDENTITIES.get(one.operation), self._constant_start(one.variable)
        if one.operation == "linear":
            identity = 0
        elif clamp := one.operation in LINKED and clamp_of(one.updates[-1], one.variable):
            identity = int(clamp.limit.value or 0)
            side = 1 if one.operation == "floor" else -1
            if not (given and side * ((given.value or 0) - identity) >= 0):
                raise CannotRewriteError(
                    f"{one.variable.name} may start beyond its limit", clamp.statement
                )
        if identity is not None and not (given and given.value == identity):
            reset = [f"{one.variable.name} = {identity};"]
            self.lines += nested(f"if ({self._group.lane} > 0)", reset, self._out.step)

    def _scans(self) -> None:
        plan = self._plan
        for position, each in enumerate(plan.passes):
            firsts, marks, after = {}, {}, dict[Node, str]()
            for one in each.scans:
                name, given = one.variable.name, self._constant_start(one.variable)
                ctype = self._type_of(one.variable)
                firsts[one] = (
                    self._out.text(given) if given else self._named(f"{name}_start", name, ctype)
                )
                self._reset(one)
                if one.restarts:
                    marks[one] = self._named(f"{name}_is_fresh", "false", "bool", const=False)
                    after |= dict.fromkeys(one.restarts, f"{marks[one]} = true;")
                elif one.operation == "linear":
                    marks[one] = self._named(f"{name}_factor", "1", ctype, const=False)
                    factors = {step: factor(self._out, step, one.variable) for step in one.updates}
                    after |= {s: f"{marks[one]} *= {f};" for s, f in factors.items() if f != "1"}
                elif one.operation in LINKED:
                    marks[one] = self._named(f"{name}_change", "0", "long", const=False)
                    terms = {step: term(self._out, step, one.variable) for step in one.updates}
                    after |= {s: f"{marks[one]} += {t};" for s, t in terms.items() if t}
            ends = {arm: ["break;"] for arm in plan.exits}
            self._pass(self._out.sliced(self._loop.body, each.kept, after, ends))
            self.lines += [f"{v.name} = {start};" for v, start in self._starts.items()]
            for one in each.scans:
                name, ctype = one.variable.name, self._type_of(one.variable)
                call = self._group.scan(one.operation, ctype, name, firsts[one], marks.get(one, ""))
                self.lines.append(f"{name} = {call};")
                if plan.exits or position + 1 < len(plan.passes):
                    self._starts[one.variable] = self._named(f"{name}_from", name, ctype)

    def _pass(self, body: list[str]) -> None:
        self.lines += nested(self._head, body, self._out.step)

    def _search(self) -> None:
        plan, group = self._plan, self._group
        if plan.passes:
            hit = self._named("hit", str(group.count - 1), "uint", const=False)
            found, operation, ctype = group.lane, "min", "uint"
        else:
            hit = self._named("hit", self._end(), const=False)
            found, operation, ctype = self._counter, self._nearer, self._type
        ends = {arm: [f"{hit} = {found};", "break;"] for arm in plan.exits}
        kept = plan.search.union(*(each.kept for each in plan.passes))
        self._pass(self._out.sliced(self._loop.body, kept, {}, ends))
        self.lines.append(f"{hit} = {group.reduce(operation, ctype, hit)};")
        if plan.stores:
            self._work_up_to(hit)
        for variable, start in self._starts.items():
            self.lines.append(
                f"{variable.name} = {group.broadcast(self._type_of(variable), start, hit)};"
            )
        self.resumes_at = hit
        if plan.passes:
            start = self._named("resume", self._from_first(f"{hit} * {self._run}"))
            self.resumes_at = self._editor.extreme(self._nearer, start, self._stop)

    def _work_up_to(self, hit: str) -> None:
        """The trips ahead of those that the original loop resumes. None of them leaves."""
        plan, step = self._plan, self._out.step
        instead = {change: self._atomic(change) for change in plan.tallies}
        instead |= {arm: ["break;"] for arm in plan.exits}
        head = self._head if plan.passes else self._in_turn(until=hit)
        loop = nested(head, self._out.sliced(self._loop.body, None, {}, instead), step)
        self.lines += [f"{variable.name} = {start};" for variable, start in self._starts.items()]
        self.lines += (
            nested(f"if ({self._group.lane} < {hit})", loop, step) if plan.passes else loop
        )

    def _work(self) -> None:
        plan, group, after, turns = self._plan, self._group, dict[Node, str](), []
        for one in plan.reductions:
            self._reset(one)
        for chosen in plan.selections:
            none = "UINT_MAX" if chosen.branch and not chosen.key else "0"
            turns.append(self._named(f"{chosen.variables[0].name}_trip", none, "uint", const=False))
            marked = chosen.assignments[-1:] if chosen.branch else chosen.assignments
            after |= dict.fromkeys(marked, f"{turns[-1]} = {self._turn()};")
        atomics = {change: self._atomic(change) for change in plan.tallies}
        self._pass(self._out.sliced(self._loop.body, None, after, atomics))
        for one in [*plan.reductions, *plan.scans]:
            name, ctype = one.variable.name, self._type_of(one.variable)
            if one in plan.reductions and one.variable in plan.live:
                self.lines.append(f"{name} = {group.reduce(one.operation, ctype, name)};")
            elif one.variable in plan.live:
                self.lines.append(f"{name} = {group.broadcast(ctype, name, group.count - 1)};")
        for chosen, turn in zip(plan.selections, turns, strict=True):
            self._elect(chosen, turn)

    def _turn(self) -> str:
        """A number that rises with the trips, and leaves the lane when divided by their count."""
        if self._plan.passes:
            return self._group.lane
        near, far = (self._first, self._counter)[:: self._loop.sign]
        span = far if near == "0" else f"{far} - {near}"
        return f"({span}) / {self._plan.step}" if self._plan.step > 1 else span

    def _elect(self, chosen: Selection, turn: str) -> None:
        group, stem = self._group, chosen.variables[0].name
        order, loser = ("max", "0") if chosen.last_wins else ("min", "UINT_MAX")
        if chosen.key:
            key, ctype = self._out.text(chosen.key), self._type_of(chosen.key)
            top = group.reduce(chosen.comparison[0], ctype, key)
            turn = f"{key} == {self._named(f'{stem}_of_all', top, ctype)} ? {turn} : {loser}"
        winner = self._named(
            "winner", f"{group.reduce(order, 'uint', turn)} % {group.count}", "uint"
        )
        for variable in dict.fromkeys(chosen.variables):
            if variable in self._plan.live:
                shared = group.broadcast(self._type_of(variable), variable.name, winner)
                self.lines.append(f"{variable.name} = {shared};")

    def _atomic(self, change: Node) -> list[str]:
        place, *terms = (self._out.text(child) for child in change.children)
        terms = [
            text if term.bare.type.size <= 4 else f"({change.type.scalar})({text})"
            for text, term in zip(terms, change.children[1:], strict=True)
        ]
        return [f"atomic_{ATOMICS[change.op]}({', '.join([f'&{place}', *terms])});"]
