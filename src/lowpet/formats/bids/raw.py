"""Reconstructions as a raw PET-BIDS dataset."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lowpet.formats.bids.layout import entities, new_dataset, pet_path, subject_folder, with_numeric_settings
from lowpet.formats.pet_fields import FIELDS, SITE_FIELDS, spelling
from lowpet.runtime.errors import InputError, about
lazy from lowpet.formats.images import read_image, write_image
lazy from lowpet.image.image import Image
lazy from lowpet.scanner.rings import MMR

log = logging.getLogger(__name__)

_README = """\
PET images that lowpet reconstructed, as a raw PET-BIDS dataset, for research use only. Each sidecar has the settings
and the corrections. T1 images are as they were given, and have not been defaced.
"""
_MAY_BE_UNKNOWN = ("InjectedMass", "InjectedMassUnits", "SpecificRadioactivity", "SpecificRadioactivityUnits")
_REQUIRED = """Manufacturer ManufacturersModelName Units TracerName TracerRadionuclide InjectedRadioactivity
InjectedRadioactivityUnits InjectedMassUnits SpecificRadioactivityUnits ModeOfAdministration TimeZero ScanStart
InjectionStart FrameTimesStart FrameDuration AcquisitionMode ImageDecayCorrected ImageDecayCorrectionTime
ReconMethodName ReconMethodParameterLabels ReconFilterType AttenuationCorrection"""
_OF_INFUSION = ("InfusionRadioactivity", "InfusionStart", "InfusionSpeed", "InfusionSpeedUnits", "InjectedVolume")
_OF_T1 = "NonlinearGradientCorrection"
_HINTS = {
    "TimeZero": 'the time of day at which the scan began, or "00:00:00" to withhold it',
    "InjectionStart": "in seconds from the scan's start",
    "ModeOfAdministration": "bolus, infusion or bolus-infusion",
    _OF_T1: "true or false: whether the scanner corrected the T1's gradient distortion",
}


@dataclass(frozen=True)
class RawImage:
    """A reconstruction and its place in the dataset."""

    name: str  # like 01, or sub-01_ses-2_trc-FDG_rec-osem_run-1
    pet: str | Path
    t1: str | Path | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # BIDS fields of this image, ahead of the dataset's


def checked_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """BIDS fields that a user gave, in BIDS's spelling and types."""
    kinds, typed = FIELDS | SITE_FIELDS, {}
    names = {spelling(name): name for name in kinds}
    for key, value in fields.items():
        if (name := names.get(spelling(str(key)))) is None:
            close = get_close_matches(spelling(str(key)), names, 1)
            fix = f"did you mean '{names[close[0]]}'?" if close else "remove it"
            raise InputError(f"{key}: not a PET-BIDS field that lowpet writes; {fix}")
        try:
            typed[name] = kinds[name](value)
        except ValueError as error:
            raise InputError(f"{key}: found {value!r}, but it must be {error}") from None
    return typed


def write_raw_dataset(
    folder: str | Path, title: str, images: Sequence[RawImage], fields: Mapping[str, Any] | None = None
) -> None:
    """A new dataset with these images, whole or not at all. `fields` supplies what an image's sidecar lacks.

    A required field that neither gives is "n/a" where BIDS allows that, and is otherwise named in the refusal.
    """
    shared = checked_fields(fields or {})
    _check_names([each.name for each in images])
    t1s: dict[Path, dict[Path, dict[str, Any]]] = {}
    with new_dataset(Path(folder).expanduser(), title, "raw", _README) as dataset:
        for each in images:
            pet = read_image(each.pet, series=True, constant=True)
            with about(each.name):
                given = shared | checked_fields(each.fields)
                facts = _pet_facts(pet, given, each.name)
            write_image(replace(pet, facts=facts), pet_path(dataset, each.name))
            if each.t1 is not None:
                t1s.setdefault(subject_folder(each.name), {})[Path(each.t1).expanduser().absolute()] = given
        for home, sources in t1s.items():
            for run, (source, given) in enumerate(sources.items(), 1):
                t1 = read_image(source)
                facts = {key: given[key] for key in given.keys() & {_OF_T1}} | t1.facts
                with about(source):
                    _require([_OF_T1], facts)
                name = "_".join([*home.parts, *[f"run-{run}"] * (len(sources) > 1), "T1w.nii.gz"])
                write_image(replace(t1, facts=facts), dataset / home / "anat" / name)


def _check_names(names: list[str]) -> None:
    if not names:
        raise InputError("a BIDS dataset needs at least one image")
    has_sessions: dict[str, bool] = {}
    for name in names:
        found = entities(name)
        if not all(found.values()) or found.keys() & {"acq", "ce"} or not found.get("run", "1").isdecimal():
            raise InputError(f"{name}: name a raw PET image like sub-01_ses-A_task-B_trc-C_rec-D_run-1, or with fewer")
        if has_sessions.setdefault(found["sub"], "ses" in found) != ("ses" in found):
            raise InputError(f"{name}: only some of this subject's images have a session; give all of them one")


def _merged(own: dict[str, Any], given: dict[str, Any], name: str) -> dict[str, Any]:
    """The image's own facts come first. A value and its units come from the same side."""
    lacking = {f"{key}Units" for key in given if own.get(key, "n/a") == "n/a"}
    own = {key: value for key, value in own.items() if key not in lacking and not (value == "n/a" and key in given)}
    given = {key: value for key, value in given.items() if key != _OF_T1}
    if "ScanStart" in own and given.get("ScanStart", own["ScanStart"]) != own["ScanStart"]:
        raise InputError(f"ScanStart is given as {given['ScanStart']}, but is {own['ScanStart']} in the image; drop it")
    for key, value in given.items():
        if {key, f"{key}Units"} <= given.keys() and not {key, f"{key}Units"} <= own.keys():
            own |= {key: value, f"{key}Units": given[f"{key}Units"]}
        elif own.get(key, value) != value:
            log.warning("%s: %s is %r in the image's sidecar, which is kept, not %r", name, key, own[key], value)
    return _implied(own) | given | own


def _pet_facts(pet: Image, given: dict[str, Any], name: str) -> dict[str, Any]:
    facts = _merged(with_numeric_settings(pet.facts), given, name)
    for key in _MAY_BE_UNKNOWN:
        if facts.get(key.removesuffix("Units"), "n/a") == "n/a":
            facts.setdefault(key, "n/a")
    required = _REQUIRED.split()
    if facts.get("ModeOfAdministration") == "bolus-infusion":
        required += _OF_INFUSION
    if "none" not in facts.get("ReconMethodParameterLabels", ["none"]):
        required += ["ReconMethodParameterValues", "ReconMethodParameterUnits"]
    if facts.get("ReconFilterType", "none") not in ("none", ["none"]):
        required += ["ReconFilterSize"]
    _require(required, facts)
    frames = math.prod(pet.data.shape[3:])
    for key in ("FrameTimesStart", "FrameDuration"):
        if len(facts[key]) != frames:
            raise InputError(f"has {frames} volumes, but {len(facts[key])} in {key}; give one volume for each frame")
    return facts


def _implied(facts: dict[str, Any]) -> dict[str, Any]:
    """What follows from a reconstruction's other facts."""
    implied = {"Manufacturer": "Siemens"} if facts.get("ManufacturersModelName") == MMR.name else {}
    return implied | ({"AcquisitionMode": "list mode"} if "CountRates" in facts.get("SummedFrames", facts) else {})


def _require(names: list[str], facts: dict[str, Any]) -> None:
    if lacking := [f"{name} ({_HINTS[name]})" if name in _HINTS else name for name in names if name not in facts]:
        raise InputError(f"BIDS requires what no header gives: {', '.join(lacking)}; add these to the BIDS fields")
