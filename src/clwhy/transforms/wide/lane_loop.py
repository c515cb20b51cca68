"""Writes the loop in which a work-item runs a kernel's code for each of its lanes."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from clwhy.analysis.effects import accesses_in, changed_variables, is_pure
from clwhy.analysis.paths import Guard
from clwhy.analysis.values.loops import CountedLoop, loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.expand import Span
from clwhy.frontend.tokens import directives
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.declarators import declarator_of
from clwhy.transforms.ndrange.ids import calls_of
from clwhy.transforms.printing import UNROLL, conjunct, negated, printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.long_loop import carried, formulas
from clwhy.transforms.wide.preamble import Preamble
from clwhy.transforms.wide.stretches import copy_of
from clwhy.transforms.wide.writer import WindowWriter


class SplitTest(NamedTuple):
    guard: Guard
    ahead: list[tuple[str, Guard]]  # the parts that are tested once, each with its new text
    left: list[Guard]  # and those that each lane tests


@dataclass
class LanePlan:
    first: str  # the name of the first lane's id
    lane: str
    lanes: int
    lead: int
    own: str  # a lane's id
    deferred: list[Node] = field(default_factory=list)  # steps that move down into the loop
    rest: list[Node] = field(default_factory=list)  # the statements behind the preamble
    tests: list[SplitTest] = field(default_factory=list)
    shared: dict[Node, str] = field(default_factory=dict)  # divisions, as all lanes have them
    shortcuts: dict[Node, str] = field(default_factory=dict)  # what goes before a test
    end: str | None = None  # of the ids, where the lanes may not divide that
    loop: CountedLoop | None = None  # a long one among the rest, which the lanes go inside

    @property
    def phases(self) -> list[list[Node]]:
        """The statements of each loop over the lanes."""
        if self.loop is None:
            return [self.rest]
        at, body = self.rest.index(self.loop.node), self.loop.body
        return [
            self.rest[:at],
            body.children if body.kind == "block" else [body],
            self.rest[at + 1 :],
        ]

    @property
    def statements(self) -> list[Node]:
        return [*self.deferred, *self.rest]

    @property
    def size(self) -> str:
        """The old global size."""
        return f"(get_global_size(0) * {self.lanes})"


class LaneLoop:
    def __init__(
        self, setting: Setting, preamble: Preamble, plan: LanePlan, writers: list[WindowWriter]
    ):
        """There is a writer for each phase."""
        self._setting, self._preamble, self._plan = setting, preamble, plan
        self._writers, self._writer = writers, writers[0]
        self._editor, self._flat = self._writer.editor, setting.program.flat.for_driver
        self._elements: dict[Node, str] = {}  # of the declarators that have become arrays

    def source(self) -> Source:
        plan, writer, editor, body = self._plan, self._writer, self._editor, self._setting.body
        self._renumber()
        opened, margin = writer.written(body).start + 1, editor.indentation(body.children[0])
        line = f"const int {plan.first} = get_global_id(0) * {plan.lanes};"
        edits = [Edit(opened, opened, f"\n{margin}{line}"), *self._removals()]
        lines = []
        if not plan.end:  # or else the last run needs the tests whole
            self._cut_short()
        for test in plan.tests:
            if test.left:
                lines += self._early_exit(test)
            else:
                edits.append(Edit(*writer.written(test.guard.test), _joined(test, test.ahead)))
        for edit in [*edits, self._placed([*lines, *self._loops()])]:
            editor.edit_written(edit)
        return editor.source()

    def _renumber(self) -> None:
        plan, texts = self._plan, self._writer.texts
        texts |= {read: _id_text(read, plan.own) for read in self._preamble.reads}
        texts |= dict.fromkeys(calls_of(self._setting, "get_global_size", 0), plan.size)
        for node in (node for statement in plan.rest for node in statement.walk()):
            if node.kind == "return" and loops_around(node):
                raise CannotRewriteError("the kernel returns from inside a loop", node)
            if node.kind == "return" and node.children:
                raise CannotRewriteError("the kernel returns by a call", node)
            if node.kind == "return":
                texts[node] = "continue;"

    def _cut_short(self) -> None:
        texts = self._writer.texts
        texts |= self._plan.shared
        for test, before in self._plan.shortcuts.items():
            if test not in texts:
                texts[test] = f"({before} {printed(self._editor, test, texts.get)})"

    def _early_exit(self, test: SplitTest) -> list[str]:
        writer = self._writer
        if not accesses_in(self._setting.survey, test.guard.test):
            left = [(printed(self._editor, p.test, writer.texts.get), p) for p in test.left]
            writer.texts[test.guard.test] = _joined(test, left)
        leaving = test._replace(guard=test.guard._replace(holds=False))
        return [f"if ({_joined(leaving, test.ahead)})", f"{writer.step}return;"]

    def _loops(self) -> list[str]:
        """A parameter that a lane changes is set back for the next."""
        plan, writer, lane = self._plan, self._writer, self._plan.lane
        changed = set().union(*map(changed_variables, plan.statements))
        outer = [v for v in self._preamble.outer_variables(plan.statements) if v in changed]
        copies = {variable: self._editor.fresh(f"{variable.name}_start") for variable in outer}
        step = ", ".join([f"{lane}++", *(f"{v.name} = {name}" for v, name in copies.items())])
        lines = [copy_of(self._setting, variable, name) for variable, name in copies.items()]
        if plan.end:
            writer.uses_windows = False
            head = f"for (int {lane} = 0; {plan.first} + {lane} < {plan.end}; {step})"
            last = [*writer.block(head, self._body(plan.deferred, plan.rest, [])), "return;"]
            lines += writer.block(f"if ({plan.first} + {plan.lanes} > {plan.end})", last)
        writer.uses_windows = True
        self._cut_short()
        if plan.loop:
            return [*lines, *self._around(plan.loop)]
        writer.unchanged = writer.only_in_addresses(plan.statements)
        return [*lines, *self._phase(writer, plan.deferred, plan.rest, step)]

    def _phase(
        self, writer: WindowWriter, steps: list[Node], rest: list[Node], advance: str
    ) -> list[str]:
        plan, self._writer = self._plan, writer
        head = f"for (int {plan.lane} = 0; {plan.lane} < {plan.lanes}; {advance})"
        body = self._body(steps, rest, writer.unrolling())
        loop = [UNROLL, *writer.block(head, body)] if body else []
        return [*writer.loads(), *loop, *writer.stores()]

    def _around(self, loop: CountedLoop) -> list[str]:
        """What a lane keeps from one phase to the next becomes an array."""
        plan, setting, (first, inner, last) = self._plan, self._setting, self._writers
        before, body, after = plan.phases
        lines, again = [], formulas(setting, plan.deferred)
        for step in carried(setting, plan.deferred, before, [loop.node, *after]):
            assert step.variable
            declarator, name = declarator_of(self._editor, step).assignable, step.variable.name
            lines.append(f"{declarator.of(f'{name}[{plan.lanes}]')};")
            self._elements[step] = f"{name}[{plan.lane}]"
            first.texts |= dict.fromkeys(setting.uses[step.variable], self._elements[step])
        for test in plan.shortcuts:  # their texts still have the plain names
            del first.texts[test]
        self._cut_short()
        for node in (node for node in before if self._elements.keys() & set(node.children)):
            own = (line for step in node.children for line in self._step_lines(step, [], True))
            first.texts[node] = f"\n{self._editor.indentation(node)}".join(own)
        advance, header = (
            f"{plan.lane}++",
            Span(first.heading(loop.node), first.written(loop.body).start),
        )
        *remarks, head = (
            "\n".join(first.lines(header, first.edits(loop.node.children[:3])))
            .rstrip()
            .splitlines()
        )
        lines += self._phase(first, plan.deferred, before, advance)
        lines += [*remarks, *first.block(head, self._phase(inner, again, body, advance))]
        return [*lines, *self._phase(last, again, after, advance)] if after else lines

    def _placed(self, lines: list[str]) -> Edit:
        """In place of the statements behind the preamble."""
        writer, first = self._writer, self._plan.rest[0]
        start, end = writer.stretch(self._plan.rest)
        if first.parent is None or first.parent.kind == "block":
            text = "\n".join(writer.indented(lines, self._editor.indentation(first)))
            return Edit(start, end, text.lstrip())
        braced = writer.indented(writer.block("", lines), self._editor.indentation(first.parent))
        gap = self._setting.unit.expanded.end_before(first.start)
        return Edit(gap, end, " " + "\n".join(braced).lstrip())

    def _body(self, deferred: list[Node], rest: list[Node], hints: list[Edit]) -> list[str]:
        plan, writer = self._plan, self._writer
        alone = [statement for step in deferred if (statement := _alone(step))]
        edits = [*hints, *writer.edits([*alone, *rest])]
        steps = {step: self._step_lines(step, edits) for step in deferred}
        unused = self._unused(steps, rest, edits)
        skip = [f"if ({plan.first} + {plan.lane} < {plan.lead})", f"{writer.step}continue;"]
        lines = [line for step, own in steps.items() if step not in unused for line in own]
        gone = (statement for node in unused - steps.keys() if (statement := _alone(node)))
        cuts = [Edit(*writer.whole_line(writer.written(node)), "") for node in gone]
        edits = [e for e in edits if not any(cut.start <= e.start < cut.end for cut in cuts)]
        lines += writer.lines(writer.stretch(rest), [*edits, *cuts]) if rest else []
        return [*(skip if plan.lead and lines else []), *lines]

    def _unused(
        self, steps: dict[Node, list[str]], rest: list[Node], edits: list[Edit]
    ) -> set[Node]:
        """The declarations that only served addresses which are gone."""
        setting, writer, found = self._setting, self._writer, set[Node]()
        lines = writer.lines(writer.stretch(rest), edits) if rest else []
        counts = _words([*lines, *(line for own in steps.values() for line in own)])
        macros = [line for line in directives(self._flat) if line.name == "define"]
        for macro in [*reversed(macros), *macros]:  # one may use another
            counts.update(macro.words[2:] if counts[macro.words[1]] else ())
        declared = (n for s in (*steps, *rest) for n in s.walk() if n.kind == "variable")
        for node in reversed([node for node in declared if node not in self._elements]):
            statement, variable = _alone(node), node.variable
            is_listed = statement and statement.parent and statement.parent.kind == "block"
            is_unused = variable and setting.uses[variable] and counts[variable.name] == 1
            if is_unused and (is_listed or node in steps) and is_pure(setting.survey, node):
                found.add(node)
                counts -= _words(steps.get(node) or self._step_lines(node, edits))
        return found

    def _step_lines(self, step: Node, edits: list[Edit], is_split: bool = False) -> list[str]:
        writer, element = self._writer, self._elements.get(step)
        if (statement := _alone(step)) and not (element or is_split):
            return writer.lines(writer.commented(statement), edits)
        assert step.variable
        values = [f" = {writer.text(value)}" for value in step.children[-1:]]
        head = element or declarator_of(self._editor, step).of(step.variable.name)
        return "".join([head, *values, ";"]).splitlines() if values or not element else []

    def _removals(self) -> list[Edit]:
        """Of what the lanes have taken over from the preamble."""
        writer, preamble, edits = self._writer, self._preamble, list[Edit]()
        for statement in preamble.statements_before(self._plan.rest[0]):
            steps = preamble.steps(statement) or [statement]
            kept = [step for step in steps if step not in self._plan.deferred]
            if not kept:
                start, end = writer.whole_line(writer.commented(statement))
                is_next = edits and not edits[-1].text and edits[-1].end == start
                edits.append(Edit(edits.pop().start if is_next else start, end, ""))
            elif kept != steps:
                lines = (line for step in kept for line in self._step_lines(step, []))
                text = f"\n{self._editor.indentation(statement)}".join(lines)
                edits.append(Edit(*writer.written(statement), text))
            elif statement.kind != "if" or statement in preamble.together:
                edits += writer.edits([statement])
        return [edit if edit.text else self._with_blank_line(edit) for edit in edits]

    def _with_blank_line(self, cut: Edit) -> Edit:
        """Where a whole paragraph goes."""
        before = re.search(r"\n[ \t\r]*\n\Z", self._flat[max(cut.start - 80, 0) : cut.start])
        after = re.compile(r"[ \t\r]*\n").match(self._flat, cut.end)
        return cut._replace(end=after.end()) if before and after else cut


def _alone(step: Node) -> Node | None:
    """Its statement, unless it shares that with other declarators."""
    if step.kind != "variable":
        return step
    return step.parent if step.parent and len(step.parent.children) == 1 else None


def _words(lines: list[str]) -> Counter[str]:
    return Counter(re.findall(r"\w+", re.sub(r"//.*|/\*[\s\S]*?\*/", "", "\n".join(lines))))


def _id_text(read: Node, own: str) -> str:
    """It is an int, so it needs a cast where the old type would show."""
    user = read.parent
    is_narrowed = user is not None and user.kind in ("convert", "cast") and user.type.size <= 4
    user = user.parent if user and user.kind == "convert" else user
    if user and (user.kind == "variable" or (user.kind, user.op) == ("assign", "=")):
        return own
    ctype = "size_t" if read.type.scalar == "ulong" else read.type.scalar
    is_plain = ctype == "int" or (is_narrowed and read.parent and read.parent.kind == "cast")
    return f"({own})" if is_plain else f"({ctype})({own})"


def _joined(test: SplitTest, parts: list[tuple[str, Guard]]) -> str:
    holds = test.guard.holds
    words = ((conjunct if p.holds == holds else negated)(p.test, text) for text, p in parts)
    return (" && " if holds else " || ").join(words)
