"""Turns a kernel whose work-items each fill one element into a function of the element's index."""

import itertools
from collections.abc import Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import synchronises, used_variables
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.origins import origins
from clwhy.analysis.values.polynomial import Polynomial, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.formulas import Formula, number
from clwhy.transforms.ndrange.ids import id_calls, item
from clwhy.transforms.preconditions import AtMost, Dimensions, NoOffset
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.writing import body_lines, function_lines, parameter_text
from clwhy.transforms.written_types import type_of


class Producer:
    """Where the kernel would have left an element alone, the function loads it."""

    def __init__(self, setting: Setting, items: str = ""):
        """`items` is the parameter with its number of work-items, if the consumer has another."""
        self._setting, self._items, survey = setting, items, setting.survey
        stores = [one for one in survey.accesses if one.stores and one.space != "private"]
        written = {buffer for one in stores for buffer in one.objects}
        if len(written) != 1 or synchronises(survey, setting.body) or survey.unseen:
            raise CannotRewriteError("the producer does more than fill one buffer")
        (self.buffer,) = written
        if len(setting.uses[self.buffer]) != len(stores) or any(
            does(n, "print") for n in setting.nodes
        ):
            raise CannotRewriteError(f"the producer does more with {self.buffer.name} than fill it")
        self._stores = [self._statement(one) for one in stores]
        self._require_fixed_coverage()
        self._width = self._row(stores)
        used = used_variables(setting.body)
        self.taken = [one for one in setting.parameters if one in used or one.name == items]
        self.loaded = {b.name for one in survey.accesses if one.loads for b in one.objects}

    def lines(self, name: str, step: str) -> list[str]:
        setting, editor = self._setting, Editor(self._setting.unit)
        editor.confine_names(setting.kernel)
        at = editor.fresh("at")
        old = f"return {self.buffer.name}[{at}];"
        ids, sizes = [at], [self._items or "get_global_size(0)", "get_global_size(1)"]
        head = []
        if self._width:
            ids = [editor.fresh("column"), editor.fresh("row")]
            width = self._width.text(_leaf)
            width = width if width.isidentifier() or not self._width.operands else f"({width})"
            head = [f"const size_t {ids[0]} = {at} % {width}, {ids[1]} = {at} / {width};"]
        beyond = " || ".join(f"{one} >= {size}" for one, size in zip(ids, sizes, strict=False))
        texts = self._ids(ids, sizes)
        for node in setting.body.walk():
            if node.kind == "return":
                texts[node] = old
        for store in self._stores:
            texts[store] = "return " + printed(editor, store.children[1], texts.get)
        body = body_lines(editor, setting.body.children, texts.get)
        is_total = setting.body.children[-1] in self._stores
        body = [*head, f"if ({beyond})", step + old, *body, *[old] * (not is_total)]
        title = f"static inline {type_of(setting.unit, self.buffer)} {name}"
        parameters = [f"size_t {at}", *(parameter_text(editor, one) for one in self.taken)]
        return function_lines(title, parameters, body, step)

    def _ids(self, ids: list[str], sizes: list[str]) -> dict[Node, str]:
        texts = {}
        for call, d in id_calls(self._setting).items():
            if call.op not in ("get_global_id", "get_global_size") or d >= len(ids):
                raise CannotRewriteError(f"the producer calls {call.op}", call)
            if self._setting.body not in call.ancestors():
                raise CannotRewriteError(f"a helper calls {call.op}", call)
            texts[call] = (ids if call.op == "get_global_id" else sizes)[d]
        return texts

    def _statement(self, store: Access) -> Node:
        """Nothing may follow it."""
        statement = store.node.parent
        is_element = store.node.kind == "index" and store.node.children[0].variable is self.buffer
        is_plain = is_element and statement and statement.op == "="
        if (
            statement
            and is_plain
            and statement.is_statement
            and _ends(self._setting.body, statement)
        ):
            return statement
        raise CannotRewriteError("the producer does not end with its store", store.node)

    def _require_fixed_coverage(self) -> None:
        """Else an element might hold what a run on other data had stored."""
        survey = self._setting.survey
        loads = {*survey.access_at, *(one.node for one in survey.images)}
        for node in (
            one for one in self._setting.body.walk() if one.kind in ("if", *LOOPS, "switch")
        ):
            decides = any(part in self._stores or part.kind == "return" for part in node.walk())
            is_fixed = node.kind == "if" and loads.isdisjoint(origins(survey, [node.test]))
            if decides and not (is_fixed or self._always_stores(node) or self._either_stores(node)):
                raise CannotRewriteError("the data decides which elements are stored", node)

    def _either_stores(self, node: Node) -> bool:
        """As `if (dark) { t[i] = 0; return; }` does, with a store for the others behind it."""
        block = node.parent
        if node.kind != "if" or node.children[2:] or block is None or block.kind != "block":
            return False
        later = block.children[block.children.index(node) + 1 :]
        stores_later = any(map(self._always_stores, later)) and not any(map(has_jump, later))
        return stores_later and self._always_stores(node.children[1])

    def _always_stores(self, node: Node) -> bool:
        if node.kind == "if" and node.children[2:]:
            return all(map(self._always_stores, node.children[1:]))
        if node.kind == "block":
            ahead = itertools.takewhile(lambda one: not has_jump(one), node.children)
            return any(map(self._always_stores, ahead))
        return node in self._stores

    def _row(self, stores: list[Access]) -> Formula | None:
        """Of a launch in two dimensions: the elements from one row of ids to the next."""
        setting, column = self._setting, item("get_global_id", 0)
        setting.require(Dimensions(setting.dimensions), NoOffset())
        indexes = {setting.polynomial(one.node.children[1]) for one in stores}
        index, are_exact = (
            indexes.pop(),
            all(setting.prover.is_exact(one.node.children[1]) for one in stores),
        )
        if are_exact and not indexes and setting.dimensions == 1 and index == column:
            return None
        width = index.coefficient(WorkItem("get_global_id", 1))
        if are_exact and not indexes and setting.dimensions == 2 and width:
            room = width - column - Polynomial.of(1)
            is_rows = index == item("get_global_id", 1) * width + column
            if is_rows and all(setting.prover.is_nonnegative_at(room, one.node) for one in stores):
                setting.require(AtMost(number(1), formula := setting.formula(width)))
                return formula
        raise CannotRewriteError("the producer's index is not its work-item's", stores[0].node)


def loads_of(setting: Setting, producer: Producer) -> list[Node]:
    """The consumer's `buffer[i]`. It must change nothing that the producer reads."""
    named: Mapping[str, Variable] = {one.name: one for one in setting.parameters}
    buffer = named[producer.buffer.name]
    written = {b.name for one in setting.survey.accesses if one.stores for b in one.objects}
    for name in sorted(written & {*producer.loaded, buffer.name} & named.keys()):
        raise CannotRewriteError(f"the consumer changes {name}")
    loads = []
    for use in setting.uses[buffer]:
        element = use.parent
        is_direct = element and element.kind == "index" and element.children[0] is use
        if not (element and is_direct) or any(outer.takes_address for outer in element.ancestors()):
            raise CannotRewriteError(f"the consumer reaches {buffer.name} through a pointer", use)
        loads.append(element)
    if not loads:
        raise CannotRewriteError(f"the consumer does not read {buffer.name}")
    return loads


def _ends(body: Node, statement: Node) -> bool:
    while statement is not body:
        outer = statement.parent
        if outer is None or outer.kind not in ("block", "if"):
            return False
        later = (
            outer.children[outer.children.index(statement) + 1 :] if outer.kind == "block" else []
        )
        if later:
            return later[0].kind == "return"
        statement = outer
    return True


def _leaf(leaf: Formula) -> str:
    return str(leaf.key) if leaf.op == "argument" else f"get_{leaf.op}({leaf.key})"
