"""Giving a head another size, pose and shape."""

import numpy as np
from nibabel.affines import from_matvec
from numba import njit, prange

from lowpet.image.image import Image
from lowpet.image.resample import trilinear, within


@njit(cache=True, fastmath=True, parallel=True)
def _nearest(labels: np.ndarray, m: np.ndarray, warp: np.ndarray, zoom: np.ndarray, out: np.ndarray) -> None:
    along_x, along_y, along_z = warp[0], warp[1], warp[2]
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                a, b, c = i * zoom[0], j * zoom[1], k * zoom[2]
                x = m[0, 0] * i + m[0, 1] * j + m[0, 2] * k + m[0, 3] + trilinear(along_x, a, b, c)
                y = m[1, 0] * i + m[1, 1] * j + m[1, 2] * k + m[1, 3] + trilinear(along_y, a, b, c)
                z = m[2, 0] * i + m[2, 1] * j + m[2, 2] * k + m[2, 3] + trilinear(along_z, a, b, c)
                if within(labels, x, y, z):
                    out[i, j, k] = labels[np.uint32(x + 0.5), np.uint32(y + 0.5), np.uint32(z + 0.5)]


def warped(labels: Image, shape: tuple[int, int, int], to_source: np.ndarray, warp_mm: np.ndarray) -> Image:
    """out(p) = labels(to_source p + warp(p)) on 1 mm voxels round the origin; the nearest label, and 0 outside.

    `to_source` is a 4x4 transform of the world. `warp_mm` (3, i, j, k) holds the displacements on a lattice of any
    size, which runs from the output's first voxel to its last, and is interpolated linearly.
    """
    affine, to_index = from_matvec(np.eye(3), (1 - np.array(shape)) / 2), np.linalg.inv(labels.affine)
    warp = np.tensordot(to_index[:3, :3].astype(np.float32), warp_mm.astype(np.float32, copy=False), 1)
    zoom, out = (np.array(warp.shape[1:]) - 1) / (np.array(shape) - 1), np.zeros(shape, labels.data.dtype)
    _nearest(np.ascontiguousarray(labels.data), to_index @ to_source @ affine, warp, zoom, out)
    return Image(out, affine, labels.facts)
