"""Gives a loop a new head."""

from collections.abc import Sequence

from clwhy.analysis.effects import declared_variables
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.setting import Setting


def replace_head(editor: Editor, loop: Node, head: str) -> None:
    closing = editor.unit.text.rindex(")", loop.start, loop.children[-1].start) + 1
    editor.replace_range(loop.start, closing, head)


def count_from_zero(
    editor: Editor, loop: Node, ctype: str, counter: str, count: str, before: Sequence[str] = ()
) -> None:
    """A `for` keeps its steps. Its start moves ahead of the loop, and of the lines `before`."""
    start, _, update = (
        [editor.text(part).rstrip("; ")] if loop.kind == "for" and part.kind != "empty" else []
        for part in (loop.children[0], loop.test, loop.children[-2])
    )
    steps = ", ".join([f"{counter}++", *update])
    replace_head(editor, loop, f"for ({ctype} {counter} = 0; {counter} < {count}; {steps})")
    if lines := [*(f"{one};" for one in start), *before]:
        editor.surround(loop, lines)


def start_would_hide(setting: Setting, loop: Node) -> bool:
    """Whether, ahead of the loop, one of its variables would hide a namesake."""
    moved = declared_variables(loop.children[0]) if loop.kind == "for" else set()
    others = {*declared_variables(setting.body), *setting.parameters, *setting.unit.constants}
    return not {v.name for v in moved}.isdisjoint(v.name for v in others - moved)
