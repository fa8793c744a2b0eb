"""A PET series' acquisition in PET-BIDS's names. No identifier, date or time of day is among them."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from lowpet.corrections.nuclides import NUCLIDES, nuclide_name
from lowpet.corrections.tracer import Tracer
from lowpet.corrections.units import activity_factor, decay_factors, suv_factor
from lowpet.formats.dicom import times
from lowpet.formats.dicom.attributes import Attributes, Slice
from lowpet.formats.dicom.scaling import weight_kg
from lowpet.formats.dicom.stack import Stack
from lowpet.runtime.errors import InputError
from lowpet.scanner.orientation import POSITIONS

_MOST_MBQ = 2e4  # a larger dose is in Bq
_TEXTS = {
    "Manufacturer": "Manufacturer",
    "ManufacturersModelName": "ManufacturerModelName",
    "BodyPart": "BodyPartExamined",
    "ReconMethodName": "ReconstructionMethod",
    "ReconFilterType": "ConvolutionKernel",
    "AttenuationCorrection": "AttenuationCorrectionMethod",
}
_IDENTIFIERS = ["PatientName", "PatientID", "OtherPatientIDs", "AccessionNumber", "OperatorsName"]
_IDENTIFIERS += ["OtherPatientNames", "ReferringPhysicianName", "PerformingPhysicianName"]


def pet_facts(stack: Stack, units: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray]:
    """The facts, with those on `units`, and for each slice the decay correction that it needs to fit them.

    That is 1, but for bed positions that were acquired in turn and not corrected: no one time describes them as
    they are stored, so they are corrected to the scan's start.
    """
    first = stack.slices[0]
    given = first.items("RadiopharmaceuticalInformationSequence")
    injection = Attributes((*(given[0].datasets if given else ()), first.header))
    nuclide, half_life_s = _nuclide(injection)
    facts = units | _descriptions(stack, injection)
    facts |= {"TracerRadionuclide": nuclide, "RadionuclideHalfLife": half_life_s, "BodyWeight": weight_kg(first)}
    if len(given) == 1 and (dose := injection.number("RadionuclideTotalDose")):  # of several, none is the dose
        facts["InjectedRadioactivity"] = dose if dose > _MOST_MBQ else 1e6 * dose
        facts["InjectedRadioactivityUnits"] = "Bq"

    state, gains = _decay_state(first), np.ones(len(stack.slices))
    facts["ImageDecayCorrected"] = None if state is None else state != "NONE"
    if (starts_s := _starts(stack, half_life_s)) is not None:
        reference_s = times.decay_reference(stack.slices, starts_s, half_life_s) if state == "START" else None
        injected_s = times.injection_moment(injection, starts_s.min(), half_life_s) if len(given) == 1 else None
        zero_s = starts_s.min() if reference_s is None or reference_s == injected_s else min(reference_s, *starts_s)
        moments = {
            "ScanStart": zero_s,
            "InjectionStart": injected_s,
            "ImageDecayCorrectionTime": injected_s if state == "ADMIN" else reference_s,
        }
        facts |= {key: round(float(value - zero_s), 3) for key, value in moments.items() if value is not None}
        starts_s, lengths_s = starts_s - zero_s, [times.duration_s(part) for part in stack.slices]
        facts |= _frames(stack, starts_s, lengths_s)
        if state == "NONE" and activity_factor(facts) and np.ptp(starts_s.reshape(stack.shape[3], -1), axis=1).any():
            facts["ImageDecayCorrected"] = None
            if half_life_s and all(lengths_s):
                with suppress(InputError):  # a half-life that leaves nothing
                    gains = decay_factors(Tracer(half_life_s=half_life_s), starts_s, np.array(lengths_s))
                    facts |= {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0.0}
                    facts |= {"DecayCorrectionFactor": None, "SUVFactor": None}
    facts = {key: value for key, value in facts.items() if value is not None}
    return _with_suv_factor(facts, state), gains


def _with_suv_factor(facts: dict[str, Any], state: str | None) -> dict[str, Any]:
    """With `SUVFactor` only if it is possible and serves all frames. `quantified` says why another image has none."""
    at_injection = {"InjectionStart": 0.0, "ImageDecayCorrectionTime": 0.0} if state == "ADMIN" else {}
    with suppress(InputError):
        if len(factors := suv_factor(facts | at_injection)) == 1:
            return facts | {"SUVFactor": float(factors[0])}
    return facts


def _decay_state(first: Slice) -> str | None:
    enhanced = {"YES": "START", "NO": "NONE"}.get(first.text("DecayCorrected"))
    return state if (state := first.text("DecayCorrection").upper()) in ("START", "ADMIN", "NONE") else enhanced


def _nuclide(injection: Attributes) -> tuple[str | None, float | None]:
    """The name and half-life. The stated half-life is the one that the scanner used, so it overrules the code."""
    half_life_s = injection.positive("RadionuclideHalfLife")
    names = [name for name, each in NUCLIDES.items() if abs((half_life_s or 0) / each.half_life_s - 1) < 0.01]
    for code in injection.items("RadionuclideCodeSequence"):
        coded = [name for name, each in NUCLIDES.items() if code.text("CodeValue") in (each.sct, each.srt)]
        named = coded[0] if coded else nuclide_name(code.text("CodeMeaning"))
        if named and (named not in NUCLIDES or not names):
            names = [named]
    name = names[0] if names else None
    return name, half_life_s or (NUCLIDES[name].half_life_s if name in NUCLIDES else None)


def _starts(stack: Stack, half_life_s: float | None) -> np.ndarray | None:
    """Each slice's start. Where the frames' acquisition times are absent or alike, their reference times tell."""
    starts_s = times.acquisition_starts(stack.slices)
    if starts_s is not None and (stack.shape[3] == 1 or np.ptp(starts_s)):
        return starts_s
    offsets_s = times.starts_after_reference(stack.slices, half_life_s)
    if starts_s is not None:
        return starts_s if offsets_s is None else starts_s + offsets_s - offsets_s.min()
    series_s = times.series_stamp(stack.slices[0]).moment(times.DAY_S)
    return None if series_s is None or offsets_s is None else series_s + offsets_s


def _frames(stack: Stack, starts_s: np.ndarray, lengths_s: list[float | None]) -> dict[str, Any]:
    """A frame of several bed positions has the times of its first. Gates, which overlap in time, have none."""
    heights, count = stack.shape[2:]
    earliest = starts_s.reshape(count, heights).argmin(axis=1) + heights * np.arange(count)
    if (np.diff(starts_s[earliest]) <= 0).any():
        return {}
    durations_s = [lengths_s[place] for place in earliest]
    facts = {
        "FrameTimesStart": starts_s[earliest].round(3).tolist(),
        "FrameDuration": durations_s if all(durations_s) else None,
    }
    for name, key, scale in (
        ("DecayCorrectionFactor", "DecayFactor", 1),
        ("ScatterFraction", "ScatterFractionFactor", 100),
    ):
        values = np.array([part.positive(key) or np.nan for part in stack.slices]).reshape(count, heights)
        if not np.ptp(values, axis=1).any():  # it is stated, and one value serves the whole frame
            facts[name] = [round(scale * value, 9) for value in values[:, 0].tolist()]
    return facts


def _descriptions(stack: Stack, injection: Attributes) -> dict[str, Any]:
    first = stack.slices[0]
    texts = {name: first.text(key) for name, key in _TEXTS.items()}
    codes = [code.text("CodeMeaning") for code in injection.items("RadiopharmaceuticalCodeSequence")]
    texts["TracerName"] = injection.text("Radiopharmaceutical") or "".join(codes[:1])
    facts: dict[str, Any] = {name: text[:64] for name, text in texts.items() if text and _impersonal(text, first)}
    corrections = first.texts("CorrectedImage")
    if (corrections and "ATTN" not in corrections) or first.text("AttenuationCorrected") == "NO":
        facts["AttenuationCorrection"] = "none"
    elif facts.get("AttenuationCorrection", "").lower() == "none" and corrections:
        del facts["AttenuationCorrection"]

    stated = re.search(r"(\d+)i(\d+)s", facts.get("ReconMethodName", ""))  # as Siemens writes them
    settings = stated.groups() if stated else (first.number("NumberOfIterations"), first.number("NumberOfSubsets"))
    if all(settings):
        facts["ReconMethodParameterLabels"] = ["iterations", "subsets"]
        facts["ReconMethodParameterValues"] = [int(value or 0) for value in settings]
        facts["ReconMethodParameterUnits"] = ["none", "none"]
    if width := re.search(r"Gauss\D{0,4}(\d+(?:\.\d+)?)", facts.get("ReconFilterType", ""), re.IGNORECASE):
        facts["ReconFilterSize"] = float(width[1])
    if molar := injection.positive("RadiopharmaceuticalSpecificActivity"):
        facts |= {"MolarActivity": molar, "MolarActivityUnits": "Bq/umol"}
    return facts | {
        "InjectedVolume": injection.positive("RadiopharmaceuticalVolume"),
        "DoseCalibrationFactor": first.positive("DoseCalibrationFactor"),
        "PatientPosition": position if (position := first.text("PatientPosition")) in POSITIONS else None,
    }


def _impersonal(text: str, first: Slice) -> bool:
    """These attributes describe the equipment, but an operator can type anything into some."""
    words = {word for key in _IDENTIFIERS for word in re.findall(r"[^\W_]{3,}", first.text(key).lower())}
    dated = re.search(r"\d{6}|\d+[-/.]\d+[-/.]\d+", text)
    return not dated and not words & set(re.findall(r"[^\W_]+", text.lower()))
