"""Turns libclang's cursors into our own tree."""

import ctypes
import dataclasses
import functools
import re
import sys
from typing import Any

from clang import cindex

from clwhy.frontend.parser.clang_types import TypeReader
from clwhy.frontend.parser.cursors import Cursors, kind_of
from clwhy.frontend.parser.masking import Mask
from clwhy.frontend.parser.opaque import opaque_node
from clwhy.frontend.tokens import code_tokens
from clwhy.frontend.tree import VOID, CType, Function, Node, NodeKind, Variable

_LANES = re.compile(r"(?:\.|->) (\w+)$")
# Numbers, operators and ids: it means the same wherever it stands. Index macros repeat these.
_SELF_CONTAINED = re.compile(r"\( (?:(?:\d\w*|[-+*/%()]|<<|>>|get_\w+ \() ){1,64}\)")
_STATEMENTS: dict[str, NodeKind] = {
    "COMPOUND_STMT": "block", "DECL_STMT": "declare", "IF_STMT": "if", "FOR_STMT": "for",
    "WHILE_STMT": "while", "DO_STMT": "do", "SWITCH_STMT": "switch", "CASE_STMT": "case",
    "DEFAULT_STMT": "case", "LABEL_STMT": "label", "RETURN_STMT": "return",
    "BREAK_STMT": "break", "CONTINUE_STMT": "continue", "GOTO_STMT": "goto", "NULL_STMT": "empty",
}  # fmt: skip
_EXPRESSIONS: dict[str, NodeKind] = {
    "DECL_REF_EXPR": "name", "UNARY_OPERATOR": "unary", "BINARY_OPERATOR": "binary",
    "COMPOUND_ASSIGNMENT_OPERATOR": "assign", "CONDITIONAL_OPERATOR": "conditional",
    "CALL_EXPR": "call", "ARRAY_SUBSCRIPT_EXPR": "index", "MEMBER_REF_EXPR": "member",
    "CSTYLE_CAST_EXPR": "cast", "INIT_LIST_EXPR": "list", "COMPOUND_LITERAL_EXPR": "list",
}  # fmt: skip
_NEVER_MACROS = {"DECL_REF_EXPR", "UNEXPOSED_EXPR", *_STATEMENTS}
# The last is sizeof, whose operand is never run.
_LITERALS = {
    "INTEGER_LITERAL", "FLOATING_LITERAL", "CHARACTER_LITERAL", "CXX_BOOL_LITERAL_EXPR",
    "CXX_UNARY_EXPR",
}  # fmt: skip
# A program's own is named as an overload is, so that no analysis takes it for the builtin.
_OFTEN_REDEFINED = ("min", "max", "fmin", "fmax", "clamp")
_SPARE_LEVELS = 100
_FOLDABLE = ("unary", "binary", "conditional", "cast", "convert")
_EVALUATED_INT, _EVALUATED_FLOAT = 1, 2


class TreeBuilder:
    def __init__(self, mask: Mask, cursors: Cursors):
        self.text = mask.text
        self._holes = mask.holes
        self._cursors = cursors
        # Python must not run out of stack inside a callback, which would swallow the error.
        self._levels_left = sys.getrecursionlimit() // 2 - _SPARE_LEVELS
        self._numbers: dict[str, tuple[CType, int | float | None]] = {}  # by spelling
        self._bracketed: dict[str, tuple[int, Node]] = {}  # by spelling, with where that was
        self._targets: dict[int | None, tuple[str, Variable | None]] = {}
        self.functions: list[Function] = []
        self.constants: list[Variable] = []
        self._types = TypeReader()
        self._variables: dict[int, Variable] = {}
        self._overloads: dict[str, str] = {}  # our name for each, by clang's identifier

    def read(self, root: Any) -> None:
        for cursor in root.get_children():
            if not _library().clang_Location_isFromMainFile(cursor.location):
                continue
            if cursor.kind.name == "FUNCTION_DECL":
                self.functions.append(self._function(cursor))
            elif cursor.kind.name == "VAR_DECL":
                self.constants.append(self._variable(cursor))

    def _function(self, cursor: Any) -> Function:
        children, identifier = list(cursor.get_children()), cursor.get_usr()
        name_start = cursor.location.offset
        # clang's extent leaves out leading attributes.
        start = max(self.text.rfind(mark, 0, name_start) for mark in (";", "}", "\n")) + 1
        is_kernel = bool(re.search(r"\b(__)?kernel(_exec)?\b", self.text[start:name_start]))
        hides_builtin = cursor.spelling in _OFTEN_REDEFINED and not is_kernel
        if hides_builtin or "#" in identifier.partition("@F@")[2]:
            self._overloads.setdefault(identifier, f"{cursor.spelling}#{len(self._overloads)}")
        declared = [child for child in children if kind_of(child) == "PARM_DECL"]
        parameters = [self._variable(child) for child in declared]
        bodies = [self._node(child) for child in children if kind_of(child) == "COMPOUND_STMT"]
        return Function(
            name=self._overloads.get(identifier, cursor.spelling),
            start=start,
            name_start=name_start,
            end=cursor.extent.end.offset,
            is_kernel=is_kernel,
            parameters=parameters,
            body=bodies[0] if bodies else None,
            valid_signature=not any(map(_library().clang_isInvalidDeclaration, declared)),
        )

    def _variable(self, cursor: Any) -> Variable:
        key = cursor.data[0]  # as Cursors.target_key gives it
        if key not in self._variables:
            is_parameter = kind_of(cursor) == "PARM_DECL"
            ctype = self._types.read(self._cursors.type_of(cursor))
            if is_parameter and ctype.kind == "array":
                ctype = self._decayed(ctype)
            variable = Variable(cursor.spelling, ctype, *self._cursors.span(cursor), is_parameter)
            self._variables[key] = variable
        return self._variables[key]

    @staticmethod
    def _decayed(array: CType) -> CType:
        assert array.element
        element = dataclasses.replace(array.element, space=array.space, const=array.const)
        return CType("pointer", array.spelling, 8, 8, element=element)

    def _node(self, cursor: Any) -> Node:
        name = kind_of(cursor)
        start, end = self._cursors.span(cursor)
        if name == "VAR_DECL":
            return self._declaration(cursor, end)
        if start in self._holes and name not in _STATEMENTS:
            return opaque_node(self._holes[start], operands=self._operands(cursor))
        spelling = self.text[start:end]
        if name == "PAREN_EXPR" and spelling in self._bracketed:
            earlier_start, earlier = self._bracketed[spelling]
            return _moved(earlier, start - earlier_start)
        if name in _LITERALS or (name not in _NEVER_MACROS and spelling.isidentifier()):
            return self._literal(cursor, start, end)  # also M_PI and its kin: no part has text
        children: list[Node] = []
        if name != "DECL_REF_EXPR":
            self._levels_left -= 1
            if self._levels_left < 0:
                raise RecursionError
            children = [self._node(child) for child in self._cursors.code_in(cursor)]
            self._levels_left += 1
        if name == "PAREN_EXPR" and len(children) == 1:
            if _SELF_CONTAINED.fullmatch(spelling):
                self._bracketed[spelling] = start, children[0]
            return children[0]
        if name in _STATEMENTS:
            node = Node(_STATEMENTS[name], start, end, VOID, children)
            self._finish_statement(node)
        else:
            ctype = self._types.read(self._cursors.type_of(cursor))
            node = Node(_EXPRESSIONS.get(name, "other"), start, end, ctype, children)
            if children:
                self._take_in_brackets(node)
            if name == "UNEXPOSED_EXPR" and len(children) == 1:
                self._name_unexposed(node)
                if node.kind == "other":
                    return children[0]
            self._finish_expression(node, cursor)
        for child in node.children:
            child.parent = node
        return node

    def _operands(self, cursor: Any) -> list[Node]:
        """Of `$, (a), (b)`."""
        found: list[Node] = []
        while children := self._cursors.code_in(cursor):
            cursor = children[0]
            found[:0] = map(self._node, children[1:])
        return found

    def _literal(self, cursor: Any, start: int, end: int) -> Node:
        spelling = self.text[start:end]
        # Only a plain number has one meaning everywhere: __LINE__ has not.
        if not (spelling[:1].isdigit() and spelling in self._numbers):
            ctype = self._types.read(self._cursors.type_of(cursor))
            self._numbers[spelling] = ctype, _evaluate(cursor) if ctype.is_number else None
        ctype, value = self._numbers[spelling]
        return Node("literal", start, end, ctype, value=value)

    def _take_in_brackets(self, node: Node) -> None:
        """clang ends `(float4)(x)`, and all that ends with it, before the last bracket."""
        for child in node.children:
            if child.end > node.end:
                node.end = child.end
        if node.kind == "cast" and node.type.width > 1:
            words = [token.text for token in code_tokens(self.text[node.start : node.end])]
            for _ in range(words.count("(") - words.count(")")):
                node.end = self.text.index(")", node.end) + 1

    def _declaration(self, cursor: Any, end: int) -> Node:
        node = Node("variable", self._cursors.name_at(cursor), end, variable=self._variable(cursor))
        parts = [self._node(child) for child in self._cursors.code_in(cursor)]
        # The children also hold array sizes and alignments.
        if parts and "=" in self.text[node.start : parts[-1].start]:
            node.children, node.end = parts[-1:], max(node.end, parts[-1].end)
            parts[-1].parent = node
        return node

    def _name_unexposed(self, node: Node) -> None:
        """libclang shows swizzles, implied conversions and mere reads of a value alike."""
        inner, outer = node.children[0], node.type
        if lanes := _LANES.search(self.text, inner.end, node.end):
            node.kind, node.op = "swizzle", lanes[1]
        elif outer.is_number and (outer.scalar, outer.width) != _shape(inner.type):
            node.kind = "convert"

    def _finish_expression(self, node: Node, cursor: Any) -> None:
        if node.kind == "name":
            node.op, node.variable = self._target(cursor)
            node.type = node.variable.type if node.variable else node.type
        elif node.kind in ("binary", "assign") and len(node.children) == 2:
            node.op = self.text[node.children[0].end : node.children[1].start].strip("() \n")
            node.kind = "assign" if node.op == "=" else node.kind
        elif node.kind == "unary" and node.children:
            prefix = self.text[node.start : node.children[0].start].strip("( \n")
            node.op = prefix or "x" + self.text[node.end - 2 : node.end]
        elif node.kind == "call" and node.children:
            node.op = node.children.pop(0).op
            self._name_samplers(node)
        elif node.kind == "member":
            node.op = cursor.spelling
        if node.type.is_number and _may_be_constant(node):
            node.value = _evaluate(cursor)

    def _name_samplers(self, call: Node) -> None:
        """In place of a sampler at program scope, clang shows its initial value, where that is."""
        after = self.text.find("(", call.start)
        for position, child in enumerate(call.children):
            named = (v for v in self.constants if v.start <= child.start < v.end)
            if child.end <= call.start and (sampler := next(named, None)):
                found = re.compile(rf"\b{sampler.name}\b").search(self.text, after)
                assert found
                child = Node("name", *found.span(), sampler.type, [], sampler.name, sampler)
                call.children[position] = child
            after = child.end

    def _target(self, name: Any) -> tuple[str, Variable | None]:
        key = self._cursors.target_key(name)
        if key and (known := self._variables.get(key)):
            return known.name, known
        if key is None or key not in self._targets:
            target, spelling, variable = name.referenced, name.spelling, None
            if target is not None and target.kind.name in ("VAR_DECL", "PARM_DECL"):
                variable = self._variable(target)
            elif target is not None and self._overloads:
                spelling = self._overloads.get(target.get_usr(), spelling)
            self._targets[key] = spelling, variable
        return self._targets[key]

    def _finish_statement(self, node: Node) -> None:
        if node.kind == "for":
            node.children = self._for_parts(node)
        elif node.kind == "case":
            labels = [child.value for child in node.children[:-1]]
            if len(labels) < 2 and None not in labels:
                node.op = str(labels[0]) if labels else "default"
            node.children = node.children[-1:]
        if node.kind in ("do", "return", "break", "continue", "goto"):
            node.end = self.text.find(";", node.end) + 1
        elif node.kind in ("if", "for", "while", "switch", "case", "label") and node.children:
            last = node.children[-1]
            node.end = last.end if last.type is VOID else self.text.find(";", last.end) + 1

    def _for_parts(self, node: Node) -> list[Node]:
        """libclang leaves out the parts that are absent."""
        *given, body = node.children
        first = self.text.find(";", node.start)
        second = self.text.find(";", first + 1)
        parts = [Node("empty", at, at) for at in (first, second, second + 1)]
        for part in given:
            parts[(part.start > first) + (part.start > second)] = part
        return [*parts, body]


def _moved(node: Node, shift: int) -> Node:
    """A copy for the same code further on: many times cheaper than asking clang again."""
    children = [_moved(child, shift) for child in node.children]
    start, end = node.start + shift, node.end + shift
    copy = Node(node.kind, start, end, node.type, children, node.op, value=node.value)
    for child in children:
        child.parent = copy
    return copy


def _shape(ctype: CType) -> tuple[str, int]:
    return ctype.scalar, ctype.width


def _may_be_constant(node: Node) -> bool:
    if node.kind != "name":
        return node.kind in _FOLDABLE and None not in [child.value for child in node.children]
    if (variable := node.variable) is None:
        return True  # of an enum
    return not variable.is_parameter and (variable.type.const or variable.type.space == "constant")


def _evaluate(cursor: Any) -> int | float | None:
    library = _library()
    result = library.clang_Cursor_Evaluate(cursor)
    if not result:
        return None
    kind = library.clang_EvalResult_getKind(result)
    value: int | float | None = None
    if kind == _EVALUATED_INT:
        value = library.clang_EvalResult_getAsLongLong(result)
    elif kind == _EVALUATED_FLOAT:
        value = library.clang_EvalResult_getAsDouble(result)
    library.clang_EvalResult_dispose(result)
    return value


@functools.cache
def _library() -> Any:
    """The calls that libclang's Python binding does not declare."""
    library = cindex.conf.lib
    for name, argument, result in (
        ("clang_Cursor_Evaluate", cindex.Cursor, ctypes.c_void_p),
        ("clang_EvalResult_getKind", ctypes.c_void_p, ctypes.c_int),
        ("clang_EvalResult_getAsLongLong", ctypes.c_void_p, ctypes.c_longlong),
        ("clang_EvalResult_getAsDouble", ctypes.c_void_p, ctypes.c_double),
        ("clang_EvalResult_dispose", ctypes.c_void_p, None),
        ("clang_isInvalidDeclaration", cindex.Cursor, ctypes.c_uint),
        ("clang_Location_isFromMainFile", cindex.SourceLocation, ctypes.c_int),
    ):
        function = getattr(library, name)
        function.argtypes, function.restype = [argument], result
    return library
