"""Which images the shipped denoiser knows, how far to trust it with those, and what is done with the others."""

from dataclasses import dataclass

import numpy as np

from lowpet.image.gaussian import blur, smooth
from lowpet.image.image import Image
from lowpet.image.noise import generous_half_width
from lowpet.methods._denoiser import Estimate
from lowpet.simulate import BLUR_MM
lazy from lowpet.methods.keepnet.inputs import Prepared

_LITRES = 0.1, 8.0
_LARGEST_VOXEL_MM = 6.0
_NOISE_MARGIN = 1.25  # beyond the range of the training images, as a factor
_NOISIEST = 3.5  # at about 0.5 M counts; past this a network draws the MR's brain, so it gets no margin
_NOISE_AT_30M, _FWHM_AT_30M_MM = 0.45, 4.0  # the best Gaussian width grows with about the root of the noise


def unfamiliar(ready: Prepared, source_voxel_mm: np.ndarray | None, noise: list[float]) -> str | None:
    """Why the network should not be trusted with this image, if it should not. `noise` is the range that it knows."""
    if not _LITRES[0] <= ready.litres <= _LITRES[1]:
        return f"the uptake fills {ready.litres:.2g} litres, which is not a head's"
    if source_voxel_mm is not None and source_voxel_mm.max() > _LARGEST_VOXEL_MM:
        return f"the image's voxels of {source_voxel_mm.max():.3g} mm are larger than any that the network knows"
    if ready.noise > max(noise[1], min(noise[1] * _NOISE_MARGIN, _NOISIEST)):
        return "the image is noisier than any that the network knows"
    if ready.noise < noise[0] / _NOISE_MARGIN:
        return "the image is smoother than any that the network knows"
    return None


def interval(own: np.ndarray, image: np.ndarray, pet: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """The half-width, from the network's own; all are over the level. The constants were set on the validation head.

    The network is sure of a place where it has missed a lesion, but what its image leaves unexplained shows that.
    """
    unexplained = np.abs(blur(pet - blur(image, BLUR_MM, voxel_mm), 8.0, voxel_mm))
    return np.asarray(0.8 * own + 2.2 * unexplained + 0.04, np.float32)


def safe_fwhm_mm(noise: float) -> float:
    """Of a Gaussian that suits the noise."""
    return float(min(_FWHM_AT_30M_MM * (noise / _NOISE_AT_30M) ** 0.5, 20.0))


@dataclass(frozen=True, eq=False, kw_only=True)
class Smoothed(Estimate):
    """A Gaussian in place of the network, with a generous interval."""

    fwhm_mm: float
    cause: str

    @classmethod
    def of(cls, pet: Image, fwhm_mm: float, cause: str = "") -> Smoothed:
        """Negative voxels stay, since clipping them would raise the mean."""
        image, half_width = smooth(pet.data, fwhm_mm, pet.voxel_mm), generous_half_width(pet, max(2 * fwhm_mm, 8.0))
        fallback = f"{cause}, so it was smoothed by {fwhm_mm:.1f} mm instead"
        return cls(image, half_width, fallback, fwhm_mm=fwhm_mm, cause=cause)
