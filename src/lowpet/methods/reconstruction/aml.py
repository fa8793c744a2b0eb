"""EM without its bias at low counts."""

from collections.abc import Iterator
from typing import Any

lazy from torch import Tensor

from lowpet.methods._cost import Cost, Size
from lowpet.methods._reconstruction import Iterations, Iterative, Subsets
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.recon.aml import aml, sieve_subsets


class Aml(Iterative):
    """OSEM that stays quantitative at low counts and at the bed's ends.

    Sinograms are reconstructed with a lower bound -c below zero, so noise gives negative voxels. For z = x + c,
    z' = z / (A^T 1) * A^T((y + A c) / (A z + r)). Lists of events are reconstructed on a sieve, which smooths where
    counts are sparse. With many counts both come close to OSEM.
    """

    name = "aml"
    reference = "Byrne 1998; Van Slambrouck et al. 2015; Snyder and Miller 1985"
    recommended = True

    iterations: Iterations = 7
    subsets: Subsets = 14

    def cost(self, size: Size) -> Cost:
        return super().cost(size) + Cost(size.data_mb + 6 * size.image_mb, size.projection_s)

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return aml(model, counts, self.iterations, self.subsets)

    def facts(self, counts: Tensor) -> dict[str, Any]:
        events = counts.shape[-2:] == (1, 1)
        return {
            "SubsetsUsed": [sieve_subsets(self.subsets, counts) if events else self.subsets],
            "ReconBiasControl": "sieve" if events else "lower bound below zero",
        }
