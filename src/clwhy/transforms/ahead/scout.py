"""Writes the steps of a scout, which runs ahead of a loop on copies of its variables."""

from collections.abc import Collection, Iterable, Mapping

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.lookahead import Trip
from clwhy.analysis.paths import Guard
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.scouting import Choice, Exit, Fetch, ScoutUpdate, Step, flattened
from clwhy.analysis.strides import carried
from clwhy.analysis.values.intervals import NEGATED
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.printing import bracketed, conjunct, negated, nested, printed
from clwhy.transforms.written_types import declaration

_PARTS = ("member", "swizzle")


class Scout:
    """`slots` say where the values of loads are kept. With a `verdict`, exits only clear that."""

    def __init__(
        self,
        editor: Editor,
        loads: EarlyLoads,
        trip: Trip,
        steps: list[Step],
        slots: Mapping[Node, str],
        verdict: str | None = None,
    ):
        self.editor, self.steps, self._trip = editor, steps, trip
        self._slots, self._verdict = slots, verdict
        self.indent = indent_step(editor, trip.loop)
        updated = (step.variable for step in flattened(steps) if isinstance(step, ScoutUpdate))
        self.copies = {v: editor.fresh(f"{v.name}_ahead") for v in dict.fromkeys(updated)}
        self._clamps = {root_lvalue(node): ends for node, ends in loads.clamped.items()}
        own = declared_variables(trip.body)
        self.outer = [variable for variable in self.copies if variable not in own]

    def declarations(self, starts: Mapping[Variable, str] = {}) -> list[str]:
        """Of the copies of the variables that outlive a trip. Each starts as its original."""
        always = {step.variable for step in self.steps if isinstance(step, ScoutUpdate)}
        fresh = always - carried(self._trip)
        return [
            self._declared(v) + (";" if v in fresh else f" = {starts.get(v, v.name)};")
            for v in self.outer
        ]

    def lines(self, steps: Iterable[Step], stored: Collection[str] = ()) -> list[str]:
        """A slot that has been `stored` is not filled again."""
        lines, stored = [], set(stored)
        for step in steps:
            match step:
                case Fetch(node, _) if node in self._slots and self._slots[node] not in stored:
                    stored.add(self._slots[node])
                    lines.append(f"{self._slots[node]} = {self.text(node, is_step=True)};")
                case ScoutUpdate(node, variable) if node.kind == "variable":
                    value = f" = {self.text(node.children[0])}" if node.children else ""
                    lines.append(f"{self._declared(variable)}{value};")
                case ScoutUpdate(node, _):
                    lines.append(f"{self.text(node, is_step=True)};")
                case Exit(guard) if self._verdict:
                    lines.append(f"{self._verdict} &= {self.test(guard, as_number=True)};")
                case Exit(guard):
                    head = f"if ({self.test(guard._replace(holds=not guard.holds))})"
                    lines += nested(head, ["break;"], self.indent)
                case Choice(_, then, _) if loop := step.window:
                    header = (self.editor.text(part).rstrip("; ") for part in loop.children[:3])
                    lines += nested(f"for ({'; '.join(header)})", self.lines(then), self.indent)
                case Choice(test, then, otherwise):
                    arms = [self.lines(arm, stored) for arm in (then, otherwise)]
                    lines += self._choice(test, *arms)
        return lines

    def test(self, guard: Guard, as_number: bool = False) -> str:
        """Safe beside `&&`. As a number, it is 0 or 1."""
        is_truth = not guard.holds or guard.test.op in NEGATED
        return "!!" * (as_number and not is_truth) + spelled(guard, self.text(guard.test))

    def text(self, node: Node, is_step: bool = False) -> str:
        """The changes within it have been made by the steps around it."""

        def exchange(part: Node) -> str | None:
            is_own = is_step and part is node
            if part in self._slots and not is_own:
                return self._slots[part]
            if part.changes_operand and not is_own:
                return self.text(part.children[0])
            if part in self._clamps:
                return self._clamped(part, *self._clamps[part])
            return self.copies.get(part.variable) if part.kind == "name" and part.variable else None

        return printed(self.editor, node, exchange)

    def _clamped(self, element: Node, buffer: Variable, last: str) -> str:
        pointer = address_operand(element)
        assert pointer
        indexes = [child for child in element.children if child is not pointer]
        terms = [bracketed(self.text(index), index) for index in indexes]
        if pointer.variable is not buffer:
            terms.insert(0, f"{bracketed(self.text(pointer), pointer)} - {buffer.name}")
        is_narrow = pointer.variable is buffer and all(i.type.size <= 4 for i in indexes)
        cast = "(uint)" if is_narrow else "(size_t)"
        is_uint = is_narrow and [one.type.scalar for one in indexes] == ["uint"]
        own = self.text(indexes[0]) if is_uint else cast + bracketed(" + ".join(terms) or "0")
        index = self.editor.extreme("min", own, cast + bracketed(last))
        return f"{buffer.name}[{index}]" + (f".{element.op}" if element.kind in _PARTS else "")

    def _choice(self, test: Node, then: list[str], otherwise: list[str]) -> list[str]:
        if not (then or otherwise):
            return []
        head = f"if ({self.text(test) if then else self.test(Guard(test, False))})"
        if not (then and otherwise):
            return nested(head, then or otherwise, self.indent)
        arms = [[self.indent + line for line in arm] for arm in (then, otherwise)]
        return [f"{head} {{", *arms[0], "} else {", *arms[1], "}"]

    def _declared(self, variable: Variable) -> str:
        return (
            declaration(self.editor.unit, variable).removesuffix(variable.name)
            + self.copies[variable]
        )


def spelled(guard: Guard, text: str) -> str:
    """Given its test's text. It is safe beside `&&`."""
    return (conjunct if guard.holds else negated)(guard.test, text)


def indent_step(editor: Editor, node: Node) -> str:
    body = editor.unit.function_of(node).body
    assert body
    return editor.indent_step(body)
