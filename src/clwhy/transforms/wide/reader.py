"""Reads the expressions of code that several lanes are to run, and notes each access on the way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from clwhy.analysis.builtins import builtin, does
from clwhy.analysis.effects import accesses_in, changed_variables, has_unseen_effects, with_callees
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.values.polynomial import COMPARISONS, WorkItem
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import CType, Function, Node, Variable
from clwhy.transforms.printing import bracketed, conjunct, negated, printed, standing_free
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.numbers import (
    Numbers,
    at,
    atoms,
    of,
    operand,
    points,
    small_part,
    steps_of,
    written,
)
from clwhy.transforms.wide.tables import is_table, listed_numbers
from clwhy.transforms.wide.uses import ElementUse, LaneAddresses, ShortLoop
from clwhy.transforms.wide.values import (
    UNSURE,
    Algebra,
    LaneValue,
    Test,
    Way,
    as_int,
    converted,
    exactly,
    made_of,
    may_not_fit,
)
from clwhy.transforms.written_types import point_alike, type_name

_SIZE_OF = {"get_global_id": "get_global_size", "get_local_id": "get_local_size",
            "get_group_id": "get_num_groups"}  # fmt: skip

_INT = CType("int", size=4, scalar="int")
_LANES = {"x": 0, "y": 1, "z": 2, "s0": 0, "s1": 1, "s2": 2}


class LaneReader:
    def __init__(self, setting: Setting, editor: Editor, lane: str, lanes: int):
        self.setting, self.editor, self.numbers = setting, editor, Numbers(setting)
        self.lane = self.numbers.counter(lane, range(lanes))
        self.algebra = Algebra(self.numbers, self.lane)
        self.held: dict[Variable, LaneValue] = {}
        self.given: dict[Node, LaneValue] = {}  # in place of the expressions that give the id
        self.passed: dict[Node, bool] = {}  # the outcomes of tests made ahead of the lanes
        self.divisions: dict[Node, LaneValue] = {}  # that the lanes can share
        self.comparisons: dict[Node, LaneValue] = {}
        self.values: dict[Node, LaneValue] = {}  # when each was last read
        self.way, self.loops = Way(), tuple[ShortLoop, ...]()
        self.uses: list[ElementUse] | None = None  # None: they are not noted
        self._leaves: dict[Node, str] = {}
        self._addresses = LaneAddresses(self.algebra, self.values)
        for parameter in setting.kernel.parameters:
            self.held[parameter] = self._argument(parameter)

    def result(self, helper: Function) -> LaneValue:
        """With its parameters held."""
        raise NotImplementedError

    def _argument(self, parameter: Variable) -> LaneValue:
        numbers, name = self.numbers, as_int(parameter.name, parameter.type)
        if parameter in self.setting.numbers:
            atom = numbers.given(name, parameter)
        else:
            atom = numbers.atom(name)
        if parameter.type.kind == "pointer":
            atom.buffer, atom.low, atom.high = parameter, of(0), of(0)
        return LaneValue(of(atom), may_wrap=may_not_fit(parameter.type), text=parameter.name)

    def text(self, node: Node) -> str:
        """As it can be computed ahead of the lanes, for the first."""

        def leaf(part: Node) -> str | None:
            text = self._leaves.get(part)
            is_alone = part is node or (part.parent and part.parent.kind == "call")
            return standing_free(text) if text and is_alone else text

        return " ".join(printed(self.editor, node, leaf).split())

    def hold(self, variable: Variable, value: LaneValue, source: Node | None = None) -> None:
        self.held[variable] = self.bound(variable.type, value, source)

    def bound(self, ctype: CType, value: LaneValue, source: Node | None = None) -> LaneValue:
        """With the text that stands for a variable of that type which holds it."""
        first = value.amount.substituted({self.lane: 0})
        is_plain = not value.needs and all(a.name and not a.compute for a in atoms(first))
        text = ""
        if value.is_spoken and source and not (value.varies and is_plain and ctype.scalar == "int"):
            text = bracketed(self.text(source), source)
            text = (
                f"({type_name(ctype)}){text}" if source.kind == "convert" and ctype.scalar else text
            )
        elif is_plain and ctype.is_integer and ctype.scalar == "int":
            text, value = operand(first), value._replace(steps=steps_of(first))
        return value._replace(text=text, is_spoken=bool(text))

    def is_followed(self, variable: Variable) -> bool:
        ctype = variable.type
        is_simple = ctype.is_number or ctype.kind == "pointer"
        is_own = ctype.space == "private" and not ctype.volatile
        return is_simple and is_own and variable not in self.setting.escaped

    def forget(self, node: Node) -> None:
        for variable in changed_variables(node):
            self.held[variable] = self.algebra.unknown()

    @contextmanager
    def going(self, way: Way) -> Iterator[None]:
        before, self.way = self.way, self.way.then(way)
        yield
        self.way = before

    @contextmanager
    def unnoted(self) -> Iterator[None]:
        before = self.uses, self.way, dict(self.held)
        self.uses = None
        yield
        self.uses, self.way, self.held = before

    def ways(self, test: Node) -> tuple[Way, Way]:
        """Of one that has been read: to be false, and to be true."""
        value = self.values[test]
        if test.bare in self.passed:
            never = Way(frozenset([of(-1)]))
            return (never, Way()) if self.passed[test.bare] else (Way(), never)
        is_logic = test.bare.op in ("&&", "||", "!", *COMPARISONS) and test.kind != "call"
        if value.ways and (is_logic or value.varies):
            return value.ways
        if not test.type.is_integer:
            return UNSURE, UNSURE
        found = self.algebra.compared("!=", value, LaneValue(of(0)), test.type)
        return self._as_tests(test, found).ways or (UNSURE, UNSURE)

    def _as_tests(self, node: Node, value: LaneValue) -> LaneValue:
        """What is the same in all lanes need not be proved: it can be tested ahead of them."""
        is_counted = all(atom.is_small for atom in atoms(value.amount))
        if not value.is_uniform or is_counted:
            return value
        text, gap = conjunct(node, self.text(node)), value.gap
        no, yes = (
            Way(tests=(Test(words, value.steps, fact, value.needs),))
            for words, fact in ((negated(node, text), gap and -gap - of(1)), (text, gap))
        )
        return value._replace(ways=(no, yes))

    def read(self, node: Node) -> LaneValue:
        value = self._read(node)
        if node.type.kind == "pointer":
            buffers = (atom.buffer for atom in atoms(value.amount) if atom.buffer)
            if not all(point_alike(node.type, buffer.type) for buffer in buffers):
                value = value._replace(is_cast=True)
        self.values[node] = value
        access = self.setting.survey.access_at.get(node)
        if access and self.uses is not None and not access.atomic:
            address = self._addresses.reached_by(access)
            self.uses.append(ElementUse(access, address, self.way, self.loops))
        return value

    def _read(self, node: Node) -> LaneValue:
        if node in self.given:
            self._leaves[node] = self.given[node].text
            return self.given[node]
        if isinstance(node.value, int):
            is_mask = node.type.scalar in ("uint", "ulong") and node.value >= 2**31
            number = node.value - 2 ** (8 * node.type.size) if is_mask else node.value
            if abs(number) < 2**31:
                return LaneValue(of(number), may_wrap=number < 0 and node.type.scalar != "int")
        if node.kind == "name":
            return self._name(node)
        if node.changes_operand:
            return self._changed(node)
        if node.kind == "conditional" or (node.kind == "binary" and node.op in ("&&", "||")):
            return self._branching(node)
        if node.kind in ("block", "other"):
            self.forget(node)
            return self.algebra.unknown()
        parts = [self.read(child) for child in node.children]
        if node.takes_address:
            return self._addresses.of_element(node.children[0])
        if lanes := self._lanes(node, parts):
            return self._whole(node, parts)._replace(lanes=lanes, is_spoken=False, varies=True)
        if node.kind == "swizzle" and parts[0].lanes and node.op in _LANES:
            self._leaves[node] = parts[0].lanes[_LANES[node.op]].text
            return parts[0].lanes[_LANES[node.op]]
        if node.kind == "index" and (element := self._element(node, parts[1])):
            return element
        if address_operand(node) or node.kind in ("index", "member", "list"):
            return self.algebra.unknown()
        if node.kind == "call":
            return self._call(node, parts)
        return self._operation(node, parts) or self._whole(node, parts)

    def _element(self, node: Node, index: LaneValue) -> LaneValue | None:
        """Of a table that is there ahead of the lanes, at an index that counters give."""
        table, at_index, setting = node.children[0].variable, index.amount, self.setting
        if not (table and index.is_uniform and at_index == small_part(at_index)):
            return None
        is_settled = table in self.held and self.held[table].text == table.name
        is_there = is_settled or (
            table in setting.unit.constants and setting.body in node.ancestors()
        )
        if not (is_there and node.type.is_integer and is_table(setting, table)):
            return None
        steps, length = steps_of(at_index), table.type.size // table.type.stride
        if not all(0 <= at(at_index, point) < length for point in points(steps)):
            return None
        if not (listed := listed_numbers(setting, table)):
            return self._whole(node, [index])
        name = as_int(f"{table.name}[{written(at_index)}]", node.type)
        return made_of(self.numbers.computed(name, steps, lambda p: listed[at(at_index, p)]), index)

    def _lanes(self, node: Node, parts: list[LaneValue]) -> tuple[LaneValue, ...]:
        """Of a vector of coordinates, such as `(int2)(x, y) + step`."""
        if node.type.scalar != "int" or node.type.kind != "int" or node.type.width == 1:
            return ()
        found: list[LaneValue | None] = []
        if node.kind in ("cast", "convert", "list") and len(parts) == 1:
            return parts[0].lanes
        if node.kind == "list" and len(parts) == node.type.width:
            found = [self.bound(_INT, *one) for one in zip(parts, node.children, strict=True)]
        elif node.kind == "binary" and node.op in ("+", "-") and all(p.lanes for p in parts):
            pairs = zip(parts[0].lanes, parts[1].lanes, strict=True)
            sums = (self.algebra.binary(node.op, *pair, _INT) for pair in pairs)
            found = [one and self.bound(_INT, one) for one in sums]
        return tuple(filter(None, found))

    def _name(self, node: Node) -> LaneValue:
        value = self.held.get(node.variable) if node.variable else None
        if value is None or not (node.variable and self.is_followed(node.variable)):
            return self.algebra.unknown()
        self._leaves.pop(node, None)
        if value.text != node.op:
            self._leaves[node] = value.text
        return value

    def _whole(self, node: Node, parts: list[LaneValue]) -> LaneValue:
        """An operation that is not seen through. If it is uniform, its text stands for it."""
        value = made_of(of(self.numbers.atom()), *parts)._replace(needs=frozenset())
        if value.is_uniform and node.type.is_integer:
            name = bracketed(self.text(node), node)
            name = name if node.kind != "convert" else f"({type_name(node.type)}){name}"
            atom = self.numbers.named(as_int(name, node.type), value.steps)
            value = value._replace(amount=of(atom))
        return value._replace(may_wrap=may_not_fit(node.type), exact_if=frozenset())

    def _operation(self, node: Node, parts: list[LaneValue]) -> LaneValue | None:
        types = [child.type for child in node.children]
        if (node.kind, node.op) == ("unary", "!") and types[0].width == 1:
            if types[0].is_integer and self.algebra.on_small("==", parts[0], LaneValue(of(0))):
                return self.algebra.compared("==", parts[0], LaneValue(of(0)), types[0])
            no, yes = self.ways(node.children[0])
            return self._whole(node, parts)._replace(ways=(yes, no))
        if node.kind in ("cast", "convert") and len(parts) == 1:
            return self._conversion(node, parts[0], types[0])
        if node.kind == "binary" and node.op in COMPARISONS and types[0].width == 1:
            buffers = [{atom.buffer for atom in atoms(part.amount)} - {None} for part in parts]
            is_counted = all(one.is_integer or one.kind == "pointer" for one in types)
            is_counted &= buffers[0] == buffers[1] or all(part.is_uniform for part in parts)
            found = self._whole(node, parts)._replace(ways=(UNSURE, UNSURE))
            if is_counted:
                found = self.algebra.compared(node.op, parts[0], parts[1], types[0])
                self.comparisons |= {node: found} if self.uses is not None else {}
            return self._as_tests(node, found)
        if node.kind == "unary" and node.op in ("+", "-") and node.type.is_integer:
            return self.algebra.binary(node.op, LaneValue(of(0)), parts[0], node.type)
        if node.kind == "binary":
            result = self.algebra.arithmetic(node.op, parts[0], parts[1], types[0], types[1])
            is_shared = result and atoms(result.amount) & self.algebra.of_rows
            if result and is_shared and node.op in ("/", "%") and self.uses is not None:
                self.divisions[node] = result
            return result
        return None

    def _conversion(self, node: Node, value: LaneValue, source: CType) -> LaneValue | None:
        target = node.type
        if target.kind == source.kind == "pointer":
            return value
        if not (source.is_integer and target.is_integer):
            return None
        is_truth = value.ways is not None and node.bare.kind != "name"
        if target.size < 4:
            is_kept = target.scalar == "bool" or is_truth
            return self._whole(node, [value])._replace(ways=value.ways if is_kept else None)
        return converted(value, source, target)

    def _changed(self, node: Node) -> LaneValue:
        target, *given = node.children
        value = self.read(given[0]) if given else LaneValue(of(1))
        before, variable = self.read(target), root_lvalue(target).variable
        found: LaneValue | None = value
        if node.op != "=":
            op, ctype = (node.op[:-1], given[0].type) if given else (node.op[-1], target.type)
            ctype = ctype if given else _INT
            if op in ("+", "-", "*") or ctype.scalar == target.type.scalar or op in ("<<", ">>"):
                found = self.algebra.arithmetic(op, before, value, target.type, ctype)
                is_mixed = target.type.is_integer and ctype.scalar != target.type.scalar
                found = found and found._replace(may_wrap=found.may_wrap or is_mixed)
            else:
                found = None
        if variable:
            is_whole = target.kind == "name" and found is not None
            source = given[0] if node.op == "=" and is_whole else None
            self.hold(variable, found if is_whole and found else self.algebra.unknown(), source)
        result = before if node.op[0] == "x" else found
        if result is None or target.kind != "name":
            return self.algebra.unknown()
        return result._replace(varies=True, is_spoken=False)

    def _branching(self, node: Node) -> LaneValue:
        test, *arms = node.children
        parts = [self.read(test)]
        ways = self.ways(test) if test.type.width == 1 else (UNSURE, UNSURE)
        for arm, way in zip(arms, ways if node.op == "||" else ways[::-1], strict=False):
            with self.going(way):
                parts.append(self.read(arm))
            self.forget(arm)
        whole = self._whole(node, parts)
        if node.kind == "binary":
            is_plain = all(child.type.is_integer for child in node.children)
            if is_plain and (counted := self.algebra.on_small(node.op, *parts)):
                return counted
            return whole._replace(ways=self._logical(node, whole, ways))
        if whole.is_uniform and node.type.is_integer:
            for atom in atoms(whole.amount) if not (parts[1].needs or parts[2].needs) else ():
                atom.parts = parts[1].amount, parts[2].amount
            return whole
        if not (node.type.is_integer or node.type.kind == "pointer"):
            return whole
        found = self.algebra.chosen(ways, parts[2], parts[1], node.type)
        return found._replace(varies=whole.varies, is_spoken=whole.is_spoken, steps=whole.steps)

    def _logical(self, node: Node, whole: LaneValue, first: tuple[Way, Way]) -> tuple[Way, Way]:
        """One outcome takes both operands. For the other, either will do."""
        second, both = self.ways(node.children[1]), node.op == "&&"
        joined, either = first[both].then(second[both]), UNSURE
        if whole.is_uniform:
            text = ("!" if both else "") + bracketed(self.text(node), node)
            either = Way(tests=(Test(text, whole.steps),))
        for way in (first[not both], second[not both]):
            is_free = way.is_sure and not way.tests and either is UNSURE
            either = way if is_free and self.numbers.may_hold(way.needs) else either
        return (either, joined) if both else (joined, either)

    def _call(self, node: Node, parts: list[LaneValue]) -> LaneValue:
        if helper := self.setting.unit.callee(node):
            return self._helper(node, helper, parts)
        if does(node, "work-item") and parts and parts[0].amount.constant in (0, 1, 2):
            return self.query(node.op, parts[0].amount.constant or 0)
        if builtin(node.op).effects or not all(c.type.is_number for c in node.children):
            return self.algebra.unknown()
        whole, algebra, ctype = self._whole(node, parts), self.algebra, node.type
        if not (ctype.is_integer and ctype.size >= 4):
            return whole
        found = None
        if node.op in ("mul24", "mad24"):  # beyond 24 bits any result will do
            found = algebra.binary("*", parts[0], parts[1], ctype)
            found = found and algebra.binary("+", found, parts[2], ctype) if parts[2:] else found
        elif node.op == "abs" and whole.varies:
            found = algebra.extreme("max", parts[0], LaneValue(of(0)), node.children[0].type)
        elif node.op in ("min", "max", "clamp"):
            found = self._limited(node, parts, whole)
        return found or whole

    def _limited(self, call: Node, parts: list[LaneValue], whole: LaneValue) -> LaneValue | None:
        if not whole.is_uniform:
            names = ("max", "min") if call.op == "clamp" else (call.op,)
            found: LaneValue | None = parts[0]
            for name, limit in zip(names, parts[1:], strict=True):
                found = found and self.algebra.extreme(name, found, limit, call.type)
            return found
        if not any(exactly(part, call.type) for part in parts):
            for atom in atoms(whole.amount):
                atom.parts = tuple(part.amount for part in parts)
                if call.op == "clamp":
                    atom.low, atom.high = (self.numbers.known(end.amount) for end in parts[1:])
        return None

    def query(self, function: str, dimension: int) -> LaneValue:
        numbers, name = self.numbers, f"(int){function}({dimension})"
        if (symbol := WorkItem(function, dimension)) in self.setting.known:
            return LaneValue(of(numbers.given(name, symbol)), is_id=True)
        atom = numbers.named(name)
        if atom.low is None and function in _SIZE_OF:
            atom.low, atom.high = of(0), self.query(_SIZE_OF[function], dimension).amount - of(1)
            if function == "get_global_id":
                atom.high += self.query("get_global_offset", dimension).amount
        return LaneValue(of(atom), is_id=True)

    def _helper(self, call: Node, helper: Function, parts: list[LaneValue]) -> LaneValue:
        survey = self.setting.survey
        assert helper.body
        with self.unnoted():
            for parameter, value, given in zip(
                helper.parameters, parts, call.children, strict=False
            ):
                self.hold(parameter, value, given)
            found = self.result(helper)
        takes_memory = any(p.type.element and p.type.element.space in ("private", "generic")
                           for p in helper.parameters)  # fmt: skip
        acts = takes_memory or accesses_in(survey, helper.body) or has_unseen_effects(survey, call)
        calls = (node for node in with_callees(survey, helper.body) if node.kind == "call")
        if acts or any(builtin(node.op).effects and not does(node, "query") for node in calls):
            return found._replace(varies=True, is_spoken=False, ways=None, gap=None)
        whole = self._whole(call, parts)
        is_seen = all(atom.name for atom in atoms(found.amount)) and self.numbers.holds_always(
            found.needs
        )
        if whole.is_uniform and not is_seen:
            return whole
        return found._replace(varies=whole.varies, is_spoken=whole.is_spoken, steps=whole.steps)
