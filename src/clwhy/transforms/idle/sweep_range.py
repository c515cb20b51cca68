"""Lets a smaller launch loop over the range that has work, where only the device knows that."""

from clwhy.analysis.active.ranges import Ranges, fixed_offset, ranges_on_device
from clwhy.analysis.prover.symbolic import order_of
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, wrap_types
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import bytes_of, global_size, number
from clwhy.transforms.ndrange import ids
from clwhy.transforms.ndrange.outline import Outline
from clwhy.transforms.preconditions import AtMost, Dimensions, Divisible, NoOffset
from clwhy.transforms.setting import Setting


class SweepRange(Transform, frozen=True):
    """The launch shrinks by these factors. A range of any size is still swept whole."""

    factors: tuple[int, ...]

    def rewrite(self, setting: Setting) -> Applied:
        factors = {d: factor for d, factor in enumerate(self.factors) if factor > 1}
        setting.require(Dimensions(len(self.factors)), NoOffset())
        ranges = ranges_on_device(setting, setting.prover)
        if not factors or not factors.keys() <= ranges.ends.keys():
            raise CannotRewriteError("no value on the device bounds the ids that have work")
        outline, launch_map = Outline(setting, *factors), setting.same_launch
        writer = _BoundsWriter(setting, outline.editor, ranges)
        heads, loops, names = [], list[str](), []
        for d, factor in factors.items():
            setting.require(Divisible(global_size(d), number(factor)))
            launch_map = launch_map.with_size(d, global_size(d) // factor)
            size, (lows, highs) = f"get_global_size({d})", ranges.ends[d]
            reads = ids.calls_of(setting, "get_global_size", d)
            outline.texts |= dict.fromkeys(reads, f"({size} * {factor})")
            at, end = (outline.editor.fresh(f"{word}_{'xyz'[d]}") for word in ("at", "end"))
            first = f"{writer.extreme('max', lows, '0L')} + " * bool(lows) + f"get_global_id({d})"
            heads.append(
                f"const long {end} = {writer.extreme('min', highs, f'(long){size} * {factor}')};"
            )
            loops.insert(0, f"for (long {at} = {first}; {at} < {end}; {at} += {size})")
            names.append(at)
        body = [*loops, f"{outline.call(*names)};"]
        lines = ["// A smaller launch sweeps the range that has work.", *heads]
        lines += ["\t" * depth + line for depth, line in enumerate(body)]
        setting.prover.rely_on(ranges.host.needs)
        return Applied(outline.source(lines), launch_map.with_group(None))


class _BoundsWriter:
    """Of bounds as longs. Each work-item now makes their loads, so these must be safe."""

    def __init__(self, setting: Setting, editor: Editor, ranges: Ranges):
        self._setting, self._editor, self._meanings = setting, editor, ranges.meanings

    def extreme(self, function: str, values: list[Polynomial], text: str) -> str:
        for value in values:
            text = self._editor.extreme(function, self._sum(value), text)
        return text

    def _sum(self, value: Polynomial) -> str:
        text = ""
        for monomial, factor in sorted(value.terms, key=self._order):
            words = [self._symbol(symbol) for symbol, _ in monomial]
            words += [f"{abs(factor)}L"] * (abs(factor) != 1 or not words)
            sign = (" - " if text else "-") if factor < 0 else " + " * bool(text)
            text += sign + " * ".join(words)
        return text or "0L"

    @staticmethod
    def _order(term: tuple[frozenset[tuple[Symbol, int]], int]) -> tuple[bool, bool, list[str]]:
        return term[1] < 0, not term[0], [order_of(symbol) for symbol, _ in term[0]]

    def _symbol(self, symbol: Symbol) -> str:
        meaning = self._meanings.get(symbol)
        if isinstance(meaning, Opaque):
            scalar, whole = (wrap_types(meaning) or ("",))[0], self._sum(meaning.operands[0])
            if scalar == "ulong":
                return "(long)" + self._editor.extreme("min", f"(ulong)({whole})", "0xffffffffUL")
            return f"(long)({scalar})({whole})"
        if isinstance(meaning, Node):
            self._require_safe(meaning)
            return f"(long){self._editor.operand(meaning)}"
        assert isinstance(symbol, Variable)
        return f"(long){symbol.name}"

    def _require_safe(self, leaf: Node) -> None:
        setting = self._setting
        if (access := setting.survey.access_at.get(leaf)) and access.space != "private":
            end = (fixed_offset(setting, access) or 0) + access.shift + access.size
            setting.require(AtMost(number(end), bytes_of(access.objects[0].name)))
            setting.require_no_alias(access.objects)
