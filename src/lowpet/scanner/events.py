"""Coincidences one by one, and what their times of flight mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from lowpet.image.gaussian import SIGMA_PER_FWHM

MM_PER_PS = 0.299792458 / 2  # c / 2: how far a difference in arrival times moves a decay along its line
UNTIMED = 0  # the bin of an event whose time of flight is not used
KERNEL = 512  # entries in a bin's kernel
_SIGMAS = 3.0  # where the timing error is cut off


@dataclass(frozen=True, eq=False)
class Events:
    """Coincidences, as three arrays of shape (events,): two crystals and a time-of-flight bin."""

    first: np.ndarray  # uint32 crystals
    second: np.ndarray
    timing: np.ndarray  # uint16 rows of a Timing

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, timing: np.ndarray | None = None) -> Events:
        timing = np.full(len(first), UNTIMED, np.uint16) if timing is None else timing
        first, second = (np.require(ends, np.uint32, ["C", "W"]) for ends in (first, second))
        return cls(first, second, np.require(timing, np.uint16, ["C", "W"]))

    @classmethod
    def joined(cls, parts: Sequence[Events]) -> Events:
        return cls.of(*map(np.concatenate, zip(*(part.columns for part in parts), strict=True)))

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.first, self.second, self.timing

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: slice | np.ndarray) -> Events:
        return Events.of(*(column[chosen] for column in self.columns))

    def untimed(self) -> Events:
        return Events.of(self.first, self.second)


class TofKernels(NamedTuple):
    """For each bin of a Timing, the chance that a decay falls into it, by its place along the line."""

    centre_mm: np.ndarray
    reach_mm: np.ndarray  # to either side of the centre; 0 for no limit and no kernel
    start: np.ndarray  # where its KERNEL even steps, which span that reach, start in `values`
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class TofBins:
    """Time-of-flight bins, in mm from the middle of the line towards its second crystal. Row 0 is UNTIMED."""

    bins: np.ndarray  # (rows, 4): centre, width, FWHM of the timing error or 0 for none, share of the whole window

    @classmethod
    def of(cls, *windows: tuple[np.ndarray, float]) -> TofBins:
        """Join the bins of each kind of pair, given as its bin edges and its timing FWHM, both in mm."""
        rows = [np.array([[0.0, 0.0, 0.0, 1.0]])]
        for edges, fwhm_mm in windows:
            widths = np.diff(edges)
            rows.append(np.column_stack([edges[:-1] + widths / 2, widths, 0 * widths + fwhm_mm, widths / widths.sum()]))
        return cls(np.concatenate(rows))

    @property
    def timed(self) -> np.ndarray:
        """(rows,): True for the bins that have a time of flight."""
        return self.bins[:, 2] > 0

    @property
    def sigma_mm(self) -> float | None:
        """The typical error of an event's place: the root of the bins' median of sigma^2 + width^2 / 12."""
        _, width, fwhm, _ = self.bins[self.timed].T
        return float(np.sqrt(np.median((SIGMA_PER_FWHM * fwhm) ** 2 + width**2 / 12))) if len(width) else None

    @property
    def resolution_ps(self) -> float | None:
        return round(float(np.median(self.bins[self.timed, 2])) / MM_PER_PS, 1) if self.timed.any() else None

    @cached_property
    def kernels(self) -> TofKernels:
        """Tabulate the chance that a decay at l mm from a bin's centre is counted in that bin.

            chance(l) = Phi((l + width / 2) / sigma) - Phi((l - width / 2) / sigma)

        Phi is the distribution function of a Gaussian that is cut at 3 sigma and scaled back to 1, so the chances of
        adjoining bins add up to 1.
        """
        shapes, which = np.unique(self.bins[:, 1:3].round(3), axis=0, return_inverse=True)
        half, sigma = shapes[:, :1] / 2, np.maximum(SIGMA_PER_FWHM * shapes[:, 1:], 1e-3)
        reach = half + _SIGMAS * sigma
        place = reach * ((np.arange(KERNEL) + 0.5) * 2 / KERNEL - 1)
        high, low = (ndtr(np.clip((place + side * half) / sigma, -_SIGMAS, _SIGMAS)) for side in (1, -1))
        values = (high - low) / (2 * ndtr(_SIGMAS) - 1)
        return TofKernels(
            self.bins[:, 0].astype(np.float32),
            (reach[which, 0] * self.timed).astype(np.float32),
            (which * KERNEL).astype(np.int32),
            values.astype(np.float32).ravel(),
        )
