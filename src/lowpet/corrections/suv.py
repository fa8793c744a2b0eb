"""Body-weight SUV: concentration * weight / dose, with the dose decayed to the time that the image refers to."""

from dataclasses import replace

import numpy as np

from lowpet.corrections.tracer import Tracer
from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.runtime.warnings import recording, warn, with_warnings

NO_SUV = "there is no SUV"  # how the warning that gives the reason begins
# The share of the dose that an image can hold. The top allows for a site's calibration; a foot holds 1e-3.
_SEEN_SHARE = 1e-5, 1.3
_DISTRIBUTED_S = 300  # after this long, the tracer has left the vein
_MOST_COMMON_SUV = 100  # nine tenths of the activity are never above this


def suv_per_bq_per_ml(tracer: Tracer) -> float | None:
    """The factor from Bq/mL at the scan's start to SUV in g/mL, if dose, its time and weight are known."""
    dose_bq = tracer.dose_at_start_bq
    return 1000 * tracer.weight_kg / dose_bq if dose_bq and tracer.weight_kg else None


def implausibility(image: Image, dose_bq: float) -> str | None:
    """Why this image in Bq/mL cannot come from its dose and weight, if it cannot."""
    facts, mean = image.facts, np.nan_to_num(image.mean_frame().data)
    share = float(mean.sum(dtype=float)) * float(image.voxel_mm.prod()) / 1000 / dose_bq
    distributed = max(facts["FrameTimesStart"]) + facts["FrameDuration"][-1] > facts["InjectionStart"] + _DISTRIBUTED_S
    if share > _SEEN_SHARE[1] or (distributed and share < _SEEN_SHARE[0]):
        return (
            f"the image holds {share * dose_bq / 1e6:.3g} MBq, and of the dose {dose_bq / 1e6:.3g} MBq are left at the "
            "scan's start; check the dose, its unit and the time of injection"
        )
    if distributed and "SUVFactor" in facts:
        suv = blur(mean, 8.0, image.voxel_mm)[::2, ::2, ::2] * np.float32(facts["SUVFactor"])
        if suv[suv > _MOST_COMMON_SUV].sum() > 0.9 * suv.sum():
            return f"nearly all of the activity would have an SUV above {_MOST_COMMON_SUV}; check the weight's unit"
    return None


def with_plausible_dose(image: Image) -> Image:
    """A reconstruction, without its dose and `SUVFactor` if the activity that it shows contradicts them."""
    dose_bq = image.facts.get("DoseAtScanStart")
    if not dose_bq or image.facts["Units"] != "Bq/mL" or (reason := implausibility(image, dose_bq)) is None:
        return image
    with recording() as warnings:
        warn(f"{NO_SUV}, since {reason}")
    dose = "SUVFactor", "DoseAtScanStart", "InjectedRadioactivity", "InjectedRadioactivityUnits", "InjectionStart"
    kept = {key: value for key, value in image.facts.items() if key not in dose}
    return replace(image, facts=with_warnings(kept, warnings))
