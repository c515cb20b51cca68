"""Writes a proved fix where the user asked for it."""

from contextlib import suppress
from pathlib import Path

from clwhy.cases.case_text import changes_values
from clwhy.cases.entries import FILE_KEYS
from clwhy.cases.patch import apply, patch
from clwhy.cli.messages import tell
from clwhy.frontend.files import as_bytes
from clwhy.records.case import Case
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.finding import Combined
from clwhy.workflows.host_change import host_change


def deliver(
    case: Case,
    fixed: Case | None,
    patch_file: Path | None,
    in_place: bool,
    fix: Combined | None = None,
) -> None:
    diff = patch(case, fixed) if fixed else None
    if fixed is None or diff is None:
        tell("No fix changes a file, so nothing was written.")
    else:
        if patch_file:
            _check_is_no_input(patch_file, case)
            write_whole(patch_file, as_bytes(diff.text))
            tell(f"Wrote {patch_file}, for `git apply` in {Path(diff.folder).absolute()}.")
        if in_place:
            changed = ", ".join(apply(case, fixed))
            tell(f"Changed {changed}. {_what_is_left(case, fixed, fix)}".strip())
    if fixed and case.path and case.overridden and changes_values(case, fixed):
        tell(
            f"{case.path} is left as it is, and still runs its own launch: the fix was proved "
            "for the one that the flags gave. Explain it without them to change it."
        )


def _what_is_left(case: Case, fixed: Case, fix: Combined | None) -> str:
    if fix and fix.dispatch:
        return "Your host runs as before until you paste the host code into it."
    return host_change(case, fixed) or ""


def _check_is_no_input(patch_file: Path, case: Case) -> None:
    values = [*case.args.values(), *(v for stage in case.launches for v in stage.args.values())]
    values += [v.get(key) for v in values if isinstance(v, dict) for key in FILE_KEYS]
    for name in (*case.source.files, case.path, *values):
        with suppress(OSError, ValueError):  # most values name no file
            if isinstance(name, str) and patch_file.samefile(name):
                raise InputError(f"--patch would overwrite {patch_file}, which is an input.")
