"""Tiling through local memory, as experiments. Several causes are cured by it."""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS
from clwhy.records.launch import shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, RefusedChange
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.plainer import or_plainer
from clwhy.rules.measured.product_tiles import ProductTiles
from clwhy.rules.measured.shapes import usual_group
from clwhy.rules.measured.spreading import power_of_two
from clwhy.transforms.base import Transform, refusal
from clwhy.transforms.chain import Chain
from clwhy.transforms.loops.loop_to_id import LoopToId
from clwhy.transforms.loops.staging import MainLoop, TilePlan
from clwhy.transforms.loops.tile_loop import TileLoop
from clwhy.transforms.loops.tile_transpose import TileTranspose
from clwhy.transforms.memory.promote_scalars import PromoteScalars
from clwhy.transforms.ndrange.split_id import SplitId
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting

_LEAST_LOCAL_BYTES = 16 << 10  # where the device does not say
_MOST_LOCAL_BYTES = 40 << 10  # more would leave a unit too few groups
_FEWEST_TURNS = 8
_MANY_RESULT_WORDS, _FEW_RESULT_WORDS = 64, 16  # in a work-item's registers
_NARROWEST_TILE = 8  # floats: one sector
_TRANSPOSED_SIDE = 32
_TILE = "Tile the loop through local memory."


def _prepared(evidence: Evidence, unnests: bool = False) -> Chain:
    """After the changes that gain little alone, and that tiling needs."""
    chain = evidence.chain
    for transform in (InlineHelper(), SplitId()):
        with suppress(CannotRewriteError):
            chain = chain.then(transform)
    with suppress(CannotRewriteError):
        chain = _unnested(chain) if unnests else chain
    with suppress(CannotRewriteError):
        chain = chain.then(PromoteScalars())
    return chain


def _unnested(chain: Chain) -> Chain:
    """Where a work-item computes a row of a product, its outer loop gives the second dimension."""
    setting = Setting(chain.kernel)
    loops = [node for node in setting.body.walk() if node.kind in LOOPS]
    if setting.dimensions > 1 or len(loops) != 2 or loops[0] not in loops[1].ancestors():
        return chain
    return chain.then(LoopToId(setting.site_of(loops[0])))


def _main_loop(chain: Chain) -> MainLoop | None:
    """The first long loop that can be tiled. Raises the first obstacle, if there is none."""
    setting, obstacles = Setting(chain.kernel), []
    for node in (node for node in setting.body.walk() if node.kind in LOOPS):
        try:
            main = MainLoop(setting, node)
        except CannotRewriteError as error:
            obstacles.append(error)
            continue
        if main.operands and setting.most_trips(main.loop) >= _FEWEST_TURNS:
            return main
    if obstacles:
        raise obstacles[0]
    return None


def _tiled(chain: Chain, transform: Transform, tile: tuple[int, ...], words: str) -> Attempt:
    try:
        chain = chain.then(transform)
    except CannotRewriteError as error:
        return RefusedChange(f"{words}.", refusal(error, chain.kernel))
    group = shape(chain.kernel.group)
    return Experiment(
        f"{words}: a group of {group} for each {shape(tile)} of the old work-items.", chain
    )


def _tiled_loop(chain: Chain, main: MainLoop, plan: TilePlan, words: str) -> Attempt:
    site = main.frame.setting.site_of(main.loop.node)
    return _tiled(
        chain, TileLoop(site, plan.tile, plan.group, plan.depth, plan.ahead), plan.tile, words
    )


@or_plainer
def tiled_products(evidence: Evidence) -> Iterator[Attempt]:
    """Each work-item computes a block of results from a row's and a column's tile."""
    return evidence.unless_refused(_TILE, _tiled_products(evidence))


def tiled_nests(evidence: Evidence) -> Iterator[Attempt]:
    """Only where each work-item has a whole row of a product, so that tiling adds work-items."""
    with suppress(CannotRewriteError):
        if _unnested(evidence.chain) is not evidence.chain:
            yield from (one for one in _tiled_products(evidence) if isinstance(one, Experiment))


def _tiled_products(evidence: Evidence) -> Iterator[Attempt]:
    chain = _prepared(evidence, unnests=True)
    main = _main_loop(chain)
    if main is None or not main.is_product:
        return
    is_gpu = evidence.model.is_gpu
    is_roomy = is_gpu and evidence.target.device.dedicated_local_memory is not False
    tiles = ProductTiles(
        main,
        evidence.model.units or 1,
        power_of_two(usual_group(evidence)),
        local_bytes(evidence),
        _MANY_RESULT_WORDS if is_roomy else _FEW_RESULT_WORDS,
        ahead=is_gpu,
    )

    def make(tile: int, block: int, depth: int) -> Iterator[Attempt]:
        if plan := tiles.plan(tile, block, depth):
            results = shape(tuple(map(operator.floordiv, plan.tile, plan.group)))
            words = (
                f"Tile the loop through local memory, {depth} iterations at a time, with "
                f"{results} results for each work-item"
            )
            yield _tiled_loop(chain, tiles.main, plan, words)

    yield from tunable(make, **tiles.axes())


@or_plainer
def tiled_rows(evidence: Evidence, shared_only: bool = False) -> Iterator[Attempt]:
    """Each work-item keeps its one result, and the group fetches a stretch of the loop's loads.

    With `shared_only`, for loops in which all work-items load the same; without, for the others.
    """
    attempts = _tiled_rows(evidence, shared_only) if evidence.model.is_gpu else ()
    return evidence.unless_refused(_TILE, attempts)


def _tiled_rows(evidence: Evidence, shared_only: bool) -> Iterator[Attempt]:
    chain = _prepared(evidence)
    main = _main_loop(chain)
    if main is None or main.is_product:
        return
    own = [operand for operand in main.operands if 0 in operand.dimensions]
    group = power_of_two(usual_group(evidence))
    # With few work-items, a group stands for fewer than it has, and the rest help to fetch.
    share = max(evidence.launch.items / (evidence.model.units or 1), _NARROWEST_TILE)
    width = min(1 << round(math.log2(share)), group)
    is_coalesced = own and not any(operand.runs_along_loop for operand in own)
    if bool(own) == shared_only or (is_coalesced and width == group):
        return
    widths = [width, width // 2] if own and width > _NARROWEST_TILE else [width]
    for plan in filter(None, (_deepest(evidence, main, one, group) for one in widths)):
        words = f"Fetch the loads of {plan.depth} iterations into local memory at once"
        yield _tiled_loop(chain, main, plan, words)


def _deepest(evidence: Evidence, main: MainLoop, width: int, group: int) -> TilePlan | None:
    turns = main.frame.setting.most_trips(main.loop)
    for halvings in range(width.bit_length()):
        plan = TilePlan((width,), (group,), group >> halvings)
        if plan.depth < 2 * turns and plan.local_bytes(main.operands) <= local_bytes(evidence):
            return plan
    return None


@or_plainer
def tiled_transposes(evidence: Evidence) -> Iterator[Attempt]:
    items = power_of_two(usual_group(evidence))
    side = min(_TRANSPOSED_SIDE, items)
    transform = TileTranspose(side, min(items // side, side), local_bytes(evidence))
    words = "Transpose through a padded tile in local memory"
    yield _tiled(_prepared(evidence), transform, (side, side), words)


def local_bytes(evidence: Evidence) -> int:
    return min(evidence.target.device.local_memory_bytes or _LEAST_LOCAL_BYTES, _MOST_LOCAL_BYTES)
