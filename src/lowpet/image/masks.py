"""Regions found from images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from lowpet.image.gaussian import blur
from lowpet.image.image import Image

_WIDE_GAP = 9  # voxels


def bulk_level(values: np.ndarray) -> float:
    """The level below which half of the positive values' sum lies; 0 if there are none.

    It depends neither on the empty space around an object nor on a few extreme voxels.
    """
    levels = np.sort(values[values > 0])
    if levels.size == 0:
        return 0.0
    running = np.cumsum(levels, dtype=float)
    return float(levels[np.searchsorted(running, running[-1] / 2)])


@dataclass(frozen=True, eq=False)
class Uptake:
    """A smoothed 3D PET image, and its bulk level: about the value of the tissue that holds most."""

    smoothed: np.ndarray

    @cached_property
    def level(self) -> float:
        """It is 0 for an empty image."""
        return bulk_level(self.smoothed[::2, ::2, ::2])

    @classmethod
    def of(cls, pet: Image) -> Uptake:
        return cls(blur(pet.data, 10.0, pet.voxel_mm))

    def above(self, share: float = 0.2) -> np.ndarray:
        """Where it exceeds a share of the level. The default finds, roughly, all voxels with uptake."""
        return self.smoothed > share * self.level


def foreground(pet: Image) -> np.ndarray:
    """Roughly, the voxels with uptake. For an empty image, all of them."""
    mask = Uptake.of(pet).above()
    return mask if mask.any() else ~mask


def brain_from_pet(pet: Image) -> np.ndarray:
    """The largest connected region of high uptake, with its holes filled: in an FDG head scan, the brain."""
    labels, count = ndimage.label(Uptake.of(pet).above(0.45))
    if count == 0:
        return np.zeros(pet.shape, bool)
    return np.asarray(ndimage.binary_fill_holes(labels == 1 + np.bincount(labels.ravel())[1:].argmax()))


def grow(mask: np.ndarray, voxels: int) -> np.ndarray:
    """The mask and all that lies within this many voxels of it."""
    reach = np.linalg.norm(np.indices([2 * voxels + 1] * mask.ndim) - voxels, axis=0) <= voxels
    padded, grown = np.pad(np.ascontiguousarray(mask), voxels), np.zeros(mask.shape, bool)
    for corner in np.argwhere(reach):  # many times quicker than SciPy's dilation
        grown |= padded[*map(slice, corner, corner + mask.shape, strict=True)]
    return grown


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty, and a margin where there is room."""
    along = [np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim)]
    return tuple(slice(max(used[0] - margin, 0), used[-1] + 1 + margin) for used in along)


def standardised(guide: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """An MR image with mean 0 and standard deviation 1 inside the mask."""
    values = guide[mask]
    return np.asarray((guide - values.mean()) / (values.std() or 1), np.float32)


def support(data: np.ndarray) -> np.ndarray:
    """The voxels of a 3D image that were not masked out: all but its regions of exact zeros.

    Noise leaves zeros too, as speckle. There only a wide gap counts as masked out; elsewhere any gap of 27 voxels does.
    """
    filled = np.asarray(data != 0)
    if filled.all() or not filled.any():
        return filled
    box, inside = bounding_box(filled), (slice(_WIDE_GAP, -_WIDE_GAP),) * 3
    sizes = np.pad(np.abs(data[box], dtype=np.float32), _WIDE_GAP)
    gaps, _ = ndimage.label(sizes == 0, np.ones((3, 3, 3)))
    filled[box] |= (np.bincount(gaps.ravel()) < 27)[gaps[inside]]
    if (speckled := _speckled(sizes)).any():
        closed = ndimage.minimum_filter(ndimage.maximum_filter(sizes > 0, _WIDE_GAP), _WIDE_GAP)
        filled[box] |= (closed & speckled)[inside]
    return filled


def _speckled(sizes: np.ndarray) -> np.ndarray:
    """Where zeros among these absolute values are noise: many voxels are unlike their neighbours, and many are faint.

    A mask of grey matter is as ragged, but the values in it do not reach down to zero.
    """
    filled = sizes > 0
    unlike = sum((filled != np.roll(filled, step, axis)).view(np.uint8) for axis in range(3) for step in (-1, 1))
    share, lone, total = (blur(each, _WIDE_GAP, 1.0) for each in (filled, np.asarray(unlike >= 5), sizes))
    faint = filled & ((sizes * share < 0.2 * total) | (sizes == sizes[filled].min()))
    return np.asarray((lone > 0.01 * share) & (blur(faint, _WIDE_GAP, 1.0) > 0.03 * share))
