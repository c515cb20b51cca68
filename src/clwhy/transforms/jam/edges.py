"""Writes a bounds test that some parts may pass and others fail."""

from collections.abc import Callable, Mapping

from clwhy.analysis.jumps import has_jump
from clwhy.analysis.webs import Web
from clwhy.frontend.tree import Node
from clwhy.transforms.jam.layout import trimmed
from clwhy.transforms.jam.plan import Axes, Guarded, is_local_memory, lies_in
from clwhy.transforms.jam.stand_ins import tests_by_axis
from clwhy.transforms.jam.statements import Statements, View
from clwhy.transforms.printing import BARRIER, UNROLL, bracketed, nested


def guarded(writer: Statements, step: Guarded, together: Callable[[], list[str]]) -> list[str]:
    """`together` writes the code behind the test."""
    first, layout = step.apart.code[0], writer.layout
    lines = layout.above(first)
    if terms := tests_by_axis(writer.plan, writer.runs, step):
        lines += _stand_ins(writer, step, terms)
        needs_scope = not step.leaves and writer.storage.needs_scope(first)
        return lines + (layout.braced("", together()) if needs_scope else together())
    lines += writer.shared_memory(step.apart.code)
    flag = writer.editor.fresh("some_leave" if step.leaves else "all_pass")
    start, otherwise = ("false", "true") if step.leaves else ("true", "false")
    notes = writer.indexes(step.tests)
    for node in step.tests:
        test = writer.text(node, writer.view)
        head = f"if ({test})" if step.leaves else f"if (!{bracketed(test, node)})"
        notes += layout.broken("else " * (node is not step.tests[0]) + head, first)
        notes.append(f"{layout.step}{flag} = {otherwise};")
    lines += [f"bool {flag} = {start};", *layout.loops(writer.plan.axes_of(*step.tests), notes)]
    inside = trimmed(together())
    if step.leaves:
        edge = layout.braced(f"if ({flag})", [*_apart(writer, step), "return;"])
        return [*lines, *edge, "", *inside]
    lines += layout.braced(f"if ({flag})", inside)
    return lines[:-1] + layout.braced("} else", _apart(writer, step))


def _stand_ins(writer: Statements, step: Guarded, terms: Mapping[Axes, list[Node]]) -> list[str]:
    """Finds a part that passes, along each axis, and has the writer use it from here on."""
    layout, fresh = writer.layout, writer.editor.fresh
    lines, nothing = ["// A part beyond the bounds repeats the work of another."], []
    formats = {}
    for axes, tests in terms.items():
        test = _joined(writer, tests, "||" if step.leaves else "&&")
        passes, fails = (f"!({test})", f"({test})") if step.leaves else (test, f"!({test})")
        nothing += [fails] * (not axes)
        for axis in axes:
            part, end = writer.view.parts[axis], f"_{'xyz'[axis]}" * (len(writer.factors) > 1)
            inside, other = fresh(f"inside{end}"), fresh(f"stand_in{end}")
            notes = [*writer.indexes(tests), f"{inside}[{part}] = {passes};"]
            notes += nested(f"if ({inside}[{part}])", [f"{other} = {part};"], layout.step)
            lines += [f"bool {inside}{writer.storage.lengths(axes)};", f"int {other} = -1;"]
            lines += layout.loops(axes, notes)
            nothing.append(f"{other} < 0")
            formats[axis] = f"({inside}[{{0}}] ? {{0}} : {other})"
            writer.is_real.append(f"{inside}[{part}]")
    writer.stand_ins = formats
    return [*lines, *nested(f"if ({' || '.join(nothing)})", ["return;"], layout.step), ""]


def _joined(writer: Statements, tests: list[Node], operator: str) -> str:
    def operand(test: Node) -> str:
        is_loose = test.op in ("||", ",") or test.kind == "conditional"
        return f"({writer.text(test, writer.view)})" if is_loose else writer.text(test, writer.view)

    return f" {operator} ".join(map(operand, tests))


def _apart(writer: Statements, step: Guarded) -> list[str]:
    """The old code, for one part after another."""
    plan, storage, code = writer.plan, writer.storage, step.apart.code
    jumps_late = any(map(has_jump, code[len(step.tests) * step.leaves :]))
    lines = [BARRIER] * (bool(step.scratch) and jumps_late) + writer.indexes(code)
    named = plan.webs_in(code)
    own = [web for web in named if plan.is_own(web, code)]
    names: dict[Web, str] = {}
    for web in step.apart.copied:
        variable, names[web] = web.variable, writer.editor.fresh(f"own_{web.variable.name}")
        is_unused = lies_in(web.nodes[0], code)
        value = variable.name if is_unused else storage.element(web, writer.view.parts)
        lines.append(f"{storage.declarator(variable).assignable.of(names[web])} = {value};")
    for variable in dict.fromkeys(
        w.variable for w in own if w.variable not in writer.runs.repeated
    ):
        # One part's value must not overwrite what the next part needs.
        is_taken = any(web.variable is variable and web not in own for web in named)
        name = writer.editor.fresh(f"own_{variable.name}") if is_taken else variable.name
        names |= {web: name for web in own if web.variable is variable}
        is_declared = storage.keeps_plain(variable) or storage.is_declared_in(variable, code)
        if is_taken or not is_declared:
            lines.append(f"{storage.declarator(variable).assignable.of(name)};")
    lines += writer.unless_spare(code, writer.lines(code, View(writer.view.parts, code, names)))
    lines += [BARRIER] * bool(step.scratch)
    # An array stays in registers only if its subscripts become constants.
    indexed = (w for w in named if w not in names or not lies_in(w.nodes[0], code))
    is_unrolled = any(w in storage.arrays and not is_local_memory(w.variable) for w in indexed)
    return writer.layout.loops(step.apart.axes, lines, UNROLL if is_unrolled else f"{UNROLL} 1")
