"""Copies whose target already holds the bytes, and would with any data."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import size
from clwhy.rules.host.host_trace import HostTrace, copying_s
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import BLOCKING, CHECKED, EXPOSED, NO_EFFECT, ApiCall, Table, has_flag
from clwhy.trace.spans import grouped, positions_by

_LEAST_SHARE = 0.5  # of a site's transfers of a buffer; less may be chance

_WRITE = ("writes", "device", "Write the data only when the host has changed it.")
_READ = ("reads", "host", "Keep the host's copy, and read only after the buffer was written to.")
_WAITS = " The call also waits for the queue: where the host relies on that, call clFinish."


def redundant_transfer(traced: HostTrace) -> Iterator[RunFinding]:
    transfers = traced.process.only(ApiCall.EnqueueWriteBuffer, ApiCall.EnqueueReadBuffer)
    for rows in grouped(transfers[_are_redundant(traced, transfers)], "site", "call"):
        what, side, advice = _WRITE if rows["call"][0] == ApiCall.EnqueueWriteBuffer else _READ
        here = (transfers["site"] == rows["site"][0]) & (transfers["call"] == rows["call"][0])
        proven = rows.compress(has_flag(rows, CHECKED))
        rest = len(rows) - len(proven)
        unproven = (
            f" {rest:,} more match in samples, and were not compared in full." if rest else ""
        )
        yield traced.finding(
            RULE,
            proven,
            f"{len(proven):,} of {np.count_nonzero(here):,} {what} here, "
            f"{size(int(proven['amount'].sum()))} in all, copied bytes that the {side} already "
            f"held. Every byte was compared, and no kernel could have changed them.{unproven}",
            advice + _WAITS * bool(has_flag(rows, BLOCKING).any()),
            (float(copying_s(rows).sum()), "bound" if rest else "measured"),
        )


def _are_redundant(traced: HostTrace, transfers: Table) -> Table:
    """Samples count only for a range that full comparisons have never found changed."""
    same, checked = has_flag(transfers, NO_EFFECT), has_flag(transfers, CHECKED)
    exposed = has_flag(transfers, EXPOSED)
    redundant = np.zeros(len(transfers), bool)
    suspects = np.flatnonzero(np.isin(transfers["subject"], transfers["subject"][same & checked]))
    ranges = (transfers[name][suspects] for name in ("subject", "call", "detail", "amount"))
    for at in positions_by(*ranges):
        rows = suspects[at]
        if not same[rows][checked[rows]].all():
            continue
        # A reset or a poll finds nothing new when a kernel had nothing to report. It still matters.
        if (same & exposed)[rows].any() and _may_be_stored_to(
            traced, transfers["subject"][rows[0]]
        ):
            same[rows] &= ~exposed[rows]
        for site in positions_by(transfers["site"][rows]):
            here = rows[site]
            if same[here].mean() >= _LEAST_SHARE and (same & checked)[here].any():
                redundant[here] = same[here]
    return redundant


def _may_be_stored_to(traced: HostTrace, buffer: int) -> bool:
    """By any kernel that it, or memory that overlaps it, was ever an argument of."""
    made, given = traced.process.only(*fmt.NEW_MEMORY), traced.process.only(ApiCall.SetKernelArg)
    relatives = made["subject"][np.isin(made["detail"], made["detail"][made["subject"] == buffer])]
    given = given.compress((given["event"] == fmt.OBJECT) & np.isin(given["detail"], relatives))
    uses = set(zip(given["fresh_bytes"].tolist(), given["code"].tolist(), strict=True))
    launched = set(np.unique(traced.process.launches["code"]).tolist())
    found = [(traced.sources.footprint(code), at) for code, at in uses if code in launched]
    return not found or any(not own or position in own.written for own, position in found)


RULE = Rule(
    id="redundant-transfer",
    title="The target of a copy already holds the bytes",
    order=350,
    trace=redundant_transfer,
)
