"""Whether an output can show that two kernels compute the same."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clwhy.cases.arguments import Runnable, ValueArgument
from clwhy.cases.values import leaves
from clwhy.runtime.agreement import ROUNDING_BY_SIZE

_LEAST_FINITE = 0.01  # of what was written
_SLICE = 1 << 16
_ADVICE = "so it proves nothing. Give the case real data, such as a .npy file"


@dataclass(frozen=True)
class Content:
    """What a run wrote to one output."""

    buffer: str
    kind: Literal["varied", "constant", "unwritten", "non-finite"]
    written: int = 0  # of a constant: the elements that changed, and what each of their lanes holds
    values: tuple[float, ...] = ()


def content(buffer: str, changes: Iterable[tuple[NDArray[Any], NDArray[Any]]]) -> Content:
    """`changes` has its pieces before and after. Few are read, if those vary."""
    ranges: dict[tuple[int, int], tuple[float, ...]] = {}
    written = finite = elements = 0
    varies = False
    for before, after in changes:
        for part in (slice(at, at + _SLICE) for at in range(0, len(after), _SLICE)):
            touched = np.zeros(len(after[part]), bool)
            pairs = zip(leaves(before[part]), leaves(after[part]), strict=True)
            for leaf, (was, now) in enumerate(pairs):
                was, now = was.reshape(len(was), -1), now.reshape(len(now), -1)
                changed = was.view(f"u{was.itemsize}") != now.view(f"u{now.itemsize}")
                touched |= changed.any(1)
                written += int(np.count_nonzero(changed))
                changed &= np.isfinite(now)
                finite += int(np.count_nonzero(changed))
                noise = ROUNDING_BY_SIZE[now.itemsize] / 10 if now.dtype.kind == "f" else 0
                for lane in np.flatnonzero(changed.any(0)).tolist():
                    values = now[changed[:, lane], lane]
                    ends = [values.min().item(), values.max().item(), *ranges.get((leaf, lane), ())]
                    low, high = ranges[leaf, lane] = min(ends), max(ends)
                    varies |= high - low > noise * abs(high)
            elements += int(np.count_nonzero(touched))
            if varies and finite >= _LEAST_FINITE * written:
                return Content(buffer, "varied")
    if finite < _LEAST_FINITE * written:
        return Content(buffer, "non-finite")
    lows = tuple(low for low, _ in ranges.values())
    return Content(buffer, "constant" if written else "unwritten", elements, lows)


def doubt(contents: Sequence[Content]) -> str | None:
    """Why this output alone is no evidence."""
    for one in contents:
        if one.kind == "non-finite":
            return f"{one.buffer} is NaN or infinite on this data, {_ADVICE}"
    if any(one.kind == "varied" for one in contents):
        return None
    if constant := next((one for one in contents if one.kind == "constant"), None):
        return f"{constant.buffer} is constant on this data, {_ADVICE}"
    if contents:
        return f"{contents[0].buffer} is left as it was on this data, {_ADVICE}"
    return "the kernel writes no output, so nothing can be compared"


class OutputEvidence:
    """Collects the original's outputs wherever a change matched them."""

    def __init__(self, takes_data: bool):
        self.suffices = False
        self._takes_data = takes_data  # if not, a constant is all that it can ever give
        self._constants: list[tuple[object, Content]] = []

    def add(self, runnable: Runnable, contents: Sequence[Content], starts_as_written: bool) -> None:
        if any(one.kind == "non-finite" for one in contents):
            return
        launch = [
            (call.launch, [a for a in call.arguments if isinstance(a, ValueArgument)])
            for call in runnable.launches
        ]
        for one in contents:
            is_constant = one.kind == "constant"
            self.suffices |= one.kind == "varied" or (is_constant and not self._takes_data)
            if is_constant and starts_as_written:
                self.suffices |= self._follows_data(launch, one)
                self._constants.append((launch, one))

    def _follows_data(self, launch: object, now: Content) -> bool:
        """As a reduction's one number does, or the places at which a flag is set."""
        return any(
            was.values != now.values
            if was.written == now.written == 1
            else at == launch and was.written != now.written
            for at, was in self._constants
            if was.buffer == now.buffer
        )
