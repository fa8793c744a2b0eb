"""Where lesions lie, and how much of each voxel they fill."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import ndtr

from lowpet.image.gaussian import SIGMA_PER_FWHM, smooth
from lowpet.image.image import Image


@dataclass(frozen=True, eq=False)
class Lesion:
    box: tuple[slice, ...]
    depth_mm: np.ndarray  # of each voxel of the box, below the lesion's surface
    edge_mm: float  # the standard deviation of its edge

    @classmethod
    def around(
        cls, grid: Image, centre: np.ndarray, radius_mm: float, blur_mm: float, rng: np.random.Generator | None = None
    ) -> Lesion:
        """A sphere at a position in voxels or, given `rng`, a lumpy ellipsoid of about its volume."""
        voxel_mm = grid.voxel_mm
        reach = ((2 if rng else 1) * radius_mm + 5) / voxel_mm
        box = tuple(
            slice(max(int(c - r), 0), min(int(c + r) + 2, n)) for c, r, n in zip(centre, reach, grid.shape, strict=True)
        )
        offsets_mm, lumps_mm = (np.moveaxis(np.mgrid[box], 0, -1) - centre) * voxel_mm, 0.0
        if rng:
            stretch = rng.uniform(-0.4, 0.4, 3)
            offsets_mm = offsets_mm @ Rotation.random(None, rng).as_matrix() * np.exp(stretch - stretch.mean())
            lumps_mm = rng.uniform(0, 0.2) * radius_mm * random_field(offsets_mm.shape[:3], radius_mm, voxel_mm, rng)
        edge_mm = np.sqrt((SIGMA_PER_FWHM * blur_mm) ** 2 + voxel_mm.mean() ** 2 / 12)  # with the voxel's own width
        return cls(box, radius_mm + lumps_mm - np.linalg.norm(offsets_mm, axis=-1), edge_mm)

    @property
    def inside(self) -> np.ndarray:
        return self.depth_mm >= 0

    def paint(self, image: np.ndarray, value: float | np.ndarray, below_mm: float = 0.0) -> None:
        """Blend a value into the image: all through the lesion, or only this far below its surface."""
        image[self.box] += ndtr((self.depth_mm - below_mm) / self.edge_mm) * (value - image[self.box])


def random_field(shape: tuple[int, ...], fwhm_mm: float, voxel_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise of mean 0 and standard deviation 1."""
    field = smooth(rng.random(shape, np.float32), fwhm_mm, voxel_mm)
    return np.asarray((field - field.mean()) / (field.std() or 1))


def deep_voxels(brain: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """The indices at which a lesion lies well inside the brain."""
    return np.argwhere(smooth(brain, 12.0, voxel_mm) > 0.9)
