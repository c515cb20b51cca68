"""`check` never calls a kernel out of bounds that is not: random kernels against every index."""

import operator
import random

from clwhy.rules.static.machine import ANY_GPU
from clwhy.workflows.check.files import check_file

GROUP, KERNELS = 16, 300
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "!=": operator.ne}
GUARDS = (
    "if ({test}) {access}",
    "if (!({test})) continue; {access}",
    "if (!({test})) a[0] = 0; else {access}",
    "a[1] = ({test}) && ({access_value});",
)


def linear(chance):
    a, b, c = chance.randint(-1, 2), chance.randint(-1, 2), chance.randint(-2, 12)
    return f"({a} * t + {b} * r + {c})", lambda t, r: a * t + b * r + c


def random_kernel(chance, name):
    """Its text on one line, and whether any work-item leaves the array."""
    size, rounds, step = chance.randint(16, 48), chance.randint(1, 9), chance.randint(1, 3)
    (index, index_of), (tested, tested_of) = linear(chance), linear(chance)
    if chance.random() < 0.5:
        tested, tested_of = index, index_of
    sign, limit = chance.choice(list(COMPARISONS)), chance.choice([0, size - 1, size])
    first = chance.choice(["0", "t"])
    body = chance.choice(GUARDS).format(
        test=f"{tested} {sign} {limit}", access=f"s[{index}] = 1;", access_value=f"s[{index}] > 0"
    )
    text = (
        f"kernel __attribute__((reqd_work_group_size({GROUP}, 1, 1))) void {name}(global int *a) "
        f"{{ local int s[{size}]; int t = get_local_id(0); "
        f"for (int r = {first}; r < {rounds}; r += {step}) {{ {body} }} }}\n"
    )
    leaves = any(
        COMPARISONS[sign](tested_of(t, r), limit) and not 0 <= index_of(t, r) < size
        for t in range(GROUP)
        for r in range(t if first == "t" else 0, rounds, step)
    )
    return text, leaves


def test_every_overrun_reported_is_real_and_most_real_ones_are_reported(tmp_path):
    chance = random.Random(4)
    kernels = {f"k{n}": random_kernel(chance, f"k{n}") for n in range(KERNELS)}
    path = tmp_path / "random.cl"
    path.write_text("".join(text for text, _ in kernels.values()))
    findings = check_file(path, ANY_GPU, ()).findings
    reported = {finding.kernel for finding in findings if finding.id == "out-of-bounds"}
    real = {name for name, (_, leaves) in kernels.items() if leaves}
    assert [kernels[name][0] for name in reported - real] == []
    assert len(reported) > 0.8 * len(real) > 40
