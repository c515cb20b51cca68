"""Takes together the scans that a short loop makes one after another, as a radix sort's does.

A first loop stores the terms of all trips. Each work-item then sums a run of them in turn, so the
whole batch needs four barriers.
"""

from clwhy.analysis import effects
from clwhy.analysis.accesses import reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lanes import Lanes, Values
from clwhy.analysis.lockstep import Lockstep, byte_offsets, elements
from clwhy.analysis.scans import Scan
from clwhy.analysis.together import barrier_for, fenced
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.collectives.shorten_scan import required_scans
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.printing import BARRIER, UNROLL, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.writing import require_in_sight
from clwhy.transforms.written_types import type_of

_RUN = 16  # terms. One more cell holds the sum of those before, and keeps runs in different banks.
_MOST_BYTES = 24 << 10


class BatchScans(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        for scan in required_scans(setting):
            body = scan.statements[0].parent
            if loop := counted_loop(body.parent) if body and body.parent else None:
                source = _Batch(setting, scan, loop).written().source()
                reorders = scan.type.kind == "float"
                return Applied(source, None, "reordered" if reorders else "identical")
        raise CannotRewriteError("no counted loop repeats a scan")


class _Batch:
    def __init__(self, setting: Setting, scan: Scan, loop: CountedLoop):
        self._setting, self._scan, self._loop = setting, scan, loop
        self._lanes, statements = Lanes(setting.survey, (scan.length,)), loop.body.children
        self._before = statements[: statements.index(scan.statements[0])]
        self._after = statements[statements.index(scan.statements[-1]) + 1 :]
        self._trips = loop.distance(setting.polynomial).constant or 0
        self._cells = scan.length // _RUN * (_RUN + 1)
        is_plain = scan.operation == "+" and not (scan.pad or scan.taps or scan.copies)
        is_plain &= scan.length == setting.launch.group_items and scan.length % _RUN == 0
        counts_up = loop.first.value == 0 and setting.step(loop).constant == 1 and loop.nears_bound
        fits = 1 < self._trips <= _MOST_BYTES // (self._cells * scan.type.size or 1)
        is_plain &= scan.type.size >= 4  # a narrower sum would be read back unwrapped
        if not (is_plain and counts_up and fits) or has_jump(loop.body):
            raise CannotRewriteError("the loop's scans do not fit one batch", loop.node)
        require_in_sight(loop.body, [loop.counter])
        outside = effects.accesses_outside(setting.survey, [loop.body])
        if setting.survey.unseen or any(scan.owner in access.objects for access in outside):
            raise CannotRewriteError(f"other code may use {scan.owner.name}", loop.node)
        self._editor = Editor(setting.unit)
        self._editor.confine_names(setting.kernel)
        self._out = Rewriter(self._editor, setting.body)
        self._rows, self._lane = self._editor.fresh("rows"), self._editor.fresh("lane")

    def written(self) -> Editor:
        setting, scan, editor, out = self._setting, self._scan, self._editor, self._out
        stores, zeros = self._stores()
        value, counter = stores[0].children[1], self._loop.counter.name
        first = [line for one in self._needed(self._before, [value]) for line in out.lines(one)]
        first.append(f"{self._rows}[{counter}][{_padded(self._lane)}] = {out.text(value)};")
        self._require_known_ahead(value)
        self._redirect_reads(zeros)
        rest = [one for one in [*self._before, *self._after] if one not in stores]
        accesses = (a for one in rest for a in effects.accesses_in(setting.survey, one))
        is_private = all(a.space == "private" or scan.owner in a.objects for a in accesses)
        waits = [one for one in rest if does(one, "barrier")] if is_private else []
        kept = [one for one in rest if one not in waits and not self._only_counts(one)]
        kept = sorted({*kept, *self._needed(rest, kept)}, key=lambda one: one.start)
        second = [line for one in kept for line in out.remarked(one)]
        if not is_private:  # the other memory keeps the barriers that the scan gave it
            ahead = sum(len(out.remarked(o)) for o in kept if o in self._before)
            second.insert(ahead, barrier_for(scan.fences))
        head = out.header(self._loop.node)
        lines = [
            f"const uint {self._lane} = get_local_id(0);",
            barrier_for(scan.fences),
            *[UNROLL, *nested(head, first, out.step)],
            *self._sums(),
            *[UNROLL, *nested(head, second, out.step)],
            *[barrier_for(set().union(*map(fenced, waits)))] * bool(waits),
        ]
        node, body = self._loop.node, setting.body
        text = f"\n{editor.indentation(node)}".join(lines)
        is_bare = node.parent is not None and node.parent.kind != "block"
        editor.replace_range(
            editor.hinted_start(node), node.end, f"{{ {text} }}" if is_bare else text
        )
        array = f"{type_of(setting.unit, scan.owner)} {self._rows}[{self._trips}][{self._cells}];"
        editor.wrap(body.start, body.start + 1, "", f"\n{out.step}{local_keyword(setting)} {array}")
        return editor

    def _places(self, offsets: Values | None, start: int) -> Values | None:
        return None if offsets is None else offsets // self._scan.type.size - start

    def _stores(self) -> tuple[list[Node], set[int]]:
        """That of the terms comes first. The others may only put zeros beside the row."""
        scan, run, terms, others, zeros = (
            self._scan,
            Lockstep(self._lanes),
            list[Node](),
            [],
            set[int](),
        )
        for statement in self._before:
            reached = [
                node for node, owner in elements(self._lanes, statement) if owner is scan.owner
            ]
            if not reached:
                run.skim(statement)
                continue
            is_store = statement.op == "=" and reached == statement.children[:1]
            offsets = byte_offsets(self._lanes, reached[0], run.held) if is_store else None
            places = self._places(offsets, scan.source)
            if places is None or effects.has_effects(self._setting.unit, statement.children[1]):
                raise CannotRewriteError("the row is filled in a way that is unknown", statement)
            if [*places] == [*range(scan.length)] and not terms:
                terms.append(statement)
            elif (
                statement.children[1].value == 0 and max(places) < 0 and scan.source == scan.target
            ):
                others.append(statement)
                zeros.update(places)
            else:
                raise CannotRewriteError("the row is filled in a way that is unknown", statement)
        if not terms:
            raise CannotRewriteError("the loop does not fill the row", self._loop.node)
        return [*terms, *others], zeros

    def _needed(self, statements: list[Node], users: list[Node]) -> list[Node]:
        """Those that set a variable of the loop's body which the users read."""
        own, found = effects.declared_variables(self._loop.body), list[Node]()

        def read(node: Node) -> set[Variable]:
            if node in self._out.texts:
                return set()
            return (
                {node.variable}
                if node.kind == "name" and node.variable
                else set().union(*map(read, node.children))
            )

        for statement in statements[::-1]:
            later = (one for one in [*users, *found] if one.start > statement.start)
            if effects.set_variables(statement) & own & set().union(*map(read, later)):
                found.append(statement)
        return found[::-1]

    def _only_counts(self, statement: Node) -> bool:
        """It does nothing but set variables of the loop's body."""
        survey, own = self._setting.survey, effects.declared_variables(self._loop.body)
        stores = any(access.stores for access in effects.accesses_in(survey, statement))
        acts = stores or any(
            node.kind == "call" and not does(node, "query") for node in statement.walk()
        )
        return not acts and effects.set_variables(statement) <= own

    def _require_known_ahead(self, value: Node) -> None:
        """No trip may change what a later one's term is made of."""
        setting, loop = self._setting, self._loop
        code = [*self._needed(self._before, [value]), value]
        own = effects.declared_variables(loop.body) | {loop.counter}
        accesses = effects.accesses_in(setting.survey, loop.body)
        written = {owner for access in accesses if access.stores for owner in access.objects}
        moving = (effects.changed_variables(loop.body) | written | setting.escaped) - own
        if not all(map(self._only_counts, code)) or self._scan.counters:
            raise CannotRewriteError("the terms cannot be worked out ahead", value)
        used = set().union(*map(effects.used_variables, code))
        if any(variable.type.kind == "array" for variable in used & own):
            raise CannotRewriteError("the term is made in an array", value)
        for variable in moving & used:
            uses = [node.parent for node in loop.body.walk() if node.variable is variable]
            is_own = all(
                u and u.kind == "index" and u.children[1].variable is loop.counter for u in uses
            )
            is_late = not any(variable in effects.changed_variables(one) for one in self._before)
            if not (
                is_own
                and is_late
                and variable.type.kind == "array"
                and variable.type.space == "private"
            ):
                raise CannotRewriteError(f"a trip may change {variable.name} for the next", value)
        loads = [access for one in code for access in effects.accesses_in(setting.survey, one)]
        shared = {
            owner for access in loads if access.space != "private" for owner in access.objects
        }
        pointers = (n for n in loop.body.walk() if n.variable and n.type.kind == "pointer")
        if shared & written or any(
            reaches_private_memory(n.variable) for n in pointers if n.variable
        ):
            raise CannotRewriteError("a trip may change what the next one loads", value)
        setting.require_no_alias(shared)

    def _redirect_reads(self, zeros: set[int]) -> None:
        scan, lane, run = self._scan, self._lane, Lockstep(self._lanes)
        for statement in [*self._before, *scan.statements]:
            run.skim(statement)
        row, ids = f"{self._rows}[{self._loop.counter.name}]", self._lanes.local_ids(0)
        for statement in self._after:
            held = run.held | dict.fromkeys(effects.set_variables(statement))
            for node, owner in elements(self._lanes, statement):
                if owner is not scan.owner:
                    continue
                access = self._setting.survey.access_at.get(node)
                is_read = access and not access.stores and statement in node.ancestors()
                places = self._places(byte_offsets(self._lanes, node, held), scan.target)
                if not is_read or places is None:
                    raise CannotRewriteError("the sums are used in a way that is unknown", node)
                places -= scan.is_exclusive
                if (places == ids).all() or (
                    len({*places}) == 1 and 0 <= places[0] < scan.length - scan.is_exclusive
                ):
                    at = lane if (places == ids).all() else str(places[0])
                    self._out.texts[node] = f"({_sum_at(row, at)})"
                elif (places == ids - 1).all() and (scan.is_exclusive or -1 in zeros):
                    self._out.texts[node] = f"({lane} > 0 ? {_sum_at(row, f'({lane} - 1)')} : 0)"
                else:
                    raise CannotRewriteError("the sums are used in a way that is unknown", node)
            run.skim(statement)

    def _sums(self) -> list[str]:
        step, count = self._out.step, self._scan.length
        run, at, total, cells = map(self._editor.fresh, ("run", "at", "sum", "cells"))
        runs, ctype = count // _RUN, type_of(self._setting.unit, self._scan.owner)
        tasks = self._trips * runs
        head = f"for (uint {run} = {self._lane}; {run} < {tasks}; {run} += {count}) {{"
        if tasks <= count:
            run, head = self._lane, f"if ({self._lane} < {tasks}) " * (tasks < count) + "{"
        pointer = f"{local_keyword(self._setting)} {ctype} *{cells} = {self._rows}[{run} / {runs}]"
        own = f"{run} % {runs} * {_RUN + 1}"
        last = f"{cells}[{at} * {_RUN + 1} + {_RUN - 1}]"
        within = [
            f"{pointer} + {own};",
            f"{ctype} {total} = 0;",
            f"for (uint {at} = 0; {at} < {_RUN}; {at}++)",
            f"{step}{cells}[{at}] = {total} += {cells}[{at}];",
        ]
        before = [
            f"{pointer};",
            f"{ctype} {total} = 0;",
            f"for (uint {at} = 0; {at} < {runs}; {at}++)",
            f"{step}{total} += {at} < {run} % {runs} ? {last} : 0;",
            f"{cells}[{own} + {_RUN}] = {total};",
        ]
        stages = ([head, *(step + line for line in one), "}", BARRIER] for one in (within, before))
        return [BARRIER, *(line for stage in stages for line in stage)]


def _padded(place: str) -> str:
    return f"{place} + {place} / {_RUN}"


def _sum_at(row: str, place: str) -> str:
    return f"{row}[{_padded(place)}] + {row}[{place} / {_RUN} * {_RUN + 1} + {_RUN}]"
