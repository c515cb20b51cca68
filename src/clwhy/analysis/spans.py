"""Bounds the bytes of each buffer that a share of a launch's work-groups can reach."""

from collections.abc import Mapping

from clwhy.analysis.bounds import Interpreter
from clwhy.analysis.intervals import Interval
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node, Variable
from clwhy.records.launch import Launch


def spans_reached(
    survey: Survey, whole: Launch, share: Launch, numbers: Mapping[Variable, int], stores: bool
) -> dict[str, Interval] | None:
    """From the first byte to behind the last, by name: of the stores, or of all accesses.

    None if the analysis gives up.
    """
    kernel = survey.unit.functions[survey.kernel]
    pointers = [parameter for parameter in kernel.parameters if parameter.type.kind == "pointer"]
    interpreter = _ShareInterpreter(survey, whole, share, stores)
    is_known = interpreter.run_kernel(numbers, pointers) and not survey.unseen
    return interpreter.spans if is_known else None


class _ShareInterpreter(Interpreter):
    def __init__(self, survey: Survey, whole: Launch, share: Launch, stores: bool):
        super().__init__(survey, whole)
        self.spans: dict[str, Interval] = {}
        self._stores = stores
        self._ids = _ids_of(whole, share)

    def _call(self, node: Node, operands: list[Interval]) -> Interval:
        dimension = node.children[0].value if node.children else None
        return self._ids.get((node.op, dimension)) or super()._call(node, operands)

    def _note(self, node: Node, address: Interval) -> None:
        access = self._accesses.get(node)
        if access and access.space != "local" and (access.stores or not self._stores):
            span = address + Interval(access.shift, access.shift + access.size)
            for name in (variable.name for variable in access.objects if variable.is_parameter):
                self.spans[name] = self.spans.get(name, span) | span


def _ids_of(whole: Launch, share: Launch) -> dict[tuple[str, float | None], Interval]:
    assert share.local_size
    origin = whole.offset or (0,) * len(whole.global_size)
    ids: dict[tuple[str, float | None], Interval] = {}
    for d, first in enumerate(share.offset or origin):
        last, side = first + share.global_size[d] - 1, share.local_size[d]
        ids["get_global_id", d] = Interval(first, last)
        ids["get_group_id", d] = Interval((first - origin[d]) // side, (last - origin[d]) // side)
    return ids
