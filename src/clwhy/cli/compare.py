"""`clwhy compare`."""

from pathlib import Path
from typing import Annotated

import typer

from clwhy.cli import flags
from clwhy.cli.flags import argument, check_output, option
from clwhy.records.errors import InputError


def compare(
    results: Annotated[
        list[Path],
        argument(
            "BASELINE RESULT...",
            "Saved results of peak, explain or run. A folder holds repeated runs of one setup.",
        ),
    ],
    fail_if_slower: Annotated[
        bool, option("--fail-if-slower", "Exit with 1 if a figure is slower, or failed.")
    ] = False,
    threshold: Annotated[
        float | None,
        option(
            "--threshold PERCENT",
            "The drift to allow between runs. Default: 3, or 15 where the CPU takes part.",
        ),
    ] = None,
    as_csv: Annotated[bool, option("--csv", "Print CSV.")] = False,
    as_markdown: Annotated[bool, option("--markdown", "Print Markdown.")] = False,
    html: flags.HtmlOption = None,
    as_json: flags.JsonOption = False,
) -> None:
    """Set drivers, devices or commits side by side.

    \b
    Examples:
      clwhy peak -o old.json     # then change the driver
      clwhy peak -o new.json
      clwhy compare old.json new.json --fail-if-slower
    """
    from clwhy.cli.messages import tell
    from clwhy.cli.pages import save_page
    from clwhy.records.json import to_json
    from clwhy.report.compare import comparison_csv, comparison_markdown, comparison_text
    from clwhy.report.next_step import flag, next_step
    from clwhy.report.wording import worded
    from clwhy.workflows.compare import compare as comparing
    from clwhy.workflows.compare.saved_results import read_sides

    if len(results) < 2:
        raise InputError("Give a baseline and at least one more result.")
    if as_csv + as_markdown + as_json > 1:
        raise InputError("Give one of --csv, --markdown and --json.")
    if threshold is not None and not 0 <= threshold <= 1000:
        raise InputError(f"--threshold takes a percentage from 0 to 1000; got {threshold:g}.")
    check_output("--html", html)
    fraction = None if threshold is None else threshold / 100
    result = worded(comparing.compare(read_sides(results), fraction))
    if fail_if_slower:
        comparing.require_evidence(result)
    formats = {to_json: as_json, comparison_csv: as_csv, comparison_markdown: as_markdown}
    chosen = next((format_ for format_, wanted in formats.items() if wanted), None)
    try:
        print((chosen or comparison_text)(result))
    finally:  # even if the reader of a pipe has left
        if html:
            save_page(result, html)
    failed = fail_if_slower and result.regressed
    if failed:
        tell("The gate failed: a figure is slower than the baseline's, or failed.")
    if not chosen:
        same = ["compare", *results, *flag("--threshold", threshold), "--markdown"]
        print(f"\n{next_step(*same, why='For a bug report or a pull request:')}")
    if failed:
        raise typer.Exit(1)
