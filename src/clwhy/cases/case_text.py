"""Writes what a fix changes into the text of a case file."""

import difflib
import itertools
import re
import shlex
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from clwhy.cases.toml_edit import TomlEdit, toml_pair
from clwhy.cases.toml_text import parse_toml
from clwhy.frontend.options import parse_options
from clwhy.records.case import Case, Stage
from clwhy.records.errors import InputError

# tomlkit would move all [[launches]] together, past any table that lies among them.
_LAUNCH = re.compile(r"(?m)^(?=[ \t]*\[\[[ \t]*launches[ \t]*\]\])")
_OTHER_TABLE = re.compile(r"(?m)^[ \t]*\[[ \t]*(?:args|tune)\b[\w. \t]*\][ \t]*(?:#.*|\r)?$")

_Pair = tuple[Stage | None, Stage | None]


def with_changes(before: Case, after: Case) -> str:
    """The text of `before`'s file, with the values of `after`. Layout and comments stay."""
    if not changes_values(before, after):
        return before.text
    edit = TomlEdit(before.text, _LAUNCH)
    if before.source.options != after.source.options:
        edit.set(("options",), _options(before, after))
    if before.outputs != after.outputs:
        edit.set(("outputs",), after.outputs and list(after.outputs))
    for name, value in changed_args(before.args, after.args).items():
        edit.set(("args", name), value)
    if after.launches and not before.launches:
        for key in ("kernel", "global", "local", "offset"):
            edit.set((key,), None)
        tables = ["", *map(_table, after.launches)]
        return _with_ends(edit.text().rstrip() + "\n" + "\n".join(tables), before.text)
    pairs = paired(_stages(before), _stages(after))
    if len(_LAUNCH.findall(before.text)) < len(before.launches) != len(after.launches):
        edit.set(("launches",), [_entries(stage) for stage in after.launches])  # they are inline
        return edit.text()
    for index, (old, new) in enumerate((old, new) for old, new in pairs if old):
        table = ("launches", index) if before.launches else ()
        was, now = (_entries(replace(stage, args={})) for stage in (old, new or old))
        for key, value in changed_args(was, now).items():
            edit.set((*table, key), 1 if key == "repeat" and value is None else value)
        for name, value in changed_args(old.args, (new or old).args).items():
            edit.set((*table, "args", name), value)
    return edit.text() if all(map(all, pairs)) else _restaged(edit.text(), pairs)


def paired(old: Sequence[Stage], new: Sequence[Stage]) -> list[_Pair]:
    """Each launch with the one that it became. None stands for one that comes or goes."""
    if len(old) == len(new):
        return [*zip(old, new, strict=True)]
    matcher = difflib.SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)], autojunk=False)
    pairs: list[_Pair] = []
    for _, i, j, k, m in matcher.get_opcodes():
        pairs += reversed([*itertools.zip_longest(old[i:j][::-1], new[k:m][::-1])])
    return pairs


def _entries(stage: Stage) -> dict[str, Any]:
    launch = stage.launch
    sizes = {"global": launch.global_size, "local": launch.local_size, "offset": launch.offset}
    entries = {"kernel": stage.kernel} | {key: one and list(one) for key, one in sizes.items()}
    given: dict[str, Any] = {key: value for key, value in entries.items() if value}
    given |= {"repeat": stage.repeat} if stage.repeat != 1 else {}
    return given | ({"args": stage.args} if stage.args else {})


def _table(stage: Stage) -> str:
    return "".join(
        f"{line}\n"
        for line in ["[[launches]]", *itertools.starmap(toml_pair, _entries(stage).items())]
    )


def _restaged(text: str, pairs: list[_Pair]) -> str:
    """Without the tables of launches that go, and with new ones. Other tables stay."""
    head, *tables = _LAUNCH.split(text)
    if len(tables) != sum(old is not None for old, _ in pairs):
        raise InputError("The case file is laid out in a way that clwhy cannot edit.")
    parts, rest = [head], iter(tables)
    for old, new in pairs:
        if old and new:
            parts.append(next(rest))
        elif new:
            parts.append(
                _with_ends("\n" * (not parts[-1].endswith("\n")) + _table(new) + "\n", text)
            )
        elif other := _OTHER_TABLE.search(table := next(rest)):
            parts.append(table[other.start() :])
    return "".join(parts)


def _with_ends(text: str, like: str) -> str:
    return re.sub(r"\r?\n", "\r\n", text) if "\r\n" in like else text


def changes_values(before: Case, after: Case) -> bool:
    """Whether anything differs that a case file holds."""
    old, new = ((case.source.options, case.args, _stages(case)) for case in (before, after))
    return old != new


def added_options(before: Case, after: Case) -> list[str]:
    return [option for option in after.source.options if option not in before.source.options]


def changed_args(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """None stands for one that is gone."""
    pairs = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: now for name, (was, now) in pairs.items() if repr(was) != repr(now)}  # NaN


def _stages(case: Case) -> Sequence[Stage]:
    return case.launches or (Stage(case.kernel, case.launch),)


def _options(before: Case, after: Case) -> str | list[str]:
    """In the file's own form, a text or a list, and with its own spelling of include folders."""
    given = parse_toml(before.text).get("options", "")
    old, new = before.source.options, after.source.options
    if new[: len(old)] == old:
        kept, words = [given] if isinstance(given, str) else given, list(new[len(old) :])
    else:
        spelled = parse_options(given if isinstance(given, str) else " ".join(given))
        spelling = dict(zip(old, spelled, strict=True))
        kept, words = [], [spelling.get(option, option) for option in new]
    options = [*kept, *map(shlex.quote, words)]
    return " ".join(options).strip() if isinstance(given, str) else options
