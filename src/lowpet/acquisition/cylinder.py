"""A cylindrical scanner and its norm as modules of crystals, the way PETSIRD holds them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lowpet.corrections.detectors import Detectors
from lowpet.corrections.norm import Norm
from lowpet.corrections.tracer import Tracer
from lowpet.scanner.crystal_pairs import NEVER, Pairs
from lowpet.scanner.events import MM_PER_PS, TofBins
from lowpet.scanner.frame import Frame
from lowpet.scanner.outline import cylinder_round
from lowpet.scanner.rings import Scanner

_MOST_MODULES = 2048
_BINS_PER_FWHM, _WINDOW_RADII = 4, 1.3  # of the time-of-flight bins, and how far they reach to either side


@dataclass(frozen=True)
class Cylinder:
    """A module is a block of crystals, some rings long. Both go round the ring first, and then along the axis."""

    scanner: Scanner

    @cached_property
    def module_rings(self) -> int:
        rings = self.scanner.rings
        short = max(n for n in range(1, 13) if rings % n == 0)
        return short if rings // short * self.blocks <= _MOST_MODULES else rings

    @property
    def blocks(self) -> int:
        return self.scanner.crystals // self.scanner.block

    @cached_property
    def places(self) -> np.ndarray:
        """(2, modules, crystals in one): the ring and the position of each."""
        scanner, length = self.scanner, self.module_rings
        low, block, up, round_ = np.ix_(
            range(0, scanner.rings, length), range(self.blocks), range(length), range(scanner.gaps, scanner.block)
        )
        places = np.stack(np.broadcast_arrays(low + up, block * scanner.block + round_))
        return places.reshape(2, low.size * block.size, -1)

    @cached_property
    def crystal_at(self) -> np.ndarray:
        """(rings, positions): the crystal's number, or -1 at a gap."""
        numbers = np.full((self.scanner.rings, self.scanner.crystals), -1, np.int32)
        numbers[*self.places] = np.arange(self.places[0].size).reshape(self.places.shape[1:])
        return numbers

    @cached_property
    def crystals_mm(self) -> np.ndarray:
        rings, positions = self.places.reshape(2, -1)
        return np.column_stack([self.scanner.ring_xy_mm(positions), self.scanner.ring_z_mm(rings)]).astype(np.float32)

    @cached_property
    def window(self) -> tuple[np.ndarray, float]:
        """Edges of the time-of-flight bins and the timing FWHM, in mm; one bin and 0 without time of flight."""
        reach_mm, fwhm_mm = _WINDOW_RADII * self.scanner.radius_mm, MM_PER_PS * (self.scanner.timing_ps or 0)
        half = int(reach_mm * _BINS_PER_FWHM / fwhm_mm) if fwhm_mm else 0
        return np.linspace(-reach_mm, reach_mm, 2 * half + 2), fwhm_mm

    def detectors(self, norm: Norm) -> Detectors:
        scanner, (modules, size) = self.scanner, self.places.shape[1:]
        reach_mm = scanner.max_ring_difference * scanner.ring_pitch_mm
        outline = replace(
            cylinder_round(scanner.name, self.crystals_mm, scanner.ring_pitch_mm, reach_mm),
            energy_window_kev=scanner.energy_window_kev,
            energy_resolution=scanner.energy_resolution,
        )
        module, first = np.arange(modules, dtype=np.int32).repeat(size), size * np.arange(modules + 1, dtype=np.int32)
        crystal = norm.crystal[*self.places].ravel().astype(np.float32)
        pairs = Pairs(self.crystals_mm, crystal, module, first, *self._tables(norm))
        return Detectors(outline, pairs, TofBins.of(self.window), norm.bq_s_per_count)

    def _tables(self, norm: Norm) -> tuple[np.ndarray, np.ndarray]:
        """`Pairs.start` and `values`. Modules that are placed alike share a table."""
        scanner, blocks, length = self.scanner, self.blocks, self.module_rings
        # A ray has a profile along the slices; many have the same. Profile 0 is for pairs that are no ray.
        by_ray = norm.geometric.T * norm.interference.T[:, :, None]
        profiles, profile_of = np.unique(by_ray.reshape(-1, scanner.slices), axis=0, return_inverse=True)
        profiles = np.vstack([np.zeros(scanner.slices), profiles]).astype(np.float32)
        view, radial = np.divmod(np.maximum(scanner.pair_ray, scanner.pair_ray.T), scanner.radial_bins)
        profile = (profile_of[view % scanner.block * scanner.radial_bins + radial] + 1) * (view >= 0)
        axial = np.zeros((2, scanner.rings, scanner.rings), np.float32)
        axial[0, *scanner.ring_pairs] = axial[1, *scanner.ring_pairs[::-1]] = 1 / norm.axial[scanner.ring_pair_plane]
        coded = (2 * profile + (scanner.pair_ray.T >= 0)).reshape(blocks, scanner.block, blocks, scanner.block)
        coded = coded[:, int(scanner.gaps) :, :, int(scanner.gaps) :].transpose(0, 2, 1, 3)
        patterns, pattern_of = np.unique(coded.reshape(blocks**2, *coded.shape[2:]), axis=0, return_inverse=True)

        start, known = np.full((self.places.shape[1],) * 2, NEVER, np.int32), dict[bytes, int]()
        for high, low in zip(*np.tril_indices(scanner.rings // length), strict=True):
            first, second = (length * row + np.arange(length) for row in (high, low))
            first, second, codes = first[:, None, None, None], second[:, None], patterns[:, None, :, None, :]
            tables = profiles[codes // 2, first + second] * axial[codes % 2, first, second]
            starts = [known.setdefault(t.tobytes(), len(known) * t.size) if t.any() else NEVER for t in tables]
            start[high * blocks :, low * blocks :][:blocks, :blocks] = np.take(starts, pattern_of).reshape(blocks, -1)
        return start, np.frombuffer(bytearray().join(known), np.float32)


@dataclass(frozen=True, eq=False)
class CylinderScan:
    """All of a scan but its events."""

    cylinder: Cylinder
    detectors: Detectors
    tracer: Tracer
    orientation: str = "HFS"
    bed_mm: float = 0.0
    normalised: bool = True


class TimeBlock(NamedTuple):
    frame: Frame
    rows: np.ndarray  # as `Stream.read` gives them, in the order of time
    live: np.ndarray | None = None  # each crystal's live fraction
