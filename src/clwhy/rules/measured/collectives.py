"""Plans the experiments that rewrite a group's reductions, scans and serial sections."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.analysis.lanes import Lanes
from clwhy.analysis.together import Together
from clwhy.analysis.values.loops import counted_loops, loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.units import listed
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.families import tunable
from clwhy.transforms.base import Transform
from clwhy.transforms.chain import Chain
from clwhy.transforms.collectives.batch_scans import BatchScans
from clwhy.transforms.collectives.carry_in_register import CarryInRegister, handed_on
from clwhy.transforms.collectives.fold_group import FoldGroup
from clwhy.transforms.collectives.fold_plan import FoldPlan
from clwhy.transforms.collectives.rehome import RehomeVariables
from clwhy.transforms.collectives.sections import Section, section_at
from clwhy.transforms.collectives.share_section import ShareSection
from clwhy.transforms.collectives.shorten_scan import ShortenScan, required_scans
from clwhy.transforms.collectives.use_sub_groups import UseSubGroups, sub_group_macro
from clwhy.transforms.collectives.write_out_rows import WriteOutRows
from clwhy.transforms.idle.pack_groups import PackGroups
from clwhy.transforms.loops.break_on_tests import BreakOnTests, counting_test
from clwhy.transforms.loops.count_loops import CountLoops
from clwhy.transforms.loops.count_pointers import CountPointers
from clwhy.transforms.loops.index_walkers import IndexWalkers
from clwhy.transforms.memory.keep_own_cells import KeepOwnCells, own_cells
from clwhy.transforms.memory.promote_scalars import PromoteScalars
from clwhy.transforms.program.inline_getters import InlineGetters
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting

_TEAM = 16  # work-items; fewer would load less than two sectors at once
_WAVE = 32
_MOST_INLINED = 12
_MOST_STEPPERS = 3
_FILLING = 256  # work-items for each compute unit
_LOCAL_BYTES = 256  # for each work-item; with more, a GPU holds too few of them
_SHORT = 4  # trips of a section's loop for each work-item
_MOSTLY = 0.3  # of the accesses to local memory
_FOLD = "Let a small team do each group's work, with the tree's first steps in registers."


def kept_cells(evidence: Evidence) -> Iterator[Attempt]:
    """Where a GPU's work-items keep reading back what they have stored."""
    setting = evidence.setting()
    cells = own_cells(setting) if evidence.model.is_gpu else []
    places = {setting.unit.location(load) for cell in cells for load in cell.loads}
    local = [access for access in evidence.counts.accesses if access.space == "local"]
    if sum(a.count for a in local if a.at in places) > _MOSTLY * sum(a.count for a in local):
        names = listed([cell.array.name for cell in cells])
        change = f"Keep each work-item's own cell of {names} in a register."
        yield evidence.attempt(change, KeepOwnCells())


def folded_groups(evidence: Evidence) -> Iterator[Attempt]:
    is_folded = any(isinstance(step, FoldGroup) for step in evidence.chain.steps)
    return iter(()) if is_folded else evidence.unless_refused(_FOLD, _folded(evidence))


def _folded(evidence: Evidence) -> Iterator[Attempt]:
    launch, model = evidence.launch, evidence.model
    inlined, plan = with_trees_shown(evidence.chain)
    room = launch.items // ((model.units or 1) * _FILLING) if model.is_gpu else launch.items
    side, most = plan.lanes.group[plan.dimension], min(launch.group_items // 4, room)
    usual = 16 if plan.trees and not plan.is_in_runs else 8
    likeliest = min(usual, max(launch.group_items // _TEAM, 4))
    fitting = [n for n in (2, 4, 8, 16, 32) if side % n == 0 and n <= most]

    def planned(turns: int, items: int) -> Iterator[Attempt]:
        chain = inlined.then(FoldGroup(plan.dimension, turns))
        team = chain.kernel.call.launch.group_items
        if model.is_gpu and chain.kernel.local_bytes > _LOCAL_BYTES * team:
            return
        with suppress(CannotRewriteError):
            chain = with_shared_sections(chain) or chain
        if (packed := _packed(chain, items)) or team >= min(_WAVE, launch.group_items // 2):
            yield Experiment(_FOLD, packed or chain)

    yield from tunable(
        lambda turns, items: evidence.unless_refused(_FOLD, planned(turns, items)),
        turns=sorted(fitting, key=lambda n: (abs(math.log2(n / likeliest)), n)),
        items=(128, 256, 64),
    )


def with_trees_shown(chain: Chain) -> tuple[Chain, FoldPlan]:
    chain = with_inlined(chain, _involves_group)
    plan = _best_plan(Setting(chain.kernel))
    with suppress(CannotRewriteError):
        written = chain.then(WriteOutRows())
        if len((other := _best_plan(Setting(written.kernel))).trees) > len(plan.trees):
            return written, other
    return chain, plan


def _best_plan(setting: Setting) -> FoldPlan:
    """Along the dimension that most trees run along; else the last, which keeps rows whole."""
    group = setting.launch.local_size or ()
    plans = [FoldPlan.of(setting, d, 2) for d in reversed(range(len(group))) if group[d] % 2 == 0]
    if not plans:
        raise CannotRewriteError("no side of the group can be halved")
    return max(plans, key=lambda plan: len(plan.trees))


def _packed(chain: Chain, items: int) -> Chain | None:
    """With as many teams in a group as fit, and as divide the launch."""
    launch, team = chain.kernel.call.launch, chain.kernel.call.launch.group_items
    groups = [n // side for n, side in zip(launch.global_size, chain.kernel.group, strict=True)]
    counts = sorted(
        range(2, 2 * items // team), key=lambda n: (n * team % _WAVE, abs(n * team - items))
    )
    fitting = [(n, d) for n in counts for d, number in enumerate(groups) if number % n == 0]
    ragged = [(n, groups.index(max(groups))) for n in counts[:1] if n <= max(groups)]
    for count, dimension in [*fitting[:1], *ragged]:
        with suppress(CannotRewriteError):
            return chain.then(PackGroups(count, dimension))
    return None


def sub_group_trees(evidence: Evidence) -> Iterator[Attempt]:
    """Not for a target, whose sub-groups the device at hand can only emulate."""
    if evidence.time_s is not None and sub_group_macro(evidence.chain.kernel):
        with suppress(CannotRewriteError):
            chain = with_inlined(evidence.chain, _involves_group).then(UseSubGroups())
            yield Experiment("Take the tree's steps within sub-groups.", chain)


def shorter_scans(evidence: Evidence) -> Iterator[Attempt]:
    change = "Let each step of the scan take in several cells, so that it needs fewer barriers."
    try:
        inlined = with_inlined(evidence.chain, _involves_group)
        required_scans(Setting(inlined.kernel))
    except CannotRewriteError:
        return

    def planned(radix: int) -> Iterator[Attempt]:
        yield Experiment(change, inlined.then(ShortenScan(radix)))

    with suppress(CannotRewriteError):
        yield Experiment("Take the loop's scans as one batch.", inlined.then(BatchScans()))
    if not any(isinstance(step, ShortenScan) for step in inlined.steps):
        yield from tunable(
            lambda radix: evidence.unless_refused(change, planned(radix)), radix=(4, 8)
        )


def _involves_group(setting: Setting, call: Node) -> bool:
    helper = setting.unit.callee(call)
    nodes = [*with_callees(setting.survey, helper.body)] if helper and helper.body else []
    accesses = filter(None, map(setting.survey.access_at.get, nodes))
    stores = any(access.stores and access.space == "local" for access in accesses)
    return stores or any(does(node, "barrier", "work-item") for node in nodes)


def with_inlined(chain: Chain, is_wanted: Callable[[Setting, Node], bool]) -> Chain:
    for _ in range(_MOST_INLINED):
        setting = Setting(chain.kernel)
        calls = (node for node in setting.body.walk() if setting.unit.callee(node))
        if not (call := next((one for one in calls if is_wanted(setting, one)), None)):
            break
        try:
            chain = chain.then(InlineHelper(setting.site_of(call)))
        except CannotRewriteError as error:
            try:
                chain = chain.then(InlineGetters(formulas_too=True))
            except CannotRewriteError:
                raise error from None
    return chain


def shared_sections(evidence: Evidence) -> Iterator[Attempt]:
    change = "Let the whole group share the loops that one of its work-items runs."

    def planned(odd_runs: int) -> Iterator[Attempt]:
        if chain := with_shared_sections(evidence.chain, bool(odd_runs)):
            yield Experiment(change, chain)

    setting = evidence.setting()
    loops = [*counted_loops(n for one in _sections(setting) for n in _loops(setting, one))]
    if loops and max(map(setting.most_trips, loops)) <= _SHORT * evidence.launch.group_items:
        yield from folded_groups(evidence)
    yield from tunable(
        lambda odd_runs: evidence.unless_refused(change, planned(odd_runs)),
        odd_runs=(1, 0) if _is_unpadded(setting) else (0, 1),
    )


def _is_unpadded(setting: Setting) -> bool:
    """An index that the author has padded suits runs of a round length."""
    local = (a for a in setting.survey.accesses if a.space == "local")
    pads = (n for a in local for n in with_callees(setting.survey, a.node) if n.op in (">>", "/"))
    return not any(pads)


def with_shared_sections(chain: Chain, odd_runs: bool = False) -> Chain | None:
    """None if the kernel has no such section. Raises CannotRewriteError if none can be shared."""
    with suppress(CannotRewriteError):
        chain = with_inlined(chain, _holds_serial_loop)
    start, refusals = chain, []
    for rank in reversed(range(len(_sections(Setting(chain.kernel))))):
        try:
            chain = _shared(chain, rank, odd_runs)
        except CannotRewriteError as error:
            refusals.append(error)
    if chain is start and refusals:
        raise refusals[-1]
    return None if chain is start else chain


def _holds_serial_loop(setting: Setting, call: Node) -> bool:
    """It is called in a section, outside its loops; or it has a section of its own."""
    loops = [node for node in with_callees(setting.survey, call) if node.kind in LOOPS]
    if not loops or loops_around(call):
        return False
    lanes = Lanes(setting.survey, setting.launch.local_size or ())
    if any(lanes.may_reach(loop).sum() == 1 for loop in loops):
        return True
    return any(call in one.walk() for section in _sections(setting) for one in section.statements)


@lru_cache(maxsize=2)
def _sections(setting: Setting) -> list[Section]:
    survey, found = setting.survey, []
    lanes, together = Lanes(survey, setting.launch.local_size or ()), Together(survey)
    for branch in (node for node in setting.nodes if node.kind == "if"):
        with suppress(CannotRewriteError):
            section = section_at(setting, branch, lanes, together)
            found += [section] * bool(_loops(setting, section))
    return found


def _loops(setting: Setting, section: Section) -> list[Node]:
    nodes = (node for one in section.statements for node in with_callees(setting.survey, one))
    return [node for node in nodes if node.kind in LOOPS]


def _shared(chain: Chain, rank: int, odd_runs: bool) -> Chain:
    """After as few of the preparing steps as it needs."""
    steps: list[Callable[[Setting, Section], Transform]] = [
        _breaking,
        lambda setting, section: CountLoops(),
        lambda setting, section: CountPointers(),
        lambda setting, section: IndexWalkers(),
        lambda setting, section: RehomeVariables(setting.site_of(section.branch)),
        lambda setting, section: PromoteScalars(),
        lambda setting, section: InlineGetters(formulas_too=True),
        *[_inlining] * _MOST_STEPPERS,
    ]
    while True:
        try:
            setting = Setting((carried := _carried(chain, rank)).kernel)
            branch = setting.site_of(_sections(setting)[rank].branch)
            return carried.then(ShareSection(branch, odd_runs))
        except CannotRewriteError:
            setting, start = Setting(chain.kernel), chain
            while steps and chain is start:
                with suppress(CannotRewriteError):
                    chain = chain.then(steps.pop(0)(setting, _sections(setting)[rank]))
            if chain is start:
                raise


def _breaking(setting: Setting, section: Section) -> Transform:
    for loop in _loops(setting, section):
        if counting_test(setting, loop):
            return BreakOnTests(setting.site_of(loop))
    raise CannotRewriteError("no loop tests a counter and more")


def _inlining(setting: Setting, section: Section) -> Transform:
    """A helper that takes a loop's step, through the address of its sum or the like."""
    for call in (node for loop in _loops(setting, section) for node in loop.walk()):
        if setting.unit.callee(call) and any(child.takes_address for child in call.children):
            return InlineHelper(setting.site_of(call))
    raise CannotRewriteError("no helper takes a loop's step")


def _carried(chain: Chain, rank: int) -> Chain:
    setting = Setting(chain.kernel)
    for position in range(len(_loops(setting, _sections(setting)[rank]))):
        for loop in counted_loops([_loops(setting, _sections(setting)[rank])[position]]):
            if any(handed_on(setting, loop)):
                chain = chain.then(CarryInRegister(setting.site_of(loop.node)))
                setting = Setting(chain.kernel)
    return chain
