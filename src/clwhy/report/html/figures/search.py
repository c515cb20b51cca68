"""The course of a search for the best configuration."""

from itertools import accumulate

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from clwhy.records.tuning import Tuning
from clwhy.records.units import seconds
from clwhy.report.html.figures import canvas, scales

_HEIGHT = 320
_MOST_POINTS = 1500  # of each kind


def progress(result: Tuning) -> Markup | None:
    tried = list(enumerate(result.candidates, 1))
    timed = [(n, one.time_s) for n, one in tried if one.time_s and one.outcome == "timed"]
    rough = [(n, one.time_s) for n, one in tried if one.time_s and one.outcome == "slow"]
    failed = [n for n, one in tried if one.outcome not in ("timed", "slow")]
    if not (timed or rough):
        return None
    places, times = zip(*sorted(timed + rough), strict=True)
    best = list(accumulate(times, min))

    def draw(axes: Axes, width: int) -> None:
        low, high = min(*times, result.time_s) / 1.15, max(*times, result.time_s) * 1.2
        scales.logarithmic(axes.yaxis, (low, high), 7, seconds)
        axes.xaxis.set_major_locator(MaxNLocator(width // 70, integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlabel="configurations, in the order tried", xlim=(0, len(tried) * 1.01 + 0.5))
        axes.grid(axis="y")
        area = 22 if len(tried) < width / 3 else 8
        for points, face in ((rough, "none"), (timed, canvas.MEASURED)):
            if shown := points[:: 1 + len(points) // _MOST_POINTS]:
                edge = canvas.MEASURED if points is timed else canvas.MUTED
                xs, ys = zip(*shown, strict=True)
                axes.scatter(xs, ys, area, facecolor=face, edgecolor=edge, linewidth=0.6)
        if ticks := failed[:: 1 + len(failed) // _MOST_POINTS]:
            # They have no time, so they lie above its scale.
            above = axes.get_xaxis_transform()
            axes.plot(
                ticks, [1.04] * len(ticks), "x", color=canvas.ERROR, transform=above, clip_on=False
            )
        axes.step([*places, len(tried)], [*best, best[-1]], where="post", color=canvas.GAIN)
        axes.axhline(result.time_s, color=canvas.INK, linewidth=1)
        canvas.write(
            axes, "as written", (len(tried), result.time_s), (0, 5), ha="right", bbox=canvas.BACKED
        )

    description = f"The search: the best of {len(tried):,} configurations took {seconds(best[-1])}"
    return canvas.large(description, _HEIGHT, draw)
