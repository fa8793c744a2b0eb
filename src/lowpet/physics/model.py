"""What the scanner is expected to count, given an image."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from lowpet.errors import InputError
from lowpet.physics.projector import Projector
from lowpet.physics.psf import spread


@dataclass(frozen=True, eq=False)
class AcquisitionModel:
    """expected = factors * project(psf(x)) + background

    `factors` is scale * norm * attenuation, where the one scale carries duration, decay, calibration and the
    sampled fraction, so that x is always in the same units. `background` is randoms plus scatter, in counts.
    Both are sinograms of the projector. Images (..., x, y, z) and counts may have leading batch axes.
    """

    projector: Projector
    factors: Tensor
    background: Tensor
    psf_mm: float = 0.0
    views: slice | None = None  # of a subset, within the model it was taken from

    def forward(self, image: Tensor) -> Tensor:
        """The expected true counts: the linear part of the model."""
        return self.projector.forward(self._psf(image)).mul_(self.factors)

    def adjoint(self, sinogram: Tensor) -> Tensor:
        """The transpose of `forward`."""
        return self._psf(self.projector.adjoint(self.factors * sinogram))

    def expected(self, image: Tensor) -> Tensor:
        """The expected prompts."""
        return self.forward(image).add_(self.background)

    def adjoint_of_ratio(self, image: Tensor, counts: Tensor) -> Tensor:
        """`adjoint(counts / expected(image))`, in one pass."""
        return self._psf(self.projector.adjoint_of_ratio(self._psf(image), counts, self.factors, self.background))

    @cached_property
    def sensitivity(self) -> Tensor:
        """The true counts expected from one unit of activity in each voxel."""
        return self._psf(self.projector.adjoint(self.factors))

    @property
    def support(self) -> Tensor:
        """1 in the voxels that can hold activity, else 0."""
        disc = torch.from_numpy(self.projector.support).to(self.factors)
        return disc[..., None].expand(self.projector.grid.shape)

    def subset(self, index: int, count: int) -> "AcquisitionModel":
        """Every `count`-th view, from view `index`. Its sinograms share this model's memory."""
        views = self.projector.sinogram_shape[0]
        if not 0 <= index < count <= views:
            raise InputError(f"subsets: {count} is not between 1 and the number of views, {views}")
        chosen = slice(index, None, count)
        factors, background = self.factors[..., chosen, :, :], self.background[..., chosen, :, :]
        return AcquisitionModel(self.projector.views(chosen), factors, background, self.psf_mm, chosen)

    def select(self, counts: Tensor) -> Tensor:
        """The part of the whole model's counts that belongs to this subset."""
        return counts if self.views is None else counts[..., self.views, :, :]

    def scaled(self, fraction: float) -> "AcquisitionModel":
        """The model for a random fraction of the same counts."""
        return replace(self, factors=self.factors * fraction, background=self.background * fraction)

    def _psf(self, image: Tensor) -> Tensor:
        return spread(image, self.psf_mm, self.projector.grid.voxel_mm, self.projector.device)
