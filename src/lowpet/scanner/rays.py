"""The geometry of projection: which rays a sinogram holds, and how each steps through a grid (Joseph 1982).

A ray is one (view, radial bin). All of its planes share one transaxial path, so a table of 2D Joseph steps serves them
all: at position t in [-0.5, 0.5] along the chord, segment s is the same image column shifted by 2 * span * s * t
slices.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lowpet.scanner.grid import Grid
from lowpet.scanner.rings import Scanner


@dataclass(frozen=True, eq=False)
class Window:
    """The rays that a sinogram of shape (views, width, planes) holds: `width` radial bins from `first_bin[view]`."""

    scanner: Scanner
    first_bin: np.ndarray
    width: int

    @classmethod
    def full(cls, scanner: Scanner) -> Window:
        return cls(scanner, np.zeros(scanner.views, np.int64), scanner.radial_bins)

    @classmethod
    def crossing(cls, scanner: Scanner, grid: Grid, circular: bool = True) -> Window:
        """The narrowest window that holds every ray through the grid, or through its circle."""
        used = _walk(cls.full(scanner), grid, circular)[0][..., 0] > 0
        first, last = used.argmax(axis=1), scanner.radial_bins - used[:, ::-1].argmax(axis=1)
        width = int((last - first)[used.any(axis=1)].max(initial=1))
        return cls(scanner, np.minimum(first, scanner.radial_bins - width), width)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.scanner.views, self.width, self.scanner.planes

    @cached_property
    def bins(self) -> np.ndarray:
        """(views, width) radial bin numbers."""
        return self.first_bin[:, None] + np.arange(self.width)

    @cached_property
    def crystals(self) -> np.ndarray:
        """(2, views, width) crystal positions."""
        return np.take_along_axis(self.scanner.bin_crystals, self.bins[None], axis=2)

    @cached_property
    def on_crystals(self) -> np.ndarray:
        """(views, width): False for the rays that end on a gap, and so never count."""
        return np.asarray(self.scanner.is_crystal[self.crystals].all(axis=0))

    def to_full_sinogram(self, per_ray: np.ndarray, outside: float) -> np.ndarray:
        """Place one value for each of the window's rays in a flat array of all rays, and `outside` in the others.

        The result has views * radial bins entries, in the order of listmode addresses.
        """
        full = np.full((self.scanner.views, self.scanner.radial_bins), outside, per_ray.dtype)
        np.put_along_axis(full, self.bins, per_ray.reshape(self.bins.shape), axis=1)
        return full.ravel()

    @cached_property
    def holds(self) -> np.ndarray:
        """Whether each of the scanner's rays is in the window."""
        return self.to_full_sinogram(np.ones(self.bins.shape, bool), False)

    @cached_property
    def nearest_points_mm(self) -> np.ndarray:
        """(rays, 3): (1, 2x, 2y), where (x, y) is a ray's point nearest to the axis; zeros outside the window.

        Summed over a source's events, the last two columns divided by the first give its centre of mass.
        """
        twice_mm = self.scanner.ring_xy_mm(self.crystals).sum(axis=0)
        columns = [np.ones(twice_mm.shape[:2]), twice_mm[..., 0], twice_mm[..., 1]]
        return np.stack([self.to_full_sinogram(column, 0) for column in columns], axis=1).astype(np.float32)


@dataclass(frozen=True, eq=False)
class RayTable:
    """Joseph steps through an image that is stored as columns along z, with one empty column all round.

    Step k of a ray lies between columns `first + k * along + floor(u) * across` and that plus `across`, where
    u = u0 + k * du, and at t = t0 + k * dt on the chord.
    """

    walks: np.ndarray  # (views, width, 4) int32: steps, first, along, across
    lines: np.ndarray  # (views, width, 6) float32: u0, du, t0, dt, transaxial step in mm, slope of segment 1

    @classmethod
    def build(cls, window: Window, grid: Grid, circular: bool, skip: np.ndarray | None = None) -> RayTable:
        """Tabulate the window's rays. Those marked in `skip` (views, width) get no steps."""
        walks, lines = _walk(window, grid, circular)
        if skip is not None:
            walks[skip, 0] = 0
        return cls(walks, lines)

    def views(self, chosen: slice) -> RayTable:
        return RayTable(np.ascontiguousarray(self.walks[chosen]), np.ascontiguousarray(self.lines[chosen]))


def _walk(window: Window, grid: Grid, circular: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the `walks` and `lines` of a RayTable. Each ray steps along x or y, whichever it crosses faster."""
    scanner = window.scanner
    start_mm, end_mm = scanner.ring_xy_mm(window.crystals)
    voxel_mm, size = np.array(grid.voxel_mm[:2]), np.array(grid.shape[:2])
    start = (start_mm - grid.affine[:2, 3]) / voxel_mm
    chord = (end_mm - start_mm) / voxel_mm
    chord_mm = np.linalg.norm(end_mm - start_mm, axis=-1)

    axis = (np.abs(chord[..., 1]) >= np.abs(chord[..., 0]) * (1 - 1e-9)).astype(int)  # the one stepped along
    order = np.stack([axis, 1 - axis], axis=-1)
    a0, u0 = np.moveaxis(np.take_along_axis(start, order, axis=-1), -1, 0)
    da, du = np.moveaxis(np.take_along_axis(chord, order, axis=-1), -1, 0)

    # Limits on the share of the chord: between the crystals, beside the grid, and within reach of its circle.
    with np.errstate(divide="ignore"):
        edges = np.sort([(-1 + 1e-3 - u0) / du, (size[1 - axis] - 1e-3 - u0) / du], axis=0)
    low, high = np.maximum(edges[0], 0), np.minimum(edges[1], 1)
    if circular:
        to_centre, direction = grid.centre_mm - start_mm, (end_mm - start_mm) / chord_mm[..., None]
        nearest_mm = (to_centre * direction).sum(axis=-1)
        spare = (grid.radius_mm + voxel_mm.max()) ** 2 - (to_centre**2).sum(axis=-1) + nearest_mm**2
        half_mm = np.sqrt(np.maximum(spare, 0))
        low, high = (
            np.maximum(low, (nearest_mm - half_mm) / chord_mm),
            np.minimum(high, (nearest_mm + half_mm) / chord_mm),
        )
    hit = high > low
    ends = np.sort(a0 + np.where(hit, [low, high], 0) * da, axis=0)
    first = np.maximum(np.ceil(ends[0]), 0)
    steps = np.where(hit, np.maximum(np.minimum(np.floor(ends[1]), size[axis] - 1) - first + 1, 0), 0)

    stride = np.array([size[1] + 2, 1])
    share = (first - a0) / da
    walks = np.stack([steps, (first + 1) * stride[axis], stride[axis], stride[1 - axis]], axis=-1)
    slope = scanner.span * scanner.ring_pitch_mm / chord_mm
    lines = np.stack([u0 + share * du + 1, du / da, share - 0.5, 1 / da, chord_mm / np.abs(da), slope], axis=-1)
    return walks.astype(np.int32), lines.astype(np.float32)
