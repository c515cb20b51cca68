"""The parts of a branch or a loop: its test, and the code on each side of it."""

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node

BRANCHES = ("if", "switch", "conditional", *LOOPS)


def arms(branch: Node) -> list[list[Node]]:
    """The statements on each side of an `if`. After an early return, the rest is one side."""
    if branch.kind != "if":
        raise CannotRewriteError("the branch is no if statement")
    sides = [[arm] for arm in branch.children[1:]]
    block = branch.parent
    if len(sides) == 1 and ends_in_return(branch.children[1]) and block and block.kind == "block":
        sides.append(block.children[block.children.index(branch) + 1 :])
    return [side for side in sides if side]


def ends_in_return(statement: Node) -> bool:
    if statement.kind == "block" and statement.children:
        return ends_in_return(statement.children[-1])
    return statement.kind == "return"
