"""Regions found from images."""

import numpy as np
from scipy import ndimage

from lowpet.image.gaussian import blur
from lowpet.image.volume import Volume


def _above(pet: Volume, share: float) -> np.ndarray:
    """Where the smoothed image exceeds a share of the level below which half of its activity lies.

    That level depends neither on the empty space around the object nor on a few hot voxels.
    """
    smoothed = blur(pet.data, 10.0, pet.voxel_mm)
    levels = np.sort(np.maximum(smoothed[::2, ::2, ::2], 0), axis=None)
    activity = np.cumsum(levels, dtype=np.float64)
    return np.asarray(smoothed > share * levels[np.searchsorted(activity, activity[-1] / 2)])


def foreground(pet: Volume) -> np.ndarray:
    """Roughly, the voxels with uptake. For an empty image, all of them."""
    mask = _above(pet, 0.2)
    return mask if mask.any() else ~mask


def brain_from_pet(pet: Volume) -> np.ndarray:
    """The largest connected region of high uptake, with its holes filled: in an FDG head scan, the brain."""
    labels, count = ndimage.label(_above(pet, 0.45))
    if count == 0:
        return np.zeros(pet.shape, bool)
    return np.asarray(ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax()))


def grow(mask: np.ndarray, voxels: int) -> np.ndarray:
    """The mask and all that lies within this many voxels of it."""
    reach = np.linalg.norm(np.indices([2 * voxels + 1] * mask.ndim) - voxels, axis=0) <= voxels
    return np.asarray(ndimage.binary_dilation(mask, reach))


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty, and a margin where there is room."""
    along = [np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim)]
    return tuple(slice(max(used[0] - margin, 0), used[-1] + 1 + margin) for used in along)


def standardised(guide: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An MR image with mean 0 and standard deviation 1 inside the mask."""
    values = guide[mask]
    return np.asarray((guide - values.mean()) / (values.std() or 1), np.float32)
