"""Sums a loop's atomics on one address in a register, and makes one atomic behind the loop."""

from clwhy.analysis.atomics import Update, update_of
from clwhy.analysis.effects import accesses_in, has_unseen_effects, synchronises
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.setting import Setting

_OPERATORS = {"add": "+=", "sub": "-=", "and": "&=", "or": "|=", "xor": "^="}


class SinkAtomics(Transform, frozen=True):
    buffers: tuple[str, ...]

    def rewrite(self, setting: Setting) -> Applied:
        survey, editor, moved = setting.survey, Editor(setting.unit), []
        for update in filter(None, map(update_of, survey.accesses)):
            loops = [loop for loop in loops_around(update.call) if _may_leave(survey, update, loop)]
            if update.buffer.name not in self.buffers or not loops:
                continue
            total = editor.fresh(f"my_{update.buffer.name}")
            step = editor.indent_step([*update.call.ancestors()][-1])
            # The address may be valid only where the loop's own guards hold.
            flush = [
                f"if ({total} != {update.identity})",
                step + apply_total(editor, update, editor.text(update.access.operand), total),
            ]
            editor.surround(loops[-1], [f"{update.scalar} {total} = {update.identity};"], flush)
            accumulate(editor, update, total)
            moved.append(update.buffer)
        if not moved:
            raise CannotRewriteError("no loop repeats an atomic on one address")
        setting.require_no_alias(moved)
        return Applied(editor.source())


def accumulate(editor: Editor, update: Update, partial: str) -> None:
    """Turns the atomic into the same operation on a private variable."""
    call, text = update.call, editor.unit.text
    if update.verb in ("inc", "dec"):
        editor.replace(call, partial + ("++" if update.verb == "inc" else "--"))
        return
    pointer, value, *orders = call.children
    operator, given = _OPERATORS.get(update.verb), value.bare.type
    opening, closing = (f"{partial} {operator} ", "")
    if operator is None and editor.is_taken(update.verb):  # the value may have effects
        raise CannotRewriteError(f"the program has its own {update.verb}", call)
    if operator is None:
        opening, closing = f"{partial} = {update.verb}({partial}, ", ")"
    if given.scalar != update.scalar and (operator is None or given.kind == "float"):
        opening, closing = f"{opening}({update.scalar})(", f"){closing}"
    comma = text.index(",", pointer.end)
    editor.replace_range(call.start, comma + 1, opening.rstrip())
    editor.replace_range(text.index(",", value.end) if orders else call.end - 1, call.end, closing)


def apply_total(editor: Editor, update: Update, address: str, total: str) -> str:
    """The statement that does what the combined atomics did."""
    orders = [editor.text(argument) for argument in update.call.children[2:]]
    name = update.prefix + update.operation + update.suffix
    return f"{name}({', '.join([address, total, *orders])});"


def _may_leave(survey: Survey, update: Update, loop: Node) -> bool:
    """Nothing in the loop may see the total, or wait for someone who does."""
    if has_jump(loop) or synchronises(survey, loop) or has_unseen_effects(survey, loop):
        return False
    for access in accesses_in(survey, loop):
        other = update_of(access)
        commutes = other and (other.operation, other.scalar) == (update.operation, update.scalar)
        if (update.buffer in access.objects and not commutes) or (access.atomic and not other):
            return False
    return Facts(survey).is_invariant(update.access.operand, loop)
