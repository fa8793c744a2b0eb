"""What the stored values mean: their rescaling, their units, and the vendors' factors to Bq/mL and SUV.

The rules follow Vácha et al., Comprehensive Manual for SUV Computation and Digital Reference Objects (2026).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lowpet.formats.dicom.attributes import Attributes, Slice, damaged
from lowpet.formats.dicom.times import duration_s
from lowpet.formats.pet_fields import DICOM_UNITS
from lowpet.runtime.errors import InputError

# The units of a Real World Value Mapping (context groups 84 and 85) as Units and SUV Type, the most useful first.
_MAPPED_UNITS = {
    "bq/ml": ("BQML", ""),
    "g/ml{suvbw}": ("GML", "BW"),
    "g/ml{suvlbm}": ("GML", "LBM"),
    "g/ml{suvlbm(james128)}": ("GML", "LBMJAMES128"),
    "g/ml{suvlbm(janma)}": ("GML", "LBMJANMA"),
    "g/ml{suvibw}": ("GML", "IBW"),
    "cm2/ml{suvbsa}": ("CM2ML", "BSA"),
    "{counts}": ("CNTS", ""),
    "{counts}/s": ("CPS", ""),
    "{propcounts}": ("PROPCNTS", ""),
    "{propcounts}/s": ("PROPCPS", ""),
    "/cm": ("1CM", ""),
}
PHILIPS_SUV_FACTOR, PHILIPS_ACTIVITY_FACTOR, _PHILIPS_CREATOR = 0x70531000, 0x70531009, 0x70530010
_HEIGHT_CM = 20.0, 280.0


@dataclass(frozen=True, eq=False)
class Rescale:
    """Stored values times the slope, plus the intercept, are in these units."""

    slope: float
    intercept: float
    units: str  # DICOM's code
    suv_type: str
    mapping: Attributes | None = None  # the Real World Value Mapping that says so, if nothing else does


def rescale_of(part: Slice) -> Rescale:
    units = part.text("Units").upper()
    if not units and part.text("Modality") == "PT":  # as in enhanced files
        mappings = {
            code.text("CodeValue").lower(): mapping
            for mapping in part.items("RealWorldValueMappingSequence")
            for code in mapping.items("MeasurementUnitsCodeSequence")
        }
        for name, meaning in _MAPPED_UNITS.items():
            if name in mappings and (slope := mappings[name].number("RealWorldValueSlope")) is not None:
                return Rescale(slope, mappings[name].number("RealWorldValueIntercept") or 0, *meaning, mappings[name])
        units = part.text("RescaleType").upper()
    if "ModalityLUTSequence" in part.header:
        return Rescale(1.0, 0.0, units, "")
    for key in ("RescaleSlope", "RescaleIntercept"):
        if part.number(key) is None and part.get(key) is not None:
            raise damaged(part.file, f"its {key} is no number")
    slope = part.number("RescaleSlope")
    return Rescale(1.0 if slope is None else slope, part.number("RescaleIntercept") or 0, units, part.text("SUVType"))


def weight_kg(part: Attributes) -> float | None:
    weight = part.number("PatientWeight") or None
    return weight / 1000 if weight and weight > 1000 else weight  # typed in grams


def units_of(slices: list[Slice], rescales: list[Rescale]) -> tuple[dict[str, Any], np.ndarray]:
    """The facts on units, and a factor for each slice that gives it those units.

    The factors are 1 unless the slices are in counts and differ in what a count is worth.
    """
    first, code, ones = slices[0], rescales[0].units, np.ones(len(slices))
    if first.text("Modality") == "CT":
        return {"Units": "HU"}, ones
    if len(codes := {each.units or "none" for each in rescales}) > 1:
        raise InputError(f"its slices have {len(codes)} different units; give a series with one")
    facts: dict[str, Any] = {"Units": DICOM_UNITS[code]} if code in DICOM_UNITS else {}
    if code in ("GML", "CM2ML"):
        kind = "BSA" if code == "CM2ML" else rescales[0].suv_type.upper() or "BW"
        known = kind in ("BW", "BSA", "IBW", "LBM", "LBMJAMES128", "LBMJANMA")
        facts |= {"SUVType": kind if known else "unknown", "SUVFactor": _to_body_weight(kind, first)}
    elif code in ("CNTS", "CPS"):
        to_bq = _each(slices, PHILIPS_ACTIVITY_FACTOR) if code == "CNTS" else None
        to_suv = _each(slices, PHILIPS_SUV_FACTOR) if code == "CNTS" else None
        if to_bq is None and to_suv is None:
            to_bq = _calibration(slices, per_second=code == "CPS")
        if to_bq is not None and np.ptp(to_bq):
            return {"Units": "Bq/mL"}, to_bq
        if to_bq is None and to_suv is not None and np.ptp(to_suv):
            return {"Units": "g/mL", "SUVType": "BW", "SUVFactor": 1.0}, to_suv
        for key, factors in (("ActivityFactor", to_bq), ("SUVFactor", to_suv)):
            facts[key] = None if factors is None or np.ptp(factors) else float(factors[0])
    return {key: value for key, value in facts.items() if value is not None}, ones


def _each(slices: list[Slice], tag: int) -> np.ndarray | None:
    """One of Philips's factors, which are 0 where there is none."""
    factors = [part.positive(tag) for part in slices]
    return np.array(factors) if slices[0].made_by("Philips", _PHILIPS_CREATOR) and all(factors) else None


def _calibration(slices: list[Slice], per_second: bool) -> np.ndarray | None:
    """From counts in a voxel to Bq/mL, if every correction has been made."""
    first, corrections = slices[0], set(slices[0].texts("CorrectedImage"))
    voxel_ml = np.prod(first.numbers("PixelSpacing")) * (first.positive("SliceThickness") or 0) / 1000
    bq_per_rate = [1.0 if "DCAL" in corrections else part.positive("DoseCalibrationFactor") for part in slices]
    lengths_s = [1.0 if per_second else duration_s(part) for part in slices]
    if corrections >= {"NORM", "DTIM", "ATTN", "SCAT", "RAN"} and voxel_ml and all(bq_per_rate) and all(lengths_s):
        return np.array(bq_per_rate) / np.array(lengths_s) / voxel_ml
    return None


def _to_body_weight(kind: str, part: Attributes) -> float | None:
    """The weight over the lean mass, ideal weight or surface area that an SUV of this kind was made with."""
    if kind == "BW":
        return 1.0
    weight, size = weight_kg(part), part.positive("PatientSize") or 0.0
    height_cm = size if size > _HEIGHT_CM[1] / 100 else 100 * size  # it is in metres, unless typed in cm
    if not weight or weight < 0 or not _HEIGHT_CM[0] <= height_cm <= _HEIGHT_CM[1]:
        return None
    if kind == "BSA":  # Du Bois; g over cm²
        return float(1000 * weight / (71.84 * height_cm**0.725 * weight**0.425))
    squared, bmi = (weight / height_cm) ** 2, weight / (height_cm / 100) ** 2
    male, female = {
        "LBM": (1.10 * weight - 120 * squared, 1.07 * weight - 148 * squared),
        "LBMJAMES128": (1.10 * weight - 128 * squared, 1.07 * weight - 148 * squared),
        "LBMJANMA": (9270 * weight / (6680 + 216 * bmi), 9270 * weight / (8780 + 244 * bmi)),
        "IBW": (48.0 + 1.06 * (height_cm - 152), 45.5 + 0.91 * (height_cm - 152)),
    }.get(kind, (0.0, 0.0))
    mass_kg = {"M": male, "F": female, "O": (male + female) / 2}.get(part.text("PatientSex").upper(), 0.0)
    return weight / mass_kg if mass_kg > 0 else None
