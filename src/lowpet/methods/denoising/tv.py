"""Total-variation denoising."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.masks import foreground
lazy from lowpet.image.total_variation import total_variation
lazy from lowpet.runtime.device import Device


class TotalVariation(Filter):
    """Removes noise but keeps sharp edges, by penalising total variation.

        out = argmin_u sum (u - image)^2 / 2 + weight_mm s sum |grad u|

    The gradient is per mm, and s is the image's standard deviation in the head, so
    the weight holds for any unit of activity. A large weight gives flat patches and
    lowers the contrast of small lesions.
    """

    name = "tv"
    reference = "Rudin et al. 1992; Beck and Teboulle 2009"
    mr = "unused"
    uses_gpu = False
    strength = Strength("weight_mm", low=0.02, high=10.0, untuned=0.4)

    weight_mm: float | None = Field(None, ge=1e-4, le=100)
    """Total variation has this weight, in mm. Unless it is given, a study tunes it; elsewhere it is 0.4."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        pet = inputs.pets[0]
        assert self.weight_mm is not None
        scale = float(pet.data[foreground(pet)].std()) or 1.0
        # The minimum never lies below the image's own, but the last step can, slightly.
        return (scale * total_variation(pet.data / scale, self.weight_mm, pet.voxel_mm)).clip(min=pet.data.min())
