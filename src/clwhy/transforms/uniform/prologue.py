"""The code with which a group computes the values that work-items share."""

import functools
from collections import defaultdict
from operator import or_

from clwhy.analysis.effects import changed_variables
from clwhy.analysis.paths import guards
from clwhy.analysis.recipes import Recipe
from clwhy.analysis.sharing import IDS, Quotient
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.printing import BARRIER, Exchange, nested
from clwhy.transforms.uniform.copying import Copier, Lines, is_written, text_of
from clwhy.transforms.uniform.cuts import Cut, Rows
from clwhy.transforms.uniform.slots import Slots
from clwhy.transforms.uniform.teams import Crew, Dealer
from clwhy.transforms.written_types import declaration

_IDENTITY = {"+": 0, "^": 0, "*": 1}  # any other operation may take its first value twice


class Prologue:
    def __init__(self, slots: Slots):
        self._slots, self._sharing = slots, slots.finder.sharing
        self._setting, self._editor = slots.setting, slots.editor
        self._step, self._name, self._all = slots.step, slots.name, Crew(slots.group)

    def lines(self) -> Lines:
        slots, jobs = self._slots, defaultdict[object, list[Cut]](list)
        for cut in slots.cuts:
            way = tuple(guards(self._sharing.survey, self._anchor(cut)))
            jobs[way, cut.axes, cut.rows, cut.dealt and cut.place].append(cut)
        declared, cleared, votes, work = slots.declarations(), [], [], []
        for cuts in jobs.values():
            flag = None
            if ballot := next((cut for cut in cuts if cut.vote), None):
                flag, own = self._editor.fresh("is_needed"), slots.own_row(ballot.rows)
                rows = f"[{slots.finder.row_count(ballot.rows)}]" * bool(own)
                declared.append(f"{slots.local} int {flag}{rows};")
                clearing = [f"{flag}{own} = 0;"]
                cleared += clearing if own else self._by_the_first(clearing)
                votes += self._vote(ballot, f"{flag}{own} = 1;")
            work += self._job(cuts, flag)
        asked = [*cleared, BARRIER, *votes, BARRIER] if votes else []
        for rows_of_sums in dict.fromkeys(cut.rows for cut in slots.parts):
            work += self._tree(rows_of_sums)
        if not slots.in_buffers:
            return [*declared, *asked, *work, BARRIER]
        totals = [f"{slots.read(cut)} = {parts}[0];" for cut, parts in slots.parts.items()]
        return [*declared, *work, *(self._by_the_first(totals) if totals else [])]

    def _by_the_first(self, lines: Lines) -> Lines:
        return nested(f"if ({self._all.is_first})", lines, self._step)

    def _anchor(self, cut: Cut) -> Node:
        return cut.place if cut.variable else self._sharing.reaching.step_of(cut.place)

    def _vote(self, cut: Cut, line: str) -> Lines:
        assert cut.vote
        exchange, copies = self._with_copies(cut.vote, lambda _: None)
        place = [self._anchor(cut), *loops_around(cut.place)][-1]
        copier = Copier(self._editor, cut.vote, exchange, self._step, {place: [line]})
        return self._block([*copies, *copier.lines(self._setting.body)])

    def _job(self, cuts: list[Cut], flag: str | None) -> Lines:
        """The rows of a dimension each fill their own table. Other rows are taken in a loop."""
        lead, recipe = cuts[0], functools.reduce(or_, (cut.recipe for cut in cuts))
        is_own_row = lead.rows is None or (lead.is_spread and isinstance(lead.rows, int))
        row = self._slots.own_row(lead.rows) if is_own_row else f"[{self._name('row')}]"
        in_place = [
            cut for cut in cuts if cut.is_filled or self._may_be_in_place(cut, cuts, recipe)
        ]
        arrays = {cut.variable: self._slots.names[cut] + row for cut in in_place}

        def moved(node: Node) -> str | None:
            return arrays.get(node.variable) if node.kind == "name" else self._first_id(lead, node)

        exchange, copies = self._with_copies(recipe, moved)
        crew = Crew(self._slots.group, lead.rows)
        dealt = Dealer(self._setting, self._editor, crew, exchange, self._name).loops(lead)
        copier = Copier(self._editor, recipe, exchange, self._step, dealt=dealt)
        copier.undeclared = set(arrays)
        for cut in (cut for cut in cuts if cut not in in_place):
            self._store(cut, row, copier)
        lines = [*copies, *copier.lines(self._setting.body)]
        if flag:
            lines = nested(f"if ({flag}{row})", lines, self._step)
        if not is_own_row:
            return self._for_rows(lead, lines)
        if lead.is_spread:
            return self._block(lines)
        # In a launch of more dimensions several are first, and must not share an array.
        crew = Crew((1, 1, 1)) if in_place and not self._slots.in_buffers else self._all
        return nested(f"if ({crew.is_first})", lines, self._step)

    def _may_be_in_place(self, cut: Cut, cuts: list[Cut], recipe: Recipe) -> bool:
        """Whether an array can be built in its slot, and not be copied there."""
        array, writes = cut.variable, self._sharing.reaching.writes
        if array is None or cut.axes or not self._slots.finder.is_indexed(array, recipe):
            return False
        is_last = all(s.start < cut.place.end for s in recipe.steps if array in writes[s])
        is_once = recipe.controls.isdisjoint(loops_around(cut.place))
        return is_last and is_once and sum(other.variable is array for other in cuts) == 1

    def _for_rows(self, lead: Cut, lines: Lines) -> Lines:
        row, rows, place, size = self._name("row"), lead.rows, self._all.place, self._all.size
        if not isinstance(rows, Quotient):
            head = f"for (size_t {row} = {place}; {row} < get_local_size({rows}); {row} += {size})"
            return nested(head, lines, self._step)
        start = f"(size_t)({self._slots.first_row[rows]} + {row}) * {self._slots.width(rows)}"
        begins, moves = ("0", f"{row}++") if lead.is_spread else (place, f"{row} += {size}")
        end = "(get_group_id(0) + 1) * get_local_size(0)"
        head = f"for (uint {row} = {begins}; {start} < {end}; {moves})"
        first = self._editor.extreme("max", start, "get_group_id(0) * get_local_size(0)")
        own = f"const size_t {self._name('first_id')} = {first};"
        return nested(head, [own, *lines], self._step)

    def _first_id(self, lead: Cut, node: Node) -> str | None:
        """The code runs as the first of the work-items that it stands for would run it."""
        if node.kind != "call" or node.op not in IDS:
            return None
        d, rows = int(node.children[0].value or 0), lead.rows
        if d >= len(self._slots.group) or (d == rows if lead.is_spread else rows is None):
            return None
        first, is_global = f"get_global_id({d}) - get_local_id({d})", node.op == IDS[0]
        if isinstance(rows, Quotient) and d == 0:
            text = self._name("first_id") + " - get_group_id(0) * get_local_size(0)" * (
                not is_global
            )
        elif d == rows:
            text = f"{first} + " * is_global + self._name("row")
        else:
            text = first if is_global and not self._slots.in_buffers else "(size_t)0"
        user = next(outer for outer in node.ancestors() if outer.kind != "convert")
        is_own = not self._setting.unit.expanded.token_at(node.start).is_from_macro
        is_start = any(outer.kind == "for" for outer in [*user.ancestors()][:2])
        is_bare = " " not in text or (
            is_own and user.kind in ("variable", "index") and not is_start
        )
        return text if is_bare else f"({text})"

    def _with_copies(self, recipe: Recipe, exchange: Exchange) -> tuple[Exchange, Lines]:
        """The kernel's parameters must keep their values."""
        writes = self._sharing.reaching.writes
        written = {
            v for code in recipe.code for v in (*changed_variables(code), *writes.get(code, ()))
        }
        changed = [parameter for parameter in self._setting.parameters if parameter in written]
        names = {parameter: self._name(f"own_{parameter.name}") for parameter in changed}
        lines = [
            f"{declaration(self._setting.unit, Variable(name, p.type, p.start, p.end))} = {p.name};"
            for p, name in names.items()
        ]

        def renaming(node: Node) -> str | None:
            is_copied = node.kind == "name" and node.variable in names
            return names[node.variable] if is_copied and node.variable else exchange(node)

        return renaming, lines

    def _store(self, cut: Cut, row: str, copier: Copier) -> None:
        slots, variable, step = self._slots, cut.variable, self._anchor(cut)
        before, after = copier.before.setdefault(step, []), copier.after.setdefault(step, [])
        if variable and cut.reduction:
            identity = _IDENTITY.get(cut.reduction.operation)
            if identity is not None and not self._starts_from(cut, variable, identity):
                before.append(f"{variable.name} = {identity};")
            place = Crew(slots.group, cut.rows).place
            after.append(f"{slots.parts[cut]}{row}[{place}] = {variable.name};")
        elif variable:
            after += slots.copy(cut, row, copier.exchange)
        elif step in copier.recipe.steps and step.variable and cut.place.parent is step:
            after.append(f"{slots.at(cut, row, copier.exchange)} = {step.variable.name};")
        else:
            value = text_of(self._editor, cut.place, copier.exchange)
            before.append(f"{slots.at(cut, row, copier.exchange)} = {value};")

    def _starts_from(self, cut: Cut, variable: Variable, value: int) -> bool:
        """Whether a reduction does, on every path."""
        found = self._sharing.reaching.after[cut.place][variable]
        steps = [d.step for d in found if not cut.place.start <= d.step.start < cut.place.end]
        given = (s.children[-1] for s in steps if s.children and (s.variable or s.op == "="))
        return sum(is_written(self._editor, one, value) for one in given) == len(steps)

    def _tree(self, rows: Rows) -> Lines:
        """Halves each row of partial results, until its first holds the whole."""
        slots, crew = self._slots, Crew(self._slots.group, rows)
        span, place, row = self._name("span"), self._name("place"), self._name("row")
        at = f"[{row}]" if isinstance(rows, Quotient) else slots.own_row(rows)
        steps = [
            combined(cut, f"{parts}{at}[{place}]", f"{parts}{at}[{place} + {span}]")
            for cut, parts in slots.parts.items()
            if cut.rows == rows
        ]
        if isinstance(rows, Quotient):
            head = f"for (int {row} = 0; {row} < {slots.finder.row_count(rows)}; {row}++)"
            steps = nested(head, steps, self._step)
        test = f"{place} < {span}"
        test += f" && {place} + {span} < {crew.count}" * (crew.count.bit_count() > 1)
        body = [f"const int {place} = {crew.place};", *nested(f"if ({test})", steps, self._step)]
        half = 1 << (crew.count - 1).bit_length() - 1
        head = f"for (int {span} = {half}; {span} > 0; {span} /= 2)"
        return nested(head, [BARRIER, *body], self._step)

    def _block(self, lines: Lines) -> Lines:
        tops = [line for line in lines if not line.startswith((self._step, "}"))]
        is_one = len(tops) == 1 and tops[0].startswith(("for ", "if ", "{"))
        return lines if is_one else ["{", *(self._step + line for line in lines), "}"]


def combined(cut: Cut, whole: str, part: str) -> str:
    assert cut.reduction
    operation = cut.reduction.operation
    if operation in ("<", ">"):
        return f"{whole} = {part} {operation} {whole} ? {part} : {whole};"
    if operation.isidentifier():
        return f"{whole} = {operation}({whole}, {part});"
    return f"{whole} {operation}= {part};"
