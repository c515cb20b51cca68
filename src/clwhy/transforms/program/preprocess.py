"""Does the preprocessor's work in a kernel's body, so that the next transform can edit the rest.

The compiler must see the same tokens as before. The guard on macros keeps it to builds like this.
"""

import re
from collections.abc import Iterator

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.edits import Edit
from clwhy.frontend.expand import Span
from clwhy.frontend.tokens import directives
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.printing import tightened
from clwhy.transforms.setting import Setting


class Preprocess(Transform, frozen=True):
    """Keeps one branch of each #if. If it `expands`, macros with statements or accesses go too."""

    expands: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        expanded, body, editor = setting.unit.expanded, setting.body, Editor(setting.unit)
        flat, whole = expanded.flat.for_driver, editor.span(body.start, body.end)
        lines = directives(editor.written(whole))
        defined = {line.words[1] for line in lines if line.name in ("define", "undef")}
        if defined.intersection(re.findall(r"\w+", flat[: whole.start] + " " + flat[whole.end :])):
            raise CannotRewriteError("the kernel's body defines a macro for other code")
        accesses = (a.node for a in setting.survey.accesses if a.space != "private")
        heads = (expanded.token_before(node.end) for node in accesses)
        hiding = {head.used for head in heads if head.shown_at == head.used.start}
        edits, end = [], whole.start
        for used, code in _uses(setting):
            edits += _without_directives(flat, Span(end, used.start))
            written, end = editor.written(used), used.end
            is_wanted = self.expands and (used in hiding or ";" in code)
            if written != code and (is_wanted or defined.intersection(re.findall(r"\w+", written))):
                margin = re.match(r"[ \t]*", flat[flat.rfind("\n", 0, used.start) + 1 : used.start])
                joint = f"\n{margin[0] if margin else ''}"
                edits.append(Edit(*used, joint.join(map(tightened, code.splitlines()))))
        if not edits:
            raise CannotRewriteError("the preprocessor hides nothing in the kernel")
        for edit in edits:
            editor.edit_written(edit)
        source = editor.source()
        unit = setting.subject.with_source(source).program.unit
        if unit is None or unit.text != setting.unit.text:
            raise CannotRewriteError("the code would not mean the same without its macros")
        return Applied(source)


def _uses(setting: Setting) -> Iterator[tuple[Span, str]]:
    """Each token or macro call as it is written, with what the compiler sees of it."""
    expanded, body, found = setting.unit.expanded, setting.body, dict[Span, Span]()
    for word in re.compile(r"\S+").finditer(expanded.text, body.start, body.end):
        used = expanded.token_before(word.end()).used
        found[used] = Span(found[used].start if used in found else word.start(), word.end())
    return ((used, expanded.text[slice(*span)]) for used, span in found.items())


def _without_directives(flat: str, gap: Span) -> list[Edit]:
    """No code of this build lies between the first and the last."""
    lines = list(directives(flat[slice(*gap)]))
    return [Edit(gap.start + lines[0].start, gap.start + lines[-1].end, "")] if lines else []
