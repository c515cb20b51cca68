"""Writes a plan as the kernel's new body, in the user's own words."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from clwhy.analysis.effects import declared_variables, synchronises
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.analysis.webs import Web
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.records.source import Source
from clwhy.transforms.declarators import Declarator, declarator_of
from clwhy.transforms.declared_arrays import require_unmeasured
from clwhy.transforms.jam.plan import (
    Axes,
    Guarded,
    Plan,
    Single,
    Step,
    is_local_memory,
    lies_in,
    loop_body,
)
from clwhy.transforms.jam.runs import Run, Runs, is_listed_array
from clwhy.transforms.jam.stand_ins import tests_by_axis
from clwhy.transforms.printing import BARRIER, UNROLL, nested, printed, statement_lines
from clwhy.transforms.remarks import Remarks
from clwhy.transforms.written_types import declaration, type_of

_MOST_UNROLLED = 1024  # copies of a statement
_LOOSE = ("||", ",")
_SUMS = ("+", "-", "*", "/", "%")


@dataclass(frozen=True)
class View:
    """How code reads in one place."""

    parts: Mapping[int, str]  # along each axis, the part's number
    names: Mapping[Web, str] = field(default_factory=dict)  # arrays that are plain variables here
    code: Sequence[Node] = ()  # what the loop over the parts holds


class Writer:
    """A transform says what its seeds become, and which parts are spare."""

    adjacent: tuple[str, ...] = ()  # the ids in which parts along a later axis differ by one

    def __init__(self, plan: Plan, factors: Mapping[int, int], names: Mapping[int, str]):
        self.plan, self.factors, self.setting = plan, factors, plan.setting
        self.editor = editor = Editor(plan.setting.unit)
        editor.confine_names(plan.setting.kernel)
        self.runs, self._remarks = Runs(plan), Remarks(editor)
        self.view = View({axis: editor.fresh(name) for axis, name in names.items()})
        self.strides: dict[Variable, int] = {}  # of each local argument, the elements of one part
        margins = map(editor.indentation, plan.setting.body.children)
        self.step = min(filter(None, margins), key=len, default="    ")
        declarators = (node for node in plan.setting.body.walk() if node.kind == "variable")
        self._declarators = {node.variable: node for node in declarators}
        in_order = sorted(self.runs.arrays, key=lambda web: web.nodes[0].start)
        kinds = dict.fromkeys((web.variable, plan.varies[web]) for web in in_order)
        array_names = {kind: self._array_name(*kind) for kind in kinds}
        self._arrays = {web: array_names[web.variable, plan.varies[web]] for web in in_order}
        self.is_real: list[str] = []  # the tests that a part is no spare one
        self._stand_ins: dict[int, str] = {}
        self._label = ""  # for the end of the loop being written, if a return must jump there
        self._hoisted: set[Node] = set()
        self._remarked: set[Node] = set()

    def respelled(self, node: Node, view: View) -> str | None:
        """The new text of a seed, or of anything else that the transform changes."""
        raise NotImplementedError

    def source(self, *heading: str) -> Source:
        body = self.setting.body
        changed = [*(web.variable for web in self._arrays), *self.runs.repeated]
        require_unmeasured(self.setting.unit, body.walk(), changed)
        if "typeof" in self.setting.unit.text[body.start : body.end]:
            raise CannotRewriteError("the kernel takes a type from a variable")
        lines = [*heading, *self._parameters()]
        lines += [*self._steps(self.plan.steps), *self._remarks.above(body.end - 1)]
        text = "\n".join(self._indented(_trimmed(lines)))
        self.editor.replace(body, f"{{\n{text}\n}}")
        return self.editor.source()

    def text(self, node: Node, view: View) -> str:
        return printed(self.editor, node, lambda part: self._exchanged(part, view))

    def _array_name(self, variable: Variable, axes: Axes) -> str:
        webs = self.plan.webs.of[variable]
        is_sliced = is_local_memory(variable) and variable not in self.setting.changed
        is_sliced = is_sliced and not self.plan.shares_local_memory
        is_all = all(web in self.runs.arrays and self.plan.varies[web] == axes for web in webs)
        keeps_name = is_sliced or (is_all and not variable.is_parameter)
        return variable.name if keeps_name else self.editor.fresh(f"{variable.name}_of")

    def _exchanged(self, node: Node, view: View) -> str | None:
        if (text := self.respelled(node, view)) is not None:
            return text
        if node.kind == "return" and lies_in(node, view.code):
            if not any(lies_in(loop, view.code) for loop in loops_around(node)):
                return "continue;"
            self._label = self._label or self.editor.fresh("next_part")
            return f"goto {self._label};"
        base = node.children[0] if node.kind == "index" else node
        web = self.plan.webs.at.get(base) if base.kind == "name" else None
        if web is None or (base is not node and not self._is_sliced(web)):
            return None
        if web in view.names or web not in self._arrays:
            return view.names.get(web) if base is node else None
        if not self._is_sliced(web):
            return self._arrays[web] + self._subscripts(web, view)
        name, start = web.variable.name, self._slice_start(web, view)
        if base is node:
            return f"({name} + {start})"
        index = node.children[1].bare
        is_tight = index.op in _SUMS or index.kind not in ("binary", "conditional", "assign")
        text = self.text(index, view)
        return f"{name}[{start} + {text if is_tight else f'({text})'}]"

    def _is_sliced(self, web: Web) -> bool:
        return web.is_given and self._arrays.get(web) == web.variable.name

    def _slice_start(self, web: Web, view: View) -> str:
        stride, terms = self.strides[web.variable], []
        for axis in sorted(self.plan.varies[web]):
            terms.append(f"{view.parts[axis]} * {stride}")
            stride *= self.factors[axis]
        return " + ".join(reversed(terms))

    def _subscripts(self, web: Web, view: View) -> str:
        return "".join(f"[{view.parts[a]}]" for a in sorted(self.plan.varies[web], reverse=True))

    def _lengths(self, axes: Axes) -> str:
        return "".join(f"[{self.factors[axis]}]" for axis in sorted(axes, reverse=True))

    def _loops(self, axes: Axes, lines: list[str], hint: str = UNROLL) -> list[str]:
        if self._label:
            lines, self._label = [*lines, f"{self._label}:;"], ""
        for number, axis in enumerate(sorted(axes)):
            part = self.view.parts[axis]
            head = f"for (int {part} = 0; {part} < {self.factors[axis]}; {part}++)"
            is_bare = number > 0
            body = [head, *self._indented(lines)] if is_bare else nested(head, lines, self.step)
            lines = [hint, *body]
        return lines

    def _indented(self, lines: Iterable[str]) -> list[str]:
        return [(self.step + line).rstrip() for line in lines]

    def _declared(self, variable: Variable) -> Declarator:
        if variable.is_parameter:
            return Declarator(
                declaration(self.setting.unit, variable).removesuffix(variable.name), ""
            )
        return declarator_of(self.editor, self._declarators[variable])

    def _parameters(self) -> list[str]:
        """Those that the parts change, each in its own way."""
        lines = []
        for web in (w for w in self._arrays if w.variable.is_parameter and not self._is_sliced(w)):
            variable, name, axes = web.variable, self._arrays[web], self.plan.varies[web]
            declared = f"{self._declared(variable).of(name + self._lengths(axes))};"
            lines += [declared] * (declared not in lines)
            if web.is_given:
                value = variable.name
                if is_local_memory(variable) and not self.plan.shares_local_memory:
                    value += f" + {self._slice_start(web, self.view)}"
                start = f"{name}{self._subscripts(web, self.view)} = {value};"
                lines += self._loops(axes, [start])
        return lines

    def _steps(self, steps: Sequence[Step]) -> list[str]:
        lines: list[str] = []
        for step in self.runs.of(steps):
            if isinstance(step, Run):
                lines += self._run(step)
            elif isinstance(step, Single):
                above = self._above(step.node)
                is_hinted = step.start is None  # else the loop is not the first thing written
                lines += [line for line in above if is_hinted or not _is_hint(line)]
                lines += self._single(step)
            elif isinstance(step, Guarded):
                lines += self._guarded(step)
            else:
                lines += self._statements(step.code, self.view)
        return lines

    def _above(self, node: Node) -> list[str]:
        """Comments are written once, and hints wherever their loop is."""
        statement = node.parent if node.kind == "variable" and node.parent else node
        if not statement.is_statement or (statement.parent and _is_in_header(statement)):
            return []
        lines = self._remarks.above(statement.start)
        if statement in self._remarked:
            return [line for line in lines if _is_hint(line)]
        self._remarked.add(statement)
        return lines

    def _behind(self, node: Node) -> str:
        statement = node.parent if node.kind == "variable" and node.parent else node
        if _is_in_header(statement) or node not in (
            statement,
            statement.children[-1:] and statement.children[-1],
        ):
            return ""
        return self._remarks.behind(self.setting.unit.statement_end(statement))

    def _statements(self, code: Sequence[Node], view: View) -> list[str]:
        found = []
        for node in code:
            if node in self._hoisted or node.parent in self._hoisted:
                continue
            if node.kind == "variable":
                lines = self._declaration(node, view)
            elif _is_in_header(node):
                lines = [f"{self.text(node, view)};"]
            else:
                lines = statement_lines(self.editor, node, lambda p: self._exchanged(p, view))
            if lines:
                found += [*self._above(node), *lines[:-1], lines[-1] + self._behind(node)]
        return found

    def _declaration(self, node: Node, view: View) -> list[str]:
        """Within a loop over the parts, only what it keeps to itself is declared."""
        assert node.variable
        name, web = node.variable.name, self.plan.webs.at.get(node)
        if web is None:
            return self._storage(node.variable)
        declared, value = self._declared(node.variable), node.children[0]
        text = self._value(node, view)
        if not view.code or self._stays_inside(node, view.code):
            return [
                *self._storage(node.variable, arrays_only=True),
                f"{declared.of(name)} = {text};",
            ]
        if value.kind == "list" and text.startswith("{"):
            text = f"({re.sub(r'(__)?private ', '', declared.assignable.before).strip()}){text}"
        target = self._arrays[web] + self._subscripts(web, view) if web in self._arrays else name
        return [f"{target} = {text};"]

    def _value(self, node: Node, view: View) -> str:
        return self.text(node.children[-1], view)

    def _stays_inside(self, declarator: Node, code: Sequence[Node]) -> bool:
        assert declarator.variable
        webs = self.plan.webs.of[declarator.variable]
        is_inside = all(lies_in(node, code) for web in webs for node in web.nodes)
        return is_inside and not any(web in self._arrays for web in webs)

    def _storage(self, variable: Variable, arrays_only: bool = False) -> list[str]:
        declared, webs = self._declared(variable).assignable, self.plan.webs.of[variable]
        names = [variable.name] * (self._has_scalar(variable) and not arrays_only)
        arrays = (web for web in webs if web in self._arrays)
        names += (self._arrays[web] + self._lengths(self.plan.varies[web]) for web in arrays)
        return [f"{declared.of(name)};" for name in dict.fromkeys(names)]

    def _has_scalar(self, variable: Variable) -> bool:
        webs = self.plan.webs.of[variable]
        return variable.is_parameter or not webs or not all(web in self._arrays for web in webs)

    def _listed(self, node: Node, axes: Axes) -> list[str]:
        """An array with first values: those of all parts, one after another."""
        assert node.variable

        def values(remaining: list[int], parts: dict[int, str]) -> str:
            if not remaining:
                return self._value(node, View(parts))
            numbers = range(self.factors[remaining[0]])
            lists = (values(remaining[1:], parts | {remaining[0]: str(n)}) for n in numbers)
            return f"{{{', '.join(lists)}}}"

        is_zero = all(part.value == 0 for part in node.children[0].walk() if not part.children)
        text = "{0}" if is_zero else values(sorted(axes, reverse=True), {})
        declared = self._declared(node.variable).of(node.variable.name + self._lengths(axes))
        return [*self._above(node), f"{declared} = {text};"]

    def _run(self, run: Run) -> list[str]:
        if run.code and is_listed_array(run.code[0]):
            return self._listed(run.code[0], run.axes)
        store, unit = run.fetched, self.setting.unit
        code = [*run.code, *(store.children[store.op == "=" :] if store else ())]
        above = self._above(run.code[0] if run.code else store or code[0])
        before = [line for line in above if not _is_hint(line)] + self._shared_memory(run.code)
        for node in run.code:
            if node.kind == "variable" and node.variable and not self._stays_inside(node, code):
                before += self._storage(node.variable)
        view = self._within(code)
        lines = self._repeated(code)
        for each in run.steps:
            lines += self._unless_spare(each.code, self._statements(each.code, view))
        if store is None:
            return before + self._loops(run.axes, _trimmed(lines))
        (place, value), name = store.children, self.editor.fresh("result")
        held = name + "".join(f"[{view.parts[a]}]" for a in sorted(run.axes, reverse=True))
        text = self.text(value, view)
        if store.op != "=":
            is_tight = value.bare.kind not in ("binary", "conditional", "assign")
            is_tight |= value.bare.op in ("*", "/") and store.op in ("+=", "-=")
            text = f"{self.text(place, view)} {store.op[:-1]} {text if is_tight else f'({text})'}"
        lines += [*self._above(store), *self._wrapped(f"{held} = {text};", store)]
        stored = [f"{self.text(place, view)} = {held};{self._behind(store)}"]
        looks_up = self.plan.stores.traffic(*place.children).loaded
        stored = self._repeated([place]) + (
            self._unless_spare([store], stored) if looks_up else stored
        )
        before.append(f"{type_of(unit, place)} {name}{self._lengths(run.axes)};")
        return before + self._loops(run.axes, _trimmed(lines)) + self._loops(run.axes, stored)

    def _unless_spare(self, code: Sequence[Node], lines: list[str]) -> list[str]:
        """A spare part copies a real one, step by step. To store the same again does no harm."""
        if not self.is_real or self.plan.stores.is_repeatable(*code):
            return lines
        head = f"if ({' && '.join(self.is_real)})"
        is_plain = len(code) == 1 and code[0].kind in ("assign", "call", "unary")
        return nested(head, lines, self.step) if is_plain else self._braced(head, lines)

    def number(self, axis: int, view: View) -> str:
        """Of the part whose work is done here."""
        return self._stand_ins.get(axis, "{0}").format(view.parts[axis])

    def _with_stand_ins(self, step: Guarded, terms: Mapping[Axes, list[Node]]) -> list[str]:
        def passes(tests: list[Node]) -> str:
            texts = [self.text(test, self.view) for test in tests]
            if texts[1:]:
                texts = [
                    f"({t})" if n.op in _LOOSE or n.kind == "conditional" else t
                    for t, n in zip(texts, tests, strict=True)
                ]
            joined = " ".join(
                (" || " if step.leaves else " && ").join(texts).replace("\\\n", "").split()
            )
            return f"!({joined})" if step.leaves else joined

        lines = [
            *self._above(step.apart.code[0]),
            "// A part beyond the bounds repeats the work of another.",
        ]
        nothing, stand_ins = [], {}
        for axes, tests in terms.items():
            for axis in axes:
                part, end = self.view.parts[axis], f"_{'xyz'[axis]}" * (len(self.factors) > 1)
                real, other = self.editor.fresh(f"inside{end}"), self.editor.fresh(f"stand_in{end}")
                notes = [*self._repeated(tests), f"{real}[{part}] = {passes(tests)};"]
                notes += nested(f"if ({real}[{part}])", [f"{other} = {part};"], self.step)
                lines += [f"bool {real}{self._lengths(axes)};", f"int {other} = -1;"]
                lines += self._loops(axes, notes)
                nothing.append(f"{other} < 0")
                stand_ins[axis] = f"({real}[{{0}}] ? {{0}} : {other})"
                self.is_real.append(f"{real}[{part}]")
            if not axes:
                nothing.append(passes(tests)[1:] if step.leaves else f"!({passes(tests)})")
        self._stand_ins = stand_ins
        lines += [*nested(f"if ({' || '.join(nothing)})", ["return;"], self.step), ""]
        is_flat = step.leaves or self._names_are_unique(step.apart.code[0])
        together = self._steps(step.together)
        return lines + (together if is_flat else self._braced("", together))

    def opening(self, code: Sequence[Node]) -> list[str]:
        """What each part does first in a loop that holds this code."""
        return []

    def _wrapped(self, text: str, statement: Node) -> list[str]:
        margin = self.editor.indentation(statement)
        return [line.removeprefix(margin).rstrip() for line in text.splitlines()]

    def _within(self, code: Sequence[Node], names: Mapping[Web, str] | None = None) -> View:
        return dataclasses.replace(self.view, names=names or {}, code=code)

    def _repeated(self, code: Sequence[Node]) -> list[str]:
        lines = self.opening(code)
        for variable in self.runs.needed_by(code):
            node, declared = self.runs.repeated[variable], self._declared(variable)
            if not lies_in(node, code):
                text = f"{declared.of(variable.name)} = {self._value(node, self.view)};"
                is_first = node not in self._remarked
                lines += [line for line in self._above(node) if line]
                lines += self._wrapped(text + self._behind(node) * is_first, node)
                self._remarked.add(node)
            elif not lies_in(self._declarators[variable], code):
                lines.append(f"{declared.of(variable.name)};")
        return lines

    def _shared_memory(self, code: Sequence[Node]) -> list[str]:
        """It can be declared only in the kernel's outermost block."""
        lines: list[str] = []
        for node in (node for node in code if node.kind == "declare" and node not in self._hoisted):
            if any(variable.type.space != "private" for variable in declared_variables(node)):
                is_kept = node.children[0].children
                lines += self._statements([node] if is_kept else node.children, self.view)
                self._hoisted.add(node)
        return lines

    def _guarded(self, step: Guarded) -> list[str]:
        if terms := tests_by_axis(self.plan, self.runs, step):
            return self._with_stand_ins(step, terms)
        apart, first = step.apart, step.apart.code[0]
        lines = self._above(first) + self._shared_memory(apart.code)
        flag = self.editor.fresh("some_leave" if step.leaves else "all_pass")
        notes = self._repeated(step.tests)
        for test in (self.text(test, self.view) for test in step.tests):
            head = self._wrapped(f"if ({test})" if step.leaves else f"if (!({test}))", first)
            notes += [*head, f"{self.step}{flag} = {'true' if step.leaves else 'false'};"]
        lines.append(f"bool {flag} = {'false' if step.leaves else 'true'};")
        lines += self._loops(self.plan.axes_of(*step.tests), notes)
        together = _trimmed(self._steps(step.together))
        if step.leaves:
            edge = [*self._apart(step), "return;"]
            return [*lines, *self._braced(f"if ({flag})", edge), "", *together]
        lines += self._braced(f"if ({flag})", together)
        return lines[:-1] + self._braced("} else", self._apart(step))

    def _apart(self, step: Guarded) -> list[str]:
        """The old code, for one part after another."""
        plan, code = self.plan, step.apart.code
        named = plan.webs_in(code)
        jumps_late = any(map(has_jump, code[len(step.tests) * step.leaves :]))
        lines = [BARRIER] * (bool(step.scratch) and jumps_late) + self._repeated(code)
        own = [web for web in named if plan.is_own(web, code)]
        carried = [web for web in named if web not in own]
        names: dict[Web, str] = {}
        for web in step.apart.copied:
            variable, names[web] = web.variable, self.editor.fresh(f"own_{web.variable.name}")
            value = variable.name
            if web in self._arrays and not lies_in(web.nodes[0], code):
                value = self._arrays[web] + self._subscripts(web, self.view)
            else:
                carried.remove(web)
            lines.append(f"{self._declared(variable).assignable.of(names[web])} = {value};")
        for variable in dict.fromkeys(
            w.variable for w in own if w.variable not in self.runs.repeated
        ):
            is_taken = any(web.variable is variable and web not in own for web in named)
            name = self.editor.fresh(f"own_{variable.name}") if is_taken else variable.name
            names |= {web: name for web in own if web.variable is variable}
            is_declared = self._has_scalar(variable) or lies_in(self._declarators[variable], code)
            if is_taken or not is_declared:
                lines.append(f"{self._declared(variable).assignable.of(name)};")
        lines += self._unless_spare(code, self._statements(code, self._within(code, names)))
        lines += [BARRIER] * bool(step.scratch)
        # An array stays in registers only if its subscripts become constants.
        is_unrolled = any(w in self._arrays and not is_local_memory(w.variable) for w in carried)
        return self._loops(step.apart.axes, _trimmed(lines), UNROLL + " 1" * (not is_unrolled))

    def _single(self, step: Single) -> list[str]:
        node, arms = step.node, [self._steps(arm) for arm in step.arms]
        bodies = {"block": [node], "if": node.children[1:]}.get(node.kind) or [loop_body(node)]
        for arm, body in zip(arms, bodies, strict=False):
            arm += self._remarks.above(body.end - 1) if body.kind == "block" else []
        if step.is_taken and self._names_are_unique(node):
            return arms[0]
        if node.kind == "block" or step.is_taken:
            return self._braced("", arms[0])
        if node.kind == "do":
            return [*self._braced("do", arms[0], bodies[0])[:-1], f"}} {self.header(step)};"]
        lines = self._braced(self.header(step), arms[0], bodies[0])
        if len(arms) == 2:
            lines[-1:] = self._braced("} else", arms[1], bodies[1])
        if step.start is None:
            return [UNROLL] * self._is_window(step) + lines
        return self._braced("", [*self._steps(step.start), *self._above(node), *lines])

    def _is_window(self, step: Single) -> bool:
        """A short loop over neighbours. Once it is unrolled, adjacent parts' loads merge."""
        node, facts = step.node, self.setting
        loop = counted_loop(node)
        if (
            loop is None
            or synchronises(facts.survey, node)
            or any(map(_is_hint, self._above(node)))
        ):
            return False
        nest = [
            counted_loop(one) for one in (*loops_around(node), *node.walk()) if one.kind in LOOPS
        ]
        trips = [one.trips(facts.polynomial) if one else None for one in nest]
        if (
            not all(trips)
            or math.prod(filter(None, [*trips, *self.factors.values()])) > _MOST_UNROLLED
        ):
            return False
        inside = (a for a in facts.survey.accesses if a.loads and lies_in(a.node, [node]))
        offsets = [facts.offset(a) for a in inside if a.space != "private"]
        return any(
            (along := offset.coefficient(WorkItem(name, axis)))
            and along.terms
            and offset.coefficient(loop.counter) in (along, -along)
            for offset in filter(None, offsets)
            for axis in self.factors.keys() - {0}
            for name in self.adjacent
        )

    def header(self, step: Single) -> str:
        """A test that names what varies has one outcome, so the first part's serves."""
        node, first = step.node, View(dict.fromkeys(self.factors, "0"))

        def text(part: Node, is_moved: bool = False) -> str:
            return "" if is_moved or part.kind == "empty" else self.text(part, first)

        test = text(node.test)
        if node.kind != "for":
            return f"{'if' if node.kind == 'if' else 'while'} ({test})"
        start = text(node.children[0], step.start is not None).removesuffix(";").rstrip()
        update = text(node.children[2], step.moves_step)
        return (
            f"for ({start}; {test}; {update})" if start or update else f"while ({test or 'true'})"
        )

    def _names_are_unique(self, node: Node) -> bool:
        inside = declared_variables(node)
        others = {*self._declarators, *self.setting.kernel.parameters, *self.setting.unit.constants}
        return {v.name for v in inside}.isdisjoint(v.name for v in others - inside if v)

    def _braced(self, head: str, lines: list[str], like: Node | None = None) -> list[str]:
        heads = self._wrapped(head, like.parent if like and like.parent else self.setting.body) or [
            ""
        ]
        if like and like.kind == "block" and self._remarks.opens_own_line(like):
            heads = ["}", "else", ""] if head == "} else" else [*heads, ""]
        heads[-1] = f"{heads[-1]} {{".removeprefix(" " * (not heads[-1]))
        return [*heads, *self._indented(_trimmed(lines)), "}"]


def _is_hint(line: str) -> bool:
    return line.startswith("#")


def _is_in_header(node: Node) -> bool:
    """Of a `for`."""
    while node.parent and node.parent.op == ",":
        node = node.parent
    return (
        node.parent is not None
        and node.parent.kind == "for"
        and node is not node.parent.children[3]
    )


def _trimmed(lines: list[str]) -> list[str]:
    """Without empty lines at the ends, or two in a row."""
    runs = itertools.groupby(lines, lambda line: bool(line.strip()))
    kept = [line for has_text, run in runs for line in (run if has_text else [""])]
    return kept[kept[:1] == [""] : len(kept) - (kept[-1:] == [""])]
