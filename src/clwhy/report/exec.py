"""What `exec` says on stderr. With every fix in use, that is nothing."""

from collections.abc import Iterator

from clwhy.records.units import listed, plural
from clwhy.substitution.log import Execution, FixUse

_LEFT_OUT = {
    "source": "its kernel's source has changed",
    "options": 'the build options are now "{}"',
    "binary": "its kernel now comes from another binary",
    "parts": "a source or an option of the linked program has changed",
    "header": "the header {} has changed",
    "device": "the device is now {}",
    "driver": "the driver's version is now {}",
    "damaged": "its files in the folder are damaged",
    "build": "the driver does not build it",
    "extension": "the program can set arguments unseen, through {}",
}


def exec_lines(run: Execution, verbose: bool) -> Iterator[str]:
    for name, use in run.uses.items():
        if use.left_out and not use.substituted:
            reason = _LEFT_OUT.get(use.left_out, f"{use.left_out} {{}}").format(use.detail)
            yield f"{name} was left out: {reason.strip()}."
        elif verbose:
            yield f"{name} was used {plural(use.substituted, 'time')}.{_exceptions(use)}"
    if suspects := run.suspects:
        flags = " ".join(f"--without {name}" for name in suspects)
        yield f"The program or its device crashed with these fixes in use: {listed(suspects)}."
        yield f"To see whether they are the cause, run it without clwhy, or with exec {flags}."


def _exceptions(use: FixUse) -> str:
    each = use.turned_away.items()
    return "".join(f" Not {plural(count, 'time')}: it needs that {why}." for why, count in each)
