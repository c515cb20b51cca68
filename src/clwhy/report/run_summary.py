"""The opening of a run's report: where the time goes, and what to do first."""

from collections.abc import Iterator, Sequence

from clwhy.records.explanation import FAR_FROM_FLOOR
from clwhy.records.run import HostTime, KernelSummary, ProgramLoop, RunReport, place
from clwhy.records.units import listed, plural, seconds
from clwhy.report import profile, run_kernels, run_own_code
from clwhy.report.run_findings import Group, brief, groups, percent
from clwhy.report.run_kernels import Standing, standing

_WORTH_NAMING, _MOST_NAMED = 0.1, 3
_UNEVEN = 2
_BUSY, _STALLED = 0.7, 0.25
_ACTIVITIES = {
    "building_s": "building",
    "first_use_s": "first uses",
    "setup_s": "making contexts and memory",
    "transfers_s": "transfers",
    "waiting_s": "waiting",
    "other_calls_s": "other calls",
    "own_code_s": "its own code",
}


def where_words(report: RunReport) -> str:
    loop = report.main_loop
    if loop:
        sentences = [_loop_words(loop, report), *_time_words(report, "the loop")]
        rest = {name: getattr(report.host, name) - getattr(loop.host, name) for name in _ACTIVITIES}
        if parts := _largest(HostTime(**rest), report.wall_s):
            sentences.append(f"Outside it, the run goes to {parts}.")
    else:
        sentences = list(_time_words(report, "the run"))
    if report.host.own_code_s - (loop.host.own_code_s if loop else 0) >= report.wall_s / 2:
        sentences.append("Its own code includes start-up and loading the drivers.")
    return " ".join(sentences)


def _loop_words(loop: ProgramLoop, report: RunReport) -> str:
    rounds = plural(loop.rounds, "round")
    if loop.round_s:
        low_s, median_s, high_s = loop.round_s
        if high_s > _UNEVEN * low_s or loop.time_s > _UNEVEN * median_s * loop.rounds:
            most = f"{seconds(low_s)} to {seconds(high_s)}"
            mean = f" of {seconds(loop.time_s / loop.rounds)} on average" * (loop.threads == 1)
            rounds += f"{mean} (most take {most})"
        else:
            rounds += f" of {seconds(median_s)}"
    if loop.threads > 1:
        rounds += f" in {loop.threads:,} threads"
    if loop.warm_up_rounds:
        rounds += f", after {loop.warm_up_rounds:,} of warm-up"
    share = percent(min(loop.time_s / report.wall_s, 1))
    return f"The main loop takes {seconds(loop.time_s)}, {share} of the run: {rounds}."


def round_words(loop: ProgramLoop) -> str:
    where = f" at {place(loop.stack)}" if loop.stack else ""
    launches = f"{loop.launches / loop.rounds:,.1f}".removesuffix(".0")
    noun = "launch" if launches == "1" else "launches"
    return f"A round begins with {loop.opens_with}{where}, and has {launches} {noun}."


def _time_words(report: RunReport, whole: str) -> Iterator[str]:
    part = report.main_loop or report
    time_s = report.main_loop.time_s if report.main_loop else report.wall_s
    busy = max((device.kernels_s / time_s for device in part.devices), default=0)
    shares = [(one.loop_share if report.main_loop else one.share, one) for one in report.kernels]
    shares.sort(key=lambda pair: -(pair[0] or 0))
    named = [
        f"{kernel.name} {percent(share)}"
        for share, kernel in shares[:_MOST_NAMED]
        if share and share >= _WORTH_NAMING * max(busy, _WORTH_NAMING)
    ]
    if len(report.kernels) == 1 and busy:
        yield f"{report.kernels[0].name} runs for {percent(busy)} of {whole}."
    elif busy:
        which = f" ({', '.join(named)})" if named else ""
        yield f"Kernels run for {percent(busy)} of {whole}{which}."
    if busy < _BUSY and (parts := _largest(part.host, time_s)):
        yield f"The host's time {'there ' * bool(report.main_loop)}goes to {parts}."
    if stalled := _stalled(report):
        yield f"For at least {stalled:.0%} of it, the host is in the driver and the device idle."


def _stalled(report: RunReport) -> float:
    """A lower bound on the share of the loop that is the latency of commands, if it is large."""
    loop = report.main_loop
    if not loop or not all(kernel.median_s for kernel in report.kernels):
        return 0
    working_s = sum(device.kernels_s + device.transfers_s for device in loop.devices)
    share = (loop.host.waiting_s + loop.host.other_calls_s - working_s) / loop.time_s
    return share if share >= _STALLED else 0


def _largest(host: HostTime, whole_s: float) -> str:
    shares = sorted((getattr(host, name) / whole_s, words) for name, words in _ACTIVITIES.items())
    large = [f"{words} ({share:.0%})" for share, words in shares[::-1] if share >= _WORTH_NAMING]
    return listed(large[:_MOST_NAMED]) if large else ""


def first_step(report: RunReport) -> str:
    """An error, and the first thing that saves time: a finding, or else a kernel to look at."""
    main = groups(report, "main")
    errors = [group for group in main if group.first.severity == "error"]
    steps = [_step(group) for group in errors[:1] + _for_speed(main)[:1]]
    steps += _loop_steps(report)
    if kernel := _kernel_to_look_at(report):
        steps.append(f"look at {_far_words(kernel, report)}")
    steps += [_step(group) for group in main if group.first.id == "leak"][:1]
    failed = "The program failed. " * bool(report.exit_code)
    if failed and not errors and "run.build-failed" in report.note_ids:
        return "The program failed, and so did one of its builds. A note below quotes the log."
    if steps:
        return f"{failed}First: {' Then: '.join(steps)}"
    if report.findings:
        kinds = {"once": "is paid once", "minor": "is under 1% of the run"}
        found = [words for name, words in kinds.items() if name in _sections(report)]
        return f"{failed}All that was found {' or '.join(found)}."
    if report.target or any(_may_be_slow(kernel) for kernel in run_kernels.hot(report)):
        return f"{failed}The host's calls show no known fault."
    return "The program failed, and no fault was found." if failed else "No fault was found."


def _for_speed(main: Sequence[Group]) -> list[Group]:
    return [one for one in main if one.first.severity != "error" and one.first.id != "leak"]


def _loop_steps(report: RunReport) -> Iterator[str]:
    """Where no finding saves time, and the loop's time is not in its kernels."""
    loop, has_step = report.main_loop, _for_speed(groups(report, "main"))
    if not loop or has_step or loop.time_s < _WORTH_NAMING * report.wall_s:
        return
    busy_s = sum(device.kernels_s for device in loop.devices)
    if loop.host.own_code_s - busy_s > loop.time_s / 2:
        longest = max(report.own_code, key=lambda one: one.loop_s or 0, default=None)
        where = f", above all {run_own_code.where(longest)}" if longest else ""
        yield f"look at the host's own code in the loop{where}."
    elif _stalled(report) > busy_s / loop.time_s:
        yield "make fewer commands and waits in a round."


def _kernel_to_look_at(report: RunReport) -> KernelSummary | None:
    if _for_speed(groups(report, "main")):
        return None
    large = (one for one in report.kernels if max(one.share, one.loop_share or 0) >= _WORTH_NAMING)
    return next((kernel for kernel in large if standing(kernel) == "far"), None)


def building_advice(report: RunReport) -> list[str]:
    """The note that belongs in the opening, where builds are most of a run."""
    pairs = zip(report.note_ids, report.notes, strict=False)
    return [note for id, note in pairs if id == "run.long-building"]


def other_notes(report: RunReport) -> list[str]:
    return [note for note in report.notes if note not in building_advice(report)]


def _sections(report: RunReport) -> set[str]:
    return {finding.section for finding in report.findings}


def _step(group: Group) -> str:
    worth = "it costs memory rather than time" if group.first.id == "leak" else brief(group)
    return f"{group.name}{f' ({worth})' if worth else ''}."


def _may_be_slow(kernel: KernelSummary) -> bool:
    return standing(kernel) not in ("near", "at-ceiling")


def kernel_words(report: RunReport) -> str:
    """Of the hot kernels that have no finding: silence about them would read as health."""
    named = {group.first.kernel for group in groups(report, "main") if group.first.kernel_share}
    first = _kernel_to_look_at(report)
    left = [one for one in run_kernels.hot(report) if one.name not in named and one is not first]

    def having(kind: Standing) -> list[KernelSummary]:
        return [kernel for kernel in left if standing(kernel) == kind]

    far, sentences = having("far"), []
    if far and not first:
        sentences.append(f"No finding explains {_far_words(far.pop(0), report)}")
    there = f" on {report.target}, by the model" * bool(report.target)
    unexplained = [k for k in having("unexplained") if not (k.capture and k.capture.explanation)]
    for kernels, words in (
        (far, f"Also far above the floor{there}"),
        (having("unjudged"), "Not counted, so the room to gain is unknown"),
        (having("near"), f"Within {FAR_FROM_FLOOR}x of the floor{there}"),
        (having("at-ceiling"), f"At the device's limit{there}"),
        (having("launch-bound"), f"As short as a launch can be{there}, so only fewer would help"),
        (unexplained, "Not explained, so the room to gain is unknown"),
    ):
        if kernels:
            sentences.append(f"{words}: {_names(kernels)}.")
    return " ".join(sentences)


def _far_words(kernel: KernelSummary, report: RunReport) -> str:
    assert kernel.diagnosis
    there = f" on {report.target}, by the model" * bool(report.target)
    floor = run_kernels.floor_words(kernel.diagnosis.verdict)
    return f"{kernel.name}, which takes {floor}{there}. {profile.time_words(kernel.diagnosis)}"


def _names(kernels: Sequence[KernelSummary]) -> str:
    names = list(dict.fromkeys(kernel.name for kernel in kernels))
    more = [f"{len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED + 1)
    return listed(names[:_MOST_NAMED] + more if more else names)
