"""Writes a recipe as code: the kernel's own statements, without all that it does not need."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from clwhy.analysis.effects import changed_variables, used_variables
from clwhy.analysis.paths import Guard
from clwhy.analysis.recipes import Recipe, loop_body
from clwhy.analysis.sharing import leaves
from clwhy.analysis.values.intervals import NEGATED
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.declared_arrays import element_of, lengths
from clwhy.transforms.printing import Exchange, nested, printed, statement_lines
from clwhy.transforms.written_types import declaration, type_of

_LOOSER_THAN_COMPARISON = ("&", "|", "^", "&&", "||", ",", *NEGATED)
Lines = list[str]


def text_of(editor: Editor, node: Node, exchange: Exchange) -> str:
    """On one line, where no comment forbids that."""
    text = printed(editor, node, exchange)
    return text if "//" in text else " ".join(text.split())


def operand_text(editor: Editor, node: Node, exchange: Exchange) -> str:
    text = text_of(editor, node, exchange)
    is_tight = node.bare.kind in ("name", "literal", "call", "index", "member", "unary")
    return text if is_tight else f"({text})"


def is_written(editor: Editor, node: Node, value: int) -> bool:
    """As that number, which no macro can then change."""
    while node.kind in ("convert", "cast", "list") and len(node.children) == 1:
        node = node.children[0]
    is_own = not editor.unit.expanded.token_at(node.start).is_from_macro
    return node.kind == "literal" and node.value == value and is_own


def declarator_line(editor: Editor, node: Node, exchange: Exchange | None) -> str:
    """One variable of a declaration. With no `exchange`, its initial value is left out."""
    variable = node.variable
    assert variable
    plain = Variable(variable.name, element_of(variable.type), variable.start, variable.end)
    has_value = bool(exchange and node.children)
    text = declaration(editor.unit, plain, const=has_value and plain.type.const)
    text += "".join(f"[{length}]" for length in lengths(editor, variable))
    if exchange and has_value:
        text += f" = {printed(editor, node.children[-1], exchange)}"
    return f"{text};"


@dataclass
class Copier:
    editor: Editor
    recipe: Recipe
    exchange: Exchange
    step: str  # of indentation
    before: dict[Node, Lines] = field(default_factory=dict)  # a step, or a statement
    after: dict[Node, Lines] = field(default_factory=dict)  # a statement
    # For loops whose trips are dealt out: what to write, given the lines of the body.
    dealt: Mapping[Node, Callable[[Lines], Lines]] = field(default_factory=dict)
    undeclared: set[Variable | None] = field(default_factory=set)  # they lie elsewhere

    def lines(self, body: Node) -> Lines:
        counters = {loop.children[2].children[0].variable for loop in self.dealt}
        own = (used_variables(code) for code in self.recipe.code if code not in self._headers)
        self._named = set().union(*own) - self.recipe.at_hand
        self._named -= {c for c in counters if not self._is_set(c)}
        self._named |= {step.variable for step in self.recipe.steps if step.variable}
        self._named -= self.undeclared
        in_sight = self._named | self.recipe.at_hand
        names = Counter(variable.name for variable in in_sight if variable)
        self._hides = any(count > 1 for count in names.values())
        return self._sequence(body.children)

    @property
    def _headers(self) -> set[Node]:
        return {part for loop in self.dealt for part in loop.children[:3]}

    def _is_set(self, variable: Variable | None) -> bool:
        return any(variable in changed_variables(s) for s in self.recipe.steps - self._headers)

    def _sequence(self, statements: list[Node]) -> Lines:
        lines: Lines = []
        for at, statement in enumerate(statements):
            lines += self.before.get(statement, [])
            lines += [*self._statement(statement), *self.after.get(statement, [])]
            tests = self.recipe.tests.get(statement)
            if tests and statement not in self.recipe.controls and not self._arms(statement):
                return lines + self._under(self._test(tests), self._sequence(statements[at + 1 :]))
        return lines

    def _inside(self, statement: Node) -> Lines:
        return self._sequence(statement.children if statement.kind == "block" else [statement])

    def _statement(self, node: Node) -> Lines:
        if node.kind == "block":
            return self._unwrapped(self._inside(node))
        if node.kind == "declare":
            return self._declaration(node)
        if node.kind == "if":
            return [*self.before.get(node.test, []), *self._branch(node)]
        if node.kind in LOOPS:
            return self._loop(node)
        is_kept = node in self.recipe.steps and node.kind != "return"
        return statement_lines(self.editor, node, self.exchange) if is_kept else []

    def _declaration(self, node: Node) -> Lines:
        steps, marked = self.recipe.steps, {*self.before, *self.after}
        is_named = all(one.variable in self._named for one in node.children)
        if is_named and steps.issuperset(node.children) and marked.isdisjoint(node.children):
            return statement_lines(self.editor, node, self.exchange)
        lines = []
        for one in node.children:
            lines += self.before.get(one, [])
            if (
                one.variable
                and one.variable in self._named
                and one.variable.type.space == "private"
            ):
                lines.append(
                    declarator_line(self.editor, one, self.exchange if one in steps else None)
                )
            lines += self.after.get(one, [])
        return lines

    def _arms(self, branch: Node) -> Lines:
        return [line for arm in branch.children[1:] for line in self._inside(arm)]

    def _branch(self, node: Node) -> Lines:
        if node not in self.recipe.controls:
            lines, tests = self._arms(node), self.recipe.tests.get(node)
            if tests:
                return self._under(self._test(tests), lines)
            return [*self._alone(node.test), *self._unwrapped(lines)]
        jumps = (jump for jump in node.walk() if leaves(jump, node))
        if node in self.recipe.tests and not self.recipe.steps.issuperset(jumps):
            raise CannotRewriteError("a branch both sets a shared value and leaves", node)
        then, *others = map(self._inside, node.children[1:])
        head = f"if ({self._printed(node.test)})"
        if not (others and others[0]):
            return nested(head, then, self.step)
        return [f"{head} {{", *self._indented(then), "} else {", *self._indented(others[0]), "}"]

    def _loop(self, node: Node) -> Lines:
        body, recipe = self._inside(loop_body(node)), self.recipe
        if node in self.dealt:
            return self.dealt[node](body)
        start, update = node.children[:3:2] if node.kind == "for" else (None, None)
        first = self._statement(start) if start else []
        if node not in recipe.controls:
            if node in recipe.entered and start:
                value = (start.children[0] if start.kind == "declare" else start).children[-1]
                counter, bound = node.test.children[0].bare, node.test.children[1]
                text = operand_text(self.editor, value, self.exchange)
                if value.bare.type.scalar != counter.type.scalar:
                    text = f"({type_of(self.editor.unit, counter)}){text}"
                limit = self._operand(bound, _LOOSER_THAN_COMPARISON)
                return self._under(f"{text} {node.test.op} {limit}", body)
            return self._unwrapped([*first, *self._alone(node.test), *body])
        test = self._printed(node.test) if node.test.kind != "empty" else ""
        if node.kind == "do":
            return ["do {", *self._indented(body), f"}} while ({test});"]
        if node.kind == "while":
            return nested(f"while ({test})", body, self.step)
        moved = self._printed(update) if update in recipe.steps else ""
        lines = nested(f"for ({first[-1] if first else ';'} {test}; {moved})", body, self.step)
        return ["{", *self._indented([*first[:-1], *lines]), "}"] if first[1:] else lines

    def _alone(self, test: Node) -> Lines:
        """A test that is needed only for what it assigns."""
        return [f"{self._printed(test)};"] * (test in self.recipe.steps)

    def _unwrapped(self, lines: Lines) -> Lines:
        return ["{", *self._indented(lines), "}"] if lines and self._hides else lines

    def _under(self, test: str, lines: Lines) -> Lines:
        return nested(f"if ({test})", lines, self.step) if lines else []

    def _indented(self, lines: Iterable[str]) -> Lines:
        return [self.step + line for line in lines]

    def _test(self, parts: list[Guard]) -> str:
        return " && ".join(self._part(part, len(parts) > 1) for part in parts)

    def _part(self, guard: Guard, is_joined: bool) -> str:
        test = guard.test
        if guard.holds:
            return (
                self._operand(test, ("||", ",") * is_joined) if is_joined else self._printed(test)
            )
        if test.kind == "binary" and test.op in NEGATED and test.children[0].type.kind == "int":
            left, right = (self._operand(side, _LOOSER_THAN_COMPARISON) for side in test.children)
            return f"{left} {NEGATED[test.op]} {right}"
        return (
            f"!{self._printed(test)}"
            if test.kind in ("name", "call", "index")
            else f"!({self._printed(test)})"
        )

    def _operand(self, node: Node, looser: tuple[str, ...]) -> str:
        is_loose = node.bare.kind in ("conditional", "assign") or node.bare.op in looser
        return f"({self._printed(node)})" if is_loose else self._printed(node)

    def _printed(self, node: Node) -> str:
        return text_of(self.editor, node, self.exchange)
