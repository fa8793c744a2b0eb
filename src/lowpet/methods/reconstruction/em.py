"""MLEM and OSEM."""

from collections.abc import Iterator
from typing import Any

lazy from torch import Tensor

from lowpet.methods._reconstruction import Iterations, Iterative, Subsets
lazy from lowpet.acquisition.model import AcquisitionModel
lazy from lowpet.recon.em import osem, usable_subsets


class Mlem(Iterative):
    """Classical maximum likelihood, without subsets.

    x' = x / (A^T 1) * A^T(y / (A x + r)), for counts y, system matrix A and background r. It starts from a uniform
    image, and reads high at low counts, since no voxel can be negative.
    """

    name = "mlem"
    reference = "Shepp and Vardi 1982"

    iterations: Iterations = 100

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return osem(model, counts, self.iterations)


class Osem(Iterative):
    """Classical OSEM, as scanners' consoles run it.

    It makes MLEM's update on one subset of the views or events after another. With under 100,000 counts in each it
    takes fewer subsets, and as many updates. It reads high at low counts, since no voxel can be negative.
    """

    name = "osem"
    reference = "Hudson and Larkin 1994"

    iterations: Iterations = 7
    subsets: Subsets = 14

    def iterates(self, model: AcquisitionModel, counts: Tensor) -> Iterator[Tensor]:
        return osem(model, counts, self.iterations, self.subsets)

    def facts(self, counts: Tensor) -> dict[str, Any]:
        return {"SubsetsUsed": [usable_subsets(self.subsets, float(counts.sum()))]}
