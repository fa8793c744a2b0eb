"""Filtered back-projection."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from lowpet.methods._reconstruction import Reconstruction

if TYPE_CHECKING:
    from torch import Tensor

    from lowpet.physics.model import AcquisitionModel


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
        from lowpet.recon.fbp import fbp

        yield fbp(model, counts, self.window == "hann")
