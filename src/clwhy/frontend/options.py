"""Build options, held as one word each: `-DN=4`, `-Idir`, `-cl-mad-enable`."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from clwhy.records.errors import InputError

_FOR_THE_PREPROCESSOR = ("-D", "-U", "-I")
_INCLUDE_FOLDER = re.compile(r"(?<!\S)-I\s*\S+")
_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w.])")
_MACRO = re.compile(r"-D[A-Za-z_$][\w$]*(\([^()]*\))?(=.*)?(?<!\\)|-U[A-Za-z_$][\w$]*")
_MAX_CHARACTERS = 1 << 16


def parse_options(text: str, base: Path = Path()) -> tuple[str, ...]:
    """Include folders are taken from `base`."""
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"The build options are past the limit of {_MAX_CHARACTERS:,} characters.")
    # Either backslash would be taken as an escape: that of ..\include, and that of a long line.
    text = _INCLUDE_FOLDER.sub(lambda option: _WINDOWS_SEPARATOR.sub("/", option[0]), text)
    text = re.sub(r"\\\r?\n", "", text).replace("\N{NO-BREAK SPACE}", " ")
    try:
        words = iter(shlex.split(text))
    except ValueError as error:
        raise InputError(f"The build options cannot be read ({error}): {text}") from None
    options = []
    for word in words:
        if word in _FOR_THE_PREPROCESSOR:
            value = next(words, None)
            if value is None:
                raise InputError(f"The build option {word} lacks its value.")
            word += value
        _check(word)
        options.append("-I" + os.path.normpath(base / word[2:]) if word[:2] == "-I" else word)
    return tuple(options)


def _check(option: str) -> None:
    if not option[:1].isascii():
        raise InputError(f"The build option {option} must start with a plain -, as typed in code.")
    if "\0" in option or "\r" in option or "\n" in option:
        raise InputError(f"The build option {option!r} is not one line of text.")
    if option.startswith(("-D", "-U")) and not _MACRO.fullmatch(option):
        raise InputError(f"The build option {option} is not -DNAME, -DNAME=VALUE or -UNAME.")


def relaxes_math(options: str) -> bool:
    """Whether the compiler may regroup arithmetic, and use its native functions."""
    return "-cl-fast-relaxed-math" in options or "-cl-unsafe-math-optimizations" in options


def assumes_finite(options: str) -> bool:
    """Whether the compiler may take it that no value is infinite or NaN."""
    return "-cl-fast-relaxed-math" in options or "-cl-finite-math-only" in options


def include_folders(options: Iterable[str]) -> list[str]:
    return [option[2:] for option in options if option.startswith("-I")]


def named_folders(options: Sequence[str]) -> list[Path]:
    """With those in macros, from which a source can compute what to include."""
    values = (option.partition("=")[2] for option in options if option.startswith("-D"))
    return [*map(Path, include_folders(options)), *(Path(v) for v in values if v.startswith("/"))]


def macro_directives(options: Iterable[str]) -> str:
    """-D and -U as source lines. Drivers disagree on quoting, and all of them read these."""
    lines = []
    for option in options:
        name, equals, value = option[2:].partition("=")
        if option.startswith("-D"):
            lines.append(f"#define {name} {value if equals else 1}\n")
        elif option.startswith("-U"):
            lines.append(f"#undef {name}\n")
    return "".join(lines)


def compiler_options(options: Sequence[str]) -> str:
    """What is left for the driver once macros and includes are in the text."""
    return " ".join(option for option in options if not option.startswith(_FOR_THE_PREPROCESSOR))
