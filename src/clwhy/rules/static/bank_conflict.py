"""Lanes of one request reach different words in the same bank of local memory."""

from collections import Counter
from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.static.waves import spelled

_CONFLICTED = 4  # times the passes that the data needs
_LATER_ROUND = 4  # what a doubling stride has become by its third round


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    model = kernel.target.architecture
    if kernel.wave_size == 1 or not (model and model.banks and model.bank_bytes):
        return
    for access in kernel.accesses("local"):
        if not access.atomic and kernel.paths.is_hot(access.node):
            yield from _conflict(kernel, access, model.banks, model.bank_bytes)


def _conflict(
    kernel: KernelContext, access: Access, banks: int, bank_bytes: int
) -> Iterator[Diagnostic]:
    offset = kernel.values.offset(access)
    if offset is None:
        return
    doubling = dict.fromkeys(filter(kernel.values.doubles, offset.symbols), _LATER_ROUND)
    found = kernel.waves.spread(offset.substituted(doubling), access.node)
    if found is None or found.offsets is None:
        return
    # A wave wider than the banks goes in phases, and the first stands for all.
    places = [at for lane, at in found.offsets.items() if lane < banks]
    words = {(at + byte) // bank_bytes for at in places for byte in range(access.piece)}
    passes = max(Counter(word % banks for word in words).values(), default=0)
    ideal = -(-len(words) // banks)
    if not words or passes < _CONFLICTED * max(ideal, access.piece // bank_bytes):
        return
    name, apart = access.objects[0].name, found.stride and spelled(found.stride)
    message = (
        f"Neighbouring work-items {f'are {apart} bytes apart in' if apart else 'scatter over'} "
        f"{name}, and meet in the same of {banks} banks: {len(places)} of them would take {passes} "
        f"passes, where {ideal} would do."
    )
    advice = f"Pad the rows of {name} by one element, or index it so that neighbours are adjacent."
    if doubling:
        message = (
            f"The distance between neighbouring work-items in {name} changes by a factor of 2 in "
            f"each round, so that many of them meet in the same of {banks} banks."
        )
        advice = (
            "Let the active work-items take adjacent elements, as `a[id] += a[id + half]` does, "
            f"or pad {name} by one element in every {banks}."
        )
    weight = passes * kernel.paths.runs(access.node)
    yield Diagnostic("bank-conflict", access.node.start, message, advice, weight, name)
