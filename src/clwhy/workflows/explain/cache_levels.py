"""Adds the cache levels that a roofline shows. They take seconds, so only a page asks for them."""

from msgspec.structs import replace

from clwhy.measure.microbenchmarks import store
from clwhy.measure.microbenchmarks.ceilings import ceilings_of
from clwhy.measure.microbenchmarks.runner import run_microbenchmarks
from clwhy.records.ceilings import CacheLevel
from clwhy.records.explanation import Explanation
from clwhy.records.peak import MissingFigure
from clwhy.runtime.worker import Worker


def with_cache_levels(worker: Worker, result: Explanation) -> Explanation:
    """Measured once for a device, and then kept with its other ceilings."""
    is_counted = result.counts.sample or result.launches
    if result.target or not is_counted or not result.ceilings or result.ceilings.caches is not None:
        return result
    readings = run_microbenchmarks(worker, ["caches", "cache-bandwidth"])
    if any(isinstance(reading, MissingFigure) for reading in readings):
        return result
    caches = ceilings_of(readings).caches or ()
    if stored := store.load(worker.device):
        store.save(worker.device, replace(stored, caches=caches))
    return _with(result, caches)


def _with(result: Explanation, caches: tuple[CacheLevel, ...]) -> Explanation:
    launches = tuple(
        replace(one, explanation=one.explanation and _with(one.explanation, caches))
        for one in result.launches
    )
    ceilings = result.ceilings and replace(result.ceilings, caches=caches)
    return replace(result, ceilings=ceilings, launches=launches)
