"""Gaussian smoothing."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.gaussian import smooth
lazy from lowpet.runtime.device import Device


class Gaussian(Filter):
    name = "gaussian"
    reference = "da Costa-Luis 2021, chapter 3"
    mr = "unused"
    uses_gpu = False
    strength = Strength("fwhm_mm", low=1.0, high=50.0, untuned=4.6)

    fwhm_mm: float | None = Field(None, ge=0, le=100)
    """Tuned if left out."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        return smooth(inputs.pets[0].data, self.fwhm_mm or 0.0, inputs.pets[0].voxel_mm)
