"""TOML as people type and paste it."""

import itertools
import re
import tomllib
from typing import Any

from clwhy.frontend.files import as_code

MAX_NESTING = 32

_TEXT_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]|\\.|"(?!""))*+(?:"{3,5})?|\'\'\'.*?(?:\'{3,5}|\Z)'
    r"""|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#[^\n]*+""",
    re.DOTALL,
)
_DEEP_KEY = re.compile(rf"\.(?:[ \t]*+[\w-]++[ \t]*+\.){{{MAX_NESTING - 1}}}")
_HINTS = {
    r"\r.": "Save it with Unix or Windows line ends",
    r"^\s*```": "Remove the lines with ```",
    "[\u2018-\u201f]": "Type plain quotes for the curly ones",
    "[\u2010-\u2015\u2212]": "Type a plain - for the dash",
    r'".*\\[\w.]': "Write paths with /",
    r"^[\w\s]*:": "Write KEY = VALUE",
    r"=\s*\d+\s*[,x]\s*\d": "Write a list as [1, 2], and a number as 1000 or 1.5",
    r"=\s*[A-Za-z]": "Put text in quotes",
}


class TooDeepError(ValueError):
    """Python's parser would run out of stack on it, or take minutes."""


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError with what is wrong."""
    text = as_code(text)
    bare = _TEXT_OR_COMMENT.sub("x", text)
    depths = itertools.accumulate(1 if b in "[{" else -1 for b in re.findall(r"[][{}]", bare))
    if any(depth > MAX_NESTING for depth in depths) or _DEEP_KEY.search(bare):
        raise TooDeepError(f"it nests past the limit of {MAX_NESTING} levels")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_culprit(text, str(error))}") from None


def _culprit(text: str, message: str) -> str:
    """The line that the parser names, and how to mend it."""
    found = re.search(r"at line (\d+), column \d+\)$", message)
    line = text.split("\n")[int(found[1]) - 1 if found else -1][:200]
    hints = [f"\n{hint}." for pattern, hint in _HINTS.items() if re.search(pattern, line)]
    return f":\n  {line.strip()}{''.join(hints[:1])}" if line.strip() else ""
