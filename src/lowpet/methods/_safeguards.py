"""What is done to every network's result, whatever its weights, before it is given out."""

from dataclasses import replace

import numpy as np

from lowpet.image.extremes import Split
from lowpet.image.gaussian import confined
from lowpet.image.guard import guarded
from lowpet.image.image import Image
from lowpet.image.masks import support
from lowpet.image.noise import generous_half_width
from lowpet.methods._denoiser import Estimate
from lowpet.methods.keepnet.validity import Smoothed

_LEAK_MM = 10.0  # the FWHM over which activity that left a mask is given back


def safeguarded(estimate: Estimate, pet: Image, split: Split) -> tuple[Estimate, dict[str, float]]:
    """An estimate with all that `pet` clearly shows, and with no activity outside its mask; and what that took.

    The estimate was made from `split.ordinary`, and is held to that, so the guard meets no high contrast. The excess
    is added afterwards. A voxel's interval grows by as much as the two moved it, up to the input's own roughness there.
    """
    mask, voxel_ml = support(pet.data), float(pet.voxel_mm.prod()) / 1e3
    image = confined(np.nan_to_num(estimate.image, posinf=0, neginf=0), mask, _LEAK_MM, pet.voxel_mm)
    held, bypassed = guarded(image, split.ordinary), pet.data > split.ordinary.data
    restored, spared = np.abs(held.image - image), np.count_nonzero(bypassed | (held.weight > 0))
    half_width, fallback = estimate.half_width, estimate.fallback
    if half_width is not None:
        wider = np.minimum(restored + split.excess, generous_half_width(pet)) if spared else 0
        half_width = (np.nan_to_num(half_width) + wider) * mask
    if isinstance(estimate, Smoothed) and spared:
        fallback = f"{fallback}, and by less in {spared * voxel_ml:.1f} mL round clear features"
    record = {
        "restored_ml": round(float(held.weight.sum(dtype=float)) * voxel_ml, 2),
        "restored_percent": round(100 * float(restored.sum(dtype=float) / (np.abs(pet.data).sum(dtype=float) or 1)), 3),
        "bypassed_ml": round(int(np.count_nonzero(bypassed)) * voxel_ml, 2),
    }
    image = confined(held.image + split.excess, mask, _LEAK_MM, pet.voxel_mm)
    return replace(estimate, image=image, half_width=half_width, fallback=fallback), record
