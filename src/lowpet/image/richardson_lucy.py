"""Richardson-Lucy deconvolution (Richardson 1972; Lucy 1974), for arrays and for tensors that need gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lowpet.image import gaussian
from lowpet.image.masks import bulk_level

_FLOOR = 1e-6  # in units in which the image is of order 1


def richardson_lucy(blurred: Any, blur: Callable[[Any], Any], iterations: int) -> Any:
    """Deconvolve the image m, which is `blurred`, by repeating this update from x = 1:

        x <- x * G(m / G(x)) / G(1)

    G is `blur`, which must be linear, keep the shape and be its own transpose. G(1) is 1 except near the edges. The
    values of m should be of order 1, since those below 1e-6 are raised to it.
    """
    blurred = blurred.clip(min=_FLOOR)
    image = 0 * blurred + 1
    gain = 1 / blur(image)
    for _ in range(iterations):
        # The floor keeps values from becoming subnormal, which processors handle slowly.
        image = image * gain * blur(blurred / blur(image)) + _FLOOR**3
    return image


def deconvolved(image: np.ndarray, fwhm_mm: float, voxel_mm: ArrayLike, iterations: int) -> np.ndarray:
    """Apply `richardson_lucy` with a Gaussian blur to an (x, y, z) image in any unit. The result has that unit."""
    level = np.float32(bulk_level(image) or 1.0)
    out = richardson_lucy(image / level, lambda each: gaussian.blur(each, fwhm_mm, voxel_mm), iterations)
    return np.where(out > 10 * _FLOOR, out * level, np.float32(0))
