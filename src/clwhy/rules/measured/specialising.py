"""Plans a path of its own for the arguments of this launch."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from clwhy.frontend.editor import CannotRewriteError
from clwhy.records.launch import shape
from clwhy.records.units import listed
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.transforms.arithmetic.cheapen_remainders import CheapenRemainders
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.chain import Chain
from clwhy.transforms.program.specialise import Specialise, settled_loops


def specialisations(evidence: Evidence, values: Mapping[str, float]) -> Iterator[Attempt]:
    """Unrolling can cost what it gains, so the compiler's own choice is tried too."""
    setting = evidence.setting()
    numbers = {p.name: int(values[p.name]) for p in setting.numbers if p.name in values}
    remainders, first = CheapenRemainders(numbers), list[Transform]()
    change = f"Add a path for {named(values)}"
    if isinstance(remainders.apply(evidence.chain.kernel), Applied):
        first, change = [remainders], f"{change} that does not divide"
    if settled_loops(setting, setting.parameters_in(numbers)):
        unrolled = Specialise(dict(values), unrolls=True)
        yield evidence.attempt(f"{change}, and unroll its loops.", *first, unrolled)
    yield evidence.attempt(f"{change}.", *first, Specialise(dict(values)), decisive=True)


def narrowest_path(evidence: Evidence, values: Mapping[str, float]) -> Iterator[Attempt]:
    """Where each constant gains little, only all of them together may be worth a change."""
    group = _group(evidence)
    words = listed([*_each(values), *[f"groups of {shape(group)}"] * bool(group)])
    yield evidence.attempt(
        f"Add a path for {words}.", Specialise(dict(values), group, unrolls=True)
    )


def _group(evidence: Evidence) -> tuple[int, ...]:
    """If the kernel asks for it, and the host chooses it."""
    asks = any(node.op == "get_local_size" for node in evidence.setting().nodes)
    return (evidence.chain.kernel.call.launch.local_size or ()) if asks else ()


def narrower_paths(evidence: Evidence, values: Mapping[str, float]) -> Iterator[Attempt]:
    """The path that the last step added, for these values too; then also for the group."""
    chain = evidence.chain
    *earlier, last = chain.steps
    assert isinstance(last, Specialise)
    added = {name: value for name, value in values.items() if name not in last.values}
    start = Chain.start(chain.original).then(*earlier)
    for group in dict.fromkeys([last.group, _group(evidence) or last.group]):
        words = [*_each(added), *[f"groups of {shape(group)}"] * (group != last.group)]
        narrower = Specialise(last.values | added, group, last.unrolls)
        with suppress(CannotRewriteError):
            if words:
                yield Experiment(f"Keep that path to {listed(words)}.", start.then(narrower))


def named(values: Mapping[str, float]) -> str:
    return listed(_each(values))


def _each(values: Mapping[str, float]) -> list[str]:
    return [
        f"{name} = {n:g}" if isinstance(n, float) else f"{name} = {n}" for name, n in values.items()
    ]
