"""A roofline: the device's ceilings, the kernel beneath them, and an arrow for each change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clwhy.records.explanation import Explanation
from clwhy.records.peak import PeakReport
from clwhy.report.findings import factor_words
from clwhy.report.html.figures import canvas, scales, work
from clwhy.report.html.figures.work import GainMark, Roof
from clwhy.report.html.text import label
from clwhy.report.peak_figures import figure

Point = tuple[float, float]

_HEIGHT = 380
_ALIKE = 1.4  # lines or points that are nearer than this cannot be told apart
_LINE = 1 / 19  # of the plot's height, for a line of text
_ARROWS = {
    "fix": ("{}", canvas.GAIN),
    "probe": ("at most {}", canvas.BOUND),
    "model": ("about {}", canvas.MODEL),
}


@dataclass(frozen=True)
class RooflinePoint:
    gflops: float
    per_needed_byte: float
    per_asked_byte: float | None  # None: much the same
    basis: str
    steps: Sequence[GainMark]


@dataclass(frozen=True)
class Roofline:
    slopes: Sequence[Roof]
    tops: Sequence[Roof]
    kernel: RooflinePoint | None = None

    @property
    def passes_memory(self) -> bool:
        if (kernel := self.kernel) is None:
            return False
        fastest = kernel.gflops * max([1, *(step.gain.factor for step in kernel.steps)])
        return fastest > kernel.per_needed_byte * self.slopes[0].rate

    @property
    def svg(self) -> Markup:
        roofs = "; ".join(f"{roof.name} {figure(roof.rate)}" for roof in (*self.slopes, *self.tops))
        kernel = f" The kernel: {figure(self.kernel.gflops)} GFLOPS." if self.kernel else ""
        return canvas.large(f"Roofline, in GB/s and GFLOPS: {roofs}.{kernel}", _HEIGHT, self._draw)

    def _draw(self, axes: Axes, width: int) -> None:
        across, up = self._limits()
        scales.logarithmic(axes.xaxis, across, width // 55)
        scales.logarithmic(axes.yaxis, up, 8)
        axes.set(xlabel="FLOPs a byte", ylabel="GFLOPS")
        axes.grid()
        _draw_slopes(axes, self.slopes, max(roof.rate for roof in self.tops))
        _draw_tops(axes, self.tops, max(roof.rate for roof in self.slopes))
        if self.kernel:
            _draw_kernel(axes, self.kernel, with_names=width > canvas.NARROW)

    def _limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        across = [top.rate / slope.rate for top in self.tops for slope in self.slopes]
        up = [top.rate for top in self.tops]
        if kernel := self.kernel:
            across += filter(None, [kernel.per_needed_byte, kernel.per_asked_byte])
            up += [kernel.gflops, *(kernel.gflops * step.gain.factor for step in kernel.steps)]
        left = min(across) / 10
        bottom = min(min(up) / 2, left * min(slope.rate for slope in self.slopes))
        top = max(up) * 1.5
        # Room for the labels below the kernel and above the roof, however many decades there are.
        margin = (top / bottom) ** _LINE
        return (left, max(across) * 12), (bottom / margin, top * margin)


def of_launch(result: Explanation, numbered: bool = True) -> Roofline | None:
    counts, time_s, moved = result.counts, work.time_of(result), work.traffic_of(result)
    by_type = {"fp16": counts.fp16_flops, "fp32": counts.fp32_flops, "fp64": counts.fp64_flops}
    flops = sum(filter(None, by_type.values()))
    slopes = work.bandwidth_roofs(result.ceilings, result.peaks)
    tops = work.arithmetic_roofs(result.ceilings, result.peaks)
    tops = [top for top in tops if by_type[top.name] or top.name == "fp32"]
    if not (flops and time_s and moved.needed_bytes and slopes and tops):
        return None
    is_reused = moved.asked_bytes > _ALIKE * moved.needed_bytes
    kernel = RooflinePoint(
        gflops=flops / time_s / 1e9,
        per_needed_byte=flops / moved.needed_bytes,
        per_asked_byte=flops / moved.asked_bytes if is_reused else None,
        basis="model" if result.target else "measured",
        steps=work.steps_of(result, numbered),
    )
    return Roofline(slopes, tops, kernel)


def of_device(result: PeakReport) -> Roofline | None:
    slopes = work.bandwidth_roofs(result.ceilings, result.peaks)
    tops = [t for t in work.arithmetic_roofs(result.ceilings, result.peaks) if t.name != "fp16"]
    return Roofline(slopes, tops) if slopes and tops else None


def _draw_slopes(axes: Axes, slopes: Sequence[Roof], top: float) -> None:
    left, right = axes.get_xlim()
    for roof in slopes:
        axes.plot([left, top / roof.rate], [left * roof.rate, top], **_stroke(roof))
    assert isinstance(axes.figure, Figure)
    axes.figure.draw_without_rendering()  # the slopes' angle is known once the plot is laid out
    run, rise = axes.transData.transform((10, 10)) - axes.transData.transform((1, 1))
    angle = math.atan2(rise, run)
    along = {"rotation": math.degrees(angle), "rotation_mode": "anchor", "color": canvas.MUTED}
    x, labels = left * (right / left) ** 0.06, _named(slopes)
    for names, rate in labels:
        is_crowded = any(rate < other < 2 * rate for _, other in labels)
        gap, edge = (-3, "top") if is_crowded else (3, "bottom")
        offset = (-gap * math.sin(angle), gap * math.cos(angle))
        canvas.write(axes, names, (x, x * rate), offset, va=edge, **along)


def _draw_tops(axes: Axes, tops: Sequence[Roof], steepest: float) -> None:
    right = axes.get_xlim()[1]
    for roof in tops:
        axes.plot([roof.rate / steepest, right], [roof.rate] * 2, **_stroke(roof))
    for place, (names, rate) in enumerate(reversed(_named(tops))):
        offset = (0, -13 if place else 5)
        canvas.write(axes, names, (right, rate), offset, ha="right", color=canvas.MUTED)


def _named(roofs: Sequence[Roof]) -> list[tuple[str, float]]:
    """Roofs that lie close together share a label, on the highest of them."""
    labels: list[tuple[str, float]] = []
    for roof in sorted(roofs, key=lambda one: one.rate):
        is_close = labels and roof.rate < _ALIKE * labels[-1][1]
        labels.append((f"{labels.pop()[0]}, {roof.name}" if is_close else roof.name, roof.rate))
    return labels


def _stroke(roof: Roof) -> dict[str, Any]:
    if not roof.measured:
        return {"color": canvas.MODEL, "linestyle": canvas.DASHED, "linewidth": 1.4}
    is_main = roof.name in ("memory", "fp32")
    return {"color": canvas.INK if is_main else canvas.MUTED, "linewidth": 1.6 if is_main else 1}


def _draw_kernel(axes: Axes, kernel: RooflinePoint, with_names: bool) -> None:
    start = (kernel.per_needed_byte, kernel.gflops)
    mark = canvas.marked(kernel.basis, canvas.MEASURED)
    if asked := kernel.per_asked_byte:
        axes.plot([asked, start[0]], [start[1]] * 2, ":", color=mark["edgecolor"], linewidth=1)
        axes.scatter(asked, start[1], 30, marker="D", zorder=4, **mark)
    axes.scatter(*start, 70, zorder=5, **mark)
    left, right = axes.get_xlim()
    side = 1 if math.log(start[0] / left, right / left) < 0.55 else -1  # of the labels
    canvas.write(axes, "as written", start, (0, -19), ha="center", color=mark["edgecolor"])
    labels = []
    for place, step in enumerate(sorted(kernel.steps, key=lambda one: -one.gain.factor)):
        wording, colour = _ARROWS[step.gain.basis]
        end = (start[0], kernel.gflops * step.gain.factor)
        # They all go straight up, so all but the longest bow out, away from the labels.
        _draw_arrow(axes, start, end, step.gain.basis, -0.2 * side * min(place, 3))
        name = label(step.name, 26) if with_names else step.mark
        factor = wording.format(factor_words(step.gain.factor))
        labels.append((end[1], f"{name}: {factor}" if name else factor, colour))
    _write_apart(axes, start, side, labels)


def _draw_arrow(axes: Axes, start: Point, end: Point, basis: str, bow: float) -> None:
    arrow = {
        "arrowstyle": "-|>,head_length=0.5,head_width=0.25",
        "connectionstyle": f"arc3,rad={bow}",
        "color": _ARROWS[basis][1],
        "linewidth": 1.4,
        "linestyle": canvas.DASHED if basis == "model" else "-",
        "shrinkA": 4,
        "shrinkB": 3,
    }
    axes.annotate("", end, start, arrowprops=arrow)
    axes.scatter(*end, 36, zorder=4, **canvas.marked(basis, canvas.GAIN))


def _write_apart(axes: Axes, start: Point, side: int, labels: list[tuple[float, str, str]]) -> None:
    """Each beside its point, and pushed up where the one below is too near."""
    bottom, top = axes.get_ylim()
    line = (top / bottom) ** _LINE
    x, height = start[0], start[1] / line**0.5
    style = {"va": "center", "ha": "left" if side > 0 else "right", "bbox": canvas.BACKED}
    for y, text, colour in sorted(labels):
        height = max(y, height * line)
        canvas.write(axes, text, (x, height), (10 * side, 0), color=colour, **style)
