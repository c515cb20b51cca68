"""Which buffer or array a pointer may point into. The order of statements is ignored."""

from collections import defaultdict

from clwhy.frontend.tree import CType, Node, Unit, Variable

# None among the targets: the pointer came from memory or from an integer.
Targets = set[Variable | None]
_MOVES = ("return", "variable", "assign", "unary", "call")  # the kinds that can pass a pointer on
_NARROWING = ("to_global", "to_local", "to_private")


def inner_lvalue(node: Node) -> Node | None:
    """`a` of `a.x` or of `a[i]`, where that selects a part of `a` itself."""
    selects = node.kind in ("member", "swizzle", "index") and node.children
    return node.children[0] if selects and address_operand(node) is None else None


def address_operand(node: Node) -> Node | None:
    """`p` of `*p`, `p[i]` or `p->x`."""
    if node.kind == "index":
        return next((child for child in node.children if child.type.kind == "pointer"), None)
    if node.kind in ("member", "swizzle") or (node.kind == "unary" and node.op == "*"):
        return next((child for child in node.children if child.type.is_address), None)
    return None


def root_lvalue(node: Node) -> Node:
    while inner := inner_lvalue(node):
        node = inner
    return node


def has_foreign_pointers(unit: Unit, kernel: str) -> bool:
    """Whether addresses may come in as data, as they do with shared virtual memory."""
    given = (
        p.type.element if p.type.is_address else p.type for p in unit.functions[kernel].parameters
    )
    nodes = [node for node in unit.nodes(kernel) if node.children]
    loaded = (node.type for node in nodes if node.type.space in ("global", "constant"))
    casts = {
        (node.children[0].type.is_address, node.type.is_address)
        for node in nodes
        if node.kind == "cast" and node.children[0].value is None
    }
    from_numbers = (False, True) in casts and (True, False) not in casts
    return from_numbers or any(map(_holds_pointer, [*filter(None, given), *loaded]))


def _holds_pointer(ctype: CType) -> bool:
    parts = [ctype.element] if ctype.element else [part.type for part in ctype.fields]
    return ctype.kind == "pointer" or any(map(_holds_pointer, parts))


def _is_pointers(ctype: CType) -> bool:
    """One, or an array of them."""
    return (
        _is_pointers(ctype.element) if ctype.kind == "array" and ctype.element else ctype.is_address
    )


def _table_of(pointer: Node) -> Variable | None:
    """The private array of pointers of which it is an element."""
    is_element = pointer.kind == "index" and pointer.type.kind == "pointer"
    table = root_lvalue(pointer).variable if is_element else None
    is_table = table and table.type.kind == "array" and _is_pointers(table.type)
    return table if table and is_table and table.type.space == "private" else None


class Pointers:
    def __init__(self, unit: Unit, kernel: str):
        self._unit = unit
        self._held: defaultdict[Variable | str, Targets] = defaultdict(set)  # str: a result
        for parameter in unit.functions[kernel].parameters:
            if parameter.type.kind == "pointer":
                self._held[parameter].add(parameter)
        flows = [
            flow
            for function in unit.reachable(kernel)
            for node in unit.nodes_of(function)
            if node.kind in _MOVES or node.type.kind == "array"
            for flow in self._flows(node, function.name)
        ]
        changed = True
        while changed:
            changed = False
            for holder, value in flows:
                targets: Targets = self.targets(value) if value else {None}
                changed |= not targets <= self._held[holder]
                self._held[holder] |= targets

    def targets(self, pointer: Node) -> Targets:
        node, children = pointer, pointer.children
        if node.type.kind == "array":
            return self.owners(node)
        if node.kind == "name" and node.variable and node.type.kind == "pointer":
            return self._held[node.variable]
        if table := _table_of(node):
            return self._held[table]
        if node.takes_address:
            return self.owners(children[0])
        if node.kind == "call" and node.op in self._unit.functions:
            return self._held[node.op]
        if node.value == 0:
            return set()
        if node.kind == "conditional" or (node.kind == "binary" and node.op == ","):
            sources = children[1:]
        elif node.kind in ("binary", "cast") or node.changes_operand or node.op in _NARROWING:
            sources = [child for child in children if child.type.is_address or child.value == 0]
        else:
            sources = []
        return set().union(*map(self.targets, sources)) if sources else {None}

    def owners(self, lvalue: Node) -> Targets:
        root = root_lvalue(lvalue)
        pointer = address_operand(root)
        if pointer:
            return self.targets(pointer)
        # As a target, a pointer variable stands for its buffer, not for itself.
        return {None if root.type.kind == "pointer" else root.variable}

    def _flows(self, node: Node, function: str) -> list[tuple[Variable | str, Node | None]]:
        """Each holder of a pointer with a value that it gets here. None: it could be any."""
        children = node.children
        pairs: list[tuple[Variable | None, Node | None]] = []
        if node.kind == "return" and children and children[0].type.is_address:
            return [(function, children[0])]
        if node.kind == "variable" and children:
            pairs = [(node.variable, None if children[0].kind == "list" else children[0])]
        elif node.kind == "assign" and node.op == "=":
            pairs = [(children[0].variable or _table_of(children[0]), children[1])]
        elif node.takes_address:
            pairs = [(children[0].variable or _table_of(children[0]), None)]
        elif node.type.kind == "array" and node.parent and inner_lvalue(node.parent) is not node:
            pairs = [(root_lvalue(node).variable, None)]  # a pointer to it may change it
        elif node.kind == "call" and node.op in self._unit.functions:
            pairs = list(zip(self._unit.functions[node.op].parameters, children, strict=False))
        return [(held, value) for held, value in pairs if held and _is_pointers(held.type)]
