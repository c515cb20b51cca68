"""What one trip of a loop hands to the next, in the forms that may be regrouped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import accesses_in, has_effects, used_variables
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.reductions import combines, operation_of
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import COMPARISONS
from clwhy.frontend.tree import SCALAR_SIZES, Node, Unit, Variable

# `v = a * v + b`, and `v = max(v + a, b)` or its like. A run of such steps is one such step.
LINKED = ("linear", "floor", "ceiling")
Bounded = Callable[[Node, int, int], bool]  # whether the value is proved to lie between the two
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Accumulator:
    """Each change combines it with a term, or starts it afresh."""

    variable: Variable
    # As `Reduction` has it; "<" or ">" to keep a term that compares so; "" if it only restarts;
    # or one of LINKED.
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
    key: Node | None = None  # None: the last trip that sets them wins, or under `branch` the first
    comparison: str = ">="  # of a winner with the key
    branch: Node | None = None  # the `if` that tests them

    @property
    def variables(self) -> list[Variable]:
        return [v for one in self.assignments if (v := one.children[0].variable)]

    @property
    def last_wins(self) -> bool:
        return "=" in self.comparison


def form(node: Node, names: dict[Variable, Node] | None = None) -> tuple[object, ...]:
    """Equal for expressions that are written alike, with these in place of some variables."""
    if names and node.variable in names:
        return form(names[node.variable])
    parts = (form(child, names) for child in node.children)
    return node.kind, node.op, node.variable, node.value, node.type.scalar, *parts


def selections(unit: Unit, body: Node, lies_within: Bounded | None = None) -> list[Selection]:
    """`if (v > top) { top = v; at = i; }`, `if (a[i] > a[at]) at = i;`, `if (at < 0) at = i;`."""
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
            beaten = _beaten(unit, guard.test, given) if guard.holds else None
            if not (beaten or (lies_within and _is_latch(guard, given, lies_within))):
                continue
            own = {*(beaten[0] if beaten else guard.test).walk(), *(s.children[0] for s in steps)}
            if all(node in own for node in body.walk() if node.variable in given):
                key, comparison = beaten or (None, ">")
                found.append(Selection(tuple(steps), key, comparison, branch))
    return found


def winners_accesses(survey: Survey, selection: Selection) -> list[Access]:
    """Those that only a trip makes which beats the key."""
    if (branch := selection.branch) is None:
        return []
    parts = [guard.test for guard in conjuncts(Guard(branch.test, True))]
    sure = [not used_variables(part).isdisjoint(selection.variables) for part in parts].index(True)
    made = {form(one.node) for part in parts[: sure + 1] for one in accesses_in(survey, part)}
    behind = (accesses_in(survey, p) for p in (*parts[sure + 1 :], branch.children[1]))
    return [one for some in behind for one in some if one.stores or form(one.node) not in made]


def _is_latch(guard: Guard, given: dict[Variable, Node], lies_within: Bounded) -> bool:
    """Whether the assignments make a test such as `at < 0` or `!found` fail for good."""
    name, symbol, limit = guard.test, "!=", 0
    if name.kind == "binary" and isinstance(number := name.children[1].value, int):
        name, symbol, limit = name.children[0], name.op, number
    if name.type.size == 4 > name.bare.type.size and name.type.scalar == "int":
        name = name.bare  # promoted
    if name.variable not in given or name.type.kind != "int" or name.type.width > 1:
        return False
    value, top = given[name.variable], 1 << 64
    symbol = symbol if guard.holds else NEGATED.get(symbol, "")
    if isinstance(value.value, int):
        return symbol in COMPARISONS and not COMPARISONS[symbol](value.value, limit)
    above, below = (limit + 1, top), (-top, limit - 1)
    failing = {"<": [(limit, top)], "<=": [above], "==": [above, below]}.get(symbol, [])
    return any(lies_within(value, *ends) for ends in failing)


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
            operation = operation_of(change, variable) or _narrow_operation(change, variable)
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


def _narrow_operation(change: Node, variable: Variable) -> str:
    """Of `sum = (ushort)(sum + x)` or `any = any || x > 0`, which are worked out in ints."""
    value, ctype = change.children[-1], variable.type
    while value.kind in ("cast", "convert") and value.type.scalar == ctype.scalar:
        value = value.children[0]
    is_own = value.kind == "binary" and value.children[0].bare.variable is variable
    if change.op != "=" or not is_own or value.type.kind != "int" or ctype.kind != "int":
        return ""
    if ctype.scalar == "bool":  # the term may be skipped, and is now always worked out
        is_plain = not any(
            n.kind in ("index", "call", "member") or n.changes_operand or n.op == "*"
            for n in value.walk()
        )
        return value.op[0] if value.op in ("||", "&&") and is_plain else ""
    is_wide = value.children[0].type.size >= ctype.size
    return value.op if is_wide and value.op in ("+", "*", "&", "|", "^") else ""


def linear(unit: Unit, body: Node, variable: Variable) -> Accumulator | None:
    """A filter's state, a hash, or `run = x ? run + 1 : 0`."""
    changes, ctype = _changes(body, variable), variable.type

    def is_linear(node: Node) -> bool:
        parts = [child for child in node.children if variable in used_variables(child)]
        if node.variable is variable or not parts:
            return True
        free = [child not in parts for child in node.children]
        symbol = node.op.removesuffix("=") if node.kind == "assign" else node.op
        is_allowed = {
            "": True, "+": True, "-": True, "*": any(free), "fma": any(free[:2]),
            "mad": any(free[:2]), "mix": free[-1], "<<": free[-1],
            "/": free[-1] and ctype.kind == "float",
        }.get(symbol, False)  # fmt: skip
        if node.kind == "conditional":
            return free[0] and not has_effects(unit, node) and all(map(is_linear, parts))
        if ctype.scalar in ("int", "long"):  # another factor than 0 or 1 could overflow
            is_allowed &= symbol == "" or (symbol in ("+", "-") and len(parts) == 1)
        is_typed = all(n.type.scalar == ctype.scalar for n in (node, *parts))
        is_typed &= ctype.kind == "float" or all(c.type.kind == "int" for c in node.children)
        is_operation = node.kind in ("assign", "binary", "unary", "call") and not unit.callee(node)
        return is_allowed and is_typed and is_operation and all(map(is_linear, parts))

    is_plain = all(
        one.is_statement and not any(n.changes_operand for n in one.children[-1].walk())
        for one in changes
    )
    is_typed = ctype.scalar in SCALAR_SIZES and ctype.size >= 4 and ctype.width == 1
    if not (is_plain and is_typed and all(map(is_linear, changes))):
        return None
    if ctype.kind == "float" and any(_may_drop(change, variable) for change in changes):
        return None  # a factor of 0 would let a NaN or an infinity through
    return _linked(body, variable, "linear", changes, changes)


def _may_drop(change: Node, variable: Variable) -> bool:
    """As `v = 0` and `v = c ? v + x : 0` do with the old value."""
    values = change.children[1:] if change.op == "=" else []
    for node in change.walk():
        if node.kind == "conditional" and variable in used_variables(node):
            values += node.children[1:]
    return any(variable not in used_variables(value) for value in values)


def clamped(body: Node, variable: Variable) -> Accumulator | None:
    """Each trip adds to an int and keeps it on one side of a constant, as a queue's length."""
    changes, statements = _changes(body, variable), statements_of(body)
    jumps = any(node.kind in ("continue", "break", "return") for node in body.walk())
    if jumps or (variable.type.scalar, variable.type.width) != ("int", 1) or not changes:
        return None
    if not (found := clamp_of(changes[-1], variable)) or found.statement not in statements:
        return None
    sums = [*changes[:-1], *[changes[-1]] * (found.operand.variable is not variable)]
    for step in changes[:-1]:
        named = sum(node.variable is variable for node in step.walk())
        is_sum = (
            step.is_statement
            and named == 1 + (step.op == "=")
            and operation_of(step, variable) == "+"
        )
        acts = any(node.changes_operand for node in step.children[-1].walk())  # a term is repeated
        if not is_sum or acts or any(child.type.scalar != "int" for child in step.children):
            return None
    return _linked(body, variable, found.operation, changes, [*sums, found.statement])


class Clamp(NamedTuple):
    statement: Node
    operation: str  # "floor" or "ceiling"
    operand: Node  # the variable, or that plus a term
    limit: Node


def clamp_of(change: Node, variable: Variable) -> Clamp | None:
    """`v = max(v + x, 0);` or `if (v < 0) v = 0;`."""
    value, parent = change.children[-1], change.parent
    if change.op != "=" or parent is None:
        return None
    if value.kind == "call" and value.op in ("max", "min") and value.type.scalar == "int":
        operand, limit = sorted(value.children, key=lambda child: child.value is not None)
        named = [node for node in operand.walk() if node.variable is variable]
        is_sum = len(named) == 1 and (operand in named or combines(operand, variable) == "+")
        is_pure = not any(node.changes_operand for node in operand.walk())
        operation = "floor" if value.op == "max" else "ceiling"
        return (
            Clamp(change, operation, operand, limit)
            if is_sum and is_pure and limit.value is not None
            else None
        )
    branch = parent.parent if parent.kind == "block" and parent.children == [change] else parent
    if branch is None or branch.kind != "if" or len(branch.children) > 2 or value.value is None:
        return None
    test = branch.test.bare
    if (
        test.op not in _MIRRORED
        or test.children[0].variable is not variable
        or test.children[1].value != value.value
    ):
        return None
    return Clamp(branch, "floor" if "<" in test.op else "ceiling", test.children[0], value)


def _linked(
    body: Node, variable: Variable, operation: str, changes: list[Node], code: list[Node]
) -> Accumulator | None:
    if _is_changed_in_part(body, variable, changes):
        return None
    own = frozenset(node for one in code for node in one.walk() if node.variable is variable)
    return Accumulator(variable, operation, tuple(changes), (), own, is_read=True)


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
    if change.op != "=":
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
    (test, holds, _), *others = conjuncts(Guard(test, True))
    beaten = _beaten(unit, test, {variable: value}) if holds and not others else None
    if not beaten or beaten[0].variable is not variable or variable in used_variables(value):
        return None
    # Of floats, only a strict test that takes the term passes over NaN and keeps the first zero.
    if variable.type.kind == "float" and (is_turned or "=" in beaten[1]):
        return None
    return (_MIRRORED[beaten[1]] if is_turned else beaten[1])[0], [beaten[0], *reads]
