"""Moves the fields of a work-item's record with aligned vector accesses."""

from clwhy.analysis.effects import accesses_in
from clwhy.analysis.jumps import has_jump
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.staging import Stager
from clwhy.transforms.wide.stretches import copy_lines, settle_all, walker_at, windows_around
from clwhy.transforms.wide.writer import WindowWriter


class WidenRecord(Transform, frozen=True):
    """If `staged`, the group moves its work-items' records together, through local memory."""

    buffer: str
    staged: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        statements = _users(setting, self.buffer)
        walker = walker_at(setting, statements, 1)
        made = [access for node in statements for access in accesses_in(setting.survey, node)]
        accesses = [a for a in made if any(owner.name == self.buffer for owner in a.objects)]
        stores = any(access.stores for access in accesses)
        if stores and any(map(has_jump, statements)):
            raise CannotRewriteError("a jump may skip the record's store", statements[0])
        copies = settle_all(walker, statements, stores)
        walker.uses = []
        all(walker.run(statement) for statement in statements)
        walker.uses = [use for use in walker.uses if use.access in accesses]
        if not (windows := windows_around(walker, statements, accesses)):
            raise CannotRewriteError(
                f"no record of {self.buffer} fills aligned vectors", statements[0]
            )
        setting.require_no_alias(accesses[0].objects)
        writer = (
            Stager(walker, windows, statements[0]) if self.staged else WindowWriter(walker, windows)
        )
        walker.numbers.settle()
        editor, margin = walker.editor, walker.editor.indentation(statements[0])
        loads, flush = writer.loads(), writer.stores()
        before = "".join(
            f"{line}\n{margin}" for line in [*copy_lines(setting, copies, loads + flush), *loads]
        )
        start, end = writer.heading(statements[0]), writer.commented(statements[-1]).end
        edits = [*writer.unrolling(), *writer.edits(statements)]
        hints = [edit for edit in edits if edit.end == start]
        editor.edit_written(Edit(start, start, before + "".join(hint.text for hint in hints)))
        for edit in (edit for edit in edits if edit not in hints):
            editor.edit_written(edit)
        editor.edit_written(Edit(end, end, "".join(f"\n{margin}{line}" for line in flush)))
        return Applied(editor.source())


def _users(setting: Setting, buffer: str) -> list[Node]:
    """From the first statement that accesses it to the last, in the innermost block with all."""
    own = (a.node for a in setting.survey.accesses if any(o.name == buffer for o in a.objects))
    nodes = list(own)
    paths = [[node, *node.ancestors()] for node in nodes]
    blocks = (
        (o for o in paths[0] if o.kind == "block" and all(o in p for p in paths)) if paths else ()
    )
    for block in blocks:
        held = [n for n, child in enumerate(block.children) if any(child in p for p in paths)]
        if len(nodes) > 1 or block.parent is None or block.parent.kind != "for":
            return block.children[held[0] : held[-1] + 1]
    raise CannotRewriteError(f"no one block accesses {buffer}")
