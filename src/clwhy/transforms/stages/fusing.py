"""Sets consecutive launches up for `FuseCalls`, and writes the result into the user's source."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.analysis.accesses import memory_type
from clwhy.frontend.editor import CannotRewriteError, Editor, edited
from clwhy.frontend.edits import Edit
from clwhy.frontend.tree import Unit, Variable
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Invocation
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.packaging import Package, end_of_line, package_beside
from clwhy.transforms.reach import written_span
from clwhy.transforms.stages.writing import parameter_text
from clwhy.transforms.written_types import type_of


@dataclass(frozen=True)
class BoundLaunch:
    """A launch's kernel, and for each of its parameters the name of what it is given."""

    kernel: str
    given: tuple[str, ...]


def calling(
    like: Kernel, launches: Sequence[BoundLaunch], call: Invocation, added: Sequence[str] = ()
) -> Kernel:
    """A kernel that calls theirs, behind the last of them. `added` are further parameters."""
    unit = like.program.unit
    assert unit
    editor, takers = Editor(unit), dict[str, list[Variable]]()
    for one in launches:
        for name, parameter in zip(one.given, unit.functions[one.kernel].parameters, strict=True):
            takers.setdefault(name, []).append(parameter)
    texts = [_declared(editor, name, alike) for name, alike in takers.items()]
    first, *others = (one.kernel for one in launches)
    name = editor.fresh(f"{first}_{'to_' * bool(others[1:])}{others[-1]}")
    calls = " ".join(f"{one.kernel}({', '.join(one.given)});" for one in launches)
    text = f"\n\nkernel void {name}({', '.join([*texts, *added])})\n{{ {calls} }}"
    flat = unit.expanded.flat
    end = max(written_span(unit, unit.functions[one.kernel]).end for one in launches)
    end, ends_line = end_of_line(flat.for_driver, end)
    edit = Edit(end - 1, end, flat.for_driver[end - 1] + text + "\n" * (not ends_line))
    kernel = dataclasses.replace(like, name=name, call=call).with_source(edited(flat, [edit]))
    if kernel.survey is None:
        raise CannotRewriteError(f"their arguments do not fit together: {kernel.program.problem}")
    return kernel


def package_fused(chain: Chain, heading: str, this_build_only: bool = False) -> Package:
    """The kernel of calls is only a stand-in, so the user's source does not get it."""
    made = package_beside(chain, "_fused", heading, this_build_only)
    unit, files = made.program.unit, dict(made.source.files)
    assert unit
    flat, span = unit.expanded.flat, written_span(unit, unit.functions[chain.original.name])
    origin = flat.origin(span.start)
    assert origin
    path, start = origin
    files[path] = files[path][:start].rstrip("\r\n") + files[path][start + span.end - span.start :]
    written = dataclasses.replace(chain.kernel, name=made.kernel)
    written = written.with_source(replace(made.source, files=files))
    return dataclasses.replace(made, program=written.program)


def _declared(editor: Editor, name: str, takers: list[Variable]) -> str:
    """Without `restrict`, which each kernel promised only of its own parameters."""
    if len({_kind(editor.unit, one) for one in takers}) > 1:
        raise CannotRewriteError(f"the kernels take {name} as different types")
    widest = min(takers, key=lambda one: memory_type(one).const)
    text = re.sub(r"\b(__)?restrict(__)?\b *", "", parameter_text(editor, widest))
    if editor.unit.is_restricted(widest) and text == parameter_text(editor, widest):
        raise CannotRewriteError(f"a macro makes {name} restrict")
    return re.sub(rf"\b{widest.name}\b(?!.*\b{widest.name}\b)", name, text)


def _kind(unit: Unit, parameter: Variable) -> tuple[object, ...]:
    held = memory_type(parameter)
    return parameter.type.kind, held.space, held.volatile, type_of(unit, parameter)
