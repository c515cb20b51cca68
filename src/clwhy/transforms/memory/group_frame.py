"""Puts code for the whole group before and behind a kernel's body.

Both stand at the top level, and early returns are led there, so every work-item reaches their
barriers.
"""

import re

from clwhy.analysis.effects import body_of, changed_variables, declared_variables, synchronises
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.transforms.printing import BARRIER
from clwhy.transforms.setting import Setting

_COUNTS = {"get_global_id": "get_global_size", "get_group_id": "get_num_groups"}
_REDEFINES = re.compile(r"#\s*undef|\btypedef\b|\benum\s*\w*\s*{")
_OF_THE_LAUNCH = (*_COUNTS, *_COUNTS.values(), "get_global_linear_id")


def local_keyword(setting: Setting) -> str:
    """In the user's spelling."""
    header = setting.unit.text[setting.kernel.start : setting.body.start]
    return "__local" if "__global" in header else "local"


def place_and_size(dimensions: int) -> tuple[str, str]:
    """A work-item's number within its group, and the number of them."""
    place, items = "get_local_id(0)", "get_local_size(0)"
    for dimension in range(1, dimensions):
        place += f" + {items} * get_local_id({dimension})"
        items += f" * get_local_size({dimension})"
    return place, items


def last_side(launch: Launch) -> int:
    """The dimension along which work is shared. Hosts often pass a last side of one."""
    return max((d for d, size in enumerate(launch.global_size) if size > 1), default=0)


class GroupFrame:
    """A tab in a line is one more level of indentation."""

    def __init__(self, setting: Setting):
        self.survey, self.unit, self.dimensions = setting.survey, setting.unit, setting.dimensions
        self.kernel, self.body = setting.kernel, setting.body
        self.editor, self.local = Editor(self.unit), local_keyword(setting)
        self.place_and_size = place_and_size(self.dimensions)
        self.declared: list[str] = []
        self.cleared: list[str] = []  # a barrier follows
        self.gathered: list[str] = []  # a barrier follows
        self.flushed: list[str] = []
        self._nodes = list(self.unit.nodes(self.kernel.name))
        self._returns = [node for node in self.body.walk() if node.kind == "return"]
        self._last = last_side(setting.launch)
        self._check()

    @property
    def is_leader(self) -> str:
        return " && ".join(f"get_local_id({d}) == 0" for d in range(self.dimensions))

    def source(self, share: int) -> Source:
        """With a share above one, a group plays that many of the original groups in turn."""
        body, editor = self.body, self.editor
        opening = [*self.declared, *self.cleared, *[BARRIER] * bool(self.cleared)]
        landing = self._lead_returns(in_loop=share > 1)
        step = editor.indent_step(body)
        if share > 1:
            opening.append(self._share_loop(share))
            landing = [*(f"\t{line}" for line in landing), "}"]
            editor.indent(body.start, body.end - 1, step)
        closing = [*landing, *self.gathered, BARRIER, *self.flushed]
        before = "".join(f"\n\t{line}" for line in opening).replace("\t", step)
        after = "".join(f"\t{line}\n" for line in closing).replace("\t", step)
        editor.wrap(body.start, body.start + 1, "", before)
        editor.wrap(body.end - 1, body.end, after, "")
        return editor.source()

    def _check(self) -> None:
        if self.unit.is_called(self.kernel.name):
            raise CannotRewriteError("another kernel calls this one")
        first = self._returns[0].start if self._returns else self.body.end
        if any(one.end > first and synchronises(self.survey, one) for one in self.body.children):
            raise CannotRewriteError("a work-item that returns early would meet another barrier")
        # The code behind the body uses the arguments.
        names = {parameter.name for parameter in self.kernel.parameters}
        if any(variable.name in names for variable in declared_variables(self.body)):
            raise CannotRewriteError("a variable hides a name that the new code needs")
        # Some of that code is moved from the body, with its macros and types.
        span = self.body.start, self.body.end
        text = f"{self.unit.text[slice(*span)]} {self.editor.written(self.editor.span(*span))}"
        if _REDEFINES.search(re.sub(r"//.*|(?s:/\*.*?\*/)", "", text)):
            raise CannotRewriteError("a name may mean something else behind the kernel's body")

    def _lead_returns(self, in_loop: bool) -> list[str]:
        """Returns the label that they need, if any."""
        label = None
        for node in self._returns:
            if in_loop and not loops_around(node):
                self.editor.replace(node, "continue;")
            else:
                label = label or self.editor.fresh("done")
                self.editor.replace(node, f"goto {label};")
        return [f"{label}:;"] if label else []

    def _share_loop(self, share: int) -> str:
        """Its turns lie a whole launch apart, so that neighbours still reach adjacent memory."""
        declared = [n.variable for n in self._nodes if n.kind == "variable" and n.variable]
        if (
            synchronises(self.survey, self.body)
            or any(access.space == "local" for access in self.survey.accesses)
            or any(variable.type.space != "private" for variable in declared)
            or changed_variables(self.body) & set(self.kernel.parameters)
        ):
            raise CannotRewriteError("its work-items cannot be run one after another")
        part = self.editor.fresh("part")
        for call in self._nodes:
            if call.kind == "call" and call.op in _OF_THE_LAUNCH:
                self._renumber(call, part, share)
        return f"for (int {part} = 0; {part} < {share}; {part}++) {{"

    def _renumber(self, call: Node, part: str, share: int) -> None:
        dimension, last = call.children[0].value if call.children else None, self._last
        if dimension is None or (dimension == last and body_of(call) is not self.body):
            raise CannotRewriteError("a helper, or a computed dimension, reads the ids")
        if dimension != last:
            return
        count = _COUNTS.get(call.op)
        added = f" + {part} * {count}({last})" if count else f" * {share}"
        user = next(outer for outer in call.ancestors() if outer.kind != "convert")
        token = self.unit.expanded.token_at(call.start)
        stands_alone = user.kind in ("variable", "index", "assign") and not token.is_from_macro
        self.editor.wrap(
            call.start, call.end, *(("", added) if stands_alone else ("(", f"{added})"))
        )
