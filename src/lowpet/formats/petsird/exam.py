"""The patient's position and the injection in a PETSIRD header. No name, identifier or date is read or written."""

import re
from typing import Any

import numpy as np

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
# Version 0.10 has the second.
_RELATIONSHIPS = "patientGantryRelationshipCodeSequence", "patientEquipmentRelationshipCodeSequence"

# Before 0.10 an exam has no fields for these, so lowpet writes them as the text of its protocol.
_NOTE = "lowpet: position {}, nuclide {}, {:.3f} kg, {:.6f} MBq, injected at {:.3f} s"
_NUMBER = r"(-?\d{1,9}\.\d+|nan)"
_NOTED = re.compile(
    rf"lowpet: position ((?:HF|FF)(?:S|P|DR|DL)), nuclide (\w+), {_NUMBER} kg, {_NUMBER} MBq, injected at {_NUMBER} s"
)


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def _by_code(code: Any, table: dict[str, tuple[str, str, str]]) -> str | None:
    return next((name for name, (_, *values) in table.items() if code["codeValue"].strip() in values), None)


def _code(entry: tuple[str, ...]) -> dict[str, str]:
    return {"codeValue": entry[1], "codingSchemeDesignator": "SCT", "codeMeaning": entry[0]}


def _with_note(exam: Any) -> Any:
    """The exam that lowpet's note stands for, if this one has such a note."""
    if not (noted := _NOTED.fullmatch(exam.get("protocol") or "")):
        return exam
    weight_kg, mbq, at_s = (None if text == "nan" else float(text) for text in noted.groups()[2:])
    return exam_of(Tracer(noted[2], injected_bq=mbq and 1e6 * mbq, injected_at_s=at_s, weight_kg=weight_kg), noted[1])


def read_position(exam: Any) -> str:
    """Head first and supine, unless the file says otherwise."""
    stated, name = _with_note(exam).get("patientOrientation") or {}, ""
    end = stated.get(_RELATIONSHIPS[0]) or stated.get(_RELATIONSHIPS[1])
    for code, table in ((end, _ENDS), (stated.get("patientOrientationModifierCodeSequence"), _SIDES)):
        if not code or not (text := code["codeMeaning"] or code["codeValue"]):
            name += next(iter(table))
            continue
        meant = (key for key, each in table.items() if _letters(text) in (_letters(key), _letters(each[0])))
        if not (part := _by_code(code, table) or next(meant, None)):
            known = ", ".join(each[0] for each in table.values())
            raise InputError(f"its patient orientation is none of {known}; give the orientation yourself")
        name += part
    return name


def _nuclides_in(text: str) -> set[str]:
    """Those that stand as words, as in '^18^Fluorine', 'Gallium-68', '[11C]PiB' or 'F18_FDG'."""
    found, text = set(), text[:256].lower()
    for name, nuclide in NUCLIDES.items():
        mass, element = re.sub(r"\D", "", name), f"(?:{_letters(name)}|{_letters(nuclide.meaning)})"
        if re.search(rf"(?<![a-z\d])(?:{mass}[\s^_-]*{element}|{element}[\s^_-]*{mass})(?![a-z\d])", text):
            found.add(name)
    return found


def _nuclide(injection: Any) -> str | None:
    """By the nuclide's code and its text, or else by the name of the radiopharmaceutical."""
    code, drug = injection["radionuclideCodeSequence"], injection.get("radiopharmaceuticalCodeSequence")
    coded, named = _by_code(code, _ISOTOPES), _nuclides_in(f"{code['codeMeaning']}; {code['codeValue']}")
    if coded and named and coded not in named:
        raise InputError(f"has the code of {coded} for a nuclide that it calls {min(named)}; give the nuclide yourself")
    if drug and not (code["codeValue"] or code["codeMeaning"]):
        named = _nuclides_in(drug["codeMeaning"])
    return coded or _only(named)


def _only(names: set[Any]) -> Any:
    return min(names) if len(names) == 1 else None


def _positive(value: float) -> float | None:
    return float(f"{value:.7g}") if 0 < value < np.inf else None


def read_tracer(exam: Any, after_start_s: float, weight_kg: float | None, nuclide: str | None) -> Tracer:
    """For a scan that begins `after_start_s` after the exam's start of acquisition.

    Several injections give a nuclide if they share it, and no dose. Before version 0.10 only the protocol's text can
    name one.
    """
    exam = _with_note(exam)
    given = exam.get("radiopharmaceuticals", [])
    if nuclide is None:
        name = _only(set(map(_nuclide, given)) or _nuclides_in(exam.get("protocol") or ""))
    elif not (name := _only(_nuclides_in(nuclide))):
        raise InputError(f"the nuclide {nuclide!r} is not known; choose from {', '.join(NUCLIDES)}")
    weight_kg = weight_kg or _positive(exam["patient"]["patientsWeight"] if "patient" in exam else 0)
    mbq, at_s = _positive(given[0]["radionuclideTotalDose"]) if len(given) == 1 else None, None
    if mbq:
        injection_ns, start_ns = given[0]["radiopharmaceuticalStartDateTime"], exam["startOfAcquisition"]
        if injection_ns and start_ns and abs(injection_ns - start_ns) < _MOST_DELAY_S * 1e9:
            at_s = (injection_ns - start_ns) / 1e9 - after_start_s
    half_life_s, branching = (NUCLIDES[name].half_life_s, NUCLIDES[name].branching) if name else (None, None)
    return Tracer(name, half_life_s, branching, mbq and 1e6 * mbq, at_s, weight_kg)


def exam_of(tracer: Tracer, position: str) -> dict[str, Any]:
    """With the fields of every version."""
    name = tracer.radionuclide if tracer.radionuclide in _ISOTOPES else None
    at_s, mbq = tracer.injected_at_s, (tracer.injected_bq or 0) / 1e6
    injection = {
        "radionuclideTotalDose": mbq,
        "radionuclideCodeSequence": _code(_ISOTOPES[name]) if name else {"codeValue": "", "codeMeaning": ""},
        "radiopharmaceuticalStartDateTime": 0 if at_s is None else _START_NS + round(1e9 * at_s),
    }
    return {
        "protocol": _NOTE.format(
            position, name, tracer.weight_kg or np.nan, mbq or np.nan, np.nan if at_s is None else at_s
        ),
        "modality": "PT",
        "startOfStudy": _START_NS,
        "startOfAcquisition": _START_NS,
        "patient": {"patientsWeight": tracer.weight_kg or 0.0},
        "patientOrientation": {
            "patientOrientationCodeSequence": _code(("recumbent", "102538003")),
            "patientOrientationModifierCodeSequence": _code(_SIDES[position[2:]]),
            **dict.fromkeys(_RELATIONSHIPS, _code(_ENDS[position[:2]])),
        },
        "radiopharmaceuticals": [injection],
    }
