"""Any transform with random parameters: a golden case, varied by the types of its fields."""

import typing
from functools import cache

from golden_cases import CASES, golden
from msgspec.structs import asdict, replace

from clwhy.transforms.base import Dimension, PowerOfTwo
from clwhy.transforms.registry import transforms
from clwhy.transforms.setting import Setting, Site

_DOUBLINGS = (-2, -1, -1, 0, 0, 0, 1, 1, 2, 3)
_USUAL = 4  # stands in for a number of which no golden case has an example


@cache
def examples(name):
    return [step for path in CASES for step in golden(path)[1] if type(step).__name__ == name]


class Parameters:
    """Names and places are those of one kernel."""

    def __init__(self, random, kernel):
        setting, self._random = Setting(kernel), random
        self._numbers, self._dimensions = kernel.call.numbers, setting.dimensions
        nodes = setting.nodes
        kinds = ("if", "for", "while", "do")
        self._sites = [setting.site_of(node) for node in nodes if node.kind in kinds]
        declared = [node.variable for node in nodes if node.kind == "variable" and node.variable]
        self._arrays = [variable.name for variable in declared if variable.type.kind == "array"]
        self._constants = tuple(variable.name for variable in setting.unit.constants)
        self._buffers = [p.name for p in setting.kernel.parameters if p.type.kind == "pointer"]

    def drawn(self, name):
        kind, example = transforms()[name], self._random.choice(examples(name))
        types = typing.get_type_hints(kind, include_extras=True)
        self._rank = self._random.randint(1, self._dimensions)  # of all its shapes
        return kind(*(self._value(types[f], getattr(example, f)) for f in kind.__struct_fields__))

    def moved(self, step):
        """The step at each site, those nearest to its own first."""
        for name, own in asdict(step).items():
            if isinstance(own, Site):
                sites = sorted(self._sites, key=lambda site: abs(site.line - own.line))
                return [replace(step, **{name: site}) for site in sites]
        return [step]

    def _value(self, kind, like):
        pick, origin, parts = self._random.choice, typing.get_origin(kind), typing.get_args(kind)
        if type(None) in parts:
            return pick([None, None, self._value(parts[0], like)])
        if kind is bool:
            return pick([True, False])
        if kind is Site:
            return pick(self._sites or [like])
        if kind == Dimension:
            return self._random.randrange(self._dimensions)
        if kind in (int, PowerOfTwo):
            return self._number(_USUAL if like is None else like, kind == PowerOfTwo)
        if kind is str and like.isidentifier():
            return pick(self._arrays or self._buffers or [like])
        if kind == tuple[str, ...]:
            return pick([(*self._arrays, *self._buffers)] * 2 + [("b",), self._constants])
        if kind == tuple[Dimension, ...]:
            return tuple(sorted(self._random.sample(range(self._dimensions), self._rank)))
        if origin is tuple:
            return tuple(self._value(parts[0], pick(like or [None])) for _ in range(self._rank))
        if kind in (dict[str, int], dict[str, int | float]):
            return pick([like, *({name: value} for name, value in self._numbers.items())])
        if origin is dict:
            return {self._value(str, key): self._value(parts[1], like[key]) for key in like}
        return like

    def _number(self, like, is_power):
        """0 and 1 are drawn only where the example shows that they make sense."""
        if like < 2:
            return self._random.randint(like, 3)
        number = int(like * 2 ** self._random.choice(_DOUBLINGS))
        return max(number if is_power else number + self._random.choice([-1, 0, 0, 0]), 2)
