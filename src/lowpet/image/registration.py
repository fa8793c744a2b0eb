"""Rigid registration in the manner of SPM's coregistration.

Powell's method maximises the normalised mutual information of a smoothed joint histogram, from coarse to fine.
"""

import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit, prange
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet.image.gaussian import blur, smooth
from lowpet.image.image import Image
from lowpet.image.masks import foreground
from lowpet.image.resample import coarsened, resample_like, trilinear, within
from lowpet.runtime.errors import InputError

log = logging.getLogger(__name__)

_BINS, _BIN_SIGMA = 48, 1.0
_LEVER_MM = 60.0  # rotations are measured as arcs at this radius, so that all six parameters are alike
_PARTS = 8  # histograms summed in a fixed order, so that the result does not depend on the threads
_LEAST_OVERLAP = 0.15
_MOST_ROUNDS = 20
_SHADING_FWHM_MM = 40.0

# A true alignment is a sharp peak: moving _PROBE_MM away loses 12 % (at 300,000 counts) to 35 % of the shared
# information. The best fit of another head, or of the right one turned over, loses 5 % or less.
_PROBE_MM, _LEAST_DROP, _LEAST_NMI = 5.0, 0.08, 1.015

# A partial view has little outline, so even the true peak may be blunt. Affines that do nearly as well are kept.
_PARTIAL_OVERLAP, _NEARLY_AS_GOOD = 0.6, 0.7


class _Level(NamedTuple):
    voxel_mm: float
    pet_fwhm_mm: float
    mr_fwhm_mm: float
    points: int
    tolerance_mm: float


_LEVELS = (
    _Level(4.0, 12.0, 10.0, 4_000, 0.3),
    _Level(2.0, 7.0, 5.0, 20_000, 0.1),
    _Level(1.5, 5.0, 3.0, 150_000, 0.02),
)


@njit(cache=True, fastmath=True, parallel=True)
def _joint_histogram(moving: np.ndarray, m: np.ndarray, points: np.ndarray, fixed_bins: np.ndarray) -> np.ndarray:
    """`moving` is in units of bins, and each of its samples is shared between the two nearest."""
    parts = np.zeros((_PARTS, _BINS, _BINS + 1), np.float32)
    for part in prange(_PARTS):
        for n in range(len(points) * np.int64(part) // _PARTS, len(points) * (np.int64(part) + 1) // _PARTS):
            x = m[0, 0] * points[n, 0] + m[0, 1] * points[n, 1] + m[0, 2] * points[n, 2] + m[0, 3]
            y = m[1, 0] * points[n, 0] + m[1, 1] * points[n, 1] + m[1, 2] * points[n, 2] + m[1, 3]
            z = m[2, 0] * points[n, 0] + m[2, 1] * points[n, 1] + m[2, 2] * points[n, 2] + m[2, 3]
            if within(moving, x, y, z):
                value = trilinear(moving, x, y, z)
                low = np.int32(value)
                parts[part, fixed_bins[n], np.uint32(low)] += np.float32(low + 1) - value
                parts[part, fixed_bins[n], np.uint32(low + 1)] += value - np.float32(low)
    return parts


def _entropy(shares: np.ndarray) -> float:
    return -float(np.vdot(shares, np.log(shares + 1e-20)))


def _in_bins(values: np.ndarray) -> np.ndarray:
    """Scaled to the histogram, without the few extreme values that would take most of its range."""
    low, high = np.quantile(values.ravel()[:: max(values.size // 50_000, 1) | 1], [0.001, 0.999])
    return np.clip((values - low) * ((_BINS - 1) / max(high - low, 1e-30)), 0, _BINS - 1).astype(np.float32)


def _smoothed(volume: Image, voxel_mm: float, fwhm_mm: float) -> Image:
    coarse = coarsened(volume, voxel_mm)
    return coarse.with_data(smooth(coarse.data, fwhm_mm, coarse.voxel_mm))


def _without_shading(mr: Image) -> Image:
    """Divided by the local mean of its tissue. A bias field of 20 % otherwise pulls the result 1 mm towards it."""
    coarse = coarsened(mr, 6.0)
    tissue = coarse.data > np.median(coarse.data[coarse.data >= coarse.data.mean()]) / 2
    total, weight = blur(np.stack([coarse.data * tissue, tissue]), _SHADING_FWHM_MM, coarse.voxel_mm)
    shading = resample_like(coarse.with_data(total / (weight + 1e-6)), mr).data
    return mr.with_data(mr.data / np.maximum(shading, 0.3 * shading.max())) if shading.max() > 0 else mr


class _Similarity:
    """Normalised mutual information at one level, as a function of three shifts and three rotations."""

    _SMOOTHING = ndimage.gaussian_filter1d(np.eye(_BINS), _BIN_SIGMA, mode="reflect")

    def __init__(self, moving: Image, fixed: Image, region: Image, level: _Level, moving_is_pet: bool) -> None:
        self._level = level
        moving = _smoothed(moving, level.voxel_mm, level.pet_fwhm_mm if moving_is_pet else level.mr_fwhm_mm)
        fixed = _smoothed(fixed, level.voxel_mm, level.pet_fwhm_mm)
        self._moving, self._to_moving = _in_bins(moving.data), np.linalg.inv(moving.affine)

        # Points on the voxel lattice would favour the poses in which the two lattices coincide.
        cells, rng = np.argwhere(region.data), np.random.default_rng(0)
        self.centre_mm = region.world_mm(cells.mean(axis=0))
        chosen = cells[np.arange(level.points) * len(cells) // level.points]
        points_mm = region.world_mm(chosen + rng.uniform(-0.5, 0.5, chosen.shape))
        indices = (points_mm - fixed.affine[:3, 3]) @ np.linalg.inv(fixed.affine[:3, :3]).T
        values = ndimage.map_coordinates(fixed.data, indices.T, order=1, mode="nearest")
        self._points_mm, self._fixed_bins = points_mm.astype(np.float32), _in_bins(values).round().astype(np.uint8)

    def fixed_to_moving(self, pose: np.ndarray) -> np.ndarray:
        transform = np.eye(4)
        transform[:3, :3] = Rotation.from_rotvec(pose[3:] / _LEVER_MM).as_matrix()
        transform[:3, 3] = pose[:3] + self.centre_mm - transform[:3, :3] @ self.centre_mm
        return transform

    def histogram(self, pose: np.ndarray) -> np.ndarray:
        """As shares of the points; it sums to the overlap."""
        to_index = (self._to_moving @ self.fixed_to_moving(pose)).astype(np.float32)
        parts = _joint_histogram(self._moving, to_index, self._points_mm, self._fixed_bins)
        return np.asarray(parts.sum(axis=0, dtype=float)[:, :_BINS] / len(self._points_mm))

    def __call__(self, pose: np.ndarray) -> float:
        """From 1, for unrelated images, to 2."""
        counted = self.histogram(pose)
        if (overlap := counted.sum()) < _LEAST_OVERLAP:  # a few points can agree by chance
            return float(1 + (overlap - _LEAST_OVERLAP))
        joint = self._SMOOTHING @ counted @ self._SMOOTHING / overlap
        return (_entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1))) / _entropy(joint)

    def best_near(self, pose: np.ndarray) -> np.ndarray:
        """Powell's direction-set method. Each line search is a parabola through the best point and its neighbours."""
        step_mm = 20 * self._level.tolerance_mm
        directions, value = np.eye(6), self(pose)
        for _ in range(_MOST_ROUNDS):
            before, gains = pose, []
            for direction in directions:
                pose, better = self._line_search(pose, value, direction * step_mm)
                gains.append(better - value)
                value = better
            if (moved_mm := float(np.linalg.norm(pose - before))) < self._level.tolerance_mm:
                break
            pose, value = self._line_search(pose, value, pose - before)
            directions[np.argmax(gains)] = (pose - before) / np.linalg.norm(pose - before)
            if abs(np.linalg.det(directions)) < 0.1:
                directions = np.eye(6)
            step_mm = max(min(step_mm, moved_mm), 10 * self._level.tolerance_mm)
        return pose

    def _line_search(self, pose: np.ndarray, value: float, step: np.ndarray) -> tuple[np.ndarray, float]:
        behind, ahead = self(pose - step), self(pose + step)
        if behind > ahead:
            behind, ahead, step = ahead, behind, -step
        while ahead > value:
            pose, behind, value, ahead = pose + step, value, ahead, self(pose + 2 * step)
        vertex = pose + step * (ahead - behind) / max(2 * (2 * value - ahead - behind), 1e-30)
        return (vertex, there) if (there := self(vertex)) > value else (pose, value)


@dataclass(frozen=True, eq=False)
class Registration:
    moving_to_fixed: np.ndarray  # 4x4, between world coordinates
    nmi: float


def _centre_mm(volume: Image) -> np.ndarray:
    coarse = coarsened(volume, 6.0)
    return coarse.world_mm(np.argwhere(coarse.data >= coarse.data.mean()).mean(axis=0))


def register(moving: Image, fixed: Image, *, moving_is_pet: bool = False) -> Registration:
    """Align an MR image, or another PET frame, with a PET image. The same images always give the same result.

    The search starts both from the affines and with the centres made to coincide. An InputError says that no
    alignment stood out.
    """
    for volume in (moving, fixed):
        if np.ptp(volume.data) == 0:
            raise InputError("cannot align: an image is uniform; a frame may have too few counts")
    coarse = coarsened(fixed, 4.0)
    region = coarse.with_data(ndimage.binary_dilation(foreground(coarse), iterations=3))
    moving, fixed = (coarsened(volume, _LEVELS[-1].voxel_mm) for volume in (moving, fixed))
    moving = moving if moving_is_pet else _without_shading(moving)
    rough, middle, fine = (_Similarity(moving, fixed, region, level, moving_is_pet) for level in _LEVELS)

    starts = [np.zeros(6), np.append(_centre_mm(moving) - rough.centre_mm, np.zeros(3))]
    pose = max((middle.best_near(rough.best_near(start)) for start in starts), key=middle)
    pose = fine.best_near(pose)
    nmi = fine(pose)
    nearby = np.mean([fine(pose + _PROBE_MM * direction) for direction in (*np.eye(6), *-np.eye(6))])
    if nmi > _LEAST_NMI and nmi - nearby > _LEAST_DROP * (nmi - 1):
        return Registration(np.linalg.inv(fine.fixed_to_moving(pose)), nmi)
    given = starts[0]
    partial_view = _LEAST_OVERLAP < fine.histogram(given).sum() < _PARTIAL_OVERLAP
    if partial_view and fine(given) > max(_LEAST_NMI, 1 + _NEARLY_AS_GOOD * (nmi - 1)):
        log.warning(
            "the images share too little detail to improve on the alignment that their affines give, so it was kept"
        )
        return Registration(np.eye(4), fine(given))
    raise InputError(
        f"cannot align: no position stands out (normalised mutual information {nmi:.3f}). Check that the images show "
        "the same head, that their orientations are right within 45 degrees, and that the PET has enough counts"
    )


def registered(moving: Image, fixed: Image) -> Image:
    """An MR image aligned with a PET image, and on its grid."""
    found = register(moving, fixed)
    facts = {
        "MovingToFixedRAS": found.moving_to_fixed.tolist(),
        "NormalisedMutualInformation": found.nmi,
        "Device": "cpu",
    }
    return Image(resample_like(moving.moved(found.moving_to_fixed), fixed).data, fixed.affine, facts)
