"""Kernels that launch kernels. It reads words, since blocks are beyond clwhy's tree."""

from importlib import resources

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.program import Program
from clwhy.frontend.tokens import closing, code_tokens
from clwhy.records.source import Location

_ENQUEUE = "enqueue_kernel"
TALLY_KERNEL = "_cw_read_tally"
_BEFORE_A_STATEMENT = (";", "{", "}", ")", ":", "else", "do")


def mentions_enqueue(text: str) -> bool:
    return _ENQUEUE in text and _ENQUEUE in _names(text)


def launches_kernels(program: Program, kernel: str) -> bool:
    """Where in doubt, it does."""
    text = program.expanded.text if program.expanded else program.flat.for_driver
    if not mentions_enqueue(text):
        return False
    unit = program.unit
    if unit is None or kernel not in unit.functions:
        return True
    bodies: dict[str, set[str]] = {}
    outside, at = [], 0
    for name, function in sorted(unit.functions.items(), key=lambda item: item[1].start):
        words = _names(unit.text[function.start : function.end])
        bodies.setdefault(name.partition("#")[0], set()).update(words)  # overloads share a name
        outside.append(unit.text[at : function.start])
        at = function.end
    between = " ".join([*outside, unit.text[at:]])
    reached = {kernel} | (_names(between) if "^" in between or _ENQUEUE in between else set())
    while more := set().union(*(bodies.get(name, ()) for name in reached)) - reached:
        reached |= more
    return _ENQUEUE in reached


def enqueue_location(program: Program, kernel: str) -> Location | None:
    """Of the first enqueue_kernel in the kernel's own body."""
    unit = program.unit
    if unit is None or kernel not in unit.functions:
        return None
    function = unit.functions[kernel]
    offset = unit.text.find(_ENQUEUE, function.start, function.end)
    return unit.expanded.location(offset) if offset >= 0 else None


def with_tally(text: str) -> str:
    """Wraps each call. No macro can: NVIDIA's compiler has no variadic ones."""
    tokens, edits = code_tokens(text), []
    words = [*(token.text for token in tokens), ""]
    for index, token in enumerate(tokens):
        if token.text == _ENQUEUE and words[index + 1] == "(":
            last = closing(tokens, index + 1)
            is_ignored = words[index - 1] in _BEFORE_A_STATEMENT and words[last + 1] == ";"
            edits.append(Edit(token.start, token.start, f"_cw_enqueued({is_ignored:d}, "))
            edits.append(Edit(tokens[last].end, tokens[last].end, ")"))
    return resources.files(__package__).joinpath("tally.cl").read_text() + splice(text, edits)


def _names(text: str) -> set[str]:
    return {token.text for token in code_tokens(text) if token.kind == "name"}
