"""Reads integers and addresses as polynomials, through the variables and helpers that make them.

A variable that is set once stands for its value. Any other stays a symbol; only a counted loop's
counter is then known to hold still within an iteration.

Signed arithmetic may not overflow. Unsigned arithmetic, conversions and left shifts wrap:
the exact reading shows each place where they can. The plain one shows those where they are likely
to, and reads the rest as whole numbers, which `Prover.is_exact` can then confirm.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    body_of,
    escaped_variables,
    has_effects,
    reads_memory,
    set_variables,
    used_variables,
)
from clwhy.analysis.pointers import address_operand
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.addresses import Address, address_of, address_reached
from clwhy.analysis.values.intervals import BITS
from clwhy.analysis.values.loops import counted_loops
from clwhy.analysis.values.polynomial import (
    Opaque,
    Polynomial,
    Symbol,
    WorkItem,
    apply,
    is_load,
    wrap_types,
    wrapped,
)
from clwhy.frontend.tree import CType, Node, Variable

_MOST_TERMS = 64


class Expressions:
    def __init__(self, survey: Survey, is_exact: bool = False):
        self.survey, self.unit, self.parameters = survey, survey.unit, survey.parameters
        self.definitions = survey.definitions
        self.changed, self.uses = self.definitions.changed, self.definitions.uses
        self._is_exact = is_exact
        self._known = _polynomials(survey, is_exact)
        self._reading: set[Node] = set()

    @cached_property
    def exact(self) -> Expressions:
        """The reading in C's own arithmetic. Ids and sizes are taken to fit in 31 bits."""
        return Expressions(self.survey, is_exact=True)

    def polynomial(self, node: Node) -> Polynomial:
        """An integer's value. A pointer's is in bytes, with its buffer as a symbol."""
        if node in self._known:
            return self._known[node]
        if isinstance(node.value, int):
            is_unsigned = self._is_exact and node.type.scalar == "ulong"
            return Polynomial.of(node.value % 2**64 if is_unsigned else node.value)
        if node in self._reading:  # a cycle
            return Polynomial.of(self._opaque(node, ()))
        self._reading.add(node)
        found = self._read(node)
        if len(found.terms) > _MOST_TERMS:
            found = Polynomial.of(self._opaque(node, ()))
        self._known[node] = found
        return found

    def address(self, access: Access) -> Polynomial:
        return self._address(address_reached(access))

    def offset(self, access: Access) -> Polynomial | None:
        """In bytes from the start of its one buffer or array."""
        address = self.address(access)
        if len(access.objects) != 1 or access.objects[0] not in address.symbols:
            return None
        owner = access.objects[0]
        moved = owner in self.changed and owner.type.kind == "pointer"
        return None if moved else address - Polynomial.of(owner)

    def unsteady(self, value: Polynomial, at: Node) -> set[Symbol]:
        """Its symbols that may change while the statement at `at` stays in one iteration."""
        counters = {loop.counter for loop in counted_loops(at.ancestors())}
        return {
            symbol
            for symbol in value.symbols - counters
            if is_load(symbol)
            or (
                isinstance(symbol, Variable)
                and symbol in self.changed
                and symbol.type.kind != "array"
            )
        }

    def is_invariant(self, node: Node, loop: Node) -> bool:
        """Whether it may be computed ahead of the loop, or behind it, with the same value."""
        if has_effects(self.unit, node) or reads_memory(node):
            return False
        return not used_variables(node) & (set_variables(loop) | escaped_variables(body_of(loop)))

    def is_same_for_all(self, node: Node) -> bool:
        """In a kernel's own body: whether it is made of constants and the kernel's arguments."""
        is_given = all(variable.is_parameter for variable in used_variables(node))
        asks = any(does(part, "query") for part in node.walk())
        return is_given and not asks and self.is_invariant(node, body_of(node))

    def sees_through(self, node: Node) -> bool:
        """Whether its value goes only into other polynomials, which then show what it does."""
        parent = node.parent
        if parent is None:
            return False
        assigns = (parent.kind, parent.op) == ("assign", "=")
        if holder := self.definitions.holder(parent.children[1] if assigns else node):
            is_kept = assigns and not parent.is_statement
            return not is_kept and self._variable(holder) != Polynomial.of(holder)
        if not _is_wide(parent.type) or self._opaque(parent, ()) in self.polynomial(parent).symbols:
            return False
        if wrap_types(self.polynomial(parent).symbol):
            return False
        return self._arithmetic(parent, tuple(map(self.polynomial, parent.children))) is not None

    def _read(self, node: Node) -> Polynomial:
        if node.type.kind == "array":
            return self._address(address_of(node))
        if node.kind == "name" and node.variable:
            return self._variable(node.variable)
        if node.takes_address:
            return self._address(address_of(node.children[0]))
        operands = tuple(map(self.polynomial, node.children))
        if not (_is_wide(node.type) or (self._is_exact and _wraps(node.type))):
            return Polynomial.of(self._opaque(node, operands))
        if found := self._arithmetic(node, operands) or self._bitwise(node, operands):
            return self._fitted(node, found) if node.type.is_integer else found
        return self._returned(node, operands) or apply(self._opaque(node, operands))

    def _fitted(self, node: Node, value: Polynomial) -> Polynomial:
        """The result of an operation or a conversion, as its type holds it."""
        scalar, source = node.type.scalar, node.children[0].type
        converts = node.kind in ("cast", "convert")
        if node.op == ">>" or not (converts or scalar[0] == "u" or node.op in ("<<", "mad24")):
            return value
        if converts and not self._is_exact and source.scalar == "uint" and node.type.size > 4:
            return wrapped(value, "uint") if self._may_fall_below_zero(value) else value
        is_known = self._is_exact and converts and _wraps(source)
        found = wrapped(value, scalar, source.scalar if is_known else "")
        symbol = found.symbol
        if self._is_exact or not (isinstance(symbol, Opaque) and wrap_types(symbol)):
            return found
        whole = symbol.operands[0]
        is_vast = any(abs(f) >> BITS[scalar] - (8 if m else 2) for m, f in whole.terms)
        return found if is_vast else whole

    def _may_fall_below_zero(self, value: Polynomial) -> bool:
        subtracts = any(factor < 0 for _, factor in value.terms)
        return subtracts and not value.symbols <= set(self.parameters)

    def _bitwise(self, node: Node, operands: tuple[Polynomial, ...]) -> Polynomial | None:
        """OpenCL C takes a shift's count modulo the width."""
        if self._is_exact and (node.kind, node.op) == ("unary", "~"):
            return Polynomial.of(-1) - operands[0]
        if node.kind != "binary" or node.op not in ("<<", ">>"):
            return None
        count = apply(Opaque("&", (operands[1], Polynomial.of(8 * node.type.size - 1))))
        if count.constant is None and not self._is_exact:
            return None
        if node.op == ">>":
            return apply(Opaque(">>", (operands[0], count)))
        return operands[0] * apply(Opaque("power of two", (count,)))

    def _scaled(self, index: Node, stride: int) -> Polynomial:
        """Addresses have 64 bits, so a vast index steps backwards."""
        value, is_unsigned = self.polynomial(index), self._is_exact and index.type.scalar == "ulong"
        return (wrapped(value, "long") if is_unsigned else value) * Polynomial.of(stride)

    def _returned(self, call: Node, operands: tuple[Polynomial, ...]) -> Polynomial | None:
        """The value of a helper that is one formula, as `at(row, col)` usually is."""
        helper = self.unit.callee(call)
        statements = helper.body.children if helper and helper.body else []
        if helper is None or [statement.kind for statement in statements] != ["return"]:
            return None
        result = statements[0].children[0]
        value = self.polynomial(result)
        moving = self.unsteady(value, result) & self.unsteady(value, call)
        if moving or any(part.changes_operand for part in result.walk()):
            return None
        return value.substituted(dict(zip(helper.parameters, operands, strict=False)))

    def _arithmetic(self, node: Node, operands: tuple[Polynomial, ...]) -> Polynomial | None:
        types = [child.type for child in node.children]
        match node.kind, node.op, operands:
            case "cast" | "convert", _, (value,) if types[0].kind != "float":
                return value
            case "unary", "-", (value,):
                return Polynomial() - value
            case "binary", "+" | "-", (left, right) if not all(t.is_address for t in types):
                if types[1].is_address:
                    left = self._scaled(node.children[0], types[1].stride)
                if types[0].is_address:
                    right = self._scaled(node.children[1], types[0].stride)
                return left + right if node.op == "+" else left - right
            case "call", name, _ if name in self.unit.functions:
                return None
            case "call", "mul24" | "mad24", (left, right, *added) if self._is_exact:
                product = Opaque(f"mul24 {node.type.scalar}", (left, right))
                return sum(added, Polynomial.of(product))
            case ("binary", "*", (left, right)) | ("call", "mul24", (left, right)):
                return left * right
            case "call", "mad24", (left, right, added):
                return left * right + added
            case "call", name, (dimension,) if does(node, "work-item"):
                known = dimension.constant
                return None if known is None else Polynomial.of(WorkItem(name, known))
        return None

    def _variable(self, variable: Variable) -> Polynomial:
        if value := self.definitions.of(variable):
            found = self.polynomial(value)
            if not self.unsteady(found, value):
                return found
        return Polynomial.of(variable)

    def _address(self, address: Address) -> Polynomial:
        base = address.base
        if address.is_pointer:
            start = self.polynomial(base)
        else:
            start = Polynomial.of(base.variable or self._opaque(base, ()))
        steps = (self._scaled(index, stride) for index, stride in address.indexes)
        return sum(steps, start + Polynomial.of(address.offset))

    def _opaque(self, node: Node, operands: tuple[Polynomial, ...]) -> Opaque:
        loads = address_operand(node) is not None or node.kind == "index"
        calls = node.kind == "call" and (
            node.op in self.unit.functions or any(c.type.is_address for c in node.children)
        )
        unknown = not operands and node.kind != "literal"
        name = f"{node.kind} {node.op} {node.type.scalar} {node.value}"
        if node.kind == "binary" and _wraps(node.type):
            name = node.op
        acts = calls or node.changes_operand
        if self._is_exact and (acts or node.type.volatile):
            name += f" {node.start}"  # so that two of them never cancel
        return Opaque(name, operands, loads or acts or unknown)


@lru_cache(maxsize=64)
def _polynomials(survey: Survey, is_exact: bool) -> dict[Node, Polynomial]:
    """What has been read so far. It holds for every launch."""
    return {}


def _wraps(ctype: CType) -> bool:
    return ctype.is_integer and ctype.scalar != "bool"


def _is_wide(ctype: CType) -> bool:
    """Small integers wrap too soon to be read as numbers."""
    return ctype.kind == "pointer" or (ctype.is_integer and ctype.size >= 4)
