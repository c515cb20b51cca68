"""Gives the compiler a copy of the kernel in which some arguments are constants."""

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.intervals import LIMITS
from clwhy.analysis.values.unrolling import Unrolling, has_unroll_hint
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Function, Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.declared_arrays import element_of, lengths, require_unmeasured
from clwhy.transforms.remarks import Remarks
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of

_WIDTH = 88  # of a line, without its indentation
_MOST_COPIES = 512  # of a loop's body


class Specialise(Transform, frozen=True):
    values: dict[str, int | float]
    group: tuple[int, ...] = ()  # the path is for groups of this shape, too
    unrolls: bool = False  # it asks to unroll the loops whose length the values settle

    reads_operations = False

    def rewrite(self, setting: Setting) -> Applied:
        editor, given = Editor(setting.unit), self.values
        values = {p: given[p.name] for p in setting.parameters if p.name in given}
        if not (values or self.group):
            raise CannotRewriteError("no argument is to be made a constant")
        for loop in settled_loops(setting, values) if self.unrolls else ():
            with suppress(CannotRewriteError):
                ask_to_unroll(editor, loop)
        specialise(editor, setting.kernel.name, values, self.group)
        # A compiler rounds what it works out by itself more exactly than the device does.
        rounds = any(parameter.type.kind == "float" for parameter in values)
        return Applied(
            editor.source(), exactness="reordered" if rounds else "identical", reads_constants=False
        )


def settled_loops(setting: Setting, values: Mapping[Variable, float]) -> list[Node]:
    numbers = {p: int(value) for p, value in values.items() if p.type.kind == "int"}
    return Unrolling(setting, numbers).whole_loops(_MOST_COPIES)


def ask_to_unroll(editor: Editor, loop: Node, count: int | None = None) -> None:
    expanded = editor.unit.expanded
    if has_unroll_hint(editor.unit, loop):
        return
    keyword = expanded.token_at(loop.start)
    if keyword.is_from_macro:
        raise CannotRewriteError("a pragma cannot stand in a macro")
    indentation = editor.indentation(loop)
    starts_line = expanded.flat.for_driver.endswith("\n" + indentation, 0, keyword.used.start)
    pragma = f"#pragma unroll{f' {count}' if count else ''}\n{indentation}"
    opening = pragma if starts_line else f"\n{indentation}{pragma}"
    editor.wrap(loop.start, loop.start + len(loop.kind), opening, "")


def specialise(
    editor: Editor, name: str, values: Mapping[Variable, float], group: Sequence[int] = ()
) -> None:
    """Other values still take the general path."""
    kernel = editor.unit.functions[name]
    body = kernel.body
    assert body
    inner, step = editor.fresh(f"{name}_body"), editor.indent_step(body)
    header = editor.text(Node("other", kernel.start, body.start))
    shared = _shared_arrays(editor, kernel)
    literals = {parameter: _literal(parameter, value) for parameter, value in values.items()}
    tests = [_test(parameter, literal) for parameter, literal in literals.items()]
    tests += [f"get_local_size({d}) == {side}" for d, side in enumerate(group)]
    passed = ["&" * (v.type.kind != "array") + v.name for v in shared]
    usual = [*(literals.get(p, p.name) for p in kernel.parameters), *passed]
    general = [*(parameter.name for parameter in kernel.parameters), *passed]
    moved = dict.fromkeys(shared.values())
    lines = [editor.text(one) + Remarks(editor).behind(one.end) for one in moved]
    lines += _wrapped("if (", tests, " &&", ")", step * 2)
    lines += [step + line for line in _wrapped(f"{inner}(", usual, ",", ");", step * 2)]
    lines += [
        "else",
        *(step + line for line in _wrapped(f"{inner}(", general, ",", ");", step * 2)),
    ]
    outer = "".join(f"{step}{line}\n" for line in lines)
    declared = f"static inline __attribute__((always_inline))\nvoid {inner}"
    editor.replace_range(kernel.start, kernel.name_start + len(name), declared)
    if shared:
        closing = editor.unit.text.rindex(")", kernel.name_start, body.start)
        added = "".join(f",\n{step * 2}{text}" for text in _as_parameters(editor, shared))
        editor.wrap(closing, closing + 1, added, "")
    for statement in moved:
        editor.remove(statement, with_comment=True)
    editor.wrap(body.end - 1, body.end, "", f"\n\n{header}\n{{\n{outer}}}")


def _wrapped(opening: str, items: list[str], joint: str, closing: str, margin: str) -> list[str]:
    lines = [opening + items[0]]
    for item in items[1:]:
        lines[-1] += joint
        if len(lines[-1]) + len(item) > _WIDTH:
            lines.append(margin + item)
        else:
            lines[-1] += f" {item}"
    return [*lines[:-1], lines[-1] + closing]


def _literal(parameter: Variable, value: float) -> str:
    ctype = parameter.type
    if not ctype.is_number or ctype.width > 1 or ctype.scalar == "half":
        raise CannotRewriteError(f"{parameter.name} is no plain number")
    if ctype.kind == "int":
        if not LIMITS[ctype.scalar].low < value + (value >= 0) or value != int(value):
            raise CannotRewriteError(f"{value} cannot be written as {parameter.name}")
        return f"{int(value)}{'u' * (value >= 2**63)}"
    if not math.isfinite(value) or 0 < abs(value) < 2**-126 or abs(value) > 2**127:
        raise CannotRewriteError(f"{parameter.name} is no ordinary number")
    if ctype.scalar == "double":
        return repr(float(value))
    bits = struct.pack("f", value)
    shortest = next(
        t for n in range(1, 10) if struct.pack("f", t := float(f"{value:.{n}g}")) == bits or n == 9
    )
    return f"{shortest!r}f"


def _test(parameter: Variable, literal: str) -> str:
    """The two zeros are equal, yet not the same."""
    test = f"{parameter.name} == {literal}"
    if parameter.type.kind == "float" and not float(literal.removesuffix("f")):
        return f"{test} && {'!' * (literal[0] != '-')}signbit({parameter.name})"
    return test


def _shared_arrays(editor: Editor, kernel: Function) -> dict[Variable, Node]:
    """Only a kernel may declare them, so they stay in it. With each one's declaration."""
    assert kernel.body
    found = {
        one.variable: statement
        for statement in kernel.body.children
        for one in statement.children * (statement.kind == "declare")
        if one.variable and one.variable.type.space != "private"
    }
    for variable in declared_variables(kernel.body):
        if variable.type.space != "private" and variable not in found:
            raise CannotRewriteError(f"{variable.name} is declared in an inner block")
    require_unmeasured(editor.unit, kernel.body.walk(), found)
    for node in kernel.body.walk():
        if node.kind == "name" and node.variable in found:
            if node.type.kind != "array":
                editor.replace(node, f"{node.op}[0]")
            elif node.parent and node.parent.takes_address:
                raise CannotRewriteError("it takes the address of a whole array", node)
    return found


def _as_parameters(editor: Editor, shared: Mapping[Variable, Node]) -> Iterator[str]:
    for variable in shared:
        held, sizes = element_of(variable.type), lengths(editor, variable) or ["1"]
        if held.kind == "pointer":
            raise CannotRewriteError(f"{variable.name} is a pointer that the group shares")
        name = f"{'volatile ' * held.volatile}{type_of(editor.unit, variable)} {variable.name}"
        yield f"__{variable.type.space} {name}{''.join(f'[{size}]' for size in sizes)}"
