"""The code with which a group fills local memory with the values that its work-items share."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import or_

from clwhy.analysis.effects import used_variables
from clwhy.analysis.paths import guards
from clwhy.analysis.recipes import Recipe
from clwhy.analysis.sharing import IDS, Quotient, Sharing
from clwhy.analysis.values.loops import CountedLoop, counted_loop, loops_around
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.records.launch import in_three
from clwhy.transforms.declared_arrays import element_of, lengths
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.printing import BARRIER, Exchange, nested, printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.copying import Copier, Lines
from clwhy.transforms.uniform.cuts import Cut, CutFinder, Rows, TableAxis
from clwhy.transforms.written_types import declaration, type_name, type_of

_IDENTITY = {"+": 0, "^": 0, "*": 1}  # any other operation may take its first value twice


class Prologue:
    def __init__(
        self,
        setting: Setting,
        sharing: Sharing,
        finder: CutFinder,
        editor: Editor,
        cuts: Sequence[Cut],
    ):
        self._setting, self._sharing, self._finder = setting, sharing, finder
        self._editor, self._cuts = editor, cuts
        self._step = editor.indent_step(setting.body)
        self._group = in_three(setting.launch.local_size or ())
        self._name = functools.cache(editor.fresh)
        self._slots = {cut: editor.fresh(_slot_name(cut)) for cut in cuts}
        self._local = local_keyword(setting)
        self._row_names: dict[tuple[Quotient, str], str] = {}
        quotients = dict.fromkeys(cut.rows for cut in cuts if isinstance(cut.rows, Quotient))
        self._row_lines = [line for quotient in quotients for line in self._rows_of(quotient)]

    def lines(self) -> Lines:
        jobs: defaultdict[object, list[Cut]] = defaultdict(list)
        for cut in self._cuts:
            way = tuple(guards(self._sharing.survey, self._anchor(cut)))
            jobs[way, cut.axes, cut.rows, cut.reduction and cut.place].append(cut)
        declared = [self._declaration(cut) for cut in self._cuts]
        declared += self._row_lines
        cleared, votes, work = [], [], []
        for cuts in jobs.values():
            flag = None
            if ballot := next((cut for cut in cuts if cut.vote), None):
                flag = self._editor.fresh("is_needed")
                rows = f"[{self._finder.row_count(ballot.rows)}]" * (ballot.rows is not None)
                declared.append(f"{self._local} int {flag}{rows};")
                clearing = [f"{flag}{self._own_row(ballot.rows)} = 0;"]
                cleared += clearing if rows else nested(self._if_first, clearing, self._step)
                votes += self._vote(ballot, f"{flag}{self._own_row(ballot.rows)} = 1;")
            work += self._job(cuts, flag)
        asked = [*cleared, BARRIER, *votes, BARRIER] if votes else []
        return [*declared, *asked, *work, *self._trees(), BARRIER]

    def read(self, cut: Cut) -> str:
        """Where a work-item finds the value."""
        return self._slot(cut, self._own_row(cut.rows)) + "[0]" * bool(cut.reduction)

    def fits(self, cut: Cut) -> str:
        unknown = (axis for axis in cut.axes if not axis.is_known)
        return " && ".join(f"{self._trip(axis)} < {axis.room}" for axis in unknown)

    def copy(self, cut: Cut, target: str, source: str) -> Lines:
        """Of a whole variable."""
        sizes = lengths(self._editor, cut.variable) if cut.variable else []
        counters = [self._name(f"{'ijk'[min(n, 2)]}{n // 3 or ''}") for n in range(len(sizes))]
        at = "".join(f"[{counter}]" for counter in counters)
        lines = [f"{target}{at} = {source}{at};"]
        for counter, size in reversed([*zip(counters, sizes, strict=True)]):
            head = f"for (int {counter} = 0; {counter} < {_bracketed(size)}; {counter}++)"
            lines = nested(head, lines, self._step)
        return lines

    def _anchor(self, cut: Cut) -> Node:
        return cut.place if cut.variable else self._sharing.reaching.step_of(cut.place)

    def _slot(self, cut: Cut, row: str, exchange: Exchange = lambda _: None) -> str:
        trips = (f"[{self._trip(axis, exchange)}]" for axis in cut.axes)
        return self._slots[cut] + row + "".join(trips)

    def _trip(self, axis: TableAxis, exchange: Exchange = lambda _: None) -> str:
        counter, first = axis.loop.counter.name, axis.loop.first
        text, inner = self._operand(first, exchange), first.bare.children
        if axis.step < 0:
            gone = f"{text} - {counter}"
        elif (first.bare.kind, first.bare.op) == ("unary", "-") and first is first.bare:
            gone = f"{counter} + {self._operand(inner[0], exchange)}"
        else:
            gone = counter if _is_written(self._editor, first, 0) else f"{counter} - {text}"
        if abs(axis.step) == 1:
            return gone
        return f"{gone if gone == counter else f'({gone})'} / {abs(axis.step)}"

    def _declaration(self, cut: Cut) -> str:
        unit, sizes = self._setting.unit, [self._room(axis) for axis in cut.axes]
        if cut.reduction:
            sizes = [str(self._team_size(cut.rows))]
        sizes[:0] = [str(self._finder.row_count(cut.rows))] * (cut.rows is not None)
        if cut.variable:
            sizes += lengths(self._editor, cut.variable)
        held = element_of(cut.type)
        name = type_of(unit, cut.variable or cut.place)
        name = type_name(held) if name in ("size_t", "ptrdiff_t") else name
        return f"{self._local} {name} {self._slots[cut]}{''.join(f'[{s}]' for s in sizes)};"

    def _room(self, axis: TableAxis) -> str:
        loop = axis.loop
        is_plain = (
            axis.step == 1 and loop.comparison == "<" and _is_written(self._editor, loop.first, 0)
        )
        if axis.is_fixed and is_plain and not used_variables(loop.bound) and loop.bound.value:
            start = self._setting.unit.operator_start(loop.node.test) + len("< ")
            return self._editor.text(Node("other", start, loop.node.test.end))
        return str(axis.room)

    def _dimensions(self, rows: Rows = None) -> list[int]:
        """Those along which a team lies."""
        return [d for d in range(self._setting.dimensions) if d != rows]

    def _team(self, rows: Rows = None) -> tuple[str, str]:
        """A work-item's place among those who fill a row, and their number."""
        first, *others = self._dimensions(rows)
        place, size = f"get_local_id({first})", f"get_local_size({first})"
        for d in others:
            place, size = f"{place} + {size} * get_local_id({d})", f"{size} * get_local_size({d})"
        return place, size

    def _team_size(self, rows: Rows) -> int:
        return math.prod(self._group[d] for d in self._dimensions(rows))

    def _rows_of(self, quotient: Quotient) -> Iterator[str]:
        """Declares the group's first row and the work-item's own, unless an earlier turn has."""
        unit, width = self._setting.unit, self._width(quotient)
        ahead = (s for s in self._setting.body.children if s.end <= self._sharing.start)
        known = {
            unit.spelling(one.children[-1]): one.variable.name
            for statement in ahead
            for one in statement.children
            if one.kind == "variable" and one.variable and one.children
            if one.variable.type.const and one.variable.type.scalar == "uint"
        }
        value = f"(uint)(get_group_id(0) * get_local_size(0)) / {width}"
        for role in ("first_row", "own_row"):
            name = self._row_names[quotient, role] = known.get(value) or self._editor.fresh(role)
            if value not in known:
                yield f"const uint {name} = {value};"
            value = f"(uint)get_global_id(0) / {width} - {name}"

    def _of(self, quotient: Quotient, role: str) -> str:
        return self._row_names[quotient, role]

    def _width(self, quotient: Quotient) -> str:
        return _bracketed(str(self._setting.formula(quotient.divisor)))

    def _own_row(self, rows: Rows) -> str:
        if isinstance(rows, Quotient):
            return f"[{self._of(rows, 'own_row')}]"
        return "" if rows is None else f"[get_local_id({rows})]"

    def _vote(self, cut: Cut, line: str) -> Lines:
        assert cut.vote
        exchange, copies = self._with_copies(cut.vote, lambda _: None)
        place = [self._anchor(cut), *loops_around(cut.place)][-1]
        copier = Copier(self._editor, cut.vote, exchange, self._step, {place: [line]})
        return self._block([*copies, *copier.lines(self._setting.body)])

    def _job(self, cuts: list[Cut], flag: str | None) -> Lines:
        lead, recipe = cuts[0], functools.reduce(or_, (cut.recipe for cut in cuts))
        rows, is_in_teams = lead.rows, lead.is_spread and isinstance(lead.rows, int)
        row = self._own_row(rows) if is_in_teams or rows is None else f"[{self._name('row')}]"
        exchange, copies = self._with_copies(recipe, self._ids(lead))
        before, after = defaultdict[Node, Lines](list), defaultdict[Node, Lines](list)
        for cut in cuts:
            self._store(cut, recipe, self._slot(cut, row, exchange), exchange, before, after)
        dealt = self._dealt(lead, exchange)
        copier = Copier(
            self._editor, recipe, exchange, self._step, dict(before), dict(after), dealt
        )
        lines = [*copies, *copier.lines(self._setting.body)]
        if flag:
            lines = nested(f"if ({flag}{row})", lines, self._step)
        if rows is not None and not is_in_teams:
            return self._for_rows(lead, lines)
        if lead.is_spread:
            return self._block(lines)
        return nested(self._if_first, lines, self._step)

    @property
    def _if_first(self) -> str:
        return f"if ({' && '.join(f'get_local_id({d}) == 0' for d in self._dimensions())})"

    def _for_rows(self, lead: Cut, lines: Lines) -> Lines:
        row, rows, (place, size) = self._name("row"), lead.rows, self._team()
        if not isinstance(rows, Quotient):
            head = f"for (size_t {row} = {place}; {row} < get_local_size({rows}); {row} += {size})"
            return nested(head, lines, self._step)
        start = f"(size_t)({self._of(rows, 'first_row')} + {row}) * {self._width(rows)}"
        first = "get_group_id(0) * get_local_size(0)"
        begins, moves = ("0", f"{row}++") if lead.is_spread else (place, f"{row} += {size}")
        head = f"for (uint {row} = {begins}; {start} < {first} + get_local_size(0); {moves})"
        own = f"const size_t {self._name('first_id')} = max({start}, {first});"
        return nested(head, [own, *lines], self._step)

    def _ids(self, lead: Cut) -> Exchange:
        """The code runs as the first of the work-items that it stands for would run it."""

        def exchange(node: Node) -> str | None:
            if node.kind != "call" or node.op not in IDS:
                return None
            d, rows = int(node.children[0].value or 0), lead.rows
            is_own = (lead.is_spread and d == rows) or (not lead.is_spread and rows is None)
            if is_own or d >= self._setting.dimensions:
                return None
            first = f"get_global_id({d}) - get_local_id({d})"
            if isinstance(rows, Quotient) and d == 0:
                own = self._name("first_id")
                text = own if node.op == IDS[0] else f"{own} - get_group_id(0) * get_local_size(0)"
            elif d == rows:
                text = f"{first} + " * (node.op == IDS[0]) + self._name("row")
            else:
                text = first if node.op == IDS[0] else "(size_t)0"
            user = next(outer for outer in node.ancestors() if outer.kind != "convert")
            is_alone = user.kind in ("variable", "index") and " " in text
            is_bare = (
                is_alone and not self._setting.unit.expanded.token_at(node.start).is_from_macro
            )
            return text if is_bare or " " not in text else f"({text})"

        return exchange

    def _with_copies(self, recipe: Recipe, exchange: Exchange) -> tuple[Exchange, Lines]:
        """The kernel's parameters must keep their values."""
        writes = self._sharing.reaching.writes
        changed = [p for p in self._setting.parameters if any(p in writes[s] for s in recipe.steps)]
        names = {parameter: self._name(f"own_{parameter.name}") for parameter in changed}
        lines = [
            f"{declaration(self._setting.unit, Variable(name, p.type, p.start, p.end))} = {p.name};"
            for p, name in names.items()
        ]

        def renaming(node: Node) -> str | None:
            is_copied = node.kind == "name" and node.variable in names
            return names[node.variable] if is_copied and node.variable else exchange(node)

        return renaming, lines

    def _store(
        self,
        cut: Cut,
        recipe: Recipe,
        slot: str,
        exchange: Exchange,
        before: dict[Node, Lines],
        after: dict[Node, Lines],
    ) -> None:
        variable, step = cut.variable, self._anchor(cut)
        if variable and cut.reduction:
            identity = _IDENTITY.get(cut.reduction.operation)
            if identity is not None and not self.starts_from(cut, identity):
                before[step].append(f"{variable.name} = {identity};")
            after[step].append(f"{slot}[{self._team(cut.rows)[0]}] = {variable.name};")
        elif variable:
            after[step] += self.copy(cut, slot, variable.name)
        elif step in recipe.steps and step.variable and cut.place.parent is step:
            after[step].append(f"{slot} = {step.variable.name};")
        else:
            before[step].append(f"{slot} = {self._text(cut.place, exchange)};")

    def starts_from(self, cut: Cut, value: int) -> bool:
        """Whether a reduction does, on every path and for every term."""
        assert cut.variable
        found = self._sharing.reaching.after[cut.place][cut.variable]
        steps = [d.step for d in found if not cut.place.start <= d.step.start < cut.place.end]
        is_given = all(step.kind == "variable" or step.op == "=" for step in steps)
        return is_given and all(
            s.children and _is_written(self._editor, s.children[-1], value) for s in steps
        )

    def _dealt(self, lead: Cut, exchange: Exchange) -> dict[Node, Callable[[Lines], Lines]]:
        place, size = self._team(lead.rows if isinstance(lead.rows, int) else None)
        spread = [axis for axis in lead.axes if not axis.is_serial]
        if lead.reduction and (loop := counted_loop(lead.place)):
            return {loop.node: functools.partial(self._strided, loop, place, size, exchange)}
        if len(spread) == 1 and spread[0].is_known and spread[0].loop.first.value is not None:
            loop = spread[0].loop
            return {loop.node: functools.partial(self._strided, loop, place, size, exchange)}
        entry, total = self._name("entry"), math.prod(axis.room for axis in spread)
        head = f"for (int {entry} = {place}; {entry} < {total}; {entry} += {size})"
        found: dict[Node, Callable[[Lines], Lines]] = {}
        for at, axis in enumerate(spread):
            inner = math.prod(one.room for one in spread[at + 1 :])
            trip = entry + f" / {inner}" * (inner > 1) + f" % {axis.room}" * (at > 0)
            found[axis.loop.node] = functools.partial(
                self._one_trip, axis, trip, head * (at == 0), exchange
            )
        return found

    def _strided(
        self, loop: CountedLoop, place: str, size: str, exchange: Exchange, body: Lines
    ) -> Lines:
        step = loop.increment(self._setting.polynomial).constant or 0
        counter, ctype = loop.counter.name, type_of(self._setting.unit, loop.counter)
        stride = f"(int)({size})" if " " in size else f"(int){size}"
        if step == 1 and _is_written(self._editor, loop.first, 0):
            start, stride = place, size
        else:
            start = self._moved(
                loop, f"(int)({place})" if " " in place else f"(int){place}", step, exchange
            )
        stride += f" * {abs(step)}" * (abs(step) > 1)
        moves = f"{'+' if step > 0 else '-'}= {stride}"
        if (
            self._setting.formula_if_known(loop.distance(self._setting.polynomial))
            and loop.first.value is not None
        ):
            test = self._text(loop.node.test, exchange)
            return nested(
                f"for ({ctype} {counter} = {start}; {test}; {counter} {moves})", body, self._step
            )
        # Nothing bounds it, so the counter's own type might not hold the steps past the end.
        at = self._name("at")
        start = start if start == place else f"(long){start}"
        test = f"{at} {loop.comparison} {self._operand(loop.bound, exchange)}"
        own = f"const {ctype} {counter} = {at};"
        return nested(f"for (long {at} = {start}; {test}; {at} {moves})", [own, *body], self._step)

    def _one_trip(
        self, axis: TableAxis, trip: str, head: str, exchange: Exchange, body: Lines
    ) -> Lines:
        loop = axis.loop
        value = self._moved(loop, trip, axis.step, exchange)
        own = f"const {type_of(self._setting.unit, loop.counter)} {loop.counter.name} = {value};"
        if axis.is_fixed:
            lines = [own, *body]
        elif self._setting.formula_if_known(self._setting.polynomial(loop.first)):
            lines = [own, *nested(f"if ({self._text(loop.node.test, exchange)})", body, self._step)]
        else:
            test = f"(long){value} {loop.comparison} {self._operand(loop.bound, exchange)}"
            lines = nested(f"if ({test})", [own, *body], self._step)
        if head:
            return nested(head, lines, self._step)
        is_last = loop.node.parent is loops_around(loop.node)[0].children[-1]
        return lines if is_last and not self._hides(loop) else self._block(lines)

    def _hides(self, loop: CountedLoop) -> bool:
        """Whether its variables, one scope further out, could meet others of their names."""
        outer = loops_around(loop.node)[0]
        names = [n.variable.name for n in outer.walk() if n.kind == "variable" and n.variable]
        return len(set(names)) < len(names)

    def _moved(self, loop: CountedLoop, trips: str, step: int, exchange: Exchange) -> str:
        distance = trips + f" * {abs(step)}" * (abs(step) > 1)
        if step > 0 and _is_written(self._editor, loop.first, 0):
            return distance
        return f"{self._operand(loop.first, exchange)} {'+' if step > 0 else '-'} {distance}"

    def _trees(self) -> Lines:
        """Halves each row of partial results, until its first holds the whole."""
        lines: Lines = []
        sums = [cut for cut in self._cuts if cut.reduction]
        for rows in dict.fromkeys(cut.rows for cut in sums):
            team = rows if isinstance(rows, int) else None
            size, width, place = self._team_size(rows), self._name("span"), self._name("place")
            row = f"[{self._name('row')}]" if isinstance(rows, Quotient) else self._own_row(rows)
            steps = [
                combined(cut, f"{slot}[{place}]", f"{slot}[{place} + {width}]")
                for cut in sums
                if cut.rows == rows and (slot := self._slots[cut] + row)
            ]
            if isinstance(rows, Quotient):
                name, count = self._name("row"), self._finder.row_count(rows)
                steps = nested(
                    f"for (int {name} = 0; {name} < {count}; {name}++)", steps, self._step
                )
            test = f"{place} < {width}" + f" && {place} + {width} < {size}" * (size.bit_count() > 1)
            body = [
                BARRIER,
                f"const int {place} = {self._team(team)[0]};",
                *nested(f"if ({test})", steps, self._step),
            ]
            half = 1 << (size - 1).bit_length() - 1
            lines += nested(
                f"for (int {width} = {half}; {width} > 0; {width} /= 2)", body, self._step
            )
        return lines

    def _block(self, lines: Lines) -> Lines:
        tops = [line for line in lines if not line.startswith((self._step, "}"))]
        is_one = len(tops) == 1 and tops[0].startswith(("for ", "if ", "{"))
        return lines if is_one else ["{", *(self._step + line for line in lines), "}"]

    def _text(self, node: Node, exchange: Exchange) -> str:
        text = printed(self._editor, node, exchange)
        return text if "//" in text else " ".join(text.split())

    def _operand(self, node: Node, exchange: Exchange) -> str:
        text = self._text(node, exchange)
        is_tight = node.bare.kind in ("name", "literal", "call", "index", "member", "unary")
        return text if is_tight else f"({text})"


def combined(cut: Cut, whole: str, part: str) -> str:
    assert cut.reduction
    operation = cut.reduction.operation
    if operation.isidentifier():
        return f"{whole} = {operation}({whole}, {part});"
    return f"{whole} {operation}= {part};"


def _is_written(editor: Editor, node: Node, value: int) -> bool:
    """As that number, which no macro can then change."""
    while node.kind in ("convert", "cast", "list") and len(node.children) == 1:
        node = node.children[0]
    is_own = not editor.unit.expanded.token_at(node.start).is_from_macro
    return node.kind == "literal" and node.value == value and is_own


def _bracketed(text: str) -> str:
    return text if text.replace("_", "").isalnum() else f"({text})"


def _slot_name(cut: Cut) -> str:
    user = (
        cut.place.parent.parent
        if cut.place.parent and cut.place.parent.kind == "convert"
        else cut.place.parent
    )
    target = user.children[0].variable if user and (user.kind, user.op) == ("assign", "=") else None
    holder = cut.variable or (user.variable if user and user.kind == "variable" else target)
    name = holder.name if holder else cut.place.op if cut.place.kind == "call" else "value"
    return f"{name}_{'parts' if cut.reduction else 'table' if cut.axes else 'shared'}"
