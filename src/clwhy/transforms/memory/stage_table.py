"""Lets each group copy small tables into local memory, and read them there."""

import re

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import declared_variables, with_callees
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.declared_arrays import element_of, lengths, require_unmeasured
from clwhy.transforms.formulas import bytes_of, number
from clwhy.transforms.memory.group_frame import local_keyword, place_and_size
from clwhy.transforms.memory.local_room import require_local_room
from clwhy.transforms.memory.tables import move_pointers, require_read_only
from clwhy.transforms.preconditions import Equals
from clwhy.transforms.printing import BARRIER, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class StageTable(Transform, frozen=True):
    """A table is an argument, or stands at program scope."""

    tables: tuple[str, ...]

    def rewrite(self, setting: Setting) -> Applied:
        unit, editor = setting.unit, Editor(setting.unit)
        named = {v.name: v for v in (*unit.constants, *setting.parameters) if v.type.is_address}
        tables = [named[name] for name in dict.fromkeys(self.tables) if name in named]
        if not tables or len(tables) < len({*self.tables}):
            raise CannotRewriteError("the table is neither an argument nor at program scope")
        _require_steady(setting, tables)
        require_local_room(setting, sum(_nbytes(setting, table) for table in tables))
        copies = {table: editor.fresh(f"{table.name}_local") for table in tables}
        declared = [_declaration(setting, editor, t, name) + ";" for t, name in copies.items()]
        counter = editor.fresh("entry")
        filled = [line for t in tables for line in _copy(setting, editor, t, copies[t], counter)]
        hiding = _read_copies(setting, editor, copies)
        editor.insert_above(setting.body.children[0], [*declared, *filled, BARRIER, *hiding, ""])
        move_pointers(setting, editor, set(tables), "local")
        _pass_to_helpers(setting, editor, copies)
        return Applied(editor.source())


def _nbytes(setting: Setting, table: Variable) -> int:
    return setting.argument_bytes[table.name] if table.is_parameter else table.type.size


def _require_steady(setting: Setting, tables: list[Variable]) -> None:
    require_unmeasured(setting.unit, setting.nodes, [t for t in tables if not t.is_parameter])
    for table in tables:
        held = element_of(memory_type(table))
        is_plain = (held.is_number and held.scalar != "half") or held.kind == "struct"
        if not is_plain or held.space not in ("global", "constant"):
            raise CannotRewriteError(f"{table.name} is no plain table")
        if not setting.uses.get(table) or table in setting.changed:
            raise CannotRewriteError(f"the kernel moves {table.name}, or does not read it")
        if table.is_parameter:
            nbytes = setting.argument_bytes.get(table.name, 0)
            if not nbytes or nbytes % held.size or memory_type(table).kind == "array":
                raise CannotRewriteError(f"{table.name} holds no whole number of elements")
            setting.require(Equals(bytes_of(table.name), number(nbytes)))
    require_read_only(setting, tables)
    setting.require_no_alias(tables)


def _sizes(setting: Setting, editor: Editor, table: Variable) -> list[str]:
    return lengths(editor, table) or [str(_nbytes(setting, table) // table.type.stride)]


def _declaration(
    setting: Setting, editor: Editor, table: Variable, name: str, const: bool = False
) -> str:
    sizes = "".join(f"[{size}]" for size in _sizes(setting, editor, table))
    return (
        f"{local_keyword(setting)} {'const ' * const}{type_of(setting.unit, table)} {name}{sizes}"
    )


def _copy(setting: Setting, editor: Editor, table: Variable, copy: str, counter: str) -> list[str]:
    (place, size), sizes = place_and_size(setting.dimensions), _sizes(setting, editor, table)
    sizes = [one if re.fullmatch(r"\w+", one) else f"({one})" for one in sizes]
    at = ""
    for level, length in enumerate(sizes):
        at += f"[{' / '.join([counter, *sizes[level + 1 :]])}{f' % {length}' * (level > 0)}]"
    head = f"for (int {counter} = {place}; {counter} < {' * '.join(sizes)}; {counter} += {size})"
    return nested(head, [f"{copy}{at} = {table.name}{at};"], editor.indent_step(setting.body))


def _read_copies(setting: Setting, editor: Editor, copies: dict[Variable, str]) -> list[str]:
    """A table that macros name is hidden instead, by a pointer to its copy, which is returned."""
    lines, tokens = [], setting.unit.expanded
    for table, copy in copies.items():
        uses = [use for use in setting.uses[table] if setting.body in use.ancestors()]
        if table.is_parameter or not any(tokens.token_at(u.start).is_from_macro for u in uses):
            for use in uses:
                editor.replace(use, copy)
            continue
        rows = "".join(f"[{size}]" for size in lengths(editor, table)[1:])
        pointer = f"(*{table.name}){rows}" if rows else f"*{table.name}"
        lines.append(f"{local_keyword(setting)} {type_of(setting.unit, table)} {pointer} = {copy};")
    return lines


def _pass_to_helpers(setting: Setting, editor: Editor, copies: dict[Variable, str]) -> None:
    """A parameter with the table's name hides the table from a helper."""
    unit = setting.unit
    for helper in unit.reachable(setting.kernel.name)[1:]:
        assert helper.body
        named = {node.variable for node in with_callees(setting.survey, helper.body)}
        if not (needed := [table for table in copies if table in named]):
            continue
        if sum(one.name == helper.name for one in unit.declarations) > 1 or not helper.parameters:
            raise CannotRewriteError(f"{helper.name} has a prototype, or no parameter", helper.body)
        own = {v.name for v in (*helper.parameters, *declared_variables(helper.body))}
        if any(table.name in own for table in needed):
            raise CannotRewriteError(
                f"{helper.name} has a variable with the table's name", helper.body
            )
        declared = (_declaration(setting, editor, table, table.name) for table in needed)
        _append(editor, unit.text.rindex(")", helper.name_start, helper.body.start), [*declared])
        for call in setting.survey.callers(helper.body):
            is_kernels = setting.body in call.ancestors()
            _append(editor, call.end - 1, [copies[t] if is_kernels else t.name for t in needed])


def _append(editor: Editor, closing: int, items: list[str]) -> None:
    editor.replace_range(closing, closing + 1, "".join(f", {item}" for item in items) + ")")
