"""MR-guided non-local means (Buades et al. 2005), in the form of da Costa-Luis 2021, chapter 3."""

import numpy as np
from numba import njit, prange
lazy import torch

from lowpet.runtime.device import CPU, Device
lazy from lowpet.image.cuda_nlm import filter_on_card

_ONE = np.float32(1)


@njit(cache=True, fastmath=True, inline="always")
def _exp_of_minus(x: np.float32) -> np.float32:
    """exp(-x) for x >= 0, within 2e-6. Unlike the maths library's it vectorises."""
    u = min(x, np.float32(24)) * np.float32(-1 / 16)
    value = _ONE + u * np.float32(1 / 6)
    for order in (np.float32(1 / 5), np.float32(1 / 4), np.float32(1 / 3), np.float32(1 / 2), _ONE):
        value = _ONE + u * order * value
    for _ in range(4):
        value *= value
    return value


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _filter_slab(image: np.ndarray, guide: np.ndarray, inside: np.ndarray, x: int, radius: np.ndarray) -> np.ndarray:
    """Filter the plane at one x. The arrays are padded in y and z, so each neighbour is a fixed offset in memory."""
    ny, nz = image.shape[1:]
    start, size = radius[1] * nz + radius[2], (ny - 2 * radius[1]) * nz - 2 * radius[2]
    total, weights = np.zeros(ny * nz, np.float32), np.full(ny * nz, np.float32(1e-30))
    for at in range(start, start + size, 1024):  # pieces that stay in the first-level cache
        count = min(1024, start + size - at)
        own, sums, norms = guide[x].reshape(-1)[at:], total[at:], weights[at:]
        for other in range(max(x - radius[0], 0), min(x + radius[0] + 1, len(image))):
            values, guides = image[other].reshape(-1), guide[other].reshape(-1)
            for dy in range(-radius[1], radius[1] + 1):
                for dz in range(-radius[2], radius[2] + 1):
                    there = at + dy * nz + dz
                    value, near, real = values[there:], guides[there:], inside[there:]
                    for i in range(count):
                        weight = real[i] * _exp_of_minus((near[i] - own[i]) * (near[i] - own[i]))
                        sums[i] += weight * value[i]
                        norms[i] += weight
    return (total / weights).reshape(ny, nz)


@njit(cache=True, parallel=True)
def _filter(image: np.ndarray, guide: np.ndarray, inside: np.ndarray, radius: np.ndarray, out: np.ndarray) -> None:
    for x in prange(len(image)):
        slab = _filter_slab(image, guide, inside, np.int64(x), radius)
        for y in range(out.shape[1]):
            for z in range(out.shape[2]):
                out[x, y, z] = slab[y + radius[1], z + radius[2]]


def guided_nlm(
    image: np.ndarray, guide: np.ndarray, omega: float, width: int | np.ndarray, device: Device = CPU
) -> np.ndarray:
    """Average each voxel's neighbours, weighted by how alike the guide is there.

        out[j] = sum_i w[i, j] image[i] / sum_i w[i, j]
        w[i, j] = exp(-(guide[i] - guide[j])^2 / (2 omega^2))

    The sums run over a box around j, cut at the image's edges. Its odd `width` is in voxels, for all axes or for each.
    Single voxels are compared, not patches, so `omega` is in the guide's unit. All arrays are (x, y, z).
    """
    if image.shape != guide.shape:
        raise ValueError(f"the image has shape {image.shape} but its guide {guide.shape}")
    radius = np.broadcast_to(width, 3).astype(np.int64) // 2
    parts = [np.ascontiguousarray(array, np.float32) for array in (image, guide / (omega * 2**0.5))]
    if device.cuda:
        on_card = [torch.tensor(part, device=device.tensors) for part in parts]
        return filter_on_card(on_card[0], on_card[1], radius, device.cuda).cpu().numpy()
    margins = [(0, 0), (radius[1],) * 2, (radius[2],) * 2]
    padded = [np.pad(part, margins) for part in parts]
    inside = np.pad(np.ones(image.shape[1:], np.float32), margins[1:]).ravel()
    out = np.empty(image.shape, np.float32)
    _filter(*padded, inside, radius, out)
    return out
