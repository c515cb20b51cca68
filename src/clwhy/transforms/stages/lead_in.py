"""The code on the way to a loop that the loop needs, so that another kernel can run it too."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access, memory_type
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.pointers import inner_lvalue, root_lvalue
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.declarators import declarator_of
from clwhy.transforms.printing import Exchange, nested, printed, statement_lines
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.writing import sized_names

_INSIDE = ("private", "generic")
_DECLARES_TYPE = re.compile(r"\btypedef\b|\b(enum|struct|union)\s*\w*\s*{")


@dataclass(frozen=True)
class Branch:
    """All that follows it runs only if the test comes out so."""

    test: Node
    holds: bool


class LeadIn:
    """`wanted` are the variables whose values the loop starts from; `named` all that it names."""

    def __init__(
        self,
        setting: Setting,
        loop: Node,
        wanted: Iterable[Variable],
        named: Iterable[Variable],
        settled: Collection[Node] = (),
    ):
        """The tests in `settled` are known to let the work-item through."""
        if _DECLARES_TYPE.search(setting.unit.text, setting.body.start, setting.body.end):
            raise CannotRewriteError("the kernel has types of its own, which another would lack")
        self._setting = setting
        self.steps: list[Node | Branch] = []  # statements, single declarators and branches
        self.named = set(named)
        self._live, self._bare = set(wanted), set[Node]()
        for one in way_back(setting, loop):
            if isinstance(one, Branch):
                if one.test not in settled:
                    self._keep(one, one.test)
            else:
                for part in one.children[::-1] if one.kind == "declare" else [one]:
                    self._consider(part)
        self.steps.reverse()
        require_unaliased(setting, self.named, loop)
        sized = set().union(*(sized_names(setting.unit, part) for part in [*self.code, loop]))
        own = {*effects.declared_variables(setting.body), *setting.parameters}
        for name in sorted(sized & {one.name for one in own - self.named}):
            raise CannotRewriteError(f"the code needs {name} only for its size", loop)

    @property
    def code(self) -> list[Node]:
        kept = (one for one in self.steps if one not in self._bare)
        return [one.test if isinstance(one, Branch) else one for one in kept]

    @property
    def branches(self) -> bool:
        return any(isinstance(one, Branch) for one in self.steps)

    def lines(self, editor: Editor, exchange: Exchange, then: list[str], step: str) -> list[str]:
        """With the lines of `then` where the loop was."""
        lines, done = then, set[Node]()
        for one in reversed(self.steps):
            if isinstance(one, Branch):
                test = printed(editor, one.test, exchange)
                lines = nested(f"if ({test})" if one.holds else f"if (!({test}))", lines, step)
            elif one.kind != "variable":
                lines = statement_lines(editor, one, exchange) + lines
            elif (whole := one.parent) and whole not in done:
                if all(
                    part in self.code or (part in self._bare and not part.children)
                    for part in whole.children
                ):
                    done.add(whole)
                    lines = statement_lines(editor, whole, exchange) + lines
                else:
                    lines = [self._declared(editor, one, exchange), *lines]
        return lines

    def _declared(self, editor: Editor, declarator: Node, exchange: Exchange) -> str:
        variable = declarator.variable
        assert variable
        written = declarator_of(editor, declarator)
        if declarator in self._bare or not declarator.children:
            return f"{written.assignable.of(variable.name)};"
        return f"{written.of(variable.name)} = {printed(editor, declarator.children[0], exchange)};"

    def _consider(self, part: Node) -> None:
        sets = effects.set_variables(part)
        if part.kind == "variable" and not (sets & self._live):
            if part.variable in self.named:
                self.steps.append(part)
                self._bare.add(part)
        elif sets & self._live:
            is_whole = (part.kind, part.op) == ("assign", "=") and part.children[0].kind == "name"
            self._live -= {part.children[0].variable if is_whole else part.variable}
            self._keep(part, part)

    def _keep(self, step: Node | Branch, code: Node) -> None:
        self.steps.append(step)
        self._live |= effects.read_before_set(code)
        self.named |= effects.used_variables(code)


def require_unaliased(setting: Setting, variables: set[Variable], loop: Node) -> None:
    """Of those that outlive a trip: only their own names change them."""
    for variable in variables - effects.declared_variables(loop):
        is_private = variable.type.space == "private" and memory_type(variable).space != "local"
        points_inside = variable.type.kind == "pointer" and memory_type(variable).space in _INSIDE
        if is_private and (
            variable in setting.escaped or points_inside or _is_lent(setting, variable)
        ):
            raise CannotRewriteError(f"a pointer may change {variable.name}", loop)


def way_back(setting: Setting, loop: Node) -> Iterator[Node | Branch]:
    """What a work-item passes on its way to the loop, the last first."""
    if effects.body_of(loop) is not setting.body:
        raise CannotRewriteError("the loop is in a helper", loop)
    for inner, outer in itertools.pairwise([loop, *loop.ancestors()]):
        if outer.kind == "if" and inner is not outer.test:
            if any(node.changes_operand for node in outer.test.walk()):
                raise CannotRewriteError("a test on the way to the loop changes something", outer)
            yield Branch(outer.test, inner is outer.children[1])
        elif outer.kind == "block":
            for one in outer.children[: outer.children.index(inner)][::-1]:
                yield _early_return(one) if has_jump(one) else one
        else:
            raise CannotRewriteError("the loop is itself repeated, or in a switch", loop)


def read_after(loop: Node) -> set[Variable]:
    """The variables whose value at the loop's end may be read."""
    later = [
        one
        for inner, outer in itertools.pairwise([loop, *loop.ancestors()])
        if outer.kind == "block"
        for one in outer.children[outer.children.index(inner) + 1 :]
    ]
    return effects.read_before_set(Node("block", 0, 0, children=later))


def require_read_only(
    setting: Setting, code: Iterable[Node], spared: Collection[Access] = (), together: bool = False
) -> None:
    """The code reads only what the kernel never writes, so an earlier launch sees the same.

    With `together`, it may also synchronise, and use local memory.
    """
    survey, read = setting.survey, set[Variable]()
    written = {buffer for one in survey.accesses if one.stores for buffer in one.objects}
    if survey.foreign or any(not node.is_opaque for node in survey.unseen):
        raise CannotRewriteError("not all that the kernel reads and writes is known")
    for part in code:
        if effects.has_unseen_effects(survey, part):
            raise CannotRewriteError("the code has effects that cannot be repeated", part)
        if not together and effects.synchronises(survey, part):
            raise CannotRewriteError("the code works together with its group", part)
        for access in effects.accesses_in(survey, part):
            is_own = access.space == "private" or (together and access.space == "local")
            if is_own or access in spared:
                read.update(access.objects * (not is_own))
                continue
            name = access.objects[0].name
            if access.stores:
                raise CannotRewriteError(f"the code also writes {name}", access.node)
            is_shared = access.space == "local" or access.operand_type.volatile
            if is_shared or written.intersection(access.objects):
                raise CannotRewriteError(f"the code reads {name}, which may change", access.node)
            read.update(access.objects)
    setting.require_no_alias([one for one in read if memory_type(one).space != "local"])


def remove_leftovers(
    setting: Setting, editor: Editor, lead_in: LeadIn, gone: Node, kept: Iterable[Node]
) -> None:
    """The declarations and assignments that served only the code that is gone."""
    dead = set(gone.walk()).difference(*(part.walk() for part in kept))
    steps = [one for one in lead_in.steps if isinstance(one, Node)]
    removed: list[Node] = []
    for declarator in (one for one in reversed(steps) if one.kind == "variable"):
        variable = declarator.variable
        own = [
            one for one in steps if one.kind == "assign" and one.children[0].variable is variable
        ]
        inside = {node for one in own for node in one.walk()}
        is_pure = all(
            not effects.has_effects(setting.unit, one.children[-1])
            for one in [declarator, *own]
            if one.children
        )
        if is_pure and all(use in dead or use in inside for use in setting.uses[variable]):
            removed += [declarator, *own]
            dead |= inside | set(declarator.walk())
    for one in dict.fromkeys(one.parent if one.kind == "variable" else one for one in removed):
        assert one
        if one.kind != "declare" or set(one.children) <= set(removed):
            editor.remove(one)
        else:
            for declarator in [part for part in one.children if part in removed][-1:]:
                editor.undeclare(declarator)


def _early_return(statement: Node) -> Branch:
    if statement.kind == "if" and len(statement.children) == 2:
        arm = statement.children[1]
        last = arm.children[-1] if arm.kind == "block" else arm
        if last.kind == "return" and not any(n.changes_operand for n in statement.test.walk()):
            return Branch(statement.test, False)
    raise CannotRewriteError("a jump on the way to the loop cannot be followed", statement)


def _is_lent(setting: Setting, variable: Variable) -> bool:
    """An array in it is used as a pointer."""
    parts = (node for node in setting.nodes if node.type.kind == "array" and node.kind != "list")
    return any(
        root_lvalue(part).variable is variable and inner_lvalue(part.parent) is not part
        for part in parts
        if part.parent and part.kind != "variable"
    )
