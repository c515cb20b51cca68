"""Reads a source whose host passes some numbers with -D, without those numbers.

Clang sees a stand-in for each. In the tree, the stand-in becomes a constant of unknown value,
so that no rule can rest on it.
"""

import dataclasses
import re
from collections.abc import Collection

from clwhy.analysis.effects import used_variables
from clwhy.frontend.expand import Expanded
from clwhy.frontend.tree import Node, Unit, Variable

# The value of a constant that depends on a missing macro. Being no int, it indexes nothing.
UNKNOWN = 1009.5
_STAND_IN = "8"
# In expanded text, one space parts all tokens.
_ARRAY = re.compile(r"(?<=[\w,*] )(\w+) ((?:\[[^;\]]*\] ?)+)")
_VALUE = re.compile(r"\b(\w+) = (?=([^;]*))")
_TYPEDEF = re.compile(r"\btypedef ([^;{]*) (\w+) ;")
_COMPOUND = re.compile(r"\b(struct|union|enum) (\w*) ?\{((?:[^{}]|\{[^{}]*\})*)\}([^;]*)")


def with_stand_ins(expanded: Expanded, names: Collection[str]) -> Expanded:
    """Every offset stays as it was."""
    text = _words(names).sub(lambda name: _STAND_IN.ljust(len(name[0])), expanded.text)
    return dataclasses.replace(expanded, text=text)


def with_names(unit: Unit, original: Expanded, names: Collection[str]) -> Unit:
    """The names back in the text, for messages that quote it."""
    text = list(unit.text)
    for found in _words(names).finditer(original.text):
        if text[found.start()] != " ":  # it is in a loop hint
            text[found.start() : found.end()] = found[0]
    return dataclasses.replace(unit, expanded=original, text="".join(text))


def forget_stand_ins(unit: Unit, original: Expanded, names: Collection[str]) -> set[Variable]:
    """Returns the variables whose size or layout is a stand-in's."""
    text, tainted = original.text, _dependent_names(original.text, names)
    uses = {found.start(): found[0] for found in _words(names).finditer(text)}
    mentions = _words(tainted)
    macros: dict[str, Variable] = {}
    variables = {*unit.constants, *(p for f in unit.declarations for p in f.parameters)}
    unsized: set[Variable] = set()
    for node in (node for function in unit.functions.values() for node in unit.nodes_of(function)):
        is_constant = node.value is not None and not node.children
        if node.kind == "variable" and node.variable:
            variables.add(node.variable)
        elif node.kind == "cast" and node.type.is_address:
            if mentions.search(text, node.start, node.children[-1].start):
                unsized |= used_variables(node)
        elif node.kind == "literal" and (name := uses.get(node.start)):
            macro = macros.setdefault(name, Variable(name, node.type, node.start, node.end))
            node.kind, node.op, node.variable = "name", name, macro
            _stretch(node, node.start + len(name))
            _forget(node)
        elif is_constant and mentions.search(text, node.start, node.end):
            _forget(node)
    for variable in variables:
        declared = text[variable.start : variable.end].partition("=")[0]
        if mentions.search(f"{declared} {variable.name}") and not variable.type.is_number:
            unsized.add(variable)
    return unsized


def _forget(node: Node) -> None:
    at: Node | None = node
    while at and at.value is not None:
        at.value, at = UNKNOWN, at.parent


def _stretch(node: Node, end: int) -> None:
    """The stand-in is shorter than the name, and so are the nodes that end with it."""
    at: Node | None = node
    while at and at.end < end:
        at.end, at = end, at.parent


def _dependent_names(text: str, names: Collection[str]) -> set[str]:
    """With the constants, arrays and types that are declared in terms of them; perhaps more."""
    declarations = [*_ARRAY.findall(text), *_VALUE.findall(text)]
    declarations += [(name, given) for given, name in _TYPEDEF.findall(text)]
    for keyword, tag, members, after in _COMPOUND.findall(text):
        declared = f"{tag} {after} {members if keyword == 'enum' else ''}"
        declarations += [(name, members) for name in re.findall(r"[A-Za-z_]\w*", declared)]
    found, count = set(names), 0
    while count < len(found):
        count, mentions = len(found), _words(found)
        found.update(n for n, given in declarations if n not in found and mentions.search(given))
    return found


def _words(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.$])(?:{'|'.join(map(re.escape, sorted(names)))})\b")
