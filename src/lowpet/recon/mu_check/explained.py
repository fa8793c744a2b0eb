"""How well a coarse scan is explained with one mu-map: its stray activity, its scatter and its consistency."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from lowpet.acquisition.model import AcquisitionModel
from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.corrections.scatter.estimate import Scatter
from lowpet.corrections.scatter.single import SingleScatter
from lowpet.image.image import Image
from lowpet.image.masks import grow
from lowpet.image.resample import coarsened, resample
from lowpet.projectors.sinogram.projector import Projector
from lowpet.recon.em import last, osem
from lowpet.recon.mu_check.coarse import CoarseScan, pooled
from lowpet.recon.mu_check.patient import Parts
from lowpet.runtime.tensors import as_tensor
from lowpet.scanner.grid import Grid

_MOST_SCATTER = 2.0  # times the simulation's, which lacks activity outside the scanner
_SCATTER_POINTS = 300
_HIGH_UPTAKE = 0.25  # of the uncorrected image's bulk level
_CELL = 7, 4  # views and radial bins
_MODEL_ERROR, _SPREAD_ML = 0.02, 1500.0  # of a cell's trues; more if the activity fills less than this volume


class Consistency(NamedTuple):
    shift_mm: np.ndarray  # of the map, to fit better; large shifts are underestimated
    gain: float  # the chi^2 that this shift explains, with three degrees
    excess: float  # the chi^2 beyond the noise's, without the shift
    excess_sd: float
    misfit: float  # the same as a root mean square share of the trues
    model_error: float  # the share that the coarse model may be off by itself


class Explained:
    """All volumes are in scanner coordinates."""

    def __init__(self, scan: CoarseScan, parts: Parts) -> None:
        self._scan, self._parts, self._net = scan, parts, scan.prompts - scan.randoms
        (nx, ny, _), voxel_mm = parts.total.shape, scan.grid.voxel_mm[0]
        centre_mm = parts.total.world_mm(np.array([nx - 1, ny - 1, 0]) / 2)[:2]
        across = np.ceil(np.array([nx, ny]) * parts.total.voxel_mm[:2] / voxel_mm)
        self._grid = grid = Grid((across[0], across[1], scan.scanner.slices), scan.grid.voxel_mm, tuple(centre_mm))
        self._projector = Projector(scan.scanner, grid, window=scan.projector.window)
        inside = grow(self._on_grid(parts.tissue) > 0.1, 1)
        self._missing = np.asarray(self._projector.forward(inside.astype(np.float32)) == 0)
        self._scatter = np.zeros_like(self._net)
        if parts.volume_ml > 0:
            model = self._model(self._on_grid(parts.total))
            image = scan.reconstructed(model) * torch.from_numpy(inside)
            water_mm3 = parts.total.data.sum() * parts.total.voxel_mm.prod() / WATER_PER_CM
            single = SingleScatter(scan.scanner, coarsened(parts.total, (water_mm3 / _SCATTER_POINTS) ** (1 / 3)))
            scatter = Scatter.simulated(scan.scanner, single, Image(image.numpy(), grid.affine))
            counts = scatter.sinogram(scan.projector.window) * scan.efficiency
            # The image has absorbed the scatter; trues and scatter together must explain the same counts.
            total = float(model.forward(image).sum()) + counts.sum(dtype=float)
            self._scatter = counts * np.float32(max(self._net.sum(dtype=float), 0) / max(total, 1e-30))

    def _on_grid(self, volume: Image) -> np.ndarray:
        return resample(volume, self._grid.shape, self._grid.affine).data

    def _model(self, mu_per_cm: np.ndarray) -> AcquisitionModel:
        factors = self._scan.efficiency * np.exp(-0.1 * self._projector.forward(mu_per_cm))
        return AcquisitionModel(self._projector, as_tensor(factors), as_tensor(self._scan.randoms + self._scatter))

    @cached_property
    def stray(self) -> float:
        """The activity on lines that miss the patient, in the slab with the most, over that in the fullest slab.

        Only what exceeds twice the simulated scatter, by several standard deviations in some cell, is counted.
        """
        scan, views, found = self._scan, self._scan.scanner.views, np.zeros(())
        excess, variance = self._net - _MOST_SCATTER * self._scatter, scan.prompts + scan.randoms
        excess, variance = (scan.cells(each * self._missing, 3, 3) for each in (excess, variance))
        for size in ((1, 1), (3, 2), (views, 4), (views, scan.scanner.radial_bins)):
            counts, spread = (pooled(each, *size) for each in (excess, variance))
            found = np.maximum(found, (counts * (counts > 4.5 * np.sqrt(spread + 2))).sum(axis=(0, 1)))
        efficiency, net = (scan.cells(each, 3, 3).sum(axis=(0, 1)) for each in (scan.efficiency, self._net))
        efficiency = np.maximum(efficiency, 0.3 * efficiency.max())
        return float(np.max(found / efficiency) / np.max(net / efficiency))

    @cached_property
    def scatter_ratio(self) -> tuple[float, float]:
        """Measured over simulated scatter on the lines that miss the patient, and its standard deviation."""
        return self._ratio(self._missing)

    @cached_property
    def ratio_near_uptake(self) -> tuple[float, float]:
        """The same on all lines that miss high uptake. It is more precise, but any trues on them raise it."""
        high = (self._on_grid(self._scan.uncorrected) > _HIGH_UPTAKE) & (self._on_grid(self._parts.tissue) > 0.1)
        return self._ratio(np.asarray(self._projector.forward(grow(high, 1).astype(np.float32)) == 0))

    def _ratio(self, tails: np.ndarray) -> tuple[float, float]:
        scan = self._scan
        scatter, randoms, prompts = (
            scan.cells(each * tails, 3, 3) for each in (self._scatter, scan.randoms, scan.prompts)
        )
        weights = scatter / (scatter + 2 * randoms + 1e-30)
        expected = max(np.vdot(weights, scatter), 1.0)
        variance = np.vdot(weights**2, prompts + randoms) + 1
        return float(np.vdot(weights, prompts - randoms) / expected), float(np.sqrt(variance) / expected)

    def scatter_rate(self, point_mm: np.ndarray, radius_mm: float) -> float:
        """Simulated scatter over efficiency, on the transaxial lines that pass within a radius of a point."""
        disc = np.zeros(self._grid.shape, np.float32)
        disc[self._grid.disc(radius_mm, tuple(point_mm[:2])), np.abs(self._grid.axis_mm(2) - point_mm[2]).argmin()] = 1
        chosen = np.asarray(self._projector.forward(disc) > 0) & (self._scan.scanner.plane_ring_difference == 0)
        return float(self._scatter[chosen].sum() / max(self._scan.efficiency[chosen].sum(), 1e-30))

    def consistency(self, to_scan: np.ndarray | None = None) -> Consistency:
        """No image explains projections that were corrected with a wrong map (Natterer 1993).

        Each view may have a factor and a slope of its own, so that a table which the map lacks is not held against
        it. With `to_scan` the patient is moved first, and no shift is sought.
        """
        scan, counts = self._scan, torch.from_numpy(self._scan.prompts)
        mu_per_cm = self._on_grid((self._parts if to_scan is None else self._parts.moved(to_scan)).total)
        start = scan.reconstructed(self._model(mu_per_cm), 2)

        def cells(sinogram: np.ndarray) -> np.ndarray:
            return scan.cells(sinogram, *_CELL, by_tilt=True)

        def expected(per_cm: np.ndarray) -> np.ndarray:
            model = self._model(per_cm)
            return cells(model.expected(last(osem(model, counts, 2, 3, 0, start=start))).numpy())

        fitted = expected(mu_per_cm)
        trues = (fitted - cells(scan.randoms + self._scatter)).clip(0)
        model_error = _MODEL_ERROR * max(_SPREAD_ML / max(scan.uptake_ml, 1), 1) ** (1 / 3)
        sd, used = np.sqrt(fitted + 1 + (model_error * trues) ** 2), trues > 0.5 * (fitted - trues)
        view, radial, _ = np.nonzero(used)
        by_view = (trues / sd)[used, None] * (view[:, None] == np.arange(len(used)))
        free = np.column_stack([by_view, by_view * radial[:, None]])
        steps = np.eye(3) if to_scan is None else np.empty((0, 3))
        others = [expected(ndimage.shift(mu_per_cm, step, order=0, mode="nearest")) for step in steps]
        columns = np.column_stack([((each - fitted) / sd)[used] for each in (cells(scan.prompts), *others)])
        columns -= free @ np.linalg.lstsq(free, columns)[0]
        residual, changes = columns[:, 0], columns[:, 1:]
        shift = np.linalg.solve(changes.T @ changes + 1e-2 * np.eye(len(steps)), changes.T @ residual)
        excess = float(residual @ residual - (fitted / sd**2)[used].sum())
        return Consistency(
            shift * np.array(self._grid.voxel_mm)[: len(steps)],
            float(residual @ changes @ shift),
            excess,
            float(np.sqrt(2 * used.sum())),
            float(np.sqrt(max(excess, 0) / max((by_view**2).sum(), 1e-30))),
            model_error,
        )
