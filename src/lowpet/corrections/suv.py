"""Body-weight SUV: concentration * weight / dose, with the dose decayed to the time that the image refers to."""

import numpy as np

from lowpet.corrections.tracer import Tracer
from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.runtime.errors import InputError
from lowpet.runtime.warnings import recording, warn, with_warnings

# The share of the dose that an image can hold. The top allows for a site's calibration; a foot holds 1e-3.
_SEEN_SHARE = 1e-5, 1.3
_SPREAD_S = 300  # after this long, the tracer has left the vein
_MOST_COMMON_SUV = 100  # nine tenths of the activity are never above this


def suv_per_bq_per_ml(tracer: Tracer) -> float | None:
    """The factor from Bq/mL at the scan's start to SUV in g/mL, if dose, its time and weight are known."""
    dose_bq = tracer.dose_at_start_bq
    return 1000 * tracer.weight_kg / dose_bq if dose_bq and tracer.weight_kg else None


def _implausible(image: Image, dose_bq: float) -> str | None:
    """Why this image in Bq/mL cannot come from its dose and weight, if it cannot."""
    facts, mean = image.facts, image.mean_frame()
    share = float(mean.data.sum(dtype=float)) * float(mean.voxel_mm.prod()) / 1000 / dose_bq
    spread = max(facts["FrameTimesStart"]) + facts["FrameDuration"][-1] > facts["InjectionStart"] + _SPREAD_S
    if share > _SEEN_SHARE[1] or (spread and share < _SEEN_SHARE[0]):
        return (
            f"the image holds {share * dose_bq / 1e6:.3g} MBq, and of the dose {dose_bq / 1e6:.3g} MBq are left at the "
            "scan's start; check the dose, its unit and the time of injection"
        )
    if spread and "SUVFactor" in facts:
        suv = blur(mean.data, 8.0, mean.voxel_mm)[::2, ::2, ::2] * np.float32(facts["SUVFactor"])
        if suv[suv > _MOST_COMMON_SUV].sum() > 0.9 * suv.sum():
            return f"nearly all of the activity would have an SUV above {_MOST_COMMON_SUV}; check the weight's unit"
    return None


def with_plausible_dose(image: Image) -> Image:
    """A reconstruction, without its dose and `SUVFactor` if the activity that it shows contradicts them."""
    dose_bq = image.facts.get("DoseAtScanStart")
    if not dose_bq or image.facts["Units"] != "Bq/mL" or (reason := _implausible(image, dose_bq)) is None:
        return image
    with recording() as warnings:
        warn(f"there is no SUV, since {reason}")
    dose = "SUVFactor", "DoseAtScanStart", "InjectedRadioactivity", "InjectedRadioactivityUnits", "InjectionStart"
    kept = {key: value for key, value in image.facts.items() if key not in dose}
    return Image(image.data, image.affine, with_warnings(kept, warnings))


def in_suv(image: Image) -> Image:
    """An image in Bq/mL as SUV."""
    if "SUVFactor" not in image.facts:
        reasons = [text for text in image.facts.get("Warnings", []) if text.startswith("there is no SUV")]
        raise InputError(reasons[0] if reasons else "SUV needs an image in Bq/mL, the dose and its time, and a weight")
    facts = {key: value for key, value in image.facts.items() if key != "SUVFactor"}
    return Image(image.data * np.float32(image.facts["SUVFactor"]), image.affine, facts | {"Units": "g/mL"})
