"""Chooses the tile, the block and the depth with which a product is tiled."""

import math
from dataclasses import dataclass

from clwhy.transforms.loops.staging import MainLoop, TilePlan

_WORD_BYTES = 4
_BLOCKS = (1, 2, 4, 8, 16, 32, 64)  # results for each work-item
_DEPTHS = (8, 16, 32, 64)
_SMALL_BLOCK = 16  # with fewer, the loads from local memory hold the time
_LIKELY_DEPTH = 32
_WORDS_AHEAD = 24  # that a work-item's registers hold of the next tiles, at a guess
# In a square tile of this side, the loads take as long as the arithmetic. Measured on an H100.
_EVEN_SIDE = 128


@dataclass(frozen=True)
class ProductTiles:
    """A tile and a block are given by their numbers of results."""

    main: MainLoop
    units: int
    items: int  # of the largest group
    local_bytes: int
    result_words: int  # that a work-item can keep in registers
    ahead: bool

    def axes(self) -> dict[str, list[int]]:
        """The values of each parameter, the likeliest first."""
        state = sum(max(v.type.size // _WORD_BYTES, 1) for v in self.main.carried) or 1
        blocks = [block for block in _BLOCKS if block == 1 or block * state <= self.result_words]
        groups = [self.items >> halvings for halvings in range(3) if self.items >> halvings]
        tiles = sorted({block * group for block in blocks for group in groups}, key=self._cost)
        guesses = (self._guess(tile, blocks[-1]) for tile in tiles)
        tile, block, depth = next(filter(None, guesses), (tiles[0], blocks[0], _DEPTHS[0]))
        return {
            "tile": [tile, *tiles[:4]],
            "block": sorted(blocks, key=lambda one: abs(math.log(one / block)))[:4],
            "depth": sorted(_DEPTHS, key=lambda one: abs(math.log(one / depth))),
        }

    def plan(self, tile: int, block: int, depth: int) -> TilePlan | None:
        """None where that does not fit the device, or leaves work-items nothing to fetch."""
        items, sides = tile // block, self._sides(tile)
        if not max(self.items // 4, 1) <= items <= self.items:
            return None
        plan = TilePlan(sides, _halved(items, sides), depth, self.ahead)
        is_fetched = max(*sides, depth) <= items <= min(sides) * depth
        fits = plan.local_bytes(self.main.operands) <= self.local_bytes
        return plan if is_fetched and fits else None

    def _guess(self, tile: int, most: int) -> tuple[int, int, int] | None:
        block = max(tile // self.items, min(_SMALL_BLOCK, 2 * tile // self.items, most), 1)
        turns = self.main.frame.setting.most_trips(self.main.loop)
        depths = [depth for depth in _DEPTHS if depth <= min(_LIKELY_DEPTH, max(turns, _DEPTHS[0]))]
        plans = [plan for depth in depths if (plan := self.plan(tile, block, depth))]
        light = [plan for plan in plans if self._words_ahead(plan) <= _WORDS_AHEAD]
        return (tile, block, (light or plans[:1])[-1].depth) if plans else None

    def _words_ahead(self, plan: TilePlan) -> float:
        nbytes = sum(plan.width(one) * plan.depth * one.type.size for one in self.main.operands)
        return nbytes / _WORD_BYTES / math.prod(plan.group)

    def _sides(self, tile: int) -> tuple[int, int]:
        sizes = self.main.frame.setting.sizes
        return _halved(tile, (1 << (sizes[0] - 1).bit_length(), 1 << (sizes[1] - 1).bit_length()))

    def _cost(self, tile: int) -> float:
        """The time of the busiest unit. A larger tile saves loads, and leaves more units idle."""
        (columns, rows), sizes = self._sides(tile), self.main.frame.setting.sizes
        count = math.ceil(sizes[0] / columns) * math.ceil(sizes[1] / rows) * math.prod(sizes[2:])
        return math.ceil(count / self.units) * (tile + _EVEN_SIDE * (columns + rows) / 2)


def _halved(area: int, most: tuple[int, ...]) -> tuple[int, int]:
    """Two sides, as near to each other as their limits allow."""
    rows = 1 << (area.bit_length() - 1) // 2
    if area <= most[0] * most[1]:
        rows = max(min(rows, most[1]), area // most[0])
    return area // rows, rows
