"""Data lies in a kind of memory that this device is slow to read in that way."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from clwhy.records.counts import AccessCount
from clwhy.records.units import amount, listed, size
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.images import from_buffers, through_images
from clwhy.rules.measured.savings import Runs, hottest, is_profiled
from clwhy.rules.measured.tables import broadcast_reads, divergent_constant_reads, table_reads
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines

_NOTABLE = 0.2  # of the time
_NOTABLE_COPY = 0.3
_MOVES = ("other", "convert")
_PAYS_FOR_THE_COPY = 4  # times that a group reads the table's size
_REREAD = 4  # times that each byte is read, for a cache to matter
_RANDOM_PASSES = 3.5  # that a wave's random reads take in local memory


def suspect(evidence: Evidence) -> Suspect | None:
    if not is_profiled(evidence):
        return None
    if evidence.model.is_gpu:
        tables = (_scattered_table, _divergent_constant, _broadcast_table)
        causes = (_uncached_buffer, *tables, _reread_buffer)
        return next(filter(None, (cause(evidence) for cause in causes)), None)
    if evidence.target.device.kind != "cpu":
        return None
    return _emulated_images(evidence) or _needless_tile(evidence)


def _emulated_images(evidence: Evidence) -> Suspect | None:
    runs = Runs(evidence)
    images = {access.node: access for access in runs.survey.images}
    timed = [(node, share) for (_, node), share in runs.shares.items() if node in images]
    total = sum(share for _, share in timed)
    if total < _NOTABLE and timed and evidence.measured.account:
        # A slice of a loop without its reads can take as long as the whole. Then a trial decides.
        unsliced = dataclasses.replace(evidence.measured, account=None)
        modelled = _emulated_images(dataclasses.replace(evidence, measured=unsliced))
        return modelled and dataclasses.replace(modelled, needs_proof=True)
    if total < _NOTABLE:
        return None
    named, unit = hottest(timed, evidence), runs.survey.unit
    mostly_reads = 2 * sum(share for node, share in timed if images[node].loads) >= total
    named.sort(key=lambda node: images[node].loads != mostly_reads)
    nodes = tuple(dict.fromkeys(node for node, _ in timed))
    calls = sum(runs.counts[node].count for node in nodes) / evidence.launch.items
    names = listed(list(dict.fromkeys(v.name for n in named for v in images[n].objects)))
    # No share is quoted: the model divides a line's time, and prices these calls only roughly.
    message = (
        f"A CPU has no sampler: {unit.spelling(named[0])} clamps, addresses and converts its pixel "
        f"in software. A work-item makes {calls:.3g} such calls."
        f"{other_lines(map(unit.location, named))}"
    )
    advice = (
        f"For CPUs, add a kernel that takes {names} in plain buffers. Keep this one for GPUs, "
        "which read images in hardware."
    )
    return Suspect(
        RULE.id,
        unit.location(named[0]),
        message,
        advice,
        experiments=lambda: from_buffers(evidence),
        # With the writes gone, nothing of the kernel would be left to time.
        code=tuple(node for node in nodes if images[node].loads),
        share=total,
    )


def _needless_tile(evidence: Evidence) -> Suspect | None:
    """All that the kernel does ahead of its first barrier is to copy a buffer to local memory."""
    runs, statements = Runs(evidence), evidence.slicer.statements
    barrier = next((one for one in statements if one.synchronises), None)
    if barrier is None or barrier.loops or not evidence.shares.is_measured:
        return None
    charges = [c for c in evidence.shares.charges if c.statement.number <= barrier.number]
    accesses = [a for c in charges if (a := runs.survey.access_at.get(c.node))]
    stores = [access for access in accesses if access.stores and access.space != "private"]
    operations = (runs.operations.get(charge.node) for charge in charges)
    computes = any(one and one.type != "int" and one.kind not in _MOVES for one in operations)
    copies = stores and all(a.space == "local" and not a.loads for a in stores)
    share = sum(charge.share for charge in charges)
    is_loaded = any(access.space == "global" for access in accesses)
    if computes or not (copies and is_loaded) or share < _NOTABLE_COPY:
        return None
    worst = max(stores, key=lambda access: runs.counts[access.node].count)
    name = worst.objects[0].name
    message = (
        f"A CPU's local memory is ordinary memory, behind the same caches. Copying into {name}, "
        f"up to the barrier, takes {evidence.share_in_words(share)}."
    )
    advice = (
        f"For CPUs, add a kernel that reads the buffer where {name} is read now, with no barrier. "
        "A GPU may need the tile."
    )
    at, code = runs.survey.unit.location(worst.node), tuple(access.node for access in stores)
    return Suspect(RULE.id, at, message, advice, code=code, share=share)


def _uncached_buffer(evidence: Evidence) -> Suspect | None:
    """No source says what the cache is worth, so only the device itself can rate the fix."""
    model = evidence.target.architecture
    if not (model and model.only_images_are_cached):
        return None
    found = _for_an_image(
        evidence, f"On {model.name} GPUs only images pass through the first-level cache."
    )
    if found and not evidence.is_live:
        found = dataclasses.replace(found, experiments=tuple, unrated=found.experiments)
    return found and dataclasses.replace(found, needs_proof=False, is_evident=True)


def _reread_buffer(evidence: Evidence) -> Suspect | None:
    """On an H200 an image seldom gains, and `restrict` then mostly gains more."""
    if _is_nvidia(evidence) or not (evidence.is_live and evidence.target.device.images):
        return None
    return _for_an_image(evidence, "An image would take the texture cache's path.")


def _is_nvidia(evidence: Evidence) -> bool:
    model = evidence.target.architecture
    return "nvidia" in (model.vendor if model else evidence.target.device.vendor or "").lower()


def _for_an_image(evidence: Evidence, why: str) -> Suspect | None:
    accesses = evidence.counts.accesses
    footprints = {f.name: f for f in evidence.counts.footprints if not f.written_bytes}
    asked = Counter[str]()
    for read in accesses:
        if read.space == "global" and read.requests and read.buffers[0] in footprints:
            asked[read.buffers[0]] += read.count * read.bytes_each
    times = {name: total / max(footprints[name].read_bytes, 1) for name, total in asked.items()}
    # What a whole wave reads at one address is fetched once for it.
    reads = [a for a in accesses if times.get(a.buffers[0], 0) >= _REREAD and a.stride_bytes != 0]
    nodes = [access.node for access in evidence.accesses_of(reads)]
    share = evidence.shares.of(nodes)
    if not nodes or share < _NOTABLE / 2:
        return None
    survey = Runs(evidence).survey
    ranked = sorted(nodes, key=lambda node: -evidence.shares.of([node]))
    names = [*dict.fromkeys(survey.access_at[node].objects[0].name for node in ranked)]
    worst, name = survey.access_at[ranked[0]], names[0]
    message = (
        f"{survey.unit.spelling(worst.node)} reads {name} {times[name]:,.0f} times over, and the "
        f"kernel never writes it. {why} Such reads take {evidence.share_in_words(share)}."
    )
    advice = f"Pass {name} as an image with four channels, and time both forms."
    at = survey.unit.location(worst.node)
    attempts = partial(through_images, evidence, names)
    return Suspect(RULE.id, at, message, advice, needs_proof=True, experiments=attempts)


def _scattered_table(evidence: Evidence) -> Suspect | None:
    runs, tables = Runs(evidence), table_reads(evidence)
    survey, groups = runs.survey, evidence.launch.groups
    sizes = {read.buffers[0]: nbytes for read, nbytes in tables.items()}
    # Only the compiler's own tables are sure to lie in the cache that serves one address at a time.
    banked = {table.name for table in survey.unit.constants}
    moved = sum(read.count * read.bytes_each for read in tables)
    pays = moved >= _PAYS_FOR_THE_COPY * groups * sum(sizes.values())
    nodes = [access.node for access in evidence.accesses_of(tables)]
    share = evidence.shares.of(nodes)
    is_serial = not banked.isdisjoint(sizes)
    if not tables or not (pays or is_serial) or share < (_NOTABLE / 4 if is_serial else _NOTABLE):
        return None
    named = hottest(((node, evidence.shares.of([node])) for node in nodes), evidence)
    worst, unit = survey.access_at[named[0]], survey.unit
    name = worst.objects[0].name
    message = (
        f"{unit.spelling(worst.node)} reads {name}, a table of {size(sizes[name])} in "
        f"{worst.space} memory, at places that differ within a wave."
        + " The constant cache serves one address at a time."
        * (name in banked)
        + f" {amount(sum(read.count for read in tables))} such reads take "
        f"{evidence.share_in_words(share)}.{other_lines(map(unit.location, named))}"
    )
    advice = f"Let each group copy {listed(list(sizes))} into local memory, and read that."
    if not pays:
        advice = f"Pass {listed(list(sizes))} in global memory; or copy to local, in larger groups."
    serial = {read: nbytes for read, nbytes in tables.items() if read.buffers[0] in banked}
    return Suspect(
        RULE.id,
        unit.location(worst.node),
        message,
        advice,
        _gain(evidence, serial),
        experiments=lambda: _staging(evidence, tuple(sizes)),
        symptoms=("memory-latency",) * is_serial,
    )


def _gain(evidence: Evidence, serial: dict[AccessCount, int]) -> float | None:
    """Other tables come from a cache that is as quick as local memory, for all the model knows."""

    def gain_at(most: float) -> float | None:
        def priced(read: AccessCount) -> AccessCount:
            entries = max(serial[read] // read.bytes_each, 1)
            distinct = entries * (1 - (1 - 1 / entries) ** evidence.wave_size)
            return replace(read, space="local", passes_per_request=min(distinct, most))

        accesses = (priced(a) if a in serial else a for a in evidence.counts.accesses)
        return evidence.gain_with(accesses=tuple(accesses))

    now, then = gain_at(evidence.wave_size), gain_at(_RANDOM_PASSES)
    return then / now if now and then else None


def _staging(evidence: Evidence, tables: tuple[str, ...]) -> Iterator[Attempt]:
    from clwhy.transforms.memory.stage_table import StageTable

    change = f"Read {listed(tables)} from local memory."
    yield evidence.attempt(change, StageTable(tables), decisive=True)
    yield from _moving(evidence, divergent_constant_reads(evidence), "global")


def _divergent_constant(evidence: Evidence) -> Suspect | None:
    reads = divergent_constant_reads(evidence)
    return _misplaced(evidence, reads, "at places that differ within a wave", "global")


def _broadcast_table(evidence: Evidence) -> Suspect | None:
    """NVIDIA's first-level cache already serves one address to a whole wave."""
    reads = [] if _is_nvidia(evidence) else broadcast_reads(evidence)
    return _misplaced(evidence, reads, "at one place for a whole wave", "constant")


def _misplaced(
    evidence: Evidence, reads: list[AccessCount], where: str, space: str
) -> Suspect | None:
    """The model prices both spaces alike, so only the experiment can tell."""
    nodes = [access.node for access in evidence.accesses_of(reads)] if reads else []
    if not nodes or (share := evidence.shares.of(nodes)) < _NOTABLE / 2:
        return None
    survey = Runs(evidence).survey
    worst = survey.access_at[hottest(((n, evidence.shares.of([n])) for n in nodes), evidence)[0]]
    message = (
        f"{survey.unit.spelling(worst.node)} reads {worst.objects[0].name} in {worst.space} "
        f"memory, {where}. Such reads take {evidence.share_in_words(share)}."
    )
    return Suspect(
        RULE.id,
        survey.unit.location(worst.node),
        message,
        f"Pass {listed(_names(reads))} in {space} memory.",
        needs_proof=True,
        experiments=lambda: _moving(evidence, reads, space),
        share=share,
    )


def _names(reads: list[AccessCount]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(read.buffers[0] for read in reads))


def _moving(evidence: Evidence, reads: list[AccessCount], space: str) -> Iterator[Attempt]:
    from clwhy.transforms.memory.move_tables import ToConstant, ToGlobal

    if tables := _names(reads):
        move = ToConstant(tables) if space == "constant" else ToGlobal(tables)
        yield evidence.attempt(f"Pass {listed(tables)} in {space} memory.", move)


RULE = Rule(
    id="address-space",
    title="Data belongs in another kind of memory",
    order=155,
    measured=suspect,
)
