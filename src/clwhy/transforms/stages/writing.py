"""Writes the kernels of a fix that has several."""

import re
from collections.abc import Iterable, Sequence

from clwhy.analysis.effects import declared_variables
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Function, Node, Unit, Variable
from clwhy.transforms.printing import Exchange, statement_lines
from clwhy.transforms.remarks import Remarks
from clwhy.transforms.setting import Setting

_WIDTH = 100


def parameter_text(editor: Editor, parameter: Variable) -> str:
    return " ".join(editor.text(Node("other", parameter.start, parameter.end)).split())


def function_lines(
    title: str, parameters: Sequence[str], body: Iterable[str], step: str, group: Sequence[int] = ()
) -> list[str]:
    head = [f"{title}("]
    for at, text in enumerate(parameters):
        if at and len(head[-1]) + len(text) + 3 > _WIDTH:
            head[-1:] = [head[-1].rstrip(), step * 2]
        head[-1] += text + ", " * (at < len(parameters) - 1)
    head[-1] += ")"
    sides = ", ".join(map(str, [*group, 1, 1][:3]))
    required = [f"__attribute__((reqd_work_group_size({sides})))"] if group else []
    return [*required, *head, "{", *(line and step + line for line in body), "}"]


def add_parameters(setting: Setting, editor: Editor, texts: Sequence[str]) -> None:
    kernel = setting.kernel
    if setting.unit.is_called(kernel.name) or _has_prototype(setting, kernel):
        raise CannotRewriteError("other code relies on the kernel's parameters")
    last = kernel.parameters[-1]
    start = editor.span(last.start, last.end).start
    line = editor.unit.expanded.flat.for_driver[:start].rpartition("\n")[2]
    is_short = len(line) + len(parameter_text(editor, last)) + sum(map(len, texts)) < _WIDTH - 8
    margin = line[: len(line) - len(line.lstrip())] or editor.indent_step(setting.body) * 2
    rows = [texts[at : at + 2] for at in range(0, len(texts), 2)]
    joint = ", " if is_short else f",\n{margin}"
    editor.wrap(last.start, last.end, "", "".join(joint + ", ".join(row) for row in rows))


def fresh_suffix(editor: Editor, kernel: Function, word: str) -> str:
    return editor.fresh(f"{kernel.name}_{word}").removeprefix(kernel.name)


def sized_names(unit: Unit, code: Node) -> set[str]:
    """The words behind `sizeof`, whose operand has no node."""
    leaves = (unit.text[node.start : node.end] for node in code.walk() if not node.children)
    sizes = (text for text in leaves if re.search(r"\b(sizeof|vec_step)\b", text))
    return {word for text in sizes for word in re.findall(r"\w+", text)}


def require_in_sight(code: Node, variables: Iterable[Variable]) -> None:
    """New text within the code will name them."""
    names = {one.name for one in variables}
    for name in sorted(names & {one.name for one in declared_variables(code)}):
        raise CannotRewriteError(f"two variables have the name {name}", code)


def outer_names(unit: Unit, function: Function) -> set[str]:
    """Those that its body takes from outside: builtins, types, and the file's constants."""
    assert function.body
    text = re.sub(r"(\.|->)\s*\w+", " ", unit.text[function.body.start : function.body.end])
    own = [*declared_variables(function.body), *function.parameters]
    return set(re.findall(r"\w+", text)) - {variable.name for variable in own}


def _has_prototype(setting: Setting, kernel: Function) -> bool:
    return sum(one.name == kernel.name for one in setting.unit.declarations) > 1


def body_lines(editor: Editor, statements: Iterable[Node], exchange: Exchange) -> list[str]:
    """With their comments."""
    found, remarks = list[str](), Remarks(editor)
    for statement in statements:
        *lines, last = statement_lines(editor, statement, exchange)
        is_bare = statement.parent and statement.parent.kind != "block"
        above = [line for line in remarks.above(statement.start) if line or not is_bare]
        found += [*above, *lines, last + remarks.behind(editor.unit.statement_end(statement))]
    return found
