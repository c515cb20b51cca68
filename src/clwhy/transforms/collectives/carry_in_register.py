"""Keeps in a variable what a trip stores for the next, as in `sum[i] = sum[i - 1] + x[i]`."""

from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import (
    accesses_in,
    has_effects,
    set_variables,
    synchronises,
    used_variables,
)
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.analysis.values.polynomial import Polynomial, Symbol
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.ndrange.ids import operand, require_own_code
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of


class CarryInRegister(Transform, frozen=True):
    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        node = setting.at(self.loop, "for")
        loop, editor = counted_loop(node), Editor(setting.unit)
        found = list(handed_on(setting, loop)) if loop else []
        if loop is None or not found:
            raise CannotRewriteError("no trip reads what the one before it stored", node)
        require_own_code(setting, [node])
        start = operand(editor, loop.first, {})
        if loop.first.bare.type.scalar != loop.counter.type.scalar:
            start = f"({loop.counter.type.scalar}){start}"

        def at_start(code: Node) -> str:
            return printed(editor, code, lambda n: start if n.variable is loop.counter else None)

        declared, names = [], [editor.fresh("previous") for _ in found]
        texts = {a.node: name for name, (_, loads) in zip(names, found, strict=True) for a in loads}
        for name, (store, loads) in zip(names, found, strict=True):
            if store.space == "global":
                setting.require_no_alias(store.objects)
            change = store.node.parent
            assert change
            first = at_start(loads[0].node)
            if not setting.is_entered(node):
                first = f"{at_start(node.test)} ? {first} : 0"
            declared.append(f"{type_of(setting.unit, store.node)} {name} = {first};")
            place, value = editor.text(store.node), printed(editor, change.children[1], texts.get)
            if change.op != "=":
                value = f"{place} {change.op[:-1]} {operand(editor, change.children[1], texts)}"
            editor.replace(change, f"{place} = {name} = {value}")
        changes = {store.node.parent for store, _ in found}
        for load, name in texts.items():
            if changes.isdisjoint(load.ancestors()):
                editor.replace(load, name)
        editor.surround(node, declared)
        return Applied(editor.source())


def handed_on(setting: Setting, loop: CountedLoop) -> Iterator[tuple[Access, list[Access]]]:
    """Each array's only store, which every trip makes, with the loads that next read its place."""
    accesses, inside = accesses_in(setting.survey, loop.node), set(loop.body.walk())
    step, moving = setting.step(loop), set_variables(loop.node) - {loop.counter}
    moving -= {variable for variable in moving if variable.type.kind == "array"}
    acts = any(has_effects(setting.unit, part) for part in (loop.first, loop.node.test))
    if (
        acts
        or not step.constant
        or setting.survey.unseen
        or synchronises(setting.survey, loop.node)
    ):
        return
    earlier: dict[Symbol, Polynomial] = {loop.counter: Polynomial.of(loop.counter) - step}
    for store in (access for access in accesses if access.stores and access.node in inside):
        change, offset = store.node.parent, setting.offset(store)
        same = [access for access in accesses if set(access.objects) & set(store.objects)]
        if not (change and change.kind == "assign" and change.is_statement and offset):
            continue
        is_plain = store.node.type.is_number and not store.node.type.volatile
        is_plain &= store.node.kind == "index" and not has_effects(setting.unit, store.node)
        is_alone = sum(access.stores for access in same) == 1 and store.space != "private"
        is_alone &= all(len(access.objects) == 1 for access in same)
        is_steady = not offset.reads_memory and not offset.symbols & (moving | setting.escaped)
        loads = [
            access
            for access in same
            if access.node in inside and access.node.start < change.end and not access.stores
            if access.node.kind == "index" and not used_variables(access.node) & moving
            if (access.node.type.scalar, access.size) == (store.node.type.scalar, store.size)
            if setting.offset(access) == offset.substituted(earlier) != offset
        ]
        if not (loads and is_plain and is_alone and is_steady):
            continue
        places = [store.node, *(load.node for load in loads)]
        repeats = any(o.kind in ("for", "while", "do") and o in inside for o in change.ancestors())
        runs = all(setting.always_runs(place, loop.node) for place in places[:2]) and not repeats
        if runs and all(_is_exact(setting, loop, place.children[1]) for place in places):
            yield store, loads


def _is_exact(setting: Setting, loop: CountedLoop, index: Node) -> bool:
    """Or it wraps just as the counter does, so that equal sums are equal indexes."""
    computed = (node for node in index.walk() if node.value is None)
    is_alike = all(node.type.scalar == loop.counter.type.scalar for node in computed)
    is_sum = all(node.kind != "binary" or node.op in ("+", "-") for node in index.walk())
    named = used_variables(index) == {loop.counter}
    return (is_alike and is_sum and named) or setting.prover.is_exact(index)
