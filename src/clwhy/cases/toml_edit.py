"""Writes TOML with tomlkit, which is imported late: most commands write none."""

import difflib
import re
from typing import Any

from clwhy.cases.toml_text import parse_toml
from clwhy.frontend.files import as_code, lines_of
from clwhy.records.errors import InputError

Key = tuple[str | int, ...]
_LONG = 2000  # characters; an exact comparison takes their square in time


def toml_value(value: Any) -> str:
    return str(_item(value).as_string())


def toml_pair(key: str, value: Any) -> str:
    import tomlkit

    return f"{tomlkit.key(key).as_string()} = {toml_value(value)}"


class TomlEdit:
    """Sets values in a text that `parse_toml` accepts. All other bytes stay as they are."""

    def __init__(self, text: str, cut: re.Pattern[str]):
        """The pieces between the matches of `cut` are edited apart."""
        import tomlkit

        self._text, self._meaning = text, parse_toml(text)
        try:
            self._pieces = [tomlkit.parse(piece) for piece in cut.split(as_code(text))]
        except ValueError:  # a match lay inside a string
            self._pieces = [tomlkit.parse(as_code(text))]

    def set(self, key: Key, value: Any) -> None:
        """None removes the key."""
        *tables, last = key
        meant, table = self._meaning, self._table(key)
        for step in tables:
            meant = meant[step] if isinstance(step, int) else meant.setdefault(step, {})  # type: ignore[index]
        if value is None:
            meant.pop(str(last), None)
            table.pop(last, None)
        else:
            meant[str(last)], table[last] = value, _item(value)

    def text(self) -> str:
        text = _as_written(self._text, "".join(piece.as_string() for piece in self._pieces))
        try:
            is_right = _normal(parse_toml(text)) == _normal(self._meaning)
        except ValueError:
            is_right = False
        if not is_right:
            raise InputError("The case file is laid out in a way that clwhy cannot edit.")
        return text

    def _table(self, key: Key) -> Any:
        """The one that holds the key. One that is missing is made."""
        *steps, last = key
        if not steps:
            return self._pieces[0]
        holders = [piece for piece in self._pieces if steps[0] in piece]
        table: Any
        if len(steps) > 1 and isinstance(steps[1], int):
            rows: Any = [piece[str(steps[0])] for piece in holders]
            table, steps = [row for some in rows for row in some][steps[1]], steps[2:]
        else:
            exact = [piece for piece in holders if last in piece[str(steps[0])]]
            table = (exact or holders or self._pieces)[0]
        for step in steps:
            if step not in table:
                table[step] = _item({})
            table = table[step]
        return table


def _item(value: Any) -> Any:
    """Tables are inline, so that no header comes among the user's keys."""
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(entry) for key, entry in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array
    return tomlkit.item(value)


def _normal(value: Any) -> Any:
    """Comparable, even with a NaN in it."""
    if isinstance(value, dict):
        return {key: _normal(entry) for key, entry in value.items()}
    return list(map(_normal, value)) if isinstance(value, list | tuple) else repr(value)


def _as_written(text: str, edited: str) -> str:
    """Makes in the user's text the changes that were made in its cleaned copy."""
    newline = "\r\n" if "\r\n" in text else "\n"
    written, new = lines_of(text), lines_of(edited)
    old = list(map(as_code, written))
    lines: list[str] = []
    for kind, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes():
        come = [re.sub(r"\r?\n", newline, line) for line in new[k:m] if line.strip()]
        if kind == "equal":
            lines += written[i:j]
        elif kind == "insert":  # tomlkit puts a new key below the comments of the next table
            at = len(lines)
            while at and as_code(lines[at - 1]).strip()[:1] in ("", "#"):
                at -= 1
            lines[at:at] = come
        else:
            lines += lines_of(_with_own_bytes("".join(written[i:j]), "".join(come)))
    return "".join(lines)


def _with_own_bytes(written: str, new: str) -> str:
    """Gives changed lines back their byte-order mark, odd spaces and legacy comments."""
    old = as_code(written)
    if old == written:
        return new
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=len(old) > _LONG).get_opcodes()
    return "".join(written[i:j] if kind == "equal" else new[k:m] for kind, i, j, k, m in opcodes)
