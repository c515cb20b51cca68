"""Moves buffers that the kernel only reads between global and constant memory."""

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import declared_variables
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import bytes_of, number
from clwhy.transforms.memory.tables import move_pointers, requalify, require_read_only
from clwhy.transforms.preconditions import AtMost
from clwhy.transforms.setting import Setting

# The least that OpenCL's full profile allows. The bytes are counted for all tables together.
_CONSTANT_BYTES, _CONSTANT_ARGUMENTS = 64 << 10, 8


class ToConstant(Transform, frozen=True):
    tables: tuple[str, ...]

    def rewrite(self, setting: Setting) -> Applied:
        tables = _arguments(setting, self.tables, "global")
        passed = [p for p in setting.parameters if p in tables or _space(p) == "constant"]
        # A driver may count each constant of the program as an argument.
        functions = setting.unit.reachable(setting.kernel.name)
        inner = (v for f in functions if f.body for v in declared_variables(f.body))
        own = [v for v in (*setting.unit.constants, *inner) if v.type.space == "constant"]
        if len(passed) + len(own) > _CONSTANT_ARGUMENTS:
            raise CannotRewriteError(f"some devices take only {_CONSTANT_ARGUMENTS} constants")
        nbytes = sum((bytes_of(parameter.name) for parameter in passed), number(0))
        setting.require(AtMost(nbytes, number(_CONSTANT_BYTES - sum(v.type.size for v in own))))
        setting.require_no_alias(tables)
        return _moved(setting, tables, "constant")


class ToGlobal(Transform, frozen=True):
    tables: tuple[str, ...]

    def rewrite(self, setting: Setting) -> Applied:
        return _moved(setting, _arguments(setting, self.tables, "constant"), "global")


def _space(parameter: Variable) -> str:
    return memory_type(parameter).space if parameter.type.kind == "pointer" else ""


def _arguments(setting: Setting, names: tuple[str, ...], space: str) -> list[Variable]:
    tables = [p for p in setting.parameters if p.name in names and _space(p) == space]
    if not tables or len(tables) < len({*names}):
        raise CannotRewriteError(f"the table is no argument in {space} memory")
    return tables


def _moved(setting: Setting, tables: list[Variable], space: str) -> Applied:
    require_read_only(setting, tables)
    editor = Editor(setting.unit)
    for table in tables:
        requalify(editor, table, space)
    move_pointers(setting, editor, set(tables), space)
    if (source := editor.source()).files == setting.subject.source.files:
        raise CannotRewriteError("a typedef names the table's address space")
    return Applied(source, reads_constants=False)
