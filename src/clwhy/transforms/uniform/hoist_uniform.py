"""Lets a group compute once, into local memory, what each of its work-items computes alike."""

import re
from collections import defaultdict
from collections.abc import Iterator

from clwhy.analysis.builtins import does
from clwhy.analysis.pointers import inner_lvalue
from clwhy.analysis.reaching import Reaching, is_structured
from clwhy.analysis.sharing import Quotient, Sharing
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.formulas import local_size, number
from clwhy.transforms.memory.local_room import require_local_room
from clwhy.transforms.preconditions import (
    LIMIT,
    AtMost,
    Dimensions,
    Divisible,
    Equals,
    NoOffset,
    group_is,
)
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.copying import Lines, declarator_line
from clwhy.transforms.uniform.cuts import Cut, CutFinder
from clwhy.transforms.uniform.prologue import Prologue, combined
from clwhy.transforms.uniform.remainder import Remainder

_WORTH_A_BARRIER = 48  # instructions that each work-item saves
_MOST_BYTES = 24 << 10
_MOST_STARTS = 6
_NEEDLESS_BRACKETS = re.compile(r"(?<=[-+*/] )\((\w+_(?:shared|table)\d*(?:\[[^][]*\])*)\)")


class HoistUniform(Transform, frozen=True):
    """It takes one turn: what needs the values of this one waits for the next."""

    longest: int = 32  # trips of a loop whose length the host cannot tell

    def rewrite(self, setting: Setting) -> Applied:
        unit, body = setting.unit, setting.body
        if unit.is_called(setting.kernel.name):
            raise CannotRewriteError("another kernel calls this one")
        if not is_structured(body):
            raise CannotRewriteError("a goto, or a jump out of a switch, is in the way")
        editor, reaching = Editor(unit), Reaching(setting.survey, body)
        if re.search(r"#\s*(define|undef)", editor.text(body)):
            raise CannotRewriteError("the kernel defines macros of its own")
        for first, end in [*_stretches(setting)][:_MOST_STARTS]:
            sharing = Sharing(setting, reaching, first.start)
            finder = CutFinder(setting, sharing, end, self.longest)
            if (remainder := _remainder(sharing, finder)).cuts:
                cuts = sorted(remainder.cuts, key=lambda cut: (cut.place.end, _name(cut)))
                require_local_room(setting, sum(map(finder.nbytes, cuts)))
                for cut in cuts:
                    _require(setting, sharing, cut)
                prologue = Prologue(setting, sharing, finder, editor, cuts)
                editor.insert_above(first, [*prologue.lines(), ""])
                _Rewriter(editor, sharing, remainder, prologue, cuts).statement(body)
                return Applied(editor.source(), exactness=_exactness(cuts))
        raise CannotRewriteError("no costly value is proved the same for a group's work-items")


def _name(cut: Cut) -> str:
    return cut.variable.name if cut.variable else ""


def _stretches(setting: Setting) -> Iterator[tuple[Node, int]]:
    """Each first statement behind a barrier that all reach, with where the next one ends."""
    first = None
    for statement in setting.body.children:
        shares = any(n.variable and n.variable.type.space != "private" for n in statement.children)
        if first is None and not (statement.kind == "declare" and shares):
            first = statement
        if any(node.kind == "return" for node in statement.walk()):
            break
        fences = "CLK_LOCAL_MEM_FENCE" in setting.unit.spelling(statement)
        if first and does(statement, "barrier") and fences:
            yield first, statement.start
            first = None
    if first:
        yield first, setting.body.end


def _remainder(sharing: Sharing, finder: CutFinder) -> Remainder:
    spared: set[Cut] = set()
    while True:
        remainder = Remainder(sharing, finder, spared)
        cuts = list(remainder.cuts)
        unfit = {
            c for c in cuts if c.reduction and remainder.live.intersection(c.reduction.statements)
        }
        single = [cut for cut in cuts if not (cut.axes or cut.reduction)]
        if single and finder.saving_of(single) < _WORTH_A_BARRIER:
            unfit.update(single)
        if cuts and not unfit and finder.saving_of(cuts) < _WORTH_A_BARRIER:
            unfit.update(cuts)
        if not unfit and sum(map(finder.nbytes, cuts)) > _MOST_BYTES:
            unfit.add(max(cuts, key=finder.nbytes))
        if not unfit:
            return remainder
        spared |= unfit


def _require(setting: Setting, sharing: Sharing, cut: Cut) -> None:
    group = setting.launch.local_size or ()
    if cut.reduction or cut.rows is not None:
        setting.require(Dimensions(setting.dimensions), *group_is(group))
    for source in sorted(cut.sources, key=str):
        if isinstance(source, int) and source >= setting.dimensions:
            setting.require(Dimensions(setting.dimensions))
        elif isinstance(source, int) and source != cut.rows:
            setting.require(Equals(local_size(source), number(1)))
        elif isinstance(source, Quotient):
            _require_quotient(setting, source, source == cut.rows)
    code = [*cut.recipe.code, *(cut.vote.code if cut.vote else ())]
    for part in code:
        for node in sharing.quotients.intersection(part.walk()):
            _require_exact(setting, *node.children)
        loaded = {
            owner for a in sharing.accesses(part) if a.space != "local" for owner in a.objects
        }
        if loaded and any(store.space != "local" for store in sharing.stores_before(part)):
            setting.require_no_alias(loaded)
    for axis in cut.axes:
        most = axis.room * abs(axis.step) if axis.is_known and not axis.is_fixed else None
        _require_loop(setting, axis.loop, most)
    if cut.reduction and (loop := counted_loop(cut.place)):
        _require_loop(setting, loop, None)


def _require_quotient(setting: Setting, quotient: Quotient, has_rows: bool) -> None:
    width = setting.formula(quotient.divisor)
    setting.require(NoOffset(), AtMost(number(1), width), AtMost(width, number(LIMIT)))
    if has_rows:
        side, value = (setting.launch.local_size or (1,))[0], width.value(setting.call)
        more_rows = -(-(side - 1) // value)
        setting.require(AtMost(number(-(-(side - 1) // more_rows)), width))
    else:
        setting.require(Divisible(width, local_size(0)))


def _require_loop(setting: Setting, loop: CountedLoop, most: int | None) -> None:
    """Its counter must have room for the steps that pass its ends."""
    ends = [setting.formula_if_known(setting.polynomial(end)) for end in (loop.first, loop.bound)]
    distance = setting.formula_if_known(loop.distance(setting.polynomial))
    if distance:
        _require_exact(setting, loop.first, loop.bound)
    elif loop.bound.type.size > 4 or loop.bound.type.scalar != loop.counter.type.scalar:
        raise CannotRewriteError("the loop's counter and its bound differ in type", loop.node)
    elif loop.first.type.scalar != loop.first.bare.type.scalar and loop.first.value is None:
        _require_exact(setting, loop.first)
    if most is not None and distance:
        setting.require(AtMost(distance, number(most)))
    for end in filter(None, ends if distance else ends[:1]):
        if loop.sign > 0:
            setting.require(AtMost(end, number(LIMIT)))
        else:
            setting.require(AtMost(number(-LIMIT), end))


def _require_exact(setting: Setting, *nodes: Node) -> None:
    for node in nodes:
        if not setting.prover.is_exact(node):
            raise CannotRewriteError("an integer may wrap", node)


def _exactness(cuts: list[Cut]) -> Exactness:
    """A compiler may have fused a product with the sum that used it."""
    rounded = (c for c in cuts if c.type.kind != "int" and c.place.op != "/")
    return (
        "reordered"
        if any(
            c.variable
            or c.place.kind != "call"
            or c.place.op not in ("sin", "cos", "exp", "log", "sqrt", "pow")
            for c in rounded
        )
        else "identical"
    )


class _Rewriter:
    """Reads the shared values in the kernel's own code, and drops what computed them."""

    def __init__(
        self,
        editor: Editor,
        sharing: Sharing,
        remainder: Remainder,
        prologue: Prologue,
        cuts: list[Cut],
    ):
        self._editor, self._reaching, self._prologue = editor, sharing.reaching, prologue
        self._live, self._names = remainder.live, remainder.names
        self._named = {name.variable for name in remainder.names}
        self._exchanged: dict[Node, str] = {}
        self._added: defaultdict[Node, Lines] = defaultdict(list)
        for cut in cuts:
            self._read(cut, sum(other.variable is cut.variable for other in cuts) == 1)

    def _read(self, cut: Cut, is_only: bool) -> None:
        variable, place, slot = cut.variable, cut.place, self._prologue.read(cut)
        if variable is None:
            own = f"({self._prologue.fits(cut)} ? {slot} : {self._editor.text(place)})"
            is_bare = place.parent is not None and place.parent.kind in ("variable", "assign")
            self._exchanged[place] = (
                own[1:-1] if cut.has_fallback and is_bare else own if cut.has_fallback else slot
            )
            return
        names = [name for name in self._names if name.variable is variable]
        declarator = next(
            (c for c in place.children if c.kind == "variable" and c.variable is variable), None
        )
        if cut.reduction:
            self._added[place].append(combined(cut, variable.name, slot))
        elif declarator and declarator not in self._live:
            self._exchanged[declarator.children[-1]] = slot
        elif (
            variable.type.kind == "array"
            and is_only
            and all(self._only_reads(n, cut) for n in names)
        ):
            self._exchanged |= dict.fromkeys(names, slot)
            self._named.discard(variable)
            return
        else:
            self._added[place] += self._prologue.copy(cut, variable.name, slot)
        self._named.add(variable)

    def _only_reads(self, name: Node, cut: Cut) -> bool:
        """An element, where the array can only be as the cut left it."""
        step, block = self._reaching.step_of(name), cut.place.parent
        is_behind = cut.place.end <= name.start and block in set(name.ancestors())
        is_indexed = name.parent is not None and inner_lvalue(name.parent) is name
        is_kept = name.variable in self._reaching.writes[step] or name in self._reaching.lent
        return is_behind and is_indexed and not is_kept and not cut.axes

    def statement(self, node: Node) -> None:
        added = self._added.get(node, [])
        if node.kind == "declare":
            self._declaration(node, added)
            return
        if not self._stays(node):
            self._editor.replace_with_lines(node, added)
            return
        if added:
            self._editor.surround(node, after=added)
        if node.kind in ("block", "if", *LOOPS):
            for child in node.children:
                if node.kind == "for" and child.kind == "declare":
                    self._exchange_in(child)
                elif child.kind != "empty":
                    self.statement(child)
        else:
            self._exchange_in(node)

    def _stays(self, node: Node) -> bool:
        if node.kind == "block":
            return node.parent is None or not node.children or any(map(self._stays, node.children))
        if node.kind == "declare":
            return any(self._is_declared(one) for one in node.children) or node in self._added
        is_reached = any(part in self._reaching.before for part in node.walk())
        holds_cut = any(part in self._added for part in node.walk() if part is not node)
        return node in self._live or not is_reached or holds_cut

    def _is_declared(self, one: Node) -> bool:
        return one in self._live or one.variable in self._named or one not in self._reaching.before

    def _has_value(self, one: Node) -> bool:
        given = [part for part in one.walk() if part.kind in ("name", "call")]
        is_unread = one not in self._reaching.before
        return one in self._live or not given or is_unread or one.children[-1] in self._exchanged

    def _declaration(self, node: Node, added: Lines) -> None:
        kept = [one for one in node.children if self._is_declared(one)]
        if kept == node.children and all(map(self._has_value, kept)):
            self._exchange_in(node)
            if added:
                self._editor.surround(node, after=added)
            return
        exchange = self._exchanged.get
        lines = [
            declarator_line(self._editor, d, exchange if self._has_value(d) else None) for d in kept
        ]
        self._editor.replace_with_lines(node, [*lines, *added])

    def _exchange_in(self, code: Node) -> None:
        if code.kind in ("declare", "variable"):
            for child in code.children:
                self._exchange_in(child)
        elif not self._exchanged.keys().isdisjoint(code.walk()):
            text = printed(self._editor, code, self._exchanged.get)
            self._editor.replace(code, _NEEDLESS_BRACKETS.sub(r"\1", text))
