"""Writes a kernel for a launch with other ids: it works the old ones out before all else."""

import re
from collections.abc import Iterable, Mapping

from clwhy.analysis.active.host import ZERO, HostChoices
from clwhy.analysis.active.ids import SIZE_OF, Level
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import groups_interact
from clwhy.analysis.prover.inequalities import ONE, constant_term
from clwhy.analysis.prover.symbolic import order_of
from clwhy.analysis.values.intervals import LIMITS
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import VOID, Node, Variable
from clwhy.transforms.base import Applied
from clwhy.transforms.formulas import Formula, argument, global_size, local_size, number
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import (
    INT_MAX,
    LIMIT,
    AtMost,
    Dimensions,
    Divisible,
    Equals,
    NoOffset,
)
from clwhy.transforms.printing import bracketed
from clwhy.transforms.setting import Setting

_FIRST_SERIAL = -(10**7)  # below those of all other symbols
_STEMS = {"get_global_id": "id", "get_group_id": "group", "get_local_id": "lane"}


def require_renumbering(setting: Setting, level: Level) -> None:
    """That nothing but the ids of this level ties work-items to their places."""
    setting.require(Dimensions(setting.dimensions), NoOffset())
    ids.id_calls(setting)
    if level == "get_global_id":
        ids.require_lone_items(setting)
        return
    setting.require(*(Divisible(global_size(d), local_size(d)) for d in range(setting.dimensions)))
    if level == "get_local_id":
        ids.require_any_lane_order(setting)
    if groups_interact(setting.survey):
        raise CannotRewriteError("the groups talk to each other through memory")


class NewIds:
    """Its texts are 32-bit arithmetic, whose value must be known to fit an int."""

    def __init__(
        self, setting: Setting, host: HostChoices, level: Level, dimensions: Iterable[int]
    ):
        self._setting, self.host, self.level = setting, host, level
        self.editor = Editor(setting.unit)
        self.editor.confine_names(setting.kernel)
        self.dimensions = tuple(dimensions)  # those that change
        self.has_wide_ids = False  # the old ids are declared as size_t
        self._names: dict[int, str] = {}
        self._largest: dict[Symbol, Polynomial] = {}

    def own(self, dimension: int) -> str:
        """A work-item's id in the new launch."""
        return f"{self.level}({dimension})"

    def old(self, dimension: int) -> str:
        """The variable that is to hold what the kernel read as its id."""
        if dimension not in self._names:
            self._names[dimension] = self.editor.fresh(f"{_STEMS[self.level]}_{'xyz'[dimension]}")
        return self._names[dimension]

    @property
    def needs_wide_ids(self) -> bool:
        """Whether the kernel computes with an id before it converts that."""
        setting = self._setting
        reads = (read for d in self.dimensions for read in ids.calls_of(setting, self.level, d))
        return any(as_type_of("id", read) != "id" for read in reads)

    def word(self, text: str, largest: Polynomial) -> Polynomial:
        """A value that is not negative, as a term of others."""
        symbol = Variable(text, VOID, _FIRST_SERIAL + len(self._largest), 0)
        self._largest[symbol] = largest
        return Polynomial.of(symbol)

    def pinned(self, value: Polynomial) -> Polynomial:
        """With what stands for each old global size, which the new kernel cannot ask for."""
        setting, values = self._setting, dict[Symbol, Polynomial]()
        for d in self.dimensions:
            if (size := WorkItem("get_global_size", d)) in value.symbols:
                word = ids.size_argument(setting, d)
                holder = next((p for p in setting.numbers if p.name == word), None)
                values[size] = Polynomial.of(holder or int(word))
        return value.substituted(values)

    def text(self, value: Polynomial, is_signed: bool = False) -> str:
        terms, value = [], self.pinned(value)
        products = (Polynomial(frozenset([(m, 1)])) for m, _ in value.terms if len(m) > 1)
        is_signed |= any(self.host.number(p.substituted(self._largest)) <= 0 for p in products)
        for monomial, factor in value.terms:
            symbols = sorted((s for s, power in monomial for _ in range(power)), key=order_of)
            is_alone = len(symbols) == 1 and abs(factor) == 1
            words = [self._symbol(symbol, is_signed, is_alone) for symbol in symbols]
            words[:0] = [str(abs(factor))] * (abs(factor) != 1 or not words)
            terms.append((factor < 0, not symbols, " * ".join(words)))
        self._require_room(value)
        signed = "".join(f" {'-' if term[0] else '+'} {term[-1]}" for term in sorted(terms))
        return signed[3:] if signed[1:2] == "+" else f"-{signed[3:]}" if terms else "0"

    def product(self, factors: Iterable[Polynomial]) -> str:
        words = [self.text(factor) for factor in factors if factor != ONE]
        return " * ".join(map(bracketed, words) if words[1:] else words) or "1"

    def _require_room(self, value: Polynomial) -> None:
        """For its partial sums, of which one operation has none."""
        terms = [Polynomial(frozenset([term])) for term in value.terms]
        if len(terms) <= 2 and all(map(_is_word, terms)):
            return
        sizes = [term.substituted(self._largest) for term in terms]
        sizes = [size if self.host.number(size) >= 0 else -size for size in sizes]
        self.host.needs |= {*sizes, Polynomial.of(INT_MAX) - sum(sizes, ZERO)}

    def _symbol(self, symbol: Symbol, is_signed: bool, is_alone: bool) -> str:
        if isinstance(symbol, Opaque):
            for operand in symbol.operands:  # unlike a whole text, it is not known to fit
                if len(operand.terms) == 2 and constant_term(operand) >= 0:
                    self.host.needs.add(Polynomial.of(INT_MAX) - operand)
            whole, by = (bracketed(self.text(operand, is_signed)) for operand in symbol.operands)
            return f"{whole} {symbol.name} {by}" if is_alone else f"({whole} {symbol.name} {by})"
        if isinstance(symbol, WorkItem):
            return self._old_size(symbol) or f"(int){symbol.function}({symbol.dimension})"
        if symbol in self._largest:
            is_narrow = not is_signed or re.fullmatch(r"\w+", symbol.name)
            return bracketed(symbol.name) if is_narrow else f"(int){bracketed(symbol.name)}"
        scalar = symbol.type.scalar
        if LIMITS["int"].holds(LIMITS[scalar]) or (scalar == "uint" and not is_signed):
            return symbol.name
        held = argument(symbol.name)
        self._setting.require(AtMost(held, number(INT_MAX)), AtMost(number(-INT_MAX), held))
        return f"(int){symbol.name}"

    def _old_size(self, size: WorkItem, may_be_named: bool = True) -> str | None:
        """What stands for a size that changes: an argument that holds it, or the number."""
        setting, dimension = self._setting, size.dimension
        changes = size.function in ("get_global_size", SIZE_OF[self.level])
        if dimension not in self.dimensions or not changes:
            return None
        if size.function == "get_global_size":
            return ids.size_argument(setting, dimension, may_be_named)
        known = setting.known[size]
        setting.require(Equals(setting.formula(Polynomial.of(size)), number(known)))
        return str(known)

    def applied(self, lines: list[str], counts: Mapping[int, Formula]) -> Applied:
        """`lines` set the old ids, with a tab for each level. `counts` are those of the new."""
        setting, editor = self._setting, self.editor
        texts = self._replacements()
        if self.level != "get_group_id":
            ids.free_group(setting, editor)
        if lines:
            ids.require_own_code(setting, [setting.body])
            step = editor.indent_step(setting.body)
            prepend(editor, setting.body, [line.replace("\t", step) for line in lines])
        ids.replace_all(setting, editor, texts)
        setting.prover.rely_on(self.host.needs)
        applied = self._launched(counts)
        sizes = applied.launch_map.global_size if applied.launch_map and lines else ()
        setting.require(*(AtMost(size, number(LIMIT)) for size in sizes if size.operands))
        return applied

    def _launched(self, counts: Mapping[int, Formula]) -> Applied:
        setting, launch_map = self._setting, self._setting.same_launch
        for d, count in counts.items():
            units = {"get_group_id": local_size(d), "get_local_id": global_size(d) // local_size(d)}
            launch_map = launch_map.with_size(d, count * units.get(self.level, 1))
        if self.level == "get_local_id":
            group = [counts.get(d, local_size(d)) for d in range(setting.dimensions)]
            launch_map = launch_map.with_group(group)
        if self.level != "get_global_id":
            return Applied(self.editor.source(), launch_map)
        elastic = tuple(d for d, count in counts.items() if count.constant != 1)
        return Applied(self.editor.source(), launch_map.with_group(None), elastic=elastic)

    def _replacements(self) -> dict[Node, str]:
        setting, texts = self._setting, {}
        for call, d in ids.id_calls(setting).items():
            is_in_body = setting.body in call.ancestors()
            if size := self._old_size(WorkItem(call.op, d), is_in_body):
                texts[call] = as_type_of(size, call)
            elif d in self.dimensions and self.level != "get_global_id":
                if call.op == self.level and d in self._names:
                    texts[call] = self._old_id(d, call)
                elif call.op == "get_global_id" and (whole := self._global_id(d)):
                    texts[call] = as_sum(whole, call)
        for d in self._names if self.level == "get_global_id" else ():
            reads = ids.calls_of(setting, self.level, d)
            reads = ids.global_id_reads(setting, d) if ids.group_reads(setting) else reads
            texts |= {read: self._old_id(d, read) for read in reads}
        for node, text in texts.items():
            if setting.body not in node.ancestors() and any(
                n in text for n in self._names.values()
            ):
                raise CannotRewriteError("the id is read in a helper", node)
        return texts

    def _old_id(self, dimension: int, place: Node) -> str:
        name = self._names[dimension]
        return ids.typed(name, place) if self.has_wide_ids else as_type_of(name, place)

    def _global_id(self, d: int) -> str | None:
        """None: it stays."""
        if self.level == "get_group_id":
            name = self._names.get(d)
            return name and f"{name} * get_local_size({d}) + get_local_id({d})"
        side = self._old_size(WorkItem("get_local_size", d))
        return f"get_group_id({d}) * {side} + {self._names.get(d, f'get_local_id({d})')}"


def prepend(editor: Editor, body: Node, lines: list[str]) -> None:
    """A paragraph at the start of a function, ahead of the comment on its first statement."""
    first = body.children[0]
    is_inline = "\n" not in editor.written(editor.span(body.start, first.start + 1))
    margin = editor.indent_step(body)
    text = "".join(f"\n{margin}{line}" for line in lines) + "\n" + margin[:-1] * is_inline
    editor.wrap(body.start, body.start + 1, "", text)


def as_type_of(word: str, place: Node) -> str:
    """An int, cast to the type of what it replaces where that can matter."""
    consumer = place.parent
    is_converted = consumer is not None and consumer.kind in (
        "convert",
        "cast",
        "index",
        "variable",
    )
    ctype = "size_t" if does(place, "work-item") else place.type.scalar
    return word if is_converted or place.type.scalar == "int" else f"({ctype}){word}"


def as_sum(text: str, place: Node) -> str:
    """A size_t with operators, in brackets unless it is a whole index or a variable's value."""
    consumer = next((outer for outer in place.ancestors() if outer.kind != "convert"), None)
    is_call = re.fullmatch(r"\w+\((?:[^()]|\([^()]*\))*\)", text)
    return text if is_call or (consumer and consumer.kind in ("variable", "index")) else f"({text})"


def returning(tests: list[str]) -> list[str]:
    return [f"if ({' || '.join(tests)})", "\treturn;"] if tests else []


def _is_word(term: Polynomial) -> bool:
    return term.constant is not None or bool(term.symbol or (-term).symbol)
