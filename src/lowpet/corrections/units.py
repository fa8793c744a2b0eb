"""Any quantitative image in Bq/mL or body-weight SUV, from its facts.

The facts have PET-BIDS's names. Five more are read: `SUVFactor` and `ActivityFactor`, which take the image's values
to body-weight SUV and to Bq/mL; `SUVType`, as in DICOM; `BodyWeight` in kg; and `RadionuclideHalfLife` in seconds.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lowpet.corrections.calibration import decay_correction
from lowpet.corrections.nuclides import nuclide_name
from lowpet.corrections.tracer import Tracer
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError
from lowpet.scanner.frame import Frame
lazy from lowpet.corrections.suv import NO_SUV, implausibility, suv_per_bq_per_ml

Facts = dict[str, Any]

_BQ = {"bq": 1.0, "kbq": 1e3, "mbq": 1e6, "gbq": 1e9, "uci": 3.7e4, "mci": 3.7e7}
_BQ_PER_ML = {f"{name}/ml": factor for name, factor in _BQ.items()}
_OF_THE_VALUES = "SUVFactor", "ActivityFactor", "SUVType"


def quantified(image: Image, suv: bool) -> Image:
    """The image in body-weight SUV (g/mL) if `suv`, and otherwise in Bq/mL. It refuses if the facts do not allow it.

    SUV = concentration * weight / dose, with the dose decayed to the time that the concentration refers to. A
    concentration keeps its decay state. One that is made from an SUV is decay-corrected.
    """
    facts, to_bq, to_suv = image.facts, activity_factor(image.facts), _stated_suv_factor(image.facts)
    if to_bq is None and to_suv is None:
        raise InputError(_why_not_quantitative(facts))
    kept = {key: value for key, value in facts.items() if key not in _OF_THE_VALUES}
    if suv:
        factor = suv_factor(facts)
        if to_bq is not None:
            _check_against_activity(image, to_bq, factor)
        if weight_kg := tracer_of(facts).weight_kg:  # the way back to Bq/mL needs it
            kept["BodyWeight"] = weight_kg
        return replace(image, data=_scaled(image, factor), facts=_decay_corrected(kept) | {"Units": "g/mL"})
    if to_bq is None:
        assert to_suv is not None
        kept = _decay_corrected(kept)
        to_bq = to_suv / float(_suv_per_bq_per_ml(kept)[0])
    kept |= {"Units": "Bq/mL"} | ({"SUVFactor": to_suv / to_bq} if to_suv else {})
    return replace(image, data=_scaled(image, np.array([to_bq])), facts=kept)


def activity_factor(facts: Facts) -> float | None:
    """The factor from the image's values to Bq/mL, if that needs no dose."""
    return _BQ_PER_ML.get(str(facts.get("Units")).lower()) or _positive(facts, "ActivityFactor")


def suv_factor(facts: Facts) -> np.ndarray:
    """The factor from the image's values to body-weight SUV: one, or one for each frame. It refuses impossible ones."""
    if str(facts.get("AttenuationCorrection", "")).lower() == "none":
        raise InputError("the image is not corrected for attenuation, so it has no SUV; give the corrected series")
    to_bq, stated = activity_factor(facts), _stated_suv_factor(facts)
    if stated is None:
        if to_bq is None:
            raise InputError(_why_not_quantitative(facts))
        return to_bq * _suv_per_bq_per_ml(facts)
    if str(facts.get("Units")).lower() in _BQ_PER_ML:
        _checked_tracer(facts)
    elif stated != 1:  # the dose is in the values already
        Tracer(weight_kg=_number(facts, "BodyWeight")).check()
    return np.array([stated])


def tracer_of(facts: Facts) -> Tracer:
    """The injection, timed from `reference_time_s`. A weight that is not stated may follow from `SUVFactor`."""
    dose, per_unit = _number(facts, "InjectedRadioactivity"), str(facts.get("InjectedRadioactivityUnits")).lower()
    injection_s, reference_s = _number(facts, "InjectionStart"), reference_time_s(facts)
    tracer = Tracer(
        nuclide_name(str(facts.get("TracerRadionuclide"))),
        _positive(facts, "RadionuclideHalfLife"),
        injected_bq=dose * _BQ[per_unit] if dose and per_unit in _BQ else None,
        injected_at_s=None if injection_s is None or reference_s is None else injection_s - reference_s,
        weight_kg=_number(facts, "BodyWeight") or None,
    )
    if tracer.half_life_s is None:
        tracer = tracer.completed()
    to_bq, to_suv = activity_factor(facts), _positive(facts, "SUVFactor")
    dose_bq = tracer.dose_at_start_bq or _positive(facts, "DoseAtScanStart")
    if tracer.weight_kg is None and to_bq and to_suv and dose_bq and facts.get("ImageDecayCorrected"):
        return replace(tracer, weight_kg=to_suv / to_bq * dose_bq / 1000)
    return tracer


def reference_time_s(facts: Facts) -> float | None:
    """The time to which the image is decay-corrected; for an image that is not, the scan's start."""
    if facts.get("ImageDecayCorrected") not in (True, False):  # the text "false" is neither
        return None
    if facts["ImageDecayCorrected"]:
        return _number(facts, "ImageDecayCorrectionTime")
    return _number(facts, "ScanStart") or 0.0


def _number(facts: Facts, key: str) -> float | None:
    value = facts.get(key)
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None


def _positive(facts: Facts, key: str) -> float | None:
    return value if (value := _number(facts, key)) and value > 0 else None


def _stated_suv_factor(facts: Facts) -> float | None:
    if str(facts.get("Units")).lower() in ("g/ml", "suv") and facts.get("SUVType", "BW") == "BW":
        return 1.0
    return _positive(facts, "SUVFactor")


def _why_not_quantitative(facts: Facts) -> str:
    if "SUVType" in facts:
        return (
            f"the image is an SUV of type {facts['SUVType']}, and the patient's weight, height or sex, which turn it "
            "into body-weight SUV, are missing or impossible; export it with them, or in Bq/mL"
        )
    if "Units" not in facts:
        return "the image does not state its units; give 'Units' in its sidecar, such as Bq/mL, kBq/mL or g/mL"
    lacking = f", as it is not corrected for {', '.join(facts['Uncorrected'])}" if facts.get("Uncorrected") else ""
    return f"the image's units are {facts['Units']!r}, with no factor to Bq/mL or SUV{lacking}; give a calibrated image"


def _frames_s(facts: Facts) -> tuple[np.ndarray, np.ndarray] | None:
    """The frames' starts and durations."""
    try:
        times_s = np.array([np.ravel(facts.get(key, [])) for key in ("FrameTimesStart", "FrameDuration")], float)
    except TypeError, ValueError:
        return None
    return (times_s[0], times_s[1]) if times_s.size and np.isfinite(times_s).all() and times_s[1].min() > 0 else None


def _checked_tracer(facts: Facts) -> Tracer:
    (tracer := tracer_of(facts)).check()
    if tracer.injected_at_s and (frames := _frames_s(facts)):
        late_s = facts["InjectionStart"] - np.add(*frames).max()
        if late_s > 0:
            raise InputError(f"the injection is {late_s / 60:.3g} min after the scan's end; check its date and time")
    return tracer


def _suv_per_bq_per_ml(facts: Facts) -> np.ndarray:
    tracer, frames, corrected = _checked_tracer(facts), _frames_s(facts), facts.get("ImageDecayCorrected")
    needed = {
        "the dose (InjectedRadioactivity and its units)": tracer.injected_bq,
        "the time of injection (InjectionStart)": _number(facts, "InjectionStart"),
        "the nuclide (TracerRadionuclide or RadionuclideHalfLife)": tracer.half_life_s,
        "the patient's weight (BodyWeight)": tracer.weight_kg,
        "the decay correction (ImageDecayCorrected and ImageDecayCorrectionTime)": reference_time_s(facts),
        "the frames' times (FrameTimesStart and FrameDuration)": frames if corrected in (False, 0) else True,
    }
    if missing := [name for name, value in needed.items() if value is None]:
        if reasons := [text for text in facts.get("Warnings", []) if NO_SUV in text]:
            raise InputError(reasons[0])
        raise InputError(
            f"going between Bq/mL and SUV needs what the image does not state: {'; '.join(missing)}. "
            "Export it with that, or add it to the sidecar of a NIfTI copy"
        )
    factor = np.array([suv_per_bq_per_ml(tracer)])
    if corrected or frames is None:
        return factor
    return factor * decay_factors(tracer, frames[0] - reference_time_s(facts), frames[1])


def decay_factors(tracer: Tracer, starts_s: np.ndarray, durations_s: np.ndarray) -> np.ndarray:
    """For each frame, the activity at time zero over the mean activity in the frame."""
    spans_ms = zip(np.rint(1000 * starts_s).astype(int), np.ceil(1000 * durations_s).astype(int), strict=True)
    return np.array([decay_correction(tracer, Frame(start, start + length)) for start, length in spans_ms])


def _decay_corrected(facts: Facts) -> Facts:
    """The facts of an SUV: dividing by the decayed dose corrects for decay."""
    if facts.get("ImageDecayCorrected") and reference_time_s(facts) is not None:
        return facts
    kept = {key: value for key, value in facts.items() if key != "DecayCorrectionFactor"}
    return kept | {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": _number(facts, "ScanStart") or 0.0}


def _check_against_activity(image: Image, to_bq: float, to_suv: np.ndarray) -> None:
    """Refuse a dose or weight that is possible in itself, and that the activity in the image contradicts."""
    dose_bq, frames = tracer_of(image.facts).dose_at_start_bq, _frames_s(image.facts)
    if frames and dose_bq:
        mean = image.mean_frame()
        facts = {
            "SUVFactor": float(to_suv[0]) / to_bq,
            "InjectionStart": image.facts["InjectionStart"],
            "FrameTimesStart": frames[0],
            "FrameDuration": frames[1],
        }
        if reason := implausibility(Image(mean.data * np.float32(to_bq), mean.affine, facts), dose_bq):
            raise InputError(f"{NO_SUV}, since {reason}")


def _scaled(image: Image, factors: np.ndarray) -> np.ndarray:
    if len(factors) not in (1, count := math.prod(image.data.shape[3:])):
        raise InputError(f"FrameTimesStart has {len(factors)} values, and the image {count} frames; give one for each")
    return image.data * factors.astype(np.float32)
