"""What a host may take for granted about its source, and a patch would upset."""

import math
import re
from collections.abc import Sequence

from clwhy.records.note import Note
from clwhy.trace.captures import Saved
from clwhy.trace.format import ApiCall
from clwhy.transforms.macro_guard import MacroEquals
from clwhy.workflows.home.project import Project
from clwhy.workflows.home.quoting import CannotPatchError

_ROOMS = re.compile(
    r"\bchar\s+(\w+)\s*\[([^][;]+)\]|(\w+)\s*=\s*(?:\([\w\s*]+\)\s*)?"
    r"(?:[cm]alloc\s*\(([^;]+)\)|new\s+char\s*\[([^][;]+)\])\s*;"
)
# The uses of a buffer, by its name, that make it one for the source.
_FILLS = (
    r"(?:s(?:n?printf|trn?cat|trn?cpy)|fread|memcpy|read)\s*\((?:\s*\w+\s*,)?\s*{0}\b"
    r'|\b{0}\s*\[[^;=]*=\s*["R]'
)
_REACHES_A_BUILD = (
    r"(?:Program|[Ss]ource|[Bb]uild)\w*\s*\([^;]*\b{0}\b"
    r"|(?:=[\s{{]*|return\s+)(?:\([\w\s*]+\)\s*)?{0}\s*[;}}]"
)
# A format for floats, a fraction, a cast or a call.
_NO_INTEGER = re.compile(
    r"%(?:\(\w+\))?[-+#\d.]*l?[aefgAEFG]|:[-+#\d.]*[efgEFG]\}|^[-(]*\d*\.|^\([a-z]+\)|^\w+\("
)
_REPLACED = re.compile(
    r"""(?:[Rr]eplace\w*|re\.sub)\((?:\w+, *)?r?["'](?:\\b)?([A-Za-z_]\w\w+)(?:\\b)?["']"""
)


def check_room(project: Project, length: int, more: int) -> None:
    """Raises CannotPatchError if a buffer of a fixed size holds the source, but not the new one."""
    texts = {file: project.text(file) for file in project.host_files if file.suffix != ".py"}
    pairs = (re.findall(r"#\s*define\s+(\w+)[ \t]+([^\r\n/]+)", text) for text in texts.values())
    macros = {name: value for each in pairs for name, value in each}
    for file, text in texts.items():
        for found in _ROOMS.finditer(text):
            name, size = filter(None, found.groups())
            if length <= (room := _number(size, macros)) <= length + more + 1 and all(
                re.search(use.format(name), text) for use in (_FILLS, _REACHES_A_BUILD)
            ):
                needed = length + more + 2
                note = Note("home.no-room", name=name, file=file, room=room, needed=needed)
                raise CannotPatchError(note)


def _number(expression: str, macros: dict[str, str]) -> int:
    """Of products and sums of integers. Else 0."""
    for _ in range(3):
        expression = re.sub(r"\w+", lambda word: macros.get(word[0], word[0]), expression)
    plain = re.sub(r"sizeof\s*\(\s*char\s*\)", "1", expression).replace(",", "*")
    plain = re.sub(r"(\d+)\s*<<\s*(\d\d?)\b", lambda m: str(int(m[1]) << int(m[2])), plain)
    terms = re.sub(r"[()\s]|(?<=\d)[uUlL]+", "", plain).split("+")
    try:
        return sum(math.prod(int(factor, 0) for factor in term.split("*")) for term in terms)
    except ValueError:
        return 0


def lists_kernels(project: Project, saved: Saved) -> bool:
    """The host takes all the program's kernels, and may count on their number or order."""
    made = saved.process.only(ApiCall.CreateKernelsInProgram)
    if not len(made):
        return False
    code = "".join(map(project.text, project.host_files))
    if saved.process.runs_python:
        return "all_kernels" in code and "function_name" not in code
    is_counted = re.search(r"createKernels\b|clCreateKernelsInProgram\s*\([^,]*,\s*0\s*,", code)
    return not (is_counted and "CL_KERNEL_FUNCTION_NAME" in code)


def has_namesake(project: Project, kernel: str) -> bool:
    """Another kernel of its name, which the host may build for other inputs."""
    defined = re.compile(rf"\bvoid\s+{re.escape(kernel)}\s*\([^;{{]*(?:global|local|image)")
    texts = map(project.text, next(project.rings()))
    return sum(len(defined.findall(text)) for text in texts if kernel in text) > 1


def check_macros(project: Project, macros: Sequence[MacroEquals]) -> None:
    """Raises CannotPatchError if the host may give one of those a value that #if cannot read."""
    for name in (one.name for one in macros if one.form == "number"):
        given = re.compile(rf"(?:-D *{name}=|(?:[\"']|\\n)#define +{name} +)([^\s\"'\\]+)")
        for file in project.host_files:
            for value in given.findall(project.text(file)):
                if _NO_INTEGER.search(value):
                    note = Note("home.no-integer", name=name, value=value, file=file)
                    raise CannotPatchError(note)


def is_replaced(project: Project, code: str) -> bool:
    """The host replaces a word of it, if only for other inputs than this one."""
    hosts = (project.text(file) for file in project.host_files)
    words = {word for text in hosts for word in _REPLACED.findall(text)}
    return not words.isdisjoint(re.findall(r"\w+", code))
