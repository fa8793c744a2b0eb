"""MR-guided non-local means."""

from typing import Literal

from pydantic import Field
lazy import numpy as np

from lowpet.methods._denoiser import Inputs, Model
from lowpet.methods._filter import Filter, Strength
from lowpet.scanner.rings import MMR_VOXEL_MM
lazy from lowpet.image.masks import foreground, standardised
lazy from lowpet.image.nlm import guided_nlm
lazy from lowpet.runtime.device import Device


class Nlm(Filter):
    """Smooths within tissues but not across their edges (non-local means).

        out[j] = sum_i w[i, j] pet[i] / sum_i w[i, j]
        w[i, j] = exp(-(mr[i] - mr[j])^2 / (2 omega^2))

    The sums run over a box around voxel j. Single MR voxels are compared, not
    patches. A lesion that the MR does not show is blurred into the tissue around
    it.
    """

    name = "nlm"
    reference = "Buades et al. 2005; da Costa-Luis 2021, chapter 3"
    mr = "required"
    strength = Strength("omega", low=0.03, high=10.0, untuned=0.5)

    omega: float | None = Field(None, gt=0)
    """MR values this far apart still count as alike, in standard deviations of the MR in the head.

    Unless it is given, a study tunes it; elsewhere it is 0.5.
    """
    width: Literal[3, 5, 7, 9, 11] = 5
    """The box is this many voxels of 2.09 mm wide. Other voxel sizes get the odd width that is nearest in mm."""

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        pet = inputs.pets[0]
        assert inputs.mr is not None and self.omega is not None
        widths = 2 * (self.width * MMR_VOXEL_MM / pet.voxel_mm // 2).clip(1, 10).astype(int) + 1
        return guided_nlm(pet.data, standardised(inputs.mr.data, foreground(pet)), self.omega, widths, device)
