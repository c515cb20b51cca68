"""Plans a path of its own for the arguments of this launch."""

from collections.abc import Iterator, Mapping

from clwhy.frontend.editor import CannotRewriteError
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


def narrower_paths(evidence: Evidence, values: Mapping[str, float]) -> Iterator[Attempt]:
    """The path that the last step added, for these values too; then also for the group."""
    chain = evidence.chain
    *earlier, last = chain.steps
    assert isinstance(last, Specialise)
    sizes = (node.op == "get_local_size" for node in evidence.setting().nodes)
    group = chain.kernel.call.launch.local_size if any(sizes) else None
    added = {name: value for name, value in values.items() if name not in last.values}
    start = Chain.start(chain.original).then(*earlier)
    for shape in dict.fromkeys([last.group, group or last.group]):
        words = [named(added)] * bool(added)
        words += [f"groups of {'x'.join(map(str, shape))}"] * (shape != last.group)
        narrower = Specialise(last.values | added, shape, last.unrolls)
        try:
            if words:
                yield Experiment(f"Keep that path to {listed(words)}.", start.then(narrower))
        except CannotRewriteError:
            return


def named(values: Mapping[str, float]) -> str:
    return listed(
        [
            f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in values.items()
        ]
    )
