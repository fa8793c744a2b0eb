"""The patient's position and the injection in a PETSIRD header. No name, identifier or date is read or written."""

import re
from typing import Any

import numpy as np

from lowpet.corrections.nuclides import NUCLIDES
from lowpet.corrections.tracer import Tracer
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import warn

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
_PROMPT_START_S, _PROMPT_START_HALF_LIVES = 1.0, 0.01  # a doubt this small about the start is under 1 % of an SUV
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
    exam = _with_note(exam)
    if "patientOrientation" not in exam:
        warn(
            "the file does not say how the patient lay, so head first and supine in DICOM's axes is assumed; "
            "--orientation, or the column of that name, gives another"
        )
    stated, name = exam.get("patientOrientation") or {}, ""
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


def _nuclide(injection: Any) -> tuple[str | None, str | None]:
    """The one that its text names, and the one that its code stands for. Where only one is given, it is both.

    The name of the radiopharmaceutical serves if the nuclide's fields are empty.
    """
    code, drug = injection["radionuclideCodeSequence"], injection.get("radiopharmaceuticalCodeSequence")
    coded, names = _by_code(code, _ISOTOPES), _nuclides_in(f"{code['codeMeaning']}; {code['codeValue']}")
    if drug and not (code["codeValue"] or code["codeMeaning"]):
        names = _nuclides_in(drug["codeMeaning"])
    named = coded if coded in names else _only(names) or coded
    return named, coded or named


def _only(items: set[Any]) -> Any:
    return next(iter(items)) if len(items) == 1 else None


def _positive(value: float) -> float | None:
    return float(f"{value:.7g}") if 0 < value < np.inf else None


def _injected_at_s(injection: Any, exam: Any, late_s: float, half_life_s: float | None) -> float | None:
    """The format counts a block's time from the start of acquisition, and also puts that start at the first events.

    So if those come late, either the scanner's clock ran before the scan or the file is a later part of a scan, and
    nothing tells which.
    """
    injection_ns, start_ns = injection["radiopharmaceuticalStartDateTime"], exam["startOfAcquisition"]
    if not (injection_ns and start_ns and abs(injection_ns - start_ns) < _MOST_DELAY_S * 1e9):
        return None
    at_s = float(injection_ns - start_ns) / 1e9
    if late_s <= max(_PROMPT_START_S, _PROMPT_START_HALF_LIVES * (half_life_s or 0)):
        return at_s - late_s
    warn(
        f"the file's time of injection is not used: its clock reads {late_s:g} s at the first events, so the injection "
        f"is at {at_s:g} s if that clock ran before the scan, and at {at_s - late_s:g} s if the file is a later part "
        "of the scan. An SUV needs one of them as --injected-s, or in the column of that name"
    )
    return None


def read_tracer(exam: Any, late_s: float) -> Tracer:
    """For a scan whose first events come at `late_s` on the file's clock.

    Several injections give a nuclide if they share it, and no dose. Before version 0.10 only the protocol's text can
    name one. If a nuclide's text and code disagree, so do the Tracer's name and half-life, and `completed` refuses it.
    """
    exam = _with_note(exam)
    if given := exam.get("radiopharmaceuticals"):
        name, coded = _only(set(map(_nuclide, given))) or (None, None)
    else:
        name = coded = _only(_nuclides_in(exam.get("protocol") or ""))
    half_life_s, branching = (NUCLIDES[coded].half_life_s, NUCLIDES[coded].branching) if coded else (None, None)
    weight_kg = _positive(exam["patient"]["patientsWeight"]) if "patient" in exam else None
    mbq = _positive(given[0]["radionuclideTotalDose"]) if given and len(given) == 1 else None
    at_s = _injected_at_s(given[0], exam, late_s, half_life_s) if mbq else None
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
