"""Finds the atomics that only add to a total, so that their order and grouping are free."""

import re
from dataclasses import dataclass

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import accesses_in, body_of, used_variables
from clwhy.analysis.operations import operations
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import Function, Node, Variable

_UPDATE = re.compile(r"(atom(?:ic)?_(?:fetch_)?)(add|sub|inc|dec|min|max|and|or|xor)(_explicit)?")
_LIMITS = {
    "int": ("INT_MIN", "INT_MAX"), "uint": ("0", "UINT_MAX"),
    "long": ("LONG_MIN", "LONG_MAX"), "ulong": ("0", "ULONG_MAX"),
}  # fmt: skip


@dataclass(frozen=True)
class Update:
    """An atomic on one buffer or array, whose result is dropped."""

    access: Access
    prefix: str  # "atomic_", "atom_" or "atomic_fetch_"
    verb: str  # as written: "inc"
    suffix: str

    @property
    def call(self) -> Node:
        return self.access.node

    @property
    def buffer(self) -> Variable:
        return self.access.objects[0]

    @property
    def scalar(self) -> str:
        return self.access.operand_type.scalar

    @property
    def operation(self) -> str:
        """The one that combines partial results."""
        return "add" if self.verb in ("sub", "inc", "dec") else self.verb

    @property
    def identity(self) -> str:
        least, most = _LIMITS[self.scalar]
        ones = "-1" if self.scalar in ("int", "long") else most
        return {"min": most, "max": least, "and": ones}.get(self.operation, "0")


def update_of(access: Access) -> Update | None:
    name = _UPDATE.fullmatch(access.node.op) if access.atomic else None
    if name is None or not access.node.is_statement or len(access.objects) != 1:
        return None
    update = Update(access, name[1], name[2], name[3] or "")
    return update if update.scalar in _LIMITS else None


def shared_counters(survey: Survey) -> list[Update]:
    """Updates of one global address by every work-item that reaches them."""
    facts = Facts(survey)
    return [
        update
        for update in filter(None, map(update_of, survey.accesses))
        if update.access.space == "global"
        and body_of(update.call) is facts.body
        and facts.is_same_for_all(update.access.operand)
    ]


def flag_stores(survey: Survey, buffer: Variable) -> list[Node]:
    """Statements such as `*changed = 1`, which all store one value in one global place.

    Empty unless they are all that the kernel does with the buffer.
    """
    facts, found = Facts(survey), []
    for access in (access for access in survey.accesses if buffer in access.objects):
        store = access.node.parent
        if store is None or (store.kind, store.op) != ("assign", "=") or access.loads:
            return []
        is_plain = access.space == "global" and not access.operand_type.volatile
        is_own = store.is_statement and body_of(store) is facts.body and access.objects == [buffer]
        parts = [*access.node.children, store.children[1]]
        if not (is_plain and is_own and all(map(facts.is_same_for_all, parts))):
            return []
        found.append(store)
    return found if len({survey.unit.text[one.start : one.end] for one in found}) == 1 else []


def float_additions(survey: Survey, buffer: Variable) -> list[Node]:
    """The calls of the usual compare-and-swap helper that adds a float to one global address.

    Empty unless they are all that the kernel does with the buffer.
    """
    unit = survey.unit
    bodies = {body_of(access.node) for access in survey.accesses if buffer in access.objects}
    helpers = [function for function in unit.functions.values() if function.body in bodies]
    if len(helpers) != 1 or not _adds_float(survey, helpers[0]):
        return []
    calls = [n for n in unit.nodes(survey.kernel) if (n.kind, n.op) == ("call", helpers[0].name)]
    facts = Facts(survey)
    are_plain = all(
        call.is_statement
        and body_of(call) is facts.body
        and facts.is_same_for_all(call.children[0])
        for call in calls
    )
    return [c for c in calls if are_plain and buffer in used_variables(c.children[0])]


def _adds_float(survey: Survey, function: Function) -> bool:
    """Its one store is a compare-and-swap in a loop, and its one operation adds its argument."""
    body, types = function.body, [parameter.type for parameter in function.parameters]
    assert body
    if len(types) != 2 or types[0].element is None or function.is_kernel:
        return False
    if {(t.scalar, t.width) for t in (types[0].element, types[1])} != {("float", 1)}:
        return False
    stores = [access.node for access in accesses_in(survey, body) if access.stores]
    computed = [one for node in body.walk() for one in operations(node) if one.type != "int"]
    arithmetic = [one.node for one in computed if one.kind != "other"]
    uses = [node for node in body.walk() if node.variable is function.parameters[1]]
    return (
        len(stores) == len(arithmetic) == len(uses) == 1
        and does(stores[0], "compare-exchange")
        and bool(loops_around(stores[0]))
        and arithmetic[0].op == "+"
        and uses[0].parent is arithmetic[0]
        and not any(node.kind in ("if", "conditional") for node in body.walk())
    )
