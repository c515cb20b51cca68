"""Puts off the work-items that take a long path, and then runs them together in full waves."""

import itertools

from clwhy.analysis.effects import accesses_in, declared_variables, used_variables, with_callees
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import counted_loop
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.branches import arms, ends_in_return
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.ndrange.ids import operand
from clwhy.transforms.ndrange.outline import Outline
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.printing import BARRIER, FULL_BARRIER
from clwhy.transforms.setting import Setting, Site

_LOOP_WEIGHT = 30


class Compact(Transform, frozen=True):
    """A group runs a batch of ids, lists those that take the long path, then runs these again.

    That path is a branch's costlier arm, or a loop of more than the usual trips.
    Groups beyond the last batch have nothing to do, so the global size can stay.
    """

    branch: Site
    batch: int
    group: int
    usual_trips: int = 0

    def rewrite(self, setting: Setting) -> Applied:
        if not self.group <= self.batch <= 1 << 16:
            raise CannotRewriteError("the batch is smaller than the group, or too large")
        setting.require(Divisible(global_size(0), number(self.group)))
        branch, batch = setting.at(self.branch, "if"), self.batch
        outline = Outline(setting, 0)
        editor = outline.editor
        allow_putting_off(setting, outline, branch, self.usual_trips)
        queue, count, first, k = map(editor.fresh, ("queue", "queued", "first", "turn"))
        size = editor.fresh("batch")
        left = f"sub_sat(get_global_size(0), {first})"
        turns = f"for (int {k} = get_local_id(0); {k} < {{}}; {k} += get_local_size(0))".format
        lines = [
            "// The items that take the long path wait in a queue, and then run in full waves.",
            f"local ushort {queue}[{batch}];",
            f"local int {count};",
            f"size_t {first} = get_group_id(0) * {batch};",
            "if (get_local_id(0) == 0)",
            f"\t{count} = 0;",
            BARRIER,
            # An idle group does not return early: PoCL 3.1 miscompiles the loops behind that.
            f"int {size} = {editor.extreme('min', left, f'(size_t){batch}')};",
            turns(size),
            f"\tif ({outline.call(f'{first} + {k}', 'true')})",
            f"\t\t{queue}[atomic_inc(&{count})] = {k};",
            FULL_BARRIER,  # another work-item may go on to store what this one has loaded
            turns(count),
            f"\t{outline.call(f'{first} + {queue}[{k}]', 'false')};",
        ]
        group = (self.group, *[1] * (setting.dimensions - 1))
        return Applied(outline.source(lines, "bool"), setting.same_launch.with_group(group))


def allow_putting_off(setting: Setting, outline: Outline, branch: Node, usual_trips: int) -> None:
    """Where its last argument is true, the function then returns true in place of the long path."""
    editor, last = outline.editor, setting.body.children[-1]
    head, tests = _long_path(setting, outline, branch, usual_trips)
    _require_repeatable(setting, head)
    test = " && ".join([outline.add_parameter("bool", "put_off"), *tests])
    editor.surround(head, [f"if ({test})", f"{outline.step}return true;"])
    returns = [node for node in setting.body.walk() if node.kind == "return"]
    if any(node.children for node in returns):
        raise CannotRewriteError("the kernel returns a call")
    for node in returns:
        editor.wrap(node.start, node.start + len("return"), "", " false")
    if last.kind != "return":
        editor.surround(last, after=["return false;"])


def _long_path(
    facts: Facts, outline: Outline, branch: Node, usual_trips: int
) -> tuple[Node, list[str]]:
    """The statement before which a work-item is put off, and on what further condition."""
    if branch.kind == "if":
        head = max(arms(branch), key=lambda arm: _weight(facts, arm))[0]
        while head.kind == "block" and head.children:
            head = head.children[0]
        return head, []
    head = next(node for node in (branch, *branch.ancestors()) if node.is_statement)

    def ahead(node: Node) -> str:
        """Its text, to be worked out once more before the statement."""
        acts = any(part.changes_operand for part in with_callees(facts.survey, node))
        stores = any(access.stores for access in accesses_in(facts.survey, node))
        if acts or stores or used_variables(node) & declared_variables(head):
            raise CannotRewriteError("the test cannot be made ahead of its statement")
        return operand(outline.editor, node, outline.texts)

    if loop := counted_loop(branch):
        low, high = (loop.first, loop.bound)[:: loop.sign]
        span = ahead(high) if low.value == 0 else f"{ahead(high)} - {ahead(low)}"
        return head, [f"{span} > {usual_trips}"]
    if branch.kind != "conditional" or not _is_always_computed(branch, head):
        raise CannotRewriteError("the long path has no one beginning")
    test, *sides = branch.children
    negation = "!" if _weight(facts, sides[:1]) < _weight(facts, sides[1:]) else ""
    return head, [negation + ahead(test)]


def _is_always_computed(node: Node, statement: Node) -> bool:
    between = (outer for outer in node.ancestors() if statement in (outer, *outer.ancestors()))
    optional = any(o.kind == "conditional" or o.op in ("&&", "||", ",") for o in between)
    return not optional and statement.kind in ("declare", "assign")


def _weight(facts: Facts, statements: list[Node]) -> int:
    parts = (part for statement in statements for part in with_callees(facts.survey, statement))
    return sum(_LOOP_WEIGHT ** any(o.kind in LOOPS for o in part.ancestors()) for part in parts)


def _require_repeatable(facts: Facts, head: Node) -> None:
    """All that runs before `head` runs twice, so it must leave no trace."""
    if facts.body not in head.ancestors() or facts.survey.unseen:
        raise CannotRewriteError("the branch lies in a helper, or the kernel has unseen effects")
    if any(node.kind == "goto" for node in facts.body.walk()):
        raise CannotRewriteError("the kernel jumps")
    before = []
    for inner, outer in itertools.pairwise((head, *head.ancestors())):
        if outer.kind not in ("block", "if"):
            raise CannotRewriteError("the branch lies in a loop")
        position = outer.children.index(inner)
        before += outer.children[: position if outer.kind == "block" else 1]
    for node in before:
        parts = node.children if node.kind == "if" else [node]
        passed = [part for part in parts if node.kind != "if" or not ends_in_return(part)]
        accesses = [access for part in passed for access in accesses_in(facts.survey, part)]
        if any(access.stores and access.space != "private" for access in accesses):
            raise CannotRewriteError("the kernel stores before the branch")
