"""Taking very hot regions out of an image, since no network has learned what to do with them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lowpet.image.gaussian import blur, conserved, smooth
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box
from lowpet.image.noise import CLEAR, Noise

_ORDINARY_LITRES = 0.4, 0.1, 0.025
_SOFT_MM, _FILTER_MM = 6.0, 4.5
_PEAK, _CEILING = 10.0, 3.0  # of a very hot region, as multiples of the ordinary uptake
_ROUGH = 0.3  # the noise in a voxel, over its value, from which the excess is filtered in full


@dataclass(frozen=True, eq=False)
class Split:
    """A 3D image as the sum of two."""

    ordinary: Image
    excess: np.ndarray  # what was cut off, with less noise and the same activity

    @classmethod
    def of(cls, pet: Image) -> Split:
        """Each region that clearly reaches ten times the ordinary uptake is cut off at three times."""
        whole, voxel_mm = cls(pet, np.zeros(pet.shape, np.float32)), pet.voxel_mm
        soft = blur(pet.data, _SOFT_MM, voxel_mm)
        if not (level := _ordinary_level(soft, voxel_mm)) or soft.max() < _PEAK * level:
            return whole
        soft /= level
        noise = Noise.of(pet.with_data(pet.data / level), tissue := soft > 0.5)
        if not (peaks := soft > np.maximum(_PEAK, 1 + CLEAR * noise.spike_deviation(_SOFT_MM))).any():
            return whole
        hot = blur(ndimage.binary_propagation(peaks, mask=soft > _CEILING), _SOFT_MM, voxel_mm) > 0.1
        ordinary = np.where(hot, np.minimum(pet.data, _CEILING * level), pet.data)
        box, excess = bounding_box(hot), (pet.data - ordinary) / level
        variance = float(np.median(noise.steady[tissue])) / soft[box].clip(min=1)  # over the value squared
        noisy = excess[box] * np.minimum(variance / _ROUGH**2, 1)
        # Giving a smoothed image its local activity back restores the edges, and little of the noise.
        smoothed = smooth(noisy, _FILTER_MM, voxel_mm) * hot[box]
        excess[box] += conserved(smoothed, noisy, _FILTER_MM, voxel_mm, floor=1e-3) - noisy
        return cls(pet.with_data(ordinary), excess.clip(min=0) * hot * level)


def _ordinary_level(soft: np.ndarray, voxel_mm: np.ndarray) -> np.float32:
    """The uptake that 0.4 litres exceed, so no lesion of up to 60 mm moves it, however hot.

    If the uptake falls steeply there, as it does just outside a smaller object, a smaller volume is tried. It is 0 if
    none serves.
    """
    sample = soft[::2, ::2, ::2].ravel()
    for litres in _ORDINARY_LITRES:
        counts = (np.array([1.25, 1]) * litres * 1e6 / (8 * voxel_mm.prod())).astype(int) + 1
        if counts[0] <= sample.size:
            around, level = np.partition(sample, -counts)[-counts]
            if around > level / 4 > 0:
                return np.float32(level)
    return np.float32(0)
