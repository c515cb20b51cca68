"""What one trip of a loop hands to the next, in the forms that may be regrouped."""

from dataclasses import dataclass

from clwhy.analysis.effects import has_effects, used_variables
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.reductions import operation_of
from clwhy.frontend.tree import Node, Unit, Variable

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Accumulator:
    """Each change combines it with a term, or starts it afresh."""

    variable: Variable
    # As `Reduction` has it; "<" or ">" to keep a term that compares so; "" if it only restarts.
    operation: str
    updates: tuple[Node, ...]
    restarts: tuple[Node, ...]
    own_uses: frozenset[Node]  # its names within those
    is_read: bool  # by other code of the loop, which so needs a scan

    @property
    def rounds(self) -> bool:
        return self.variable.type.kind == "float" and self.operation in ("+", "*")


@dataclass(frozen=True)
class Selection:
    """Variables that one trip sets together, and that the loop reads only to beat the key."""

    assignments: tuple[Node, ...]
    key: Node | None = None  # None: the last trip that sets them wins
    comparison: str = ">="  # of a winner with the key

    @property
    def variables(self) -> list[Variable]:
        return [v for one in self.assignments if (v := one.children[0].variable)]

    @property
    def last_wins(self) -> bool:
        return "=" in self.comparison


def statements_of(node: Node) -> list[Node]:
    return node.children if node.kind == "block" else [node]


def form(node: Node, names: dict[Variable, Node] | None = None) -> tuple[object, ...]:
    """Equal for expressions that are written alike, with these in place of some variables."""
    if names and node.variable in names:
        return form(names[node.variable])
    parts = (form(child, names) for child in node.children)
    return node.kind, node.op, node.variable, node.value, node.type.scalar, *parts


def selections(unit: Unit, body: Node) -> list[Selection]:
    """`if (v > best) { best = v; at = i; }`, and `if (a[i] > a[at]) at = i;`."""
    found = []
    for branch in body.walk():
        if branch.kind != "if" or len(branch.children) > 2:
            continue
        steps = statements_of(branch.children[1])
        plain = [s for s in steps if (s.kind, s.op) == ("assign", "=") and s.children[0].variable]
        given = {v: s.children[1] for s in plain if (v := s.children[0].variable)}
        if (
            not steps
            or len(given) < len(steps)
            or any(has_effects(unit, v) for v in given.values())
        ):
            continue
        for guard in conjuncts(Guard(branch.test, True)):
            if not guard.holds or not (beaten := _beaten(unit, guard.test, given)):
                continue
            own = {*beaten[0].walk(), *(step.children[0] for step in steps)}
            if all(node in own for node in body.walk() if node.variable in given):
                found.append(Selection(tuple(steps), *beaten))
    return found


def last_value(body: Node, variable: Variable) -> Selection | None:
    changes = _changes(body, variable)
    is_plain = all(one.op == "=" and one.is_statement for one in changes)
    return Selection(tuple(changes)) if changes and is_plain else None


def accumulator(unit: Unit, body: Node, variable: Variable) -> Accumulator | None:
    changes, operations = _changes(body, variable), set[str]()
    uses = [node for node in body.walk() if node.kind == "name" and node.variable is variable]
    updates, restarts, own = [], [], set[Node]()
    for change in changes:
        inside = [node for node in change.walk() if node in uses]
        if kept := _keeps_better(unit, change, variable):
            operation, inside = kept[0], [change.children[0], *kept[1]]
        elif change.op == "=" and len(inside) == 1:
            restarts.append(change)
            own.update(inside)
            continue
        elif len(inside) == 1 + (change.op == "="):
            operation = operation_of(change, variable) or ""
        else:
            return None
        operations.add(operation)
        updates.append(change)
        own.update(inside)
    is_whole = not _is_changed_in_part(body, variable, changes)
    is_wrapped = variable.type.scalar == "bool" and operations - {"&", "|"}
    if "" in operations or len(operations) > 1 or not is_whole or is_wrapped:
        return None
    is_read = len(own) < len(uses) or not all(change.is_statement for change in changes)
    operation = operations.pop() if operations else ""
    return Accumulator(
        variable, operation, tuple(updates), tuple(restarts), frozenset(own), is_read
    )


def _changes(body: Node, variable: Variable) -> list[Node]:
    return [n for n in body.walk() if n.changes_operand and n.children[0].variable is variable]


def _is_changed_in_part(body: Node, variable: Variable, changes: list[Node]) -> bool:
    others = (n for n in body.walk() if (n.changes_operand or n.takes_address) and n not in changes)
    return any(root_lvalue(node.children[0]).variable is variable for node in others)


def _beaten(unit: Unit, test: Node, given: dict[Variable, Node]) -> tuple[Node, str] | None:
    """The side of a comparison that the assignments turn into the other."""
    if test.kind != "binary" or test.op not in _MIRRORED or has_effects(unit, test):
        return None
    left, right = test.children
    for key, rival, comparison in ((right, left, test.op), (left, right, _MIRRORED[test.op])):
        is_scalar = key.type.is_number and key.type.width == 1
        is_key = is_scalar and used_variables(key) & given.keys()
        if is_key and form(key, given) == form(rival):
            return key, comparison
    return None


def _keeps_better(unit: Unit, change: Node, variable: Variable) -> tuple[str, list[Node]] | None:
    """`if (x > top) top = x;` or `top = x > top ? x : top;`: the comparison, and the reads."""
    if change.op != "=" or not change.is_statement:
        return None
    value = change.children[1]
    branch = next(
        outer for outer in change.ancestors() if outer.kind != "block" or not outer.parent
    )
    reads, is_turned = [], False
    if value.kind == "conditional" and variable in (
        arms := [c.variable for c in value.children[1:]]
    ):
        is_turned = arms[0] is variable
        test, reads = value.test.bare, [value.children[2 - is_turned]]
        value = value.children[1 + is_turned]
    elif branch.kind == "if" and [statements_of(arm) for arm in branch.children[1:]] == [[change]]:
        test = branch.test.bare
    else:
        return None
    beaten = _beaten(unit, test, {variable: value})
    if not beaten or beaten[0].variable is not variable or variable in used_variables(value):
        return None
    # Of floats, only a strict test that takes the term passes over NaN and keeps the first zero.
    if variable.type.kind == "float" and (is_turned or "=" in beaten[1]):
        return None
    return (_MIRRORED[beaten[1]] if is_turned else beaten[1])[0], [beaten[0], *reads]
