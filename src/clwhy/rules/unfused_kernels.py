"""Consecutive launches that hand their data on through memory, where one launch would do."""

from collections.abc import Sequence

from clwhy.cases.arguments import BufferArgument, Call
from clwhy.records.units import listed, size
from clwhy.rules.registry import Rule

NAME_THE_OUTPUTS = (
    "Every buffer is still stored. If some are read by nothing else, name the others in "
    'outputs = ["NAME"], and those stores go too.'
)


def handed_on(calls: Sequence[Call]) -> dict[str, int]:
    """The bytes of each buffer that one launch writes and a later one reads."""
    written, found = set[str](), dict[str, int]()
    for call in calls:
        buffers = [one for one in call.arguments if isinstance(one, BufferArgument)]
        found |= {one.shared: one.nbytes for one in buffers if one.reads and one.shared in written}
        written |= {one.shared for one in buffers if one.writes}
    return found


def evidence(calls: Sequence[Call], first: int) -> str:
    """`first` is the number of the first launch."""
    kernels, passed = listed([call.kernel for call in calls]), handed_on(calls)
    said = f"Launches {first} {'to' if calls[2:] else 'and'} {first + len(calls) - 1} ({kernels})"
    if not passed:
        return f"{said} each make a pass over the same data."
    nbytes = size(sum(passed.values()))
    return f"{said} hand {listed([*passed])} on through memory: {nbytes}, stored and loaded again."


RULE = Rule(id="unfused-kernels", title="Consecutive launches could be one", order=105)
