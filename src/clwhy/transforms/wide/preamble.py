"""Tells which of a kernel's first statements a work-item need run only once for all its lanes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    accesses_in,
    changed_variables,
    declared_variables,
    groups_interact,
    is_pure,
    set_variables,
    synchronises,
)
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.paths import Guard
from clwhy.analysis.pointers import root_lvalue
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import NoOffset
from clwhy.transforms.reach import written_span
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.tables import is_table

_OF_GROUP = ("get_local_id", "get_local_size", "get_group_id", "get_num_groups")
_OF_PLACE = ("get_group_id", "get_num_groups")


class Preamble:
    """A group may first work together, as to fill a table, if all groups of a row do the same."""

    def __init__(self, setting: Setting):
        self._setting, survey, body = setting, setting.survey, setting.body
        setting.require(NoOffset())
        spelled = [node for dimension in range(3) for node in self._id_reads(dimension)]
        self._spelled = {
            node for node in spelled if not set(spelled).intersection(node.ancestors())
        }
        self.reads = [node for node in self._id_reads(0) if node in self._spelled]
        waits = [n for n, node in enumerate(body.children) if synchronises(survey, node)]
        self.together = body.children[: max(waits, default=-1) + 1]
        self.keeps_group = bool(waits) or ids.uses_groups(setting)
        self.keeps_group |= (
            "work_group_size" in setting.unit.text[setting.kernel.start : body.start]
        )
        self._written = {v for access in survey.accesses if access.stores for v in access.objects}
        self._check()
        self._varying = self._spread()

    def _id_reads(self, dimension: int) -> list[Node]:
        own, setting = ids.item("get_global_id", dimension), self._setting
        found = ids.spellings(setting, own)
        return [n for n in found if n.op == "get_global_id" or setting.polynomial(n) != own]

    def _check(self) -> None:
        setting, survey = self._setting, self._setting.survey
        own = set(setting.body.walk())
        if not self.reads or any(d == 0 and n not in own for n, d in ids.id_calls(setting).items()):
            raise CannotRewriteError("the id is not read, or is read in a helper")
        for node in setting.nodes:
            is_unseen = node in survey.unseen and not does(node, "image")
            if is_unseen or node.kind == "goto" or does(node, "print", "sub-group", "collective"):
                raise CannotRewriteError("the kernel has effects that cannot be followed", node)
        for node in (node for node in setting.body.walk() if node.type.kind == "array"):
            root = root_lvalue(node).variable
            if root and root.is_parameter and node.parent and node.parent.kind != "index":
                raise CannotRewriteError("a lane may change an argument through a pointer", node)
        if groups_interact(survey):
            raise CannotRewriteError("the work-items talk to each other through memory")
        text = setting.program.flat.for_driver[slice(*written_span(setting.unit, setting.kernel))]
        if re.search(r"#\s*(define|undef|include)\b", text):
            raise CannotRewriteError("the kernel's body defines a macro")

    def steps(self, statement: Node) -> list[Node]:
        """The declarators or the assignment, if all that it does is to set variables."""
        survey = self._setting.survey
        if statement.kind == "declare":
            found = statement.children
            is_simple = all(step.variable and is_pure(survey, step) for step in found)
        else:
            found = [statement]
            is_simple = statement.changes_operand and statement.children[0].kind == "name"
            is_simple = is_simple and statement.children[0].type.space == "private"
            is_simple = is_simple and all(is_pure(survey, c) for c in statement.children)
        return found if is_simple else []

    def _parts(self, node: Node) -> Iterator[Node]:
        """Down to the global ids."""
        yield node
        for child in () if node in self._spelled else node.children:
            yield from self._parts(child)

    def _reads(self, node: Node, variables: set[Variable]) -> bool:
        return any(
            p in self.reads or (p.kind == "name" and p.variable in variables)
            for p in self._parts(node)
        )

    def _spread(self) -> set[Variable]:
        """The variables that each lane needs of its own."""
        setting = self._setting
        leading = {s for node in setting.body.walk() if node.is_statement for s in self.steps(node)}
        top = {
            s for s in leading if all(o.kind in ("declare", "block", "if") for o in s.ancestors())
        }
        shared = {part for node in self.together for part in node.walk()}
        found = {v for v in declared_variables(setting.body) if not _is_sharable(setting, v)}
        for variable, changes in setting.definitions.changes.items():
            is_conditional = any(
                c not in shared and (c not in top or _is_inner(c, variable)) for c in changes
            )
            found |= {variable} if is_conditional and not variable.is_parameter else set()
        while more := {
            variable
            for variable, changes in setting.definitions.changes.items()
            if variable not in found and not variable.is_parameter
            if any(self._reads(change, found) for change in changes)
        }:
            found |= more
        return found

    def is_shared(self, step: Node, deferred: Sequence[Node]) -> bool:
        """Whether it can run ahead of the steps that have been left to the lanes."""
        if step in self.together and not self.steps(step):
            return True
        targets = set_variables(step)
        if any(variable.type.space != "private" for variable in targets):
            return True
        theirs = self._varying.union(*map(set_variables, deferred))
        loads = (a for a in accesses_in(self._setting.survey, step) if a.space != "private")
        is_early = step in self.together or step.parent in self.together
        if (
            targets & theirs
            or self._reads(step, theirs)
            or any(does(n, "image") for n in step.walk())
        ):
            return False
        if not is_early and any(
            a.space != "local" and self._written.intersection(a.objects) for a in loads
        ):
            return False
        return not any(p.variable in targets for other in deferred for p in other.walk())

    def require_shared(self, statement: Node, deferred: Sequence[Node]) -> None:
        """Of one by which a group works together."""
        theirs = set().union(*map(set_variables, deferred))
        stores = (a for a in accesses_in(self._setting.survey, statement) if a.space == "global")
        is_read = any(
            p.variable in changed_variables(statement) for o in deferred for p in o.walk()
        )
        if self._reads(statement, theirs) or is_read or has_jump(statement):
            raise CannotRewriteError("the work-items of a group cooperate", statement)
        if any(self._written.intersection(access.objects) for access in stores):
            raise CannotRewriteError("the work-items of a group cooperate", statement)

    def require_fit(self, lanes: Sequence[Node]) -> None:
        """A lane's work is now done in another group, and by another of its work-items."""
        survey = self._setting.survey
        inside = {part for node in lanes for part in node.walk()}
        ahead = self.statements_before(lanes[-1]) if lanes else []
        steps = [s for node in ahead for s in self.steps(node) or [node] if s not in inside]
        tests = [
            step.test if step not in self.together and step.kind == "if" else step for step in steps
        ]
        guards = [test for test, step in zip(tests, steps, strict=True) if test is not step]
        for functions, users in ((_OF_GROUP, [*lanes, *guards]), (_OF_PLACE, self._cooperating())):
            tainted: set[Variable] = set()
            for step in tests:
                own = {v for v in set_variables(step) if v.type.space == "private"}
                tainted |= own if self._asks(step, functions, tainted) else set()
            if at := next((n for n in users if self._asks(n, functions, tainted)), None):
                raise CannotRewriteError("the kernel reads its group's ids or size", at)
        for node in lanes:
            is_early = node.parent in self.together or node in self.together
            made = [a for a in accesses_in(survey, node) if a.space != "private"]
            crosses = is_early and any(self._written.intersection(a.objects) for a in made)
            shares = any(a.space == "local" and (a.stores or is_early) for a in made)
            if synchronises(survey, node) or crosses or shares:
                raise CannotRewriteError("the work-items of a group cooperate", node)
        declared = {step.variable for step in [*steps, *lanes] if step.kind == "variable"}
        declared |= {*self._setting.kernel.parameters, *self._setting.unit.constants}
        names = {variable.name for variable in declared if variable}
        enumerators = {part.op for part in inside if part.kind == "name" and not part.variable}
        if len(names) < len(declared) or names & enumerators:
            raise CannotRewriteError("two variables have the same name")

    def _cooperating(self) -> list[Node]:
        return [node for node in self.together if not self.steps(node)]

    def _asks(self, node: Node, functions: Iterable[str], tainted: set[Variable]) -> bool:
        return any(
            (part.kind == "name" and part.variable in tainted)
            or (part.kind == "call" and part.op in functions and part.children[0].value == 0)
            for part in self._parts(node)
            if part not in self._spelled
        )

    def statements_before(self, statement: Node) -> list[Node]:
        """In the order of the source, with the branches around it."""
        found: list[Node] = []
        for inner in (statement, *statement.ancestors()):
            outer = inner.parent
            if outer and outer.kind == "block":
                found[:0] = outer.children[: outer.children.index(inner) + (inner is not statement)]
            elif outer and inner is not statement and inner.kind == "if" and inner not in found:
                found.insert(0, inner)
        return found

    def outer_variables(self, lanes: Sequence[Node]) -> list[Variable]:
        """Those that are declared ahead of the lanes."""
        own = set().union(*map(declared_variables, lanes))
        declared = sorted(declared_variables(self._setting.body) - own, key=lambda v: v.start)
        return [*self._setting.kernel.parameters, *declared]


def guard_of(statement: Node, is_last: bool) -> Guard | None:
    """What a work-item must pass to do anything more."""
    if statement.kind != "if" or len(statement.children) > 2:
        return None
    test, arm = statement.children
    if [part.kind for part in arm.walk() if part.kind != "block"] == ["return"]:
        return Guard(test, False)
    return Guard(test, True) if is_last else None


def _is_sharable(setting: Setting, variable: Variable) -> bool:
    ctype = variable.type
    if ctype.space != "private" or ((ctype.element or ctype).const and ctype.kind != "pointer"):
        return True
    is_simple = ctype.is_number or (
        ctype.kind == "pointer" and ctype.element is not None and ctype.element.space != "private"
    )
    return (is_simple and variable not in setting.escaped) or is_table(setting, variable)


def _is_inner(change: Node, variable: Variable) -> bool:
    """Whether a branch lies between the variable's declaration and the change."""
    return any(outer.kind == "if" and variable.start < outer.start for outer in change.ancestors())
