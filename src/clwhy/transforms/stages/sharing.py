"""Writes a strided loop again, so that one of several work-items takes its turn at the trips."""

from dataclasses import dataclass

from clwhy.analysis.effects import set_variables
from clwhy.analysis.lookahead import statements_of
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.ndrange.ids import operand
from clwhy.transforms.printing import UNROLL, nested, printed, statement_lines
from clwhy.transforms.stages.strides import Counter, StridedLoop
from clwhy.transforms.stages.writing import body_lines

_UNROLLED = 8
_SMALL_BODY = 120  # nodes


@dataclass(frozen=True)
class DealtTrips:
    """The trips `share`, `share + shares`, and so on."""

    share: str
    shares: int
    saturates: bool  # the counter stops at its type's end, since it might overflow


def shared_loop(
    editor: Editor, loop: StridedLoop, texts: dict[Node, str], turns: DealtTrips, step: str
) -> list[str]:
    def advanced(counter: Counter, trips: str | int) -> str:
        name, distance = counter.variable.name, counter.moved(editor, texts, str(trips))
        if turns.saturates:
            return f"{name} = add_sat({name}, ({counter.variable.type.scalar})({distance}))"
        return f"{name} {counter.sign}= {distance}"

    node, texts = loop.node, dict(texts)
    start = node.children[0] if node.kind == "for" and node.children[0].kind != "empty" else None
    before, behind, only = list[str](), list[str](), loop.tested
    is_alone = start and len(loop.counters) == 1 and set_variables(start) == {only.variable}
    first_type = only.first.bare.type if only.first else None
    # An unsigned start would wrap before it is widened.
    is_wide = first_type and (only.variable.type.size == 4 or first_type.scalar[:1] != "u")
    is_whole = first_type and first_type.kind == "int" and is_wide
    if is_alone and only.first and is_whole and not turns.saturates:
        ahead = only.moved(editor, texts, turns.share)
        is_zero = only.first.value == 0 and only.sign == "+"
        first = operand(editor, only.first, texts)
        texts[only.first] = ahead if is_zero else f"{first} {only.sign} {ahead}"
    else:
        before += statement_lines(editor, start, texts.get) if start else []
        before += [f"{advanced(one, turns.share)};" for one in loop.counters]
        start = None
    for one in loop.counters:
        if _ends_the_trip(loop, one.change):
            texts[one.change] = advanced(one, turns.shares)
        else:
            behind.append(f"{advanced(one, turns.shares - 1)};")
    test = printed(editor, loop.test, texts.get)
    if loop.test.op == "!=":
        test = f"{only.variable.name} {loop.comparison} {operand(editor, loop.bound, texts)}"
    header = f"while ({test})"
    if node.kind == "for":
        first, last = (
            printed(editor, part, texts.get).rstrip("; ") if part and part.kind != "empty" else ""
            for part in (start, node.children[2])
        )
        header = f"for ({first}; {test}; {last})"
    body = body_lines(editor, statements_of(loop.body), texts.get)
    parts = [*loop.body.walk()]
    is_small = len(parts) < _SMALL_BODY and not any(part.kind in LOOPS for part in parts)
    return [*before, *[f"{UNROLL} {_UNROLLED}"] * is_small, *nested(header, body + behind, step)]


def _ends_the_trip(loop: StridedLoop, change: Node) -> bool:
    """Nothing behind it reads a counter."""
    steps = statements_of(loop.body)
    if change not in steps:
        return loop.body not in change.ancestors()
    changes = [one.change for one in loop.counters]
    return all(one in changes for one in steps[steps.index(change) :])
