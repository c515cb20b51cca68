"""Writes what a fix changes into the text of a case file."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from clwhy.cases.toml_edit import TomlEdit
from clwhy.cases.toml_text import parse_toml
from clwhy.frontend.options import parse_options
from clwhy.records.case import Case, Stage

# tomlkit would move all [[launches]] together, past any table that lies among them.
_LAUNCH = re.compile(r"(?m)^(?=[ \t]*\[\[[ \t]*launches[ \t]*\]\])")


def with_changes(before: Case, after: Case) -> str:
    """The text of `before`'s file, with the values of `after`. Layout and comments stay."""
    if not changes_values(before, after):
        return before.text
    edit = TomlEdit(before.text, _LAUNCH)
    if before.source.options != after.source.options:
        edit.set(("options",), _options(before, after))
    for name, value in changed_args(before.args, after.args).items():
        edit.set(("args", name), value)
    for index, (old, new) in enumerate(zip(_stages(before), _stages(after), strict=True)):
        table = ("launches", index) if before.launches else ()
        for key, was, now in (
            ("kernel", old.kernel, new.kernel),
            ("global", old.launch.global_size, new.launch.global_size),
            ("local", old.launch.local_size, new.launch.local_size),
            ("offset", old.launch.offset, new.launch.offset),
            ("repeat", old.repeat, new.repeat),
        ):
            if was != now:
                edit.set((*table, key), list(now) if isinstance(now, tuple) else now)
        for name, value in changed_args(old.args, new.args).items():
            edit.set((*table, "args", name), value)
    return edit.text()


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
