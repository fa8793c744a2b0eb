"""Sinograms whose bins are sums of products of one value for each crystal: the norm and the randoms."""

import numpy as np
from numba import njit, prange

from lowpet.runtime.simd import WIDTH, load, splat, store
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import SLABS, Scanner


@njit(cache=True, fastmath=True, parallel=True)
def _pair_sums(
    values: np.ndarray, pitch: int, crystals: np.ndarray, segments: np.ndarray, limits: np.ndarray, out: np.ndarray
) -> None:
    for view in prange(out.shape[0]):
        sums = np.empty(pitch, np.float32)
        for ray in range(out.shape[1]):
            first, second = crystals[0, view, ray] * pitch + pitch // 3, crystals[1, view, ray] * pitch + pitch // 3
            for index in range(len(segments)):
                _, first_slice, planes, first_plane = segments[index]
                for parity in range(2):  # r1 + r2 and r2 - r1 are both even or both odd
                    low, count = first_slice + parity, (planes + 1 - parity) // 2
                    for j in range(0, count, WIDTH):
                        total = splat(0)
                        for d in range(limits[index, 0] + (limits[index, 0] + low) % 2, limits[index, 1] + 1, 2):
                            total += load(values, first + (low - d) // 2 + j) * load(
                                values, second + (low + d) // 2 + j
                            )
                        store(sums, j, total)
                    target = out[view, ray, first_plane + parity :]
                    for j in range(count):
                        target[2 * j] = sums[j]


def pair_sums(per_crystal: np.ndarray, window: Window) -> np.ndarray:
    """Make a sinogram (views, width, planes) from one value for each crystal, (rings, crystals).

        out[v, b, p] = sum per_crystal[r1, c1] * per_crystal[r2, c2]

    The sum runs over the ring pairs (r1, r2) of plane p, and c1 and c2 are the crystal positions of the ray (v, b).
    """
    scanner = window.scanner
    third = scanner.rings + WIDTH
    padded = np.zeros((scanner.crystals, 3 * third), np.float32)
    padded[:, third : third + scanner.rings] = per_crystal.T
    differences = scanner.segments[:, :1] * scanner.span + np.array([-1, 1]) * (scanner.span // 2)
    limits = differences.clip(-scanner.max_ring_difference, scanner.max_ring_difference)
    out = np.empty(window.shape, np.float32)
    _pair_sums(padded.ravel(), 3 * third, window.crystals, scanner.segments, limits, out)
    return out


def slab_pair_sums(per_crystal: np.ndarray, scanner: Scanner, plane_weights: np.ndarray | None = None) -> np.ndarray:
    """(views, radial bins, slabs): `pair_sums` of the whole sinogram, summed over the planes of each axial slab.

    `plane_weights`, of shape (planes,), multiplies each plane first. The sinogram itself is never formed.
    """
    plane = scanner.ring_pair_plane
    weights = np.zeros((SLABS, scanner.rings, scanner.rings))
    weights[scanner.plane_slab[plane], *scanner.ring_pairs] = 1 if plane_weights is None else plane_weights[plane]
    by_crystal = per_crystal.T @ weights @ per_crystal
    return np.moveaxis(by_crystal[:, *scanner.bin_crystals], 0, -1)
