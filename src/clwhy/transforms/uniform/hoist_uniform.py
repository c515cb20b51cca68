"""Computes once for each group, or for the launch, what its work-items compute alike."""

import dataclasses
import math
import re
from collections.abc import Iterator

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import used_variables
from clwhy.analysis.reaching import Reaching, is_structured
from clwhy.analysis.sharing import Sharing
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.memory.local_room import require_local_room
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages import writing
from clwhy.transforms.uniform.conditions import require_sharing
from clwhy.transforms.uniform.cuts import Cut
from clwhy.transforms.uniform.finder import CutFinder
from clwhy.transforms.uniform.prologue import Prologue
from clwhy.transforms.uniform.reader import SlotReader
from clwhy.transforms.uniform.remainder import Remainder
from clwhy.transforms.uniform.slots import Slots

_WORTH_A_BARRIER = 48  # instructions that each work-item saves
_MOST_BYTES = 24 << 10
_MOST_STARTS = 6
_NEVER_FUSED = ("/", "sin", "cos", "exp", "log", "sqrt", "pow")


class HoistUniform(Transform, frozen=True):
    """It takes one turn: what needs the values of this one waits for the next."""

    longest: int = 32  # trips of a loop whose length the host cannot tell
    is_launch_wide: bool = False  # an earlier launch computes them, into buffers
    is_patient: bool = True  # False: no value waits, though one work-item then computes all of it

    def rewrite(self, setting: Setting) -> Applied:
        unit, body = setting.unit, setting.body
        if unit.is_called(setting.kernel.name):
            raise CannotRewriteError("another kernel calls this one")
        if not is_structured(body):
            raise CannotRewriteError("a goto, or a jump out of a switch, is in the way")
        editor, reaching = Editor(unit), Reaching(setting.survey, body)
        if re.search(r"#\s*(define|undef)", editor.text(body)):
            raise CannotRewriteError("the kernel defines macros of its own")
        whole = [(first, body.end) for first in body.children[:1]]
        for first, end in whole if self.is_launch_wide else [*_stretches(setting)][:_MOST_STARTS]:
            sharing = Sharing(setting, reaching, first.start, self.is_launch_wide)
            finder = CutFinder(setting, sharing, end, self.longest, self.is_patient)
            if (remainder := _remainder(finder)).cuts:
                cuts = sorted(remainder.cuts, key=lambda cut: (cut.place.end, _name(cut)))
                for cut in cuts:
                    require_sharing(setting, sharing, cut)
                slots, launch_map = Slots(setting, finder, editor, cuts), None
                if self.is_launch_wide:
                    launch_map = _add_launch(slots)
                else:
                    require_local_room(setting, sum(map(finder.nbytes, cuts)))
                    editor.insert_above(first, [*Prologue(slots).lines(), ""])
                SlotReader(slots, remainder).statement(body)
                return Applied(editor.source(), launch_map, _exactness(cuts))
        among = "the launch's" if self.is_launch_wide else "a group's"
        raise CannotRewriteError(f"no costly value is proved the same for {among} work-items")


def _add_launch(slots: Slots) -> LaunchMap:
    setting, editor = slots.setting, slots.editor
    used = {v for cut in slots.cuts for code in cut.recipe.code for v in used_variables(code)}
    taken = [parameter for parameter in setting.parameters if parameter in used]
    space = slots.local.replace("local", "global")
    parameters = [writing.parameter_text(editor, parameter) for parameter in taken]
    parameters += [f"{space} {slots.type(cut)} *{name}" for cut, name in slots.names.items()]
    suffix = writing.fresh_suffix(editor, setting.kernel, "prepare")
    title = f"{slots.local.replace('local', 'kernel')} void {setting.kernel.name}{suffix}"
    lines = writing.function_lines(
        title, parameters, Prologue(slots).lines(), slots.step, slots.group
    )
    editor.add_above(setting.kernel, lines)
    added = [f"{space} const {slots.type(cut)} *restrict {n}" for cut, n in slots.names.items()]
    writing.add_parameters(setting, editor, added)
    names = (*(parameter.name for parameter in taken), *slots.names.values())
    earlier = EarlierLaunch(suffix, names, LaunchMap.of(slots.group, slots.group))
    scratch = tuple(
        (name, number(cut.type.size * math.prod(axis.room for axis in cut.axes)))
        for cut, name in slots.names.items()
    )
    return dataclasses.replace(setting.same_launch, scratch=scratch, earlier=(earlier,))


def _name(cut: Cut) -> str:
    return cut.variable.name if cut.variable else ""


def _stretches(setting: Setting) -> Iterator[tuple[Node, int]]:
    """Each first statement behind a barrier that all reach, with where the next one ends."""
    first = None
    for statement in setting.body.children:
        shares = any(n.variable and n.variable.type.space != "private" for n in statement.children)
        if first is None and not (statement.kind == "declare" and shares):
            first = statement
        if any(node.kind == "return" for node in statement.walk()):
            break
        fences = "CLK_LOCAL_MEM_FENCE" in setting.unit.spelling(statement)
        if first and does(statement, "barrier") and fences:
            yield first, statement.start
            first = None
    if first:
        yield first, setting.body.end


def _remainder(finder: CutFinder) -> Remainder:
    spared: set[Cut] = set()
    while True:
        remainder = Remainder(finder, spared)
        cuts = list(remainder.cuts)
        unfit = {
            c for c in cuts if c.reduction and remainder.live.intersection(c.reduction.statements)
        }
        # Where the whole value is restored, the group's sum would be added to it once more.
        restored = {(c.place, c.variable) for c in cuts if not c.reduction}
        unfit.update(c for c in cuts if c.reduction and (c.place, c.variable) in restored)
        single = [cut for cut in cuts if not (cut.axes or cut.dealt)]
        if single and finder.weights.saving_of(single) < _WORTH_A_BARRIER:
            unfit.update(single)
        if cuts and not unfit and finder.weights.saving_of(cuts) < _WORTH_A_BARRIER:
            unfit.update(cuts)
        if (
            not (unfit or finder.sharing.is_launch_wide)
            and sum(map(finder.nbytes, cuts)) > _MOST_BYTES
        ):
            unfit.add(max(cuts, key=finder.nbytes))
        if not unfit:
            return remainder
        spared |= unfit


def _exactness(cuts: list[Cut]) -> Exactness:
    """A compiler may have fused a product with the sum that used it."""
    floats = (cut for cut in cuts if cut.type.kind != "int")
    is_exact = all(not cut.variable and cut.place.op in _NEVER_FUSED for cut in floats)
    return "identical" if is_exact else "reordered"
