"""Finds the code that one work-item runs for its group, or for the launch."""

from dataclasses import dataclass

import numpy as np

from clwhy.analysis.effects import has_effects
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.together import Together
from clwhy.analysis.values.polynomial import Polynomial, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.preconditions import NoOffset
from clwhy.transforms.setting import Setting


@dataclass(frozen=True)
class Section:
    branch: Node  # `if (lane == 0) ...`, or `if (lane != 0) return;`
    statements: list[Node]
    leader: int  # its linear local id
    shared_tests: list[Guard]  # those that a group passes as one
    first_groups: list[int]  # the dimensions along which only the first group enters

    @property
    def last(self) -> Node:
        """Of the statements that the section takes up in its block."""
        return (
            self.branch if self.branch in self.statements[-1].ancestors() else self.statements[-1]
        )


def section_at(setting: Setting, branch: Node, lanes: Lanes, together: Together) -> Section:
    block, arm = branch.parent, statements_of(branch.children[1])
    if branch.kind != "if" or len(branch.children) > 2 or block is None or block.kind != "block":
        raise CannotRewriteError("the code is no section of one work-item", branch)
    leaves = [one.kind for one in arm] == ["return"] and block is setting.body
    statements = block.children[block.children.index(branch) + 1 :] if leaves else arm
    if not statements:
        raise CannotRewriteError("the code is no section of one work-item", branch)
    entering, shared, firsts = lanes.everyone, [], []
    for guard in conjuncts(Guard(branch.test, not leaves)):
        if (passes := lanes.truth(guard.test)) is not None:
            entering = entering & (passes == guard.holds)
        elif (dimension := _first_of_launch(setting, guard)) is not None:
            entering = entering & (lanes.local_ids(dimension) == 0)
            firsts.append(dimension)
        elif together.agree_on(guard.test) and not has_effects(setting.unit, guard.test):
            shared.append(guard)
        else:
            raise CannotRewriteError("the test may differ within a group", guard.test)
    if entering.sum() != 1 or lanes.count == 1:
        raise CannotRewriteError("the test does not pick one work-item of several", branch)
    if setting.body not in branch.ancestors():
        raise CannotRewriteError("the section lies in a helper", branch)
    if setting.has_goto or not (together.all_reach(branch) or setting.is_reached_by_all(branch)):
        raise CannotRewriteError("some work-items of the group may not get here", branch)
    return Section(branch, statements, int(np.argmax(entering)), shared, firsts)


def _first_of_launch(setting: Setting, guard: Guard) -> int | None:
    """The dimension of `get_global_id(d) == 0`, however that is spelled."""
    test = guard.test
    if has_effects(setting.unit, test):
        return None
    value, is_zero = setting.exact.polynomial(test), not guard.holds
    if test.kind == "binary" and test.op in ("==", "!=", ">"):
        left, right = map(setting.exact.polynomial, test.children)
        value = (
            left
            if right.constant == 0
            else right
            if left.constant == 0 and test.op != ">"
            else value
        )
        is_zero = guard.holds == (test.op == "==")
    for d in range(setting.dimensions) if is_zero else ():
        group, side, own = (
            Polynomial.of(WorkItem(f"get_{name}", d))
            for name in ("group_id", "local_size", "local_id")
        )
        if value in (Polynomial.of(WorkItem("get_global_id", d)), group * side + own):
            setting.require(NoOffset())
            return d
    return None
