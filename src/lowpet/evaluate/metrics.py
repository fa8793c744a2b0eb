"""Errors over noise realisations, as the thesis defines them (equations 3.2-3.4 and 4.13-4.17)."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from lowpet.image.gaussian import smooth
from lowpet.image.masks import grow
from lowpet.image.volume import Volume
from lowpet.regions import Region

_GROWTH_VOXELS = 2
_SSIM_FWHM_MM = 4.5


def region_masks(regions: np.ndarray) -> dict[str, np.ndarray]:
    """The ungrown regions that the image has."""
    masks = {
        "brain": regions != Region.OUTSIDE,
        "hot lesions": regions == Region.HOT,
        "cold lesions": regions == Region.COLD,
    }
    return {name: mask for name, mask in masks.items() if mask.any()}


def scored_brain(regions: np.ndarray) -> np.ndarray:
    return grow(regions != Region.OUTSIDE, _GROWTH_VOXELS)


def ssim_map(image: np.ndarray, reference: Volume) -> np.ndarray:
    """Structural similarity in a Gaussian window round each voxel, relative to the reference's range."""
    span = np.ptp(reference.data)
    x, y = image / span, reference.data / span
    mean_x, mean_y, xx, yy, xy = smooth(np.stack([x, y, x * x, y * y, x * y]), _SSIM_FWHM_MM, reference.voxel_mm)
    level = (2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)
    return np.asarray(level * (2 * (xy - mean_x * mean_y) + 0.03**2) / (xx - mean_x**2 + yy - mean_y**2 + 0.03**2))


def score(realisations: Iterable[np.ndarray], reference: Volume, regions: np.ndarray) -> pd.DataFrame:
    """A row for each region. NRMSE^2 = bias^2 + std^2, so the variance has no correction for few realisations.

    Errors are taken over the region grown by two voxels. Recovery is the mean in the ungrown region over the
    reference's.
    """
    errors, squares, similarity = np.zeros((3, *reference.shape))
    count = 0
    for image in realisations:
        error = image.astype(float) - reference.data
        errors += error
        squares += error**2
        similarity += ssim_map(image, reference)
        count += 1
    rows = []
    for name, mask in region_masks(regions).items():
        grown = grow(mask, _GROWTH_VOXELS)
        energy = np.sum(reference.data[grown].astype(float) ** 2)
        bias_squared = np.sum((errors[grown] / count) ** 2) / energy
        error_squared = squares[grown].sum() / count / energy
        rows.append(
            {
                "region": name,
                "realisations": count,
                "bias_percent": 100 * np.sqrt(bias_squared),
                "std_percent": 100 * np.sqrt(max(error_squared - bias_squared, 0)),
                "nrmse_percent": 100 * np.sqrt(error_squared),
                "mssim": similarity[grown].mean() / count,
                "recovery_percent": 100 * (1 + errors[mask].mean() / count / reference.data[mask].mean()),
            }
        )
    return pd.DataFrame(rows)
