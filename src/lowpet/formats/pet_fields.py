"""PET-BIDS's fields: their types, and which of them can be taken from another program's header."""

import logging
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from lowpet.formats.free_text import anonymous, identifies, identifying_words

log = logging.getLogger(__name__)

_LONGEST_TEXT = 1000
_OWN_UNITS = ("Bq/mL", "kBq/mL", "MBq/mL", "g/mL", "SUV", "arbitrary", "counts", "1/cm", "1/mm", "1/m", "1e-4/cm", "HU")
DICOM_UNITS = {  # the defined terms of (0054,1001)
    "BQML": "Bq/mL",
    "GML": "g/mL",
    "CM2ML": "cm2/mL",
    "CNTS": "counts",
    "CPS": "counts/s",
    "PROPCNTS": "arbitrary",
    "PROPCPS": "arbitrary",
    "NONE": "arbitrary",
    "1CM": "1/cm",
    "CM2": "cm2",
    "PCNT": "%",
    "MGMINML": "mg/min/mL",
    "UMOLMINML": "umol/min/mL",
    "UMOLML": "umol/mL",
    "MLMING": "mL/min/g",
    "MLMINML": "mL/min/mL",
    "MLG": "mL/g",
    "MLML": "mL/mL",
    "STDDEV": "standard deviations",
}
_UNITS = {name.lower(): name for name in _OWN_UNITS} | {code.lower(): name for code, name in DICOM_UNITS.items()}
_UNITS |= {"cm-1": "1/cm", "cm^-1": "1/cm", "mm-1": "1/mm", "mm^-1": "1/mm", "hounsfield": "HU", "a.u.": "arbitrary"}


# Each of these returns a value in the type that BIDS wants, or raises a ValueError that says what that is.
def _number(value: Any) -> float:
    try:
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return value if isinstance(value, int) else float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError("a number")


def _percentage(value: Any) -> float:
    if not 0 <= (number := _number(value)) <= 100:
        raise ValueError("a number from 0 to 100")
    return number


def _number_or_unknown(value: Any) -> float | str:
    return "n/a" if str(value).strip().lower() == "n/a" else _number(value)


def _flag(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "1")


def _text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value.strip()) <= _LONGEST_TEXT:
        raise ValueError(f"text of up to {_LONGEST_TEXT} characters")
    return value.strip()


def _compound(value: Any) -> str:
    return _text(str(value) if type(value) is int else value)  # a SNOMED code may be typed as a number


def _units(value: Any) -> str:
    spelled = re.sub(r"/(cc|cm\^?3)$", "/ml", "".join(_text(value).lower().split()))
    return _UNITS.get(spelled, _text(value))


def _time_of_day(value: Any) -> str:
    """A date in front of it is left out."""
    found = re.fullmatch(r"(?:\S+[T ])?([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d)?(?:\.\d+)?Z?", str(value).strip())
    if not found:
        raise ValueError('a time of day in quotes, like "13:05:00"')
    return f"{found[1]:0>2}:{found[2]}{found[3] or ':00'}"


def _task_term(value: Any) -> str:
    if not re.fullmatch(r"https?://([a-z]+\.)?(cognitiveatlas|cogpo)\.org/\S*", _text(value)):
        raise ValueError("an address at cognitiveatlas.org or cogpo.org")
    return _text(value)


type _Kind = Callable[[Any], Any]


def _list_of(kind: _Kind) -> _Kind:
    return lambda value: [kind(item) for item in (value if isinstance(value, list) else [value])]


def _one_or_more(kind: _Kind) -> _Kind:
    return lambda value: _list_of(kind)(value) if isinstance(value, list) else kind(value)


# The fields of BIDS 1.11's PET sidecar, less those that tell the site or the date. The last lines of some kinds have
# the names under which dcm2niix gives the same facts.
_NAMES: dict[_Kind, str] = {
    _units: "Units",
    _compound: """TracerName TracerRadLex TracerSNOMED PharmaceuticalName
        Radiopharmaceutical""",
    _text: """Manufacturer ManufacturersModelName BodyPart TracerRadionuclide ModeOfAdministration AcquisitionMode
        InjectedRadioactivityUnits InjectedMassUnits SpecificRadioactivityUnits TracerMolecularWeightUnits
        InjectedMassPerWeightUnits MolarActivityUnits InfusionSpeedUnits PharmaceuticalDoseUnits
        PharmaceuticalDoseRegimen Anaesthesia ReconMethodName ReconMethodImplementationVersion AttenuationCorrection
        AttenuationCorrectionMethodReference TaskName TaskDescription Instructions
        Modality ReconstructionMethod AttenuationCorrectionMethod DecayCorrection""",
    _number: """InjectedRadioactivity TracerMolecularWeight InjectedMassPerWeight MolarActivity InfusionRadioactivity
        InfusionStart InfusionSpeed InjectedVolume ScanStart InjectionStart InjectionEnd ImageDecayCorrectionTime
        DoseCalibrationFactor
        RadionuclideTotalDose RadionuclideHalfLife RadionuclidePositronFraction""",
    _task_term: "CogAtlasID CogPOID",
    _percentage: "Purity",
    _number_or_unknown: "InjectedMass SpecificRadioactivity",
    _flag: "ImageDecayCorrected NonlinearGradientCorrection",  # BIDS asks the second of an MR that comes with a PET
    _time_of_day: "TimeZero SpecificRadioactivityMeasTime MolarActivityMeasTime",
    _list_of(_number): """FrameTimesStart FrameDuration ReconMethodParameterValues ScaleFactor DecayCorrectionFactor
        PromptRate SinglesRate RandomRate
        DecayFactor FrameReferenceTime""",
    _list_of(_percentage): "ScatterFraction",
    _list_of(_text): "ReconMethodParameterLabels ReconMethodParameterUnits",
    _one_or_more(_number): "ReconFilterSize PharmaceuticalDoseAmount PharmaceuticalDoseTime",
    _one_or_more(_text): "ReconFilterType",
}
FIELDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# Beyond BIDS: what places an image, and what takes it to SUV. The last three hold for one image's values alone.
OF_THE_VALUES = {"SUVType": _text, "SUVFactor": _number, "ActivityFactor": _number}
FIELDS |= {"PatientPosition": _text, "BodyWeight": _number, **OF_THE_VALUES}
# These are written if the user gives them for a dataset, and never taken from a header.
SITE_FIELDS = dict.fromkeys(("InstitutionName", "InstitutionAddress", "InstitutionalDepartmentName"), _text)


def spelling(name: str) -> str:
    """Names that differ only in case and separators are the same field."""
    return re.sub(r"[\s_-]", "", name).lower()


_SPELLED = {spelling(name): name for name in FIELDS} | {"patientweight": "BodyWeight", "bodypartexamined": "BodyPart"}


def safe_facts(fields: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The acquisition's facts among another program's fields, typed as in BIDS. Nothing in them identifies anyone.

    The warnings name `source` and the field, and never the value. Give no folder in it: many are named after patients.
    """
    facts, secrets = {}, identifying_words(fields)
    for key, value in fields.items():
        if (name := _SPELLED.get(spelling(key))) is None or value in (None, "", []):
            continue
        try:
            facts[name] = FIELDS[name](value)
        except ValueError as error:
            if value != "n/a":
                log.warning("%s: %s is left out, because it is not %s", source, name, error)
    if facts.get("Units") in ("n/a", "unknown"):
        del facts["Units"]
    if str(fields.get("BodyWeightUnits", "kg")).lower() != "kg":
        facts.pop("BodyWeight", None)
    return without_identifiers(facts, source, secrets)


def without_identifiers(facts: Mapping[str, Any], source: str, secrets: set[str] | None = None) -> dict[str, Any]:
    """Facts less the fields that identify someone, and less such words in the text of BIDS's fields."""
    kept, secrets = {}, identifying_words(facts) if secrets is None else secrets
    for name, value in facts.items():
        if identifies(name):
            continue
        kept[name] = value
        if name in FIELDS and FIELDS[name] not in (_time_of_day, _task_term):
            items, compound = value if isinstance(value, list) else [value], FIELDS[name] is _compound
            clean = [anonymous(item, secrets, compound=compound) if isinstance(item, str) else item for item in items]
            if clean != items:
                kept[name] = clean if isinstance(value, list) else clean[0]
                log.warning("%s: part of %s is left out, because it could be a name, an ID or a date", source, name)
    return kept
