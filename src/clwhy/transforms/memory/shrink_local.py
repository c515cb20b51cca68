"""Cuts arrays in local memory down to the part that a launch uses."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clwhy.analysis.values.intervals import ANY
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.declared_arrays import require_unmeasured
from clwhy.transforms.formulas import number
from clwhy.transforms.memory.local_arrays import (
    LocalArray,
    length_range,
    local_arrays,
    subscripts,
)
from clwhy.transforms.preconditions import INT_MAX
from clwhy.transforms.setting import Setting

_WORTH_CUTTING = 0.8  # of the declared size


@dataclass(frozen=True)
class Fit:
    array: LocalArray
    lengths: tuple[int, ...]
    is_proved: bool  # for this launch, whatever the data. False: only seen on this data

    @property
    def saved_bytes(self) -> int:
        return (math.prod(self.array.lengths) - math.prod(self.lengths)) * self.array.element.size


def fits(setting: Setting, end_bytes: Mapping[str, int]) -> list[Fit]:
    """For each array with much room to spare. `end_bytes` is how far each was seen to be used."""
    arrays = local_arrays(setting)
    names = [array.name for array in arrays]
    found = []
    for array in arrays if not setting.survey.unseen else ():
        seen = end_bytes.get(array.name) if names.count(array.name) == 1 else None
        options = [_proved(setting, array), _observed(array, seen)]
        worthwhile = _WORTH_CUTTING * math.prod(array.lengths)
        found += [fit for fit in options if fit and math.prod(fit.lengths) <= worthwhile][:1]
    return sorted(found, key=lambda fit: -fit.saved_bytes)


class ShrinkLocal(Transform, frozen=True):
    """Only the declarations change, so a macro that gave a size keeps its value elsewhere."""

    lengths: dict[str, tuple[int, ...]]
    # False: other data may reach further, so the result only bounds what a smaller array gains.
    is_proved: bool = True

    def rewrite(self, setting: Setting) -> Applied:
        editor, sizes = Editor(setting.unit), []
        arrays = [array for array in local_arrays(setting) if array.name in self.lengths]
        if len(arrays) != len(self.lengths) or setting.survey.unseen:
            raise CannotRewriteError("not all uses of the local arrays can be followed")
        for array in arrays:
            lengths = self.lengths[array.name]
            if len(lengths) != len(array.lengths):
                raise CannotRewriteError(f"{array.name} has other dimensions")
            require_unmeasured(setting.unit, setting.nodes, [array.variable])
            for use in subscripts(setting, array) if self.is_proved else ():
                require_indexes_below(setting, use, lengths)
            if array.variable.is_parameter:
                sizes.append((array.name, number(lengths[0] * array.element.size)))
                continue
            for dimension, length in enumerate(lengths):
                if length != array.lengths[dimension]:
                    editor.replace_range(*length_range(editor, array, dimension), str(length))
        resized = dataclasses.replace(setting.same_launch, local_bytes=tuple(sizes))
        exactness: Exactness = "identical" if self.is_proved else "ablation"
        return Applied(editor.source(), resized if sizes else None, exactness)


def require_indexes_below(
    setting: Setting, indexes: Sequence[Node], lengths: Sequence[int]
) -> None:
    for index, length in zip(indexes, lengths, strict=True):
        # A negative first index was outside the array before, too.
        least = Polynomial.of(-INT_MAX if index is indexes[0] else 0)
        if not setting.prover.lies_within([index], least, Polynomial.of(length - 1)):
            raise CannotRewriteError(f"an index may reach {length} or more", index)


def _proved(setting: Setting, array: LocalArray) -> Fit | None:
    ranges = setting.ranges()
    with contextlib.suppress(CannotRewriteError):
        uses = subscripts(setting, array)
        lengths: list[int] = []
        for declared, indexes in zip(array.lengths, zip(*uses, strict=True), strict=False):
            spans = [ranges.get(index, ANY) for index in indexes]
            end = max(span.high for span in spans) + 1
            if end > declared or (lengths and min(span.low for span in spans) < 0):
                return None
            # A row's odd length is padding against bank conflicts.
            lengths.append(int(end) | (declared % 2) if lengths else max(int(end), 1))
        return Fit(array, tuple(lengths), True) if uses else None
    return None


def _observed(array: LocalArray, end_bytes: int | None) -> Fit | None:
    """The rows keep their length, so every address stays what it was."""
    if end_bytes is None:
        return None
    row_bytes = math.prod(array.lengths[1:]) * array.element.size
    return Fit(array, (max(-(-end_bytes // row_bytes), 1), *array.lengths[1:]), False)
