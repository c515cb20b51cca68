"""Spells types as the user does, so that new code follows a macro such as REAL."""

import re

from clwhy.frontend.tree import CType, Node, Unit, Variable

_QUALIFIER = re.compile(r"\b(const|volatile|__(global|constant|local|private|generic))\b")
_LONGEST_DECLARATION = 2000  # characters between a declarator and its type


def type_name(ctype: CType) -> str:
    """OpenCL's own name of a number's type."""
    return ctype.scalar + (str(ctype.width) if ctype.width > 1 else "")


def type_of(unit: Unit, what: Node | Variable) -> str:
    """Of a number, or of the numbers that a variable holds or points to; without qualifiers."""
    ctype = _held(what.type)
    if isinstance(what, Variable):
        return _macro_in_declaration(unit, what) or _spelled(ctype)
    variables = (node.variable for node in what.walk() if node.variable)
    alike = (v for v in variables if type_name(_held(v.type)) == type_name(ctype))
    return next(filter(None, (_macro_in_declaration(unit, v) for v in alike)), _spelled(ctype))


def declaration(unit: Unit, variable: Variable, const: bool = False) -> str:
    ctype, name = variable.type, variable.name
    if ctype.element is None:
        return f"{'const ' if const else ''}{type_of(unit, variable)} {name}"
    pointee = re.sub(r"\b__(global|constant|private) ", "", ctype.element.spelling)
    if ctype.element.is_number:
        pointee = pointee.replace(_spelled(ctype.element), type_of(unit, variable))
    return f"{ctype.element.space} {pointee} *{name}"


def point_alike(first: CType, second: CType) -> bool:
    """Qualifiers aside. The tree shows no implied conversion between pointers, as from `void *`."""
    one, other = first.element, second.element
    if one is None or other is None:
        return one is other
    shapes = {(t.kind, t.scalar, t.size, tuple(f[:2] for f in t.fields)) for t in (one, other)}
    return len(shapes) == 1 and point_alike(one, other)


def _held(ctype: CType) -> CType:
    return _held(ctype.element) if ctype.element else ctype


def _spelled(ctype: CType) -> str:
    # clang has inner names, such as __size_t, for the types that arithmetic gives.
    plain = re.sub(r"\b__(?=(size|ptrdiff)_t\b)", "", _QUALIFIER.sub("", ctype.spelling))
    return " ".join(plain.split()) or type_name(ctype)


def _macro_in_declaration(unit: Unit, variable: Variable) -> str | None:
    """The macro that expands to the whole of its type."""
    start = max(variable.start - _LONGEST_DECLARATION, 0)
    name = re.compile(rf"\b{re.escape(variable.name)}\b").search(unit.text, variable.start)
    spelling = re.compile(rf"\b{re.escape(_spelled(_held(variable.type)))}\b")
    found = list(spelling.finditer(unit.text, start, name.start())) if name else []
    if not found:
        return None
    token = unit.expanded.token_at(found[-1].start())
    span = unit.expanded.written(*found[-1].span())
    is_whole_macro = span == token.used and token.is_from_macro
    return unit.expanded.flat.for_driver[slice(*token.used)] if is_whole_macro else None
