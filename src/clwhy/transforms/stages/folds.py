"""What a loop folds its terms into: sums and their like, in variables or memory, and selections."""

from collections.abc import Iterator
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.carried import Selection, accumulator, form, selections
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.reductions import EXTREMES, OPERATORS, operation_from
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import CType, Node, Variable
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.lead_in import read_after
from clwhy.transforms.stages.strides import StridedLoop

_GREATEST = {"float": "FLT_MAX", "double": "DBL_MAX"}


@dataclass(frozen=True)
class Fold:
    """A place whose address holds still, and that the loop only combines with terms."""

    operation: str  # an operator, or the name of a builtin
    updates: tuple[Node, ...]
    places: tuple[Node, ...]  # each time that the loop names it

    @property
    def place(self) -> Node:
        return self.places[0]

    @property
    def type(self) -> CType:
        return self.place.type

    @property
    def rounds(self) -> bool:
        return self.type.kind == "float" and self.operation in ("+", "*")

    def identity(self, is_finite: bool) -> str:
        """`is_finite`: the compiler may take it that no value is infinite or NaN."""
        if self.operation not in EXTREMES:
            return {"*": "1", "&": "-1"}.get(self.operation, "0")
        if self.type.kind == "float" and is_finite:
            return "-" * ("max" in self.operation) + _GREATEST[self.type.scalar]
        if self.type.kind == "float":
            return {"min": "INFINITY", "max": "-INFINITY"}.get(self.operation, "NAN")
        scalar = self.type.scalar.upper().replace("SHORT", "SHRT")
        if self.operation == "min":
            return f"{scalar}_MAX"
        return "0" if scalar[0] == "U" else f"{scalar}_MIN"

    def combined(self, editor: Editor, target: str, term: str) -> str:
        if self.operation in EXTREMES and self.type.kind == "float":  # as the user's code calls it
            return f"{target} = {self.operation}({target}, {term});"
        if self.operation in EXTREMES:
            return f"{target} = {editor.extreme(self.operation, target, term)};"
        return f"{target} {self.operation}= {term};"


@dataclass(frozen=True)
class Carried:
    folds: tuple[Fold, ...]
    selections: tuple[Selection, ...]

    def accesses(self, setting: Setting) -> list[Access]:
        places = (place for fold in self.folds for place in fold.places)
        return [access for place in places if (access := setting.survey.access_at.get(place))]


def carried_by(setting: Setting, loop: StridedLoop) -> Carried:
    """Raises CannotRewriteError if a trip hands on anything else, or the loop leaves more."""
    body, counters = loop.body, {counter.variable for counter in loop.counters}
    own = effects.declared_variables(body) | counters
    picked = [one for one in _selections(setting, body) if own.isdisjoint(one.variables)]
    own |= {variable for one in picked for variable in one.variables}
    folds = [*_folds(setting, loop, own)]
    folded = {root_lvalue(fold.place).variable for fold in folds}
    require_nothing_else(loop, {*own, *filter(None, folded)})
    in_header = set().union(*map(effects.used_variables, loop.node.children[:-1]))
    if in_header & {*folded, *(variable for one in picked for variable in one.variables)}:
        raise CannotRewriteError("the loop's header reads its result", loop.node)
    if not (folds or picked):
        raise CannotRewriteError("the loop folds nothing", loop.node)
    return Carried(tuple(folds), tuple(picked))


def require_nothing_else(loop: StridedLoop, results: set[Variable]) -> None:
    """No trip takes up what another has set, and no later code does, but for these variables."""
    counters, after = {counter.variable for counter in loop.counters}, read_after(loop.node)
    changed = set().union(*map(effects.changed_variables, loop.trip_parts)) - results - counters
    held = effects.read_before_set(Node("block", 0, 0, children=loop.trip_parts)) | after
    started = effects.changed_variables(loop.node.children[0]) - results
    for variable in sorted(changed & held | (counters | started) & after, key=_position):
        raise CannotRewriteError(f"the loop hands {variable.name} on, and it is no fold", loop.node)


def _position(variable: Variable) -> int:
    return variable.start


def _selections(setting: Setting, body: Node) -> Iterator[Selection]:
    """Of integers, the greatest alone is a fold. Floats that are equal may yet differ."""
    moving = effects.set_variables(body.parent or body)
    found = selections(setting.unit, body)
    for variable in sorted(effects.changed_variables(body), key=_position):
        kept = accumulator(setting.unit, body, variable) if variable.type.kind == "float" else None
        if kept and kept.operation in ("<", ">") and not (kept.is_read or kept.restarts):
            only, *others = kept.updates
            if not others and only.children[1].kind == "conditional":
                found.append(Selection((only,), only.children[0], kept.operation))
    for one in found:
        is_fold = (
            len(one.variables) == 1 and one.key and one.key.variable and one.key.type.kind == "int"
        )
        is_plain = all(v.type.is_number and v.type.space == "private" for v in one.variables)
        drifts = one.key is None or effects.used_variables(one.key) & moving - {*one.variables}
        if is_plain and not (drifts or (is_fold and _is_extreme(setting, body, one.variables[0]))):
            yield one


def _is_extreme(setting: Setting, body: Node, variable: Variable) -> bool:
    kept = accumulator(setting.unit, body, variable)
    return bool(kept and kept.operation in ("<", ">") and not (kept.is_read or kept.restarts))


def _folds(setting: Setting, loop: StridedLoop, own: set[Variable]) -> Iterator[Fold]:
    """Places in one variable or buffer may be the same place, and must then fold alike."""
    body, access_at = loop.body, setting.survey.access_at
    moving = set(effects.set_variables(loop.node))  # the header goes with the loop
    by_holder: dict[Variable, list[Node]] = {}
    for change in (node for node in body.walk() if node.changes_operand):
        access, root = access_at.get(change.children[0]), root_lvalue(change.children[0])
        holders = access.objects if access else [root.variable]
        if len(holders) == 1 and holders[0] and holders[0] not in own:
            by_holder.setdefault(holders[0], []).append(change)
    for holder, changes in by_holder.items():
        if holder.type.kind == "int" and _is_extreme(setting, body, holder):
            kept = accumulator(setting.unit, body, holder)
            assert kept
            operation = "min" if kept.operation == "<" else "max"
            found = [
                Fold(operation, kept.updates, (*sorted(kept.own_uses, key=lambda n: n.start),))
            ]
        else:
            found = _by_place(changes)
        places = {place for fold in found for place in fold.places}
        named = {root_lvalue(place) for place in places}
        if holder.type.kind == "pointer" or holder.type.space != "private":
            touching = (
                a.node for a in effects.accesses_in(setting.survey, body) if holder in a.objects
            )
            is_all = places.issuperset(touching)
        else:
            is_all = all(node in named for node in body.walk() if node.variable is holder)
        is_still = all(_is_steady(setting, place, moving - {holder}, holder) for place in places)
        are_alike = len({fold.operation for fold in found}) == 1
        if found and is_all and is_still and (are_alike or _are_apart(setting, found)):
            yield from found


def _are_apart(setting: Setting, folds: list[Fold]) -> bool:
    """As `box.low` and `box.high` are, or `range[0]` and `range[1]`."""

    def path(node: Node) -> tuple[object, ...] | None:
        if node.kind == "name":
            return (node.variable,)
        key = (
            node.op if node.kind == "member" else node.children[-1].value if node.children else None
        )
        outer = node.kind in ("member", "index") and key is not None and path(node.children[0])
        return (*outer, key) if outer else None

    paths = {path(fold.place) for fold in folds}
    has_one_root = len({one[0] if one else None for one in paths}) == 1 and None not in paths
    return has_one_root and len(paths) == len(folds) and "union" not in setting.unit.text


def _by_place(changes: list[Node]) -> list[Fold]:
    """Empty unless each is a fold's update."""
    found: dict[object, Fold] = {}
    for change in changes:
        place = change.children[0]
        key = form(place)
        places = tuple(node for node in change.walk() if form(node) == key)
        operation = _operation(change, key) if change.is_statement else None
        known = found.get(key, Fold(operation or "", (), ()))
        if operation != known.operation or len(places) != 1 + (change.op == "="):
            return []
        found[key] = Fold(known.operation, (*known.updates, change), known.places + places)
    return [*found.values()]


def _is_steady(setting: Setting, place: Node, moving: set[Variable], holder: Variable) -> bool:
    ctype = place.type
    inner = [part for node in place.walk() if node.kind == "index" for part in node.children[1:]]
    is_number = (
        ctype.is_number and ctype.size >= 4 and ctype.scalar != "half" and not ctype.volatile
    )
    is_moved = holder.type.kind == "pointer" and holder in setting.changed
    reads = any(
        effects.reads_memory(part) or holder in effects.used_variables(part) for part in inner
    )
    acts = effects.has_effects(setting.unit, place) or holder in setting.escaped
    return is_number and not (effects.used_variables(place) & moving or is_moved or reads or acts)


def _operation(change: Node, key: object) -> str | None:
    if change.kind == "unary":
        return "+"
    target, value = change.children
    if change.op == "=":
        return operation_from(value, lambda node: form(node) == key)
    # `whole += 0.5f` truncates at every step.
    truncates = target.type.kind == "int" and value.bare.type.kind == "float"
    return None if truncates else OPERATORS.get(change.op[:-1])
