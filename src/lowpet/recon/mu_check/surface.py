"""The outline of a mu-map's patient, and the lines of response that graze each patch of it."""

import numpy as np
from numba import njit
from scipy.special import ndtri

from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.image.gaussian import SIGMA_PER_FWHM, smooth
from lowpet.image.image import Image
from lowpet.image.resample import trilinear
from lowpet.recon.mu_check.lines import Lines
from lowpet.recon.mu_check.pose import LEVER_MM, moved
from lowpet.recon.mu_check.skin import BIN_MM, FITTED_BINS, Patches, log_likelihood
from lowpet.scanner.events import Events

_SIGMA_MM, _REACH_MM = 4.0, 12.0  # of the blur that gives depths, and how far from the surface they hold
_BINS = round(2 * _REACH_MM / BIN_MM)
_STEP_MM, _PATCH_MM = 8.0, 40.0
_FEWEST_PAIRS = 8  # in each bin of a patch


@njit(cache=True, fastmath=True, inline="always")
def _narrowed(low: float, high: float, start: float, change: float, size: int) -> tuple[float, float]:
    """The shares of a line between which it also lies within the grid along one axis."""
    per_voxel = 1 / (change if abs(change) > 1e-4 else 1e-4)
    enter, leave = -start * per_voxel, (size - 1 - start) * per_voxel
    return max(low, min(enter, leave)), min(high, max(enter, leave))


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _graze(
    depth_mm: np.ndarray,
    tissue: np.ndarray,
    voxel_mm: float,
    crystals: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each line: its greatest depth, the voxel of that or -1 if it is out of reach, and its length in tissue.

    `crystals` are in voxel indices.
    """
    depths, lengths = np.empty(len(first), np.float32), np.empty(len(first), np.float32)
    voxels, (nx, ny, nz) = np.full(len(first), -1, np.int32), depth_mm.shape
    for n in range(len(first)):
        x0, y0, z0 = crystals[first[n], 0], crystals[first[n], 1], crystals[first[n], 2]
        dx, dy, dz = crystals[second[n], 0] - x0, crystals[second[n], 1] - y0, crystals[second[n], 2] - z0
        low, high = _narrowed(0.0, 1.0, x0, dx, nx)
        low, high = _narrowed(low, high, y0, dy, ny)
        low, high = _narrowed(low, high, z0, dz, nz)
        if high <= low:
            continue
        step = _STEP_MM / (voxel_mm * np.sqrt(dx * dx + dy * dy + dz * dz + 1e-6))
        steps, best, voxel, length = int((high - low) / step), np.float32(-_REACH_MM), -1, np.float32(0)
        for k in range(steps):  # from the middle, where most lines are soon found to be deep
            share = low + step * (0.5 + (k + steps // 2 if k + steps // 2 < steps else steps - 1 - k))
            x, y, z = x0 + share * dx, y0 + share * dy, z0 + share * dz
            i, j, m = np.uint32(x + 0.5), np.uint32(y + 0.5), np.uint32(z + 0.5)
            if depth_mm[i, j, m] <= -_REACH_MM - 2:
                continue
            depth = trilinear(depth_mm, x, y, z)
            if depth >= _REACH_MM:
                voxel = -1
                break
            if depth > best:
                best, voxel = depth, (np.int64(i) * ny + j) * nz + m
            if depth > -_REACH_MM / 2:
                length += trilinear(tissue, x, y, z)
        depths[n], voxels[n], lengths[n] = best, voxel, length * _STEP_MM
    return depths, voxels, lengths


class Surface:
    """The outline of a map's patient, from the share of each cubic voxel that is tissue, along the scanner's axes."""

    def __init__(self, tissue: Image) -> None:
        self._tissue, self._voxel_mm = tissue, float(tissue.voxel_mm[0])
        blurred = smooth(tissue.data, _SIGMA_MM / SIGMA_PER_FWHM, self._voxel_mm)
        self._depth_mm = np.asarray(_SIGMA_MM * ndtri(blurred.clip(1e-4, 1 - 1e-4)), np.float32)
        near = np.abs(self._depth_mm) < _REACH_MM + 2.5
        normals = -np.stack([slope[near] for slope in np.gradient(self._depth_mm)], axis=1)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        feet_mm = tissue.world_mm(np.argwhere(near)) + normals * self._depth_mm[near][:, None]
        self.points_mm = tissue.world_mm(np.argwhere(tissue.data[::3, ::3, ::3] > 0.5) * 3)
        self.centre_mm = feet_mm.mean(axis=0)
        axis = np.abs(normals).argmax(axis=1)
        side = 2 * axis + (normals[np.arange(len(axis)), axis] > 0)
        cells = np.floor((feet_mm - self.centre_mm) / _PATCH_MM)
        cells[np.arange(len(axis)), axis] //= 4  # a patch is not cut parallel to itself
        keys, patch = np.unique(side + 6 * ((cells + 100) @ [1, 200, 40_000]), return_inverse=True)
        self._count, self._near = len(keys), np.flatnonzero(near)
        self._patch = np.full(near.size, len(keys), np.int32)
        self._patch[self._near] = patch
        self._motion = np.column_stack([normals, np.cross(feet_mm - self.centre_mm, normals) / LEVER_MM])

    def compared(self, lines: Lines, to_scan: np.ndarray, stretches: int = 1) -> list[Patches]:
        """With each of some stretches of the scan, after the map has been moved by a 4x4 transform."""
        crystals = moved(lines.crystals_mm, np.linalg.inv(to_scan @ self._tissue.affine)).astype(np.float32)
        count = self._count

        def graze(events: Events) -> tuple[np.ndarray, ...]:
            depths, voxels, lengths = _graze(
                self._depth_mm, self._tissue.data, self._voxel_mm, crystals, events.first, events.second
            )
            kept = np.flatnonzero(voxels >= 0)
            bins = ((depths[kept] + _REACH_MM) / BIN_MM).astype(int).clip(0, _BINS - 1)
            return self._patch[voxels[kept]] * _BINS + bins, kept, voxels[kept], lengths[kept]

        def table(places: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(places, weights, (count + 1) * _BINS).reshape(-1, _BINS)[:count]

        places, kept, voxels, lengths_mm = graze(lines.pairs)
        weights, pairs = lines.efficiencies[kept], table(places)
        used = pairs[:, :FITTED_BINS].min(axis=1) >= _FEWEST_PAIRS
        efficiency = table(places, weights)[used]
        trues = table(places, weights * lengths_mm * np.exp(-WATER_PER_CM / 10 * lengths_mm))[used]
        profile = np.maximum.accumulate(trues / np.maximum(efficiency, 1e-30), axis=1)
        by_voxel, patch = np.bincount(voxels, minlength=len(self._patch))[self._near], self._patch[self._near]
        motion = np.stack([np.bincount(patch, by_voxel * each, count)[used] for each in self._motion.T], axis=1)
        motion /= np.bincount(patch, by_voxel, count)[used, None]
        found = []
        for number in range(stretches):
            counts = table(graze(lines.stretch(number, stretches).prompts)[0])[used]
            some = counts[:, :FITTED_BINS].any(axis=1)
            fitted = (each[some, :FITTED_BINS] for each in (counts, efficiency, pairs[used]))
            found.append(Patches(log_likelihood(profile[some], *fitted), motion[some], self.centre_mm))
        return found
