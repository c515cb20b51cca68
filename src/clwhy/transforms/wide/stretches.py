"""Sets a walker down in the middle of a kernel, for windows around a loop or a few statements."""

import re
from collections.abc import Sequence

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import (
    accesses_in,
    changed_variables,
    declared_variables,
    groups_interact,
    has_unseen_effects,
    synchronises,
    used_variables,
)
from clwhy.analysis.paths import enclosing
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.values import Way
from clwhy.transforms.wide.walker import Walker
from clwhy.transforms.wide.windows import Window, plan_windows
from clwhy.transforms.written_types import declaration


def walker_at(setting: Setting, statements: Sequence[Node], lanes: int) -> Walker:
    """With what the variables hold ahead of the statements."""
    first, survey = statements[0], setting.survey
    require_own_code(setting, [first])
    for node in statements:
        if synchronises(survey, node) or has_unseen_effects(survey, node) or setting.has_goto:
            raise CannotRewriteError(
                "the code waits for others, or has effects that are unknown", node
            )
    editor = Editor(setting.unit)
    walker = Walker(setting, editor, editor.fresh("lane"), lanes)
    walker.stop = first
    walker.run(setting.body)
    if len(walker.stops) != 1 or enclosing(survey, first)[-1] is not setting.body:
        raise CannotRewriteError("the code is reached in several ways", first)
    inner = set().union(*map(declared_variables, statements))
    outer = set().union(*map(used_variables, statements)) - inner
    if {variable.name for variable in inner} & {variable.name for variable in outer}:
        raise CannotRewriteError("two variables have the same name", first)
    walker.held, walker.way, walker.stop = walker.stops[0], Way(), None
    return walker


def windows_around(
    walker: Walker, parts: Sequence[Node], accesses: Sequence[Access], is_staged: bool = False
) -> list[Window]:
    """No access may cross a signal by which work-items hand each other its buffer."""
    survey = walker.setting.survey
    made = (access for part in parts for access in accesses_in(survey, part))
    if groups_interact(survey) and any(a.atomic or a.operand_type.volatile for a in made):
        written = {buffer for a in survey.accesses if a.stores for buffer in a.objects}
        walker.uses = [use for use in walker.uses or () if written.isdisjoint(use.access.objects)]
    return plan_windows(walker, accesses, is_staged)


def settle_all(walker: Walker, parts: Sequence[Node], saves: bool) -> dict[Variable, str]:
    """Returns the names of copies, for variables that change and whose first value stores need."""
    changed = set().union(*map(changed_variables, parts))
    used = set().union(*map(used_variables, parts)).difference(*map(declared_variables, parts))
    copies = {}
    for variable in sorted(filter(walker.is_followed, used), key=lambda one: one.start):
        if saves and variable in changed:
            copies[variable] = walker.editor.fresh(f"{variable.name}_start")
        walker.settle(variable, copies.get(variable))
    return copies


def copy_lines(setting: Setting, copies: dict[Variable, str], users: Sequence[str]) -> list[str]:
    words = set(re.findall(r"\w+", " ".join(users)))
    return [copy_of(setting, variable, name) for variable, name in copies.items() if name in words]


def copy_of(setting: Setting, variable: Variable, name: str) -> str:
    declared = declaration(setting.unit, variable).removesuffix(variable.name)
    return f"{declared}{name} = {variable.name};"
