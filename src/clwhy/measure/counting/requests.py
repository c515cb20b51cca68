"""Regroups traced lanes into the requests that a wave would issue, and measures those."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.records.counts import Geometry

Integers = NDArray[np.int64]
_MOST_PIECES = 16


@dataclass(frozen=True)
class Requests:
    """The sampled executions of one region or access, sorted by request and lane."""

    request: Integers
    lane: Integers  # within the wave
    offset: Integers
    count: int

    @classmethod
    def of(cls, lanes: NDArray[Any], at: NDArray[Any], offsets: Integers, wave: int) -> "Requests":
        lanes, at = lanes.astype(np.int64), at.astype(np.int64)
        order = np.argsort((lanes // wave << 32 | at) * wave + lanes % wave, kind="stable")
        lanes, at, offsets = lanes[order], at[order], offsets[order]
        key = lanes // wave << 32 | at
        # A loop made with goto comes back to the same `at`: its n-th visits go together.
        fresh = np.append(True, (np.diff(key) != 0) | (np.diff(lanes) != 0))
        visit = np.arange(len(key)) - np.flatnonzero(fresh)[np.cumsum(fresh) - 1]
        if visit.any():
            order = np.lexsort((lanes, visit, key))
            lanes, offsets, key, visit = lanes[order], offsets[order], key[order], visit[order]
        request = np.cumsum(np.append(False, (np.diff(key) != 0) | (np.diff(visit) != 0)))
        return cls(request, lanes % wave, offsets, int(request[-1]) + 1)

    @property
    def lanes_each(self) -> float:
        return len(self.request) / self.count

    def in_pieces(self, shift: int, size: int, piece: int) -> "Requests":
        """A wide value moves in several requests. The first few stand for all."""
        pieces = np.arange(min(-(-size // piece), _MOST_PIECES))[:, None]
        return Requests(
            (self.request + self.count * pieces).ravel(),
            np.tile(self.lane, len(pieces)),
            (self.offset + shift + piece * pieces).ravel(),
            self.count * len(pieces),
        )

    def blocks_each(self, size: int, block: int) -> float:
        """The distinct aligned blocks, such as sectors, that a request touches."""
        return len(_distinct(self.request, self._blocks(size, block))) / self.count

    def packed_blocks_each(self, size: int, block: int) -> float:
        """As few as the same data could lie in."""
        addresses = np.bincount(_distinct(self.request, [self.offset]) >> _BLOCK_BITS)
        return float(np.ceil(addresses * size / block).mean())

    def bank_passes(self, size: int, geometry: Geometry) -> tuple[float, float]:
        """The passes for each request, and the fewest that its data allows.

        Lanes that read one word share a pass. A wave wider than the banks goes in phases.
        """
        assert geometry.banks
        assert geometry.bank_bytes
        banks, phases = geometry.banks, -(-geometry.wave_size // geometry.banks)
        phase = self.request * phases + self.lane // banks
        words = _distinct(phase, self._blocks(size, geometry.bank_bytes))
        slots = (words >> _BLOCK_BITS) * banks + (words & _BLOCK_MASK) % banks
        queues = np.bincount(slots, minlength=self.count * phases * banks).reshape(-1, banks)
        fewest = np.ceil(queues.sum(1) / banks)
        return float(queues.max(1).sum() / self.count), float(fewest.sum() / self.count)

    def stride(self) -> int | None:
        neighbours = (np.diff(self.request) == 0) & (np.diff(self.lane) == 1)
        strides, counts = np.unique(np.diff(self.offset)[neighbours], return_counts=True)
        agreed = len(counts) and counts.max() >= 0.7 * counts.sum()
        return int(strides[counts.argmax()]) if agreed else None

    def collisions(self) -> tuple[float, float]:
        """The fraction of lanes that wait for another of their request; the busiest address's."""
        served = len(_distinct(self.request, [self.offset]))
        busiest = np.unique(self.offset, return_counts=True)[1].max()
        return 1 - served / len(self.offset), float(busiest / len(self.offset))

    def _blocks(self, size: int, block: int) -> list[Integers]:
        steps = [*range(0, size, block), size - 1]
        return [(self.offset + step) // block for step in steps]


_BLOCK_BITS = 38  # a 32-bit offset, and above it the number of its buffer
_BLOCK_MASK = (1 << _BLOCK_BITS) - 1


def _distinct(request: Integers, blocks: list[Integers]) -> Integers:
    """Each pair of a request and a block once, packed into one integer."""
    extra = [other for other in blocks[1:] if not np.array_equal(other, blocks[0])]
    pairs = np.concatenate([request << _BLOCK_BITS | b & _BLOCK_MASK for b in (blocks[0], *extra)])
    pairs.sort()
    return np.compress(np.append(True, np.diff(pairs) != 0), pairs)
