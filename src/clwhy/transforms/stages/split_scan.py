"""Cuts a loop that hands running sums from trip to trip into stretches, each for other groups.

An earlier launch runs each stretch from zero and without its stores, to find what it adds. Each
stretch then starts from the sums of those before it. How a trip scans its own part does not matter.
"""

import dataclasses
import re
from collections.abc import Iterable

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, local_size, number
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.ndrange.ids import id_calls
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible, NoOffset
from clwhy.transforms.printing import UNROLL, nested, statement_lines
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.stages import writing
from clwhy.transforms.stages.lead_in import (
    Branch,
    read_after,
    require_read_only,
    require_unaliased,
    way_back,
)
from clwhy.transforms.stages.running_sums import running_sums
from clwhy.transforms.stages.strides import strided_loop
from clwhy.transforms.stages.trip_stores import TripStores
from clwhy.transforms.written_types import type_of

_GONE = "\0"
_UNROLLED = 8


class SplitScan(Transform, frozen=True):
    """A loop that hands on nothing needs no earlier launch."""

    loop: Site
    stretches: int

    def rewrite(self, setting: Setting) -> Applied:
        if setting.call.earlier or setting.dimensions > 1 or any(id_calls(setting).values()):
            raise CannotRewriteError("the launch's second dimension is not free")
        if self.stretches < 2:
            raise CannotRewriteError("there must be two stretches or more")
        return _ScanSplitter(setting, self).applied()


class _ScanSplitter:
    def __init__(self, setting: Setting, split: SplitScan):
        self._setting, self._count, self._editor = setting, split.stretches, Editor(setting.unit)
        self._loop = loop = strided_loop(setting, setting.at(split.loop, "for"))
        self._sums, broadcast = running_sums(setting, loop)
        require_unaliased(setting, effects.used_variables(loop.node), loop.node)
        self._after = _following(loop.node)
        accesses = effects.accesses_in(setting.survey, loop.node)
        self._stores = [one for one in accesses if one.stores and one.space == "global"]
        self._opening = self._stores_ahead()
        self._require_apart()
        trip = TripStores(setting, loop)
        trip.require_own_parts(self._stores)
        local = {a for one in accesses if one.stores and one.space == "local" for a in one.objects}
        for array in sorted(local - broadcast, key=lambda one: one.start):
            trip.require_fresh(array)
        self._suffix = writing.fresh_suffix(self._editor, setting.kernel, "sums")
        self._editor.confine_names(setting.kernel)
        self._step = self._editor.indent_step(setting.body)
        names = ("stretch", "trips", "each", "skipped", "left", "before")
        self._names = {name: self._editor.fresh(name) for name in names}
        self._buffers = {one: self._editor.fresh(f"{one.name}_added") for one in self._sums}

    def applied(self) -> Applied:
        setting, editor, count = self._setting, self._editor, self._count
        setting.require(NoOffset(), Divisible(global_size(0), local_size(0)))
        setting.require(AtMost(global_size(0) * count, number(LIMIT)))
        zeros, group = (number(0),) * 2, (local_size(0), number(1))
        launch_map = LaunchMap((global_size(0), number(count)), group, zeros)
        if self._sums:
            taken = self._write_earlier()
            added = [
                f"global const {type_of(setting.unit, v)} *{n}" for v, n in self._buffers.items()
            ]
            writing.add_parameters(setting, editor, added)
            earlier = EarlierLaunch(self._suffix, taken, launch_map.with_size(1, count - 1))
            sizes = (
                (n, global_size(0) * ((count - 1) * v.type.size)) for v, n in self._buffers.items()
            )
            launch_map = dataclasses.replace(launch_map, scratch=(*sizes,), earlier=(earlier,))
        self._write_stretch()
        rounds = any(one.type.kind == "float" for one in self._sums)
        return Applied(editor.source(), launch_map, "reordered" if rounds else "identical")

    def _stores_ahead(self) -> list[Access]:
        """As `offsets[0] = 0;`. The first stretch alone will make them."""
        setting, steps = self._setting, way_back(self._setting, self._loop.node)
        code = (node for one in steps if isinstance(one, Node) for node in one.walk())
        places = (one.children[0] for one in code if (one.kind, one.op) == ("assign", "="))
        found = filter(None, map(setting.survey.access_at.get, places))
        return [one for one in found if one.space == "global"]

    def _misses(self, outside: Access, others: Iterable[Access]) -> bool:
        """Whether it keeps to a place of its own, the same for all, that the others never touch."""
        setting = self._setting

        def is_beside(other: Access, at: Polynomial) -> bool:
            if (own := _exact_offset(setting, other)) is None:
                return False
            gaps = at - own - Polynomial.of(other.size), own - at - Polynomial.of(outside.size)
            return any(setting.prover.is_nonnegative_at(gap, other.node) for gap in gaps)

        at, steady = _exact_offset(setting, outside), {*setting.parameters} - setting.changed
        return all(
            at is not None and at.symbols <= steady and not at.reads_memory and is_beside(other, at)
            for other in others
            if {*other.objects} & {*outside.objects}
        )

    def _require_apart(self) -> None:
        """Every stretch runs the code ahead of the loop, and only the last that behind it."""
        setting, loop, survey = self._setting, self._loop, self._setting.survey
        way = [*way_back(setting, loop.node)]
        ahead = [one for one in way if isinstance(one, Node)]
        arms = (one.test.parent for one in way if isinstance(one, Branch) and one.test.parent)
        others = [
            part for branch in arms for part in branch.children if loop.node not in part.walk()
        ]
        stores = [*self._opening, *self._stores]
        require_read_only(setting, [*ahead, *others, loop.node], stores, together=True)
        for store in stores:
            statement = store.node.parent
            is_plain = statement and statement.op == "=" and statement.is_statement
            if not (statement and is_plain and setting.body in statement.ancestors()) or any(
                effects.has_effects(setting.unit, side) for side in statement.children
            ):
                raise CannotRewriteError("the store cannot be left out alone", store.node)
        made = [one for one in effects.accesses_in(survey, loop.node) if one.stores]
        later = [one for part in self._after for one in effects.accesses_in(survey, part)]
        needed = effects.changed_variables(loop.node) & read_after(loop.node) - {*self._sums}
        meeting = [one for one in self._opening if not self._misses(one, made)]
        meeting += [one for one in later if not self._misses(one, [*self._opening, *made])]
        for name in sorted(one.name for one in needed.union(*(one.objects for one in meeting))):
            raise CannotRewriteError(f"the code around the loop needs {name}", loop.node)
        if self._after and loop.node.parent is not self._after[-1].parent:
            raise CannotRewriteError("work-items that skip the loop have more to do", loop.node)
        if any(
            does(node, "query") and not does(node, "work-item", "image") for node in setting.nodes
        ):
            raise CannotRewriteError("the kernel asks about its launch")
        if any(one.step and effects.reads_memory(one.step) for one in loop.counters):
            raise CannotRewriteError("a loop without trips would not have read its step", loop.node)
        setting.require_no_alias()
        counter = loop.tested
        start = loop.node.children[0] if loop.node.kind == "for" else None
        if start and effects.set_variables(start) & {*self._sums}:
            raise CannotRewriteError("the loop's header starts its sum", loop.node)
        is_rising = counter.sign == "+" and counter.variable.type.kind == "int"
        is_rising &= loop.test.op != "!=" and not loop.lead
        is_narrow = counter.variable.type.size == 4 or self._fits(loop.bound, counter.first)
        if not (
            is_rising
            and is_narrow
            and setting.prover.is_nonnegative(counter.step_size(setting) - Polynomial.of(1))
        ):
            raise CannotRewriteError("the loop's trips cannot be counted", loop.node)
        is_mixed = counter.variable.type.scalar == "int" and loop.bound.type.scalar[0] == "u"
        is_mixed |= loop.bound.type.size > counter.variable.type.size
        if is_mixed and not self._fits(loop.bound, counter.first):
            raise CannotRewriteError("the loop's trips cannot be counted", loop.node)

    def _fits(self, *nodes: Node | None) -> bool:
        """In an int that is not negative."""
        proves, read = self._setting.prover.is_nonnegative, self._setting.exact.polynomial
        return all(n and proves(read(n)) and proves(Polynomial.of(LIMIT) - read(n)) for n in nodes)

    def _limited(
        self, texts: dict[Node, str], is_earlier: bool
    ) -> tuple[list[str], dict[Node, str]]:
        """The lines that go ahead of the loop, and the parts of its header that change.

        The last stretch ends as the loop did, be it that its counter wraps.
        """
        editor, loop, names, count = self._editor, self._loop, self._names, self._count
        stretch, trips, each, skipped, left = (names[n] for n in [*names][:5])
        counter, start = loop.tested, loop.node.children[0]
        lines, texts = [], dict(texts)
        if loop.node.kind == "for" and start.kind != "empty":
            lines.append(editor.text(start).rstrip("; ") + ";")
            texts[start] = ";" if start.kind == "declare" else ""
        bound = editor.operand(loop.bound)
        if loop.bound.bare.type.scalar != loop.bound.type.scalar:
            bound = f"({loop.bound.type.scalar}){bound}"
        span = f"(long){bound} - (long){counter.variable.name}"
        if counter.step:
            size = f"(long){editor.operand(counter.step)}"
            span = f"({span} + {size}{' - 1' * (loop.comparison == '<')}) / {size}"
        elif loop.comparison == "<=":
            span += " + 1"
        limit = editor.extreme("min", each, f"{trips} - {skipped}")
        limit = limit if is_earlier else f"{stretch} < {count - 1} ? {limit} : LONG_MAX"
        lines += [
            f"const int {stretch} = get_global_id(1);",
            f"const long {trips} = {editor.extreme('max', span, '0L')};",
            f"const long {each} = ({trips} + {count - 1}) / {count};",
            f"const long {skipped} = {editor.extreme('min', f'{stretch} * {each}', trips)};",
            f"long {left} = {limit};",
        ]
        lines += [
            f"{one.variable.name} {one.sign}= {one.moved(editor, {}, skipped)};"
            for one in loop.counters
        ]
        texts[loop.test] = f"{left}-- > 0 && {editor.text(loop.test)}"
        return lines, texts

    def _write_stretch(self) -> None:
        editor, loop, names, step = self._editor, self._loop.node, self._names, self._step
        before, stretch = names["before"], names["stretch"]
        lines, texts = self._limited({}, is_earlier=False)
        at = f"{before} * get_global_size(0) + get_global_id(0)"
        terms = [f"{one.name} += {buffer}[{at}];" for one, buffer in self._buffers.items()]
        if terms:
            header = f"for (int {before} = 0; {before} < {stretch}; {before}++)"
            lines += [f"{UNROLL} {_UNROLLED}", *nested(header, terms, step)]
        ends = (
            nested(f"if ({stretch} < {self._count - 1})", ["return;"], step) if self._after else []
        )
        if self._declares_in_header:
            lines, ends = ["{", *lines], [*ends, "}"]
        editor.surround(loop, lines, ends)
        for statement in filter(None, (store.node.parent for store in self._opening)):
            editor.replace_with_lines(
                statement,
                nested("if (get_global_id(1) == 0)", [f"{editor.text(statement)};"], step),
            )
        for node, text in texts.items():
            editor.replace(node, text)

    @property
    def _declares_in_header(self) -> bool:
        """A name that is declared again elsewhere, so that it needs a block of its own."""
        start = self._loop.node.children[0]
        own = effects.declared_variables(start)
        others = {*effects.declared_variables(self._setting.body), *self._setting.parameters} - own
        return not {one.name for one in own}.isdisjoint(one.name for one in others)

    def _write_earlier(self) -> tuple[str, ...]:
        """Returns what it takes."""
        setting, editor, loop = self._setting, self._editor, self._loop.node
        gone = _emptied(setting, [*self._opening, *self._stores], self._after)
        texts = {
            node: _GONE if node.parent and node.parent.kind == "block" else "{}" + _GONE
            for node in gone
        }
        lines, texts = self._limited(texts, is_earlier=True)
        lines += [f"{one.name} = 0;" for one in self._sums]
        lines += statement_lines(editor, loop, texts.get)
        at = f"{self._names['stretch']} * get_global_size(0) + get_global_id(0)"
        lines += [f"{buffer}[{at}] = {one.name};" for one, buffer in self._buffers.items()]
        if self._declares_in_header or (loop.parent and loop.parent.kind != "block"):
            lines = ["{", *(self._step + line for line in lines), "}"]
        texts[loop] = f"\n{editor.indentation(loop)}".join(lines)
        steps = [one for one in setting.body.children if one not in gone]
        text = "\n".join(writing.body_lines(editor, steps, texts.get))
        # The pragma of a loop that is gone, or that has other lines ahead of it now.
        text = re.sub(rf"(?m)^[ \t]*{UNROLL}.*\n(?!\s*(for|while|do)\b)", "", text)
        text = re.sub(rf"{_GONE}(\s*;)?([ \t]*//.*)?", "", text)
        body = [line for line in text.splitlines() if line.strip()]
        dead = {node for one in gone for node in one.walk()}
        taken = [p for p in setting.parameters if not dead.issuperset(setting.uses[p])]
        parameters = [writing.parameter_text(editor, one) for one in taken]
        parameters += [f"global {type_of(setting.unit, v)} *{n}" for v, n in self._buffers.items()]
        title = f"kernel void {setting.kernel.name}{self._suffix}"
        editor.add_above(
            setting.kernel, writing.function_lines(title, parameters, body, self._step)
        )
        return (*(one.name for one in taken), *self._buffers.values())


def _exact_offset(setting: Setting, access: Access) -> Polynomial | None:
    """Of `buffer[i]` in the kernel itself, where nothing wraps."""
    node = access.node
    is_direct = node.kind == "index" and (node.children[0].variable,) == (*access.objects,)
    if not is_direct or node.children[0].variable in setting.changed or access.space != "global":
        return None
    is_exact = setting.body in node.ancestors() and setting.prover.is_exact(node.children[1])
    return setting.offset(access) if is_exact else None


def _following(loop: Node) -> list[Node]:
    found, inner = list[Node](), loop
    for outer in loop.ancestors():
        found += outer.children[outer.children.index(inner) + 1 :] if outer.kind == "block" else []
        inner = outer
    return found


def _emptied(setting: Setting, stores: list[Access], after: list[Node]) -> set[Node]:
    """The statements that go with the stores: branches that hold no more, and unused variables."""
    gone = {*after, *(store.node.parent for store in stores if store.node.parent)}

    def is_empty(node: Node) -> bool:
        if node.kind == "if" and not effects.has_effects(setting.unit, node.test):
            return all(map(is_empty, node.children[1:]))
        return node in gone or (node.kind == "block" and all(map(is_empty, node.children)))

    gone |= {node for node in setting.body.walk() if node.kind == "if" and is_empty(node)}
    for node in reversed([*setting.body.walk()]):
        if node.kind == "declare" and node.parent and node.parent.kind == "block":
            dead = {part for one in gone for part in one.walk()}
            is_unused = all(dead.issuperset(setting.uses[one.variable]) for one in node.children)
            gone |= {node} if is_unused and not effects.has_effects(setting.unit, node) else set()
    return gone
