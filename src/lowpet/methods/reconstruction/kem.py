"""Kernel EM."""

from collections.abc import Callable

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._filter import Strength
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.image.masks import standardised
lazy from lowpet.recon.em import last
lazy from lowpet.recon.neighbours import Neighbours
lazy from lowpet.recon.priors import Kernel, kernel_em
lazy from lowpet.recon.problem import Problem


class Kem(Regularised):
    name = "kem"
    reference = "Wang and Qi 2015"
    mr = "required"
    strength = Strength("neighbours", low=3, high=125, untuned=30, whole=True, tolerance=0.2)

    iterations: int = Field(14, ge=1, le=10_000)
    subsets: int = Field(7, ge=1, le=252)
    neighbours: int | None = Field(None, ge=1, le=125)
    """Of the 125 voxels round each, how many to use. Tuned, or found from held-out counts, if left out."""
    patch_radius: int = Field(1, ge=0, le=2)
    """Of the cube of MR voxels that is compared."""
    sigma: float = Field(1.0, gt=0)
    """Of the weights, in standard deviations of the MR."""

    def solver(self, problem: Problem) -> Callable[[float], Tensor]:
        assert problem.mr is not None
        guide = standardised(problem.mr, problem.core)

        def solve(count: float) -> Tensor:
            rows = Neighbours.alike(guide, problem.body, round(count), 2, self.patch_radius, self.sigma, itself=True)
            return last(kernel_em(problem.model, problem.counts, Kernel(rows), self.iterations, self.subsets))

        return solve
