"""A cylindrical scanner and the order of its sinogram bins.

Scanner frame: origin at the centre; seen from the bed, +x is right, +y is down and +z points out of the gantry.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SLABS = 8  # equal axial parts, over which coarse sinograms sum their planes


@dataclass(frozen=True)
class Scanner:
    """Rings of evenly spaced crystal positions, in blocks. With `gaps`, the first position of each block is empty.

    `crystals` counts the positions of one ring, and `block` those of one block, gaps included. A whole sinogram is
    (views, radial bins, planes). Each segment holds `span` neighbouring ring differences, and each of its planes sums
    the ring pairs that have the same r1 + r2.
    """

    name: str
    rings: int
    crystals: int
    block: int
    radial_bins: int
    radius_mm: float
    ring_pitch_mm: float
    span: int
    max_ring_difference: int
    energy_window_kev: tuple[float, float] = (430.0, 610.0)
    energy_resolution: float = 0.145  # FWHM over energy, at 511 keV
    gaps: bool = True
    timing_ps: float | None = None  # FWHM; sinograms hold no time of flight

    @property
    def views(self) -> int:
        return self.crystals // 2

    @property
    def slices(self) -> int:
        """Image planes: one on each ring and one between neighbours."""
        return 2 * self.rings - 1

    @property
    def slice_mm(self) -> float:
        return self.ring_pitch_mm / 2

    @property
    def planes(self) -> int:
        return len(self.plane_slice)

    @property
    def field_radius_mm(self) -> float:
        """Radius of the circle that every view covers."""
        return float(self.bin_offset_mm[-1])

    @cached_property
    def bin_offset_mm(self) -> np.ndarray:
        """(radial bins,): each bin's signed distance from the axis, radius_mm * sin(pi t / crystals).

        Here t counts bins from the middle one. There is no arc correction, so bins narrow towards the edge.
        """
        return self.radius_mm * np.sin(np.pi * (np.arange(self.radial_bins) - self.radial_bins // 2) / self.crystals)

    def ring_xy_mm(self, position: np.ndarray) -> np.ndarray:
        """(..., 2) coordinates of crystal positions, which may be fractional. Position 0 is at the top."""
        angle = 2 * np.pi * position / self.crystals
        return self.radius_mm * np.stack([np.sin(angle), -np.cos(angle)], axis=-1)

    def position(self, xy_mm: np.ndarray) -> np.ndarray:
        """The fractional crystal position in the direction of each point (..., 2)."""
        return np.arctan2(xy_mm[..., 0], -xy_mm[..., 1]) * (self.crystals / (2 * np.pi)) % self.crystals

    def ring_z_mm(self, ring: np.ndarray) -> np.ndarray:
        return (ring - (self.rings - 1) / 2) * self.ring_pitch_mm

    @cached_property
    def is_crystal(self) -> np.ndarray:
        """(crystals,): True at the positions that hold a crystal, and False at the gaps."""
        return np.arange(self.crystals) % self.block >= self.gaps

    @cached_property
    def bin_crystals(self) -> np.ndarray:
        """(2, views, radial bins): the first and the second crystal position of each bin."""
        view = np.arange(self.views)[:, None]
        t = np.arange(self.radial_bins) - self.radial_bins // 2
        return np.stack([view + t // 2, view - (t + 1) // 2 + self.views]) % self.crystals

    @cached_property
    def pair_ray(self) -> np.ndarray:
        """(crystals, crystals): view * radial bins + radial bin of a first and a second crystal, or -1."""
        rays = np.full((self.crystals, self.crystals), -1, np.int32)
        rays[*self.bin_crystals] = np.arange(self.views * self.radial_bins).reshape(self.views, -1)
        return rays

    @cached_property
    def ring_pairs(self) -> np.ndarray:
        """(2, span-1 planes): the first and the second ring, in the order of listmode addresses."""
        differences = [0, *(sign * d for d in range(1, self.max_ring_difference + 1) for sign in (-1, 1))]
        pairs = [(k + max(-d, 0), k + max(d, 0)) for d in differences for k in range(self.rings - abs(d))]
        return np.array(pairs).T

    @cached_property
    def segments(self) -> np.ndarray:
        """One row for each segment, in the order 0, -1, +1, ...: number, first slice, planes, first plane."""
        count = (self.max_ring_difference + self.span // 2) // self.span
        number = np.array([0, *(sign * s for s in range(1, count + 1) for sign in (-1, 1))])
        first_slice = np.maximum(np.abs(number) * self.span - self.span // 2, 0)
        planes = self.slices - 2 * first_slice
        return np.stack([number, first_slice, planes, np.cumsum(planes) - planes], axis=1)

    @cached_property
    def plane_slice(self) -> np.ndarray:
        """The slice (sum of the two ring numbers) in which each plane crosses the axis."""
        return np.concatenate([first + np.arange(planes) for _, first, planes, _ in self.segments])

    @cached_property
    def plane_slab(self) -> np.ndarray:
        """The slab, one of SLABS equal axial parts, in which each plane crosses the axis."""
        return self.plane_slice * SLABS // self.slices

    @cached_property
    def plane_ring_difference(self) -> np.ndarray:
        """(planes,): the second ring minus the first, for the one line that stands for each plane."""
        return np.repeat(self.segments[:, 0] * self.span, self.segments[:, 2])

    @cached_property
    def ring_pair_plane(self) -> np.ndarray:
        """The plane into which each of `ring_pairs` is summed."""
        first, second = self.ring_pairs
        number = (np.abs(second - first) + self.span // 2) // self.span
        segment = self.segments[2 * number - ((second < first) & (number > 0))]
        return segment[:, 3] + first + second - segment[:, 1]

    @cached_property
    def plane_pairs(self) -> np.ndarray:
        """How many ring pairs each plane sums."""
        return np.bincount(self.ring_pair_plane, minlength=self.planes)

    def obliquity(self, ring_difference: np.ndarray) -> np.ndarray:
        """How many times fewer pairs an oblique line through the axis collects than a direct one.

        That is 1 / cos^4(a), where tan(a) = ring_difference * ring_pitch_mm / (2 radius_mm).
        """
        return (1 + (ring_difference * self.ring_pitch_mm / (2 * self.radius_mm)) ** 2) ** 2


MMR = Scanner(
    name="Siemens Biograph mMR",
    rings=64,
    crystals=504,
    block=9,
    radial_bins=344,
    radius_mm=335.0,
    ring_pitch_mm=4.0625,
    span=11,
    max_ring_difference=60,
)
MMR_VOXEL_MM = 2.08626


def plain_cylinder(
    radius_mm: float, rings: int, ring_pitch_mm: float, crystals: int, timing_ps: float | None = None
) -> Scanner:
    """Make a scanner of span 1 without gaps, with all rings in coincidence and the mMR's fan and energy window."""
    return Scanner(
        name=f"cylinder of {rings} x {crystals} crystals",
        rings=rings,
        crystals=crystals,
        block=max(n for n in range(1, 13) if crystals // 2 % n == 0),
        radial_bins=crystals * MMR.radial_bins // MMR.crystals // 2 * 2,
        radius_mm=radius_mm,
        ring_pitch_mm=ring_pitch_mm,
        span=1,
        max_ring_difference=rings - 1,
        gaps=False,
        timing_ps=timing_ps,
    )
