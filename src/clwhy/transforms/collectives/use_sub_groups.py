"""Takes a tree's steps within sub-groups, if the device at hand has their functions.

Any other device compiles the tree as it was, so a patch holds no new code that has not run.
"""

import re
from typing import ClassVar

from clwhy.analysis.effects import used_variables
from clwhy.analysis.sub_groups import SUB_GROUP_MACROS
from clwhy.analysis.together import barrier_for
from clwhy.analysis.trees import CellRow, Tree, operations
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.collectives.fold_plan import FoldPlan
from clwhy.transforms.collectives.group_functions import GroupFunctions, linear_local_id
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.ndrange.ids import require_any_lane_order, require_own_code
from clwhy.transforms.preconditions import group_is
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of

_SCALARS = ("int", "uint", "long", "ulong", "float", "double")


def sub_group_macro(kernel: Kernel) -> str | None:
    """The one by which its compiler says that it has the functions."""
    return next((name for name in SUB_GROUP_MACROS if name in kernel.predefined), None)


class UseSubGroups(Transform, frozen=True):
    is_last: ClassVar[bool] = True  # a later step would see one branch of its #if

    def rewrite(self, setting: Setting) -> Applied:
        if (macro := sub_group_macro(setting.subject)) is None:
            raise CannotRewriteError("the compiler has no functions for sub-groups")
        require_any_lane_order(setting)
        require_own_code(setting, [setting.body])
        plan, editor = FoldPlan(setting, 0, 1, {}), Editor(setting.unit)
        trees = [tree for tree in plan.trees if _suits(tree, plan.lanes.count)]
        if not trees or setting.has_goto:
            raise CannotRewriteError("no tree takes the group's sum, least or greatest")
        setting.require(*group_is(setting.launch.local_size or ()))
        group = GroupFunctions(setting, editor, linear_local_id(plan.lanes.group), plan.lanes.count)
        for tree in trees:
            lines = [editor.text(one) for one in tree.statements if one.kind == "declare"]
            for row, operation in (operations(tree) or {}).items():
                cell, ctype = (
                    _own_cell(setting, editor, tree, row),
                    type_of(setting.unit, row.owner),
                )
                total = group.reduce_by_sub_groups(operation, ctype, cell, macro)
                lines.append(f"{cell} = {total};")
            first, end = tree.statements[0], setting.unit.statement_end(tree.statements[-1])
            lines = [f"#ifdef {macro}", *lines, barrier_for(tree.fences), "#else", ""]
            joint = f"\n{editor.indentation(first)}"
            start, text = editor.hinted_start(first), setting.program.flat.for_driver
            span = editor.span(start, end)
            before, behind = text[: span.start].rpartition("\n")[2], text[span.end :].split("\n")[0]
            if re.search(r"(?m)^\s*#(?!\s*pragma)", editor.written(span)):
                raise CannotRewriteError("a preprocessor directive is in the way", first)
            opening = joint * bool(before.strip()) + joint.join(lines)
            editor.wrap(start, end, opening, f"{joint}#endif" + joint * bool(behind.strip()))
        group.declare_scratch()
        rounds = any(row.example.type.kind == "float" for tree in trees for row in tree.rows)
        return Applied(editor.source(), None, "reordered" if rounds else "identical")


def _suits(tree: Tree, count: int) -> bool:
    found = operations(tree) or {}
    is_whole = 1 << len(tree.bits) == count and bool(found)
    return is_whole and all(
        operation in ("+", "min", "max")
        and row.example.type.scalar in _SCALARS
        and row.example.type.width == 1
        for row, operation in found.items()
    )


def _own_cell(setting: Setting, editor: Editor, tree: Tree, row: CellRow) -> str:
    """As the code that fills the row names it. Those names must mean the same at the tree."""
    start, used = tree.statements[0], used_variables(row.example)
    declared = [n for n in setting.body.walk() if n.kind == "variable" and n.variable]
    for node in (n for n in declared if n.variable and n.variable.name in {v.name for v in used}):
        scope = node.parent.parent if node.parent else None
        is_visible = scope in {*start.ancestors()} and node.start < start.start
        changes = setting.definitions.changes.get(node.variable, []) if node.variable else []
        is_set = all(one is node or one.parent in {*start.ancestors()} for one in changes)
        is_set |= bool(node.variable and node.variable.type.kind == "array")
        if is_visible != (node.variable in used) or (is_visible and not is_set):
            raise CannotRewriteError(f"{row.owner.name} has no name for its cell here", start)
    return editor.text(row.example)
