"""Sets the fix that `clwhy explain` finds against a written one, timed in the same run.

    python benchmarks/fix_gains.py [--only GLOB] [--jobs N] [--save DIR] [flags for explain]

The cases are those of realistic/ and reported/. The exit code is 1 if a run fails.
"""

import argparse
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from explain_runs import Run, explain, gain_of

HERE = Path(__file__).resolve().parent
RECOVERED = 0.8


class Row(NamedTuple):
    slow: Run
    gain: float
    reference: float


def summary(name: str, rows: list[Row]) -> str:
    gain, reference = (
        statistics.geometric_mean(column) for column in [*zip(*rows, strict=True)][1:]
    )
    recovered = sum(row.gain >= RECOVERED * row.reference for row in rows)
    return (
        f"{name}: mean gain {gain:.2f}x, of the written fixes {reference:.2f}x; recovered "
        f"{recovered} of {len(rows)}; at most {max(row.slow.seconds for row in rows):.0f} s"
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--only", default="*", metavar="GLOB")
    parser.add_argument("--jobs", type=int, default=1, help="runs that share the device")
    parser.add_argument("--save", type=Path, metavar="DIR", help="each result's JSON")
    options, flags = parser.parse_known_args()
    own = (
        case.parent
        for kind in ("realistic", "reported")
        for case in HERE.glob(f"{kind}/*/slow.toml")
    )
    folders = sorted(folder for folder in own if folder.match(options.only))

    def measure(folder: Path) -> Row | None:
        slow = explain(folder / "slow.toml", flags)
        fixed = explain(folder / "fixed.toml", [*flags, "--budget", "0", "--cpu", "none"])
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{folder.name}.json").write_text(json.dumps(slow.result))
        if not (slow.median_s and fixed.median_s):
            print(folder.name, "failed:", slow.result.get("message"), fixed.result.get("message"))
            return None
        row = Row(slow, gain_of(slow.result["combined"]), slow.median_s / fixed.median_s)
        print(
            f"{folder.name:<20}{slow.seconds:>6.1f}{row.gain:>9.2f}x{row.reference:>9.2f}x",
            flush=True,
        )
        return row

    print(f"{'case':<20}{'s':>6}{'clwhy':>10}{'written':>10}", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = list(pool.map(measure, folders))
    for name in dict.fromkeys(folder.parent.name for folder in folders):
        if some := [row for row in rows if row and row.slow.case.parents[1].name == name]:
            print(summary(name, some))
    return int(None in rows)


if __name__ == "__main__":
    sys.exit(main())
