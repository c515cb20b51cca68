"""Finds GPU faults in Linux's kernel log."""

import re
import subprocess
from collections import Counter

from clwhy.records.health import KernelLog

# Many systems keep dmesg for root, yet let administrators read the journal.
_READERS = (["dmesg"], ["journalctl", "--dmesg", "--quiet", "--no-pager", "--lines=20000"])
_DRIVER = re.compile(
    r"amdgpu|radeon|\bkfd|i915|\bxe \d|nouveau|mali\b|panfrost|panthor|kgsl|adreno|\bmsm|"
    r"\bvc4|\bv3d|\bpvr|\[drm",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"(?<![a-z])(fault|hang(?!e)|hung|lockup|stuck)|ring \S+ (timeout|stalled)|timed out|"
    r"timeout expired|(gpu|engine) reset|resetting",
    re.IGNORECASE,
)
# Lines that do not name their driver, such as the later lines of Mali's report.
_PLAIN_FAULT = re.compile(r"NVRM: Xid|fallen off the bus|TRANSLATION_FAULT|PERMISSION_FAULT\b")
_KEPT_LINES = 20


def gpu_faults() -> list[str] | None:
    """None where the log cannot be read."""
    for command in _READERS:
        try:
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", timeout=10
            )
        except (OSError, subprocess.TimeoutExpired):
            continue
        if done.returncode == 0 and done.stdout.strip():
            return [line.strip() for line in done.stdout.splitlines() if is_gpu_fault(line)]
    return None


def is_gpu_fault(line: str) -> bool:
    return bool(_PLAIN_FAULT.search(line) or (_DRIVER.search(line) and _TROUBLE.search(line)))


def log_between(before: list[str] | None, after: list[str] | None) -> KernelLog:
    if before is None or after is None:
        return KernelLog(readable=False)
    new = list((Counter(after) - Counter(before)).elements())
    # The first new lines show the cause, and the rest its echoes.
    return KernelLog(True, tuple(new[:_KEPT_LINES]), tuple(before[-_KEPT_LINES:]))
