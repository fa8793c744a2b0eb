"""OSEM of the rebinned slices, which the 2D methods are ranked against."""

from collections.abc import Callable

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._filter import Strength
from lowpet.methods.reconstruction._from_counts import FromSlices
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.projectors.psf import spread
lazy from lowpet.recon.em import last, osem
lazy from lowpet.recon.problem import Problem


class Osem2d(FromSlices, Regularised):
    name = "osem-2d"
    reference = "Hudson and Larkin 1994"
    mr = "unused"
    strength = Strength("fwhm_mm", low=1.0, high=30.0, untuned=0.0)

    iterations: int = Field(8, ge=1, le=10_000)
    subsets: int = Field(6, ge=1, le=252)
    fwhm_mm: float | None = Field(0.0, ge=0, le=200)
    """Of a Gaussian filter within each slice; null tunes it."""

    def solver(self, problem: Problem) -> Callable[[float], Tensor]:
        image, projector = (
            last(osem(problem.model, problem.counts, self.iterations, self.subsets)),
            problem.model.projector,
        )
        return lambda fwhm_mm: spread(image, (fwhm_mm, fwhm_mm, 0.0), projector.grid.voxel_mm, projector.device)
