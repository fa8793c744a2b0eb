"""A scan as a small sinogram, on which a reconstruction takes a few hundredths of a second."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from numba import njit

from lowpet.acquisition.model import AcquisitionModel
from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.masks import bulk_level, grow
from lowpet.projectors.sinogram.projector import Projector
from lowpet.recon.em import last, osem
from lowpet.recon.mu_check.lines import Lines
from lowpet.runtime.tensors import as_tensor
from lowpet.scanner.events import Events
from lowpet.scanner.grid import Grid
from lowpet.scanner.outline import Outline
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import Scanner, plain_cylinder

_CRYSTALS, _SPAN, _MOST_RING_DIFFERENCE = 126, 3, 13
_VOXELS_IN_RADIUS = 41  # which makes them 8 mm on the mMR; a ring is two of them long
_SLAB_SLICES = 3
_SUBSETS, _FEWEST_COUNTS = 9, 3_000


@njit(cache=True, nogil=True)
def _bins(
    ends: tuple[np.ndarray, ...], cell: np.ndarray, ring: np.ndarray, rays: np.ndarray, planes: np.ndarray
) -> np.ndarray:
    """(2, lines): ray and plane, or -1. `rays` holds twice the ray, plus 1 if the line runs against it."""
    out = np.empty((2, len(ends[0])), np.int32)
    for n in range(len(ends[0])):
        first, second = ends[0][n], ends[1][n]
        ray = rays[cell[first], cell[second]]
        out[0, n], out[1, n] = ray >> 1, planes[ray & 1, ring[first], ring[second]]
    return out


def pooled(sinogram: np.ndarray, views: int, bins: int) -> np.ndarray:
    """Sums over this many views and radial bins."""
    for axis, step in enumerate((views, bins)):
        sinogram = np.add.reduceat(sinogram, np.arange(0, sinogram.shape[axis], step), axis)
    return sinogram.astype(float)


def _stand_in(real: Scanner) -> Scanner:
    length_mm = real.rings * real.ring_pitch_mm
    rings = max(min(round(length_mm * _VOXELS_IN_RADIUS / (2 * real.radius_mm)), real.rings), 2)
    reach = min(-(-real.max_ring_difference * rings // real.rings), rings - 1, _MOST_RING_DIFFERENCE)
    return replace(
        plain_cylinder(real.radius_mm, rings, length_mm / rings, _CRYSTALS),
        span=_SPAN,
        max_ring_difference=max(reach, 1),
        energy_window_kev=real.energy_window_kev,
        energy_resolution=real.energy_resolution,
    )


class CoarseScan:
    """Prompts, efficiencies and randoms as (views, radial bins, planes) of a cylinder with few, large crystals.

    Efficiencies and randoms are each a product of one factor for the ray and one for the plane. Volumes are in
    scanner coordinates.
    """

    def __init__(self, lines: Lines) -> None:
        self.scanner = scanner = _stand_in(lines.scanner)
        self.grid = Grid.around(scanner, (0.0, 0.0), scanner.field_radius_mm, scanner.radius_mm / _VOXELS_IN_RADIUS)
        self.projector = Projector(scanner, self.grid, circular=True, window=Window.full(scanner))
        outline = Outline.of(scanner, lines.crystals_mm)
        # With real crystals as large as these, the lines of a bin do not lie evenly round its middle.
        self.is_even = min(len(outline.ray) / scanner.crystals, lines.scanner.rings / scanner.rings) >= 1.5
        cells_mm = np.zeros((len(outline.ray), 2))
        cells_mm[outline.cell] = lines.crystals_mm[:, :2]
        way = np.diff(scanner.ring_xy_mm(scanner.bin_crystals), axis=0).reshape(-1, 2)[outline.ray]
        rays = (2 * outline.ray + (((cells_mm - cells_mm[:, None]) * way).sum(axis=-1) < 0)).astype(np.int32)
        ring = (lines.crystals_mm[:, 2] / scanner.ring_pitch_mm + scanner.rings / 2).astype(np.int32)
        planes = np.full((2, scanner.rings, scanner.rings), -1, np.int32)
        planes[0, *scanner.ring_pairs] = planes[1, *scanner.ring_pairs[::-1]] = scanner.ring_pair_plane
        shape = self.projector.sinogram_shape

        def histogram(events: Events, weights: np.ndarray | None = None) -> np.ndarray:
            ray, plane = _bins(events.columns, outline.cell, ring.clip(0, scanner.rings - 1), rays, planes)
            places = np.where((ray >= 0) & (plane >= 0), ray * shape[2] + plane + 1, 0)
            return np.bincount(places, weights, np.prod(shape) + 1)[1:].reshape(shape)

        self.prompts = histogram(lines.prompts).astype(np.float32)
        sampled, delayeds = histogram(lines.pairs, lines.efficiencies), histogram(lines.delayeds)
        by_ray = sampled.sum(axis=2, keepdims=True)
        self.efficiency = (by_ray * sampled.sum(axis=(0, 1)) / max(sampled.sum(), 1e-30)).astype(np.float32)
        if not delayeds.any():  # a file without them: the emptiest radial bins show the randoms' level
            counts, seen = self.prompts.sum(axis=(0, 2)), sampled.sum(axis=(0, 2))
            delayeds = sampled * np.quantile(counts[seen > 0] / seen[seen > 0], 0.1)
        by_radial_bin = delayeds.sum(axis=(0, 2))[:, None] / np.maximum(by_ray.sum(axis=0), 1e-30)
        self.randoms = (by_ray * by_radial_bin * delayeds.sum(axis=(0, 1)) / max(delayeds.sum(), 1e-30)).astype(
            np.float32
        )

    def cells(self, sinogram: np.ndarray, views: int, bins: int, by_tilt: bool = False) -> np.ndarray:
        """Sums over this many views and radial bins, and over slabs of three slices."""
        groups, difference = self.scanner.plane_slice // _SLAB_SLICES, self.scanner.plane_ring_difference
        if by_tilt:
            groups = 3 * groups + np.sign(difference) * (np.abs(difference) > _SPAN) + 1
        summed = np.asarray(sinogram, np.float32) @ np.eye(groups.max() + 1, dtype=np.float32)[groups]
        return pooled(summed, views, bins)

    def reconstructed(self, model: AcquisitionModel, iterations: int = 1) -> torch.Tensor:
        return last(osem(model, torch.from_numpy(self.prompts), iterations, _SUBSETS, _FEWEST_COUNTS))

    @cached_property
    def uncorrected(self) -> Image:
        """The image without correction for attenuation or scatter, smoothed, over its bulk level."""
        model = AcquisitionModel(self.projector, as_tensor(self.efficiency), as_tensor(self.randoms))
        image = smooth(self.reconstructed(model, 2).numpy(), self.grid.voxel_mm[0], self.grid.voxel_mm)
        return Image(image / np.float32(bulk_level(image) or 1), self.grid.affine)

    @property
    def uptake_ml(self) -> float:
        """The volume that the activity fills, if it were uniform: (sum x)^2 / sum x^2."""
        image = self.uncorrected.data[..., 2:-2] if self.scanner.slices > 8 else self.uncorrected.data
        return float(image.sum() ** 2 / max((image**2).sum(), 1e-30) * np.prod(self.grid.voxel_mm) / 1000)

    @property
    def scatter_share(self) -> float:
        """Of the prompts less the randoms, those on lines that pass well clear of high uptake."""
        net, uptake = self.prompts - self.randoms, grow(self.uncorrected.data > 0.4, 2)
        missing = np.asarray(self.projector.forward(uptake.astype(np.float32)) == 0)
        return float(net[missing].sum(dtype=float) / max(net.sum(dtype=float), 1))
