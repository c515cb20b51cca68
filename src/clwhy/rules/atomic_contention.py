"""Atomics on a few addresses, which the hardware serialises."""

from collections.abc import Iterator

from msgspec.structs import replace

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.paths import Guard, conditions, guards_suffice
from clwhy.analysis.values.polynomial import Symbol, WorkItem
from clwhy.analysis.values.traced import is_rounds
from clwhy.frontend.tree import Variable
from clwhy.model.costs import is_flag
from clwhy.records.counts import AccessCount
from clwhy.records.units import amount
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.savings import cut_instead
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.wording import other_lines

_COLLIDING = 0.002  # of the lanes: as with more bins than local memory would hold
_REPEATS = 2  # of one group on one address
_CLEAR_GAIN = 1.5  # below it, a wave's own combining may well be enough
_SHARES = (16, 64)
_GROUPS_PER_UNIT = 8  # that a smaller launch must keep
_MOST_LOCAL_BYTES = 16 << 10
_COMBINE = "Reduce each group's updates in local memory, and make one global atomic a group."


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    for access in kernel.accesses("global"):
        node = access.node
        if not access.atomic or does(node, "atomic-load") or not kernel.frequency.is_hot(node):
            continue
        offset = kernel.values.offset(access)
        if offset is None or not all(_is_fixed(kernel, symbol) for symbol in offset.symbols):
            continue
        passes = (_lets_most_pass(kernel, guard) for guard in conditions(kernel.survey, node))
        if not (all(passes) and guards_suffice(kernel.survey, node)):
            continue
        if 2 * len(kernel.waves.active(node)) > len(kernel.waves.lanes):
            yield Diagnostic(
                node.start,
                f"Every work-item calls {node.op} on the same element of "
                f"{access.objects[0].name}, and such updates are serialised.",
                _COMBINE,
                kernel.frequency.runs(node),
            )


def _is_fixed(kernel: KernelContext, symbol: Symbol) -> bool:
    if isinstance(symbol, WorkItem):
        return not symbol.function.endswith("_id")
    if isinstance(symbol, Variable):
        return not (
            symbol in kernel.facts.definitions.changes
            or symbol in kernel.survey.escaped
            or kernel.values.varies(symbol)
        )
    return not is_rounds(symbol) and not symbol.reads_memory


def _lets_most_pass(kernel: KernelContext, guard: Guard) -> bool:
    """A test of the data, as before an append to a list, may let very few through."""
    if guard.loop:
        return True
    value = kernel.values.of(guard.test)
    picks = guard.test.op == ("==" if guard.holds else "!=") or guard.test.kind != "binary"
    of_ids = any(map(kernel.values.varies, value.symbols))
    return not kernel.waves.depends_on_data(value) and not (picks and of_ids)


def suspect(evidence: Evidence) -> Suspect | None:
    accesses, footprints = evidence.counts.accesses, evidence.counts.footprints
    queued = [a for a in accesses if a.direction == "atomic" or is_flag(a, footprints)]
    contended = [access for access in queued if _is_contended(evidence, access)]
    contended.sort(
        key=lambda a: (a.space != "global", -a.count * (a.busiest_address_fraction or 0))
    )
    if not contended:
        return None
    worst = contended[0]
    kind = "stores" if worst.direction == "store" else "atomics"
    message = (
        f"{worst.text} makes {amount(worst.count)} {kind}, {_spread(evidence, worst)}. "
        f"{kind.capitalize()} on one address are serialised."
        f"{other_lines(access.at for access in contended)}"
    )
    cured = tuple(
        _once_a_group(evidence, access) if access in contended else access
        for access in evidence.counts.accesses
    )
    gain = evidence.gain_with(accesses=cured)
    return Suspect(
        RULE.id,
        worst.at,
        message,
        _advice(evidence, worst),
        gain,
        needs_proof=worst.space == "local" or (gain is not None and gain < _CLEAR_GAIN),
        experiments=lambda: _experiments(evidence, contended),
        code=cut_instead(evidence, contended),
    )


def _spread(evidence: Evidence, access: AccessCount) -> str:
    buffer, busiest = " or ".join(access.buffers), access.busiest_address_fraction or 0
    if busiest == 1 or access.direction == "store":
        return f"all on one address in {buffer}"
    addresses = _addresses(evidence, access)
    return f"on {addresses:,} addresses in {buffer}, of which the busiest gets about {busiest:.1%}"


def _advice(evidence: Evidence, access: AccessCount) -> str:
    if access.direction == "store":
        return "Note it in local memory, and let one work-item of each group make the store."
    if any(map(_hands_out, _in_source(evidence, [access]))):
        return "Count within each group first, and reserve its whole range with one global atomic."
    if access.space == "local":
        return "Let each work-item combine its own updates in a register first."
    return _COMBINE


def _hands_out(atomic: Access) -> bool:
    """Its result is used, as a place in a list is."""
    return not atomic.node.is_statement and not does(atomic.node, "signal")


def _in_source(evidence: Evidence, counts: list[AccessCount]) -> list[Access]:
    return [access for access in evidence.accesses_of(counts) if access.atomic]


def _addresses(evidence: Evidence, access: AccessCount) -> int:
    touched = (f.written_bytes for f in evidence.counts.footprints if f.name in access.buffers)
    return sum(touched) // access.bytes_each or round(1 / (access.busiest_address_fraction or 1))


def _is_contended(evidence: Evidence, access: AccessCount) -> bool:
    """One atomic a group on each address is the cure, not the fault."""
    if access.space == "local":
        return access.count >= _REPEATS * evidence.launch.items and access.stride_bytes == 0
    each_group = access.count / evidence.launch.groups / _addresses(evidence, access)
    return each_group >= _REPEATS or (access.collisions or 0) >= _COLLIDING * access.count


def _once_a_group(evidence: Evidence, access: AccessCount) -> AccessCount:
    """For a launch that just fills the device, as the cure has it."""
    groups = min(evidence.launch.groups, (evidence.model.units or 1) * 4 * _GROUPS_PER_UNIT)
    addresses = _addresses(evidence, access)
    count = min(access.count, groups * addresses)
    sectors = access.ideal_sectors_per_request or 1
    return replace(
        access,
        count=count,
        requests=min(count / min(addresses, evidence.wave_size), access.requests),
        busiest_address_fraction=1 / addresses,
        sectors_per_request=sectors,
        lines_per_request=1,
        stride_bytes=access.bytes_each,
    )


def _experiments(evidence: Evidence, contended: list[AccessCount]) -> Iterator[Attempt]:
    from clwhy.rules.measured.appending import queued_appends
    from clwhy.transforms.ablations.remove_atomics import RemoveAtomics
    from clwhy.transforms.memory.combine_atomics import CombineAtomics
    from clwhy.transforms.memory.local_room import PORTABLE_LOCAL_BYTES
    from clwhy.transforms.memory.sink_atomics import SinkAtomics

    names = sorted({name for access in contended for name in access.buffers})
    shared = sorted({name for a in contended if a.space == "global" for name in a.buffers})
    used = evidence.measured.resources.local_memory_bytes or 0
    whole = min(evidence.target.device.local_memory_bytes or 0, PORTABLE_LOCAL_BYTES)
    room = min(whole - used, _MOST_LOCAL_BYTES)
    if any(_hands_out(atomic) for atomic in _in_source(evidence, contended)):
        yield from queued_appends(evidence, room, _shares(evidence))
    for share in _shares(evidence) if shared else ():
        more = f", with {share} times the work for each work-item" if share > 1 else ""
        kind = "atomics" if _in_source(evidence, contended) else "stores"
        change = f"Combine each group's {kind} in local memory{more}."
        yield evidence.attempt(change, CombineAtomics(tuple(shared), room, share))
    if not _in_source(evidence, contended):
        return
    change = "Combine the loop's updates in a register, and make one atomic after it."
    yield evidence.attempt(change, SinkAtomics(tuple(names)))
    atomics, accesses = _in_source(evidence, contended), evidence.setting().survey.accesses
    # Work-items that all get one result may then meet on whatever it indexes.
    is_fair = not any(map(_hands_out, atomics))
    plain = RemoveAtomics(tuple(map(accesses.index, atomics)))
    yield evidence.attempt("Make the atomics plain.", plain, decisive=is_fair)


def _shares(evidence: Evidence) -> list[int]:
    """How many work-items' work each might do. Fewer groups have fewer totals to pass on."""
    from clwhy.transforms.memory.combine_atomics import may_grow
    from clwhy.transforms.memory.group_frame import last_side

    launch, last = evidence.launch, last_side(evidence.launch)
    assert launch.local_size
    along, left_over = divmod(launch.global_size[last], launch.local_size[last])
    most = min(
        launch.groups // ((evidence.model.units or 1) * _GROUPS_PER_UNIT), _SHARES[-1], along
    )
    rounds_up = may_grow(evidence.setting())
    possible = [n for n in range(2, most + 1) if not left_over and (rounds_up or along % n == 0)]
    nearest = [min(possible, key=lambda n: max(n / s, s / n), default=1) for s in _SHARES]
    return list(dict.fromkeys([*nearest, 1]))


RULE = Rule(
    id="atomic-contention",
    title="Atomics on a few addresses are serialised",
    order=170,
    trial_order=205,
    static=diagnostics,
    measured=suspect,
)
