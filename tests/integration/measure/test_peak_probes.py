"""Probes check their own kernels' output, so a figure that comes back was computed right."""

import os

import pytest
from jobs import narrow_and_wide, short_loops
from msgspec.structs import asdict
from support import clwhy_json, with_fault

from clwhy.measure.microbenchmarks import store
from clwhy.measure.microbenchmarks.ceilings import device_ceilings
from clwhy.measure.microbenchmarks.registry import chosen
from clwhy.records.ceilings import Ceilings
from clwhy.runtime.worker import Worker
from clwhy.workflows.peak.measured import measure_peak


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLWHY_CACHE_DIR", str(tmp_path))
    return tmp_path


def names(result, key="measurements"):
    return {entry["name"] for entry in result[key]}


def test_ceilings_are_measured_once_then_read_from_the_cache(cache):
    steps = []
    with Worker("cpu", on_step=steps.append) as worker:
        measured = device_ceilings(worker)
        steps.clear()
        assert device_ceilings(worker) == measured
    assert not steps
    unknown = {field for field, value in asdict(measured).items() if value is None}
    transfers = {
        f"{route}_{direction}_device_gbs"
        for route in ("pageable", "pinned")
        for direction in ("to", "from")
    }
    assert unknown == {"working_units", "caches", *transfers}  # slow ones, left to `peak`


def test_a_partial_run_mends_stored_ceilings_but_stores_no_new_ones(cache, worker):
    measure_peak(worker, chosen(["launch"]))
    assert store.load(worker.device) is None

    store.save(worker.device, Ceilings(fp32_gflops=1.0, launch_s=99.0))
    result = measure_peak(worker, chosen(["launch"]))
    stored = store.load(worker.device)
    assert (stored.fp32_gflops, stored.launch_s) == (1.0, result.ceilings.launch_s)


def test_arithmetic_and_image_probes_give_their_figures(cache, worker):
    result = measure_peak(worker, chosen(["int8,int64,dot8,latency,mixes,math,image"]))
    assert not result.failures
    found = {m.name: m for m in result.measurements}
    assert {"int8", "int64", "dot8", "mix.dot", "mix.vector_scalar", "math.pow"} <= found.keys()
    assert {"image.read", "latency.fp32.cycles"} <= found.keys()
    assert all(0 < m.low <= m.value <= m.high for m in found.values())
    assert not found["latency.fp32"].higher_is_better


def test_each_width_is_measured(worker):
    found = worker.call(narrow_and_wide)
    assert all(m.value > 0 for m in found)
    families = ("fp32", "int8", "dot8", "global.read", "local.read")
    assert {f"{name}.x{width}" for name in families for width in (1, 16)} <= {m.name for m in found}


def test_the_code_size_curve_doubles_the_loop(worker):
    curve, *cliff = worker.call(short_loops)
    sizes = [instructions for instructions, _ in curve.points]
    assert sizes
    assert sizes == [128, 256, 512][: len(sizes)]  # a slow compiler ends it early
    assert all(gflops > 0 for _, gflops in curve.points)
    assert all(m.name == "code_size.cliff" for m in cliff)


def test_probes_keep_to_a_tiny_gpus_limits():
    probes = "fp64,global,local,constant,image,caches,cache-bandwidth,stride,atomics,transfers"
    only = f"{probes},first-use,saturation"
    result = clwhy_json("peak", "--device", "tiny", "--only", only, env=with_fault("peak_tiny_gpu"))
    assert names(result, "skipped") == {"fp64", "image", "clock"}
    assert {m["probe"] for m in result["measurements"] + result["curves"]} == {
        *only.split(",")
    } - names(result, "skipped")
    assert {"transfer.pinned.from_device", "atomic.local.contended"} <= names(result)


def test_each_probe_fails_alone_and_no_failure_is_cached(cache):
    only = ["--only", "fp32,fp64,dot8,global,local,atomics,launch"]
    fault = with_fault("peak_bad_compiler")
    result = clwhy_json("peak", "--device", "cpu", *only, env=fault, exit_code=3)
    kinds = {failure["name"]: failure["kind"] for failure in result["failures"]}
    assert kinds.pop("dot8") == "wrong-result"
    assert kinds == {"fp64": "build-failure", "local": "wrong-result", "atomics": "crash"}
    assert {"fp32", "global.read", "launch.host"} <= names(result)
    assert result["ceilings"]["fp64_gflops"] is result["ceilings"]["local_read_gbs"] is None
    assert not list(cache.iterdir())


def test_units_that_the_driver_only_claims_are_not_counted():
    claimed = 3 * os.cpu_count()
    env = {"POCL_MAX_PTHREAD_COUNT": str(claimed)}
    result = clwhy_json("peak", "--device", "cpu", "--only", "units", env=env)
    assert result["device"]["compute_units"] == claimed
    # On a busy machine the probe may decline to count. It must never believe the driver.
    working = result["ceilings"]["working_units"]
    assert "units" in names(result, "skipped") if working is None else working < claimed
