"""Richardson-Lucy deconvolution."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.richardson_lucy import deconvolved
lazy from lowpet.runtime.device import Device


class RichardsonLucy(Filter):
    name = "richardson-lucy"
    reference = "Richardson 1972; Lucy 1974"
    mr = "unused"
    uses_gpu = False
    strength = Strength("iterations", low=1, high=100, untuned=10, whole=True)

    iterations: int | None = Field(None, ge=1, le=10_000)
    """The first smooths, and later ones sharpen. Tuned if left out."""
    fwhm_mm: float = Field(4.5, gt=0, le=30)
    """Of the Gaussian blur to undo."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        assert self.iterations is not None
        return deconvolved(inputs.pets[0].data, self.fwhm_mm, inputs.pets[0].voxel_mm, self.iterations)
