"""The [tune] table, its space and the order of the search. None of this needs a device."""

import itertools
import re
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

from clwhy.cases.load import Flags, load_case
from clwhy.cases.patch import apply
from clwhy.model.optimiser import Optimiser
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import InputError
from clwhy.records.tuning import Candidate
from clwhy.workflows.tune.expression import Expression, parse
from clwhy.workflows.tune.importance import parameters
from clwhy.workflows.tune.space import Space
from clwhy.workflows.tune.table import read_table

DEVICE = DeviceInfo(max_work_group_size=256, max_work_item_sizes=(256, 256, 64))
SCOPE = {name: Expression.parameter(name) for name in "AB"}
SOURCE = "#define FIXED 1\nkernel void k(global int *out, int n) { out[0] = A + B + FIXED; }\n"
HEAD = 'source = "k.cl"\nglobal = [96]\nlocal = [8]\noptions = "-D A=1 -DKEEP -cl-mad-enable"\n'


def space_of(folder, table, head=HEAD):
    (folder / "k.cl").write_text(SOURCE)
    (folder / "k.toml").write_bytes(f"{head}\n[args]\nn = 96\n\n{table}".encode())
    case = load_case(folder / "k.toml", Flags())
    return Space(read_table(case), case, DEVICE)


def all_settings(space):
    return [space.settings(row) for row in range(len(space))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A + B * 2 - -1", 23),
        ("A / 4", 3),
        ("A / 8", 1.5),
        ("A // B + A % B + (1 << B) + (A >> 2) + 2 ** 3", 47),
        ("round_up(A, B) + ceil_div(A, B) + min(A, B) + max(A, B)", 35),
        ("4 < B <= A != 13", True),
        ("not (A > B and B > 5 or A == 0)", True),
        (" A if B > 9 else\n B", 5),
        ("B == 5 or A / 0", True),
        ("A / (B - 5)", None),
        ("9 ** 9 ** 9 ** 9", None),
        ("1 << 10 ** 12", None),
    ],
)
def test_expressions(text, expected):
    assert parse(text, SCOPE).value({"A": 12, "B": 5}) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('file')", "not allowed"),
        ("A.real", "not allowed"),
        ("[A for A in B]", "not allowed"),
        ("min(A, B, 3)", "two values"),
        ("A > 1 && B > 1", "Write and, or, not"),
        ("", "not an expression"),
        ("AA + 1", "Did you mean A"),
        ("'x' * 1000000000000", "arithmetic on text"),
        ("1+" * 300 + "1", "longer than 400"),
    ],
)
def test_what_is_no_arithmetic_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, SCOPE).value({"A": 1, "B": 1})


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"AB01+-*/%(),<", "**", "<<", "1e400", "'s'", " not ", "min("])))
def test_any_text_gives_a_size_or_an_input_error(words):
    try:
        size = parse("".join(words), SCOPE).size({"A": 7, "B": 0.5})
    except InputError:
        return
    assert 0 <= size <= 2**63


def test_the_space_is_what_keeps_constraints_and_launch_rules(tmp_path):
    space = space_of(
        tmp_path,
        '[tune]\nglobal = ["n / A"]\nlocal = ["side"]\nconstraints = ["A * side != 8"]\n'
        "defines.A = [0, 1, 2, 5, 2]\nvariables.side = [4, 8, 32, 512]",
    )
    pairs = [(s["A"], s["side"]) for s in all_settings(space)]
    assert pairs == [(1, 4), (1, 32), (2, 8)]
    assert [space.row(s) for s in all_settings(space)] == [0, 1, 2]
    assert space.row({"A": 2, "side": 32}) is None


def test_without_a_table_the_space_is_the_legal_groups(tmp_path):
    space = space_of(tmp_path, "", 'source = "k.cl"\nglobal = [96, 10]')
    shapes = itertools.product(range(1, 97), range(1, 11))
    legal = [(x, y) for x, y in shapes if 96 % x == 0 and 10 % y == 0 and x * y <= 256]
    assert [space.case(s).launch.local_size for s in all_settings(space)] == legal


def test_a_global_size_may_follow_the_group(tmp_path):
    space = space_of(tmp_path, '[tune]\nlocal = "auto"\nglobal = ["round_up(n, local_x)"]')
    assert space.case({"local_x": 64}).launch.global_size == (128,)
    assert space.row({"local_x": 64}) is not None


def test_the_example_has_over_500_configurations():
    case = load_case(ROOT / "examples" / "sgemm" / "4_blocked.toml", Flags())
    assert len(Space(read_table(case), case, DeviceInfo(max_work_group_size=1024))) == 540


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("constraint = []", "unknown field `constraint`"),
        ("defines.A = []", "tune.defines.A is not valid"),
        ("defines.A = 4", "tune.defines.A is not valid"),
        ("defines.A = [nan]", "no finite number"),
        ('defines.A = ["1\\n2"]', "one line"),
        ("defines.TYPO = [1, 2]", "never uses that name"),
        ("defines.FIXED = [1, 2]", "#ifndef FIXED"),
        ('variables."a b" = [1]', "letters, digits"),
        ("variables.n = [1]", "has that name"),
        ('options.where = ["-Ihere"]', "include folders"),
        ('constraints = ["n > 1"]', "nothing to search"),
        ("local = [8, 16]\ndefines.A = [1]", "one size for each dimension"),
        ('defines.A = [1, 2]\nconstraints = ["A > 2"]', "once 'A > 2' must hold"),
        ('local = ["A"]\ndefines.A = [7]', "must divide the global size"),
        ("\n".join(f"variables.v{n} = [1, 2, 3]" for n in range(20)), "limit is 4,000,000"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, table, message):
    with pytest.raises(InputError, match=re.escape(message)):
        space_of(tmp_path, f"[tune]\n{table}")


def test_the_edit_replaces_tuned_options_and_keeps_the_rest(tmp_path):
    table = (
        '[tune]\nglobal = ["n / A"]\nlocal = ["A"]\nargs.n = "n * A"\n'
        'defines = { A = [1, 4], B = "A * 2" }\noptions.math = ["", "-cl-mad-enable"]\n'
    )
    head = "\ufeff# mine\r\n" + HEAD.replace("\n", "\r\n")
    space = space_of(tmp_path, table, head)
    apply(space.original, space.case({"A": 4, "math": ""}))
    text = (tmp_path / "k.toml").read_bytes().decode()
    assert text.startswith("\ufeff# mine\r\n")
    assert text.endswith(table)
    written = tomllib.loads(text[1:])
    assert written["options"] == "-DA=4 -DKEEP -DB=8"
    assert (written["global"], written["local"], written["args"]) == ([24], [4], {"n": 384})


def test_importance_is_unknown_until_each_value_had_a_fair_try(tmp_path):
    space = space_of(tmp_path, "[tune.defines]\nA = [1, 2]\nB = [1, 2]")

    def matters(times):
        tried = [Candidate({"A": a, "B": b}, "timed", s) for (a, b), s in times.items()]
        return {parameter.name: parameter.matters for parameter in parameters(space, tried)}

    assert matters({(1, 1): 1.0, (2, 2): 3.0}) == {"A": None, "B": None}
    assert matters({(1, 1): 1.0, (2, 2): 3.0, (1, 2): 1.0, (2, 1): 3.0}) == {"A": 3.0, "B": 1.0}


@pytest.mark.parametrize("seed", range(3))
def test_the_optimiser_finds_one_point_of_4096_in_80_tries(seed):
    points = np.array(list(itertools.product(range(8), repeat=4)))
    times = 1 + ((points - [6, 1, 3, 5]) ** 2).sum(1) / 10
    optimiser = Optimiser(points, [True] * 4, seed)
    for _ in range(20):
        for row in [optimiser.ask() for _ in range(4)]:
            optimiser.tell(row, None if points[row, 0] == 0 else times[row])
    assert optimiser.best_s == 1


def test_the_optimiser_learns_values_that_have_a_speed_of_their_own():
    points = np.array(list(itertools.product(range(13), repeat=3)))
    found = 0
    for seed in range(8):
        costs = np.random.default_rng(seed).permuted(np.tile(np.arange(13), (3, 1)), axis=1)
        times = 1 + costs[range(3), points].sum(1) / 10
        optimiser = Optimiser(points, [True] * 3, seed)
        for _ in range(60):
            optimiser.tell(row := optimiser.ask(), times[row])
        found += optimiser.best_s == 1
    assert found >= 6


def test_the_optimiser_gives_each_row_once():
    optimiser = Optimiser(np.array(list(itertools.product(range(6), range(5)))), [True, False], 0)
    rows = []
    for row in iter(optimiser.ask, None):
        optimiser.tell(row, 1.0)
        rows.append(row)
    assert sorted(rows) == list(range(30))


@pytest.mark.parametrize("seed", range(3))
def test_the_optimiser_follows_a_trend_after_its_first_round(seed):
    points = np.array(list(itertools.product(range(4), repeat=5)))
    times = 1 + np.abs(points - [3, 0, 3, 3, 0]).sum(1) / 5
    optimiser = Optimiser(points, [True] * 5, seed)
    for size in (8, 4):
        for row in [optimiser.ask() for _ in range(size)]:
            optimiser.tell(row, times[row])
    assert optimiser.best_s == 1
