"""Gaussian smoothing, for the scanner's PSF and as a filter."""

from functools import lru_cache

import numpy as np
from numba import njit, prange
from numpy.typing import ArrayLike

from lowpet.runtime.simd import WIDTH, load, splat, store

SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))


@lru_cache
def _taps(sigma: float) -> np.ndarray:
    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma, 1e-6)) ** 2)
    return (weights / weights.sum()).astype(np.float32)


def gaussian_taps(fwhm_mm: ArrayLike, voxel_mm: ArrayLike) -> list[np.ndarray]:
    """The kernel along each of three axes, out to four standard deviations."""
    return [_taps(float(sigma)) for sigma in np.broadcast_to(SIGMA_PER_FWHM * np.divide(fwhm_mm, voxel_mm), 3)]


@njit(cache=True, fastmath=True, inline="always")
def _weighted_sum(
    target: np.ndarray, at: int, size: int, source: np.ndarray, start: int, stride: int, taps: np.ndarray
) -> None:
    """target[at + i] = sum over n of taps[n] * source[start + n * stride + i], for i below size."""
    if size < WIDTH:
        for i in range(size):
            value = np.float32(0)
            for n in range(len(taps)):
                value += taps[n] * source[start + n * stride + i]
            target[at + i] = value
        return
    for chunk in range(0, size, 2 * WIDTH):
        i, j = min(chunk, size - WIDTH), min(chunk + WIDTH, size - WIDTH)  # the last ones overlap
        first = second = splat(0)
        for n in range(len(taps)):
            weight = splat(taps[n])
            first += weight * load(source, start + n * stride + i)
            second += weight * load(source, start + n * stride + j)
        store(target, at + i, first)
        store(target, at + j, second)


@njit(cache=True, fastmath=True, nogil=True)
def _convolve_slabs(
    image: np.ndarray, out: np.ndarray, begin: int, end: int, x_taps: np.ndarray, y_taps: np.ndarray, z_taps: np.ndarray
) -> None:
    nx, ny, nz = image.shape
    rx, ry, rz = len(x_taps) // 2, len(y_taps) // 2, len(z_taps) // 2
    source, target = image.reshape(-1), out.reshape(-1)
    slab, lines = np.zeros((ny + 2 * ry) * nz, np.float32), np.zeros(ny * (nz + rz) + rz, np.float32)
    for x in range(begin, end):
        low, high = max(x - rx, 0), min(x + rx + 1, nx)
        _weighted_sum(slab, ry * nz, ny * nz, source, low * ny * nz, ny * nz, x_taps[low - x + rx : high - x + rx])
        for y in range(ny):
            _weighted_sum(lines, y * (nz + rz) + rz, nz, slab, y * nz, nz, y_taps)
        for y in range(ny):
            _weighted_sum(target, (x * ny + y) * nz, nz, lines, y * (nz + rz), 1, z_taps)


@njit(cache=True, parallel=True)
def _convolve(image: np.ndarray, out: np.ndarray, x_taps: np.ndarray, y_taps: np.ndarray, z_taps: np.ndarray) -> None:
    for part in prange((len(image) + 3) // 4):
        begin = 4 * np.int64(part)
        _convolve_slabs(image, out, begin, min(begin + 4, len(image)), x_taps, y_taps, z_taps)


def blur(image: np.ndarray, fwhm_mm: ArrayLike, voxel_mm: ArrayLike) -> np.ndarray:
    """Convolve (..., x, y, z) with a Gaussian, with zeros beyond the edges. It is its own transpose."""
    image = np.require(image, np.float32, ["C", "W"])
    out = np.empty_like(image)
    for index in np.ndindex(image.shape[:-3]):
        _convolve(image[index], out[index], *gaussian_taps(fwhm_mm, voxel_mm))
    return out


def smooth(image: np.ndarray, fwhm_mm: ArrayLike, voxel_mm: ArrayLike) -> np.ndarray:
    """`blur` with the kernel cut at the edges and scaled back to 1, so that a uniform image stays uniform."""
    out = blur(image, fwhm_mm, voxel_mm)
    for axis, taps in zip((-3, -2, -1), gaussian_taps(fwhm_mm, voxel_mm), strict=True):
        size = image.shape[axis]
        inside = np.convolve(np.ones(size, np.float32), taps)[len(taps) // 2 :][:size]
        out /= inside.reshape(-1, *[1] * (-1 - axis))
    return out


def conserved(image: np.ndarray, source: np.ndarray, fwhm_mm: float, voxel_mm: ArrayLike, floor: float) -> np.ndarray:
    """`image`, smoothly rescaled to hold the local activity of `source`. Well below `floor` it is shifted instead.

    It has negative voxels only if `source` has, and then only where the source's local mean is near or below zero.
    """
    local = blur(source, fwhm_mm, voxel_mm)
    wanted = np.maximum(local, 0) + floor
    for _ in range(2):  # one round falls short where the factor changes quickly
        image = np.maximum((image + floor) * wanted / (blur(image, fwhm_mm, voxel_mm) + floor) - floor, 0)
    if source.min() < 0:
        # Noise round zero comes out above it. One factor for the whole image would take that from the tissue.
        for _ in range(4):
            image = image + (local - blur(image, fwhm_mm, voxel_mm)) * (source != 0)
        return image
    return image * (max(float(source.sum(dtype=float)), 0.0) / (float(image.sum(dtype=float)) or 1.0))


def confined(image: np.ndarray, mask: np.ndarray, fwhm_mm: float, voxel_mm: ArrayLike) -> np.ndarray:
    """`image` inside `mask`, with the activity that lay outside it shared among the nearby voxels within.

    With G a Gaussian and w the image's positive part inside, they gain w G(outside / G w), which keeps the sum. What
    lies beyond G's reach is dropped.
    """
    inside = image * mask
    if not (outside := image - inside).any():
        return image
    weight = inside.clip(min=0)
    weight += mask * np.float32(1e-3 * np.abs(outside).max())
    reached = blur(weight, fwhm_mm, voxel_mm)
    shared = np.divide(outside, reached, out=np.zeros_like(reached), where=reached > 1e-12 * reached.max())
    return np.asarray(inside + weight * blur(shared, fwhm_mm, voxel_mm))
