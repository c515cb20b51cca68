"""Writes windows, and the code that uses them, in the user's own text."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from clwhy.analysis.effects import changed_variables
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.expand import Span
from clwhy.frontend.tree import SCALAR_SIZES, Node, Variable
from clwhy.transforms.printing import (
    UNROLL,
    bracketed,
    nested,
    printed,
    unbracketed,
    without_macros,
)
from clwhy.transforms.wide.layout import TextLayout
from clwhy.transforms.wide.numbers import Atom, at, divided, of, operand, steps_of, summand, written
from clwhy.transforms.wide.places import Place, store_of
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.uses import ShortLoop, is_field, scalars_of
from clwhy.transforms.wide.windows import Window
from clwhy.transforms.written_types import type_name, type_of


class WindowWriter(TextLayout):
    def __init__(
        self, reader: LaneReader, windows: Sequence[Window], like: WindowWriter | None = None
    ):
        """Several for one kernel share the names and texts of the first, which they are `like`."""
        super().__init__(reader.editor)
        self._lane = reader.lane
        self.step = self.editor.indent_step(reader.setting.body)
        self.texts: dict[Node, str] = like.texts if like else {}  # that take the place of nodes
        self.unchanged: set[Variable] = set()  # pointers that the windows' users need not move
        self.uses_windows = True
        self._windows = windows
        self.names = {w: self.editor.fresh(f"{w.buffer.name}_window") for w in windows}
        self._masks = {w: self.editor.fresh(f"{w.buffer.name}_set") for w in windows if w.is_masked}
        self.index: str = like.index if like else self.editor.fresh("slot")
        self._served = {p.use.access.node: (w, p) for w in windows for p in w.served}
        self._masked = {
            store_of(place.use.access): (window, place)
            for window, place in self._served.values()
            if window.is_masked and place.use.access.stores
        }
        head = self._unit.text[reader.setting.kernel.start : reader.setting.body.start]
        self.prefix = "__" if "__global" in head else ""

    def loads(self) -> list[str]:
        """With the declarations."""
        lines = []
        for window, name in self.names.items():
            rows = "".join(f"[{len(atom.values or ())}]" for atom in window.rows)
            aligned = (
                "" if self._view(window) == "" else f" __attribute__((aligned({window.block})))"
            )
            lines.append(f"{self.element(window)} {name}{rows}[{window.length}]{aligned};")
            if window.is_masked:
                lines.append(
                    f"{_mask_type(window)} {self._masks[window]}{rows} = {'{0}' if rows else 0};"
                )
        loaded = (window for window in self._windows if window.loaded)
        for (rows, tests), alike in itertools.groupby(loaded, lambda w: (w.rows, w.tests)):
            body = [line for window in alike for line in self.moves(window, stores=False)]
            test = unbracketed(" && ".join(test.text for test in tests))
            lines += self._over(rows, nested(f"if ({test})", body, self.step) if test else body)
        return lines

    def stores(self) -> list[str]:
        lines = []
        for window in (window for window in self._windows if window.stored):
            body = [*self.moves(window, stores=True), *self.singles(window)]
            if window.is_masked:
                mask, index = self._masks[window] + _row(window), self.index
                one = nested(
                    f"if ({mask} >> {index} & 1)", [self._single(window, index)], self.step
                )
                head = f"for (int {index} = 0; {index} < {window.length}; {index}++)"
                full = f"{(1 << window.length) - 1:#x}"
                body = [
                    f"if ({mask} == {full}) {{",
                    *(self.step + line for line in body),
                    "} else {",
                    *(self.step + line for line in [UNROLL, *nested(head, one, self.step)]),
                    "}",
                ]
            lines += self._over(window.rows, body)
        return lines

    def block(self, head: str, lines: Iterable[str]) -> list[str]:
        return [f"{head} {{", *self.indented(lines, self.step), "}"]

    def _over(self, rows: list[Atom], lines: list[str]) -> list[str]:
        for atom in reversed(rows):
            name, values = atom.name.removeprefix("(int)"), atom.values or range(0)
            sign, by = "+" if values.step > 0 else "-", abs(values.step)
            step = f"{name}{sign * 2}" if by == 1 else f"{name} {sign}= {by}"
            test = f"{name} {'<=' if values.step > 0 else '>='} {values[-1]}"
            lines = [
                UNROLL,
                *nested(f"for (int {name} = {values[0]}; {test}; {step})", lines, self.step),
            ]
        return lines

    def moves(self, window: Window, stores: bool) -> list[str]:
        """Between the buffer and the window."""

        def memory(block: str) -> str:
            added = int(block) if window.leading else 0  # no pointer may lead out of the buffer
            pointer = self.pointer(window, self.vector(window), stores, added)
            return f"*{pointer}" if window.leading or block == "0" else f"({pointer})[{block}]"

        return self.each_block(window, stores, memory)

    def each_block(self, window: Window, stores: bool, memory: Callable[[str], str]) -> list[str]:
        blocks, lines = window.stored if stores else window.loaded, []
        if len(blocks) > 1 and blocks == [*range(len(blocks))] and not window.leading:
            index = self.index
            head = f"for (int {index} = 0; {index} < {len(blocks)}; {index}++)"
            move = self._move(window, index, memory(index), stores)
            return [UNROLL, *nested(head, [move], self.step)]
        for block in blocks:
            move = self._move(window, str(block), memory(str(block)), stores)
            test = f"if ({written(self._offset(window, block)[0])} >= 0)"
            lines += nested(test, [move], self.step) if block in window.leading else [move]
        return lines

    def _offset(self, window: Window, block: int) -> tuple[Polynomial, int]:
        """From its pointer, and the bytes of its unit: the buffer's elements, if it can be."""
        start = window.model.start + of(window.origin + block * window.block)
        is_cast = any(place.use.address.is_cast for place in window.served)
        elements = None if is_cast else divided(start, window.buffer.type.stride)
        return (elements, window.buffer.type.stride) if elements else (start, 1)

    def vector(self, window: Window) -> str:
        """The type that travels. Bytes do so as words, since compilers take their vectors apart."""
        scalar, lanes = self._lanes(window)
        if window.is_by_element:
            return self.element(window)
        if window.block == 4:  # only characters may alias a plain uint
            is_bytes = scalars_of(window.model.element) <= {"char", "uchar"}
            return "uint" if is_bytes else f"{scalar}{lanes}"
        return f"uint{window.block // 4}" if window.block // lanes < 4 else f"{scalar}{lanes}"

    def _lanes(self, window: Window) -> tuple[str, int]:
        """Those of the vector as which the array is seen. Bytes may stand for anything."""
        scalar, *others = scalars_of(window.model.element)
        size = SCALAR_SIZES.get(scalar, window.block)
        if others or scalar == "half" or size >= window.block:
            return "uchar", window.block
        return scalar, window.block // size

    def _move(self, window: Window, block: str, memory: str, stores: bool) -> str:
        (scalar, lanes), words, view = self._lanes(window), self.vector(window), self._view(window)
        vector = f"{scalar}{lanes}"
        array = view + self.names[window] + _row(window)
        if window.is_by_element:
            return f"{memory} = {array}[{block}];" if stores else f"{array}[{block}] = {memory};"
        if stores:
            return f"{memory} = {_seen_as(words, vector, f'vload{lanes}({block}, {array})')};"
        return f"vstore{lanes}({_seen_as(vector, words, memory)}, {block}, {array});"

    def space(self, window: Window, stores: bool) -> str:
        space = window.model.use.access.space
        return self.prefix + space + ("" if stores or space == "constant" else " const")

    def singles(self, window: Window) -> list[str]:
        return [self._single(window, str(single)) for single in window.singles]

    def _single(self, window: Window, index: str) -> str:
        pointer = self.pointer(window, self.element(window), stores=True)
        base, plus, offset = pointer.partition(" + ")
        is_plain = plus and base.isidentifier() and not offset.startswith("(")
        target = f"{base}[{offset} + {index}]" if is_plain else f"{bracketed(pointer)}[{index}]"
        return f"{target} = {self.names[window]}{_row(window)}[{index}];"

    def pointer(self, window: Window, pointee: str, stores: bool, block: int = 0) -> str:
        (offset, unit), space = self._offset(window, block), self.space(window, stores)
        name, element = window.model.pointer.name, window.model.element
        is_cast = any(place.use.address.is_cast for place in window.served)
        is_own = unit == window.buffer.type.stride and not is_cast
        base = name if is_own or not offset.terms else f"({space} uchar *){name}"
        address = f"{base} + {summand(offset)}" if offset.terms else base
        if (
            is_own
            and pointee == self.element(window)
            and unit == element.size
            and not self._view(window)
        ):
            return address
        return f"({space} {pointee} *){bracketed(address)}"

    def element(self, window: Window) -> str:
        model = window.model
        if model.element.scalar == "half" and model.use.access.node.kind == "call":
            return "ushort"
        root = root_lvalue(model.use.access.node)
        pointer = model.use.access.operand if root.kind == "call" else address_operand(root)
        if model.element.is_number:
            return type_name(model.element)
        assert pointer
        return type_of(self._unit, pointer)

    def _view(self, window: Window) -> str:
        """The cast with which vloadn and vstoren take the array."""
        scalar = self._lanes(window)[0]
        return "" if scalar == self.element(window) or window.is_by_element else f"({scalar} *)"

    def exchange(self, node: Node) -> str | None:
        if not self.uses_windows:
            return self.texts.get(node)
        if node in self._masked:
            window, place = self._masked[node]
            count, position = len(place.within) // place.element.size, window.position(place)
            ones = f"{(1 << count) - 1}{'u' if _mask_type(window) == 'uint' else 'ul'}"
            noted = f"{self._masks[window]}{_row(window)} |= {ones} << {operand(position)}"
            is_listed = (
                node.parent is not None and node.parent.kind == "block" and self.own_span(node)
            )
            joint = f";\n{self.editor.indentation(node)}" if is_listed else ", "
            return (
                (self._access(node) if node in self._served else self._inside(node)) + joint + noted
            )
        return self._access(node) if node in self._served else self.texts.get(node)

    def text(self, node: Node) -> str:
        return self.exchange(node) or self._inside(node)

    def _inside(self, node: Node, also: dict[Node, str] | None = None) -> str:
        def inner(part: Node) -> str | None:
            if also and part in also:
                return also[part]
            return None if part is node else self.exchange(part)

        texts = defaultdict(set)
        for part in node.walk():
            if part.kind in ("index", "unary", "member", "swizzle", "call", "binary", "assign"):
                texts[self._unit.expanded.written(part.start, part.end)].add(part)
        # A macro may use its argument in two places, of which only one is to change.
        copies = (parts for span, parts in texts.items() if span and len(parts) > 1)
        is_split = any(len({inner(part) for part in parts}) > 1 for parts in copies)
        return (without_macros if is_split else printed)(self.editor, node, inner)

    def _access(self, node: Node) -> str:
        window, place = self._served[node]
        array, position = self.names[window] + _row(window), window.position(place)
        if node.kind == "call":
            cast = "(half *)" if place.element.scalar == "half" else ""
            index, pointer = node.children[-2:]
            effects = "".join(f"{self._inside(one)}, " for one in self._effects(index, pointer))
            texts = {
                index: f"({effects}0)" if effects else "0",
                pointer: f"{cast}{array} + {summand(position)}",
            }
            arguments = (texts.get(c) or self.exchange(c) or self._inside(c) for c in node.children)
            held = f"{node.op}({', '.join(arguments)})"
        else:
            is_part = is_field(place.use.access)
            root = place.use.access.operand if is_part else root_lvalue(node)
            effects = "".join(f"{self._inside(one)}, " for one in self._effects(*root.children))
            held = f"{array}[{effects}{unbracketed(written(position))}]"
            held += f".{root.op}" if root.kind in ("member", "swizzle") and not is_part else ""
            held = held if root is node else self._inside(node, {root: held})
        if not (test := self._hit_test(window, place)):
            return held
        is_promoted = node.type.is_integer and node.type.size < 4
        is_converted = node.parent is not None and node.parent.kind in ("convert", "cast")
        cast = f"({type_name(node.type)})" if is_promoted and not is_converted else ""
        choice = f"{test} ? {held} : {self._inside(node)}"
        is_alone = (
            node.parent is not None and node.parent.kind == "variable" and self.own_span(node)
        )
        before, after = (
            self._unit.text[: node.start].rstrip()[-1:],
            self._unit.text[node.end :].lstrip()[:1],
        )
        return (
            choice
            if is_alone or ((before, after) == ("(", ")") and not cast)
            else f"{cast}({choice})"
        )

    def _effects(self, *nodes: Node) -> Iterable[Node]:
        """Such as `p++`, which must still happen."""
        for node in nodes:
            if not node.changes_operand:
                yield from self._effects(*node.children)
            elif node.children[0].variable not in self.unchanged:
                yield node

    def only_in_addresses(self, statements: Sequence[Node]) -> set[Variable]:
        """Those that the statements change, and name only where a window always serves."""
        gone = {
            part
            for node, (window, place) in self._served.items()
            if not self._hit_test(window, place)
            for side in (node.children[-2:] if node.kind == "call" else root_lvalue(node).children)
            for part in side.walk()
        }
        names = (part for node in statements for part in node.walk() if part.kind == "name")
        kept = {part.variable for part in names if part not in gone}
        return {v for node in statements for v in changed_variables(node) if v not in kept}

    def _hit_test(self, window: Window, place: Place) -> str:
        hits, lane = window.served[place], self._lane
        is_by_lane = place.shift.symbols == {lane} and place.shift.coefficient(lane) is not None
        position = of(lane) if is_by_lane else window.position(place)
        seen = {at(position, point): shift in hits for point, shift in place.points}
        good, text = [value for value, is_hit in seen.items() if is_hit], written(position)
        tests = [f"{text} >= {min(good)}"] * (min(seen) < min(good))
        return " && ".join(tests + [f"{text} < {max(good) + 1}"] * (max(seen) > max(good)))

    def edits(self, statements: Iterable[Node]) -> list[Edit]:
        changed = {*self.texts, *([*self._served, *self._masked] if self.uses_windows else [])}
        holding = {outer for node in changed for outer in (node, *node.ancestors())}
        return [edit for node in statements for edit in self._edits(node, changed, holding)]

    def _edits(self, node: Node, changed: set[Node], holding: set[Node]) -> list[Edit]:
        if node not in holding:
            return []
        inner = [child for child in node.children if child in holding]
        if node not in changed and all(self.own_span(child) for child in inner):
            return [edit for child in inner for edit in self._edits(child, changed, holding)]
        if not (span := self.own_span(node)):
            raise CannotRewriteError("the code is put together by a macro", node)
        text = self.exchange(node)
        return [Edit(*span, self._inside(node) if text is None else text)]

    def unrolling(self) -> list[Edit]:
        """A window stays in registers only if its indexes become constants."""
        loops: dict[Node, ShortLoop] = {}
        for window, place in self._served.values():
            steps = steps_of(place.shift).union(window.rows)
            loops |= {loop.node: loop for loop in place.use.loops if loop.counter in steps}
        edits, flat = [], self._unit.expanded.flat.for_driver
        for node, short in loops.items():
            self.texts |= {part: str(number) for part, number in short.numbers.items()}
            start = (self.own_span(node) or Span(0, 0)).start
            if start and not re.search(r"#\s*pragma[^\n]*\s*$", flat[:start][-200:]):
                margin = self.editor.indentation(node)
                is_first = not flat[flat.rfind("\n", 0, start) + 1 : start].strip()
                edits.append(
                    Edit(start, start, ("" if is_first else f"\n{margin}") + f"{UNROLL}\n{margin}")
                )
        return edits


def _seen_as(wanted: str, ctype: str, value: str) -> str:
    return value if wanted == ctype else f"as_{wanted}({value})"


def _mask_type(window: Window) -> str:
    return "uint" if window.length <= 32 else "ulong"


def _row(window: Window) -> str:
    indexes = []
    for atom in window.rows:
        values = atom.values or range(0)
        turn = (of(atom) - of(values.start)) * of(int(math.copysign(1, values.step)))
        indexes.append(
            written(turn) if abs(values.step) == 1 else f"{operand(turn)} / {abs(values.step)}"
        )
    return "".join(f"[{index}]" for index in indexes)
