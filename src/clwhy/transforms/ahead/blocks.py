"""Writes what stands ahead of a loop, to take whole blocks of its trips off it."""

from collections.abc import Iterable

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.strides import Bound
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.ahead.scout import indent_step
from clwhy.transforms.declarators import can_outlive
from clwhy.transforms.printing import bracketed, printed


def has_room(editor: Editor, bounds: Iterable[Bound], depth: int, skipped: str = "") -> str:
    """The test that no bound ends a block, which starts so many trips from here.

    It takes a distance, where a sum might overflow.
    """
    tests = []
    for bound in bounds:
        side = _compared(editor, bound.side)
        zero = "0" if bound.side.type.scalar == "int" else f"({bound.side.type.scalar})0"
        limit = _compared(editor, bound.limit) if bound.limit else zero
        tests.append(f"{side} {bound.operator[0]} {limit}")
        gap = f"abs_diff({side}, {limit})"
        if bound.side.type.kind == "pointer":
            gap = f"{limit} - {side}" if bound.stride.sign > 0 else f"{side} - {limit}"
        if amount := bound.stride.amount:
            step = editor.operand(amount)
            tests += [f"{step} > 0"] if amount.value is None else []
            gap = f"{bracketed(gap)} / {step}"
        last = str(depth - 1 + bound.is_stepped)
        tests.append(f"{gap} > {' + '.join(filter(None, [skipped, last]))}")
    return " && ".join(tests)


def precede(editor: Editor, loop: Node, lines: list[str]) -> None:
    """Puts them between the start of the loop and its first trip."""
    unit, start = editor.unit, loop.children[0]
    if loop.kind != "for" or start.kind == "empty":
        editor.surround(loop, lines)
        return
    lines = [f"{editor.text(start).rstrip('; ')};", *lines]
    editor.replace(start, ";" if unit.text[start.end - 1] == ";" else "")
    clashes = not all(can_outlive(unit, loop, variable) for variable in declared_variables(start))
    if clashes and loop.parent and loop.parent.kind == "block":
        step, ends = (
            indent_step(editor, loop),
            (editor.hinted_start(loop), unit.statement_end(loop)),
        )
        editor.surround(loop, ["{", *(step + line for line in lines)], ["}"])
        editor.wrap(*ends, step, "")
        editor.indent(ends[0], loop.children[0].start, step)
        editor.indent(loop.children[0].end, ends[1], step)
    else:
        editor.surround(loop, lines)


def _compared(editor: Editor, side: Node) -> str:
    """In the type in which it is compared, and without its `++`."""

    def unchanged(part: Node) -> str | None:
        return editor.text(part.children[0]) if part.changes_operand else None

    text, bare = printed(editor, side, unchanged), side.bare
    if side.type.kind == "int" and side.type.scalar != bare.type.scalar:
        return f"({side.type.scalar}){bracketed(text, side)}"
    is_tight = bare.kind in ("name", "literal") or (bare.kind == "binary" and bare.op in "+-*/")
    return text if is_tight and side.type.kind == "int" else bracketed(text, side)
