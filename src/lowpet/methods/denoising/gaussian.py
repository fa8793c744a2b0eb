"""Gaussian smoothing."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.gaussian import smooth
lazy from lowpet.runtime.device import Device


class Gaussian(Filter):
    """Smooths noise away with a Gaussian, at the cost of resolution.

        out = G(image) / G(1)

    G is a 3D convolution with a Gaussian of FWHM fwhm_mm. Dividing by G(1) keeps a
    uniform image uniform up to its edges.
    """

    name = "gaussian"
    reference = "da Costa-Luis 2021, chapter 3"
    mr = "unused"
    uses_gpu = False
    recommended = True
    strength = Strength("fwhm_mm", low=1.0, high=50.0, untuned=4.6)

    fwhm_mm: float | None = Field(None, ge=0, le=100)
    """The Gaussian has this FWHM, in mm. Unless it is given, a study tunes it; elsewhere it is 4.6."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        return smooth(inputs.pets[0].data, self.fwhm_mm or 0.0, inputs.pets[0].voxel_mm)
