"""Filtered back-projection."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import Reconstruction
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.recon.fbp import fbp


class Fbp(Reconstruction):
    """Linear, so its noise has no bias, and its images have negative values."""

    name = "fbp"
    reference = "Ramachandran and Lakshminarayanan 1971; Defrise et al. 1997"
    uses_gpu = False
    needs = "sinograms"

    iterations: int = Field(1, ge=1, le=1)
    psf_mm: float = Field(0.0, ge=0, le=0)
    """It models none."""
    window: Literal["hann", "ramp"] = "hann"
    """A Hann window falls to zero at the highest frequency; the bare ramp is sharper and noisier."""

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        yield fbp(model, counts, self.window == "hann")
