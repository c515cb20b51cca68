"""Follows statements for all lanes at once: what each variable holds, and who gets where."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from clwhy.analysis.effects import (
    accesses_in,
    body_of,
    changed_variables,
    declared_variables,
    is_pure,
    used_variables,
)
from clwhy.analysis.jumps import exits, has_jump
from clwhy.analysis.paths import enclosing
from clwhy.analysis.values.polynomial import COMPARISONS
from clwhy.frontend.tree import JUMPS, LOOPS, VOID, Function, Node, Variable
from clwhy.transforms.quoting import can_be_quoted
from clwhy.transforms.wide.numbers import Atom, atoms, of, steps_of
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.uses import ShortLoop
from clwhy.transforms.wide.values import UNSURE, LaneValue, as_int, exactly, made_of, may_not_fit
from clwhy.transforms.written_types import type_name

_MOST_TURNS = 32  # of a loop that is to be unrolled
_MOST_BRANCHES = 6  # that return, in a helper whose value is followed


class Walker(LaneReader):
    """It keeps what the variables hold at `stop`, for each time that it gets there."""

    stop: Node | None = None
    stops: tuple[dict[Variable, LaneValue], ...] = ()
    _is_trying = False

    def run(self, node: Node) -> bool:
        """Whether anyone may get to the next statement."""
        if node is self.stop and not self._is_trying:
            self.stops += (dict(self.held),)
        if node.kind == "block":
            return all(self.run(child) for child in node.children)
        if node.kind == "declare":
            for declarator in node.children:
                self.declare(declarator)
        elif node.kind == "if":
            return self._branch(node)
        elif node.kind in LOOPS:
            self._loop(node)
        elif node.kind in ("switch", "case", "label"):
            if node.kind == "switch":
                self.read(node.test)
            self.forget(node)
            self.way = self.way.then(UNSURE) if has_jump(node) else self.way
        elif node.kind in JUMPS:
            for child in node.children:
                self.read(child)
            return False
        elif node.kind != "empty":
            self.read(node)
        return True

    def declare(self, declarator: Node) -> None:
        if declarator.variable:
            self.held.pop(declarator.variable, None)
            for value in declarator.children:
                self.hold(declarator.variable, self.read(value), value)

    def settle(self, variable: Variable, name: str | None = None) -> Atom:
        """From here on it holds still while the lanes run, so its name stands for it."""
        numbers, ctype, name = self.numbers, variable.type, name or variable.name
        numbers.rebind(name)
        atom, value = numbers.atom(as_int(name, ctype)), self.held.get(variable)
        settled = LaneValue(of(atom), may_wrap=may_not_fit(ctype), text=name)
        is_whole = ctype.kind == "pointer" or (ctype.is_integer and ctype.size >= 4)
        if value and is_whole and numbers.holds_always(value.needs):
            numbers.rely_on(value.needs)
            atom.parts = (value.amount,)
            atom.buffer = next((a.buffer for a in atoms(value.amount) if a.buffer), None)
            low, high = numbers.least(value.amount), numbers.least(-value.amount)
            needs = exactly(value, ctype).union(*(end[1] for end in (low, high) if end))
            if (low or high) and numbers.holds_always(needs):
                atom.needs = needs
                atom.low, atom.high = low and low[0], high and -high[0]
                settled = settled._replace(may_wrap=settled.may_wrap and not (low and high))
            is_fixed = value.amount.constant is not None and not value.may_wrap
            amount = value.amount if is_fixed else of(atom)
            settled = settled._replace(amount=amount, is_cast=value.is_cast, is_id=value.is_id)
        self.held[variable] = settled
        return atom

    def _branch(self, node: Node) -> bool:
        test, *arms = node.children
        self.read(test)
        ways, before, start = self.ways(test), self.held, self.way
        ends = []
        for way, arm in zip(ways[::-1], [*arms, None], strict=False):
            self.held, self.way = dict(before), start.then(way)
            if arm is None or self.run(arm):
                ends.append((self.held, self.way))
        if len(ends) < 2:
            self.held, self.way = ends[0] if ends else (before, start)
            return bool(ends)
        (then, _), (otherwise, _) = ends
        self.way = start.then(UNSURE) if has_jump(node) else start
        self.held = {
            variable: self.algebra.chosen(ways, otherwise[variable], value, variable.type)
            for variable, value in then.items()
            if variable in otherwise
        }
        return True

    def _loop(self, node: Node) -> None:
        if node.kind == "for":
            self.run(node.children[0])
        if node.kind == "while" and self._is_skipped(node):
            return
        start, around = self.way, self.loops
        if self.uses is None and not self._leads_to_stop(node):  # nothing in it is asked for
            self.forget(node)
            self.way = start.then(UNSURE) if exits(node) else start
            return
        growth, before = self.growth(node), dict(self.held)
        counter = node.test.children[0].bare.variable if node.test.kind == "binary" else None
        short = self._short(node, counter, growth[counter]) if counter in growth else None
        self.forget(node)
        for variable, step in growth.items():
            first = before[variable]
            if short and short.counter.values and abs(short.counter.values.step) == 1:
                counts = short.counter.values
                turn = (of(short.counter) - of(counts.start)) * of(counts.step)
                found = made_of(first.amount + step.amount * turn, first, step)
                self.hold(variable, found._replace(needs=found.needs | short.pins, may_wrap=True))
            elif not (first.needs or step.needs):
                atom = self.numbers.atom()
                atom.parts = first.amount, step.amount
                atom.buffer = next((a.buffer for a in atoms(first.amount) if a.buffer), None)
                self.held[variable] = LaneValue(
                    of(atom), varies=True, is_spoken=False, is_cast=first.is_cast
                )
        self.way = start.then(UNSURE) if exits(node) or not short else start
        if counter and short:
            ctype, name = counter.type, counter.name
            text = name if ctype.scalar == "int" else f"({type_name(ctype)}){name}"
            value = LaneValue(of(short.counter), short.pins, steps=short.counter.steps, text=text)
            self.held[counter] = value
            self.loops += (short,)
        self.turn(node)
        self.held, self.loops = before, around
        self.forget(node)
        leaves = any(jump.kind != "break" for jump in exits(node))
        self.way = start.then(UNSURE) if leaves else start

    def turn(self, loop: Node) -> None:
        """One iteration, from its test to its step."""
        body = loop.children[0 if loop.kind == "do" else -1]
        if loop.kind != "do" and loop.test.type is not VOID:
            self.read(loop.test)
        self.run(body)
        statements = body.children if body.kind == "block" else [body]
        for statement in itertools.dropwhile(lambda one: not has_jump(one), statements):
            self.forget(statement)
            self.way = self.way.then(UNSURE)
        if loop.kind != "while":
            self.run(loop.children[1 if loop.kind == "do" else 2])

    def _is_skipped(self, loop: Node) -> bool:
        """As one that reflects an index until it is inside."""
        if has_jump(loop) or changed_variables(loop.test):
            return False
        with self.unnoted():
            self.read(loop.test)
            ways = self.ways(loop.test)
        if not (ways[0].is_sure and ways[0].needs and self.numbers.may_hold(ways[0].needs)):
            return False
        if self.lane not in steps_of(*ways[0].needs):
            return False
        for variable in changed_variables(loop).intersection(self.held):
            kept, other = self.held[variable], self.algebra.unknown()
            self.held[variable] = self.algebra.chosen((ways[0], UNSURE), kept, other, variable.type)
        return True

    def growth(self, loop: Node) -> dict[Variable, LaneValue]:
        """What each iteration adds to the variables to which it always adds the same."""
        inside = changed_variables(loop)
        changed = [v for v in self.held if v in inside and self.is_followed(v)]
        moving = [
            v
            for v in changed
            if v.type.kind == "pointer" or (v.type.is_integer and v.type.size >= 4)
        ]
        if not moving:
            return {}
        was_trying, self._is_trying = self._is_trying, True
        first_new = self.numbers.atom().start
        with self.unnoted():
            self.forget(loop)
            starts = {variable: self.held[variable].amount for variable in moving}
            self.turn(loop)
            ends = {variable: self.held.get(variable) for variable in moving}
        self._is_trying, found = was_trying, {}
        for variable, end in ends.items():
            step = end.amount - starts[variable] if end else None
            if end is None or step is None:
                continue
            is_steady = all(a.start < first_new or a.given for a in atoms(step))
            if is_steady and not end.needs and not steps_of(step):
                found[variable] = LaneValue(step)
        return found

    def _short(self, loop: Node, counter: Variable, step: LaneValue) -> ShortLoop | None:
        """`for (counter = first; counter < bound; ...)`, with few turns in this launch."""
        test, by = loop.test, step.amount.constant
        if not (loop.kind == "for" and test.op in COMPARISONS and by and counter.type.is_integer):
            return None
        bound, (start, _, update, body) = test.children[1], loop.children
        survey = self.setting.survey
        is_steady = is_pure(survey, test) and not used_variables(bound) & changed_variables(loop)
        # An access in the update could see the counter's next value.
        is_plain = not (counter in changed_variables(body) or accesses_in(survey, update))
        if not (is_steady and is_plain) or self._is_hidden(loop, counter):
            return None
        with self.unnoted():
            ends = [
                self.algebra.pinned(v, _MOST_TURNS) for v in (self.held[counter], self.read(bound))
            ]
        if not (ends[0] and ends[1] and bound.type.is_integer):
            return None
        first, last = (end.amount.constant or 0 for end in ends if end)
        turns = range(first, first + by * (_MOST_TURNS + 1), by)
        count = next((n for n, k in enumerate(turns) if not COMPARISONS[test.op](k, last)), 0)
        pins = ends[0].needs | ends[1].needs
        is_signed = counter.type.scalar == bound.type.scalar == "int"
        if not (
            count and (is_signed or min(first, last, turns[count]) >= 0) and counter.type.size >= 4
        ):
            return None
        if self.lane in steps_of(*pins) or not self.numbers.holds_always(pins):
            return None
        values = self.setting.definitions.given.get(counter, [])
        given = [one for one in values if start in one.ancestors()][-1:]
        numbers = {
            part: n
            for part, n in zip([bound, *given], (last, first), strict=False)
            if part.value is None and is_pure(survey, part)
        }
        atom = self.numbers.counter(as_int(counter.name, counter.type), turns[:count])
        is_taken = any(outer.counter is atom for outer in self.loops)  # by a caller's loop
        return None if is_taken else ShortLoop(loop, atom, pins, numbers)

    def _is_hidden(self, loop: Node, counter: Variable) -> bool:
        """Whether the counter's name also means something else, around the loop or in it."""
        function, body = self.setting.unit.function_of(loop), body_of(loop)
        nested = {*loop.ancestors(), *loop.walk()}
        headers = (n.children[0] for n in body.walk() if n.kind == "for" and n not in nested)
        others = {*function.parameters, *declared_variables(body)}
        others = others.difference(*map(declared_variables, headers))
        return any(other.name == counter.name and other is not counter for other in others)

    def result(self, helper: Function) -> LaneValue:
        assert helper.body
        returns = [node for node in helper.body.walk() if node.kind == "return" and node.children]
        if self._leads_to_stop(helper.body):
            self.run(helper.body)
        elif 0 < len(returns) <= _MOST_BRANCHES:
            like = returns[0].children[0]
            if like.type.kind in ("int", "pointer") and can_be_quoted(self.setting, helper):
                return self._returned(helper.body.children, like)
        return self.algebra.unknown()

    def _leads_to_stop(self, node: Node) -> bool:
        is_sought = self.stop is not None and not self._is_trying
        return is_sought and node in enclosing(self.setting.survey, self.stop or node)[1:]

    def _returned(self, statements: Sequence[Node], like: Node) -> LaneValue:
        for index, statement in enumerate(statements):
            rest = statements[index + 1 :]
            if statement.kind == "return" and statement.children:
                value = self.read(statement.children[0])
                return self.bound(like.type, value, statement.children[0])
            if not has_jump(statement):
                self.run(statement)
            elif statement.kind == "block":
                return self._returned([*statement.children, *rest], like)
            elif statement.kind == "if":
                return self._returned_by_branch(statement, rest, like)
            else:
                break
        return self.algebra.unknown()

    def _returned_by_branch(self, branch: Node, rest: Iterable[Node], like: Node) -> LaneValue:
        test, *arms = branch.children
        self.read(test)
        ways, results = self.ways(test), []
        for arm in (arms[1:], arms[:1]):
            with self.unnoted():
                results.append(self._returned([*arm, *rest], like))
        return self.algebra.chosen(ways, results[0], results[1], like.type)
