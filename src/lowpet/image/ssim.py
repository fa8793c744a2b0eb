"""The structural similarity index, for arrays and tensors alike."""

from collections.abc import Callable, Iterable
from typing import Any


def ssim_factors(x: Any, y: Any, local_means: Callable[[list[Any]], Iterable[Any]]) -> tuple[Any, Any]:
    """The two maps whose product is the SSIM of images with a range of 1 (Wang et al. 2004):

        luminance = (2 m_x m_y + 0.01^2) / (m_x^2 + m_y^2 + 0.01^2)
        structure = (2 cov_xy + 0.03^2) / (var_x + var_y + 0.03^2)

    `local_means` takes a list of images shaped like `x`, and gives each one's mean in a window round every voxel.
    """
    mean_x, mean_y, xx, yy, xy = local_means([x, y, x * x, y * y, x * y])
    luminance = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    return luminance, (2 * (xy - mean_x * mean_y) + 0.03**2) / (xx - mean_x**2 + yy - mean_y**2 + 0.03**2)
