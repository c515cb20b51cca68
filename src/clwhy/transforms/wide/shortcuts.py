"""Tells the compiler what has been proved of the lanes, so that it can drop their work."""

import re
from collections.abc import Sequence

from clwhy.analysis.effects import accesses_in, has_effects, is_pure, set_variables
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.tree import Node
from clwhy.transforms.wide.numbers import (
    at,
    atoms,
    constant_part,
    of,
    operand,
    points,
    small_part,
    steps_of,
    written,
)
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.windows import Window


def shared_divisions(reader: LaneReader, statements: Sequence[Node]) -> dict[Node, str]:
    """Written alike in each lane, such as `first / width`, a compiler makes one of them."""
    own = {variable.name for node in statements for variable in set_variables(node)}
    texts = {}
    for node, value in reader.divisions.items():
        text = operand(value.amount) if all(atom.name for atom in atoms(value.amount)) else ""
        is_plain = text and own.isdisjoint(re.findall(r"\w+", text))
        is_plain = is_plain and is_pure(reader.setting.survey, node)
        if is_plain and reader.numbers.holds_always(value.needs):
            reader.numbers.rely_on(value.needs)
            texts[node] = text if node.type.scalar == "int" else f"({node.type.scalar}){text}"
    return texts


def shortcuts(reader: LaneReader, windows: Sequence[Window]) -> dict[Node, str]:
    """For each test of a border, what goes before it: `lane > 0 ||`, say, for `x > 0`."""
    served = [place for window in windows for place in window.served]
    unrolled = steps_of(*(place.shift for place in served)) | {reader.lane}
    numbers, found = reader.numbers, {}
    for node, value in reader.comparisons.items():
        if not (
            value.ways and _guards_an_access(reader, node) and numbers.holds_always(value.needs)
        ):
            continue
        for outcome, way in enumerate(value.ways):
            need, *others = way.needs - value.needs or [of(-1)]
            steps = steps_of(need)
            if others or reader.lane not in steps or not steps <= unrolled:
                continue
            every = list(points(steps))
            inner = [point for point in every if numbers.holds(need, point)]
            if len(every) / 3 < len(inner) < len(every) and steps == steps_of(small_part(need)):
                numbers.rely_on(value.needs)
                numbers.rely_on([need], inner)
                small = small_part(need) - of(constant_part(need))
                least = min(at(small, point) for point in inner)
                found[node] = _ahead_of_test(small, least, bool(outcome))
    return found


def _guards_an_access(reader: LaneReader, test: Node) -> bool:
    setting = reader.setting
    branch = next((o for o in test.ancestors() if o.op not in ("&&", "||", "!")), test)
    is_guard = branch.kind == "if" or (
        branch.kind == "conditional" and accesses_in(setting.survey, branch)
    )
    return bool(is_guard) and not (
        has_effects(setting.unit, test) or accesses_in(setting.survey, test)
    )


def _ahead_of_test(small: Polynomial, least: int, outcome: bool) -> str:
    """The test has that outcome where `small` is at least `least`."""
    if any(factor > 0 for _, factor in small.terms):
        return f"{written(small)} >= {least} ||" if outcome else f"{written(small)} < {least} &&"
    return f"{written(-small)} <= {-least} ||" if outcome else f"{written(-small)} > {-least} &&"
