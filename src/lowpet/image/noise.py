"""How noisy a PET image is, from that image alone."""

from dataclasses import dataclass

import numpy as np

from lowpet.image.gaussian import blur, gaussian_taps, smooth
from lowpet.image.image import Image

CLEAR = 4.5  # standard deviations by which a feature stands clear of the noise

_DETAIL_MM, _WINDOW_MM = 3.0, 9.0
_BAND_MM = 5.0, 8.0  # finer detail is lost to a console's filter, and coarser detail is mostly anatomy
_MOST_VARIANCE = 10.0  # over the typical one, at the typical uptake
_TALLEST_SPIKE = 6.0  # over the 98th percentile of the finest detail
_SPIKE_POWER = 2.0  # a spike covers a few voxels, so the finest detail holds only a part of its power
_MEDIAN_SQUARE = 0.455  # of a standard normal variable


def _covariance(first_mm: np.ndarray | float, second_mm: np.ndarray | float, voxel_mm: np.ndarray) -> float:
    """Of white noise of variance 1 under two Gaussians."""
    pairs = zip(gaussian_taps(first_mm, voxel_mm), gaussian_taps(second_mm, voxel_mm), strict=True)
    return float(np.prod([np.convolve(a, b).max() for a, b in pairs]))


def _band_gain(a_mm: np.ndarray | float, b_mm: np.ndarray | float, voxel_mm: np.ndarray) -> float:
    """The variance of such noise under the difference of two Gaussians."""
    return _covariance(a_mm, a_mm, voxel_mm) + _covariance(b_mm, b_mm, voxel_mm) - 2 * _covariance(a_mm, b_mm, voxel_mm)


@dataclass(frozen=True, eq=False)
class Noise:
    """Two maps of the variance of white noise that would be as strong as the image's own."""

    steady: np.ndarray
    spikes: np.ndarray  # at low counts, EM gathers much of the activity in a few voxels
    voxel_mm: np.ndarray

    @classmethod
    def of(cls, pet: Image, tissue: np.ndarray) -> Noise:
        """From a 3D image whose values are near 1 in the mask `tissue`, which must not be empty.

        The finest detail says how the noise varies from place to place, and the median power between 5 and 8 mm says
        how strong it is. Anatomy adds to that power, so at high counts the estimate is too large.
        """
        data, voxel_mm = pet.data, pet.voxel_mm
        detail_mm, window_mm = np.maximum(_DETAIL_MM, 1.4 * voxel_mm), np.maximum(_WINDOW_MM, 3 * voxel_mm)
        squares = (data - smooth(data, detail_mm, voxel_mm)) ** 2
        power, uptake = (smooth(each, window_mm, voxel_mm) for each in (squares, np.abs(data)))
        # An empty patch has no detail and a sharp edge has much, so both ends are bounded.
        most = _MOST_VARIANCE * np.maximum(uptake / max(np.median(uptake[tissue]), 1e-6), 1)
        relative = np.clip(power / max(np.median(power[tissue]), 1e-12), 1, most)
        narrow, wide = np.maximum(_BAND_MM, np.array([1.0, 1.6]) * voxel_mm.min())
        band = (smooth(data, narrow, voxel_mm) - smooth(data, wide, voxel_mm))[tissue]
        typical = np.median(band**2 / relative[tissue]) / (_MEDIAN_SQUARE * _band_gain(narrow, wide, voxel_mm))
        spikes = np.minimum(squares, _TALLEST_SPIKE**2 * np.quantile(squares[tissue], 0.98))
        spikes *= _SPIKE_POWER / _band_gain(0.0, detail_mm, voxel_mm)
        return cls(relative * np.float32(typical), spikes, voxel_mm)

    def deviation(self, fwhm_mm: float) -> np.ndarray:
        """The standard deviation of the image under a Gaussian, without its spikes."""
        return np.asarray(np.sqrt(self.steady * _covariance(fwhm_mm, fwhm_mm, self.voxel_mm)))

    def spike_deviation(self, fwhm_mm: float) -> np.ndarray:
        """That of the spikes under the same Gaussian, so that none stands out by itself."""
        nearby = blur(self.spikes, np.maximum(fwhm_mm / 2**0.5, 1.5 * self.voxel_mm), self.voxel_mm)
        return np.asarray(np.sqrt(nearby * _covariance(fwhm_mm, fwhm_mm, self.voxel_mm)))


def generous_half_width(pet: Image, fwhm_mm: float = 8.0) -> np.ndarray:
    """Of a 90 % interval that takes all that a Gaussian removes from a 3D image for error, noise and edges alike."""
    removed = pet.data - smooth(pet.data, fwhm_mm, pet.voxel_mm)
    scale = np.abs(removed).max() or np.float32(1)  # so that the squares fit float32 in any units
    return np.asarray(1.645 * scale * np.sqrt(smooth((removed / scale) ** 2, 8.0, pet.voxel_mm)))
