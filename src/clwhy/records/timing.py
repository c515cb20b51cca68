"""The times of one launch, each measured apart."""

from clwhy.records.base import Record


class Timing(Record, frozen=True):
    median_s: float  # steady state, on the event clock unless `clock` says "host"
    low_s: float  # low and high bound the median with 95% confidence
    high_s: float
    min_s: float
    max_s: float
    samples: int
    noise: float  # half that interval, as a fraction
    noise_target: float
    clock: str
    host_s: float  # steady state, from enqueue to finish
    event_to_host_ratio: float | None  # over all launches; None if the events were not used at all
    first_s: float  # on the host's clock
    first_event_s: float | None  # None unless `clock` is "event"
    build_s: float
    upload_s: float
    upload_bytes: int
    download_s: float
    download_bytes: int
    restored: tuple[str, ...]  # buffers put back before each launch
