"""A scan as a small sinogram, on which a reconstruction takes a few hundredths of a second."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numba import njit
from scipy import ndimage

from lowpet.acquisition.model import AcquisitionModel
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.masks import grow
from lowpet.image.resample import resample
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
_MOST_SCATTER = 2.0  # times the simulation's, which lacks activity outside the scanner
_SUBSETS, _FEWEST_COUNTS = 9, 3_000


@njit(cache=True, nogil=True)
def _bins(ends: tuple[np.ndarray, ...], cell: np.ndarray, ring: np.ndarray, rays: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """(2, lines): ray and plane, or -1. `rays` holds twice the ray, plus 1 if the line runs against it."""
    out = np.empty((2, len(ends[0])), np.int32)
    for n in range(len(ends[0])):
        first, second = ends[0][n], ends[1][n]
        ray = rays[cell[first], cell[second]]
        out[0, n], out[1, n] = ray >> 1, planes[ray & 1, ring[first], ring[second]]
    return out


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
        by_radial_bin = delayeds.sum(axis=(0, 2))[:, None] / np.maximum(by_ray.sum(axis=0), 1e-30)
        self.randoms = (by_ray * by_radial_bin * delayeds.sum(axis=(0, 1)) / max(delayeds.sum(), 1)).astype(np.float32)

    def cells(self, sinogram: np.ndarray, views: int, bins: int, by_tilt: bool = False) -> np.ndarray:
        """Sums over this many views and radial bins, and over slabs of three slices."""
        scanner = self.scanner
        groups = scanner.plane_slice // _SLAB_SLICES
        if by_tilt:
            groups = 3 * groups + np.sign(scanner.plane_ring_difference) * (np.abs(scanner.plane_ring_difference) > _SPAN) + 1
        summed = np.asarray(sinogram, np.float32) @ np.eye(groups.max() + 1, dtype=np.float32)[groups]
        for axis, step in enumerate((views, bins)):
            summed = np.add.reduceat(summed, np.arange(0, summed.shape[axis], step), axis)
        return np.asarray(summed, float)

    def on_grid(self, volume: Image) -> np.ndarray:
        return resample(volume, self.grid.shape, self.grid.affine).data

    def shadow(self, mask: np.ndarray) -> np.ndarray:
        """The bins whose lines come within a voxel of a mask."""
        return np.asarray(self.projector.forward(grow(mask, 1).astype(np.float32)) > 0)

    def model(self, mu_per_cm: np.ndarray | None = None, scatter: np.ndarray | float = 0.0) -> AcquisitionModel:
        survival = 1.0 if mu_per_cm is None else np.exp(-0.1 * self.projector.forward(mu_per_cm))
        return AcquisitionModel(self.projector, as_tensor(self.efficiency * survival), as_tensor(self.randoms + scatter))

    def reconstructed(self, model: AcquisitionModel, iterations: int = 1) -> torch.Tensor:
        return last(osem(model, torch.from_numpy(self.prompts), iterations, _SUBSETS, _FEWEST_COUNTS))

    @cached_property
    def uncorrected(self) -> Image:
        """The image without correction for attenuation or scatter."""
        return Image(self.reconstructed(self.model(), 2).numpy(), self.grid.affine)


@dataclass(frozen=True, eq=False)
class Explained:
    """A coarse scan as one mu-map explains it."""

    scan: CoarseScan
    mu_per_cm: np.ndarray
    missing: np.ndarray  # the bins whose lines miss the patient
    scatter: np.ndarray  # the counts that simulation expects

    @classmethod
    def by(cls, scan: CoarseScan, mu: Image, patient: Image) -> Explained:
        mu_per_cm, inside = scan.on_grid(mu), scan.on_grid(patient) > 0.1
        model = scan.model(mu_per_cm)
        image = scan.reconstructed(model) * torch.from_numpy(grow(inside, 1))
        scatter = Scatter.simulated(scan.scanner, SingleScatter(scan.scanner, mu), Image(image.numpy(), scan.grid.affine))
        counts = scatter.sinogram(scan.projector.window) * scan.efficiency
        # The image has absorbed the scatter; trues and scatter together must explain the same counts.
        total = float(model.forward(image).sum()) + counts.sum(dtype=float)
        counts *= max((scan.prompts - scan.randoms).sum(dtype=float), 0) / max(total, 1e-30)
        return cls(scan, mu_per_cm, ~scan.shadow(inside), counts)

    @cached_property
    def _net(self) -> np.ndarray:
        return np.asarray(self.scan.prompts - self.scan.randoms)

    def stray(self) -> np.ndarray:
        """For each slab, the activity on lines that miss the patient, over that on all lines of the fullest slab.

        Only what exceeds twice the simulated scatter, by several standard deviations in some cell, is counted.
        """
        scan = self.scan
        excess = self._net - _MOST_SCATTER * self.scatter
        parts = [each * self.missing for each in (excess, scan.prompts + scan.randoms)]
        found = 0.0
        for views, bins in ((3, 3), (9, 6), (scan.scanner.views, 12), (scan.scanner.views, scan.scanner.radial_bins)):
            counts, variance = (scan.cells(each, views, bins) for each in parts)
            found = np.maximum(found, (counts * (counts > 4.5 * np.sqrt(variance + 2))).sum(axis=(0, 1)))
        efficiency, net = (scan.cells(each, 3, 3).sum(axis=(0, 1)) + 1e-30 for each in (scan.efficiency, self._net))
        return np.asarray(found / efficiency / np.max(net / np.maximum(efficiency, 0.3 * efficiency.max())))

    def scatter_ratio(self) -> tuple[float, float]:
        """Measured over simulated scatter on the lines that miss the patient, and its standard deviation."""
        expected = max(self.scatter[self.missing].sum(dtype=float), 1e-30)
        variance = (self.scan.prompts + self.scan.randoms)[self.missing].sum(dtype=float) + 1
        return self._net[self.missing].sum(dtype=float) / expected, np.sqrt(variance) / expected

    def consistency(self) -> Consistency:
        """No image explains projections that were corrected with a wrong map (Natterer 1993)."""
        scan, counts = self.scan, torch.from_numpy(self.scan.prompts)
        start = scan.reconstructed(scan.model(self.mu_per_cm, self.scatter), 2)

        def expected(mu_per_cm: np.ndarray) -> np.ndarray:
            model = scan.model(mu_per_cm, self.scatter)
            return scan.cells(model.expected(last(osem(model, counts, 2, 3, 0, start=start))).numpy(), 7, 4, True)

        fitted = expected(self.mu_per_cm)
        trues = (fitted - scan.cells(scan.randoms + self.scatter, 7, 4, True)).clip(0)
        sd = np.sqrt(fitted + 1 + (0.02 * trues) ** 2)
        used = trues > 0.5 * (fitted - trues)
        residual = ((scan.cells(scan.prompts, 7, 4, True) - fitted) / sd)[used]
        changes = np.stack([((expected(ndimage.shift(self.mu_per_cm, step, order=0, mode="nearest")) - fitted) / sd)[used] for step in np.eye(3)], axis=1)
        covariance = np.linalg.inv(changes.T @ changes + 1e-2 * np.eye(3))
        shift = covariance @ changes.T @ residual
        excess = residual @ residual - (fitted / sd**2)[used].sum()
        return (shift * scan.grid.voxel_mm, np.sqrt(np.diag(covariance))*8, residual @ changes @ shift, excess, used.sum(), np.sqrt(max(excess,0) / ((trues / sd)[used] ** 2).sum()))
