"""Moves a section's variables to where its loops can be shared.

A sum in local memory gets a private copy for the length of a loop. A private array of counts goes
to local memory, where the group can add to it.
"""

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.together import Together
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.collectives.sections import section_at
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.preconditions import group_is
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of


class RehomeVariables(Transform, frozen=True):
    branch: Site

    def rewrite(self, setting: Setting) -> Applied:
        group, survey = setting.launch.local_size or (), setting.survey
        branch = setting.at(self.branch, "if")
        section = section_at(setting, branch, Lanes(survey, group), Together(survey))
        require_own_code(setting, [branch])
        editor, nodes = Editor(setting.unit), [n for one in section.statements for n in one.walk()]
        outermost = [n for n in nodes if n.kind in LOOPS and set(loops_around(n)).isdisjoint(nodes)]
        moved = [_copy_cells(setting, editor, loop) for loop in outermost]
        moved += [_share_array(setting, editor, node) for node in nodes if node.kind == "variable"]
        if not any(moved):
            raise CannotRewriteError("the section has no variable to move", branch)
        setting.require(*group_is(group))
        return Applied(editor.source())


def _copy_cells(setting: Setting, editor: Editor, loop: Node) -> bool:
    """No other work-item may touch a cell that the loop stores to, so a copy goes unnoticed."""
    survey, inside = setting.survey, set(loop.walk())
    if has_jump(loop) or survey.unseen or effects.synchronises(survey, loop):
        return False
    accesses = [access for access in effects.accesses_in(survey, loop) if access.space == "local"]
    written = {owner for access in accesses if access.stores for owner in access.objects}
    before, after = [], []
    for owner in sorted(written, key=lambda variable: variable.start):
        own = [access for access in accesses if owner in access.objects]
        if not all(access.node in inside and _is_fixed(access, owner) for access in own):
            continue
        places = {access.node: setting.offset(access) for access in own}
        for offset in dict.fromkeys(places.values()):
            same = [access for access in own if places[access.node] == offset]
            if any(access.stores for access in same):
                name, cell = editor.fresh(f"{owner.name}_so_far"), editor.text(same[0].node)
                before.append(f"{type_of(setting.unit, owner)} {name} = {cell};")
                after.append(f"{cell} = {name};")
                for access in same:
                    editor.replace(access.node, name)
    if before:
        editor.surround(loop, before, after)
    return bool(before)


def _is_fixed(access: Access, owner: Variable) -> bool:
    """A local variable, or an element of a local array at a constant index."""
    node = access.node
    is_plain = node.type.is_number and not node.type.volatile and access.objects == [owner]
    if node.kind != "index":
        return is_plain and node.variable is owner
    base, index = node.children
    is_array = base.variable is owner and owner.type.kind == "array"
    return is_plain and is_array and index.value in range(owner.type.size // owner.type.stride)


def _share_array(setting: Setting, editor: Editor, declarator: Node) -> bool:
    """Only one work-item of the group ever gets to its declaration."""
    variable, statement, body = declarator.variable, declarator.parent, setting.body
    held = variable.type.element if variable and variable.type.kind == "array" else None
    if not (variable and statement and held and held.is_number) or variable in setting.escaped:
        return False
    users = [use.parent for use in setting.uses[variable]]
    is_indexed = all(user and user.kind == "index" for user in users)
    is_counted = any(
        u and u.parent and u.parent.changes_operand and u.parent.op != "=" for u in users
    )
    values = [part.value for given in declarator.children for part in given.children or [given]]
    namesakes = {
        n.variable for n in setting.nodes if n.variable and n.variable.name == variable.name
    }
    is_free = namesakes == {variable} and all(p.name != variable.name for p in setting.parameters)
    is_alone = len(statement.children) == 1 and not any(value != 0 for value in values)
    if not (is_indexed and is_counted and is_free and is_alone):
        return False
    length, name, at = variable.type.size // held.size, variable.name, editor.fresh("at")
    declared = f"{local_keyword(setting)} {type_of(setting.unit, variable)} {name}[{length}];"
    editor.wrap(body.start, body.start + 1, "", f"\n{editor.indent_step(body)}{declared}")
    if declarator.children:
        editor.replace(statement, f"for (int {at} = 0; {at} < {length}; {at}++) {name}[{at}] = 0;")
    else:
        editor.remove(statement)
    return True
