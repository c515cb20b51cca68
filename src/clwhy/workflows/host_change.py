"""Words for the launches of a case, and for what a host must change in them."""

from collections.abc import Iterable, Iterator

from clwhy.cases.case_text import added_options, paired
from clwhy.records.case import Case, Stage
from clwhy.records.launch import shape

_MOST_NUMBERS = 5


def host_change(before: Case, after: Case, where: str = "On the host") -> str | None:
    """What the program that launches the kernel must do differently."""
    if after.launches and not before.launches:
        return f"{where}, launch {', then '.join(map(_launch, after.launches))}."
    old, new = before.launch, after.launch
    sizes = [
        f"a {name} of {shape(now) if now else 'NULL'}"
        for name, was, now in (
            ("global size", old.global_size, new.global_size),
            ("local size", old.local_size, new.local_size),
            ("global offset", old.offset, new.offset),
        )
        if was != now
    ]
    is_other = before.kernel != after.kernel and not before.launches
    changes = [f"launch {after.kernel}"] if is_other else []
    changes += [f"pass {' and '.join(sizes)}"] if sizes else []
    if len(old.global_size) != len(new.global_size):
        changes.append(f"set work_dim to {len(new.global_size)}")
    if added := added_options(before, after):
        changes.append(f"build with {' '.join(added)}")
    changes += [
        _argument(name, value)
        for name, value in after.args.items()
        if before.args.get(name) != value and (name in before.args or not before.launches)
    ]
    sentences = [f"{where}, {', and '.join(changes)}."] if changes else []
    return " ".join([*sentences, *_launch_changes(before, after)]) or None


def launch_numbers(numbers: Iterable[int]) -> str:
    first, *others = map(str, sorted(numbers))
    if not others:
        return f"launch {first}"
    last = f"{len(others) - _MOST_NUMBERS + 1} more" if len(others) > _MOST_NUMBERS else others[-1]
    return f"launches {', '.join([first, *others[:-1][: _MOST_NUMBERS - 1]])} and {last}"


def _launch_changes(before: Case, after: Case) -> Iterator[str]:
    numbers: dict[str, list[int]] = {}
    number = 0
    for was, now in paired(before.launches, after.launches):
        number += was is not None
        if was is None or now is None:
            yield (
                f"Ahead of launch {number + 1}, launch {_launch(now)}."
                if now
                else f"Leave launch {number} out."
            )
            continue
        if was.repeat != now.repeat:
            repeated = f"Set the repeats of launch {number} to {now.repeat:,}."
            yield repeated if now.repeat else f"Leave launch {number} out."
        if now.repeat and (own := host_change(before.alone(was), before.alone(now), "")):
            numbers.setdefault(own, []).append(number)
    yield from (f"In {launch_numbers(which)}{own}" for own, which in numbers.items())


def _launch(stage: Stage) -> str:
    group = stage.launch.local_size
    words = f"{stage.kernel} with a global size of {shape(stage.launch.global_size)}"
    return words + (f" and a local size of {shape(group)}" if group else "")


def _argument(name: str, value: object) -> str:
    """A case counts local memory in elements, where clSetKernelArg takes bytes."""
    if isinstance(value, str) and value.startswith("local:"):
        return f"set the size of the argument {name} to {value[6:]} * sizeof(*{name})"
    if isinstance(value, dict) and "view" in value:
        return f"pass an image over {value['view']} as {name}"
    return f"set the argument {name} to {value}"
