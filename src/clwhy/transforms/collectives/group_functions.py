"""Calls of reductions, scans and broadcasts over a group, with the helpers that they need."""

import functools
import math
import re
from collections.abc import Sequence
from importlib import resources
from string import Template

from clwhy.frontend.editor import Editor
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.setting import Setting

_NAMES = {
    "+": "sum", "*": "product", "&": "and", "|": "or", "^": "xor", "<": "least", ">": "greatest",
    "": "last",
}  # fmt: skip
# The type of a link, how two runs' values and links combine, and what a link is.
_LINKS = {
    "linear": ("", "link * parts[lane - gap] + value", "*", "its factor"),
    "floor": ("long", "max(parts[lane - gap] + link, (long)value)", "+", "its terms' sum"),
    "ceiling": ("long", "min(parts[lane - gap] + link, (long)value)", "+", "its terms' sum"),
}


def combined(operation: str, earlier: str, later: str) -> str:
    """An operation as `Accumulator` names it."""
    if operation.isidentifier():
        return f"{operation}({earlier}, {later})"
    if operation in ("<", ">"):
        return f"{later} {operation} {earlier} ? {later} : {earlier}"
    return f"{earlier} {operation} {later}" if operation else earlier


def linear_local_id(group: Sequence[int], dimensions: Sequence[int] = (0, 1, 2)) -> str:
    parts = [
        f"{math.prod(group[:d])} * " * (math.prod(group[:d]) > 1) + f"get_local_id({d})"
        for d in dimensions
        if group[d] > 1
    ]
    return " + ".join(parts) or "0"


class GroupFunctions:
    """Every work-item of the group must make each call, and all get the result."""

    def __init__(self, setting: Setting, editor: Editor, lane: str, count: int):
        self.lane, self.count = lane, count
        self._setting, self._editor, self._local = setting, editor, local_keyword(setting)
        self._scratch: dict[tuple[str, str], str] = {}
        self._declared: dict[tuple[str, str, str], str] = {}

    def reduce(self, operation: str, ctype: str, value: str) -> str:
        both = combined(operation, "parts[lane]", "parts[lane + gap]")
        return self._call("of_group", operation, ctype, both, [value, self._parts(ctype)])

    def reduce_by_sub_groups(self, operation: str, ctype: str, value: str, macro: str) -> str:
        """Only for code that is compiled where the macro is defined."""
        words = {"builtin": operation.replace("+", "add"), "macro": macro}
        both, arguments = combined(operation, "value", "parts[at]"), [value, self._parts(ctype)]
        return self._call("by_sub_groups", operation, ctype, both, arguments, **words)

    def scan(self, operation: str, ctype: str, value: str, start: str, link: str = "") -> str:
        """With a `link` and an operation that needs none, the link marks a restart."""
        both, parts = combined(operation, "parts[lane - gap]", "value"), self._parts(ctype)
        if not link:
            return self._call("before", operation, ctype, both, [value, start, parts])
        restart = ("uchar", f"link ? value : {both}", "|", "whether it starts afresh")
        held, both, chained, meaning = _LINKS.get(operation, restart)
        arguments = [value, link, start, parts, self._parts(held or ctype, "links")]
        words = {"L": held or ctype, "chained": chained, "meaning": meaning}
        return self._call("linked", operation, ctype, both, arguments, **words)

    def broadcast(self, ctype: str, value: str, owner: str | int) -> str:
        return self._call("from_lane", None, ctype, "", [value, str(owner), self._parts(ctype)])

    def declare_scratch(self) -> None:
        body, editor = self._setting.body, self._editor
        lines = (
            f"\n{editor.indent_step(body)}{self._local} {ctype} {name}[{self.count}];"
            for (ctype, _), name in self._scratch.items()
        )
        editor.wrap(body.start, body.start + 1, "", "".join(lines))

    def _parts(self, ctype: str, stem: str = "parts") -> str:
        if (ctype, stem) not in self._scratch:
            self._scratch[ctype, stem] = self._editor.fresh(f"{_word(ctype)}_{stem}")
        return self._scratch[ctype, stem]

    def _call(
        self,
        kind: str,
        operation: str | None,
        ctype: str,
        both: str,
        arguments: list[str],
        **words: str,
    ) -> str:
        stem = _word(ctype) if operation is None else _NAMES.get(operation, operation)
        if (kind, stem, ctype) not in self._declared:
            self._declared[kind, stem, ctype] = name = self._editor.fresh(f"{stem}_{kind}")
            half = 1 << (self.count - 1).bit_length() - 1
            text = _templates()[kind].substitute(
                T=ctype,
                name=name,
                local=self._local,
                count=self.count,
                half=half,
                in_group=f" && lane + gap < {self.count}" * (2 * half != self.count),
                combined=self._editor.own_extremes(both),
                **words,
            )
            step = self._editor.indent_step(self._setting.body)
            self._editor.add_above(self._setting.kernel, text.replace("\t", step).splitlines())
        lane = [self.lane] * (kind != "by_sub_groups")
        return f"{self._declared[kind, stem, ctype]}({', '.join([*arguments, *lane])})"


def _word(ctype: str) -> str:
    return ctype.lower().replace("unsigned ", "u").replace(" ", "_")


@functools.cache
def _templates() -> dict[str, Template]:
    text = resources.files(__package__).joinpath("group_functions.cl").read_text()
    _, *parts = re.split(r"(?m)^// (\w+)\n", text)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {kind: Template(code.strip()) for kind, code in pairs}
