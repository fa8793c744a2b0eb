"""Single-scatter simulation (Watson 2000) between a sparse set of detectors."""

import numpy as np
from numba import njit, prange
from scipy.special import ndtr

from lowpet.corrections.scatter.time_of_flight import TOF_REACH, TOF_STEPS
from lowpet.image.gaussian import SIGMA_PER_FWHM
from lowpet.image.image import Image
from lowpet.image.resample import coarsened, trilinear, within
from lowpet.scanner.rings import Scanner

NODE_RINGS, NODE_CRYSTALS = 7, 42  # the detectors: evenly spaced from the first ring to the last, and round each
_PATH_VOXEL_MM = 7.0
_POINTS = 2500
_TABLE = 512  # entries, for 1 - cos(angle) from 0 to 1


def node_positions(scanner: Scanner) -> tuple[np.ndarray, np.ndarray]:
    """Ring and crystal numbers of the detectors."""
    return np.linspace(0, scanner.rings - 1, NODE_RINGS), np.arange(NODE_CRYSTALS) * scanner.crystals / NODE_CRYSTALS


def _seen_per_steradian(scanner: Scanner) -> np.ndarray:
    """By angle: the Klein-Nishina probability, times the chance of passing the energy window relative to 511 keV."""
    turn = (np.arange(2 * _TABLE) + 0.5) / _TABLE  # 1 - cos(angle), over the whole sphere
    energy = np.append(1 / (1 + turn), 1)
    klein_nishina = energy[:-1] ** 2 * (energy[:-1] + 1 / energy[:-1] - turn * (2 - turn))
    sigma_kev = SIGMA_PER_FWHM * scanner.energy_resolution * 511 * np.sqrt(energy)
    low, high = (ndtr((edge - 511 * energy) / sigma_kev) for edge in scanner.energy_window_kev)
    seen = klein_nishina / (4 * np.pi * klein_nishina.mean()) * (high - low)[:-1] / (high - low)[-1]
    return np.append(seen[:_TABLE], 0).astype(np.float32)


@njit(cache=True, fastmath=True, parallel=True)
def _path_integrals(image: np.ndarray, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(3, detectors, points): the sum of samples from each point to the edge of the image, and the mean and the
    standard deviation of their distance in steps. The arguments are in voxel indices."""
    out = np.empty_like(steps, np.float32)
    for detector in prange(out.shape[1]):
        for n in range(len(points)):
            dx, dy, dz = steps[0, detector, n], steps[1, detector, n], steps[2, detector, n]
            x, y, z = points[n, 0] + dx / 2, points[n, 1] + dy / 2, points[n, 2] + dz / 2
            total = first = second = np.float32(1e-30)
            entered = False
            for k in range(int(700 / _PATH_VOXEL_MM)):
                if within(image, x, y, z):
                    value, far = trilinear(image, x, y, z), np.float32(k + 0.5)
                    total, first, second = total + value, first + value * far, second + value * far * far
                    entered = True
                elif entered:
                    break
                x, y, z = x + dx, y + dy, z + dz
            out[0, detector, n], out[1, detector, n] = total if abs(total) > 1e-25 else 0, first / total
            out[2, detector, n] = np.sqrt(abs(second / total - (first / total) ** 2))
    return out


@njit(cache=True, fastmath=True, inline="always")
def _survival(depth: np.float32) -> np.float32:
    """exp(-depth) for the small depths that a scattered photon's lower energy adds."""
    return np.float32(1) / (np.float32(1) + depth * (np.float32(1) + depth * np.float32(0.55)))


@njit(cache=True, fastmath=True, inline="always", error_model="numpy")
def _scattered(a: np.ndarray, b: np.ndarray, seen: np.ndarray, n: int) -> tuple[np.float32, np.float32]:
    """At one point, from the activity on the way to a, and on the way to b.

    Rows: unit vector to the detector (3), reach, optical depth, activity on the way.
    """
    turn = np.float32(1) + a[0, n] * b[0, n] + a[1, n] * b[1, n] + a[2, n] * b[2, n]
    turn = min(max(turn, np.float32(0)), np.float32(1))
    # The total cross-section over that at 511 keV, less 1.
    harder = turn * (np.float32(0.412) - np.float32(0.12) * turn)
    both = seen[np.uint32(turn * np.float32(_TABLE))] * a[3, n] * b[3, n]
    return both * a[5, n] * _survival(harder * b[4, n]), both * b[5, n] * _survival(harder * a[4, n])


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _pair(a: np.ndarray, b: np.ndarray, seen: np.ndarray) -> np.float32:
    total = np.float32(0)
    for n in range(a.shape[1]):
        before_a, before_b = _scattered(a, b, seen, n)
        total += before_a + before_b
    return total


@njit(cache=True, fastmath=True, parallel=True, error_model="numpy")
def _all_profiles(paths: np.ndarray, ways: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(a, b, TOF_STEPS): the scatter from the activity on the way to a, which is taken as two equal sources.

    Rows of `ways`, in those steps: half the distance to the detector, and the two sources' distances from the point.
    """
    count = len(paths)
    out = np.zeros((count, count, TOF_STEPS), np.float32)
    for a in prange(count):
        for b in range(count):
            first, second = paths[a], paths[b]
            for n in range(paths.shape[2]):
                value = _scattered(first, second, seen, n)[0]
                if value > 0:
                    middle = np.float32(TOF_STEPS / 2) + ways[a, 0, n] - ways[b, 0, n]
                    for source in (1, 2):
                        out[a, b, min(max(int(middle - ways[a, source, n]), 0), TOF_STEPS - 1)] += value
    return out


@njit(cache=True, parallel=True)
def _all_pairs(paths: np.ndarray, seen: np.ndarray) -> np.ndarray:
    count = len(paths)
    out = np.zeros((count, count), np.float32)
    for a in prange(count):
        for ahead in range(1, count // 2 + 1):
            b = (np.int64(a) + ahead) % count
            out[a, b] = _pair(paths[a], paths[b], seen)
    return np.maximum(out, out.T)


class SingleScatter:
    """The scatter that any activity gives in one attenuating object. Volumes are in scanner coordinates."""

    def __init__(self, scanner: Scanner, mu_per_cm: Image) -> None:
        self._scanner = scanner
        self._points_mm, cross_section_mm2 = _scatter_points(mu_per_cm, scanner)

        rings, crystals = node_positions(scanner)
        detectors_mm = np.empty((NODE_RINGS, NODE_CRYSTALS, 3))
        detectors_mm[..., :2], detectors_mm[..., 2] = scanner.ring_xy_mm(crystals), scanner.ring_z_mm(rings)[:, None]
        detectors_mm = detectors_mm.reshape(-1, 3).T[:, :, None].astype(np.float32)
        to_detector_mm = detectors_mm - self._points_mm.T[:, None].astype(np.float32)
        self._distance_mm = distance_mm = np.linalg.norm(to_detector_mm, axis=0)
        self._directions = to_detector_mm / distance_mm
        facing = (self._directions[:2] * detectors_mm[:2]).sum(axis=0) / scanner.radius_mm
        depth = self._integrate(mu_per_cm)[0] / 10
        reach = facing / distance_mm**2 * np.exp(-depth) * np.sqrt(cross_section_mm2)
        self._paths = np.stack([*self._directions, reach, depth, depth], axis=1).astype(np.float32, order="C")
        self._seen = _seen_per_steradian(scanner)

    def __call__(self, activity: Image) -> np.ndarray:
        """(ring, crystal, ring, crystal): scatter as the unattenuated line integral that would give as many trues."""
        self._paths[:, 5] = self._integrate(activity)[0]
        pairs = _all_pairs(self._paths, self._seen).reshape(NODE_RINGS, NODE_CRYSTALS, NODE_RINGS, NODE_CRYSTALS)
        rings = node_positions(self._scanner)[0]
        per_true = (2 * self._scanner.radius_mm) ** 2 * self._scanner.obliquity(rings[:, None] - rings)
        return np.asarray(pairs * per_true[:, None, :, None], np.float32)

    def profiles(self, activity: Image) -> np.ndarray:
        """(ring, crystal, ring, crystal, TOF_STEPS): in proportion to each pair's scatter by time of flight."""
        self._paths[:, 5], mean_mm, spread_mm = self._integrate(activity)
        ways_mm = np.stack([self._distance_mm / 2, mean_mm - spread_mm, mean_mm + spread_mm], axis=1)
        step_mm = np.float32(2 * TOF_REACH * self._scanner.radius_mm / (TOF_STEPS - 1))
        half = _all_profiles(self._paths, ways_mm / step_mm, self._seen)
        return np.asarray(half + half.transpose(1, 0, 2)[..., ::-1]).reshape(*[NODE_RINGS, NODE_CRYSTALS] * 2, -1)

    def _integrate(self, image: Image) -> np.ndarray:
        coarse = coarsened(image, _PATH_VOXEL_MM)
        points = (self._points_mm - coarse.affine[:3, 3]) / coarse.voxel_mm
        steps = self._directions * (_PATH_VOXEL_MM / coarse.voxel_mm[:, None, None]).astype(np.float32)
        return _path_integrals(coarse.data, points.astype(np.float32), np.ascontiguousarray(steps)) * np.float32(
            _PATH_VOXEL_MM
        )


def _scatter_points(mu_per_cm: Image, scanner: Scanner) -> tuple[np.ndarray, np.ndarray]:
    """The centre of mass of each cell that holds matter, in mm, and the cell's mu times its volume."""
    where = np.nonzero(mu_per_cm.data)
    mass = mu_per_cm.data[where] / 10 * mu_per_cm.voxel_mm.prod()
    filled_mm3 = np.minimum(mu_per_cm.data[where] / 0.02, 1).sum() * mu_per_cm.voxel_mm.prod()
    cell_voxels = max((filled_mm3 / _POINTS) ** (1 / 3), _PATH_VOXEL_MM) / mu_per_cm.voxel_mm
    cells = [(index / size).astype(int) for index, size in zip(where, cell_voxels, strict=True)]
    cell = np.ravel_multi_index(cells, (mu_per_cm.shape / cell_voxels).astype(int) + 1)
    total = np.bincount(cell, mass)
    kept = total > 0.02 * total.max()
    centres = np.stack([np.bincount(cell, mass * index)[kept] / total[kept] for index in where], axis=1)
    points_mm = mu_per_cm.world_mm(centres)
    inside = np.hypot(*points_mm.T[:2]) < scanner.field_radius_mm
    return points_mm[inside], total[kept][inside]
