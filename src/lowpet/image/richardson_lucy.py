"""Richardson-Lucy deconvolution, for arrays and for tensors that need gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowpet.image import gaussian
from lowpet.image.masks import bulk_level

_FLOOR = 1e-6  # in units in which the image is of order 1


def richardson_lucy(blurred: Any, blur: Callable[[Any], Any], iterations: int) -> Any:
    """x <- x * G(m / G(x)) / G(1), from x = 1. `blur` is G, and must be its own transpose.

    G(1) is 1 except at the edges. Values of m at or below zero count as just above it.
    """
    blurred = blurred.clip(min=_FLOOR)
    image = 0 * blurred + 1
    gain = 1 / blur(image)
    for _ in range(iterations):
        # The floor keeps values from becoming subnormal, which processors handle slowly.
        image = image * gain * blur(blurred / blur(image)) + _FLOOR**3
    return image


def deconvolved(image: np.ndarray, fwhm_mm: float, voxel_mm: ArrayLike, iterations: int) -> np.ndarray:
    """An image in any units, with a Gaussian blur partly undone."""
    level = np.float32(bulk_level(image) or 1.0)
    out = richardson_lucy(image / level, lambda each: gaussian.blur(each, fwhm_mm, voxel_mm), iterations)
    return np.where(out > 10 * _FLOOR, out * level, np.float32(0))
