"""Plans a path of its own for the arguments of this launch."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from clwhy.analysis.costly import wide_divisions
from clwhy.frontend.editor import CannotRewriteError
from clwhy.records.launch import shape
from clwhy.records.units import listed
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.transforms.arithmetic.cheapen_remainders import CheapenRemainders
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.chain import Chain
from clwhy.transforms.program.specialise import Specialise, settled_loops

_NOTABLE = 0.1  # of the time


def specialisations(evidence: Evidence, values: Mapping[str, float]) -> Iterator[Attempt]:
    """Unrolling can cost what it gains, so the compiler's own choice is tried too."""
    setting = evidence.setting()
    if settled_loops(setting, {p: values[p.name] for p in setting.numbers if p.name in values}):
        yield _path(evidence, Specialise(dict(values), unrolls=True))
    yield _path(evidence, Specialise(dict(values)))


def narrowest_path(evidence: Evidence, values: Mapping[str, float]) -> Attempt:
    return _path(evidence, Specialise(dict(values), _group(evidence), unrolls=True))


def _path(evidence: Evidence, path: Specialise) -> Attempt:
    setting, steps = evidence.setting(), list[Transform]([path])
    numbers = {p.name: int(path.values[p.name]) for p in setting.numbers if p.name in path.values}
    words = [*_each(path.values), *[f"groups of {shape(path.group)}"] * bool(path.group)]
    change = f"Add a path for {listed(words)}"
    remainders = CheapenRemainders(numbers)
    is_costly = evidence.shares.of(wide_divisions(setting.survey)) >= _NOTABLE
    if is_costly and isinstance(remainders.apply(evidence.chain.kernel), Applied):
        steps, change = [remainders, path], f"{change}, with no 64-bit division"
    if path.unrolls and settled_loops(setting, setting.parameters_in(numbers)):
        change += ", and unroll its loops"
    return evidence.attempt(f"{change}.", *steps, decisive=not path.unrolls)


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
