"""A scan as regularised and learned reconstructions take it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lowpet.acquisition.data import Acquisition
from lowpet.acquisition.model import AcquisitionModel
from lowpet.acquisition.slices import rebinned_scan, some_slices
from lowpet.acquisition.split import split_counts
from lowpet.image.gaussian import blur
from lowpet.image.image import Image
from lowpet.image.masks import Uptake
from lowpet.image.placement import check_coverage
from lowpet.image.resample import resample, resample_like
from lowpet.recon.em import last, osem
from lowpet.runtime.device import Device
from lowpet.runtime.tensors import as_tensor
from lowpet.scanner.geometry import RIM_MM, Geometry
from lowpet.scanner.grid import Grid

_BODY_SHARE = 0.04  # of the level, after smoothing
_COARSE_MM, _SMOOTHING_MM = 8.0, (14.0, 14.0, 15.0)  # the coarse voxels add their own, across the axis
_FEWEST_COUNTS = 20_000  # in a subset, for voxels of that size


def _smooth_uptake(scan: Acquisition, device: Device) -> np.ndarray:
    """The uptake at a resolution of about 15 mm, on the scan's grid, from a coarse reconstruction."""
    fine, rough = scan.geometry.grid, scan.subsampled()
    grid = Grid.around(scan.geometry.scanner, fine.centre_mm, fine.radius_mm, _COARSE_MM)
    counts = as_tensor(rough.counts).to(device.tensors)
    image = last(osem(rough.model(0.0, device, grid), counts, 2, 14, _FEWEST_COUNTS)).cpu().numpy()
    image = blur(image * grid.disc(fine.radius_mm - RIM_MM)[..., None], _SMOOTHING_MM, grid.voxel_mm)
    return resample(Image(image, grid.affine), fine.shape, fine.affine).data


@dataclass(frozen=True, eq=False)
class Problem:
    """Images lie along the scanner's axes and are in units of `level`, so that a strength or a network means the same
    for any tracer and any unit."""

    model: AcquisitionModel
    counts: Tensor
    geometry: Geometry
    level: float  # about the uptake of the tissue that holds most of it
    body: np.ndarray  # the voxels with any uptake, and a margin
    core: np.ndarray  # those with much
    mr: np.ndarray | None

    @classmethod
    def of(cls, scan: Acquisition, mr: Image | None, psf_mm: float, device: Device) -> Problem:
        """`mr` may be on any grid, and is placed by its affine."""
        geometry, uptake, guide = scan.geometry, Uptake(_smooth_uptake(scan, device)), None
        level = uptake.level or 1.0
        scaled = replace(scan, scale=scan.scale * level, scatter=scan.scatter and scan.scatter.scaled(1 / level))
        masks = [mask if (mask := uptake.above(share)).any() else ~mask for share in (_BODY_SHARE, 0.5)]
        if mr is not None:
            check_coverage(mr, pet := geometry.to_image(uptake.smoothed))
            guide = geometry.to_array(resample_like(mr, pet))
        counts = as_tensor(scan.counts).to(device.tensors)
        return cls(scaled.model(psf_mm, device), counts, geometry, level, masks[0], masks[1], guide)

    def image(self, data: np.ndarray) -> np.ndarray:
        """Values on the grid of the scan's images, turned to lie along the scanner's axes."""
        return self.geometry.to_array(self.geometry.to_image(self.body).with_data(data))

    def result(self, image: Tensor) -> np.ndarray:
        """In the scan's units."""
        return np.asarray(image.detach().clamp(min=0).cpu().numpy() * np.float32(self.level))

    def rebinned(self, segments: int) -> Problem:
        model, counts = rebinned_scan(self.model, self.counts, segments)
        return replace(self, model=model, counts=counts)

    def slices(self, chosen: np.ndarray) -> Problem:
        """An odd number of a rebinned problem's."""
        numbers, guide = torch.from_numpy(chosen).to(self.counts.device), self.mr
        model, counts = some_slices(self.model, numbers), self.counts.index_select(2, numbers)
        masks = self.body[..., chosen], self.core[..., chosen]
        return Problem(model, counts, self.geometry, self.level, *masks, None if guide is None else guide[..., chosen])

    def split(self, share: float, seed: int | list[int]) -> tuple[Problem, Problem]:
        """Two independent scans, with this share of the counts and with the rest."""
        kept = torch.from_numpy(split_counts(self.counts.cpu().numpy(), share, seed)).to(self.counts.device)
        first = self._half if share == 0.5 else self.model.scaled(share)
        second = self._half if share == 0.5 else self.model.scaled(1 - share)
        return replace(self, model=first, counts=kept), replace(self, model=second, counts=self.counts - kept)

    @cached_property
    def _half(self) -> AcquisitionModel:
        return self.model.scaled(0.5)

    def negative_log_likelihood(self, image: Tensor) -> Tensor:
        """The negative log-likelihood for each count, less what the counts alone fix. It is differentiable."""
        model, (where, counts) = self.model, self._counted
        expected = model.forward(image).flatten()[where] + model.background.flatten()[where]
        total = (model.sensitivity * image).sum(dtype=torch.float64) + model.background_total.sum()
        fit = (counts * (counts / expected.clamp(min=1e-12)).log()).sum(dtype=torch.float64)
        return (total + fit) / (counts.sum(dtype=torch.float64) + 1e-9) - 1

    @cached_property
    def _counted(self) -> tuple[Tensor, Tensor]:
        where = self.counts.flatten().nonzero()[:, 0]
        return where, self.counts.flatten()[where]
