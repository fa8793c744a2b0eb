"""The patient's position and the injection in a PETSIRD header. No name, identifier or date is read or written."""

import re
from typing import Any

import numpy as np
import petsird

from lowpet.corrections.nuclides import NUCLIDES
from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError

# DICOM's context groups 20 and 21: the meaning, and the SCT and SRT codes.
_SIDES = {
    "S": ("supine", "40199007", "F-10340"),
    "P": ("prone", "1240000", "F-10310"),
    "DR": ("right lateral decubitus", "102535000", "F-10317"),
    "DL": ("left lateral decubitus", "102536004", "F-10319"),
}
_ENDS = {"HF": ("headfirst", "102540008", "F-10470"), "FF": ("feet-first", "102541007", "F-10480")}
_ISOTOPES = {name: (each.meaning, each.sct, each.srt) for name, each in NUCLIDES.items()}
_START_NS = 946_684_800 * 10**9  # written scans start on 2000-01-01
_MOST_DELAY_S = 30 * 86_400


def _plain(text: str) -> list[str]:
    """So that '^18^Fluorine' is 'Fluorine-18', and 'F-18' is '18F'."""
    return sorted(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=[a-z])[\s_-]+(?=[a-z])", "", text[:64].lower())))


def _named(code: Any, table: dict[str, tuple[str, str, str]]) -> str | None:
    for name, (_, *values) in table.items():
        if code.code_value.strip() in values:
            return name
    words = _plain(code.code_meaning or code.code_value)
    return next((name for name, each in table.items() if words in (_plain(each[0]), _plain(name))), None)


def _code(entry: tuple[str, ...]) -> Any:
    return petsird.DICOMBasicCodeSequence(code_value=entry[1], coding_scheme_designator="SCT", code_meaning=entry[0])


def read_position(exam: Any) -> str:
    """Head first and supine, unless the file says otherwise."""
    stated, name = (exam or petsird.ExamInformation()).patient_orientation, ""
    codes = stated.patient_gantry_relationship_code_sequence, stated.patient_orientation_modifier_code_sequence
    for code, table in zip(codes, (_ENDS, _SIDES), strict=True):
        if not (part := _named(code, table)) and (code.code_value or code.code_meaning):
            known = ", ".join(each[0] for each in table.values())
            raise InputError(f"its patient orientation is none of {known}; give the orientation yourself")
        name += part or next(iter(table))
    return name


def _positive(value: float) -> float | None:
    return float(f"{value:.7g}") if 0 < value < np.inf else None


def read_tracer(exam: Any, weight_kg: float | None) -> Tracer:
    """Several injections give a nuclide if they share it, and no dose."""
    if exam is None:
        return Tracer(weight_kg=weight_kg)
    given, weight_kg = exam.radiopharmaceuticals, weight_kg or _positive(exam.patient.patients_weight)
    names = {_named(each.radionuclide_code_sequence, _ISOTOPES) for each in given}
    name = names.pop() if len(names) == 1 else None
    mbq, at_s = _positive(given[0].radionuclide_total_dose) if len(given) == 1 else None, None
    if mbq and exam.start_of_acquisition is not None:
        moments = given[0].radiopharmaceutical_start_date_time, exam.start_of_acquisition
        injection_ns, start_ns = (int(moment.numpy_value.astype(np.int64)) for moment in moments)
        if injection_ns and start_ns and abs(injection_ns - start_ns) < _MOST_DELAY_S * 1e9:
            at_s = (injection_ns - start_ns) / 1e9
    half_life_s, branching = NUCLIDES[name][:2] if name else (None, None)
    return Tracer(name, half_life_s, branching, mbq and 1e6 * mbq, at_s, weight_kg)


def exam_of(tracer: Tracer, position: str) -> Any:
    injection = petsird.DICOMRadiopharmaceuticalInformation(radionuclide_total_dose=(tracer.injected_bq or 0) / 1e6)
    if tracer.radionuclide in _ISOTOPES:
        injection.radionuclide_code_sequence = _code(_ISOTOPES[tracer.radionuclide])
    if tracer.injected_at_s is not None:
        injection.radiopharmaceutical_start_date_time = petsird.DateTime(_START_NS + round(1e9 * tracer.injected_at_s))
    return petsird.ExamInformation(
        modality="PT",
        start_of_study=petsird.DateTime(_START_NS),
        start_of_acquisition=petsird.DateTime(_START_NS),
        patient=petsird.DICOMPatientInformation(patients_weight=tracer.weight_kg or 0.0),
        patient_orientation=petsird.DICOMPatientOrientationInformation(
            patient_orientation_code_sequence=_code(("recumbent", "102538003")),
            patient_orientation_modifier_code_sequence=_code(_SIDES[position[2:]]),
            patient_gantry_relationship_code_sequence=_code(_ENDS[position[:2]]),
        ),
        radiopharmaceuticals=[injection],
    )
