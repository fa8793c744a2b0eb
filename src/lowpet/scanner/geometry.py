"""A subject's grid, and where it lies in the scanner and in the patient."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lowpet.image.image import Image
from lowpet.runtime.errors import InputError
from lowpet.scanner.grid import Grid
from lowpet.scanner.orientation import scanner_to_ras
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import Scanner

# Whatever the model leaves out beyond the grid, such as uncorrected scatter, piles up on the grid's rim.
# Grids are chosen this much wider than the object needs, and the extra ring is not part of the image.
RIM_MM = 7.0
_MARGIN_MM = 6.0  # for the blur round the object


@dataclass(frozen=True, eq=False)
class Geometry:
    """Where one subject lies. All of its frames, count levels and realisations share this."""

    scanner: Scanner
    grid: Grid
    to_ras: np.ndarray  # (4, 4): from scanner to patient coordinates, in mm

    @classmethod
    def around(cls, scanner: Scanner, points_mm: np.ndarray, voxel_mm: float, to_ras: np.ndarray) -> Geometry:
        """Choose a grid whose circle holds the object's points (n, 2) and a margin, up to the whole field of view."""
        grid = Grid.around(scanner, (0.0, 0.0), scanner.field_radius_mm + RIM_MM, voxel_mm)
        if len(points_mm):
            centre_mm = np.round((points_mm.min(axis=0) + points_mm.max(axis=0)) / (2 * voxel_mm)) * voxel_mm
            radius_mm = np.linalg.norm(points_mm - centre_mm, axis=1).max() + _MARGIN_MM + RIM_MM
            if radius_mm < grid.radius_mm:
                grid = Grid.around(scanner, tuple(centre_mm), radius_mm, voxel_mm)
        return cls(scanner, grid, to_ras)

    @classmethod
    def of(cls, volume: Image, scanner: Scanner) -> Geometry:
        """The geometry whose `volume` has this image's grid, for a subject who lies head first and supine."""
        to_ras = scanner_to_ras("HFS")
        along = volume.reoriented(to_ras).moved(np.linalg.inv(to_ras))
        x_mm, y_mm, _ = along.world_mm((np.array(along.shape) - 1) / 2).round(4)
        grid = Grid(along.shape, tuple(along.voxel_mm.round(5)), (x_mm, y_mm))
        if not np.allclose(grid.affine, along.affine, atol=1e-2):
            raise InputError("the phantom must lie along the scanner's axes and be centred on its middle slice")
        return cls(scanner, grid, to_ras)

    @cached_property
    def window(self) -> Window:
        return Window.crossing(self.scanner, self.grid)

    def to_image(self, image: np.ndarray, facts: dict[str, Any] | None = None) -> Image:
        """Turn an array (x, y, z) on the grid into an image with axes along R, A and S. The rim is set to zero."""
        inside = self.grid.disc(self.grid.radius_mm - RIM_MM)[..., None]
        return Image(image * inside, self.to_ras @ self.grid.affine, facts or {}).reoriented()

    def to_array(self, volume: Image) -> np.ndarray:
        """Turn a volume on this grid into an array (x, y, z) along the scanner's axes."""
        return volume.reoriented(self.to_ras).data
