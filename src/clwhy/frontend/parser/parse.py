"""Parses expanded OpenCL C with libclang, and skips what that refuses."""

import ctypes
import functools
import re
from typing import Any

from clang import cindex

from clwhy.frontend.expand import Expanded, UnreadableError
from clwhy.frontend.extensions import declarations_for, wide_vectors
from clwhy.frontend.parser.cursors import Cursors
from clwhy.frontend.parser.masking import PLACEHOLDER, Complaint, Mask
from clwhy.frontend.parser.opaque import fill_holes
from clwhy.frontend.parser.tree_builder import TreeBuilder
from clwhy.frontend.tree import SCALAR_SIZES, Unit

_FILE = "program.cl"
_FLAGS = (
    "-x cl -target spir64-unknown-unknown -cl-no-stdinc -Xclang -fdeclare-opencl-builtins "
    "-include opencl-c-base.h -include /builtins.h -w -Wno-int-conversion "
    "-Wno-incompatible-pointer-types -Wno-implicit-int -Wno-return-mismatch -ferror-limit=0"
)
_MEANINGFUL_OPTIONS = ("-cl-std=", "-cl-single-precision-constant")
# They wrap their loop in a node of their own, and they do not change what it computes.
_LOOP_HINT = re.compile(
    r"#pragma (?:unroll|nounroll|clang loop)\b.*"
    r'|_Pragma \( "(?:unroll|nounroll|clang loop)[^"]*" \)'
    r"|__attribute__ \( \( opencl_unroll_hint (?:\( [^;{]*? \) )??\) \)(?= (?:for|while|do) )"
)
_MOST_ROUNDS = 8  # hiding a declaration makes clang refuse its uses
_OF_VENDORS = re.compile(r"\b(?:intel_|qcom_|arm_|popcnt|CLK_|QCOM_)\w*")


def parse(expanded: Expanded) -> Unit:
    """What clang refuses is skipped. If that leaves no kernel, the unit has errors."""
    text = _without_hints(expanded)
    mask = Mask(text)
    parsed = _run_clang(expanded, mask.text)
    complaints = first = _complaints(parsed)
    for _ in range(_MOST_ROUNDS):
        if not (complaints and mask.hide(complaints) and mask.leaves_a_kernel):
            break
        parsed = _run_clang(expanded, mask.text)
        complaints = _complaints(parsed)
    if complaints:
        mask = Mask(text)
        parsed = _run_clang(expanded, mask.text)
    reader = TreeBuilder(mask, Cursors(parsed, len(text)))
    try:
        reader.read(parsed.cursor)
    except (RecursionError, ctypes.ArgumentError):
        raise UnreadableError("its code nests too deeply") from None
    for function in reader.functions:
        fill_holes(function, mask, reader.constants)
    functions = {function.name: function for function in reader.functions if function.body}
    errors = _errors(expanded, first) if complaints else []
    return Unit(expanded, text, reader.functions, functions, reader.constants, errors, mask.skipped)


def clang_errors(expanded: Expanded) -> list[str]:
    """All that clang refuses but assembly, in a fraction of the time of `parse`."""
    shown = Mask(_without_hints(expanded)).text
    return _errors(expanded, _complaints(_run_clang(expanded, shown)))


def _without_hints(expanded: Expanded) -> str:
    return _LOOP_HINT.sub(lambda hint: " " * len(hint[0]), expanded.text)


def _run_clang(expanded: Expanded, text: str) -> Any:
    options = [o for o in expanded.flat.source.options if o.startswith(_MEANINGFUL_OPTIONS)]
    return _translation_unit(text, tuple(options))


@functools.lru_cache(maxsize=1)
def _translation_unit(text: str, options: tuple[str, ...]) -> Any:
    """Kept, since a text whose errors were asked for is usually parsed next."""
    headers = f"-I{cindex.Config.resource_dir}/include"
    arguments = [*_FLAGS.split(), headers, "-cl-std=CL1.2", *options]
    files = [(_FILE, text), ("/builtins.h", _builtins(text))]
    try:
        return cindex.Index.create().parse(_FILE, arguments, files)
    except cindex.TranslationUnitLoadError:
        raise UnreadableError(f"clang does not take the options {' '.join(options)}") from None


def _complaints(parsed: Any) -> list[Complaint]:
    return [
        Complaint(
            problem.location.offset if str(problem.location.file) == _FILE else -1,
            problem.spelling,
            problem.category_name == "Parse Issue",
        )
        for problem in parsed.diagnostics
        if problem.severity >= cindex.Diagnostic.Error
    ]


def _errors(expanded: Expanded, complaints: list[Complaint]) -> list[str]:
    return [f"{expanded.location(max(one.offset, 0))}: {one.message}" for one in complaints]


def _builtins(text: str) -> str:
    """Those that clang's own header lacks."""
    # A program may bring its own, for devices without the extension.
    names = set(_OF_VENDORS.findall(text))
    called = {name for name in names if not re.search(rf"\b{name} \([^(){{}};]*\) \{{", text)}
    half = "#pragma OPENCL EXTENSION cl_khr_fp16 : {}able"
    parts = [
        half.format("en"),
        _reinterpretations(text),
        wide_vectors(text),
        declarations_for(called),
    ]
    return "\n".join([*parts, half.format("dis"), f"extern constant int {PLACEHOLDER};\n"])


def _reinterpretations(text: str) -> str:
    """Declares as_float and its kin as functions: inside clang's macros, code has no offsets."""
    sizes = {
        f"{scalar}{width if width > 1 else ''}": size * (4 if width == 3 else width)
        for scalar, size in SCALAR_SIZES.items()
        for width in (1, 2, 3, 4, 8, 16)
    }
    lines = []
    for result in sizes.keys() & set(re.findall(r"\bas_(\w+)", text)):
        lines.append(f"#undef as_{result}")
        lines += [
            f"{result} __attribute__((overloadable)) as_{result}({name});"
            for name, size in sizes.items()
            if size == sizes[result]
        ]
    return "\n".join(lines)
