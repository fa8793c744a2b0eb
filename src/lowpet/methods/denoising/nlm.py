"""MR-guided non-local means."""

from typing import Literal

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
from lowpet.scanner.rings import MMR_VOXEL_MM
lazy from lowpet.image.masks import foreground, standardised
lazy from lowpet.image.nlm import guided_means
lazy from lowpet.runtime.device import Device


class Nlm(Filter):
    name = "nlm"
    reference = "Buades et al. 2005; da Costa-Luis 2021, chapter 3"
    mr = "required"
    strength = Strength("omega", low=0.03, high=10.0, untuned=0.5)

    omega: float | None = Field(None, gt=0)
    """The MR difference that still counts as alike, in standard deviations of the MR in the head. Tuned if left out."""
    width: Literal[3, 5, 7, 9, 11] = 5
    """Of the box, in voxels of 2.09 mm. Other voxels get the nearest box of the same size in mm."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        pet = inputs.pets[0]
        assert inputs.mr is not None and self.omega is not None
        widths = 2 * (self.width * MMR_VOXEL_MM / pet.voxel_mm // 2).clip(1, 10).astype(int) + 1
        return guided_means(pet.data, standardised(inputs.mr.data, foreground(pet)), self.omega, widths, device)
