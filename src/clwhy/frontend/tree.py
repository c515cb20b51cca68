"""Our own small syntax tree. Offsets point into the expanded text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clwhy.frontend.expand import Expanded
from clwhy.frontend.outline import declarations, named_from
from clwhy.records.source import Location

Space = Literal["global", "constant", "local", "private", "generic"]
TypeKind = Literal["int", "float", "pointer", "array", "struct", "void", "opaque"]

# Children, where they have roles:
#   index (array, index)     member, swizzle (base)      call (arguments...)
#   binary, assign (left, right)     conditional (test, then, else)
#   if (test, then[, else])     for (start, test, step, body)     while (test, body)
#   do (body, test)     switch (test, body)     case, label (statement)
#   declare (variables...)      variable ([initial value])      return ([value])
# The op of a case is its number, or "default"; that of a range of them is empty.
# "cast" was written by the user and "convert" was implied. Parentheses leave no node.
# An opaque "other" is assembly, or code that clang refuses. Its children are its operands, or the
# variables that it names; those that it may change have their address taken.
NodeKind = Literal[
    "literal", "name", "unary", "binary", "assign", "conditional", "call", "index", "member",
    "swizzle", "cast", "convert", "list", "other", "block", "declare", "variable", "if", "for",
    "while", "do", "switch", "case", "label", "return", "break", "continue", "goto", "empty",
]  # fmt: skip
LOOPS = ("for", "while", "do")
JUMPS = ("return", "break", "continue", "goto")
_RESTRICT = re.compile(r"\b(__)?restrict(__)?\b")
SCALAR_SIZES = {
    "char": 1, "uchar": 1, "short": 2, "ushort": 2, "int": 4, "uint": 4, "long": 8, "ulong": 8,
    "half": 2, "float": 4, "double": 8,
}  # fmt: skip


class Field(NamedTuple):
    name: str
    offset: int
    type: CType


@dataclass(frozen=True)
class CType:
    kind: TypeKind
    spelling: str = ""  # as the user names it, without the address space
    size: int = 0
    alignment: int = 1
    scalar: str = ""  # "float" for float and float4
    width: int = 1  # of a vector
    space: Space = "private"  # where a value of this type lies
    const: bool = False
    volatile: bool = False
    element: CType | None = None  # of a pointer or an array
    fields: tuple[Field, ...] = ()

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float")

    @property
    def is_integer(self) -> bool:
        """A single one, or a bool."""
        return self.kind == "int" and self.width == 1

    @property
    def is_address(self) -> bool:
        return self.kind in ("pointer", "array")

    @property
    def scalar_size(self) -> int:
        return self.size // (4 if self.width == 3 else self.width)

    @property
    def stride(self) -> int:
        """The bytes between the elements of a pointer or an array."""
        return (self.element and self.element.size) or 1


VOID = CType("void")


@dataclass(eq=False)
class Variable:
    name: str
    type: CType
    start: int  # of the declaration
    end: int
    is_parameter: bool = False


@dataclass(eq=False, slots=True)
class Node:
    kind: NodeKind
    start: int
    end: int  # a statement's end takes in its semicolon, unless it is a bare expression
    type: CType = VOID
    children: list[Node] = field(default_factory=list, repr=False)
    op: str = ""  # an operator ("x++" is the postfix one), or a callee's, field's or lane's name
    variable: Variable | None = None
    value: int | float | None = None  # known at compile time
    parent: Node | None = field(default=None, repr=False)

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            if node.children:
                pending += node.children[::-1]

    def ancestors(self) -> Iterator[Node]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    @property
    def bare(self) -> Node:
        """Without the conversions that the compiler implied."""
        return self.children[0].bare if self.kind == "convert" else self

    @property
    def test(self) -> Node:
        """Of a branch or a loop; or the left operand of `&&` or `||`."""
        return self.children[self.kind in ("for", "do")]

    @property
    def is_statement(self) -> bool:
        """It stands where a statement does, so its value, if it has one, is dropped."""
        parent = self.parent
        if parent is None or parent.kind in ("block", "case", "label"):
            return True
        if parent.kind in ("if", "switch", "while"):
            return self is not parent.children[0]
        return parent.kind in ("for", "do") and self is not parent.children[1]

    @property
    def is_opaque(self) -> bool:
        """It may do anything with what it names, and may synchronise."""
        return self.kind == "other" and self.op == "opaque"

    @property
    def takes_address(self) -> bool:
        """Of children[0]."""
        return self.kind == "unary" and self.op == "&"

    @property
    def changes_operand(self) -> bool:
        """An assignment, an increment or a decrement of children[0]."""
        return self.kind == "assign" or (self.kind == "unary" and self.op[-2:] in ("++", "--"))


@dataclass(eq=False)
class Function:
    name: str
    start: int
    name_start: int
    end: int
    is_kernel: bool
    parameters: list[Variable]
    body: Node | None  # None: a prototype
    valid_signature: bool = True


class Skipped(NamedTuple):
    """Code that was not read: a statement, or a declaration at program scope."""

    start: int
    end: int
    reason: str
    function: str | None = None  # if it is a whole one
    is_kernel: bool = False


@dataclass(frozen=True)
class Unit:
    """A parsed program. With `errors`, only signatures can be trusted."""

    expanded: Expanded
    text: str  # the expanded text with its loop hints blanked
    declarations: list[Function]  # definitions and prototypes, in order
    functions: dict[str, Function]  # definitions
    constants: list[Variable]  # at program scope
    errors: list[str]
    skipped: list[Skipped] = field(default_factory=list)
    _walked: dict[Function, list[Node]] = field(default_factory=dict, repr=False, compare=False)
    _reached: dict[str, list[Function]] = field(default_factory=dict, repr=False, compare=False)

    def location(self, node: Node) -> Location:
        """An operator counts on its own line, which in a long expression is not the first."""
        infix = node.kind in ("binary", "assign")
        return self.expanded.location(self.operator_start(node) if infix else node.start)

    def operator_start(self, node: Node) -> int:
        return self.text.index(node.op, node.children[0].end)

    def statement_end(self, node: Node) -> int:
        """Past the semicolon, also for an expression that stands as a statement."""
        return node.end if node.type is VOID else self.text.index(";", node.end) + 1

    def spelling(self, node: Node) -> str:
        """The node as the user wrote it, on one line."""
        span = self.expanded.written(node.start, node.end)
        flat = self.expanded.flat.for_driver
        return " ".join((flat[slice(*span)] if span else self.text[node.start : node.end]).split())

    def is_restricted(self, parameter: Variable) -> bool:
        return bool(_RESTRICT.search(self.text[parameter.start : parameter.end]))

    def function_of(self, node: Node) -> Function:
        return next(f for f in self.functions.values() if f.start <= node.start < f.end)

    def callee(self, node: Node) -> Function | None:
        """The user's function that the node calls, if it does."""
        return self.functions.get(node.op) if node.kind == "call" else None

    def is_called(self, name: str) -> bool:
        nodes = (node for function in self.functions.values() for node in self.nodes_of(function))
        return any((node.kind, node.op) == ("call", name) for node in nodes)

    def reachable(self, kernel: str) -> list[Function]:
        """The kernel first, then all that it calls."""
        if kernel not in self._reached:
            found = [self.functions[kernel]]
            for function in found:
                for node in self.nodes_of(function):
                    if (callee := self.callee(node)) and callee not in found:
                        found.append(callee)
            self._reached[kernel] = found
        return list(self._reached[kernel])

    def other_kernels_reach(self, kernel: str) -> set[Function]:
        """The functions that the program's other kernels run. They may call this kernel too."""
        others = (f.name for f in self.functions.values() if f.is_kernel and f.name != kernel)
        reached = {function for other in others for function in self.reachable(other)}
        if self.skipped:
            unread = " ".join(self.text[one.start : one.end] for one in self.skipped)
            named = named_from(declarations(self.text), re.findall(r"\w+", unread))
            reached.update(f for f in self.functions.values() if f.name.partition("#")[0] in named)
        return reached

    def skipped_in(self, kernel: str) -> list[Skipped]:
        """The statements of the kernel and its helpers that are opaque."""
        reached = self.reachable(kernel) if self.skipped else []
        return [one for one in self.skipped if any(f.start <= one.start < f.end for f in reached)]

    def why(self, skipped: Skipped) -> str:
        return f"{self.expanded.location(skipped.start)}: {skipped.reason}"

    def called_unseen(self, kernel: str) -> set[str]:
        """The functions that its opaque statements may call."""
        if not (skipped := self.skipped_in(kernel)):
            return set()
        program = declarations(self.text)
        words = re.findall(r"\w+", " ".join(self.text[one.start : one.end] for one in skipped))
        return named_from(program, words) & {one.name for one in program}

    def nodes(self, kernel: str) -> Iterator[Node]:
        return itertools.chain.from_iterable(map(self.nodes_of, self.reachable(kernel)))

    def nodes_of(self, function: Function) -> list[Node]:
        assert function.body
        if function not in self._walked:
            self._walked[function] = list(function.body.walk())
        return self._walked[function]
