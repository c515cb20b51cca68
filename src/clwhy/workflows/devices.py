"""Gathers what `clwhy devices` says of a machine, here or in a clinfo listing."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from clwhy.hardware.anomalies import anomalies_of
from clwhy.hardware.clinfo.listing import Listing
from clwhy.hardware.installation import empty_platform, listing_anomalies, machine_anomalies
from clwhy.hardware.targets import identify
from clwhy.records.device import DeviceInfo
from clwhy.records.hardware import Target
from clwhy.records.survey import Anomaly, CatalogueMatch, DevicesReport
from clwhy.runtime.choice import cpu_runtime_advice, ranked


def survey_listing(listing: Listing) -> DevicesReport:
    return survey_targets(list(map(identify, listing.devices)), listing_anomalies(listing))


def survey_machine(
    devices: Sequence[DeviceInfo], notices: Sequence[str], faults: Iterable[Anomaly] = ()
) -> DevicesReport:
    """`faults` are those of drivers that do not load, and of devices that build nothing."""
    general = [*faults, *map(_from_notice, notices)]
    if not devices and not notices:
        (anomaly,) = listing_anomalies(Listing(no_platform=True))
        general.append(replace(anomaly, remedy=f"{anomaly.remedy} {cpu_runtime_advice()}"))
    return survey_targets(list(map(identify, devices)), [*general, *machine_anomalies(devices)])


def survey_targets(targets: Sequence[Target], general: Iterable[Anomaly] = ()) -> DevicesReport:
    return DevicesReport(
        devices=tuple(target.device for target in targets),
        models=tuple(map(_model, targets)),
        oddities=(*general, *anomalies_of(targets)),
    )


def narrowed(survey: DevicesReport, wanted: str) -> DevicesReport:
    """Only the device that --device names."""
    meant = ranked(survey.devices, wanted)
    device = next((one for one in meant if one in working(survey)), meant[0])
    return replace(
        survey,
        devices=(device,),
        models=tuple(model for model in survey.models if model.device == device.index),
        oddities=tuple(o for o in survey.oddities if not o.devices or device.index in o.devices),
    )


def working(survey: DevicesReport) -> list[DeviceInfo]:
    broken = {o.devices for o in survey.oddities if o.id == "builds-nothing"}
    return [device for device in survey.devices if (device.index,) not in broken]


def _from_notice(notice: str) -> Anomaly:
    if "does not load" in notice:
        return Anomaly("broken-icd-file", notice, "Install clwhy's `intel` extra again.")
    return (
        Anomaly("missing-icd-file", notice) if "ICD" in notice else empty_platform(notice, notice)
    )


def _model(target: Target) -> CatalogueMatch:
    architecture, chip = target.architecture, target.chip
    return CatalogueMatch(
        target.device.index,
        architecture.name if architecture else None,
        chip.name if chip else None,
        chip.key if chip else None,
    )
