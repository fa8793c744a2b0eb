"""Normalised mutual information of two images under a rigid transform, and Powell's method to maximise it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from nibabel.affines import from_matvec
from numba import njit, prange
from scipy import ndimage
from scipy.spatial.transform import RigidTransform, Rotation

from lowpet.image.gaussian import smooth
from lowpet.image.image import Image
from lowpet.image.resample import coarsened, trilinear, within

LEAST_OVERLAP = 0.15
_BINS, _BIN_SIGMA = 48, 1.0
_LEVER_MM = 60.0  # rotations are measured as arcs at this radius, so that all six parameters are alike
_PARTS = 8  # histograms summed in a fixed order, so that the result does not depend on the threads
_MOST_ROUNDS = 20


class Level(NamedTuple):
    """One scale of a search from coarse to fine."""

    voxel_mm: float
    pet_fwhm_mm: float
    mr_fwhm_mm: float
    points: int
    tolerance_mm: float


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


@dataclass(frozen=True, eq=False)
class Binned:
    """The moving image at one level, smoothed and in units of the histogram's bins."""

    image: Image
    level: Level

    @classmethod
    def of(cls, moving: Image, level: Level, is_pet: bool) -> Binned:
        moving = _smoothed(moving, level.voxel_mm, level.pet_fwhm_mm if is_pet else level.mr_fwhm_mm)
        return cls(moving.with_data(_in_bins(moving.data)), level)


class MutualInformation:
    """NMI = (H(fixed) + H(moving)) / H(fixed, moving) over points in a region (Studholme et al. 1999).

    It is a function of a pose: three shifts, and a rotation vector about the region's centre, all in mm.
    """

    _SMOOTHING = ndimage.gaussian_filter1d(np.eye(_BINS), _BIN_SIGMA, mode="reflect")

    def __init__(self, moving: Binned, fixed: Image, region: Image) -> None:
        self._level = level = moving.level
        self._moving, self._to_moving = moving.image.data, np.linalg.inv(moving.image.affine)
        fixed = _smoothed(fixed, level.voxel_mm, level.pet_fwhm_mm)

        # Points on the voxel lattice would favour the poses in which the two lattices coincide.
        cells, rng = np.argwhere(region.data), np.random.default_rng(0)
        self.centre_mm = region.world_mm(cells.mean(axis=0))
        chosen = cells[np.arange(level.points) * len(cells) // level.points]
        points_mm = region.world_mm(chosen + rng.uniform(-0.5, 0.5, chosen.shape))
        indices = (points_mm - fixed.affine[:3, 3]) @ np.linalg.inv(fixed.affine[:3, :3]).T
        values = ndimage.map_coordinates(fixed.data, indices.T, order=1, mode="nearest")
        self._offsets_mm = (points_mm - self.centre_mm).astype(np.float32)
        self._fixed_bins = _in_bins(values).round().astype(np.uint8)

    def _offsets_to_moving(self, pose: np.ndarray) -> np.ndarray:
        """A plain matrix: making a RigidTransform for each histogram would slow a registration by a tenth."""
        turn = Rotation.from_rotvec(pose[3:] / _LEVER_MM).as_matrix()
        return np.asarray(from_matvec(turn, self.centre_mm + pose[:3]))

    def moving_to_fixed(self, pose: np.ndarray) -> RigidTransform:
        to_offsets = RigidTransform.from_matrix(self._offsets_to_moving(pose)).inv()
        return RigidTransform.from_translation(self.centre_mm) * to_offsets

    def pose(self, moving_to_fixed: RigidTransform) -> np.ndarray:
        back = moving_to_fixed.inv()
        return np.append(back.apply(self.centre_mm) - self.centre_mm, back.rotation.as_rotvec() * _LEVER_MM)

    def histogram(self, pose: np.ndarray) -> np.ndarray:
        """As shares of the points; it sums to the overlap."""
        to_index = (self._to_moving @ self._offsets_to_moving(pose)).astype(np.float32)
        parts = _joint_histogram(self._moving, to_index, self._offsets_mm, self._fixed_bins)
        return np.asarray(parts.sum(axis=0, dtype=float)[:, :_BINS] / len(self._offsets_mm))

    def __call__(self, pose: np.ndarray) -> float:
        """From 1, for unrelated images, to 2."""
        counted = self.histogram(pose)
        if (overlap := counted.sum()) < LEAST_OVERLAP:  # a few points can agree by chance
            return float(1 + (overlap - LEAST_OVERLAP))
        return self._nmi(counted)

    def _nmi(self, counted: np.ndarray) -> float:
        if not counted.any():
            return 1.0
        joint = self._SMOOTHING @ counted @ self._SMOOTHING / counted.sum()
        return (_entropy(joint.sum(axis=0)) + _entropy(joint.sum(axis=1))) / _entropy(joint)

    def drop(self, pose: np.ndarray, distance_mm: float) -> float:
        """The mean loss of NMI at this distance along each parameter. Too small an overlap there does not count."""
        steps = distance_mm * np.concatenate([np.eye(6), -np.eye(6)])
        return self(pose) - float(np.mean([self._nmi(self.histogram(pose + step)) for step in steps]))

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
