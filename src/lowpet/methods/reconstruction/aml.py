"""EM without its bias at low counts."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import Reconstruction
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.recon.aml import aml, sieve_subsets


class Aml(Reconstruction):
    """OSEM that stays quantitative at low counts and at the bed's ends.

    Sinograms are reconstructed with a lower bound below zero, so noise gives negative voxels. Lists of events are
    reconstructed on a sieve, which smooths where counts are sparse. With many counts both come close to OSEM.
    """

    name = "aml"
    reference = "Byrne 1998; Van Slambrouck et al. 2015; Snyder and Miller 1985"

    iterations: int = Field(7, ge=1, le=10_000)
    subsets: int = Field(14, ge=1, le=252)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return aml(model, counts, self.iterations, self.subsets)

    def facts(self, counts: Tensor) -> dict[str, Any]:
        events = counts.shape[-2:] == (1, 1)
        return {
            "SubsetsUsed": [sieve_subsets(self.subsets, counts) if events else self.subsets],
            "ReconBiasControl": "sieve" if events else "lower bound below zero",
        }
