"""Moving an image to another grid."""

import numpy as np
from numba import njit, prange

from lowpet.image.image import Image

_MOST_POINTS = 32  # along each axis of a voxel


@njit(cache=True, fastmath=True, inline="always")
def within(image: np.ndarray, x: float, y: float, z: float) -> bool:
    """Whether a position, in voxel indices, lies in one of the image's voxels."""
    return -0.5 <= x < image.shape[0] - 0.5 and -0.5 <= y < image.shape[1] - 0.5 and -0.5 <= z < image.shape[2] - 0.5


@njit(cache=True, fastmath=True, inline="always")
def _neighbours(position: float, size: int) -> tuple[np.uint32, np.uint32, np.float32]:
    clamped = min(max(np.float32(position), np.float32(0)), np.float32(size - 1))
    low = int(clamped)
    return np.uint32(low), np.uint32(min(low + 1, size - 1)), clamped - np.float32(low)


@njit(cache=True, fastmath=True, inline="always")
def trilinear(image: np.ndarray, x: float, y: float, z: float) -> np.float32:
    """Interpolate at a position in voxel indices. Beyond the outermost voxel centres, the edge's value holds."""
    x0, x1, fx = _neighbours(x, image.shape[0])
    y0, y1, fy = _neighbours(y, image.shape[1])
    z0, z1, fz = _neighbours(z, image.shape[2])
    a = image[x0, y0, z0] + fz * (image[x0, y0, z1] - image[x0, y0, z0])
    b = image[x0, y1, z0] + fz * (image[x0, y1, z1] - image[x0, y1, z0])
    c = image[x1, y0, z0] + fz * (image[x1, y0, z1] - image[x1, y0, z0])
    d = image[x1, y1, z0] + fz * (image[x1, y1, z1] - image[x1, y1, z0])
    near, far = a + fy * (b - a), c + fy * (d - c)
    return near + fx * (far - near)


@njit(cache=True, fastmath=True, parallel=True)
def _average(image: np.ndarray, m: np.ndarray, offsets: np.ndarray, linear: bool, out: np.ndarray) -> None:
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(out.shape[2]):
                total = np.float32(0)
                for n in range(len(offsets)):
                    x = m[0, 0] * i + m[0, 1] * j + m[0, 2] * k + offsets[n, 0]
                    y = m[1, 0] * i + m[1, 1] * j + m[1, 2] * k + offsets[n, 1]
                    z = m[2, 0] * i + m[2, 1] * j + m[2, 2] * k + offsets[n, 2]
                    if not within(image, x, y, z):
                        continue
                    if linear:
                        total += trilinear(image, x, y, z)
                    else:
                        total += image[np.uint32(x + 0.5), np.uint32(y + 0.5), np.uint32(z + 0.5)]
                out[i, j, k] = total / len(offsets)


def resample(source: Image, shape: tuple[int, ...], affine: np.ndarray, *, boxes: bool = False) -> Image:
    """Average a 3D `source` over each voxel of another grid in the same world. Outside the source it counts as zero.

        out[v] = mean_n source(inverse(source.affine) @ affine @ (v + d[n]))

    The points d[n] fill a voxel evenly: about one for each source voxel along each axis, and at most 32. The source is
    interpolated trilinearly or, with `boxes`, taken as uniform within each of its voxels and sampled more finely.
    Concentrations keep their unit.
    """
    if source.shape == tuple(shape) and np.allclose(source.affine, affine, atol=1e-3):
        return Image(np.require(source.data, np.float32, ["C", "W"]), affine, source.facts)
    if not source.data.flags.c_contiguous:  # as NIfTI stores it: reversing the axes saves a slow copy
        source = Image(source.data.T, source.affine[:, [2, 1, 0, 3]], source.facts)
    data = np.require(source.data, np.float32, ["C", "W"])
    to_source = np.linalg.inv(source.affine) @ affine
    points = (np.linalg.norm(to_source[:3, :3], axis=0).round() + boxes).clip(1 + 2 * boxes, _MOST_POINTS).astype(int)
    inside = np.stack(np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in points)), axis=-1).reshape(-1, 3)
    out = np.empty(shape, np.float32)
    _average(data, to_source, inside @ to_source[:3, :3].T + to_source[:3, 3], not boxes, out)
    return Image(out, affine, source.facts)


def resample_like(source: Image, target: Image) -> Image:
    """Resample `source` to the grid of `target`."""
    return resample(source, target.shape, target.affine)


def rescale(source: Image, voxel_mm: float | np.ndarray) -> Image:
    """Resample to voxels of about this size, of which a whole number fill the same box along each axis."""
    shape = np.maximum(np.round(source.voxel_mm / voxel_mm * source.shape), 1).astype(int)
    zoom = np.diag([*(np.divide(source.shape, shape)), 1])
    zoom[:3, 3] = (np.diag(zoom)[:3] - 1) / 2
    return resample(source, tuple(shape), source.affine @ zoom)


def coarsened(source: Image, voxel_mm: float) -> Image:
    """`rescale` along the axes whose voxels are smaller than this; the others stay."""
    return rescale(source, np.maximum(source.voxel_mm, voxel_mm))
