"""A voxel grid in the scanner frame."""

from dataclasses import dataclass

import numpy as np

from lowpet.runtime.errors import InputError
from lowpet.scanner.rings import Scanner


@dataclass(frozen=True)
class Grid:
    """Voxels along the scanner's x, y and z, centred axially and at `centre_mm` transaxially.

    Along each axis, voxel i has its centre at centre + (i - (shape - 1) / 2) * voxel_mm.
    """

    shape: tuple[int, int, int]
    voxel_mm: tuple[float, float, float]
    centre_mm: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        if len(self.shape) != 3 or any(n < 1 or n != int(n) for n in self.shape):
            raise InputError(f"a grid's shape must be three positive whole numbers, not {self.shape}")
        if len(self.voxel_mm) != 3 or not all(0 < size < np.inf for size in self.voxel_mm):
            raise InputError(f"a grid's voxel size must be three positive lengths in mm, not {self.voxel_mm}")
        object.__setattr__(self, "shape", tuple(map(int, self.shape)))
        object.__setattr__(self, "voxel_mm", tuple(map(float, self.voxel_mm)))
        object.__setattr__(self, "centre_mm", tuple(map(float, self.centre_mm)))

    @classmethod
    def around(cls, scanner: Scanner, centre_mm: tuple[float, float], radius_mm: float, voxel_mm: float) -> Grid:
        """The smallest grid over all slices whose circle holds the given one."""
        n = 2 * int(np.ceil(radius_mm / voxel_mm - 1e-9))
        return cls((n, n, scanner.slices), (voxel_mm, voxel_mm, scanner.slice_mm), centre_mm)

    @property
    def radius_mm(self) -> float:
        """Radius of the largest transaxial circle that the grid holds."""
        return min(self.shape[0] * self.voxel_mm[0], self.shape[1] * self.voxel_mm[1]) / 2

    @property
    def affine(self) -> np.ndarray:
        """(4, 4): the map from voxel indices to scanner coordinates in mm."""
        affine = np.diag([*self.voxel_mm, 1.0])
        affine[:3, 3] = np.array([*self.centre_mm, 0]) - (np.array(self.shape) - 1) / 2 * self.voxel_mm
        return affine

    def axis_mm(self, axis: int) -> np.ndarray:
        """Scanner coordinates of the voxel centres along one axis."""
        return self.affine[axis, 3] + np.arange(self.shape[axis]) * self.voxel_mm[axis]

    def disc(self, radius_mm: float, centre_mm: tuple[float, float] | None = None) -> np.ndarray:
        """(x, y) mask of the voxels within `radius_mm` of a point, by default the grid's centre."""
        x_mm, y_mm = centre_mm or self.centre_mm
        return np.hypot(self.axis_mm(0)[:, None] - x_mm, self.axis_mm(1) - y_mm) <= radius_mm
