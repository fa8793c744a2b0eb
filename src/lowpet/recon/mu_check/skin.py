"""Where the emission data put the skin, compared with where the mu-map has it.

A line that grazes an object at depth d crosses a length L = 2 sqrt(2 R d) of it, so its trues, in proportion to
H(d) = L exp(-mu L), rise almost as a step at the skin. The map's surface is cut into patches, and the lines that graze
each are sorted by their depth in the map. Their counts over their efficiency are fitted by

    rate(d) = b + a H(d + offset) + g H(d + offset - 9 mm),    a, g >= 0

where b is scatter and randoms, a is the patch's own uptake, and g is what lies beneath, such as the brain. So uneven
uptake does not bias the offset, and a patch without uptake says nothing. Moving the map by v changes an offset by
-n . v, with n the patch's normal; the pose that best explains all patches is found by maximum likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from numba import njit
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtri

from lowpet.corrections.attenuation import WATER_PER_CM
from lowpet.image.gaussian import SIGMA_PER_FWHM, smooth
from lowpet.image.image import Image
from lowpet.image.resample import trilinear
from lowpet.recon.mu_check.lines import Lines
from lowpet.recon.mu_check.pose import LEVER_MM, moved, transform
from lowpet.scanner.events import Events

_SIGMA_MM, _REACH_MM = 4.0, 12.0  # of the blur that gives depths, and how far from the surface they hold
_STEP_MM, _PATCH_MM, _BIN_MM = 8.0, 40.0, 1.5
_BINS, _FITTED_BINS = 16, 12  # from 12 mm outside to 12 mm inside; the counts are fitted down to 6 mm
_SCALP_MM, _BENEATH_MM = 4.0, 9.0
_SLOPE_PER_MM = 0.01  # the standard deviation of b's relative slope
_OFFSETS_MM = np.arange(-9, 9.1, 0.5)  # positive where the skin lies outside the map
_FEWEST_PAIRS = 8  # in each bin of a patch

# A right map's surface is taken to be this exact, but for a share of the patches that may be anywhere.
_SURFACE_SD_MM, _OUTLIERS = 0.8, 0.01
_POSE_SD_MM = 10.0  # keeps a direction that no patch constrains, such as a cylinder's rotation, at rest


@njit(cache=True, fastmath=True, inline="always")
def _narrowed(low: float, high: float, start: float, change: float, size: int) -> tuple[float, float]:
    """The shares of a line between which it also lies within the grid along one axis."""
    per_voxel = 1 / (change if abs(change) > 1e-4 else 1e-4)
    enter, leave = -start * per_voxel, (size - 1 - start) * per_voxel
    return max(low, min(enter, leave)), min(high, max(enter, leave))


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _graze(
    depth_mm: np.ndarray, tissue: np.ndarray, voxel_mm: float, crystals: np.ndarray, first: np.ndarray, second: np.ndarray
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
        self._sides, self._near = (keys % 6).astype(int), np.flatnonzero(near)
        self._patch = np.full(near.size, len(keys), np.int32)
        self._patch[self._near] = patch
        self._motion = np.column_stack([normals, np.cross(feet_mm - self.centre_mm, normals) / LEVER_MM])

    def compared(self, lines: Lines, to_scan: np.ndarray) -> Patches:
        """With the emission data, after the map has been moved by a 4x4 transform."""
        crystals = moved(lines.crystals_mm, np.linalg.inv(to_scan @ self._tissue.affine)).astype(np.float32)
        count = len(self._sides)

        def graze(events: Events) -> tuple[np.ndarray, ...]:
            depths, voxels, lengths = _graze(self._depth_mm, self._tissue.data, self._voxel_mm, crystals, events.first, events.second)
            kept = np.flatnonzero(voxels >= 0)
            bins = ((depths[kept] + _REACH_MM) / _BIN_MM).astype(int).clip(0, _BINS - 1)
            return self._patch[voxels[kept]] * _BINS + bins, kept, voxels[kept], lengths[kept]

        def table(places: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(places, weights, (count + 1) * _BINS).reshape(-1, _BINS)[:count]

        places, kept, voxels, lengths_mm = graze(lines.pairs)
        weights, pairs, counts = lines.efficiencies[kept], table(places), table(graze(lines.prompts)[0])
        used = (pairs[:, :_FITTED_BINS].min(axis=1) >= _FEWEST_PAIRS) & counts[:, :_FITTED_BINS].any(axis=1)
        efficiency = table(places, weights)[used]
        trues = table(places, weights * lengths_mm * np.exp(-WATER_PER_CM / 10 * lengths_mm))[used]
        profile = np.maximum.accumulate(trues / np.maximum(efficiency, 1e-30), axis=1)
        by_voxel, patch = np.bincount(voxels, minlength=len(self._patch))[self._near], self._patch[self._near]
        motion = np.stack([np.bincount(patch, by_voxel * each, count)[used] for each in self._motion.T], axis=1)
        fitted = (each[:, :_FITTED_BINS] for each in (counts[used], efficiency, pairs[used]))
        return Patches(
            _log_likelihood(profile, *fitted),
            motion / np.bincount(patch, by_voxel, count)[used, None],
            self._sides[used],
            self.centre_mm,
        )


def _at(table: np.ndarray, place: np.ndarray) -> np.ndarray:
    """Each row of a table, interpolated at the same fractional columns."""
    place = place.clip(0, table.shape[1] - 1.001)
    return np.asarray(table[:, place.astype(int)] * (1 - place % 1) + table[:, place.astype(int) + 1] * (place % 1))


def _log_likelihood(profile: np.ndarray, counts: np.ndarray, efficiency: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """(patches, offsets): -chi^2 / 2 of the best fit at each offset, less that of the best offset."""
    rate = counts / efficiency
    mean = counts.sum(axis=1, keepdims=True) / efficiency.sum(axis=1, keepdims=True)
    padded = np.pad(rate, ((0, 0), (1, 1)), "edge")
    usual = 0.3 * mean + 0.7 * (padded[:, :-2] + rate + padded[:, 2:]) / 3
    weight = (1 / (usual / efficiency + usual**2 / pairs))[:, None]  # the sample of pairs has noise of its own

    def centred(values: np.ndarray) -> np.ndarray:
        """In standard deviations, less the weighted mean, which takes the place of b."""
        return np.asarray((values - (weight * values).sum(2, keepdims=True) / weight.sum(2, keepdims=True)) * weight**0.5)

    ramp = centred(rate[:, None, :4].mean(axis=2, keepdims=True) * _SLOPE_PER_MM * _BIN_MM * np.arange(_FITTED_BINS))
    size = (ramp**2).sum(axis=2, keepdims=True) + 1e-30

    def whitened(values: np.ndarray) -> np.ndarray:
        """Also less as much of a slope as b may have."""
        values = centred(values)
        return np.asarray(values - ramp * (ramp * values).sum(axis=2, keepdims=True) * (1 - (1 + size) ** -0.5) / size)

    # What lies beneath does not follow the skin far outwards, or it could stand in for the skin.
    edges_mm = _OFFSETS_MM, _OFFSETS_MM - _SCALP_MM, np.minimum(_OFFSETS_MM, 2) - _BENEATH_MM
    skin, under, deep = (whitened(_at(profile, np.arange(_FITTED_BINS) + mm[:, None] / _BIN_MM)) for mm in edges_mm)
    explained = _explained_without_negatives(np.stack([skin, skin - under, deep], axis=-2), whitened(rate[:, None]))
    return np.asarray((explained - explained.max(axis=1, keepdims=True)) / 2)


def _explained_without_negatives(terms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of squares that non-negative least squares explains, for many small fits at once, by trying every set
    of terms. They are (..., terms, points), and the values (..., points)."""
    terms = terms / (np.linalg.norm(terms, axis=-1, keepdims=True) + 1e-30)
    gram, right, best = terms @ terms.mT + 1e-6 * np.eye(terms.shape[-2]), terms @ values[..., None], 0.0
    for size in range(terms.shape[-2]):
        for chosen in map(list, combinations(range(terms.shape[-2]), size + 1)):
            amounts = np.linalg.solve(gram[..., chosen, :][..., chosen], right[..., chosen, :])
            best = np.maximum(best, (amounts * right[..., chosen, :]).sum(axis=(-2, -1)) * (amounts >= 0).all(axis=(-2, -1)))
    return np.asarray(best)


@dataclass(frozen=True, eq=False)
class Patches:
    """What the emission data say about each patch of a map's surface."""

    log_likelihood: np.ndarray  # (patches, offsets)
    motion: np.ndarray  # (patches, 6): how far a patch moves outwards for each number of a pose
    sides: np.ndarray  # which way each faces: -x, +x, -y, +y, -z, +z
    centre_mm: np.ndarray

    @cached_property
    def _tolerant(self) -> np.ndarray:
        kernel = -0.5 * (np.subtract.outer(_OFFSETS_MM, _OFFSETS_MM) / _SURFACE_SD_MM) ** 2
        kernel = np.exp(kernel - logsumexp(kernel, axis=0))
        return np.asarray(np.log(np.exp(self.log_likelihood) @ kernel + _OUTLIERS))

    def _each(self, offsets_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patches' log-likelihoods and their slopes, by a parabola through the three nearest values."""
        step_mm = _OFFSETS_MM[1] - _OFFSETS_MM[0]
        place = ((offsets_mm - _OFFSETS_MM[0]) / step_mm).clip(1, len(_OFFSETS_MM) - 2)
        nearest = place.round().astype(int)
        before, at, after = (self._tolerant[np.arange(len(place)), nearest + n] for n in (-1, 0, 1))
        slope, bend, away = (after - before) / 2, before - 2 * at + after, place - nearest
        return at + bend / 8 + slope * away + bend * away**2 / 2, (slope + bend * away) / step_mm

    def _best(self, design: np.ndarray) -> tuple[np.ndarray, float]:
        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            each, slopes = self._each(design @ values)
            return values @ values / (2 * _POSE_SD_MM**2) - each.sum(), values / _POSE_SD_MM**2 - slopes @ design

        found = minimize(cost, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B")
        return found.x, -float(found.fun)

    @cached_property
    def _fit(self) -> tuple[np.ndarray, float]:
        """The pose, then an offset common to all patches: a map's threshold or a phantom's wall moves no map."""
        return self._best(np.column_stack([self.motion, np.ones(len(self.motion))]))

    @property
    def movement(self) -> np.ndarray:
        """4x4: the further transform of the map, in its own coordinates, that fits best."""
        return transform(self._fit[0], self.centre_mm)

    @property
    def margin_mm(self) -> float:
        """How far the skin lies outside the map all round."""
        return float(self._fit[0][6])

    @cached_property
    def offsets_mm(self) -> np.ndarray:
        return np.asarray(self.motion @ self._fit[0][:6] + self.margin_mm)

    @property
    def gain(self) -> float:
        """Twice the log-likelihood that `movement` gains. For a right map it is about chi^2 with six degrees."""
        return 2 * (self._fit[1] - self._best(np.ones((len(self.motion), 1)))[1])

    @cached_property
    def evidence(self) -> np.ndarray:
        """For each patch, the log-likelihood of skin at its fitted offset over that of no uptake near the surface."""
        return np.asarray(self._each(self.offsets_mm)[0] - self._tolerant[:, _OFFSETS_MM <= -6].max(axis=1))

    @property
    def evidence_by_side(self) -> np.ndarray:
        return np.bincount(self.sides, self.evidence, 6)

    @property
    def share_outside(self) -> float:
        """Of the patches, those whose skin clearly lies over 4 mm outside the map, even after `movement`."""
        beyond = _OFFSETS_MM > (self.offsets_mm - self.margin_mm)[:, None] + 4
        lead = np.where(beyond, self.log_likelihood, -np.inf).max(1) - np.where(beyond, -np.inf, self.log_likelihood).max(1)
        return float(np.sum(lead > 3) / max(len(lead), 1))
