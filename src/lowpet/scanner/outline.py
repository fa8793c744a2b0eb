"""The plain cylinder that stands in for any scanner where detail does not matter: in finding the object, in
simulating scatter and in fitting its tails."""

from dataclasses import dataclass, replace

import numpy as np

from lowpet.runtime.errors import InputError
from lowpet.scanner.rings import SLABS, Scanner, plain_cylinder

_CRYSTALS = 252
_MOST_CELLS, _MOST_RINGS = 2000, 1024
_ROUND_WITHIN = 0.15  # of the radius


def cylinder_round(name: str, crystals_mm: np.ndarray, least_pitch_mm: float, reach_mm: float) -> Scanner:
    """Make the cylinder that stands in for crystals (n, 3) that are centred on the origin.

    It has their median radius and their length, and rings at their axial pitch or `least_pitch_mm`, if that is greater.
    Rings up to `reach_mm` apart are in coincidence.
    """
    heights_mm, radius_mm = np.unique(crystals_mm[:, 2].round(2)), float(np.median(np.hypot(*crystals_mm.T[:2])))
    length_mm = float(np.ptp(crystals_mm[:, 2]))
    pitch_mm = max(float(np.median(np.diff(heights_mm))) if len(heights_mm) > 1 else 0, least_pitch_mm, 0.5)
    rings = round(length_mm / pitch_mm) + 1
    if not 20 <= radius_mm <= 1000 or rings > _MOST_RINGS:
        raise InputError(
            f"its crystals lie {radius_mm:.4g} mm from the z axis, in {rings:,} rings; they must surround that axis "
            f"at 20 to 1000 mm, in up to {_MOST_RINGS} rings"
        )
    pitch_mm = length_mm / (rings - 1) if rings > 1 else pitch_mm
    plain = plain_cylinder(round(radius_mm, 3), rings, round(pitch_mm, 5), _CRYSTALS)
    return replace(plain, name=name, max_ring_difference=min(round(reach_mm / pitch_mm), rings - 1))


@dataclass(frozen=True, eq=False)
class Outline:
    """Where the lines between crystals fall in the cylinder's overview of (views, radial bins, slabs).

    The line between crystals i and j has the ray ray[cell[i], cell[j]] and the slab floor(height[i] + height[j]).
    """

    cell: np.ndarray  # (crystals,): the crystals of one cell share their x and y, or nearly
    ray: np.ndarray  # (cells, cells): view * radial bins + radial bin, or -1 outside the field of view
    height: np.ndarray  # (crystals,): half of the axial position, in slabs
    nodes: np.ndarray  # (crystals, 2): fractional ring and position, as shares of the cylinder's length and turn
    is_round: bool  # whether the crystals lie near enough to it for its scatter to be theirs

    @classmethod
    def of(cls, scanner: Scanner, crystals_mm: np.ndarray) -> Outline:
        """Group crystals (n, 3) into cells, and extend the line between each two cells to the cylinder."""
        xy_mm, size_mm = crystals_mm[:, :2].astype(float), scanner.radius_mm / 500
        while (cell := np.unique((xy_mm // size_mm) @ [1, 1e6], return_inverse=True)[1]).max() >= _MOST_CELLS:
            size_mm *= 1.3
        centres_mm = np.stack([np.bincount(cell, axis) / np.bincount(cell) for axis in xy_mm.T], axis=1)
        way = centres_mm - centres_mm[:, None]
        way /= np.maximum(np.linalg.norm(way, axis=-1, keepdims=True), 1e-9)
        nearest_mm = centres_mm - way * (centres_mm * way).sum(axis=-1, keepdims=True)
        half_mm = np.sqrt(np.maximum(scanner.radius_mm**2 - (nearest_mm**2).sum(axis=-1, keepdims=True), 0))
        ends = [scanner.position(nearest_mm + side * half_mm * way).round().astype(int) for side in (-1, 1)]
        first, second = np.mod(ends, scanner.crystals)
        ray = np.maximum(scanner.pair_ray[first, second], scanner.pair_ray[second, first])
        ring = (crystals_mm[:, 2] / scanner.ring_pitch_mm + (scanner.rings - 1) / 2).clip(0, scanner.rings - 1)
        return cls(
            cell.astype(np.uint16),
            np.maximum(ray, ray.T),
            ((ring + 0.01) * SLABS / scanner.slices).astype(np.float32),
            np.stack([ring / max(scanner.rings - 1, 1), scanner.position(xy_mm) / scanner.crystals], 1).astype(
                np.float32
            ),
            bool(scanner.rings > 1 and np.abs(np.hypot(*xy_mm.T) / scanner.radius_mm - 1).max() < _ROUND_WITHIN),
        )

    @property
    def tables(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.cell, self.ray, self.height
