"""Each mechanism of the model, on the H100 and with counts that are assumed."""

import dataclasses
from collections import Counter

import pytest
from assumed import assumed
from kernels import subject_of
from msgspec.structs import replace

from clwhy.model.lines import line_costs
from clwhy.workflows.explain.profile import profile_of
from clwhy.workflows.explain.verdict import verdict

TRIPS, MEMORY_CLOCKS, CACHE_CLOCKS, NEAR_CLOCKS = 1000, 689, 32, 30
HUGE = 1 << 30  # no load finds its data in a cache
ARGS = {"x": "zeros:1", "y": "zeros:1", "n": TRIPS}


def kernel(body, helpers="", restrict=""):
    return f"""{helpers}
kernel void k(global int *{restrict} x, global int *{restrict} y, int n) {{
    local int tile[1024];
    int lid = get_local_id(0), s = lid;
    {body}
    y[lid] = s;
}}"""


def evidence_of(body, helpers="", restrict="", **launch):
    return assumed(kernel(body, helpers, restrict), **launch, **ARGS)


def clocks(evidence):
    found = Counter()
    for wait in evidence.model.waits(evidence.work):
        found[wait.part] += wait.clocks
    return found


def round_trips(*source, **launch):
    return (
        clocks(evidence_of(*source, buffer_bytes=HUGE, **launch))["memory-latency"] / MEMORY_CLOCKS
    )


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s = x[lid] + x[lid + n] + y[lid];", 1),
        ("s = x[x[x[lid]]];", 3),
        ("int at = x[lid]; s = x[at] + y[at];", 2),
        ("if (lid > 0) s += x[lid - 1]; if (lid < n) s += x[lid + 1];", 1),
        ("s = x[lid]; if (lid > n) s = 0; s = x[s];", 2),
        ("if (x[lid] > 0) s = y[lid];", 2),
        ("s = x[lid]; barrier(CLK_LOCAL_MEM_FENCE); s += x[lid + n];", 2),
        ("y[lid] = x[lid]; s = x[lid + n];", 2),
        ("x[lid] = x[lid + 1]; s = x[lid + 2];", 1),
        ("s = x[atomic_inc(y)];", 2),
        ("atomic_inc(y);", 0),
    ],
)
def test_loads_wait_for_their_address_their_predicate_and_a_store_that_may_alias(body, expected):
    assert round_trips(body) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("body", "together"),
    [
        ("for (int i = 0; i < n; i++) s += x[i * n];", 8),
        ("for (int i = 0; i < 1000; i++) s += x[i * n];", 16),
        ("int i = 0; while (i < n) { s += x[i * n]; i = i + 1; }", 8),
        ("for (int i = 0; i < n; i++) x[i * n + lid] += 1;", 8),
        ("for (int i = 0; i < n; i++) s = x[s];", 1),
        ("for (int i = 0; i < n; i++) y[i * n] = x[i * n];", 1),
        ("for (int i = 0; i < n; i++) if (x[i * n] > s) break;", 1),
        ("while (x[s * n] > 0) s++;", 1),
        ("do s++; while (x[s * n] > 0);", 1),
        ("for (int i = lid; i < n; i += get_local_size(0)) s += x[i];", 1),
        ("for (int i = n; i > 0; i /= 2) s += x[i];", 1),
        ("int top = n; while (s < top) if (x[s + top] > 0) s += 1; else top = s;", 1),
        ("for (int i = 0; i < n; i++) { s += x[i * n]; barrier(CLK_LOCAL_MEM_FENCE); }", 1),
    ],
)
def test_how_many_trips_of_a_loop_overlap(body, together):
    assert round_trips(body) == pytest.approx(TRIPS / together)


def test_restrict_lets_loads_pass_a_store():
    body = "for (int i = 0; i < n; i++) y[i * n] = x[i * n];"
    assert round_trips(body, "", "restrict") == pytest.approx(TRIPS / 8)


@pytest.mark.parametrize(("body", "expected"), [("at(x, at(x, s))", 2), ("at(x, s) + at(x, n)", 1)])
def test_a_chain_is_followed_through_helpers(body, expected):
    helper = "int at(global int *p, int i) { return p[i]; }"
    assert round_trips(f"s = {body};", helper) == pytest.approx(expected)


@pytest.mark.parametrize("body", ["while (x[s] > 0) s++;", "while (*x > 0) x++;"])
def test_a_walk_along_a_row_misses_once_a_sector(body):
    assert round_trips(body) == pytest.approx(TRIPS * 4 / 32)


def test_each_level_of_memory_has_its_latency():
    def each(table, size):
        found = clocks(evidence_of(f"while (s) s = {table}[s];", buffer_bytes=size))
        return {
            part: round(found[f"{part}-latency"] / TRIPS) for part in ("local", "cache", "memory")
        }

    assert each("tile", 4) == {"local": NEAR_CLOCKS, "cache": 0, "memory": 0}
    assert each("x", 4) == {"local": 0, "cache": CACHE_CLOCKS, "memory": 0}
    assert each("x", 1 << 20) == {"local": 0, "cache": 280, "memory": 0}
    assert each("x", HUGE) == {"local": 0, "cache": 0, "memory": MEMORY_CLOCKS}


def test_groups_that_are_not_resident_wait_their_turn():
    resident = 132 * 32
    assert round_trips("s = x[lid];", groups=resident) == pytest.approx(1)
    assert round_trips("s = x[lid];", groups=3 * resident) == pytest.approx(3)


SERIAL = "if (lid == 0)\n for (int i = 0; i < n; i++)\n s = tile[s];"


def test_one_work_item_holds_up_its_whole_group():
    assert clocks(evidence_of(SERIAL, group=1024))["local-latency"] == TRIPS * NEAR_CLOCKS


def test_an_instruction_waits_for_its_operands():
    def waiting(body):
        return clocks(evidence_of(f"float a = n, b = n, c = n, d = n; while (a < b) {{ {body} }}"))

    in_line, apart = waiting("a *= b; " * 40), waiting("a *= 2; b *= 2; c *= 2; d *= 2; " * 10)
    extra = in_line["instruction-latency"] - apart["instruction-latency"]
    assert extra / TRIPS == pytest.approx(40 * 2, rel=0.1)


def test_one_of_the_rivals_for_a_compare_exchange_wins_each_round():
    body = "int old; do old = s; while ((s = atomic_cmpxchg(x, old, old + 1)) != old);"
    evidence = evidence_of(body, groups=2, trips=1)
    assert evidence.model.parts(evidence.work)["atomics"] * evidence.model.hertz == pytest.approx(
        64 * 600
    )


@pytest.mark.parametrize(
    ("expression", "instructions"),
    [
        ("n % s", 20),
        ("wide % s", 120),
        ("wide % 7", 36),
        ("get_global_id(0) % s", 20),
        ("wide * s", 3),
    ],
)
def test_wide_integers_take_more_instructions(expression, instructions):
    survey = subject_of(kernel(f"ulong wide = x[0]; s = {expression};"), **ARGS).survey
    assert [one.instructions for one in survey.regions[0].operations] == [instructions]


def test_overlapped_loads_gain_less_than_their_number():
    evidence = evidence_of("while (x[s * n] > 0) s++;", buffer_bytes=HUGE >> 3)
    lines = frozenset(access.at for access in evidence.counts.accesses)
    assert 3 < evidence.gain_with(overlapped=lines) < 8


def test_each_barrier_takes_its_clocks():
    evidence = evidence_of("for (int i = 0; i < n; i++) barrier(CLK_LOCAL_MEM_FENCE);")
    assert clocks(evidence)["barrier"] == TRIPS * 40


def test_the_profile_and_the_verdict_name_what_the_slow_line_waits_for():
    evidence = evidence_of("s = x[lid] * n;\n while (s)\n s = y[s];", buffer_bytes=HUGE >> 5)
    hottest = max(profile_of(evidence).lines, key=lambda line: line.share)
    assert (hottest.source, hottest.waits_for) == ("s = y[s];", "memory-latency")
    assert hottest.share > 0.85
    assert verdict(evidence).limited_by == "memory-latency"


def test_a_buffers_bytes_go_to_its_lines_however_often_they_are_read():
    body = "s = x[lid];\n for (int i = 0; i < n; i++) s += y[i];"
    evidence = evidence_of(body, groups=10_000, buffer_bytes=HUGE)
    costs = line_costs(evidence.model, evidence.work)
    once, often = (
        parts["memory-bandwidth"] for parts in costs.values() if "memory-bandwidth" in parts
    )
    assert once == pytest.approx(often)


def scattered(evidence):
    """Each lane of each load asks for a line of its own."""
    figures = {"stride_bytes": None, "lines_per_request": 32, "sectors_per_request": 32}
    accesses = [a for a in evidence.work.accesses if a.direction == "load"]
    return dataclasses.replace(
        evidence.work, accesses=tuple(replace(a, **figures) for a in accesses)
    )


@pytest.mark.parametrize(("size", "each"), [(1024, 32 / 3), (1 << 20, 32)])
def test_scattered_loads_are_cheaper_in_the_nearest_cache(size, each):
    evidence = evidence_of("while (s) s = x[s];", buffer_bytes=size)
    seconds = evidence.model.parts(scattered(evidence))["memory-requests"]
    assert seconds * evidence.model.hertz == pytest.approx(TRIPS * each)


def test_a_wide_load_takes_its_time_even_as_a_broadcast():
    evidence = evidence_of("while (s) s = vload4(s, x).x;")
    work = dataclasses.replace(evidence.work, accesses=evidence.work.accesses[1:])
    assert [access.bytes_each for access in work.accesses] == [16]
    seconds = evidence.model.parts(work)["memory-requests"]
    assert seconds * evidence.model.hertz == pytest.approx(TRIPS * 4)


def test_random_loads_go_to_memory_again_and_again():
    evidence = evidence_of("while (s) s = x[s];", buffer_bytes=HUGE)
    missed = 1 - evidence.target.cache_bytes / HUGE
    (moved,) = evidence.model.random_traffic(scattered(evidence)).values()
    assert moved == pytest.approx(TRIPS * 32 * 128 * missed)
    assert not evidence.model.random_traffic(evidence.work)


def test_work_that_one_group_does_has_one_unit():
    evidence = evidence_of("for (int i = 0; i < n; i++) s = s * s + n;", groups=132)
    path = dataclasses.replace(
        evidence.work.path, group_fractions=dict.fromkeys(evidence.work.path.lines, 1 / 132)
    )
    works = evidence.work, dataclasses.replace(evidence.work, path=path)
    shared, alone = (evidence.model.parts(work)["arithmetic"] for work in works)
    assert alone == pytest.approx(132 * shared)


def clocks_of_a_trip(step):
    def waited(statement):
        body = f"""double d = s, e = s; float f = s;
    for (int i = 0; i < n; i++) {{
        {statement}
    }}
    s = d + e + f;"""
        waits = (found := evidence_of(body, groups=1)).model.waits(found.work)
        return sum(wait.clocks for wait in waits if wait.at and wait.at.line == 7)

    return waited(step) / TRIPS


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("f = f * f + 1; f = f * f + 1;", 8),
        ("d = d * d + 1; d = d * d + 1;", 16),
        ("d = (int)d;", 36),
        ("d = (int)(d * 0.5); d = d * d + 1;", 52),
    ],
)
def test_unrolling_hides_no_latency_of_a_carried_chain(step, expected):
    assert clocks_of_a_trip(step) == pytest.approx(expected, rel=0.15)


def test_divisions_of_doubles_do_not_overlap():
    one, two = (clocks_of_a_trip(step) for step in ("d = 3 / d;", "d = 3 / d; e = 3 / e;"))
    assert two == pytest.approx(2 * one, rel=0.05)


def test_a_chain_of_floats_gains_by_more_accumulators():
    body = "float f = s; for (int i = 0; i < n; i++) f = (f * f + 1) * f + 2; s = f;"
    found = evidence_of(body, trips=100_000)
    assert found.gain_with(chained=found.work.chained / 4, in_flight=4) > 1.5


def test_the_slowest_wave_takes_both_sides_of_a_divergent_branch():
    def most(**taken):
        found = evidence_of("for (int i = 0; i < n; i++)\n if (s & 1)\n s *= 3;", groups=10)
        *others, loop, branch = found.counts.regions
        regions = (*others, replace(loop, most_trips=4 * TRIPS), replace(branch, **taken))
        counts = replace(found.counts, regions=regions)
        measured = dataclasses.replace(found.measured, counts=counts)
        lines = dataclasses.replace(found, measured=measured).work.path.lines
        return next(trips.most for at, trips in lines.items() if at.line == 7)

    assert most(most_trips=2 * TRIPS) == 4 * TRIPS
    assert most(most_trips=2 * TRIPS, issues=TRIPS) == 2 * TRIPS
