"""Writes a group's scan with fewer barriers: each step takes in several cells, not two."""

from collections.abc import Iterator

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.lockstep import steering_arguments
from clwhy.analysis.scans import Scan, first_scan
from clwhy.analysis.together import barrier_for, fenced
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.collectives.group_functions import combined
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.formulas import argument, number
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.preconditions import Equals, group_is
from clwhy.transforms.printing import BARRIER, UNROLL, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class ShortenScan(Transform, frozen=True):
    radix: PowerOfTwo = 4

    def rewrite(self, setting: Setting) -> Applied:
        editor, found = Editor(setting.unit), required_scans(setting)
        editor.confine_names(setting.kernel)
        for scan in found:
            text = f"\n{editor.indentation(scan.statements[0])}".join(
                _ScanWriter(setting, editor, scan).lines(max(self.radix, 2))
            )
            start = editor.hinted_start(scan.statements[0])
            editor.replace_range(start, setting.unit.statement_end(scan.statements[-1]), text)
        reorders = any(scan.type.kind == "float" for scan in found)
        return Applied(editor.source(), None, "reordered" if reorders else "identical")


def required_scans(setting: Setting) -> list[Scan]:
    """The first of each block, with the preconditions under which they are scans."""
    group = setting.launch.local_size or ()
    lanes, found = Lanes(setting.survey, group), list[Scan]()
    pinned = Lanes(setting.survey, group, numbers := steering_arguments(setting))
    for block in (node for node in setting.body.walk() if node.kind == "block"):
        is_inside = any(
            one in scan.statements for scan in found for one in (block, *block.ancestors())
        )
        if lanes.count == group[0] and not is_inside and not setting.has_goto:
            scan = first_scan(lanes, block)
            if numbers and not scan and (scan := first_scan(pinned, block)):
                setting.require(*(Equals(argument(v.name), number(n)) for v, n in numbers.items()))
            found += filter(None, [scan])
    if not found:
        raise CannotRewriteError("the kernel has no scan of a known form")
    require_own_code(setting, [setting.body])
    setting.require(*group_is(group))
    return found


class _ScanWriter:
    def __init__(self, setting: Setting, editor: Editor, scan: Scan):
        self._setting, self._editor, self._scan = setting, editor, scan
        self._out, self._count = Rewriter(editor, setting.body), setting.launch.group_items
        self._lane, self._sum, self._cells = map(editor.fresh, ("lane", "sum", "cells"))
        self._type = type_of(setting.unit, scan.owner)
        held = memory_type(scan.owner)
        while held.element:
            held = held.element
        if (held.scalar, held.size) != (scan.type.scalar, scan.type.size):
            raise CannotRewriteError(f"{scan.owner.name} is read as another type")

    def _cell(self, index: str, shift: int = 0) -> str:
        pad = self._scan.pad
        padded = f"{index} + ({f'({index})' if ' ' in index else index} >> {pad})" if pad else index
        moved = f" - {-shift}" if shift < 0 else f" + {shift}" * bool(shift)
        index = f"(int)({padded})" if shift < 0 else padded
        return f"{self._cells}[{index}{moved}]"

    def _joined(self, target: str, term: str) -> str:
        operation = self._scan.operation
        if operation.isidentifier():
            return f"{target} = {combined(operation, term, target)};"
        return f"{target} {operation}= {term};"

    def lines(self, radix: int) -> list[str]:
        scan, step, lane, total = self._scan, self._out.step, self._lane, self._sum
        each, shift = scan.length // self._count, scan.source - scan.target
        inner = memory_type(scan.owner).element
        pointer = f"{local_keyword(self._setting)} {self._type} *"
        base = f"({pointer}){scan.owner.name}" if inner and inner.element else scan.owner.name
        block = scan.statements[0].parent
        assert block
        previous = block.children[: block.children.index(scan.statements[0])][-1:]
        is_fenced = previous and fenced(previous[0]) >= scan.fences
        lines = [
            *self._declarations(),
            *[barrier_for(scan.fences)] * (not is_fenced),
            f"const uint {lane} = get_local_id(0);",
            f"{pointer}{self._cells} = {base}{f' + {scan.target}' * bool(scan.target)};",
        ]
        own, at = self._editor.fresh("own"), self._editor.fresh("part")
        over = f"for (uint {at} = 0; {at} < {each}; {at}++)"
        place = f"{lane} * {each} + {at}" if each > 1 else lane
        if each > 1:
            taken = [
                f"{own}[{at}] = {self._cell(place, shift)};",
                self._joined(total, f"{own}[{at}]"),
            ]
            lines += [f"{self._type} {own}[{each}], {total} = 0;", *nested(over, taken, step)]
        else:
            lines.append(f"{self._type} {total} = {self._cell(lane, shift)};")
        if each > 1 or shift:
            lines += [BARRIER, f"{self._cell(lane)} = {total};", BARRIER]
        lines += self._steps(radix)
        lines += [f"{variable.name} = {total};" for variable in scan.copies]
        for statement, who, reads in scan.taps:
            self._out.texts |= dict.fromkeys(reads, self._cell(str(self._count - 1)))
            lines += nested(f"if ({lane} == {who})", self._out.lines(statement), step)
        if each > 1 or scan.is_exclusive:
            lines += [f"{total} = {lane} > 0 ? {self._cell(f'{lane} - 1')} : 0;", BARRIER]
            spread = [f"{self._cell(place)} = {total};", self._joined(total, f"{own}[{at}]")]
            lines += (
                nested(over, spread[:: 1 if scan.is_exclusive else -1], step)
                if each > 1
                else spread[:1]
            )
        if each > 1 or scan.is_exclusive or scan.taps or "global" in scan.fences:
            lines.append(barrier_for(scan.fences))
        return [
            *lines,
            *(f"{variable.name} = {value};" for variable, value in scan.counters.items()),
        ]

    def _declarations(self) -> Iterator[str]:
        for statement in (one for one in self._scan.statements if one.kind == "declare"):
            for variable in filter(None, (child.variable for child in statement.children)):
                if any(
                    use.start > self._scan.statements[-1].end
                    for use in self._setting.uses[variable]
                ):
                    space = f"{local_keyword(self._setting)} " * (variable.type.space == "local")
                    yield f"{space}{type_of(self._setting.unit, variable)} {variable.name};"

    def _steps(self, radix: int) -> list[str]:
        lane, step = self._lane, self._out.step
        gap, back = map(self._editor.fresh, ("gap", "back"))
        joined = self._joined(self._sum, self._cell(f"{lane} - {back}"))
        terms = nested(f"if ({lane} >= {back})", [joined], step)
        body = [
            UNROLL,
            *nested(
                f"for (uint {back} = {gap}; {back} < {radix} * {gap}; {back} += {gap})", terms, step
            ),
            BARRIER,
            f"{self._cell(lane)} = {self._sum};",
            BARRIER,
        ]
        return [
            UNROLL,
            *nested(f"for (uint {gap} = 1; {gap} < {self._count}; {gap} *= {radix})", body, step),
        ]
