"""Richardson-Lucy deconvolution."""

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
lazy from lowpet.image.richardson_lucy import deconvolved
lazy from lowpet.runtime.device import Device


class RichardsonLucy(Filter):
    """Sharpens an image by deconvolving a Gaussian blur.

        x <- x G(image / G(x)) / G(1)

    G is a 3D convolution with a Gaussian of FWHM fwhm_mm, and x starts uniform. The
    first iteration smooths; later ones sharpen, and amplify noise too. The result
    is never negative.
    """

    name = "richardson-lucy"
    reference = "Richardson 1972; Lucy 1974"
    mr = "unused"
    uses_gpu = False
    strength = Strength("iterations", low=1, high=100, untuned=10, whole=True)

    iterations: int | None = Field(None, ge=1, le=10_000)
    """The update runs this many times. Unless it is given, a study tunes it; elsewhere it is 10."""
    fwhm_mm: float = Field(4.5, gt=0, le=30)
    """The Gaussian blur to undo has this FWHM, in mm."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        assert self.iterations is not None
        return deconvolved(inputs.pets[0].data, self.fwhm_mm, inputs.pets[0].voxel_mm, self.iterations)
