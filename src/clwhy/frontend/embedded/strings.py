"""Follows a host's string variables, and collects the longest strings that hold a kernel."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from clwhy.frontend.embedded.text import HostText
from clwhy.frontend.limits import MAX_COPIED_BYTES
from clwhy.records.errors import InputError

_EMPTY = HostText()
_FRAGMENT_BYTES = 64  # to copy one takes as long as that much text


@dataclass
class _HostScope:
    is_function: bool
    values: dict[str, HostText] = field(default_factory=dict)


class Strings:
    """Code in an inner scope may run any number of times, so what it adds is a placeholder."""

    def __init__(self) -> None:
        self._scopes = [_HostScope(is_function=True)]
        self._found: dict[int, HostText] = {}  # by identity: to hash a long text is slow
        self._copied_bytes = 0
        self.literals: list[HostText] = []  # whether they hold a kernel or not

    @property
    def programs(self) -> list[HostText]:
        return list(dict.fromkeys(self._found.values()))

    @property
    def names(self) -> set[str]:
        return {name for scope in self._scopes for name in scope.values}

    def made(self, text: HostText, parts: Iterable[HostText] = ()) -> HostText:
        """Notes a new string. It stands for the parts that went into it."""
        self._copied_bytes += len(text.text) + _FRAGMENT_BYTES * len(text.fragments)
        if self._copied_bytes > MAX_COPIED_BYTES and text.fragments:
            raise InputError(f"{text.fragments[-1].file} builds its strings in too many steps.")
        if not parts:
            self.literals.append(text)
        if text.kernel_start is not None:
            for part in parts:
                self._found.pop(id(part), None)
            self._found[id(text)] = text
        return text

    def joined(self, parts: list[HostText]) -> HostText:
        return parts[0] if len(parts) == 1 else self.made(HostText.joined(parts), parts)

    def get(self, name: str) -> HostText | None:
        scopes = (scope for scope in reversed(self._scopes) if name in scope.values)
        return next((scope.values[name] for scope in scopes), None)

    def declare(self, name: str, value: HostText) -> None:
        self._scopes[-1].values[name] = value

    def assign(self, name: str, value: HostText, unknown: HostText) -> None:
        """`unknown` is what the variable holds once this scope is left."""
        function = next(scope for scope in reversed(self._scopes) if scope.is_function)
        function.values.setdefault(name, unknown)  # it hides one of the module's
        for scope in self._outer_holders(name):
            scope.values[name] = unknown
        self.declare(name, value)

    def append(self, name: str, more: HostText, unknown: HostText) -> None:
        before = self.get(name) or unknown
        if name not in self._scopes[-1].values and before.kernel_start is not None:
            before = _EMPTY  # the kernel may lack its end as yet
        for scope in self._outer_holders(name):
            scope.values[name] = self.joined([scope.values[name], unknown])
        self.declare(name, self.joined([before, more]))

    def is_open(self, name: str) -> bool:
        """It ends within a kernel, so a call that is given it is likely to add code."""
        text = self.get(name) or _EMPTY
        return text.kernel_start is not None and text.text.count("{") > text.text.count("}")

    def extend_unseen(self, name: str, *unknown: HostText) -> None:
        """By statements, which must not run into the next word."""
        more = HostText.joined(unknown)
        more = HostText.joined([more, more.made(";", 0)])
        self.append(name, more, more)

    @contextmanager
    def scope(self, is_function: bool = False) -> Iterator[None]:
        """With `is_function`, what it assigns does not reach the scopes around it."""
        self._scopes.append(_HostScope(is_function))
        yield
        self._scopes.pop()

    def _outer_holders(self, name: str) -> Iterator[_HostScope]:
        for inner, outer in zip(self._scopes[::-1], self._scopes[-2::-1], strict=False):
            if inner.is_function:
                return
            if name in outer.values:
                yield outer
