"""Errors over noise realisations, as the thesis defines them (equations 3.2-3.4 and 4.13-4.17)."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from lowpet.evaluate.lesions import LESION_SCORES, HotLesions
from lowpet.image.gaussian import blur, gaussian_taps, smooth
from lowpet.image.image import Image
from lowpet.image.masks import bounding_box, grow
from lowpet.image.regions import Region
from lowpet.image.ssim import ssim_factors
from lowpet.simulate import BLUR_MM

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


def ssim_map(image: np.ndarray, reference: Image, span: float) -> np.ndarray:
    """Structural similarity in a Gaussian window round each voxel, relative to the reference's range `span`."""

    def local_means(images: list[np.ndarray]) -> np.ndarray:
        return smooth(np.stack(images), _SSIM_FWHM_MM, reference.voxel_mm)

    luminance, structure = ssim_factors(image / span, reference.data / span, local_means)
    return np.asarray(luminance * structure)


class Scorer:
    """Scores images against one reference. NRMSE^2 = bias^2 + std^2, so the variance is not corrected for few.

    Errors and activity are taken over each region grown by two voxels. Recovery is the mean in the ungrown region
    over the reference's. Consistency is the NRMSE between output and input when both are under the scanner's blur.
    """

    def __init__(self, reference: Image, regions: np.ndarray) -> None:
        reach = _GROWTH_VOXELS + max(len(taps) // 2 for taps in gaussian_taps(_SSIM_FWHM_MM, reference.voxel_mm))
        self._box = bounding_box(regions != Region.OUTSIDE, reach)
        self._span, self._voxel_mm = float(np.ptp(reference.data)), reference.voxel_mm
        self._reference = reference.with_data(np.ascontiguousarray(reference.data[self._box]))
        self._masks = {
            name: (np.flatnonzero(mask), np.flatnonzero(grow(mask, _GROWTH_VOXELS)))
            for name, mask in region_masks(regions[self._box]).items()
        }
        self._hot = HotLesions(self._reference, regions[self._box]) if "hot lesions" in self._masks else None
        self.wanted = np.zeros(regions.shape, bool)  # the voxels that it reads
        self.wanted[self._box] = True

    def __call__(self, realisations: Iterable[np.ndarray], inputs: Sequence[np.ndarray] = ()) -> pd.DataFrame:
        """A row for each region."""
        truth = self._reference.data.ravel().astype(float)
        errors, squares, similarity, changes, seen = np.zeros((5, truth.size))
        images = [np.ascontiguousarray(whole[self._box]) for whole in realisations]
        count = len(images)
        for index, image in enumerate(images):
            errors += (error := image.ravel() - truth)
            squares += error**2
            similarity += ssim_map(image, self._reference, self._span).ravel()
            if inputs:
                before, after = blur(np.stack([inputs[index][self._box], image]), BLUR_MM, self._voxel_mm)
                changes += (after - before).ravel() ** 2
                seen += before.ravel() ** 2
        rows = []
        for name, (mask, grown) in self._masks.items():
            energy = np.sum(truth[grown] ** 2)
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
                    "recovery_percent": 100 * (1 + errors[mask].mean() / count / truth[mask].mean()),
                    "activity_percent": 100 * (1 + errors[grown].sum() / count / truth[grown].sum()),
                    "consistency_percent": 100 * np.sqrt(changes[grown].sum() / seen[grown].sum()) if inputs else None,
                }
                | (self._hot(images) if self._hot and name == "hot lesions" else dict.fromkeys(LESION_SCORES))
            )
        return pd.DataFrame(rows)
