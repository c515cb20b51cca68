"""Names and declares the arrays that hold each part's values."""

from collections.abc import Mapping, Sequence

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.webs import Web
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.declarators import Declarator, declarator_of
from clwhy.transforms.declared_arrays import cast_alignment, require_unmeasured
from clwhy.transforms.jam.plan import Axes, Plan, is_local_memory, lies_in
from clwhy.transforms.jam.runs import PartLoops
from clwhy.transforms.remarks import require_one_rounding
from clwhy.transforms.written_types import declaration

Parts = Mapping[int, str]  # along each axis, the part's number


class Storage:
    """A variable's webs that vary alike share an array. A local argument is cut into slices."""

    def __init__(self, plan: Plan, runs: PartLoops, editor: Editor, factors: Mapping[int, int]):
        self._plan, self._editor, self._factors = plan, editor, factors
        body, unit = plan.setting.body, plan.setting.unit
        self._declarators = {n.variable: n for n in body.walk() if n.kind == "variable"}
        webs = sorted(runs.arrays, key=lambda web: web.nodes[0].start)
        require_unmeasured(unit, body.walk(), [*(web.variable for web in webs), *runs.repeated])
        if "typeof" in unit.text[body.start : body.end]:
            raise CannotRewriteError("the kernel takes a type from a variable")
        require_one_rounding(unit.text[body.start : body.end])
        for variable in (web.variable for web in webs if not web.variable.is_parameter):
            self._require_aligned(variable)
        kinds = dict.fromkeys((web.variable, plan.varies[web]) for web in webs)
        names = {kind: self._name(*kind, runs) for kind in kinds}
        self.arrays = {web: names[web.variable, plan.varies[web]] for web in webs}
        self.strides: dict[Variable, int] = {}  # of each local argument, the elements of a slice

    def _require_aligned(self, variable: Variable) -> None:
        """An attribute aligns only the first part's copy, as does a compiler's habit."""
        setting, ctype = self._plan.setting, variable.type
        statement = self._declarators[variable].parent
        assert statement
        is_aligned = "aligned" in setting.unit.text[statement.start : statement.end]
        if (is_aligned or ctype.kind == "array") and ctype.size % cast_alignment(
            setting.nodes, ctype.space
        ):
            raise CannotRewriteError(f"the copies of {variable.name} would not be aligned")

    def _name(self, variable: Variable, axes: Axes, runs: PartLoops) -> str:
        plan = self._plan
        is_all = all(w in runs.arrays and plan.varies[w] == axes for w in plan.webs.of[variable])
        stays = self._has_slices(variable) and variable not in plan.setting.changed
        keeps_name = stays or (is_all and not variable.is_parameter)
        return variable.name if keeps_name else self._editor.fresh(f"{variable.name}_of")

    def _has_slices(self, variable: Variable) -> bool:
        is_given = variable.is_parameter and is_local_memory(variable)
        return is_given and not self._plan.shares_local_memory

    def is_sliced(self, web: Web) -> bool:
        """It keeps its name, and each use adds the slice's start."""
        return web.is_given and self.arrays.get(web) == web.variable.name

    def slice_start(self, web: Web, parts: Parts) -> str:
        stride, terms = self.strides[web.variable], []
        for axis in sorted(self._plan.varies[web]):
            terms.append(f"{parts[axis]} * {stride}")
            stride *= self._factors[axis]
        return " + ".join(reversed(terms))

    def element(self, web: Web, parts: Parts) -> str:
        if web not in self.arrays:
            return web.variable.name
        if self.is_sliced(web):
            return f"({web.variable.name} + {self.slice_start(web, parts)})"
        return self.arrays[web] + subscripts(self._plan.varies[web], parts)

    def first_value(self, web: Web, parts: Parts) -> str:
        """Of a parameter that the parts change."""
        name = web.variable.name
        return (
            f"{name} + {self.slice_start(web, parts)}" if self._has_slices(web.variable) else name
        )

    def lengths(self, axes: Axes) -> str:
        return subscripts(axes, {axis: str(n) for axis, n in self._factors.items()})

    def declarator(self, variable: Variable) -> Declarator:
        if not variable.is_parameter:
            node = self._declarators[variable]
            declarator = declarator_of(self._editor, node)
            return declarator._replace(after=declarator.after + self._attributes_behind(node))
        whole = declaration(self._plan.setting.unit, variable)
        return Declarator(whole.removesuffix(variable.name), "")

    def _attributes_behind(self, declarator: Node) -> str:
        text, end, depth = self._plan.setting.unit.text, declarator.end, 0
        while depth or text[end] not in ",;":
            depth += (text[end] == "(") - (text[end] == ")")
            end += 1
        start = text.find("__attribute", declarator.end, end)
        end = text.rfind(")", start, end) + 1
        return f" {self._editor.text(Node('other', start, end))}" if start >= 0 else ""

    def declarations(self, variable: Variable, arrays_only: bool = False) -> list[str]:
        """With no first values."""
        names = [variable.name] * (self.keeps_plain(variable) and not arrays_only)
        arrays = (web for web in self._plan.webs.of[variable] if web in self.arrays)
        names += (self.arrays[web] + self.lengths(self._plan.varies[web]) for web in arrays)
        declarator = self.declarator(variable).assignable
        return [f"{declarator.of(name)};" for name in dict.fromkeys(names)]

    def keeps_plain(self, variable: Variable) -> bool:
        """Whether it is still declared as it was, beside any arrays."""
        webs = self._plan.webs.of[variable]
        return variable.is_parameter or not webs or not all(web in self.arrays for web in webs)

    def is_declared_in(self, variable: Variable, code: Sequence[Node]) -> bool:
        return variable in self._declarators and lies_in(self._declarators[variable], code)

    def stays_inside(self, variable: Variable, code: Sequence[Node]) -> bool:
        """Whether the loop over the parts that holds the code may declare it."""
        webs = self._plan.webs.of[variable]
        is_inside = all(lies_in(node, code) for web in webs for node in web.nodes)
        return is_inside and not any(web in self.arrays for web in webs)

    def needs_scope(self, node: Node) -> bool:
        """Whether it declares a name that something else has too."""
        setting, inside = self._plan.setting, declared_variables(node)
        others = {*self._declarators, *setting.kernel.parameters, *setting.unit.constants} - inside
        return not {v.name for v in inside}.isdisjoint(v.name for v in others if v)


def subscripts(axes: Axes, parts: Parts) -> str:
    return "".join(f"[{parts[axis]}]" for axis in sorted(axes, reverse=True))
