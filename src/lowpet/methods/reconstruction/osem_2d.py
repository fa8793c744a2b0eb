"""OSEM of the rebinned slices."""

from collections.abc import Callable, Sequence

from pydantic import Field
lazy from torch import Tensor

from lowpet.methods._reconstruction import Iterations, Subsets, picked
from lowpet.methods._tuned import Strength
from lowpet.methods.reconstruction._guided import Segments
from lowpet.methods.reconstruction._regularised import Regularised
lazy from lowpet.projectors.psf import apply_psf
lazy from lowpet.recon.em import osem
lazy from lowpet.recon.problem import Problem


class Osem2d(Regularised):
    """The baseline that the 2D networks are ranked against.

    It is OSEM of each slice, from the counts rebinned to 2D.
    """

    name = "osem-2d"
    reference = "Hudson and Larkin 1994"
    purpose = "Reconstructions"
    strength = Strength("fwhm_mm", low=1.0, high=30.0, untuned=0.0)

    segments: Segments = 1
    iterations: Iterations = 8
    subsets: Subsets = 6
    fwhm_mm: float | None = Field(0.0, ge=0, le=200)
    """Each slice is smoothed by a Gaussian of this FWHM; null tunes it."""

    @property
    def rebinned(self) -> bool:
        return True

    def solver(self, problem: Problem, iterations: Sequence[int]) -> Callable[[float], list[Tensor]]:
        images = picked(osem(problem.model, problem.counts, self.iterations, self.subsets), iterations)
        voxel_mm, device = problem.model.projector.grid.voxel_mm, problem.model.projector.device
        return lambda fwhm_mm: [apply_psf(image, (fwhm_mm, fwhm_mm, 0.0), voxel_mm, device) for image in images]
