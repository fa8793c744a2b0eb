"""Total-variation denoising."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.masks import foreground
lazy from lowpet.image.total_variation import total_variation
lazy from lowpet.runtime.device import Device


class TotalVariation(Filter):
    name = "tv"
    reference = "Rudin et al. 1992; Beck and Teboulle 2009"
    mr = "unused"
    uses_gpu = False
    strength = Strength("weight_mm", low=0.02, high=10.0, untuned=0.4)

    weight_mm: float | None = Field(None, ge=1e-4, le=100)
    """Of the gradient's length, as a multiple of the image's standard deviation in the head. Tuned if left out."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        pet = inputs.pets[0]
        assert self.weight_mm is not None
        scale = float(pet.data[foreground(pet)].std()) or 1.0
        # The minimum never lies below the image's own, but the last step can, slightly.
        return (scale * total_variation(pet.data / scale, self.weight_mm, pet.voxel_mm)).clip(min=pet.data.min())
