"""What the scanner is expected to count, given an image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from lowpet.projectors.lines import LineProjector
from lowpet.projectors.psf import Width, apply_psf
from lowpet.runtime.errors import InputError
from lowpet.runtime.tensors import as_tensor

DATA_AXES = (-3, -2, -1)


def _like(given: np.ndarray | Tensor, result: Tensor) -> Any:
    return result if isinstance(given, Tensor) else result.cpu().numpy()


class Basis(Protocol):
    """A linear map from coefficients to an image of the same shape."""

    def forward(self, coefficients: Tensor) -> Tensor: ...
    def adjoint(self, image: Tensor) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class AllLines:
    """Sums over every line that could have counted, for a model that holds only those that did."""

    sensitivity: Callable[[], Tensor]  # before the PSF and `share`; slow, so left until it is needed
    background: Callable[[], float]
    share: float = 1.0


@dataclass(frozen=True, eq=False)
class AcquisitionModel:
    """expected = factors * project(psf(x)) + background

    `factors` is scale * norm * attenuation, where the one scale carries duration, decay, calibration and the
    sampled fraction, so that x is always in the same units. `background` is randoms plus scatter, in counts.
    Both are data of the projector: sinograms, or a value for each event. Images (..., x, y, z) and counts may have
    leading batch axes. An array gives an array, and a tensor a tensor on the model's device.
    """

    projector: LineProjector
    factors: Tensor
    background: Tensor
    psf_mm: Width = 0.0
    all_lines: AllLines | None = None
    basis: Basis | None = None  # with one, x is its coefficients
    views: slice | None = None  # of a subset, within the model it was taken from

    @property
    def image_shape(self) -> tuple[int, int, int]:
        return self.projector.grid.shape

    def forward[Array: (np.ndarray, Tensor)](self, image: Array) -> Array:
        """The expected true counts: the linear part of the model."""
        return _like(image, self._trues(image))

    def adjoint[Array: (np.ndarray, Tensor)](self, sinogram: Array) -> Array:
        """The transpose of `forward`."""
        data = self._taken(sinogram, self.projector.sinogram_shape)
        return _like(sinogram, self._back(self.projector.adjoint(self.factors * data)))

    def expected[Array: (np.ndarray, Tensor)](self, image: Array) -> Array:
        """The expected prompts."""
        return _like(image, self._trues(image).add_(self.background))

    def adjoint_of_ratio[Array: (np.ndarray, Tensor)](self, image: Array, counts: np.ndarray | Tensor) -> Array:
        """`adjoint(counts / expected(image))`, in one pass."""
        data = self._taken(counts, self.projector.sinogram_shape), self.factors, self.background
        return _like(image, self._back(self.projector.adjoint_of_ratio(self._seen(image), *data)))

    @cached_property
    def sensitivity(self) -> Tensor:
        """The true counts expected from one unit of activity in each voxel."""
        if self.all_lines:
            return self._back(self.all_lines.sensitivity().to(self.factors) * self.all_lines.share)
        for parts in self._subsets.values():
            if all("sensitivity" in vars(part) for part in parts):  # they have it already
                return sum((part.sensitivity for part in parts[1:]), parts[0].sensitivity)
        return self._back(self.projector.adjoint(self.factors))

    @property
    def background_total(self) -> Tensor:
        if self.all_lines:
            return self.background.new_full((1, 1, 1), self.all_lines.background() * self.all_lines.share)
        return self.background.sum(DATA_AXES, keepdim=True)

    @property
    def support(self) -> Tensor:
        """1 in the voxels that can hold activity, else 0."""
        disc = torch.from_numpy(self.projector.support).to(self.factors)
        return disc[..., None].expand(self.projector.grid.shape)

    def subset(self, index: int, count: int) -> AcquisitionModel:
        """Every `count`-th view or event, from number `index`. Its data share this model's memory."""
        views = max(self.projector.sinogram_shape[0], 1)
        if not 0 <= index < count <= views:
            raise InputError(f"subsets: {count} is not between 1 and the number of views, {views}")
        chosen = slice(index, None, count)
        factors, background = self.factors[..., chosen, :, :], self.background[..., chosen, :, :]
        projector = self.projector.views(chosen) if count > 1 else self.projector
        return AcquisitionModel(projector, factors, background, self.psf_mm, self._share(1 / count), self.basis, chosen)

    def subsets(self, count: int) -> list[AcquisitionModel]:
        """All `count` of them. They are kept, with their sensitivities."""
        if count not in self._subsets:
            self._subsets[count] = [self.subset(index, count) for index in range(count)]
        return self._subsets[count]

    @cached_property
    def _subsets(self) -> dict[int, list[AcquisitionModel]]:
        return {}

    def select[Array: (np.ndarray, Tensor)](self, counts: Array) -> Array:
        """The part of the whole model's counts that belongs to this subset."""
        return counts if self.views is None else counts[..., self.views, :, :]

    def scaled(self, fraction: float) -> AcquisitionModel:
        """The model for a random fraction of the same counts."""
        factors, background = self.factors * fraction, self.background * fraction
        return replace(self, factors=factors, background=background, all_lines=self._share(fraction))

    def _share(self, fraction: float) -> AllLines | None:
        return self.all_lines and replace(self.all_lines, share=self.all_lines.share * fraction)

    def _taken(self, array: np.ndarray | Tensor, shape: tuple[int, int, int]) -> Tensor:
        tensor = array if isinstance(array, Tensor) and array.requires_grad else as_tensor(array)
        if tensor.shape[-3:] != shape:
            raise InputError(f"the array has shape {tuple(tensor.shape)}; its last three axes must be {shape}")
        return tensor.to(self.factors.device)

    def _trues(self, image: np.ndarray | Tensor) -> Tensor:
        return self.projector.forward(self._seen(image)).mul_(self.factors)

    def _seen(self, given: np.ndarray | Tensor) -> Tensor:
        image = self._taken(given, self.image_shape)
        image = self.basis.forward(image) if self.basis else image
        return apply_psf(image, self.psf_mm, self.projector.grid.voxel_mm, self.projector.device)

    def _back(self, image: Tensor) -> Tensor:
        image = apply_psf(image, self.psf_mm, self.projector.grid.voxel_mm, self.projector.device)
        return self.basis.adjoint(image) if self.basis else image
