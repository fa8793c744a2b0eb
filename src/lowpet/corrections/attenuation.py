"""Attenuation at 511 keV."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from lowpet.image.image import Image
from lowpet.image.masks import bounding_box
from lowpet.image.resample import resample
from lowpet.projectors.lines import LineProjector
from lowpet.projectors.sinogram.projector import Projector
from lowpet.runtime.device import CPU, Device
from lowpet.runtime.errors import InputError
from lowpet.scanner.grid import Grid
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import MMR_VOXEL_MM, Scanner

WATER_PER_CM = 0.096
_AIR_PER_CM = 0.002  # less than this does not widen the grid


@dataclass(frozen=True, eq=False)
class MuMap:
    """Attenuation coefficients on a grid of their own, which also holds hardware that lies outside the image."""

    grid: Grid
    per_cm: np.ndarray

    @classmethod
    def summed(cls, maps: list[Image], scanner: Scanner) -> MuMap:
        """The sum of maps that are in 1/cm and in scanner coordinates, each on any grid."""
        corners_mm = []
        for volume in maps:
            if (solid := volume.data > _AIR_PER_CM).any():
                edges = [(part.start - 0.5, part.stop - 0.5) for part in bounding_box(solid)]
                corners_mm.append(volume.world_mm(np.stack(np.meshgrid(*edges), axis=-1).reshape(-1, 3))[:, :2])
        if corners_mm:
            reach_mm = np.concatenate(corners_mm).clip(-scanner.radius_mm, scanner.radius_mm)
            low, high = np.floor(reach_mm.min(axis=0) / MMR_VOXEL_MM), np.ceil(reach_mm.max(axis=0) / MMR_VOXEL_MM)
            nx, ny = np.maximum(high - low, 1)
            voxel_mm = (MMR_VOXEL_MM, MMR_VOXEL_MM, scanner.slice_mm)
            grid = Grid((nx, ny, scanner.slices), voxel_mm, tuple((low + high) / 2 * MMR_VOXEL_MM))
            per_cm = np.sum([resample(volume, grid.shape, grid.affine, boxes=True).data for volume in maps], axis=0)
            if per_cm.max() > _AIR_PER_CM:
                return cls(grid, per_cm)
        raise InputError("the mu-map has nothing inside the scanner; check its affine and the scan's bed position")

    @property
    def volume(self) -> Image:
        """In scanner coordinates."""
        return Image(self.per_cm, self.grid.affine)

    def body(self) -> Image:
        """(x, y, 1): 1 where some slice holds tissue. Hardware drops out, being thin."""
        thick = ndimage.minimum_filter(self.per_cm, (9, 9, 1), mode="constant").max(axis=2) > WATER_PER_CM / 2
        outline = ndimage.maximum_filter(thick, 9)[..., None]
        return Image(outline.astype(np.float32), Grid(outline.shape, self.grid.voxel_mm, self.grid.centre_mm).affine)

    def factors(self, window: Window, device: Device = CPU) -> torch.Tensor:
        """The share of pairs that survive along each bin's line."""
        return self.attenuation_factors(Projector(window.scanner, self.grid, window=window, device=device))

    def attenuation_factors(self, projector: LineProjector) -> torch.Tensor:
        """The same along the lines of any projector on this map's grid."""
        return projector.forward(torch.from_numpy(self.per_cm * np.float32(-0.1)).to(projector.device.tensors)).exp_()
