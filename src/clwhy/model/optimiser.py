"""Bayesian optimisation over a finite space: a Gaussian process, and its lower confidence bound.

The model only orders the configurations. Every figure that is reported was measured.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_POOL = 2000  # of a larger space, each step rates a sample and the best one's neighbours
_MOST_OBSERVATIONS = 250
_NOISE = 0.01
# Speed often just grows or falls with a parameter, and a few tries then show the way. This is the
# variance of such a slope, and the number of tries for which one is expected.
_TREND, _TREND_TRIES = 1.0, 20
_STALE = 16  # tries without progress, after which most look for another peak
_PROGRESS = 1.02


class _Prior(NamedTuple):
    """Of the lengths and the roughnesses, each step takes those that explain the times best."""

    optimism: float
    lengths: tuple[float, ...]  # a parameter's whole range is 1
    roughnesses: tuple[float, ...]  # the squared distance that any step adds


# A large space hides narrow peaks, as where a width of 64 is fast and 48 and 80 are not.
_SMALL, _LARGE = _Prior(1.5, (0.7, 1.4, 2.8), (0,)), _Prior(2.5, (0.7, 1.4), (0.4, 0))


class Optimiser:
    def __init__(self, points: NDArray[Any], ordered: list[bool], seed: int):
        """`ordered` tells, for each column, whether near positions mean similar values."""
        self.times: dict[int, float | None] = {}  # None: it failed
        self.best_s = math.inf
        self._points = points
        self._prior = _LARGE if len(points) > _POOL else _SMALL
        self._ordered = np.array(ordered)
        self._spans = np.maximum(points.max(0) - points.min(0), 1)
        self._middles = (points.max(0) + points.min(0)) / 2
        self._open = np.ones(len(points), bool)
        self._fruitless = 0
        self._pending: set[int] = set()
        self._random = np.random.default_rng(seed)

    def tell(self, row: int, time_s: float | None) -> None:
        self.times[row] = time_s
        gains = time_s is not None and time_s * _PROGRESS < self.best_s
        self._fruitless = 0 if gains else self._fruitless + 1
        self.best_s = self.best_s if time_s is None else min(self.best_s, time_s)
        self._open[row] = False
        self._pending.discard(row)

    def ask(self, near_best: bool = False) -> int | None:
        """A row that was never given out, or None. Earlier ones need not have come back."""
        pool = np.flatnonzero(self._open)
        if not len(pool):
            return None
        near = self._neighbours()
        if near_best and len(near):
            pool = near
        elif len(pool) > _POOL:
            pool = np.append(self._random.choice(pool, _POOL), near)
        if self._fruitless >= _STALE and not near_best and len(self.times) % 3:
            pool = self._far(pool)
        pool = self._random.permutation(pool)  # at first, many are as good as each other
        row = int(pool[np.argmin(self._bounds(pool))])
        self._open[row] = False
        self._pending.add(row)
        return row

    def _working(self) -> dict[int, float]:
        return {row: time_s for row, time_s in self.times.items() if time_s is not None}

    def _neighbours(self) -> NDArray[Any]:
        """The untried rows that differ from the best in one parameter."""
        if not (working := self._working()):
            return np.array([], int)
        best = self._points[min(working, key=working.__getitem__)]
        return np.flatnonzero(self._open & ((self._points != best).sum(1) == 1))

    def _far(self, pool: NDArray[Any]) -> NDArray[Any]:
        """The half that is least like the fastest so far."""
        working = self._working()
        fastest = np.array(sorted(working, key=working.__getitem__)[:_STALE], int)
        gaps = self._distances(pool, fastest).min(1, initial=math.inf)
        far: NDArray[Any] = pool[gaps >= np.median(gaps)]
        return far

    def _observations(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Scores are speeds, so that the model spends itself on the fast end, not on outliers."""
        working, best_s = self._working(), self.best_s
        speeds = {row: (best_s + 1e-9) / (time_s + 1e-9) for row, time_s in working.items()}
        slowest = min(speeds.values(), default=0)
        rows = np.array(list(self.times), int)
        scores = -np.array([speeds.get(row, slowest) for row in self.times])
        if len(rows) > _MOST_OBSERVATIONS:
            best, rest = np.split(np.argsort(scores), [_MOST_OBSERVATIONS // 2])
            kept = np.append(best, self._random.choice(rest, len(best), replace=False))
            rows, scores = rows[kept], scores[kept]
        return rows, (scores - scores.mean()) / (scores.std() or 1) if len(rows) else scores

    def _bounds(self, pool: NDArray[Any]) -> NDArray[Any]:
        """With no times yet, the least known come first: the far ends of the space."""
        seen, scores = self._observations()
        # Rows in flight narrow the uncertainty around them, which keeps parallel tries apart.
        known, count = np.array([*seen, *self._pending], int), len(seen)
        places, others = self._places(known), self._places(pool)
        trend = _TREND * (count < _TREND_TRIES)
        rest = trend * places @ places.T + _NOISE * np.eye(len(known))
        choices = self._prior.roughnesses[: 1 if trend else None]  # a few times cannot tell
        among = {one: self._distances(known, known, one) for one in choices}
        models = {(r, n): _matern(among[r] / n) + rest for r in among for n in self._prior.lengths}
        roughness, length = max(
            models, key=lambda m: _likelihood(models[m][:count, :count], scores)
        )
        covariance, gaps = models[roughness, length], self._distances(pool, known, roughness)
        across = _matern(gaps / length) + trend * others @ places.T
        mean = across[:, :count] @ np.linalg.solve(covariance[:count, :count], scores)
        prior = 1 + trend * (others**2).sum(1)
        variance = prior - ((across @ np.linalg.inv(covariance)) * across).sum(1)
        bounds: NDArray[Any] = mean - self._prior.optimism * np.sqrt(np.maximum(variance, 0))
        return bounds

    def _places(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Of the ordered parameters, from -0.5 to 0.5."""
        places: NDArray[Any] = (self._points[rows] - self._middles) / self._spans
        return places[:, self._ordered]

    def _distances(
        self, left: NDArray[Any], right: NDArray[Any], roughness: float = 0
    ) -> NDArray[Any]:
        near, far = self._places(left), self._places(right)
        squares = (near**2).sum(1)[:, None] + (far**2).sum(1) - 2 * near @ far.T
        steps = np.where(self._ordered, roughness * (self._spans > 1), 1)
        for column in np.flatnonzero(steps):
            differs = self._points[left, column, None] != self._points[right, column]
            np.add(squares, steps[column], out=squares, where=differs)
        distances: NDArray[Any] = np.sqrt(np.maximum(squares, 0))
        return distances


def _matern(distances: NDArray[Any]) -> NDArray[Any]:
    scaled = math.sqrt(3) * distances
    covariance: NDArray[Any] = (1 + scaled) * np.exp(-scaled)
    return covariance


def _likelihood(covariance: NDArray[Any], scores: NDArray[Any]) -> float:
    """The logarithm, up to a constant, at the amplitude that suits the scores best."""
    misfit = scores @ np.linalg.solve(covariance, scores)
    return -float(len(scores) * np.log(misfit + 1e-12) + np.linalg.slogdet(covariance)[1])
