"""Component-based normalisation: the detection efficiency of each sinogram bin."""

from dataclasses import dataclass, replace

import numpy as np

from lowpet.corrections.pair_sums import pair_sums, slab_pair_sums
from lowpet.corrections.randoms import fit_singles
from lowpet.scanner.rays import Window
from lowpet.scanner.rings import Scanner

BUCKET_RINGS, BUCKET_CRYSTALS = 8, 18  # the mMR counts singles in buckets of this size


@dataclass(frozen=True, eq=False)
class Norm:
    """The components of a Siemens norm file, which are combined as STIR combines them.

    The pair of crystals (r1, c1) and (r2, c2), in view v, radial bin b and plane p, has the efficiency

        crystal[r1, c1] * crystal[r2, c2] * geometric[r1 + r2, b] * interference[b, v % block] / axial[p]

    A bin's efficiency is the sum over its ring pairs. It multiplies line integrals, so it is the reciprocal of a
    normalisation correction factor.
    """

    crystal: np.ndarray  # (rings, crystals), 0 at gaps
    geometric: np.ndarray  # (slices, radial bins)
    interference: np.ndarray  # (radial bins, view % block)
    axial: np.ndarray  # (planes,)
    paralysing_s: np.ndarray  # (rings,), negative
    non_paralysing_s: np.ndarray  # (rings,)
    bq_s_per_count: float | None  # the scanner quantification factor

    @classmethod
    def ideal(cls, scanner: Scanner) -> Norm:
        """Make the norm of geometry alone: identical crystals and their gaps, with no dead time or calibration."""
        return cls(
            crystal=np.tile(scanner.is_crystal.astype(np.float32), (scanner.rings, 1)),
            geometric=np.ones((scanner.slices, scanner.radial_bins), np.float32),
            interference=np.ones((scanner.radial_bins, scanner.block), np.float32),
            axial=scanner.obliquity(scanner.plane_ring_difference).astype(np.float32),
            paralysing_s=np.zeros(scanner.rings, np.float32),
            non_paralysing_s=np.zeros(scanner.rings, np.float32),
            bq_s_per_count=None,
        )

    def with_dead_time(self, bucket_rates_per_s: np.ndarray) -> Norm:
        """Multiply each crystal's efficiency by its live fraction, as NiftyPET does (Markiewicz et al. 2018).

            live = exp(u p / (1 + u q)) / (1 + u q)

        Here p is the ring's `paralysing_s`, q its `non_paralysing_s`, and u half the singles rate of the crystal's
        bucket. There is one rate for each bucket, in the order (axial, transaxial).
        """
        rings, crystals = self.crystal.shape
        rates = bucket_rates_per_s.reshape(rings // BUCKET_RINGS, crystals // BUCKET_CRYSTALS)
        u = (
            rates[np.arange(rings)[:, None] // BUCKET_RINGS, (np.arange(crystals) - 1) % crystals // BUCKET_CRYSTALS]
            / 2
        )
        busy = 1 + u * self.non_paralysing_s[:, None]
        return replace(self, crystal=self.crystal * np.exp(u * self.paralysing_s[:, None] / busy) / busy)

    def sinogram(self, window: Window) -> np.ndarray:
        """(views, width, planes): the efficiencies that multiply the line integrals of the window's bins."""
        scanner = window.scanner
        out = pair_sums(self.crystal, window)
        by_bin = self.geometric[scanner.plane_slice].T / self.axial
        by_phase = (by_bin * self.interference.T[:, :, None]).astype(np.float32, order="C")
        for view, (rays, first) in enumerate(zip(out, window.first_bin, strict=True)):
            rays *= by_phase[view % scanner.block, first : first + window.width]
        return out

    def slab_sums(self, scanner: Scanner) -> np.ndarray:
        """(views, radial bins, slabs): efficiencies summed over each slab, with the mean geometric profile."""
        by_ray = self.geometric.mean(axis=0) * self.interference.T[np.arange(scanner.views) % scanner.block]
        return np.asarray(slab_pair_sums(self.crystal, scanner, 1 / self.axial) * by_ray[..., None])

    def randoms_slab_sums(self, singles: np.ndarray, scanner: Scanner) -> np.ndarray:
        """(views, radial bins, slabs): the expected randoms of each slab, from the factors of `fit_singles`."""
        return slab_pair_sums(singles, scanner)

    def fit_singles(self, fan_sums: np.ndarray, scanner: Scanner) -> np.ndarray:
        """(rings, crystals): the randoms' factors, fitted over the pairs that have a sinogram bin."""
        rings, crystals = np.zeros((scanner.rings,) * 2), np.zeros((scanner.crystals,) * 2)
        rings[*scanner.ring_pairs] = crystals[*scanner.bin_crystals] = crystals[*scanner.bin_crystals[::-1]] = 1
        return fit_singles(fan_sums, lambda x: rings @ x @ crystals)
