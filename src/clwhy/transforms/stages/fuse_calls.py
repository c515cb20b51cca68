"""Makes one launch of several.

It is given a kernel whose body calls other kernels with its own parameters. That stands for their
launches, one after another and with the same sizes: each call sees all that any work-item stored in
those before it.
"""

import itertools
import re
from collections.abc import Collection, Sequence

from clwhy.analysis.accesses import Access, memory_type
from clwhy.analysis.effects import accesses_in, groups_interact
from clwhy.analysis.prover.dependence import conflicting
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tokens import directives
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.preconditions import Dimensions, NoAlias, Precondition
from clwhy.transforms.reach import Reach, written_span
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.forwarding import elements, forward
from clwhy.transforms.stages.joining import joined
from clwhy.transforms.stages.recomputing import Producer, loads_of
from clwhy.transforms.stages.writing import function_lines, parameter_text


class FuseCalls(Transform, frozen=True):
    """Each work-item runs the calls in turn, if it reads only what it stored itself.

    The first `recomputed` calls are instead run anew for each element that the others load.
    """

    unread: tuple[
        str, ...
    ] = ()  # the buffers that need not be stored, since nothing else reads them
    recomputed: int = 0
    items: str = ""  # the parameter with the size of those first launches, if that is another

    def transformed(self, kernel: Kernel) -> Applied:
        setting, needed = Setting(kernel), list[Precondition]()
        calls = _calls(setting)
        _require_same_macros(setting, calls)
        first, rest = calls[: self.recomputed], calls[self.recomputed :]
        if not rest:
            raise CannotRewriteError("no call is left to consume what is recomputed")
        shared = _arguments(first) & _arguments(rest)
        unread = set(self.unread) - shared
        if first:
            made = Setting(_fused(setting, first, unread, needed))
            gone = _arguments(first) - {one.name for one in made.parameters}
            consumer = _fused(setting, rest, unread, needed, gone)
            fused = self._recomputing(made, Setting(consumer), needed)
        else:
            fused = _fused(setting, rest, unread, needed)
        last = Setting(fused)
        last.require_no_alias()
        if first:  # the buffer that is no longer filled must be nothing else that is read
            needed += _apart(last, shared & set(self.unread))
        last.require(Dimensions(last.dimensions))
        has_floats = any(one.operand_type.kind == "float" for one in setting.survey.accesses)
        source = _restricted(last)
        # A compiler may now fuse a multiplication with an addition that was another kernel's.
        exactness: Exactness = "reordered" if has_floats else "identical"
        return Applied(source, None, exactness, (*needed, *last.preconditions))

    def _recomputing(self, made: Setting, consumer: Setting, needed: list[Precondition]) -> Kernel:
        producer, editor = Producer(made, self.items), Editor(consumer.unit)
        buffer = producer.buffer.name
        if buffer not in self.unread:
            raise CannotRewriteError(f"{buffer} must still be stored")
        name = editor.fresh(f"{buffer}_at")
        given = "".join(f", {one.name}" for one in producer.taken)
        for load in loads_of(consumer, producer):
            index = load.children[1]
            editor.replace_range(
                load.start, consumer.unit.text.index("[", load.start, index.start) + 1, f"{name}("
            )
            editor.replace_range(load.end - 1, load.end, f"{given})")
        lines = producer.lines(name, editor.indent_step(consumer.body))
        editor.add_above(consumer.kernel, lines)
        needed += made.preconditions
        return _read(consumer, editor)


def _calls(setting: Setting) -> list[Node]:
    calls = setting.body.children
    for call in calls:
        callee = setting.unit.callee(call)
        if not (callee and callee.is_kernel) or not all(a.bare.variable for a in call.children):
            raise CannotRewriteError("the kernel does more than call other kernels", call)
    survey = setting.survey
    reads_images = {one.node for one in survey.images if not one.stores}
    if len(calls) < 2 or set(survey.unseen) - reads_images or survey.foreign:
        raise CannotRewriteError("not all that the kernels read and write is known")
    if groups_interact(survey) or any(node.op == "printf" for node in setting.nodes):
        raise CannotRewriteError("the order of the groups may show")
    return calls


def _arguments(calls: Sequence[Node]) -> set[str]:
    return {argument.bare.op for call in calls for argument in call.children}


def _require_same_macros(setting: Setting, calls: Sequence[Node]) -> None:
    """The kernels' text is to stand elsewhere in the file."""
    unit, flat = setting.unit, setting.program.flat
    end = written_span(unit, setting.kernel).start
    for name in dict.fromkeys(call.op for call in calls):
        start, words = written_span(unit, unit.functions[name]).start, Reach(unit, name).words
        for line in directives(flat.for_driver[start:end]):
            if line.name in ("define", "undef") and words.intersection(line.words[1:2]):
                raise CannotRewriteError(f"the macro {line.words[1]} changes behind {name}")


def _fused(
    setting: Setting,
    calls: Sequence[Node],
    unread: Collection[str],
    needed: list[Precondition],
    gone: Collection[str] = (),
) -> Kernel:
    """The kernel with only these calls, written out."""
    editor, unit = Editor(setting.unit), setting.unit
    first = unit.functions[calls[0].op].body
    assert first
    step = editor.indent_step(first) if "\n" in editor.text(first) else "    "
    lines = joined(unit, setting.kernel, calls, step)
    text = "".join(f"\n{line.text and step + line.text}" for line in lines)
    editor.replace(setting.body, f"{{{text}\n}}")
    whole = Setting(_read(setting, editor))
    _require_independent(whole, [line.part for line in lines])
    editor, kept = Editor(whole.unit), [one for one in whole.parameters if one.name not in gone]
    for buffer in [one for one in kept if one.name in unread]:
        pairs = conflicting([one for one in whole.survey.accesses if buffer in one.objects])
        places = elements(whole, buffer)
        if places and all(itertools.starmap(whole.prover.work_items_are_independent, pairs)):
            forward(whole, editor, buffer, places)
            kept.remove(buffer)
    needed += whole.preconditions
    if len(kept) == len(whole.parameters):
        return whole.subject
    _set_parameters(whole, editor, [parameter_text(editor, one) for one in kept])
    return _read(whole, editor)


def _read(setting: Setting, editor: Editor) -> Kernel:
    kernel = setting.subject.with_source(editor.source())
    if kernel.survey is None:
        raise CannotRewriteError(f"the new source does not compile: {kernel.program.problem}")
    return kernel


def _require_independent(whole: Setting, parts: Sequence[int]) -> None:
    """`parts` has the call that each line of the body comes from."""
    survey, expanded = whole.survey, whole.unit.expanded
    top = expanded.token_at(whole.body.start).used.start
    owners: dict[Access, set[int]] = {}
    for node in whole.body.walk():
        direct = [survey.access_at[node]] if node in survey.access_at else []
        for access in accesses_in(survey, node) if whole.unit.callee(node) else direct:
            line = expanded.flat.for_driver.count(
                "\n", top, expanded.token_at(node.start).used.start
            )
            owners.setdefault(access, set()).add(parts[line - 1])
    shared = [one for one in owners if one.space in ("global", "constant")]
    for first, second in conflicting(shared):
        is_within_one = len(owners[first] | owners[second]) == 1
        if not (is_within_one or whole.prover.work_items_are_independent(first, second)):
            name = first.objects[0].name
            raise CannotRewriteError(f"a work-item may need what another does with {name}")


def _apart(setting: Setting, names: Collection[str]) -> list[Precondition]:
    buffers = [p.name for p in setting.parameters if p.type.kind == "pointer" and setting.uses[p]]
    local = {p.name for p in setting.parameters if memory_type(p).space == "local"}
    pairs = itertools.combinations((name for name in buffers if name not in local), 2)
    found: list[Precondition] = [NoAlias(*pair) for pair in pairs if set(pair) & set(names)]
    setting.require(*found)
    return found


def _restricted(setting: Setting) -> Source:
    """With the guard's promise, a compiler keeps in registers what is stored and loaded again."""
    editor, texts = Editor(setting.unit), []
    for one in setting.parameters:
        text = parameter_text(editor, one)
        is_global = one.type.kind == "pointer" and memory_type(one).space == "global"
        texts.append(
            re.sub(rf"\*\s*{one.name}$", f"*restrict {one.name}", text) if is_global else text
        )
    _set_parameters(setting, editor, texts)
    return editor.source()


def _set_parameters(setting: Setting, editor: Editor, texts: Sequence[str]) -> None:
    kernel, end = setting.kernel, setting.unit.text.rindex(")", 0, setting.body.start) + 1
    head = function_lines(f"kernel void {kernel.name}", texts, [], editor.indent_step(setting.body))
    editor.replace_range(kernel.start, end, "\n".join(head[:-2]))
