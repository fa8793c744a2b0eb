"""Kernel EM."""

from collections.abc import Callable, Sequence

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import Iterations, Subsets, picked
from lowpet.methods._tuned import Strength
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.image.masks import standardised
lazy from lowpet.recon.kernel_em import KernelMatrix, kernel_em
lazy from lowpet.recon.neighbours import Neighbours
lazy from lowpet.recon.problem import Problem


class Kem(Regularised):
    """Builds the image from MR-shaped basis functions.

    The image is x = K a, and OSEM finds the coefficients a. Row j of K has Gaussian weights on the voxels of a 5x5x5
    window whose MR patches are most like that of voxel j, and sums to 1.
    """

    name = "kem"
    reference = "Wang and Qi 2015"
    mr = "required"
    strength = Strength("neighbours", low=3, high=125, untuned=30, whole=True, tolerance=0.2)

    iterations: Iterations = 14
    subsets: Subsets = 7
    neighbours: int | None = Field(None, ge=1, le=125)
    """It uses this many of the window's 125 voxels. If left out it is tuned, or found from held-out counts."""
    patch_radius: int = Field(1, ge=0, le=2)
    """The cubes of MR voxels that are compared have this radius."""
    sigma: float = Field(1.0, gt=0)
    """The weights have this width, in standard deviations of the MR."""

    def solver(self, problem: Problem, iterations: Sequence[int]) -> Callable[[float], list[Tensor]]:
        assert problem.mr is not None
        guide = standardised(problem.mr, problem.core)

        def solve(count: float) -> list[Tensor]:
            rows = Neighbours.most_similar(
                guide, problem.body, round(count), 2, self.patch_radius, self.sigma, itself=True
            )
            iterates = kernel_em(problem.model, problem.counts, KernelMatrix(rows), self.iterations, self.subsets)
            return picked(iterates, iterations)

        return solve
