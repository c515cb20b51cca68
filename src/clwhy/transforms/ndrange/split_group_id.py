"""Lays groups out in rows, where the kernel takes its group's one id apart with `/` and `%`.

That gains nothing by itself. The groups of a row, or of a column, can then be jammed.
"""

from clwhy.analysis.values.polynomial import Opaque, Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, local_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import AtMost, Divisible, NoOffset
from clwhy.transforms.setting import Setting


class SplitGroupId(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        whole, read = ids.item("get_group_id", 0), setting.polynomial
        divisors = [
            read(node.children[1])
            for node in setting.body.walk()
            if (node.kind, node.op, node.type.kind) == ("binary", "/", "int")
            and read(node.children[0]) == whole
        ]
        if setting.dimensions > 1 or not divisors:
            raise CannotRewriteError("the kernel does not divide its group's one id into rows")
        calls = ids.id_calls(setting)
        kept = ("get_group_id", "get_local_id", "get_local_size")
        if other := next((call for call, d in calls.items() if d or call.op not in kept), None):
            raise CannotRewriteError(f"the kernel calls {other.op}", other)
        columns, side = setting.formula(divisors[0]), local_size(0)
        setting.require(NoOffset(), AtMost(number(1), columns))
        setting.require(Divisible(global_size(0), side * columns))
        row, column = (Polynomial.of(Opaque(name, (whole, divisors[0]))) for name in "/%")
        spelled = {row: "get_group_id(1)", column: "get_group_id(0)"}
        spelled[whole - row * divisors[0]] = spelled[column]
        linear = "(get_group_id(1) * get_num_groups(0) + get_group_id(0))"
        texts = dict.fromkeys(ids.calls_of(setting, "get_group_id", 0), linear)
        for node in setting.nodes:
            is_spelled = node.kind == "binary" and node.type.kind == "int" and read(node) in spelled
            if is_spelled and all(map(setting.prover.is_exact, node.children)):
                texts[node] = ids.typed(spelled[read(node)], node)
        editor = Editor(setting.unit)
        ids.replace_all(setting, editor, texts)
        sizes = (side * columns, global_size(0) // (side * columns))
        return Applied(editor.source(), LaunchMap(sizes, (side, number(1)), (number(0),) * 2))
