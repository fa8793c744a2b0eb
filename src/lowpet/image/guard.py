"""Holding a denoised image to what its input clearly shows, whatever made it.

The test is that of a multiresolution support (Starck and Murtagh): at each of several widths, the smoothed difference
between input and output is compared with the input's noise at that width.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lowpet.image.gaussian import blur, smooth
from lowpet.image.image import Image
from lowpet.image.masks import Uptake, bounding_box
from lowpet.image.noise import CLEAR, Noise

_WIDTHS_MM = 2.5, 5.0, 10.0, 20.0, 40.0
_SKIRT = 1.5  # standard deviations, at the outer edge of a clear difference
_TOLERANCE = 0.04  # a difference under this share of the uptake is left, however clear
_SHARPENING_MM = 8.0  # the most blur that an output may have undone
_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Guarded:
    image: np.ndarray
    weight: np.ndarray  # from 0, where the image is untouched, to 1, where it follows the input at some width


def guarded(image: np.ndarray, pet: Image) -> Guarded:
    """`image`, which was made from the 3D image `pet`, with each clear difference between the two undone.

    With y the input, x the image and G_s a Gaussian of FWHM s, from 2.5 to 40 mm in turn: where G_s y lies outside
    the range from G_s x to G_s G_8mm x by over 4.5 standard deviations of its noise and 4 % of itself, x becomes
    x + G_(s/2) (y - x). The range lets x be sharper than y. The noise is found from y alone.
    """
    out, weight = image.astype(np.float32), np.zeros(pet.shape, np.float32)
    uptake = Uptake.of(pet)
    if not (level := np.float32(uptake.level)):
        return Guarded(out, weight)
    box, voxel_mm = bounding_box(pet.data != 0), pet.voxel_mm
    source, result, acted = pet.data[box] / level, out[box] / level, weight[box]
    noise = Noise.of(pet.with_data(source), uptake.above(0.5)[box])
    for _ in range(_ROUNDS):
        changed, differences = False, None
        for width in _WIDTHS_MM:
            if differences is None:
                differences = source - np.stack([result, smooth(result, _SHARPENING_MM, voxel_mm)])
            plain, blurred = blur(differences, width, voxel_mm)
            beyond = np.maximum(np.minimum(plain, blurred), -np.maximum(plain, blurred))
            deviation = noise.deviation(width)
            if (clear := beyond > CLEAR * deviation).any():
                clear &= beyond > _TOLERANCE * np.abs(blur(source, width, voxel_mm)) + 1e-3
                clear &= (plain < 0) | (beyond > CLEAR * noise.spike_deviation(width))
            if clear.any():
                share = _around(clear, np.abs(plain) > _SKIRT * deviation, width, voxel_mm)
                result += share * smooth(differences[0], width / 2, voxel_mm)
                np.maximum(acted, share, out=acted)
                changed, differences = True, None
        if not changed:
            break
    floor = 0.0 if pet.data.min() >= 0 else -np.inf
    out[box] = np.where(acted > 0, np.maximum(result * level, floor), out[box])
    return Guarded(out, weight)


def _around(clear: np.ndarray, doubtful: np.ndarray, width_mm: float, voxel_mm: np.ndarray) -> np.ndarray:
    """1 in the clear voxels and the doubtful ones that adjoin them nearby, falling smoothly to 0 outside."""
    near = blur(clear, max(2 * width_mm, 10.0), voxel_mm) > 1e-4
    region = ndimage.binary_propagation(clear, mask=doubtful & near)
    return np.maximum(np.clip(3 * blur(region, max(width_mm / 2, 4.0), voxel_mm) - 0.3, 0, 1), region)
